"""Starting, attaching, discovering, cancelling, renaming and deleting crawls."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from crawlmon.model import (
    Crawl,
    CrawlmonError,
    CrawlRequest,
    JobKind,
    PageOrigin,
    PollErrorCode,
    ProviderError,
    RemoteJob,
    Settings,
    Source,
)
from crawlmon.providers import PROVIDERS
from crawlmon.providers.base import DiscoveryResult
from crawlmon.providers.capabilities import (
    RunsLocally,
    SupportsCancel,
    SupportsDiscovery,
    can_cancel,
    get_required_terminal_events,
)
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_requests import get_starting_provider, validate_request
from crawlmon.services.headers import add_header_values, delete_unused_headers, save_headers
from crawlmon.services.request_summary import hash_request_scope
from crawlmon.services.sources import open_client, read_secrets
from crawlmon.services.webhooks import build_webhook_target, get_webhook_endpoint
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.store.damage import verify_crawl
from crawlmon.store.disk_reserve import release_reserve
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.store.transaction import Transaction
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.user_input import normalize_job_reference, validate_job_id

type _JobSaver = Callable[[Transaction, Source, RemoteJob, CrawlRequest], Crawl]

_NO_STATUS_ERROR_CODES = (
    PollErrorCode.MISSING_API_KEY,
    PollErrorCode.MISSING_SOURCE,
    PollErrorCode.NOT_FOUND,
    PollErrorCode.EXPIRED,
)


async def start_crawl(
    context: AppContext,
    source: Source,
    request: CrawlRequest,
    save_job: _JobSaver = Transaction.attach_job,
    *,
    has_exact_urls: bool = False,
) -> Crawl:
    """Start a job, without retries. The request includes a webhook if the endpoint is reachable."""
    options_type = get_starting_provider(source).crawl_options_type
    request = validate_request(source, request, has_exact_urls=has_exact_urls)
    secret_store, data_directory = context.secret_store, context.store.data_directory
    saved_request, headers = await run_in_store(
        data_directory, lambda store: save_headers(AppContext(store, secret_store), options_type, request)
    )
    try:
        return await _start_saved_request(context, source, saved_request, headers, save_job)
    except CrawlmonError:
        if (entry_name := saved_request.header_entry) != request.header_entry:
            await run_in_store(
                data_directory,
                lambda store: delete_unused_headers(AppContext(store, secret_store), entry_name),
            )
        raise


async def _start_saved_request(
    context: AppContext, source: Source, request: CrawlRequest, headers: dict[str, str], save_job: _JobSaver
) -> Crawl:
    provider = get_starting_provider(source)
    options_type = provider.crawl_options_type
    # The client masks `secrets` in error messages, which may quote the request.
    secrets = replace(await read_secrets(context.secret_store, source), headers=headers)
    endpoint = get_webhook_endpoint(context.store, source)
    webhook = None if endpoint.unreachable_reason else build_webhook_target(endpoint.url, secrets)
    try:
        async with open_client(source, secrets) as client:
            job = await provider.start_job(client, add_header_values(options_type, request, headers), webhook)
    except ProviderError as error:
        if not error.may_have_succeeded:
            raise
        raise CrawlmonError(
            f"{error} The job may have started despite this error. Check {provider.title} "
            "or the discovered jobs before you start it again."
        ) from error
    job.progress.scope = hash_request_scope(options_type, request)

    def save_crawl(thread_store: Store) -> Crawl:
        with thread_store.write() as transaction:
            crawl = save_job(transaction, source, job, request)
            crawl.expects_webhooks |= webhook is not None
        return crawl

    try:
        return await run_in_store(context.store.data_directory, save_crawl)
    except USER_FACING_ERRORS as error:
        raise CrawlmonError(
            f"Job {job.job_id} started, but could not be saved. Attach it by its ID. {format_error(error)}"
        ) from error


def attach_job(store: Store, source: Source, job_reference: str) -> Crawl:
    """Monitor a job that was started elsewhere. `job_reference` is its ID or status URL."""
    provider = PROVIDERS[source.provider]
    if isinstance(provider, RunsLocally):
        raise CrawlmonError(f"The jobs of {source.name!r} start only in crawlmon, so none can be attached.")
    if not provider.can_attach:
        raise CrawlmonError(f"{provider.title} has no polling API, so its jobs arrive only by webhook.")
    job = provider.parse_job_reference(normalize_job_reference(job_reference).removeprefix(f"{source.name}/"))
    validate_job_id(job.job_id, job_reference)
    return attach_remote_job(store, source, job)


def attach_remote_job(store: Store, source: Source, job: RemoteJob) -> Crawl:
    """Monitor `job`, for example one from `store.discovered_jobs.list_pending()`."""
    with store.write() as transaction:
        return transaction.attach_job(source, job)


async def discover_jobs(context: AppContext, source: Source) -> None:
    """Refresh `store.discovered_jobs` for `source`. A running engine does this every minute."""
    provider = PROVIDERS[source.provider]
    if not isinstance(provider, SupportsDiscovery):
        return
    async with open_client(source, await read_secrets(context.secret_store, source)) as client:
        discovery_result = await provider.discover_jobs(client)

    def save_jobs(thread_store: Store) -> None:
        with thread_store.write() as transaction:
            save_discovery_result(source, discovery_result, transaction)

    await run_in_store(context.store.data_directory, save_jobs)


def save_discovery_result(
    source: Source, discovery_result: DiscoveryResult, transaction: Transaction
) -> None:
    """Record new jobs, fill in the start URL and scope of known ones, and apply `auto_attach_jobs`."""
    store = transaction.store
    for job in discovery_result.jobs:
        if (crawl := store.crawls.get_by_job_id(source.name, job.job_id)) is None:
            store.discovered_jobs.add(source.name, job, transaction.now)
        elif (job.progress.start_url and not crawl.start_url) or (job.progress.scope and not crawl.scope):
            transaction.attach_job(source, job)
    if store.key_values.get(Settings).auto_attach_jobs:
        for discovered_job in store.discovered_jobs.list_pending():
            if discovered_job.source == source.name:
                transaction.attach_job(source, discovered_job.job)
    store.discovered_jobs.add_undelivered_webhooks(source.name, discovery_result.undelivered_webhooks)


def is_local(crawl: Crawl) -> bool:
    """Return whether `crawl` runs on this computer, and therefore pauses while nothing polls it."""
    return isinstance(PROVIDERS[crawl.provider], RunsLocally)


def is_running_at_provider(crawl: Crawl) -> bool:
    """Return whether the job of `crawl` would continue if `crawl` were deleted."""
    return not (crawl.has_ended or is_local(crawl) or PageOrigin.IMPORTED in crawl.page_counts_by_origin)


def is_cancellable(crawl: Crawl) -> bool:
    if crawl.is_retry_pending:
        return can_cancel(PROVIDERS[crawl.provider], JobKind.BATCH)
    return not crawl.has_ended and can_cancel(PROVIDERS[crawl.provider], crawl.kind)


async def cancel_crawl(context: AppContext, crawl: Crawl) -> None:
    """Cancel the job of `crawl`, or of its pending retry. Pages that are crawled are still downloaded."""
    crawl_id = crawl.id
    crawl = context.store.crawls.get_retry_job(crawl_id) or crawl
    provider = PROVIDERS[crawl.provider]
    source = context.store.sources.get_by_name(crawl.source)
    if crawl.has_ended:
        raise CrawlmonError(f"The job has already ended with status {crawl.status}.")
    if not (isinstance(provider, SupportsCancel) and crawl.kind in provider.cancellable_kinds):
        raise CrawlmonError(f"{provider.title} has no public API to cancel this {crawl.kind}.")
    async with open_client(source, await read_secrets(context.secret_store, source)) as client:
        await provider.cancel_job(client, crawl)
    await run_in_store(
        context.store.data_directory, lambda thread_store: request_sync(thread_store, [crawl_id])
    )


def can_mark_ended(crawl: Crawl) -> bool:
    """Return whether `crawl` is running, and polling cannot get the status of its job."""
    has_no_status_route = bool(get_required_terminal_events(PROVIDERS[crawl.provider]))
    return not crawl.has_ended and (
        has_no_status_route or crawl.poll_state.error_code in _NO_STATUS_ERROR_CODES
    )


def mark_crawl_ended(store: Store, crawl_id: int) -> None:
    """End a crawl whose last webhook was lost. Does not affect the job at the provider."""
    with store.write() as transaction:
        if (crawl := transaction.find_crawl(crawl_id)) is None:
            return
        if crawl.has_ended:
            raise CrawlmonError(f"The job has already ended with status {crawl.status}.")
        if not can_mark_ended(crawl):
            title = PROVIDERS[crawl.provider].title
            raise CrawlmonError(f"{title} reports the job's status, so it cannot be marked as ended.")
        crawl.mark_ended(transaction.now)
        crawl.poll_state.request_sync()


def dismiss_discovered_job(store: Store, source_name: str, job_id: str) -> None:
    store.discovered_jobs.dismiss_job(source_name, job_id)


def request_sync(store: Store, crawl_ids: Collection[int]) -> None:
    """Verify the stored pages, and request an immediate poll, which also replaces the damaged ones.

    The sync has finished when the crawl's `poll_state.is_sync_pending` is False.
    """
    for crawl_id in crawl_ids:
        verify_crawl(store, crawl_id)
    with store.write() as transaction:
        for crawl in filter(None, map(transaction.find_crawl, crawl_ids)):
            crawl.poll_state.request_sync()


def rename_crawl(store: Store, crawl_id: int, label: str) -> None:
    """Set the crawl's label. An empty `label` restores the default name."""
    with store.write() as transaction:
        if crawl := transaction.find_crawl(crawl_id):
            crawl.label = label.strip()


def delete_crawl(store: Store, crawl: Crawl, secret_store: SecretStore | None = None) -> None:
    """Delete `crawl`; maintenance reclaims the space. Attaching recreates it; a late delivery does not.

    Also deletes its header values from `secret_store` (default: the keyring), unless another crawl uses them.
    """
    request = store.crawls.get_request(crawl.id)
    release_reserve(store.data_directory.path)
    retry_job = store.crawls.get_retry_job(crawl.id)
    with store.write() as transaction:
        transaction.delete_crawl(crawl)
    if isinstance(provider := PROVIDERS[crawl.provider], RunsLocally):
        for deleted_crawl in filter(None, (crawl, retry_job)):
            provider.delete_job_files(store.data_directory, deleted_crawl)
    if request and request.header_entry:
        delete_unused_headers(
            AppContext(store, secret_store or SecretStore(store.data_directory)), request.header_entry
        )
