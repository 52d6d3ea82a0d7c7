"""Detects incidents on a thread, and starts worker processes that summarize changes and send alerts."""

import asyncio
import logging
import math
from collections.abc import Coroutine
from functools import partial
from typing import Any

from crawlmon.services.alerts.delivery import has_unsummarized_changes
from crawlmon.services.alerts.incidents import queue_incident_alerts
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import TaskSet

log = logging.getLogger(__name__)

_EXPECTED_ERRORS: tuple[type[Exception], ...] = (*USER_FACING_ERRORS, OSError)
_CHECK_INTERVAL_SECONDS = 1.0
# Some incidents, such as an approaching expiry, begin without a change of the store.
_MAX_SCAN_INTERVAL_SECONDS = 60.0
_ERROR_DELAY_SECONDS = 60.0


class AlertMonitor:
    def __init__(self, store: Store, secret_store: SecretStore) -> None:
        self._store = store
        self._secret_store = secret_store
        self._tasks = TaskSet()
        self._scan_task: asyncio.Task[None] | None = None
        self._delivery_task: asyncio.Task[None] | None = None
        self._summary_task: asyncio.Task[None] | None = None
        self._scanned_version: object = None
        self._scanned_at = -math.inf
        self._checked_at = -math.inf

    def tick(self, now: float) -> None:
        if abs(now - self._checked_at) < _CHECK_INTERVAL_SECONDS:
            return
        self._checked_at = now
        store = self._store
        if not (channels := store.alert_channels.list_all()):
            return
        version = (
            store.events.get_last_id(),
            store.sites.get_version(),
            store.actions.get_version(),
            [channel.created_at for channel in channels],
        )
        is_outdated = (
            version != self._scanned_version or abs(now - self._scanned_at) >= _MAX_SCAN_INTERVAL_SECONDS
        )
        if is_outdated and _is_idle(self._scan_task):
            self._scanned_version, self._scanned_at = version, now
            self._scan_task = self._start_task("incident scan", self._scan_store(now))
        if _is_idle(self._delivery_task) and any(channel.is_delivery_due(now) for channel in channels):
            self._delivery_task = self._start_task("alert delivery", self._deliver_alerts())

    async def close(self) -> None:
        await self._tasks.close()

    def _start_task(self, name: str, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        async def run_with_error_delay() -> None:
            try:
                await coroutine
            except _EXPECTED_ERRORS as error:
                log.warning("The %s failed: %s", name, format_error(error))
                await asyncio.sleep(_ERROR_DELAY_SECONDS)

        task = self._tasks.start(name, run_with_error_delay())
        task.add_done_callback(lambda _: coroutine.close())  # The task may be cancelled before it starts.
        return task

    async def _scan_store(self, now: float) -> None:
        await run_in_store(self._store.data_directory, partial(queue_incident_alerts, now=now))
        if _is_idle(self._summary_task) and has_unsummarized_changes(self._store):
            self._summary_task = self._start_task("change summary", self._summarize_changes())

    async def _summarize_changes(self) -> None:
        from crawlmon.workers.automation import run_change_summaries

        while has_unsummarized_changes(self._store):
            await run_change_summaries(self._store.data_directory)

    async def _deliver_alerts(self) -> None:
        from crawlmon.workers.automation import run_alert_delivery

        await run_alert_delivery(self._store.data_directory, self._secret_store)
        for channel in self._store.alert_channels.list_all():
            if channel.error_message:
                log.warning("Alert %s: %s", channel.name, channel.error_message)


def _is_idle(task: asyncio.Task[None] | None) -> bool:
    return task is None or task.done()
