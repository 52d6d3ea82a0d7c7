"""Conversion of format 1 bodies to checksummed, deduplicated blobs, a few megabytes at a time."""

from collections.abc import Iterator
from compression import zstd
from typing import Any

import apsw

from crawlmon.store.blobs import LooseBlob
from crawlmon.store.corruption import compute_checksum, compute_row_checksum
from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.packing import PACKING_BATCH_BYTES, insert_packed_blobs, plan_packing
from crawlmon.utils.batching import iter_batches

_INVALID_CHECKSUM = 1 << 32  # Outside the range of `compute_checksum`.
_ZEROED_RUN = bytes(16)

_CREATE_TABLES = """
ALTER TABLE packs RENAME TO old_packs;
CREATE TABLE loose_blobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    crawl_id INTEGER,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
INSERT INTO sqlite_sequence SELECT 'loose_blobs', seq FROM sqlite_sequence WHERE name = 'loose_bodies';
CREATE TABLE packed_blobs (id INTEGER PRIMARY KEY, crawl_id INTEGER, checksum INTEGER NOT NULL) STRICT;
CREATE INDEX packed_blobs_by_crawl ON packed_blobs (crawl_id);
CREATE TABLE blob_chunks (
    blob_id INTEGER,
    skeleton_offset INTEGER,
    chunk_id INTEGER NOT NULL,
    PRIMARY KEY (blob_id, skeleton_offset)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_chunks_by_chunk ON blob_chunks (chunk_id) WHERE skeleton_offset >= 0;
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    hash BLOB,
    pack_id INTEGER NOT NULL,
    byte_offset INTEGER NOT NULL,
    size INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX chunks_by_hash ON chunks (hash) WHERE hash NOT NULL;
CREATE INDEX chunks_by_pack ON chunks (pack_id);
CREATE TABLE packs (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL) STRICT;
CREATE TABLE stale_packs (pack_id INTEGER PRIMARY KEY) STRICT;
CREATE TABLE damaged_pages (crawl_id INTEGER, page_id INTEGER, PRIMARY KEY (crawl_id, page_id))
STRICT, WITHOUT ROWID;
ALTER TABLE page_keys ADD COLUMN page_index INTEGER;
"""


def convert_bodies(db: apsw.Connection) -> None:
    """Replace the tables `loose_bodies`, `packed_bodies` and `packs`. Body ids become blob ids."""
    db.execute(_CREATE_TABLES)
    for blobs in iter_batches(_drain_bodies(db), lambda blob: len(blob[3]) + 1000, PACKING_BATCH_BYTES):
        insert_packed_blobs(db, plan_packing(db, blobs))
    db.execute("DROP TABLE loose_bodies; DROP TABLE packed_bodies; DROP TABLE old_packs")


def add_page_checksums(db: apsw.Connection) -> None:
    """Run after every other change to `pages`: the checksum covers all of its other columns."""

    def compute_page_checksum(*values: Any) -> int:
        return compute_row_checksum(values)

    columns = fetch_value(db, "SELECT group_concat(name ORDER BY cid) FROM pragma_table_info('pages')")
    db.create_scalar_function("compute_page_checksum", compute_page_checksum)
    db.execute("ALTER TABLE pages ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0")
    db.execute(f"UPDATE pages SET checksum = compute_page_checksum({columns})")


def _drain_bodies(db: apsw.Connection) -> Iterator[LooseBlob]:
    """Yield every body, and delete its old row, so that the new rows reuse the space."""
    while row := fetch_value(db, "SELECT id, crawl_id, data FROM old_packs LIMIT 1"):
        pack_id, crawl_id, frame = row
        db.execute("DELETE FROM old_packs WHERE id = ?", (pack_id,))
        try:
            pack = zstd.decompress(frame)
        except zstd.ZstdError:
            pack = None  # Format 1 has one checksum per pack, so none of its bodies can be trusted.
        query = "SELECT id, start, size FROM packed_bodies WHERE pack_id = ?"
        for body_id, start, size in fetch_rows(db, query, pack_id):
            if pack is None:
                yield body_id, crawl_id, _INVALID_CHECKSUM, b""
            else:
                data = pack[start : start + size]
                yield body_id, crawl_id, compute_checksum(data), data
    while row := fetch_value(db, "SELECT id, crawl_id, data FROM loose_bodies LIMIT 1"):
        body_id, crawl_id, data = row
        db.execute("DELETE FROM loose_bodies WHERE id = ?", (body_id,))
        # Format 1 has no checksum for these. JSON never contains NUL, which zeroed sectors consist of.
        yield body_id, crawl_id, _INVALID_CHECKSUM if _ZEROED_RUN in data else compute_checksum(data), data
