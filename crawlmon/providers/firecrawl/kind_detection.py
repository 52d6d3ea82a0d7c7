"""Detects the kind of a job that was attached by its id alone. No status response names it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec

from crawlmon.model import Crawl, JobKind, ProgressUpdate, ProviderError
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers.base import PollResult
from crawlmon.providers.firecrawl import jobs, polling

_CHECKED_KEY = "is_kind_checked"  # In `provider_data`.


class _StatusResponse(msgspec.Struct):
    status: str


def is_kind_unknown(crawl: Crawl) -> bool:
    return crawl.kind is JobKind.CRAWL and not (
        crawl.start_url or crawl.delivery_count or _CHECKED_KEY in crawl.provider_data
    )


async def poll_and_detect_kind(api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
    """Poll the job as a crawl, whose routes also serve batches, then as an extract job or an agent run."""
    result = PollResult()
    try:
        async with aclosing(polling.poll_pages(api, crawl)) as results:
            async for result in results:
                yield result
    except ProviderError as error:
        if error.status_code == 404 and not (crawl.known_page_count or result.updates):
            for kind in (JobKind.EXTRACT, JobKind.AGENT):
                with suppress(ProviderError):
                    yield await polling.fetch_job_result(api, kind, crawl.job_id)
                    return
        raise
    progress = ProgressUpdate()
    with suppress(ProviderError):
        progress = await _find_job_details(api, crawl.job_id, has_ended=result.is_final)
    progress.provider_data = {_CHECKED_KEY: True}
    yield msgspec.structs.replace(result, updates=[progress])


async def _find_job_details(api: ApiClient, job_id: str, *, has_ended: bool) -> ProgressUpdate:
    if not has_ended:
        for job in await jobs.list_active_crawls(api):
            if job.job_id == job_id:
                return job.progress
        # The active list has every running crawl and no batch. Check that the job did not end in between.
        route = f"{polling.ROUTE_BY_JOB_KIND[JobKind.BATCH]}/{quote_path_segment(job_id)}?skip=0&limit=1"
        _, response = await api.get_json(route, msgspec.json.Decoder(_StatusResponse).decode)
        if response.status == "scraping":
            return ProgressUpdate(kind=JobKind.BATCH)
    recent_batches = await jobs.list_recent_jobs(api, [JobKind.BATCH])
    return ProgressUpdate(kind=JobKind.BATCH if any(job.job_id == job_id for job in recent_batches) else None)
