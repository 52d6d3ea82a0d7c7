"""The Sila provider. Its webhooks have only counts; its pages route is assumed (docs/providers.md)."""

from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.model import (
    Crawl,
    CrawlmonError,
    Delivery,
    PageUpdate,
    PollErrorCode,
    ProgressUpdate,
    ProviderError,
    SecretKind,
    Secrets,
    Update,
    WebhookEvent,
    WebhookTarget,
)
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers import signatures
from crawlmon.providers.base import HttpProvider, PollResult, SecretField
from crawlmon.providers.capabilities import SupportsWebhooks
from crawlmon.providers.parsing import (
    RAW_NULL,
    compute_digest,
    parse_rows,
    parse_unkeyed_page,
    serialize_metadata,
)
from crawlmon.providers.statuses import TERMINAL_STATUS_BY_EVENT
from crawlmon.utils.lenient_json import coerce_count, coerce_id, coerce_str, parse_timestamp
from crawlmon.utils.urls import get_origin, normalize_url

_SIGNATURE_HEADER = "Sila-Signature"
_URL_PLACEHOLDERS = ("{crawl_id}", "{cursor}")


class _Envelope(msgspec.Struct, rename="camel"):
    type: str
    id: Any = None
    created_at: Any = None
    data: dict[str, Any] | None = None
    metadata: Raw = RAW_NULL


class _PageListResponse(msgspec.Struct, rename="camel"):
    next_cursor: int | None
    pages: list[Raw] | None = None
    data: list[Raw] | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


class SilaProvider(HttpProvider, SupportsWebhooks):
    name = "sila"
    title = "Sila"
    api_url_label = "Pages URL"
    api_url_hint = (
        "From “crawl pages” in Sila's API reference, with {crawl_id} and {cursor} in place of those values. "
        "Without it, crawlmon can count pages but not download them."
    )
    secret_fields = (
        SecretField(SecretKind.API_KEY, "API key", "The key for Sila's API."),
        SecretField(
            SecretKind.SIGNING_SECRET,
            "Signing secret",
            "On Sila's Webhooks page. Starts with whsec_.",
            is_required=True,
        ),
    )
    webhook_hint = (
        "Pass it as the webhook when you create a crawl. Sila sends nothing for crawls without one."
    )
    required_terminal_events = ("crawl.completed", "crawl.failed", "crawl.canceled")

    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        signatures.verify_timestamped(delivery, _SIGNATURE_HEADER, secrets.signing_secret)

    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        return {_SIGNATURE_HEADER: signatures.sign_timestamped(body, secret, now)}, body

    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        envelope = _decode_envelope(body)
        data = envelope.data or {}
        created_at = parse_timestamp(envelope.created_at)
        status = TERMINAL_STATUS_BY_EVENT.get(envelope.type.removeprefix("crawl."))
        if status is None:
            status = TERMINAL_STATUS_BY_EVENT.get(coerce_str(data.get("status")))
        phase = coerce_str(data.get("phase"))
        progress = ProgressUpdate(
            status=status,
            error=coerce_str(data.get("error")),
            reported_page_count=coerce_count(data.get("pagesStored")),
            batch_count=coerce_count(data.get("cursor")),
            phase=(created_at or 0, phase) if phase else None,
            started_at=created_at,
            ended_at=created_at if status else None,
            metadata_json=serialize_metadata(envelope.metadata),
        )
        # Sila documents only the batch event's body, so a terminal event may lack the counters.
        if status and progress.reported_page_count is not None:
            progress.provider_data = {"count_is_final": True}
        return WebhookEvent(
            envelope.type, coerce_id(envelope.id), coerce_id(data.get("crawlId")), updates=[progress]
        )

    async def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        count_is_final = "count_is_final" in crawl.provider_data
        if count_is_final and crawl.provider_stats.reported_page_count == 0:
            yield PollResult(is_final=True)
            return
        if not api.base_url:
            raise ProviderError(
                PollErrorCode.MISSING_API_URL, "This source has no pages URL, so pages cannot be downloaded."
            )
        url_template = api.base_url.replace("{crawl_id}", quote_path_segment(crawl.job_id))
        cursor = crawl.poll_state.cursor.get("cursor", 0)
        position = crawl.poll_state.cursor.get("position", 0)
        previous_digest = crawl.poll_state.cursor.get("digest")
        batch_count = crawl.provider_stats.batch_count or 0
        while True:
            url = url_template.replace("{cursor}", str(cursor))
            raw, (next_cursor, row_count, pages) = await api.get_json(
                url, partial(_parse_page_list, position)
            )
            digest = compute_digest(*(page.url + page.digest for page in pages))
            if pages and digest == previous_digest and next_cursor == cursor:
                raise ProviderError(
                    PollErrorCode.INCOMPLETE_LISTING,
                    f"Sila returns the previous batch for cursor {cursor}. "
                    "Check the name of the cursor parameter in the source's pages URL.",
                )
            listed_count = position + row_count
            has_advanced = False
            if next_cursor is not None and next_cursor > cursor:
                cursor = next_cursor
                position = listed_count
                previous_digest = digest
                has_advanced = True
            has_all_batches = crawl.has_ended and (next_cursor is None or cursor >= batch_count)
            has_all_pages = count_is_final and position >= (crawl.provider_stats.reported_page_count or 0)
            is_last_response = not has_advanced or (has_all_batches and has_all_pages)
            is_final = is_last_response and has_all_batches
            updates: list[Update] = [*pages]
            if is_final and not count_is_final:
                updates = [ProgressUpdate(reported_page_count=listed_count), *pages]
            saved_cursor = {"cursor": cursor, "position": position, "digest": previous_digest}
            yield PollResult(raw, updates, saved_cursor, is_final, will_refetch=not has_advanced)
            if is_last_response:
                break
        if crawl.has_ended and not has_all_batches:
            raise ProviderError(
                PollErrorCode.INCOMPLETE_LISTING,
                f"Sila reports {batch_count} batches, but returns only {cursor}.",
            )

    def normalize_api_url(self, user_input: str) -> str:
        if not user_input.strip():
            return ""
        url_template = normalize_url(user_input)
        if any(placeholder not in url_template for placeholder in _URL_PLACEHOLDERS) or "{" in get_origin(
            url_template
        ):
            raise CrawlmonError("Sila's pages URL must contain {crawl_id} and {cursor} in its path or query.")
        return url_template

    def build_webhook_options(self, webhook: WebhookTarget) -> dict[str, Any]:
        return {"webhook": {"url": webhook.url}}


def _parse_page_list(position: int, raw: bytes) -> tuple[int | None, int, list[PageUpdate]]:
    """Return the next cursor, the row count and the pages of the valid rows."""
    response = msgspec.json.decode(raw, type=_PageListResponse)
    documents = response.data if response.pages is None else response.pages
    if documents is None:
        raise ValueError("the response has neither `pages` nor `data`")
    pages = parse_rows(documents, raw, parse_unkeyed_page, require_valid_row=position == 0)
    return response.next_cursor, len(documents), pages
