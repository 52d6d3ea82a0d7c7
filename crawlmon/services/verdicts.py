"""Use cases for page verdicts: assessing crawls without an engine, and overruling the classifier."""

from collections.abc import Collection
from contextlib import suppress

from crawlmon.model import Crawl, CrawlmonError
from crawlmon.store import Store
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.pages import PageRow
from crawlmon.utils.progress import ProgressCallback, ignore_progress

MAX_SMALL_CRAWL_PAGES = 1000  # Assessed in about a second.


def list_unassessed_crawls(store: Store) -> list[Crawl]:
    """Return the crawls whose verdicts are out of date, oldest first.

    If an engine is running, it is left to assess the unfinished and the large crawls.
    """
    crawls = [crawl for crawl in store.crawls.list_all() if not crawl.is_assessed]
    if not crawls:
        return []
    from crawlmon.ipc.engine_lock import is_engine_running  # Slow to import.

    if is_engine_running(store.data_directory):
        crawls = [
            crawl
            for crawl in crawls
            if crawl.is_download_finished and crawl.page_count <= MAX_SMALL_CRAWL_PAGES
        ]
    return sorted(crawls, key=lambda crawl: crawl.started_at)


def assess_crawls(
    store: Store, crawls: Collection[Crawl], on_progress: ProgressCallback = ignore_progress
) -> list[Crawl]:
    """Bring the verdicts of `crawls` up to date, and return those that have not been deleted."""
    if all(crawl.is_assessed for crawl in crawls):
        return list(crawls)
    from crawlmon.analysis.assessment import assess_crawl  # Slow to import: it compiles many patterns.

    assessed_crawls = []
    crawl_cache = store.crawls.create_cache()
    for crawl in crawls:
        with suppress(CrawlDeletedError):
            assessed_crawls.append(assess_crawl(store, crawl.id, on_progress, crawl_cache))
    return assessed_crawls


def find_pages(store: Store, crawl: Crawl, urls: Collection[str]) -> list[PageRow]:
    """Return the pages of `crawl` with one of `urls`. Raises CrawlmonError if a URL has no page."""
    pages = store.pages.list_by_urls(crawl.id, urls)
    if unknown_urls := set(urls) - {page.url for page in pages}:
        raise CrawlmonError(f"{crawl.qualified_id} has no page with the URL {min(unknown_urls)[:200]!r}.")
    return pages


def override_verdicts(
    store: Store, crawl_id: int, page_ids: Collection[int], is_suspect: bool | None
) -> None:
    """Mark `page_ids` as suspect or as good. If `is_suspect` is None, restore the classifier's verdicts."""
    with store.write() as transaction:
        store.crawls.require_by_id(crawl_id)
        store.verdicts.put_overrides(crawl_id, page_ids, is_suspect)
        transaction.update_assessment(crawl_id, have_verdicts_changed=True)
