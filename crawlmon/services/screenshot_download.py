"""Downloads one screenshot. Its URL is untrusted, so no credentials are sent and hosts are restricted."""

import base64
import re
from collections import Counter
from dataclasses import replace
from urllib.parse import urljoin

from yarl import URL

from crawlmon.crawler.outcomes import FailureCode, UrlError
from crawlmon.crawler.transport import REDIRECT_STATUS_CODES, Request, Response, Transport
from crawlmon.net.address_guard import Network
from crawlmon.utils.formatting import format_size
from crawlmon.utils.redaction import REDACTED_QUERY
from crawlmon.utils.urls import get_origin

MAX_SCREENSHOT_BYTES = 20_000_000
_TIMEOUT_SECONDS = 60
_MAX_REDIRECTS = 5
# After this many consecutive connection failures or timeouts, requests to an origin fail without being sent.
_MAX_ORIGIN_FAILURES = 8
_UNREACHABLE_CODES = (FailureCode.CONNECTION_FAILED, FailureCode.TIMEOUT)
_RETRYABLE_CODES = (*_UNREACHABLE_CODES, FailureCode.INVALID_RESPONSE, FailureCode.TLS_ERROR)
_RETRYABLE_STATUS_CODES = (408, 429, *range(500, 600))
# Raster formats only: SVG can contain scripts.
_SIGNATURE_PATTERN = re.compile(
    rb"(?s)(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpg>\xff\xd8\xff)|(?P<webp>RIFF....WEBP)"
)


class ScreenshotError(Exception):
    """The message never contains the URL's path or query, which may be signed."""

    def __init__(self, message: str, *, is_retryable: bool = False) -> None:
        super().__init__(message)
        self.is_retryable = is_retryable


class ScreenshotDownloader:
    def __init__(self, network: Network | None = None, max_bytes: int = MAX_SCREENSHOT_BYTES) -> None:
        network = replace(network or Network(), allow_unresolved_proxied_host=False)
        self._transport = Transport(network, _TIMEOUT_SECONDS)
        self._max_bytes = max_bytes
        self._origin_failure_counts: Counter[str] = Counter()

    async def close(self) -> None:
        await self._transport.close()

    async def download_image(self, url: str, source_origin: str) -> tuple[str, bytes]:
        """Return the file extension and content of the image at `url`, or raise ScreenshotError.

        `url` and each redirect must be https with a public address, or have the origin `source_origin`.
        """
        try:
            if url.startswith("data:"):
                image = base64.b64decode(url.partition(",")[2])
            else:
                image = await self._follow_redirects(url, source_origin)
        except ValueError as error:
            raise ScreenshotError("The link is not a valid URL.") from error
        if len(image) > self._max_bytes:
            raise ScreenshotError(f"The image is larger than {format_size(self._max_bytes)}.")
        if not (match := _SIGNATURE_PATTERN.match(image)):
            raise ScreenshotError("The content is not a PNG, JPEG or WebP image.")
        return f".{match.lastgroup}", image

    async def _follow_redirects(self, url: str, source_origin: str) -> bytes:
        if url.endswith(REDACTED_QUERY):
            raise ScreenshotError("The link's signature is masked.")
        is_source_origin = bool(source_origin)
        for _ in range(_MAX_REDIRECTS + 1):
            # Once false, this stays false, so that a public host cannot redirect to the source's origin.
            is_source_origin = is_source_origin and get_origin(url) == source_origin
            response = await self._send_request(url, is_source_origin=is_source_origin)
            if response.status_code == 200:
                return response.body
            if response.status_code not in REDIRECT_STATUS_CODES or "Location" not in response.headers:
                is_retryable = response.status_code in _RETRYABLE_STATUS_CODES
                raise ScreenshotError(
                    f"The host answered HTTP {response.status_code}."
                    + ("" if is_retryable else " The link has probably expired."),
                    is_retryable=is_retryable,
                )
            url = urljoin(url, response.headers["Location"])
        raise ScreenshotError(f"The link redirects more than {_MAX_REDIRECTS} times.")

    async def _send_request(self, url: str, *, is_source_origin: bool) -> Response:
        parsed_url = URL(url, encoded=True)
        if "@" in parsed_url.raw_authority:
            raise ScreenshotError("The link contains a username or password.")
        if not is_source_origin and parsed_url.scheme != "https":
            raise ScreenshotError("The link is neither https nor on the source's origin.")
        origin = get_origin(url)
        if self._origin_failure_counts[origin] >= _MAX_ORIGIN_FAILURES:
            raise ScreenshotError(f"{origin} is unreachable.", is_retryable=True)
        request = Request(url=url, max_bytes=self._max_bytes, headers={"Accept": "image/*"})
        try:
            response = await self._transport.send_request(request, allow_private_address=is_source_origin)
        except UrlError as error:
            if error.code is FailureCode.PRIVATE_ADDRESS:
                raise ScreenshotError(f"{origin} has a private address.") from error
            self._origin_failure_counts[origin] += error.code in _UNREACHABLE_CODES
            raise ScreenshotError(str(error), is_retryable=error.code in _RETRYABLE_CODES) from error
        del self._origin_failure_counts[origin]
        return response
