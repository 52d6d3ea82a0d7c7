"""Keeps the HTTP server bound to the configured host and port, and records its uptime."""

import asyncio
import time

from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.engine.receiver.http_protocol import ConnectionLimits
from crawlmon.engine.receiver.server import HttpServer
from crawlmon.engine.status_publisher import StatusPublisher
from crawlmon.model import EngineStatus
from crawlmon.net.ports import BindError
from crawlmon.store.timeline import HEARTBEAT_INTERVAL_SECONDS
from crawlmon.store.transaction import Transaction
from crawlmon.utils.async_tasks import TaskSet

_REBIND_INTERVAL_SECONDS = 3.0


class ServerManager:
    def __init__(
        self, webhook_handler: WebhookHandler, status_publisher: StatusPublisher, limits: ConnectionLimits
    ) -> None:
        self.status = EngineStatus()
        self._webhook_handler = webhook_handler
        self._status_publisher = status_publisher
        self._limits = limits
        self._tasks = TaskSet()
        self._uptime_interval = _UptimeInterval()
        self._running_server: tuple[HttpServer, asyncio.Task[None]] | None = None
        self._requested_address: tuple[str, int] | None = None
        self._rebind_at = 0.0

    async def ensure_listening(self, host: str, port: int, now: float) -> bool:
        """Bind `host` and `port` if necessary. Call several times per second.

        Returns True if this call bound the port. After a failed bind, `status` has the error.
        """
        if (host, port) != self._requested_address or (
            not self._running_server and time.monotonic() >= self._rebind_at
        ):
            await self.close()
            return self._start_server(host, port)
        if self._running_server:
            self._running_server[0].close_timed_out_connections()
            if self._uptime_interval.claim_heartbeat(now):
                self._tasks.start(
                    "heartbeat", self._status_publisher.try_write(self._uptime_interval.record_heartbeat)
                )
        return False

    def reset_uptime_interval(self) -> None:
        self._uptime_interval = _UptimeInterval()

    async def close(self) -> None:
        """Stop the server after its pending requests are answered."""
        if self._running_server:
            server, server_task = self._running_server
            server.stop()
            await asyncio.wait([server_task])
            await self._status_publisher.try_write(self._uptime_interval.record_heartbeat)
            await self._tasks.close()
            self._running_server = None
            self._uptime_interval = _UptimeInterval()
            self.status = EngineStatus()

    def _start_server(self, host: str, port: int) -> bool:
        self._requested_address = (host, port)
        self._rebind_at = time.monotonic() + _REBIND_INTERVAL_SECONDS
        try:
            server = HttpServer(self._webhook_handler, host, port, self._limits)
        except BindError as error:
            self.status = EngineStatus(host=host, error_message=str(error), free_port=error.free_port)
            return False
        self._running_server = server, self._tasks.start("listen", server.serve_until_stopped())
        self.status = EngineStatus(host=host, port=server.port)
        return True


class _UptimeInterval:
    """The current uptime interval, which each heartbeat extends."""

    def __init__(self) -> None:
        self._interval_id: int | None = None
        self._last_heartbeat_at = 0.0

    def claim_heartbeat(self, now: float) -> bool:
        """Return True at most once per `HEARTBEAT_INTERVAL_SECONDS`."""
        if now - self._last_heartbeat_at < HEARTBEAT_INTERVAL_SECONDS:
            return False
        self._last_heartbeat_at = now
        return True

    def record_heartbeat(self, transaction: Transaction) -> None:
        timeline = transaction.store.timeline
        if self._interval_id is None or not timeline.extend_uptime_interval(
            self._interval_id, transaction.now
        ):
            self._interval_id = timeline.start_uptime_interval(transaction.now)
