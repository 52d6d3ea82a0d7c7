"""The client for a source's API. It limits response time and size, and raises `ProviderError`."""

import re
import time
import zlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from crawlmon.model import PollErrorCode, ProviderError, Secrets, Source
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.formatting import format_size
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_count, coerce_str, parse_with_repair
from crawlmon.utils.redaction import redact_signed_urls
from crawlmon.utils.urls import get_origin

# Listing crawls loads their providers, so asyncio, ssl and httpx are imported only where they are used.
if TYPE_CHECKING:
    import httpx

MAX_RESPONSE_BYTES = 128 << 20
READ_TIMEOUT_SECONDS = 30
RESPONSE_TIMEOUT_SECONDS = 300
_MAX_CONCURRENT_REQUESTS = 3
_MAX_EXCERPT_BYTES = 16 << 10
_DEFAULT_RETRY_DELAY_SECONDS = 5.0
_MAX_RETRY_DELAY_SECONDS = 3600.0
_CREDENTIALS_PATTERN = re.compile(r"\b(api.?key|token|credentials?)\b|authenticat", re.IGNORECASE)


def quote_path_segment(segment: str) -> str:
    """Percent-encode an untrusted id as a single URL path segment."""
    return quote(segment, safe="")


class ApiResponse(msgspec.Struct, frozen=True):
    body: bytes
    headers: Mapping[str, str]  # Names are case-insensitive.


class ApiClient:
    """The API client shared by all crawls of a source.

    They share its concurrency limit, its rate limit and its cached authentication error. The API key is sent
    only to the origin of `base_url`. Redirects are not followed.
    """

    def __init__(
        self,
        source: Source,
        secrets: Secrets,
        default_base_url: str,
        *,
        read_timeout_seconds: float = READ_TIMEOUT_SECONDS,
    ) -> None:
        import asyncio

        self.source = source
        self.base_url = source.api_url or default_base_url
        self._rate_limit_wall_deadline = 0.0
        self._rate_limit_monotonic_deadline = 0.0
        self._secrets = secrets
        self._read_timeout_seconds = read_timeout_seconds
        self._auth_error: ProviderError | None = None
        self._retry_index = 0
        self._request_semaphore = asyncio.Semaphore(_MAX_CONCURRENT_REQUESTS)
        self._http_client: httpx.AsyncClient | None = None

    @property
    def has_key(self) -> bool:
        return bool(self._secrets.api_key)

    @property
    def rate_limited_until(self) -> float:
        """The wall-clock time at which the rate limit ends. It is in the past if there is none."""
        return time.time() + self._get_rate_limit_seconds()

    def _get_rate_limit_seconds(self) -> float:
        # The wall clock can be set back, and the monotonic clock can stop during system sleep.
        return min(
            self._rate_limit_wall_deadline - time.time(),
            self._rate_limit_monotonic_deadline - time.monotonic(),
        )

    async def aclose(self) -> None:
        if self._http_client:
            await self._http_client.aclose()

    def clear_auth_error(self) -> None:
        self._auth_error = None

    async def get_json[T](self, path: str, parse: Callable[[bytes], T]) -> tuple[bytes, T]:
        raw = (await self.send_request("GET", path)).body
        return raw, self.parse_response(raw, parse)

    def parse_response[T](self, raw: bytes, parse: Callable[[bytes], T]) -> T:
        """Return `parse(raw)`, or raise a `ProviderError` with an excerpt of `raw`.

        An invalid response must never be treated as an empty page list.
        """
        try:
            return parse_with_repair(parse, raw)
        except JSON_ERRORS as error:
            raise self.build_parse_error(f"The response could not be parsed: {error}", raw) from error

    def build_parse_error(self, message: str, raw: bytes) -> ProviderError:
        message = self._secrets.redact_text(message)[:300].rstrip(".") + "."
        return ProviderError(
            PollErrorCode.INVALID_RESPONSE,
            message,
            response_excerpt=self._build_excerpt(raw),
            may_have_succeeded=True,
        )

    async def send_request(
        self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None
    ) -> ApiResponse:
        """Send an authenticated request.

        `path` is either appended to `base_url`, or an absolute URL with the same origin.
        """
        api_key = self._secrets.api_key
        # A self-hosted server may not require an API key; the hosted service always does.
        if not api_key and not self.source.api_url:
            raise ProviderError(PollErrorCode.MISSING_API_KEY, f"Source {self.source.name!r} has no API key.")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ProviderError(
                PollErrorCode.INVALID_API_KEY,
                f"The API key of source {self.source.name!r} contains non-ASCII or control characters.",
            )
        headers = dict(headers or {})
        if api_key:
            headers["Authorization"] = f"Bearer {api_key}"
        url = self.base_url + path if path[0] == "/" else path
        try:
            return await self._execute_request(method, url, headers, body)
        except ProviderError as error:
            if error.status_code == 401:
                self._auth_error = error
            raise

    async def download_signed_url(self, url: str) -> bytes:
        """Download a signed URL without sending the API key."""
        return (await self._execute_request("GET", url, {}, None)).body

    async def _execute_request(
        self, method: str, url: str, headers: dict[str, str], body: object
    ) -> ApiResponse:
        import asyncio
        import ssl

        import httpx

        from crawlmon.net.http_client import create_http_client

        origin = get_origin(self.base_url)
        if get_origin(url) != origin:
            raise ProviderError(
                PollErrorCode.MISSING_API_URL,
                f"The URL has origin {get_origin(url)}, but this source allows only {origin}.",
            )
        self._http_client = self._http_client or create_http_client(origin, self._read_timeout_seconds)
        async with self._request_semaphore:
            if self._auth_error:
                raise self._auth_error.with_traceback(None)
            if self._get_rate_limit_seconds() > 0:
                raise ProviderError(
                    PollErrorCode.RATE_LIMIT, "The rate limit has been reached.", is_transient=True
                )
            try:
                async with (
                    asyncio.timeout(RESPONSE_TIMEOUT_SECONDS),
                    self._http_client.stream(method, url, headers=headers, json=body) as response,
                ):
                    raw = await self._read_body(response)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.InvalidURL) as error:
                message = (
                    f"{origin} cannot be reached ({self._secrets.redact_text(str(error)) or 'no response'})."
                )
                raise ProviderError(PollErrorCode.PROVIDER_DOWN, message, is_transient=True) from None
            except TimeoutError, httpx.TimeoutException:
                message = f"The request to {origin} timed out."
                raise ProviderError(PollErrorCode.PROVIDER_DOWN, message, may_have_succeeded=True) from None
            except httpx.RequestError, ssl.SSLError, zlib.error:
                # httpx does not wrap an SSLError that is raised during a read.
                message = f"The response from {origin} was truncated or corrupt."
                raise ProviderError(
                    PollErrorCode.PROVIDER_DOWN, message, is_transient=True, may_have_succeeded=True
                ) from None
        if not response.is_success:
            raise self._build_status_error(response, raw)
        self._retry_index = 0
        return ApiResponse(raw, response.headers)

    async def _read_body(self, response: httpx.Response) -> bytes:
        chunks = []
        byte_count = 0
        # Decompress here: httpx would inflate each chunk with no size limit, through any number of encodings.
        encoding = response.headers.get("content-encoding", "").lower()
        decompressor = zlib.decompressobj(zlib.MAX_WBITS | 16)
        if encoding not in ("", "identity", "gzip"):
            raise self.build_parse_error(
                f"The response has the unsupported Content-Encoding {encoding!r}", b""
            )
        async for chunk in response.aiter_raw():
            if encoding == "gzip":
                chunk = decompressor.decompress(chunk, MAX_RESPONSE_BYTES + 1 - byte_count)
            chunks.append(chunk)
            byte_count += len(chunk)
            if byte_count > MAX_RESPONSE_BYTES:
                raise self.build_parse_error(
                    f"The response is larger than {format_size(MAX_RESPONSE_BYTES)}", chunks[0]
                )
        return b"".join(chunks)

    def _build_status_error(self, response: httpx.Response, raw: bytes) -> ProviderError:
        status_code = response.status_code
        request = response.request
        error_body = _decode_error_body(raw)
        server_message = self._secrets.redact_text(_extract_error_message(error_body))[:300].rstrip(".")
        is_route_missing = status_code == 404 and _is_default_not_found_page(raw, error_body)
        is_key_denied = status_code == 401 or (
            status_code == 403 and bool(_CREDENTIALS_PATTERN.search(server_message))
        )
        if status_code == 429:
            self._apply_rate_limit(response.headers, error_body)
            error_code = PollErrorCode.RATE_LIMIT
            message = "The rate limit has been reached"
        elif is_key_denied and not self.has_key:
            error_code = PollErrorCode.MISSING_API_KEY
            message = f"The server requires an API key, but source {self.source.name!r} has none"
        elif is_key_denied:
            error_code = PollErrorCode.INVALID_API_KEY
            message = "The API key was rejected"
        elif status_code == 403 and error_body and request.method == "GET":
            # The job belongs to another account. A 403 without a JSON body comes from a firewall, and a 403
            # for a POST concerns its content, such as a blocklisted site: neither is a fault of the key.
            error_code = PollErrorCode.INVALID_API_KEY if self.has_key else PollErrorCode.MISSING_API_KEY
            message = "The provider denies this account access to the resource"
        elif is_route_missing:
            error_code = PollErrorCode.NOT_FOUND
            message = (
                f"The server at {get_origin(self.base_url)} has no route "
                f"{self._secrets.redact_text(request.url.path)[:200]}; "
                "check the source's API URL, and that the server supports this API version"
            )
        elif status_code in (404, 410):
            error_code = PollErrorCode.NOT_FOUND
            message = "The resource was not found"
        elif status_code == 408 or status_code >= 500:
            error_code = PollErrorCode.PROVIDER_DOWN
            message = "The provider is unavailable"
        elif response.is_redirect:
            redirect_target = get_origin(response.headers.get("location", "")) or "another path"
            error_code = PollErrorCode.INVALID_RESPONSE
            message = f"The server redirects to {redirect_target}; check the API URL"
        else:
            error_code = PollErrorCode.INVALID_RESPONSE
            message = "The request was rejected"
        detail = f"HTTP {status_code}: {server_message}" if server_message else f"HTTP {status_code}"
        return ProviderError(
            error_code,
            f"{message} ({detail}).",
            response_excerpt=self._build_excerpt(raw) if error_code is PollErrorCode.INVALID_RESPONSE else "",
            status_code=status_code,
            server_message=server_message,
            is_route_missing=is_route_missing,
            is_transient=error_code in (PollErrorCode.RATE_LIMIT, PollErrorCode.PROVIDER_DOWN),
            may_have_succeeded=error_code is PollErrorCode.PROVIDER_DOWN,
        )

    def _apply_rate_limit(self, headers: Mapping[str, str], error_body: dict[str, Any]) -> None:
        """Extend `rate_limited_until` by the server's delay, or by exponential backoff if it sent none."""
        from crawlmon.net.http_client import parse_retry_after

        delay_match = re.search(r"retry after (\d+) ?s", _extract_error_message(error_body), re.IGNORECASE)
        candidate_delays = (
            parse_retry_after(headers.get("retry-after", ""), headers.get("date", "")),
            coerce_count(error_body.get("retry_after_seconds")),
            coerce_count(delay_match and delay_match[1]),
        )
        delay_seconds = next((delay for delay in candidate_delays if delay is not None), None)
        if delay_seconds is None:
            delay_seconds = compute_backoff_seconds(self._retry_index, _DEFAULT_RETRY_DELAY_SECONDS, 60)
            self._retry_index += 1
        delay_seconds = max(self._get_rate_limit_seconds(), min(delay_seconds, _MAX_RETRY_DELAY_SECONDS))
        self._rate_limit_wall_deadline = time.time() + delay_seconds
        self._rate_limit_monotonic_deadline = time.monotonic() + delay_seconds

    def _build_excerpt(self, raw: bytes) -> str:
        # Redact before the final truncation, which could otherwise split a secret and leave part of it.
        prefix = redact_signed_urls(raw[: 2 * _MAX_EXCERPT_BYTES]).decode(errors="replace")
        return self._secrets.redact_text(prefix)[:_MAX_EXCERPT_BYTES]


def _is_default_not_found_page(raw: bytes, error_body: dict[str, Any]) -> bool:
    """Return whether a 404 body is the default of a web server, of Express or NestJS, or of FastAPI."""
    if not error_body:
        return bool(raw.strip())
    return error_body == {"detail": "Not Found"} or bool(re.search(rb'"Cannot [A-Z]+ /', raw))


def _decode_error_body(raw: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(raw, type=dict[str, Any])
    except JSON_ERRORS:
        return {}


def _extract_error_message(error_body: dict[str, Any]) -> str:
    message = error_body.get("error") or error_body.get("detail") or error_body.get("message")
    if isinstance(message, dict):
        message = message.get("message") or message.get("error")
    details = error_body.get("details") or error_body.get("errors") or message
    detail_message = ""
    if isinstance(details, list) and details and isinstance(details[0], dict):
        detail_message = coerce_str(details[0].get("message") or details[0].get("msg"))
    return ": ".join(filter(None, (coerce_str(message), detail_message)))
