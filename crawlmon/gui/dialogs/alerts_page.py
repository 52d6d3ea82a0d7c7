"""The Alerts page of the settings dialog. Its changes apply at once."""

import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QWidget

from crawlmon.gui.dialogs.form_dialog import FormDialog
from crawlmon.gui.dialogs.secret_fallback import save_secrets
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import (
    STRETCH,
    Banner,
    BaseDialog,
    PlainTextLabel,
    create_button,
    create_hbox,
    create_line_edit,
    create_vbox,
    show_confirmation,
)
from crawlmon.gui.widgets.form_fields import FormField, SecretInput
from crawlmon.gui.widgets.status_table import StatusRow, StatusTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.model.alert import AlertChannel
from crawlmon.services.alerts import channels


class AlertsPage(QWidget):
    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor, dialog: BaseDialog) -> None:
        super().__init__()
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._dialog = dialog
        self._is_testing = False
        self._table = StatusTable[str](
            "Alerts", ("Name", "Service", "Sends", "Status"), stretched_columns=[3]
        )
        self._table.setFixedHeight(150)
        self._banner = Banner()
        self._delivery_error_label = PlainTextLabel(role="muted", wrap=True)
        add_button = create_button("Add alert…", lambda: AlertDialog(workspace, engine_monitor, self).open())
        self._edit_button = create_button("Edit…", self._open_edit_dialog)
        self._test_button = create_button("Send test", lambda: self._start_task("test", self._send_test))
        self._remove_button = create_button("Remove…", lambda: self._start_task("remove", self._remove_alert))
        description = (
            "crawlmon sends an alert when a crawl fails, stalls or is unusable, a run is quarantined, "
            "missing pages are about to expire, an API key is rejected or an action fails, "
            "and another when the incident clears. Changes on this page apply at once."
        )
        self.setLayout(
            create_vbox(
                PlainTextLabel(description, "muted", wrap=True),
                self._table,
                self._delivery_error_label,
                create_hbox(add_button, STRETCH, self._test_button, self._edit_button, self._remove_button),
                self._banner,
                spacing=12,
            )
        )
        self._table.currentItemChanged.connect(self._banner.clear)
        self._table.currentItemChanged.connect(self._refresh)
        workspace.store_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        rows = {}
        for channel in self._workspace.store.alert_channels.list_all():
            status_text, severity = channels.describe_channel_status(channel, time.time())
            extras = {"changes": channel.includes_changes, "broken links": channel.includes_broken_links}
            content_text = ", ".join(["Incidents", *(label for label, is_sent in extras.items() if is_sent)])
            rows[channel.name] = StatusRow(
                (channel.name, channel.service_name, content_text, status_text), severity
            )
        self._table.set_rows(rows)
        self._table.setVisible(bool(rows))
        selected_row = rows.get(self._table.get_selected_key() or "")
        is_failing = selected_row is not None and selected_row.severity is Severity.BAD
        self._delivery_error_label.setText(selected_row.cells[-1] if selected_row and is_failing else "")
        self._delivery_error_label.setVisible(is_failing)
        self._test_button.setEnabled(not self._is_testing)
        for button in (self._test_button, self._edit_button, self._remove_button):
            button.setVisible(bool(rows))

    def _open_edit_dialog(self) -> None:
        if channel := self._workspace.store.alert_channels.find_by_name(self._table.get_selected_key() or ""):
            AlertDialog(self._workspace, self._engine_monitor, self, channel).open()

    def _start_task(self, verb: str, operation: Callable[[str], Coroutine[Any, Any, None]]) -> None:
        if name := self._table.get_selected_key():
            self._banner.clear()
            self._dialog.cancel_on_close(
                self._workspace.start_task(f"{verb} alert", operation(name), partial(self._show_error, name))
            )

    def _show_error(self, name: str, text: str) -> None:
        self._is_testing = False
        self._banner.show_error(f"{name}: {text}")
        self._refresh()

    async def _send_test(self, name: str) -> None:
        self._is_testing = True
        self._refresh()
        self._banner.show_message(f"Sending a test alert to {name}…", Severity.ACTIVE)
        await self._workspace.run_in_context(partial(channels.send_test_alert, name=name))
        self._is_testing = False
        self._banner.show_message(f"The test alert was delivered to {name}.", Severity.GOOD)

    async def _remove_alert(self, name: str) -> None:
        text = "Its URL and its undelivered messages are deleted."
        if await show_confirmation(self, f"Remove the alert {name}?", text, "Remove", is_destructive=True):
            await self._workspace.run_in_context(partial(channels.remove_channel, name=name))


class AlertDialog(FormDialog):
    """Edits `channel`, or adds an alert if it is None."""

    def __init__(
        self,
        workspace: Workspace,
        engine_monitor: EngineMonitor,
        parent: QWidget,
        channel: AlertChannel | None = None,
    ) -> None:
        super().__init__(workspace, parent, "Edit alert" if channel else "Add alert", width=540)
        self._save_channel = channels.edit_channel if channel else channels.add_channel
        self._engine_monitor = engine_monitor
        self._name_input = create_line_edit(placeholder="team-chat")
        self._url_input = SecretInput(
            "Apprise URL",
            "A Slack or Discord webhook URL, mailtos://USER:PASSWORD@HOST for email, jsons://HOST/PATH for "
            "any webhook, or the URL of another Apprise service. It is saved in the keyring.",
        )
        self._changes_checkbox = QCheckBox("Also send a summary when a site's pages change")
        self._broken_links_checkbox = QCheckBox("Also send a site's new broken links")
        for widget in (
            FormField("Name", self._name_input),
            self._url_input,
            self._changes_checkbox,
            self._broken_links_checkbox,
        ):
            self.body_layout.addWidget(widget)
        if channel:
            self._name_input.setText(channel.name)
            self._name_input.setEnabled(False)
            self._url_input.line_edit.setPlaceholderText("Leave empty to keep the current URL")
            self._changes_checkbox.setChecked(channel.includes_changes)
            self._broken_links_checkbox.setChecked(channel.includes_broken_links)
        self.add_form_buttons("Save" if channel else "Add")

    async def save_form(self) -> bool:
        save_fields = partial(
            self._save_channel,
            name=self._name_input.text(),
            url=self._url_input.line_edit.text(),
            includes_changes=self._changes_checkbox.isChecked(),
            includes_broken_links=self._broken_links_checkbox.isChecked(),
        )

        async def save_channel(session_only: bool) -> None:
            await self.workspace.run_in_context(partial(save_fields, session_only=session_only))

        return await save_secrets(self, self.workspace, self._engine_monitor, save_channel)
