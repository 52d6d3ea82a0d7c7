"""Firecrawl's routes for crawls and batch scrapes."""

import copy
import re
import time
from dataclasses import replace
from urllib.parse import urlencode

import msgspec

from crawlmon.simulator.http import Json, format_iso_timestamp, omit_none
from crawlmon.simulator.job import SECONDS_PER_DAY
from crawlmon.simulator.providers.firecrawl import page_formats, request_schemas
from crawlmon.simulator.providers.firecrawl.account import FirecrawlAccount
from crawlmon.simulator.providers.firecrawl.jobs import FirecrawlCrawl
from crawlmon.simulator.routing import Handler, InvalidRequestError, Request, Response, validate_patterns
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite

_MAX_RESPONSE_CHARACTERS = 10 * 2**20
_TEAM_ID = "00000000-0000-4000-8000-000000000001"


def _normalize_url(text: str) -> str | None:
    """Return `text` with a scheme, or None if Firecrawl's URL validation rejects it."""
    url = text if "://" in text else f"http://{text}"
    return url if re.fullmatch(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#].*)?", url, re.IGNORECASE) else None


def _count_utf16_units(document: msgspec.Raw) -> int:
    data = bytes(document)
    return len(data) if data.isascii() else len(data.decode().encode("utf-16-le")) // 2


class CrawlRoutes:
    def __init__(self, simulator: Simulator, account: FirecrawlAccount) -> None:
        self._simulator = simulator
        self._account = account

    def get_routes(self) -> dict[str, Handler]:
        job_route = "/v2/(?:crawl|batch/scrape)/{}"
        return {
            "POST /v2/crawl": self._start_crawl,
            "POST /v2/batch/scrape": self._start_batch,
            "GET /v2/crawl/active": self._list_active_crawls,
            f"GET {job_route}": self._get_status,
            f"GET {job_route}/errors": self._list_errors,
            f"DELETE {job_route}": self._cancel_job,
            f"GET {page_formats.SCREENSHOT_PATH}{{}}": page_formats.get_screenshot,
        }

    async def _start_crawl(self, request: Request) -> Response:
        body = request.parse_body(request_schemas.CrawlBody)
        if not (url := _normalize_url(body.url)):
            raise InvalidRequestError("url must be a valid URL")
        validate_patterns(*body.include_paths, *body.exclude_paths)
        limit = min(body.limit or 10_000, self._account.authorize_start(request))
        site = self._simulator.site.select_crawl_pages(
            url, limit, body.include_paths, body.exclude_paths, body.max_discovery_depth
        )
        job = await self._simulator.start_job_from_request(
            request,
            self._apply_scrape_options(site, body.scrape_options),
            request_schemas.build_webhook(body.webhook),
            formats=body.scrape_options.get_format_names(),
        )
        job.url = url
        self._simulator.require_job(job.id, FirecrawlCrawl).applied_limit = limit
        status_url = f"{self._account.get_link_origin(self._simulator)}/v2/crawl/{job.id}"
        return Response({"success": True, "id": job.id, "url": status_url})

    async def _start_batch(self, request: Request) -> Response:
        body = request.parse_body(request_schemas.BatchBody)
        urls = [url for text in body.urls if (url := _normalize_url(text))]
        invalid_urls = [text for text in body.urls if not _normalize_url(text)]
        if not urls or (invalid_urls and not body.ignore_invalid_urls):
            raise InvalidRequestError("urls must be valid URLs")
        self._account.authorize_start(request, required_credits=len(urls))
        site = self._apply_scrape_options(self._simulator.site.select_batch_pages(urls), body)
        if job_id := body.append_to_id:
            await self._simulator.require_job(job_id, FirecrawlCrawl).append_pages(
                site, emit_started=body.webhook is not None
            )
        else:
            webhook = request_schemas.build_webhook(body.webhook)
            job = await self._simulator.start_job_from_request(
                request, site, webhook, kind="batch_scrape", formats=body.get_format_names()
            )
            job_id = job.id
        status_url = f"{self._account.get_link_origin(self._simulator)}/v2/batch/scrape/{job_id}"
        return Response({"success": True, "id": job_id, "url": status_url, "invalidURLs": invalid_urls})

    def _apply_scrape_options(
        self, site: SimulatedSite, options: request_schemas.ScrapeOptions
    ) -> SimulatedSite:
        return page_formats.add_format_results(
            self._apply_cache(site, options), options, self._simulator.origin
        )

    def _apply_cache(self, site: SimulatedSite, options: request_schemas.ScrapeOptions) -> SimulatedSite:
        """Return `site` with the cached version of each page that `options` allows."""
        if options.max_age is not None and not self._account.supports_max_age:
            raise InvalidRequestError('Unrecognized key: "maxAge"')
        bypasses_cache = options.max_age == 0 and not self._simulator.faults.ignores_max_age
        if self._account.cached_site is None or bypasses_cache:
            return site
        cached_pages = {page.url: copy.copy(page) for page in self._account.cached_site}
        for page in cached_pages.values():
            page.metadata = {**page.metadata, "cacheState": "hit"}
        return replace(site, pages=[cached_pages.get(page.url, page) for page in site])

    def _require_readable_job(self, job_id: str) -> FirecrawlCrawl:
        if not re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", job_id, re.IGNORECASE):
            raise self._simulator.build_error_response(
                400, "Invalid job ID format. Job ID must be a valid UUID."
            )
        if (
            self._account.profile == "2025"
            and job_id in self._simulator.jobs
            and self._simulator.jobs[job_id].is_expired
        ):
            raise self._simulator.build_error_response(404, "Job expired")
        job = self._simulator.require_job(job_id, FirecrawlCrawl)
        job.read_count += 1
        if job.read_count <= self._simulator.faults.initial_not_found_count:
            raise self._simulator.build_error_response(404, "Job not found")
        return job

    async def _get_status(self, request: Request, job_id: str) -> Response:
        job = self._require_readable_job(job_id)
        try:
            skip = request.parse_int_parameter("skip", 0)
            limit = request.parse_int_parameter("limit", 100)
        except InvalidRequestError as error:  # The real route does not validate `skip` and `limit`.
            raise self._simulator.build_error_response(500, "An unexpected error occurred.") from error
        lag_pages = self._simulator.faults.status_lag_pages if job.status == "running" else 0
        completed_count = max(0, len(job.result_indexes) - lag_pages)
        documents, consumed_count = self._read_rows(
            job, request.get_row_offsets(skip, limit, completed_count)
        )
        request.document_count = len(documents)
        has_failed = job.status == "failed"
        is_legacy = self._account.profile == "2025"
        total = 0 if has_failed else job.estimated_total
        status = "scraping" if job.status == "running" else job.status
        if job.status == "running" and self._simulator.faults.premature_completion:
            status = "completed"
        has_more = (
            total > skip + consumed_count
            or request.has_endless_paging
            or (status != "completed" and not is_legacy)
        )
        query = urlencode(omit_none(skip=skip + consumed_count, limit=request.query.get("limit")))
        next_url = f"{self._account.get_link_origin(self._simulator)}{request.path}?{query}"
        body = omit_none(
            success=not has_failed,
            error=job.error,
            status=status,
            completed=completed_count,
            total=total,
            creditsUsed=completed_count if self._account.profile == "cloud" else -1,
            # Each request extends `expiresAt`, so it differs from `job.expires_at`.
            expiresAt=format_iso_timestamp(time.time() + SECONDS_PER_DAY),
            next=next_url if has_more and not has_failed else None,
            data=documents,
        )
        return Response(body if is_legacy else body | _build_recent_status_fields(job))

    def _read_rows(self, job: FirecrawlCrawl, offsets: list[int]) -> tuple[list[msgspec.Raw], int]:
        """Return the documents within `_MAX_RESPONSE_CHARACTERS`, and the number of `offsets` consumed."""
        documents: list[msgspec.Raw] = []
        character_count = 0
        for consumed_count, offset in enumerate(offsets):
            if offset not in self._simulator.faults.unreadable_row_offsets:
                document = self._simulator.read_row(offset, job.get_result)
                character_count += _count_utf16_units(document)
                if character_count > _MAX_RESPONSE_CHARACTERS and documents:
                    return documents, consumed_count
                documents.append(document)
        return documents, len(offsets)

    async def _list_errors(self, request: Request, job_id: str) -> Response:
        job = self._require_readable_job(job_id)
        return Response({"errors": job.errors, "robotsBlocked": job.robots_blocked})

    async def _cancel_job(self, request: Request, job_id: str) -> Response:
        job = self._simulator.jobs.get(job_id)
        if not isinstance(job, FirecrawlCrawl) or job.is_expired:
            return Response({"error": "Job not found"}, 404)
        if job.is_drained:
            return Response({"error": "Crawl is already completed"}, 409)
        job.set_final_status("cancelled")
        return Response({"status": "cancelled"})

    async def _list_active_crawls(self, request: Request) -> Response:
        crawls = [
            {
                "id": job.id,
                "teamId": _TEAM_ID,
                "url": job.url,
                "created_at": format_iso_timestamp(job.created_at),
                "options": {"scrapeOptions": {}}
                | {name: value for name, value in job.request_body.items() if name not in ("url", "webhook")}
                | {"limit": job.applied_limit},
            }
            for job in self._simulator.jobs.values()
            if isinstance(job, FirecrawlCrawl) and job.kind == "crawl" and job.status == "running"
        ]
        return Response({"success": True, "crawls": crawls})


def _build_recent_status_fields(job: FirecrawlCrawl) -> Json:
    """Return the status fields that the "2025" profile lacks."""
    warning = None
    if job.kind == "crawl" and job.status == "completed" and len(job.result_indexes) <= 1:
        warning = f"Only {len(job.result_indexes)} result(s) found."
    return omit_none(
        createdAt=format_iso_timestamp(job.created_at),
        completedAt=job.ended_at and format_iso_timestamp(job.ended_at),
        duration=round((job.ended_at or job.get_current_time()) - job.created_at, 3),
        warning=warning,
    )
