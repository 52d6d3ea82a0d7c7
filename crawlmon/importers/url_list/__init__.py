"""Finds the URLs of a batch by their values, in text, tables, workbooks, sitemaps and JSON."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from crawlmon.importers.url_list.archives import read_archive_tables
from crawlmon.importers.url_list.candidates import Candidate, parse_candidate
from crawlmon.importers.url_list.structured import find_json_candidates, find_sitemap_candidates
from crawlmon.importers.url_list.tables import find_table_candidates, parse_delimited_text
from crawlmon.importers.url_list.text import find_text_candidates
from crawlmon.importers.workbooks import ZIP_MAGIC
from crawlmon.model import CrawlmonError
from crawlmon.utils.compression import GZIP_ERRORS, GZIP_MAGIC, decompress_gzip_prefix
from crawlmon.utils.formatting import format_size
from crawlmon.utils.urls import deduplicate_urls

MAX_FILE_BYTES = 50 << 20  # The limit of the sitemap protocol.

_MAX_DETAILED_ERRORS = 3
_MAX_LISTED_ERRORS = 100
_JSON_START_PATTERN = re.compile(r'\s*(\[\s*)*(\{\s*"|\[\s*")')
# The line that a browser shows above an XML file, and that is copied with it.
_BROWSER_NOTICE_PATTERN = re.compile(r"\A[^<\n]{0,100}XML[^<\n]*+\s*+(?=<(urlset|sitemapindex))")
_SITEMAP_START_PATTERN = re.compile(r"\s*<(\?xml|!--|(\w+:)?(urlset|sitemapindex))")


def read_url_file(path: Path, max_file_bytes: int = MAX_FILE_BYTES) -> list[str]:
    try:
        with path.open("rb") as file:
            return read_url_stream(file, max_file_bytes, is_csv=".csv" in map(str.lower, path.suffixes))
    except OSError as error:
        raise CrawlmonError(f"{path} cannot be read: {error.strerror}.") from error


def read_url_stream(
    stream: BinaryIO, max_file_bytes: int = MAX_FILE_BYTES, *, is_csv: bool = False
) -> list[str]:
    """Like `parse_url_list`, for the bytes of a file. Detects the format from the content."""
    data = stream.read(max_file_bytes + 1)
    if data.startswith(GZIP_MAGIC) and len(data) <= max_file_bytes:
        try:
            data = decompress_gzip_prefix(data, max_file_bytes + 1)
        except GZIP_ERRORS as error:
            raise CrawlmonError("The URL list is a truncated or corrupt gzip file.") from error
    if len(data) > max_file_bytes:
        raise CrawlmonError(f"The URL list is larger than {format_size(max_file_bytes)}, the size limit.")
    if data.startswith(ZIP_MAGIC):
        return _parse_candidates(find_table_candidates(read_archive_tables(data, max_file_bytes)))
    # An undecodable byte is an error only inside a URL, so a legacy encoding in another column is harmless.
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text:
        raise CrawlmonError("The URL list is neither text nor an .xlsx workbook. Save it as .xlsx or CSV.")
    return parse_url_list(text, is_csv=is_csv)


def parse_url_list(text: str, *, is_csv: bool = False) -> list[str]:
    """Return the unique URLs of `text` in order. Raises one CrawlmonError for all invalid values.

    With `is_csv`, a delimiter that every row contains separates cells even if it could be part of a URL.
    """
    text = re.sub(r"\r\n?", "\n", text.replace("\ufeff", "")).rstrip("\x1a")
    text = re.sub(r"(?m)^```\w*$", "", text)  # The fences of a Markdown code block.
    text = _BROWSER_NOTICE_PATTERN.sub("", text)
    if text.startswith("{\\rtf"):
        raise CrawlmonError("The URL list is an RTF document. Save it as plain text.")
    if _JSON_START_PATTERN.match(text):
        return _parse_candidates(find_json_candidates(text))
    if _SITEMAP_START_PATTERN.match(text):
        return _parse_candidates(find_sitemap_candidates(text))
    if table := parse_delimited_text(text, is_csv=is_csv):
        return _parse_candidates(find_table_candidates([table]))
    return _parse_candidates(find_text_candidates(text))


def _parse_candidates(candidates: Iterable[Candidate]) -> list[str]:
    urls = []
    errors = []
    for candidate in candidates:
        try:
            urls.append(parse_candidate(candidate))
        except CrawlmonError as error:
            errors.append((candidate.location, str(error)))
    if errors:
        raise CrawlmonError(_format_errors(errors))
    if not urls:
        raise CrawlmonError("The list has no URLs. A URL needs a host, so a path such as /about is not one.")
    return list(deduplicate_urls(urls))


def _format_errors(errors: list[tuple[str, str]]) -> str:
    lines = [f"{location}: {message}" for location, message in errors[:_MAX_DETAILED_ERRORS]]
    if locations := [location for location, _ in errors[_MAX_DETAILED_ERRORS:_MAX_LISTED_ERRORS]]:
        omitted_count = len(errors) - _MAX_LISTED_ERRORS
        suffix = f", and {omitted_count:,} more" if omitted_count > 0 else ""
        lines.append(f"Also invalid: {', '.join(locations)}{suffix}.")
    return "\n".join(lines)
