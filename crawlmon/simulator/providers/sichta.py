"""Simulates Sichta's documented webhook. Hex digests and the 403 for an expired URL are assumptions."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from crawlmon.simulator import bundles
from crawlmon.simulator.http import (
    JSON_HEADERS,
    SignedRequest,
    build_timestamped_signature,
    encode_json,
    format_iso_timestamp,
)
from crawlmon.simulator.job import SECONDS_PER_DAY, JobContext, SimulatedJob
from crawlmon.simulator.routing import Handler, Request, Response
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedPage, SimulatedSite
from crawlmon.simulator.webhook_sender import RetryPolicy, SimulatedWebhook

_EVENT_TYPE = "artifact_set.created"


def build_sichta_delivery(
    secret: str,
    hostname: str,
    sequence_number: int,
    files: Mapping[str, bytes],
    download_url: str,
    *,
    created_at: float | None = None,
    now: float | None = None,
) -> SignedRequest:
    """Return the signed `artifact_set.created` event that lists `files`."""
    now = time.time() if now is None else now
    manifest = [
        {"path": path, "sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
        for path, content in files.items()
    ]
    artifact_set = {
        "number": sequence_number,
        "createdAt": format_iso_timestamp(created_at or now),
        "files": manifest,
    }
    body = encode_json(
        {
            "event": _EVENT_TYPE,
            "site": {"hostname": hostname},
            "artifactSet": artifact_set,
            "downloadUrl": download_url,
        }
    )
    return JSON_HEADERS | {"Sichta-Signature": build_timestamped_signature(secret, body, now)}, body


def _get_file_path(page: SimulatedPage) -> str:
    path = page.url
    if "://" in path:
        path = urlsplit(path).path.strip("/") or "index"
    return path if PurePosixPath(path).suffix else f"{path}.md"


class ArtifactSet(SimulatedJob):
    """A set with one file per page, named by the path of `page.url`. The URL can be a bare path."""

    kind = "set"

    def __init__(
        self,
        context: JobContext,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        hostname: str,
        sequence_number: int,
        download_origin: str,
        **options: Any,
    ) -> None:
        super().__init__(context, site, webhook, **options)
        self.hostname = hostname
        self.sequence_number = sequence_number
        self.id = f"{hostname}-{sequence_number}"
        self.link_signature = secrets.token_hex(32)
        self.download_url = f"{download_origin}/bundles/{self.id}?signature={self.link_signature}"

    @property
    def expires_at(self) -> float:
        return (self.ended_at or self.get_current_time()) + SECONDS_PER_DAY

    @property
    def files(self) -> dict[str, bytes]:
        return {_get_file_path(page): page.markdown.encode(errors="surrogatepass") for page in self.pages}

    async def _on_end(self) -> None:
        if self.status == "completed":
            await self._emit_delivery(
                _EVENT_TYPE,
                lambda: build_sichta_delivery(
                    self._signing_secret,
                    self.hostname,
                    self.sequence_number,
                    self.files,
                    self.download_url,
                    created_at=self.ended_at,
                    now=self._get_signing_time(),
                ),
            )


class SichtaSimulator(Simulator):
    """Serves bundles at signed download URLs. It has no other route and no API key.

    Job options, in addition to those of `SimulatedJob`:
        sequence_number: Defaults to the hostname's highest number plus 1. Pass a higher one to skip a set.
        use_foreign_origin: Build `downloadUrl` from `foreign_origin`.
    """

    retry_policy = RetryPolicy((1, 2, 4), lambda status: status >= 500)

    def __init__(self, *, api_key: str = "", **settings: Any) -> None:
        super().__init__(api_key=api_key, **settings)

    def _create_job(
        self,
        site: SimulatedSite,
        webhook: SimulatedWebhook | None,
        *,
        sequence_number: int | None = None,
        use_foreign_origin: bool = False,
        **options: Any,
    ) -> SimulatedJob:
        hostname = site.host or urlsplit(site.url).hostname or "example.com"
        if sequence_number is None:
            previous_numbers = [
                job.sequence_number
                for job in self.jobs.values()
                if isinstance(job, ArtifactSet) and job.hostname == hostname
            ]
            sequence_number = max(previous_numbers, default=0) + 1
        return ArtifactSet(
            self._job_context,
            site,
            webhook,
            hostname=hostname,
            sequence_number=sequence_number,
            download_origin=self.foreign_origin if use_foreign_origin else self.origin,
            **options,
        )

    def _get_routes(self) -> dict[str, Handler]:
        return {"GET /bundles/{}": self._get_bundle}

    def _authenticate_request(self, request: Request) -> None:
        pass

    async def _get_bundle(self, request: Request, job_id: str) -> Response:
        job = self.jobs.get(job_id)
        if not isinstance(job, ArtifactSet) or job.status != "completed":
            return self.build_error_response(404, "Bundle not found")
        if job.is_expired or request.query.get("signature") != job.link_signature:
            return self.build_error_response(403, "The download URL has an invalid signature or has expired")
        request.document_count = len(job.pages)
        archive = await asyncio.to_thread(lambda: bundles.build_bundle(job.files, self.faults))
        return Response(archive, headers={"Content-Type": "application/octet-stream"})
