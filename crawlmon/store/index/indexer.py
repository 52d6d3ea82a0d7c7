"""Incremental updates of the index from the store, in short transactions that any process can run."""

from itertools import batched

import apsw
from msgspec.structs import replace

from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document
from crawlmon.model import Crawl
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_optional_page_json
from crawlmon.store.corruption import select_readable_rows
from crawlmon.store.database import fetch_rows, write_transaction
from crawlmon.store.errors import StoreError
from crawlmon.store.index import page_stats, versions
from crawlmon.store.index.limits import IndexLimits
from crawlmon.store.index.mutable_columns import update_mutable_columns
from crawlmon.store.pages import PageRow, get_crawl_id, get_page_index
from crawlmon.store.purge import delete_batch, list_crawl_tables
from crawlmon.utils.batching import iter_batches

# Each batch rewrites much of every sort index, so smaller batches cost much more per page.
PAGES_PER_BATCH = 5000
BYTES_PER_BATCH = 8 << 20
_WRITER_CACHE_KIB = 24_000  # Large enough that a batch writes each database page only once.


def index_batch(
    db: apsw.Connection, store: Store, crawl_id: int, limits: IndexLimits, *, include_text: bool
) -> int:
    """Index the next batch of the crawl's pages, and return the number of pages in it.

    Page statistics come first: they cost a fraction of the full-text index, and most views need only them.
    """
    db.pragma("cache_size", -_WRITER_CACHE_KIB)
    max_pages = limits.pages_per_batch or PAGES_PER_BATCH
    if (crawl := store.crawls.get_by_id(crawl_id)) is None:
        return 0
    totals = page_stats.read_totals(db, crawl_id)
    if totals.page_count and totals.content_revision != crawl.content_revision:
        _update_replaced_pages(db, store, crawl, limits)
        totals = page_stats.read_totals(db, crawl_id)
    pages = _read_batch(
        store, store.pages.list_range(crawl_id, totals.page_count, totals.page_count + max_pages)
    )
    if pages:
        page_stats.add_page_stats(db, pages, crawl.content_revision, limits.sort_bucket_rows)
    update_mutable_columns(db, store, crawl, limits.sort_bucket_rows)
    versions.update_start_time(db, crawl_id, int(crawl.started_at))
    if include_text:
        if totals.searchable_count < totals.page_count:
            stop = min(totals.page_count + len(pages), totals.searchable_count + max_pages)
            pages = _read_batch(store, store.pages.list_range(crawl_id, totals.searchable_count, stop))
        if pages:
            versions.add_versions(db, pages, crawl.content_revision)
    versions.update_suspect_pages(db, store, crawl)
    return len(pages)


def purge_batch(db: apsw.Connection, crawl_id: int, max_rows: int) -> bool:
    """Delete one batch of the crawl's rows. Return False if it was the last."""
    with write_transaction(db):
        searchable_count = page_stats.read_totals(db, crawl_id).searchable_count
        remaining_count = max(searchable_count - max_rows, 0)
        # With `last_received_at` NULL, a partly purged index does not match a restored store that still has
        # the crawl.
        db.execute(
            "UPDATE totals SET last_received_at = NULL, page_count = 0, searchable_count = ? "
            "WHERE crawl_id = ?",
            (remaining_count, crawl_id),
        )
        if searchable_count:
            versions.delete_versions(db, crawl_id, range(remaining_count, searchable_count))
        elif not any(
            delete_batch(db, table, crawl_id, max_rows)
            for table in list_crawl_tables(db)
            if table != "totals"
        ):
            db.execute("DELETE FROM totals WHERE crawl_id = ?", (crawl_id,))
            return False
    return True


def _update_replaced_pages(db: apsw.Connection, store: Store, crawl: Crawl, limits: IndexLimits) -> None:
    """Drop the pages beyond `crawl.page_count`, and index again those whose rows have changed.

    Meanwhile the indexed revision is `pending_revision`, which no crawl has. Other processes therefore add no
    pages, and resume the update after a kill.
    """
    pending_revision = -1 - crawl.content_revision
    with write_transaction(db):
        totals = page_stats.read_totals(db, crawl.id)
        if not totals.page_count or totals.content_revision == crawl.content_revision:
            return
        if not crawl.page_count:
            while purge_batch(db, crawl.id, limits.purge_rows_per_batch):
                pass
            return
        page_count = min(totals.page_count, crawl.page_count)
        removed_indexes = range(page_count, totals.page_count)
        page_stats.replace_page_stats(db, crawl.id, removed_indexes, [], limits.sort_bucket_rows)
        versions.delete_versions(db, crawl.id, removed_indexes)
        db.execute(
            "UPDATE totals SET page_count = ?1, searchable_count = min(searchable_count, ?1), "
            "content_revision = ?2 WHERE crawl_id = ?3",
            (page_count, pending_revision, crawl.id),
        )
    replaced_ids = _find_replaced_page_ids(db, store, crawl.id, page_count)
    for page_ids in batched(replaced_ids, limits.pages_per_batch or PAGES_PER_BATCH, strict=False):
        rows = store.pages.list_by_ids(page_ids)
        while pages := _read_batch(store, rows):
            del rows[: len(pages)]
            page_indexes = [get_page_index(page.id) for page, _ in pages]
            with write_transaction(db):
                totals = page_stats.read_totals(db, crawl.id)
                if (totals.content_revision, totals.page_count) != (pending_revision, page_count):
                    return
                page_stats.replace_page_stats(db, crawl.id, page_indexes, pages, limits.sort_bucket_rows)
                versions.replace_versions(db, crawl.id, pages)
    for last_page in store.pages.list_range(crawl.id, page_count - 1, page_count):
        db.execute(
            "UPDATE totals SET content_revision = ?, last_received_at = ? "
            "WHERE crawl_id = ? AND content_revision = ? AND page_count = ?",
            (crawl.content_revision, last_page.received_at, crawl.id, pending_revision, page_count),
        )


def _find_replaced_page_ids(db: apsw.Connection, store: Store, crawl_id: int, page_count: int) -> list[int]:
    """Return the ids of the indexed pages whose row in the store is unreadable or has another checksum."""
    indexed_query = (
        "SELECT crawl_id << 32 | page_index, row_checksum FROM page_stats "
        "WHERE crawl_id = ? AND page_index >= ? AND page_index < ?"
    )
    stored_query = "SELECT pages.id, checksum FROM json_each(?) CROSS JOIN pages ON pages.id = value"
    replaced_ids: list[int] = []
    for start in range(0, page_count, PAGES_PER_BATCH):
        indexed_rows = fetch_rows(db, indexed_query, crawl_id, start, start + PAGES_PER_BATCH)
        checksums = dict(
            select_readable_rows(store.db, stored_query, [page_id for page_id, _ in indexed_rows])
        )
        replaced_ids += [page_id for page_id, checksum in indexed_rows if checksums.get(page_id) != checksum]
    return replaced_ids


def _read_batch(store: Store, rows: list[PageRow]) -> list[tuple[PageRow, Document]]:
    """Read the first `BYTES_PER_BATCH` of `rows`, which belong to one crawl. Empty if that is deleted."""
    if not (batch := next(iter_batches(rows, lambda page: page.size, BYTES_PER_BATCH), [])):
        return []
    crawl_id = get_crawl_id(batch[0].id)
    try:
        # A damaged page is indexed as empty. Its `size` of -1 makes its checksum differ from the stored one.
        pages = [
            (
                replace(page, size=-1) if page_json is None else page,
                decode_document(page_json or b"{}", page.document_format),
            )
            for page, page_json in iter_optional_page_json(store, batch)
        ]
    except StoreError:
        if store.crawls.get_by_id(crawl_id):
            raise
        return []
    # Check after reading: if the crawl was being purged during the read, `pages` can be incomplete.
    return pages if store.crawls.get_by_id(crawl_id) else []
