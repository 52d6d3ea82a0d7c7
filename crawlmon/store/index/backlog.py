"""The crawls that have pages to index, or rows to purge from the index."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import apsw
from msgspec import Struct

from crawlmon.store.crawl_recovery import fetch_state_rows
from crawlmon.store.database import fetch_rows


class _CrawlState(NamedTuple):
    """The values of a crawl that the index depends on, according to the store or to `totals`."""

    page_count: int
    searchable_count: int
    content_revision: int
    started_at: int
    verdict_revision: int
    webhook_count: int


class IndexLag(Struct):
    """Numbers of stored pages that are not indexed yet."""

    # Missing from filtered and sorted results, the problem report, the site map and the totals.
    pending_stats_count: int = 0
    # Missing from search and from the text filter. At least `pending_stats_count`.
    pending_text_count: int = 0


class Backlog:
    """Compares `totals` with the store. A call's cost depends on the pending work, not on the crawl count.

    It checks only crawls with a new `revision`, and all crawls after another connection has written to the
    index.
    """

    def __init__(self, db: apsw.Connection, store_db: apsw.Connection) -> None:
        self._db = db
        self._store_db = store_db
        self._revision = 0
        self._data_version: int | None = None
        self._pending_crawls: dict[int, _CrawlState] = {}  # In ascending order of `revision`.
        self._deleted_crawl_ids: set[int] = set()

    def clear_cache(self) -> None:
        self._data_version = None

    def get_lags(self, crawl_ids: Collection[int] | None, limit: int | None = None) -> dict[int, IndexLag]:
        """Return the lag of up to `limit` crawls with pending work, most recently modified first."""
        if crawl_ids is None:
            self._refresh()
            stored_states = self._pending_crawls
        else:
            rows = self._read_stored_states("id IN (SELECT value FROM json_each(?))", str(list(crawl_ids)))
            stored_states = {crawl_id: state for crawl_id, _, state in rows if state}
        lags: dict[int, IndexLag] = {}
        indexed_crawl_ids = []
        for crawl_id, stored_state in reversed(stored_states.items()):
            if len(lags) == limit:
                break
            if lag := _compute_lag(stored_state, self._read_indexed_states([crawl_id]).get(crawl_id)):
                lags[crawl_id] = lag
            else:
                indexed_crawl_ids.append(crawl_id)
        for crawl_id in indexed_crawl_ids:
            del stored_states[crawl_id]
        return lags

    def iter_deleted_crawl_ids(self) -> Iterator[int]:
        """Yield the ids of the deleted crawls that still have rows in the index."""
        self._refresh()
        return iter(self._deleted_crawl_ids)

    def mark_purged(self, crawl_id: int) -> None:
        self._deleted_crawl_ids.discard(crawl_id)

    def _refresh(self) -> None:
        data_version = self._db.pragma("data_version")
        is_valid = data_version == self._data_version
        rows = self._read_stored_states("revision > ?", self._revision if is_valid else 0)
        indexed_states = self._read_indexed_states([crawl_id for crawl_id, _, _ in rows])
        # No query follows, so an interrupt cannot leave a partial update.
        if not is_valid:
            self._data_version = data_version
            self._revision = 0
            self._pending_crawls = {}
            self._deleted_crawl_ids = set()
        for crawl_id, revision, state in rows:
            self._revision = revision
            self._pending_crawls.pop(crawl_id, None)
            if state is None and crawl_id in indexed_states:
                self._deleted_crawl_ids.add(crawl_id)
            elif state and _compute_lag(state, indexed_states.get(crawl_id)):
                self._pending_crawls[crawl_id] = state

    def _read_stored_states(
        self, condition: str, parameter: int | str
    ) -> list[tuple[int, int, _CrawlState | None]]:
        """Return (crawl id, revision, state) rows. The state of a deleted or hidden crawl is None."""
        query = (
            "SELECT id, revision, iif(state ->> 'parent_id', NULL, state ->> 'page_count'), "
            "coalesce(state ->> 'content_revision', 0), "
            "CAST(state ->> 'started_at' AS INTEGER), coalesce(state ->> '$.assessment.revision', 0), "
            "coalesce(state ->> '$.page_counts_by_origin.webhook', 0) "
            f"FROM crawls WHERE {condition} ORDER BY revision"
        )
        return [
            (crawl_id, revision, None if page_count is None else _CrawlState(page_count, page_count, *values))
            for crawl_id, revision, page_count, *values in fetch_state_rows(self._store_db, query, parameter)
        ]

    def _read_indexed_states(self, crawl_ids: Collection[int]) -> dict[int, _CrawlState]:
        query = (
            f"SELECT crawl_id, {', '.join(_CrawlState._fields)} FROM totals "
            "WHERE crawl_id IN (SELECT value FROM json_each(?))"
        )
        rows = fetch_rows(self._db, query, str(list(crawl_ids)))
        return {crawl_id: _CrawlState(*values) for crawl_id, *values in rows}


def _compute_lag(stored: _CrawlState, indexed: _CrawlState | None) -> IndexLag | None:
    """Return None if the index is current. The counts are 0 if every page is indexed."""
    if stored == indexed or not (stored.page_count or indexed):
        return None
    if indexed is None or indexed.content_revision != stored.content_revision:
        return IndexLag(stored.page_count, stored.page_count)
    return IndexLag(
        max(stored.page_count - indexed.page_count, 0), max(stored.page_count - indexed.searchable_count, 0)
    )
