"""Handles closing and quitting, the tray icon, notifications and activation by a second instance."""

import html
import logging
import sys
import time
from functools import partial

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QApplication, QSystemTrayIcon

from crawlmon.gui import presenter
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.lifecycle.notifier import Notifier
from crawlmon.gui.lifecycle.single_instance import ActivationRequest
from crawlmon.gui.lifecycle.tray import TrayIcon
from crawlmon.gui.shell.main_window import MainWindow
from crawlmon.gui.widgets import show_confirmation, to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, Severity
from crawlmon.providers import PROVIDERS
from crawlmon.services.schedules import SCHEDULE_NOTICE
from crawlmon.system import resources
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import format_time, pluralize

log = logging.getLogger(__name__)

_MAX_LISTED_CRAWLS = 5
_TRAY_NOTICE_SHOWN_KEY = "window/told_of_tray"


class LifecycleController(QObject):
    quit_confirmed = Signal()  # Emitted when the application must exit, after any confirmation.

    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor, window: MainWindow) -> None:
        super().__init__(window)
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._window = window
        self._is_confirmation_open = False
        self._is_acknowledging_activation = False
        self._started_in_tray = False
        self.tray_icon = TrayIcon(workspace, window)
        self.tray_icon.show()
        self.notifier = Notifier(workspace)
        self.notifier.notification_ready.connect(self._show_notification)
        window.close_requested.connect(self._on_close_requested)
        window.quit_requested.connect(self.request_quit)
        workspace.store_changed.connect(self._on_store_changed)
        self._on_store_changed()

    @property
    def unfinished_crawls(self) -> list[Crawl]:
        """The crawls that quitting would leave incomplete."""
        if self._engine_monitor.state.is_attached or self._workspace.is_simulated:
            return []
        crawls = self._workspace.crawls.values()
        return [
            crawl
            for crawl in crawls
            if presenter.is_unfinished(crawl) and crawl.source in self._workspace.available_sources
        ]

    @property
    def scheduled_site_count(self) -> int:
        """The number of sites whose schedule quitting would suspend."""
        if self._engine_monitor.state.is_attached or self._workspace.is_simulated:
            return 0
        return sum(site.next_run_at is not None for site in self._workspace.sites.values())

    def show_at_startup(self, *, start_in_tray: bool) -> None:
        """With `start_in_tray` and a system tray, start hidden, and hide on close instead of quitting."""
        self._started_in_tray = start_in_tray and QSystemTrayIcon.isSystemTrayAvailable()
        self._window.setVisible(not self._started_in_tray)

    def request_quit(self) -> None:
        if self.unfinished_crawls or self.scheduled_site_count:
            self._window.activate_window()
            self._workspace.start_task("quit", self._confirm_quit("Quit"))
        else:
            self.quit_app()

    def quit_app(self) -> None:
        self._window.is_close_allowed = True
        self.quit_confirmed.emit()

    def _on_close_requested(self) -> None:
        has_tray = QSystemTrayIcon.isSystemTrayAvailable()
        if not (self.unfinished_crawls or self.scheduled_site_count or (self._started_in_tray and has_tray)):
            self.quit_app()
        elif not has_tray:
            self._workspace.start_task(
                "close",
                self._confirm_quit("Keep receiving" if self.unfinished_crawls else "Keep running", "Quit"),
            )
        else:
            self._window.save_layout()
            self._window.hide()
            if not self._window.window_settings.contains(_TRAY_NOTICE_SHOWN_KEY):
                self._window.window_settings.setValue(_TRAY_NOTICE_SHOWN_KEY, True)
                self._show_notification(
                    "crawlmon is still receiving",
                    "It is running in the system tray. Quit it from the tray menu.",
                )

    async def _confirm_quit(self, *choices: str) -> None:
        crawls = self.unfinished_crawls
        site_count = self.scheduled_site_count
        if self._is_confirmation_open or not (crawls or site_count):
            return
        title = f"{pluralize(site_count, 'site has', 'sites have')} a schedule"
        paragraphs = [SCHEDULE_NOTICE] if site_count else []
        if crawls:
            title = f"Still downloading {pluralize(len(crawls), 'crawl')}"
            lines = [_format_unfinished_crawl(crawl) for crawl in crawls[:_MAX_LISTED_CRAWLS]]
            if omitted_count := len(crawls) - len(lines):
                lines.append(f"And {omitted_count:,} more.")
            paragraphs[:0] = [
                "\n".join(lines),
                "At its next start, crawlmon downloads the results that have not expired.",
            ]
        text = "\n\n".join(paragraphs)
        if self._workspace.secret_store.session_secrets:
            text += " Secrets that are stored only in memory must be entered again."
        self._is_confirmation_open = True
        choice = await show_confirmation(self._window, title, text, *choices)
        self._is_confirmation_open = False
        if choice == "Quit":
            self.quit_app()
        elif choice:
            self._window.showMinimized()

    def _show_notification(self, title: str, text: str) -> None:
        if self._window.isActiveWindow():
            self._workspace.show_message(f"{title}. {text}", Severity.ACTIVE)
            return
        QApplication.alert(self._window)
        if self._workspace.is_simulated:
            title = f"Demo: {title}"
        self._workspace.start_task("notify", self._send_desktop_notification(title, text))

    async def _send_desktop_notification(self, title: str, text: str) -> None:
        if sys.platform != "linux" or not await run_in_thread(partial(_send_dbus_notification, title, text)):
            self.tray_icon.showMessage(title, text)

    def _on_store_changed(self) -> None:
        if (
            not self._is_acknowledging_activation
            and self._workspace.store.key_values.get(ActivationRequest).is_waiting
        ):
            self._is_acknowledging_activation = True
            self._window.activate_window()
            self._workspace.start_task("acknowledge activation", self._acknowledge_activation())

    async def _acknowledge_activation(self) -> None:
        try:
            await self._workspace.run_in_store(lambda store: store.key_values.put(ActivationRequest()))
        finally:
            self._is_acknowledging_activation = False


def _format_unfinished_crawl(crawl: Crawl) -> str:
    if not crawl.has_ended:
        status_text = "is still running"
    elif crawl.missing_count:
        status_text = f"is missing {pluralize(crawl.missing_count, 'page')}"
    else:
        status_text = "is being reconciled"
    text = f"{to_single_line(crawl.name)[:60]} {status_text}."
    provider = PROVIDERS[crawl.provider]
    expires_at = provider.get_expiry_time(crawl)
    now = time.time()
    if expires_at and expires_at > now:
        text += f" {provider.title} results expire: {format_time(expires_at, now)} at the latest."
    return text


def _send_dbus_notification(title: str, text: str) -> bool:
    """Return whether the notification service accepted the notification.

    Qt can notify only through a system tray, which GNOME lacks, and does not escape markup in `text`.
    """
    from jeepney import DBusAddress, MessageType, new_method_call
    from jeepney.io.blocking import open_dbus_connection

    service_name = "org.freedesktop.Notifications"
    dbus_address = DBusAddress("/org/freedesktop/Notifications", service_name, service_name)
    hints = {"desktop-entry": ("s", "crawlmon")}
    notify_arguments: tuple[object, ...] = (
        "crawlmon",
        0,
        str(resources.ICON_PATH),
        title,
        html.escape(text.replace("\0", " "), quote=False),
        [],
        hints,
        -1,
    )
    try:
        with open_dbus_connection() as bus:
            response = bus.send_and_get_reply(
                new_method_call(dbus_address, "Notify", "susssasa{sv}i", notify_arguments), timeout=5
            )
    except (OSError, KeyError, RuntimeError) as error:  # There is no session bus.
        log.info("Cannot connect to the D-Bus notification service: %r", error)
        return False
    return response.header.message_type is not MessageType.error
