"""Lenient parsing of untrusted JSON: encoding repair and type coercion."""

import math
import re
from collections.abc import Buffer, Callable
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import DecodeError, Raw

_MAX_COUNT = 2**53
_ESCAPED_BACKSLASH_OR_SURROGATE = rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)"

# Raised by `parse_with_repair` for input that it cannot repair. Decoding errors subclass ValueError.
JSON_ERRORS = (ValueError, RecursionError)


def parse_with_repair[T](parse: Callable[[bytes], T], raw: bytes) -> T:
    """Parse `raw`, replacing lone surrogates and invalid UTF-8 on failure. Byte offsets are preserved."""
    try:
        return parse(raw)
    except DecodeError, UnicodeDecodeError:
        valid_utf8 = raw.decode(errors="surrogateescape").encode(errors="replace")
        repaired = re.sub(
            _ESCAPED_BACKSLASH_OR_SURROGATE, lambda match: rb"\ufffd" if match[1] else match[0], valid_utf8
        )
        if repaired == raw:
            raise
        return parse(repaired)


def find_span(raw_value: Raw, buffer: bytes, search_from: int = 0) -> tuple[int, int]:
    """Return the start and end offsets in `buffer` of `raw_value`, which was decoded from it."""
    # Search for a prefix first: searching for a long value takes longer than parsing it.
    prefix = memoryview(raw_value)[:48]
    start = buffer.index(prefix, search_from)
    if not buffer.startswith(raw_value, start):
        start = buffer.index(raw_value, start)
    return start, start + len(raw_value)


def coerce_str(value: object) -> str:
    """Return `value` if it is a string, the first non-empty string if it is a list, and "" otherwise.

    Repeated meta tags produce such lists.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return next((item for item in value if isinstance(item, str) and item), "")
    return ""


def coerce_id(value: object) -> str:
    return str(value) if type(value) is int else coerce_str(value)


def coerce_count(value: object) -> int | None:
    """Convert a number or a digit string to a non-negative int, or return None.

    Firecrawl sends -1 for "unknown", which gives None.
    """
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 16:
        return int(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < _MAX_COUNT:
        return math.floor(value)
    return None


def parse_timestamp(value: object) -> float | None:
    """Convert an ISO 8601 string (UTC by default) to a Unix timestamp. Return None if it is invalid."""
    try:
        parsed = datetime.fromisoformat(coerce_str(value))
    except ValueError:
        return None
    timestamp = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
    return timestamp if 0 < timestamp < 2**33 else None


def decode_or_none[T](decode: Callable[[Buffer], T], raw: Buffer) -> T | None:
    try:
        return decode(raw)
    except JSON_ERRORS:
        with suppress(*JSON_ERRORS):
            return parse_with_repair(decode, bytes(raw))
    return None
