"""Classifies each page of two crawls as added, changed, removed, suspect, not seen or unchanged."""

from collections.abc import Iterable, Mapping

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.analysis.changes import Comparison, PageChange
from crawlmon.analysis.matching import match_pages
from crawlmon.analysis.measurement import measure_changes
from crawlmon.analysis.removal import RemovalClassifier, format_removed_status
from crawlmon.documents.document import REMOVED_STATUS_CODES
from crawlmon.model import Crawl, CrawlmonError, SuspectReason
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.store.index.url_join import PageSnapshot, UrlJoin, join_pages_by_url
from crawlmon.utils.progress import ProgressCallback, ignore_progress, split_progress
from crawlmon.utils.url_keys import compute_url_key


def compare_crawls(
    store: Store,
    old_crawl: Crawl,
    new_crawl: Crawl,
    on_progress: ProgressCallback = ignore_progress,
    *,
    measure: bool = True,
) -> Comparison:
    """Compare the current state of two crawls. Both are reloaded from `store`.

    If `measure` is False, changed pages are not read, so none has word counts or is marked as minor.
    """
    old_crawl = _reload_crawl(store, old_crawl)
    new_crawl = _reload_crawl(store, new_crawl)
    crawl_ids = [old_crawl.id, new_crawl.id]
    assessment_progress, index_progress, join_progress, measurement_progress = split_progress(on_progress, 4)
    old_progress, new_progress = split_progress(assessment_progress, 2)
    # The old crawl is first, because text loss is measured against a page's last good version.
    assess_crawl(store, old_crawl.id, old_progress)
    verdict_revision = assess_crawl(store, new_crawl.id, new_progress).assessment.revision
    suspect_reasons = store.verdicts.get_suspect_reasons(old_crawl.id)
    suspect_reasons |= store.verdicts.get_suspect_reasons(new_crawl.id)
    with PageIndex(store) as index:
        index.index_pending_pages(crawl_ids, index_progress, include_text=False)
    # Indexing can find damaged pages, after which the crawl is not reconciled.
    new_crawl.damaged_count = _reload_crawl(store, new_crawl).damaged_count
    with join_pages_by_url(store, old_crawl, new_crawl, suspect_reasons, join_progress) as join:
        comparison = Comparison(
            unchanged_count=join.count_identical_pairs(), verdict_revision=verdict_revision
        )
        absent_pages = _classify_new_pages(comparison, join, suspect_reasons)
        classifier = RemovalClassifier(store, old_crawl, new_crawl, join, absent_pages)
    comparison.removal_caveat = classifier.caveat
    for page in absent_pages:
        change = _build_change(page.url, page, None)
        is_removed, change.reason = classifier.classify_page(page)
        (comparison.removed if is_removed else comparison.not_seen).append(change)
    _reclassify_damaged_pages(comparison, set(store.pages.list_damaged_ids(new_crawl.id)))
    if measure:
        measure_changes(
            store, old_crawl, new_crawl, comparison.changed + comparison.suspect, measurement_progress
        )
    measurement_progress(1, 1)
    for changes in (*comparison.changes_by_type.values(), comparison.changed, comparison.respelled):
        changes.sort(key=lambda change: change.url)
    return comparison


def find_previous_crawl(crawls: Iterable[Crawl], crawl: Crawl) -> Crawl | None:
    """Return the latest crawl before `crawl` that has the same host and kind, has ended and has pages.

    Prefers a crawl with the same scope and start URL.
    """

    def get_order_key(candidate: Crawl) -> tuple[float, float, int]:
        return candidate.sequence_number or 0, candidate.started_at, candidate.id

    def get_preference_key(candidate: Crawl) -> tuple[bool, tuple[float, float, int]]:
        scope_differs = candidate.scope and crawl.scope and candidate.scope != crawl.scope
        start_url_differs = (
            candidate.start_url
            and crawl.start_url
            and candidate.start_url.rstrip("/") != crawl.start_url.rstrip("/")
        )
        return not (scope_differs or start_url_differs), get_order_key(candidate)

    if not crawl.host:
        return None
    host = crawl.host.removeprefix("www.")
    candidates = (
        candidate
        for candidate in crawls
        if candidate.has_ended and candidate.page_count and get_order_key(candidate) < get_order_key(crawl)
        if candidate.host.removeprefix("www.") == host and candidate.kind == crawl.kind
    )
    return max(candidates, key=get_preference_key, default=None)


def require_previous_crawl(store: Store, crawl: Crawl) -> Crawl:
    """Return the result of `find_previous_crawl` among all crawls. Raise CrawlmonError if there is none."""
    if previous_crawl := find_previous_crawl(store.crawls.list_all(), crawl):
        return previous_crawl
    raise CrawlmonError(f"There is no earlier crawl of {crawl.name}. Pass the job id of the old crawl.")


def _reclassify_damaged_pages(comparison: Comparison, damaged_ids: set[int]) -> None:
    """Move changed pages whose new version is damaged to `not_seen`: the index can have them as empty."""
    comparison.not_seen += [
        PageChange(
            change.url,
            old_id=change.old_id,
            old_status=change.old_status,
            old_title=change.old_title,
            reason="The stored copy of the new version is damaged.",
        )
        for change in comparison.changed
        if change.new_id in damaged_ids
    ]
    comparison.changed = [change for change in comparison.changed if change.new_id not in damaged_ids]


def _reload_crawl(store: Store, crawl: Crawl) -> Crawl:
    stored_crawl = store.crawls.get_by_id(crawl.id)
    if stored_crawl is None:
        raise CrawlmonError(f"{crawl.name} has been deleted.")
    if not stored_crawl.kind.has_pages:
        raise CrawlmonError(f"{crawl.name} has a result and no pages, so it cannot be compared.")
    return stored_crawl


def _classify_new_pages(
    comparison: Comparison, join: UrlJoin, suspect_reasons: Mapping[int, SuspectReason]
) -> list[PageSnapshot]:
    """Add the pages of the new crawl to `comparison`, and return the old pages that have no match."""
    old_only_pages = []
    new_only_pages = []
    for pair in join.iter_differing_pairs():
        old_page, new_page = map(_discard_unconfirmed_removal, pair)
        # HTTP 404 for one spelling of a URL says nothing about another spelling, so it matches only exactly.
        if new_page and (old_page or new_page.status_code in REMOVED_STATUS_CODES):
            _classify_pair(comparison, old_page, new_page, suspect_reasons)
        elif new_page:
            new_only_pages.append(new_page)
        elif old_page:
            old_only_pages.append(old_page)
    pairs, absent_pages, added_pages = match_pages(old_only_pages, new_only_pages)
    for old_page, new_page in (*pairs, *((None, page) for page in added_pages)):
        _classify_pair(comparison, old_page, new_page, suspect_reasons)
    return absent_pages


def _classify_pair(
    comparison: Comparison,
    old_page: PageSnapshot | None,
    new_page: PageSnapshot,
    suspect_reasons: Mapping[int, SuspectReason],
) -> None:
    """Append the page to the matching list of `comparison`, or count it as unchanged."""
    change = _build_change(new_page.url, old_page, new_page)
    is_not_found = change.new_status in REMOVED_STATUS_CODES
    was_not_found = change.old_status in REMOVED_STATUS_CODES
    if old_page and is_not_found and not was_not_found:
        change.reason = format_removed_status(change.new_status)
        comparison.removed.append(change)
    elif new_page.is_suspect and (change.differences or change.old_url or not old_page):
        reason = suspect_reasons[new_page.id]
        cause = (
            f"HTTP {change.new_status}" if reason is SuspectReason.ERROR_STATUS else reason.replace("_", " ")
        )
        change.reason = f"The new version is suspect: {cause}."
        comparison.suspect.append(change)
    elif old_page is None:
        comparison.added.append(change)
    elif change.differences and not is_not_found:
        comparison.changed.append(change)
    else:
        comparison.unchanged_count += 1
        if change.old_url:
            comparison.respelled.append(change)


def _build_change(url: str, old_page: PageSnapshot | None, new_page: PageSnapshot | None) -> PageChange:
    change = PageChange(url)
    if old_page:
        change.old_url = "" if old_page.url == url else old_page.url
        change.old_id = old_page.id
        change.old_status = old_page.status_code
        change.old_title = old_page.title
        change.old_redirect = old_page.redirected_to
    if new_page:
        change.new_id = new_page.id
        change.new_status = new_page.status_code
        change.new_title = new_page.title
        change.new_redirect = new_page.redirected_to
    if old_page and new_page:
        # A monitor may report `change_type` without the page's content.
        if new_page.change_type and not (old_page.has_content and new_page.has_content):
            change.text_changed = new_page.change_type == "changed"
        else:
            change.text_changed = old_page.content_hash != new_page.content_hash
            change.json_changed = old_page.json_hash != new_page.json_hash
        if change.old_url:
            change.redirect_changed = compute_url_key(old_page.final_url) != compute_url_key(
                new_page.final_url
            )
        else:
            change.redirect_changed = old_page.redirected_to != new_page.redirected_to
    return change


def _discard_unconfirmed_removal(snapshot: PageSnapshot | None) -> PageSnapshot | None:
    """Return None if a monitor reports the page as "removed" without a status in REMOVED_STATUS_CODES.

    A monitor uses that change type for every page that it did not find, including pages that still exist.
    """
    if snapshot and snapshot.change_type == "removed" and snapshot.status_code not in REMOVED_STATUS_CODES:
        return None
    return snapshot
