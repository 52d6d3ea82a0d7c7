"""Simulates runs of `apify/website-content-crawler`, from Apify's API reference and a recorded run."""

import base64
import gzip
import json
import secrets
import time
from dataclasses import replace
from typing import Any, Literal

import msgspec

from crawlmon.simulator.http import (
    JSON_HEADERS,
    Json,
    SignedRequest,
    encode_json,
    format_iso_timestamp,
    omit_none,
)
from crawlmon.simulator.job import SECONDS_PER_DAY, SimulatedJob
from crawlmon.simulator.routing import Handler, InvalidRequestError, Request, Response, WebUrl
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite, matches_any_glob
from crawlmon.simulator.webhook_sender import LOOPBACK_ONLY_MESSAGE, RetryPolicy, SimulatedWebhook

_ACTOR_ID = "aYG0l9s7dbB7j3gbS"
_USER_ID = "SimulatedUser0000"
_DEFAULT_LIMIT = 9_999_999
_MAX_RETRY_COUNT = 3
_USD_PER_PAGE = 0.001
_STATUS_NAMES = {"running": "RUNNING", "completed": "SUCCEEDED", "failed": "FAILED", "cancelled": "ABORTED"}


def build_apify_delivery(run: Json) -> SignedRequest:
    """Return the event for the final status of `run`. Apify signs nothing: the caller adds a token header."""
    body = {
        "userId": _USER_ID,
        "createdAt": run.get("finishedAt"),
        "eventType": "ACTOR.RUN." + run["status"].replace("-", "_"),
        "eventData": {"actorId": _ACTOR_ID, "actorRunId": run["id"]},
        "resource": run,
    }
    return JSON_HEADERS | {"X-Apify-Request-Origin": "WEBHOOK"}, encode_json(body)


class ApifyRun(SimulatedJob):
    """Options:
    unfetched_urls: URLs that stay pending in the request queue, as after the page limit.
    duplicate_urls: URLs that are handled without an item, as for a repeated canonical URL.
    max_charge_usd: The cost cap. The run is aborted when it reaches it.
    enforces_max_charge: If False, the run continues past the cap.
    is_timeout: With `failure_message`, end as TIMED-OUT instead of FAILED.
    """

    def __init__(
        self,
        *arguments: Any,
        unfetched_urls: tuple[str, ...] = (),
        duplicate_urls: tuple[str, ...] = (),
        max_charge_usd: float | None = None,
        enforces_max_charge: bool = True,
        is_timeout: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self.max_charge_usd = max_charge_usd
        self._enforces_max_charge = enforces_max_charge
        self._unfetched_urls = unfetched_urls
        self._duplicate_urls = duplicate_urls
        self._is_timeout = is_timeout

    @property
    def expires_at(self) -> float:
        return (self.ended_at or time.time()) + 7 * SECONDS_PER_DAY

    @property
    def _cost_usd(self) -> float:
        return round(self.attempted_count * _USD_PER_PAGE, 6)

    def build_run(self) -> Json:
        status_message = self.error
        if self.status == "completed":
            status_message = (
                f"Finished! Total {self.attempted_count} requests: "
                f"{len(self.pages)} succeeded, {len(self.failures)} failed."
            )
        is_timeout = self._is_timeout and self.status == "failed"
        run_options = {"build": "latest", "timeoutSecs": 360_000, "memoryMbytes": 8192, "diskMbytes": 16_384}
        return {
            "id": self.id,
            "actId": _ACTOR_ID,
            "userId": _USER_ID,
            "startedAt": format_iso_timestamp(self.created_at),
            "finishedAt": self.ended_at and format_iso_timestamp(self.ended_at),
            "status": "TIMED-OUT" if is_timeout else _STATUS_NAMES[self.status],
            "statusMessage": status_message,
            "meta": {"origin": "API"},
            "stats": {},
            "options": run_options | omit_none(maxTotalChargeUsd=self.max_charge_usd),
            "buildId": "SimulatedBuild000",
            "buildNumber": "0.3.67",
            "usageTotalUsd": self._cost_usd,
            "defaultKeyValueStoreId": f"store{self.id}",
            "defaultDatasetId": f"dataset{self.id}",
            "defaultRequestQueueId": f"queue{self.id}",
        }

    def list_requests(self) -> list[Json]:
        handled_fields = {"handledAt": format_iso_timestamp(self.created_at), "retryCount": 0}
        requests = []
        for index, page in enumerate(self.planned_pages):
            request: Json = {"url": page.url}
            if index < self.attempted_count and page.error:
                error_messages = [f"{page.error}\n    at Crawler.run"] * (_MAX_RETRY_COUNT + 1)
                request |= handled_fields | {"retryCount": _MAX_RETRY_COUNT, "errorMessages": error_messages}
            elif index < self.attempted_count:
                request |= handled_fields | {"loadedUrl": page.final_url, "errorMessages": []}
                if index % 2:  # These succeed on their first retry.
                    request |= {"retryCount": 1, "errorMessages": ["Proxy responded with 502"]}
            requests.append(request)
        requests += [{"url": url} | handled_fields for url in self._duplicate_urls]
        requests += [{"url": url} for url in self._unfetched_urls]
        return [
            request | {"id": f"request{index}", "uniqueKey": request["url"], "method": "GET"}
            for index, request in enumerate(requests)
        ]

    def _generate_id(self) -> str:
        return secrets.token_hex(9)[:17]

    def _build_document(self, page_index: int) -> Json:
        page = self.planned_pages[page_index]
        markdown = page.markdown
        return {
            "url": page.url,
            "crawl": {
                "loadedUrl": page.final_url,
                "loadedTime": format_iso_timestamp(self.created_at + page_index / 100),
                "referrerUrl": self.url,
                "depth": min(page_index, 1),
                "httpStatusCode": page.status_code,
            },
            "metadata": {
                "canonicalUrl": page.final_url,
                "title": page.title,
                "description": None,
                "languageCode": page.language,
                **page.metadata,
            },
            "screenshotUrl": None,
            "text": markdown.replace("# ", ""),
            "markdown": markdown if self.request_body.get("saveMarkdown", True) else None,
            **omit_none(html=f"<p>{markdown}</p>" if self.request_body.get("saveHtml") else None),
            **page.extra_fields,
        }

    async def _on_page(self, page_index: int) -> None:
        if self._enforces_max_charge and self.max_charge_usd and self._cost_usd >= self.max_charge_usd:
            self.set_final_status("cancelled")

    async def _on_end(self) -> None:
        signed_request = build_apify_delivery(self.build_run())
        await self._emit_delivery(json.loads(signed_request[1])["eventType"], lambda: signed_request)


class _StartUrl(msgspec.Struct):
    url: WebUrl


class _Glob(msgspec.Struct):
    glob: str


class _ActorInput(msgspec.Struct, rename="camel"):
    start_urls: list[_StartUrl]
    crawler_type: Literal[
        "playwright:firefox", "playwright:adaptive", "playwright:chrome", "cheerio", "jsdom"
    ] = "playwright:firefox"
    max_crawl_pages: int = _DEFAULT_LIMIT
    max_results: int = _DEFAULT_LIMIT
    max_crawl_depth: int = 20
    include_url_globs: list[_Glob] = []
    exclude_url_globs: list[_Glob] = []


class _AdHocWebhook(msgspec.Struct, rename="camel"):
    event_types: list[str]
    request_url: WebUrl
    headers_template: str = "{}"


class ApifySimulator(Simulator):
    """`faults.status_lag_pages` makes the dataset's item count lag, even after the run has ended.

    Without `has_request_queue`, the queue's route responds with 404. See `ApifyRun` for the job options.
    """

    key_prefix = "apify_api_"
    retry_policy = RetryPolicy([60 * 2**index for index in range(11)])

    def __init__(self, *, has_request_queue: bool = True, **settings: Any) -> None:
        super().__init__(signing_secret="", **settings)
        self.has_request_queue = has_request_queue

    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob:
        return ApifyRun(self._job_context, site, webhook, **options)

    def _get_routes(self) -> dict[str, Handler]:
        return {
            "POST /v2/actors/apify~website-content-crawler/runs": self._start_run,
            "GET /v2/actors/apify~website-content-crawler/runs": self._list_runs,
            "GET /v2/actor-runs/{}": self._get_run,
            "POST /v2/actor-runs/{}/abort": self._abort_run,
            "GET /v2/actor-runs/{}/dataset/items": self._list_items,
            "GET /v2/actor-runs/{}/request-queue/requests": self._list_requests,
            "GET /v2/actor-runs/{}/key-value-store/records/INPUT": self._get_input,
        }

    def _build_error_body(self, message: str) -> Json:
        return {
            "error": {"type": "record-not-found" if "not found" in message else "error", "message": message}
        }

    async def _start_run(self, request: Request) -> Response:
        if request.headers.get("content-encoding") == "gzip":
            request.body = gzip.decompress(request.body)
        actor_input = request.parse_body(_ActorInput)
        if not (urls := [start_url.url for start_url in actor_input.start_urls]):
            raise InvalidRequestError("Field input.startUrls must not be empty")
        if actor_input.max_crawl_depth == 0:
            pages = list(self.site.select_batch_pages(list(dict.fromkeys(urls))))
        else:
            include_globs = [entry.glob for entry in actor_input.include_url_globs] or ["**"]
            exclude_globs = [entry.glob for entry in actor_input.exclude_url_globs]
            pages = [
                page
                for page in self.site.select_crawl_pages(urls[0], _DEFAULT_LIMIT)
                if matches_any_glob(page.url, include_globs) and not matches_any_glob(page.url, exclude_globs)
            ]
        limit = min(actor_input.max_crawl_pages, actor_input.max_results)
        max_charge_text = request.query.get("maxTotalChargeUsd")
        job = await self.start_job_from_request(
            request,
            replace(self.site, pages=pages[:limit]),
            _parse_webhook(request.query.get("webhooks")),
            unfetched_urls=tuple(page.url for page in pages[limit:]),
            max_charge_usd=float(max_charge_text) if max_charge_text else None,
        )
        return Response({"data": self._require_run(job.id).build_run()}, 201)

    async def _list_runs(self, request: Request) -> Response:
        is_descending = request.query.get("desc") in ("1", "true")
        runs = sorted(
            map(self._require_run, self.jobs), key=lambda run: run.created_at, reverse=is_descending
        )
        offset = request.parse_int_parameter("offset", 0)
        limit = request.parse_int_parameter("limit", 1000, 1, 1000)
        items = [run.build_run() for run in runs[offset : offset + limit]]
        counts = {"total": len(runs), "offset": offset, "limit": limit, "count": len(items)}
        return Response({"data": counts | {"desc": is_descending, "items": items}})

    async def _get_run(self, request: Request, run_id: str) -> Response:
        return Response({"data": self._require_run(run_id).build_run()})

    async def _abort_run(self, request: Request, run_id: str) -> Response:
        self._require_run(run_id).set_final_status("cancelled")
        return await self._get_run(request, run_id)

    async def _get_input(self, request: Request, run_id: str) -> Response:
        run = self.require_job(run_id, ApifyRun)
        return Response(run.request_body or {"startUrls": [{"url": run.url}]})

    async def _list_items(self, request: Request, run_id: str) -> Response:
        run = self.require_job(run_id, ApifyRun)
        offset = request.parse_int_parameter("offset", 0)
        limit = request.parse_int_parameter("limit", 999_999_999_999, 1)
        offsets = request.get_row_offsets(offset, limit, len(run.result_indexes))
        items: list[Any] = [self.read_row(row_offset, run.get_result) for row_offset in offsets]
        if field_names := request.query.get("fields"):
            decoded_items = (json.loads(bytes(item)) for item in items)
            items = [item and {name: item[name] for name in field_names.split(",")} for item in decoded_items]
        else:
            request.document_count = len(items)
        pagination = {
            "Total": max(len(run.result_indexes) - self.faults.status_lag_pages, 0),
            "Offset": offset,
            "Count": len(items),
            "Limit": limit,
            "Desc": "false",
        }
        return Response(
            items, headers={f"X-Apify-Pagination-{name}": str(value) for name, value in pagination.items()}
        )

    async def _list_requests(self, request: Request, run_id: str) -> Response:
        requests = self.require_job(run_id, ApifyRun).list_requests()
        if not self.has_request_queue:
            raise self.build_error_response(404, "Request queue was not found")
        offset = request.parse_int_parameter("cursor", 0)
        limit = request.parse_int_parameter("limit", 1000, 1, 10_000)
        items = [requests[index] for index in request.get_row_offsets(offset, limit, len(requests))]
        has_more = offset + limit < len(requests) or request.has_endless_paging
        next_cursor = str(offset + limit) if has_more else None
        return Response({"data": {"items": items, "limit": limit, **omit_none(nextCursor=next_cursor)}})

    def _require_run(self, run_id: str) -> ApifyRun:
        """Unlike `require_job`, accepts an expired run: the run outlives its storages."""
        if not isinstance(run := self.jobs.get(run_id), ApifyRun):
            raise self.build_error_response(404, "Actor run was not found")
        return run


def _parse_webhook(encoded_webhooks: str | None) -> SimulatedWebhook | None:
    if not encoded_webhooks:
        return None
    try:
        (entry,) = msgspec.json.decode(base64.b64decode(encoded_webhooks), type=list[_AdHocWebhook])
        headers = msgspec.json.decode(entry.headers_template, type=dict[str, str])
    except ValueError as error:
        raise InvalidRequestError(f"webhooks must be a base64 array of one webhook: {error}") from error
    webhook = SimulatedWebhook(entry.request_url, headers=headers, events=entry.event_types)
    if not webhook.loopback_address:
        raise InvalidRequestError(LOOPBACK_ONLY_MESSAGE)
    return webhook
