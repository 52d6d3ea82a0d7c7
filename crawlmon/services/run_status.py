"""The status transitions of a run. Each function is part of the caller's transaction."""

from crawlmon.model import Crawl, CrawlmonError, JobStatus, PollErrorCode
from crawlmon.model.site import PageState, RunStatus, Site, SiteRun
from crawlmon.store.transaction import Transaction

# Polling cannot get more pages after these. The user can resolve the other errors, so a run waits for that.


class RunInProgressError(CrawlmonError):
    def __init__(self, message: str, run_id: int = 0) -> None:
        super().__init__(message)
        self.run_id = run_id


def is_ready_to_process(crawl: Crawl) -> bool:
    """Return whether polling has all pages of a run's crawl, or has stopped and cannot get more."""
    poll_state = crawl.poll_state
    is_source_removed = poll_state.error_code is PollErrorCode.MISSING_SOURCE
    return crawl.reconciled or poll_state.has_failed_permanently or is_source_removed


def get_failure_message(crawl: Crawl | None) -> str:
    """Return why a run with this crawl, which is ready to process, cannot be evaluated, or ""."""
    if crawl is None:
        return "The crawl was deleted."
    if crawl.status is JobStatus.CANCELLED:
        return "The crawl was cancelled."
    return "" if crawl.is_download_finished else crawl.poll_state.error_message


def begin_run(transaction: Transaction, site: Site, run: SiteRun) -> None:
    """Save the new `run` as the active run of `site`. Raises RunInProgressError if it has one."""
    require_no_active_run(site)
    transaction.store.sites.save_run(run)
    site.active_run_id = run.id
    transaction.store.sites.save(site)


def require_no_active_run(site: Site) -> None:
    if site.active_run_id is not None:
        message = f"A run of {site.name} is in progress. Wait for it to end, or cancel it."
        raise RunInProgressError(message, site.active_run_id)


def link_crawl(transaction: Transaction, run: SiteRun, crawl: Crawl) -> None:
    crawl.site_id = run.site_id
    run.crawl_id = crawl.id
    run.job_id = crawl.job_id
    run.status = RunStatus.CRAWLING
    run.message = ""
    transaction.store.sites.save_run(run)


def finish_run(transaction: Transaction, run: SiteRun, status: RunStatus, message: str = "") -> Site:
    """Give `run` a status that is not active, and update its site, which is returned."""
    store = transaction.store
    site = store.sites.require_by_id(run.site_id)
    # This also covers a run that was interrupted while it was applied, and then failed.
    if run.status is RunStatus.APPLYING:
        site.revision += store.snapshots.has_entries_since(site.id, site.revision)
        counts = store.snapshots.count_entries(site.id)
        site.page_count = sum(counts.values()) - counts.get(PageState.REMOVED, 0)
        site.stale_count = counts.get(PageState.STALE, 0)
        site.not_seen_count = counts.get(PageState.NOT_SEEN, 0)
    if site.active_run_id == run.id:
        site.active_run_id = None
    if site.quarantined_run_id == run.id:
        site.quarantined_run_id = None
    if status in (RunStatus.ACCEPTED, RunStatus.QUARANTINED):
        if quarantined_run := store.sites.get_run(site.quarantined_run_id):
            quarantined_run.status = RunStatus.SUPERSEDED
            store.sites.save_run(quarantined_run)
        site.quarantined_run_id = run.id if status is RunStatus.QUARANTINED else None
    if status is RunStatus.ACCEPTED:
        run.revision = site.revision
        site.updated_at = transaction.now
    if run.crawl_id and (crawl := store.crawls.get_by_id(run.crawl_id)) and crawl.credits_used is not None:
        run.credits_used = crawl.credits_used
    run.status = status
    run.message = message or run.message
    run.finished_at = run.finished_at or transaction.now
    store.sites.save_run(run)
    store.sites.save(site)
    return site
