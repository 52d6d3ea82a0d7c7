"""Ranked full-text search with snippets."""

import re
from collections.abc import Collection
from enum import Enum

import apsw
from msgspec import Struct

from crawlmon.store import Store
from crawlmon.store.damage import save_damaged_pages
from crawlmon.store.errors import CrawlDeletedError, DamagedDataError
from crawlmon.store.index.tokenizer import build_match_expression, extract_visible_text, find_hits
from crawlmon.store.index.versions import build_live_page_condition, build_newest_page_query
from crawlmon.store.pages import PageRow, get_crawl_id

_TITLE_WEIGHT = 8
_CHARACTERS_BEFORE_HIT = 60
_SNIPPET_CHARACTERS = 200

_IS_MATCH_SQL = "full_text MATCH :match_expression"
_IS_IN_CRAWL_SQL = "page_id >= (:crawl_id << 32) + :start AND page_id < (:crawl_id << 32) + :stop"
_IS_SHORT_RANGE_SQL = ":stop - :start <= 20000"
# A FROM and WHERE clause for the matches among the page indexes `range(:start, :stop)` of `:crawl_id`. The
# bounds on `rowid` let FTS5 skip most texts of other crawls. Computing them scans the range.
MATCHES_IN_CRAWL_SQL = (
    "full_text CROSS JOIN page_versions INDEXED BY page_versions_by_text ON text_id = full_text.rowid "
    f"WHERE {_IS_MATCH_SQL} AND {_IS_IN_CRAWL_SQL} AND full_text.rowid BETWEEN "
    f"iif({_IS_SHORT_RANGE_SQL}, (SELECT min(+text_id) FROM page_versions WHERE {_IS_IN_CRAWL_SQL}), 0) AND "
    f"iif({_IS_SHORT_RANGE_SQL}, (SELECT max(+text_id) FROM page_versions WHERE {_IS_IN_CRAWL_SQL}), 1 << 62)"
)


class SearchScope(Enum):
    """The pages that a search over all crawls covers."""

    NEWEST_VERSIONS = "newest_versions"  # One page per URL.
    ALL_VERSIONS = "all_versions"  # One page per distinct text of each URL.


class SearchHit(Struct):
    page: PageRow
    snippet: str  # Plain text on one line.
    highlight_ranges: list[tuple[int, int]]  # (start, stop) character offsets of the matches in `snippet`.

    @property
    def crawl_id(self) -> int:
        return get_crawl_id(self.page.id)


class SearchResults(Struct):
    hits: list[SearchHit]  # In descending order of relevance.
    match_count: int
    # True if more than `match_count` pages match. Only the newest of them, and title matches, were ranked.
    has_more: bool


def search_pages(
    db: apsw.Connection,
    store: Store,
    query_text: str,
    scope: SearchScope | int,
    deleted_crawl_ids: Collection[int],
    limit: int,
    max_ranked_matches: int,
) -> SearchResults:
    if not (expression := build_match_expression(query_text)) or scope in deleted_crawl_ids:
        return SearchResults([], 0, has_more=False)
    matches_sql = _build_matches_sql(scope, deleted_crawl_ids)
    from_clause = f"FROM {matches_sql} ORDER BY full_text.rowid DESC LIMIT :max_matches"
    parameters: dict[str, apsw.SQLiteValue] = {"match_expression": expression, "limit": limit}
    if isinstance(scope, int):
        parameters |= {"crawl_id": scope, "start": 0, "stop": store.pages.count_pages(scope)}

    def rank_matches(match_expression: str) -> list[int]:
        score_query = f"SELECT page_id, bm25(full_text, 1, {_TITLE_WEIGHT}) AS score {from_clause}"
        rows = db.execute(
            f"SELECT page_id FROM ({score_query}) ORDER BY score, page_id DESC LIMIT :limit",
            parameters | {"match_expression": match_expression, "max_matches": max_ranked_matches},
        )
        return [page_id for (page_id,) in rows]

    match_count = db.execute(
        f"SELECT count(*) FROM (SELECT 1 {from_clause})", parameters | {"max_matches": max_ranked_matches + 1}
    ).get
    has_more = match_count > max_ranked_matches
    ranked_ids = rank_matches(f"title: ({expression})") if has_more else []
    if len(ranked_ids) < limit:
        ranked_ids = list(dict.fromkeys(ranked_ids + rank_matches(expression)))[:limit]
    hits = [
        hit for page in store.pages.list_by_ids(ranked_ids) if (hit := _build_hit(store, page, query_text))
    ]
    return SearchResults(hits, min(match_count, max_ranked_matches), has_more)


def _build_matches_sql(scope: SearchScope | int, deleted_crawl_ids: Collection[int]) -> str:
    """Return a FROM and WHERE clause that joins each matching text to its pages in `scope`."""
    if isinstance(scope, int):
        return MATCHES_IN_CRAWL_SQL
    is_live_sql = build_live_page_condition(deleted_crawl_ids)
    if scope is SearchScope.ALL_VERSIONS:
        join_sql = (
            "page_versions ON page_id IN (SELECT max(page_id) FROM page_versions "
            f"WHERE text_id = full_text.rowid AND {is_live_sql} GROUP BY url_hash)"
        )
    elif deleted_crawl_ids:  # `newest_pages` refers to deleted crawls until they are purged.
        join_sql = (
            "page_versions AS version ON text_id = full_text.rowid "
            f"AND page_id = {build_newest_page_query('version.url_hash', is_live_sql)}"
        )
    else:
        join_sql = "newest_pages ON text_id = full_text.rowid"
    return f"full_text CROSS JOIN {join_sql} WHERE {_IS_MATCH_SQL}"


def _build_hit(store: Store, page: PageRow, query_text: str) -> SearchHit | None:
    try:
        text = extract_visible_text(store.pages.read_document(page))
    except DamagedDataError:
        save_damaged_pages(store, [page])
        text = "The stored copy of this page is damaged."
    except CrawlDeletedError:
        return None
    hit_offset, _ = next(find_hits(query_text, text), (0, 0))
    start = max(hit_offset - _CHARACTERS_BEFORE_HIT, 0)
    if start and (space_offset := text.find(" ", start, hit_offset)) >= 0:
        start = space_offset
    excerpt = re.sub(
        r"[*`\xad]|!?\[|\]|(?<!\S)[#>|-]+(?!\S)|\\(?=\W)", "", text[start : start + _SNIPPET_CHARACTERS]
    )
    snippet = " ".join(excerpt.split())
    if start > 0:
        snippet = f"…{snippet}"
    if start + _SNIPPET_CHARACTERS < len(text):
        snippet += "…"
    return SearchHit(page, snippet, list(find_hits(query_text, snippet)))
