"""crawlmon sync."""

import time

import click

from crawlmon.cli.output import open_store, print_line
from crawlmon.cli.waiting import (
    TERMINAL_OBSERVER,
    discover_jobs_for_all_sources,
    ingest_rejected_deliveries,
    print_crawl_summary,
)
from crawlmon.engine.foreground.crawls import (
    is_local_crawl_finished,
    save_pending_screenshots,
    wait_for_crawls,
)
from crawlmon.model import Crawl, Settings
from crawlmon.services.context import create_context
from crawlmon.services.crawls import is_local, request_sync
from crawlmon.store import Store
from crawlmon.store.damage import verify_recent_crawls

# The time to wait for the in-flight pages of a cancelled job.
_RECONCILE_TIMEOUT_SECONDS = 45.0


@click.command("sync")
@click.argument("job_id", required=False)
def sync_crawls_command(job_id: str | None) -> None:
    """Download the missing and damaged pages and screenshots of JOB_ID, or of every unreconciled crawl.

    A crawl of the built-in crawler resumes, and runs to its end. So does a retry.

    Exits with 1 if polling a provider fails or pages are still missing.
    """
    store = open_store()
    context = create_context(store)
    ingest_rejected_deliveries(context)
    should_discover = job_id is None and store.key_values.get(Settings).auto_attach_jobs
    discovery_succeeded = not should_discover or discover_jobs_for_all_sources(context)
    if job_id is None:
        verify_recent_crawls(store, time.time())
    crawls = [store.crawls.resolve_reference(job_id)] if job_id else _list_crawls_to_poll(store)
    if not crawls:
        print_line("No crawl needs polling." if store.crawls.list_all() else "There are no crawls yet.")
    request_sync(store, [crawl.id for crawl in crawls])
    sync_completed_at: dict[int, float] = {}

    def is_sync_finished(crawl: Crawl) -> bool:
        if crawl.poll_state.is_sync_pending:
            return False
        if is_local(crawl):
            return is_local_crawl_finished(crawl)
        if crawl.is_retry_pending:
            return crawl.poll_state.error_code is not None
        elapsed_seconds = time.monotonic() - sync_completed_at.setdefault(crawl.id, time.monotonic())
        is_reconciling = crawl.has_ended and not crawl.reconciled and not crawl.poll_state.error_code
        return not is_reconciling or elapsed_seconds > _RECONCILE_TIMEOUT_SECONDS

    crawls = wait_for_crawls(context, crawls, is_sync_finished, TERMINAL_OBSERVER)
    if job_id is None:  # A reconciled crawl is not polled, but may have pending screenshots.
        pending_crawl_ids = store.screenshots.list_pending_crawl_ids() - {crawl.id for crawl in crawls}
        save_pending_screenshots(store, sorted(pending_crawl_ids), TERMINAL_OBSERVER)
    for crawl in crawls:
        print_crawl_summary(store, crawl)
    if store.sites.list_active_runs():
        from crawlmon.cli.site_runs import advance_downloaded_runs  # Slow to import.

        advance_downloaded_runs(context)
    if not discovery_succeeded or any(map(_has_sync_failed, crawls)):
        raise SystemExit(1)


def _has_sync_failed(crawl: Crawl) -> bool:
    return not crawl.reconciled and (crawl.has_ended or crawl.poll_state.error_code is not None)


def _list_crawls_to_poll(store: Store) -> list[Crawl]:
    source_names = {source.name for source in store.sources.list_available()}
    return [
        crawl
        for crawl in store.crawls.list_all()
        if not crawl.is_polling_finished and crawl.source in source_names
    ]
