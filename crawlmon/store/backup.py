"""Online backup of `store.db`."""

from contextlib import closing, suppress
from itertools import batched
from pathlib import Path

import apsw

from crawlmon.store import Store
from crawlmon.store.actions import ActionRepository
from crawlmon.store.corruption import select_readable_rows
from crawlmon.store.crawl_recovery import repair_crawl_records
from crawlmon.store.database import connect, fetch_rows, fetch_value, read_transaction, write_transaction
from crawlmon.store.integrity import IntegrityReport, check_database, save_report
from crawlmon.store.opening import create_schema
from crawlmon.store.purge import has_pending_purge, purge_batch
from crawlmon.utils.progress import ProgressCallback

# A row that is lost from one of these tables damages only the pages that depend on it. By table: the number
# of rows to copy at a time.
_SALVAGED_TABLES = {"pages": 2000, "loose_blobs": 16, "packs": 16, "packed_blobs": 2000, "chunks": 2000}


def copy_store(store: Store, path: Path, on_progress: ProgressCallback) -> IntegrityReport:
    """Copy a snapshot of `store` to the new file `path` (mode 0600), and return the check of the copy.

    Copies rows instead of database pages, so the copy contains no deleted data and no corrupt B-tree.
    """
    repair_crawl_records(store.db)
    path.touch(mode=0o600, exist_ok=False)
    with closing(connect(path)) as copy_db:
        create_schema(copy_db)
        copy_db.pragma("journal_mode", "MEMORY")  # The caller discards an incomplete copy.
        with read_transaction(store.db), write_transaction(copy_db):
            _copy_tables(store.db, copy_db, on_progress)
            # When the copy is restored, a destination can have later revisions, which no delta would revert.
            ActionRepository(copy_db).reset_delivered_revisions()
        copy_db.pragma("journal_mode", "WAL")
        if has_pending_purge(copy_db):
            while purge_batch(copy_db):
                pass
            copy_db.execute("VACUUM")
        report = check_database(copy_db)
    save_report(store, report)
    return report


def _copy_tables(db: apsw.Connection, copy_db: apsw.Connection, on_progress: ProgressCallback) -> None:
    # `sqlite_sequence` comes last, because inserts into the other tables update it.
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'"
    total_db_pages = fetch_value(db, "SELECT * FROM pragma_page_count") - db.pragma("freelist_count")
    for (table,) in fetch_rows(copy_db, query):
        columns = [name for (name,) in fetch_rows(copy_db, "SELECT name FROM pragma_table_info(?)", table)]
        select_sql = f"SELECT {', '.join(f'[{column}]' for column in columns)} FROM {table}"
        copy_db.execute(f"DELETE FROM {table}")
        placeholders = ", ".join("?" * len(columns))
        if table not in _SALVAGED_TABLES:
            copy_db.executemany(f"INSERT INTO {table} VALUES ({placeholders})", db.execute(select_sql))
            continue
        id_rows = db.execute(f"SELECT id FROM {table} NOT INDEXED")
        for batch in batched(id_rows, _SALVAGED_TABLES[table], strict=False):
            rows = select_readable_rows(
                db, f"{select_sql} WHERE id IN (SELECT value FROM json_each(?))", [row[0] for row in batch]
            )
            for row in rows:
                with suppress(apsw.ConstraintError):  # A corrupt value can have the wrong type.
                    copy_db.execute(f"INSERT INTO {table} VALUES ({placeholders})", row)
            on_progress(min(copy_db.pragma("page_count"), total_db_pages), total_db_pages)
