"""Delivers webhooks to loopback URLs, applying a provider's `RetryPolicy` and the `FaultConfig`."""

import asyncio
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from ipaddress import ip_address
from random import Random
from typing import Any
from urllib.parse import urlsplit

import httptools

from crawlmon.simulator.event_loop import ConditionNotifier, LoopThread
from crawlmon.simulator.faults import FaultConfig
from crawlmon.simulator.http import TRANSPORT_ERRORS, HttpMessage, SignedRequest, encode_http_head
from crawlmon.simulator.site import SimulatedPage

LOOPBACK_ONLY_MESSAGE = "The simulator delivers only to http:// URLs on loopback."

_ATTEMPT_TIMEOUT_SECONDS = 10  # The value of every provider that documents a timeout.
_MAX_AWAITED_BACKOFF_SECONDS = 5  # A delivery with a longer backoff counts as idle.
_MAX_REORDER_DISTANCE = 50


@dataclass(frozen=True)
class SimulatedWebhook:
    """A job's webhook target. `secret` overrides `Simulator.signing_secret`; empty `events` selects all."""

    url: str
    _: KW_ONLY
    headers: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, Any] = field(default_factory=dict)
    secret: str | None = None
    events: Collection[str] = ()

    @property
    def loopback_address(self) -> tuple[str, int] | None:
        """The host and port if `url` is plain HTTP on loopback, else None. Performs no DNS lookup."""
        with suppress(ValueError):
            parts = urlsplit(self.url)
            host = "127.0.0.1" if parts.hostname == "localhost" else (parts.hostname or "")
            if parts.scheme == "http" and ip_address(host).is_loopback:
                return host, parts.port or 80
        return None


@dataclass(frozen=True)
class RetryPolicy:
    """The delays between attempts, and the status codes to retry. Transport errors are always retried."""

    delays_seconds: Sequence[float] = ()
    should_retry: Callable[[int], bool] = lambda status: True


@dataclass(eq=False)
class SimulatedDelivery:
    """One webhook event and its attempts. Each attempt calls `build_request` for the headers and body."""

    type: str
    build_request: Callable[[], SignedRequest] = field(repr=False)
    page: SimulatedPage | None = None
    is_dropped: bool = False
    attempt_statuses: list[int | None] = field(default_factory=list)
    """The HTTP status code of each attempt, or None if it received no response."""
    error: str | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()), init=False, repr=False)
    created_at: float = field(default_factory=time.time)
    attempted_at: float | None = None
    retry_at: float | None = None

    @property
    def status(self) -> int | None:
        return self.attempt_statuses[-1] if self.attempt_statuses else None

    @property
    def is_acknowledged(self) -> bool:
        return self.status is not None and 200 <= self.status < 300


class WebhookSender:
    """Sends one job's events, at most `concurrency` at a time. Use it only on the loop thread."""

    def __init__(
        self,
        webhook: SimulatedWebhook,
        retry_policy: RetryPolicy,
        concurrency: int,
        get_faults: Callable[[], FaultConfig],
        loop_thread: LoopThread,
        notifier: ConditionNotifier,
    ) -> None:
        self.webhook = webhook
        self.deliveries: list[SimulatedDelivery] = []
        self._retry_policy = retry_policy
        self._get_faults = get_faults
        self._loop_thread = loop_thread
        self._notifier = notifier
        self._rng = Random(get_faults().seed)
        self._semaphore = asyncio.Semaphore(concurrency)
        self._idle_connections: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self._delayed_deliveries: dict[int, list[SimulatedDelivery]] = {}
        self._keep_alive = True
        self._event_count = 0
        self._pending_count = 0
        self._long_backoff_events: set[asyncio.Event] = set()

    @property
    def is_idle(self) -> bool:
        """Whether every pending delivery is in a backoff longer than `_MAX_AWAITED_BACKOFF_SECONDS`."""
        return self._pending_count == len(self._long_backoff_events)

    async def emit_delivery(self, delivery: SimulatedDelivery) -> None:
        """Send `delivery` with the faults applied. Waits for a concurrency slot, not for the response."""
        faults = self._get_faults()
        self._event_count += 1
        if self._rng.random() < faults.drop_rate or delivery.type in faults.dropped_event_types:
            delivery.is_dropped = True
            self.deliveries.append(delivery)
        else:
            copies = [delivery]
            if self._rng.random() < faults.duplicate_rate:
                copies.append(replace(delivery, attempt_statuses=[]))
            for copy in copies:
                distance = 0
                if self._rng.random() < faults.reorder_rate:
                    distance = self._rng.randint(1, _MAX_REORDER_DISTANCE)
                self._delayed_deliveries.setdefault(self._event_count + distance, []).append(copy)
        for due_delivery in self._delayed_deliveries.pop(self._event_count, ()):
            await self.send_delivery(due_delivery)

    async def flush_delayed_deliveries(self) -> None:
        """Send the deliveries that `reorder_rate` delayed."""
        while self._delayed_deliveries:
            for delivery in self._delayed_deliveries.pop(min(self._delayed_deliveries)):
                await self.send_delivery(delivery)

    async def send_delivery(self, delivery: SimulatedDelivery) -> None:
        self.deliveries.append(delivery)
        self._pending_count += 1
        await self._semaphore.acquire()
        self._loop_thread.spawn_task(self._deliver_with_retries(delivery))

    def retry_now(self) -> None:
        while self._long_backoff_events:
            self._long_backoff_events.pop().set()

    def close_connections(self) -> None:
        """Close the pooled connections and disable keep-alive. Later retries open new connections."""
        self._keep_alive = False
        while self._idle_connections:
            self._idle_connections.pop()[1].close()

    async def _deliver_with_retries(self, delivery: SimulatedDelivery) -> None:
        for delay_seconds in (*self._retry_policy.delays_seconds, None):
            status = await self._attempt_delivery(delivery)
            self._semaphore.release()
            if (
                delay_seconds is None
                or delivery.is_acknowledged
                or (status and not self._retry_policy.should_retry(status))
            ):
                break
            await self._wait_for_retry(delivery, delay_seconds * self._get_faults().retry_delay_scale)
            await self._semaphore.acquire()
        self._pending_count -= 1
        self._notifier.notify_all()

    async def _wait_for_retry(self, delivery: SimulatedDelivery, delay_seconds: float) -> None:
        delivery.retry_at = time.time() + delay_seconds
        retry_event = asyncio.Event()
        if delay_seconds > _MAX_AWAITED_BACKOFF_SECONDS:
            self._long_backoff_events.add(retry_event)
            self._notifier.notify_all()
        with suppress(TimeoutError):
            await asyncio.wait_for(retry_event.wait(), delay_seconds)
        self._long_backoff_events.discard(retry_event)
        delivery.retry_at = None

    async def _attempt_delivery(self, delivery: SimulatedDelivery) -> int | None:
        status = None
        delivery.error = None
        try:
            if not (address := self.webhook.loopback_address):
                raise ConnectionError(LOOPBACK_ONLY_MESSAGE)
            if self._get_faults().webhook_outage:
                raise ConnectionError("simulated outage")
            async with asyncio.timeout(_ATTEMPT_TIMEOUT_SECONDS):
                status = await self._post_request(address, *delivery.build_request())
        except TRANSPORT_ERRORS as error:
            delivery.error = str(error) or type(error).__name__
        delivery.attempted_at = time.time()
        delivery.attempt_statuses.append(status)
        return status

    async def _post_request(self, address: tuple[str, int], headers: dict[str, str], body: bytes) -> int:
        url = urlsplit(self.webhook.url)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        request_headers = {"Host": url.netloc, **self.webhook.headers, **headers, "Content-Length": len(body)}
        reader, writer = await self._acquire_connection(address)
        response = HttpMessage()
        try:
            writer.write(encode_http_head(f"POST {target} HTTP/1.1", request_headers) + body)
            await response.read_from_stream(reader, httptools.HttpResponseParser)
        finally:
            if response.keep_alive and self._keep_alive:
                self._idle_connections.append((reader, writer))
            else:
                writer.transport.abort()
        return response.status

    async def _acquire_connection(
        self, address: tuple[str, int]
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        while self._idle_connections:
            reader, writer = self._idle_connections.pop()
            if not reader.at_eof() and not writer.is_closing():
                return reader, writer
            writer.close()
        return await asyncio.open_connection(*address)
