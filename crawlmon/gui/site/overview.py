"""The overview above a site's tabs: its state, metrics, charts and the problems that need a decision."""

import time
from operator import attrgetter

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from crawlmon.gui.crawl.overview.metrics import MetricsRow
from crawlmon.gui.site import presenter
from crawlmon.gui.site.actions import SiteActions
from crawlmon.gui.site.run_chart import MAX_CHARTED_RUNS, RunChart, Series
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
    set_accessible_name,
    set_style_role,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.model.site import RunStatus, SiteRun
from crawlmon.services.actions import summarize_actions

_FULL_CHART_MIN_WINDOW_PIXELS = 740


class SiteOverview(QWidget):
    run_selected = Signal(int)  # A run ID.
    actions_requested = Signal()
    review_requested = Signal()

    def __init__(self, workspace: Workspace, site_actions: SiteActions) -> None:
        super().__init__()
        self._workspace = workspace
        self._site_actions = site_actions
        self._runs: list[SiteRun] = []  # The newest `MAX_CHARTED_RUNS`, newest first.
        self.name_label = ElidedLabel(scale=1.5, bold=True)
        self.state_chip = Chip()
        self.subtitle_label = ElidedLabel(role="muted")
        self.snapshot_metrics = MetricsRow()
        self.schedule_metrics = MetricsRow()
        self.charts = (
            RunChart("Pages", Series("pages", Severity.ACTIVE, attrgetter("page_count"))),
            RunChart(
                "Changes",
                Series("added", Severity.GOOD, attrgetter("added_count")),
                Series("changed", Severity.WARNING, attrgetter("changed_count")),
                Series("removed", Severity.BAD, attrgetter("removed_count")),
            ),
            RunChart(
                "Failures",
                Series("failed", Severity.BAD, attrgetter("failure_count")),
                Series("suspect", Severity.WARNING, attrgetter("suspect_count")),
            ),
        )
        self._chart_row = create_container(
            create_hbox(*zip(self.charts, (4, 6, 5), strict=True), spacing=24, margins=(0, 4, 0, 2))
        )
        self._run_button = create_action_button(site_actions.run_action)
        self._open_run_button = create_button("Open run", self._open_latest_run)
        self._decision_buttons = [
            set_accessible_name(create_action_button(action, text=text), action.text().replace("&", ""))
            for action, text in (
                (site_actions.discard_action, "Discard"),
                (site_actions.accept_action, "Accept…"),
            )
        ]
        self._decision_buttons.insert(0, create_button("Review", self.review_requested.emit))
        self.run_banner = Banner(self._open_run_button, *self._decision_buttons)
        self.action_banner = Banner(create_button("Show actions", self.actions_requested.emit))

        more_button = create_button("More", role="menu")
        more_button.setMenu(site_actions.create_menu(more_button))
        buttons = (
            create_action_button(site_actions.resume_action, text="Resume", hide_when_disabled=True),
            self._run_button,
            create_action_button(site_actions.export_action, text="Export…", hide_when_disabled=True),
            create_action_button(site_actions.edit_action, text="Edit…"),
            more_button,
        )
        title_layout = create_vbox(
            create_hbox(self.name_label, self.state_chip, STRETCH, spacing=10), self.subtitle_label, spacing=1
        )
        self.setLayout(
            create_vbox(
                create_hbox((title_layout, 1), *buttons),
                create_hbox(self.snapshot_metrics, STRETCH, 16, self.schedule_metrics, margins=(0, 4, 0, 0)),
                self._chart_row,
                self.run_banner,
                self.action_banner,
                margins=(20, 12, 20, 4),
            )
        )
        for chart in self.charts:
            chart.run_activated.connect(self.run_selected)
        site_actions.changed.connect(self._load_runs)
        workspace.ticked.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._load_runs()

    def _load_runs(self) -> None:
        if (site := self._site_actions.site) and self.isVisible():
            self._runs = self._workspace.store.sites.list_runs(site.id, MAX_CHARTED_RUNS)
            self._refresh()

    def _refresh(self) -> None:
        if not (site := self._site_actions.site) or not self.isVisible():
            return
        now = time.time()
        status = presenter.get_site_status(self._workspace, site, now)
        action_status = summarize_actions(self._workspace.store, site, now)
        self.name_label.setText(site.name)
        self.state_chip.show_state(status.label, status.severity)
        self.subtitle_label.setText(presenter.format_subtitle(site))
        set_style_role(self._run_button, "" if site.revision or site.active_run_id else "primary")
        self.snapshot_metrics.show_metrics(presenter.build_snapshot_metrics(site, self._runs))
        self.schedule_metrics.show_metrics(presenter.build_schedule_metrics(site, action_status, now))

        finished_runs = [run for run in reversed(self._runs) if not run.status.is_active]
        is_window_tall = self.window().height() >= _FULL_CHART_MIN_WINDOW_PIXELS
        action_error = action_status.text if action_status and action_status.severity is Severity.BAD else ""
        self._chart_row.setVisible(len(finished_runs) > 1 and (is_window_tall or not action_error))
        self._chart_row.setFixedHeight(104 if is_window_tall else 70)
        for chart in self.charts:
            chart.show_runs(finished_runs)

        is_quarantined = status.run is not None and status.run.status is RunStatus.QUARANTINED
        has_crawl = status.run is not None and status.run.crawl_id in self._workspace.crawls
        self._open_run_button.setVisible(has_crawl and not is_quarantined)
        for button in self._decision_buttons:
            button.setVisible(is_quarantined)
        self.run_banner.show_message(status.text, status.severity)
        self.action_banner.show_error(action_error and f"An action failed. {action_error}")

    def _open_latest_run(self) -> None:
        if site := self._site_actions.site:
            run = presenter.get_site_status(self._workspace, site, time.time()).run
            if run and run.crawl_id:
                self._workspace.crawl_requested.emit(run.crawl_id)
