"""The Cloudflare provider: the `/crawl` endpoint of Browser Run. It has no webhooks and no list of jobs."""

import uuid
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Annotated

import msgspec

from crawlmon.model import (
    Crawl,
    CrawlRequest,
    JobKind,
    ProgressUpdate,
    ProviderError,
    RemoteJob,
    SecretKind,
    WebhookTarget,
    parse_options,
)
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers import url_globs
from crawlmon.providers.base import HttpProvider, PollResult, SecretField
from crawlmon.providers.capabilities import SupportsCancel, SupportsStart
from crawlmon.providers.cloudflare import options
from crawlmon.providers.cloudflare.polling import poll_crawl
from crawlmon.utils.formatting import SECONDS_PER_DAY

_RETENTION_SECONDS = 14 * SECONDS_PER_DAY


class _StartResponse(msgspec.Struct):
    result: Annotated[str, msgspec.Meta(min_length=1)]


class CloudflareProvider(HttpProvider, SupportsStart[ApiClient], SupportsCancel[ApiClient]):
    name = "cloudflare"
    title = "Cloudflare"
    default_api_url = "https://api.cloudflare.com"
    api_url_hint = "Only for a proxy in front of Cloudflare's API."
    secret_fields = (
        SecretField(SecretKind.API_KEY, "API token", "An API token with write permission for Browser Run."),
    )
    source_options_type = options.CloudflareSourceOptions
    startable_kinds = cancellable_kinds = frozenset({JobKind.CRAWL})
    supports_path_filters = True
    path_pattern_help = url_globs.GLOB_HELP
    path_pattern_examples = url_globs.GLOB_EXAMPLES
    formats = ("markdown", "html", "json")
    max_page_limit = options.MAX_PAGE_LIMIT
    crawl_options_type = options.CloudflareOptions

    def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        return poll_crawl(api, _build_job_route(api, crawl.job_id), crawl)

    def get_expiry_time(self, crawl: Crawl) -> float | None:
        # No response has the end time, so `ended_at` can be later than the job's actual end.
        return crawl.ended_at + _RETENTION_SECONDS if crawl.ended_at else None

    def normalize_api_url(self, user_input: str) -> str:
        return super().normalize_api_url(user_input.partition("/client/v4")[0])

    async def check_connection(self, api: ApiClient) -> str:
        try:
            await api.send_request("GET", f"{_build_job_route(api, str(uuid.uuid4()))}?limit=1")
        except ProviderError as error:
            if error.status_code != HTTPStatus.NOT_FOUND or error.is_route_missing:
                raise
        return "The server responded, and rejected neither the token nor the account ID."

    def validate_path_pattern(self, pattern: str) -> None:
        url_globs.validate_glob(pattern)

    def convert_pattern_to_regex(self, pattern: str) -> str:
        return url_globs.convert_glob_to_regex(pattern)

    def validate_request(self, request: CrawlRequest) -> None:
        options.validate_request(request)

    async def start_job(
        self, api: ApiClient, request: CrawlRequest, webhook: WebhookTarget | None
    ) -> RemoteJob:
        body = options.build_crawl_body(request)
        response = await api.send_request("POST", f"{_build_crawl_route(api)}?cacheTTL=0", body)
        job_id = api.parse_response(response.body, msgspec.json.Decoder(_StartResponse).decode).result
        progress = ProgressUpdate(
            start_url=request.urls[0], page_limit=request.page_limit, requests_fresh_pages=not body["maxAge"]
        )
        return RemoteJob(job_id, progress=progress)

    async def cancel_job(self, api: ApiClient, crawl: Crawl) -> None:
        await api.send_request("DELETE", _build_job_route(api, crawl.job_id))


def _build_crawl_route(api: ApiClient) -> str:
    account_id = parse_options(options.CloudflareSourceOptions, api.source.options).account_id
    return f"/client/v4/accounts/{account_id}/browser-rendering/crawl"


def _build_job_route(api: ApiClient, job_id: str) -> str:
    return f"{_build_crawl_route(api)}/{quote_path_segment(job_id)}"
