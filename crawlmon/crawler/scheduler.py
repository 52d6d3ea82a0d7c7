"""The crawl loop: which URL to load next, what to do with its links, and when the crawl has ended."""

import asyncio
import logging
import math
from collections import Counter
from contextlib import suppress

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from crawlmon.crawler.fetcher import Fetcher
from crawlmon.crawler.frontier import Frontier, UrlState
from crawlmon.crawler.options import JobSpec
from crawlmon.crawler.outcomes import FailureCode, SkipCode, UrlError
from crawlmon.crawler.page_loader import LoadedPage, PageLoader
from crawlmon.crawler.scope import Scope, check_url_shape, get_variant_key
from crawlmon.crawler.sitemaps import load_sitemaps
from crawlmon.documents.crawled import CrawledMetadata
from crawlmon.documents.links import resolve_url
from crawlmon.model import FailureKind, JobStatus, PageFailure
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.url_keys import compute_url_key

log = logging.getLogger(__name__)

MAX_CRASHES_PER_URL = 2  # One crash may be an unrelated kill.
_MAX_CACHED_URLS = 100_000
_MIN_SITEMAP_URL_LIMIT = 50_000
_SITEMAP_DEPTH = 1


class Scheduler:
    """Never awaits between the writes for one page, so a commit from another task cannot split them."""

    def __init__(
        self, spec: JobSpec, frontier: Frontier, fetcher: Fetcher, loader: PageLoader, concurrency: int
    ) -> None:
        self._spec = spec
        self._frontier = frontier
        self._state = frontier.state
        self._fetcher = fetcher
        self._loader = loader
        self._concurrency = concurrency
        self._max_depth = math.inf if spec.options.max_depth is None else spec.options.max_depth
        self._start_url = resolve_url(spec.request.urls[0]) or spec.request.urls[0]
        self._scope: Scope | None = None  # None for a batch, and until the start URL has been fetched.
        self._active_counts_by_depth: Counter[int] = Counter()
        self._cached_depths: dict[str, int] = {}  # Saves a query for each repeated link.

    async def run_crawl(self) -> None:
        """Return when no URL is left to fetch within the limits."""
        if not self._state.is_seeded:
            if self._spec.request.is_batch:
                for url in self._spec.request.urls:
                    self._frontier.enqueue_url(resolve_url(url) or url, 0)
            else:
                await self._seed_site()
            self._state.is_seeded = True
        elif not self._spec.request.is_batch:
            self._scope = Scope(self._spec, self._start_url, self._state.root_url)
        slot_released = asyncio.Event()
        async with asyncio.TaskGroup() as tasks:
            while True:
                while claim := self._claim_url():
                    tasks.create_task(self._process_url(*claim)).add_done_callback(
                        lambda _: slot_released.set()
                    )
                if not self._active_counts_by_depth.total():
                    return
                await slot_released.wait()
                slot_released.clear()

    def finish_crawl(self, status: JobStatus) -> None:
        """Account for each URL that was not fetched, and set the final status."""
        state = self._state
        self._frontier.requeue_active_urls()
        while claim := self._frontier.claim_url(math.inf):
            url, depth = claim
            if depth > self._max_depth:
                message = (
                    f"The URL is more than {pluralize(int(self._max_depth), 'link')} from the start URL."
                )
                failure = UrlError(SkipCode.DEPTH_LIMIT, message).build_failure(url)
            elif status is JobStatus.COMPLETED:
                state.is_limit_reached = True
                message = (
                    f"The crawl reached its limit of {pluralize(self._spec.request.page_limit, 'page')}."
                )
                failure = UrlError(SkipCode.PAGE_LIMIT, message).build_failure(url)
            else:
                failure = PageFailure(
                    url, "The crawl ended before the URL was fetched.", "", FailureKind.CANCELLED
                )
            self._frontier.record_failure(failure)
        if state.script_shell_count and 2 * state.script_shell_count >= state.page_count:
            state.warnings["render"] = (
                f"{state.script_shell_count:,} of {pluralize(state.page_count, 'page')} had scripts but no "
                "text. Set the option render to run the JavaScript."
            )
        if status is JobStatus.COMPLETED and not state.page_count:
            status = JobStatus.FAILED
        elif status is not JobStatus.FAILED:
            state.error = ""
        state.status = status

    async def _seed_site(self) -> None:
        """The start URL's redirect determines the scope, and its document needs the sitemaps."""
        self._frontier.enqueue_url(self._start_url, 0)
        outcome = await self._load_page(self._start_url)
        self._state.root_url = (
            outcome.document.metadata.url if isinstance(outcome, LoadedPage) else self._start_url
        )
        self._scope = Scope(self._spec, self._start_url, self._state.root_url)
        if self._spec.options.sitemap and self._max_depth >= _SITEMAP_DEPTH:
            request = self._loader.build_request(self._state.root_url, (self._start_url,))
            max_url_count = max(_MIN_SITEMAP_URL_LIMIT, 10 * self._spec.request.page_limit)
            with suppress(UrlError):  # robots.txt is unavailable, which the start URL's failure reports.
                if problem := await load_sitemaps(
                    self._fetcher, request, max_url_count, self._frontier.add_sitemap_urls
                ):
                    self._state.warnings["sitemap"] = problem
        self._record_outcome(self._start_url, 0, outcome)
        for url in self._frontier.iter_sitemap_urls():
            self._discover_url(url, _SITEMAP_DEPTH)
        if (
            not self._state.pending_count
            and isinstance(outcome, LoadedPage)
            and outcome.document.metadata.status_code < 400
            and any(map(self._scope.is_outside_path, outcome.document.links))
        ):
            self._state.warnings["scope"] = (
                f"The start page links to no other page under {self._scope.path_prefix}. To crawl more, "
                "start from a shorter path or set the option entire_site."
            )

    def _claim_url(self) -> tuple[str, int] | None:
        active_count = self._active_counts_by_depth.total()
        has_page_budget = (
            self._spec.request.is_batch
            or self._state.page_count + active_count < self._spec.request.page_limit
        )
        if active_count >= self._concurrency or not has_page_budget:
            return None
        max_depth = self._max_depth
        if max_depth < math.inf:
            # A page in flight could still lower the depth of any URL that is two or more levels below it.
            max_depth = min(max_depth, min(self._active_counts_by_depth, default=math.inf) + 1)
        if claim := self._frontier.claim_url(max_depth):
            self._active_counts_by_depth[claim[1]] += 1
        return claim

    async def _process_url(self, url: str, depth: int) -> None:
        self._record_outcome(url, depth, await self._load_page(url))
        self._active_counts_by_depth -= Counter([depth])

    async def _load_page(self, url: str) -> LoadedPage | UrlError:
        if self._state.crash_counts.get(url, 0) >= MAX_CRASHES_PER_URL:
            return UrlError(FailureCode.CONVERSION_FAILED, "The page crashed or hung the converter twice.")
        referrer_urls = (self._start_url, self._scope.root_url) if self._scope else ()
        try:
            return await self._loader.load_page(
                self._loader.build_request(url, referrer_urls), self._check_scope
            )
        except UrlError as error:
            return error
        except Exception as error:
            log.exception("Loading %s failed", url)
            message = f"crawlmon failed on this page ({type(error).__name__}); its log has the details."
            return UrlError(FailureCode.CONVERSION_FAILED, message)

    def _check_scope(self, url: str) -> None:
        if self._scope and url != self._scope.root_url:
            self._scope.check_url(url)

    def _record_outcome(self, url: str, depth: int, outcome: LoadedPage | UrlError) -> None:
        if isinstance(outcome, LoadedPage):
            outcome = self._find_duplicate_redirect(outcome) or outcome
        if isinstance(outcome, UrlError):
            self._frontier.record_failure(outcome.build_failure(url))
            self._state.error = self._state.error or f"{url}: {outcome}"
            return
        document, metadata = outcome.document, outcome.document.metadata
        if duplicate_error := self._find_duplicate_url(outcome):
            self._frontier.record_failure(duplicate_error.build_failure(url))
        else:
            # The spelling that the sitemap lists may be skipped as a duplicate of this page.
            metadata.in_sitemap = self._frontier.is_in_sitemap(
                url, metadata.url, in_any_spelling=metadata.status_code < 400
            )
            self._frontier.record_page(url, metadata.url, msgspec.json.encode(document))
            if outcome.is_script_shell and not self._spec.options.render:
                self._state.script_shell_count += 1
        # The relative links of a duplicate may resolve to other URLs than those of the original.
        if self._scope and metadata.status_code < 400:
            for link_url in document.links:
                self._discover_url(link_url, depth + 1)

    def _find_duplicate_redirect(self, page: LoadedPage) -> UrlError | None:
        """In a site crawl, a redirect target that is crawled under its own URL is not stored twice."""
        metadata = page.document.metadata
        if self._spec.request.is_batch or metadata.url == metadata.source_url:
            return None
        if self._frontier.get_url_state(metadata.url) in (None, UrlState.REJECTED):
            return None
        return _build_duplicate_redirect_error(metadata)

    def _find_duplicate_url(self, page: LoadedPage) -> UrlError | None:
        """In a site crawl, spellings of one URL, such as /a/ and /a/index.html, are stored once if equal."""
        metadata = page.document.metadata
        if self._spec.request.is_batch or metadata.status_code >= 400:
            return None
        url_seed = xxh3_64_intdigest(compute_url_key(metadata.url).encode())
        # A nonce changes only the body, and a link to a fragment changes only the Markdown.
        contents = (msgspec.json.encode(content) for content in (metadata.body_hash, page.document.markdown))
        fingerprints = [xxh3_128_digest(content, url_seed) for content in contents if content != b'""']
        if original_url := self._frontier.register_fingerprints(metadata.source_url, fingerprints):
            if metadata.url != metadata.source_url:  # The audit reads the chain from the message.
                return _build_duplicate_redirect_error(metadata)
            return UrlError(SkipCode.DUPLICATE_URL, f"The page is stored as {original_url}")
        return None

    def _discover_url(self, url: str, depth: int) -> None:
        if self._cached_depths.get(url, math.inf) <= depth:
            return
        if len(self._cached_depths) >= _MAX_CACHED_URLS:
            self._cached_depths.clear()
        self._cached_depths[url] = depth
        try:
            if self._frontier.get_url_state(url) is None:
                self._check_scope(url)
                check_url_shape(url)
                self._check_variant_limit(url)
        except UrlError as error:
            self._frontier.record_failure(error.build_failure(url))
        else:
            self._frontier.enqueue_url(url, depth)

    def _check_variant_limit(self, url: str) -> None:
        """Bounds calendars and faceted navigation. A sitemap is finite, so its URLs are exempt."""
        key, limit = get_variant_key(url), self._spec.options.max_url_variants
        if key is None or self._frontier.is_in_sitemap(url, url):
            return
        if self._frontier.increment_variant_count(key) > limit:
            message = f"{key} has more than {pluralize(limit, 'variant')}."
            self._state.warnings.setdefault(
                "variants", f"{message} Raise max_url_variants to crawl the rest."
            )
            raise UrlError(SkipCode.URL_TRAP, message)


def _build_duplicate_redirect_error(metadata: CrawledMetadata) -> UrlError:
    chain = " → ".join([*(redirect.url for redirect in metadata.redirects[1:]), metadata.url])
    fragment = f"#{metadata.redirect_fragment}" if metadata.redirect_fragment else ""
    return UrlError(SkipCode.DUPLICATE_REDIRECT, f"Redirects to {chain}{fragment}")
