"""The process that runs one job of the built-in crawler. It reads the store, but never writes to it."""

import asyncio
import sys
import threading
from collections import deque
from contextlib import suppress

import msgspec
from filelock import Timeout

from crawlmon.crawler.job import ControlMessage, JobDirectory
from crawlmon.crawler.runner import JobRunner
from crawlmon.model import BUILTIN_NAME
from crawlmon.providers.builtin import CONVERSION_KEY
from crawlmon.store import Store
from crawlmon.store.pages import PageRow, iter_read_batches
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import watch_parent_pipe

_MAX_CACHED_BATCHES = 3
_LOCK_TIMEOUT_SECONDS = 1  # A poller holds the lock briefly to test it.


class PreviousDocuments:
    """The successful pages of the latest earlier crawl that has the same start URL and conversion."""

    def __init__(self, store: Store, job_id: str) -> None:
        self._store = store
        self._locations: dict[str, tuple[int, PageRow]] = {}  # By URL: the index of a batch, and the page.
        self._batches: list[list[PageRow]] = []
        self._read_batch_indexes: set[int] = set()
        self._cached_blobs: deque[dict[int, bytes]] = deque(maxlen=_MAX_CACHED_BATCHES)
        if (crawl := store.crawls.get_by_job_id(BUILTIN_NAME, job_id)) is None:
            return
        candidates = [
            candidate
            for candidate in store.crawls.list_all()
            if candidate.id < crawl.id
            and candidate.page_count
            and candidate.start_url == crawl.start_url
            and candidate.provider_data.get(CONVERSION_KEY) == crawl.provider_data[CONVERSION_KEY]
        ]
        if previous := max(candidates, key=lambda candidate: candidate.id, default=None):
            pages = store.pages.iter_pages(previous.id, previous.page_count)
            self._batches = list(iter_read_batches(page for page in pages if page.status_code == 200))
            self._locations = {
                page.final_url: (index, page) for index, batch in enumerate(self._batches) for page in batch
            }

    def find_document(self, url: str) -> bytes | None:
        """Return None if the page is unknown, damaged or deleted."""
        if url not in self._locations:
            return None
        batch_index, page = self._locations[url]
        # Neighboring pages share a pack, and a crawl repeats nearly the same order. Each batch is read once,
        # so that another order costs at most one more read per page.
        if batch_index not in self._read_batch_indexes:
            self._read_batch_indexes.add(batch_index)
            self._cached_blobs.append(
                self._store.blobs.read_intact({each.blob_id for each in self._batches[batch_index]})
            )
        cached_blobs = (blobs[page.blob_id] for blobs in self._cached_blobs if page.blob_id in blobs)
        blob = next(cached_blobs, None) or self._store.blobs.read_intact([page.blob_id]).get(page.blob_id)
        return blob and blob[page.byte_offset : page.byte_offset + page.size]


def run_crawler_process(data_directory: DataDirectory, job_id: str) -> None:
    """Return when the job has ended, when standard input closes, or if the job already has a process."""
    runner = JobRunner(JobDirectory.locate_job(data_directory, job_id))
    is_configured = threading.Event()

    def on_message(line: bytes) -> None:
        message = msgspec.json.decode(line, type=ControlMessage)
        runner.headers = message.headers
        runner.acknowledged_result_id = message.acknowledged_result_id
        is_configured.set()

    def on_parent_closed() -> None:
        runner.should_stop = True
        is_configured.set()

    watch_parent_pipe(on_parent_closed, on_message)
    is_configured.wait()
    if runner.should_stop or not runner.directory.database_path.exists():
        return
    with (
        suppress(Timeout),
        runner.directory.create_lock(_LOCK_TIMEOUT_SECONDS),
        Store(data_directory) as store,
    ):
        runner.find_previous_document = PreviousDocuments(store, job_id).find_document
        if sys.platform == "win32":
            asyncio.run(runner.run_job())
        else:
            import uvloop

            uvloop.run(runner.run_job())
