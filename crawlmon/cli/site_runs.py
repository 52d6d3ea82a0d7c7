"""crawlmon site run, runs, accept and discard."""

import time
from shlex import quote

import click

from crawlmon.cli.json_output import serialize_site_run
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr, print_table
from crawlmon.cli.waiting import TERMINAL_OBSERVER, print_crawl_summary
from crawlmon.engine.foreground.automation import run_automation
from crawlmon.engine.foreground.site_runs import finish_run, start_site_run, wait_for_run
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import Health
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.services.context import AppContext, create_context
from crawlmon.services.run_status import RunInProgressError
from crawlmon.services.schedules import format_run_time
from crawlmon.services.site_runs import can_advance
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize


@click.command("run")
@click.argument("name")
@click.option("--wait", is_flag=True, help="Wait for the run to end. Exits with 1 unless it is accepted.")
def run_site_command(name: str, wait: bool) -> None:
    """Run a site now. Prints the job id.

    With --wait, a run that is already in progress is awaited instead.
    """
    store = open_store()
    context = create_context(store)
    site = store.sites.get_by_name(name)
    try:
        run = start_site_run(context, site, TERMINAL_OBSERVER)
    except RunInProgressError as error:
        if not wait or (active_run := store.sites.get_run(error.run_id)) is None:
            raise
        run = active_run
        print_stderr(f"A run of {site.name} is in progress. Waiting for it.")
    if job_id := run.job_id:
        print_line(job_id)
    resume_hint = f"open crawlmon, or run `crawlmon site run {quote(site.name)} --wait`"
    if wait:
        try:
            run = complete_run(context, site, run.id)
        except KeyboardInterrupt:
            print_stderr(f"The run is unfinished. To complete it, {resume_hint}.")
            raise
        if run.job_id != job_id:  # The awaited run was still starting.
            print_line(run.job_id)
        if run.status is not RunStatus.ACCEPTED:
            raise SystemExit(1)
    elif not is_engine_running(store.data_directory):
        print_stderr(f"To complete the run, {resume_hint}.")


@click.command("runs")
@click.argument("name")
@json_option
def list_runs_command(name: str, as_json: bool) -> None:
    """List a site's runs, newest first."""
    store = open_store()
    site = store.sites.get_by_name(name)
    runs = store.sites.list_runs(site.id)
    if as_json:
        print_json([serialize_site_run(run) for run in runs])
    elif not runs:
        print_line(f"{site.name} has no runs yet.")
    else:
        now = time.time()
        print_table(
            ("Job id", "Started", "Status", "Pages", "Added", "Changed", "Removed", "Message"),
            [
                (
                    run.job_id,
                    format_run_time(run.started_at, now),
                    run.status,
                    run.page_count,
                    run.added_count,
                    run.changed_count,
                    run.removed_count,
                    run.message,
                )
                for run in runs
            ],
        )


@click.command("accept")
@click.argument("name")
@click.option("--dry-run", is_flag=True, help="List the pages that the run would change, and apply nothing.")
def accept_run_command(name: str, dry_run: bool) -> None:
    """Apply a site's quarantined run to its snapshot."""
    from crawlmon.services.site_snapshot import accept_run, list_quarantined_changes  # Slow to import.

    store = open_store()
    site = store.sites.get_by_name(name)
    if dry_run:
        changes = list_quarantined_changes(store, site.id)
        print_table(("Change", "URL"), [(change.kind, change.url) for change in changes])
        return
    _print_outcome(store, accept_run(store, site.id))
    run_automation(create_context(store), site.id, TERMINAL_OBSERVER)


@click.command("discard")
@click.argument("name")
def discard_run_command(name: str) -> None:
    """Discard a site's quarantined run. The snapshot does not change."""
    from crawlmon.services.site_snapshot import discard_run  # Slow to import.

    store = open_store()
    site = store.sites.get_by_name(name)
    print_line(f"Discarded the run {discard_run(store, site.id).job_id}. The snapshot is unchanged.")


def complete_run(context: AppContext, site: Site, run_id: int) -> SiteRun:
    """Download and evaluate the run, alongside an engine or without one, and print its outcome."""
    run = wait_for_run(context, site, run_id, TERMINAL_OBSERVER)
    if run.status.is_active and (crawl := context.store.crawls.get_by_id(run.crawl_id or 0)):
        print_crawl_summary(context.store, crawl, print_stderr)
    _print_outcome(context.store, run)
    finish_run(context, site, TERMINAL_OBSERVER)
    return run


def advance_downloaded_runs(context: AppContext) -> None:
    """Without an engine, complete each run whose crawl is downloaded."""
    store = context.store
    for run in store.sites.list_active_runs():
        if run.crawl_id and can_advance(store, run) and not is_engine_running(store.data_directory):
            complete_run(context, store.sites.require_by_id(run.site_id), run.id)


def _print_outcome(store: Store, run: SiteRun) -> None:
    site = store.sites.require_by_id(run.site_id)
    if run.status is RunStatus.ACCEPTED:
        print_stderr(
            f"Accepted: {run.added_count:,} added, {run.changed_count:,} changed, "
            f"{run.removed_count:,} removed. The snapshot has {pluralize(site.page_count, 'page')}: "
            f"{site.stale_count:,} stale, {site.not_seen_count:,} not seen. {run.message}".strip()
        )
        if site.not_seen_count:
            print_stderr(
                "A page that is not seen stays in the snapshot, even if the site has deleted it. Runs check "
                f"such pages only within the page limit of {site.settings.request.max_page_count:,}; "
                f"`crawlmon site pages {quote(site.name)} --state not_seen` lists them."
            )
        if run.health is not Health.OK and (crawl := store.crawls.get_by_id(run.crawl_id or 0)):
            print_crawl_summary(store, crawl, print_stderr)
    elif run.status is RunStatus.QUARANTINED:
        name = quote(site.name)
        print_stderr(f"The run is quarantined, so the snapshot is unchanged. {run.message}")
        print_stderr(
            f"`crawlmon site accept {name}` applies it, or with --dry-run lists its changes. "
            f"`crawlmon site discard {name}` discards it."
        )
    elif run.status.is_active:
        print_stderr("The run stays in progress until its download can continue.")
    else:
        print_stderr(f"The run's status is {run.status}. {run.message}".strip())
