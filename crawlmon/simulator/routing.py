"""Requests, responses, routing and rate limiting for a simulated REST API."""

import math
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from crawlmon.simulator.faults import FaultConfig
from crawlmon.simulator.http import JSON_HEADERS, Json, encode_json

type Handler = Callable[..., Awaitable[Response]]
"""Receives the request, then the path segment that matches each {} in the route."""

HeaderName = Annotated[str, msgspec.Meta(pattern=r"^[\w-]+\Z")]
HeaderValue = Annotated[str, msgspec.Meta(pattern=r"^[^\r\n]*\Z")]
WebUrl = Annotated[str, msgspec.Meta(pattern=r"^https?://([\w.:@-]+|\[::1\](:\d+)?)([/?#]\S*)?\Z")]


class InvalidRequestError(Exception):
    """The request body or query string failed the provider's validation."""


@dataclass
class Request:
    """One API request. Header names are lowercase. `status` is None until the response is sent."""

    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    received_at: float = field(default_factory=time.time)
    status: int | None = None
    document_count: int = 0
    """The number of documents in the response."""
    has_endless_paging: bool = field(default=False, repr=False)
    """Whether the "endless_paging" fault applies to this request."""

    def get_row_offsets(self, start_offset: int, limit: int, row_count: int) -> list[int]:
        """Return up to `limit` offsets from `start_offset`. With endless paging they wrap at `row_count`."""
        if self.has_endless_paging and row_count:
            return [offset % row_count for offset in range(start_offset, start_offset + min(limit, 1000))]
        return list(range(start_offset, min(start_offset + limit, row_count)))

    def parse_json(self) -> Any:
        return self.parse_body(object)

    def parse_body[T](self, body_type: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=body_type)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidRequestError(str(error)) from error

    def parse_int_parameter(
        self, name: str, default: int, minimum: int = 0, maximum: float = math.inf
    ) -> int:
        text = self.query.get(name, str(default))
        if not re.fullmatch(r"[0-9]{1,18}", text) or not minimum <= int(text) <= maximum:
            raise InvalidRequestError(f"{name} must be an integer from {minimum} to {maximum}, not {text!r}")
        return int(text)


class Response(Exception):  # noqa: N818
    """An HTTP response. A handler returns it, or any function that the handler calls raises it."""

    def __init__(
        self, body: Json | list[Json] | bytes, status: int = 200, headers: dict[str, str] | None = None
    ) -> None:
        self.body = body if isinstance(body, bytes) else encode_json(body)
        self.status = status
        self.headers = JSON_HEADERS | (headers or {})


def validate_patterns(*patterns: str) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.PatternError as error:
            raise InvalidRequestError(f"{pattern!r} is not a regular expression: {error}") from error


def find_route(routes: dict[str, Handler], request: Request) -> tuple[Handler, tuple[str, ...]] | None:
    """Return the first matching handler and its path arguments. `routes` has keys like "GET /v2/crawl/{}"."""
    for route, handler in routes.items():
        if match := re.fullmatch(route.replace("{}", "([^/]+)"), f"{request.method} {request.path}"):
            return handler, match.groups()
    return None


class RateLimiter:
    """Counts requests per bucket in fixed windows. A window starts with its first request."""

    def __init__(self) -> None:
        self._windows: dict[str, tuple[float, int]] = {}

    def register_request(self, bucket: str, faults: FaultConfig) -> int:
        """Count a request. Return 0 if it is within `faults.rate_limit`, else the retry delay in seconds."""
        if faults.rate_limit is None:
            return 0
        now = time.monotonic()
        window_start, request_count = self._windows.get(bucket, (-math.inf, 0))
        if now >= window_start + faults.rate_window_seconds:
            window_start = now
            request_count = 0
        self._windows[bucket] = window_start, request_count + 1
        if request_count < faults.rate_limit:
            return 0
        return math.ceil(window_start + faults.rate_window_seconds - now)
