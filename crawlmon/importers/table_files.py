"""Reads files that have one document per row: CSV, .xlsx, Parquet and SQLite."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO, TextIO

import apsw
import msgspec

from crawlmon.importers.fingerprint import JsonObject
from crawlmon.importers.json_stream import MAX_VALUE_CHARACTERS
from crawlmon.importers.workbooks import iter_worksheets
from crawlmon.model import CrawlmonError

_PARQUET_BATCH_ROWS = 64
# The apostrophe with which crawlmon's CSV export escapes a formula.
_FORMULA_ESCAPE_PATTERN = re.compile(r"^'(?=[\t\r]|[\s\x00-\x1f\ufeff]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
# How a workbook stores a control character, such as a carriage return.
_XLSX_ESCAPE_PATTERN = re.compile(r"_x(00[01][0-9A-F])_")


def iter_csv_rows(file: TextIO, delimiter: str) -> Iterator[JsonObject]:
    reader = csv.reader(file, delimiter=delimiter, strict=True)
    previous_limit = csv.field_size_limit(MAX_VALUE_CHARACTERS)
    try:
        for row in _iter_named_rows(reader):
            if "content_hash" in row:
                yield {key: _FORMULA_ESCAPE_PATTERN.sub("", value) for key, value in row.items()}
            else:
                yield row
    except csv.Error as error:
        raise CrawlmonError(f"The file is not valid CSV: {error} (line {reader.line_num:,}).") from None
    finally:
        csv.field_size_limit(previous_limit)


def iter_workbook_rows(file: IO[bytes]) -> Iterator[JsonObject]:
    for _, rows in iter_worksheets(file):
        yield from _iter_named_rows(
            [_XLSX_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), cell) for cell in row]
            for row in rows
        )


def _iter_named_rows(rows: Iterable[Sequence[str]]) -> Iterator[JsonObject]:
    non_empty_rows = (row for row in rows if any(map(str.strip, row)))
    header = [name.strip() for name in next(non_empty_rows, ())]
    status_names = [name for name in header if "status" in name.lower()]
    for row in non_empty_rows:
        if any(row[len(header) :]):
            raise CrawlmonError(f"A row has {len(row)} cells, but the header has {len(header)}.")
        fields = dict.fromkeys(header, "") | dict(zip(header, row, strict=False))
        for name in status_names:  # pandas writes 404.0 in a column that has an empty cell.
            fields[name] = fields[name].strip().removesuffix(".0")
        yield fields


def iter_parquet_rows(path: Path) -> Iterator[JsonObject]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise CrawlmonError("Parquet needs pyarrow, which is not installed.") from None
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            for group_index in range(file.num_row_groups):
                for batch in file.iter_batches(_PARQUET_BATCH_ROWS, [group_index], use_threads=False):
                    yield from msgspec.to_builtins(batch.to_pylist())
    except pyarrow.ArrowException as error:
        raise CrawlmonError(f"The Parquet file cannot be read: {error}") from None


def iter_sqlite_rows(path: Path) -> Iterator[JsonObject]:
    try:
        with closing(apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)) as connection:
            cursor = connection.execute("SELECT * FROM pages")
            for row in cursor:
                yield msgspec.to_builtins(
                    {name: value for (name, _), value in zip(cursor.get_description(), row, strict=True)}
                )
    except apsw.Error as error:
        raise CrawlmonError(f"The database is not a SQLite export of crawlmon: {error}.") from None
