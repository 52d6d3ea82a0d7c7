"""HTTP/1.1 and JSON encoding and parsing for the simulator.

Uses raw asyncio streams, because faults must violate the protocol and benchmarks need a faster peer than
the code under test.
"""

import asyncio
import hmac
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import httptools
import msgspec

type Json = dict[str, Any]
type SignedRequest = tuple[dict[str, str], bytes]
"""A delivery's headers and body."""

JSON_HEADERS = {"Content-Type": "application/json"}
TRANSPORT_ERRORS = (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade)


def encode_json(value: object, *, sort_keys: bool = False) -> bytes:
    """Encode `value` as compact UTF-8 JSON. Lone surrogates are escaped, as in `JSON.stringify`."""
    try:
        return msgspec.json.encode(value, order="sorted" if sort_keys else None)
    except UnicodeEncodeError:
        text = json.dumps(
            value,
            ensure_ascii=False,
            separators=(",", ":"),
            sort_keys=sort_keys,
            default=lambda raw: json.loads(bytes(raw)),
        )
        return text.encode(errors="backslashreplace")


def omit_none(**fields: object) -> Json:
    """Return `fields` without the entries whose value is None."""
    return {name: value for name, value in fields.items() if value is not None}


def format_iso_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def compute_hmac_hex(secret: str, message: bytes) -> str:
    return hmac.digest(secret.encode(), message, "sha256").hex()


def build_timestamped_signature(secret: str, body: bytes, now: float) -> str:
    """Return the signature header value that Sila and Sichta use: `t=<seconds>,v1=<HMAC>`."""
    return f"t={int(now)},v1={compute_hmac_hex(secret, b'%d.%b' % (now, body))}"


def encode_http_head(first_line: str, headers: Mapping[str, object]) -> bytes:
    return "\r\n".join(
        [first_line, *(f"{name}: {value}" for name, value in headers.items()), "\r\n"]
    ).encode()


@dataclass
class HttpMessage:
    """A request or response, populated by httptools callbacks. Header names are lowercase."""

    method: str = ""
    target: str = ""
    status: int = 0
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)
    is_complete: bool = False
    keep_alive: bool = False

    def __post_init__(self) -> None:
        self._parser: Any = None

    async def read_from_stream(self, reader: asyncio.StreamReader, parser_type: type) -> None:
        """Parse one message from `reader`. Raises one of `TRANSPORT_ERRORS` if it is missing or malformed."""
        self._parser = parser_type(self)
        while not self.is_complete and (data := await reader.read(2**16)):
            self._parser.feed_data(data)
        # A response without Content-Length ends when the connection closes.
        if not self.is_complete and not self.status:
            raise ConnectionResetError("the connection closed before the HTTP message was complete")

    def on_url(self, chunk: bytes) -> None:
        self.target += chunk.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        if self.target:
            self.method = self._parser.get_method().decode()
        else:
            self.status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        self.is_complete = True
        self.keep_alive = self._parser.should_keep_alive()
