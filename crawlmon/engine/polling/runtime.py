"""The writer, source registry and poller, shared by the engine and by `sync` without an engine."""

import asyncio
from collections.abc import Callable, Container
from typing import Self

from crawlmon.engine.polling.poller import Poller
from crawlmon.engine.source_registry import ActiveSource, SourceRegistry
from crawlmon.store import Store
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import TaskSet


class PollingRuntime:
    def __init__(
        self,
        data_directory: DataDirectory,
        secret_store: SecretStore,
        *,
        crawl_ids: Container[int] | None = None,
        on_storage_error: Callable[[str], object] = lambda _: None,
        on_source_ready: Callable[[ActiveSource], object] = lambda _: None,
    ) -> None:
        self.store = Store(data_directory)  # Read-only; writes go through `writer`.
        self.writer = GroupCommitWriter(data_directory, on_storage_error)
        self.sources = SourceRegistry(self.store, secret_store, self._on_ready)
        self.poller = Poller(self.store, self.writer, self.sources, crawl_ids)
        self._on_source_ready = on_source_ready
        self._tasks = TaskSet()
        self._data_version: int | None = None
        self._writer_task: asyncio.Task[None]

    async def __aenter__(self) -> Self:
        self._writer_task = self._tasks.start("commit", self.writer.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.poller.close()
        await self.sources.close()
        await self._tasks.close()
        self.store.close()

    def tick(self, now: float) -> bool:
        """Start due poll cycles, and return whether the store changed. Call several times per second."""
        if self._writer_task.done():
            self._writer_task.result()  # Propagate the writer's exception: nothing can be stored without it.
        previous_version = self._data_version
        self._data_version = self.store.get_data_version()
        if previous_version != self._data_version:
            self.sources.refresh()
            self.poller.refresh()
        self.poller.start_due_cycles(now)
        return previous_version != self._data_version

    def _on_ready(self, active_source: ActiveSource) -> None:
        self.poller.refresh()
        self.poller.schedule_immediate_polls(active_source.source.name)
        self._on_source_ready(active_source)
