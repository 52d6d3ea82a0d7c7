"""The Runs tab: every run of a site, with the numbers that the charts show."""

import time

from crawlmon.gui.site.base_tab import SiteTab
from crawlmon.gui.site.presenter import RUN_SEVERITIES
from crawlmon.gui.widgets import PlaceholderStack, create_vbox
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.utils.formatting import format_time

_COLUMNS = (
    Column("Started", "30 Sep 2026 00:00"),
    Column("Status", "quarantined"),
    *(Column(title, "0,000", align_right=True) for title in ("Pages", "Added", "Changed", "Removed")),
    Column("Failures", "000", align_right=True),
    Column("Credits", "00,000", align_right=True, min_table_characters=92),
    Column("Details", min_table_characters=100),
)


class RunsTab(SiteTab):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.runs: list[SiteRun] = []
        self._selected_run_id: int | None = None
        self.table = VirtualTable("Runs", _COLUMNS, self._get_cells)
        self.table.setAccessibleDescription("Enter opens the crawl of the selected run.")
        self.table.row_activated.connect(self._open_run)
        self.table.user_selection_changed.connect(self._on_selection_changed)
        self.content_stack = PlaceholderStack(self.table)
        self.setLayout(create_vbox(self.content_stack, margins=(0, 4, 0, 0)))

    def select_run(self, run_id: int) -> None:
        self._selected_run_id = run_id
        if self.runs:
            self.table.scroll_to_row(self._restore_selection() - 2)

    def clear_rows(self) -> None:
        self.runs = []
        self.table.reset_rows(0)

    def load_site(self, site: Site) -> None:
        self.query_runner.submit_query(lambda index: index.store.sites.list_runs(site.id), self._show_runs)

    def _show_runs(self, runs: list[SiteRun]) -> None:
        was_empty = not self.runs
        self.table.set_row_count(len(runs))
        self.runs = runs
        if not runs:
            self.content_stack.show_message("No runs yet")
            return
        self.content_stack.show_content()
        selected_row = self._restore_selection()
        if was_empty:
            self.table.scroll_to_row(selected_row - 2)

    def _restore_selection(self) -> int:
        """Select the row of `_selected_run_id`, or else the first row, and return its index."""
        row_index = next((index for index, run in enumerate(self.runs) if run.id == self._selected_run_id), 0)
        self.table.select_rows([row_index])
        return row_index

    def _on_selection_changed(self) -> None:
        if self.table.current_row is not None:
            self._selected_run_id = self.runs[self.table.current_row].id

    def _open_run(self, row_index: int) -> None:
        run = self.runs[row_index]
        if run.crawl_id in self.workspace.crawls:
            self.workspace.crawl_requested.emit(run.crawl_id)
        else:
            reason = "was deleted" if run.crawl_id else "has not been started"
            self.workspace.show_message(f"The crawl of this run {reason}.", Severity.WARNING)

    def _get_cells(self, row_index: int) -> RowCells:
        if row_index >= len(self.runs):
            return None
        run = self.runs[row_index]
        counts = (
            run.page_count,
            run.added_count,
            run.changed_count,
            run.removed_count,
            run.failure_count + run.suspect_count,
            run.credits_used,
        )
        is_accepted = run.status is RunStatus.ACCEPTED
        return [
            Cell(format_time(run.started_at, time.time())),
            Cell(run.status, RUN_SEVERITIES.get(run.status), is_chip=True, tooltip=run.message),
            *(Cell(f"{count:,}" if count else "", is_muted=not is_accepted) for count in counts),
            Cell(run.message, is_muted=True),
        ]
