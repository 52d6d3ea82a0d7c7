"""The writes of a retry. The merge is idempotent, so any process can repeat it after a kill."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from crawlmon.model import Crawl, DocumentFormat, FailureKind, PageFailure, PageOrigin, PageUpdate, PollState
from crawlmon.model.retry import PendingRetry
from crawlmon.model.updates import JobStatus
from crawlmon.store.failures import NOT_RETURNED_CODE
from crawlmon.store.page_identity import build_retry_key
from crawlmon.store.pages import PageRow
from crawlmon.store.transaction import Transaction


def find_pending_retry(
    transaction: Transaction, crawl_id: int, label: str
) -> tuple[Crawl, PendingRetry] | None:
    """Return None if the crawl is deleted, or its retry `label` has finished."""
    crawl = transaction.find_crawl(crawl_id)
    pending = crawl.retry_state.pending if crawl else None
    return (crawl, pending) if crawl and pending and pending.label == label else None


def link_retry_job(transaction: Transaction, crawl: Crawl, pending: PendingRetry, job_crawl: Crawl) -> None:
    """Hide `job_crawl`, and have the poll cycles of `crawl` collect it."""
    job_crawl.parent_id = crawl.id
    # A webhook that precedes the start response creates the job as an ordinary crawl, with events.
    transaction.store.events.delete_by_crawl(job_crawl.id)
    pending.job_crawl_id = job_crawl.id
    crawl.poll_state.next_poll_at = 0


def merge_pages(
    transaction: Transaction,
    crawl: Crawl,
    pending: PendingRetry,
    fetched_pages: Sequence[tuple[PageRow, bytes]],
    suspect_page_ids: Container[int],
) -> None:
    """Add each (page, JSON) of `fetched_pages` whose URL has no page, or replace a worse page with it.

    `suspect_page_ids` are the suspect ones among `fetched_pages`.
    """
    store = transaction.store
    damaged_page_ids = set(store.pages.list_damaged_ids(crawl.id))
    stored_pages: defaultdict[str, list[PageRow]] = defaultdict(list)
    for page in store.pages.list_by_urls(crawl.id, [page.url for page, _ in fetched_pages]):
        stored_pages[page.url].append(page)
    verdicts = store.verdicts.get_by_page_ids([page.id for pages in stored_pages.values() for page in pages])
    for page, page_json in fetched_pages:
        update = _build_page_update(page, page_json)
        is_suspect = page.id in suspect_page_ids
        if page.url not in stored_pages:
            previous_count, previous_url_count = crawl.page_count, _count_urls(crawl)
            transaction.apply_updates(crawl, page_json, [update], PageOrigin.FETCHED)
            crawl.retry_state.added_url_count += _count_urls(crawl) - previous_url_count
            if crawl.page_count > previous_count:
                crawl.retry_state.added_page_count += 1
                pending.result.added_count += not is_suspect
                if crawl.reconciled_page_count == previous_count:
                    crawl.reconciled_page_count = crawl.page_count
            continue
        for stored_page in stored_pages[page.url]:
            verdict = verdicts.get(stored_page.id)
            if stored_page.id in damaged_page_ids or (
                verdict
                and verdict.reason
                and not is_suspect
                and not _has_same_content(transaction, stored_page, page)
            ):
                _replace_page(transaction, crawl, stored_page, update, page_json)
                pending.result.replaced_count += 1


def merge_failures(transaction: Transaction, crawl: Crawl, failures: Sequence[PageFailure]) -> None:
    """Store the cause of each of `failures` whose URL has no page."""
    store = transaction.store
    page_urls = {page.url for page in store.pages.list_by_urls(crawl.id, [each.url for each in failures])}
    failed_urls = {failure.url for failure in store.pages.list_failures(crawl.id)}
    previous_url_count = _count_urls(crawl)
    for failure in failures:
        has_cause = failure.kind is not FailureKind.CANCELLED and failure.code != NOT_RETURNED_CODE
        if failure.url not in page_urls and (has_cause or failure.url not in failed_urls):
            store.failures.replace_failure(crawl, failure)
    crawl.retry_state.added_url_count += _count_urls(crawl) - previous_url_count


def finish_retry(transaction: Transaction, crawl: Crawl, pending: PendingRetry, error: str) -> None:
    """Record the result of `pending`, delete its hidden crawl, and restore the polling of `crawl`."""
    retry_state = crawl.retry_state
    retry_state.pending = None
    retry_state.last_result = replace(pending.result, error=error)
    if pending.job_crawl_id and (job_crawl := transaction.find_crawl(pending.job_crawl_id)):
        retry_state.credits_used += job_crawl.provider_stats.credits_used or 0
        transaction.delete_crawl(job_crawl)
    # A cancelled job can still have pages in flight.
    needs_poll = not crawl.reconciled or crawl.status is JobStatus.CANCELLED
    crawl.poll_state.copy_outcome(PollState(next_poll_at=0 if needs_poll else None))
    if not needs_poll:
        crawl.poll_state.syncs_completed = crawl.poll_state.syncs_requested


def select_best_pages(pages: Iterable[PageRow], suspect_page_ids: Container[int]) -> list[PageRow]:
    """Return one page per URL, and prefer one that is not suspect."""
    best_pages: dict[str, PageRow] = {}
    for page in pages:
        if page.url not in best_pages or best_pages[page.url].id in suspect_page_ids:
            best_pages[page.url] = page
    return list(best_pages.values())


def _count_urls(crawl: Crawl) -> int:
    return crawl.page_count + crawl.failure_count + crawl.skipped_count


def _build_page_update(page: PageRow, page_json: bytes) -> PageUpdate:
    return PageUpdate(
        key=build_retry_key(page.url),
        url=page.url,
        start=0,
        end=len(page_json),
        final_url=page.final_url,
        title=page.title,
        status_code=page.status_code,
        document_format=DocumentFormat(page.document_format),
    )


def _has_same_content(transaction: Transaction, stored_page: PageRow, page: PageRow) -> bool:
    """A verdict can depend on the rest of the crawl or on the user, so identical content is no better."""
    pages = transaction.store.pages
    return (
        (stored_page.status_code, stored_page.final_url) == (page.status_code, page.final_url)
        and not pages.find_damaged([stored_page])
        and pages.read_document(stored_page).content == pages.read_document(page).content
    )


def _replace_page(
    transaction: Transaction, crawl: Crawl, stored_page: PageRow, update: PageUpdate, page_json: bytes
) -> None:
    store = transaction.store
    # The page keeps its original key, so a relisting skips it. Only an added page may have a retry key.
    transaction.replace_page(crawl, stored_page.id, replace(update, key=f"replaced {update.url}"), page_json)
    store.failures.resolve_by_page(crawl, update)
    store.verdicts.put_overrides(crawl.id, [stored_page.id], None)
    store.verdicts.put_detected_reasons(crawl.id, {stored_page.id: None})
    store.screenshots.reset_page(stored_page.id)
