"""Polls each unreconciled crawl in its own task, so that a slow crawl does not block the others."""

import asyncio
from collections.abc import Container

from crawlmon.engine.polling import intervals
from crawlmon.engine.polling.poll_cycle import PollCycle
from crawlmon.engine.polling.retry_cycle import RetryCycle
from crawlmon.engine.source_registry import ActiveSource, SourceRegistry
from crawlmon.model import Crawl, CrawlState, PollErrorCode
from crawlmon.providers.capabilities import RunsLocally
from crawlmon.store import Store
from crawlmon.store.errors import StoreError
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.utils.async_tasks import TaskSet

_STORE_ERROR_DELAY_SECONDS = 5.0
_MAX_CYCLES_PER_SOURCE = 4  # Each cycle holds up to two responses in memory.


class Poller:
    def __init__(
        self,
        store: Store,
        writer: GroupCommitWriter,
        sources: SourceRegistry,
        crawl_ids: Container[int] | None,
    ) -> None:
        self.active_crawls: dict[int, Crawl] = {}
        self._store = store
        self._crawl_cache = store.crawls.create_cache()
        self._writer = writer
        self._sources = sources
        self._crawl_ids = crawl_ids
        self._tasks = TaskSet()
        self._cycles: dict[int, tuple[ActiveSource | None, asyncio.Task[None]]] = {}
        self._immediate_crawl_ids: set[int] = set()

    def refresh(self) -> None:
        for crawl_id in self._crawl_cache.refresh():
            crawl = self._crawl_cache.crawls.get(crawl_id)
            is_selected = self._crawl_ids is None or crawl_id in self._crawl_ids
            if crawl and is_selected and not crawl.is_polling_finished:
                self.active_crawls[crawl_id] = crawl
            else:
                self.active_crawls.pop(crawl_id, None)

    def schedule_immediate_polls(self, source_name: str | None = None) -> None:
        """Make the crawls of `source_name` (default: all) due, after startup, resume or a source change."""
        self._immediate_crawl_ids |= {
            crawl.id
            for crawl in self.active_crawls.values()
            if source_name in (None, crawl.source)
            and crawl.poll_state.error_code not in (PollErrorCode.EXPIRED, PollErrorCode.RATE_LIMIT)
        }

    def cancel_cycles(self) -> None:
        """Cancel running cycles. After a system sleep, their connections are stale and would time out."""
        self._tasks.cancel()

    def start_due_cycles(self, now: float) -> None:
        for crawl_id, (active_source, task) in list(self._cycles.items()):
            if task.done():
                del self._cycles[crawl_id]
                self.refresh()
            elif active_source and active_source is not self._sources.by_name.get(active_source.source.name):
                task.cancel()
        due_crawls = [
            crawl
            for crawl in self.active_crawls.values()
            if crawl.id not in self._cycles and self._is_due(crawl, now)
        ]
        for crawl in sorted(due_crawls, key=lambda crawl: crawl.poll_state.last_poll_at or 0):
            active_source = self._sources.by_name.get(crawl.source)
            cycle_count = sum(cycle_source is active_source for cycle_source, _ in self._cycles.values())
            if active_source is None or (
                active_source.secrets_load_attempted.is_set() and cycle_count < _MAX_CYCLES_PER_SOURCE
            ):
                self._immediate_crawl_ids.discard(crawl.id)
                self._cycles[crawl.id] = (
                    active_source,
                    self._tasks.start(f"poll {crawl.qualified_id}", self._run_cycle(active_source, crawl)),
                )

    async def close(self) -> None:
        await self._tasks.close()

    def _is_due(self, crawl: Crawl, now: float) -> bool:
        poll_state = crawl.poll_state
        if crawl.id in self._immediate_crawl_ids or self._has_local_job_finished(crawl):
            return True
        # One poll confirms a new stall, and its transaction appends the event.
        is_newly_stalled = (
            crawl.last_event_state is CrawlState.RUNNING and crawl.get_state(now) is CrawlState.STALLED
        )
        # After the clock is set back, `next_poll_at` is too late by the same amount. The API client still
        # enforces a rate limit, and the cycle stores a new `next_poll_at`.
        is_clock_set_back = now < (poll_state.last_poll_at or 0) - intervals.MIN_POLL_INTERVAL_SECONDS
        is_scheduled = poll_state.next_poll_at is not None and (
            poll_state.next_poll_at <= now or is_clock_set_back
        )
        if not (is_newly_stalled or is_scheduled):
            return False
        return (
            poll_state.is_sync_pending
            or abs(now - (poll_state.last_poll_at or 0)) >= intervals.MIN_POLL_INTERVAL_SECONDS
        )

    def _has_local_job_finished(self, crawl: Crawl) -> bool:
        """Return False after a poll error, so that its backoff applies."""
        active_source = self._sources.by_name.get(crawl.source)
        if active_source is None or active_source.client is None or crawl.poll_state.error_code:
            return False
        if not isinstance(provider := active_source.provider, RunsLocally):
            return False
        job_crawl = self._store.crawls.get_retry_job(crawl.id) if crawl.is_retry_pending else crawl
        return job_crawl is not None and provider.has_process_finished(active_source.client, job_crawl)

    async def _run_cycle(self, active_source: ActiveSource | None, crawl: Crawl) -> None:
        running_crawl_count = sum(
            other_crawl.source == crawl.source and not other_crawl.has_ended
            for other_crawl in self.active_crawls.values()
        )
        try:
            if pending := crawl.retry_state.pending:
                await RetryCycle(self._writer, active_source, crawl, pending, running_crawl_count).run()
            else:
                await PollCycle(self._writer, active_source, crawl, running_crawl_count).run()
        except StoreError:
            await asyncio.sleep(_STORE_ERROR_DELAY_SECONDS)
