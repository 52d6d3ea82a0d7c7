"""Parsing of Apify's run object, which has one format in responses and webhooks, and of a run's input."""

import re
from http import HTTPStatus
from typing import Any

import msgspec

from crawlmon.model import JobKind, JobStatus, ProgressUpdate, ProviderError
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers.base import hash_scope
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_count, coerce_str, parse_timestamp

# Keys of `Crawl.provider_data`. Only a run that crawlmon started has a cost cap there.
COST_KEY = "cost_usd"
COST_CAP_KEY = "cost_cap_usd"

_ACTOR_ID = "aYG0l9s7dbB7j3gbS"
_DEFAULT_PAGE_LIMIT = 9_999_999
_LIMIT_KEYS = ("maxCrawlPages", "maxResults")
_CREDENTIAL_KEYS = ("initialCookies", "customHttpHeaders", "proxyConfiguration")
_FAILURE_COUNT_PATTERN = re.compile(r"\d succeeded, (\d+) failed")
_STATUS_BY_NAME = {
    "READY": JobStatus.RUNNING,
    "RUNNING": JobStatus.RUNNING,
    "TIMING-OUT": JobStatus.RUNNING,
    "ABORTING": JobStatus.RUNNING,
    "SUCCEEDED": JobStatus.COMPLETED,
    "FAILED": JobStatus.FAILED,
    "TIMED-OUT": JobStatus.FAILED,
    "ABORTED": JobStatus.CANCELLED,
}


class _RunOptions(msgspec.Struct, rename="camel"):
    max_total_charge_usd: float | None = None


class Run(msgspec.Struct, rename="camel"):
    id: str
    status: str
    act_id: str = _ACTOR_ID
    status_message: Any = None
    started_at: Any = None
    finished_at: Any = None
    usage_total_usd: float | None = None
    options: _RunOptions | None = None

    def get_reached_cost_cap(self, requested_cap_usd: float | None) -> float | None:
        """Return the cost cap if the run has reached it. A reported cap overrides `requested_cap_usd`."""
        cap_usd = (self.options and self.options.max_total_charge_usd) or requested_cap_usd
        return cap_usd if cap_usd and (self.usage_total_usd or 0) >= cap_usd else None

    def to_progress(self, requested_cap_usd: float | None = None) -> ProgressUpdate:
        """Raise ValueError if `status` is unknown, because a wrong default could end a crawl early."""
        if (status := _STATUS_BY_NAME.get(self.status)) is None:
            raise ValueError(f"unknown status {self.status!r}")
        progress = ProgressUpdate(
            status=status,
            started_at=parse_timestamp(self.started_at),
            ended_at=parse_timestamp(self.finished_at),
        )
        message = coerce_str(self.status_message)[:500]
        if self.status == "TIMED-OUT":
            progress.error = "The run exceeded its timeout."
        elif status is JobStatus.FAILED:
            progress.error = message or "The run failed."
        if status is not JobStatus.RUNNING and (failure_match := _FAILURE_COUNT_PATTERN.search(message)):
            progress.reported_failure_count = coerce_count(failure_match[1])
        if status is not JobStatus.RUNNING and self.usage_total_usd is not None:
            progress.provider_data = {COST_KEY: self.usage_total_usd}
        if self.act_id != _ACTOR_ID:
            progress.warning = "The run is not of apify/website-content-crawler, so its items may lack text."
        elif cap_usd := self.get_reached_cost_cap(requested_cap_usd):
            progress.warning = f"The run reached its cost cap of {cap_usd:g} USD."
        return progress


class _RunResponse(msgspec.Struct):
    data: Run


def build_run_route(run_id: str) -> str:
    return f"/v2/actor-runs/{quote_path_segment(run_id)}"


def parse_run_id(raw: bytes) -> str:
    return msgspec.json.decode(raw, type=_RunResponse).data.id


def parse_run(requested_cap_usd: float | None, raw: bytes) -> tuple[Run, ProgressUpdate]:
    run = msgspec.json.decode(raw, type=_RunResponse).data
    return run, run.to_progress(requested_cap_usd)


async def abort_run(api: ApiClient, run_id: str) -> None:
    await api.send_request("POST", f"{build_run_route(run_id)}/abort")


async def fetch_run_settings(api: ApiClient, run_id: str) -> ProgressUpdate:
    """Return the settings in the run's `INPUT` record, or none if that record is missing or invalid."""
    try:
        route = f"{build_run_route(run_id)}/key-value-store/records/INPUT"
        raw = (await api.send_request("GET", route)).body
    except ProviderError as error:
        if error.status_code != HTTPStatus.NOT_FOUND:
            raise
        return ProgressUpdate()
    try:
        return _parse_run_input(raw)
    except JSON_ERRORS:  # The pages do not depend on the record, and an excerpt could contain its cookies.
        return ProgressUpdate()


def _parse_run_input(raw: bytes) -> ProgressUpdate:
    """Return the kind, start URL, page limit and scope of a run that another client started."""
    actor_input = msgspec.json.decode(raw, type=dict[str, Any])
    start_urls = actor_input.get("startUrls")
    if not (start_urls and isinstance(start_urls, list) and isinstance(start_urls[0], dict)):
        return ProgressUpdate()
    settings = {key: value for key, value in actor_input.items() if key not in _LIMIT_KEYS + _CREDENTIAL_KEYS}
    # A signed-in crawl finds other pages.
    scope = hash_scope(settings, [bool(actor_input.get(key)) for key in _CREDENTIAL_KEYS])
    start_url = coerce_str(start_urls[0].get("url"))
    if actor_input.get("maxCrawlDepth") == 0 and not actor_input.get("useSitemaps"):
        return ProgressUpdate(kind=JobKind.BATCH, start_url=start_url, scope=scope)
    return ProgressUpdate(
        start_url=start_url,
        page_limit=min(coerce_count(actor_input.get(key)) or _DEFAULT_PAGE_LIMIT for key in _LIMIT_KEYS),
        scope=scope,
    )
