"""Use cases for the site audit. An audit is computed on request, and cached until its crawl changes."""

import hashlib

import msgspec

from crawlmon.analysis import find_previous_crawl
from crawlmon.model import Crawl, Health
from crawlmon.model.audit import AuditSummary
from crawlmon.services.health_summary import REASON_TEXTS
from crawlmon.services.verdicts import assess_crawls
from crawlmon.store import Store
from crawlmon.store.index import PageIndex, retry_after_repair
from crawlmon.store.index.audits import CachedAudit
from crawlmon.utils.progress import ProgressCallback, ignore_progress, split_progress

_SUSPECT_TEXTS = {
    reason: (text.label.capitalize(), f"{text.explanation} {text.advice}".strip())
    for reason, text in REASON_TEXTS.items()
}


@retry_after_repair
def get_cached_audit(index: PageIndex, crawl_id: int) -> AuditSummary | None:
    """Return the crawl's latest audit without reading a page. It can be stale: see `is_current`."""
    store = index.store
    if (audit := index.audits.get_audit(crawl_id)) is None or not (crawl := store.crawls.get_by_id(crawl_id)):
        return None
    input_hashes = (_hash_inputs(store, crawl), _hash_inputs(store, _find_previous_crawl(store, crawl)))
    audit.summary.is_current = input_hashes == (audit.input_hash, audit.previous_input_hash)
    return audit.summary


@retry_after_repair
def run_audit(
    index: PageIndex, crawl_id: int, on_progress: ProgressCallback = ignore_progress
) -> AuditSummary:
    """Return a current audit of the crawl, compared with the previous crawl. Raises CrawlDeletedError."""
    store = index.store
    crawl = store.crawls.require_by_id(crawl_id)
    if (summary := get_cached_audit(index, crawl_id)) and summary.is_current:
        return summary
    # The assessment can reveal that a candidate's health is bad.
    while (previous_crawl := _find_previous_crawl(store, crawl)) and _awaits_assessment(
        store, previous_crawl
    ):
        assess_crawls(store, [previous_crawl], lambda *_: on_progress(0, 1))
    if previous_crawl and not has_current_links(index, previous_crawl):
        on_previous_progress, on_progress = split_progress(on_progress, 2)
        _build_audit(index, previous_crawl, None, on_previous_progress)
    previous_audit = index.audits.get_audit(previous_crawl.id) if previous_crawl else None
    return _build_audit(index, crawl, previous_audit, on_progress)


@retry_after_repair
def has_current_links(index: PageIndex, crawl: Crawl) -> bool:
    """Whether the crawl's audit is current, apart from its comparison with the previous crawl."""
    audit = index.audits.get_audit(crawl.id)
    return audit is not None and audit.input_hash == _hash_inputs(index.store, crawl)


@retry_after_repair
def update_links(index: PageIndex, crawl: Crawl, on_progress: ProgressCallback = ignore_progress) -> None:
    """Make `has_current_links` true. Unlike `run_audit`, this does not read the previous crawl."""
    if not has_current_links(index, crawl):
        _build_audit(index, crawl, None, on_progress)


def get_series_key(crawl: Crawl) -> str:
    """Return a value that is equal for the repetitions of a crawl."""
    start_url = crawl.start_url.rstrip("/") or crawl.host or crawl.qualified_id
    return repr((crawl.kind.value, start_url, crawl.scope, crawl.site_id, crawl.is_snapshot))


def _find_previous_crawl(store: Store, crawl: Crawl) -> Crawl | None:
    """Skips a crawl of bad health: after an outage of the site, every finding would be new."""
    candidates = (candidate for candidate in store.crawls.list_all() if candidate.health is not Health.BAD)
    return None if crawl.is_snapshot else find_previous_crawl(candidates, crawl)


def _awaits_assessment(store: Store, crawl: Crawl) -> bool:
    return crawl.is_download_finished and not (crawl.is_assessed or store.is_read_only)


def _build_audit(
    index: PageIndex, crawl: Crawl, previous_audit: CachedAudit | None, on_progress: ProgressCallback
) -> AuditSummary:
    # Deferred: they load the HTML parser.
    from crawlmon.analysis.assessment import compute_suspect_reasons
    from crawlmon.analysis.audit.changes import mark_changes
    from crawlmon.analysis.audit.crawl_audit import CrawlAudit

    store = index.store
    unsaved_reasons = None
    if not (crawl.is_assessed or crawl.is_snapshot):
        on_assessment_progress, on_progress = split_progress(on_progress, 2)
        if store.is_read_only:
            unsaved_reasons = compute_suspect_reasons(store, crawl, on_assessment_progress)
        else:
            assess_crawls(store, [crawl], on_assessment_progress)
    if unsaved_reasons is None:
        crawl = store.crawls.require_by_id(crawl.id)
    input_hash = _hash_inputs(store, crawl)
    reasons = store.verdicts.get_suspect_reasons(crawl.id) if unsaved_reasons is None else unsaved_reasons
    suspects = {page_id: _SUSPECT_TEXTS[reason] for page_id, reason in reasons.items()}
    audit = CrawlAudit(store, crawl, suspects, on_progress)
    if previous_audit:
        with index.audits.hold_snapshot():
            # Another process may have evicted or replaced the previous audit meanwhile.
            if previous_audit := index.audits.get_audit(previous_audit.summary.crawl_id):
                mark_changes(audit, index.audits, previous_audit.summary)
    summary = audit.build_summary(previous_audit.summary.crawl_id if previous_audit else None)
    cached_audit = CachedAudit(summary, input_hash, previous_audit.input_hash if previous_audit else b"")
    index.audits.save_audit(cached_audit, get_series_key(crawl), audit.findings, audit.iter_link_targets())
    return summary


def _hash_inputs(store: Store, crawl: Crawl | None) -> bytes:
    if crawl is None:
        return b""
    inputs = (
        (crawl.id, crawl.qualified_id, crawl.first_seen_at),  # A restored backup can reuse `id`.
        (crawl.page_count, crawl.content_revision, crawl.damaged_count, crawl.missing_count),
        (crawl.failure_count, crawl.failed_url_count, crawl.skipped_count, crawl.cancelled_count),
        (crawl.status, crawl.is_download_finished, crawl.reconciled, crawl.limit_reached, crawl.retry_state),
        (crawl.is_assessed, crawl.assessment.revision),
        store.link_checks.get_version(crawl.id),
    )
    return hashlib.sha256(msgspec.msgpack.encode(inputs)).digest()
