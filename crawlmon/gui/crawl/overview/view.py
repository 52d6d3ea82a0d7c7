"""The overview above a crawl's tabs: status, progress, estimated remaining time and completeness."""

import time

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from crawlmon.gui import presenter
from crawlmon.gui.crawl.actions import CrawlActions
from crawlmon.gui.crawl.overview.metrics import MetricsRow
from crawlmon.gui.crawl.overview.progress_bar import SegmentedBar
from crawlmon.gui.crawl.overview.timeline import TimelineChart
from crawlmon.gui.widgets import (
    STRETCH,
    Banner,
    Chip,
    ElidedLabel,
    create_action_button,
    create_button,
    create_container,
    create_hbox,
    create_vbox,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.services.crawl_summary import SuggestedAction

_COLLAPSE_BELOW_WINDOW_PIXELS = 740


class CrawlOverview(QWidget):
    def __init__(self, workspace: Workspace, crawl_actions: CrawlActions) -> None:
        super().__init__()
        self._workspace = workspace
        self._crawl_actions = crawl_actions
        self.name_label = ElidedLabel(scale=1.5, bold=True)
        self.state_chip = Chip()
        self.subtitle_label = ElidedLabel(role="muted")
        self._is_expanded = False  # Whether the user has expanded the overview in a short window.
        self.expand_button = create_button("", self._toggle_expanded, "link")
        self.progress_bar = SegmentedBar()
        self.page_metrics = MetricsRow()
        self.rate_metrics = MetricsRow()
        self.timeline_chart = TimelineChart(workspace.store.timeline)
        self._suggested_action_buttons = {
            suggested_action: create_action_button(action)
            for suggested_action, action in crawl_actions.suggested_actions.items()
        }
        self.summary_banner = Banner(*self._suggested_action_buttons.values())

        more_button = create_button("More", role="menu")
        more_button.setMenu(crawl_actions.create_menu(more_button))
        self._sync_button = create_action_button(crawl_actions.sync_action)
        buttons = [
            create_action_button(action, hide_when_disabled=True)
            for action in (
                crawl_actions.cancel_action,
                crawl_actions.save_as_site_action,
                crawl_actions.export_action,
            )
        ]
        title_row = create_hbox(
            self.name_label, 2, self.state_chip, STRETCH, self._sync_button, *buttons, more_button
        )
        subtitle_row = create_hbox((self.subtitle_label, 1), self.expand_button)
        self._metrics_row = create_container(create_hbox(self.page_metrics, STRETCH, 16, self.rate_metrics))
        self.setLayout(
            create_vbox(
                create_vbox(title_row, subtitle_row, spacing=2),
                self.progress_bar,
                self._metrics_row,
                self.timeline_chart,
                self.summary_banner,
                margins=(20, 12, 20, 4),
            )
        )
        crawl_actions.changed.connect(self.refresh)
        workspace.sites_changed.connect(self.refresh)
        workspace.ticked.connect(self._on_tick)

    def refresh(self) -> None:
        if not (crawl := self._crawl_actions.crawl) or not self.isVisible():
            return
        store = self._workspace.store
        now = time.time()
        summary = self._workspace.get_crawl_summary(crawl, now)
        self.name_label.setText(crawl.name)
        self.state_chip.show_state(summary.state_label, summary.severity)
        self.subtitle_label.setText(presenter.format_subtitle(crawl, now))
        self._sync_button.setVisible(self._crawl_actions.sync_action.isEnabled() and not crawl.reconciled)
        is_window_short = self.window().height() < _COLLAPSE_BELOW_WINDOW_PIXELS
        is_collapsed = is_window_short and crawl.kind.has_pages and not self._is_expanded
        self.expand_button.setVisible(is_window_short and crawl.kind.has_pages)
        self.expand_button.setText("Show statistics" if is_collapsed else "Hide statistics")
        self._crawl_actions.timeline_action.setEnabled(not is_collapsed)
        has_metrics = not (is_collapsed and crawl.reconciled)  # `summary_banner` has the final counts.
        self._metrics_row.setVisible(has_metrics)
        self.progress_bar.setVisible(has_metrics and crawl.kind.has_pages)
        self.progress_bar.show_progress(presenter.build_detailed_progress(crawl))
        self.progress_bar.setAccessibleDescription(summary.text)
        rate_metrics = presenter.build_rate_metrics(
            crawl, store.timeline.get_pages_per_minute(crawl, now), now
        )
        self.page_metrics.show_metrics(
            presenter.build_page_metrics(crawl) if crawl.kind.has_pages else rate_metrics
        )
        self.rate_metrics.show_metrics(rate_metrics if crawl.kind.has_pages else [])

        has_timeline = (
            crawl.kind.has_pages
            and not is_collapsed
            and not presenter.is_imported(crawl)
            and (crawl.page_count or not crawl.has_ended)
        )
        self.timeline_chart.setVisible(bool(has_timeline) and self._crawl_actions.timeline_action.isChecked())
        if self.timeline_chart.isVisible():
            self.timeline_chart.setFixedHeight(50 if is_window_short else 78)
            self.timeline_chart.show_crawl(crawl, now)

        suggested_actions = {summary.suggested_action}
        if crawl.has_early_warning or (crawl.has_ended and (crawl.failure_count or crawl.suspect_count)):
            suggested_actions.add(SuggestedAction.SHOW_AUDIT)
        for button_action, button in self._suggested_action_buttons.items():
            button.setVisible(button_action in suggested_actions)
        # Hide the banner of a healthy running crawl, because it would repeat the metrics.
        is_running_normally = (
            summary.severity is Severity.ACTIVE and not crawl.has_ended and not summary.needs_attention
        )
        self.summary_banner.show_message("" if is_running_normally else summary.text, summary.severity)

    def showEvent(self, event: QShowEvent) -> None:
        self.window().installEventFilter(self)
        self.refresh()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() is QEvent.Type.Resize:  # A change of the window's height does not resize this widget.
            self.refresh()
        return False

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width():
            self.refresh()

    def _toggle_expanded(self) -> None:
        self._is_expanded = not self._is_expanded
        self.refresh()

    def _on_tick(self) -> None:
        if (crawl := self._crawl_actions.crawl) and not crawl.reconciled:
            self.refresh()
