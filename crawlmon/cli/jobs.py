"""crawlmon attach, found, cancel, end, rename and delete."""

import asyncio
import time

import click

from crawlmon.cli.json_output import serialize_discovered_job
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr, print_table
from crawlmon.cli.prompts import require_confirmation
from crawlmon.cli.waiting import (
    TERMINAL_OBSERVER,
    discover_jobs_for_all_sources,
    warn_if_engine_not_running,
)
from crawlmon.engine.foreground.crawls import (
    is_local_crawl_finished,
    wait_for_crawls,
)
from crawlmon.services.context import create_context
from crawlmon.services.crawls import (
    attach_job,
    attach_remote_job,
    cancel_crawl,
    delete_crawl,
    is_local,
    is_running_at_provider,
    mark_crawl_ended,
    rename_crawl,
)
from crawlmon.store.compaction import compact_store
from crawlmon.store.discovered_jobs import DiscoveredJob
from crawlmon.utils.formatting import format_time, pluralize


@click.command("attach")
@click.argument("source_name", metavar="SOURCE")
@click.argument("job_id")
def attach_job_command(source_name: str, job_id: str) -> None:
    """Attach a job that was started elsewhere, by its id or status URL."""
    store = open_store()
    crawl = attach_job(store, store.sources.get_by_name(source_name), job_id)
    print_line(f"Attached {crawl.qualified_id}.")
    warn_if_engine_not_running(store)


@click.command("found")
@click.option("--collect", "attach_all", is_flag=True, help="Attach all listed jobs.")
@json_option
def discover_jobs_command(attach_all: bool, as_json: bool) -> None:
    """List the discovered jobs: those in your provider accounts that are not attached."""
    store = open_store()
    all_sources_responded = discover_jobs_for_all_sources(create_context(store))
    discovered_jobs = store.discovered_jobs.list_pending()
    if as_json:
        print_json(list(map(serialize_discovered_job, discovered_jobs)))
    elif discovered_jobs:
        print_table(("Source", "Job", "Kind", "Site", "Started"), map(_build_table_row, discovered_jobs))
    elif all_sources_responded:
        print_stderr("No unattached jobs were found.")
    if attach_all and discovered_jobs:
        for discovered_job in discovered_jobs:
            attach_remote_job(store, store.sources.get_by_name(discovered_job.source), discovered_job.job)
        print_stderr(f"Attached {pluralize(len(discovered_jobs), 'job')}.")
    if not all_sources_responded:
        raise SystemExit(1)


def _build_table_row(discovered_job: DiscoveredJob) -> tuple[str, ...]:
    job = discovered_job.job
    start_time = format_time(job.progress.started_at or discovered_job.discovered_at, time.time())
    return discovered_job.source, job.job_id, job.kind, job.progress.start_url, start_time


@click.command("cancel")
@click.argument("job_id")
def cancel_crawl_command(job_id: str) -> None:
    """Cancel a job at its provider. The pages crawled so far are still downloaded."""
    store = open_store()
    crawl = store.crawls.resolve_reference(job_id)
    context = create_context(store)
    asyncio.run(cancel_crawl(context, crawl))
    if is_local(crawl):
        wait_for_crawls(context, [crawl], is_local_crawl_finished, TERMINAL_OBSERVER)
    print_line(f"Cancelled {crawl.qualified_id}.")


@click.command("end")
@click.argument("job_id")
def mark_crawl_ended_command(job_id: str) -> None:
    """Mark a crawl as ended, if its last webhook was lost and its status cannot be polled."""
    store = open_store()
    crawl = store.crawls.resolve_reference(job_id)
    mark_crawl_ended(store, crawl.id)
    print_line(f"Marked {crawl.qualified_id} as ended.")
    warn_if_engine_not_running(store)


@click.command("rename")
@click.argument("job_id")
@click.argument("label")
def rename_crawl_command(job_id: str, label: str) -> None:
    """Set the label of a crawl. An empty LABEL restores the default name."""
    store = open_store()
    rename_crawl(store, store.crawls.resolve_reference(job_id).id, label)
    print_line(f"Renamed the crawl to {store.crawls.resolve_reference(job_id).name}.")


@click.command("delete")
@click.argument("job_ids", metavar="JOB_ID...", nargs=-1, required=True)
@click.option("--yes", "skip_confirmation", is_flag=True, help="Delete without confirmation.")
def delete_crawl_command(job_ids: tuple[str, ...], skip_confirmation: bool) -> None:
    """Delete crawls from this computer, and free their disk space."""
    store = open_store()
    crawls = store.crawls.resolve_references(job_ids)
    name = f"{crawls[0].name} and its" if len(crawls) == 1 else f"{len(crawls):,} crawls and their"
    description = f"{name} {pluralize(sum(crawl.page_count for crawl in crawls), 'page')}"
    if not skip_confirmation:
        require_confirmation(
            f"Delete {description}?", non_interactive_error=f"Add --yes to delete {description}."
        )
    for crawl in crawls:
        delete_crawl(store, crawl)
    compact_store(store, max_index_pages=0)
    print_line(f"Deleted {description}.")
    for crawl in filter(is_running_at_provider, crawls):
        print_stderr(f"The job {crawl.job_id} was not cancelled, and may still be running at its provider.")
