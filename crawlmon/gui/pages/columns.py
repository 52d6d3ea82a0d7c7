"""The columns of the page table, keyed by the `SortKey` that each header selects."""

from collections.abc import Callable
from typing import NamedTuple

from crawlmon.documents.document import is_error_status
from crawlmon.gui.widgets.table import Cell, Column
from crawlmon.model import PageOrigin, Severity
from crawlmon.services.health_summary import REASON_TEXTS
from crawlmon.store.index import IndexedPage, SortKey

CHANGE_SEVERITIES = {
    "new": Severity.GOOD,
    "added": Severity.GOOD,
    "changed": Severity.WARNING,
    "removed": Severity.BAD,
}


def _build_issue_cell(row: IndexedPage) -> Cell:
    if row.suspect_reason:
        text = REASON_TEXTS[row.suspect_reason]
        return Cell(text.label, Severity.BAD, is_chip=True, tooltip=f"Suspect. {text.explanation}")
    issues = []
    if is_error_status(row.page.status_code):
        issues.append(f"HTTP {row.page.status_code}")
    if row.stats and row.stats.is_thin:
        issues.append("thin")
    if row.stats and row.stats.is_duplicate:
        issues.append("duplicate")
    return Cell(issues[0] if issues else "", Severity.WARNING, is_chip=True, tooltip=", ".join(issues))


def _build_status_cell(row: IndexedPage) -> Cell:
    page = row.page
    severity = Severity.BAD if is_error_status(page.status_code) else None
    if page.redirected_to:
        return Cell(f"→ {page.status_code or ''}", severity, tooltip=f"Redirects to {page.redirected_to}")
    return Cell(str(page.status_code or ""), severity)


class _ColumnSpec(NamedTuple):
    column: Column
    build_cell: Callable[[IndexedPage], Cell]


COLUMN_SPECS = {
    SortKey.URL: _ColumnSpec(Column("URL", stretch_factor=7, is_url=True), lambda row: Cell(row.page.url)),
    SortKey.TITLE: _ColumnSpec(
        Column("Title", stretch_factor=5, min_table_characters=66), lambda row: Cell(row.page.title.strip())
    ),
    SortKey.STATUS: _ColumnSpec(
        Column("Status", "→ 000", align_right=True, min_table_characters=66), _build_status_cell
    ),
    SortKey.WORD_COUNT: _ColumnSpec(
        Column("Words", "00,000", align_right=True, min_table_characters=78),
        lambda row: Cell(
            f"{row.stats.word_count:,}" if row.stats and row.stats.word_count is not None else ""
        ),
    ),
    SortKey.ORIGIN: _ColumnSpec(
        Column("Received via", "recovered", min_table_characters=92),
        lambda row: Cell(
            row.page.origin, Severity.GOOD if row.page.origin == PageOrigin.RECOVERED else None, is_muted=True
        ),
    ),
    SortKey.FLAGS: _ColumnSpec(Column("Issue", "error status"), _build_issue_cell),
    SortKey.CHANGE_TYPE: _ColumnSpec(
        Column("Change", "removed"),
        lambda row: Cell(row.page.change_type, CHANGE_SEVERITIES.get(row.page.change_type), is_chip=True),
    ),
}
PAGE_COLUMN_KEYS = (
    SortKey.URL,
    SortKey.TITLE,
    SortKey.STATUS,
    SortKey.WORD_COUNT,
    SortKey.ORIGIN,
    SortKey.FLAGS,
)
MONITOR_COLUMN_KEYS = (SortKey.URL, SortKey.CHANGE_TYPE, SortKey.ORIGIN)
