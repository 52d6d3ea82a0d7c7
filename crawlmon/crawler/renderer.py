"""Runs a page's JavaScript in Chromium.

The browser has no network access of its own. Each of its requests is answered by the Fetcher, so the
address guard, robots.txt, rate limits and size limits apply to subresources too.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from playwright.async_api import Browser, Playwright, Route, async_playwright
from playwright.async_api import Error as PlaywrightError

from crawlmon.crawler.chromium import find_chromium
from crawlmon.crawler.fetcher import Fetcher
from crawlmon.crawler.options import CrawlerOptions
from crawlmon.crawler.outcomes import FailureCode, SkipCode, UrlError
from crawlmon.crawler.transport import USER_AGENT, Request, Response
from crawlmon.documents.charsets import decode_body
from crawlmon.documents.links import Link, resolve_url
from crawlmon.model import CrawlmonError
from crawlmon.utils.formatting import format_size
from crawlmon.utils.urls import get_origin

_CHROMIUM_ARGUMENTS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",  # Also matches IP addresses.
    "--no-proxy-server",
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
)
_STATIC_RESOURCE_TYPES = ("script", "stylesheet")
_DATA_RESOURCE_TYPES = ("xhr", "fetch")
_MAX_CACHE_BYTES = 64 << 20
_IDLE_SECONDS = 0.5
_SERIALIZATION_TIMEOUT_SECONDS = 10
# These describe the connection or the encoded body, which the Transport handles.
_OMITTED_HEADERS = ("accept-encoding", "content-encoding", "content-length", "host", "transfer-encoding")


@asynccontextmanager
async def open_renderer(fetcher: Fetcher, options: CrawlerOptions) -> AsyncIterator[Renderer]:
    """Raises CrawlmonError if Chromium does not start."""
    async with async_playwright() as playwright:
        renderer = Renderer(playwright, fetcher, options)
        try:
            await renderer.get_browser()
        except PlaywrightError as error:
            raise CrawlmonError(f"Chromium did not start: {error.message.splitlines()[0]}") from error
        yield renderer


class Renderer:
    def __init__(self, playwright: Playwright, fetcher: Fetcher, options: CrawlerOptions) -> None:
        self._playwright = playwright
        self._fetcher = fetcher
        self._options = options
        self._browser: Browser | None = None
        self._launch_lock = asyncio.Lock()
        self._cache: dict[tuple[str, str], Response] = {}  # Static resources, by page origin and URL.
        self._cache_bytes = 0

    async def get_browser(self) -> Browser:
        """Launch the browser, or launch it again if it has crashed."""
        async with self._launch_lock:
            if self._browser is None or not self._browser.is_connected():
                self._browser = await self._playwright.chromium.launch(
                    executable_path=find_chromium(),
                    args=_CHROMIUM_ARGUMENTS,
                    # Chromium refuses to start with its sandbox as root.
                    chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
                )
            return self._browser

    async def render_page(self, request: Request, response: Response) -> tuple[str, list[Link]]:
        """Return the rendered HTML, and the URLs that the page's scripts tried to navigate to."""
        router = _PageRouter(self, request, response)
        timeout_seconds = self._options.timeout_seconds
        try:
            browser = await self.get_browser()
            async with await browser.new_context(
                user_agent=USER_AGENT, service_workers="block", accept_downloads=False
            ) as context:
                await context.route("**/*", router.on_route)
                page = await context.new_page()
                await page.goto(response.url, wait_until="commit", timeout=timeout_seconds * 1000)
                # A page that polls never becomes idle. Its content at the timeout is used.
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout_seconds):
                        await router.wait_until_idle()
                await asyncio.sleep(self._options.wait_seconds)
                async with asyncio.timeout(_SERIALIZATION_TIMEOUT_SECONDS):
                    html = await page.content()
        except TimeoutError as error:
            raise UrlError(FailureCode.RENDER_FAILED, "The page's scripts block the browser.") from error
        except PlaywrightError as error:
            raise UrlError(FailureCode.RENDER_FAILED, error.message.splitlines()[0]) from error
        if len(html) > request.max_bytes:
            raise UrlError(
                SkipCode.TOO_LARGE, f"The rendered page is larger than {format_size(request.max_bytes)}."
            )
        return html, router.navigation_links

    async def fetch_resource(self, request: Request, is_static: bool) -> Response:
        key = (get_origin(request.page_url), request.url)
        if is_static and key in self._cache:
            return self._cache[key]
        response = await self._fetcher.fetch_url(request)
        if is_static and response.status_code == 200 and self._cache_bytes < _MAX_CACHE_BYTES:
            self._cache[key] = response
            self._cache_bytes += len(response.body)
        return response


class _PageRouter:
    """Answers the requests of one page."""

    def __init__(self, renderer: Renderer, request: Request, response: Response) -> None:
        self.navigation_links: list[Link] = []
        self._renderer = renderer
        self._request = request
        self._response = response
        self._is_document_served = False
        self._pending_count = 0
        self._completed_count = 0

    async def wait_until_idle(self) -> None:
        """Return once no request has been pending for `_IDLE_SECONDS`."""
        while True:
            completed_count = self._completed_count
            await asyncio.sleep(_IDLE_SECONDS)
            if not self._pending_count and self._completed_count == completed_count:
                return

    async def on_route(self, route: Route) -> None:
        self._pending_count += 1
        try:
            with suppress(PlaywrightError):  # The page was closed while the request was pending.
                await self._answer_request(route)
        finally:
            self._pending_count -= 1
            self._completed_count += 1

    async def _answer_request(self, route: Route) -> None:
        source, page_url = route.request, self._response.url
        url = resolve_url(source.url)
        if not self._is_document_served:
            self._is_document_served = True
            html = decode_body(self._response.body, self._response.charset)
            await route.fulfill(body=html, content_type="text/html; charset=utf-8")
        elif url and source.is_navigation_request() and source.frame.parent_frame is None:
            self.navigation_links.append(Link(url))
            await route.fulfill(status=204)  # The browser stays on the current page.
        elif url and source.resource_type in (*_STATIC_RESOURCE_TYPES, *_DATA_RESOURCE_TYPES):
            redirect_urls = (redirect_url for redirect_url, _ in self._response.redirects)
            request = Request(
                url=url,
                max_bytes=self._request.max_bytes,
                method=source.method,
                headers=_filter_headers(source.headers),
                body=source.post_data_buffer,
                referrer_urls=(*self._request.referrer_urls, *redirect_urls, page_url),
                page_url=page_url,
            )
            try:
                is_static = source.resource_type in _STATIC_RESOURCE_TYPES
                response = await self._renderer.fetch_resource(request, is_static)
            except UrlError:
                await route.abort()
            else:
                headers = _filter_headers(response.headers)
                await route.fulfill(status=response.status_code, headers=headers, body=response.body)
        else:
            await route.abort()


def _filter_headers(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _OMITTED_HEADERS}
