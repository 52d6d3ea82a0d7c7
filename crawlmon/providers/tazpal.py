"""The Tazpal provider. Its only webhook reports success and has no pages, so pages are polled."""

import json
from collections.abc import AsyncGenerator, Mapping
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.model import (
    Crawl,
    CrawlRequest,
    Delivery,
    JobKind,
    JobStatus,
    PageFailure,
    PageUpdate,
    ProgressUpdate,
    RemoteJob,
    SecretKind,
    Secrets,
    UndeliveredWebhook,
    Update,
    WebhookEvent,
    WebhookTarget,
)
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers import signatures, tazpal_options
from crawlmon.providers.base import (
    DiscoveryResult,
    HttpProvider,
    PollResult,
    SecretField,
)
from crawlmon.providers.capabilities import (
    SupportsCancel,
    SupportsDiscovery,
    SupportsStart,
    SupportsTestDelivery,
    SupportsWebhooks,
)
from crawlmon.providers.parsing import parse_rows
from crawlmon.providers.statuses import TERMINAL_STATUS_BY_EVENT, parse_status
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_count, coerce_id, coerce_str, parse_timestamp

_CRAWL_ROUTE = "/v1/crawl"
_SIGNATURE_HEADER = "X-BaaS-Signature"
_ROWS_PER_RESPONSE = 200
# Rows are ordered by time, so a row that is committed late can appear before the saved offset.
_OVERLAP_ROW_COUNT = 5
# The body must be parsed before its signature can be verified, so limit unauthenticated input.
_MAX_DELIVERY_BYTES = 256 << 10


class _Envelope(msgspec.Struct):
    event: str
    job_id: Any = None
    timestamp: Any = None
    data: Any = None


class _JobInfo(msgspec.Struct):
    job_id: str
    status: str
    result_count: int
    error_count: int = 0
    mode: Any = None
    start_url: Any = None
    max_pages: Any = None
    progress: dict[str, Any] | None = None
    error: Any = None
    created_at: Any = None
    completed_at: Any = None

    def to_progress_update(self) -> ProgressUpdate:
        counters = self.progress or {}
        total_count = coerce_count(counters.get("pages_total")) or 0
        skipped_count = coerce_count(counters.get("skipped")) or 0
        status = parse_status(self.status)
        estimated_total = (
            coerce_count(total_count - self.error_count - skipped_count) if total_count else None
        )
        warning = ""
        if skipped_count and status is not JobStatus.RUNNING:
            warning = f"Tazpal skipped {pluralize(skipped_count, 'page')} disallowed by robots.txt."
        return ProgressUpdate(
            kind=JobKind.BATCH if self.mode == "batch" else None,
            status=status,
            error=coerce_str(self.error),
            warning=warning,
            reported_page_count=coerce_count(self.result_count),
            reported_failure_count=coerce_count(self.error_count),
            estimated_total=estimated_total,
            start_url=coerce_str(self.start_url),
            page_limit=None if self.mode == "batch" else coerce_count(self.max_pages),
            started_at=parse_timestamp(self.created_at),
            ended_at=parse_timestamp(self.completed_at),
        )


class _ResultRow(msgspec.Struct):
    id: str | int
    url: str
    status: Any = None
    metadata: dict[str, Any] | None = None
    error: Any = None


class _ResultsResponse(msgspec.Struct):
    results: list[Raw]


class _StartResponse(msgspec.Struct):
    job_id: str


class _WebhookLogResponse(msgspec.Struct):
    deliveries: list[dict[str, Any]]


class TazpalProvider(
    HttpProvider,
    SupportsWebhooks,
    SupportsStart[ApiClient],
    SupportsCancel[ApiClient],
    SupportsDiscovery[ApiClient],
    SupportsTestDelivery[ApiClient],
):
    name = "tazpal"
    title = "Tazpal"
    default_api_url = "https://api.tazpal.com"
    api_url_hint = "Only for a self-hosted server."
    secret_fields = (
        SecretField(
            SecretKind.API_KEY,
            "API key",
            "Starts with baas_live_. Required to download pages.",
            is_required=True,
        ),
        SecretField(
            SecretKind.SIGNING_SECRET,
            "Signing secret",
            "Crawls pass it to Tazpal as webhook_secret.",
            is_generated=True,
        ),
    )
    webhook_hint = (
        "Crawls that crawlmon starts use this URL automatically. In your own code, add the webhook object."
    )
    startable_kinds = cancellable_kinds = frozenset({JobKind.CRAWL, JobKind.BATCH})
    crawl_options_type = tazpal_options.TazpalOptions
    supports_path_filters = True
    path_pattern_help = tazpal_options.PATH_PATTERN_HELP
    path_pattern_examples = ("/docs/*", "/blog/*")
    max_page_limit = 1000

    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        header_signature = signatures.require_header(delivery, _SIGNATURE_HEADER, secrets.signing_secret)
        if len(delivery.body) > _MAX_DELIVERY_BYTES:
            raise signatures.VerificationError(
                f"The body exceeds the limit of {_MAX_DELIVERY_BYTES:,} bytes for a Tazpal delivery."
            )
        try:
            payload, body_signature = _split_signature(delivery.body)
            message = _serialize_canonical(payload)
        except JSON_ERRORS:
            raise signatures.VerificationError(
                "The body is not a JSON object, so its signature cannot be verified."
            ) from None
        signatures.verify_sha256(header_signature, secrets.signing_secret, message)
        if body_signature.lower() != header_signature.lower():
            raise signatures.VerificationError("The signatures in the header and the body differ.")

    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        payload, _ = _split_signature(body)
        signature = f"sha256={signatures.compute_hmac(secret, _serialize_canonical(payload))}"
        return {_SIGNATURE_HEADER: signature}, json.dumps(payload | {"signature": signature}).encode()

    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        envelope = msgspec.json.decode(body, type=_Envelope)
        job_id = coerce_id(envelope.job_id)
        event = WebhookEvent(envelope.event, key=job_id, job_id=job_id)
        if status := TERMINAL_STATUS_BY_EVENT.get(envelope.event.removeprefix("crawl.")):
            data = envelope.data if isinstance(envelope.data, dict) else {}
            attempted_count = coerce_count(data.get("pages_crawled"))
            failure_count = coerce_count(data.get("pages_failed"))
            page_count = (
                None if attempted_count is None else coerce_count(attempted_count - (failure_count or 0))
            )
            ended_at = parse_timestamp(envelope.timestamp)
            event.updates = [
                ProgressUpdate(
                    status=status,
                    reported_page_count=page_count,
                    reported_failure_count=failure_count,
                    ended_at=ended_at,
                )
            ]
        return event

    async def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        route = f"{_CRAWL_ROUTE}/{quote_path_segment(crawl.job_id)}"
        _, (job, progress) = await api.get_json(route, _parse_status_response)
        yield PollResult(updates=[progress])
        total_row_count = job.result_count + job.error_count
        offset = crawl.poll_state.cursor.get("offset", 0)
        if offset < total_row_count:
            offset = max(offset - _OVERLAP_ROW_COUNT, 0)
        while offset < total_row_count:
            results_route = f"{route}/results?limit={_ROWS_PER_RESPONSE}&offset={offset}"
            raw, (row_count, updates) = await api.get_json(
                results_route, partial(_parse_results_response, offset)
            )
            offset += row_count
            yield PollResult(raw, updates, {"offset": offset})
            if not row_count:
                break
        yield PollResult(is_final=progress.status is not JobStatus.RUNNING)

    def build_webhook_options(self, webhook: WebhookTarget) -> dict[str, Any]:
        return {"callback_url": webhook.url, "webhook_secret": webhook.signing_secret}

    async def check_connection(self, api: ApiClient) -> str:
        return f"Connected: {pluralize(len(await _list_jobs(api)), 'job')} in the account."

    async def discover_jobs(self, api: ApiClient) -> DiscoveryResult:
        jobs = await _list_jobs(api)
        _, webhook_log = await api.get_json(
            "/v1/webhooks/logs?limit=200", msgspec.json.Decoder(_WebhookLogResponse).decode
        )
        undelivered_webhooks = [
            UndeliveredWebhook(
                coerce_id(entry.get("delivery_id")),
                coerce_str(entry.get("event")),
                parse_timestamp(entry.get("last_attempt_at") or entry.get("created_at")) or 0,
                coerce_str(entry.get("error")) or f"HTTP {coerce_count(entry.get('response_status'))}",
            )
            for entry in webhook_log.deliveries
            if entry.get("status") == "failed"
            and coerce_str(entry.get("callback_url")).endswith(api.source.webhook_path)
        ]
        return DiscoveryResult(jobs, undelivered_webhooks)

    def validate_path_pattern(self, pattern: str) -> None:
        tazpal_options.validate_path_pattern(pattern)

    def convert_pattern_to_regex(self, pattern: str) -> str:
        return tazpal_options.convert_pattern_to_regex(pattern)

    async def start_job(
        self, api: ApiClient, request: CrawlRequest, webhook: WebhookTarget | None
    ) -> RemoteJob:
        body: dict[str, Any] = {"start_url": request.urls[0], "max_pages": request.max_page_count}
        if request.is_batch:
            body |= {"mode": "batch", "urls": request.urls}
        else:
            body |= {"mode": "link", "depth": tazpal_options.DEFAULT_DEPTH}
        path_filters = {"include_patterns": request.include_paths, "exclude_patterns": request.exclude_paths}
        body |= request.provider_options
        body["options"] = body.get("options", {}) | {
            key: list(map(tazpal_options.convert_path_pattern, patterns))
            for key, patterns in path_filters.items()
            if patterns
        }
        if webhook:
            body |= self.build_webhook_options(webhook)
        response = api.parse_response(
            (await api.send_request("POST", _CRAWL_ROUTE, body)).body,
            msgspec.json.Decoder(_StartResponse).decode,
        )
        progress = ProgressUpdate(start_url=request.urls[0])
        return RemoteJob(response.job_id, JobKind.BATCH if request.is_batch else JobKind.CRAWL, progress)

    async def cancel_job(self, api: ApiClient, crawl: Crawl) -> None:
        await api.send_request("DELETE", f"{_CRAWL_ROUTE}/{quote_path_segment(crawl.job_id)}")

    async def send_test_delivery(self, api: ApiClient, webhook: WebhookTarget) -> None:
        await api.send_request(
            "POST", "/v1/webhooks/test", {"url": webhook.url, "secret": webhook.signing_secret}
        )


def _split_signature(body: bytes) -> tuple[dict[str, Any], str]:
    match json.loads(body):
        case dict(payload):
            return payload, coerce_str(payload.pop("signature", None))
    raise ValueError("the body is not a JSON object")


def _serialize_canonical(payload: dict[str, Any]) -> bytes:
    # Matches the vendor's Python sample and server. The Node sample would leave `data` unsigned.
    return json.dumps(payload, sort_keys=True, separators=(",", ":")).encode()


def _parse_status_response(raw: bytes) -> tuple[_JobInfo, ProgressUpdate]:
    job = msgspec.json.decode(raw, type=_JobInfo)
    return job, job.to_progress_update()


def _parse_results_response(offset: int, raw: bytes) -> tuple[int, list[Update]]:
    rows = msgspec.json.decode(raw, type=_ResultsResponse).results
    parsed_rows = parse_rows(rows, raw, _parse_result_row, require_valid_row=offset == 0)
    return len(rows), [update for updates in parsed_rows for update in updates]


def _parse_result_row(raw_row: Raw, start: int) -> list[Update]:
    row = msgspec.json.decode(raw_row, type=_ResultRow)
    status_code = coerce_count(row.status)
    if row.error:
        return [PageFailure(row.url, coerce_str(row.error), f"HTTP {status_code}" if status_code else "")]
    title = coerce_str((row.metadata or {}).get("title"))
    page = PageUpdate(str(row.id), row.url, start, start + len(raw_row), title=title, status_code=status_code)
    # Tazpal counts an error with an empty message, such as a timeout, as a successful page.
    if row.error == "" and row.status is None:
        return [page, PageFailure(row.url, "The site did not respond. Tazpal counts it as an empty page.")]
    return [page]


async def _list_jobs(api: ApiClient) -> list[RemoteJob]:
    _, jobs = await api.get_json(_CRAWL_ROUTE, msgspec.json.Decoder(list[_JobInfo]).decode)
    return [
        RemoteJob(
            job.job_id,
            JobKind.BATCH if job.mode == "batch" else JobKind.CRAWL,
            ProgressUpdate(start_url=coerce_str(job.start_url), started_at=parse_timestamp(job.created_at)),
        )
        for job in jobs
    ]
