"""Extraction of page row fields from a document without decoding its content."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_hexdigest

from crawlmon.documents.json_fields import split_fields
from crawlmon.model import DocumentFormat, PageUpdate
from crawlmon.utils.lenient_json import coerce_count, coerce_str, find_span

RAW_NULL = Raw(b"null")

_OPTIONAL_ESCAPE = re.compile(rb"\\[u/]")
_decode_list = msgspec.json.Decoder(list[Raw]).decode


def split_array(data: Raw) -> list[Raw]:
    """Return the elements of a JSON array. An object gives `[data]`, and any other value gives `[]`."""
    match bytes(memoryview(data)[:1]):
        case b"[":
            return _decode_list(data)
        case b"{":
            return [data]
    return []


def iter_with_offsets(raw_values: Iterable[Raw], buffer: bytes) -> Iterator[tuple[Raw, int]]:
    """Yield each of `raw_values`, which were decoded in order from `buffer`, with its byte offset."""
    end = 0
    for raw_value in raw_values:
        start, end = find_span(raw_value, buffer, end)
        yield raw_value, start


def parse_rows[T](
    rows: Sequence[Raw], buffer: bytes, parse_row: Callable[[Raw, int], T], *, require_valid_row: bool
) -> list[T]:
    """Return `parse_row(row, byte_offset)` of each valid row of a listing. Invalid rows count as missing.

    With `require_valid_row`, a listing whose objects are all invalid raises ValueError, because it has an
    unexpected schema.
    """
    parsed_rows = []
    schema_error = None
    for row, start in iter_with_offsets(rows, buffer):
        try:
            parsed_rows.append(parse_row(row, start))
        except msgspec.ValidationError as error:
            if bytes(memoryview(row)[:1]) == b"{":
                schema_error = error
    if schema_error and require_valid_row and not parsed_rows:
        raise schema_error
    return parsed_rows


def compute_digest(*values: object) -> str:
    """Return a `PageUpdate.digest`. 32 bits suffice, because only the pages of one URL are compared."""
    text = "".join(value for value in values if isinstance(value, str))
    return xxh3_64_hexdigest(text.encode())[:8]


def serialize_metadata(metadata: Raw) -> str:
    """Return a webhook's `metadata` as JSON text, or "" if it is null or empty."""
    encoded = bytes(metadata)
    return "" if encoded in (b"null", b"{}") else encoded.decode()


def hash_document(document: Raw | bytes) -> str:
    return hashlib.sha256(document).hexdigest()[:32]


def split_row(raw: Raw | bytes) -> dict[str, Raw]:
    """Return the undecoded fields of `raw` that are not null. Raise ValueError if it is not an object."""
    fields = split_fields(raw)
    if fields is None:
        raise msgspec.ValidationError("a page is not a JSON object")
    return fields


def build_page_update(
    metadata: dict[str, Any], start: int, end: int, document_format: DocumentFormat
) -> PageUpdate:
    """Build a page from a decoder's `metadata`, using its URL as the key. Raise ValueError if it has none."""
    if not (url := metadata.get("sourceURL")):
        raise msgspec.ValidationError("a page has no URL")
    return PageUpdate(
        key=url,
        url=url,
        start=start,
        end=end,
        final_url=metadata["url"],
        title=metadata.get("title", ""),
        status_code=metadata.get("statusCode"),
        document_format=document_format,
    )


class _Metadata(msgspec.Struct, rename={"source_url": "sourceUrl", "status_code": "statusCode"}):
    source_url: Any = None
    url: Any = None
    title: Any = None
    status_code: Any = None


class _Document(_Metadata):
    metadata: _Metadata | None = None
    markdown: Raw = RAW_NULL
    cached: Any = None


_decode_document = msgspec.json.Decoder(_Document).decode


def _compute_markdown_digest(markdown: Raw) -> str:
    """Return a `PageUpdate.digest` that does not depend on the escaping of the JSON value `markdown`."""
    encoded = bytes(markdown)
    # Without optional escapes, a string has one encoding. Decoding it would cost more than all other parsing.
    if not encoded.startswith(b'"') or _OPTIONAL_ESCAPE.search(encoded):
        text = msgspec.json.decode(encoded)
        encoded = msgspec.json.encode(text if isinstance(text, str) else "")
    return xxh3_64_hexdigest(encoded)[:8]


def parse_unkeyed_page(document: Raw, start: int, position: int | None = None) -> PageUpdate:
    """Parse a page that has no provider id, using its URL as the key. Raise ValueError if it has no URL."""
    fields = _decode_document(document)
    metadata = fields.metadata or _Metadata()
    final_url = coerce_str(fields.url) or coerce_str(metadata.url)
    url = coerce_str(metadata.source_url) or coerce_str(fields.source_url) or final_url
    if not url:
        raise msgspec.ValidationError("a page has no URL")
    return PageUpdate(
        key=url,
        url=url,
        start=start,
        end=start + len(document),
        final_url=final_url,
        title=coerce_str(fields.title) or coerce_str(metadata.title),
        status_code=coerce_count(metadata.status_code) or coerce_count(fields.status_code),
        digest=_compute_markdown_digest(fields.markdown),
        position=position,
        is_cached=fields.cached is True,
    )
