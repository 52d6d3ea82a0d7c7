"""Finds the URL column of delimited text and of worksheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct

from crawlmon.importers.url_list.candidates import (
    URL_HEADER_PATTERN,
    Candidate,
    is_absolute_url,
    is_url_like,
    select_url_column,
)
from crawlmon.model import CrawlmonError
from crawlmon.utils.urls import FILE_EXTENSION_PATTERN

_DELIMITERS = "\t;,|"
_SAMPLE_LINE_COUNT = 200
_MAX_SAMPLE_LINE_LENGTH = 100_000
_DATE_PATTERN = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_URL_TAIL_PATTERN = re.compile(r"^_|[/=&%]\w")
_FOOTER_PATTERN = re.compile(r"(grand )?totals?\b|sum|gesamt", re.IGNORECASE)
_SPLIT_URL_MESSAGE = "The row has more cells than the header. Quote a cell that contains the delimiter."


class Table(Struct):
    location_prefix: str  # Precedes a row number in messages.
    rows: list[tuple[int, list[str]]]  # The row number and the stripped cells.


def parse_delimited_text(text: str, *, is_csv: bool) -> Table | None:
    """Parse `text` as CSV, TSV or a Markdown table. Returns None if it has only URLs, or only one column."""
    content_lines = (line for line in io.StringIO(text) if line.strip() and not re.match(r"\s*# ", line))
    sample = [line[:_MAX_SAMPLE_LINE_LENGTH] for line in islice(content_lines, _SAMPLE_LINE_COUNT)]
    scores = {delimiter: _score_delimiter(sample, delimiter, is_csv=is_csv) for delimiter in _DELIMITERS}
    delimiter = max(scores, key=scores.__getitem__)
    return parse_table(text, delimiter) if scores[delimiter] else None


def parse_table(text: str, delimiter: str, location_prefix: str = "Line") -> Table:
    # A strict reader detects an unclosed quote, but also rejects spaces after a closing quote.
    lines = (re.sub(rf'" +(?=\{delimiter}|$)', '"', line) for line in io.StringIO(text, newline=None))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    table = Table(location_prefix, [])
    line_number = 1
    try:
        for cells in reader:
            table.rows.append((line_number, [cell.strip() for cell in cells]))
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise CrawlmonError(
            f"{location_prefix} {line_number}: A cell is too long or has unbalanced quotes."
        ) from error
    return table


def _score_delimiter(lines: list[str], delimiter: str, *, is_csv: bool) -> int:
    """Return the number of rows in which `delimiter` separates a URL from other data, or 0 for no table."""
    readers = (csv.reader([line], delimiter=delimiter, skipinitialspace=True) for line in lines)
    rows = [[cell.strip() for cell in next(reader)] for reader in readers]
    url_rows = [row for row in rows if any("://" in cell or is_url_like(cell) for cell in row)]
    split_rows = [row for row in url_rows if len(row) > 1]
    header_rows = rows[: rows.index(url_rows[0])] if url_rows else []
    if header := _find_named_header(rows):
        return len(rows) + len(split_rows) if len(header) > 1 else 0
    is_every_row_split = len(split_rows) == len(url_rows)
    if is_every_row_split and header_rows and len(header_rows[-1]) in map(len, split_rows):
        return len(split_rows)
    if is_csv and is_every_row_split and len(url_rows) > 1:
        return len(split_rows)
    data_rows = [row for row in split_rows if _has_data_cell(row)]
    has_date = any(_DATE_PATTERN.match(cell) for row in data_rows for cell in row)
    return len(data_rows) if is_every_row_split or has_date else 0


def _has_data_cell(row: list[str]) -> bool:
    """Whether `row` has a cell that is neither a URL nor the rest of a URL that contains the delimiter."""
    first_cell, *other_cells = row
    if first_cell and not is_url_like(first_cell):
        return "://" not in first_cell
    for cell in other_cells:
        if _DATE_PATTERN.match(cell) or (" " in cell and "://" not in cell):
            return True
    data_cells = [cell for cell in other_cells if cell and "://" not in cell]
    is_url_tail = re.search(r"[?@#]", first_cell) or any(
        _URL_TAIL_PATTERN.search(cell) or FILE_EXTENSION_PATTERN.search(cell) or is_url_like(cell)
        for cell in data_cells
    )
    return bool(data_cells) and not is_url_tail


def find_table_candidates(tables: list[Table]) -> Iterator[Candidate]:
    """Yield the URL column of each of `tables`. If any has absolute URLs, skip those that have none."""
    columns = [list(_iter_url_column(table)) for table in tables]
    absolute_columns = [column for column in columns if any(is_absolute_url(cell.text) for cell in column)]
    for column in absolute_columns or columns:
        yield from column


def _iter_url_column(table: Table) -> Iterator[Candidate]:
    rows = [(number, cells) for number, cells in table.rows if _has_data(cells)]
    header = _find_named_header(cells for _, cells in rows)
    if header:
        rows = rows[[cells for _, cells in rows].index(header) + 1 :]
    columns: list[tuple[str, list[str]]] = [(name, []) for name in header]
    for _, cells in rows:
        columns += [("", []) for _ in cells[len(columns) :]]
        for (_, values), cell in zip(columns, cells, strict=False):
            values.append(cell)
    if (column_index := select_url_column(columns)) is None:
        return
    values = ["".join(cells[column_index : column_index + 1]) for _, cells in rows]
    url_indexes = [index for index, value in enumerate(values) if is_url_like(value)]
    header_values = set(header or values[: url_indexes[0]])  # A title or a header, which may be repeated.
    for index, ((number, cells), value) in enumerate(zip(rows, values, strict=True)):
        location = f"{table.location_prefix} {number}"
        if is_url_like(value):
            is_split = header and any(cells[len(header) :]) and " " not in cells[column_index + 1]
            yield Candidate(location, value, _SPLIT_URL_MESSAGE if is_split else "")
        elif index > url_indexes[0] and not value and any(map(is_absolute_url, cells)):
            yield Candidate(location, value, "The URL column is empty, but another column has a URL.")
        elif value and value not in header_values:
            # Without a named header, text below the last URL is a total or a note in any language.
            is_footer = index > url_indexes[-1] and (not header or _FOOTER_PATTERN.match(value))
            if not is_footer:
                yield Candidate(location, value)


def _has_data(cells: list[str]) -> bool:
    """False for an empty row, a comment, and the delimiter row of a Markdown table."""
    return any(cell.strip("-:") for cell in cells) and not _is_comment(cells)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(
        is_url_like(cell) or URL_HEADER_PATTERN.fullmatch(cell) for cell in cells[1:]
    )


def _find_named_header(rows: Iterable[list[str]]) -> list[str]:
    """Return the first row that names a URL column, unless consecutive rows of URLs precede it."""
    url_row_count = 0
    for cells in islice(rows, _SAMPLE_LINE_COUNT):
        if any(map(is_url_like, cells)):
            url_row_count += 1
            if url_row_count > 1 or is_url_like(cells[0]):
                break
        elif any(map(URL_HEADER_PATTERN.fullmatch, cells)):
            return cells
    return []
