"""Supervises one crawler process per running job."""

import asyncio
import logging
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from crawlmon.crawler.job import ControlMessage, JobDirectory
from crawlmon.model import PollErrorCode, ProviderError
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.header_store import MissingHeaderError, read_headers
from crawlmon.system.processes import send_line, spawn_process, stop_process
from crawlmon.system.secret_store import KeyringLockedError, SecretStore
from crawlmon.utils.async_tasks import run_in_thread

log = logging.getLogger(__name__)

_MAX_CONSECUTIVE_CRASHES = 4


@dataclass
class _Child:
    process: subprocess.Popen[bytes]
    initial_result_id: int
    crash_count: int  # Of the preceding processes, since one of them last produced a result.


class BuiltinClient:
    rate_limited_until = 0.0

    def __init__(self, data_directory: DataDirectory) -> None:
        self.data_directory = data_directory
        self.secret_store = SecretStore(data_directory)
        # Request headers by job id. They reach the crawler process only through its standard input.
        self._request_headers: dict[str, Mapping[str, str]] = {}
        self._children: dict[str, _Child] = {}

    def clear_auth_error(self) -> None:
        """The built-in crawler has no API key."""

    async def aclose(self) -> None:
        """Stop the processes. Their jobs resume at the next poll."""
        await asyncio.gather(*map(self.stop_crawler, list(self._children)))

    def get_job_directory(self, job_id: str) -> JobDirectory:
        return JobDirectory.locate_job(self.data_directory, job_id)

    async def load_headers(self, job_id: str) -> None:
        """Read the job's header values once. Raises ProviderError, so that it never runs without them."""
        directory = self.get_job_directory(job_id)
        if job_id in self._request_headers or directory.cancel_marker_path.exists():
            return
        try:
            self._request_headers[job_id] = await run_in_thread(
                lambda: read_headers(self.secret_store, directory.read_spec().request)
            )
        except MissingHeaderError as error:
            raise ProviderError(PollErrorCode.MISSING_HEADER, str(error)) from error
        except KeyringLockedError as error:
            raise ProviderError(PollErrorCode.KEYRING_LOCKED, str(error)) from error

    def supervise_crawler(self, job_id: str, acknowledged_result_id: int) -> None:
        """Start the job's process unless one is running. Raises ProviderError if it keeps crashing."""
        child = self._children.get(job_id)
        if child is None or child.process.poll() is not None:
            crash_count = self._reap_child(job_id, acknowledged_result_id)
            if self.get_job_directory(job_id).is_locked():
                return  # The process belongs to another engine, or to `start --wait`.
            process = spawn_process(self.data_directory, "crawler", job_id)
            child = self._children[job_id] = _Child(process, acknowledged_result_id, crash_count)
        message = ControlMessage(dict(self._request_headers.get(job_id, {})), acknowledged_result_id)
        send_line(child.process, msgspec.json.encode(message))

    def has_crawler_finished(self, job_id: str) -> bool:
        child = self._children.get(job_id)
        return child is not None and child.process.poll() == 0

    async def stop_crawler(self, job_id: str) -> None:
        self._request_headers.pop(job_id, None)
        if child := self._children.pop(job_id, None):
            await asyncio.to_thread(stop_process, child.process)

    def _reap_child(self, job_id: str, acknowledged_result_id: int) -> int:
        """Return the number of consecutive crashes without a result."""
        if (child := self._children.pop(job_id, None)) is None:
            return 0
        stop_process(child.process)
        if not (exit_code := child.process.returncode):
            return 0
        log.warning("The crawler process of job %s exited with code %s", job_id, exit_code)
        crash_count = 1 if acknowledged_result_id > child.initial_result_id else child.crash_count + 1
        if crash_count >= _MAX_CONSECUTIVE_CRASHES:
            raise ProviderError(
                PollErrorCode.INVALID_RESPONSE,
                f"The crawler process exited {crash_count} times in a row, last with code {exit_code}. "
                f"See the crawler log in {self.data_directory.log_directory}.",
            )
        return crash_count
