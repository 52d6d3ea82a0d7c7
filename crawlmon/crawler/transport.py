"""Sends one HTTP request, with limits on its time, size and destination address."""

import os
import socket
import ssl
import sys
from collections.abc import Container, Mapping
from importlib.metadata import version

import aiohttp
from msgspec import Struct
from yarl import URL

from crawlmon.crawler.outcomes import FailureCode, SkipCode, UrlError
from crawlmon.model import ProviderError
from crawlmon.net.address_guard import Network, PrivateAddressError
from crawlmon.net.http_client import get_ssl_context
from crawlmon.utils.compression import GZIP_ERRORS, decompress_gzip_prefix
from crawlmon.utils.formatting import format_size

ROBOTS_TOKEN = "crawlmon"
USER_AGENT = f"{ROBOTS_TOKEN}/{version('crawlmon')}"
REDIRECT_STATUS_CODES = (301, 302, 303, 307, 308)

_CONNECT_TIMEOUT_SECONDS = 10
_MAX_HEADER_BYTES = 64 << 10  # Content-Security-Policy headers exceed aiohttp's default of 8 KB.
_DEFAULT_HEADERS = {
    "User-Agent": USER_AGENT,
    "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
    "Accept-Encoding": "gzip",
}


class Request(Struct, frozen=True, kw_only=True):
    url: str
    max_bytes: int
    method: str = "GET"
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    media_types: Container[str] | None = None  # The body of any other media type is not downloaded.
    referrer_urls: tuple[str, ...] = ()  # The URLs that led to this one. They decide private access.
    page_url: str = ""  # The page whose script or markup made this request, if it is a subresource.
    is_anonymous: bool = False  # The user's headers are not sent, even to their origin.


class Response(Struct, kw_only=True):
    url: str
    status_code: int
    headers: Mapping[str, str]  # Case-insensitive.
    media_type: str
    charset: str
    body: bytes = b""
    redirects: list[tuple[str, int]] = []  # The URL and status code of each preceding response.
    redirect_fragment: str = ""  # Of the last Location that has one. It replaces the fragment of a link.
    cookies: dict[str, str] = {}  # Only of a redirect.


class Transport:
    def __init__(self, network: Network, timeout_seconds: float) -> None:
        self._network = network
        self._resolver = network.resolver or aiohttp.ThreadedResolver()
        self._timeout_seconds = timeout_seconds
        # Separate connection pools, so that a guarded request never reuses an unguarded connection.
        self._sessions: dict[tuple[bool, bool], aiohttp.ClientSession] = {}
        self._proxies: dict[tuple[str, str], str | None] = {}

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    async def send_request(self, request: Request, *, allow_private_address: bool) -> Response:
        """Follows no redirect. Raises UrlError."""
        url = URL(request.url, encoded=True)
        try:
            proxy = self._get_proxy(url)
            if proxy and not allow_private_address:
                await self._check_proxied_host(url)
            session = self._get_session(not (allow_private_address or proxy), url.scheme == "https")
            async with session.request(
                request.method,
                url,
                headers=request.headers,
                data=request.body,
                proxy=proxy,
                allow_redirects=False,
            ) as response:
                return await _read_response(request, response)
        except PrivateAddressError as error:
            message = (
                f"{url.host} has the private address {error}. To crawl a site on a private network, "
                "start from its URL and set the option allow_private_addresses."
            )
            raise UrlError(FailureCode.PRIVATE_ADDRESS, message) from error
        except ProviderError as error:  # From `get_ssl_context`.
            raise UrlError(FailureCode.TLS_ERROR, str(error)) from error
        except aiohttp.ClientSSLError as error:
            cause = getattr(error.__cause__, "verify_message", None) or error.__cause__
            raise UrlError(FailureCode.TLS_ERROR, f"TLS with {url.host} failed: {cause}") from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            message = f"Cannot connect to {url.authority}: {_describe_connection_error(error)}."
            raise UrlError(FailureCode.CONNECTION_FAILED, message) from error
        except TimeoutError as error:
            message = f"The response did not complete within {self._timeout_seconds:g} s."
            raise UrlError(FailureCode.TIMEOUT, message) from error
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            # The text of these errors can contain request headers or the proxy's password.
            message = f"The response is incomplete or is not valid HTTP ({type(error).__name__})."
            raise UrlError(FailureCode.INVALID_RESPONSE, message) from error

    def _get_proxy(self, url: URL) -> str | None:
        origin = (url.scheme, url.raw_authority)
        if origin not in self._proxies:
            self._proxies[origin] = self._network.find_proxy(str(url))
        return self._proxies[origin]

    async def _check_proxied_host(self, url: URL) -> None:
        """The proxy resolves the host itself, so the local answer is the only one that can be checked."""
        try:
            answers = await self._resolver.resolve(url.raw_host or "", family=socket.AF_UNSPEC)
        except OSError as error:
            if self._network.allow_unresolved_proxied_host:
                return
            message = f"Cannot connect to {url.authority}: the host name does not resolve."
            raise UrlError(FailureCode.CONNECTION_FAILED, message) from error
        for answer in answers:
            self._network.check_address(answer["host"])

    def _get_session(self, is_guarded: bool, uses_tls: bool) -> aiohttp.ClientSession:
        if (is_guarded, uses_tls) not in self._sessions:
            ssl_context: ssl.SSLContext | bool = get_ssl_context() if uses_tls else True
            self._sessions[is_guarded, uses_tls] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    resolver=self._resolver,
                    socket_factory=self._network.create_public_socket if is_guarded else None,
                    ssl=ssl_context,
                ),
                headers=_DEFAULT_HEADERS,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(self._timeout_seconds, sock_connect=_CONNECT_TIMEOUT_SECONDS),
                auto_decompress=False,  # aiohttp accepts a truncated gzip stream as complete.
                max_field_size=_MAX_HEADER_BYTES,
            )
        return self._sessions[is_guarded, uses_tls]


def _describe_connection_error(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name does not resolve"
    if isinstance(error, aiohttp.ClientProxyConnectionError):
        return "the proxy is unreachable"
    if isinstance(error, aiohttp.ClientConnectorError) and error.errno:
        # Windows maps most socket errors to EINVAL, and on Unix asyncio's message omits the cause.
        cause = error.strerror if sys.platform == "win32" else None
        return (cause or os.strerror(error.errno)).lower().rstrip(".")
    return "the host does not respond"


async def _read_response(request: Request, source: aiohttp.ClientResponse) -> Response:
    response = Response(
        url=request.url,
        status_code=source.status,
        headers=source.headers,
        media_type=source.headers.get("Content-Type", "").partition(";")[0].strip().lower(),
        charset=source.charset or "",
    )
    is_redirect = source.status in REDIRECT_STATUS_CODES and "Location" in source.headers
    if is_redirect:
        response.cookies = {name: cookie.coded_value for name, cookie in source.cookies.items()}
    if is_redirect or (request.media_types is not None and response.media_type not in request.media_types):
        return response
    _check_size(source.content_length or 0, request.max_bytes)
    body = bytearray()
    async for chunk in source.content.iter_any():
        body += chunk
        _check_size(len(body), request.max_bytes)
    response.body = bytes(body)
    encoding = source.headers.get("Content-Encoding", "").lower()
    if encoding in ("gzip", "x-gzip"):
        response.body = decompress_gzip(response.body, request.max_bytes)
    elif body and encoding in ("br", "deflate", "zstd"):
        raise UrlError(FailureCode.INVALID_RESPONSE, f"The server used the unrequested encoding {encoding}.")
    return response


def decompress_gzip(body: bytes, max_bytes: int) -> bytes:
    """Raises UrlError, having allocated little more than `max_bytes`."""
    try:
        decompressed = decompress_gzip_prefix(body, max_bytes + 1)
    except GZIP_ERRORS as error:
        raise UrlError(FailureCode.INVALID_RESPONSE, "The gzip data is truncated or corrupt.") from error
    _check_size(len(decompressed), max_bytes)
    return decompressed


def _check_size(byte_count: int, max_bytes: int) -> None:
    if byte_count > max_bytes:
        raise UrlError(SkipCode.TOO_LARGE, f"The response is larger than {format_size(max_bytes)}.")
