"""A simulated job, which processes a site's pages and can be paused, stepped, cancelled and expired."""

import asyncio
import math
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from crawlmon.simulator.event_loop import ConditionNotifier, LoopThread
from crawlmon.simulator.faults import FaultConfig
from crawlmon.simulator.http import Json, SignedRequest, encode_json
from crawlmon.simulator.site import SimulatedPage, SimulatedSite
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedDelivery, SimulatedWebhook, WebhookSender

type SimulatedJobStatus = Literal["running", "completed", "failed", "cancelled"]

SECONDS_PER_DAY = 86_400
_CONTROL_TIMEOUT_SECONDS = 120.0


@dataclass(frozen=True)
class JobContext:
    """The simulator state that a job uses. The getters read values that can be replaced while it runs."""

    loop_thread: LoopThread
    retry_policy: RetryPolicy
    get_faults: Callable[[], FaultConfig]
    get_signing_secret: Callable[[], str]

    def create_sender(
        self, webhook: SimulatedWebhook, concurrency: int, notifier: ConditionNotifier
    ) -> WebhookSender:
        return WebhookSender(
            webhook, self.retry_policy, concurrency, self.get_faults, self.loop_thread, notifier
        )


class SimulatedJob:
    """The state of one job and its control methods, which must be called from outside the loop thread.

    Options:
        pages_per_second: The crawl rate; None is limited only by webhook responses. It can be changed later.
        pause_after: Pause after this many pages, including failed ones.
        failure_message: End with the status "failed" and this error instead of "completed".
        concurrency: The maximum number of deliveries in flight. With 1, they arrive in order.
        prerender: Cache every encoded document in memory.
        age_seconds: Subtracted from the job's timestamps.

    The control methods return when the job is paused or has ended and every delivery has been attempted. They
    also wait for retries due within 5 seconds: see `retry_now` and `FaultConfig.retry_delay_scale`.
    """

    kind = "crawl"

    def __init__(
        self,
        context: JobContext,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        pages_per_second: float | None = None,
        pause_after: int | None = None,
        failure_message: str | None = None,
        concurrency: int = 8,
        prerender: bool = False,
        age_seconds: float = 0,
    ) -> None:
        self.id = self._generate_id()
        self.url = site.url
        self.webhook = webhook
        self.request_body: Json = {}
        """The body of the API request that started the job; empty for `Simulator.start_job`."""
        self.status: SimulatedJobStatus = "running"
        self.error: str | None = None
        self.pages: list[SimulatedPage] = []
        self.failures: list[SimulatedPage] = []
        self.pages_per_second = pages_per_second
        self.planned_pages = list(site)
        self.attempted_count = 0
        """The number of `planned_pages` processed, including failed ones."""
        self.result_indexes: list[int] = []
        """The `planned_pages` index of each successful page, in API order. Tests can reorder it."""
        self._age_seconds = age_seconds
        self.created_at = self.get_current_time()
        self.ended_at: float | None = None
        self._context = context
        self._failure_message = failure_message
        self._pause_index = math.inf if pause_after is None else pause_after
        self._is_unthrottled = False
        self._is_finished = False
        self._is_force_expired = False
        self._resume_condition: Callable[[], bool] | None = None
        self._notifier = ConditionNotifier()
        self._sender = (
            None if webhook is None else context.create_sender(webhook, concurrency, self._notifier)
        )
        self._prerender = prerender
        self._cached_documents: dict[int, msgspec.Raw] = {}
        self._page_ids: list[str] = []

    @property
    def deliveries(self) -> list[SimulatedDelivery]:
        """All deliveries in send order, including dropped ones."""
        return list(self._sender.deliveries) if self._sender else []

    @property
    def is_expired(self) -> bool:
        return self._is_force_expired or time.time() > self.expires_at

    @property
    def expires_at(self) -> float:
        """The Unix time at which the provider deletes the results."""
        return math.inf

    def get_current_time(self) -> float:
        return time.time() - self._age_seconds

    def get_page_id(self, page_index: int) -> str:
        """Return the provider's id for `planned_pages[page_index]`."""
        while len(self._page_ids) <= page_index:
            self._page_ids.append(self._generate_id())
        return self._page_ids[page_index]

    def wait(self, timeout_seconds: float = _CONTROL_TIMEOUT_SECONDS) -> None:
        """Block until the job ends. Raises TimeoutError after `timeout_seconds`, e.g. if it is paused."""
        self._context.loop_thread.run_coroutine(
            self._notifier.wait_until(lambda: self._is_finished and self._is_idle()), timeout_seconds
        )

    def wait_until_idle(self) -> None:
        """Block until the job is paused or has ended."""
        self._apply_control(lambda: None)

    def advance_pages(self, page_count: int = 1) -> None:
        """Process `page_count` more pages unthrottled, then pause. Passing the last page ends the job."""
        self._apply_control(
            lambda: self._set_pause_index(self.attempted_count + page_count, is_unthrottled=True)
        )

    def run_to_completion(self) -> None:
        """Process all remaining pages, ignoring `pages_per_second`."""
        self._apply_control(lambda: self._set_pause_index(math.inf, is_unthrottled=True))

    def resume_processing(self) -> None:
        """Resume at `pages_per_second`, without waiting for the job to end."""
        self._apply_control(
            lambda: self._set_pause_index(math.inf, is_unthrottled=False), wait_for_idle=False
        )

    def cancel(self) -> None:
        self._apply_control(lambda: self.set_final_status("cancelled"))

    def inject_failure(self, error: str = "The job stopped unexpectedly.") -> None:
        self._apply_control(lambda: self.set_final_status("failed", error))

    def expire_results(self) -> None:
        """Expire the results immediately, regardless of `expires_at`."""
        self._is_force_expired = True

    def retry_now(self) -> None:
        """Immediately retry every delivery whose retry delay exceeds 5 seconds."""
        if self._sender:
            self._apply_control(self._sender.retry_now)

    def resend_delivery(self, delivery: SimulatedDelivery) -> SimulatedDelivery:
        """Send a copy of `delivery`, bypassing the drop, duplicate and reorder faults."""
        duplicate = SimulatedDelivery(delivery.type, delivery.build_request, delivery.page)
        if self._sender:
            self._run_and_wait_until_idle(self._sender.send_delivery(duplicate))
        return duplicate

    # The following methods run on the loop thread, except `_apply_control` and `_run_and_wait_until_idle`.

    async def run_lifecycle(self) -> None:
        try:
            await self._on_start()
            await self._process_pages()
            await self._on_end()
            await self._flush_deliveries()
            self._is_finished = True
            self._notifier.notify_all()
        finally:
            if self._sender:
                self._sender.close_connections()

    def set_final_status(self, status: SimulatedJobStatus, error: str | None = None) -> None:
        """Set the final `status` and `error`. Does nothing unless the job is running."""
        if self.status == "running":
            self.status = status
            self.error = error
            self.ended_at = self.get_current_time()
            self._notifier.notify_all()

    def get_document(self, page_index: int) -> msgspec.Raw:
        """Return `planned_pages[page_index]` encoded as an API document."""
        return self._cached_documents.get(page_index) or msgspec.Raw(self._encode_document(page_index))

    def get_result(self, offset: int) -> msgspec.Raw:
        """Return the document at `offset` of the listing of successful pages."""
        return self.get_document(self.result_indexes[offset])

    def _generate_id(self) -> str:
        return str(uuid.uuid4())

    def _encode_document(self, page_index: int) -> bytes:
        return encode_json(self._build_document(page_index))

    def _build_document(self, page_index: int) -> Json:
        page = self.planned_pages[page_index]
        content = {"url": page.url, "title": page.title, "markdown": page.markdown}
        return content | {"statusCode": page.status_code, **page.extra_fields}

    async def _on_start(self) -> None:
        pass

    async def _on_page(self, page_index: int) -> None:
        pass

    async def _on_end(self) -> None:
        pass

    @property
    def _signing_secret(self) -> str:
        webhook_secret = self.webhook.secret if self.webhook else None
        return self._context.get_signing_secret() if webhook_secret is None else webhook_secret

    @property
    def _webhook_metadata(self) -> Json:
        return dict(self.webhook.metadata) if self.webhook else {}

    def _get_signing_time(self) -> float:
        return time.time() + self._context.get_faults().clock_skew_seconds

    def _is_subscribed(self, event_type: str) -> bool:
        return self.webhook is not None and (not self.webhook.events or event_type in self.webhook.events)

    async def _emit_delivery(
        self, event_type: str, build_request: Callable[[], SignedRequest], page: SimulatedPage | None = None
    ) -> None:
        if self._sender and self._is_subscribed(event_type):
            await self._sender.emit_delivery(SimulatedDelivery(event_type, build_request, page))

    async def _flush_deliveries(self) -> None:
        if self._sender:
            await self._sender.flush_delayed_deliveries()

    async def _process_pages(self) -> None:
        next_page_at = time.monotonic()
        while True:
            await self._pause_until(
                lambda: self.attempted_count < self._pause_index or self.status != "running"
            )
            if self.attempted_count == len(self.planned_pages):
                self.set_final_status(
                    "failed" if self._failure_message else "completed", self._failure_message
                )
            elif self.pages_per_second and not self._is_unthrottled:
                # Compensate for at most 0.25 s of lag, so that no burst follows a pause.
                next_page_at = max(next_page_at, time.monotonic() - 0.25) + 1 / self.pages_per_second
                with suppress(TimeoutError):
                    async with asyncio.timeout(next_page_at - time.monotonic()):
                        await self._notifier.wait_until(
                            lambda: self._is_unthrottled or self.status != "running"
                        )
            elif self.attempted_count % 64 == 63:
                await asyncio.sleep(0)
            if self.status != "running":
                return
            if self.attempted_count < self._pause_index:
                await self._process_next_page()

    async def _process_next_page(self) -> None:
        self._record_page(self.attempted_count)
        self.attempted_count += 1
        await self._on_page(self.attempted_count - 1)

    def _record_page(self, page_index: int) -> None:
        if self.planned_pages[page_index].error:
            self.failures.append(self.planned_pages[page_index])
            return
        self.pages.append(self.planned_pages[page_index])
        self.result_indexes.append(page_index)
        if self._prerender:
            self._cached_documents[page_index] = self.get_document(page_index)

    async def _pause_until(self, condition: Callable[[], bool]) -> None:
        if not condition():
            await self._flush_deliveries()
            self._resume_condition = condition
            self._notifier.notify_all()
            await self._notifier.wait_until(condition)
            self._resume_condition = None

    def _set_pause_index(self, pause_index: float, *, is_unthrottled: bool) -> None:
        self._pause_index = pause_index
        self._is_unthrottled = is_unthrottled

    def _is_idle(self) -> bool:
        is_paused = self._resume_condition is not None and not self._resume_condition()
        return (self._is_finished or is_paused) and (self._sender is None or self._sender.is_idle)

    def _apply_control(self, update_state: Callable[[], object], *, wait_for_idle: bool = True) -> None:
        async def apply_update() -> None:
            update_state()
            self._notifier.notify_all()

        if wait_for_idle:
            self._run_and_wait_until_idle(apply_update())
        else:
            self._context.loop_thread.run_coroutine(apply_update())

    def _run_and_wait_until_idle(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._context.loop_thread.run_coroutine(coroutine, _CONTROL_TIMEOUT_SECONDS)
        self._context.loop_thread.run_coroutine(
            self._notifier.wait_until(self._is_idle), _CONTROL_TIMEOUT_SECONDS
        )
