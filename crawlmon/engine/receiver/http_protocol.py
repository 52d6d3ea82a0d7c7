"""One HTTP connection: parses requests with httptools, and enforces size limits and timeouts."""

import asyncio
import logging
import math
import sys
from typing import NoReturn, cast

import httptools
from msgspec import Struct

from crawlmon.engine.receiver.authentication import MAX_BODY_BYTES
from crawlmon.engine.receiver.handler import HttpResponse, WebhookHandler
from crawlmon.engine.source_registry import ActiveSource

log = logging.getLogger(__name__)

MAX_HEADER_BYTES = 64 << 10
# Exceeds the idle timeout of common proxies, so a connection is not closed while a proxy reuses it.
_KEEP_ALIVE_SECONDS = 120
# Body bytes beyond a per-request reserve come from a shared pool, so large or stalled requests cannot
# block typical pages.
_RESERVED_BODY_BYTES = 128 << 10
_SHARED_POOL_BYTES = 128 << 20
_CHUNK_OVERHEAD_BYTES = 64  # Per-object memory, counted so that one-byte chunks are bounded too.


class ConnectionLimits(Struct, frozen=True, kw_only=True):
    # On Windows, `select` handles at most 512 sockets.
    max_connections: int = 400 if sys.platform == "win32" else 1000
    request_timeout_seconds: float = 30.0


DEFAULT_CONNECTION_LIMITS = ConnectionLimits()


class ConnectionLimiter:
    """Tracks the open connections and the shared memory pool for their request bodies."""

    def __init__(self, limits: ConnectionLimits) -> None:
        self.connections: set[HttpProtocol] = set()
        self.available_bytes = _SHARED_POOL_BYTES
        self.limits = limits

    def add_connection(self, connection: HttpProtocol) -> None:
        if len(self.connections) >= self.limits.max_connections:
            # At `max_connections`, close the connection with the earliest `deadline`, so idle connections
            # cannot block new ones.
            min(self.connections, key=lambda candidate: candidate.deadline).abort_connection()
        self.connections.add(connection)


class _StopParsingError(Exception):
    """Raised from a parser callback to abort `feed_data`."""


class HttpProtocol(asyncio.Protocol):
    """Handles one request at a time. A pipelined request gets no response, so its sender retries it."""

    def __init__(self, webhook_handler: WebhookHandler, limiter: ConnectionLimiter) -> None:
        self._webhook_handler = webhook_handler
        self._limiter = limiter
        self._request_timeout_seconds = limiter.limits.request_timeout_seconds
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self.deadline = self._loop.time() + self._request_timeout_seconds
        self.pending_request: asyncio.Task[None] | None = None
        self._is_reading = True
        self._is_upgrade_request = False
        self._header_bytes = self._body_bytes = self._pool_bytes = 0
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._chunks: list[bytes] = []
        self._active_source: ActiveSource

    def abort_connection(self) -> None:
        self._limiter.connections.discard(self)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._limiter.add_connection(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._limiter.connections.discard(self)
        if not self.pending_request:
            self._free_body()

    def eof_received(self) -> bool:
        self._is_reading = False
        return self.pending_request is not None  # Keep the transport open to send the response.

    def pause_writing(self) -> None:
        self.abort_connection()  # The client sends requests without reading the responses.

    def data_received(self, data: bytes) -> None:
        if not self._is_reading:
            return
        self._header_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._parse_without_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            if self._is_reading:
                self._is_reading = False
                if not self.pending_request:
                    self._send_response(HttpResponse.BAD_REQUEST)
        if self._is_reading and self._header_bytes > MAX_HEADER_BYTES:
            self.abort_connection()

    def on_message_begin(self) -> None:
        if self.pending_request:
            self._is_reading = False
            raise _StopParsingError
        self.deadline = self._loop.time() + self._request_timeout_seconds
        self._target = b""
        self._headers = []

    def on_url(self, url_chunk: bytes) -> None:
        self._target += url_chunk

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        route = self._webhook_handler.route_request(self._parser.get_method(), self._target)
        if isinstance(route, HttpResponse):
            self._reject_request(route)
        self._active_source = route
        if self._parser.should_upgrade():
            self._is_upgrade_request = True
            return
        headers = dict(self._headers)
        if (content_length := int(headers.get(b"content-length", 0))) > MAX_BODY_BYTES:
            self._reject_request(HttpResponse.CONTENT_TOO_LARGE)
        if content_length > _RESERVED_BODY_BYTES + max(self._limiter.available_bytes, 0):
            self._reject_request(HttpResponse.SERVICE_UNAVAILABLE)
        if b"expect" in headers:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        self._header_bytes = 0
        self._chunks.append(chunk)
        self._body_bytes += len(chunk) + _CHUNK_OVERHEAD_BYTES
        if (required_pool_bytes := self._body_bytes - _RESERVED_BODY_BYTES) > 0:
            self._limiter.available_bytes -= required_pool_bytes - self._pool_bytes
            self._pool_bytes = required_pool_bytes
            if self._body_bytes - _CHUNK_OVERHEAD_BYTES * len(self._chunks) > MAX_BODY_BYTES:
                self._reject_request(HttpResponse.CONTENT_TOO_LARGE)
            if self._limiter.available_bytes < 0:
                self._reject_request(HttpResponse.SERVICE_UNAVAILABLE)

    def on_message_complete(self) -> None:
        if self._is_upgrade_request:
            return
        self._header_bytes = 0
        self.deadline = math.inf
        body = b"".join(self._chunks)
        self._chunks = []
        coroutine = self._handle_request(body, keep_alive=self._parser.should_keep_alive())
        # Bypass TaskSet, whose overhead would slow every delivery. `_handle_request` logs its exceptions.
        # Not eager: reading all ready sockets before any task runs keeps each stage in the CPU's caches.
        self.pending_request = asyncio.Task(coroutine, loop=self._loop)

    def _parse_without_upgrade(self, remaining_data: bytes) -> None:
        """Parse the request again without its Upgrade header, which makes httptools skip the body."""
        lines = [b"POST %b HTTP/%b" % (self._target, self._parser.get_http_version().encode())]
        lines += [b"%b:%b" % header for header in self._headers if header[0] != b"upgrade"]
        self._parser = httptools.HttpRequestParser(self)
        self._is_upgrade_request = False
        self._header_bytes = 0
        self.data_received(b"\r\n".join([*lines, b"", remaining_data]))

    async def _handle_request(self, body: bytes, *, keep_alive: bool) -> None:
        try:
            response = await self._webhook_handler.handle_delivery(self._active_source, self._headers, body)
        except Exception:
            log.exception("Failed to handle a delivery to source %s", self._active_source.source.name)
            response = HttpResponse.SERVICE_UNAVAILABLE
        self.pending_request = None
        self._is_reading &= keep_alive
        self._send_response(response)

    def _reject_request(self, response: HttpResponse) -> NoReturn:
        self._is_reading = False
        self._send_response(response)
        raise _StopParsingError

    def _send_response(self, response: HttpResponse) -> None:
        self._free_body()
        if self._transport.is_closing():
            return
        if self._is_reading:
            self._transport.write(response.encoded_keep_alive)
            self.deadline = self._loop.time() + _KEEP_ALIVE_SECONDS
        else:
            # Half-close: a full close with unread body data sends a TCP RST, which discards the response.
            self._transport.write(response.encoded_close)
            self._transport.write_eof()
            self.deadline = self._loop.time() + self._request_timeout_seconds

    def _free_body(self) -> None:
        self._limiter.available_bytes += self._pool_bytes
        self._chunks = []
        self._body_bytes = self._pool_bytes = 0
