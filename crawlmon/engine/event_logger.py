"""Writes crawl state changes and rejected deliveries to the log."""

import logging
import time

from crawlmon.model import CrawlState, Severity
from crawlmon.services.crawl_summary import summarize_stored_crawl
from crawlmon.store import Store
from crawlmon.store.events import EventReader
from crawlmon.utils.formatting import pluralize

log = logging.getLogger(__name__)

_LOGGED_STATES = (CrawlState.STALLED, CrawlState.SUSPECT, CrawlState.BLOCKED, CrawlState.RECONCILED)
_REJECTION_LOG_INTERVAL_SECONDS = 60.0  # Anyone who can reach the port can cause rejections.


class EventLogger:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._event_reader = EventReader(store.events)
        self._logged_rejection_counts = {
            stats.source: stats.stored_count + stats.evicted_count
            for stats in store.rejected_deliveries.list_stats()
        }
        self._next_rejection_log_times: dict[str, float] = {}  # By source, on the monotonic clock.

    def log_new_events(self, now: float) -> None:
        for event in self._event_reader.read_new_events():
            if event.state in _LOGGED_STATES and (crawl := self._store.crawls.get_by_id(event.crawl_id)):
                summary = summarize_stored_crawl(self._store, crawl, now)
                level = logging.INFO if summary.severity is Severity.GOOD else logging.WARNING
                log.log(level, "%s: %s. %s", crawl.qualified_id, summary.state_label, summary.text)
        self._log_new_rejections()

    def _log_new_rejections(self) -> None:
        previous_counts = self._logged_rejection_counts
        logged_counts = {}
        for stats in self._store.rejected_deliveries.list_stats():
            total_count = stats.stored_count + stats.evicted_count
            # The total decreases when rejected deliveries are ingested or discarded.
            logged_count = min(previous_counts.get(stats.source, 0), total_count)
            is_due = time.monotonic() >= self._next_rejection_log_times.get(stats.source, 0)
            if is_due and total_count > logged_count:
                count_text = pluralize(total_count - logged_count, "delivery", "deliveries")
                log.warning("Source %s rejected %s. %s", stats.source, count_text, stats.last_reason or "")
                self._next_rejection_log_times[stats.source] = (
                    time.monotonic() + _REJECTION_LOG_INTERVAL_SECONDS
                )
                logged_count = total_count
            logged_counts[stats.source] = logged_count
        self._logged_rejection_counts = logged_counts
