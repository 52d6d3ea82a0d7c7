"""The file beside a checkpoint that lists the chunks of every delta exported from that checkpoint.

A consumer that failed keeps its old checkpoint, and may have applied any part of those deltas. The next delta
therefore writes or deletes each listed chunk. The first line identifies the checkpoint.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from crawlmon.export.destinations import wrap_os_errors
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.chunks import ChangeCallback, ChunkManifest, PageChunks

_HEADER_PREFIX = b"crawlmon chunk journal "

_decode_entry = msgspec.json.Decoder(tuple[str, str, tuple[str, ...]]).decode


def apply_journal(path: Path, checkpoint_id: str, manifest: ChunkManifest) -> ChunkManifest:
    """Return `manifest` with the journal's chunks as uncertain. Reset a journal of another checkpoint."""
    header = _HEADER_PREFIX + checkpoint_id.encode() + b"\n"
    manifest = dict(manifest)
    with path.open("a+b") as file:
        file.seek(0)
        first_line = file.readline(len(header))
        if first_line != header:
            if not _HEADER_PREFIX.startswith(first_line[: len(_HEADER_PREFIX)]):
                raise CrawlmonError(f"{path} is not a chunk journal. Move it, or pass another checkpoint.")
            file.truncate(0)
            file.write(header)
            return manifest
        for line in file:
            # A killed export can leave an incomplete entry, whose chunks it did not write.
            with suppress(msgspec.DecodeError):
                page_id, url, chunk_ids = _decode_entry(line)
                manifest[page_id] = manifest.get(page_id, PageChunks(url, "", ())).mark_uncertain(chunk_ids)
    return manifest


@contextmanager
def open_journal(path: str) -> Iterator[ChangeCallback]:
    """Yield a callback that appends an entry. Without a `path`, the callback does nothing."""
    if not path:
        yield lambda *_: None
        return
    with Path(path).open("ab") as file:

        def append_entry(*entry: object) -> None:
            with wrap_os_errors(path):
                file.write(b"\n" + msgspec.json.encode(entry))
                file.flush()

        yield append_entry
        os.fsync(file.fileno())
