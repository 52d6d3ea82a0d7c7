"""Simulates the `/crawl` endpoint of Cloudflare Browser Run, from its documentation and its Python SDK."""

import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

import msgspec

from crawlmon.simulator.http import Json, omit_none
from crawlmon.simulator.job import SECONDS_PER_DAY, SimulatedJob
from crawlmon.simulator.routing import Handler, InvalidRequestError, Request, Response, WebUrl
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite, matches_any_glob
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedWebhook

_MAX_PAGE_LIMIT = 100_000
_RECORDS_PER_RESPONSE = 200  # Stands for the limit of 10 MB.
_BROWSER_KEYS = {"gotoOptions", "setExtraHTTPHeaders", "waitForSelector", "waitForTimeout"}

type _Row = tuple[str, Callable[[], object]]
"""A record's status, and a function that builds the record."""


class CloudflareCrawl(SimulatedJob):
    """Sends no webhooks. `failure_message` selects the job status if it is one, else that is "errored".

    Options:
        skipped_urls: URLs that a filter excluded. They are listed, and not counted in `total`.
        disallowed_urls: URLs that robots.txt disallows.
    """

    def __init__(
        self,
        *arguments: Any,
        skipped_urls: tuple[str, ...] = (),
        disallowed_urls: tuple[str, ...] = (),
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self.skipped_urls = skipped_urls
        self.disallowed_urls = disallowed_urls

    @property
    def expires_at(self) -> float:
        return (self.ended_at or time.time()) + 14 * SECONDS_PER_DAY

    @property
    def status_name(self) -> str:
        if self.status == "failed":
            return self.error if self.error and self.error.startswith("cancelled_due_to_") else "errored"
        return "cancelled_by_user" if self.status == "cancelled" else self.status

    def list_rows(self) -> list[_Row]:
        """Return the records, grouped by status. Their offsets therefore change while the job runs."""
        pending_status = "queued" if self.status in ("running", "failed") else "cancelled"
        records: list[Json] = [
            *({"url": page.url, "status": "errored", "outcome": "timeout"} for page in self.failures),
            *(
                {"url": page.url, "status": pending_status}
                for page in self.planned_pages[self.attempted_count :]
            ),
            *({"url": url, "status": "skipped"} for url in self.skipped_urls),
            *(
                {"url": url, "status": "disallowed", "outcome": "robots_disallowed"}
                for url in self.disallowed_urls
            ),
        ]
        rows: list[_Row] = [
            (self._get_record_status(index), partial(self.get_document, index))
            for index in self.result_indexes
        ]
        return rows + [(record["status"], record.copy) for record in records]

    def _get_record_status(self, page_index: int) -> str:
        return "errored" if self.planned_pages[page_index].status_code >= 400 else "completed"

    def _build_document(self, page_index: int) -> Json:
        page = self.planned_pages[page_index]
        status = self._get_record_status(page_index)
        contents = {
            "markdown": page.markdown,
            "html": f"<p>{page.markdown}</p>",
            "json": {"title": page.title},
        }
        formats = self.request_body.get("formats", ["html"]) if self.request_body else ["markdown"]
        return {
            "url": page.url,
            "status": status,
            "outcome": "success" if status == "completed" else "page_error",
            "metadata": {
                "status": page.status_code,
                "url": page.final_url,
                "title": page.title,
                **page.metadata,
            },
            **{name: contents[name] for name in (formats if status == "completed" else ["html"])},
            **page.extra_fields,
        }


class _LinkOptions(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    include_patterns: list[str] = []
    exclude_patterns: list[str] = []
    include_subdomains: bool = False
    include_external_links: bool = False


class _CrawlBody(msgspec.Struct, rename="camel"):
    url: WebUrl
    limit: Annotated[float, msgspec.Meta(ge=1, le=_MAX_PAGE_LIMIT)] = 10
    formats: list[Literal["html", "markdown", "json"]] = []
    render: bool = True
    source: Literal["all", "sitemaps", "links"] = "all"
    max_age: Annotated[float, msgspec.Meta(ge=0, le=604_800)] = SECONDS_PER_DAY
    options: _LinkOptions = msgspec.field(default_factory=_LinkOptions)


class CloudflareSimulator(Simulator):
    """`plan_page_limit` silently lowers `limit`. `cursor_type` is the JSON type of a response's cursor."""

    retry_policy = RetryPolicy()

    def __init__(
        self,
        *,
        plan_page_limit: int = _MAX_PAGE_LIMIT,
        cursor_type: Callable[[int], str | int] = str,
        **settings: Any,
    ) -> None:
        super().__init__(signing_secret="", **settings)
        self.account_id = secrets.token_hex(16)
        self.plan_page_limit = plan_page_limit
        self.cursor_type = cursor_type

    @property
    def source_options(self) -> Json:
        return {"account_id": self.account_id}

    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob:
        return CloudflareCrawl(self._job_context, site, None, **options)

    def _get_routes(self) -> dict[str, Handler]:
        route = "/client/v4/accounts/{}/browser-rendering/crawl"
        return {
            f"POST {route}": self._start_crawl,
            f"GET {route}/{{}}": self._get_crawl,
            f"DELETE {route}/{{}}": self._cancel_crawl,
        }

    def _build_error_body(self, message: str) -> Json:
        return {"success": False, "errors": [{"code": 1000, "message": message}], "result": None}

    def _build_rate_limit_response(self, delay_seconds: int) -> Response:
        return Response(
            self._build_error_body("Rate limit exceeded"), 429, {"Retry-After": str(delay_seconds)}
        )

    def _check_account(self, account_id: str) -> None:
        if account_id != self.account_id:
            raise self.build_error_response(403, "Authentication error")

    async def _start_crawl(self, request: Request, account_id: str) -> Response:
        self._check_account(account_id)
        body = request.parse_body(_CrawlBody)
        if not body.render and (browser_keys := _BROWSER_KEYS & request.parse_json().keys()):
            raise InvalidRequestError(f"Unrecognized keys with render=false: {sorted(browser_keys)}")
        pages, skipped_urls = [], []
        for page in self.site.select_crawl_pages(body.url, _MAX_PAGE_LIMIT):
            is_included = matches_any_glob(page.url, body.options.include_patterns or ["**"])
            if is_included and not matches_any_glob(page.url, body.options.exclude_patterns):
                pages.append(page)
            else:
                skipped_urls.append(page.url)
        site = replace(self.site, pages=pages[: min(int(body.limit), self.plan_page_limit)])
        job = await self.start_job_from_request(request, site, None, skipped_urls=tuple(skipped_urls))
        return Response({"success": True, "result": job.id})

    async def _get_crawl(self, request: Request, account_id: str, job_id: str) -> Response:
        self._check_account(account_id)
        job = self.require_job(job_id, CloudflareCrawl)
        rows = [
            build_record
            for status, build_record in job.list_rows()
            if request.query.get("status", status) == status
        ]
        start_offset = request.parse_int_parameter("cursor", 0)
        limit = min(request.parse_int_parameter("limit", _RECORDS_PER_RESPONSE, 1), _RECORDS_PER_RESPONSE)
        offsets = request.get_row_offsets(start_offset, limit, len(rows))
        records = [
            self.read_row(offset, lambda row_offset: rows[row_offset]())
            for offset in offsets
            if offset not in self.faults.unreadable_row_offsets
        ]
        request.document_count = len(records)
        next_offset = start_offset + len(offsets)
        has_more = next_offset < len(rows) or request.has_endless_paging
        result = {
            "id": job.id,
            "status": job.status_name,
            "browserSecondsUsed": job.attempted_count * 1.5,
            "total": len(job.planned_pages) + len(job.disallowed_urls),
            "finished": job.attempted_count + len(job.disallowed_urls),
            "skipped": len(job.skipped_urls),
            "robots": [],
            "records": records,
            **omit_none(cursor=self.cursor_type(next_offset) if has_more else None),
        }
        return Response({"success": True, "result": result})

    async def _cancel_crawl(self, request: Request, account_id: str, job_id: str) -> Response:
        self._check_account(account_id)
        self.require_job(job_id, CloudflareCrawl).set_final_status("cancelled")
        return Response({"success": True, "result": {"job_id": job_id, "message": "Crawl job cancelled"}})
