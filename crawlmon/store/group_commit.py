"""Group commit: pending writes share one transaction, and their futures resolve only after it commits."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from crawlmon.store import Store
from crawlmon.store.checkpointer import WalCheckpointer
from crawlmon.store.database import (
    LOCK_TIMEOUT_SECONDS,
    begin_transaction,
    commit_transaction,
    configure_for_event_loop,
    rollback_transaction,
    try_begin_transaction,
)
from crawlmon.store.errors import STORAGE_ERRORS, StoreError, format_error
from crawlmon.store.transaction import Transaction
from crawlmon.system.data_directory import DataDirectory

log = logging.getLogger(__name__)

_MAX_INLINE_WRITE_SECONDS = 0.001
_MIN_SPLIT_BATCH_SIZE = 8
MAX_COMMIT_DELAY_SECONDS = 0.005

type _PendingWrite = tuple[Callable[[Transaction], Any], asyncio.Future[Any]]


class GroupCommitWriter:
    """The engine's only writer.

    Write callbacks run on the event loop, where they only touch SQLite's page cache. COMMIT runs on a thread,
    as one call that releases the GIL. A thread that ran every statement would wait for the GIL after each
    one.
    """

    def __init__(
        self, data_directory: DataDirectory, on_storage_error: Callable[[str], object] = lambda _: None
    ) -> None:
        self.data_directory = data_directory
        self._store = Store(data_directory)
        self._db = self._store.db
        configure_for_event_loop(self._db)
        self._checkpointer = WalCheckpointer(self._db)
        self._last_batch_size = 0
        self._commit_executor = ThreadPoolExecutor(1, "commit")
        self._pending_writes: list[_PendingWrite] = []
        self._has_pending_writes = asyncio.Event()
        self._error_message = ""
        self._on_storage_error = on_storage_error

    def submit_write[T](self, callback: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Return a future that resolves after the commit, or raises StoreError on a storage error.

        `callback` runs again if another callback in the same transaction raises.
        """
        future = asyncio.get_running_loop().create_future()
        self._pending_writes.append((callback, future))
        self._has_pending_writes.set()
        return future

    async def run(self) -> None:
        try:
            while True:
                await self._has_pending_writes.wait()
                await self._wait_for_expected_writes()
                await self._commit_batch(self._dequeue_batch())
        finally:
            self._commit_executor.shutdown()
            self._checkpointer.close()
            self._store.close()

    async def _wait_for_expected_writes(self) -> None:
        """Wait up to `MAX_COMMIT_DELAY_SECONDS` for as many writes as the last batch had.

        A commit costs several times as much as a write, so without a delay, a steady stream of small batches
        occupies an entire core. A single sender, whose batches have one write, is never delayed.
        """
        expected_count = min(self._last_batch_size, _MIN_SPLIT_BATCH_SIZE)
        if len(self._pending_writes) < expected_count:
            with suppress(TimeoutError):
                async with asyncio.timeout(MAX_COMMIT_DELAY_SECONDS):
                    while len(self._pending_writes) < expected_count:
                        self._has_pending_writes.clear()
                        await self._has_pending_writes.wait()
            self._has_pending_writes.set()

    def _dequeue_batch(self) -> list[_PendingWrite]:
        """Dequeue up to the mean of the queue length and the last batch size.

        Under load, clients alternate in two groups. With equal sizes, the commit of one group overlaps the
        request parsing of the other.
        """
        batch_size = max((len(self._pending_writes) + self._last_batch_size + 1) // 2, _MIN_SPLIT_BATCH_SIZE)
        batch = self._pending_writes[:batch_size]
        self._pending_writes = self._pending_writes[batch_size:]
        self._last_batch_size = len(batch)
        if not self._pending_writes:
            self._has_pending_writes.clear()
        return batch

    async def _commit_batch(self, batch: list[_PendingWrite]) -> None:
        try:
            results = await self._run_transaction(batch)
        except STORAGE_ERRORS as error:
            self._set_error_message(format_error(error))
            # Fail the queued writes too: they would wait for another timeout and get the same error.
            failed_writes = batch + self._pending_writes
            self._pending_writes = []
            self._has_pending_writes.clear()
            for _, future in failed_writes:
                if not future.done():
                    future.set_exception(StoreError(self._error_message))
        else:
            self._set_error_message("")
            for (_, future), result in zip(batch, results, strict=True):
                if not future.done():
                    future.set_result(result)

    async def _run_transaction(self, batch: list[_PendingWrite]) -> list[Any]:
        try:
            await self._acquire_write_lock()
            started_at = time.monotonic()
            while (results := self._apply_batch(batch)) is None:
                rollback_transaction(self._db)
                await self._acquire_write_lock()
            if len(batch) == 1 and time.monotonic() - started_at < _MAX_INLINE_WRITE_SECONDS:
                # For one small write, a round trip to the executor would only add latency.
                commit_transaction(self._db)
            else:
                await asyncio.get_running_loop().run_in_executor(
                    self._commit_executor, commit_transaction, self._db
                )
        except STORAGE_ERRORS:
            rollback_transaction(self._db)
            raise
        return results

    def _apply_batch(self, batch: list[_PendingWrite]) -> list[Any] | None:
        """Run the callbacks in `batch`, and return their results.

        If one raises, fails its future, removes it from `batch` and returns None, so that the caller can
        retry the others.
        """
        transaction = Transaction(self._store, time.time())
        results = []
        for index, (callback, future) in enumerate(batch):
            try:
                results.append(callback(transaction))
            except STORAGE_ERRORS:
                raise
            except Exception as error:
                del batch[index]
                if not future.done():
                    future.set_exception(error)
                return None
        transaction.save_crawls()
        return results

    async def _acquire_write_lock(self) -> None:
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if try_begin_transaction(self._db):
                return
            await asyncio.sleep(0.001)
        begin_transaction(self._db)

    def _set_error_message(self, error_message: str) -> None:
        if error_message != self._error_message:
            self._error_message = error_message
            log.warning(error_message or "The store is writable again.")
            self._on_storage_error(error_message)
