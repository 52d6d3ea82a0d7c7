"""Adding, editing, pausing and removing sites."""

import re
import time

from msgspec.structs import replace

from crawlmon.model import Crawl, CrawlmonError, JobKind, Source
from crawlmon.model.site import RunTrigger, Site, SiteRun, SiteSettings
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import can_start
from crawlmon.services.action_keys import delete_action_keys
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_requests import get_starting_provider, infer_request_with_urls, validate_request
from crawlmon.services.crawls import delete_crawl
from crawlmon.services.headers import delete_unused_headers, save_headers
from crawlmon.services.request_summary import estimate_credits
from crawlmon.services.run_status import begin_run, link_crawl
from crawlmon.services.schedules import compute_next_run_time, validate_schedule
from crawlmon.services.vector_owners import inherit_owner, release_owner
from crawlmon.store import Store
from crawlmon.store.snapshot_writer import create_snapshot_crawl
from crawlmon.store.transaction import Transaction
from crawlmon.system.site_lock import acquire_site_lock

_NAME_PATTERN = re.compile(r"\w[\w. -]{0,63}")
_REMOVAL_LOCK_TIMEOUT_SECONDS = 10.0


def can_save_as_site(crawl: Crawl) -> bool:
    return not _get_refusal_reason(crawl)


def build_settings_from_crawl(store: Store, crawl: Crawl) -> SiteSettings:
    """Return settings that repeat `crawl`, with an unused name that is derived from its host."""
    if reason := _get_refusal_reason(crawl):
        raise CrawlmonError(f"Cannot save {crawl.qualified_id} as a site: {reason}.")
    request = store.crawls.get_request(crawl.id) or infer_request_with_urls(store, crawl)
    return SiteSettings(name=suggest_site_name(store, crawl.host), source=crawl.source, request=request)


def suggest_site_name(store: Store, host: str) -> str:
    """Return a valid, unused name that is derived from `host`."""
    name = base_name = re.sub(r"[^\w.-]", "", host.removeprefix("www."))[:56] or "site"
    suffix = 1
    while store.sites.find_by_name(name):
        suffix += 1
        name = f"{base_name}-{suffix}"
    return name


def add_site(context: AppContext, settings: SiteSettings, first_crawl: Crawl | None = None) -> Site:
    """Store a site. `first_crawl` becomes its active run, which `process_run` or the engine completes."""
    store = context.store
    source, settings = _prepare_settings(context, settings, site_id=None)
    with store.write() as transaction:
        _require_unused_name(store, settings.name, site_id=None)
        site_id = store.sites.get_next_id()
        started_at = first_crawl.started_at if first_crawl else transaction.now
        site = Site(
            id=site_id,
            settings=settings,
            created_at=transaction.now,
            next_run_at=compute_next_run_time(settings.schedule, transaction.now),
            snapshot_crawl_id=create_snapshot_crawl(transaction, source, site_id, started_at - 1).id,
        )
        _save_site(transaction, site)
        inherit_owner(store, site)
        if first_crawl:
            add_finished_crawl(transaction, site, first_crawl.id)
    return site


def add_finished_crawl(transaction: Transaction, site: Site, crawl_id: int) -> SiteRun:
    """Make a finished crawl the active run of `site`."""
    if (crawl := transaction.find_crawl(crawl_id)) is None:
        raise CrawlmonError("The crawl was deleted.")
    if reason := _get_refusal_reason(crawl):
        raise CrawlmonError(f"Cannot make {crawl.qualified_id} a run of {site.name}: {reason}.")
    run = SiteRun(site_id=site.id, trigger=RunTrigger.SAVED, started_at=crawl.started_at)
    begin_run(transaction, site, run)
    link_crawl(transaction, run, crawl)
    return run


def edit_site(context: AppContext, site_id: int, settings: SiteSettings) -> Site:
    """Replace the settings. The next accepted run removes the pages that are outside the new scope."""
    store = context.store
    _, settings = _prepare_settings(context, settings, site_id)
    with store.write() as transaction:
        _require_unused_name(store, settings.name, site_id)
        site = store.sites.require_by_id(site_id)
        old_settings, site.settings = site.settings, settings
        if settings.schedule != old_settings.schedule and not site.is_paused:
            site.next_run_at = compute_next_run_time(settings.schedule, transaction.now)
        _save_site(transaction, site)
    delete_unused_headers(context, old_settings.request.header_entry)
    return site


def set_site_paused(store: Store, site_id: int, *, is_paused: bool) -> Site:
    """Suspend or resume the schedule. An active run continues, and runs missed meanwhile do not happen."""
    with store.write():
        site = store.sites.require_by_id(site_id)
        if site.is_paused != is_paused:
            site.is_paused = is_paused
            site.next_run_at = (
                None if is_paused else compute_next_run_time(site.settings.schedule, time.time())
            )
            store.sites.save(site)
    return site


def remove_site(context: AppContext, site_id: int, *, delete_runs: bool = False) -> None:
    """Delete the site and its snapshot. Unless `delete_runs` is set, its runs remain as ordinary crawls."""
    store = context.store
    with (
        acquire_site_lock(store.data_directory, site_id, _REMOVAL_LOCK_TIMEOUT_SECONDS),
        store.write() as transaction,
    ):
        site = store.sites.require_by_id(site_id)
        crawl_ids = [run.crawl_id for run in store.sites.list_runs(site_id) if run.crawl_id]
        crawls = list(filter(None, map(transaction.find_crawl, crawl_ids)))
        for crawl in crawls:
            if delete_runs and not crawl.has_ended:
                raise CrawlmonError(f"The run {crawl.job_id} is still running. Cancel it before deleting it.")
            crawl.site_id = None
        release_owner(store, site)
        transaction.delete_crawl(store.crawls.require_by_id(site.snapshot_crawl_id))
        actions = store.actions.list_by_site(site_id)
        store.sites.delete(site_id)
    delete_action_keys(context.secret_store, actions)
    for crawl in crawls if delete_runs else ():
        delete_crawl(store, crawl, context.secret_store)
    delete_unused_headers(context, site.settings.request.header_entry)


def _prepare_settings(
    context: AppContext, settings: SiteSettings, site_id: int | None
) -> tuple[Source, SiteSettings]:
    """Validate and normalize `settings`, and move its header values to the secret store."""
    name = settings.name.strip()
    if not _NAME_PATTERN.fullmatch(name):
        raise CrawlmonError(
            f"{name[:200]!r} is not a valid site name. Use up to 64 letters, digits, spaces, dots, hyphens "
            "and underscores, and start with a letter or a digit."
        )
    _require_unused_name(context.store, name, site_id)
    source = context.store.sources.get_by_name(settings.source)
    request = validate_request(source, settings.request)
    if (budget := settings.monthly_credit_budget) is not None:
        if (run_credits := estimate_credits(source, request)) is None:
            raise CrawlmonError(
                f"The source {source.name!r} has no known price in credits, so no budget applies."
            )
        if budget < run_credits:
            raise CrawlmonError(
                f"The monthly budget of {budget:,} credits is below the {run_credits:,} that one run can "
                "cost. Raise the budget, or lower the page limit."
            )
    if settings.keep_run_count is not None and settings.keep_run_count < 1:
        raise CrawlmonError(f"The number of runs to keep must be at least 1, not {settings.keep_run_count}.")
    ignore_patterns = tuple(dict.fromkeys(filter(str.strip, settings.ignore_patterns)))
    for pattern in ignore_patterns:
        try:
            re.compile(pattern)
        except (re.PatternError, OverflowError, RecursionError) as error:
            raise CrawlmonError(
                f"The ignore pattern '{pattern[:200]}' is not a regular expression: {error}."
            ) from None
    schedule = validate_schedule(settings.schedule)
    request, _ = save_headers(context, get_starting_provider(source).crawl_options_type, request)
    return source, replace(
        settings,
        name=name,
        source=source.name,
        request=request,
        schedule=schedule,
        ignore_patterns=ignore_patterns,
    )


def _require_unused_name(store: Store, name: str, site_id: int | None) -> None:
    if (site := store.sites.find_by_name(name)) and site.id != site_id:
        raise CrawlmonError(f"A site named {site.name!r} already exists.")


def _save_site(transaction: Transaction, site: Site) -> None:
    transaction.store.sites.save(site)
    if crawl := transaction.find_crawl(site.snapshot_crawl_id):
        crawl.label = f"{site.name} snapshot"
        crawl.start_url = site.settings.request.urls[0]


def _get_refusal_reason(crawl: Crawl) -> str:
    provider = PROVIDERS.get(crawl.provider)
    if crawl.site_id is not None:
        return "it already belongs to a site"
    if crawl.kind not in (JobKind.CRAWL, JobKind.BATCH):
        return f"its kind is {crawl.kind}, not crawl or batch"
    if provider is None or not can_start(provider, crawl.kind):
        return f"its provider cannot start a {crawl.kind}"
    if not crawl.is_download_finished:
        return "its download has not finished"
    return ""
