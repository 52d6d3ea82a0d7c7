"""The receiver's routes: `/hooks/NAME` for deliveries, and `/probe/NONCE`, which exposes no data."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from http import HTTPStatus

from crawlmon.engine.receiver.authentication import BodyTooLargeError, InvalidGzipError, authenticate_delivery
from crawlmon.engine.receiver.ingest import ingest_delivery
from crawlmon.engine.source_registry import ActiveSource, SourceRegistry
from crawlmon.model import Delivery
from crawlmon.providers.signatures import SecretUnavailableError, VerificationError
from crawlmon.store.errors import USER_FACING_ERRORS, StoreError
from crawlmon.store.group_commit import GroupCommitWriter


class HttpResponse(Enum):
    STORED = 200, "Stored."
    PROBE_OK = 200, "OK."
    BAD_REQUEST = 400, "Malformed or unsupported HTTP/1.1 request."
    UNAUTHORIZED = 401, "The signature or token is missing, invalid or expired."
    NOT_FOUND = 404, "Not found."
    METHOD_NOT_ALLOWED = 405, "Only POST is allowed."
    CONTENT_TOO_LARGE = 413, "The body is larger than 64 MiB."
    SERVICE_UNAVAILABLE = 503, "Not stored. Retry later."

    def __init__(self, status_code: int, body: str) -> None:
        header_block = (
            f"HTTP/1.1 {status_code} {HTTPStatus(status_code).phrase}\r\nContent-Type: text/plain\r\n"
        )
        header_block += f"Content-Length: {len(body)}\r\n"
        if status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            header_block += "Allow: POST\r\n"
        self.encoded_keep_alive = f"{header_block}\r\n{body}".encode()
        self.encoded_close = f"{header_block}Connection: close\r\n\r\n{body}".encode()


class WebhookHandler:
    def __init__(self, sources: SourceRegistry, writer: GroupCommitWriter) -> None:
        # `/probe/NONCE` returns 200 only while NONCE is a key, and sets its value to True.
        self.pending_probes: dict[str, bool] = {}
        self.last_verified_delivery: tuple[float, dict[str, str]] | None = None  # (received_at, headers)
        self._sources = sources
        self._writer = writer
        self._decompression_lock = asyncio.Lock()

    def route_request(self, method: bytes, target: bytes) -> ActiveSource | HttpResponse:
        """Return the source that `target` names, or a response if the request body is not needed."""
        route, _, name = target.decode("latin-1").partition("?")[0].strip("/").partition("/")
        if route == "probe" and name in self.pending_probes:
            self.pending_probes[name] = True
            return HttpResponse.PROBE_OK
        if route != "hooks":
            return HttpResponse.NOT_FOUND
        if method != b"POST":
            return HttpResponse.METHOD_NOT_ALLOWED
        try:
            return self._sources.find_source(name.lower()) or HttpResponse.NOT_FOUND
        except USER_FACING_ERRORS:
            return HttpResponse.SERVICE_UNAVAILABLE

    async def handle_delivery(
        self, active_source: ActiveSource, headers: Iterable[tuple[bytes, bytes]], body: bytes
    ) -> HttpResponse:
        """Verify and store a delivery. Returns STORED only after the commit."""
        delivery = Delivery.from_request(headers, body, time.time())
        try:
            try:
                if "content-encoding" in delivery.headers:
                    delivery = await authenticate_delivery(active_source, delivery, self._decompression_lock)
                else:  # Avoids the cost of a coroutine for most deliveries.
                    active_source.authenticate_delivery(delivery)
            except VerificationError:
                # The secret may have just changed, or its keyring read may be pending. Reload and retry.
                attempted_secrets = active_source.secrets if active_source.client else None
                active_source = (
                    await self._sources.load_current_source(active_source.source.name) or active_source
                )
                if active_source.secrets is attempted_secrets:
                    raise
                delivery = await authenticate_delivery(active_source, delivery, self._decompression_lock)
            await ingest_delivery(self._writer, active_source, delivery)
        except VerificationError as error:
            return await self._reject_delivery(active_source, delivery, error)
        except USER_FACING_ERRORS:
            return HttpResponse.SERVICE_UNAVAILABLE
        self.last_verified_delivery = (delivery.received_at, delivery.headers)
        return HttpResponse.STORED

    async def _reject_delivery(
        self, active_source: ActiveSource, delivery: Delivery, error: VerificationError
    ) -> HttpResponse:
        reason = str(error)
        with suppress(StoreError):
            await self._writer.submit_write(
                lambda transaction: transaction.store.rejected_deliveries.add(
                    active_source.source.name, delivery, reason
                )
            )
        if isinstance(error, SecretUnavailableError):
            return HttpResponse.SERVICE_UNAVAILABLE
        if isinstance(error, BodyTooLargeError):
            return HttpResponse.CONTENT_TOO_LARGE
        if isinstance(error, InvalidGzipError):
            return HttpResponse.BAD_REQUEST
        return HttpResponse.UNAUTHORIZED
