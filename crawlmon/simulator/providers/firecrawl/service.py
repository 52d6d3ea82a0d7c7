"""The Firecrawl simulator: job creation, the route table and the team routes."""

import time
from typing import Any

from crawlmon.simulator.http import Json, format_iso_timestamp
from crawlmon.simulator.job import SECONDS_PER_DAY, SimulatedJob
from crawlmon.simulator.providers.firecrawl.account import FirecrawlAccount, Profile, build_error_body
from crawlmon.simulator.providers.firecrawl.crawl_routes import CrawlRoutes
from crawlmon.simulator.providers.firecrawl.extract_agent import AgentJob, ExtractAgentRoutes, ExtractJob
from crawlmon.simulator.providers.firecrawl.jobs import FirecrawlCrawl, FirecrawlJob
from crawlmon.simulator.providers.firecrawl.monitors import MonitorCheck, MonitorRoutes
from crawlmon.simulator.providers.firecrawl.page_formats import SCREENSHOT_PATH
from crawlmon.simulator.routing import Handler, InvalidRequestError, Request, Response
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedWebhook

_JOB_TYPE_BY_KIND: dict[str, type[FirecrawlJob]] = {
    "extract": ExtractJob,
    "agent": AgentJob,
    "monitor": MonitorCheck,
}


class FirecrawlSimulator(Simulator):
    """`start_job` accepts `kind`: "crawl" (the default), "batch_scrape", "extract", "agent" or "monitor".

    Profiles:
        cloud: Retries deliveries after 1, 5 and 15 minutes, validates the API key and counts credits.
        self-hosted: One delivery attempt; no authentication, rate limit, credits or team routes. Response
            URLs point to `foreign_origin`. Pass `signing_secret=""` for the default, unsigned configuration.
        2025: Self-hosted as of August 2025: no signature, `webhookId`, failed-page events or status
            timestamps. Response URLs use https.

    With `allow_overage`, `plan_credits` neither lowers a limit nor rejects a job. A job that is started
    through the API gets the pages of `cached_site` as cache hits, unless it has `maxAge: 0`. With
    `supports_max_age=False`, that key is rejected.

    With `allow_local_webhooks=False`, jobs succeed but send no events. Agent events have no `webhookId`, as
    in the webhook guide; with `agent_webhook_ids=True` they have one, as in the OpenAPI specification.
    """

    key_prefix = "fc-"

    def __init__(
        self,
        profile: Profile = "cloud",
        *,
        plan_credits: int = 1_000_000,
        allow_overage: bool = False,
        cached_site: SimulatedSite | None = None,
        supports_max_age: bool = True,
        allow_local_webhooks: bool = True,
        agent_webhook_ids: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.account = FirecrawlAccount(
            profile=profile,
            plan_credits=plan_credits,
            allow_overage=allow_overage,
            cached_site=cached_site,
            supports_max_age=supports_max_age,
            allow_local_webhooks=allow_local_webhooks,
            agent_webhook_ids=agent_webhook_ids,
            jobs=self.jobs,
        )
        self.retry_policy = RetryPolicy((60, 300, 900) if profile == "cloud" else ())

    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, kind: str = "crawl", **options: Any
    ) -> SimulatedJob:
        if kind in ("crawl", "batch_scrape"):
            return FirecrawlCrawl(self._job_context, self.account, site, webhook, kind=kind, **options)
        return _JOB_TYPE_BY_KIND[kind](self._job_context, self.account, site, webhook, **options)

    def _get_routes(self) -> dict[str, Handler]:
        routes = CrawlRoutes(self, self.account).get_routes() | ExtractAgentRoutes(self).get_routes()
        routes["GET /v2/team/credit-usage"] = self._get_credit_usage
        if self.account.profile == "2025":
            return {route: handler for route, handler in routes.items() if "/agent" not in route}
        return (
            routes
            | MonitorRoutes(self, self.account).get_routes()
            | {"GET /v2/team/activity": self._list_activity}
        )

    def _build_error_body(self, message: str) -> Json:
        return build_error_body(message)

    def _build_validation_error(self, reason: str) -> Response:
        return self.build_error_response(
            400, "Bad Request", code="BAD_REQUEST", details=[{"message": reason}]
        )

    def _check_access(self, request: Request) -> None:
        if self.account.profile == "cloud" and not request.path.startswith(SCREENSHOT_PATH):
            super()._check_access(request)

    def _get_rate_limit_bucket(self, request: Request) -> str:
        return request.path if request.method == "POST" or "/team/" in request.path else "status"

    async def _get_credit_usage(self, request: Request) -> Response:
        self.account.require_cloud()
        if self.faults.credit_lookup_fails:
            return self.build_error_response(404, "Could not find credit usage information")
        usage = {"remainingCredits": self.account.remaining_credits, "planCredits": self.account.plan_credits}
        return Response(
            {"success": True, "data": usage | {"billingPeriodStart": None, "billingPeriodEnd": None}}
        )

    async def _list_activity(self, request: Request) -> Response:
        self.account.require_cloud()
        limit = min(request.parse_int_parameter("limit", 50, minimum=1), 100)
        jobs = [
            job
            for job in sorted(self.jobs.values(), key=lambda job: job.created_at, reverse=True)
            if job.kind != "monitor"
            and request.query.get("endpoint") in (None, job.kind)
            and job.created_at > time.time() - SECONDS_PER_DAY
        ]
        if cursor := request.query.get("cursor"):
            if cursor not in self.jobs:
                raise InvalidRequestError("Invalid cursor")
            jobs = [job for job in jobs if job.created_at < self.jobs[cursor].created_at]
        rows = [
            {
                "id": job.id,
                "endpoint": job.kind,
                "api_version": "v2",
                "created_at": format_iso_timestamp(job.created_at),
                "target": job.url,
            }
            for job in jobs[:limit]
        ]
        has_more = len(jobs) > limit
        return Response(
            {
                "success": True,
                "data": rows,
                "cursor": rows[-1]["id"] if has_more else None,
                "has_more": has_more,
            }
        )
