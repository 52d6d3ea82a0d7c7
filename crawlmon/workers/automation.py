"""Runs actions and sends alerts in worker processes, for the engine, the window and the CLI."""

import asyncio
from functools import partial

from filelock import Timeout

from crawlmon.model import CrawlmonError
from crawlmon.model.action import Action, ActionAttempt, DeliveryResult, VectorTarget
from crawlmon.services.action_export import format_timeout_error
from crawlmon.services.actions import begin_attempt, create_action_lock, finish_attempt
from crawlmon.store.async_access import run_in_store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.workers.runner import run_in_subprocess
from crawlmon.workers.tasks import ActionTask, AlertDeliveryTask, ChangeSummaryTask, SyncEstimateTask

_LOCK_POLL_INTERVAL_SECONDS = 0.1
_ALERT_TIMEOUT_SECONDS = 600
# The worker enforces the action's timeout itself. This margin covers one that is blocked in a system call.
_WORKER_TIMEOUT_MARGIN_SECONDS = 30


async def run_action(
    data_directory: DataDirectory, action_id: int, *, force: bool = False, reset: bool = False
) -> ActionAttempt | None:
    """Make one attempt and return it, or return None if the action is not due and `force` is false.

    Waits for an attempt of another process first. With `reset`, delivers the whole snapshot again.
    """
    lock = create_action_lock(data_directory, action_id)
    try:
        while not lock.is_locked:
            try:
                lock.acquire()
            except Timeout:
                await asyncio.sleep(_LOCK_POLL_INTERVAL_SECONDS)
        begin = partial(begin_attempt, action_id=action_id, force=force, reset=reset)
        if (started := await run_in_store(data_directory, begin)) is None:
            return None
        action, attempt = started
        result = await _deliver_in_worker(data_directory, action)
        await run_in_store(data_directory, partial(finish_attempt, attempt=attempt, result=result))
        return attempt
    finally:
        lock.release()


async def run_due_actions(data_directory: DataDirectory, site_id: int) -> list[ActionAttempt]:
    """Run the due actions of the site one after another. A failed action does not stop the later ones."""
    actions = await run_in_store(data_directory, lambda store: store.actions.list_by_site(site_id))
    return [attempt for action in actions if (attempt := await run_action(data_directory, action.id))]


async def run_sync_estimate(data_directory: DataDirectory, site_id: int, target: VectorTarget) -> str:
    """Return a sentence with the token count of the first sync to `target`."""
    return await run_in_subprocess(data_directory, SyncEstimateTask(site_id, target))


async def run_alert_delivery(data_directory: DataDirectory, secret_store: SecretStore) -> None:
    try:
        async with asyncio.timeout(_ALERT_TIMEOUT_SECONDS):  # A keyring prompt can block indefinitely.
            await run_in_subprocess(data_directory, AlertDeliveryTask(dict(secret_store.session_secrets)))
    except TimeoutError:
        raise CrawlmonError(f"The alerts were not sent within {_ALERT_TIMEOUT_SECONDS} s.") from None


async def run_change_summaries(
    data_directory: DataDirectory, timeout_seconds: float = _ALERT_TIMEOUT_SECONDS
) -> None:
    """After `timeout_seconds`, as when an ignore pattern backtracks, summarize by the counts alone."""
    try:
        async with asyncio.timeout(timeout_seconds):
            await run_in_subprocess(data_directory, ChangeSummaryTask(include_diffs=True))
    except TimeoutError:
        await run_in_subprocess(data_directory, ChangeSummaryTask(include_diffs=False))


async def _deliver_in_worker(data_directory: DataDirectory, action: Action) -> DeliveryResult:
    try:
        async with asyncio.timeout(action.timeout_seconds + _WORKER_TIMEOUT_MARGIN_SECONDS):
            return await run_in_subprocess(data_directory, ActionTask(action))
    except TimeoutError:
        return DeliveryResult(error_message=format_timeout_error(action))
    except CrawlmonError as error:
        return DeliveryResult(error_message=str(error))
