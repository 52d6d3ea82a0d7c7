"""Conversion of loose blobs to packed blobs, which store each distinct text once.

`plan_packing` and `PackingPlan.packs` do the slow work without a lock.
`save_packing` applies the plan in one transaction.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import apsw

from crawlmon.store.blobs import SKELETON_OFFSET, LooseBlob, fetch_loose_blobs
from crawlmon.store.database import fetch_rows, fetch_value, read_transaction, write_transaction
from crawlmon.store.packs import ChunkLocation, Pack, build_packs, extract_chunks, fetch_frames, insert_pack
from crawlmon.store.splitting import split_blob

PACKING_BATCH_BYTES = 4 << 20
_MAX_BLOBS_PER_BATCH = 2000
_HASH_BYTES = 16

type _ChunkKey = bytes | int  # The hash of a text, or the blob id of a skeleton.
type _StoredTexts = dict[bytes, tuple[int, ChunkLocation]]  # By hash: the chunk id and its location.


@dataclass
class PackingPlan:
    blob_rows: list[tuple[int, int | None, int]]  # Id, crawl id, checksum.
    references: list[tuple[int, int, _ChunkKey]]  # Blob id, skeleton offset, chunk.
    text_hashes: list[bytes]
    stored_texts: _StoredTexts
    new_chunks: list[list[tuple[_ChunkKey, bytes]]]  # One list per crawl.
    # True if the packs contain an intact copy of a stored text that is corrupt.
    repairs_texts: bool

    @cached_property
    def packs(self) -> list[Pack[_ChunkKey]]:
        """The compressed `new_chunks`. The first access is slow, releases the GIL and uses no connection."""
        return [pack for chunks in self.new_chunks for pack in build_packs(chunks)]


def plan_next_batch(db: apsw.Connection, min_bytes: int = 1) -> PackingPlan | None:
    """Plan the packing of the oldest loose blobs. Return None if they total less than `min_bytes`."""
    last_id = 0
    while True:
        blob_ids = []
        batch_bytes = 0
        query = "SELECT id, coalesce(length(data), 0) FROM loose_blobs WHERE id > ? LIMIT ?"
        for blob_id, size in fetch_rows(db, query, last_id, _MAX_BLOBS_PER_BATCH):
            blob_ids.append(blob_id)
            batch_bytes += size
            if batch_bytes >= PACKING_BATCH_BYTES:
                break
        if not blob_ids or (batch_bytes < min_bytes and len(blob_ids) < _MAX_BLOBS_PER_BATCH):
            return None
        if blobs := fetch_loose_blobs(db, blob_ids):
            return plan_packing(db, blobs)
        last_id = blob_ids[-1]  # SQLite can neither read nor delete these rows.


def plan_packing(db: apsw.Connection, blobs: Collection[LooseBlob]) -> PackingPlan:
    """Split and deduplicate `blobs`. A corrupt blob keeps its original checksum, so it stays detectable."""
    chunks: dict[_ChunkKey, bytes] = {}
    references: list[tuple[int, int, _ChunkKey]] = []
    keys_by_crawl: dict[int | None, list[_ChunkKey]] = defaultdict(list)
    for blob_id, crawl_id, _, data in blobs:
        skeleton, texts = split_blob(data)
        blob_chunks: list[tuple[int, _ChunkKey, bytes]] = [(SKELETON_OFFSET, blob_id, skeleton)]
        blob_chunks += [(offset, hashlib.sha256(text).digest()[:_HASH_BYTES], text) for offset, text in texts]
        for offset, key, chunk in blob_chunks:
            references.append((blob_id, offset, key))
            if key not in chunks:
                chunks[key] = chunk
                keys_by_crawl[crawl_id].append(key)

    text_hashes = [key for key in chunks if isinstance(key, bytes)]
    with read_transaction(db):
        stored_texts = _find_stored_texts(db, text_hashes)
        locations = [location for _, location in stored_texts.values()]
        frames = fetch_frames(db, locations)
    # Compare the bytes, so that an intact text is never discarded in favor of a corrupt copy.
    stored_chunks = extract_chunks(frames, locations)
    reused_hashes = {
        text_hash
        for text_hash, (_, location) in stored_texts.items()
        if stored_chunks[location] == chunks[text_hash]
    }
    new_chunks = [
        [(key, chunks[key]) for key in keys if key not in reused_hashes] for keys in keys_by_crawl.values()
    ]
    repairs_texts = len(reused_hashes) < len(stored_texts)
    return PackingPlan(
        [blob[:3] for blob in blobs], references, text_hashes, stored_texts, new_chunks, repairs_texts
    )


def save_packing(db: apsw.Connection, plan: PackingPlan) -> None:
    """Replace the loose blobs of `plan`. Does nothing if another process has made the plan out of date."""
    condition = "id IN (SELECT value FROM json_each(?))"
    blob_ids_json = str([blob_id for blob_id, _, _ in plan.blob_rows])
    _ = plan.packs  # Compress before acquiring the write lock.
    with write_transaction(db):
        loose_count = fetch_value(db, f"SELECT count(*) FROM loose_blobs WHERE {condition}", blob_ids_json)
        if (
            loose_count == len(plan.blob_rows)
            and _find_stored_texts(db, plan.text_hashes) == plan.stored_texts
        ):
            db.execute(f"DELETE FROM loose_blobs WHERE {condition}", (blob_ids_json,))
            insert_packed_blobs(db, plan)


def insert_packed_blobs(db: apsw.Connection, plan: PackingPlan) -> None:
    """Insert the rows of `plan`, which must be up to date in the current write transaction."""
    chunk_ids: dict[_ChunkKey, int] = {key: chunk_id for key, (chunk_id, _) in plan.stored_texts.items()}
    last_chunk_id = fetch_value(db, "SELECT coalesce(max(id), 0) FROM chunks")
    chunk_rows = []
    for frame, entries in plan.packs:
        pack_id = insert_pack(db, frame)
        for key, offset, size in entries:
            if key in chunk_ids:
                # Relocating a corrupt text repairs every blob that refers to it.
                query = "INSERT OR IGNORE INTO stale_packs SELECT pack_id FROM chunks WHERE id = ?"
                db.execute(query, (chunk_ids[key],))
            else:
                chunk_ids[key] = last_chunk_id = last_chunk_id + 1
            chunk_rows.append(
                (chunk_ids[key], key if isinstance(key, bytes) else None, pack_id, offset, size)
            )
    db.executemany("REPLACE INTO chunks VALUES (?, ?, ?, ?, ?)", chunk_rows)
    db.executemany("INSERT INTO packed_blobs VALUES (?, ?, ?)", plan.blob_rows)
    db.executemany(
        "INSERT INTO blob_chunks VALUES (?, ?, ?)",
        [(blob_id, offset, chunk_ids[key]) for blob_id, offset, key in plan.references],
    )


def _find_stored_texts(db: apsw.Connection, text_hashes: Iterable[bytes]) -> _StoredTexts:
    query = (
        "SELECT ?1, id, CAST(pack_id AS INT), CAST(byte_offset AS INT), CAST(size AS INT) "
        "FROM chunks WHERE hash = ?1"
    )
    rows: list[Any] = db.executemany(query, zip(text_hashes)).fetchall()
    return {
        text_hash: (chunk_id, (pack_id or 0, offset or 0, size or 0))
        for text_hash, chunk_id, pack_id, offset, size in rows
    }
