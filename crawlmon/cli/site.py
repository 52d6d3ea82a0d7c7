"""crawlmon site add, edit, list, pause, resume and remove."""

import re
import time
from collections.abc import Callable
from shlex import quote
from typing import Any

import click
from msgspec.structs import replace

from crawlmon.cli.json_output import serialize_site
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr, print_table
from crawlmon.cli.prompts import require_confirmation
from crawlmon.cli.request_options import (
    RequestArguments,
    add_request_options,
    build_request,
    warn_about_session_headers,
)
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import CrawlRequest
from crawlmon.model.site import RunStatus, Site, SiteRun, SiteSettings
from crawlmon.model.source import BUILTIN_NAME
from crawlmon.services.context import AppContext, create_context
from crawlmon.services.request_summary import describe_scope
from crawlmon.services.schedules import (
    SCHEDULE_NOTICE,
    SCHEDULE_PRESETS,
    describe_schedule,
    describe_schedule_cost,
    format_run_time,
    list_next_run_times,
)
from crawlmon.services.site_runs import get_monthly_credits
from crawlmon.services.sites import (
    add_site,
    build_settings_from_crawl,
    edit_site,
    remove_site,
    set_site_paused,
)
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.utils.formatting import pluralize

_LISTED_RUN_TIME_COUNT = 3
_NO_VALUE = "none"


def _add_settings_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add an option for each field of SiteSettings but `name`. `_apply_options` takes their values."""
    decorators = (
        click.option("--source", metavar="SOURCE", help=f"Default for a new site: {BUILTIN_NAME}."),
        click.option(
            "--schedule",
            metavar="CRON",
            help=f"A cron expression in local time, or {', '.join(SCHEDULE_PRESETS)} or {_NO_VALUE}.",
        ),
        click.option("--budget", metavar="CREDITS", help=f"The credits per calendar month, or {_NO_VALUE}."),
        click.option("--keep", metavar="COUNT", help="The number of runs to keep, or all (the default)."),
        click.option(
            "--ignore",
            "ignore_patterns",
            metavar="REGEX",
            multiple=True,
            help="Text that change alerts ignore. Repeatable; '' clears the list.",
        ),
        add_request_options,
    )
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


@click.command("add")
@click.argument("name")
@click.argument("urls", metavar="URL...", nargs=-1)
@click.option("--from", "job_id", metavar="JOB_ID", help="Save this finished crawl as the site's first run.")
@_add_settings_options
def add_site_command(name: str, urls: tuple[str, ...], job_id: str | None, **options: Any) -> None:
    """Add a site. It runs on its schedule, or with `crawlmon site run`."""
    store = open_store()
    context = create_context(store)
    crawl = None if job_id is None else store.crawls.resolve_reference(job_id)
    if crawl:
        settings = replace(build_settings_from_crawl(store, crawl), name=name)
    else:
        settings = SiteSettings(name=name, source=BUILTIN_NAME, request=CrawlRequest(urls=()))
    site = add_site(context, _apply_options(store, settings, urls, **options), crawl)
    _print_settings(context, "Added", site)
    if site.active_run_id:
        from crawlmon.cli.site_runs import complete_run  # Slow to import.

        complete_run(context, site, site.active_run_id)
    else:
        print_stderr(f"`crawlmon site run {quote(site.name)} --wait` runs it now.")


@click.command("edit")
@click.argument("name")
@click.argument("urls", metavar="[URL...]", nargs=-1)
@click.option("--name", "new_name", metavar="NAME", help="Rename the site.")
@_add_settings_options
def edit_site_command(name: str, urls: tuple[str, ...], new_name: str | None, **options: Any) -> None:
    """Change the given settings. The next run removes pages outside the new scope."""
    store = open_store()
    context = create_context(store)
    site = store.sites.get_by_name(name)
    settings = replace(site.settings, name=site.name if new_name is None else new_name)
    _print_settings(
        context, "Saved", edit_site(context, site.id, _apply_options(store, settings, urls, **options))
    )


@click.command("list")
@json_option
def list_sites_command(as_json: bool) -> None:
    """List the sites, with the state of each snapshot and the next run."""
    store = open_store()
    now = time.time()
    rows = [(site, store.sites.get_last_run(site.id)) for site in store.sites.list_all()]
    if as_json:
        print_json(
            [serialize_site(site, run, get_monthly_credits(store, site.id, now)) for site, run in rows]
        )
    elif not rows:
        print_line("There are no sites yet. `crawlmon site add NAME URL` adds one.")
    else:
        print_table(
            ("Name", "Source", "Pages", "Stale", "Not seen", "Last run", "Next run"),
            [
                (
                    site.name,
                    site.settings.source,
                    site.page_count,
                    site.stale_count,
                    site.not_seen_count,
                    _format_last_run(site, run, now),
                    _format_next_run(site, now),
                )
                for site, run in rows
            ],
        )
        if any(site.next_run_at for site, _ in rows):
            _warn_if_schedules_inactive(store)


@click.command("pause")
@click.argument("name")
def pause_site_command(name: str) -> None:
    """Suspend a site's schedule. A run in progress continues."""
    store = open_store()
    site = set_site_paused(store, store.sites.get_by_name(name).id, is_paused=True)
    print_line(f"Paused {site.name}.")


@click.command("resume")
@click.argument("name")
def resume_site_command(name: str) -> None:
    """Resume a site's schedule."""
    store = open_store()
    site = set_site_paused(store, store.sites.get_by_name(name).id, is_paused=False)
    print_line(f"Resumed {site.name}. Next run: {_format_next_run(site, time.time())}.")


@click.command("remove")
@click.argument("name")
@click.option("--delete-runs", is_flag=True, help="Also delete its runs, which otherwise remain as crawls.")
@click.option("--yes", "-y", "skip_confirmation", is_flag=True, help="Remove without confirmation.")
def remove_site_command(name: str, delete_runs: bool, skip_confirmation: bool) -> None:
    """Remove a site, with its snapshot and its actions."""
    store = open_store()
    site = store.sites.get_by_name(name)
    description = f"{site.name}{', its runs' if delete_runs else ''} and its snapshot of "
    description += pluralize(site.page_count, "page")
    if not skip_confirmation:
        require_confirmation(
            f"Remove {description}?", non_interactive_error=f"Add --yes to remove {description}."
        )
    remove_site(create_context(store), site.id, delete_runs=delete_runs)
    compact_store(store, max_index_pages=0)
    print_line(f"Removed {description}.")


def _apply_options(
    store: Store,
    settings: SiteSettings,
    urls: tuple[str, ...],
    *,
    source: str | None,
    schedule: str | None,
    budget: str | None,
    keep: str | None,
    ignore_patterns: tuple[str, ...],
    request_arguments: RequestArguments,
) -> SiteSettings:
    new_source = store.sources.get_by_name(source or settings.source)
    if schedule is not None:
        settings = replace(settings, schedule="" if schedule.lower() == _NO_VALUE else schedule)
    if budget is not None:
        settings = replace(settings, monthly_credit_budget=_parse_count("--budget", budget, _NO_VALUE))
    if keep is not None:
        settings = replace(settings, keep_run_count=_parse_count("--keep", keep, "all"))
    return replace(
        settings,
        source=new_source.name,
        request=build_request(new_source, request_arguments, urls, base=settings.request),
        ignore_patterns=ignore_patterns or settings.ignore_patterns,
    )


def _parse_count(option_name: str, value: str, unlimited_keyword: str) -> int | None:
    if value.lower() == unlimited_keyword:
        return None
    if not re.fullmatch(r"[0-9]{1,12}", value):
        raise click.UsageError(f"{option_name} takes a whole number or {unlimited_keyword}, not {value!r}.")
    return int(value)


def _print_settings(context: AppContext, verb: str, site: Site) -> None:
    settings = site.settings
    source = context.store.sources.get_by_name(settings.source)
    now = time.time()
    print_line(f"{verb} {site.name}: {describe_scope(source, settings.request)}.")
    if site.next_run_at is not None:
        run_times = list_next_run_times(settings.schedule, now, _LISTED_RUN_TIME_COUNT)
        next_runs = ", ".join(format_run_time(run_time, now) for run_time in run_times)
        print_line(f"{describe_schedule(settings.schedule)}. Next runs: {next_runs}.")
        if cost := describe_schedule_cost(source, settings, now):
            print_line(cost)
        _warn_if_schedules_inactive(context.store)
    warn_about_session_headers(context)


def _warn_if_schedules_inactive(store: Store) -> None:
    if not is_engine_running(store.data_directory):
        print_stderr(SCHEDULE_NOTICE)
        print_stderr("Open crawlmon or run `crawlmon serve`. `crawlmon desktop --at-login` does so at login.")


def _format_last_run(site: Site, run: SiteRun | None, now: float) -> str:
    if run is None:
        return "never"
    text = f"{run.status}, {format_run_time(run.started_at, now)}"
    if site.quarantined_run_id and run.status is not RunStatus.QUARANTINED:
        text += " (an earlier run is quarantined)"
    return text


def _format_next_run(site: Site, now: float) -> str:
    if site.next_run_at is None:
        return "paused" if site.is_paused else "on request"
    return "due" if site.next_run_at <= now else format_run_time(site.next_run_at, now)
