"""Deletion of crawls that are older than `Settings.retention_days`."""

import time

from crawlmon.model import Crawl, Settings
from crawlmon.store import Store
from crawlmon.utils.formatting import SECONDS_PER_DAY


def is_expired(crawl: Crawl, retention_days: int, now: float) -> bool:
    # The retention period of an old crawl starts when it was imported or its last page was recovered.
    last_modified_at = max(crawl.ended_at or 0, crawl.first_seen_at, crawl.last_page_at or 0)
    return crawl.has_ended and last_modified_at < now - retention_days * SECONDS_PER_DAY


def delete_expired_crawls(store: Store, now: float | None = None) -> int:
    """Delete the crawls older than `Settings.retention_days`, if it is set, and return their count."""
    if now is None:
        now = time.time()
    retention_days = store.key_values.get(Settings).retention_days
    if retention_days is None or retention_days < 1:
        return 0
    deleted_count = 0
    for candidate in store.crawls.list_all():
        if is_expired(candidate, retention_days, now):
            with store.write() as transaction:
                if (crawl := transaction.find_crawl(candidate.id)) and is_expired(crawl, retention_days, now):
                    transaction.delete_crawl(crawl)
                    deleted_count += 1
    return deleted_count
