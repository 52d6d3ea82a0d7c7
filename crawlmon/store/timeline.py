"""Progress samples of crawls, and the uptime intervals of the receiver."""

from itertools import pairwise

import apsw
from msgspec import Struct

from crawlmon.model import Crawl, PageOrigin
from crawlmon.store.database import fetch_rows, fetch_value

# The engine extends the current uptime interval at this period.
HEARTBEAT_INTERVAL_SECONDS = 10.0
_RATE_WINDOW_SECONDS = 120
_MIN_RATE_WINDOW_SECONDS = 5


class TimeBucket(Struct):
    start: float
    end: float
    non_recovered_count: int
    recovered_count: int


class TimelineRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def record_sample(self, crawl: Crawl, now: float) -> None:
        # Counts must increase with `second`, so if the clock was set back, overwrite the last row.
        self._db.execute(
            "REPLACE INTO progress_samples VALUES (?1, "
            "max(?2, (SELECT coalesce(max(second), 0) FROM progress_samples WHERE crawl_id = ?1)), "
            "?3, ?4, ?5)",
            (
                crawl.id,
                int(now),
                crawl.page_count,
                crawl.page_counts_by_origin.get(PageOrigin.RECOVERED, 0),
                crawl.known_page_count,
            ),
        )

    def retract_recovered_page(self, crawl_id: int, received_at: float) -> None:
        """Count a page that was sampled as recovered at `received_at` as not recovered."""
        self._db.execute(
            "UPDATE progress_samples SET recovered_count = max(recovered_count - 1, 0) "
            "WHERE crawl_id = ? AND second >= ?",
            (crawl_id, int(received_at)),
        )

    def list_buckets(
        self, crawl_id: int, start: int, bucket_seconds: int, bucket_count: int
    ) -> list[TimeBucket]:
        """Return the page counts of `bucket_count` intervals. The cost is independent of the crawl's size."""
        edges = [start + index * bucket_seconds for index in range(bucket_count + 1)]
        cumulative_counts = fetch_rows(
            self._db,
            "SELECT edge.value, coalesce(page_count - recovered_count, 0), coalesce(recovered_count, 0) "
            "FROM json_each(?2) AS edge LEFT JOIN progress_samples ON crawl_id = ?1 AND second = "
            "(SELECT max(second) FROM progress_samples WHERE crawl_id = ?1 AND second < edge.value)",
            crawl_id,
            str(edges),
        )
        return [
            TimeBucket(lower[0], upper[0], upper[1] - lower[1], upper[2] - lower[2])
            for lower, upper in pairwise(cumulative_counts)
        ]

    def get_last_sample_time(self, crawl_id: int, start: float, end: float) -> int | None:
        """Return the time of the last sample whose entire second lies between `start` and `end`."""
        query = "SELECT max(second) FROM progress_samples WHERE crawl_id = ? AND second BETWEEN ? AND ?"
        sampled_at: int | None = fetch_value(self._db, query, crawl_id, start, end - 1)
        return sampled_at

    def get_pages_per_minute(self, crawl: Crawl, now: float) -> float | None:
        """Return the recent crawl rate from `known_page_count`, which recovered pages do not inflate."""
        query = "SELECT second, known_page_count FROM progress_samples WHERE crawl_id = ?"
        window_start = now - _RATE_WINDOW_SECONDS
        sample = fetch_value(
            self._db, f"{query} AND second <= ? ORDER BY second DESC LIMIT 1", crawl.id, window_start
        )
        if sample is None:
            sample = fetch_value(self._db, f"{query} ORDER BY second LIMIT 1", crawl.id)
        if sample is None:
            return None
        sampled_at, sampled_page_count = sample
        if now - sampled_at < _MIN_RATE_WINDOW_SECONDS:
            return None
        return float((crawl.known_page_count - sampled_page_count) * 60 / (now - sampled_at))

    def start_uptime_interval(self, now: float) -> int:
        return int(
            fetch_value(self._db, "INSERT INTO uptime_intervals VALUES (NULL, ?1, ?1) RETURNING id", now)
        )

    def extend_uptime_interval(self, interval_id: int, now: float) -> bool:
        """Extend the interval to `now`, and return whether it was extended.

        It is not extended after missed heartbeats: no delivery could be stored during that time either.
        """
        query = "UPDATE uptime_intervals SET end = ?1 WHERE id = ?2 AND ?1 - end BETWEEN 0 AND ?3"
        self._db.execute(query, (now, interval_id, 2 * HEARTBEAT_INTERVAL_SECONDS))
        return self._db.changes() > 0

    def list_downtime(self, start: float, end: float) -> list[tuple[float, float]]:
        """Return the intervals between `start` and `end` in which the receiver was stopped or suspended."""
        query = "SELECT start, end FROM uptime_intervals WHERE end >= ? AND start <= ? ORDER BY start"
        downtime_intervals = []
        covered_until = start
        for uptime_start, uptime_end in fetch_rows(
            self._db, query, start - 2 * HEARTBEAT_INTERVAL_SECONDS, end
        ):
            if uptime_start > covered_until:
                downtime_intervals.append((covered_until, uptime_start))
            covered_until = max(covered_until, uptime_end)
        if end - covered_until > 2 * HEARTBEAT_INTERVAL_SECONDS:
            downtime_intervals.append((covered_until, end))
        return downtime_intervals
