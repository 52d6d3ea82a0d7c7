"""Reads the tables of a zip archive: the worksheets of an .xlsx workbook, or CSV files."""

import io
import json
import re
import zipfile
from collections.abc import Iterator

from crawlmon.importers.url_list.candidates import is_absolute_url
from crawlmon.importers.url_list.tables import Table, parse_table
from crawlmon.importers.workbooks import WORKBOOK_MEMBER_NAME, iter_worksheets, read_hyperlinks
from crawlmon.model import CrawlmonError
from crawlmon.utils.compression import GZIP_ERRORS
from crawlmon.utils.formatting import format_size

_HYPERLINK_PATTERN = re.compile(rb"[<:]hyperlink |HYPERLINK\(")
# A Search Console export has a table of the report's filters, whose values can be URLs.
_FILTER_TABLE_PATTERN = re.compile(r"filt(ers?|res|ros|ri|ry)(\.csv)?", re.IGNORECASE)


def read_archive_tables(data: bytes, max_bytes: int) -> list[Table]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > max_bytes:
                raise CrawlmonError(f"The URL list is larger than {format_size(max_bytes)} when extracted.")
            if WORKBOOK_MEMBER_NAME in archive.namelist():
                sheet_names = (name for name in archive.namelist() if name.startswith("xl/worksheets/"))
                has_hyperlinks = any(_HYPERLINK_PATTERN.search(archive.read(name)) for name in sheet_names)
                return _omit_filter_tables(_read_worksheets(data, has_hyperlinks=has_hyperlinks))
            if names := [name for name in archive.namelist() if name.lower().endswith(".csv")]:
                return _omit_filter_tables(
                    {name: _read_csv_member(name, archive.read(name)) for name in names}
                )
    except (zipfile.BadZipFile, RuntimeError, *GZIP_ERRORS) as error:
        raise CrawlmonError(f"The zip archive cannot be read: {error}.") from error
    raise CrawlmonError(
        "The zip archive is not an .xlsx workbook, and has no CSV file. Save it as .xlsx or CSV."
    )


def _read_csv_member(name: str, data: bytes) -> Table:
    return parse_table(data.decode(json.detect_encoding(data), "replace"), ",", f"{name!r} line")


def _omit_filter_tables(tables: dict[str, Table]) -> list[Table]:
    return [
        table
        for name, table in tables.items()
        if len(tables) == 1 or not _FILTER_TABLE_PATTERN.fullmatch(name)
    ]


def _read_worksheets(data: bytes, *, has_hyperlinks: bool) -> dict[str, Table]:
    hyperlinks = read_hyperlinks(io.BytesIO(data)) if has_hyperlinks else {}
    return {
        title: Table(f"Sheet {title!r} row", list(_iter_numbered_rows(rows, hyperlinks.get(title, {}))))
        for title, rows in iter_worksheets(io.BytesIO(data))
    }


def _iter_numbered_rows(
    rows: Iterator[list[str]], hyperlinks: dict[tuple[int, int], str]
) -> Iterator[tuple[int, list[str]]]:
    """Use a cell's hyperlink unless its text is a URL, because editing the text keeps the old hyperlink."""
    for row_number, row in enumerate(rows, 1):
        cells = [cell.strip() for cell in row]
        for index, cell in enumerate(cells):
            target = hyperlinks.get((row_number, index + 1))
            if target and is_absolute_url(target) and not is_absolute_url(cell):
                cells[index] = target
        if cells:
            yield row_number, cells
