"""Publishes the engine and ingress status to the store, for the GUI and the CLI."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import EngineStatus, IngressStatus
from crawlmon.store import Store
from crawlmon.store.errors import STORAGE_ERRORS, StoreError
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.store.transaction import Transaction
from crawlmon.utils.async_tasks import TaskSet

type StatusSnapshot = tuple[EngineStatus, IngressStatus]


def clear_stale_status(store: Store) -> None:
    """Reset the status left by a killed engine.

    Call this before acquiring the engine lock, because readers trust the stored status while it is held.
    """
    if not is_engine_running(store.data_directory):
        with suppress(*STORAGE_ERRORS), store.write() as transaction:
            _save_snapshot((EngineStatus(), IngressStatus()), transaction)


class StatusPublisher:
    """Performs best-effort writes, which are safe to repeat after a failure."""

    def __init__(self, writer: GroupCommitWriter) -> None:
        self._writer = writer
        self._tasks = TaskSet()
        self._published_snapshot: StatusSnapshot | None = None

    def publish_if_changed(self, snapshot: StatusSnapshot) -> None:
        """Write `snapshot` in the background if it differs from the last one. Call on every tick."""
        if snapshot != self._published_snapshot:
            self._published_snapshot = snapshot
            self._tasks.start("status", self.try_write(partial(_save_snapshot, snapshot)))

    async def publish_status(self, snapshot: StatusSnapshot) -> None:
        await self._tasks.close()
        self._published_snapshot = snapshot
        await self.try_write(partial(_save_snapshot, snapshot))

    async def try_write(self, operation: Callable[[Transaction], object]) -> None:
        try:
            await self._writer.submit_write(operation)
        except StoreError:
            self._published_snapshot = None  # The next tick writes again, which detects store recovery.


def _save_snapshot(snapshot: StatusSnapshot, transaction: Transaction) -> None:
    for status in snapshot:
        transaction.store.key_values.put(status)
