"""The Apify provider. A job is a run of the Actor `apify/website-content-crawler`."""

import base64
import json
import math
import re
import time
from collections.abc import AsyncGenerator, Mapping
from typing import Any
from urllib.parse import urlencode

import msgspec

from crawlmon.model import (
    Crawl,
    CrawlmonError,
    CrawlRequest,
    Delivery,
    JobKind,
    ProgressUpdate,
    RemoteJob,
    SecretKind,
    Secrets,
    WebhookEvent,
    WebhookTarget,
)
from crawlmon.net.api_client import ApiClient
from crawlmon.providers import signatures, url_globs
from crawlmon.providers.apify import options, runs
from crawlmon.providers.apify.polling import RunPoll
from crawlmon.providers.base import DiscoveryResult, HttpProvider, PollResult, SecretField
from crawlmon.providers.capabilities import (
    SupportsCancel,
    SupportsDiscovery,
    SupportsPageWait,
    SupportsStart,
    SupportsWebhooks,
)
from crawlmon.utils.formatting import SECONDS_PER_DAY, pluralize
from crawlmon.utils.lenient_json import parse_timestamp

_RUNS_ROUTE = "/v2/actors/apify~website-content-crawler/runs"
_RETENTION_SECONDS = 7 * SECONDS_PER_DAY  # The shortest documented retention. It depends on the plan.
_MAX_DISCOVERED_RUNS = 100
# A run whose start response was lost is identified by its start URL, which takes one request per run.
_MAX_IDENTIFIED_RUNS = 10
_MAX_IDENTIFIED_AGE_SECONDS = 600
_EVENT_TYPE_PREFIX = "ACTOR.RUN."
_TERMINAL_EVENT_TYPES = [
    _EVENT_TYPE_PREFIX + name for name in ("SUCCEEDED", "FAILED", "ABORTED", "TIMED_OUT")
]


class _Envelope(msgspec.Struct, rename="camel"):
    event_type: str
    resource: msgspec.Raw = msgspec.Raw(b"null")


class _RunList(msgspec.Struct):
    items: list[runs.Run]


class _RunListResponse(msgspec.Struct):
    data: _RunList


class ApifyProvider(
    HttpProvider,
    SupportsPageWait,
    SupportsWebhooks,
    SupportsStart[ApiClient],
    SupportsCancel[ApiClient],
    SupportsDiscovery[ApiClient],
):
    name = "apify"
    title = "Apify"
    default_api_url = "https://api.apify.com"
    api_url_hint = "Only for a proxy in front of Apify's API."
    secret_fields = (
        SecretField(SecretKind.API_KEY, "API token", "In Apify Console, under Settings, API & Integrations."),
        SecretField(
            SecretKind.HOOK_TOKEN,
            "Webhook token",
            "Authenticates deliveries, which Apify does not sign. Runs send it in X-Hook-Token.",
            is_generated=True,
        ),
    )
    webhook_hint = (
        "Runs that crawlmon starts use this URL automatically. In your own code, pass the webhooks array."
    )
    startable_kinds = cancellable_kinds = frozenset({JobKind.CRAWL, JobKind.BATCH})
    supports_path_filters = True
    path_pattern_help = url_globs.GLOB_HELP
    path_pattern_examples = url_globs.GLOB_EXAMPLES
    formats = ("markdown", "html")
    crawl_options_type = options.ApifyOptions

    def verify_delivery(self, delivery: Delivery, secrets: Secrets) -> None:
        signatures.verify_token(delivery, secrets.hook_token)

    def sign_payload(self, body: bytes, secret: str, now: float) -> tuple[dict[str, str], bytes]:
        return {signatures.TOKEN_HEADER: secret}, body

    def parse_delivery(self, body: bytes, headers: Mapping[str, str]) -> WebhookEvent:
        envelope = msgspec.json.decode(body, type=_Envelope)
        if not envelope.event_type.startswith(_EVENT_TYPE_PREFIX):
            return WebhookEvent(envelope.event_type)
        run = msgspec.json.decode(envelope.resource, type=runs.Run)
        # A resurrected run can send an event type again, with another end time.
        key = f"{run.id} {parse_timestamp(run.finished_at)}"
        return WebhookEvent(envelope.event_type, key, run.id, updates=[run.to_progress()])

    def build_webhook_options(self, webhook: WebhookTarget) -> dict[str, Any]:
        entry = {
            "eventTypes": _TERMINAL_EVENT_TYPES,
            "requestUrl": webhook.url,
            "headersTemplate": json.dumps({signatures.TOKEN_HEADER: webhook.token}),
        }
        return {"webhooks": [entry]}

    def poll_job(self, api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
        return RunPoll(api, crawl).iter_results()

    def get_expiry_time(self, crawl: Crawl) -> float | None:
        return crawl.ended_at + _RETENTION_SECONDS if crawl.ended_at else None

    def parse_job_reference(self, reference: str) -> RemoteJob:
        if run_match := re.search(r"/(?:actor-)?runs/([^/?#]+)", reference):
            return RemoteJob(run_match[1])
        return super().parse_job_reference(reference)

    async def check_connection(self, api: ApiClient) -> str:
        running_count = sum(not run.finished_at for run in await _list_runs(api))
        return f"Connected: {pluralize(running_count, 'crawl')} running."

    async def discover_jobs(self, api: ApiClient) -> DiscoveryResult:
        now = time.time()
        jobs: list[RemoteJob] = []
        for run in await _list_runs(api):
            if now - (parse_timestamp(run.finished_at) or now) >= _RETENTION_SECONDS:
                continue
            started_at = parse_timestamp(run.started_at)
            settings = ProgressUpdate()
            if len(jobs) < _MAX_IDENTIFIED_RUNS and now - (started_at or 0) < _MAX_IDENTIFIED_AGE_SECONDS:
                settings = await runs.fetch_run_settings(api, run.id)
            progress = ProgressUpdate(start_url=settings.start_url, started_at=started_at)
            jobs.append(RemoteJob(run.id, settings.kind or JobKind.CRAWL, progress))
        return DiscoveryResult(jobs)

    def validate_path_pattern(self, pattern: str) -> None:
        url_globs.validate_glob(pattern)

    def convert_pattern_to_regex(self, pattern: str) -> str:
        return url_globs.convert_glob_to_regex(pattern)

    def build_wait_options(self, request: CrawlRequest, wait_seconds: float) -> dict[str, Any]:
        # The other crawler types may fetch a page without a browser, and then do not wait.
        is_chrome = request.provider_options.get("crawlerType") == "playwright:chrome"
        return {
            "dynamicContentWaitSecs": math.ceil(wait_seconds),
            "crawlerType": "playwright:chrome" if is_chrome else "playwright:firefox",
        }

    def deduct_job_cost(self, request: CrawlRequest, crawl: Crawl) -> CrawlRequest:
        if not (cap_usd := request.provider_options.get(options.COST_CAP_OPTION)):
            return request
        if (cost_usd := crawl.provider_data.get(runs.COST_KEY)) is None:
            raise CrawlmonError(f"the run's cost is unknown, and its cost cap is {cap_usd:g} USD.")
        if (remaining_usd := round(cap_usd - cost_usd, 4)) <= 0:
            raise CrawlmonError(f"the cost cap of {cap_usd:g} USD is spent.")
        provider_options = request.provider_options | {options.COST_CAP_OPTION: remaining_usd}
        return msgspec.structs.replace(request, provider_options=provider_options)

    async def start_job(
        self, api: ApiClient, request: CrawlRequest, webhook: WebhookTarget | None
    ) -> RemoteJob:
        actor_input, query = options.build_run_parameters(request)
        if webhook and webhook.token:
            webhooks_json = json.dumps(self.build_webhook_options(webhook)["webhooks"])
            query["webhooks"] = base64.b64encode(webhooks_json.encode())
        response = await api.send_request("POST", f"{_RUNS_ROUTE}?{urlencode(query)}", actor_input)
        run_id = api.parse_response(response.body, runs.parse_run_id)
        progress = ProgressUpdate()
        if cap_usd := query.get(options.COST_CAP_OPTION):
            progress.provider_data = {runs.COST_CAP_KEY: cap_usd}
        if request.is_batch:
            progress.estimated_total = len(request.urls)
            return RemoteJob(run_id, JobKind.BATCH, progress)
        progress.start_url, progress.page_limit = request.urls[0], request.page_limit
        return RemoteJob(run_id, JobKind.CRAWL, progress)

    async def cancel_job(self, api: ApiClient, crawl: Crawl) -> None:
        await runs.abort_run(api, crawl.job_id)


async def _list_runs(api: ApiClient) -> list[runs.Run]:
    """List the account's latest runs of the Actor, newest first."""
    _, response = await api.get_json(
        f"{_RUNS_ROUTE}?desc=1&limit={_MAX_DISCOVERED_RUNS}", msgspec.json.Decoder(_RunListResponse).decode
    )
    return response.data.items
