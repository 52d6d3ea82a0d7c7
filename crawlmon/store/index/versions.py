"""The full-text index, which holds each distinct text once, and the pages of each URL that refer to it."""

import hashlib
import json
from collections.abc import Collection, Sequence

import apsw

from crawlmon.documents.document import REMOVED_STATUS_CODES, Document, compute_content_hash, is_error_status
from crawlmon.model import Crawl
from crawlmon.store import Store
from crawlmon.store.database import fetch_rows, fetch_value, write_transaction
from crawlmon.store.index import page_stats
from crawlmon.store.index.tokenizer import extract_visible_text, normalize_for_indexing
from crawlmon.store.pages import PageRow, build_page_id, get_crawl_id, get_page_index

# Subtracted from the priority of a page that does not show its URL's content. Exceeds any Unix time.
_PRIORITY_PENALTY = 1 << 40
_MERGE_DB_PAGES_PER_BATCH = 500


def build_live_page_condition(deleted_crawl_ids: Collection[int]) -> str:
    """Return an SQL condition on `page_id` that excludes the pages of `deleted_crawl_ids`."""
    return f"page_id >> 32 NOT IN ({', '.join(map(str, deleted_crawl_ids))})"


def build_newest_page_query(url_hash_sql: str, condition: str = "1") -> str:
    """Return a subquery for the id of the URL's newest page among those that satisfy `condition`."""
    return (
        f"(SELECT page_id FROM page_versions WHERE url_hash = {url_hash_sql} AND {condition} "
        "ORDER BY priority DESC, page_id DESC LIMIT 1)"
    )


def add_versions(
    db: apsw.Connection, pages: Sequence[tuple[PageRow, Document]], content_revision: int
) -> None:
    """Make `pages`, the next pages of one crawl, searchable, unless another process already has."""
    crawl_id = get_crawl_id(pages[0][0].id)
    start = get_page_index(pages[0][0].id)
    batch = _VersionBatch(db, pages)
    with write_transaction(db):
        totals = page_stats.read_totals(db, crawl_id)
        is_next_batch = totals.searchable_count == start and totals.page_count >= start + len(pages)
        if is_next_batch and totals.content_revision == content_revision:
            query = "UPDATE totals SET searchable_count = ? WHERE crawl_id = ?"
            db.execute(query, (start + len(pages), crawl_id))
            batch.insert_versions(crawl_id)


def replace_versions(db: apsw.Connection, crawl_id: int, pages: Sequence[tuple[PageRow, Document]]) -> None:
    """Replace the versions of those of `pages` that are searchable. Requires a transaction."""
    searchable_count = page_stats.read_totals(db, crawl_id).searchable_count
    pages = [(page, document) for page, document in pages if get_page_index(page.id) < searchable_count]
    delete_versions(db, crawl_id, [get_page_index(page.id) for page, _ in pages])
    _VersionBatch(db, pages).insert_versions(crawl_id)


class _VersionBatch:
    """Pages of one crawl. The constructor normalizes their new texts, which needs no write lock."""

    def __init__(self, db: apsw.Connection, pages: Sequence[tuple[PageRow, Document]]) -> None:
        self._db = db
        self._pages = [(_compute_text_digest(page, document), page, document) for page, document in pages]
        self._pages_by_digest = {digest: (page, document) for digest, page, document in self._pages}
        self._data_version = db.pragma("data_version")
        self._text_ids = _find_text_ids(db, self._pages_by_digest)
        self._columns_by_digest = {
            digest: _build_text_columns(*page)
            for digest, page in self._pages_by_digest.items()
            if digest not in self._text_ids
        }

    def insert_versions(self, crawl_id: int) -> None:
        """Requires a transaction."""
        db, pages_by_digest, text_ids = self._db, self._pages_by_digest, self._text_ids
        started_at = fetch_value(db, "SELECT started_at FROM totals WHERE crawl_id = ?", crawl_id)
        if db.pragma("data_version") != self._data_version:  # Another connection has committed.
            text_ids = _find_text_ids(db, pages_by_digest)
        new_digests = [digest for digest in pages_by_digest if digest not in text_ids]
        first_new_id = fetch_value(db, "SELECT coalesce(max(id), 0) + 1 FROM texts")
        new_texts = list(enumerate(new_digests, first_new_id))
        db.executemany("INSERT INTO texts VALUES (?, ?)", new_texts)
        text_ids |= {digest: text_id for text_id, digest in new_texts}
        text_rows = [
            (text_id, *(self._columns_by_digest.get(digest) or _build_text_columns(*pages_by_digest[digest])))
            for text_id, digest in new_texts
        ]
        version_rows = [
            (
                page.id,
                _compute_url_hash(page.url),
                started_at - _PRIORITY_PENALTY * _is_failed_fetch(page, document),
                text_ids[digest],
            )
            for digest, page, document in self._pages
        ]
        db.executemany("INSERT INTO page_versions VALUES (?, ?, ?, ?, 0)", version_rows)
        _update_newest_pages(db, [url_hash for _, url_hash, _, _ in version_rows])
        # The new pages can have verdicts already, so `update_suspect_pages` must run again.
        db.execute("UPDATE totals SET verdict_revision = 0 WHERE crawl_id = ?", (crawl_id,))
        db.executemany("INSERT INTO full_text (rowid, body, title) VALUES (?, ?, ?)", text_rows)


def update_start_time(db: apsw.Connection, crawl_id: int, started_at: int) -> None:
    """Reorder the crawl's pages among the versions of their URLs, if `started_at` has changed."""
    query = "SELECT started_at FROM totals WHERE crawl_id = ?"
    if fetch_value(db, query, crawl_id) in (None, started_at):
        return
    with write_transaction(db):
        rows = fetch_rows(
            db,
            f"UPDATE page_versions SET priority = priority + ?2 - ({query}1) "
            "WHERE page_id >= ?1 << 32 AND page_id < ?1 + 1 << 32 RETURNING url_hash",
            crawl_id,
            started_at,
        )
        _update_newest_pages(db, [url_hash for (url_hash,) in rows])
        db.execute("UPDATE totals SET started_at = ? WHERE crawl_id = ?", (started_at, crawl_id))


def update_suspect_pages(db: apsw.Connection, store: Store, crawl: Crawl) -> None:
    """Rank the crawl's suspect pages below the other versions of their URLs, if verdicts have changed."""
    revision = crawl.assessment.revision
    if fetch_value(db, "SELECT verdict_revision FROM totals WHERE crawl_id = ?", crawl.id) in (
        None,
        revision,
    ):
        return
    with write_transaction(db):
        suspect_ids = store.verdicts.get_suspect_reasons(crawl.id).keys()
        marked_rows = fetch_rows(
            db,
            "SELECT page_id FROM page_versions INDEXED BY suspect_page_versions "
            "WHERE is_suspect AND page_id >= ? AND page_id < ?",
            build_page_id(crawl.id, 0),
            build_page_id(crawl.id + 1, 0),
        )
        rows = fetch_rows(
            db,
            "UPDATE page_versions SET is_suspect = NOT is_suspect, "
            "priority = priority + iif(is_suspect, ?1, -?1) "
            "WHERE page_id IN (SELECT value FROM json_each(?2)) RETURNING url_hash",
            _PRIORITY_PENALTY,
            str(list(suspect_ids ^ {page_id for (page_id,) in marked_rows})),
        )
        _update_newest_pages(db, [url_hash for (url_hash,) in rows])
        db.execute("UPDATE totals SET verdict_revision = ? WHERE crawl_id = ?", (revision, crawl.id))


def delete_versions(db: apsw.Connection, crawl_id: int, page_indexes: Sequence[int]) -> None:
    """Delete the pages at `page_indexes`, and the texts that no other page has. Requires a transaction."""
    rows = fetch_rows(
        db,
        "DELETE FROM page_versions WHERE page_id IN (SELECT ? + value FROM json_each(?)) "
        "RETURNING url_hash, text_id",
        build_page_id(crawl_id, 0),
        str(list(page_indexes)),
    )
    url_hashes = [url_hash for url_hash, _ in rows]
    db.executemany("DELETE FROM newest_pages WHERE url_hash = ?", zip(url_hashes))
    _update_newest_pages(db, url_hashes)
    unused_text_ids = fetch_rows(
        db,
        "DELETE FROM texts WHERE id IN (SELECT value FROM json_each(?)) "
        "AND NOT EXISTS (SELECT 1 FROM page_versions WHERE text_id = texts.id) RETURNING id",
        str([text_id for _, text_id in rows]),
    )
    if unused_text_ids:
        db.execute("UPDATE cleanup SET has_deleted_texts = 1")
        db.executemany("DELETE FROM full_text WHERE rowid = ?", sorted(unused_text_ids))


def merge_batch(db: apsw.Connection) -> bool:
    """Merge FTS5 segments. Return False if there are none to merge.

    A deleted text's words stay in its segment until that is merged, so a deletion causes a merge of all.
    """
    with write_transaction(db):
        merges_all = fetch_value(db, "SELECT has_deleted_texts FROM cleanup")
        initial_change_count = db.total_changes()
        db.execute(
            "INSERT INTO full_text (full_text, rank) VALUES ('merge', ?)",
            (-_MERGE_DB_PAGES_PER_BATCH if merges_all else _MERGE_DB_PAGES_PER_BATCH,),
        )
        has_merged = db.total_changes() - initial_change_count > 1
        if merges_all and not has_merged:
            db.execute("UPDATE cleanup SET has_deleted_texts = 0")
        return has_merged


def list_url_pages(db: apsw.Connection, url: str) -> list[tuple[int, int]]:
    """Return (page id, text id) of each indexed page of `url`, oldest first."""
    return fetch_rows(
        db,
        "SELECT page_id, text_id FROM page_versions CROSS JOIN totals ON crawl_id = page_id >> 32 "
        "WHERE url_hash = ? ORDER BY started_at, page_id",
        _compute_url_hash(url),
    )


def _update_newest_pages(db: apsw.Connection, url_hashes: list[int]) -> None:
    db.execute(
        "REPLACE INTO newest_pages SELECT url_hash, page_id, text_id FROM json_each(?) "
        f"CROSS JOIN page_versions ON page_id = {build_newest_page_query('value')}",
        (str(sorted(set(url_hashes))),),
    )


def _is_failed_fetch(page: PageRow, document: Document) -> bool:
    """Return True if `page` is evidence neither of its URL's content nor of its removal."""
    if page.status_code in REMOVED_STATUS_CODES:
        return False
    return is_error_status(page.status_code) or not document.content


def _find_text_ids(db: apsw.Connection, digests: Collection[bytes]) -> dict[bytes, int]:
    query = "SELECT digest, texts.id FROM json_each(?) CROSS JOIN texts ON digest = unhex(value)"
    return dict(fetch_rows(db, query, json.dumps(sorted(map(bytes.hex, digests)))))


def _build_text_columns(page: PageRow, document: Document) -> tuple[str, str]:
    return normalize_for_indexing(extract_visible_text(document)), normalize_for_indexing(page.title)


def _compute_text_digest(page: PageRow, document: Document) -> bytes:
    """Hash every input of `_build_text_columns`."""
    text_format = b"m" if document.markdown else b"h"
    return hashlib.sha256(compute_content_hash(document) + text_format + page.title.encode()).digest()[:16]


def _compute_url_hash(url: str) -> int:
    return int.from_bytes(hashlib.sha256(url.encode(errors="surrogatepass")).digest()[:8], signed=True)
