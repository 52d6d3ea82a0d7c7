"""Starts the actions that are due: after an accepted run, after a backoff, and after an interruption."""

import asyncio
import logging

from crawlmon.store import Store
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.utils.async_tasks import TaskSet

log = logging.getLogger(__name__)

_EXPECTED_ERRORS: tuple[type[Exception], ...] = (*USER_FACING_ERRORS, OSError)
_CHECK_INTERVAL_SECONDS = 1.0
_MAX_CONCURRENT_SITES = 4
_ERROR_DELAY_SECONDS = 30.0


class ActionDispatcher:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._tasks = TaskSet()
        self._running_site_ids: set[int] = set()
        self._due_times: list[tuple[float, int]] = []  # With the site id, in ascending order.
        self._version: object = None
        self._checked_at = 0.0

    def tick(self, now: float) -> None:
        if abs(now - self._checked_at) < _CHECK_INTERVAL_SECONDS:
            return
        self._checked_at = now
        self._refresh_due_times()
        for due_time, site_id in self._due_times:
            if due_time > now or len(self._running_site_ids) >= _MAX_CONCURRENT_SITES:
                break
            if site_id not in self._running_site_ids:
                self._running_site_ids.add(site_id)
                self._tasks.start(f"actions of site {site_id}", self._run_site_actions(site_id))

    async def close(self) -> None:
        await self._tasks.close()

    def _refresh_due_times(self) -> None:
        version = (self._store.sites.get_version(), self._store.actions.get_version())
        if version == self._version:
            return
        actions = self._store.actions.list_all()
        sites = {site.id: site for site in self._store.sites.list_all()} if actions else {}
        self._due_times = sorted(
            (due_time, action.site_id)
            for action in actions
            if (site := sites.get(action.site_id)) and (due_time := action.get_due_time(site)) is not None
        )
        self._version = version

    async def _run_site_actions(self, site_id: int) -> None:
        from crawlmon.workers.automation import run_due_actions  # Loads the exporters.

        try:
            for attempt in await run_due_actions(self._store.data_directory, site_id):
                level = logging.WARNING if attempt.error_message else logging.INFO
                log.log(level, "Action %d: %s", attempt.action_id, attempt.error_message or attempt.summary)
        except _EXPECTED_ERRORS as error:
            log.warning("The actions of site %d cannot run: %s", site_id, format_error(error))
            await asyncio.sleep(_ERROR_DELAY_SECONDS)
        finally:
            self._running_site_ids.remove(site_id)
