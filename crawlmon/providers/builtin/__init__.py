"""Adapts the built-in crawler to the provider interface. Polling a job also keeps its process running."""

import uuid
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from crawlmon.crawler.chromium import find_chromium
from crawlmon.crawler.job import JobDirectory, ResultBatch
from crawlmon.crawler.options import CrawlerOptions, JobSpec
from crawlmon.model import (
    BUILTIN_NAME,
    Crawl,
    CrawlRequest,
    JobKind,
    JobStatus,
    PollErrorCode,
    ProgressUpdate,
    ProviderError,
    RemoteJob,
    Secrets,
    Source,
    Update,
    WebhookTarget,
    parse_options,
)
from crawlmon.model.options import nest_options
from crawlmon.providers.base import PollResult, hash_scope
from crawlmon.providers.capabilities import RunsLocally, SupportsCancel, SupportsPageWait, SupportsStart
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore

# Listing crawls loads this module, so what only a running job needs is imported where it is used.
if TYPE_CHECKING:
    from crawlmon.providers.builtin.client import BuiltinClient

# Crawls with equal values under this key of `provider_data` convert an unchanged page to the same document.
CONVERSION_KEY = "conversion_key"

_CONVERTER_VERSION = 3  # Increment when the conversion changes, so that no 304 reuses an outdated document.
_MAX_BATCHES_PER_POLL = 16


class BuiltinProvider(
    SupportsStart["BuiltinClient"], SupportsCancel["BuiltinClient"], SupportsPageWait, RunsLocally
):
    name = BUILTIN_NAME
    title = "Built-in crawler"
    api_url_hint = ""
    secret_fields = ()
    can_attach = False
    can_send_screenshots = False
    startable_kinds = cancellable_kinds = frozenset({JobKind.CRAWL, JobKind.BATCH})
    crawl_options_type = CrawlerOptions
    supports_path_filters = True
    formats = ("markdown", "html", "rawHtml", "links")

    def create_client(self, source: Source, secrets: Secrets) -> BuiltinClient:
        from crawlmon.providers.builtin.client import BuiltinClient

        return BuiltinClient(DataDirectory(Path(source.options["data_directory"])))

    async def check_connection(self, client: BuiltinClient, /) -> str:
        return "The built-in crawler runs on this computer, and needs no connection test."

    async def start_job(
        self, client: BuiltinClient, request: CrawlRequest, webhook: WebhookTarget | None, /
    ) -> RemoteJob:
        """Only create the job. Its first poll starts the process."""
        import asyncio

        # The specification is written to disk. `load_headers` reads the header values from the secret store.
        request = replace(request, provider_options=nest_options({"headers": None}, request.provider_options))
        options = parse_options(CrawlerOptions, request.provider_options)
        if options.render:
            find_chromium()
        job_id = str(uuid.uuid4())
        await asyncio.to_thread(client.get_job_directory(job_id).create_job, JobSpec(request, options))
        conversion_key = hash_scope(
            _CONVERTER_VERSION, sorted(request.formats), options.only_main_content, options.render
        )
        progress = ProgressUpdate(
            start_url="" if request.is_batch else request.urls[0],
            page_limit=request.max_page_count,
            is_page_limit_confirmed=True,
            provider_data={CONVERSION_KEY: conversion_key},
        )
        return RemoteJob(job_id, JobKind.BATCH if request.is_batch else JobKind.CRAWL, progress)

    def build_wait_options(self, request: CrawlRequest, wait_seconds: float) -> dict[str, Any]:
        return {"render": True, "wait_seconds": wait_seconds}

    async def cancel_job(self, client: BuiltinClient, crawl: Crawl, /) -> None:
        client.get_job_directory(crawl.job_id).request_cancellation()

    async def poll_job(self, client: BuiltinClient, crawl: Crawl, /) -> AsyncGenerator[PollResult]:
        import asyncio

        directory = client.get_job_directory(crawl.job_id)
        if crawl.reconciled:
            yield PollResult(is_final=True)
            return
        if not directory.database_path.exists():
            if crawl.damaged_count and crawl.has_ended:
                message = "The built-in crawler keeps no copy of a finished crawl. Crawl the site again."
                raise ProviderError(PollErrorCode.EXPIRED, message)
            error = f"The crawl cannot resume, because its queue {directory.database_path} is missing."
            progress = ProgressUpdate(status=JobStatus.FAILED, error=error, reported_page_count=0)
            yield PollResult(updates=[progress], is_final=True)
            return
        acknowledged_result_id = result_id = crawl.poll_state.cursor.get("result_id", 0)
        for _ in range(_MAX_BATCHES_PER_POLL):
            batch = await asyncio.to_thread(directory.read_results, result_id)
            result_id = batch.last_result_id
            yield _build_poll_result(batch, crawl)
            if not batch.has_more:
                break
        if batch.state.status is JobStatus.RUNNING:
            await client.load_headers(crawl.job_id)
            client.supervise_crawler(crawl.job_id, acknowledged_result_id)
        else:
            await client.stop_crawler(crawl.job_id)

    def set_secret_store(self, client: BuiltinClient, secret_store: SecretStore) -> None:
        client.secret_store = secret_store

    def has_process_finished(self, client: BuiltinClient, crawl: Crawl) -> bool:
        return client.has_crawler_finished(crawl.job_id)

    def delete_job_files(self, data_directory: DataDirectory, crawl: Crawl) -> None:
        JobDirectory.locate_job(data_directory, crawl.job_id).delete_job()


def _build_poll_result(batch: ResultBatch, crawl: Crawl) -> PollResult:
    from crawlmon.providers.firecrawl.documents import parse_page

    state = batch.state
    updates: list[Update] = []
    offset = 0
    for document in batch.documents:
        updates.append(parse_page(document, offset))
        offset += len(document)
    progress = ProgressUpdate(
        reported_page_count=state.page_count,
        reported_failure_count=state.failure_count,
        is_limit_reached=state.is_limit_reached,
        estimated_total=min(state.page_count + state.pending_count, crawl.page_limit or 0) or None,
    )
    is_final = state.status is not JobStatus.RUNNING and not batch.has_more
    if is_final:
        progress.status = state.status
        progress.error = state.error
        progress.warning = " ".join(state.warnings.values())
    updates += [*batch.failures, progress]
    return PollResult(b"".join(batch.documents), updates, {"result_id": batch.last_result_id}, is_final)
