"""Deletion of the data of deleted crawls, in batches that hold the write lock briefly.

Each batch is one transaction, and `purges` and `stale_packs` list the remaining work, so any process can
resume it after a kill.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import apsw

from crawlmon.store.database import fetch_rows, fetch_value, read_transaction, write_transaction
from crawlmon.store.disk_reserve import is_disk_space_low, release_reserve
from crawlmon.store.packs import build_packs, extract_chunks, fetch_frames, insert_pack
from crawlmon.store.pages import build_page_id
from crawlmon.utils.batching import iter_batches

_ROWS_PER_BATCH = 2000
# With these limits, the WAL of one batch fits into `MIN_RESERVE_BYTES`.
_LOW_SPACE_ROWS_PER_BATCH = 100
_BYTES_PER_ROW = 2000
_ROWS_PER_BLOB = 5
_ROWS_PER_PACK = 500

_IN_IDS_SQL = "IN (SELECT value FROM json_each(?))"


def has_pending_purge(db: apsw.Connection) -> bool:
    return bool(fetch_value(db, "SELECT EXISTS (SELECT 1 FROM purges) OR EXISTS (SELECT 1 FROM stale_packs)"))


def purge_batch(db: apsw.Connection, *, rows_per_batch: int = _ROWS_PER_BATCH) -> bool:
    """Delete one batch of data. Return False if no deleted crawl has data left."""
    if not has_pending_purge(db):
        return False
    directory = Path(db.filename).parent
    if is_disk_space_low(directory):
        release_reserve(directory)
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # Lets the batch reuse the WAL's space.
        _purge_next_batch(db, min(rows_per_batch, _LOW_SPACE_ROWS_PER_BATCH))
    else:
        with _overwrite_freed_pages(db):
            _purge_next_batch(db, rows_per_batch)
    return True


def delete_packed_blobs(db: apsw.Connection, blob_ids: Sequence[int]) -> None:
    """Delete the blobs, and their chunks that no other blob uses. `purge_batch` rewrites the packs."""
    blob_ids_json = str(list(blob_ids))
    with write_transaction(db):
        db.execute(f"DELETE FROM packed_blobs WHERE id {_IN_IDS_SQL}", (blob_ids_json,))
        chunk_rows = fetch_rows(
            db, f"DELETE FROM blob_chunks WHERE blob_id {_IN_IDS_SQL} RETURNING chunk_id", blob_ids_json
        )
        pack_rows = fetch_rows(
            db,
            f"DELETE FROM chunks WHERE id {_IN_IDS_SQL} "
            "AND NOT EXISTS (SELECT 1 FROM blob_chunks WHERE chunk_id = chunks.id AND skeleton_offset >= 0) "
            "RETURNING pack_id",
            str([chunk_id for (chunk_id,) in chunk_rows]),
        )
        db.executemany("INSERT OR IGNORE INTO stale_packs VALUES (?)", set(pack_rows))


@contextmanager
def _overwrite_freed_pages(db: apsw.Connection) -> Iterator[None]:
    """Zero whole database pages when they are freed. This writes each of them to the WAL."""
    db.pragma("secure_delete", "ON")
    try:
        yield
    finally:
        db.pragma("secure_delete", "FAST")


def _purge_next_batch(db: apsw.Connection, max_rows: int) -> None:
    crawl_id = fetch_value(db, "SELECT min(crawl_id) FROM purges")
    if crawl_id is None:
        # Rewrite packs last, so that each is rewritten only once.
        _rewrite_stale_packs(db, max(max_rows // _ROWS_PER_PACK, 1))
    # Delete the rows that reference blobs before the blobs, so that no `blob_id` is ever dangling. Loose
    # blobs precede packed blobs: once a crawl has none, no process can add a packed blob for it.
    elif not (
        _purge_pages(db, crawl_id, max_rows)
        or _purge_large_rows(db, "screenshots", crawl_id, max_rows)
        or _purge_other_rows(db, crawl_id, max_rows)
        or _purge_large_rows(db, "loose_blobs", crawl_id, max_rows)
        or _purge_packed_blobs(db, crawl_id, max(max_rows // _ROWS_PER_BLOB, 1))
    ):
        db.execute("DELETE FROM purges WHERE crawl_id = ?", (crawl_id,))


def _purge_pages(db: apsw.Connection, crawl_id: int, max_rows: int) -> bool:
    first_id = build_page_id(crawl_id, 0)
    stop_id = build_page_id(crawl_id + 1, 0)
    last_id = fetch_value(db, "SELECT max(id) FROM pages WHERE id >= ? AND id < ?", first_id, stop_id)
    if last_id is not None:
        db.execute("DELETE FROM pages WHERE id BETWEEN ? AND ?", (max(last_id - max_rows, first_id), last_id))
    return last_id is not None


def _purge_other_rows(db: apsw.Connection, crawl_id: int, max_rows: int) -> bool:
    return any(
        delete_batch(db, table, crawl_id, max_rows)
        for table in list_crawl_tables(db)
        if table not in ("loose_blobs", "packed_blobs", "purges")
    )


def _purge_large_rows(db: apsw.Connection, table: str, crawl_id: int, max_rows: int) -> bool:
    """Delete a batch that is limited by the size of the column `data`."""
    # Select before acquiring the write lock, because `loose_blobs` has no index on `crawl_id`.
    query = f"SELECT id, length(data) FROM {table} WHERE crawl_id = ? LIMIT ?"
    rows = fetch_rows(db, query, crawl_id, max_rows)
    for batch in iter_batches(rows, lambda row: row[1], max_rows * _BYTES_PER_ROW):
        db.execute(f"DELETE FROM {table} WHERE id {_IN_IDS_SQL}", (str([row[0] for row in batch]),))
        return True
    return False


def _purge_packed_blobs(db: apsw.Connection, crawl_id: int, max_blobs: int) -> bool:
    if rows := fetch_rows(db, "SELECT id FROM packed_blobs WHERE crawl_id = ? LIMIT ?", crawl_id, max_blobs):
        delete_packed_blobs(db, [blob_id for (blob_id,) in rows])
    return bool(rows)


def _rewrite_stale_packs(db: apsw.Connection, max_packs: int) -> None:
    """Replace up to `max_packs` stale packs with packs of their remaining chunks."""
    chunks_query = (
        f"SELECT id, pack_id, byte_offset, size FROM chunks WHERE pack_id {_IN_IDS_SQL} ORDER BY id"
    )
    with read_transaction(db):
        pack_ids_json = fetch_value(
            db, "SELECT json_group_array(pack_id) FROM (SELECT pack_id FROM stale_packs LIMIT ?)", max_packs
        )
        chunk_rows = fetch_rows(db, chunks_query, pack_ids_json)
        locations = {row[0]: row[1:] for row in chunk_rows}
        frames = fetch_frames(db, locations.values())
    chunks = extract_chunks(frames, locations.values())
    packs = build_packs((chunk_id, chunks[location]) for chunk_id, location in locations.items())
    with write_transaction(db):
        if fetch_rows(db, chunks_query, pack_ids_json) != chunk_rows:
            return  # Another process has deleted or relocated some of the chunks.
        db.execute(
            f"DELETE FROM packs WHERE id {_IN_IDS_SQL}; DELETE FROM stale_packs WHERE pack_id {_IN_IDS_SQL}",
            (pack_ids_json, pack_ids_json),
        )
        for frame, entries in packs:
            pack_id = insert_pack(db, frame)
            db.executemany(
                "UPDATE chunks SET pack_id = ?, byte_offset = ?, size = ? WHERE id = ?",
                [(pack_id, offset, size, chunk_id) for chunk_id, offset, size in entries],
            )


def list_crawl_tables(db: apsw.Connection) -> list[str]:
    """Return the tables with a `crawl_id` column. Reads the schema, so that new tables are included."""
    query = (
        "SELECT tables.name FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns "
        "WHERE tables.type = 'table' AND columns.name = 'crawl_id'"
    )
    return [table for (table,) in fetch_rows(db, query)]


def delete_batch(db: apsw.Connection, table: str, crawl_id: int, max_rows: int) -> bool:
    """Delete up to `max_rows` rows of the crawl. Return False, without locking, if `table` has none."""
    primary_key = fetch_value(
        db, "SELECT group_concat(name ORDER BY pk) FROM pragma_table_info(?) WHERE pk", table
    )
    keys = fetch_rows(db, f"SELECT {primary_key} FROM {table} WHERE crawl_id = ? LIMIT ?", crawl_id, max_rows)
    if not keys:
        return False
    # Delete by key, because SQLite scans the entire table for `(columns) IN (subquery)`.
    placeholders = ", ".join("?" * len(keys[0]))
    query = f"DELETE FROM {table} WHERE crawl_id = ? AND ({primary_key}) = ({placeholders})"
    with write_transaction(db):
        db.executemany(query, [(crawl_id, *key) for key in keys])
    return True
