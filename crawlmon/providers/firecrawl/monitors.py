"""Firecrawl monitor checks. Their pages have a change type and a diff instead of content."""

from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.model import (
    Crawl,
    JobStatus,
    PageFailure,
    PageUpdate,
    PollErrorCode,
    ProgressUpdate,
    ProviderError,
    ResultKind,
    ResultUpdate,
    Update,
)
from crawlmon.net.api_client import ApiClient, quote_path_segment
from crawlmon.providers.base import PollResult
from crawlmon.providers.parsing import compute_digest, parse_rows
from crawlmon.providers.statuses import STATUS_BY_NAME
from crawlmon.utils.lenient_json import coerce_count, coerce_id, coerce_str, find_span, parse_timestamp

_PAGES_PER_RESPONSE = 100
_CHECK_STATUS_BY_NAME = STATUS_BY_NAME | {
    "partial": JobStatus.COMPLETED,
    "skipped_overlap": JobStatus.CANCELLED,
    "skipped_no_credits": JobStatus.CANCELLED,
}
_WARNING_BY_STATUS_NAME = {
    "partial": "The check was only partly successful.",
    "skipped_overlap": "The check was skipped, because the previous check was still running.",
    "skipped_no_credits": "The check was skipped because of insufficient credits.",
}


class _MonitorPage(msgspec.Struct, rename="camel"):
    monitor_id: Any = None
    url: Any = None
    status: Any = None
    status_code: Any = None
    previous_scrape_id: Any = None
    current_scrape_id: Any = None
    error: Any = None


class _MonitorCheck(_MonitorPage):
    summary: Raw = Raw(b"{}")
    actual_credits: Any = None
    started_at: Any = None
    finished_at: Any = None
    pages: list[Raw] = []


class _CheckResponse(msgspec.Struct):
    data: _MonitorCheck
    next: str | None = None


def parse_monitor_page(raw: Raw, start: int) -> list[Update]:
    entry = msgspec.json.decode(raw, type=_MonitorPage)
    url = coerce_str(entry.url)
    if not url:
        raise msgspec.ValidationError("a monitor page has no URL")
    change_type = coerce_str(entry.status)
    if change_type == "error":
        return [_build_monitor_id_update(entry), PageFailure(url, coerce_str(entry.error))]
    page = PageUpdate(url, url, start, start + len(raw), change_type=change_type)
    # Two targets can share a URL. An event has neither the row's id nor its target's id.
    page.digest = compute_digest(change_type, entry.previous_scrape_id, entry.current_scrape_id)
    page.status_code = coerce_count(entry.status_code)
    return [_build_monitor_id_update(entry), page]


def parse_completed_check(raw: Raw, body: bytes) -> list[Update]:
    check = msgspec.json.decode(raw, type=_MonitorCheck)
    return _build_check_updates(
        check, _CHECK_STATUS_BY_NAME.get(coerce_str(check.status), JobStatus.COMPLETED), body
    )


async def poll_check(api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
    # Only a completed check's summary is reliable: an aborted check may leave it unpopulated.
    has_all_pages = crawl.status is JobStatus.COMPLETED and crawl.missing_count == 0
    has_all_failures = crawl.failed_url_count >= (crawl.provider_stats.reported_failure_count or 0)
    if has_all_pages and has_all_failures and not crawl.surplus_count:
        yield PollResult(is_final=True)  # The stored pages match the summary from the webhook.
        return
    if not (monitor_id := crawl.provider_data.get("monitor_id")):
        raise ProviderError(
            PollErrorCode.NOT_FOUND, "The check's monitor id is unknown. Attach the check by its status URL."
        )
    route = f"/v2/monitor/{quote_path_segment(monitor_id)}/checks/{quote_path_segment(crawl.job_id)}"
    offset = crawl.poll_state.cursor.get("skip", 0)
    while True:
        raw, (response, status, updates) = await api.get_json(
            f"{route}?skip={offset}&limit={_PAGES_PER_RESPONSE}", _parse_check_response
        )
        if status is JobStatus.RUNNING:
            # A running check's page order is not guaranteed, so do not save a cursor.
            yield PollResult(raw, updates, will_refetch=True)
            return
        offset += len(response.data.pages)
        is_last_response = not (response.next and response.data.pages)
        if is_last_response:
            # Reconciliation requires a reported count, which a check without a summary lacks.
            updates.append(ProgressUpdate(reported_page_count=0))
        yield PollResult(raw, updates, {"skip": offset}, is_final=is_last_response)
        if is_last_response:
            return


def _parse_check_response(raw: bytes) -> tuple[_CheckResponse, JobStatus, list[Update]]:
    response = msgspec.json.decode(raw, type=_CheckResponse)
    if not (status := _CHECK_STATUS_BY_NAME.get(coerce_str(response.data.status))):
        raise ValueError(f"unknown status {response.data.status!r}")
    page_updates = [
        update
        for updates in parse_rows(response.data.pages, raw, parse_monitor_page, require_valid_row=False)
        for update in updates
    ]
    return response, status, [*_build_check_updates(response.data, status, raw), *page_updates]


def _build_check_updates(check: _MonitorCheck, status: JobStatus, raw: bytes) -> list[Update]:
    progress = _build_monitor_id_update(check)
    progress.status = status
    progress.error = coerce_str(check.error)
    progress.warning = _WARNING_BY_STATUS_NAME.get(coerce_str(check.status), "")
    progress.credits_used = coerce_count(check.actual_credits)
    progress.started_at = parse_timestamp(check.started_at)
    progress.ended_at = parse_timestamp(check.finished_at)
    summary = msgspec.json.decode(check.summary, type=dict[str, Any] | None)
    if status is JobStatus.RUNNING or not summary:
        return [progress]
    progress.reported_failure_count = coerce_count(summary.get("error")) or 0
    progress.reported_page_count = max(
        (coerce_count(summary.get("totalPages")) or 0) - progress.reported_failure_count, 0
    )
    return [progress, ResultUpdate(ResultKind.SUMMARY, "", *find_span(check.summary, raw))]


def _build_monitor_id_update(entry: _MonitorPage) -> ProgressUpdate:
    monitor_id = coerce_id(entry.monitor_id)
    return ProgressUpdate(provider_data={"monitor_id": monitor_id} if monitor_id else None)
