"""The main window: its child widgets, menus and persisted layout."""

from collections.abc import Iterable
from typing import cast

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QCloseEvent, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QApplication, QLineEdit, QMainWindow, QWidget

from crawlmon.gui.crawl.actions import CrawlActions
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.shell.app_actions import AppActions
from crawlmon.gui.shell.banners import AlertBanners
from crawlmon.gui.shell.central_widget import CentralWidget
from crawlmon.gui.shell.status_bar import StatusBar
from crawlmon.gui.shell.toolbar import Toolbar
from crawlmon.gui.shell.welcome import WelcomePage
from crawlmon.gui.site.actions import SiteActions
from crawlmon.gui.theme import set_theme
from crawlmon.gui.widgets import create_action, create_separator, create_vbox
from crawlmon.gui.window_settings import WindowSettings
from crawlmon.gui.workspace import Workspace


class MainWindow(QMainWindow):
    """Emits `close_requested` instead of closing, until `LifecycleController` sets `is_close_allowed`."""

    close_requested = Signal()
    quit_requested = Signal()

    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor) -> None:
        super().__init__()
        self.is_close_allowed = False
        self.window_settings = WindowSettings(workspace.data_directory)
        set_theme(self.window_settings.get_theme())
        self.app_actions = app_actions = AppActions(workspace, engine_monitor, self)
        self.site_actions = SiteActions(workspace, self)
        self.crawl_actions = CrawlActions(workspace, self)
        self.crawl_actions.timeline_action.setChecked(
            self.window_settings.value("window/timeline") != "hidden"
        )
        self._deliveries_action = create_action(self, "&Deliveries", self._toggle_deliveries, "Ctrl+D")
        self.toolbar = Toolbar(workspace, app_actions, self._deliveries_action)
        welcome_page = WelcomePage(
            workspace,
            add_source_action=app_actions.add_source_action,
            demo_action=app_actions.demo_action,
            new_crawl_action=app_actions.new_crawl_action,
            attach_action=app_actions.attach_action,
            import_action=app_actions.import_action,
        )
        alert_banners = AlertBanners(
            workspace, engine_monitor, app_actions.ingress_action, app_actions.open_logs_action
        )
        self.central_widget = CentralWidget(
            workspace,
            self.crawl_actions,
            self.site_actions,
            welcome_page,
            alert_banners,
            self.window_settings,
        )
        self.toolbar.search_requested.connect(self.central_widget.search_pages)
        self.crawl_actions.changed.connect(
            lambda: self.toolbar.deliveries_button.setChecked(self.central_widget.is_showing_deliveries)
        )
        self.toolbar.results_focus_requested.connect(self.central_widget.focus_search_results)
        self.status_bar = StatusBar(workspace, engine_monitor)
        container = QWidget()
        container.setLayout(
            create_vbox(
                self.toolbar,
                create_separator(),
                (self.central_widget, 1),
                create_separator(),
                self.status_bar,
                spacing=0,
            )
        )
        self.setCentralWidget(container)
        # Lazily created views go to the end of the cyclic tab order, so the toast goes before its start.
        first_button, dismiss_button = self.toolbar.new_crawl_button, self.central_widget.toast.dismiss_button
        self.setTabOrder(first_button, dismiss_button)
        self.setTabOrder(dismiss_button, first_button)
        self._add_menus()
        workspace.closing.connect(self._stop_timers)
        actions: Iterable[QAction] = self.findChildren(QAction)
        self._shortcut_keys = {key.toString() for action in actions for key in action.shortcuts()}
        cast("QApplication", QApplication.instance()).focusChanged.connect(self._on_focus_changed)

        self.setWindowTitle("crawlmon demo (simulated crawls)" if workspace.is_simulated else "crawlmon")
        available_size = self.screen().availableSize()
        self.resize(min(1400, available_size.width()), min(880, available_size.height() - 30))
        self.restoreGeometry(self.window_settings.get_widget_state("window/geometry"))
        (self.central_widget.sidebar if workspace.crawls or workspace.sites else container).setFocus()

    def activate_window(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def save_layout(self) -> None:
        self.window_settings.setValue("window/geometry", self.saveGeometry())
        self.window_settings.setValue(
            "window/timeline", "shown" if self.crawl_actions.timeline_action.isChecked() else "hidden"
        )
        self.central_widget.save_layout()
        self.window_settings.sync()

    def closeEvent(self, event: QCloseEvent) -> None:
        if not self.is_close_allowed:
            event.ignore()
            self.close_requested.emit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Stop a QLineEdit from overriding menu shortcuts. On X11 it binds Ctrl+D, Ctrl+E and Ctrl+K."""
        is_override = event.type() is QEvent.Type.ShortcutOverride
        return (
            is_override
            and QKeySequence(cast("QKeyEvent", event).keyCombination()).toString() in self._shortcut_keys
        )

    def _stop_timers(self) -> None:
        """Stop every view's timers, because a pending debounce would query the closed store."""
        timers: Iterable[QTimer] = self.findChildren(QTimer)
        for timer in timers:
            timer.stop()

    def _on_focus_changed(self, _old_widget: QWidget | None, new_widget: QWidget | None) -> None:
        if isinstance(new_widget, QLineEdit) and new_widget.window() is self:
            new_widget.installEventFilter(self)

    def _add_menus(self) -> None:
        app_actions = self.app_actions
        central_widget = self.central_widget
        menu_bar = self.menuBar()
        quit_action = create_action(self, "&Quit", self.quit_requested.emit, "Ctrl+Q")
        quit_action.setMenuRole(QAction.MenuRole.QuitRole)
        close_action = create_action(self, "&Close window", self.close_requested.emit, "Ctrl+W")
        self._add_menu(
            "&File",
            [app_actions.new_crawl_action, app_actions.new_site_action],
            [app_actions.attach_action, app_actions.import_action, app_actions.import_directory_action],
            [app_actions.settings_action],
            [close_action, quit_action],
        )
        menu_bar.addMenu(self.site_actions.create_menu(self))
        crawl_menu = self.crawl_actions.create_menu(self)
        crawl_menu.addActions(central_widget.selection_page.menu.actions())
        menu_bar.addMenu(crawl_menu)
        self._add_menu(
            "&View",
            [
                create_action(self, "&Search all pages", self._focus_search, "Ctrl+K"),
                create_action(self, "&Filter pages", self._focus_filter, QKeySequence.StandardKey.Find),
                self._deliveries_action,
            ],
            [
                create_action(self, "Sites and craw&ls", self._focus_sidebar, "Ctrl+L"),
                create_action(
                    self, "&Next site or crawl", lambda: central_widget.show_adjacent_row(1), "Alt+Down"
                ),
                create_action(
                    self, "&Previous site or crawl", lambda: central_widget.show_adjacent_row(-1), "Alt+Up"
                ),
            ],
            [self.crawl_actions.timeline_action],
        )
        menu_bar.addMenu(app_actions.sources_menu)
        self._add_menu(
            "&Help",
            [
                app_actions.demo_action,
                app_actions.copy_mcp_config_action,
                app_actions.open_logs_action,
                app_actions.about_action,
            ],
        )

    def _add_menu(self, title: str, *action_groups: list[QAction]) -> None:
        menu = self.menuBar().addMenu(title)
        for action_group in action_groups:
            menu.addActions(action_group)
            menu.addSeparator()

    def _toggle_deliveries(self) -> None:
        self.central_widget.toggle_deliveries(show_rejected=bool(self.toolbar.rejected_count))

    def _focus_search(self) -> None:
        self.toolbar.search_input.setFocus()
        self.toolbar.search_input.selectAll()

    def _focus_filter(self) -> None:
        if self.crawl_actions.crawl:
            self.central_widget.crawl_tabs.focus_filter()
        elif self.site_actions.site:
            self.central_widget.site_page.focus_filter()
        else:
            self._focus_search()

    def _focus_sidebar(self) -> None:
        if not self.central_widget.selection_page.crawls:
            self.central_widget.show_last_record()
        self.central_widget.sidebar.setFocus()
