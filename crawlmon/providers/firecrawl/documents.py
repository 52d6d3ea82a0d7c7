"""Parsing of Firecrawl pages and failures, which have one format in webhooks, responses and dumps."""

from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.model import FailureKind, PageFailure, PageUpdate
from crawlmon.providers.parsing import hash_document
from crawlmon.utils.lenient_json import coerce_count, coerce_id, coerce_str

# Only the message text distinguishes these cases from real failures.
_FAILURE_KIND_BY_MESSAGE = {
    "parent crawl or batch scrape was cancelled": FailureKind.CANCELLED,
    "already scraped this url": FailureKind.SKIPPED,
}
_SKIPPED_ERROR_CODES = ("CRAWL_DENIAL", "ROBOTS_BLOCKED")


class _Metadata(msgspec.Struct):
    """The API uses camelCase keys, and the Python SDK's dumps use snake_case."""

    scrapeId: Any = None  # noqa: N815
    sourceURL: Any = None  # noqa: N815
    statusCode: Any = None  # noqa: N815
    cacheState: Any = None  # noqa: N815
    scrape_id: Any = None
    source_url: Any = None
    status_code: Any = None
    url: Any = None
    title: Any = None


class _Document(msgspec.Struct):
    metadata: _Metadata | None = None
    url: Any = None


_decode_document = msgspec.json.Decoder(_Document).decode


def parse_page(raw: Raw | bytes, start: int = 0) -> PageUpdate:
    """Parse the document `raw`, located at byte offset `start`. Raise ValueError if it is not an object."""
    document = _decode_document(raw)
    metadata = document.metadata or _Metadata()
    final_url = coerce_str(metadata.url)
    url = coerce_str(metadata.sourceURL or metadata.source_url) or final_url or coerce_str(document.url)
    return PageUpdate(
        key=coerce_id(metadata.scrapeId or metadata.scrape_id) or url or hash_document(raw),
        url=url,
        start=start,
        end=start + len(raw),
        final_url=final_url,
        title=coerce_str(metadata.title),
        status_code=coerce_count(metadata.statusCode or metadata.status_code),
        is_cached=metadata.cacheState == "hit",
    )


def parse_listed_page(raw: Raw, start: int) -> PageUpdate:
    """Like `parse_page`, but also raise ValueError for a row that has neither a URL nor a scrape id."""
    page = parse_page(raw, start)
    if not page.url and page.key == hash_document(raw):
        raise msgspec.ValidationError("a page has neither a URL nor a scrape id")
    return page


def parse_failure(url: str, message: str, code: str = "") -> PageFailure:
    lowercase_message = message.lower()
    for fragment, kind in _FAILURE_KIND_BY_MESSAGE.items():
        if fragment in lowercase_message:
            return PageFailure(url, message, code, kind)
    kind = FailureKind.SKIPPED if code in _SKIPPED_ERROR_CODES else FailureKind.FAILED
    return PageFailure(url, message, code, kind)
