"""The record of damaged pages. A damaged page counts as missing until it is replaced or repaired."""

from collections.abc import Sequence
from contextlib import suppress

from crawlmon.store import Store
from crawlmon.store.errors import STORAGE_ERRORS
from crawlmon.store.pages import PageRow, get_crawl_id
from crawlmon.utils.formatting import SECONDS_PER_DAY

_RECENT_SECONDS = 7 * SECONDS_PER_DAY


def verify_crawl(store: Store, crawl_id: int) -> None:
    """Read every page of the crawl, and update the record of its damaged pages."""
    pages = store.pages.iter_pages(crawl_id, store.pages.count_pages(crawl_id))
    save_damaged_pages(store, store.pages.find_damaged(pages))
    clear_repaired_pages(store, crawl_id)


def verify_recent_crawls(store: Store, now: float) -> None:
    """Verify the reconciled crawls that are recent enough for their provider to still have the pages."""
    source_names = {source.name for source in store.sources.list_all()}
    for crawl in store.crawls.list_all():
        if (
            crawl.reconciled
            and crawl.source in source_names
            and now - crawl.last_activity_at < _RECENT_SECONDS
        ):
            verify_crawl(store, crawl.id)


def save_damaged_pages(store: Store, pages: Sequence[PageRow]) -> None:
    """Record `pages` as damaged, if the store is writable."""
    # A read must not fail because the disk is full or another writer holds the lock. The next read retries.
    with suppress(*STORAGE_ERRORS):
        if pages and not store.db.in_transaction:
            recorded_ids = set(store.pages.list_damaged_ids())
            _set_pages_damaged(
                store, [page for page in pages if page.id not in recorded_ids], is_damaged=True
            )


def clear_repaired_pages(store: Store, crawl_id: int | None = None) -> None:
    """Read the pages that are recorded as damaged, and clear the record of those that are intact."""
    pages = store.pages.list_by_ids(store.pages.list_damaged_ids(crawl_id))
    damaged_ids = {page.id for page in store.pages.find_damaged(pages)}
    _set_pages_damaged(store, [page for page in pages if page.id not in damaged_ids], is_damaged=False)


def _set_pages_damaged(store: Store, pages: Sequence[PageRow], *, is_damaged: bool) -> None:
    if not pages:
        return
    with store.write() as transaction:
        for page in pages:
            crawl = transaction.find_crawl(get_crawl_id(page.id))
            # The row differs if the page was replaced after it was read.
            if crawl and store.pages.list_by_ids([page.id]) == [page]:
                transaction.set_page_damaged(crawl, page.id, is_damaged=is_damaged)
