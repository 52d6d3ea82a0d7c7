"""Per-page statistics, and their totals per crawl."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import apsw
from msgspec.structs import astuple

from crawlmon.documents.document import MIN_ERROR_STATUS, Document, compute_content_hash, compute_json_hash
from crawlmon.documents.text_metrics import THIN_WORD_THRESHOLD, count_words
from crawlmon.store.corruption import compute_row_checksum
from crawlmon.store.database import fetch_rows, fetch_value, write_transaction
from crawlmon.store.index import sitemap, sort_buckets
from crawlmon.store.index.query import IndexTotals, PageStats, SortKey
from crawlmon.store.pages import PageRow, get_crawl_id, get_page_index

IS_THIN_SQL = f"word_count BETWEEN 0 AND {THIN_WORD_THRESHOLD - 1}"
IS_ERROR_SQL = f"status_code >= {MIN_ERROR_STATUS}"
_HASH_CONDITION_SQL = (
    "substr(content_hash, 1, 4) = substr(unhex(value), 1, 4) AND content_hash = unhex(value)"
)
_MAX_TITLE_CHARACTERS = 200
_MIN_LOOKUP_CHARACTERS = 2000  # Counting the words of a shorter text is faster than looking up the count.


class _PageStatsRow(NamedTuple):
    crawl_id: int
    page_index: int
    content_hash: bytes
    status_code: int
    word_count: int
    text_bytes: int
    origin: str
    change_type: str
    path: str
    title: str
    json_hash: bytes | None
    row_checksum: int


def read_totals(db: apsw.Connection, crawl_id: int) -> IndexTotals:
    row = fetch_value(
        db, f"SELECT {', '.join(IndexTotals.__struct_fields__)} FROM totals WHERE crawl_id = ?", crawl_id
    )
    return IndexTotals(*row) if row else IndexTotals()


def read_page_stats(db: apsw.Connection, page_ids: Sequence[int]) -> dict[int, PageStats]:
    rows = fetch_rows(
        db,
        f"SELECT requested.value, nullif(word_count, -1), content_hash, {IS_THIN_SQL}, "
        "crawl_id << 32 | duplicate_of FROM json_each(?) AS requested CROSS JOIN page_stats "
        "ON crawl_id = requested.value >> 32 AND page_index = requested.value & 0xffffffff",
        str(list(page_ids)),
    )
    return {
        page_id: PageStats(word_count, content_hash, bool(is_thin), duplicate_of)
        for page_id, word_count, content_hash, is_thin, duplicate_of in rows
    }


def add_page_stats(
    db: apsw.Connection,
    pages: Sequence[tuple[PageRow, Document]],
    content_revision: int,
    sort_bucket_rows: int,
) -> None:
    """Insert the statistics of `pages`, the next pages of one crawl, unless another process already has."""
    rows = _build_stats_rows(db, pages)
    crawl_id = rows[0].crawl_id
    start_index = rows[0].page_index
    with write_transaction(db):
        is_purging = fetch_value(
            db, "SELECT last_received_at ISNULL FROM totals WHERE crawl_id = ?", crawl_id
        )
        totals = read_totals(db, crawl_id)
        has_other_revision = totals.page_count and totals.content_revision != content_revision
        if is_purging or has_other_revision or totals.page_count != start_index:
            return
        was_large = sort_buckets.is_large_crawl(db, crawl_id)
        is_large = was_large or start_index + len(rows) >= 2 * sort_bucket_rows
        if is_large:
            paths = [row.path for row in rows]
            if not was_large:
                query = "UPDATE page_stats SET is_large = 1 WHERE crawl_id = ? RETURNING path"
                paths += [path for (path,) in fetch_rows(db, query, crawl_id)]
            sitemap.update_paths(db, crawl_id, paths)
        page_indexes = range(start_index, start_index + len(rows))
        with sort_buckets.update_sort_buckets(db, crawl_id, page_indexes, sort_bucket_rows):
            _insert_rows(db, _attach_duplicate_of(db, rows), is_large=is_large)
        db.execute(
            "INSERT OR IGNORE INTO totals (crawl_id, content_revision) VALUES (?, ?)",
            (crawl_id, content_revision),
        )
        db.execute(
            "UPDATE totals SET last_received_at = ?, page_count = ? WHERE crawl_id = ?",
            (pages[-1][0].received_at, start_index + len(rows), crawl_id),
        )


def replace_page_stats(
    db: apsw.Connection,
    crawl_id: int,
    page_indexes: Sequence[int],
    pages: Sequence[tuple[PageRow, Document]],
    sort_bucket_rows: int,
) -> None:
    """Delete the rows at `page_indexes`, and insert `pages` at some of them. Requires a transaction."""
    rows = _build_stats_rows(db, pages)
    is_large = sort_buckets.is_large_crawl(db, crawl_id)
    with sort_buckets.update_sort_buckets(db, crawl_id, page_indexes, sort_bucket_rows):
        query = f"DELETE FROM page_stats WHERE {sort_buckets.PAGE_CONDITION_SQL} RETURNING path, content_hash"
        old_rows = fetch_rows(db, query, crawl_id, str(list(page_indexes)))
        _insert_rows(db, [(*row, None) for row in rows], is_large=is_large)
    if is_large:
        sitemap.update_paths(db, crawl_id, [row.path for row in rows], [path for path, _ in old_rows])
    content_hashes = {row.content_hash for row in rows} | {content_hash for _, content_hash in old_rows}
    _update_duplicates(db, crawl_id, content_hashes, sort_bucket_rows)


def _insert_rows(db: apsw.Connection, rows: list[tuple[Any, ...]], *, is_large: bool) -> None:
    """Each of `rows` has the fields of `_PageStatsRow`, then `duplicate_of`."""
    db.executemany(
        f"INSERT INTO page_stats ({', '.join(_PageStatsRow._fields)}, is_large, duplicate_of) "
        f"VALUES ({'?, ' * len(_PageStatsRow._fields)}{is_large}, ?)",
        rows,
    )


def _update_duplicates(
    db: apsw.Connection, crawl_id: int, content_hashes: set[bytes], sort_bucket_rows: int
) -> None:
    """Recompute `duplicate_of` of the crawl's pages that have one of `content_hashes`."""
    query = (
        "SELECT nullif(min(page_index) OVER (PARTITION BY content_hash), page_index), duplicate_of, "
        "page_index FROM json_each(?) CROSS JOIN page_stats INDEXED BY page_stats_by_hash "
        f"WHERE {_HASH_CONDITION_SQL} AND crawl_id = ? AND text_bytes"
    )
    rows = fetch_rows(db, query, _encode_hashes(content_hashes), crawl_id)
    updates = {page_index: new_value for new_value, old_value, page_index in rows if new_value != old_value}
    with sort_buckets.update_sort_buckets(db, crawl_id, updates, sort_bucket_rows, [SortKey.FLAGS]):
        db.executemany(
            f"UPDATE page_stats SET duplicate_of = ?2 WHERE crawl_id = {crawl_id:d} AND page_index = ?1",
            updates.items(),
        )


def _attach_duplicate_of(db: apsw.Connection, rows: Sequence[_PageStatsRow]) -> list[tuple[Any, ...]]:
    """Append to each row the index of the crawl's first page with the same content, if that is earlier."""
    content_hashes = [row.content_hash for row in rows if row.text_bytes]
    first_indexes = _look_up_hashes(db, content_hashes, "min(page_index)", f"crawl_id = {rows[0].crawl_id}")
    for row in rows:
        if row.text_bytes:
            first_indexes.setdefault(row.content_hash, row.page_index)
    return [
        (*row, None if (index := first_indexes.get(row.content_hash)) == row.page_index else index)
        for row in rows
    ]


def _look_up_hashes(
    db: apsw.Connection, content_hashes: Iterable[bytes], value_sql: str, condition: str
) -> dict[bytes, int]:
    """Return `value_sql` of a row that satisfies `condition`, for each content hash that has one."""
    query = (
        f"SELECT unhex(value), (SELECT {value_sql} FROM page_stats INDEXED BY page_stats_by_hash "
        f"WHERE {_HASH_CONDITION_SQL} AND {condition}) AS result FROM json_each(?) WHERE result NOT NULL"
    )
    return dict(fetch_rows(db, query, _encode_hashes(set(content_hashes))))


def _encode_hashes(content_hashes: set[bytes]) -> str:
    return json.dumps(sorted(map(bytes.hex, content_hashes)))


def _build_stats_rows(db: apsw.Connection, pages: Sequence[tuple[PageRow, Document]]) -> list[_PageStatsRow]:
    content_hashes = [compute_content_hash(document) for _, document in pages]
    # Counting words is the slowest step for a text that is indexed already.
    long_text_hashes = [
        content_hash
        for content_hash, (_, document) in zip(content_hashes, pages, strict=True)
        if len(document.markdown or "") >= _MIN_LOOKUP_CHARACTERS
    ]
    word_counts = _look_up_hashes(db, long_text_hashes, "word_count", "word_count > 0")
    return [
        _build_stats_row(
            page, document, content_hash, word_counts.get(content_hash) if document.markdown else None
        )
        for content_hash, (page, document) in zip(content_hashes, pages, strict=True)
    ]


def _build_stats_row(
    page: PageRow, document: Document, content_hash: bytes, known_word_count: int | None
) -> _PageStatsRow:
    return _PageStatsRow(
        get_crawl_id(page.id),
        get_page_index(page.id),
        content_hash,
        page.status_code or 0,
        -1 if document.markdown is None else known_word_count or count_words(document.markdown),
        len(document.content.encode()),
        page.origin,
        page.change_type,
        sitemap.get_display_path(page.url),
        page.title.strip()[:_MAX_TITLE_CHARACTERS].casefold(),
        compute_json_hash(document),
        compute_row_checksum(astuple(page)),
    )
