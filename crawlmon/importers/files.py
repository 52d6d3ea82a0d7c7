"""Detects the format of a file, a directory or an archive, and reads its documents."""

import gzip
import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path, PurePath
from typing import IO, cast

from crawlmon.importers import table_files
from crawlmon.importers.documents import has_text_key, is_document
from crawlmon.importers.envelopes import EnvelopeReader, Record
from crawlmon.importers.fingerprint import JsonObject
from crawlmon.importers.json_stream import MAX_VALUE_CHARACTERS, JsonStreamReader
from crawlmon.importers.markdown_files import MARKDOWN_EXTENSIONS, parse_markdown_file
from crawlmon.importers.summary import InputSummary
from crawlmon.importers.workbooks import WORKBOOK_MEMBER_NAME, ZIP_MAGIC
from crawlmon.model import CrawlmonError
from crawlmon.utils.compression import GZIP_ERRORS, GZIP_MAGIC
from crawlmon.utils.progress import ProgressCallback, ignore_progress

URL_LIST_HINT = "To fetch a list of URLs, run `crawlmon start SOURCE --urls FILE`, or load it in New crawl."

_JSON_EXTENSIONS = (".json", ".jsonl", ".ndjson")
_JSON_START_PATTERN = re.compile(r'[\s\ufeff]*($|\{|"[\[{]|\[\s*($|[\[\]{"]|null))')
_PREFIX_BYTES = 8192


class UnknownFormatError(CrawlmonError):
    """The input has no documents in a known format. It may be a URL list."""

    def __init__(self) -> None:
        super().__init__(f"It is not JSON, Markdown, or a table with the text of pages. {URL_LIST_HINT}")


def iter_records(
    path: Path, summary: InputSummary, on_progress: ProgressCallback = ignore_progress
) -> Generator[Record]:
    """Yield the documents and failed URLs at `path`, and fill `summary`. Raises CrawlmonError or OSError."""
    if path.is_dir():
        names = [str(file_path.relative_to(path)) for file_path in _iter_file_paths(path)]
        yield from _iter_member_records(names, lambda name: (path / name).open("rb"), summary, on_progress)
        return
    with path.open("rb") as file:
        prefix = file.peek(_PREFIX_BYTES)
        if prefix.startswith(ZIP_MAGIC):
            yield from _iter_archive_records(file, summary, on_progress)
        elif prefix.startswith(b"PAR1"):
            yield from _validate_rows(table_files.iter_parquet_rows(path))
        elif prefix.startswith(b"SQLite format 3\0"):
            yield from _validate_rows(table_files.iter_sqlite_rows(path))
        else:
            size_bytes = os.fstat(file.fileno()).st_size
            for record in _iter_stream_records(path.name, file, summary):
                yield record
                if size_bytes:  # A pipe has size 0, and does not support `tell`.
                    on_progress(file.tell(), size_bytes)


def is_possible_url_list(path: Path) -> bool:
    """Whether the file at `path` has no page to import, and is neither a response nor malformed JSON."""
    summary = InputSummary()
    try:
        record = next(iter_records(path, summary), None)
    except UnknownFormatError:
        return True
    except CrawlmonError, OSError:
        return False
    if isinstance(record, dict) and path.is_file() and path.suffix.lower() in MARKDOWN_EXTENSIONS:
        return list(record.get("metadata", ())) == ["title"]  # It has no front matter.
    return record is None and summary.link_count > 0


def _iter_file_paths(directory: Path) -> Iterator[Path]:
    def raise_error(error: OSError) -> None:
        raise error

    for parent, directory_names, file_names in directory.walk(on_error=raise_error):
        directory_names[:] = [name for name in directory_names if not name.startswith(".")]
        yield from (parent / name for name in file_names if (parent / name).is_file())


def _iter_archive_records(
    file: IO[bytes], summary: InputSummary, on_progress: ProgressCallback
) -> Iterator[Record]:
    try:
        with zipfile.ZipFile(file) as archive:
            names = [member.filename for member in archive.infolist() if not member.is_dir()]
            if WORKBOOK_MEMBER_NAME in names:
                yield from _validate_rows(table_files.iter_workbook_rows(file))
            else:
                yield from _iter_member_records(names, archive.open, summary, on_progress)
    except (zipfile.BadZipFile, RuntimeError) as error:  # RuntimeError: encrypted, or an unknown method.
        raise CrawlmonError(f"The zip archive cannot be read: {error}.") from None


def _iter_member_records(
    names: list[str],
    open_member: Callable[[str], IO[bytes]],
    summary: InputSummary,
    on_progress: ProgressCallback,
) -> Iterator[Record]:
    """Read the Markdown files among `names` or, if there are none, the JSON files. Ignores hidden files."""
    names = sorted(name for name in names if not PurePath(name).name.startswith("."))
    selected_names = [name for name in names if name.lower().endswith(MARKDOWN_EXTENSIONS)] or [
        name for name in names if name.lower().endswith(_JSON_EXTENSIONS) and "__metadata__" not in name
    ]
    if not selected_names:
        raise UnknownFormatError
    summary.skipped_file_count = len(names) - len(selected_names)
    for index, name in enumerate(selected_names, 1):
        try:
            with open_member(name) as file:
                yield from _iter_stream_records(name, cast("io.BufferedReader", file), summary)
        except CrawlmonError as error:
            raise CrawlmonError(f"In {name!r}: {error}") from error
        on_progress(index, len(selected_names))


def _iter_stream_records(name: str, file: io.BufferedReader, summary: InputSummary) -> Iterator[Record]:
    try:
        if file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC):
            file = io.BufferedReader(gzip.GzipFile(fileobj=file))
        prefix = file.peek(_PREFIX_BYTES)[:_PREFIX_BYTES]
        encoding = json.detect_encoding(prefix)
        text_prefix = prefix.decode(encoding, "replace")
        if name.lower().endswith(MARKDOWN_EXTENSIONS):
            if len(data := file.read(MAX_VALUE_CHARACTERS + 1)) > MAX_VALUE_CHARACTERS:
                raise CrawlmonError(f"The file exceeds the limit of {MAX_VALUE_CHARACTERS:,} bytes.")
            yield parse_markdown_file(name, data)
        elif _JSON_START_PATTERN.match(text_prefix):
            text_file = io.TextIOWrapper(file, encoding, newline="")
            yield from EnvelopeReader(JsonStreamReader(text_file), summary).iter_records()
        else:
            header = re.split(r"[\r\n]", text_prefix.lstrip())[0]
            if not has_text_key(re.split(r'[\s"]*[,;\t][\s"]*', header.strip('" '))):
                raise UnknownFormatError
            text_file = io.TextIOWrapper(file, encoding, newline="")
            yield from _validate_rows(table_files.iter_csv_rows(text_file, max(",;\t", key=header.count)))
    except UnicodeDecodeError:
        raise CrawlmonError("The file is not UTF-8 or UTF-16 text.") from None
    except GZIP_ERRORS:
        raise CrawlmonError("The compressed data is truncated or corrupt.") from None


def _validate_rows(rows: Iterable[JsonObject]) -> Iterator[JsonObject]:
    """Yield `rows`, if the first has a column of page text."""
    for index, row in enumerate(rows):
        if index == 0 and not (has_text_key(row) and is_document(row)):
            raise UnknownFormatError
        yield row
