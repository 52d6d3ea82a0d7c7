"""Packs: zstd frames of concatenated chunks. A chunk is the skeleton of one blob, or a shared text."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from compression import zstd
from contextlib import suppress
from itertools import accumulate

import apsw

from crawlmon.store.corruption import select_readable_rows
from crawlmon.utils.batching import iter_batches

# Adjacent pages share navigation and markup, so a pack compresses much better than single pages. At this
# size, reading one page takes under a millisecond.
PACK_BYTES = 512 << 10
# Limits the number of pages that one corrupt pack can affect.
_MAX_CHUNKS_PER_PACK = 256
# 6% smaller than the default level, at 43% of its speed. Level 6 is 3% smaller and takes a third longer.
_COMPRESSION_LEVEL = 5
_SALVAGE_STEP_BYTES = 4096
_MAX_CACHE_BYTES = 64 << 20
_MAX_IDLE_BATCHES = 3

type ChunkLocation = tuple[int, int, int]  # Pack id, byte offset, size.
type Pack[K] = tuple[bytes, list[tuple[K, int, int]]]  # The frame, and each chunk's key, offset and size.


class PackCache:
    """Decompressed packs that one batch of a bulk read used only in part.

    A re-crawl's texts are packed in the order of the first crawl, so its consecutive batches can need the
    same packs. An entry is never stale, because packs are immutable and their ids are not reused.
    """

    def __init__(self, max_bytes: int = _MAX_CACHE_BYTES) -> None:
        self._free_bytes = max_bytes
        self._packs: dict[int, bytes] = {}
        self._last_batch_numbers: dict[int, int] = {}
        self._batch_number = 0

    def __contains__(self, pack_id: int) -> bool:
        return pack_id in self._packs

    def get_pack(self, pack_id: int) -> bytes | None:
        if pack_id in self._packs:
            self._last_batch_numbers[pack_id] = self._batch_number
        return self._packs.get(pack_id)

    def add_pack(self, pack_id: int, data: bytes) -> None:
        """Does nothing if the cache is full: LRU eviction would make every read of a cyclic scan a miss."""
        if len(data) <= self._free_bytes:
            self._free_bytes -= len(data)
            self._packs[pack_id] = data
            self._last_batch_numbers[pack_id] = self._batch_number

    def finish_batch(self) -> None:
        """Evict the packs that the last `_MAX_IDLE_BATCHES` batches did not use."""
        for pack_id, batch_number in list(self._last_batch_numbers.items()):
            if self._batch_number - batch_number >= _MAX_IDLE_BATCHES:
                self._free_bytes += len(self._packs.pop(pack_id))
                del self._last_batch_numbers[pack_id]
        self._batch_number += 1


def build_packs[K](chunks: Iterable[tuple[K, bytes]]) -> list[Pack[K]]:
    """Compress `chunks`, which are (key, data) pairs. Frames have no checksum, because blobs have one."""
    packs = []
    min_chunk_bytes = PACK_BYTES // _MAX_CHUNKS_PER_PACK
    for batch in iter_batches(chunks, lambda chunk: max(len(chunk[1]), min_chunk_bytes), PACK_BYTES):
        offsets = accumulate((len(data) for _, data in batch), initial=0)
        entries = [(key, offset, len(data)) for (key, data), offset in zip(batch, offsets, strict=False)]
        packs.append((zstd.compress(b"".join(data for _, data in batch), _COMPRESSION_LEVEL), entries))
    return packs


def insert_pack(db: apsw.Connection, frame: bytes) -> int:
    db.execute("INSERT INTO packs (data) VALUES (?)", (frame,))
    return db.last_insert_rowid()


def fetch_frames(db: apsw.Connection, locations: Iterable[ChunkLocation]) -> dict[int, bytes]:
    """Return the frames of the readable packs among `locations`, by pack id."""
    query = "SELECT id, CAST(data AS BLOB) FROM packs WHERE id IN (SELECT value FROM json_each(?))"
    return dict(select_readable_rows(db, query, list({location[0] for location in locations})))


def extract_chunks(
    frames: dict[int, bytes], locations: Collection[ChunkLocation], cache: PackCache | None = None
) -> dict[ChunkLocation, bytes]:
    """Return the chunk at each location. A chunk of a corrupt or missing pack can be wrong or truncated.

    `frames` need not include the packs in `cache`.
    """
    cache = cache or PackCache(max_bytes=0)
    locations_by_pack = defaultdict(list)
    for location in locations:
        locations_by_pack[location[0]].append(location)
    chunks = {}
    for pack_id, pack_locations in locations_by_pack.items():
        if (data := cache.get_pack(pack_id)) is None:
            data = decompress_frame(frames.get(pack_id) or b"")
            if 2 * sum(size for _, _, size in pack_locations) < len(data):
                cache.add_pack(pack_id, data)
        for _, offset, size in pack_locations:
            chunks[pack_id, offset, size] = data[offset : offset + size]
    cache.finish_batch()
    return chunks


def decompress_frame(frame: bytes) -> bytes:
    """Return the content of `frame`. If it is corrupt, return the part that precedes the error."""
    with suppress(zstd.ZstdError):
        return zstd.decompress(frame)
    decompressor = zstd.ZstdDecompressor()
    data = bytearray()
    with suppress(zstd.ZstdError, EOFError):
        for offset in range(0, len(frame), _SALVAGE_STEP_BYTES):
            data += decompressor.decompress(frame[offset : offset + _SALVAGE_STEP_BYTES])
    return bytes(data)
