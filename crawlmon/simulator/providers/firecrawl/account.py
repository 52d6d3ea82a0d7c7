"""The state that Firecrawl's jobs and routes share: profile, credits and idempotency keys."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from crawlmon.simulator.http import Json
from crawlmon.simulator.job import SimulatedJob
from crawlmon.simulator.routing import Request, Response
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedSite

type Profile = Literal["cloud", "self-hosted", "2025"]


def build_error_body(message: str) -> Json:
    return {"success": False, "error": message}


@dataclass(kw_only=True)
class FirecrawlAccount:
    """`FirecrawlSimulator` documents the settings. Each page in `jobs` costs one of `plan_credits`."""

    profile: Profile
    plan_credits: int
    allow_overage: bool
    cached_site: SimulatedSite | None
    supports_max_age: bool
    allow_local_webhooks: bool
    agent_webhook_ids: bool
    jobs: Mapping[str, SimulatedJob]
    _idempotency_keys: set[str] = field(default_factory=set, init=False)

    @property
    def remaining_credits(self) -> int:
        return max(0, self.plan_credits - sum(len(job.pages) for job in list(self.jobs.values())))

    def get_link_origin(self, simulator: Simulator) -> str:
        """Return the origin of the URLs in the responses of `simulator`. It is valid only for "cloud"."""
        if self.profile == "self-hosted":
            return simulator.foreign_origin
        if self.profile == "2025":
            return simulator.origin.replace("http:", "https:")
        return simulator.origin

    def authorize_start(self, request: Request, required_credits: int = 1) -> int:
        """Return the maximum page count of the job that `request` starts.

        Raises a 409 response for a reused idempotency key, and a 402 response if `remaining_credits` is less
        than `required_credits`.
        """
        if idempotency_key := request.headers.get("x-idempotency-key"):
            if self.profile == "2025":  # This version queries the cloud database even when self-hosted.
                self.require_cloud()
            if idempotency_key in self._idempotency_keys:
                raise Response(build_error_body("Idempotency key already used"), 409)
            self._idempotency_keys.add(idempotency_key)
        if self.profile != "cloud" or self.allow_overage:
            return sys.maxsize
        if self.remaining_credits < required_credits:
            raise Response(build_error_body("Insufficient credits to perform this request."), 402)
        return self.remaining_credits

    def require_cloud(self) -> None:
        """Raise a 500 response unless `profile` is "cloud". The real server's status code is assumed."""
        if self.profile != "cloud":
            raise Response(build_error_body("An unexpected error occurred."), 500)
