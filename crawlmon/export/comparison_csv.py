"""Writes a Comparison as CSV, with one row per page that is not unchanged."""

from collections.abc import Iterator
from pathlib import Path

from crawlmon.analysis import ChangeType, Comparison, PageChange
from crawlmon.export.destinations import wrap_os_errors, write_stream
from crawlmon.export.formats.csv import encode_csv_table, format_csv_cell
from crawlmon.system.atomic_output import stage_file

_COLUMNS = (
    "url",
    "details",
    "old_status",
    "new_status",
    "old_title",
    "new_title",
    "old_redirect",
    "new_redirect",
    "old_url",
)


def iter_comparison_csv_lines(comparison: Comparison) -> Iterator[bytes]:
    rows = (
        _build_row(change_type, change)
        for change_type, changes in comparison.changes_by_type.items()
        for change in changes
    )
    return encode_csv_table(("change", *_COLUMNS, "minor", "words_added", "words_removed"), rows)


def save_comparison_csv(comparison: Comparison, path: Path) -> None:
    """Write the CSV file atomically, replacing any existing file at `path`."""
    with wrap_os_errors(path), stage_file(path) as staged_path:
        write_stream(iter_comparison_csv_lines(comparison), staged_path)


def _build_row(change_type: ChangeType, change: PageChange) -> list[str | int]:
    return [
        ChangeType.CHANGED.value if change.is_minor else change_type.value,
        *(format_csv_cell(getattr(change, column)) for column in _COLUMNS),
        int(change.is_minor),
        change.added_word_count,
        change.removed_word_count,
    ]
