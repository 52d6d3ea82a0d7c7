"""The placeholder and the status line of the page table."""

from crawlmon.gui.pages.row_window import (
    RowWindow,
)
from crawlmon.model import Crawl
from crawlmon.store.index import PageQuery, SortKey
from crawlmon.utils.formatting import pluralize


def format_empty_state(crawl: Crawl, query: PageQuery, unindexed_count: int) -> tuple[str, str]:
    """Return the title and the text of the placeholder for a table with no rows."""
    if unindexed_count and _needs_index(query):
        return "No page matches so far", f"Indexing {pluralize(unindexed_count, 'page')}…"
    if crawl.page_count:
        title = "No page matches" if crawl.has_ended else "No page matches so far"
        return title, "Try fewer words, or another filter."
    if crawl.is_snapshot:
        return "The snapshot is empty", "It gets the good pages of each accepted run."
    if crawl.has_ended and not crawl.missing_count:
        text = "The crawl ended with no pages."
        if crawl.failure_count:
            text += " See Audit."
        return "No pages", text
    return "No pages yet", "Pages are listed as they are received."


def format_status_line(crawl: Crawl, query: PageQuery, row_window: RowWindow, selected_count: int) -> str:
    """Return "" for an unfiltered table in insertion order with at most one selected row."""
    row_count = row_window.row_count
    parts = []
    if row_window.is_partial:
        parts.append("Counting…")
    elif query.is_filtered:
        parts.append(f"{row_count:,} of {pluralize(max(crawl.page_count, row_count), 'page')}")
    if selected_count > 1:
        parts.append(f"{selected_count:,} selected")
    if _needs_index(query) and row_window.unindexed_count:
        parts.append(f"{row_window.unindexed_count:,} not indexed yet")
    if _needs_index(query) and not parts:
        parts.append(pluralize(row_count, "page"))
    return " · ".join(parts)


def _needs_index(query: PageQuery) -> bool:
    return query.is_filtered or query.sort_key is not SortKey.INSERTION_ORDER
