"""Polling of Firecrawl crawl, batch, extract and agent jobs."""

import time
from collections.abc import AsyncGenerator
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec
from msgspec import Raw

from crawlmon.model import (
    Crawl,
    JobKind,
    JobStatus,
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
from crawlmon.providers.firecrawl.documents import parse_failure, parse_listed_page
from crawlmon.providers.parsing import parse_rows
from crawlmon.providers.statuses import parse_status
from crawlmon.utils.lenient_json import coerce_count, coerce_str, parse_timestamp

ROUTE_BY_JOB_KIND = {
    JobKind.CRAWL: "/v2/crawl",
    JobKind.BATCH: "/v2/batch/scrape",
    JobKind.EXTRACT: "/v2/extract",
    JobKind.AGENT: "/v2/agent",
}
# The server loads every requested row before truncating its response to this size, so `page_size` targets it.
_TARGET_RESPONSE_BYTES = 10 << 20
_MAX_PAGE_SIZE = 1000
_OVERLAP_ROW_COUNT = 5  # Rows with the same completion time can be reordered at the end of the listing.
_MAX_MISSING_RANGES = 100
_ERROR_POLL_INTERVAL_SECONDS = 30.0
# In-flight scrapes finish after a cancellation, so the page count is final only after it has been stable for
# this long. A job is drained when its page count has reached its estimated total. A scrape times out after
# 300 s, so the rest of an undrained job's total consists of queue entries that never run.
_DRAINED_STABLE_SECONDS = 2.0
_UNDRAINED_STABLE_SECONDS = 900.0


class _StatusResponse(msgspec.Struct, rename="camel"):
    status: str
    error: Any = None
    credits_used: Any = None
    partial: Any = None

    def to_progress_update(self) -> ProgressUpdate:
        status = parse_status(self.status)
        return ProgressUpdate(
            status=status, error=coerce_str(self.error), credits_used=coerce_count(self.credits_used)
        )


class _PageListResponse(_StatusResponse, kw_only=True):
    completed: int
    data: list[Raw]
    total: Any = None
    next: str | None = None
    warning: Any = None
    created_at: Any = None
    completed_at: Any = None


class _ErrorsResponse(msgspec.Struct, rename="camel"):
    errors: list[dict[str, Any]]
    robots_blocked: list[Any] = []


class _Cursor(msgspec.Struct):
    """The poll position. The field names are persisted in `PollState.cursor`."""

    skip: int = 0
    page_size: int = 100
    reread_tail: bool = False
    missing_ranges: list[tuple[int, int]] = []  # Offset ranges in which the server omitted a row.
    errors_read_at: float = 0
    # A cancelled job's page count, and the timestamp at which it was first observed.
    stable_count_since: tuple[int, float] | None = None


def build_job_route(crawl: Crawl) -> str:
    return f"{ROUTE_BY_JOB_KIND[crawl.kind]}/{quote_path_segment(crawl.job_id)}"


def build_partial_result(start: int, end: int) -> list[Update]:
    return [
        ResultUpdate(ResultKind.PARTIAL, "", start, end),
        ProgressUpdate(provider_data={"has_result": True}),
    ]


async def poll_job_result(api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
    has_stopped_early = crawl.status in (JobStatus.FAILED, JobStatus.CANCELLED)
    result = PollResult(updates=[ProgressUpdate(reported_page_count=0)], is_final=True)
    # Only the status route is known to return the partial result of an agent run.
    if not (crawl.provider_data.get("has_result") or (has_stopped_early and crawl.kind is JobKind.EXTRACT)):
        try:
            result = await fetch_job_result(api, crawl.kind, crawl.job_id)
        except ProviderError as error:
            is_permanent = error.error_code in (PollErrorCode.MISSING_API_KEY, PollErrorCode.NOT_FOUND)
            if not (has_stopped_early and is_permanent):
                raise
    yield result


def poll_pages(api: ApiClient, crawl: Crawl) -> AsyncGenerator[PollResult]:
    return _PagePoller(api, crawl).iter_results()


async def fetch_job_result(api: ApiClient, kind: JobKind, job_id: str) -> PollResult:
    def parse_response(raw: bytes) -> tuple[ProgressUpdate, bool]:
        response = msgspec.json.decode(raw, type=_StatusResponse)
        return response.to_progress_update(), response.partial is not None

    route = f"{ROUTE_BY_JOB_KIND[kind]}/{quote_path_segment(job_id)}"
    raw, (progress, has_partial_result) = await api.get_json(route, parse_response)
    has_ended = progress.status is not JobStatus.RUNNING
    progress.kind = kind
    progress.reported_page_count = 0 if has_ended else None
    updates: list[Update] = [progress]
    if progress.status is JobStatus.COMPLETED:
        progress.provider_data = {"has_result": True}
        updates.append(ResultUpdate(ResultKind.ANSWER, "", 0, len(raw)))
    elif has_ended and has_partial_result:
        updates += build_partial_result(0, len(raw))
    return PollResult(raw, updates, is_final=has_ended)


class _PagePoller:
    """Runs one poll of a crawl or batch job.

    Request URLs are built from the client's `base_url`; only the `skip` offset is read from `next`.
    """

    def __init__(self, api: ApiClient, crawl: Crawl) -> None:
        self._api = api
        self._crawl = crawl
        self._route = build_job_route(crawl)
        self._cursor = msgspec.convert(crawl.poll_state.cursor, _Cursor)
        self._latest_progress = ProgressUpdate()

    async def iter_results(self) -> AsyncGenerator[PollResult]:
        cursor = self._cursor
        ranges_to_retry = []
        if self._crawl.has_ended and self._crawl.missing_count:
            ranges_to_retry = list(cursor.missing_ranges)
        saved_offset = cursor.skip
        start_offset = max(saved_offset - _OVERLAP_ROW_COUNT, 0) if cursor.reread_tail else saved_offset
        async for result in self._fetch_rows(start_offset):
            yield result
        cursor.reread_tail = cursor.skip > saved_offset and self._latest_progress.status is JobStatus.RUNNING
        for range_start, range_end in ranges_to_retry:
            async for result in self._fetch_rows(range_start, range_end):
                yield result
        if self._latest_progress.status is JobStatus.CANCELLED and (
            not self._is_count_stable() and self._is_drained()
        ):
            import asyncio  # Slow to import.

            await asyncio.sleep(_DRAINED_STABLE_SECONDS)
            async for result in self._fetch_rows(cursor.skip):
                yield result
        status = self._latest_progress.status
        is_final = status is not JobStatus.RUNNING and (
            status is not JobStatus.CANCELLED or self._is_count_stable()
        )
        is_error_poll_due = (
            status is not JobStatus.RUNNING
            or abs(time.time() - cursor.errors_read_at) > _ERROR_POLL_INTERVAL_SECONDS
        )
        failures = await self._fetch_failures() if is_error_poll_due else []
        yield PollResult(
            updates=failures,
            cursor=msgspec.to_builtins(cursor),
            is_final=is_final,
            has_missing_ranges=bool(cursor.missing_ranges),
        )

    async def _fetch_rows(self, offset: int, range_end: int | None = None) -> AsyncGenerator[PollResult]:
        """Fetch the rows from `offset` to `range_end`, or to the end of the listing if it is None."""
        cursor = self._cursor
        end_offset = range_end
        while True:
            limit = cursor.page_size if range_end is None else min(range_end - offset, cursor.page_size)
            raw, (response, next_offset, pages) = await self._api.get_json(
                f"{self._route}?skip={offset}&limit={limit}", partial(self._parse_page_list, offset=offset)
            )
            # A running job's listing keeps growing, so stop at the length in the first response.
            if end_offset is None or (
                range_end is None and self._latest_progress.status is not JobStatus.RUNNING
            ):
                end_offset = response.completed
            if response.data:
                rows_per_response = _TARGET_RESPONSE_BYTES * len(response.data) // len(raw)
                cursor.page_size = min(max(rows_per_response, _OVERLAP_ROW_COUNT + 1), _MAX_PAGE_SIZE)
            if next_offset > cursor.skip:
                cursor.skip = next_offset
                if next_offset - offset > len(pages) and len(cursor.missing_ranges) < _MAX_MISSING_RANGES:
                    cursor.missing_ranges.append((offset, next_offset))
            yield PollResult(raw, [self._latest_progress, *pages], msgspec.to_builtins(cursor))
            if not offset < next_offset < end_offset:
                return
            offset = next_offset

    def _parse_page_list(self, raw: bytes, offset: int) -> tuple[_PageListResponse, int, list[PageUpdate]]:
        response = msgspec.json.decode(raw, type=_PageListResponse)
        progress = response.to_progress_update()
        progress.reported_page_count = coerce_count(response.completed)
        progress.estimated_total = coerce_count(response.total)
        progress.warning = coerce_str(response.warning)
        progress.started_at = parse_timestamp(response.created_at)
        progress.ended_at = parse_timestamp(response.completed_at)
        # The server can report "completed" while a batch is being queued, or after URLs were appended.
        if progress.status is JobStatus.COMPLETED and (progress.estimated_total or 0) > response.completed:
            progress.status = JobStatus.RUNNING
        # A self-hosted server has no billing, so it never lowers a limit.
        if self._api.source.api_url and response.credits_used == -1:
            progress.is_page_limit_confirmed = True
        pages = parse_rows(response.data, raw, parse_listed_page, require_valid_row=offset == 0)
        self._latest_progress = progress
        # The server's offset also counts rows that it could not read, so take it from `next`.
        next_offset = coerce_count(coerce_str(parse_qs(urlsplit(response.next or "").query).get("skip")))
        listing_length = max(response.completed, offset + len(response.data))
        next_offset = listing_length if next_offset is None else min(next_offset, listing_length)
        return response, next_offset, pages

    def _is_drained(self) -> bool:
        progress = self._latest_progress
        return (progress.estimated_total or 0) <= (progress.reported_page_count or 0)

    def _is_count_stable(self) -> bool:
        page_count = self._latest_progress.reported_page_count or 0
        now = time.time()
        previous_count, observed_at = self._cursor.stable_count_since or (None, now)
        if previous_count != page_count or observed_at > now:  # The clock can be set back.
            observed_at = now
            self._cursor.stable_count_since = (page_count, now)
        required_seconds = _DRAINED_STABLE_SECONDS if self._is_drained() else _UNDRAINED_STABLE_SECONDS
        return now - observed_at >= required_seconds

    async def _fetch_failures(self) -> list[Update]:
        try:
            _, response = await self._api.get_json(
                f"{self._route}/errors", msgspec.json.Decoder(_ErrorsResponse).decode
            )
        except ProviderError as error:
            if error.error_code is not PollErrorCode.NOT_FOUND:
                raise
            # The status route has just returned this job, so only its error list is missing. That is normal
            # for a job that failed during setup. Otherwise, the warning keeps unlisted failures from being
            # reported as removed pages.
            self._cursor.errors_read_at = time.time()
            if self._latest_progress.status in (JobStatus.RUNNING, JobStatus.FAILED):
                return []
            warning = self._latest_progress.warning or "no error list (HTTP 404), so failed URLs are unknown"
            return [ProgressUpdate(warning=warning)]
        self._cursor.errors_read_at = time.time()
        failures: list[Update] = [
            parse_failure(
                coerce_str(entry.get("url")), coerce_str(entry.get("error")), coerce_str(entry.get("code"))
            )
            for entry in response.errors
        ]
        failures += [
            parse_failure(coerce_str(url), "Blocked by robots.txt", "ROBOTS_BLOCKED")
            for url in response.robots_blocked
        ]
        return failures
