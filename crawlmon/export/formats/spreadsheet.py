"""Converts pages to spreadsheet rows, truncating cells to Excel's length limit."""

from collections.abc import Callable, Iterator

from msgspec.structs import astuple

from crawlmon.pipeline.records import BASE_COLUMNS, COLUMNS
from crawlmon.pipeline.selection import PageStream

_CUT_COLUMN_INDEX = len(BASE_COLUMNS)  # Scripts address the columns by position.
COLUMN_HEADERS = (*BASE_COLUMNS, "cut", *COLUMNS[_CUT_COLUMN_INDEX:])
MAX_CELL_LENGTH = 32_767  # Excel's limit, in UTF-16 code units.
# A character takes up to two UTF-16 code units. The ellipsis and a formula escape add two characters.
_MAX_SHORTENED_CHARACTERS = MAX_CELL_LENGTH // 2 - 2


class SpreadsheetRows:
    """Yields one row per page. The column "cut" lists the truncated columns and their original lengths."""

    def __init__(self, pages: PageStream, escape_text: Callable[[str], str] = str) -> None:
        self._pages = pages
        self._escape_text = escape_text
        self.truncated_count = 0  # Rows yielded with at least one truncated cell.

    def __iter__(self) -> Iterator[list[str | int]]:
        escape_text = self._escape_text
        for page in self._pages.iter_pages():
            cells: list[str | int] = []
            truncation_notes = []
            for column, value in zip(COLUMNS, astuple(page.record), strict=True):
                cell = value
                if isinstance(value, str):
                    cell = escape_text(value)
                    if len(cell) > MAX_CELL_LENGTH // 2 and len(truncated := _truncate_cell(cell)) < len(
                        cell
                    ):
                        cell = truncated
                        truncation_notes.append(f"{column} ({len(value)} characters in full)")
                cells.append(cell)
            if truncation_notes:
                self.truncated_count += 1
            cells.insert(_CUT_COLUMN_INDEX, "; ".join(truncation_notes))
            yield cells


def shorten_cell(text: str) -> str:
    """Truncate a cell of a report, which unlike an export does not list what was truncated."""
    return text if len(text) <= _MAX_SHORTENED_CHARACTERS else text[:_MAX_SHORTENED_CHARACTERS] + "…"


def _truncate_cell(text: str) -> str:
    encoded_text = text[:MAX_CELL_LENGTH].encode("utf-16-le")
    return encoded_text[: MAX_CELL_LENGTH * 2].decode("utf-16-le", errors="ignore")
