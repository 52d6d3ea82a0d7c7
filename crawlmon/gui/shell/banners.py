"""Banners below the toolbar for application-wide errors, and the toast for transient messages."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import Banner, create_action_button, create_button, create_vbox
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Reachability, Severity
from crawlmon.services.ingress import set_listen_address

_TOAST_TIMEOUT_MS = 7000


class AlertBanners(QWidget):
    def __init__(
        self,
        workspace: Workspace,
        engine_monitor: EngineMonitor,
        ingress_action: QAction,
        open_logs_action: QAction,
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._free_port_button = create_button("", self._use_free_port)
        self._engine_banner = Banner(create_action_button(open_logs_action))
        self._port_banner = Banner(
            self._free_port_button, create_action_button(ingress_action, text="Settings…")
        )
        self._keyring_banner = Banner()
        self._ingress_banner = Banner(create_action_button(ingress_action))
        self._banners = (self._engine_banner, self._port_banner, self._keyring_banner, self._ingress_banner)
        self.setLayout(create_vbox(*self._banners, spacing=6, margins=(20, 10, 20, 0)))
        self.hide()
        engine_monitor.changed.connect(self._refresh)

    def _refresh(self) -> None:
        state = self._engine_monitor.state
        if state.is_crash_looping:
            self._engine_banner.show_error(
                "The engine keeps exiting and being restarted. See its log for the cause."
            )
        else:
            self._engine_banner.show_error(
                state.storage_error
                and f"Writes to the store are failing, so senders are asked to retry. {state.storage_error}"
            )
        self._port_banner.show_message(
            state.status.error_message and f"{state.status.error_message} Polling continues.",
            Severity.WARNING,
        )
        self._free_port_button.setText(f"Use port {state.status.free_port}")
        self._free_port_button.setVisible(state.status.free_port is not None)
        self._keyring_banner.show_error(
            state.status.keyring_error
            and f"{state.status.keyring_error} Until then, receiving and polling are suspended."
        )
        is_unreachable = (
            state.ingress_status.reachability is Reachability.UNREACHABLE and not state.status.error_message
        )
        self._ingress_banner.show_message(
            f"The webhook endpoint is unreachable. {state.ingress_status.error_message}"
            if is_unreachable
            else "",
            Severity.WARNING,
        )
        self.setVisible(any(banner.get_text() for banner in self._banners))

    def _use_free_port(self) -> None:
        port = self._engine_monitor.state.status.free_port
        self._workspace.start_task(
            "change the port",
            self._workspace.run_in_store(lambda store: set_listen_address(store, port=port)),
        )


class Toast(Banner):
    """A row of the window's layout, so it covers nothing. Only `Severity.BAD` stays until it is dismissed."""

    def __init__(self) -> None:
        dismiss_button = create_button("Dismiss", role="link")
        super().__init__(dismiss_button)
        self.dismiss_button = dismiss_button
        self._dismiss_timer = create_timer(self, _TOAST_TIMEOUT_MS, self.clear, single_shot=True)
        dismiss_button.clicked.connect(self.clear)
        self.setObjectName("toast")
        if layout := self.layout():
            layout.setContentsMargins(14, 2, 8, 2)

    def show_toast(self, text: str, severity: str) -> None:
        self.show_message(text.replace("\n", " "), Severity(severity))  # Each line shrinks the page.
        self.setAccessibleName(text)
        if severity == Severity.BAD:
            self._dismiss_timer.stop()
        else:
            self._dismiss_timer.start()
