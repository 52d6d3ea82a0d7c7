"""Excel-compatible CSV: a byte order mark, CRLF line endings, and escaping against formula injection."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import override

from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, build_markdown_stats
from crawlmon.export.formats.spreadsheet import COLUMN_HEADERS, SpreadsheetRows, shorten_cell
from crawlmon.pipeline.selection import PageStream

# The full-width forms of "=", "+", "-" and "@" start a formula in East Asian editions of Excel.
_FORMULA_PATTERN = re.compile(r"[\t\r]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20]")


class CsvExporter(Exporter):
    info = FormatInfo(
        name="csv", title="CSV", description="One row per page, for any spreadsheet.", extension=".csv"
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        rows = SpreadsheetRows(pages, escape_formula)
        size_bytes = destination.write_chunks(encode_csv_table(COLUMN_HEADERS, rows))
        return build_markdown_stats(pages, size_bytes, rows.truncated_count)


def encode_csv_table(headers: Iterable[str], rows: Iterable[Iterable[str | int]]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + ",".join(headers).encode() + b"\r\n"
    # `csv.writer` processes one character at a time, which takes longer than the rest of the export.
    for row in rows:
        yield b",".join(map(_encode_field, row)) + b"\r\n"


def escape_formula(text: str) -> str:
    return "'" + text if _FORMULA_PATTERN.match(text) else text


def format_csv_cell(value: str | int | None) -> str | int:
    return value if isinstance(value, int) else escape_formula(shorten_cell(value or ""))


def _encode_field(value: str | int) -> bytes:
    return b"%d" % value if isinstance(value, int) else b'"%b"' % value.encode().replace(b'"', b'""')
