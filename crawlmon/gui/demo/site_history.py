"""A simulated site with weeks of daily runs, the last of which is quarantined."""

import time
from collections.abc import Iterator
from random import Random

import msgspec

from crawlmon.model import (
    CrawlRequest,
    JobStatus,
    PageFailure,
    PageOrigin,
    PageUpdate,
    ProgressUpdate,
    RemoteJob,
    Source,
)
from crawlmon.model.site import SiteSettings
from crawlmon.services.actions import add_export_action
from crawlmon.services.context import AppContext
from crawlmon.services.schedules import SCHEDULE_PRESETS, list_next_run_times
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from crawlmon.simulator import SimulatedPage, SimulatedSite
from crawlmon.simulator.providers.firecrawl.payloads import build_document
from crawlmon.store import Store
from crawlmon.utils.formatting import SECONDS_PER_DAY

_PAGE_POOL = SimulatedSite(110, seed=3, host="handbook.example.com", page_bytes=1200, related_link_count=3)
_REQUEST = CrawlRequest(urls=(_PAGE_POOL.url,), page_limit=200, label="Handbook")
_RUN_COUNT = 24
_INITIAL_PAGE_COUNT = 60
_RUN_SECONDS = 90
_QUARANTINED_NOT_FOUND_RATIO = 0.4


def add_site_history(context: AppContext, source: Source) -> SimulatedSite:
    """Store the site and its runs, and return the pages that `source` should serve to its next run."""
    store = context.store
    schedule = SCHEDULE_PRESETS["daily"]
    site = add_site(
        context,
        SiteSettings(name="Simulated handbook", source=source.name, request=_REQUEST, schedule=schedule),
    )
    history_start = time.time() - _RUN_SECONDS - _RUN_COUNT * SECONDS_PER_DAY
    live_pages = {page.url: page for page in list(_PAGE_POOL)[:_INITIAL_PAGE_COUNT]}
    run_times = list_next_run_times(schedule, history_start, _RUN_COUNT)
    for started_at, pages in zip(run_times, _iter_run_pages(live_pages), strict=True):
        record_run(store, site.id, _add_crawl(store, source, pages, started_at), started_at + _RUN_SECONDS)
    add_export_action(store, site.id, str(store.data_directory.path / "handbook.jsonl"))
    return SimulatedSite(list(live_pages.values()), host=_PAGE_POOL.host)


def _iter_run_pages(live_pages: dict[str, SimulatedPage]) -> Iterator[list[SimulatedPage]]:
    """Yield the results of each run. Between runs, edits, adds and removes entries of `live_pages`."""
    rng = Random(5)
    unpublished_pages = list(_PAGE_POOL)[_INITIAL_PAGE_COUNT:]
    yield list(live_pages.values())
    for _ in range(_RUN_COUNT - 2):
        not_found_pages = [
            _build_not_found_page(live_pages.pop(url).url)
            for url in rng.sample(list(live_pages), rng.choice((0, 0, 0, 1, 2)))
        ]
        for page in rng.sample(list(live_pages.values()), rng.randint(1, 7)):
            paragraphs = page.markdown.split("\n\n")
            paragraphs[1] = rng.choice(list(_PAGE_POOL)).markdown.split("\n\n")[1]
            live_pages[page.url] = SimulatedPage(page.url, page.title, "\n\n".join(paragraphs))
        for _ in range(rng.choice((0, 1, 2, 2))):
            page = unpublished_pages.pop()
            live_pages[page.url] = page
        failed_urls = rng.sample(list(live_pages), rng.choice((0, 0, 1, 2, 3)))
        yield not_found_pages + [
            SimulatedPage(url, error="The request timed out.") if url in failed_urls else page
            for url, page in live_pages.items()
        ]
    yield [
        _build_not_found_page(url) if rng.random() < _QUARANTINED_NOT_FOUND_RATIO else page
        for url, page in live_pages.items()
    ]


def _build_not_found_page(url: str) -> SimulatedPage:
    return SimulatedPage(url, "Page not found", "# Page not found\n\nIt may have moved.", 404)


def _add_crawl(store: Store, source: Source, pages: list[SimulatedPage], started_at: float) -> int:
    """Store a reconciled Firecrawl job directly, because a poll cannot backdate one, and return its ID."""
    ended_at = started_at + _RUN_SECONDS
    with store.write(started_at) as transaction:
        job = RemoteJob(f"simulated-{started_at:.0f}", progress=ProgressUpdate(start_url=_PAGE_POOL.url))
        crawl = transaction.attach_job(source, job, _REQUEST)
        for page_index, page in enumerate(pages):
            transaction.now = started_at + _RUN_SECONDS * page_index / len(pages)
            payload = msgspec.json.encode(build_document(page, f"{job.job_id}-{page_index}"))
            update = (
                PageFailure(page.url, page.error)
                if page.error
                else PageUpdate(
                    key=page.url,
                    url=page.url,
                    start=0,
                    end=len(payload),
                    title=page.title,
                    status_code=page.status_code,
                )
            )
            transaction.apply_updates(crawl, payload, [update], PageOrigin.FETCHED)
        progress = ProgressUpdate(
            status=JobStatus.COMPLETED, reported_page_count=crawl.page_count, credits_used=crawl.page_count
        )
        crawl.apply_progress(progress, ended_at)
        transaction.mark_reconciled(crawl)
        crawl.poll_state.next_poll_at = None
    return crawl.id
