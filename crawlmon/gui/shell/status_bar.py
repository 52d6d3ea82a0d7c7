"""The status bar: receiver state, endpoint reachability, secret storage and store size."""

import time
from contextlib import suppress

from PySide6.QtWidgets import QFrame, QWidget

from crawlmon.gui.dialogs.ingress_page import REACHABILITY_SEVERITIES
from crawlmon.gui.engine_monitor import EngineMonitor, EngineState
from crawlmon.gui.widgets import STRETCH, ElidedLabel, StatusDot, create_hbox, escape_tooltip
from crawlmon.gui.workspace import Workspace
from crawlmon.model import IngressMode, Reachability, Severity
from crawlmon.services.ingress import format_status
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import format_duration, format_size

_SIZE_REFRESH_INTERVAL_SECONDS = 3


class _StatusIndicator(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._dot = StatusDot()
        self.label = ElidedLabel(role="muted", scale=0.95)
        self.setLayout(create_hbox(self._dot, self.label, spacing=6))

    def show_status(self, text: str, severity: Severity | None = None) -> None:
        self.label.setText(text)
        self._dot.set_severity(severity)
        self.setVisible(bool(text))


class StatusBar(QFrame):
    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor) -> None:
        super().__init__()
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._has_keyring: bool | None = None
        self._size_measured_at = -float(_SIZE_REFRESH_INTERVAL_SECONDS)
        self._receiver_indicator = _StatusIndicator()
        self._ingress_indicator = _StatusIndicator()
        self._secrets_indicator = _StatusIndicator()
        self._sleep_indicator = _StatusIndicator()
        self._size_indicator = _StatusIndicator()
        self.setProperty("role", "panel")
        self.setAccessibleName("Status")
        layout_items = (
            self._receiver_indicator,
            self._ingress_indicator,
            self._secrets_indicator,
            STRETCH,
            self._sleep_indicator,
            self._size_indicator,
        )
        self.setLayout(create_hbox(*layout_items, spacing=22, margins=(14, 5, 14, 6)))
        engine_monitor.changed.connect(self._refresh)
        workspace.sources_changed.connect(self._refresh)
        workspace.ticked.connect(self._refresh)
        workspace.start_task("detect keyring", self._detect_keyring())
        self._refresh()

    async def _detect_keyring(self) -> None:
        self._has_keyring = await run_in_thread(self._workspace.secret_store.has_keyring)
        self._refresh()

    def _refresh(self) -> None:
        state = self._engine_monitor.state
        # Without a hosted source or an endpoint, the receiver and the keyring matter only if they fail.
        is_relevant = bool(self._workspace.sources) or state.settings.ingress_mode is not IngressMode.POLLING
        receiver_text, receiver_severity = _format_receiver_status(state)
        self._receiver_indicator.show_status(
            receiver_text if is_relevant or state.is_attached or receiver_severity is Severity.BAD else "",
            receiver_severity,
        )
        ingress_tooltip = format_status(state.settings.ingress_mode, state.ingress_status, time.time())
        self._ingress_indicator.show_status(
            _format_ingress_status(state) if is_relevant else "",
            REACHABILITY_SEVERITIES.get(state.ingress_status.reachability),
        )
        self._ingress_indicator.setToolTip(escape_tooltip(ingress_tooltip))
        if state.status.keyring_error:
            self._secrets_indicator.show_status("Keyring locked", Severity.BAD)
        elif self._workspace.secret_store.session_secrets:
            self._secrets_indicator.show_status("Secrets in memory until you quit")
        elif self._has_keyring is None or not is_relevant:
            self._secrets_indicator.show_status("")
        elif self._has_keyring:
            self._secrets_indicator.show_status("Secrets in the system keyring")
        else:
            self._secrets_indicator.show_status("No keyring")
        self._sleep_indicator.show_status(
            "Preventing system sleep" if state.status.is_preventing_sleep else ""
        )
        if time.monotonic() - self._size_measured_at >= _SIZE_REFRESH_INTERVAL_SECONDS:
            self._size_measured_at = time.monotonic()
            with suppress(OSError):  # SQLite can delete a journal file during the measurement.
                size_bytes = self._workspace.store.get_size_on_disk()
                self._size_indicator.show_status(f"{format_size(size_bytes)} stored")


def _format_ingress_status(state: EngineState) -> str:
    match state.ingress_status.reachability:
        case Reachability.OFF:
            return (
                "No public URL"
                if state.settings.ingress_mode is IngressMode.POLLING
                else "Webhook endpoint inactive"
            )
        case Reachability.CHECKING:
            return "Checking the webhook endpoint"
        case Reachability.REACHABLE:
            now = time.time()
            elapsed_seconds = now - (state.ingress_status.checked_at or now)
            return f"Webhook endpoint checked {format_duration(elapsed_seconds)} ago"
        case Reachability.UNREACHABLE:
            return "Webhook endpoint unreachable"


def _format_receiver_status(state: EngineState) -> tuple[str, Severity]:
    if state.storage_error:
        return "Storage error", Severity.BAD
    if state.status.port is not None:
        text = f"Receiving on port {state.status.port}"
        if state.is_attached:
            text += " (crawlmon serve)"
        return text, Severity.GOOD
    if state.status.error_message or state.is_crash_looping:
        return "Not receiving", Severity.BAD
    return "Not receiving yet", Severity.WARNING
