"""The maintenance process: compresses, indexes, purges and vacuums in the background."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial

from crawlmon.engine.assessment_worker import AssessmentWorker
from crawlmon.model import Crawl
from crawlmon.services.context import create_context
from crawlmon.services.headers import delete_unused_headers
from crawlmon.services.screenshots import save_screenshots_in_background
from crawlmon.store import Store
from crawlmon.store.compaction import Compactor, TaskRunner, compact_store
from crawlmon.store.errors import STORAGE_ERRORS, USER_FACING_ERRORS, format_error
from crawlmon.store.index import PageIndex
from crawlmon.store.index.indexer import PAGES_PER_BATCH
from crawlmon.store.retention import delete_expired_crawls
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.priority import lower_thread_priority
from crawlmon.utils.backoff import compute_backoff_seconds

IDLE_POLL_INTERVAL_SECONDS = 0.2
_COMPRESSION_POLL_INTERVAL_SECONDS = 0.05
RETRY_DELAY_SECONDS = 5.0
_MAX_RETRY_DELAY_SECONDS = 60.0
IDLE_THRESHOLD_SECONDS = 5.0
RETENTION_INTERVAL_SECONDS = 60.0

# Accumulate loose blobs up to this size or delay, because a full pack compresses much better.
PACK_THRESHOLD_BYTES = 1 << 20
MAX_PACK_DELAY_SECONDS = 60.0

# Above this ingest rate (deliveries per second), defer maintenance to leave the CPU to the receiver.
# `MAX_DEFERRAL_SECONDS` bounds the deferral, because loose blobs are uncompressed.
HIGH_INGEST_RATE_PER_SECOND = 3000
MAX_DEFERRAL_SECONDS = 60.0

# A running crawl is not assessed while more pages than this are waiting to be compressed or indexed.
MAX_BACKLOG_FOR_ASSESSMENT = 500

# Indexing a page takes longer than downloading it, so a waiting command leaves a larger backlog to the engine
# or the next search.
MAX_FOREGROUND_INDEX_PAGES = 10_000

# Free space that is not vacuumed during ingest, because new blobs reuse it.
_SPARE_BYTES = 64 << 20
_RETRYABLE_ERRORS: tuple[type[Exception], ...] = (*USER_FACING_ERRORS, OSError)

log = logging.getLogger(__name__)


def run_maintenance(data_directory: DataDirectory, stop_event: threading.Event) -> None:
    """Run maintenance until `stop_event` is set. Retries after a full disk or a locked or corrupt store.

    CPU-heavy work runs on a lowest-priority thread. Store writes run on the calling thread while that thread
    is idle, which avoids priority inversion on the write lock that the receiver needs.
    """
    retry_tracker = RetryTracker(time.monotonic)
    worker: MaintenanceWorker | None = None
    with (
        ThreadPoolExecutor(1, "maintenance", lower_thread_priority) as executor,
        save_screenshots_in_background(
            data_directory, should_pause=lambda: bool(worker and worker.is_deferring)
        ),
    ):

        def run_worker() -> bool:
            nonlocal worker
            with Store(data_directory) as store, PageIndex(store) as index:
                worker = MaintenanceWorker(index, lambda task: executor.submit(task).result())
                while not stop_event.is_set():
                    # A nonzero delay lets another connection acquire the write lock.
                    stop_event.wait(0.002 if worker.run_step() else IDLE_POLL_INTERVAL_SECONDS)
            return True

        while not stop_event.is_set():
            retry_tracker.run_with_backoff("main loop", run_worker)
            stop_event.wait(IDLE_POLL_INTERVAL_SECONDS)


@contextmanager
def compress_in_background(data_directory: DataDirectory) -> Iterator[None]:
    """Compress loose blobs on a thread, for commands that poll without the maintenance process.

    If the block exits without an exception, also indexes a backlog within `MAX_FOREGROUND_INDEX_PAGES`.
    """
    stop_event = threading.Event()
    has_succeeded = False

    def compress_blobs() -> None:
        with suppress(*STORAGE_ERRORS), Store(data_directory) as store:  # PollingRuntime reports these.
            compactor = Compactor(store)
            compactor.disable_commit_fsync()
            compactor.allocate_reserve()
            while not stop_event.is_set():
                if not compactor.pack_batch(min_bytes=PACK_THRESHOLD_BYTES):
                    stop_event.wait(_COMPRESSION_POLL_INTERVAL_SECONDS)
            compact_store(store, max_index_pages=MAX_FOREGROUND_INDEX_PAGES if has_succeeded else 0)

    with ThreadPoolExecutor(1, "compress") as executor:
        compression_future = executor.submit(compress_blobs)
        try:
            yield
            has_succeeded = True
        finally:
            stop_event.set()
    compression_future.result()


class RetryTracker:
    """Tracks exponential backoff per task name, so that one failing task does not block the others."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._retry_states: dict[str, tuple[float, int]] = {}

    def run_with_backoff(self, task_name: str, task: Callable[[], object]) -> bool:
        """Run `task` unless it is in backoff. Return True if it ran and returned a true value."""
        retry_at, failure_count = self._retry_states.get(task_name, (0, 0))
        if self._clock() < retry_at:
            return False
        try:
            result = task()
        except _RETRYABLE_ERRORS as error:
            if failure_count == 0:
                log.warning(
                    "Maintenance task %r failed and will be retried. %s", task_name, format_error(error)
                )
            delay_seconds = compute_backoff_seconds(
                failure_count, RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS
            )
            self._retry_states[task_name] = (self._clock() + delay_seconds, failure_count + 1)
            return False
        self._retry_states.pop(task_name, None)
        return bool(result)


class MaintenanceWorker:
    def __init__(
        self,
        index: PageIndex,
        run_low_priority: TaskRunner,
        clock: Callable[[], float] = time.monotonic,
        *,
        high_ingest_rate_per_second: float = HIGH_INGEST_RATE_PER_SECOND,
    ) -> None:
        self._index = index
        self._store = index.store
        self._run_low_priority = run_low_priority
        self._clock = clock
        self._high_ingest_rate_per_second = high_ingest_rate_per_second
        self._run_with_backoff = RetryTracker(clock).run_with_backoff
        self._compactor = Compactor(self._store, run_low_priority)
        self._compactor.disable_commit_fsync()
        self._last_blob_id = self._store.blobs.get_last_id()
        self._rate_sampled_at = self._last_ingest_at = self._last_low_rate_at = self._last_pack_at = clock()
        self._is_ingest_rate_high = False
        self.is_deferring = False  # True while maintenance leaves the CPU to the receiver.
        self._next_retention_at = self._next_check_at = 0.0
        self._idle_data_versions: tuple[int, int] | None = None
        self._is_compacted = False
        self._round_robin_crawl_ids: deque[int] = deque()
        self._assessment_worker = AssessmentWorker(self._store, run_low_priority, clock)

    def run_step(self) -> bool:
        """Run one batch of each task that is due. Return False if there was no work."""
        now = self._clock()
        data_versions = (self._store.get_data_version(), self._index.get_data_version())
        if data_versions == self._idle_data_versions and now < self._next_check_at:
            return False
        self.is_deferring = self._should_defer(now)
        if self.is_deferring:
            return False
        # Runs once: during compression if there is any, and otherwise after it.
        index_once = cache(lambda: self._run_with_backoff("index", self._index_batch))
        did_work = any(
            [
                self._run_with_backoff("apply retention", self._run_periodic_tasks),
                self._run_with_backoff("purge deleted crawls", self._compactor.purge_batch),
                has_packed := self._run_with_backoff("compress", partial(self._compress_batch, index_once)),
                has_indexed := index_once(),
                self._run_with_backoff("assess", partial(self._assess_batch, has_packed, has_indexed)),
                self._run_with_backoff(
                    "purge index", lambda: self._run_low_priority(self._index.purge_batch)
                ),
            ]
        )
        if did_work:
            self._is_compacted = False
        else:
            did_work = self._run_with_backoff("vacuum", self._reclaim_space)
        self._idle_data_versions = None if did_work else data_versions
        self._next_check_at = now + RETRY_DELAY_SECONDS
        return did_work

    def _should_defer(self, now: float) -> bool:
        if now - self._rate_sampled_at >= IDLE_POLL_INTERVAL_SECONDS:
            last_blob_id = self._store.blobs.get_last_id()
            blob_count_threshold = self._high_ingest_rate_per_second * (now - self._rate_sampled_at)
            self._is_ingest_rate_high = last_blob_id - self._last_blob_id > blob_count_threshold
            if last_blob_id != self._last_blob_id:
                self._last_ingest_at = now
            self._last_blob_id = last_blob_id
            self._rate_sampled_at = now
        if not self._is_ingest_rate_high:
            self._last_low_rate_at = now
        return self._is_ingest_rate_high and now - self._last_low_rate_at < MAX_DEFERRAL_SECONDS

    def _run_periodic_tasks(self) -> int:
        if self._clock() < self._next_retention_at:
            return 0
        self._next_retention_at = self._clock() + RETENTION_INTERVAL_SECONDS
        self._compactor.allocate_reserve()
        deleted_count = delete_expired_crawls(self._store)
        delete_unused_headers(create_context(self._store))
        return deleted_count

    def _compress_batch(self, concurrent_task: Callable[[], object]) -> bool:
        is_overdue = self._clock() - self._last_pack_at >= MAX_PACK_DELAY_SECONDS
        has_packed = self._compactor.pack_batch(
            min_bytes=1 if is_overdue else PACK_THRESHOLD_BYTES, concurrent_task=concurrent_task
        )
        if has_packed or is_overdue:
            self._last_pack_at = self._clock()
        return has_packed

    def _assess_batch(self, has_packed: bool, has_indexed: bool) -> bool:
        """Assess one batch of the first due crawl that is not backing off."""

        def should_postpone(crawl: Crawl) -> bool:
            # Only for a task that made progress, so that a failing task cannot block assessment.
            return not crawl.is_download_finished and (
                (has_packed and self._store.blobs.has_more_loose_blobs(MAX_BACKLOG_FOR_ASSESSMENT))
                or (
                    has_indexed
                    and self._index.get_lag(crawl.id).pending_text_count > MAX_BACKLOG_FOR_ASSESSMENT
                )
            )

        worker = self._assessment_worker
        return any(
            self._run_with_backoff(f"assess crawl {crawl.id}", partial(worker.assess_batch, crawl))
            for crawl in worker.list_due_crawls()
            if not should_postpone(crawl)
        )

    def _index_batch(self) -> bool:
        """Index one batch each of the most recently changed crawl and the next in round-robin order."""
        backlog = self._index.get_backlog(limit=1)
        if not backlog:
            return False
        if not self._round_robin_crawl_ids:
            self._round_robin_crawl_ids.extend(sorted(self._index.get_backlog()))
        while self._round_robin_crawl_ids:
            if next_backlog := self._index.get_backlog([self._round_robin_crawl_ids.popleft()]):
                backlog |= next_backlog
                break

        def index_crawl(crawl_id: int) -> bool:
            task = partial(
                self._index.index_batch,
                crawl_id,
                include_text=backlog[crawl_id].pending_stats_count <= PAGES_PER_BATCH,
            )
            return self._run_with_backoff(f"index crawl {crawl_id}", lambda: self._run_low_priority(task))

        results = [index_crawl(crawl_id) for crawl_id in backlog]
        return any(results)

    def _reclaim_space(self) -> bool:
        if self._clock() - self._last_ingest_at < IDLE_THRESHOLD_SECONDS:
            return self._compactor.vacuum_batch(spare_bytes=_SPARE_BYTES)
        if self._is_compacted:
            return False
        if self._compactor.vacuum_batch() or self._compactor.compact_index_batch(self._index):
            return True
        self._compactor.rebuild_after_purge(self._index)
        self._compactor.truncate_wals(self._index)
        self._is_compacted = True
        return False
