"""Merging the job of a retry into its crawl, and recovering a job whose id was never stored."""

from msgspec.structs import replace

from crawlmon.model import Crawl, JobKind, JobStatus, RemoteJob, Source
from crawlmon.model.retry import PendingRetry
from crawlmon.services.verdicts import assess_crawls
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_page_json
from crawlmon.store.failures import normalize_spelling
from crawlmon.store.pages import iter_read_batches
from crawlmon.store.retry_merge import (
    find_pending_retry,
    finish_retry,
    link_retry_job,
    merge_failures,
    merge_pages,
    select_best_pages,
)
from crawlmon.store.transaction import Transaction

# A retry whose job is unknown after this time is abandoned. Its process was probably killed.
START_TIMEOUT_SECONDS = 180.0

MAX_CLOCK_SKEW_SECONDS = 5.0


def merge_retry_job(store: Store, crawl: Crawl, label: str, job_crawl: Crawl) -> None:
    """Merge `job_crawl` into `crawl` in short transactions, and finish the retry `label`."""
    assess_crawls(store, [crawl, job_crawl])
    suspect_page_ids = store.verdicts.get_suspect_reasons(job_crawl.id)
    request = store.crawls.get_request(job_crawl.id)
    requested_urls = set(request.urls if request else ())
    urls_by_spelling = {normalize_spelling(url): url for url in requested_urls}

    def get_requested_url(url: str) -> str:
        return url if url in requested_urls else urls_by_spelling.get(normalize_spelling(url), url)

    failures = store.pages.list_failures(job_crawl.id)
    failed_urls = {failure.url for failure in failures}
    pages = [
        replace(page, url=get_requested_url(page.url))
        for page in store.pages.iter_pages(job_crawl.id, job_crawl.page_count)
        if page.url not in failed_urls  # Such a page records no response.
    ]
    for batch in iter_read_batches(select_best_pages(pages, suspect_page_ids)):
        fetched_pages = [(page, bytes(page_json)) for page, page_json in iter_page_json(store, batch)]
        with store.write() as transaction:
            if retry := find_pending_retry(transaction, crawl.id, label):
                merge_pages(transaction, *retry, fetched_pages, suspect_page_ids)
    with store.write() as transaction:
        if retry := find_pending_retry(transaction, crawl.id, label):
            failures = [replace(failure, url=get_requested_url(failure.url)) for failure in failures]
            merge_failures(transaction, retry[0], failures)
            finish_retry(transaction, *retry, _describe_job_error(job_crawl))


def recover_retry_job(transaction: Transaction, source: Source, crawl: Crawl, pending: PendingRetry) -> None:
    """Link the job of `pending` if a webhook or job discovery has revealed it."""
    store = transaction.store
    jobs = [
        RemoteJob(other.job_id, other.kind)
        for other in store.crawls.list_all()
        if other.source == crawl.source
        and other.first_seen_at >= pending.requested_at
        and store.crawls.get_request(other.id) is None
        and (
            pending.label in other.metadata_json
            or _is_job_of_retry(pending, other.kind, other.start_url, other.started_at)
        )
    ]
    jobs += [
        job
        for discovered_job in store.discovered_jobs.list_pending()
        if discovered_job.source == crawl.source
        and discovered_job.discovered_at >= pending.requested_at
        and (job := discovered_job.job)
        and _is_job_of_retry(pending, job.kind, job.progress.start_url, job.progress.started_at or 0)
    ]
    if len(jobs) == 1:  # Linking deletes the crawl later, so an ambiguous match is left to the user.
        link_retry_job(transaction, crawl, pending, transaction.attach_job(source, jobs[0]))


def _is_job_of_retry(pending: PendingRetry, kind: JobKind, start_url: str, started_at: float) -> bool:
    return (
        kind is JobKind.BATCH
        and start_url == pending.first_url
        and -MAX_CLOCK_SKEW_SECONDS <= started_at - pending.requested_at <= START_TIMEOUT_SECONDS
    )


def _describe_job_error(job_crawl: Crawl) -> str:
    if not job_crawl.reconciled:
        return job_crawl.poll_state.error_message
    if job_crawl.status is JobStatus.CANCELLED:
        return "The job was cancelled."
    if job_crawl.status is JobStatus.FAILED:
        return job_crawl.error or "The job failed."
    return ""
