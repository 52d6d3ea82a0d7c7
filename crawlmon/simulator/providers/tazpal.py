"""Simulates Tazpal, based on its server source and webhook documentation."""

import json
import re
import time
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from crawlmon.simulator.event_loop import ConditionNotifier
from crawlmon.simulator.http import (
    JSON_HEADERS,
    Json,
    SignedRequest,
    compute_hmac_hex,
    encode_json,
    format_iso_timestamp,
    omit_none,
)
from crawlmon.simulator.job import JobContext, SimulatedJob
from crawlmon.simulator.routing import Handler, Request, Response, WebUrl, validate_patterns
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedDelivery, SimulatedWebhook

_REQUIRED_FIELDS_BY_MODE = {
    "sitemap": ["start_url"],
    "link": ["start_url"],
    "pattern": ["start_url", "url_pattern"],
    "batch": ["urls"],
}


def build_tazpal_delivery(
    secret: str, job_id: str | None, data: Json, *, event: str = "crawl.completed", now: float | None = None
) -> SignedRequest:
    """Return one signed event; `job_id` is None for a test event.

    The signature covers the payload's canonical JSON, which differs from the body.
    """
    payload = omit_none(
        event=event, job_id=job_id, timestamp=format_iso_timestamp(now or time.time()), data=data
    )
    signature = "sha256=" + compute_hmac_hex(
        secret, json.dumps(payload, sort_keys=True, separators=(",", ":")).encode()
    )
    return JSON_HEADERS | {"X-BaaS-Signature": signature}, encode_json(payload | {"signature": signature})


class TazpalCrawl(SimulatedJob):
    """Sends an event only on completion. The API reports it as "pending" until its first page.

    Options, in addition to those of `SimulatedJob`:
        mode: With "batch", no rows are stored until the job ends.
        skipped_count: The number of pages blocked by robots.txt, which have no row.
    """

    def __init__(
        self,
        context: JobContext,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        mode: str = "link",
        skipped_count: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(context, site, webhook, **options)
        self._mode = mode
        self._skipped_count = skipped_count
        self._crawl_timestamps: list[float] = []

    @property
    def stored_count(self) -> int:
        """The number of result rows, including failures."""
        return 0 if self._mode == "batch" and self.status == "running" else self.attempted_count

    def build_summary(self) -> Json:
        is_pending = self.status == "running" and not self.attempted_count
        return {
            "job_id": self.id,
            "status": "pending" if is_pending else self.status.replace("cancelled", "canceled"),
            "mode": self._mode,
            "start_url": self.url,
            "max_pages": self.request_body.get(
                "max_pages", 100 if self.request_body else len(self.planned_pages)
            ),
            "depth": self.request_body.get("depth", 3),
            "progress": {} if is_pending else self._build_progress(),
            "result_count": len(self.pages) if self.stored_count else 0,
            "error_count": len(self.failures) if self.stored_count else 0,
            "error": self.error,
            "callback_url": self.webhook and self.webhook.url,
            "started_at": None if is_pending else format_iso_timestamp(self.created_at),
            "completed_at": self.ended_at and format_iso_timestamp(self.ended_at),
            "created_at": format_iso_timestamp(self.created_at),
        }

    def _build_progress(self) -> Json:
        return {
            "pages_crawled": self.attempted_count,
            "pages_total": len(self.planned_pages) + self._skipped_count,
            "pages_failed": len(self.failures),
            "skipped": self._skipped_count,
            "current_url": self.planned_pages[self.attempted_count - 1].url if self.attempted_count else None,
        }

    def _build_document(self, page_index: int) -> Json:
        page = self.planned_pages[page_index]
        markdown = page.markdown
        metadata = {"title": page.title, "char_count": len(markdown), "content_type": "text/html"}
        return {
            "id": self.get_page_id(page_index),
            "url": page.url,
            "status": None if page.error else page.status_code,
            "markdown": None if page.error else markdown,
            "metadata": {} if page.error else metadata | dict(page.metadata),
            "error": page.error,
            "crawled_at": format_iso_timestamp(self._crawl_timestamps[page_index]),
            **page.extra_fields,
        }

    def _record_page(self, page_index: int) -> None:
        self._crawl_timestamps.append(self.get_current_time())
        super()._record_page(page_index)

    async def _on_end(self) -> None:
        if self.status == "completed":
            data = {
                "status": "completed",
                "pages_crawled": self.attempted_count,
                "pages_failed": len(self.failures),
            }
            await self._emit_delivery(
                "crawl.completed",
                lambda: build_tazpal_delivery(self._signing_secret, self.id, data, now=self.ended_at),
            )


class _CrawlOptions(msgspec.Struct):
    respect_robots_txt: bool = True
    delay_ms: Annotated[int, Meta(ge=0, le=60_000)] = 1000
    timeout_per_page: Annotated[int, Meta(ge=1000, le=120_000)] = 30_000
    parallel: Annotated[int, Meta(ge=1, le=50)] = 5
    follow_external: bool = False
    include_patterns: list[str] | None = None
    exclude_patterns: list[str] | None = None


class _CrawlBody(msgspec.Struct):
    start_url: WebUrl | None = None
    mode: Literal["sitemap", "link", "pattern", "batch"] | None = None
    max_pages: Annotated[int, Meta(ge=1, le=1000)] = 100
    depth: Annotated[int, Meta(ge=0, le=10)] = 3
    url_pattern: str | None = None
    urls: list[WebUrl] | None = None
    callback_url: WebUrl | None = None
    webhook_secret: Annotated[str, Meta(max_length=255)] | None = None
    options: _CrawlOptions = msgspec.field(default_factory=_CrawlOptions)


class _TestBody(msgspec.Struct):
    url: WebUrl
    secret: str
    event: Annotated[str, Meta(max_length=50)] = "test.webhook"
    data: dict[str, Any] = {}


class TazpalSimulator(Simulator):
    """A job started through the API signs with the request's `webhook_secret`, which defaults to "".

    Webhooks support no custom headers or metadata.
    """

    key_prefix = "baas_live_"
    retry_policy = RetryPolicy((10, 30, 60))

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._test_log_entries: list[Json] = []

    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob:
        return TazpalCrawl(
            self._job_context,
            site,
            webhook and SimulatedWebhook(webhook.url, secret=webhook.secret),
            **options,
        )

    def _get_routes(self) -> dict[str, Handler]:
        return {
            "POST /v1/crawl": self._start_crawl,
            "GET /v1/crawl": self._list_crawls,
            "GET /v1/crawl/{}": self._get_status,
            "GET /v1/crawl/{}/results": self._list_results,
            "DELETE /v1/crawl/{}": self._cancel_crawl,
            "POST /v1/webhooks/test": self._send_test_webhook,
            "GET /v1/webhooks/logs": self._list_webhook_logs,
        }

    def _build_error_body(self, message: str) -> Json:
        return {"detail": message}

    def _build_validation_error(self, reason: str) -> Response:
        return Response({"detail": [{"type": "value_error", "loc": [], "msg": reason}]}, 422)

    async def _start_crawl(self, request: Request) -> Response:
        body = request.parse_body(_CrawlBody)
        mode = body.mode or ("batch" if body.urls else "link")
        if missing_fields := [name for name in _REQUIRED_FIELDS_BY_MODE[mode] if not getattr(body, name)]:
            detail = {
                "error": "invalid_request",
                "message": f"{missing_fields[0]} is required for mode {mode}",
            }
            return Response({"detail": detail}, 400)
        if mode == "batch":
            site = self.site.select_batch_pages((body.urls or [])[: body.max_pages])
        else:
            include = body.options.include_patterns or []
            if mode == "pattern":
                include = [body.url_pattern or ""]
            include = list(map(_convert_to_regex, include))
            exclude = list(map(_convert_to_regex, body.options.exclude_patterns or []))
            validate_patterns(*include, *exclude)
            max_depth = body.depth if mode == "link" else None
            site = self.site.select_crawl_pages(
                body.start_url or "", body.max_pages, include, exclude, max_depth
            )
        webhook = (
            SimulatedWebhook(body.callback_url, secret=body.webhook_secret or "")
            if body.callback_url
            else None
        )
        job = await self.start_job_from_request(request, site, webhook, mode=mode)
        job.url = body.start_url or job.url
        summary = self.require_job(job.id, TazpalCrawl).build_summary()
        field_names = ("job_id", "status", "mode", "start_url", "max_pages", "depth", "created_at")
        return Response({name: summary[name] for name in field_names}, 202)

    async def _list_crawls(self, request: Request) -> Response:
        jobs = sorted(self.jobs.values(), key=lambda job: job.created_at, reverse=True)
        return Response(
            [job.build_summary() for job in jobs if isinstance(job, TazpalCrawl) and not job.is_expired]
        )

    async def _get_status(self, request: Request, job_id: str) -> Response:
        return Response(self.require_job(job_id, TazpalCrawl).build_summary())

    async def _list_results(self, request: Request, job_id: str) -> Response:
        job = self.require_job(job_id, TazpalCrawl)
        results = [
            self.read_row(offset, job.get_document)
            for offset in _get_requested_offsets(request, job.stored_count)
        ]
        request.document_count = len(results)
        return Response({"job_id": job.id, "count": len(results), "results": results})

    async def _cancel_crawl(self, request: Request, job_id: str) -> Response:
        self.require_job(job_id, TazpalCrawl).set_final_status("cancelled")
        return Response(b"", 204)

    async def _send_test_webhook(self, request: Request) -> Response:
        body = request.parse_body(_TestBody)
        notifier = ConditionNotifier()
        context = replace(self._job_context, retry_policy=RetryPolicy())
        sender = context.create_sender(SimulatedWebhook(body.url), 1, notifier)
        sender.close_connections()
        delivery = SimulatedDelivery(
            body.event, lambda: build_tazpal_delivery(body.secret, None, body.data, event=body.event)
        )
        await sender.send_delivery(delivery)
        await notifier.wait_until(lambda: sender.is_idle)
        self._test_log_entries.append(entry := _build_log_entry(delivery, body.url, max_attempts=1))
        if not delivery.is_acknowledged:
            return Response({"detail": {"error": "webhook_delivery_failed", "message": entry["error"]}}, 502)
        return Response({"message": "Webhook delivered", "delivery": entry})

    async def _list_webhook_logs(self, request: Request) -> Response:
        entries = self._test_log_entries + [
            _build_log_entry(delivery, job.webhook.url, len(self.retry_policy.delays_seconds) + 1)
            for job in self.jobs.values()
            if job.webhook
            for delivery in job.deliveries
        ]
        entries.sort(key=lambda entry: entry["created_at"])
        selected_entries = [entries[-1 - offset] for offset in _get_requested_offsets(request, len(entries))]
        return Response({"count": len(selected_entries), "deliveries": selected_entries})


def _convert_to_regex(pattern: str) -> str:
    """Return `pattern` as a regular expression. It is a glob unless it has a metacharacter besides ".*?"."""
    is_glob = set(pattern).isdisjoint("[](){}\\+^$|")
    return re.escape(pattern).replace(r"\*", ".*") if is_glob else pattern


def _get_requested_offsets(request: Request, row_count: int) -> list[int]:
    return request.get_row_offsets(
        request.parse_int_parameter("offset", 0),
        request.parse_int_parameter("limit", 100, 1, 1000),
        row_count,
    )


def _build_log_entry(delivery: SimulatedDelivery, url: str, max_attempts: int) -> Json:
    # A dropped delivery is logged as `max_attempts` attempts without a response.
    attempt_count = max_attempts if delivery.is_dropped else len(delivery.attempt_statuses)
    if delivery.is_acknowledged:
        status = "delivered"
    elif attempt_count < max_attempts:
        status = "pending"
    else:
        status = "failed"
    error = delivery.error or (f"HTTP {delivery.status}" if delivery.status else "No response")
    return {
        "delivery_id": delivery.id,
        "event": delivery.type,
        "callback_url": url,
        "status": status,
        "attempts": attempt_count,
        "max_attempts": max_attempts,
        "last_attempt_at": delivery.attempted_at and format_iso_timestamp(delivery.attempted_at),
        "next_retry_at": delivery.retry_at and format_iso_timestamp(delivery.retry_at),
        "response_status": delivery.status,
        "response_body": None,
        "error": error if attempt_count and not delivery.is_acknowledged else None,
        "created_at": format_iso_timestamp(delivery.created_at),
    }
