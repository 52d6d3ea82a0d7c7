"""The Changes tab: what one run changed in the snapshot, or would change if it is quarantined."""

import time
from functools import partial

from crawlmon.analysis.history import diff_page_versions
from crawlmon.gui.links import copy_urls
from crawlmon.gui.pages.columns import CHANGE_SEVERITIES
from crawlmon.gui.pages.preview_content import read_preview_content
from crawlmon.gui.site.base_tab import SiteTab
from crawlmon.gui.site.presenter import count_changes, format_changes
from crawlmon.gui.viewer.rendering import TextContent, TextFormat
from crawlmon.gui.viewer.text_viewer import TextViewer
from crawlmon.gui.widgets import (
    LEFT_PANE_MARGINS,
    RIGHT_PANE_MARGINS,
    ElidedLabel,
    PlaceholderStack,
    ValueComboBox,
    create_splitter,
    create_vbox,
)
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.store.index import PageIndex
from crawlmon.store.snapshots import SnapshotChange
from crawlmon.utils.formatting import format_time

_COLUMNS = (Column("Change", "removed"), Column("URL", is_url=True))
_MAX_LISTED_RUNS = 150


def _read_runs(site_id: int, index: PageIndex) -> list[SiteRun]:
    """Return the accepted and quarantined runs that have changes, newest first."""
    return [
        run
        for run in index.store.sites.list_runs(site_id)
        if run.status in (RunStatus.ACCEPTED, RunStatus.QUARANTINED) and count_changes(run)
    ]


def _read_changes(run: SiteRun, index: PageIndex) -> list[SnapshotChange]:
    if run.status is RunStatus.QUARANTINED:
        from crawlmon.services.site_snapshot import list_quarantined_changes  # Too slow for the GUI thread.

        return list_quarantined_changes(index.store, run.site_id)
    return index.store.snapshots.list_changes(run.crawl_id or 0)


def _format_run(run: SiteRun, now: float) -> str:
    prefix = "If accepted" if run.status is RunStatus.QUARANTINED else format_time(run.started_at, now)
    return f"{prefix} · {format_changes(run)}"


def _read_content(change: SnapshotChange, index: PageIndex) -> TextContent:
    if change.old_page and change.new_page:
        diff_text = diff_page_versions(index.store, change.old_page, change.new_page)
        return (
            TextContent(diff_text, TextFormat.DIFF)
            if diff_text
            else TextContent("Only the metadata changed.")
        )
    page = change.new_page or change.old_page
    return read_preview_content(page, index) if page else TextContent("")


class SiteChangesTab(SiteTab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.changes: list[SnapshotChange] = []
        self._displayed_run: SiteRun | None = None
        self.run_selector = ValueComboBox("Run", 14, self.refresh_now)
        self.table = VirtualTable("Changes", _COLUMNS, self._get_cells, multi_select=True)
        self.table.user_selection_changed.connect(self._show_change)
        self.table.copy_requested.connect(self._copy_selected_urls)
        self.url_label = ElidedLabel(bold=True)
        self.text_viewer = TextViewer(workspace, "Page diff")
        self.table.row_activated.connect(lambda: self.text_viewer.text_browser.setFocus())
        left_pane = create_vbox(self.run_selector, (self.table, 1), spacing=4, margins=LEFT_PANE_MARGINS)
        right_pane = create_vbox(self.url_label, (self.text_viewer, 1), spacing=4, margins=RIGHT_PANE_MARGINS)
        self.content_stack = PlaceholderStack(create_splitter((left_pane, 52), (right_pane, 48)))
        self.setLayout(create_vbox(self.content_stack))

    def show_newest_run(self) -> None:
        self.run_selector.setCurrentIndex(0)
        self.refresh_now()
        self.table.setFocus()

    def clear_rows(self) -> None:
        self.table.reset_rows(0)
        self.changes = []
        self._displayed_run = None
        self.run_selector.set_choices([])

    def load_site(self, site: Site) -> None:
        self.query_runner.submit_query(partial(_read_runs, site.id), self._show_runs)

    def _show_runs(self, runs: list[SiteRun]) -> None:
        now = time.time()
        is_newest_selected = self.run_selector.currentIndex() <= 0
        self.run_selector.set_choices(
            [(_format_run(run, now), run.id) for run in runs if run.crawl_id in self.workspace.crawls][
                :_MAX_LISTED_RUNS
            ]
        )
        if is_newest_selected:
            self.run_selector.setCurrentIndex(0)
        selected_run = next((run for run in runs if run.id == self.run_selector.get_value()), None)
        if selected_run is None:
            self.clear_rows()
            if runs:
                self.content_stack.show_message("No stored changes", "Changes are deleted with their run.")
            else:
                self.content_stack.show_message(
                    "No changes yet", "The first accepted run fills the snapshot."
                )
        elif selected_run != self._displayed_run:
            self.query_runner.submit_query(
                partial(_read_changes, selected_run), partial(self._show_changes, selected_run)
            )

    def _show_changes(self, run: SiteRun, changes: list[SnapshotChange]) -> None:
        self._displayed_run = run
        self.changes = changes
        self.content_stack.show_content()
        self.table.reset_rows(len(changes))
        self.table.select_rows([0] if changes else [])
        self._show_change()

    def _show_change(self) -> None:
        if self.table.current_row is not None:
            change = self.changes[self.table.current_row]
            self.url_label.setText(change.url)
            self.text_viewer.load_content(partial(_read_content, change))

    def _get_cells(self, row_index: int) -> RowCells:
        change = self.changes[row_index]
        return [
            Cell(change.kind, CHANGE_SEVERITIES[change.kind], is_chip=True),
            self.build_url_cell(change.url),
        ]

    def _copy_selected_urls(self) -> None:
        row_ranges = self.table.get_selected_ranges()
        copy_urls(self.workspace, [self.changes[row].url for row_range in row_ranges for row in row_range])
