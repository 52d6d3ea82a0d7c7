"""The History tab of the preview: the versions of a URL, and the diff between any two."""

import time
from functools import partial

from crawlmon.analysis.history import PageVersion, diff_page_versions, list_page_versions
from crawlmon.documents.document import is_error_status
from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.pages.preview_content import read_preview_content
from crawlmon.gui.viewer.rendering import TextContent, TextFormat
from crawlmon.gui.viewer.text_viewer import TextViewer
from crawlmon.gui.widgets import (
    PlaceholderStack,
    PlainTextLabel,
    ValueComboBox,
    create_container,
    create_hbox,
    create_vbox,
)
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, Severity
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import PageRow
from crawlmon.utils.formatting import format_date, format_time, format_timestamp, to_local_datetime

_COLUMNS = (
    Column("Version", "99 (404)"),
    Column("First seen"),
    Column("Last seen"),
    Column("Crawls", "999", align_right=True, min_table_characters=52),
)
_MAX_VISIBLE_ROWS = 6


def _format_short_time(timestamp: float) -> str:
    """Format `timestamp` with either its time of day or its year, because both do not fit in a column."""
    now = time.time()
    is_current_year = to_local_datetime(timestamp).year == to_local_datetime(now).year
    return format_time(timestamp, now) if is_current_year else format_date(timestamp, now)


def _build_time_cell(crawl: Crawl) -> Cell:
    tooltip = f"{format_timestamp(crawl.started_at)}, {crawl.qualified_id}"
    return Cell(_format_short_time(crawl.started_at), tooltip=tooltip)


def _read_history(url: str, index: PageIndex) -> tuple[bool, list[PageVersion]]:
    return index.get_lag().pending_text_count > 0, list_page_versions(index, url)


def _read_diff(first: PageVersion, second: PageVersion, index: PageIndex) -> TextContent:
    old, new = sorted((first, second), key=lambda version: version.number)
    if diff := diff_page_versions(index.store, old.page, new.page):
        return TextContent(diff, TextFormat.DIFF)
    return TextContent(f"Versions {old.number} and {new.number} have the same lines.")


class PageHistoryView(AutoRefreshView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=1500)
        self._page: PageRow | None = None
        self._versions: list[PageVersion] = []  # Newest first.
        self._selected_page_id: int | None = None  # A page of the version to select after a refresh.
        self._displayed_page_ids: list[int] = []
        self.table = VirtualTable("Page versions", _COLUMNS, self._get_cells)
        self.table.user_selection_changed.connect(self._on_version_selected)
        self.baseline_selector = ValueComboBox("Version to compare with", 10, self._load_content)
        self.text_viewer = TextViewer(workspace, "Version content")
        self._baseline_row = create_container(
            create_hbox(PlainTextLabel("Compare with", role="muted"), (self.baseline_selector, 1))
        )
        self._content_stack = PlaceholderStack(
            create_container(
                create_vbox((self.table, 1), self._baseline_row, (self.text_viewer, 2), spacing=6)
            )
        )
        self.setLayout(create_vbox(self._content_stack))
        self.query_runner.failed.connect(partial(self._show_message, "Cannot read the history"))
        workspace.crawls_changed.connect(self.mark_stale)

    def show_page(self, page: PageRow) -> None:
        """List the versions of the URL of `page`, and select the one that contains `page`."""
        if page != self._page:
            self._page = page
            self._selected_page_id = page.id
            self._show_message("", "")
            self.refresh_now()

    def refresh(self) -> None:
        if self._page:
            self.query_runner.submit_query(
                partial(_read_history, self._page.url), lambda history: self._show_versions(*history)
            )

    def _show_message(self, title: str, text: str) -> None:
        self._versions = []
        self._displayed_page_ids = []
        self.table.reset_rows(0)
        self.text_viewer.show_message("")
        self._content_stack.show_message(title, text)

    def _show_versions(self, is_index_lagging: bool, versions: list[PageVersion]) -> None:
        if is_index_lagging:
            self.schedule_index_refresh()
        if not versions:
            reason = "This page is not indexed yet." if is_index_lagging else "Its crawl was deleted."
            self._show_message("No history", reason)
            return
        had_selection = bool(self._versions)
        self._versions = versions[::-1]
        self.table.set_row_count(len(versions))
        self.table.setMinimumHeight(self._get_table_height(min(len(versions), 2)))
        self.table.setMaximumHeight(self._get_table_height(min(len(versions), _MAX_VISIBLE_ROWS)))
        self._baseline_row.setVisible(len(versions) > 1)
        self._content_stack.show_content()
        selected_row = next(
            (row for row, version in enumerate(self._versions) if self._selected_page_id in version.page_ids),
            0,
        )
        self.table.select_rows([selected_row])
        if had_selection:
            self._update_baseline_choices(selected_row)
            self._load_content()
        else:
            self.table.scroll_to_row(max(selected_row - 1, 0))
            self._compare_with_previous(selected_row)

    def _get_table_height(self, row_count: int) -> int:
        return (
            self.table.horizontalHeader().sizeHint().height()
            + self.table.verticalHeader().defaultSectionSize() * row_count
            + 2 * self.table.frameWidth()
        )

    def _on_version_selected(self) -> None:
        if (row := self.table.current_row) is not None:
            self._selected_page_id = self._versions[row].page.id
            self._compare_with_previous(row)

    def _compare_with_previous(self, row: int) -> None:
        self._update_baseline_choices(row)
        has_previous = row + 1 < len(self._versions)
        self.baseline_selector.select_value(self._versions[row + 1].page.id if has_previous else None)
        self._load_content()

    def _update_baseline_choices(self, selected_row: int) -> None:
        choices = [
            (f"Version {version.number}, {_format_short_time(version.first_seen_at)}", version.page.id)
            for row, version in enumerate(self._versions)
            if row != selected_row
        ]
        self.baseline_selector.set_choices([("None (show the full text)", None), *choices])

    def _load_content(self) -> None:
        if (row := self.table.current_row) is None:
            return
        selected = self._versions[row]
        baseline_page_id = self.baseline_selector.get_value()
        baselines = [version for version in self._versions if version.page.id == baseline_page_id]
        page_ids = [version.page.id for version in (selected, *baselines)]
        if page_ids != self._displayed_page_ids:
            self._displayed_page_ids = page_ids
            self.text_viewer.load_content(
                partial(_read_diff, selected, baselines[0])
                if baselines
                else partial(read_preview_content, selected.page)
            )

    def _get_cells(self, row: int) -> RowCells:
        version = self._versions[row]
        status_code = version.page.status_code
        return [
            Cell(f"{version.number} ({status_code})", Severity.BAD)
            if is_error_status(status_code)
            else Cell(str(version.number), tooltip=version.page.title),
            _build_time_cell(version.crawls[0]),
            _build_time_cell(version.crawls[-1]),
            Cell(f"{len(version.crawls):,}", is_muted=True),
        ]
