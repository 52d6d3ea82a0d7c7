"""Poll intervals and retry delays."""

import math
import random
from typing import NamedTuple

from crawlmon.model import Crawl, JobStatus, PollErrorCode
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import RunsLocally
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.formatting import SECONDS_PER_DAY

# Coalesces the poll requests from a burst of webhooks into one poll.
MIN_POLL_INTERVAL_SECONDS = 1.0
_DEFAULT_POLL_INTERVAL_SECONDS = 5.0
_MAX_POLL_INTERVAL_SECONDS = 300.0
_ABANDONED_THRESHOLD_SECONDS = SECONDS_PER_DAY
_ABANDONED_POLL_INTERVAL_SECONDS = 3600.0
_MAX_REFETCH_BYTES_PER_SECOND = 100_000
# A slow scrape can finish after a cancelled crawl is reconciled, so polling continues for this period.
_POST_CANCEL_POLL_PERIOD_SECONDS = 900.0
_POST_CANCEL_POLL_INTERVAL_SECONDS = 60.0
_INTERVAL_PER_CRAWL_SECONDS = 0.5  # Limits a source to 25% of Firecrawl's lowest rate limit.


class _RetryPolicy(NamedTuple):
    initial_seconds: float
    max_seconds: float
    growth_factor: float = 2.0
    max_attempts: float = math.inf


# Each finite `max_attempts` spans about one day. After that, or for an error code without a policy,
# polling stops until the source changes or the user requests a sync.
_RETRY_POLICIES = {
    PollErrorCode.PROVIDER_DOWN: _RetryPolicy(1.0, 120.0),
    PollErrorCode.KEYRING_LOCKED: _RetryPolicy(30.0, 300.0),
    PollErrorCode.MISSING_HEADER: _RetryPolicy(
        2.0, 300.0
    ),  # Session secrets can arrive after the first poll.
    PollErrorCode.NOT_FOUND: _RetryPolicy(1.0, 3600.0, max_attempts=36),
    PollErrorCode.INVALID_RESPONSE: _RetryPolicy(10.0, 1800.0),
    # Each attempt can download most of the crawl again.
    PollErrorCode.INCOMPLETE_LISTING: _RetryPolicy(10.0, 21_600.0, growth_factor=4, max_attempts=11),
}


def get_next_poll_time(
    crawl: Crawl, now: float, running_crawl_count: int, refetch_bytes: int = 0
) -> float | None:
    """Return the time of the next poll of `crawl`, or None if polling is finished.

    The interval grows with the crawl's idle time, with `running_crawl_count` (running crawls of the same
    source), and with `refetch_bytes` (response bytes that the next poll downloads again).
    """
    if isinstance(PROVIDERS[crawl.provider], RunsLocally):
        return None if crawl.reconciled else now + MIN_POLL_INTERVAL_SECONDS
    idle_seconds = now - crawl.last_activity_at
    if crawl.reconciled:
        may_get_more_pages = (
            crawl.status is JobStatus.CANCELLED
            and (crawl.provider_stats.estimated_total or 0) > crawl.known_page_count
        )
        is_recent = now - max(crawl.last_activity_at, crawl.ended_at or 0) < _POST_CANCEL_POLL_PERIOD_SECONDS
        return (
            now + _add_jitter(_POST_CANCEL_POLL_INTERVAL_SECONDS)
            if may_get_more_pages and is_recent
            else None
        )
    if idle_seconds > _ABANDONED_THRESHOLD_SECONDS:
        return now + _add_jitter(_ABANDONED_POLL_INTERVAL_SECONDS)
    load_interval_seconds = max(
        _INTERVAL_PER_CRAWL_SECONDS * running_crawl_count, refetch_bytes / _MAX_REFETCH_BYTES_PER_SECOND
    )
    interval_seconds = max(_DEFAULT_POLL_INTERVAL_SECONDS, idle_seconds / 10, load_interval_seconds)
    return now + _add_jitter(min(interval_seconds, _MAX_POLL_INTERVAL_SECONDS))


def get_retry_time(
    error_code: PollErrorCode, failure_count: int, now: float, rate_limited_until: float
) -> float | None:
    if error_code is PollErrorCode.RATE_LIMIT:
        return max(rate_limited_until, now) + random.uniform(0.05, 0.5)
    policy = _RETRY_POLICIES.get(error_code)
    if policy is None or failure_count >= policy.max_attempts:
        return None
    delay_seconds = compute_backoff_seconds(
        failure_count - 1, policy.initial_seconds, policy.max_seconds, policy.growth_factor
    )
    return now + _add_jitter(delay_seconds)


def _add_jitter(seconds: float) -> float:
    return seconds * random.uniform(0.8, 1.2)
