"""Checks the link targets that a crawl did not fetch, and updates its audit."""

import asyncio
from collections import Counter

from crawlmon.crawler.job import JobDirectory
from crawlmon.crawler.link_checker import CheckedCrawl, LinkChecker
from crawlmon.crawler.options import CrawlerOptions, JobSpec
from crawlmon.crawler.throttle import SlotFile
from crawlmon.model import BUILTIN_NAME, Crawl, CrawlmonError, CrawlRequest, parse_options
from crawlmon.model.audit import LinkCheck, LinkStatus
from crawlmon.model.link_check import LinkCheckReport
from crawlmon.net.address_guard import Network
from crawlmon.services.audit import run_audit
from crawlmon.services.context import AppContext
from crawlmon.store.index import PageIndex
from crawlmon.system.header_store import read_headers
from crawlmon.utils.async_tasks import TaskSet
from crawlmon.utils.blocking import run_coroutine
from crawlmon.utils.progress import ProgressCallback, ignore_progress
from crawlmon.utils.urls import get_origin

_SAVE_INTERVAL_SECONDS = 0.25


def check_links(
    context: AppContext,
    index: PageIndex,
    crawl_id: int,
    *,
    include_external: bool = True,
    on_progress: ProgressCallback = ignore_progress,
    network: Network | None = None,
) -> LinkCheckReport:
    """Request each link target that the crawl did not, including those that were checked before.

    Results are saved as they arrive, so a cancelled check keeps them. `on_progress` counts link targets.
    """
    store = context.store
    crawl = store.crawls.require_by_id(crawl_id)
    if not crawl.has_ended:
        raise CrawlmonError(f"{crawl.qualified_id} is still running. Check its links after it has ended.")
    checked_crawl = _describe_crawl(context, crawl)
    run_audit(index, crawl_id)
    urls = index.audits.list_unchecked_urls(crawl_id, internal=True)
    if include_external:
        urls += index.audits.list_unchecked_urls(crawl_id, internal=False)
    page_origins = set(checked_crawl.page_origins)
    urls += (
        check.url
        for check in store.link_checks.list_by_crawl(crawl_id)
        if include_external or get_origin(check.url) in page_origins
    )
    urls = list(dict.fromkeys(urls))
    status_counts: Counter[LinkStatus] = Counter()
    unsaved_checks: list[LinkCheck] = []

    def save_checks() -> None:
        if unsaved_checks:
            store.link_checks.save_checks(crawl_id, unsaved_checks)
            status_counts.update(check.status for check in unsaved_checks)
            unsaved_checks.clear()

    async def run_checker() -> None:
        slot_file_path = JobDirectory.locate_job(store.data_directory, crawl.job_id).slot_file_path
        slot_file_path.parent.mkdir(mode=0o700, exist_ok=True)
        checker = LinkChecker(
            checked_crawl, SlotFile(slot_file_path), unsaved_checks.append, network or Network()
        )
        tasks = TaskSet()
        task = tasks.start("link check", checker.check_links(urls))
        try:
            while not task.done():
                on_progress(status_counts.total(), len(urls))
                await asyncio.wait([task], timeout=_SAVE_INTERVAL_SECONDS)
                save_checks()
        finally:
            await tasks.close()
            save_checks()
        task.result()

    run_coroutine(run_checker())
    run_audit(index, crawl_id)
    return LinkCheckReport(
        status_counts[LinkStatus.OK], status_counts[LinkStatus.BROKEN], status_counts[LinkStatus.UNVERIFIED]
    )


def _describe_crawl(context: AppContext, crawl: Crawl) -> CheckedCrawl:
    """Only the user's own request grants access to private addresses: an imported file can claim any URL."""
    store = context.store
    request = store.crawls.get_request(crawl.id) or CrawlRequest(urls=())
    options = parse_options(
        CrawlerOptions, request.provider_options if crawl.provider == BUILTIN_NAME else {}
    )
    page_origins = (get_origin(page.final_url) for page in store.pages.iter_pages(crawl.id, crawl.page_count))
    return CheckedCrawl(
        JobSpec(request, options),
        tuple(filter(None, dict.fromkeys(page_origins))),
        read_headers(context.secret_store, request),
    )
