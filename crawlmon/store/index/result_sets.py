"""Result sets: the pages of a query in ascending order, with a length, slicing and row lookup."""

import sys
from array import array
from bisect import bisect_left, insort
from collections.abc import Sequence
from typing import Any, Protocol

import apsw
import msgspec
from msgspec.structs import replace

from crawlmon.store import Store
from crawlmon.store.database import fetch_value
from crawlmon.store.index import page_stats, sitemap
from crawlmon.store.index.audits import build_finding_condition
from crawlmon.store.index.limits import IndexLimits
from crawlmon.store.index.query import PageFilter, PageQuery, SortKey
from crawlmon.store.index.search import MATCHES_IN_CRAWL_SQL
from crawlmon.store.index.sort_buckets import RowKey, SortBuckets, is_large_crawl
from crawlmon.store.index.tokenizer import build_match_expression, sanitize_query_text
from crawlmon.store.pages import get_page_index

_FILTER_CONDITIONS = {
    PageFilter.SUSPECT: "page_index IN (SELECT value FROM json_each(:suspect_indexes))",
    PageFilter.ERRORS: page_stats.IS_ERROR_SQL,
    PageFilter.THIN: page_stats.IS_THIN_SQL,
    PageFilter.DUPLICATES: "duplicate_of NOT NULL",
}
_MATCHES_URL_OR_TITLE_SQL = "path LIKE :url_pattern ESCAPE '\\' OR instr(title, :title)"
_MATCHES_FULL_TEXT_SQL = f"+page_index IN (SELECT page_id & 0xffffffff FROM {MATCHES_IN_CRAWL_SQL})"
_SCAN_PLAN = "WHERE 1"
# If most pages match, looking up the text of each page is faster than looking up the pages of each text.
_TEXT_JOIN_PLAN = "CROSS JOIN page_versions ON page_id = (:crawl_id << 32) + page_index WHERE 1"
_HAS_MATCHING_TEXT_ID_SQL = (
    "+text_id IN (SELECT rowid FROM full_text WHERE full_text MATCH :match_expression)"
)
_TEXT_SAMPLE_SIZE = 1000
_HAS_MATCHING_TEXT_SQL = (
    "EXISTS (SELECT 1 FROM page_versions CROSS JOIN full_text ON full_text.rowid = text_id "
    "WHERE page_id = (:crawl_id << 32) + page_index AND full_text MATCH :match_expression)"
)
_LIKE_ESCAPES = {ord(character): f"\\{character}" for character in "%_\\"}


class ResultSet(Protocol):
    def __len__(self) -> int: ...
    def get_page_indexes(self, start: int, stop: int) -> Sequence[int]: ...
    def get_row_index(self, page_index: int) -> int | None: ...


class InsertionOrderResultSet:
    """Does not read the index, so it includes each page as soon as it is stored."""

    def __init__(self, page_count: int) -> None:
        self._page_count = page_count

    def __len__(self) -> int:
        return self._page_count

    def get_page_indexes(self, start: int, stop: int) -> Sequence[int]:
        return range(start, stop)

    def get_row_index(self, page_index: int) -> int | None:
        return page_index if page_index < self._page_count else None


class SortedResultSet:
    """All pages of a crawl in one sort order, or only those with `sort_value`, in insertion order."""

    def __init__(self, db: apsw.Connection, query: PageQuery, sort_value: int | str | None = None) -> None:
        self._db = db
        self._query = query
        self._sort_value = sort_value
        self._buckets = SortBuckets(db, query.crawl_id, query.sort_key)
        self._row_range = self._buckets.get_row_range(sort_value)

    def __len__(self) -> int:
        return len(self._row_range)

    def get_page_indexes(self, start: int, stop: int) -> Sequence[int]:
        return self._buckets.get_page_indexes(self._row_range.start + start, self._row_range.start + stop)

    def get_row_index(self, page_index: int) -> int | None:
        row_key = _fetch_row_key(self._db, self._query, page_index)
        if row_key[0] is None or (row_index := self._buckets.get_row_index(row_key)) not in self._row_range:
            return None
        return row_index - self._row_range.start

    def refresh(self) -> None:
        if page_stats.read_totals(self._db, self._query.crawl_id).page_count != len(self._buckets):
            buckets = SortBuckets(self._db, self._query.crawl_id, self._query.sort_key)
            # Query before assigning, so that an interrupt leaves both attributes unchanged.
            self._row_range = buckets.get_row_range(self._sort_value)
            self._buckets = buckets


class FilteredResultSet:
    """Holds a 4-byte page index per match. `refresh` filters only newly indexed pages where it can."""

    def __init__(
        self, db: apsw.Connection, store: Store, query: PageQuery, insertion_cost_factor: int
    ) -> None:
        self._db = db
        self._store = store
        self._query = query
        self._insertion_cost_factor = insertion_cost_factor
        self._page_indexes = array("I")
        self._scanned_count = 0
        self._verdict_revision = 0

    def __len__(self) -> int:
        return len(self._page_indexes)

    def get_page_indexes(self, start: int, stop: int) -> Sequence[int]:
        return self._page_indexes[start:stop]

    def get_row_index(self, page_index: int) -> int | None:
        row_key = self._fetch_row_key(page_index)
        if row_key[0] is None:
            return None
        row_index = bisect_left(self._page_indexes, row_key, key=self._fetch_row_key)
        return row_index if page_index in self._page_indexes[row_index : row_index + 1] else None

    def refresh(self) -> None:
        indexed_count = self._count_indexed_pages()
        verdict_revision = self._fetch_verdict_revision()
        if indexed_count < self._scanned_count or verdict_revision != self._verdict_revision:
            self._page_indexes = array("I")
            self._scanned_count = 0
            self._verdict_revision = verdict_revision
        if indexed_count == self._scanned_count:
            return
        new_indexes = self._select_matches(self._scanned_count, indexed_count)
        if self._query.sort_key is SortKey.INSERTION_ORDER or not self._page_indexes:
            self._page_indexes.extend(new_indexes)
        elif len(new_indexes) * self._insertion_cost_factor > len(self._page_indexes):
            self._page_indexes = self._select_matches(0, indexed_count)
        else:
            # Insert into a copy, so that an interrupt leaves `_page_indexes` unchanged.
            merged_indexes = self._page_indexes[:]
            for page_index in new_indexes:
                insort(merged_indexes, page_index, key=self._fetch_row_key)
            self._page_indexes = merged_indexes
        self._scanned_count = indexed_count

    def filter_pages(self, page_indexes: Sequence[int], limit: int) -> list[int]:
        """Return the first `limit` matches among `page_indexes`, in their order. Needs no `refresh`."""
        sql = (
            "SELECT json_group_array(page_index) FROM (SELECT page_index "
            "FROM (SELECT value FROM json_each(:page_indexes)) CROSS JOIN page_stats ON page_index = value "
            f"WHERE {_build_filter_sql(self._query, _HAS_MATCHING_TEXT_SQL)} LIMIT :limit)"
        )
        parameters = self._build_parameters(0, self._count_indexed_pages())
        parameters |= {"page_indexes": str(list(page_indexes)), "limit": limit}
        return msgspec.json.decode(self._db.execute(sql, parameters).get, type=list[int])

    def _count_indexed_pages(self) -> int:
        totals = page_stats.read_totals(self._db, self._query.crawl_id)
        return totals.searchable_count if self._query.text.strip() else totals.page_count

    def _fetch_row_key(self, page_index: int) -> RowKey:
        return _fetch_row_key(self._db, self._query, page_index)

    def _fetch_verdict_revision(self) -> int:
        """Return a value that changes when pages that were already scanned enter or leave the result."""
        if self._query.page_filter is not PageFilter.SUSPECT:
            return 0
        crawl = self._store.crawls.get_by_id(self._query.crawl_id)
        return crawl.assessment.revision if crawl else 0

    def _list_suspect_indexes(self) -> list[int]:
        if self._query.page_filter is not PageFilter.SUSPECT:
            return []
        return list(map(get_page_index, self._store.verdicts.get_suspect_reasons(self._query.crawl_id)))

    def _select_matches(self, start: int, stop: int) -> array[int]:
        """Return the matching page indexes in `range(start, stop)`, in the order of `sort_key`."""
        parameters = self._build_parameters(start, stop)
        query_plan = self._choose_query_plan(start, stop)
        matches_text_sql = _MATCHES_FULL_TEXT_SQL
        if query_plan == _SCAN_PLAN and self._is_common_expression(
            parameters["match_expression"], stop - start
        ):
            query_plan, matches_text_sql = _TEXT_JOIN_PLAN, _HAS_MATCHING_TEXT_ID_SQL
        order_sql: str = self._query.sort_key
        if self._query.sort_key is not SortKey.INSERTION_ORDER:
            order_sql = f"+{order_sql}"  # Unary plus keeps SQLite from scanning the sort column's index.
        # Fetch one blob, so that the GIL stays released for the GUI thread during the entire query.
        packed_indexes = self._db.execute(
            "SELECT unhex(group_concat(format('%08x', page_index), '')) FROM "
            f"(SELECT page_index FROM page_stats {query_plan} "
            f"AND {_build_filter_sql(self._query, matches_text_sql)} ORDER BY {order_sql}, page_index)",
            parameters,
        ).get
        page_indexes = array("I", packed_indexes or b"")
        if sys.byteorder == "little":
            page_indexes.byteswap()
        return page_indexes

    def _build_parameters(self, start: int, stop: int) -> dict[str, Any]:
        """Return the parameters of `_build_filter_sql` for the page indexes `range(start, stop)`."""
        query = self._query
        text = sanitize_query_text(query.text)
        url_part = sitemap.get_display_path(text) if "://" in text else sitemap.unquote_url_part(text)
        return {
            **(build_finding_condition(query.crawl_id, query.findings)[1] if query.findings else {}),
            "crawl_id": query.crawl_id,
            "start": start,
            "stop": stop,
            "origin": query.origin,
            "change_type": query.change_type,
            "suspect_indexes": str(self._list_suspect_indexes()),
            "prefix": query.path_prefix,
            "url_pattern": f"%{url_part.translate(_LIKE_ESCAPES)}%",
            "title": text.casefold(),
            "match_expression": build_match_expression(text),
        }

    def _is_common_expression(self, match_expression: str, page_count: int) -> bool:
        """Whether most of a sample of texts match. False if the index has over 2 * `page_count` texts."""
        text_count = fetch_value(self._db, "SELECT coalesce(max(id), 0) FROM texts")
        if not match_expression or 2 * page_count < text_count:
            return False
        sample_size = min(text_count, _TEXT_SAMPLE_SIZE)
        query = "SELECT count(*) FROM full_text WHERE full_text MATCH ? AND rowid <= ?"
        return bool(2 * fetch_value(self._db, query, match_expression, sample_size) > sample_size)

    def _choose_query_plan(self, start: int, stop: int) -> str:
        """Return an index hint and a WHERE clause. Without them, SQLite scans the crawl for a few matches."""
        query = self._query
        if (
            start > 0
            or query.page_filter is PageFilter.SUSPECT
            or not is_large_crawl(self._db, query.crawl_id)
        ):
            return _SCAN_PLAN
        if 0 < sitemap.count_pages_under_path(self._db, query.crawl_id, query.path_prefix) < stop // 4:
            return f"WHERE page_index IN ({sitemap.PAGE_INDEXES_UNDER_PREFIX_SQL})"
        if query.page_filter is PageFilter.ERRORS:
            return "INDEXED BY page_stats_by_status_code WHERE is_large"
        if query.page_filter is PageFilter.THIN:
            return "INDEXED BY page_stats_by_word_count WHERE is_large"
        if query.page_filter is PageFilter.DUPLICATES:
            return "INDEXED BY page_stats_by_duplicate_of WHERE 1"
        if query.origin:
            return "INDEXED BY page_stats_by_origin WHERE is_large"
        if query.change_type:
            return "INDEXED BY page_stats_by_change_type WHERE is_large"
        return _SCAN_PLAN


def create_result_set(
    db: apsw.Connection, store: Store, limits: IndexLimits, query: PageQuery
) -> SortedResultSet | FilteredResultSet:
    if not query.is_filtered:
        return SortedResultSet(db, query)
    # One equality filter in insertion order is a contiguous range of that column's sort order.
    for sort_key, field_name in (
        (SortKey.ORIGIN, "origin"),
        (SortKey.CHANGE_TYPE, "change_type"),
    ):
        sort_value = getattr(query, field_name)
        if query == replace(PageQuery(query.crawl_id), **{field_name: sort_value}):
            return SortedResultSet(db, PageQuery(query.crawl_id, sort_key=sort_key), sort_value)
    return FilteredResultSet(db, store, query, limits.insertion_cost_factor)


def find_first_matches(
    db: apsw.Connection, store: Store, limits: IndexLimits, query: PageQuery, limit: int
) -> list[int]:
    """Return the page indexes of up to `limit` first rows of `query`, at a cost independent of its size.

    Only the first `limits.first_match_candidates` pages of the sort order are tested.
    """
    pages = range(page_stats.read_totals(db, query.crawl_id).page_count)
    candidates: Sequence[int] = pages[:: -1 if query.descending else 1][: limits.first_match_candidates]
    if candidates and query.sort_key is not SortKey.INSERTION_ORDER:
        buckets = SortBuckets(db, query.crawl_id, query.sort_key)
        if query.sort_key is SortKey.URL and query.path_prefix:
            start, stop = (buckets.get_row_index((query.path_prefix + end, -1)) for end in ("", "@"))
            pages = pages[start:stop]  # "@" sorts after each delimiter that can follow the prefix.
        rows = pages[-len(candidates) :] if query.descending else pages[: len(candidates)]
        candidates = (
            buckets.get_page_indexes(rows.start, rows.stop)[:: -1 if query.descending else 1] if rows else []
        )
    return FilteredResultSet(db, store, query, limits.insertion_cost_factor).filter_pages(candidates, limit)


def _build_filter_sql(query: PageQuery, matches_text_sql: str) -> str:
    conditions = ["crawl_id = :crawl_id AND page_index >= :start AND page_index < :stop"]
    if query.page_filter is not PageFilter.ALL:
        conditions.append(_FILTER_CONDITIONS[query.page_filter])
    if query.origin:
        conditions.append("origin = :origin")
    if query.change_type:
        conditions.append("change_type = :change_type")
    if query.findings:
        condition, _ = build_finding_condition(query.crawl_id, query.findings)
        conditions.append(
            f"page_index IN (SELECT page_id & 0xffffffff FROM audit_findings WHERE {condition})"
        )
    if query.path_prefix:
        conditions.append(sitemap.IS_UNDER_PREFIX_SQL)
    if build_match_expression(query.text):
        conditions.append(f"({matches_text_sql} OR {_MATCHES_URL_OR_TITLE_SQL})")
    elif sanitize_query_text(query.text):
        conditions.append(f"({_MATCHES_URL_OR_TITLE_SQL})")
    return " AND ".join(conditions)


def _fetch_row_key(db: apsw.Connection, query: PageQuery, page_index: int) -> RowKey:
    sql = f"SELECT {query.sort_key} FROM page_stats WHERE crawl_id = ? AND page_index = ?"
    return fetch_value(db, sql, query.crawl_id, page_index), page_index
