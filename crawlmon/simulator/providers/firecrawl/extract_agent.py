"""Firecrawl's extract and agent jobs, which read pages and produce one result."""

import time
from typing import Any

from crawlmon.simulator.http import Json, format_iso_timestamp, omit_none
from crawlmon.simulator.job import SECONDS_PER_DAY, JobContext
from crawlmon.simulator.providers.firecrawl.account import FirecrawlAccount
from crawlmon.simulator.providers.firecrawl.jobs import FirecrawlJob
from crawlmon.simulator.routing import Handler, Request, Response
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite
from crawlmon.simulator.webhook_sender import SimulatedWebhook

# The API has no cancelled status. Reporting a cancelled job as "failed" is an assumption.
_API_STATUS_BY_JOB_STATUS = {
    "running": "processing",
    "completed": "completed",
    "failed": "failed",
    "cancelled": "failed",
}


class _ResultJob(FirecrawlJob):
    """The option `result` sets the job's result. The default lists the URL and title of each page.

    The status route returns the option `partial_result` if the job failed or was cancelled.
    """

    def __init__(
        self,
        context: JobContext,
        account: FirecrawlAccount,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        result: Any = None,
        partial_result: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(context, account, site, webhook, **options)
        self._result = result
        self._partial_result = partial_result

    @property
    def result(self) -> Any:
        default_result = {"pages": [{"url": page.url, "title": page.title} for page in self.pages]}
        return default_result if self._result is None else self._result

    def build_status_body(self) -> Json:
        return omit_none(
            status=_API_STATUS_BY_JOB_STATUS[self.status],
            data=self.result if self.status == "completed" else None,
            partial=self._partial_result if self.status in ("failed", "cancelled") else None,
            error="The run was cancelled." if self.status == "cancelled" else self.error,
            expiresAt=format_iso_timestamp(min(self.expires_at, time.time() + SECONDS_PER_DAY)),
            creditsUsed=self.attempted_count,
        )

    async def _on_start(self) -> None:
        await self._emit_event("started")


class ExtractJob(_ResultJob):
    kind = "extract"

    async def _on_end(self) -> None:
        if self.status != "completed":
            await self._emit_event("failed", error=self.build_status_body()["error"])
            return
        event_data = {"success": True, "data": self.result, "extractId": self.id, "llmUsage": 0.002}
        sources = {"pages": [page.url for page in self.pages]}
        await self._emit_event(
            "completed", event_data | {"totalUrlsScraped": len(self.pages), "sources": sources}
        )


class AgentJob(_ResultJob):
    """Sends one `action` event per page of the site."""

    kind = "agent"

    async def _on_page(self, page_index: int) -> None:
        action = {
            "creditsUsed": self.attempted_count,
            "action": "scrape",
            "input": {"url": self.planned_pages[page_index].url},
        }
        await self._emit_event("action", action)

    async def _on_end(self) -> None:
        is_completed = self.status == "completed"
        event_data = omit_none(creditsUsed=self.attempted_count, data=self.result if is_completed else None)
        await self._emit_event(self.status, event_data, error=self.error, success=is_completed)


class ExtractAgentRoutes:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator

    def get_routes(self) -> dict[str, Handler]:
        return {
            "GET /v2/extract/{}": self._get_extract_status,
            "GET /v2/agent/{}": self._get_agent_status,
            "DELETE /v2/agent/{}": self._cancel_agent,
        }

    async def _get_extract_status(self, request: Request, job_id: str) -> Response:
        status_body = self._simulator.require_job(job_id, ExtractJob).build_status_body()
        body = {"success": status_body["status"] != "failed", "data": []} | status_body
        return Response(body, headers={"Deprecation": "true"})

    async def _get_agent_status(self, request: Request, job_id: str) -> Response:
        job = self._simulator.require_job(job_id, AgentJob)
        return Response({"success": True, "model": "spark-2"} | job.build_status_body())

    async def _cancel_agent(self, request: Request, job_id: str) -> Response:
        job = self._simulator.require_job(job_id, AgentJob)
        if job.status != "running":
            return self._simulator.build_error_response(409, "Agent already finished")
        job.set_final_status("cancelled")
        return Response({"success": True})
