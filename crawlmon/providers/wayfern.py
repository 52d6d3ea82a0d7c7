"""The Wayfern provider. Its webhooks are documented; its API responses are assumed (docs/providers.md)."""

import uuid
from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Raw

from crawlmon.model import (
    Crawl,
    CrawlRequest,
    Delivery,
    JobKind,
    JobStatus,
    Options,
    PageUpdate,
    ProgressUpdate,
    ProviderError,
    RemoteJob,
    SecretKind,
    Secrets,
    WebhookEvent,
    WebhookTarget,
)
from crawlmon.model.options import OptionRole, declare_option
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers import signatures
from crawlmon.providers.base import (
    HttpProvider,
    PollResult,
    SecretField,
    build_token_webhook,
)
from crawlmon.providers.capabilities import SupportsStart, SupportsWebhooks
from crawlmon.providers.parsing import (
    RAW_NULL,
    iter_with_offsets,
    parse_rows,
    parse_unkeyed_page,
    serialize_metadata,
    split_array,
)
from crawlmon.providers.statuses import parse_status
from crawlmon.utils.formatting import SECONDS_PER_DAY
from crawlmon.utils.lenient_json import coerce_count, coerce_id, coerce_str, parse_timestamp

_CRAWL_ROUTE = "/api/v1/crawl"
_ROWS_PER_RESPONSE = 100
_SIGNATURE_HEADER = "X-Wayfern-Signature"
_TIMESTAMP_HEADER = "X-Wayfern-Timestamp"


class _ScrapeOptions(Options, frozen=True, kw_only=True):
    """Wayfern documents only that this object selects the formats. Its keys are assumed to be Firecrawl's."""

    formats: Annotated[
        list[str] | None,
        declare_option("Formats", "The formats to return. Include markdown. The key name is assumed."),
    ] = None
    headers: Annotated[
        dict[str, str] | None,
        declare_option(
            "Headers",
            "Request headers for the site. Prefer --header. The key name is assumed.",
            role=OptionRole.HEADERS,
        ),
    ] = None


class WayfernOptions(Options, frozen=True, kw_only=True, rename="camel"):
    reserved_keys: ClassVar[Mapping[str, str]] = {
        "url": "the URL argument",
        "limit": "--limit",
        "webhook": "`crawlmon way-in`",
    }

    scrape_options: _ScrapeOptions = _ScrapeOptions()


class _Envelope(msgspec.Struct, rename="camel"):
    type: str
    crawl_id: Any = None
    at: Any = None
    completed: Any = None
    failed: Any = None
    data: Raw = RAW_NULL
    error: Any = None
    metadata: Raw = RAW_NULL


class _PageListResponse(msgspec.Struct):
    status: str
    completed: int
    data: list[Raw]
    failed: Any = None
    total: Any = None
    error: Any = None
    next: str | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope).decode


class WayfernProvider(HttpProvider, SupportsWebhooks, SupportsStart[ApiClient]):
    name = "wayfern"
    title = "Wayfern"
    default_api_url = "https://api.wayfern.com"
    api_url_hint = "Only for a self-hosted deployment."
    secret_fields = (
        SecretField(SecretKind.API_KEY, "API token", "The bearer token for Wayfern's API."),
        SecretField(
            SecretKind.SIGNING_SECRET,
            "Signing secret",
            "Only for a self-hosted deployment. Once set, every delivery must be signed.",
        ),
        SecretField(
            SecretKind.HOOK_TOKEN,
            "Webhook token",
            "Authenticates deliveries. Crawls send it in X-Hook-Token.",
            is_generated=True,
        ),
    )
    webhook_hint = (
        "Crawls that crawlmon starts use this URL automatically. In your own code, add the webhook object."
    )
    reports_cancellation_as_failure = True
    delivers_pages = True
    requires_https = True
    crawl_options_type = WayfernOptions
    startable_kinds = frozenset({JobKind.CRAWL})

    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        if not (secret := secrets.signing_secret):
            signatures.verify_token(delivery, secrets.hook_token)
            return
        signature = signatures.require_header(delivery, _SIGNATURE_HEADER, secret)
        timestamp_ms = signatures.require_header(delivery, _TIMESTAMP_HEADER, secret)
        if not signatures.is_timestamp(timestamp_ms):
            raise signatures.VerificationError(f"The {_TIMESTAMP_HEADER} header is not a number.")
        signatures.verify_sha256(signature, secret, signatures.prefix_timestamp(timestamp_ms, delivery.body))
        signatures.verify_timestamp(int(timestamp_ms) / 1000, delivery)

    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        timestamp_ms = str(int(now * 1000))
        digest = signatures.compute_hmac(secret, signatures.prefix_timestamp(timestamp_ms, body))
        headers = {_TIMESTAMP_HEADER: timestamp_ms, _SIGNATURE_HEADER: f"sha256={digest}"}
        return headers | {signatures.TOKEN_HEADER: secret}, body

    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        envelope = _decode_envelope(body)
        progress = ProgressUpdate(
            reported_page_count=coerce_count(envelope.completed),
            reported_failure_count=coerce_count(envelope.failed),
            started_at=parse_timestamp(envelope.at),
            metadata_json=serialize_metadata(envelope.metadata),
        )
        event = WebhookEvent(envelope.type, job_id=coerce_id(envelope.crawl_id), updates=[progress])
        match envelope.type:
            case "page":
                documents = list(iter_with_offsets(split_array(envelope.data), body))
                if progress.reported_page_count is None or not documents or not event.job_id:
                    raise ValueError("a page event requires `crawlId`, `completed` and `data`")
                event.key = str(progress.reported_page_count)
                event.updates += [
                    parse_unkeyed_page(document, start, progress.reported_page_count)
                    for document, start in documents
                ]
            case "completed":
                progress.status = JobStatus.COMPLETED
                progress.ended_at = parse_timestamp(envelope.at)
            case "failed":
                progress.error = coerce_str(envelope.error)
                progress.ended_at = parse_timestamp(envelope.at)
                # A cancellation also sends this event. A polled CANCELLED status takes precedence.
                progress.status = JobStatus.FAILED
        return event

    async def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        route = f"{_CRAWL_ROUTE}/{quote_path_segment(crawl.job_id)}"
        query = crawl.poll_state.cursor.get("query", "")
        position = crawl.poll_state.cursor.get("position", 0)
        while True:
            raw, (response, progress, pages) = await api.get_json(
                route + query, partial(_parse_page_list, position)
            )
            next_position = position + len(response.data)
            # Use only the query string of `next`, so that the token is never sent to another origin.
            next_query = "?" + urlsplit(response.next or "").query
            if next_query == "?" and next_position < response.completed:
                next_query = f"?skip={next_position}&limit={_ROWS_PER_RESPONSE}"
            has_advanced = bool(response.data) and next_query not in ("?", query)
            if has_advanced:
                query, position = next_query, next_position
            is_last_response = not has_advanced or position >= response.completed
            is_final = is_last_response and progress.status is not JobStatus.RUNNING
            cursor = {"query": query, "position": position}
            yield PollResult(raw, [progress, *pages], cursor, is_final, will_refetch=not has_advanced)
            if is_last_response:
                return

    def get_expiry_time(self, crawl: Crawl) -> float:
        # No response has the start time, so `started_at` can be later than the job's actual start.
        return crawl.started_at + 7 * SECONDS_PER_DAY

    def build_webhook_options(self, webhook: WebhookTarget) -> dict[str, Any]:
        return {"webhook": build_token_webhook(webhook)}

    async def check_connection(self, api: ApiClient) -> str:
        try:
            await api.send_request("GET", f"{_CRAWL_ROUTE}/{uuid.uuid4()}")
        except ProviderError as error:
            if error.status_code != 404:
                raise
        return "The server responded and did not reject the token."

    async def start_job(
        self, api: ApiClient, request: CrawlRequest, webhook: WebhookTarget | None
    ) -> RemoteJob:
        body: dict[str, Any] = {
            **request.provider_options,
            "url": request.urls[0],
            "limit": request.page_limit,
        }
        if webhook:
            body["webhook"] = build_token_webhook(webhook, request.label)
        response = await api.send_request("POST", _CRAWL_ROUTE, body)
        job_id = api.parse_response(response.body, _parse_job_id)
        progress = ProgressUpdate(start_url=request.urls[0], page_limit=request.page_limit)
        return RemoteJob(job_id, progress=progress)


def _parse_page_list(position: int, raw: bytes) -> tuple[_PageListResponse, ProgressUpdate, list[PageUpdate]]:
    response = msgspec.json.decode(raw, type=_PageListResponse)
    progress = ProgressUpdate(
        status=parse_status(response.status),
        reported_page_count=coerce_count(response.completed),
        reported_failure_count=coerce_count(response.failed),
        estimated_total=coerce_count(response.total),
        error=coerce_str(response.error),
    )
    pages = parse_rows(response.data, raw, parse_unkeyed_page, require_valid_row=position == 0)
    return response, progress, pages


def _parse_job_id(raw: bytes) -> str:
    response = msgspec.json.decode(raw, type=dict[str, Any])
    if job_id := coerce_id(response.get("id") or response.get("crawlId")):
        return job_id
    raise ValueError("the response has neither `id` nor `crawlId`")
