"""Requests link targets without downloading them, and reports one as broken only on conclusive evidence."""

import asyncio
import logging
import socket
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import aiohttp
from msgspec.structs import replace

from crawlmon.crawler.fetcher import Fetcher, RetryPolicy
from crawlmon.crawler.options import DEFAULT_REQUESTS_PER_SECOND, JobSpec
from crawlmon.crawler.outcomes import FailureCode, SkipCode, UrlError
from crawlmon.crawler.scope import Scope
from crawlmon.crawler.throttle import SlotFile
from crawlmon.crawler.transport import ROBOTS_TOKEN, Request, Response, Transport
from crawlmon.documents.links import resolve_url
from crawlmon.model.audit import LinkCheck, LinkStatus, classify_status_code
from crawlmon.net.address_guard import Network
from crawlmon.utils.urls import get_origin, is_private

log = logging.getLogger(__name__)

_MAX_CONCURRENT_ORIGINS = 24
_CONNECTIONS_PER_ORIGIN = 2
_MAX_CONSECUTIVE_FAILURES = 3
_MAX_CRAWL_DELAY_SECONDS = 30
_MAX_CONNECTIVITY_PROBES = 3
_LINK_TIMEOUT_FACTOR = 4  # The time limit of a link, with its redirects and retries, in response timeouts.
_OVERLOAD_STATUS_CODES = (429, 503)
_UNKNOWN_HOST_ERRNOS = (socket.EAI_NONAME, getattr(socket, "EAI_NODATA", socket.EAI_NONAME))
_RETRY_POLICY = RetryPolicy(max_attempts=2, max_retry_after_seconds=30, outage_timeout_seconds=10)


@dataclass(frozen=True)
class CheckedCrawl:
    """The crawl whose links are checked."""

    spec: JobSpec  # Has no URL unless the user started the crawl.
    page_origins: tuple[str, ...]  # Of the final URLs of its pages.
    headers: Mapping[str, str]


class LinkChecker:
    """Checks one set of links. `on_result` is called once for each of them."""

    def __init__(
        self,
        crawl: CheckedCrawl,
        slot_file: SlotFile,
        on_result: Callable[[LinkCheck], object],
        network: Network,
        retry_policy: RetryPolicy = _RETRY_POLICY,
    ) -> None:
        spec = crawl.spec
        self._on_result = on_result
        self._network = network
        self._timeout_seconds = spec.options.timeout_seconds
        self._transport = Transport(network, self._timeout_seconds)
        # A link can come from any page, so it may lead to a private address only if every page may.
        start_origins = (get_origin(resolve_url(url) or url) for url in spec.request.urls)
        self._site_origins = tuple(dict.fromkeys((*start_origins, *crawl.page_origins)))
        self._header_origin = self._site_origins[0] if crawl.headers else None
        self._site_fetcher = Fetcher(self._transport, spec, crawl.headers, retry_policy, set(), slot_file)
        rate = spec.options.requests_per_second
        # A raised rate is the user's decision for their own site only.
        external_options = replace(
            spec.options, requests_per_second=rate if rate and rate < DEFAULT_REQUESTS_PER_SECOND else None
        )
        self._external_fetcher = Fetcher(
            self._transport, JobSpec(spec.request, external_options), {}, retry_policy, set(), slot_file
        )
        self._scope = self._exclusion_scope = None
        if spec.request.urls:
            start_url = resolve_url(spec.request.urls[0]) or spec.request.urls[0]
            self._scope = Scope(spec, start_url, start_url)
            exclusion_spec = JobSpec(
                replace(spec.request, include_paths=()), replace(spec.options, entire_site=True)
            )
            self._exclusion_scope = Scope(exclusion_spec, start_url, start_url)
        self._failure_counts: Counter[str] = Counter()  # Consecutive timeouts and overloads, by origin.
        self._responsive_origins: dict[str, None] = {}
        self._unconnected_checks: defaultdict[str, list[LinkCheck]] = defaultdict(list)  # By failed host.

    async def check_links(self, urls: Iterable[str]) -> None:
        urls_by_origin = defaultdict(list)
        for url in urls:
            urls_by_origin[get_origin(url)].append(url)
        # The origin with the most links takes longest, so it starts first.
        url_groups = iter(sorted(urls_by_origin.values(), key=len, reverse=True))
        try:
            await asyncio.gather(*(self._check_groups(url_groups) for _ in range(_MAX_CONCURRENT_ORIGINS)))
        finally:
            await self._transport.close()
        await self._report_unconnected_links()

    async def _check_groups(self, url_groups: Iterator[list[str]]) -> None:
        async def check_urls(urls: Iterator[str]) -> None:
            for url in urls:
                await self._check_link(url)
                await asyncio.sleep(0)  # A check that sends no request never suspends.

        for urls in map(iter, url_groups):
            await asyncio.gather(*(check_urls(urls) for _ in range(_CONNECTIONS_PER_ORIGIN)))

    async def _check_link(self, url: str) -> None:
        check = LinkCheck(url=url, status=LinkStatus.UNVERIFIED, checked_at=time.time())
        origin = get_origin(url)
        hop_urls: list[str] = []
        try:
            async with asyncio.timeout(_LINK_TIMEOUT_FACTOR * self._timeout_seconds):
                request = self._build_request(url)
                response = await self._fetch_target(request, hop_urls)
        except TimeoutError:
            self._failure_counts[origin] += 1
            check = replace(check, message="The redirects and retries did not complete in time.")
        except UrlError as error:
            self._failure_counts[origin] += error.code is FailureCode.TIMEOUT
            check = _classify_error(check, error)
            if error.code is FailureCode.CONNECTION_FAILED:
                self._unconnected_checks[urlsplit(hop_urls[-1]).hostname or ""].append(check)
                return
        except Exception as error:
            log.exception("Checking %s failed", url)
            message = f"crawlmon failed on this link ({type(error).__name__}); its log has the details."
            check = replace(check, message=message)
        else:
            is_overloaded = response.status_code in _OVERLOAD_STATUS_CODES
            self._failure_counts[origin] = self._failure_counts[origin] + 1 if is_overloaded else 0
            self._responsive_origins[get_origin(response.url)] = None
            lacks_headers = request.is_anonymous and get_origin(response.url) == self._header_origin
            check = _classify_response(check, response, lacks_headers=lacks_headers)
        self._on_result(check)

    def _build_request(self, url: str) -> Request:
        if (canonical_url := resolve_url(url)) is None:
            raise UrlError(FailureCode.INVALID_RESPONSE, "The link is not a valid HTTP URL.")
        if self._failure_counts[get_origin(url)] >= _MAX_CONSECUTIVE_FAILURES:
            message = "Not requested, because earlier requests to the host timed out or were rate-limited."
            raise UrlError(FailureCode.RATE_LIMITED, message)
        return Request(
            url=canonical_url,
            method="HEAD",
            max_bytes=0,
            media_types=(),
            referrer_urls=self._site_origins,
            # The crawl did not send credentials outside its scope, where a URL may end the session.
            is_anonymous=self._scope is None or _find_scope_error(self._scope, canonical_url) is not None,
        )

    async def _fetch_target(self, request: Request, hop_urls: list[str]) -> Response:
        """Append each requested URL to `hop_urls`. Many servers mishandle HEAD, so GET confirms a failure."""

        def check_hop(url: str) -> None:
            hop_urls.append(url)
            error = self._exclusion_scope and _find_scope_error(self._exclusion_scope, url)
            if error and error.code is SkipCode.EXCLUDED:
                raise error

        check_hop(request.url)
        is_internal = get_origin(request.url) in self._site_origins
        fetcher = self._site_fetcher if is_internal else self._external_fetcher
        crawl_delay = (await fetcher.load_robots(request)).crawl_delay(ROBOTS_TOKEN) or 0
        if crawl_delay > _MAX_CRAWL_DELAY_SECONDS:
            raise UrlError(SkipCode.ROBOTS_BLOCKED, f"robots.txt allows one request every {crawl_delay:g} s.")
        with suppress(UrlError):
            response = await fetcher.fetch_url(request, check_redirect=check_hop)
            if response.status_code < 300:
                return response
        hop_urls.append(request.url)
        return await fetcher.fetch_url(replace(request, method="GET"), check_redirect=check_hop)

    async def _report_unconnected_links(self) -> None:
        """A host without a DNS record is broken, unless this computer cannot reach any public host."""
        semaphore = asyncio.Semaphore(_MAX_CONCURRENT_ORIGINS)

        async def is_unknown_host(host: str) -> bool:
            async with semaphore:
                return await _is_unknown_host(self._network, host)

        hosts = list(self._unconnected_checks)
        # The lookups lie between two probes, so that an outage that begins or ends is noticed.
        is_online = bool(hosts) and await self._probe_connectivity()
        are_unknown = await asyncio.gather(*map(is_unknown_host, hosts if is_online else ()))
        unknown_hosts = {host for host, is_unknown in zip(hosts, are_unknown, strict=False) if is_unknown}
        is_online = is_online and (not unknown_hosts or await self._probe_connectivity())
        for host, checks in self._unconnected_checks.items():
            for check in checks:
                if is_online and host in unknown_hosts:
                    message = f"The host {host} does not exist."
                    self._on_result(replace(check, status=LinkStatus.BROKEN, message=message))
                elif is_online or is_private(f"//{host}"):
                    self._on_result(check)
                else:
                    self._on_result(replace(check, message=f"{check.message} This computer may be offline."))

    async def _probe_connectivity(self) -> bool:
        """Whether a public host responds, on a new connection and after a new DNS lookup."""
        origins = dict.fromkeys((*self._responsive_origins, *self._site_origins))
        for origin in [origin for origin in origins if not is_private(origin)][:_MAX_CONNECTIVITY_PROBES]:
            request = Request(url=f"{origin}/robots.txt", method="HEAD", max_bytes=0, media_types=())
            transport = Transport(self._network, self._timeout_seconds)
            try:
                with suppress(UrlError):
                    await transport.send_request(request, allow_private_address=False)
                    return True
            finally:
                await transport.close()
        return False


async def _is_unknown_host(network: Network, host: str) -> bool:
    """A private name may exist on another network, and behind a proxy the local answer proves nothing."""
    if is_private(f"//{host}") or any(
        network.find_proxy(f"{scheme}://{host}/") for scheme in ("http", "https")
    ):
        return False
    try:
        await (network.resolver or aiohttp.ThreadedResolver()).resolve(host, family=socket.AF_UNSPEC)
    except (OSError, UnicodeError) as error:
        return isinstance(error, socket.gaierror) and error.errno in _UNKNOWN_HOST_ERRNOS
    return False


def _find_scope_error(scope: Scope, url: str) -> UrlError | None:
    try:
        scope.check_url(url)
    except UrlError as error:
        return error
    return None


def _classify_error(check: LinkCheck, error: UrlError) -> LinkCheck:
    if error.code is FailureCode.PRIVATE_ADDRESS:
        return replace(check, message="Not requested, because the link leads to a private address.")
    status = LinkStatus.BROKEN if error.code is FailureCode.REDIRECT_LOOP else LinkStatus.UNVERIFIED
    return replace(check, status=status, message=str(error))


def _classify_response(check: LinkCheck, response: Response, *, lacks_headers: bool) -> LinkCheck:
    status_code = response.status_code
    status, message = classify_status_code(status_code), ""
    if lacks_headers and status is LinkStatus.BROKEN:  # Some sites hide a page from anonymous clients.
        status = LinkStatus.UNVERIFIED
        message = f"HTTP {status_code} without the crawl's headers, which are not sent outside its scope."
    hop_urls = (*(url for url, _ in response.redirects), response.url)
    return replace(
        check,
        status=status,
        status_code=status_code,
        message=message,
        redirect_urls=hop_urls[1:],
        redirect_fragment=response.redirect_fragment,
    )
