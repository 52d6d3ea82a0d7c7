"""Runs one job from its directory, starting or resuming it."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field

from crawlmon.crawler.chromium import find_chromium
from crawlmon.crawler.conversion_watchdog import ConversionWatchdog
from crawlmon.crawler.fetcher import Fetcher, RetryPolicy
from crawlmon.crawler.frontier import Frontier
from crawlmon.crawler.job import JobDirectory
from crawlmon.crawler.options import JobSpec
from crawlmon.crawler.page_loader import PageLoader, PreviousDocumentLookup
from crawlmon.crawler.scheduler import Scheduler
from crawlmon.crawler.throttle import SlotFile
from crawlmon.crawler.transport import Transport
from crawlmon.documents.links import resolve_url
from crawlmon.model import CrawlmonError, JobStatus
from crawlmon.net.address_guard import Network
from crawlmon.utils.urls import get_origin

_COMMIT_INTERVAL_SECONDS = 0.2
_FETCH_CONCURRENCY = 8
_RENDER_CONCURRENCY = 3


@dataclass
class JobRunner:
    """The caller must hold the job's lock. The last two fields may be set from any thread."""

    directory: JobDirectory
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    find_previous_document: PreviousDocumentLookup = lambda _: None
    network: Network = field(default_factory=Network)
    retry_policy: RetryPolicy = field(default_factory=RetryPolicy)
    acknowledged_result_id: int = 0  # The store has committed the results up to this one.
    should_stop: bool = False  # Return without ending the job, so that another process can resume it.

    async def run_job(self) -> None:
        spec = self.directory.read_spec()
        async with AsyncExitStack() as stack:
            frontier = stack.enter_context(closing(Frontier(self.directory)))
            if frontier.state.status is not JobStatus.RUNNING:
                return
            watchdog = stack.enter_context(closing(ConversionWatchdog(self.directory.conversion_marker_path)))
            scheduler, renderer_error = await self._create_scheduler(stack, spec, frontier, watchdog)
            status: JobStatus | None = JobStatus.FAILED
            if renderer_error:
                frontier.state.error = renderer_error
            else:
                status = await self._supervise_crawl(scheduler, frontier, watchdog)
            root_origin = get_origin(frontier.state.root_url)
            if self.headers and root_origin not in ("", get_origin(resolve_url(spec.request.urls[0]) or "")):
                frontier.state.warnings["headers"] = (
                    f"The start URL redirects to {root_origin}, which did not receive the request headers. "
                    "Start from that origin to send them."
                )
            if status:
                scheduler.finish_crawl(status)
            frontier.commit_changes()

    async def _create_scheduler(
        self, stack: AsyncExitStack, spec: JobSpec, frontier: Frontier, watchdog: ConversionWatchdog
    ) -> tuple[Scheduler, str]:
        """Also return why Chromium did not start, if it is needed and did not."""
        state = frontier.state
        if url := watchdog.interrupted_url:
            state.crash_counts[url] = state.crash_counts.get(url, 0) + 1
            frontier.commit_changes()
        transport = Transport(self.network, spec.options.timeout_seconds)
        stack.push_async_callback(transport.close)
        reachable_origins = (
            {get_origin(state.root_url or spec.request.urls[0])} if state.page_count else set()
        )
        slot_file = SlotFile(self.directory.slot_file_path)
        fetcher = Fetcher(transport, spec, self.headers, self.retry_policy, reachable_origins, slot_file)
        renderer, renderer_error = None, ""
        if spec.options.render:
            try:
                find_chromium()  # Reports a missing Playwright before the import would fail.
                from crawlmon.crawler.renderer import open_renderer

                renderer = await stack.enter_async_context(open_renderer(fetcher, spec.options))
            except CrawlmonError as error:
                renderer_error = str(error)
        loader = PageLoader(spec, fetcher, renderer, watchdog, self.find_previous_document)
        concurrency = _RENDER_CONCURRENCY if renderer else _FETCH_CONCURRENCY
        return Scheduler(spec, frontier, fetcher, loader, concurrency), renderer_error

    async def _supervise_crawl(
        self, scheduler: Scheduler, frontier: Frontier, watchdog: ConversionWatchdog
    ) -> JobStatus | None:
        """Commit periodically. Return the final status, or None if the job was stopped or deleted."""
        async with asyncio.TaskGroup() as tasks:
            crawl = tasks.create_task(scheduler.run_crawl())
            while not crawl.done():
                is_cancelled = self.directory.cancel_marker_path.exists()
                if is_cancelled or self.should_stop or not self.directory.database_path.exists():
                    crawl.cancel()
                    return JobStatus.CANCELLED if is_cancelled else None
                frontier.delete_results(self.acknowledged_result_id)
                frontier.commit_changes()
                await asyncio.wait([crawl], timeout=_COMMIT_INTERVAL_SECONDS)
                watchdog.cancel_timer()
        return JobStatus.COMPLETED
