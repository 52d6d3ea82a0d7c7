"""Waiting for crawls to be downloaded by the running engine, or by this process if no engine is running."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial

from crawlmon.engine.foreground.automation import send_alerts_without_engine
from crawlmon.engine.foreground.observer import WaitObserver
from crawlmon.engine.maintenance import compress_in_background
from crawlmon.engine.polling.runtime import PollingRuntime
from crawlmon.ipc.engine_lock import is_engine_running, read_storage_error
from crawlmon.model import Crawl, CrawlmonError, PollErrorCode
from crawlmon.model.crawl import MIN_EARLY_WARNING_PAGES
from crawlmon.services.context import AppContext
from crawlmon.services.crawls import is_local, request_sync
from crawlmon.services.screenshots import (
    format_screenshot_failures,
    save_screenshots,
    save_screenshots_in_background,
)
from crawlmon.services.verdicts import MAX_SMALL_CRAWL_PAGES, assess_crawls
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.utils.blocking import run_coroutine
from crawlmon.utils.progress import ProgressCallback

_TICK_INTERVAL_SECONDS = 0.05
_MAX_CONSECUTIVE_FAILURES = 8


def wait_for_crawls(
    context: AppContext,
    crawls: Sequence[Crawl],
    is_finished: Callable[[Crawl], bool],
    observer: WaitObserver,
    deadline: float = math.inf,
) -> list[Crawl]:
    """Wait until `is_finished` is true for each of `crawls`, and return those that were not deleted.

    The returned crawls are assessed, and each of their screenshot downloads has been attempted.
    Raises TimeoutError if a crawl is unfinished at `deadline`, a value of `time.monotonic`.
    """
    crawl_ids = [crawl.id for crawl in crawls]
    with observer.track_progress("Downloading") as on_progress:
        remaining_crawls = run_coroutine(
            _poll_until_finished(context, crawl_ids, is_finished, observer, on_progress, deadline)
        )
    save_pending_screenshots(context.store, [crawl.id for crawl in remaining_crawls], observer)
    with observer.track_progress("Checking pages") as on_progress:
        assessed_crawls = assess_crawls(context.store, remaining_crawls, on_progress)
    send_alerts_without_engine(context, observer)
    return assessed_crawls


def wait_for_crawl(
    context: AppContext, crawl: Crawl, observer: WaitObserver, deadline: float = math.inf
) -> Crawl:
    """Wait until `crawl` is reconciled, or its download cannot continue."""
    retry_blocked_download(context, crawl, observer, deadline)
    if crawls := wait_for_crawls(context, [crawl], _should_stop_waiting, observer, deadline):
        return crawls[0]
    raise CrawlmonError(f"Crawl {crawl.qualified_id} was deleted.")


def retry_blocked_download(
    context: AppContext, crawl: Crawl, observer: WaitObserver, deadline: float
) -> None:
    """Poll `crawl` again if an error has stopped its download, because the user may have fixed the cause."""
    if not crawl.reconciled and is_download_blocked(crawl):
        request_sync(context.store, [crawl.id])
        wait_for_crawls(
            context, [crawl], lambda crawl: not crawl.poll_state.is_sync_pending, observer, deadline
        )


def save_pending_screenshots(store: Store, crawl_ids: Sequence[int], observer: WaitObserver) -> None:
    """A failed download is only a warning, because the pages are intact."""
    with observer.track_progress("Saving screenshots") as on_progress:
        save_screenshots(store, crawl_ids, on_progress)
    for crawl_id in crawl_ids:
        if message := format_screenshot_failures(store, crawl_id):
            observer.report_warning(message)


def check_deadline(deadline: float) -> None:
    if time.monotonic() >= deadline:
        raise TimeoutError("The timeout expired before the crawl finished. The crawl was not cancelled.")


def is_local_crawl_finished(crawl: Crawl) -> bool:
    """Return whether the last poll, which deletes the job's files, is done, or the crawler keeps crashing."""
    return crawl.is_polling_finished or crawl.poll_state.error_code is not None


def is_download_blocked(crawl: Crawl) -> bool:
    return crawl.poll_state.error_code is not None if is_local(crawl) else has_persistent_poll_error(crawl)


def has_persistent_poll_error(crawl: Crawl) -> bool:
    """Outages and rate limits count as transient, however long they last."""
    poll_state = crawl.poll_state
    if poll_state.error_code in (None, PollErrorCode.RATE_LIMIT, PollErrorCode.PROVIDER_DOWN):
        return False
    return (
        poll_state.next_poll_at is None
        or poll_state.error_code is PollErrorCode.INCOMPLETE_LISTING
        or poll_state.consecutive_failures >= _MAX_CONSECUTIVE_FAILURES
    )


def _should_stop_waiting(crawl: Crawl) -> bool:
    if is_local(crawl):
        return is_local_crawl_finished(crawl)
    return crawl.reconciled or has_persistent_poll_error(crawl)


async def _check_first_pages(store: Store, crawl: Crawl, observer: WaitObserver) -> None:
    """Report an early warning if the first pages of the running `crawl` are all suspect."""
    if crawl.has_ended or crawl.page_count > MAX_SMALL_CRAWL_PAGES:
        return
    assessed_crawls = await run_in_store(store.data_directory, partial(assess_crawls, crawls=[crawl]))
    if assessed_crawls and assessed_crawls[0].has_early_warning:
        observer.report_early_warning(store, assessed_crawls[0])


async def _poll_until_finished(
    context: AppContext,
    crawl_ids: list[int],
    is_finished: Callable[[Crawl], bool],
    observer: WaitObserver,
    on_progress: ProgressCallback,
    deadline: float,
) -> list[Crawl]:
    crawl_cache = context.store.crawls.create_cache()
    runtime = None
    storage_errors: list[str] = []
    unchecked_crawl_ids = set(crawl_ids)
    async with AsyncExitStack() as stack:
        while True:
            crawl_cache.refresh()
            crawls = [
                crawl_cache.crawls[crawl_id] for crawl_id in crawl_ids if crawl_id in crawl_cache.crawls
            ]
            if all(map(is_finished, crawls)):
                return crawls
            check_deadline(deadline)
            for crawl in crawls:
                if crawl.id in unchecked_crawl_ids and crawl.page_count >= MIN_EARLY_WARNING_PAGES:
                    unchecked_crawl_ids.remove(crawl.id)
                    await _check_first_pages(context.store, crawl, observer)
            expected_page_count = sum(
                max(crawl.known_page_count, crawl.provider_stats.estimated_total or 0) for crawl in crawls
            )
            on_progress(sum(crawl.page_count for crawl in crawls), expected_page_count or 1)
            if runtime is None and not is_engine_running(context.store.data_directory):
                observer.report_polling_start(context.store)
                new_runtime = PollingRuntime(
                    context.store.data_directory,
                    context.secret_store,
                    crawl_ids=set(crawl_ids),
                    on_storage_error=storage_errors.append,
                )
                stack.enter_context(compress_in_background(context.store.data_directory))
                stack.enter_context(save_screenshots_in_background(context.store.data_directory, crawl_ids))
                runtime = await stack.enter_async_context(new_runtime)
            if runtime:
                runtime.tick(time.time())
                storage_error = storage_errors[-1] if storage_errors else ""
            else:
                storage_error = read_storage_error(context.store.data_directory)
            if storage_error:
                raise CrawlmonError(storage_error)
            await asyncio.sleep(_TICK_INTERVAL_SECONDS)
