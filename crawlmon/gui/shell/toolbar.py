"""The toolbar: the main actions and the search input."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QLineEdit, QWidget

from crawlmon.gui.shell.app_actions import AppActions
from crawlmon.gui.widgets import (
    STRETCH,
    Chip,
    add_shortcut,
    create_action_button,
    create_button,
    create_hbox,
    set_style_role,
)
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity

_SEARCH_DEBOUNCE_MS = 200


class Toolbar(QFrame):
    search_requested = Signal(str)  # The search text; empty when the search is cleared.
    results_focus_requested = Signal()

    def __init__(self, workspace: Workspace, app_actions: AppActions, deliveries_action: QAction) -> None:
        super().__init__()
        self.rejected_count = 0
        self._workspace = workspace
        self.new_crawl_button = create_action_button(app_actions.new_crawl_action, text="New crawl")
        self._attach_button = create_action_button(app_actions.attach_action)
        self.deliveries_button = create_action_button(deliveries_action)
        self.deliveries_button.setCheckable(True)
        self.search_input = QLineEdit()
        self.search_input.setPlaceholderText("Search all pages")
        self.search_input.setAccessibleName("Search all pages")
        self.search_input.setClearButtonEnabled(True)
        self.search_input.setMaximumWidth(380)
        self.search_input.setMinimumWidth(140)
        self._debounce_timer = create_timer(self, _SEARCH_DEBOUNCE_MS, self._submit_search, single_shot=True)
        self.search_input.textEdited.connect(lambda: self._debounce_timer.start())
        self.search_input.returnPressed.connect(self._submit_search)
        add_shortcut(self.search_input, "Escape", self._clear_search)
        add_shortcut(self.search_input, "Down", self.results_focus_requested.emit)
        sources_button = create_button("Sources", role="menu")
        sources_button.setMenu(app_actions.sources_menu)

        left_widgets: list[QWidget] = [
            self.new_crawl_button,
            create_action_button(app_actions.new_site_action, text="New site"),
            self._attach_button,
        ]
        right_widgets = [
            self.deliveries_button,
            sources_button,
            create_action_button(app_actions.settings_action, text="Settings"),
        ]
        if workspace.is_simulated:
            left_widgets.append(Chip("Simulated", Severity.WARNING))
        self.setProperty("role", "panel")
        self.setLayout(
            create_hbox(
                *left_widgets,
                STRETCH,
                (self.search_input, 6),
                STRETCH,
                *right_widgets,
                margins=(14, 7, 14, 7),
            )
        )
        workspace.store_changed.connect(self._refresh)
        self._refresh()

    def _submit_search(self) -> None:
        self._debounce_timer.stop()
        self.search_requested.emit(self.search_input.text().strip())

    def _clear_search(self) -> None:
        self.search_input.clear()
        self._submit_search()

    def _refresh(self) -> None:
        store = self._workspace.store
        self.rejected_count = sum(stats.stored_count for stats in store.rejected_deliveries.list_stats())
        self.deliveries_button.setText(
            f"Deliveries · {self.rejected_count:,} rejected" if self.rejected_count else "Deliveries"
        )
        set_style_role(self.deliveries_button, "danger" if self.rejected_count else "")
        discovered_count = len(store.discovered_jobs.list_pending())
        self._attach_button.setText(
            f"Attach a job · {discovered_count:,} discovered" if discovered_count else "Attach a job"
        )
        set_style_role(self._attach_button, "accent" if discovered_count else "")
        # The welcome page has its own primary button, and only a hosted source has jobs and deliveries.
        has_records = bool(self._workspace.crawls or self._workspace.sites)
        set_style_role(self.new_crawl_button, "primary" if has_records else "")
        self.search_input.setEnabled(has_records)
        self._attach_button.setHidden(not self._workspace.sources)
        self.deliveries_button.setHidden(not (self._workspace.sources or self.rejected_count))
