"""Reads the rows around the viewport of a page table, while inserted pages shift the row indexes."""

import heapq
from array import array
from collections.abc import Sequence
from itertools import batched

from msgspec import Struct

from crawlmon.store.index import IndexedPage, PageFilter, PageIndex, PageQuery, SortKey

PREFETCH_ROWS = 80  # Rows to prefetch before and after the visible rows.
_MAX_READ_ATTEMPTS = 5


def is_append_only(query: PageQuery) -> bool:
    is_in_insertion_order = query.sort_key is SortKey.INSERTION_ORDER and not query.descending
    return is_in_insertion_order and query.page_filter is not PageFilter.SUSPECT  # Verdicts can change.


class RowWindowRequest(Struct, frozen=True, kw_only=True):
    query: PageQuery
    visible_rows: range  # Row indexes in the table at the time of the request.
    anchor_page_id: int | None = None  # The page to keep at the top of the viewport.
    current_page_id: int | None = None  # The selected page.
    scroll_to_end: bool = False
    # If set, list only the pages that matched when the result had this many rows.
    frozen_row_count: int | None = None
    # The ids of those pages, if a previous `RowWindow` returned them.
    frozen_page_ids: Sequence[int] | None = None


class RowWindow(Struct, frozen=True, kw_only=True):
    row_count: int = 0
    start_index: int = 0
    rows: list[IndexedPage] = []
    top_index: int = 0
    current_index: int | None = None
    frozen_page_ids: Sequence[int] | None = None
    pending_count: int = 0  # New pages that `frozen_row_count` excludes from the result.
    unindexed_count: int = 0
    is_partial: bool = False  # These are only the first rows, and the query has not been counted.

    def get_row(self, row_index: int) -> IndexedPage | None:
        return (
            self.rows[row_index - self.start_index]
            if 0 <= row_index - self.start_index < len(self.rows)
            else None
        )


def read_first_rows(request: RowWindowRequest, index: PageIndex) -> RowWindow:
    """Read the visible rows of a new filter, which is much faster than counting its matches."""
    page_ids = index.find_first_page_ids(request.query, len(request.visible_rows))
    rows = index.attach_stats(index.store.pages.list_by_ids(page_ids))
    return RowWindow(row_count=len(rows), rows=rows, is_partial=True)


def read_row_window(request: RowWindowRequest, index: PageIndex) -> RowWindow:
    """Read the rows for `request`.

    Makes up to `_MAX_READ_ATTEMPTS` attempts, until the row count does not change during the read, so that
    the count, the rows and their indexes are consistent.
    """
    for _ in range(_MAX_READ_ATTEMPTS):
        row_window = _read_rows(request, index)
        if (
            row_window.frozen_page_ids is not None
            or is_append_only(request.query)
            or index.count_pages(request.query) == row_window.row_count
        ):
            break
    return row_window


def _read_rows(request: RowWindowRequest, index: PageIndex) -> RowWindow:
    query = request.query
    visible_count = len(request.visible_rows)
    top_index = request.visible_rows.start
    current_index = None
    frozen_page_ids = None
    lag = index.get_lag(query.crawl_id)  # Read first, so that the rows are at least as recent as `lag`.
    row_count = match_count = index.count_pages(query)
    if request.frozen_row_count is not None and match_count > request.frozen_row_count:
        frozen_page_ids = request.frozen_page_ids or get_snapshot_page_ids(
            index, query, request.frozen_row_count
        )
        row_count = len(frozen_page_ids)
    elif request.frozen_row_count is None:
        if request.current_page_id is not None:
            current_index = index.get_row_index(query, request.current_page_id)
        if request.scroll_to_end:
            top_index = max(row_count - visible_count, 0)
        elif (
            request.anchor_page_id is not None
            and (anchor_index := index.get_row_index(query, request.anchor_page_id)) is not None
        ):
            top_index = anchor_index
    start_index = max(top_index - visible_count - PREFETCH_ROWS, 0)
    stop_index = min(top_index + visible_count + PREFETCH_ROWS, row_count)
    if frozen_page_ids is None:
        page_ids = index.get_page_ids(query, [range(start_index, stop_index)])
    else:
        page_ids = frozen_page_ids[start_index:stop_index]
    return RowWindow(
        row_count=row_count,
        start_index=start_index,
        rows=index.attach_stats(index.store.pages.list_by_ids(page_ids)),
        top_index=top_index,
        current_index=current_index,
        frozen_page_ids=frozen_page_ids,
        pending_count=match_count - row_count,
        unindexed_count=lag.pending_text_count if query.text.strip() else lag.pending_stats_count,
    )


def get_snapshot_page_ids(index: PageIndex, query: PageQuery, row_count: int) -> Sequence[int]:
    """Return the ids that `query` matched when it had `row_count` rows. Newer pages have higher ids."""
    page_ids = index.get_page_ids(query)
    if len(page_ids) <= row_count:
        return page_ids
    first_new_id = heapq.nlargest(len(page_ids) - row_count, page_ids)[-1]
    return array("q", (page_id for page_id in page_ids if page_id < first_new_id))


class RowSelection(Struct, frozen=True):
    """Row `ranges` of a table with `table_row_count` rows. They resolve to the same pages after inserts."""

    query: PageQuery
    table_row_count: int
    ranges: Sequence[range]

    @property
    def selected_count(self) -> int:
        return sum(map(len, self.ranges))

    def get_page_ids(self, index: PageIndex) -> Sequence[int]:
        page_ids = index.get_page_ids(self.query, self.ranges)
        if is_append_only(self.query) or index.count_pages(self.query) == self.table_row_count:
            return page_ids
        snapshot_ids = get_snapshot_page_ids(index, self.query, self.table_row_count)
        return array(
            "q",
            (
                page_id
                for row_range in self.ranges
                for page_id in snapshot_ids[row_range.start : row_range.stop]
            ),
        )


def get_page_urls(index: PageIndex, page_ids: Sequence[int]) -> list[str]:
    return [
        page.url
        for id_batch in batched(page_ids, 2000, strict=False)
        for page in index.store.pages.list_by_ids(id_batch)
    ]
