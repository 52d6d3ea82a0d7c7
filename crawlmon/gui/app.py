"""Startup and shutdown of the GUI: the Qt application, its event loop and the session."""

import asyncio
import logging
import signal
import sys
from types import TracebackType
from typing import TYPE_CHECKING

import qasync  # type: ignore[import-untyped, unused-ignore]
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from crawlmon.gui import theme
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.lifecycle.controller import LifecycleController
from crawlmon.gui.lifecycle.gc_control import GarbageCollector
from crawlmon.gui.shell.file_drop import enable_file_drop
from crawlmon.gui.shell.main_window import MainWindow
from crawlmon.gui.widgets import BaseDialog, PlainTextLabel
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.system import resources
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.logging_setup import configure_file_logging
from crawlmon.system.secret_store import SecretStore

if TYPE_CHECKING:
    from crawlmon.gui.demo import Demo

log = logging.getLogger(__name__)


class Session:
    """The workspace, engine monitor, main window and lifecycle controller of one data directory."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.engine_monitor = EngineMonitor(workspace)
        self.window = MainWindow(workspace, self.engine_monitor)
        enable_file_drop(workspace, self.window)
        self.lifecycle = LifecycleController(workspace, self.engine_monitor, self.window)

    def run_demo(self, demo: Demo) -> None:
        def show_narration(text: str) -> None:
            self.lifecycle.notifier.is_muted = False
            self.workspace.show_message(text, Severity.ACTIVE)

        self.lifecycle.notifier.is_muted = True  # No notifications for the demo's initial crawls.
        self.workspace.start_task(
            "demo",
            demo.run_scenario(
                self.engine_monitor.simulate_outage, self.workspace.crawl_requested.emit, show_narration
            ),
        )

    async def close(self) -> None:
        self.window.save_layout()
        self.window.hide()
        self.lifecycle.tray_icon.hide()
        await self.workspace.close()
        await self.engine_monitor.stop()


class Application(QApplication):
    def __init__(self) -> None:
        super().__init__(["crawlmon"])
        self.session: Session | None = None
        self.setApplicationName("crawlmon")
        self.setDesktopFileName("crawlmon")
        self.setWindowIcon(QIcon(str(resources.ICON_PATH)))
        self.setQuitOnLastWindowClosed(False)
        self.commitDataRequest.connect(self._on_logout)
        if sys.platform == "darwin":
            self.applicationStateChanged.connect(self._on_dock_click)
        theme.follow_system_color_scheme(self)

    def event(self, event: QEvent) -> bool:
        # Quit in the macOS Dock arrives as this event. It needs the same confirmation as File > Quit.
        if (
            event.type() is QEvent.Type.Quit
            and (session := self.session)
            and not session.window.is_close_allowed
        ):
            session.lifecycle.request_quit()
            event.setAccepted(session.window.is_close_allowed)
            return True
        return super().event(event)

    def _on_dock_click(self, state: Qt.ApplicationState) -> None:
        if state is Qt.ApplicationState.ApplicationActive and self.session and self.session.window.isHidden():
            self.session.window.activate_window()

    def _on_logout(self) -> None:
        if self.session:
            self.session.window.save_layout()
            self.session.window.is_close_allowed = True


def run_application(
    data_directory: DataDirectory,
    secret_store: SecretStore,
    *,
    start_in_tray: bool = False,
    demo: Demo | None = None,
) -> None:
    """Run the GUI until the user quits. If the store cannot be opened, show the error and re-raise it."""
    # With the default interval, each call from Qt into Python waits 5 ms for the GIL while a query runs.
    sys.setswitchinterval(0.0005)
    if sys.platform == "win32":
        import ctypes

        # Without its own AppUserModelID, the process gets Python's icon in the taskbar.
        ctypes.windll.shell32.SetCurrentProcessExplicitAppUserModelID("crawlmon")
    garbage_collector = GarbageCollector()
    app = Application()
    with qasync.QEventLoop(app) as loop:
        asyncio.set_event_loop(loop)
        try:
            workspace = Workspace(data_directory, secret_store, is_simulated=demo is not None)
        except USER_FACING_ERRORS as error:
            _show_startup_error(format_error(error))
            raise
        configure_file_logging(data_directory, "window")
        install_exception_hook(workspace)
        app.session = session = Session(workspace)
        session.lifecycle.quit_confirmed.connect(loop.stop)
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: loop.call_soon(session.lifecycle.quit_app))
        session.engine_monitor.start()
        session.lifecycle.show_at_startup(start_in_tray=start_in_tray)
        if demo:
            session.run_demo(demo)
        garbage_collector.freeze_existing_objects()
        workspace.ticked.connect(garbage_collector.collect_if_due)
        loop.run_forever()
        session.lifecycle.quit_confirmed.disconnect(loop.stop)
        loop.run_until_complete(session.close())


def _show_startup_error(error_message: str) -> None:
    dialog = BaseDialog(None, "crawlmon cannot open its store")
    dialog.body_layout.addWidget(PlainTextLabel(error_message, wrap=True))
    dialog.add_primary_button("Quit")
    dialog.exec()  # A nested event loop is safe here: no asyncio task exists yet.


def install_exception_hook(workspace: Workspace) -> None:
    reported_errors: set[str] = set()

    def report_exception(
        error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
    ) -> None:
        # Report each error once: one in a paint handler recurs on every repaint, including the toast's.
        if (error_repr := repr(error)) not in reported_errors:
            reported_errors.add(error_repr)
            log.error("Unexpected error", exc_info=(error_type, error, traceback))
            workspace.report_unexpected_error(error)

    sys.excepthook = report_exception
