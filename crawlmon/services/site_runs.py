"""Starting a run of a site, and advancing it through its statuses.

A run is stored before its start request is sent, and that request is never repeated. If the job's id is lost,
the run adopts the job once a webhook or job discovery reveals it.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial

from msgspec.structs import replace

from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, ProviderError, RemoteJob, Source
from crawlmon.model.site import RunStatus, RunTrigger, Site, SiteRun
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import RunsLocally
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_requests import get_starting_provider
from crawlmon.services.crawls import discover_jobs, start_crawl
from crawlmon.services.request_summary import estimate_credits, hash_request_scope
from crawlmon.services.retry import build_retry_request, start_retry
from crawlmon.services.retry_collection import MAX_CLOCK_SKEW_SECONDS, START_TIMEOUT_SECONDS
from crawlmon.services.run_status import (
    begin_run,
    finish_run,
    is_ready_to_process,
    link_crawl,
    require_no_active_run,
)
from crawlmon.services.schedules import compute_next_run_time, get_month_start
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.store.errors import STORAGE_ERRORS
from crawlmon.store.transaction import Transaction
from crawlmon.system.site_lock import SiteBusyError, acquire_site_lock
from crawlmon.utils.async_tasks import run_in_thread

_LOCK_TIMEOUT_SECONDS = 30.0
# A scheduled run that certainly did not start is repeated, because a network can be down after a resume.
_MAX_START_RETRIES = 3
_START_RETRY_DELAY_SECONDS = 300.0
_INTERRUPTED_MESSAGE = "crawlmon stopped while it was starting the job."


def get_monthly_credits(store: Store, site_id: int, now: float) -> int:
    """Return the credits of the site's runs in the calendar month of `now`. An active run counts in full."""
    return store.sites.sum_credits(site_id, get_month_start(now))


async def start_run(context: AppContext, site_id: int) -> SiteRun:
    """Start a run now. Raises CrawlmonError if one is active, or if it is skipped or does not start."""
    require_no_active_run(context.store.sites.require_by_id(site_id))
    run = await _start_run(context, site_id, RunTrigger.MANUAL, time.time())
    assert run is not None
    if run.crawl_id is None:
        raise CrawlmonError(run.message)
    return run


async def start_scheduled_run(context: AppContext, site_id: int, now: float) -> SiteRun | None:
    """Start a run if one is due at `now` and none is active. A failure is recorded in the returned run."""
    return await _start_run(context, site_id, RunTrigger.SCHEDULE, now)


def can_advance(store: Store, run: SiteRun) -> bool:
    """Return whether `advance_site` may have work to do for the active `run`."""
    crawl = store.crawls.get_by_id(run.crawl_id or 0)
    return crawl is None or is_ready_to_process(crawl)


async def advance_site(
    context: AppContext, site_id: int, run_processor: Callable[[], Awaitable[list[str]]] | None = None
) -> None:
    """Advance the site's active run until it has to wait for a download. Any process may call this.

    `run_processor` executes `process_run` for the site. The default uses a thread.
    """
    store = context.store
    while (run := store.sites.get_run(store.sites.require_by_id(site_id).active_run_id)) and can_advance(
        store, run
    ):
        if run.status is RunStatus.STARTING:
            await _recover_start(context, run)
            return
        if run_processor:
            urls = await run_processor()
        else:
            from crawlmon.services.site_snapshot import process_run  # Slow to import.

            urls = await run_in_store(store.data_directory, partial(process_run, site_id=site_id))
        if not urls:
            return
        await _start_checks(context, run, urls)


async def _start_run(context: AppContext, site_id: int, trigger: RunTrigger, now: float) -> SiteRun | None:
    data_directory = context.store.data_directory
    with ExitStack() as stack:
        # While the lock is held, other processes know that the start is under way, and not interrupted.
        await run_in_thread(
            lambda: stack.enter_context(acquire_site_lock(data_directory, site_id, _LOCK_TIMEOUT_SECONDS))
        )
        site, run = await run_in_store(
            data_directory, lambda store: _create_run(store, site_id, trigger, now)
        )
        if run is None or run.status is not RunStatus.STARTING:
            return run
        try:
            source = context.store.sources.get_by_name(site.settings.source)
            await start_crawl(context, source, _build_run_request(site), partial(_attach_run_job, run.id))
        except CrawlmonError as error:
            await run_in_store(data_directory, partial(_record_start_error, run, error, now))
        return context.store.sites.get_run(run.id)


def _create_run(store: Store, site_id: int, trigger: RunTrigger, now: float) -> tuple[Site, SiteRun | None]:
    """Store the run and the next scheduled time in one transaction, so that no due time starts two runs."""
    with store.write(now) as transaction:
        site = store.sites.require_by_id(site_id)
        is_due = site.next_run_at is not None and site.next_run_at <= now
        if trigger is RunTrigger.SCHEDULE and (site.active_run_id or not is_due):
            return site, None
        if is_due:
            site.next_run_at = compute_next_run_time(site.settings.schedule, now)
        run = SiteRun(site_id=site_id, trigger=trigger, started_at=now)
        begin_run(transaction, site, run)
        estimated_credits = 0
        with suppress(CrawlmonError):  # The start reports a missing source.
            source = store.sources.get_by_name(site.settings.source)
            estimated_credits = estimate_credits(source, site.settings.request) or 0
        budget = site.settings.monthly_credit_budget
        if (
            budget is not None
            and (spent := get_monthly_credits(store, site_id, now)) + estimated_credits > budget
        ):
            message = (
                f"The run could cost {estimated_credits:,} credits, and {spent:,} of the monthly budget of "
                f"{budget:,} are spent."
            )
            finish_run(transaction, run, RunStatus.SKIPPED, message)
        else:
            run.credits_used = estimated_credits
            store.sites.save_run(run)
    return site, run


def _build_run_request(site: Site) -> CrawlRequest:
    return replace(site.settings.request, label=site.settings.request.label or site.name)


def _attach_run_job(
    run_id: int, transaction: Transaction, source: Source, job: RemoteJob, request: CrawlRequest
) -> Crawl:
    sites = transaction.store.sites
    crawl = transaction.attach_job(source, job, request)
    if (run := sites.get_run(run_id)) and run.status is RunStatus.STARTING:
        link_crawl(transaction, run, crawl)
        site = sites.require_by_id(run.site_id)
        site.failed_start_count = 0
        sites.save(site)
    return crawl


def _record_start_error(run: SiteRun, error: CrawlmonError, now: float, store: Store) -> None:
    cause = error.__cause__
    with store.write(now) as transaction:
        # `start_crawl` chains the cause if the job may have started, or has started and was not saved.
        if isinstance(cause, STORAGE_ERRORS) or (
            isinstance(cause, ProviderError) and cause.may_have_succeeded
        ):
            run.message = str(error)
            store.sites.save_run(run)
            return
        run.credits_used = 0
        site = finish_run(transaction, run, RunStatus.FAILED, str(error))
        if run.trigger is RunTrigger.SCHEDULE and site.next_run_at is not None:
            if site.failed_start_count < _MAX_START_RETRIES:
                site.failed_start_count += 1
                site.next_run_at = min(site.next_run_at, now + _START_RETRY_DELAY_SECONDS)
            else:
                site.failed_start_count = 0
            store.sites.save(site)


async def _recover_start(context: AppContext, run: SiteRun) -> None:
    """Adopt the job of a run whose start was interrupted, or fail the run if no job appears in time."""
    data_directory = context.store.data_directory
    with suppress(SiteBusyError), acquire_site_lock(data_directory, run.site_id, timeout_seconds=0):
        site = context.store.sites.require_by_id(run.site_id)
        is_expired = not 0 <= time.time() - run.started_at <= START_TIMEOUT_SECONDS
        source = None
        with suppress(CrawlmonError):
            source = context.store.sources.get_by_name(site.settings.source)
            if is_expired or not run.message:  # In between, the engine's discovery suffices.
                await discover_jobs(context, source)
        await run_in_store(data_directory, partial(_adopt_job, site, run.id, source, is_expired=is_expired))


def _adopt_job(site: Site, run_id: int, source: Source | None, store: Store, *, is_expired: bool) -> None:
    with store.write() as transaction:
        if (run := store.sites.get_run(run_id)) is None or run.status is not RunStatus.STARTING:
            return
        request = _build_run_request(site)
        if source is None or isinstance(PROVIDERS[source.provider], RunsLocally):
            finish_run(transaction, run, RunStatus.FAILED, _INTERRUPTED_MESSAGE)
        elif len(jobs := _find_started_jobs(store, source, request, run.started_at)) == 1:
            jobs[0].progress.scope = hash_request_scope(
                get_starting_provider(source).crawl_options_type, request
            )
            _attach_run_job(run_id, transaction, source, jobs[0], request)
        elif is_expired:
            message = (
                f"{run.message or _INTERRUPTED_MESSAGE} No job was identified, and none was started again."
            )
            finish_run(transaction, run, RunStatus.FAILED, message)
        elif not run.message:
            run.message = _INTERRUPTED_MESSAGE
            store.sites.save_run(run)


def _find_started_jobs(
    store: Store, source: Source, request: CrawlRequest, requested_at: float
) -> list[RemoteJob]:
    """Return the jobs without a stored request that began at the URL of `request` around `requested_at`."""
    candidates = [
        (RemoteJob(crawl.job_id, crawl.kind), crawl.start_url, crawl.started_at)
        for crawl in store.crawls.list_all()
        if crawl.source == source.name
        and crawl.first_seen_at >= requested_at
        and store.crawls.get_request(crawl.id) is None
    ]
    candidates += [
        (job := discovered.job, job.progress.start_url, job.progress.started_at or 0)
        for discovered in store.discovered_jobs.list_pending()
        if discovered.source == source.name and discovered.discovered_at >= requested_at
    ]
    return [
        job
        for job, start_url, started_at in candidates
        if start_url.rstrip("/") == request.urls[0].rstrip("/")
        and -MAX_CLOCK_SKEW_SECONDS <= started_at - requested_at <= START_TIMEOUT_SECONDS
    ]


async def _start_checks(context: AppContext, run: SiteRun, urls: list[str]) -> None:
    """Start the run's one retry. If that fails, the run is evaluated with the pages that it has."""
    data_directory = context.store.data_directory
    with ExitStack() as stack:
        # The lock keeps other processes from evaluating the run before its retry is stored.
        await run_in_thread(lambda: stack.enter_context(acquire_site_lock(data_directory, run.site_id)))
        try:
            if prepared := await run_in_store(data_directory, partial(_prepare_checks, run.id, urls)):
                await start_retry(context, *prepared)
        except CrawlmonError as error:
            message = f"The direct checks did not start: {error}"
        else:
            message = ""
        await run_in_store(data_directory, partial(_mark_checking, run.id, message))


def _prepare_checks(run_id: int, urls: list[str], store: Store) -> tuple[Crawl, CrawlRequest] | None:
    """Return the crawl and its retry request, which fits the budget, or None if it has had its retry."""
    run = store.sites.get_run(run_id)
    if run is None or run.status is not RunStatus.CRAWLING:
        return None
    crawl = store.crawls.require_by_id(run.crawl_id or 0)
    if crawl.retry_state.attempt_count:
        return None
    source = store.sources.get_by_name(crawl.source)
    provider = get_starting_provider(source)
    url_count = provider.max_page_limit or len(urls)
    request = provider.deduct_job_cost(build_retry_request(store, crawl, urls[:url_count]), crawl)
    budget = store.sites.require_by_id(run.site_id).settings.monthly_credit_budget
    if budget is not None and (estimated_credits := estimate_credits(source, request)):
        other_credits = get_monthly_credits(store, run.site_id, run.started_at) - run.credits_used
        run_credits = run.credits_used if crawl.credits_used is None else crawl.credits_used
        url_count = (budget - other_credits - run_credits) * len(request.urls) // estimated_credits
        if url_count < 1:
            raise CrawlmonError(f"the monthly budget of {budget:,} credits is spent.")
        request = replace(request, urls=request.urls[:url_count])
    return crawl, request


def _mark_checking(run_id: int, message: str, store: Store) -> None:
    with store.write():
        if (run := store.sites.get_run(run_id)) and run.status is RunStatus.CRAWLING:
            run.status = RunStatus.CHECKING
            run.message = message
            store.sites.save_run(run)
