"""Fetches a URL: robots.txt, rate limits, retries and redirects."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace
from protego import Protego

from crawlmon.crawler.options import DEFAULT_REQUESTS_PER_SECOND, JobSpec
from crawlmon.crawler.outcomes import FailureCode, SkipCode, UrlError
from crawlmon.crawler.private_access import PrivateAccessPolicy
from crawlmon.crawler.throttle import HostThrottle, SlotFile
from crawlmon.crawler.transport import REDIRECT_STATUS_CODES, ROBOTS_TOKEN, Request, Response, Transport
from crawlmon.documents.links import get_encoded_fragment, resolve_url
from crawlmon.net.http_client import parse_retry_after
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.formatting import format_duration
from crawlmon.utils.urls import get_origin, is_loopback

MAX_REDIRECTS = 10
_MAX_ROBOTS_BYTES = 2 << 20
_RETRY_STATUS_CODES = (408, 429, 500, 502, 503, 504)
_RETRY_CODES = (FailureCode.CONNECTION_FAILED, FailureCode.TIMEOUT, FailureCode.INVALID_RESPONSE)


class RetryPolicy(Struct, frozen=True):
    max_attempts: int = 3
    initial_delay_seconds: float = 1.0
    max_delay_seconds: float = 30.0
    max_retry_after_seconds: float = 600.0
    # How long to wait for an origin that has responded before, as after a suspend or a network change.
    outage_timeout_seconds: float = 300.0

    def get_delay(self, attempt: int) -> float:
        return compute_backoff_seconds(attempt - 1, self.initial_delay_seconds, self.max_delay_seconds)


class Fetcher:
    def __init__(
        self,
        transport: Transport,
        spec: JobSpec,
        headers: Mapping[str, str],
        retry_policy: RetryPolicy,
        reachable_origins: set[str],
        slot_file: SlotFile,
    ) -> None:
        """`headers` are sent only to the origin of the first URL. `reachable_origins` is updated in place."""
        start_urls = [resolve_url(url) or url for url in spec.request.urls]
        self._transport = transport
        self._access_policy = PrivateAccessPolicy(spec, start_urls)
        self._requests_per_second = spec.options.requests_per_second
        self._headers = headers
        self._header_origin = get_origin(start_urls[0]) if start_urls else ""
        self._retry_policy = retry_policy
        self._reachable_origins = reachable_origins
        self._slot_file = slot_file
        self._throttles: dict[str, HostThrottle] = {}
        self._robots: dict[tuple[str, bool], Protego | UrlError] = {}
        self._robots_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def fetch_url(
        self,
        request: Request,
        *,
        obey_robots: bool = True,
        check_redirect: Callable[[str], None] = lambda _: None,
        get_conditional_headers: Callable[[str], Mapping[str, str]] = lambda _: {},
        previous_redirects: Sequence[tuple[str, int]] = (),
    ) -> Response:
        """Follow redirects, applying every check to every hop. Raises UrlError.

        `previous_redirects` led to `request`. A cookie that a redirect sets lasts until the end of the chain.
        """
        redirects = list(previous_redirects)
        redirect_fragment = ""
        cookies_by_origin: dict[str, dict[str, str]] = {}
        loop_start_index = 0  # The earlier hops had other cookies, so repeating one of them is not a loop.
        while True:
            try:
                if redirects:
                    check_redirect(request.url)
                if obey_robots and not (await self.load_robots(request)).can_fetch(request.url, ROBOTS_TOKEN):
                    raise UrlError(SkipCode.ROBOTS_BLOCKED, "robots.txt disallows the URL.")
                response = await self._send_with_retries(request, get_conditional_headers(request.url))
            except UrlError as error:
                if redirects:
                    raise UrlError(error.code, f"Redirects to {request.url}. {error}") from error
                raise
            if response.status_code not in REDIRECT_STATUS_CODES or "Location" not in response.headers:
                response.redirects, response.redirect_fragment = redirects, redirect_fragment
                return response
            redirects.append((request.url, response.status_code))
            redirect_fragment = get_encoded_fragment(response.headers["Location"]) or redirect_fragment
            cookies = cookies_by_origin.setdefault(get_origin(request.url), {})
            if not response.cookies.items() <= cookies.items():
                cookies |= response.cookies
                loop_start_index = len(redirects)
            request = _build_redirect_request(request, response)
            check_redirect_chain(request.url, redirects, loop_start_index)
            if target_cookies := cookies_by_origin.get(get_origin(request.url)):
                cookie_header = "; ".join(f"{name}={value}" for name, value in target_cookies.items())
                request = replace(request, headers={**request.headers, "Cookie": cookie_header})

    async def load_robots(self, request: Request) -> Protego:
        """Return the rules of the request's origin. Raises UrlError if they cannot be determined."""
        origin = get_origin(request.url)
        key = (origin, self._allows_private_address(request))
        async with self._robots_locks[origin]:
            if key not in self._robots:
                try:
                    self._robots[key] = await self._fetch_robots(origin, request.referrer_urls)
                except UrlError as error:
                    self._robots[key] = error
        if isinstance(rules := self._robots[key], UrlError):
            raise UrlError(rules.code, str(rules))
        return rules

    async def _fetch_robots(self, origin: str, referrer_urls: tuple[str, ...]) -> Protego:
        """As in RFC 9309, a client error or a redirect loop allows every URL, and a server error none."""
        request = Request(
            url=f"{origin}/robots.txt", max_bytes=_MAX_ROBOTS_BYTES, referrer_urls=referrer_urls
        )
        try:
            response = await self.fetch_url(request, obey_robots=False)
        except UrlError as error:
            if error.code is FailureCode.REDIRECT_LOOP:
                return Protego.parse("")
            if error.code in (SkipCode.TOO_LARGE, FailureCode.TIMEOUT, FailureCode.INVALID_RESPONSE):
                raise UrlError(
                    FailureCode.ROBOTS_UNAVAILABLE, f"Cannot read {request.url}. {error}"
                ) from error
            raise
        if response.status_code >= 500 or response.status_code == 429:
            message = f"{request.url} returned HTTP {response.status_code}, so no URL is known to be allowed."
            raise UrlError(FailureCode.ROBOTS_UNAVAILABLE, message)
        rules = Protego.parse(
            response.body.decode("utf-8-sig", "replace") if response.status_code < 300 else ""
        )
        self._get_throttle(origin).apply_crawl_delay(rules.crawl_delay(ROBOTS_TOKEN) or 0)
        return rules

    def _allows_private_address(self, request: Request) -> bool:
        return self._access_policy.allows_private_address((*request.referrer_urls, request.url))

    def _get_throttle(self, origin: str) -> HostThrottle:
        host = urlsplit(origin).hostname or ""
        if host not in self._throttles:
            default_rate = float("inf") if is_loopback(origin) else DEFAULT_REQUESTS_PER_SECOND
            interval_seconds = 1 / (self._requests_per_second or default_rate)
            self._throttles[host] = HostThrottle(host, interval_seconds, self._slot_file)
        return self._throttles[host]

    async def _send_with_retries(self, request: Request, conditional_headers: Mapping[str, str]) -> Response:
        origin, policy = get_origin(request.url), self._retry_policy
        throttle = self._get_throttle(origin)
        # A script on another origin must not be able to make requests with the user's credentials.
        is_same_origin = origin == self._header_origin == get_origin(request.page_url or request.url)
        user_headers = self._headers if is_same_origin and not request.is_anonymous else {}
        request = replace(request, headers={**request.headers, **user_headers, **conditional_headers})
        allow_private_address = self._allows_private_address(request)
        for attempt in count(1):
            is_last_attempt = attempt >= policy.max_attempts or request.method != "GET"
            await throttle.acquire_slot()
            try:
                response = await self._transport.send_request(
                    request, allow_private_address=allow_private_address
                )
            except UrlError as error:
                if error.code is FailureCode.CONNECTION_FAILED and origin in self._reachable_origins:
                    self._record_outage(throttle, error)
                elif is_last_attempt or error.code not in _RETRY_CODES:
                    raise
            else:
                self._reachable_origins.add(origin)
                throttle.unreachable_since = None
                if response.status_code not in _RETRY_STATUS_CODES:
                    break
                self._apply_retry_after(throttle, response, policy.get_delay(attempt))
                if is_last_attempt:
                    break
            await asyncio.sleep(policy.get_delay(attempt))
        return response

    def _record_outage(self, throttle: HostThrottle, error: UrlError) -> None:
        """After `outage_timeout_seconds`, raise `error` and fail the host's other URLs without a request."""
        timeout_seconds = self._retry_policy.outage_timeout_seconds
        throttle.unreachable_since = throttle.unreachable_since or time.monotonic()
        if time.monotonic() - throttle.unreachable_since >= timeout_seconds:
            throttle.pause_requests(timeout_seconds, error)
            raise error

    def _apply_retry_after(self, throttle: HostThrottle, response: Response, default_seconds: float) -> None:
        seconds = parse_retry_after(response.headers.get("Retry-After", ""))
        if seconds is None:
            if response.status_code == 429:
                throttle.pause_requests(default_seconds)
        elif seconds <= self._retry_policy.max_retry_after_seconds:
            throttle.pause_requests(seconds)
        else:
            message = f"The server returned HTTP {response.status_code} with a Retry-After of over "
            limit = format_duration(self._retry_policy.max_retry_after_seconds)
            throttle.pause_requests(seconds, UrlError(FailureCode.RATE_LIMITED, f"{message}{limit}."))


def check_redirect_chain(
    target_url: str, redirects: Sequence[tuple[str, int]], loop_start_index: int = 0
) -> None:
    """Raise UrlError if `redirects` is too long, or has `target_url` at or after `loop_start_index`."""
    if any(url == target_url for url, _ in redirects[loop_start_index:]):
        raise UrlError(FailureCode.REDIRECT_LOOP, f"The redirects loop back to {target_url}.")
    if len(redirects) > MAX_REDIRECTS:
        raise UrlError(FailureCode.REDIRECT_LOOP, f"The URL redirects more than {MAX_REDIRECTS} times.")


def _build_redirect_request(request: Request, response: Response) -> Request:
    location = response.headers["Location"]
    if (target_url := resolve_url(location, request.url)) is None:
        raise UrlError(
            FailureCode.INVALID_RESPONSE, f"Redirects to {location[:200]!r}, which is not an HTTP URL."
        )
    if response.status_code not in (307, 308):
        request = replace(request, method="GET", body=None)
    if get_origin(target_url) != get_origin(request.url):
        request = replace(request, headers={})
    return replace(request, url=target_url, referrer_urls=(*request.referrer_urls, request.url))
