"""Parsing of Cloudflare crawl records, which have one format in responses and in saved results."""

from http import HTTPStatus

from msgspec import Raw

from crawlmon.documents.cloudflare_format import pop_cloudflare_metadata
from crawlmon.documents.document import is_error_status
from crawlmon.documents.json_fields import pop_string
from crawlmon.model import DocumentFormat, FailureKind, PageFailure, PageUpdate
from crawlmon.providers.parsing import build_page_update, split_row

_MESSAGE_BY_OUTCOME = {
    "robots_disallowed": "Disallowed by robots.txt",
    "crawl_purpose_disallowed": "The site's Content-Signal disallows a value of crawlPurposes",
    "content_use_disallowed": "The site disallows the requested contentUse",
    "connection_error": "The connection failed",
    "timeout": "The page timed out",
    "browser_unavailable": "No browser was available",
    "format_generation_error": "The page could not be converted to a requested format",
    "unsupported_content_type": "Unsupported content type",
    "page_error": "The page failed to load",
    "too_large": "The page exceeds Cloudflare's size limit",
}
_KIND_AND_MESSAGE_BY_STATUS = {
    "disallowed": (FailureKind.SKIPPED, "Disallowed by the site"),
    "skipped": (FailureKind.SKIPPED, "Excluded by the crawl's options"),
    "cancelled": (FailureKind.CANCELLED, "The job was cancelled before the URL was fetched"),
}


def parse_record(raw: Raw | bytes, start: int = 0) -> PageUpdate | PageFailure | None:
    """Parse the record `raw`, located at byte offset `start`. Raise ValueError if it has no URL.

    Return None for a queued URL. Cloudflare reports every HTTP error as `errored`. Status 404 or 410 gives a
    page nevertheless, as with other providers, because it proves that the page was removed.
    """
    fields = split_row(raw)
    page = build_page_update(
        pop_cloudflare_metadata(fields), start, start + len(raw), DocumentFormat.CLOUDFLARE
    )
    status = pop_string(fields, "status") or "completed"
    if status == "queued":
        return None
    if status == "completed" or page.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return page
    outcome = pop_string(fields, "outcome") or ""
    kind, message = _KIND_AND_MESSAGE_BY_STATUS.get(status, (FailureKind.FAILED, "The page failed"))
    if is_error_status(page.status_code):
        message = f"HTTP {page.status_code}"
    else:
        message = _MESSAGE_BY_OUTCOME.get(outcome, message)
    return PageFailure(page.url, message, (outcome or status).upper(), kind)
