"""The base class of Firecrawl jobs, and its crawls and batch scrapes."""

import math
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any

from crawlmon.simulator.http import Json, SignedRequest, encode_json, format_iso_timestamp
from crawlmon.simulator.job import SECONDS_PER_DAY, JobContext, SimulatedJob, SimulatedJobStatus
from crawlmon.simulator.providers.firecrawl import payloads
from crawlmon.simulator.providers.firecrawl.account import FirecrawlAccount
from crawlmon.simulator.site import SimulatedPage, SimulatedSite
from crawlmon.simulator.webhook_sender import SimulatedDelivery, SimulatedWebhook


class FirecrawlJob(SimulatedJob):
    def __init__(
        self,
        context: JobContext,
        account: FirecrawlAccount,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        **options: Any,
    ) -> None:
        super().__init__(context, site, webhook, **options)
        self._account = account

    @property
    def expires_at(self) -> float:
        return math.inf if self.ended_at is None else self.ended_at + SECONDS_PER_DAY

    def _generate_id(self) -> str:
        return str(uuid.uuid7())

    def _is_subscribed(self, event_type: str) -> bool:
        return self._account.allow_local_webhooks and super()._is_subscribed(
            event_type.removeprefix(f"{self.kind}.")
        )

    def _create_request_builder(
        self,
        event_type: str,
        build_data: Callable[[], Sequence[object]],
        error: str | None,
        success: bool = True,
    ) -> Callable[[], SignedRequest]:
        is_legacy = self._account.profile == "2025"
        omits_webhook_id = is_legacy or (self.kind == "agent" and not self._account.agent_webhook_ids)
        webhook_id = None if omits_webhook_id else str(uuid.uuid4())
        return lambda: payloads.build_signed_event(
            "" if is_legacy else self._signing_secret,
            event_type,
            self.id,
            webhook_id,
            build_data(),
            self._webhook_metadata,
            error,
            success,
        )

    async def _emit_event(
        self, event_name: str, *data: Json, error: str | None = None, success: bool = True
    ) -> None:
        event_type = f"{self.kind}.{event_name}"
        await self._emit_delivery(
            event_type, self._create_request_builder(event_type, lambda: data, error, success)
        )


class FirecrawlCrawl(FirecrawlJob):
    """A crawl or batch scrape. It can fail (`failure_message`, `inject_failure`) only before its first page.

    Options, in addition to those of `SimulatedJob`:
        formats: Any of markdown, html, rawHtml, links and summary. Put others in a page's `extra_fields`.
        lookahead: The maximum number of unprocessed pages that `total` includes; None includes all.
        delay_started_event: Send `started` after the first page.
        page_events_only: Omit `started` and `completed`, like a self-hosted server's fallback webhook.
        in_flight_count: The number of pages that still complete after cancellation.
        max_cancelled_pages: The maximum number of queued pages that then fail with `CANCELLED_ERROR`.
        pause_on_cancel: After cancellation, pause until `advance_pages` or `run_to_completion`.
    """

    def __init__(
        self,
        context: JobContext,
        account: FirecrawlAccount,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        kind: str = "crawl",
        formats: Collection[str] = ("markdown",),
        lookahead: int | None = None,
        delay_started_event: bool = False,
        page_events_only: bool = False,
        in_flight_count: int = 0,
        max_cancelled_pages: int = 200,
        pause_on_cancel: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(context, account, site, webhook, **options)
        self.kind = kind
        self.cancelled_pages: list[SimulatedPage] = []
        """The queued pages that cancellation discarded. `failures` excludes them."""
        self.errors: list[Json] = []
        self.robots_blocked: list[str] = []
        """The URLs that the errors route returns as `robotsBlocked`. Tests can append to it."""
        self.applied_limit = 10_000
        self.is_drained = False
        self.read_count = 0
        self._formats = formats
        self._lookahead = math.inf if lookahead is None else lookahead
        self._delay_started_event = delay_started_event
        self._page_events_only = page_events_only
        self._in_flight_count = in_flight_count
        self._max_cancelled_pages = max_cancelled_pages
        self._pause_on_cancel = pause_on_cancel
        if self._failure_message:
            self.planned_pages = []

    @property
    def estimated_total(self) -> int:
        """The number of successful and pending pages. It excludes failures, so it can decrease."""
        if self.status == "running":
            max_pending_count = self._lookahead
        elif self.is_drained:
            max_pending_count = 0
        else:
            max_pending_count = self._in_flight_count
        return len(self.pages) + int(min(len(self.planned_pages) - self.attempted_count, max_pending_count))

    def resend_page(self, page: SimulatedPage) -> SimulatedDelivery:
        """Resend `page` with a new `webhookId`, as Firecrawl does when it reruns a stalled scrape."""
        return self.resend_delivery(
            SimulatedDelivery(
                f"{self.kind}.page", self._create_page_request_builder(self.planned_pages.index(page)), page
            )
        )

    def set_final_status(self, status: SimulatedJobStatus, error: str | None = None) -> None:
        if status == "failed" and self.attempted_count:
            raise ValueError(
                f"A crawl can fail only before its first page; attempted_count is {self.attempted_count}."
            )
        if status == "cancelled" and self.status == "running":
            self._pause_index = self.attempted_count if self._pause_on_cancel else math.inf
        super().set_final_status(status, error)

    async def append_pages(self, site: SimulatedSite, *, emit_started: bool) -> None:
        """Append the pages of `site` to a batch, and restart the batch if it has completed."""
        self.planned_pages += site
        if self.status == "completed":
            await self._notifier.wait_until(lambda: self._is_finished)
            self.status = "running"
            self.ended_at = None
            self.is_drained = False
            self._is_finished = False
            self._context.loop_thread.spawn_task(self.run_lifecycle())
        if emit_started:
            await self._emit_event("started")

    def _encode_document(self, page_index: int) -> bytes:
        # Self-hosted results pass through Postgres, so their key order differs from the webhook's.
        document = payloads.build_document(
            self.planned_pages[page_index], self.get_page_id(page_index), self._formats
        )
        return encode_json(document, sort_keys=self._account.profile != "cloud")

    def _is_subscribed(self, event_type: str) -> bool:
        return super()._is_subscribed(event_type) and (
            not self._page_events_only or event_type.endswith(".page")
        )

    def _create_page_request_builder(self, page_index: int) -> Callable[[], SignedRequest]:
        page = self.planned_pages[page_index]
        scrape_id = self.get_page_id(page_index)
        return self._create_request_builder(
            f"{self.kind}.page", lambda: payloads.build_page_data(page, scrape_id, self._formats), page.error
        )

    async def _on_start(self) -> None:
        if not (self._delay_started_event or self._failure_message or self.attempted_count):
            await self._emit_event("started")

    async def _on_page(self, page_index: int) -> None:
        page = self.planned_pages[page_index]
        if page.error and page.error != payloads.RACED_REDIRECT_ERROR:
            entry = {
                "id": self.get_page_id(page_index),
                "timestamp": format_iso_timestamp(self.get_current_time()),
                "url": page.url,
            }
            self.errors.append(entry | {"code": page.error_code, "error": page.error})
        if self.webhook and not (page.error and self._account.profile == "2025"):
            await self._emit_delivery(
                f"{self.kind}.page", self._create_page_request_builder(page_index), page
            )
        if self._delay_started_event and page_index == 0:
            await self._emit_event("started")

    async def _on_end(self) -> None:
        if self.status == "cancelled":
            await self._drain_queue()
        self.is_drained = True
        if self.status != "failed":
            await self._emit_event("completed")

    async def _drain_queue(self) -> None:
        while True:
            await self._pause_until(lambda: self.attempted_count < self._pause_index)
            if not self._in_flight_count or self.attempted_count == len(self.planned_pages):
                break
            self._in_flight_count -= 1
            await self._process_next_page()
        for page_index in range(self.attempted_count, len(self.planned_pages))[: self._max_cancelled_pages]:
            self.planned_pages[page_index] = SimulatedPage(
                self.planned_pages[page_index].url, error=payloads.CANCELLED_ERROR
            )
            self.cancelled_pages.append(self.planned_pages[page_index])
            await self._on_page(page_index)
