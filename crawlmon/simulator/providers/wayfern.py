"""Simulates Wayfern's documented webhooks. The API responses are undocumented, so they are assumptions."""

import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from crawlmon.simulator.http import (
    JSON_HEADERS,
    Json,
    SignedRequest,
    compute_hmac_hex,
    encode_json,
    format_iso_timestamp,
    omit_none,
)
from crawlmon.simulator.job import SECONDS_PER_DAY, SimulatedJob
from crawlmon.simulator.routing import (
    Handler,
    HeaderName,
    HeaderValue,
    InvalidRequestError,
    Request,
    Response,
    WebUrl,
)
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedPage, SimulatedSite
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedWebhook

_PAGE_SIZE = 100


def _build_page_document(page: SimulatedPage) -> Json:
    metadata = {"title": page.title, "statusCode": page.status_code, "sourceUrl": page.url, **page.metadata}
    return {"markdown": page.markdown, "metadata": metadata, "cached": False, **page.extra_fields}


def build_wayfern_delivery(
    secret: str,
    job_id: str,
    page: SimulatedPage | None = None,
    *,
    event: str = "page",
    completed_count: int = 1,
    failed_count: int = 0,
    error: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    now: float | None = None,
) -> SignedRequest:
    """Return one event, signed unless `secret` is empty. The caller adds any token header."""
    now = time.time() if now is None else now
    envelope = {
        "type": event,
        "crawlId": job_id,
        "at": format_iso_timestamp(now),
        "completed": completed_count,
        "failed": failed_count,
    }
    body = encode_json(
        envelope | omit_none(data=page and _build_page_document(page), error=error, metadata=metadata or {})
    )
    timestamp_ms = str(int(now * 1000))
    headers = JSON_HEADERS | {"User-Agent": "WayfernWebhook/1.0", "X-Wayfern-Timestamp": timestamp_ms}
    if secret:
        headers["X-Wayfern-Signature"] = "sha256=" + compute_hmac_hex(
            secret, timestamp_ms.encode() + b"." + body
        )
    return headers, body


class WayfernCrawl(SimulatedJob):
    """Waits for each delivery and its retries before the next page. A failed page sends no event."""

    @property
    def expires_at(self) -> float:
        return self.created_at + 7 * SECONDS_PER_DAY

    def _build_document(self, page_index: int) -> Json:
        return _build_page_document(self.planned_pages[page_index])

    async def _emit_event(self, event: str, page: SimulatedPage | None = None) -> None:
        # Captured once, because retries must have the same body and timestamp.
        event_fields: Json = {
            "completed_count": len(self.pages),
            "failed_count": len(self.failures),
            "error": self.error,
        }
        event_fields |= {"event": event, "metadata": self._webhook_metadata, "now": self._get_signing_time()}
        await self._emit_delivery(
            event, lambda: build_wayfern_delivery(self._signing_secret, self.id, page, **event_fields), page
        )
        await self._notifier.wait_until(lambda: self._sender is None or self._sender.is_idle)

    async def _on_start(self) -> None:
        await self._emit_event("started")

    async def _on_page(self, page_index: int) -> None:
        if not self.planned_pages[page_index].error:
            await self._emit_event("page", self.planned_pages[page_index])

    async def _on_end(self) -> None:
        await self._emit_event("completed" if self.status == "completed" else "failed")


class _WebhookBody(msgspec.Struct):
    url: WebUrl
    headers: dict[HeaderName, HeaderValue] = {}
    events: list[Literal["started", "page", "completed", "failed"]] = []
    metadata: dict[str, Any] = {}


class _CrawlBody(msgspec.Struct, rename="camel"):
    url: WebUrl
    limit: Annotated[int, msgspec.Meta(gt=0)] = 10_000
    scrape_options: dict[str, Any] = {}
    webhook: _WebhookBody | None = None


class WayfernSimulator(Simulator):
    """`signing_secret` is per deployment; an empty one disables signing. There is no cancel or list route.

    The real service rejects all http:// webhook URLs. The simulator has no TLS, so it accepts loopback ones
    unless `https_only` is set. `id_key` is the JSON key of the job id in the start response.
    With `omit_next`, the listing has no `next`. `cancelled_status` is the polled status of a cancelled job.
    """

    retry_policy = RetryPolicy((0.5, 1), lambda status: status >= 500 or status in (408, 429))

    def __init__(
        self,
        *,
        id_key: Literal["id", "crawlId"] = "id",
        https_only: bool = False,
        omit_next: bool = False,
        cancelled_status: Literal["cancelled", "failed"] = "cancelled",
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.id_key = id_key
        self.https_only = https_only
        self.omit_next = omit_next
        self.cancelled_status = cancelled_status

    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob:
        return WayfernCrawl(self._job_context, site, webhook, **options)

    def _get_routes(self) -> dict[str, Handler]:
        return {"POST /api/v1/crawl": self._start_crawl, "GET /api/v1/crawl/{}": self._get_status}

    async def _start_crawl(self, request: Request) -> Response:
        body = request.parse_body(_CrawlBody)
        webhook = None
        if webhook_body := body.webhook:
            webhook = SimulatedWebhook(
                webhook_body.url,
                headers=webhook_body.headers,
                metadata=webhook_body.metadata,
                events=webhook_body.events,
            )
            if webhook_body.url.startswith("http:") and (self.https_only or not webhook.loopback_address):
                raise InvalidRequestError("webhook.url must use https://")
        job = await self.start_job_from_request(
            request, self.site.select_crawl_pages(body.url, body.limit), webhook
        )
        return Response({self.id_key: job.id})

    async def _get_status(self, request: Request, job_id: str) -> Response:
        job = self.require_job(job_id, WayfernCrawl)
        skip = request.parse_int_parameter("skip", 0)
        limit = request.parse_int_parameter("limit", _PAGE_SIZE, 1, _PAGE_SIZE)
        documents = [
            self.read_row(offset, job.get_result)
            for offset in request.get_row_offsets(skip, limit, len(job.result_indexes))
        ]
        request.document_count = len(documents)
        next_offset = skip + len(documents)
        has_more = not self.omit_next and (
            next_offset < len(job.result_indexes) or request.has_endless_paging
        )
        return Response(
            {
                "status": self.cancelled_status if job.status == "cancelled" else job.status,
                "completed": len(job.pages),
                "failed": len(job.failures),
                "total": len(job.planned_pages),
                "data": documents,
                "next": f"{self.origin}{request.path}?skip={next_offset}" if has_more else None,
            }
        )
