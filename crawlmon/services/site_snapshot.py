"""Evaluating a downloaded run, and applying it to the snapshot or quarantining it. All of this is slow."""

from collections.abc import Callable
from itertools import batched

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.analysis.run_evidence import RunEvidence, collect_evidence, list_absent_urls
from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, Health
from crawlmon.model.site import ChangeKind, RunStatus, RunTrigger, Site, SiteRun
from crawlmon.pipeline.cleaning import learn_snapshot_boilerplate
from crawlmon.pipeline.snapshot_plan import SnapshotPlan, plan_snapshot_update
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsStart
from crawlmon.services.crawls import delete_crawl
from crawlmon.services.retry import can_retry, list_retry_urls
from crawlmon.services.run_status import (
    finish_run,
    get_failure_message,
    is_ready_to_process,
    require_no_active_run,
)
from crawlmon.services.site_scope import create_exclusion_predicate
from crawlmon.services.sites import add_finished_crawl
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_page_json
from crawlmon.store.pages import PageRow, iter_read_batches
from crawlmon.store.snapshot_writer import SnapshotWriter
from crawlmon.store.snapshots import SnapshotChange
from crawlmon.system.site_lock import acquire_site_lock
from crawlmon.utils.formatting import pluralize

# A run is quarantined if the pages that it would remove or truncate exceed both limits.
_MAX_LOST_FRACTION = 0.25
_MAX_LOST_COUNT = 10
_ENTRIES_PER_TRANSACTION = 1000


def process_run(store: Store, site_id: int, now: float | None = None) -> list[str]:
    """Evaluate the active run if it is downloaded, and accept or quarantine it. Resumes after a kill.

    If the run must first fetch some URLs again, changes nothing and returns them. `now` overrides the clock.
    """
    with acquire_site_lock(store.data_directory, site_id):
        site = store.sites.require_by_id(site_id)
        run = store.sites.get_run(site.active_run_id)
        if run is None or run.crawl_id is None:
            return []
        crawl = store.crawls.get_by_id(run.crawl_id)
        if crawl and not is_ready_to_process(crawl):
            return []
        if (message := get_failure_message(crawl)) and (
            crawl is None or run.status is not RunStatus.APPLYING
        ):
            with store.write(now) as transaction:
                finish_run(transaction, run, RunStatus.FAILED, message)
        elif urls := _evaluate_run(store, site, run, assess_crawl(store, run.crawl_id), now):
            return urls
    _delete_old_runs(store, site)
    return []


def record_run(store: Store, site_id: int, crawl_id: int, now: float | None = None) -> SiteRun:
    """Make a finished crawl the next run of the site, and evaluate it without fetching anything."""
    with store.write(now) as transaction:
        run = add_finished_crawl(transaction, store.sites.require_by_id(site_id), crawl_id)
    process_run(store, site_id, now)
    return store.sites.get_run(run.id) or run


def accept_run(store: Store, site_id: int) -> SiteRun:
    """Apply the quarantined run. Its failed and suspect pages still do not replace good ones."""
    with store.write():
        site, run = _require_quarantined_run(store, site_id)
        require_no_active_run(site)
        if not is_ready_to_process(_require_quarantined_crawl(store, run)):
            raise CrawlmonError(
                f"The run {run.job_id} is still downloading. Accept it when that has finished."
            )
        run.status = RunStatus.APPLYING
        run.message = f"Released from quarantine. {run.message}"
        site.active_run_id = run.id
        store.sites.save_run(run)
        store.sites.save(site)
    process_run(store, site_id)
    return store.sites.get_run(run.id) or run


def discard_run(store: Store, site_id: int) -> SiteRun:
    """End the quarantine without changing the snapshot. The run's crawl is kept."""
    with store.write() as transaction:
        _, run = _require_quarantined_run(store, site_id)
        finish_run(transaction, run, RunStatus.DISCARDED)
    return run


def list_quarantined_changes(store: Store, site_id: int) -> list[SnapshotChange]:
    """Return the changes that `accept_run` would make: removed pages first, then changed and added ones."""
    site, run = _require_quarantined_run(store, site_id)
    crawl = _require_quarantined_crawl(store, run)
    request = store.crawls.get_request(crawl.id) or site.settings.request
    evidence = collect_evidence(store, site, crawl, _create_exclusion_predicate(store, site, crawl, request))
    plan = plan_snapshot_update(store, site, crawl, evidence)
    changed_pages = [(planned.entry, planned.page) for planned in plan.pages if planned.entry]
    old_entries = [*plan.removed_entries, *(entry for entry, _ in changed_pages)]
    old_pages: dict[int | None, PageRow] = {
        page.id: page for page in store.pages.list_by_ids([entry.page_id or 0 for entry in old_entries])
    }
    return [
        *(
            SnapshotChange(entry.url, ChangeKind.REMOVED, old_pages.get(entry.page_id), None)
            for entry in plan.removed_entries
        ),
        *(
            SnapshotChange(entry.url, ChangeKind.CHANGED, old_pages.get(entry.page_id), page)
            for entry, page in changed_pages
        ),
        *(
            SnapshotChange(planned.page.url, ChangeKind.ADDED, None, planned.page)
            for planned in plan.pages
            if planned.entry is None
        ),
    ]


def _require_quarantined_crawl(store: Store, run: SiteRun) -> Crawl:
    if (crawl := store.crawls.get_by_id(run.crawl_id or 0)) is None:
        raise CrawlmonError("The crawl of the quarantined run was deleted, so it can only be discarded.")
    return crawl


def _require_quarantined_run(store: Store, site_id: int) -> tuple[Site, SiteRun]:
    site = store.sites.require_by_id(site_id)
    run = store.sites.get_run(site.quarantined_run_id)
    if run is None or run.status is not RunStatus.QUARANTINED:
        raise CrawlmonError(f"{site.name} has no quarantined run.")
    return site, run


def _evaluate_run(store: Store, site: Site, run: SiteRun, crawl: Crawl, now: float | None) -> list[str]:
    request = store.crawls.get_request(crawl.id) or site.settings.request
    evidence = collect_evidence(store, site, crawl, _create_exclusion_predicate(store, site, crawl, request))
    if (
        run.status is RunStatus.CRAWLING
        and run.trigger is not RunTrigger.SAVED
        and not crawl.retry_state.attempt_count
        and can_retry(crawl)
        and (urls := _list_urls_to_check(store, crawl, request, evidence))
    ):
        return urls
    plan = plan_snapshot_update(store, site, crawl, evidence)
    if run.status is not RunStatus.APPLYING:
        _summarize_run(run, crawl, plan)
        with store.write(now) as transaction:
            if reason := _get_quarantine_reason(site, crawl, plan):
                finish_run(transaction, run, RunStatus.QUARANTINED, reason)
                return []
            run.status = RunStatus.APPLYING
            store.sites.save_run(run)
    _apply_plan(store, site, crawl, plan, now)
    boilerplate = None
    if store.snapshots.has_entries_since(site.id, site.revision):
        snapshot = store.crawls.require_by_id(site.snapshot_crawl_id)
        boilerplate = learn_snapshot_boilerplate(store, snapshot, site.revision + 1)
    with store.write(now) as transaction:
        SnapshotWriter(transaction, site, crawl.id).release_old_blobs()
        run.added_count, run.changed_count, run.removed_count = store.snapshots.count_changes(crawl.id)
        site = finish_run(transaction, run, RunStatus.ACCEPTED)
        site.accepted_request = request
        if boilerplate:
            store.boilerplate.put_version(site.snapshot_crawl_id, *boilerplate)
        store.sites.save(site)
    return []


def _create_exclusion_predicate(
    store: Store, site: Site, crawl: Crawl, request: CrawlRequest
) -> Callable[[str], bool]:
    provider = PROVIDERS[crawl.provider]
    assert isinstance(provider, SupportsStart)
    crawled_urls = (page.url for page in store.pages.iter_pages(crawl.id, crawl.page_count))
    return create_exclusion_predicate(provider, site.accepted_request, request, crawled_urls)


def _list_urls_to_check(
    store: Store, crawl: Crawl, request: CrawlRequest, evidence: RunEvidence
) -> list[str]:
    """Return the failed and suspect URLs, and as many absent ones as the page limit allows."""
    spare_count = max(request.max_page_count - crawl.page_count - crawl.failure_count, 0)
    return list_retry_urls(store, crawl.id) + list_absent_urls(evidence)[:spare_count]


def _summarize_run(run: SiteRun, crawl: Crawl, plan: SnapshotPlan) -> None:
    run.health = crawl.health
    run.page_count = crawl.page_count
    run.failure_count = crawl.failure_count
    run.suspect_count = crawl.suspect_count
    run.added_count = plan.added_count
    run.changed_count = len(plan.pages) - plan.added_count
    run.removed_count = len(plan.removed_entries)
    if (retry_result := crawl.retry_state.last_result) and retry_result.error:
        run.message = run.message or f"The direct checks failed: {retry_result.error}"


def _get_quarantine_reason(site: Site, crawl: Crawl, plan: SnapshotPlan) -> str:
    """Return why the run is quarantined and what accepting it would lose, or "" if it is acceptable."""
    lost_count = len(plan.removed_entries) + plan.truncated_count
    if crawl.health is Health.BAD:
        sentences = (
            f"Its health is bad: {pluralize(crawl.assessment.usable_count, 'usable page')}, "
            f"{crawl.suspect_count:,} suspect, {crawl.assessment.not_found_count:,} not found and "
            f"{crawl.failure_count:,} failed.",
            _describe_losses(site, plan) if lost_count else "",
            crawl.error,
        )
        return " ".join(filter(None, sentences))
    is_acceptable = lost_count <= max(_MAX_LOST_COUNT, site.page_count * _MAX_LOST_FRACTION)
    return "" if is_acceptable else _describe_losses(site, plan)


def _describe_losses(site: Site, plan: SnapshotPlan) -> str:
    effects = [f"remove {len(plan.removed_entries):,}"] if plan.removed_entries else []
    if plan.truncated_count:
        effects.append(f"cut most of the text of {plan.truncated_count:,}")
    return f"It would {' and '.join(effects)} of the snapshot's {pluralize(site.page_count, 'page')}."


def _apply_plan(store: Store, site: Site, crawl: Crawl, plan: SnapshotPlan, now: float | None) -> None:
    """Write `plan` in transactions that hold the write lock briefly."""
    planned_pages = {planned.page.id: planned for planned in plan.pages}
    for page_batch in iter_read_batches(planned.page for planned in plan.pages):
        contents = [(page.id, bytes(page_json)) for page, page_json in iter_page_json(store, page_batch)]
        with store.write(now) as transaction:
            writer = SnapshotWriter(transaction, site, crawl.id)
            for page_id, content in contents:
                entry, page, fingerprint, text_length = planned_pages[page_id]
                writer.save_page(entry, page, content, fingerprint, text_length)
    for entries in batched(plan.removed_entries, _ENTRIES_PER_TRANSACTION, strict=False):
        with store.write(now) as transaction:
            writer = SnapshotWriter(transaction, site, crawl.id)
            for removed_entry in entries:
                writer.remove_page(removed_entry.url, removed_entry.reason)
    for entries in batched(plan.updated_entries, _ENTRIES_PER_TRANSACTION, strict=False):
        with store.write(now) as transaction:
            SnapshotWriter(transaction, site, crawl.id).update_states(entries)


def _delete_old_runs(store: Store, site: Site) -> None:
    """Delete the crawls of all but the newest `keep_run_count` runs, unless active or quarantined."""
    if (keep_run_count := site.settings.keep_run_count) is None:
        return
    for run in store.sites.list_stored_runs(site.id)[keep_run_count:]:
        is_needed = run.status.is_active or run.status is RunStatus.QUARANTINED
        if not is_needed and (crawl := store.crawls.get_by_id(run.crawl_id or 0)):
            delete_crawl(store, crawl)
