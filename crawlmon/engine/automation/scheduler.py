"""The engine component that starts due runs of sites and advances the active ones."""

import asyncio
import logging
from collections.abc import Coroutine
from functools import partial
from typing import Any

from crawlmon.model import CrawlState
from crawlmon.model.site import RunStatus, SiteRun
from crawlmon.services.context import AppContext
from crawlmon.services.site_runs import advance_site, can_advance, start_scheduled_run
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.utils.async_tasks import TaskSet

log = logging.getLogger(__name__)

# Limits the load when many sites are due at once, as after a resume from sleep.
MAX_CONCURRENT_RUNS = 4
_RECOVERY_INTERVAL_SECONDS = 2.0
_ERROR_DELAY_SECONDS = 30.0


class SiteScheduler:
    """Keeps no state of its own across restarts. An idle tick is two index lookups."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._tasks = TaskSet()
        self._busy_site_ids: set[int] = set()

    def tick(self, now: float) -> None:
        store = self._context.store
        active_runs = store.sites.list_active_runs()
        for run in active_runs:
            if run.site_id not in self._busy_site_ids and can_advance(store, run):
                self._start_task(run.site_id, self._advance_run(run))
        occupied_site_ids = self._busy_site_ids | {run.site_id for run in active_runs}
        if due_site_ids := [each for each in store.sites.list_due_ids(now) if each not in occupied_site_ids]:
            # A stalled or blocked run can last for days, and must not hold up the other sites.
            inactive_count = sum(self._is_stalled_or_blocked(run, now) for run in active_runs)
            free_count = max(MAX_CONCURRENT_RUNS - len(occupied_site_ids) + inactive_count, 0)
            for site_id in due_site_ids[:free_count]:
                self._start_task(site_id, self._start_run(site_id, now))

    async def close(self) -> None:
        await self._tasks.close()

    def _is_stalled_or_blocked(self, run: SiteRun, now: float) -> bool:
        crawl = self._context.store.crawls.get_by_id(run.crawl_id or 0)
        return crawl is not None and crawl.get_state(now) in (CrawlState.STALLED, CrawlState.BLOCKED)

    def _start_task(self, site_id: int, work: Coroutine[Any, Any, None]) -> None:
        self._busy_site_ids.add(site_id)
        task = self._tasks.start(f"run of site {site_id}", self._run_work(site_id, work))
        task.add_done_callback(lambda _: work.close())  # It never starts if the task is cancelled first.

    async def _run_work(self, site_id: int, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            if isinstance(error, USER_FACING_ERRORS):
                log.warning("The run of site %d is delayed: %s", site_id, format_error(error))
            else:
                log.exception("The run of site %d is delayed by an unexpected error.", site_id)
            await asyncio.sleep(_ERROR_DELAY_SECONDS)
        finally:
            self._busy_site_ids.discard(site_id)

    async def _start_run(self, site_id: int, now: float) -> None:
        if run := await start_scheduled_run(self._context, site_id, now):
            self._log_run(run)

    async def _advance_run(self, run: SiteRun) -> None:
        from crawlmon.workers.runner import run_in_subprocess  # Slow to import.
        from crawlmon.workers.tasks import ProcessRunTask

        store = self._context.store
        run_processor = partial(run_in_subprocess, store.data_directory, ProcessRunTask(run.site_id))
        await advance_site(self._context, run.site_id, run_processor)
        if (new_run := store.sites.get_run(run.id)) and new_run.status is not run.status:
            self._log_run(new_run)
        elif run.status is RunStatus.STARTING:
            await asyncio.sleep(_RECOVERY_INTERVAL_SECONDS)

    def _log_run(self, run: SiteRun) -> None:
        if site := self._context.store.sites.get_by_id(run.site_id):
            log.info("Site %s: the run is %s. %s", site.name, run.status, run.message)
