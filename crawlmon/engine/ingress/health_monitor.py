"""Reachability monitoring of one public URL, with a minimal number of probes."""

import asyncio
from urllib.parse import urlsplit

from crawlmon.engine.ingress.probe import UnreachableError, probe_endpoint, resolves_to_private_address
from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.model import Reachability
from crawlmon.utils.async_tasks import TaskSet
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.urls import get_origin

IDLE_PROBE_INTERVAL_SECONDS = 60.0
# Gives fewer than 3,000 probes per month; the free ngrok plan allows 20,000 requests.
MAX_PROBE_INTERVAL_SECONDS = 900.0
_INITIAL_RETRY_DELAY_SECONDS = 1.0
_STATUS_REFRESH_INTERVAL_SECONDS = 30.0  # Each status change costs a store write.
# A resolver that is queried before a new hostname has propagated caches the negative response.
_DNS_PROPAGATION_DELAY_SECONDS = 3.0
_NEW_HOSTNAME_GRACE_SECONDS = 45.0

PRIVATE_ADDRESS_WARNING = (
    "The hostname resolves to a private IP address on this computer, "
    "so only a delivery can confirm that it is public."
)


class HealthMonitor:
    """Probes `url` at startup, after `invalidate_status`, after a failure, and when deliveries stop."""

    def __init__(
        self, url: str, webhook_handler: WebhookHandler, tasks: TaskSet, now: float, *, is_new_hostname: bool
    ) -> None:
        self.url = url
        self.reachability = Reachability.CHECKING
        self.error_message = ""
        self.checked_at: float | None = None
        self._webhook_handler = webhook_handler
        self._tasks = tasks
        self._last_delivery = webhook_handler.last_verified_delivery
        self._probe_task: asyncio.Task[None] | None = None
        self._now = self._last_activity_at = self._next_probe_at = self._grace_until = now
        if is_new_hostname:
            self._next_probe_at += _DNS_PROPAGATION_DELAY_SECONDS
            self._grace_until += _NEW_HOSTNAME_GRACE_SECONDS
        self._retry_count = self._idle_probe_count = 0

    def invalidate_status(self) -> None:
        """Reset the status to CHECKING and probe on the next tick, for example after a resume from sleep."""
        self.cancel_probe()
        self.reachability = Reachability.CHECKING
        self.error_message = ""
        self._last_delivery = self._webhook_handler.last_verified_delivery
        self._next_probe_at = self._grace_until = 0.0
        self._retry_count = 0

    def cancel_probe(self) -> None:
        if self._probe_task:
            self._probe_task.cancel()

    def tick(self, now: float, expects_deliveries: bool) -> None:
        self._now = now
        delivery = self._webhook_handler.last_verified_delivery
        if delivery and delivery is not self._last_delivery and self._matches_url_host(delivery[1]):
            self._on_delivery()
        self._last_delivery = delivery
        if self._probe_task and not self._probe_task.done():
            return
        if self.reachability is not Reachability.REACHABLE:
            if now >= self._next_probe_at:
                self._start_probe()
        elif not expects_deliveries:
            self._idle_probe_count = 0
        elif now - self._last_activity_at >= self._get_idle_interval_seconds():
            self._idle_probe_count += 1
            self._start_probe()

    def _get_idle_interval_seconds(self) -> float:
        return compute_backoff_seconds(
            self._idle_probe_count, IDLE_PROBE_INTERVAL_SECONDS, MAX_PROBE_INTERVAL_SECONDS
        )

    def _matches_url_host(self, headers: dict[str, str]) -> bool:
        """Return whether `headers` name the host of `url`. Only such a delivery proves reachability."""
        scheme = urlsplit(self.url).scheme
        hosts = (headers.get("host"), headers.get("x-forwarded-host"))
        return any(get_origin(f"{scheme}://{host}") == get_origin(self.url) for host in hosts if host)

    def _on_delivery(self) -> None:
        self.cancel_probe()
        self._last_activity_at = self._now
        self._retry_count = self._idle_probe_count = 0
        has_changed = self.reachability is not Reachability.REACHABLE or self.error_message
        if has_changed or self._now - (self.checked_at or 0) >= _STATUS_REFRESH_INTERVAL_SECONDS:
            self._set_status(Reachability.REACHABLE, "")

    def _start_probe(self) -> None:
        self._probe_task = self._tasks.start("probe", self._run_probe())

    async def _run_probe(self) -> None:
        # Schedule the retry first, so that an unexpected exception cannot cause a probe on every tick.
        self._last_activity_at = self._now
        self._next_probe_at = self._now + compute_backoff_seconds(
            self._retry_count, _INITIAL_RETRY_DELAY_SECONDS, MAX_PROBE_INTERVAL_SECONDS
        )
        self._retry_count += 1
        try:
            await probe_endpoint(self.url, self._webhook_handler)
        except UnreachableError as error:
            if self._now >= self._grace_until:
                self._set_status(Reachability.UNREACHABLE, str(error))
        else:
            self._retry_count = 0
            warning = PRIVATE_ADDRESS_WARNING if await resolves_to_private_address(self.url) else ""
            self._set_status(Reachability.REACHABLE, warning)

    def _set_status(self, reachability: Reachability, error_message: str) -> None:
        self.reachability = reachability
        self.error_message = error_message
        self.checked_at = self._now
        self._grace_until = 0.0
