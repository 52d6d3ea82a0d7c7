"""Finds the removed pages that a comparison of two crawls misses, because the old crawl did not see them."""

from collections.abc import Iterator

from crawlmon.analysis.changes import PageChange
from crawlmon.analysis.comparison import compare_crawls, find_previous_crawl
from crawlmon.analysis.removal import get_crawl_removal_caveat
from crawlmon.model import Crawl
from crawlmon.store import Store

_MAX_EARLIER_CRAWLS = 5


def iter_late_removals(store: Store, old_crawl: Crawl, new_crawl: Crawl) -> Iterator[PageChange]:
    """Yield each page of an earlier crawl that is not seen in `old_crawl`, and removed from `new_crawl`."""
    if get_crawl_removal_caveat(old_crawl, new_crawl):
        return
    crawls = store.crawls.list_all()
    yielded_urls: set[str] = set()
    earlier_crawl = find_previous_crawl(crawls, old_crawl)
    for _ in range(_MAX_EARLIER_CRAWLS):
        if earlier_crawl is None or earlier_crawl.scope != new_crawl.scope:
            return
        not_seen = compare_crawls(store, earlier_crawl, old_crawl, measure=False).not_seen
        if not_seen_urls := {change.url for change in not_seen} - yielded_urls:
            for change in compare_crawls(store, earlier_crawl, new_crawl, measure=False).removed:
                if change.url in not_seen_urls and change.new_id is None:
                    yielded_urls.add(change.url)
                    yield change
        if not earlier_crawl.failure_count + earlier_crawl.suspect_count and not (
            get_crawl_removal_caveat(earlier_crawl, earlier_crawl) or earlier_crawl.has_shrunk
        ):
            return  # This crawl saw every page that existed.
        earlier_crawl = find_previous_crawl(crawls, earlier_crawl)
