"""Updates the columns of `page_stats` that can change after a page is indexed: its verdict and its origin."""

import apsw

from crawlmon.model import Crawl, PageOrigin
from crawlmon.store import Store
from crawlmon.store.corruption import select_readable_rows
from crawlmon.store.database import fetch_rows, write_transaction
from crawlmon.store.index.page_stats import read_totals
from crawlmon.store.index.query import SortKey
from crawlmon.store.index.sort_buckets import PAGE_CONDITION_SQL, is_large_crawl, update_sort_buckets
from crawlmon.store.pages import build_page_id, get_page_index


def update_mutable_columns(db: apsw.Connection, store: Store, crawl: Crawl, bucket_rows: int) -> None:
    def update_rows(sort_key: SortKey, assignment_sql: str, page_indexes: set[int]) -> None:
        if not page_indexes:
            return
        with update_sort_buckets(db, crawl.id, page_indexes, bucket_rows, [sort_key]):
            query = f"UPDATE page_stats SET {assignment_sql} WHERE {PAGE_CONDITION_SQL}"
            db.execute(query, (crawl.id, str(list(page_indexes))))
            if not db.changes():  # The pages are not indexed yet.
                return
        db.execute("UPDATE totals SET row_revision = row_revision + 1 WHERE crawl_id = ?", (crawl.id,))

    webhook_count = crawl.page_counts_by_origin.get(PageOrigin.WEBHOOK, 0)
    with write_transaction(db):
        if not read_totals(db, crawl.id).page_count:  # The crawl is being purged, or has no indexed page.
            return
        update_rows(SortKey.FLAGS, "is_suspect = NOT is_suspect", _find_changed_verdicts(db, store, crawl.id))
        query = "UPDATE totals SET webhook_count = ?1 WHERE crawl_id = ?2 AND webhook_count != ?1 RETURNING 1"
        if fetch_rows(db, query, webhook_count, crawl.id):
            page_indexes = _find_late_deliveries(db, store, crawl.id)
            update_rows(SortKey.ORIGIN, f"origin = '{PageOrigin.WEBHOOK}'", page_indexes)


def _find_changed_verdicts(db: apsw.Connection, store: Store, crawl_id: int) -> set[int]:
    query = "SELECT page_index FROM page_stats INDEXED BY suspect_pages WHERE is_suspect AND crawl_id = ?"
    indexed_suspects = {page_index for (page_index,) in fetch_rows(db, query, crawl_id)}
    return indexed_suspects ^ set(map(get_page_index, store.verdicts.get_suspect_reasons(crawl_id)))


def _find_late_deliveries(db: apsw.Connection, store: Store, crawl_id: int) -> set[int]:
    """Return the indexes of the pages that were indexed as polled, and whose webhook has arrived since."""
    source_sql = (
        "INDEXED BY page_stats_by_origin WHERE is_large AND" if is_large_crawl(db, crawl_id) else "WHERE"
    )
    query = f"SELECT page_index FROM page_stats {source_sql} crawl_id = ? AND origin IN (?, ?)"
    rows = fetch_rows(db, query, crawl_id, PageOrigin.FETCHED, PageOrigin.RECOVERED)
    page_ids = [build_page_id(crawl_id, page_index) for (page_index,) in rows]
    query = (
        "SELECT pages.id FROM json_each(?) AS requested CROSS JOIN pages ON pages.id = requested.value "
        f"WHERE origin = '{PageOrigin.WEBHOOK}'"
    )
    return {get_page_index(page_id) for (page_id,) in select_readable_rows(store.db, query, page_ids)}
