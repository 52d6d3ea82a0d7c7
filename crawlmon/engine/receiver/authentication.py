"""Authenticates deliveries, whose signature may cover either the gzip body or the decompressed one."""

import asyncio
from functools import partial

from crawlmon.engine.source_registry import ActiveSource
from crawlmon.model import Delivery
from crawlmon.providers.signatures import VerificationError
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.compression import GZIP_ERRORS, GZIP_MAGIC, decompress_gzip_prefix

MAX_BODY_BYTES = 64 << 20


class InvalidGzipError(VerificationError):
    pass


class BodyTooLargeError(VerificationError):
    pass


async def authenticate_delivery(
    active_source: ActiveSource, delivery: Delivery, decompression_lock: asyncio.Lock
) -> Delivery:
    """Return `delivery` with its body decompressed, or raise VerificationError.

    `decompression_lock` limits the memory of unauthenticated senders to one decompressed body.
    """
    # A proxy may decompress the body and keep the header.
    if "content-encoding" not in delivery.headers or not delivery.body.startswith(GZIP_MAGIC):
        active_source.authenticate_delivery(delivery)
        return delivery
    async with decompression_lock:
        result = await run_in_thread(partial(_authenticate_gzip_delivery, active_source, delivery))
    if isinstance(result, VerificationError):
        raise result
    return result


def _authenticate_gzip_delivery(
    active_source: ActiveSource, delivery: Delivery
) -> Delivery | VerificationError:
    """Returns the error instead of raising it, because a traceback would retain the decompressed body."""
    try:
        body = decompress_gzip_prefix(delivery.body, MAX_BODY_BYTES + 1)
    except GZIP_ERRORS:
        return InvalidGzipError("The gzip body is truncated or corrupt.")
    if len(body) > MAX_BODY_BYTES:
        return BodyTooLargeError(f"The decompressed body is larger than {MAX_BODY_BYTES >> 20} MiB.")
    decompressed_delivery = Delivery(delivery.headers, body, delivery.received_at)
    for signed_delivery in (delivery, decompressed_delivery):
        try:
            active_source.authenticate_delivery(signed_delivery)
        except VerificationError as error:
            last_error = type(error)(str(error))
        else:
            return decompressed_delivery
    return last_error
