"""Fetching URLs into an existing crawl. `retry_collection` merges the job that this module starts."""

import uuid
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from crawlmon.model import (
    Crawl,
    CrawlmonError,
    CrawlRequest,
    FailureKind,
    JobKind,
    PollErrorCode,
    PollState,
    ProviderError,
    RemoteJob,
    Source,
)
from crawlmon.model.options import nest_options
from crawlmon.model.retry import PendingRetry, RetryResult
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsPageWait, can_start
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_requests import convert_to_batch, validate_request
from crawlmon.services.crawls import is_local, start_crawl
from crawlmon.services.request_summary import describe_cost, estimate_credits, fetch_credit_balance
from crawlmon.services.verdicts import assess_crawls
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.retry_merge import find_pending_retry, finish_retry, link_retry_job
from crawlmon.store.transaction import Transaction
from crawlmon.utils.urls import get_origin, is_private, normalize_url, resolve_http_url

MAX_WAIT_SECONDS = 60


def can_retry(crawl: Crawl) -> bool:
    return not _get_refusal_reason(crawl)


def validate_retry(crawl: Crawl) -> None:
    """Raise CrawlmonError unless `can_retry(crawl)`."""
    if reason := _get_refusal_reason(crawl):
        raise CrawlmonError(f"Cannot retry {crawl.qualified_id}: {reason}.")


def list_retry_urls(store: Store, crawl_id: int) -> list[str]:
    """Return the URLs of the crawl's failures, and of its suspect and damaged pages. Assesses it first."""
    assess_crawls(store, [store.crawls.require_by_id(crawl_id)])
    failures = store.pages.list_failures(crawl_id)
    page_ids = [*store.verdicts.get_suspect_reasons(crawl_id), *store.pages.list_damaged_ids(crawl_id)]
    urls = [failure.url for failure in failures if failure.kind is FailureKind.FAILED]
    urls += [page.url for page in store.pages.list_by_ids(page_ids) if page.url]
    return list(dict.fromkeys(urls))


def build_retry_request(
    store: Store, crawl: Crawl, urls: Iterable[str], wait_seconds: float | None = None
) -> CrawlRequest:
    """Return a batch of `urls` with the formats, options and headers of `crawl`.

    `wait_seconds` is the time that each page gets to render.
    Omits invalid URLs, and private ones that a public site linked to. Raises CrawlmonError if none is left.
    """
    source = store.sources.get_by_name(crawl.source)
    original = store.crawls.get_request(crawl.id) or CrawlRequest(urls=(f"//{crawl.host}",))
    start_origin = get_origin(original.urls[0])
    allows_private_urls = all(map(is_private, original.urls))
    original_origins = set(map(get_origin, original.urls))
    valid_urls = [
        url
        for url in dict.fromkeys(urls)
        if _is_valid_url(url)
        and (allows_private_urls or not is_private(url) or get_origin(url) in original_origins)
    ]
    if not valid_urls:
        raise CrawlmonError("Cannot retry: each URL is either private, or not a valid http or https URL.")
    # A local crawler sends the headers to the origin of the first URL, which must therefore not change.
    valid_urls.sort(key=lambda url: get_origin(url) != start_origin)
    request = convert_to_batch(source, original, valid_urls)
    if is_local(crawl) and get_origin(valid_urls[0]) != start_origin:
        request = replace(request, header_names=(), header_entry="")
    if wait_seconds is not None:
        provider = PROVIDERS[crawl.provider]
        if not isinstance(provider, SupportsPageWait):
            raise CrawlmonError(f"{provider.title} has no option to wait for a page to render.")
        wait_options = provider.build_wait_options(request, wait_seconds)
        request = replace(request, provider_options=nest_options(wait_options, request.provider_options))
    return validate_request(source, request, has_exact_urls=True)


async def describe_retry_cost(context: AppContext, crawl: Crawl, request: CrawlRequest) -> str:
    """Return the cost of `request` as sentences, or "" if it is free."""
    if is_local(crawl):
        return ""
    source = context.store.sources.get_by_name(crawl.source)
    if (estimated_credits := estimate_credits(source, request)) is None:
        return f"{PROVIDERS[crawl.provider].title} may charge for each page, at a price that is not known."
    return describe_cost(estimated_credits, await fetch_credit_balance(context, source))


async def start_retry(context: AppContext, crawl: Crawl, request: CrawlRequest) -> Crawl:
    """Start the batch `request`, and return `crawl` with a pending retry. Polling `crawl` completes it."""
    source = context.store.sources.get_by_name(crawl.source)
    data_directory = context.store.data_directory
    label = f"crawlmon retry {uuid.uuid4()}"
    request = replace(request, label=label)

    def save_pending_retry(store: Store) -> None:
        with store.write() as transaction:
            if (current_crawl := transaction.find_crawl(crawl.id)) is None:
                raise CrawlDeletedError
            validate_retry(current_crawl)
            current_crawl.retry_state.attempt_count += 1
            current_crawl.retry_state.pending = PendingRetry(
                label=label,
                first_url=request.urls[0],
                requested_at=transaction.now,
                result=RetryResult(url_count=len(request.urls)),
            )
            current_crawl.poll_state.copy_outcome(PollState())

    def attach_retry_job(
        transaction: Transaction, job_source: Source, job: RemoteJob, stored_request: CrawlRequest
    ) -> Crawl:
        is_merged = transaction.get_or_create_crawl(job_source, job.job_id, job.kind) is None
        job_crawl = transaction.attach_job(job_source, job, stored_request)
        if retry := find_pending_retry(transaction, crawl.id, label):
            link_retry_job(transaction, *retry, job_crawl)
        elif is_merged:  # Its webhooks were faster than the start response.
            transaction.delete_crawl(job_crawl)
        return job_crawl

    def abandon_retry(error_message: str, store: Store) -> None:
        with store.write() as transaction:
            if (retry := find_pending_retry(transaction, crawl.id, label)) and not retry[1].job_crawl_id:
                finish_retry(transaction, *retry, error_message)

    await run_in_store(data_directory, save_pending_retry)
    try:
        await start_crawl(context, source, request, attach_retry_job, has_exact_urls=True)
    except CrawlmonError as error:
        # If the job may exist, the retry stays pending, so that polling can recover the job.
        if not (isinstance(cause := error.__cause__, ProviderError) and cause.may_have_succeeded):
            await run_in_store(data_directory, partial(abandon_retry, str(error)))
        raise
    return context.store.crawls.require_by_id(crawl.id)


def _get_refusal_reason(crawl: Crawl) -> str:
    provider = PROVIDERS[crawl.provider]
    if crawl.kind not in (JobKind.CRAWL, JobKind.BATCH):
        return f"its kind is {crawl.kind}, not crawl or batch"
    if not can_start(provider, JobKind.BATCH):
        return f"{provider.title} cannot fetch a list of URLs"
    if crawl.is_retry_pending:
        return "a retry is already under way"
    # Polling repeats a "not found" for about a day, and only a retry can replace damaged pages by then.
    is_job_expired = crawl.has_ended and crawl.poll_state.error_code is PollErrorCode.NOT_FOUND
    if not (crawl.is_download_finished or is_job_expired):
        if crawl.damaged_count:
            return f"`crawlmon sync {crawl.job_id}` may replace its damaged pages at no cost; run it first"
        return "its download has not finished"
    return ""


def _is_valid_url(url: str) -> bool:
    try:
        return bool(resolve_http_url(url) and normalize_url(url))
    except CrawlmonError:
        return False
