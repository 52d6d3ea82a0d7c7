"""Data derived from stored pages: page statistics, sort orders, the site map and the full-text index.

It is stored in a separate file, `index.db`, so that indexing never contends for the write lock of `store.db`.
"""

from array import array
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, wraps
from typing import Concatenate, Self

import apsw
from msgspec.structs import replace

from crawlmon.store import Store
from crawlmon.store.database import read_transaction
from crawlmon.store.index import database, indexer, page_stats, search, sitemap, versions
from crawlmon.store.index.audits import AuditRepository
from crawlmon.store.index.backlog import Backlog, IndexLag
from crawlmon.store.index.limits import IndexLimits
from crawlmon.store.index.query import IndexedPage, IndexTotals, PageFilter, PageQuery, PageStats, SortKey
from crawlmon.store.index.result_sets import (
    InsertionOrderResultSet,
    ResultSet,
    create_result_set,
    find_first_matches,
)
from crawlmon.store.index.search import SearchHit, SearchResults, SearchScope
from crawlmon.store.index.sitemap import SiteMapNode
from crawlmon.store.index.tokenizer import find_hits
from crawlmon.store.pages import PageRow, build_page_id, get_crawl_id, get_page_index
from crawlmon.utils.progress import ProgressCallback, ignore_progress

__all__ = [
    "IndexLag",
    "IndexLimits",
    "IndexTotals",
    "IndexedPage",
    "InterruptError",
    "PageFilter",
    "PageIndex",
    "PageQuery",
    "PageStats",
    "SearchHit",
    "SearchResults",
    "SearchScope",
    "SiteMapNode",
    "SortKey",
    "find_hits",
    "retry_after_repair",
]

InterruptError = apsw.InterruptError

_DEFAULT_LIMITS = IndexLimits()
_IDS_PER_BATCH = 20_000


def retry_after_repair[**P, T](
    method: Callable[Concatenate[PageIndex, P], T],
) -> Callable[Concatenate[PageIndex, P], T]:
    """On one of `CORRUPTION_ERRORS`, repair the index and call `method` once more."""

    @wraps(method)
    def call_with_retry(index: PageIndex, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(index, *args, **kwargs)
        except database.CORRUPTION_ERRORS:
            index.repair_index()
            return method(index, *args, **kwargs)

    return call_with_retry


class PageIndex:
    """For one thread at a time, like its Store. Queries cover only indexed pages: see `get_lag`."""

    def __init__(self, store: Store, limits: IndexLimits = _DEFAULT_LIMITS) -> None:
        self.store = store
        self._limits = limits
        self.db = database.open_index(store.data_directory, store.db)
        self.audits = AuditRepository(self.db, store)
        self._backlog = Backlog(self.db, store.db)
        self._get_cached_result_set = lru_cache(maxsize=6)(
            lambda query, _revisions: create_result_set(self.db, store, limits, query)
        )

    def get_data_version(self) -> int:
        """Return a value that changes when another connection commits to `index.db`."""
        return int(self.db.pragma("data_version"))

    def interrupt_query(self) -> None:
        """Make the running query, if any, raise InterruptError. Can be called from any thread."""
        self.db.interrupt()
        self.store.db.interrupt()

    def repair_index(self) -> None:
        """Check the entire index, and reset it if it is corrupt or does not match the store."""
        database.repair_index(self.db, self.store.data_directory, self.store.db)
        self._backlog.clear_cache()

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @retry_after_repair
    def count_pages(self, query: PageQuery) -> int:
        with read_transaction(self.db):
            return len(self._get_result_set(query))

    @retry_after_repair
    def get_page_ids(self, query: PageQuery, ranges: Collection[range] | None = None) -> Sequence[int]:
        """Return the page ids at the row indexes in `ranges` (all rows if None), as a 64-bit array."""
        page_ids = array("q")
        with read_transaction(self.db):
            result_set = self._get_result_set(query)
            if ranges is None:
                ranges = [range(len(result_set))]
            for row_range in ranges:
                for start in row_range[::_IDS_PER_BATCH]:
                    page_ids.extend(
                        _slice_page_ids(result_set, query, start, min(start + _IDS_PER_BATCH, row_range.stop))
                    )
        return page_ids

    @retry_after_repair
    def find_first_page_ids(self, query: PageQuery, limit: int) -> list[int]:
        """Return up to `limit` first rows of `query`, without listing all matches. Can omit rare ones."""
        with read_transaction(self.db):
            page_indexes = find_first_matches(self.db, self.store, self._limits, query, limit)
        return [build_page_id(query.crawl_id, page_index) for page_index in page_indexes]

    @retry_after_repair
    def get_row_index(self, query: PageQuery, page_id: int) -> int | None:
        """Return the row index of `page_id` in the results of `query`, or None if it does not match."""
        with read_transaction(self.db):
            result_set = self._get_result_set(query)
            if get_crawl_id(page_id) != query.crawl_id:
                return None
            row_index = result_set.get_row_index(get_page_index(page_id))
            if query.descending and row_index is not None:
                return len(result_set) - 1 - row_index
            return row_index

    @retry_after_repair
    def attach_stats(self, pages: Sequence[PageRow]) -> list[IndexedPage]:
        page_ids = [page.id for page in pages]
        stats_by_page_id = page_stats.read_page_stats(self.db, page_ids)
        reasons = {
            page_id: verdict.reason
            for page_id, verdict in self.store.verdicts.get_by_page_ids(page_ids).items()
        }
        return [IndexedPage(page, stats_by_page_id.get(page.id), reasons.get(page.id)) for page in pages]

    @retry_after_repair
    def get_totals(self, crawl_id: int) -> IndexTotals:
        return page_stats.read_totals(self.db, crawl_id)

    @retry_after_repair
    def list_site_map_nodes(self, crawl_id: int, parent: str = "", *, limit: int = 500) -> list[SiteMapNode]:
        """Return the children of the node `parent`, sorted by name. The root's children are hosts."""
        return sitemap.list_child_nodes(self.db, crawl_id, parent, limit)

    @retry_after_repair
    def search_pages(
        self, text: str, scope: SearchScope | int | None = None, limit: int = 50
    ) -> SearchResults:
        """Return the pages that contain every word and quoted phrase of `text`.

        `scope` is a crawl id or a SearchScope. None selects the newest version of each URL.
        """
        return search.search_pages(
            self.db,
            self.store,
            text,
            scope or SearchScope.NEWEST_VERSIONS,
            set(self._backlog.iter_deleted_crawl_ids()),
            limit,
            self._limits.max_ranked_matches,
        )

    @retry_after_repair
    def list_url_pages(self, url: str) -> list[tuple[int, int]]:
        """Return (page id, text id) of each page of `url`, oldest first. Can include deleted crawls.

        Pages have the same text id if their titles and texts are equal.
        """
        return versions.list_url_pages(self.db, url)

    def get_lag(self, crawl_id: int | None = None) -> IndexLag:
        lags = self.get_backlog(None if crawl_id is None else [crawl_id]).values()
        return IndexLag(
            sum(lag.pending_stats_count for lag in lags), sum(lag.pending_text_count for lag in lags)
        )

    @retry_after_repair
    def get_backlog(
        self, crawl_ids: Collection[int] | None = None, *, limit: int | None = None
    ) -> dict[int, IndexLag]:
        """Return the lag of each crawl that needs `index_batch`, most recently modified first."""
        return self._backlog.get_lags(crawl_ids, limit)

    @retry_after_repair
    def index_batch(self, crawl_id: int, *, include_text: bool = True) -> int:
        """Index the next batch of the crawl's pages, and return the number of pages in it."""
        return indexer.index_batch(self.db, self.store, crawl_id, self._limits, include_text=include_text)

    def index_pending_pages(
        self,
        crawl_ids: Collection[int] | None = None,
        on_progress: ProgressCallback = ignore_progress,
        *,
        include_text: bool = True,
    ) -> None:
        """Index the pages that `crawl_ids` (all crawls if None) have at the time of the call.

        With `include_text=False`, skips the full-text index, which is several times faster.
        """

        def get_indexed_count(crawl_id: int) -> int:
            totals = self.get_totals(crawl_id)
            return totals.searchable_count if include_text else totals.page_count

        # In ascending order of crawl id, because appending to the B-trees fills their pages.
        page_ranges = {
            crawl_id: range(get_indexed_count(crawl_id), self.store.pages.count_pages(crawl_id))
            for crawl_id in sorted(self.get_backlog(crawl_ids))
        }
        total_count = sum(map(len, page_ranges.values()))
        done_count = 0
        for crawl_id, page_range in page_ranges.items():
            while True:
                batch_size = self.index_batch(crawl_id, include_text=include_text)
                is_deleted = not batch_size and self.store.crawls.get_by_id(crawl_id) is None
                pending_count = 0 if is_deleted else max(page_range.stop - get_indexed_count(crawl_id), 0)
                if page_range:
                    on_progress(done_count + max(len(page_range) - pending_count, 0), total_count)
                if not pending_count:
                    break
            done_count += len(page_range)

    @retry_after_repair
    def purge_batch(self) -> bool:
        """Delete one batch of rows of deleted crawls. Return False if there are none."""
        crawl_id = next(self._backlog.iter_deleted_crawl_ids(), None)
        if crawl_id is None:
            return self.audits.purge_deleted_audit()
        if not indexer.purge_batch(self.db, crawl_id, self._limits.purge_rows_per_batch):
            self._backlog.mark_purged(crawl_id)
        return True

    @retry_after_repair
    def merge_batch(self) -> bool:
        return versions.merge_batch(self.db)

    def _get_result_set(self, query: PageQuery) -> ResultSet:
        if query.path_prefix:
            prefix_page_count = sitemap.count_pages_under_path(self.db, query.crawl_id, query.path_prefix)
            if prefix_page_count == self.store.pages.count_pages(query.crawl_id):
                query = replace(query, path_prefix="")
        if query.sort_key is SortKey.INSERTION_ORDER and not query.is_filtered:
            return InsertionOrderResultSet(self.store.pages.count_pages(query.crawl_id))
        # `refresh` only adds new pages, so a change to an indexed page needs a new result set.
        totals = page_stats.read_totals(self.db, query.crawl_id)
        content_revision = totals.content_revision if totals.page_count else None
        uses_mutable_column = query.origin or query.sort_key in (SortKey.ORIGIN, SortKey.FLAGS)
        audit = self.audits.get_audit(query.crawl_id) if query.findings else None
        audited_at = audit.summary.audited_at if audit else None
        revisions = (content_revision, totals.row_revision if uses_mutable_column else 0, audited_at)
        result_set = self._get_cached_result_set(replace(query, descending=False), revisions)
        result_set.refresh()
        return result_set


def _slice_page_ids(result_set: ResultSet, query: PageQuery, start: int, stop: int) -> list[int]:
    row_count = len(result_set)
    start, stop = max(start, 0), min(stop, row_count)
    if start >= stop:
        return []
    if query.descending:
        page_indexes = result_set.get_page_indexes(row_count - stop, row_count - start)[::-1]
    else:
        page_indexes = result_set.get_page_indexes(start, stop)
    return [build_page_id(query.crawl_id, page_index) for page_index in page_indexes]
