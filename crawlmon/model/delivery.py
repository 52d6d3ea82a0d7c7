"""A webhook request as received (`Delivery`) and as parsed by its provider (`WebhookEvent`)."""

import hashlib
import re
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct

from crawlmon.model.updates import JobKind, Update


class DeliveryStatus(StrEnum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    REJECTED = "refused"
    UNREADABLE = "unreadable"


class Delivery(Struct):
    headers: dict[str, str]  # Names are lowercase. Credential values are replaced by their digests.
    body: bytes
    received_at: float

    @classmethod
    def from_request(cls, headers: Iterable[tuple[bytes, bytes]], body: bytes, now: float) -> Delivery:
        """Build a delivery with credential headers hashed, so that they cannot be stored or displayed."""
        sanitized_headers = {}
        for raw_name, value in headers:
            name, is_credential = _classify_header(raw_name)
            sanitized_headers[name] = hash_secret(value) if is_credential else value.decode("latin-1")
        return cls(sanitized_headers, body, now)


class WebhookEvent(Struct):
    """The parsed content of a verified delivery."""

    type: str
    key: str = ""  # Deduplication key. If empty, only a byte-identical body is a duplicate.
    job_id: str = ""  # Empty for a test delivery.
    kind: JobKind = JobKind.CRAWL
    updates: list[Update] = []


def hash_secret(secret: bytes) -> str:
    return "digest:" + hashlib.sha256(secret).hexdigest()


@lru_cache(maxsize=256)
def _classify_header(raw_name: bytes) -> tuple[str, bool]:
    name = raw_name.decode("latin-1").lower()
    return name, bool(re.search("auth|cookie|credential|jwt|key|pass|secret|session|token", name))
