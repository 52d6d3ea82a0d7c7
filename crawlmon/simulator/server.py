"""The base class of the simulators: a loopback HTTP server with fault injection and a job registry."""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from http.client import responses
from typing import Any, ClassVar, Self
from urllib.parse import parse_qsl

import httptools
import msgspec

from crawlmon.simulator.event_loop import LoopThread
from crawlmon.simulator.faults import ApiFault, FaultConfig
from crawlmon.simulator.http import JSON_HEADERS, TRANSPORT_ERRORS, HttpMessage, Json, encode_http_head
from crawlmon.simulator.job import JobContext, SimulatedJob
from crawlmon.simulator.routing import (
    Handler,
    InvalidRequestError,
    RateLimiter,
    Request,
    Response,
    find_route,
)
from crawlmon.simulator.site import SimulatedSite
from crawlmon.simulator.webhook_sender import LOOPBACK_ONLY_MESSAGE, RetryPolicy, SimulatedWebhook

_CAPTIVE_PORTAL_HTML = (
    b"<!doctype html><html><head><title>Sign in</title></head><body>Sign in to this network.</body></html>"
)

type _RequestHandler = Callable[[Request, str, asyncio.StreamReader, asyncio.StreamWriter], Awaitable[bool]]


class Simulator(ABC):
    """Serves a provider's API on an ephemeral loopback port for the duration of a `with` block.

    Jobs started through the REST API use `site` and `default_job_options` (see `SimulatedJob`). These two,
    `faults`, `api_key` and `signing_secret` can be changed while the simulator runs.
    """

    key_prefix: ClassVar[str] = ""
    secret_prefix: ClassVar[str] = ""
    retry_policy: RetryPolicy
    origin: str
    foreign_origin: str
    """The target of redirects and cross-origin URLs. A correct client sends it no requests."""

    def __init__(
        self,
        *,
        faults: FaultConfig | None = None,
        site: SimulatedSite | None = None,
        api_key: str | None = None,
        signing_secret: str | None = None,
        **default_job_options: Any,
    ) -> None:
        self.faults = faults or FaultConfig()
        self.site = SimulatedSite() if site is None else site
        self.default_job_options = default_job_options
        self.api_key = self.key_prefix + secrets.token_hex(32) if api_key is None else api_key
        self.signing_secret = (
            self.secret_prefix + secrets.token_hex(16) if signing_secret is None else signing_secret
        )
        self.jobs: dict[str, SimulatedJob] = {}
        self.requests: list[Request] = []
        self.foreign_origin_requests: list[Request] = []
        """The requests received at `foreign_origin`."""
        self.loop_thread = LoopThread(f"simulated {type(self).__name__}")
        self._rate_limiter = RateLimiter()

    def __enter__(self) -> Self:
        self.loop_thread.start()
        self.origin = self.loop_thread.run_coroutine(self._start_server(self._handle_api_request))
        self.foreign_origin = self.loop_thread.run_coroutine(self._start_server(self._reject_foreign_request))
        return self

    def __exit__(self, *_: object) -> None:
        self.loop_thread.stop()

    @property
    def api_url(self) -> str:
        """The API URL for configuring a source."""
        return self.origin

    @property
    def source_options(self) -> Json:
        """The provider-specific options for configuring a source."""
        return {}

    @property
    def _job_context(self) -> JobContext:
        return JobContext(
            self.loop_thread, self.retry_policy, lambda: self.faults, lambda: self.signing_secret
        )

    def start_job(
        self, site: SimulatedSite | None = None, webhook: SimulatedWebhook | None = None, **options: Any
    ) -> SimulatedJob:
        """Start a job without an API request. See `SimulatedJob` for `options`.

        With `pause_after` and no `pages_per_second`, blocks until the job pauses. Otherwise does not block.
        """
        if webhook and not webhook.loopback_address:
            raise ValueError(f"Invalid webhook URL {webhook.url!r}. {LOOPBACK_ONLY_MESSAGE}")
        job = self._create_job(self.site if site is None else site, webhook, **options)
        self.loop_thread.run_coroutine(self.launch_job(job))
        if options.get("pause_after") is not None and not job.pages_per_second:
            job.wait_until_idle()
        return job

    async def launch_job(self, job: SimulatedJob) -> None:
        self.jobs[job.id] = job
        self.loop_thread.spawn_task(job.run_lifecycle())

    async def start_job_from_request(
        self, request: Request, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob:
        """Start a job for the API `request`. `options` override `default_job_options`."""
        if self.faults.lost_urls:
            site = replace(site, pages=[page for page in site if page.url not in self.faults.lost_urls])
        job = self._create_job(site, webhook, **self.default_job_options | options)
        job.request_body = request.parse_json()
        await self.launch_job(job)
        return job

    def require_job[J: SimulatedJob](self, job_id: str, job_type: type[J]) -> J:
        """Return the job `job_id`. Raises a 404 response if it is unknown, expired or not a `job_type`."""
        job = self.jobs.get(job_id)
        if not isinstance(job, job_type) or job.is_expired:
            raise self.build_error_response(404, "Job not found")
        return job

    def read_row[T](self, offset: int, get_row: Callable[[int], T]) -> T | msgspec.Raw:
        """Return `get_row(offset)` with the listing faults applied."""
        if offset in self.faults.null_row_offsets:
            return msgspec.Raw(b"null")
        return get_row(offset % self.faults.repeat_rows_after if self.faults.repeat_rows_after else offset)

    def build_error_response(self, status: int, message: str, **fields: object) -> Response:
        return Response(self._build_error_body(message) | fields, status)

    @abstractmethod
    def _create_job(
        self, site: SimulatedSite, webhook: SimulatedWebhook | None, **options: Any
    ) -> SimulatedJob: ...

    @abstractmethod
    def _get_routes(self) -> dict[str, Handler]: ...

    def _build_error_body(self, message: str) -> Json:
        return {"error": message}

    def _build_validation_error(self, reason: str) -> Response:
        return self.build_error_response(400, reason)

    def _authenticate_request(self, request: Request) -> None:
        if request.headers.get("authorization") != f"Bearer {self.api_key}":
            raise self.build_error_response(401, "Unauthorized: Invalid token")

    def _check_access(self, request: Request) -> None:
        """Raise a 401 response for an invalid API key, or a 429 response above `faults.rate_limit`."""
        self._authenticate_request(request)
        delay_seconds = self._rate_limiter.register_request(self._get_rate_limit_bucket(request), self.faults)
        if delay_seconds:
            raise self._build_rate_limit_response(delay_seconds)

    def _build_rate_limit_response(self, delay_seconds: int) -> Response:
        message = "Rate limit exceeded."
        if self.faults.retry_after_format == "text":
            return self.build_error_response(429, f"{message} Please retry after {delay_seconds}s.")
        if self.faults.retry_after_format == "field":
            return self.build_error_response(429, message, retry_after_seconds=delay_seconds)
        response = self.build_error_response(429, message)
        if self.faults.retry_after_format == "header":
            response.headers["Retry-After"] = str(delay_seconds)
        return response

    def _get_rate_limit_bucket(self, request: Request) -> str:
        return "all"

    async def _start_server(self, handle_request: _RequestHandler) -> str:
        server = await asyncio.start_server(
            lambda reader, writer: self.loop_thread.spawn_task(
                self._serve_connection(reader, writer, handle_request)
            ),
            "127.0.0.1",
            0,
        )

        async def close_on_cancel() -> None:
            try:
                await asyncio.Event().wait()
            finally:
                server.close()
                server.abort_clients()

        self.loop_thread.spawn_task(close_on_cancel())
        return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    async def _serve_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, handle_request: _RequestHandler
    ) -> None:
        with suppress(*TRANSPORT_ERRORS):
            while True:
                message = HttpMessage()
                await message.read_from_stream(reader, httptools.HttpRequestParser)
                path, _, query = message.target.partition("?")
                request = Request(
                    message.method, path, dict(parse_qsl(query)), message.headers, bytes(message.body)
                )
                if (
                    not await handle_request(request, message.target, reader, writer)
                    or not message.keep_alive
                ):
                    break
        writer.close()

    async def _reject_foreign_request(
        self, request: Request, target: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> bool:
        self.foreign_origin_requests.append(request)
        await _write_response(
            writer, request, self.build_error_response(421, "This origin does not serve the API")
        )
        return True

    async def _handle_api_request(
        self, request: Request, target: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> bool:
        """Respond to `request` with `faults` applied. Return whether the connection can be reused."""
        self.requests.append(request)
        outage_status, fault = self._select_faults()
        request.has_endless_paging = fault == "endless_paging"
        await asyncio.sleep(self.faults.latency_seconds)
        if outage_status:
            response = self.build_error_response(outage_status, responses.get(outage_status, "Error"))
        elif fault == "html":
            response = Response(_CAPTIVE_PORTAL_HTML, headers={"Content-Type": "text/html"})
        elif fault == "redirect":
            response = Response(b"", 307, {"Location": self.foreign_origin + target})
        elif fault == "endless_body":
            request.status = 200
            writer.write(
                encode_http_head("HTTP/1.1 200 OK", JSON_HEADERS | {"Connection": "close"}) + b'{"data":["'
            )
            while True:
                writer.write(b"endless " * 8192)
                await writer.drain()
                await asyncio.sleep(0)
        else:
            response = await self._dispatch_request(request)
        while fault == self.faults.api_fault == "hang":
            with suppress(TimeoutError):
                if not await asyncio.wait_for(reader.read(1), 0.05):
                    return False
        await _write_response(writer, request, response, truncate_body=fault == "cut")
        return fault != "cut"

    def _select_faults(self) -> tuple[int | None, ApiFault | None]:
        if self.faults.healthy_request_count > 0:
            self.faults.healthy_request_count -= 1
            return None, None
        return self.faults.api_outage_status, self.faults.api_fault

    async def _dispatch_request(self, request: Request) -> Response:
        if not (route := find_route(self._get_routes(), request)):
            return self.build_error_response(404, f"Cannot {request.method} {request.path}")
        handler, path_arguments = route
        try:
            self._check_access(request)
            return await handler(request, *path_arguments)
        except InvalidRequestError as error:
            return self._build_validation_error(str(error))
        except Response as error_response:
            return error_response


async def _write_response(
    writer: asyncio.StreamWriter, request: Request, response: Response, *, truncate_body: bool = False
) -> None:
    request.status = response.status
    status_line = f"HTTP/1.1 {response.status} {responses.get(response.status, 'Error')}"
    writer.write(encode_http_head(status_line, response.headers | {"Content-Length": len(response.body)}))
    writer.write(response.body[: len(response.body) // 2] if truncate_body else response.body)
    await writer.drain()
