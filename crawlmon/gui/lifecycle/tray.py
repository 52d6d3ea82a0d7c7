"""The tray icon, which shows the running crawls' progress and the recent crawls that have problems."""

import sys
import time

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPixmap
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from crawlmon.gui import presenter, theme
from crawlmon.gui.shell.main_window import MainWindow
from crawlmon.gui.widgets import create_action, to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, Health
from crawlmon.system import resources
from crawlmon.utils.formatting import SECONDS_PER_DAY, pluralize

_PROGRESS_STEP_COUNT = 20
_MAX_LISTED_CRAWLS = 8
_RECENT_SECONDS = SECONDS_PER_DAY


class TrayIcon(QSystemTrayIcon):
    def __init__(self, workspace: Workspace, window: MainWindow) -> None:
        super().__init__(QIcon(str(resources.ICON_PATH)), window)
        self._workspace = workspace
        self._window = window
        self._progress_step: int | None = None
        self._menu = QMenu()
        self._open_action = create_action(self, "Open crawlmon", window.activate_window)
        self._quit_action = create_action(self, "Quit", window.quit_requested.emit)
        self._menu.aboutToShow.connect(self._populate_menu)
        self._populate_menu()
        self.setContextMenu(self._menu)
        self.activated.connect(self._on_activated)
        self.messageClicked.connect(window.activate_window)
        workspace.crawls_changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        running_crawls = [crawl for crawl in self._workspace.crawls.values() if not crawl.has_ended]
        completed_fraction = presenter.get_completed_fraction(running_crawls)
        tooltip = (
            f"crawlmon: {pluralize(len(running_crawls), 'crawl')} running" if running_crawls else "crawlmon"
        )
        if completed_fraction is not None:
            tooltip += f", {int(completed_fraction * 100)}% downloaded"
        if unhealthy_count := sum(map(_is_recently_unhealthy, self._workspace.crawls.values())):
            tooltip += f"\n{pluralize(unhealthy_count, 'crawl')} with problems"
        if tooltip != self.toolTip():
            self.setToolTip(tooltip)
        progress_step = None if completed_fraction is None else int(completed_fraction * _PROGRESS_STEP_COUNT)
        if progress_step != self._progress_step:
            self._progress_step = progress_step
            self.setIcon(
                QIcon(str(resources.ICON_PATH))
                if progress_step is None
                else _create_progress_icon(progress_step / _PROGRESS_STEP_COUNT)
            )

    def _populate_menu(self) -> None:
        self._menu.clear()
        self._menu.addAction(self._open_action)
        self._menu.addSeparator()
        crawls = [
            crawl
            for crawl in self._workspace.crawls.values()
            if presenter.is_unfinished(crawl) or _is_recently_unhealthy(crawl)
        ]
        for crawl in sorted(crawls, key=lambda crawl: (crawl.has_ended, -crawl.id))[:_MAX_LISTED_CRAWLS]:
            text = to_single_line(
                f"{crawl.name[:40]}: {self._workspace.get_crawl_summary(crawl, time.time()).headline}"
            )
            action = self._menu.addAction(text.replace("&", "&&"))
            action.triggered.connect(lambda _=False, crawl_id=crawl.id: self._show_crawl(crawl_id))
        self._menu.addSeparator()
        self._menu.addAction(self._quit_action)

    def _show_crawl(self, crawl_id: int) -> None:
        self._workspace.crawl_requested.emit(crawl_id)
        self._window.activate_window()

    def _on_activated(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        # On macOS a click opens the menu.
        if reason is QSystemTrayIcon.ActivationReason.Trigger and sys.platform != "darwin":
            self._window.activate_window()


def _is_recently_unhealthy(crawl: Crawl) -> bool:
    if crawl.ended_at is None:
        return crawl.has_early_warning
    return time.time() - crawl.ended_at < _RECENT_SECONDS and crawl.health in (Health.WARNING, Health.BAD)


def _create_progress_icon(completed_fraction: float) -> QIcon:
    """Draw the application icon's background with a pie chart of `completed_fraction`."""
    pixmap = QPixmap(64, 64)
    pixmap.fill(Qt.GlobalColor.transparent)
    pie_rect = QRectF(12, 12, 40, 40)
    with QPainter(pixmap) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(theme.LIGHT_SCHEME.button))
        painter.drawRoundedRect(QRectF(3, 3, 58, 58), 14, 14)
        painter.setBrush(QColor(255, 255, 255, 80))
        painter.drawEllipse(pie_rect)
        painter.setBrush(QColor("white"))
        painter.drawPie(pie_rect, 90 * 16, -round(completed_fraction * 360 * 16))
    return QIcon(pixmap)
