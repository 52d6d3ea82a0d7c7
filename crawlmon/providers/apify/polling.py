"""Polling of a run: its status, its dataset from the saved offset and, after its end, its request queue."""

from collections.abc import AsyncGenerator
from functools import partial
from http import HTTPStatus
from itertools import batched
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Raw

from crawlmon.model import (
    Crawl,
    FailureKind,
    JobKind,
    JobStatus,
    PageFailure,
    PageUpdate,
    ProgressUpdate,
    ProviderError,
)
from crawlmon.net.api_client import ApiClient
from crawlmon.providers.apify.documents import parse_item
from crawlmon.providers.apify.runs import (
    COST_CAP_KEY,
    abort_run,
    build_run_route,
    fetch_run_settings,
    parse_run,
)
from crawlmon.providers.base import PollResult
from crawlmon.providers.parsing import parse_rows
from crawlmon.providers.statuses import build_unfetched_failure
from crawlmon.utils.lenient_json import coerce_count, coerce_str

# An item has up to 9 million characters. Each poll starts with a limit that is safe for those, then adapts.
_INITIAL_ITEM_LIMIT = 10
_MAX_ITEM_LIMIT = 250
_TARGET_RESPONSE_BYTES = 10 << 20
_URLS_PER_RESPONSE = 1000
_MAX_MESSAGE_CHARACTERS = 500


class _QueuedRequest(msgspec.Struct, rename="camel"):
    url: str
    loaded_url: str | None = None
    retry_count: int | None = None
    error_messages: list[Any] | None = None
    handled_at: Any = None

    @property
    def error(self) -> str:
        """The first line of the last error, or "" if the request succeeded. An attempt adds one error."""
        if not self.error_messages or len(self.error_messages) <= (self.retry_count or 0):
            return ""
        first_line = coerce_str(self.error_messages[-1]).strip().partition("\n")[0]
        return first_line[:_MAX_MESSAGE_CHARACTERS] or "The request failed"


class _RequestList(msgspec.Struct, rename="camel"):
    items: list[_QueuedRequest]
    next_cursor: str | None = None


class _RequestListResponse(msgspec.Struct):
    data: _RequestList


class _ItemUrl(msgspec.Struct):
    url: Any = None


class RunPoll:
    """One poll of `crawl`. Its cursor has `offset`, the number of dataset items that have been read."""

    def __init__(self, api: ApiClient, crawl: Crawl) -> None:
        self._api = api
        self._crawl = crawl
        self._route = build_run_route(crawl.job_id)
        self._offset: int = crawl.poll_state.cursor.get("offset", 0)

    async def iter_results(self) -> AsyncGenerator[PollResult]:
        # The status is read first, so that the dataset of an ended run is complete.
        requested_cap_usd = self._crawl.provider_data.get(COST_CAP_KEY)
        _, (run, progress) = await self._api.get_json(self._route, partial(parse_run, requested_cap_usd))
        yield PollResult(updates=[progress])
        # `apify-client` documents the cap only for pay-per-event Actors, so Apify may not enforce it.
        if requested_cap_usd and run.status == "RUNNING" and run.get_reached_cost_cap(requested_cap_usd):
            await abort_run(self._api, self._crawl.job_id)
        settings = ProgressUpdate(kind=self._crawl.kind, page_limit=self._crawl.page_limit)
        if not self._crawl.scope and not self._offset:
            settings = await fetch_run_settings(self._api, self._crawl.job_id)
            yield PollResult(updates=[settings])
        async for poll_result in self._iter_items():
            yield poll_result
        if progress.status and progress.status is not JobStatus.RUNNING:
            failures, final_progress = await self._fetch_failures(progress.status, settings)
            for failure_batch in batched(failures, _URLS_PER_RESPONSE, strict=False):
                yield PollResult(updates=list(failure_batch))
            yield PollResult(updates=[final_progress], is_final=True)

    async def _iter_items(self) -> AsyncGenerator[PollResult]:
        limit = _INITIAL_ITEM_LIMIT
        while True:
            response = await self._api.send_request(
                "GET", f"{self._route}/dataset/items?offset={self._offset}&limit={limit}"
            )
            row_count, pages = self._api.parse_response(response.body, partial(_parse_items, self._offset))
            self._offset += row_count
            # The header can lag by 5 seconds, so only a short response proves where the dataset ends.
            item_count = coerce_count(response.headers.get("x-apify-pagination-total")) or 0
            is_last_response = not row_count or (row_count < limit and self._offset >= item_count)
            if is_last_response:
                item_count = max(item_count, self._offset)
            yield PollResult(
                response.body,
                [ProgressUpdate(reported_page_count=item_count), *pages],
                {"offset": min(self._offset, item_count)},
            )
            if is_last_response:
                return
            limit = max(1, min(_TARGET_RESPONSE_BYTES * row_count // len(response.body), _MAX_ITEM_LIMIT))

    async def _fetch_failures(
        self, status: JobStatus, settings: ProgressUpdate
    ) -> tuple[list[PageFailure], ProgressUpdate]:
        """Return the URLs of the request queue that have no item, and what the queue shows about the run."""
        requests = await self._fetch_requests()
        if not requests:
            warning = "Apify lists no requests for the run, so its failed URLs are unknown."
            return [], ProgressUpdate(warning=warning if self._offset else "")
        handled_requests = [request for request in requests if request.handled_at]
        pending_urls = [request.url for request in requests if not request.handled_at]
        failures = [PageFailure(request.url, request.error) for request in handled_requests if request.error]
        successful_requests = [request for request in handled_requests if not request.error]
        if len(successful_requests) != self._offset:
            item_urls = await self._fetch_item_urls()
            message = "The Actor stored no item, as for a duplicate of a canonical URL"
            failures += [
                PageFailure(request.url, message, "NOT_STORED", FailureKind.SKIPPED)
                for request in successful_requests
                if request.url not in item_urls and request.loaded_url not in item_urls
            ]
        progress = ProgressUpdate()
        if status is not JobStatus.COMPLETED:
            failures += [build_unfetched_failure(url, status) for url in pending_urls]
        elif pending_urls and settings.kind is not JobKind.BATCH:
            # The converse does not hold: the Actor may stop adding links when it nears the limit.
            progress.is_limit_reached = True
        return failures, progress

    async def _fetch_requests(self) -> list[_QueuedRequest]:
        requests: list[_QueuedRequest] = []
        query: dict[str, object] = {"limit": _URLS_PER_RESPONSE}
        seen_urls: set[str] = set()
        while True:
            try:
                raw, response = await self._api.get_json(
                    f"{self._route}/request-queue/requests?{urlencode(query)}",
                    msgspec.json.Decoder(_RequestListResponse).decode,
                )
            except ProviderError as error:
                if error.status_code != HTTPStatus.NOT_FOUND or requests:
                    raise
                return []
            requests += response.data.items
            if not (response.data.next_cursor and response.data.items):
                return requests
            if seen_urls >= (urls := {request.url for request in response.data.items}):
                raise self._api.build_parse_error("Pagination continues without new requests", raw)
            seen_urls |= urls
            query["cursor"] = response.data.next_cursor

    async def _fetch_item_urls(self) -> set[str]:
        urls: set[str] = set()
        for offset in range(0, self._offset, _URLS_PER_RESPONSE):
            _, items = await self._api.get_json(
                f"{self._route}/dataset/items?fields=url&offset={offset}&limit={_URLS_PER_RESPONSE}",
                msgspec.json.Decoder(list[_ItemUrl | None]).decode,
            )
            urls.update(coerce_str(item.url) for item in items if item)
        return urls


def _parse_items(offset: int, raw: bytes) -> tuple[int, list[PageUpdate]]:
    rows = msgspec.json.decode(raw, type=list[Raw])
    return len(rows), parse_rows(rows, raw, parse_item, require_valid_row=offset == 0)
