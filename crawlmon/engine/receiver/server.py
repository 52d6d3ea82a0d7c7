"""The receiver's HTTP server."""

import asyncio
import sys
from contextlib import suppress

from crawlmon.engine.receiver.handler import WebhookHandler
from crawlmon.engine.receiver.http_protocol import (
    DEFAULT_CONNECTION_LIMITS,
    ConnectionLimiter,
    ConnectionLimits,
    HttpProtocol,
)
from crawlmon.net.ports import LISTEN_BACKLOG, bind_socket

_SHUTDOWN_TIMEOUT_SECONDS = 2


class HttpServer:
    """The constructor binds `host` and `port`, or raises BindError."""

    def __init__(
        self,
        webhook_handler: WebhookHandler,
        host: str,
        port: int,
        limits: ConnectionLimits = DEFAULT_CONNECTION_LIMITS,
    ) -> None:
        self._socket = bind_socket(host, port)
        self.port: int = self._socket.getsockname()[1]
        self._webhook_handler = webhook_handler
        self._limiter = ConnectionLimiter(limits)
        self._stop_requested = asyncio.Event()
        _raise_open_file_limit(4 * limits.max_connections)

    async def serve_until_stopped(self) -> None:
        """Serve until `stop` is called, then wait up to `_SHUTDOWN_TIMEOUT_SECONDS` for pending requests."""
        server = await asyncio.get_running_loop().create_server(
            lambda: HttpProtocol(self._webhook_handler, self._limiter),
            sock=self._socket,
            backlog=LISTEN_BACKLOG,
        )
        try:
            await self._stop_requested.wait()
            server.close()
            pending_requests = [
                connection.pending_request
                for connection in self._limiter.connections
                if connection.pending_request
            ]
            if pending_requests:
                await asyncio.wait(pending_requests, timeout=_SHUTDOWN_TIMEOUT_SECONDS)
        finally:
            server.close()
            for connection in list(self._limiter.connections):
                connection.abort_connection()

    def stop(self) -> None:
        self._stop_requested.set()

    def close_timed_out_connections(self) -> None:
        now = asyncio.get_running_loop().time()
        for connection in list(self._limiter.connections):
            if connection.deadline < now:
                connection.abort_connection()


def _raise_open_file_limit(min_open_files: int) -> None:
    if sys.platform != "win32":
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        # The default soft limit is 256 on macOS and 1024 on many Linux distributions.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min_open_files), hard_limit))
