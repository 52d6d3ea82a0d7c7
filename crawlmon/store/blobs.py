"""Unmodified raw bytes with a checksum. A blob is stored loose, until `packing` splits it into chunks."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import apsw
import msgspec

from crawlmon.store.corruption import compute_checksum, fetch_readable_rows, select_readable_rows
from crawlmon.store.database import fetch_value, read_transaction
from crawlmon.store.errors import CrawlDeletedError, DamagedDataError
from crawlmon.store.packs import ChunkLocation, PackCache, extract_chunks, fetch_frames
from crawlmon.store.splitting import join_blob

# `blob_chunks.skeleton_offset` of the skeleton itself, which sorts before the texts.
SKELETON_OFFSET = -1

_LOOSE_BLOBS_SQL = (
    "SELECT id, crawl_id, checksum, coalesce(CAST(data AS BLOB), x'') FROM loose_blobs "
    "WHERE id IN (SELECT value FROM json_each(?))"
)
# One JSON value, because each returned row releases and reacquires the GIL. CAST prevents a corrupt value
# from being a BLOB, which `json_array` rejects.
_CHUNK_REFERENCES_SQL = (
    "SELECT json_group_array(json_array(packed_blobs.id, CAST(checksum AS INT), "
    "CAST(skeleton_offset AS INT), "
    "json_array(CAST(pack_id AS INT), CAST(byte_offset AS INT), CAST(size AS INT)))) "
    "FROM json_each(?) AS requested CROSS JOIN packed_blobs ON packed_blobs.id = requested.value "
    "CROSS JOIN blob_chunks ON blob_id = packed_blobs.id CROSS JOIN chunks ON chunks.id = chunk_id"
)

type LooseBlob = tuple[int, int | None, int, bytes]  # Id, crawl id, checksum, data.
type _ChunkReference = tuple[int, int, int, ChunkLocation]  # Blob id, its checksum, skeleton offset.

_decode_chunk_references = msgspec.json.Decoder(list[_ChunkReference]).decode


class BlobBatch:
    """The stored form of some blobs, from one snapshot. Only the constructor uses the connection.

    No other batch may use `pack_cache` from the constructor until `extract_chunks` returns.
    """

    def __init__(
        self, db: apsw.Connection, blob_ids: Collection[int], pack_cache: PackCache | None = None
    ) -> None:
        def fetch_references(ids: Sequence[int]) -> list[_ChunkReference]:
            return _decode_chunk_references(fetch_value(db, _CHUNK_REFERENCES_SQL, str(list(ids))))

        self._pack_cache = pack_cache
        sorted_ids = sorted(blob_ids)
        with read_transaction(db):
            self._loose_blobs = fetch_loose_blobs(db, sorted_ids)
            self._references = fetch_readable_rows(fetch_references, sorted_ids)
            self._locations = {reference[3] for reference in self._references}
            self._frames = fetch_frames(
                db, (location for location in self._locations if location[0] not in (pack_cache or ()))
            )

    def extract_chunks(self) -> dict[ChunkLocation, bytes]:
        """Decompress the packs. Releases the GIL for most of its duration."""
        return extract_chunks(self._frames, self._locations, self._pack_cache)

    def assemble_blobs(self, chunks: dict[ChunkLocation, bytes]) -> dict[int, bytes]:
        """Return the blobs that exist and match their checksums, by id."""
        blobs = {
            blob_id: data
            for blob_id, _, checksum, data in self._loose_blobs
            if compute_checksum(data) == checksum
        }
        chunks_by_blob = defaultdict(list)
        for blob_id, checksum, skeleton_offset, location in self._references:
            chunks_by_blob[blob_id, checksum].append((skeleton_offset, chunks[location]))
        for (blob_id, checksum), blob_chunks in chunks_by_blob.items():
            (_, skeleton), *texts = sorted(blob_chunks)
            data = join_blob(skeleton, texts)
            if compute_checksum(data) == checksum:
                blobs[blob_id] = data
        return blobs


class BlobRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def add(self, crawl_id: int | None, data: bytes) -> int:
        query = "INSERT INTO loose_blobs (crawl_id, checksum, data) VALUES (?, ?, ?)"
        self._db.execute(query, (crawl_id, compute_checksum(data), data))
        return self._db.last_insert_rowid()

    def read(self, blob_id: int) -> bytes:
        """Raises DamagedDataError on a checksum mismatch, and CrawlDeletedError if the blob was purged."""
        if (data := self.read_intact([blob_id]).get(blob_id)) is not None:
            return data
        query = "SELECT ?1 IN (SELECT id FROM loose_blobs) OR ?1 IN (SELECT id FROM packed_blobs)"
        if fetch_value(self._db, query, blob_id):
            raise DamagedDataError("The stored data")
        raise CrawlDeletedError

    def read_intact(self, blob_ids: Collection[int]) -> dict[int, bytes]:
        """Return the blobs that exist and match their checksums, by id."""
        batch = BlobBatch(self._db, blob_ids)
        return batch.assemble_blobs(batch.extract_chunks())

    def has_more_loose_blobs(self, blob_count: int) -> bool:
        return bool(fetch_value(self._db, "SELECT 1 FROM loose_blobs LIMIT 1 OFFSET ?", blob_count))

    def get_last_id(self) -> int:
        return int(fetch_value(self._db, "SELECT seq FROM sqlite_sequence WHERE name = 'loose_blobs'") or 0)


def fetch_loose_blobs(db: apsw.Connection, blob_ids: Sequence[int]) -> list[LooseBlob]:
    """Return the readable loose blobs among `blob_ids`, without verifying their checksums."""
    return select_readable_rows(db, _LOOSE_BLOBS_SQL, blob_ids)
