"""WAL checkpoints on a background thread, outside the writer's commits."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import apsw

from crawlmon.store.database import MAX_WAL_BYTES, connect
from crawlmon.store.errors import STORAGE_ERRORS

_CHECKPOINT_INTERVAL_FRAMES = 500


class WalCheckpointer:
    """Replaces the automatic checkpoints of `writer_db`, each of which would delay every pending commit.

    SQLite resets the WAL only after a complete checkpoint, so near `MAX_WAL_BYTES` one checkpoint runs on the
    writer's thread. Few frames remain to be copied by then.
    """

    def __init__(self, writer_db: apsw.Connection) -> None:
        self._db = connect(Path(writer_db.filename))
        self._db.pragma("fullfsync", True)
        self._max_wal_frames = MAX_WAL_BYTES * 7 // 8 // writer_db.pragma("page_size")
        self._executor = ThreadPoolExecutor(1, "checkpoint")
        self._checkpoint_future: Future[None] = self._executor.submit(lambda: None)
        self._checkpointed_frames = 0
        writer_db.set_wal_hook(self._on_commit)

    def close(self) -> None:
        self._executor.shutdown()
        self._db.close()

    def _on_commit(self, _writer_db: apsw.Connection, _schema_name: str, wal_frames: int) -> int:
        if self._checkpoint_future.done():
            if wal_frames >= self._max_wal_frames:
                self._run_checkpoint()
            elif not 0 <= wal_frames - self._checkpointed_frames < _CHECKPOINT_INTERVAL_FRAMES:
                self._checkpointed_frames = wal_frames
                self._checkpoint_future = self._executor.submit(self._run_checkpoint)
        return apsw.SQLITE_OK

    def _run_checkpoint(self) -> None:
        # A failed checkpoint leaves the data in the WAL, and a later commit retries.
        with suppress(*STORAGE_ERRORS):
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
