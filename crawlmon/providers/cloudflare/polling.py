"""Polling of a Cloudflare crawl.

Nothing documents that the order of records is stable while a job runs. Completed records are therefore read
only as a preview until it ends, and all records are then listed from the start. The cursor has `preview` or
`final`: the API's cursor in the respective listing.
"""

from collections.abc import AsyncGenerator
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Raw

from crawlmon.model import Crawl, FailureKind, JobStatus, PageFailure, ProgressUpdate, ProviderError, Update
from crawlmon.net.api_client import ApiClient
from crawlmon.providers.base import PollResult
from crawlmon.providers.cloudflare.documents import parse_record
from crawlmon.providers.parsing import parse_rows
from crawlmon.providers.statuses import build_unfetched_failure
from crawlmon.utils.lenient_json import coerce_count, coerce_str

_PREVIEW_RECORD_LIMIT = 100
_FREE_PLAN_PAGE_LIMIT = 100
_STATUS_AND_ERROR_BY_NAME = {
    "running": (JobStatus.RUNNING, ""),
    "completed": (JobStatus.COMPLETED, ""),
    "errored": (JobStatus.FAILED, "Cloudflare reported an error for the job."),
    "cancelled_due_to_timeout": (JobStatus.FAILED, "The job exceeded Cloudflare's maximum run time."),
    "cancelled_due_to_limits": (JobStatus.FAILED, "The job reached a limit of the Cloudflare account."),
    "cancelled_by_user": (JobStatus.CANCELLED, ""),
}


class _Job(msgspec.Struct):
    status: str
    total: float
    records: list[Raw]
    skipped: Any = None
    cursor: Any = None  # A number in the documentation, and a string in the SDK.


class _JobResponse(msgspec.Struct):
    result: _Job


class _RecordUrl(msgspec.Struct):
    url: str


class _Listing(msgspec.Struct):
    """The content of one response."""

    progress: ProgressUpdate
    updates: list[Update]
    next_cursor: str  # Empty in the last response.
    url_count: int


async def poll_crawl(api: ApiClient, route: str, crawl: Crawl) -> AsyncGenerator[PollResult]:
    saved_cursor = crawl.poll_state.cursor
    is_preview = not crawl.has_ended
    cursor = saved_cursor.get("preview" if is_preview else "final", "")
    is_saved_cursor = bool(cursor)
    while True:
        query: dict[str, object] = {"cacheTTL": 0}
        if is_preview:
            query |= {"status": "completed", "limit": _PREVIEW_RECORD_LIMIT}
        if cursor:
            query["cursor"] = cursor
        try:
            raw, listing = await api.get_json(f"{route}?{urlencode(query)}", partial(_parse_listing, cursor))
        except ProviderError as error:
            if error.status_code != HTTPStatus.BAD_REQUEST or not is_saved_cursor:
                raise
            cursor, is_saved_cursor = "", False
            continue
        is_saved_cursor = False
        updates = [listing.progress, *listing.updates]
        is_running = listing.progress.status is JobStatus.RUNNING
        if is_preview == (not is_running):  # The job's state is not that of the listing: start the other one.
            yield PollResult(raw, updates, {})
            if is_running:
                return
            is_preview, cursor = False, ""
        elif listing.next_cursor:
            cursor = listing.next_cursor
            yield PollResult(raw, updates, {"preview" if is_preview else "final": cursor})
        elif is_preview:
            yield PollResult(raw, updates, {"preview": cursor}, will_refetch=True)
            return
        else:
            updates.append(_get_limit_progress(crawl, listing.progress))
            yield PollResult(raw, updates, {"final": cursor}, is_final=True, url_count=listing.url_count)
            return


def _parse_listing(cursor: str, raw: bytes) -> _Listing:
    job = msgspec.json.decode(raw, type=_JobResponse).result
    if job.status not in _STATUS_AND_ERROR_BY_NAME:
        raise ValueError(f"unknown status {job.status!r}")
    if (total := coerce_count(job.total)) is None:
        raise ValueError(f"`total` is {job.total}")
    status, error = _STATUS_AND_ERROR_BY_NAME[job.status]
    updates = parse_rows(job.records, raw, partial(_parse_row, status), require_valid_row=not cursor)
    next_cursor = coerce_str(job.cursor) or str(coerce_count(job.cursor) or "")
    return _Listing(
        ProgressUpdate(status=status, error=error, estimated_total=total),
        [update for update in updates if update],
        next_cursor if job.records and next_cursor != cursor else "",
        total + (coerce_count(job.skipped) or 0),
    )


def _parse_row(status: JobStatus, raw: Raw, start: int) -> Update | None:
    update = parse_record(raw, start)
    is_unfetched = update is None or (
        isinstance(update, PageFailure) and update.kind is FailureKind.CANCELLED
    )
    if is_unfetched and status is not JobStatus.RUNNING:
        return build_unfetched_failure(msgspec.json.decode(raw, type=_RecordUrl).url, status)
    return update


def _get_limit_progress(crawl: Crawl, progress: ProgressUpdate) -> ProgressUpdate:
    """Compare the limit with `total`, which excludes the skipped URLs that do not count toward the limit."""
    if crawl.page_limit is None or progress.status is not JobStatus.COMPLETED:
        return ProgressUpdate()
    total = progress.estimated_total or 0
    if total == _FREE_PLAN_PAGE_LIMIT < crawl.page_limit:
        # No response shows the plan, or the limit that was applied.
        return ProgressUpdate(page_limit=total, is_page_limit_confirmed=False, is_limit_reached=True)
    return ProgressUpdate(is_limit_reached=total >= crawl.page_limit)
