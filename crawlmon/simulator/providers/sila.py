"""Simulates Sila's documented webhooks. The pages route and the retry delays are assumptions."""

import secrets
import time
from collections.abc import Mapping
from typing import Any, Literal

from crawlmon.simulator.http import (
    JSON_HEADERS,
    Json,
    SignedRequest,
    build_timestamped_signature,
    encode_json,
    format_iso_timestamp,
)
from crawlmon.simulator.job import JobContext, SimulatedJob
from crawlmon.simulator.routing import Handler, Request, Response
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedWebhook


def _encode_event(event: str, data: Json, metadata: Mapping[str, Any], now: float) -> bytes:
    envelope = {"id": f"evt_{secrets.token_hex(12)}", "type": event, "createdAt": format_iso_timestamp(now)}
    return encode_json(envelope | {"data": data, "metadata": metadata})


def _sign_body(secret: str, body: bytes, now: float) -> SignedRequest:
    return JSON_HEADERS | {"Sila-Signature": build_timestamped_signature(secret, body, now)}, body


def _build_progress(job_id: str, event: str, pages_stored: int, cursor: int) -> Json:
    # Only the values "running" and "crawling" are documented; the others are assumptions.
    event_name = event.removeprefix("crawl.")
    if event_name in ("completed", "failed", "canceled"):
        status = event_name
        phase = "done"
    else:
        status = "running"
        phase = "discovering" if event_name == "started" else "crawling"
    return {
        "crawlId": job_id,
        "status": status,
        "phase": phase,
        "pagesStored": pages_stored,
        "cursor": cursor,
    }


def build_sila_delivery(
    secret: str,
    job_id: str,
    *,
    event: str = "crawl.page_batch",
    pages_stored: int = 50,
    cursor: int = 1,
    metadata: Mapping[str, Any] | None = None,
    now: float | None = None,
) -> SignedRequest:
    """Return one signed event with a new event id."""
    now = time.time() if now is None else now
    body = _encode_event(event, _build_progress(job_id, event, pages_stored, cursor), metadata or {}, now)
    return _sign_body(secret, body, now)


class SilaCrawl(SimulatedJob):
    """Stores and serves pages in batches of `batch_size`; the last batch can be smaller.

    Until the job ends, `len(pages)` can therefore exceed `pages_stored`.
    """

    def __init__(
        self,
        context: JobContext,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        batch_size: int = 50,
        **options: Any,
    ) -> None:
        super().__init__(context, site, webhook, **options)
        self.batches: list[range] = []
        """The listing offsets of each stored batch."""
        self.pages_stored = 0
        self._batch_size = batch_size

    async def _emit_event(self, event: str) -> None:
        data = _build_progress(self.id, event, self.pages_stored, len(self.batches))
        body = _encode_event(event, data, self._webhook_metadata, self.get_current_time())
        await self._emit_delivery(
            event, lambda: _sign_body(self._signing_secret, body, self._get_signing_time())
        )

    async def _store_batch(self) -> None:
        self.batches.append(range(self.pages_stored, len(self.result_indexes)))
        self.pages_stored = len(self.result_indexes)
        await self._emit_event("crawl.page_batch")

    async def _on_start(self) -> None:
        await self._emit_event("crawl.started")
        await self._emit_event("crawl.discovered")

    async def _on_page(self, page_index: int) -> None:
        if len(self.result_indexes) - self.pages_stored == self._batch_size:
            await self._store_batch()

    async def _on_end(self) -> None:
        if len(self.result_indexes) > self.pages_stored:
            await self._store_batch()
        await self._emit_event("crawl.canceled" if self.status == "cancelled" else f"crawl.{self.status}")


class SilaSimulator(Simulator):
    """Serves the only known route, which lists pages under the JSON key `pages_key`."""

    secret_prefix = "whsec_"
    retry_policy = RetryPolicy([10 * 3**attempt for attempt in range(7)])

    def __init__(
        self, *, pages_key: Literal["pages", "data"] = "pages", batches_per_response: int = 1, **settings: Any
    ) -> None:
        super().__init__(**settings)
        self.pages_key = pages_key
        self.batches_per_response = batches_per_response

    @property
    def api_url(self) -> str:
        return self.origin + "/v1/crawls/{crawl_id}/pages?cursor={cursor}"

    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob:
        return SilaCrawl(self._job_context, site, webhook, **options)

    def _get_routes(self) -> dict[str, Handler]:
        return {"GET /v1/crawls/{}/pages": self._list_pages}

    async def _list_pages(self, request: Request, job_id: str) -> Response:
        job = self.require_job(job_id, SilaCrawl)
        cursor = request.parse_int_parameter("cursor", 0)
        batch_indexes = request.get_row_offsets(cursor, self.batches_per_response, len(job.batches))
        pages = [
            self.read_row(offset, job.get_result)
            for batch_index in batch_indexes
            for offset in job.batches[batch_index]
        ]
        request.document_count = len(pages)
        return Response({self.pages_key: pages, "nextCursor": cursor + len(batch_indexes)})
