"""The Webhook endpoint page of the settings dialog."""

import time

from PySide6.QtWidgets import QRadioButton, QWidget

from crawlmon.gui.dialogs.secret_fallback import save_secrets
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import (
    STRETCH,
    Banner,
    PlainTextLabel,
    create_button,
    create_hbox,
    create_line_edit,
    create_spin_box,
    create_vbox,
)
from crawlmon.gui.widgets.form_fields import FormField, SecretInput
from crawlmon.gui.workspace import Workspace
from crawlmon.model import IngressMode, Reachability, Settings, Severity
from crawlmon.services.ingress import (
    MODE_DESCRIPTIONS,
    MODE_TITLES,
    configure_ingress,
    delete_ngrok_token,
    format_status,
    get_unavailable_reason,
    has_ngrok_token,
    request_recheck,
    set_listen_address,
)

REACHABILITY_SEVERITIES = {
    Reachability.CHECKING: Severity.ACTIVE,
    Reachability.REACHABLE: Severity.GOOD,
    Reachability.UNREACHABLE: Severity.BAD,
}


class IngressPage(QWidget):
    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor) -> None:
        super().__init__()
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._has_token = False
        settings = engine_monitor.state.settings
        self._mode_radios = {mode: QRadioButton(MODE_TITLES[mode]) for mode in IngressMode}
        self._description_label = PlainTextLabel(role="muted", wrap=True)
        self._public_url_input = create_line_edit(settings.public_url, "https://hooks.example.com")
        self._ngrok_domain_input = create_line_edit(settings.ngrok_domain, "Optional")
        self._ngrok_token_input = SecretInput("ngrok token", "In ngrok's dashboard, under Your Authtoken.")
        self._host_input = create_line_edit(settings.host)
        self._port_input = create_spin_box(min(settings.port, 1), 65535, settings.port)
        self.delete_token_button = create_button("Delete the token", role="link")
        self._fields_by_mode = {
            IngressMode.CUSTOM_URL: [
                FormField("Public URL", self._public_url_input, "It must forward to the port below.")
            ],
            IngressMode.NGROK: [
                self._ngrok_token_input,
                FormField("ngrok domain", self._ngrok_domain_input, "Keeps the public URL stable."),
            ],
        }
        recheck_button = create_button(
            "Check again",
            lambda: workspace.start_task("recheck endpoint", workspace.run_in_store(request_recheck)),
        )
        self._status_banner = Banner(recheck_button)
        listen_row = create_hbox(
            (FormField("Listen address", self._host_input), 1),
            (FormField("Port", self._port_input), 1),
            spacing=12,
        )
        field_row = create_hbox(
            *((field, 1) for mode_fields in self._fields_by_mode.values() for field in mode_fields),
            spacing=12,
        )
        self.setLayout(
            create_vbox(
                create_vbox(*self._mode_radios.values()),
                self._description_label,
                field_row,
                create_hbox(self.delete_token_button, STRETCH),
                listen_row,
                self._status_banner,
                spacing=12,
            )
        )
        self._mode_radios[settings.ingress_mode].setChecked(True)
        for radio in self._mode_radios.values():
            radio.toggled.connect(self.refresh)
        engine_monitor.changed.connect(self.refresh)
        self.refresh()

    @property
    def selected_mode(self) -> IngressMode:
        return next(mode for mode, radio in self._mode_radios.items() if radio.isChecked())

    def refresh(self) -> None:
        selected_mode = self.selected_mode
        state = self._engine_monitor.state
        self._description_label.setText(
            f"{MODE_DESCRIPTIONS[selected_mode]} {get_unavailable_reason(selected_mode)}"
        )
        for mode, fields in self._fields_by_mode.items():
            for field in fields:
                field.setVisible(mode is selected_mode)
        self.delete_token_button.setVisible(self._has_token and selected_mode is IngressMode.NGROK)
        is_active_mode = (
            selected_mode is state.settings.ingress_mode and selected_mode is not IngressMode.POLLING
        )
        status_text = (
            format_status(selected_mode, state.ingress_status, time.time()) if is_active_mode else ""
        )
        self._status_banner.show_message(
            status_text, REACHABILITY_SEVERITIES.get(state.ingress_status.reachability)
        )

    async def load_token_state(self) -> None:
        self._has_token = await has_ngrok_token(self._workspace.secret_store)
        self._ngrok_token_input.line_edit.setPlaceholderText("Saved" if self._has_token else "")
        self.refresh()

    async def delete_token(self) -> None:
        await delete_ngrok_token(self._workspace.context)
        self._mode_radios[self._workspace.store.key_values.get(Settings).ingress_mode].setChecked(True)
        await self.load_token_state()

    def is_edited(self) -> bool:
        settings = self._engine_monitor.state.settings
        form_values = (
            self.selected_mode,
            self._public_url_input.text(),
            self._ngrok_domain_input.text(),
            self._ngrok_token_input.line_edit.text(),
        )
        return form_values != (settings.ingress_mode, settings.public_url, settings.ngrok_domain, "")

    async def save(self) -> bool:
        workspace = self._workspace
        selected_mode = self.selected_mode
        host = self._host_input.text()
        port = self._port_input.value()

        async def save_ingress_settings(session_only: bool) -> None:
            await configure_ingress(
                workspace.context,
                selected_mode,
                public_url=self._public_url_input.text() if selected_mode is IngressMode.CUSTOM_URL else None,
                ngrok_domain=self._ngrok_domain_input.text() if selected_mode is IngressMode.NGROK else None,
                ngrok_token=self._ngrok_token_input.line_edit.text()
                if selected_mode is IngressMode.NGROK
                else "",
                session_only=session_only,
            )

        await workspace.run_in_store(lambda store: set_listen_address(store, host, port or None))
        if self.is_edited() and not await save_secrets(
            self, workspace, self._engine_monitor, save_ingress_settings
        ):
            return False
        workspace.refresh()
        self._public_url_input.setText(self._engine_monitor.state.settings.public_url)
        self._ngrok_domain_input.setText(self._engine_monitor.state.settings.ngrok_domain)
        if self._ngrok_token_input.line_edit.text():
            self._ngrok_token_input.line_edit.clear()
            await self.load_token_state()
        return True
