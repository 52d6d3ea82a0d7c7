"""Application-wide actions, which do not depend on the selected crawl."""

from PySide6.QtCore import QObject, QProcess, QUrl
from PySide6.QtGui import QAction, QDesktopServices, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from crawlmon.gui.dialogs.add_source import AddSourceDialog
from crawlmon.gui.dialogs.attach import AttachDialog, list_attachable_sources
from crawlmon.gui.dialogs.new_crawl import NewCrawlDialog
from crawlmon.gui.dialogs.settings import SettingsDialog
from crawlmon.gui.dialogs.source import SourceDialog
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import BaseDialog, PlainTextLabel, create_action
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.providers import PROVIDERS
from crawlmon.services.mcp_config import format_mcp_config
from crawlmon.system import processes


class AppActions(QObject):
    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor, window: QWidget) -> None:
        super().__init__(window)
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._window = window
        self.new_crawl_action = create_action(
            self, "&New crawl…", self._open_new_crawl_dialog, QKeySequence.StandardKey.New
        )
        self.new_site_action = create_action(self, "New si&te…", self._open_new_site_dialog)
        self.attach_action = create_action(self, "&Attach a job…", self._open_attach_dialog, "Ctrl+J")
        self.import_action = create_action(
            self, "&Import a saved crawl…", self._import_file, QKeySequence.StandardKey.Open
        )
        self.import_directory_action = create_action(self, "Import a &directory…", self._import_directory)
        self.add_source_action = create_action(self, "&Add a source…", self._open_add_source_dialog)
        self.ingress_action = create_action(
            self, "&Webhook endpoint…", lambda: self._open_settings_dialog(window, show_ingress_page=True)
        )
        self.settings_action = create_action(
            self, "&Settings…", lambda: self._open_settings_dialog(window), "Ctrl+,"
        )
        self.settings_action.setMenuRole(QAction.MenuRole.PreferencesRole)
        self.demo_action = create_action(self, "Try a &demo", self._start_demo)
        self.demo_action.setEnabled(not workspace.is_simulated)
        self.copy_mcp_config_action = create_action(self, "Copy &MCP configuration", self._copy_mcp_config)
        self.open_logs_action = create_action(self, "Open &log directory", self._open_log_directory)
        self.about_action = create_action(self, "&About crawlmon", self._open_about_dialog)
        self.about_action.setMenuRole(QAction.MenuRole.AboutRole)
        self.sources_menu = QMenu("&Sources", window)
        workspace.source_requested.connect(self._open_source_dialog)
        workspace.sources_changed.connect(self._populate_sources_menu)
        self._populate_sources_menu()

    def _populate_sources_menu(self) -> None:
        menu = self.sources_menu
        menu.clear()
        for name, source in self._workspace.sources.items():
            text = f"{name}\t{PROVIDERS[source.provider].title}"
            menu.addAction(text).triggered.connect(lambda _=False, name=name: self._open_source_dialog(name))
        menu.addSeparator()
        menu.addActions([self.add_source_action, self.ingress_action])

    def _open_new_crawl_dialog(self, source_name: str = "") -> None:
        NewCrawlDialog(self._workspace, self._window, source_name or self._get_last_used_source()).open()

    def _open_new_site_dialog(self) -> None:
        from crawlmon.gui.site.site_dialog import SiteDialog

        SiteDialog(self._workspace, self._window).open()

    def _get_last_used_source(self) -> str:
        crawls = self._workspace.crawls
        return crawls[max(crawls)].source if crawls else ""

    def _open_attach_dialog(self) -> None:
        if list_attachable_sources(self._workspace):
            AttachDialog(self._workspace, self._window).open()
        else:
            self._open_add_source_dialog("First add a source for the provider account that owns the job.")

    def _import_file(self) -> None:
        from crawlmon.gui.dialogs.import_dialog import import_file

        import_file(self._workspace, self._window)

    def _import_directory(self) -> None:
        from crawlmon.gui.dialogs.import_dialog import import_directory

        import_directory(self._workspace, self._window)

    def _open_add_source_dialog(self, notice: str = "") -> None:
        dialog = AddSourceDialog(self._workspace, self._engine_monitor, self._window)
        dialog.notice_banner.show_message(notice)
        dialog.source_added.connect(self._on_source_added)
        dialog.open()

    def _on_source_added(self, name: str, check_message: str) -> None:
        if dialog := self._open_source_dialog(name):
            dialog.show_source_added(check_message)

    def _open_source_dialog(self, name: str) -> SourceDialog | None:
        if not (source := self._workspace.sources.get(name)):
            self._workspace.show_error(f"The source {name} has been removed.")
            return None
        dialog = SourceDialog(self._workspace, self._engine_monitor, self._window, source)
        dialog.crawl_requested.connect(self._open_new_crawl_dialog)
        dialog.ingress_settings_requested.connect(
            lambda: self._open_settings_dialog(dialog, show_ingress_page=True)
        )
        dialog.open()
        return dialog

    def _open_settings_dialog(self, parent: QWidget, *, show_ingress_page: bool = False) -> None:
        SettingsDialog(
            self._workspace, self._engine_monitor, parent, show_ingress_page=show_ingress_page
        ).open()

    def _start_demo(self) -> None:
        program, *arguments = processes.build_command_line("demo")
        QProcess.startDetached(program, arguments)
        self._workspace.show_message(
            "The demo opens in a separate window, with a temporary data directory.", Severity.ACTIVE
        )

    def _copy_mcp_config(self) -> None:
        QApplication.clipboard().setText(format_mcp_config(self._workspace.data_directory))
        self._workspace.show_message(
            "Copied. Add it to your AI assistant's MCP settings to let it read every stored page.",
            Severity.ACTIVE,
        )

    def _open_log_directory(self) -> None:
        log_directory = self._workspace.data_directory.log_directory
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(log_directory)):
            self._workspace.show_message(f"The logs are in {log_directory}.", Severity.ACTIVE)

    def _open_about_dialog(self) -> None:
        from importlib.metadata import version

        from PySide6 import __version__ as qt_version

        dialog = BaseDialog(self._window, f"crawlmon {version('crawlmon')}", width=440)
        text = "crawlmon downloads every crawled page, or reports how many are missing and why."
        dialog.body_layout.addWidget(PlainTextLabel(text, wrap=True))
        dialog.body_layout.addWidget(
            PlainTextLabel(f"Uses Qt through PySide6 {qt_version}, under the LGPL 3.0.", "muted")
        )
        dialog.add_close_button("Close").setDefault(True)
        dialog.open()
