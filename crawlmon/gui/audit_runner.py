"""Rebuilds the audit of the displayed crawl in a worker process, for every view that reads it."""

import asyncio
import time

from PySide6.QtCore import QObject, Signal

from crawlmon.gui.workspace import Workspace
from crawlmon.workers.runner import run_in_subprocess
from crawlmon.workers.tasks import AuditTask

# The audit of a running crawl is stale as soon as it is built, so its rebuilds are throttled.
_MIN_PAUSE_SECONDS = 5.0
_PAUSE_TO_DURATION_RATIO = 4


class AuditRunner(QObject):
    """Runs one audit at a time. Use `get_audit_runner`."""

    progressed = Signal(int, int)  # The completed and the total amount of work.
    finished = Signal(int, str)  # The crawl id, and an error message or "".

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._crawl_id: int | None = None
        self._task: asyncio.Task[None] | None = None
        self._next_start_time = 0.0

    def request_audit(self, crawl_id: int) -> None:
        """Audit `crawl_id`, unless that is in progress. Cancels the audit of any other crawl."""
        if crawl_id != self._crawl_id:
            self._crawl_id = crawl_id
            self._next_start_time = 0
            if self._task:
                self._task.cancel()
        elif self._task and not self._task.done():
            return
        self._task = self._workspace.start_task(
            "audit",
            self._run_audit(crawl_id),
            lambda error_message: self.finished.emit(crawl_id, error_message),
        )

    def _is_crawl_running(self, crawl_id: int) -> bool:
        crawl = self._workspace.crawls.get(crawl_id)
        return crawl is not None and not crawl.reconciled

    async def _run_audit(self, crawl_id: int) -> None:
        while time.monotonic() < self._next_start_time and self._is_crawl_running(crawl_id):  # noqa: ASYNC110
            await asyncio.sleep(0.25)
        start_time = time.monotonic()
        await run_in_subprocess(self._workspace.data_directory, AuditTask(crawl_id), self.progressed.emit)
        end_time = time.monotonic()
        self._next_start_time = end_time + max(
            _MIN_PAUSE_SECONDS, _PAUSE_TO_DURATION_RATIO * (end_time - start_time)
        )
        self.finished.emit(crawl_id, "")


def get_audit_runner(workspace: Workspace) -> AuditRunner:
    """Return the runner of `workspace`. It is created on first use, because `workers` is slow to import."""
    return workspace.findChild(AuditRunner) or AuditRunner(workspace)
