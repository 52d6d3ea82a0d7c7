"""Firecrawl's documents and signed events."""

import html
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from crawlmon.simulator.http import (
    JSON_HEADERS,
    Json,
    SignedRequest,
    compute_hmac_hex,
    encode_json,
    omit_none,
)
from crawlmon.simulator.site import SimulatedPage

CANCELLED_ERROR = "This page was not scraped because its parent crawl or batch scrape was cancelled."
RACED_REDIRECT_ERROR = "The page redirects to another, and this crawl has already scraped this URL."
"""A page with this `error` sends a failure event, but the errors route omits it."""


def build_document(page: SimulatedPage, scrape_id: str, formats: Collection[str] = ("markdown",)) -> Json:
    markdown = page.markdown
    content: Json = {"markdown": markdown} if "markdown" in formats else {}
    for name in ("html", "rawHtml"):
        if name in formats:
            content[name] = f"<html><body><pre>{html.escape(markdown)}</pre></body></html>"
    if "links" in formats:
        content["links"] = re.findall(r"\]\((http[^)]+)\)", markdown)
    if "summary" in formats:
        content["summary"] = f"A page about {page.title}."
    metadata = {
        "title": page.title,
        "language": page.language,
        "viewport": "width=device-width, initial-scale=1",
        "og:title": page.title,
        "ogTitle": page.title,
        "scrapeId": scrape_id,
        "sourceURL": page.url,
        "url": page.final_url,
        "statusCode": page.status_code,
        "contentType": "text/html; charset=utf-8",
        "proxyUsed": "basic",
        "creditsUsed": 1,
    }
    return content | {"metadata": omit_none(**metadata | dict(page.metadata))} | dict(page.extra_fields)


def build_page_data(
    page: SimulatedPage, scrape_id: str, formats: Collection[str] = ("markdown",)
) -> list[Json]:
    return [{"metadata": {"sourceURL": page.url}} if page.error else build_document(page, scrape_id, formats)]


def build_signed_event(
    secret: str,
    event: str,
    job_id: str,
    webhook_id: str | None,
    data: Sequence[object],
    metadata: Mapping[str, Any],
    error: str | None = None,
    success: bool = True,
) -> SignedRequest:
    body = encode_json(
        omit_none(
            success=success and not error,
            type=event,
            id=job_id,
            webhookId=webhook_id,
            data=data,
            error=error,
            metadata=metadata,
        )
    )
    signature = {"X-Firecrawl-Signature": f"sha256={compute_hmac_hex(secret, body)}"} if secret else {}
    return JSON_HEADERS | {"User-Agent": "undici"} | signature, body


def build_firecrawl_delivery(
    secret: str,
    job_id: str,
    page: SimulatedPage | None = None,
    *,
    event: str = "crawl.page",
    metadata: Mapping[str, str] | None = None,
) -> SignedRequest:
    """Return one event with a new `webhookId` and `scrapeId`, signed unless `secret` is empty."""
    data = build_page_data(page, str(uuid.uuid7())) if page else []
    error = page.error if page else None
    return build_signed_event(secret, event, job_id, str(uuid.uuid4()), data, metadata or {}, error)
