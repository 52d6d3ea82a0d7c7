"""Random access by row index into the sort orders of a crawl of any size.

SQLite implements OFFSET n by scanning n rows. Each sort order is therefore partitioned into buckets with
stored row counts: a lookup sums a few hundred counts, then scans within one bucket.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import apsw

from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.index.query import SortKey

type RowKey = tuple[Any, int]  # A page's value in the sort column, and its page index.

BUCKETED_SORT_KEYS = [sort_key for sort_key in SortKey if sort_key is not SortKey.INSERTION_ORDER]
# Its parameters are a crawl id and a JSON array of page indexes.
PAGE_CONDITION_SQL = "crawl_id = ? AND page_index IN (SELECT value FROM json_each(?))"


def is_large_crawl(db: apsw.Connection, crawl_id: int) -> bool:
    return bool(fetch_value(db, "SELECT is_large FROM page_stats WHERE crawl_id = ? LIMIT 1", crawl_id))


@contextmanager
def update_sort_buckets(
    db: apsw.Connection,
    crawl_id: int,
    page_indexes: Iterable[int],
    bucket_rows: int,
    sort_keys: Sequence[SortKey] = BUCKETED_SORT_KEYS,
) -> Iterator[None]:
    """Keep the counts exact while the block inserts, updates or deletes `page_indexes` in `page_stats`."""
    query = f"SELECT page_index, {', '.join(sort_keys)} FROM page_stats WHERE {PAGE_CONDITION_SQL}"
    parameters = (crawl_id, str(list(page_indexes)))
    old_rows = fetch_rows(db, query, *parameters)
    yield
    new_rows = fetch_rows(db, query, *parameters)
    for column, sort_key in enumerate(sort_keys, 1):
        if old_rows:
            SortBuckets(db, crawl_id, sort_key).remove_keys([(row[column], row[0]) for row in old_rows])
        if new_rows:
            row_keys = [(row[column], row[0]) for row in new_rows]
            SortBuckets(db, crawl_id, sort_key).add_keys(row_keys, bucket_rows)


class SortBuckets:
    """A snapshot of the buckets of one crawl and sort order, taken at construction."""

    def __init__(self, db: apsw.Connection, crawl_id: int, sort_key: SortKey) -> None:
        self._db = db
        self._crawl_id = crawl_id
        self._sort_key = sort_key
        source_sql = "page_stats WHERE"
        if is_large_crawl(db, crawl_id):
            source_sql = f"page_stats INDEXED BY page_stats_by_{sort_key} WHERE is_large AND"
        self._from_clause = f"FROM {source_sql} crawl_id = ? AND ({sort_key}, page_index) >= (?, ?)"
        query = (
            "SELECT sort_value, page_index, row_count FROM sort_buckets WHERE crawl_id = ? AND sort_key = ? "
            "ORDER BY sort_value, page_index"
        )
        self._row_counts = {
            (sort_value, page_index): row_count
            for sort_value, page_index, row_count in fetch_rows(db, query, crawl_id, sort_key)
        }
        self._start_keys = list(self._row_counts)
        self._start_rows = [0, *accumulate(self._row_counts.values())]

    def __len__(self) -> int:
        return int(self._start_rows[-1])

    def get_page_indexes(self, start: int, stop: int) -> list[int]:
        """Return the page indexes of the rows in `range(start, stop)`."""
        bucket_index = bisect_right(self._start_rows, start) - 1
        offset = start - self._start_rows[bucket_index]
        row_keys = self._fetch_keys(self._start_keys[bucket_index], offset, stop - start)
        return [page_index for _, page_index in row_keys]

    def get_row_index(self, row_key: RowKey) -> int:
        bucket_index = bisect_right(self._start_keys, row_key) - 1
        query = f"SELECT count(*) {self._from_clause} AND ({self._sort_key}, page_index) < (?, ?)"
        offset = fetch_value(self._db, query, self._crawl_id, *self._start_keys[bucket_index], *row_key)
        return int(self._start_rows[bucket_index] + offset)

    def get_row_range(self, sort_value: int | str | None) -> range:
        """Return the rows whose sort column equals `sort_value`, or all rows if it is None."""
        if sort_value is None or not self._start_keys:
            return range(len(self))
        return range(self.get_row_index((sort_value, -1)), self.get_row_index((sort_value, len(self))))

    def add_keys(self, row_keys: list[RowKey], bucket_rows: int) -> None:
        """Count `row_keys` in their buckets, and split each bucket that reaches twice `bucket_rows`."""
        min_sort_value = "" if isinstance(row_keys[0][0], str) else -1
        start_keys = self._start_keys or [(min_sort_value, -1)]
        added_counts = Counter(start_keys[bisect_right(start_keys, row_key) - 1] for row_key in row_keys)
        for start_key, added_count in added_counts.items():
            row_count = self._row_counts.get(start_key, 0) + added_count
            while row_count >= 2 * bucket_rows:
                self._save_bucket(start_key, bucket_rows)
                (start_key,) = self._fetch_keys(start_key, bucket_rows, 1)
                row_count -= bucket_rows
            self._save_bucket(start_key, row_count)

    def remove_keys(self, row_keys: list[RowKey]) -> None:
        """Subtract `row_keys` from the counts of their buckets. An empty bucket keeps its start key."""
        bucket_indexes = Counter(bisect_right(self._start_keys, row_key) - 1 for row_key in row_keys)
        for bucket_index, removed_count in bucket_indexes.items():
            start_key = self._start_keys[bucket_index]
            self._save_bucket(start_key, self._row_counts[start_key] - removed_count)

    def _save_bucket(self, start_key: RowKey, row_count: int) -> None:
        self._db.execute(
            "REPLACE INTO sort_buckets VALUES (?, ?, ?, ?, ?)",
            (self._crawl_id, self._sort_key, *start_key, row_count),
        )

    def _fetch_keys(self, start_key: RowKey, offset: int, limit: int) -> list[RowKey]:
        columns = f"{self._sort_key}, page_index"
        query = f"SELECT {columns} {self._from_clause} ORDER BY {columns} LIMIT ? OFFSET ?"
        return fetch_rows(self._db, query, self._crawl_id, *start_key, limit, offset)
