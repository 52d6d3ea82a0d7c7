"""Reads the cells of an .xlsx workbook as text."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

from crawlmon.model import CrawlmonError

WORKBOOK_MEMBER_NAME = "xl/workbook.xml"
ZIP_MAGIC = b"PK\x03\x04"

_HYPERLINK_FORMULA_PATTERN = re.compile(r'=\s*HYPERLINK\(\s*"([^"]+)"\s*[,;)]', re.IGNORECASE)


def iter_worksheets(file: IO[bytes]) -> Iterator[tuple[str, Iterator[list[str]]]]:
    """Yield the title and the rows of each visible worksheet. Read the rows before the next worksheet."""
    import openpyxl

    # openpyxl warns about styles and extensions that it does not support.
    with _wrap_workbook_errors(), warnings.catch_warnings(action="ignore"):
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
    with closing(workbook):
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                yield sheet.title, _iter_rows(sheet)


def read_hyperlinks(file: IO[bytes]) -> dict[str, dict[tuple[int, int], str]]:
    """Return the targets of hyperlinks and HYPERLINK formulas by sheet title, then 1-based row and column."""
    import openpyxl

    targets: dict[str, dict[tuple[int, int], str]] = {}
    # The read-only mode omits hyperlinks.
    with _wrap_workbook_errors(), warnings.catch_warnings(action="ignore"):
        for sheet in openpyxl.load_workbook(file).worksheets:
            targets[sheet.title] = {}
            # `iter_rows` would create every empty cell of the sheet's range.
            for position, cell in sheet._cells.items():
                if cell.hyperlink and cell.hyperlink.target:
                    targets[sheet.title][position] = cell.hyperlink.target
                elif match := _HYPERLINK_FORMULA_PATTERN.match(str(cell.value)):
                    targets[sheet.title][position] = match[1]
    return targets


def _iter_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some writers declare a range that omits rows.
    with _wrap_workbook_errors():
        for values in sheet.iter_rows(values_only=True):
            yield ["" if value is None else str(value) for value in values]


@contextmanager
def _wrap_workbook_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # openpyxl has no base class for the errors of a malformed workbook.
        raise CrawlmonError(f"The workbook cannot be read: {error}.") from error
