"""The maintenance steps of `store.db`, and one-shot maintenance for callers without a maintenance worker."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw

from crawlmon.store import Store
from crawlmon.store.damage import clear_repaired_pages
from crawlmon.store.database import disable_commit_fsync
from crawlmon.store.disk_reserve import allocate_reserve, is_disk_space_low
from crawlmon.store.index import PageIndex
from crawlmon.store.packing import plan_next_batch, save_packing
from crawlmon.store.purge import has_pending_purge, purge_batch
from crawlmon.system.priority import lower_thread_priority
from crawlmon.utils.progress import ProgressCallback, ignore_progress

_VACUUM_DB_PAGES_PER_BATCH = 500
_LOW_SPACE_VACUUM_DB_PAGES_PER_BATCH = 50
# VACUUM holds the write lock throughout, so it must take much less than `LOCK_TIMEOUT_SECONDS`.
_MAX_REBUILD_BYTES = 64 << 20

type TaskRunner = Callable[[Callable[[], Any]], Any]


def _run_directly(task: Callable[[], Any]) -> Any:
    return task()


class Compactor:
    """Short, resumable maintenance steps. Each `*_batch` method returns False if it had nothing to do.

    `run_slow_task` receives the slow work that holds no lock on `store.db`.
    """

    def __init__(self, store: Store, run_slow_task: TaskRunner = _run_directly) -> None:
        self._store = store
        self._run_slow_task = run_slow_task
        self._has_purged = False

    def disable_commit_fsync(self) -> None:
        """Use only if the Store does nothing but maintenance, which is repeated after a power failure."""
        disable_commit_fsync(self._store.db)

    def pack_batch(self, *, min_bytes: int = 1, concurrent_task: Callable[[], object] | None = None) -> bool:
        """Deduplicate and compress the oldest loose blobs, if they total at least `min_bytes`.

        If there is a batch, runs `concurrent_task` while a lowest-priority thread compresses it.
        """
        plan = self._run_slow_task(lambda: plan_next_batch(self._store.db, min_bytes))
        if plan is None:
            return False
        if concurrent_task:
            with ThreadPoolExecutor(1, "compress", lower_thread_priority) as executor:
                executor.submit(lambda: plan.packs)
                concurrent_task()
        save_packing(self._store.db, plan)
        if plan.repairs_texts:
            clear_repaired_pages(self._store)
        return True

    def purge_batch(self) -> bool:
        did_work = purge_batch(self._store.db)
        self._has_purged |= did_work
        return did_work

    def rebuild_after_purge(self, index: PageIndex) -> None:
        """Run VACUUM on each small database, if this instance has purged data and the disk has space.

        When SQLite moves a row between database pages, it can leave a copy in the unallocated part of the
        source page, which `secure_delete` does not overwrite.
        """
        for db in (self._store.db, index.db):
            if (
                self._has_purged
                and db.pragma("page_count") * db.pragma("page_size") <= _MAX_REBUILD_BYTES
                and not is_disk_space_low(self._store.data_directory.path)
            ):
                with suppress(apsw.FullError):
                    db.execute("VACUUM")
        self._has_purged = False

    def vacuum_batch(self, *, spare_bytes: int = 0) -> bool:
        """Return free database pages beyond `spare_bytes` to the file system."""
        return _vacuum_batch(self._store.db, spare_bytes)

    def compact_index_batch(self, index: PageIndex) -> bool:
        return bool(self._run_slow_task(lambda: index.merge_batch() or _vacuum_batch(index.db)))

    def truncate_wals(self, index: PageIndex) -> None:
        _truncate_wal(self._store.db)
        _truncate_wal(index.db)

    def allocate_reserve(self) -> None:
        if not has_pending_purge(self._store.db):
            allocate_reserve(self._store.data_directory.path)


def compact_store(
    store: Store, on_progress: ProgressCallback = ignore_progress, *, max_index_pages: float = math.inf
) -> None:
    """Purge deleted crawls, pack blobs, update the index and vacuum. Safe while an engine runs.

    Indexes nothing if more than `max_index_pages` pages are pending.
    """
    compactor = Compactor(store)
    while compactor.purge_batch():
        pass
    if is_disk_space_low(store.data_directory.path):
        # The remaining steps need the space that the purge has freed.
        while compactor.vacuum_batch():
            pass
        _truncate_wal(store.db)
    while compactor.pack_batch() or compactor.purge_batch():
        pass
    with PageIndex(store) as index:
        while index.purge_batch():
            pass
        if max_index_pages and index.get_lag().pending_text_count <= max_index_pages:
            index.index_pending_pages(on_progress=on_progress)
        while compactor.vacuum_batch() or compactor.compact_index_batch(index):
            pass
        compactor.rebuild_after_purge(index)
        compactor.truncate_wals(index)
    compactor.allocate_reserve()


def _vacuum_batch(db: apsw.Connection, spare_bytes: int = 0) -> bool:
    free_page_count = db.pragma("freelist_count")
    if free_page_count * db.pragma("page_size") <= spare_bytes:
        return False
    is_low = is_disk_space_low(Path(db.filename).parent)
    db_page_count = _LOW_SPACE_VACUUM_DB_PAGES_PER_BATCH if is_low else _VACUUM_DB_PAGES_PER_BATCH
    db.execute(f"PRAGMA incremental_vacuum({db_page_count})").fetchall()
    if is_low:
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # The file shrinks only at a checkpoint.
    return bool(db.pragma("freelist_count") != free_page_count)


def _truncate_wal(db: apsw.Connection) -> None:
    """Checkpoint the WAL and truncate it to 0 bytes, unless another connection is using it."""
    # TRUNCATE holds the write lock, so copy with PASSIVE first, on a connection without a busy handler.
    with closing(apsw.Connection(db.filename, flags=apsw.SQLITE_OPEN_READWRITE)) as nonblocking_db:
        nonblocking_db.pragma("fullfsync", True)
        with suppress(apsw.BusyError):
            nonblocking_db.execute(
                "PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)"
            ).fetchall()
