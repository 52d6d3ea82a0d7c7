"""The list of a site's actions, with the log of the selected one."""

import time
from functools import partial

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from crawlmon.gui import theme
from crawlmon.gui.automation.add_action_dialog import AddActionDialog
from crawlmon.gui.automation.vector_form import EditVectorActionDialog
from crawlmon.gui.widgets import (
    STRETCH,
    PlaceholderStack,
    create_button,
    create_container,
    create_hbox,
    create_vbox,
    show_confirmation,
)
from crawlmon.gui.widgets.status_table import StatusRow, StatusTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model.action import Action, CommandTarget, VectorTarget
from crawlmon.services import actions
from crawlmon.utils.formatting import strip_control_characters

_MAX_LOG_LINES = 2000


class ActionsPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._site_id: int | None = None
        self._actions: dict[int, Action] = {}
        self._running_ids: set[int] = set()
        self._logged_state: object = None
        self.table = StatusTable[int](
            "Actions", ("Id", "Action", "Status", "Details"), stretched_columns=[1, 3]
        )
        self.table.setMinimumHeight(84)
        self.log_view = QPlainTextEdit()
        self.log_view.setAccessibleName("Log of the selected action")
        self.log_view.setPlaceholderText("No attempts yet.")
        self.log_view.setProperty("role", "field")
        self.log_view.setReadOnly(True)
        self.log_view.setFont(theme.get_monospace_font())
        self._run_button = create_button("Run action", self._run_action)
        self._resend_button = create_button(
            "Send all pages",
            partial(self._run_action, reset=True),
            tooltip="Run the command with every page of the snapshot, not only the changes.",
        )
        self._edit_button = create_button("Edit action…", self._open_edit_dialog)
        button_row = create_hbox(
            create_button("Add action…", self._open_add_dialog),
            STRETCH,
            self._resend_button,
            self._edit_button,
            self._run_button,
            create_button("Remove action", self._remove_action),
        )
        self._stack = PlaceholderStack(
            create_container(create_vbox(button_row, (self.table, 2), (self.log_view, 3))),
            create_button("Add action…", self._open_add_dialog, "primary"),
        )
        self.setLayout(create_vbox(self._stack, margins=(0, 10, 0, 0)))
        self.table.currentItemChanged.connect(self._show_selected_action)
        workspace.store_changed.connect(self._refresh_if_visible)
        workspace.ticked.connect(self._refresh_if_visible)

    def show_site(self, site_id: int | None) -> None:
        self._site_id = site_id
        self._refresh()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refresh()

    def _refresh_if_visible(self) -> None:
        if self.isVisible():
            self._refresh()

    def _refresh(self) -> None:
        store = self._workspace.store
        rows = {}
        self._actions = {}
        self._running_ids = set()
        if site := store.sites.get_by_id(self._site_id or 0):
            for action in store.actions.list_by_site(site.id):
                status = actions.get_action_status(store, action, site, time.time())
                cells = (str(action.id), actions.describe_target(action.target), status.label, status.text)
                rows[action.id] = StatusRow(cells, status.severity)
                self._actions[action.id] = action
                if status is actions.RUNNING_STATUS:
                    self._running_ids.add(action.id)
        self.setEnabled(site is not None)
        self.table.set_rows(rows)
        if rows:
            self._stack.show_content()
        else:
            self._stack.show_message(
                "No actions",
                "After each accepted run, an action exports pages, runs a command or syncs a vector store.",
            )
        self._show_selected_action()

    def _get_selected_action(self) -> Action | None:
        return self._actions.get(self.table.get_selected_key() or 0)

    def _show_selected_action(self) -> None:
        if (action := self._get_selected_action()) is None:
            return
        store = self._workspace.store
        is_running = action.id in self._running_ids
        self._run_button.setEnabled(not is_running)
        self._resend_button.setEnabled(not is_running)
        self._resend_button.setVisible(isinstance(action.target, CommandTarget))
        self._edit_button.setVisible(isinstance(action.target, VectorTarget))
        # Replacing the text resets the scroll position and the selection.
        state = (action.id, is_running, store.actions.list_attempts(action.id, 1))
        if state != self._logged_state:
            self._logged_state = state
            lines = actions.format_action_log(store, action, time.time())[:_MAX_LOG_LINES]
            self.log_view.setPlainText("\n".join(map(strip_control_characters, lines)))

    def _open_add_dialog(self) -> None:
        if self._site_id is not None:
            AddActionDialog(self._workspace, self._site_id, self).open()

    def _open_edit_dialog(self) -> None:
        if action := self._get_selected_action():
            EditVectorActionDialog(self._workspace, action, self).open()

    def _run_action(self, *, reset: bool = False) -> None:
        from crawlmon.workers.automation import run_action

        if action := self._get_selected_action():
            self._workspace.start_task(
                "run action", run_action(self._workspace.data_directory, action.id, force=True, reset=reset)
            )

    def _remove_action(self) -> None:
        async def confirm_removal(action: Action) -> None:
            text = f"{actions.describe_target(action.target)}\n\nIts log is deleted. What it delivered stays."
            if await show_confirmation(
                self, f"Remove action {action.id}?", text, "Remove", is_destructive=True
            ):
                await self._workspace.run_in_context(lambda context: actions.remove_action(context, action))

        if action := self._get_selected_action():
            self._workspace.start_task("remove action", confirm_removal(action))
