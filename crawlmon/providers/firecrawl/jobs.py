"""Starting Firecrawl jobs, and discovering jobs that other clients started."""

import re
import uuid
from collections.abc import Container
from contextlib import suppress
from typing import Any
from urllib.parse import urlencode

import msgspec

from crawlmon.model import (
    CrawlRequest,
    JobKind,
    PageFailure,
    PollErrorCode,
    ProgressUpdate,
    ProviderError,
    RemoteJob,
    WebhookTarget,
)
from crawlmon.net.api_client import ApiClient
from crawlmon.providers.base import build_token_webhook, hash_scope
from crawlmon.providers.firecrawl.options import build_job_options, build_scrape_options
from crawlmon.providers.firecrawl.polling import ROUTE_BY_JOB_KIND
from crawlmon.providers.firecrawl.webhooks import JOB_KIND_BY_NAME
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.lenient_json import coerce_count, coerce_str, parse_timestamp

_MAX_ACTIVITY_PAGES = 10
_LIMIT_LOOKUP_TIMEOUT_SECONDS = 3.0
_REJECTED_KEY_PATTERN = re.compile(r"maxAge|unrecognized.key", re.IGNORECASE)


class _StartResponse(msgspec.Struct):
    id: str
    invalid_urls: list[Any] | None = msgspec.field(default=None, name="invalidURLs")


class _JobInfo(msgspec.Struct):
    id: str
    created_at: Any = None
    url: Any = None
    target: Any = None
    options: dict[str, Any] | None = None

    def to_remote_job(self, kind: JobKind) -> RemoteJob:
        target_url = coerce_str(self.url or self.target)
        progress = ProgressUpdate(
            start_url=target_url if "://" in target_url else "", started_at=parse_timestamp(self.created_at)
        )
        # Exclude `scrapeOptions`: it can contain the user's headers, and does not affect the crawl's scope.
        options = {key: value for key, value in (self.options or {}).items() if key != "scrapeOptions"}
        progress.page_limit = coerce_count(options.pop("limit", None))
        progress.scope = hash_scope(target_url, options) if options else ""
        return RemoteJob(self.id, kind, progress)


class _ActiveCrawlsResponse(msgspec.Struct):
    crawls: list[_JobInfo]


class _ActivityResponse(msgspec.Struct):
    data: list[_JobInfo]
    cursor: str | None = None
    has_more: bool = False


class _CreditsResponse(msgspec.Struct):
    data: dict[str, Any]


def parse_status_url(url: str) -> RemoteJob | None:
    if check_match := re.search(r"/monitor/([^/]+)/checks/([^/?#]+)", url):
        return RemoteJob(
            check_match[2], JobKind.MONITOR, ProgressUpdate(provider_data={"monitor_id": check_match[1]})
        )
    for kind, route in ROUTE_BY_JOB_KIND.items():
        if job_match := re.search(rf"{route.removeprefix('/v2')}/([^/?#]+)", url):
            return RemoteJob(job_match[1], kind)
    return None


async def start_job(api: ApiClient, request: CrawlRequest, webhook: WebhookTarget | None) -> RemoteJob:
    scrape_options = build_scrape_options(request)
    requests_fresh_pages = scrape_options.get("maxAge") == 0
    progress = ProgressUpdate(requests_fresh_pages=requests_fresh_pages)
    remaining_credits = None if request.is_batch else await fetch_remaining_credits(api)
    try:
        response = await _send_start_request(api, request, scrape_options, webhook)
    except ProviderError as error:
        # A self-hosted server without a cache may lack the key. Status 400 means that no job was created.
        if not (
            requests_fresh_pages
            and error.status_code == 400
            and _REJECTED_KEY_PATTERN.search(f"{error} {error.response_excerpt}")
        ):
            raise
        del scrape_options["maxAge"]
        response = await _send_start_request(api, request, scrape_options, webhook)
    if not request.is_batch:
        progress.start_url = request.urls[0]
        progress.page_limit, progress.is_page_limit_confirmed = await _get_applied_limit(
            api, response.id, request.page_limit, remaining_credits
        )
        return RemoteJob(response.id, JobKind.CRAWL, progress)
    rejected_urls = [
        PageFailure(coerce_str(url), "Firecrawl rejected the URL as invalid.", "INVALID_URL")
        for url in response.invalid_urls or ()
    ]
    progress.estimated_total = max(len(request.urls) - len(rejected_urls), 0)
    if rejected_urls:
        progress.warning = (
            f"Firecrawl ignored {pluralize(len(rejected_urls), 'invalid URL')}: {rejected_urls[0].url}"
        )
    return RemoteJob(response.id, JobKind.BATCH, progress, rejected_urls)


async def _send_start_request(
    api: ApiClient, request: CrawlRequest, scrape_options: dict[str, Any], webhook: WebhookTarget | None
) -> _StartResponse:
    body = build_job_options(request)
    if request.is_batch:
        body |= {"urls": request.urls} | scrape_options
    else:
        body |= {"url": request.urls[0], "limit": request.page_limit, "scrapeOptions": scrape_options}
        path_filters = {"includePaths": request.include_paths, "excludePaths": request.exclude_paths}
        body |= {key: patterns for key, patterns in path_filters.items() if patterns}
    if webhook:
        body["webhook"] = build_token_webhook(webhook, request.label)
    # The idempotency key makes the cloud service reject the request if a proxy repeats it.
    # A self-hosted server has no database for these keys, and older versions fail on the header.
    headers = {} if api.source.api_url else {"x-idempotency-key": str(uuid.uuid4())}
    route = ROUTE_BY_JOB_KIND[JobKind.BATCH if request.is_batch else JobKind.CRAWL]
    try:
        http_response = await api.send_request("POST", route, body, headers)
    except ProviderError as error:
        error.may_have_succeeded |= error.status_code == 409
        raise
    return api.parse_response(http_response.body, msgspec.json.Decoder(_StartResponse).decode)


async def _get_applied_limit(
    api: ApiClient, job_id: str, requested_limit: int, remaining_credits: int | None
) -> tuple[int, bool]:
    """Return the crawl's page limit, and whether it is confirmed.

    Unless the plan allows overage, Firecrawl silently lowers `limit` to `remaining_credits`, or rejects the
    crawl if that is 0. Only the list of active crawls shows the applied limit.
    """
    import asyncio  # Slow to import.

    if remaining_credits is not None and not 0 < remaining_credits < requested_limit:
        return requested_limit, True
    # The job is not stored yet, so a slow lookup must not delay that.
    with suppress(ProviderError, TimeoutError):
        async with asyncio.timeout(_LIMIT_LOOKUP_TIMEOUT_SECONDS):
            for job in await list_active_crawls(api):
                if job.job_id == job_id and job.progress.page_limit:
                    return min(job.progress.page_limit, requested_limit), True
    return remaining_credits or requested_limit, False


async def fetch_remaining_credits(api: ApiClient) -> int | None:
    """Return the credit balance, or None if it is unavailable, as on a self-hosted server."""
    try:
        _, response = await api.get_json(
            "/v2/team/credit-usage", msgspec.json.Decoder(_CreditsResponse).decode
        )
    except ProviderError:
        return None
    return coerce_count(response.data.get("remainingCredits"))


async def list_active_crawls(api: ApiClient) -> list[RemoteJob]:
    _, response = await api.get_json("/v2/crawl/active", msgspec.json.Decoder(_ActiveCrawlsResponse).decode)
    return [job_info.to_remote_job(JobKind.CRAWL) for job_info in response.crawls]


async def list_recent_jobs(api: ApiClient, kinds: Container[JobKind] = ROUTE_BY_JOB_KIND) -> list[RemoteJob]:
    """List the jobs of the last 24 hours. Only the cloud service has this route."""
    jobs = []
    try:
        for endpoint, kind in JOB_KIND_BY_NAME.items():
            if kind not in kinds:
                continue
            query = {"endpoint": endpoint, "limit": "100"}
            for _ in range(_MAX_ACTIVITY_PAGES):
                route = f"/v2/team/activity?{urlencode(query)}"
                _raw, response = await api.get_json(route, msgspec.json.Decoder(_ActivityResponse).decode)
                jobs += [job_info.to_remote_job(kind) for job_info in response.data]
                if not (response.has_more and response.cursor):
                    break
                query["cursor"] = response.cursor
    except ProviderError as error:
        if error.error_code is PollErrorCode.RATE_LIMIT:
            raise
    return jobs
