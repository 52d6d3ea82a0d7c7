"""Firecrawl's monitor checks and their status route."""

import difflib
import math
import uuid
from collections import Counter
from typing import Any
from urllib.parse import urlencode

from crawlmon.simulator.http import Json, format_iso_timestamp
from crawlmon.simulator.job import JobContext
from crawlmon.simulator.providers.firecrawl.account import FirecrawlAccount
from crawlmon.simulator.providers.firecrawl.jobs import FirecrawlJob
from crawlmon.simulator.routing import Handler, Request, Response
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedPage, SimulatedSite
from crawlmon.simulator.webhook_sender import SimulatedWebhook

_PAGE_STATUSES = ("same", "changed", "new", "removed", "error")
_EVENT_FIELDS = ("url", "status", "previousScrapeId", "currentScrapeId", "error")


class MonitorCheck(FirecrawlJob):
    """One check of a monitor. With the option `previous`, it is compared with that check of the same monitor.

    `results` has one row per page. Rows for removed pages are appended at the end and send no event.
    """

    kind = "monitor"

    def __init__(
        self,
        context: JobContext,
        account: FirecrawlAccount,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        previous: MonitorCheck | None = None,
        **options: Any,
    ) -> None:
        super().__init__(context, account, site, webhook, **options)
        self.monitor_id: str = previous.monitor_id if previous else str(uuid.uuid7())
        self.results: list[Json] = []
        self._previous_pages: dict[str, tuple[SimulatedPage, str]] = {}
        if previous:
            attempted_pages = enumerate(previous.planned_pages[: previous.attempted_count])
            self._previous_pages = {
                page.url: (page, previous.get_page_id(page_index))
                for page_index, page in attempted_pages
                if not page.error
            }

    @property
    def expires_at(self) -> float:
        return math.inf

    def build_check_body(self) -> Json:
        status_counts = Counter(row["status"] for row in self.results)
        status = "failed" if self.status == "cancelled" else self.status
        return {
            "id": self.id,
            "monitorId": self.monitor_id,
            "status": "partial" if status == "completed" and self.failures else status,
            "trigger": "scheduled",
            "scheduledFor": format_iso_timestamp(self.created_at),
            "startedAt": format_iso_timestamp(self.created_at),
            "finishedAt": self.ended_at and format_iso_timestamp(self.ended_at),
            "estimatedCredits": len(self.planned_pages),
            "actualCredits": len(self.pages),
            "summary": {"totalPages": len(self.results)}
            | {name: status_counts[name] for name in _PAGE_STATUSES},
            "targetResults": [],
            "notificationStatus": None,
            "error": self.error,
            "createdAt": format_iso_timestamp(self.created_at),
            "updatedAt": format_iso_timestamp(self.ended_at or self.get_current_time()),
        }

    def _is_subscribed(self, event_type: str) -> bool:
        # A monitor's `events` filter uses full event types, such as "monitor.page".
        events = self.webhook.events if self.webhook else ()
        return self._account.allow_local_webhooks and (not events or event_type in events)

    def _record_result(
        self, page: SimulatedPage, status: str, previous_scrape_id: str | None, scrape_id: str | None
    ) -> Json:
        row = {
            "id": str(uuid.uuid7()),
            "targetId": self.monitor_id,
            "url": page.url,
            "status": status,
            "previousScrapeId": previous_scrape_id,
            "currentScrapeId": scrape_id,
            "statusCode": page.status_code if scrape_id else None,
            "error": page.error,
            "metadata": {"title": page.title} if scrape_id else None,
            "judgment": None,
            "diff": None,
            "createdAt": format_iso_timestamp(self.get_current_time()),
        }
        self.results.append(row)
        return row

    async def _on_page(self, page_index: int) -> None:
        page = self.planned_pages[page_index]
        previous_page, previous_scrape_id = self._previous_pages.get(page.url, (None, None))
        if page.error:
            row = self._record_result(page, "error", previous_scrape_id, None)
        elif previous_page is None or previous_page.markdown == page.markdown:
            row = self._record_result(
                page, "same" if previous_page else "new", previous_scrape_id, self.get_page_id(page_index)
            )
        else:
            row = self._record_result(page, "changed", previous_scrape_id, self.get_page_id(page_index))
            row |= _build_change_fields(previous_page.markdown.splitlines(), page.markdown.splitlines())
        entry = {"monitorId": self.monitor_id, "checkId": self.id} | {
            name: row[name] for name in _EVENT_FIELDS
        }
        change_fields = {
            "isMeaningful": row["judgment"] and True,
            "judgment": row["judgment"],
            "diff": row["diff"],
        }
        await self._emit_event("page", entry | change_fields, error=page.error)

    async def _on_end(self) -> None:
        if self.status == "completed":
            urls = {page.url for page in self.planned_pages}
            for url, (page, scrape_id) in self._previous_pages.items():
                if url not in urls:
                    self._record_result(page, "removed", scrape_id, None)
        check = self.build_check_body()
        entry = {"monitorId": self.monitor_id, "checkId": self.id}
        entry |= {"status": check["status"], "summary": check["summary"]}
        await self._emit_event(
            "check.completed", entry, error=self.error, success=check["status"] == "completed"
        )


def _build_change_fields(previous_lines: list[str], current_lines: list[str]) -> Json:
    diff_lines = list(difflib.unified_diff(previous_lines, current_lines, "previous", "current", lineterm=""))
    removed_text, added_text = (
        "\n".join(line[1:] for line in diff_lines[2:] if line[0] == sign) for sign in "-+"
    )
    reason = "The page's text changed."
    changes = [{"type": "changed", "before": removed_text, "after": added_text, "reason": reason}]
    judgment = {"meaningful": True, "confidence": "high", "reason": reason, "meaningfulChanges": changes}
    return {"judgment": judgment, "diff": {"text": "\n".join(diff_lines)}}


class MonitorRoutes:
    def __init__(self, simulator: Simulator, account: FirecrawlAccount) -> None:
        self._simulator = simulator
        self._account = account

    def get_routes(self) -> dict[str, Handler]:
        return {"GET /v2/monitor/{}/checks/{}": self._get_check}

    async def _get_check(self, request: Request, monitor_id: str, check_id: str) -> Response:
        check = self._simulator.require_job(check_id, MonitorCheck)
        if check.monitor_id != monitor_id:
            return self._simulator.build_error_response(404, "Check not found")
        rows = [row for row in check.results if request.query.get("status") in (None, row["status"])]
        skip = request.parse_int_parameter("skip", 0)
        limit = request.parse_int_parameter("limit", 25, 1, 100)
        pages = [
            self._simulator.read_row(offset, rows.__getitem__)
            for offset in request.get_row_offsets(skip, limit, len(rows))
        ]
        request.document_count = len(pages)
        next_offset = skip + len(pages)
        pagination: Json = {}
        if next_offset < len(rows) or request.has_endless_paging:
            query = urlencode(request.query | {"skip": next_offset})
            pagination["next"] = f"{self._account.get_link_origin(self._simulator)}{request.path}?{query}"
        check_body = check.build_check_body() | {"pages": pages} | pagination
        return Response({"success": True, **pagination, "data": check_body})
