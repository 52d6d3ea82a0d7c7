"""The output of the commands that wait for crawls, and the steps that precede a sync."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import override

from crawlmon.cli.output import print_line, print_stderr
from crawlmon.cli.progress import show_progress
from crawlmon.engine.foreground.observer import WaitObserver
from crawlmon.engine.polling.runtime import PollingRuntime
from crawlmon.engine.receiver.ingest import reverify_rejected_deliveries
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.model.action import ActionAttempt
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import can_cancel
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_summary import summarize_stored_crawl
from crawlmon.services.crawls import discover_jobs
from crawlmon.store import Store
from crawlmon.system.logging_setup import configure_file_logging
from crawlmon.utils.progress import ProgressCallback

_MAX_EXCERPT_CHARACTERS = 300


class _TerminalObserver(WaitObserver):
    @override
    def track_progress(self, description: str) -> AbstractContextManager[ProgressCallback]:
        return show_progress(description)

    @override
    def report_warning(self, message: str) -> None:
        print_stderr(message)

    @override
    def report_polling_start(self, store: Store) -> None:
        configure_file_logging(store.data_directory, "sync")

    @override
    def report_early_warning(self, store: Store, crawl: Crawl) -> None:
        print_crawl_summary(store, crawl, print_stderr)
        if can_cancel(PROVIDERS[crawl.provider], crawl.kind):
            print_stderr(f"`crawlmon cancel {crawl.job_id}` stops it.")

    @override
    def report_attempt(self, attempt: ActionAttempt) -> None:
        print_attempt(attempt, print_stderr)


TERMINAL_OBSERVER = _TerminalObserver()


def print_attempt(attempt: ActionAttempt, print_message: Callable[[str], None]) -> None:
    if not attempt.error_message:
        print_message(f"Action {attempt.action_id}: {attempt.summary}")
        return
    print_stderr(f"Action {attempt.action_id} failed: {attempt.error_message}")
    for line in attempt.output.expandtabs(4).splitlines():
        print_stderr(f"    {line}")


def print_crawl_summary(
    store: Store, crawl: Crawl, print_message: Callable[[str], None] = print_line
) -> None:
    summary = summarize_stored_crawl(store, crawl, time.time())
    print_message(f"{crawl.qualified_id}: {summary.state_label}. {summary.text}")
    if crawl.poll_state.response_excerpt:
        print_stderr(f"Response excerpt: {crawl.poll_state.response_excerpt[:_MAX_EXCERPT_CHARACTERS]}")


def discover_jobs_for_all_sources(context: AppContext) -> bool:
    """Run job discovery for every source. Return whether all sources responded."""
    all_sources_responded = True
    for source in context.store.sources.list_all():
        try:
            asyncio.run(discover_jobs(context, source))
        except CrawlmonError as error:
            print_stderr(f"{source.name}: {error}")
            all_sources_responded = False
    return all_sources_responded


def ingest_rejected_deliveries(context: AppContext) -> None:
    """Verify rejected deliveries again, unless an engine is running: it does so when a secret changes."""

    async def reverify_deliveries(source_names: list[str]) -> None:
        async with PollingRuntime(context.store.data_directory, context.secret_store) as runtime:
            for source_name in source_names:
                if active_source := await runtime.sources.load_current_source(source_name):
                    await reverify_rejected_deliveries(runtime.store, runtime.writer, active_source)

    source_names = [
        stats.source for stats in context.store.rejected_deliveries.list_stats() if stats.stored_count
    ]
    if source_names and not is_engine_running(context.store.data_directory):
        asyncio.run(reverify_deliveries(source_names))


def warn_if_engine_not_running(store: Store) -> None:
    if not is_engine_running(store.data_directory):
        print_stderr("To download the pages, open crawlmon, or run `crawlmon serve` or `crawlmon sync`.")
