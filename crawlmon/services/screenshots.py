"""Saves the screenshots of stored pages before their links expire.

Pages are scanned for links after they are stored, so the receiver does no extra work. The scan position and
the queue are in the store, so any process can resume, and concurrent processes at most repeat a download.
"""

import asyncio
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from crawlmon.documents.decoders import decode_document
from crawlmon.documents.media import list_screenshot_urls
from crawlmon.providers import PROVIDERS
from crawlmon.store import Store, bulk_reader
from crawlmon.store.errors import USER_FACING_ERRORS, CrawlDeletedError, StoreError, format_error
from crawlmon.store.pages import get_crawl_id, get_page_index
from crawlmon.store.screenshots import ScreenshotRow
from crawlmon.system.data_directory import DataDirectory
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.blocking import run_coroutine
from crawlmon.utils.formatting import SECONDS_PER_DAY, pluralize
from crawlmon.utils.progress import ProgressCallback, ignore_progress
from crawlmon.utils.urls import get_origin

if TYPE_CHECKING:
    from crawlmon.net.address_guard import Network

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 2.0
_STOP_CHECK_INTERVAL_SECONDS = 0.1
_STORAGE_RETRY_DELAY_SECONDS = 30.0
_PAGES_PER_SCAN = 2000
_CONCURRENT_DOWNLOADS = 6
_INITIAL_RETRY_DELAY_SECONDS = 10.0
_MAX_RETRY_DELAY_SECONDS = 1800.0
_LINK_LIFETIME_SECONDS = SECONDS_PER_DAY  # Documented by Firecrawl. Limits retries, not the first attempt.
# A prefilter that avoids decoding most documents.
_SCREENSHOT_KEY_PATTERN = re.compile(rb'screenshot(?:s|Url)?"\s*:\s*["\[]')


def save_screenshots(
    store: Store,
    crawl_ids: Sequence[int] | None = None,
    on_progress: ProgressCallback = ignore_progress,
    *,
    ignore_backoff: bool = True,
    should_stop: Callable[[], bool] = lambda: False,
    network: Network | None = None,
) -> None:
    """Attempt each pending screenshot of `crawl_ids` (None: of all crawls) once, and record the outcome."""
    for crawl_id, scanned_count in store.screenshots.list_unscanned_crawls(crawl_ids):
        with suppress(CrawlDeletedError):
            _scan_pages(store, crawl_id, scanned_count, should_stop)
    if rows := store.screenshots.list_due(crawl_ids, math.inf if ignore_backoff else time.time()):
        run_coroutine(_download_screenshots(store, rows, on_progress, should_stop, network))


@contextmanager
def save_screenshots_in_background(
    data_directory: DataDirectory,
    crawl_ids: Sequence[int] | None = None,
    *,
    poll_interval_seconds: float = _POLL_INTERVAL_SECONDS,
    should_pause: Callable[[], bool] = lambda: False,
) -> Iterator[None]:
    """Run `save_screenshots` periodically on a thread, except while `should_pause` returns True.

    On exit or pause, downloads in progress remain pending.
    """
    stop_event = threading.Event()

    def should_stop() -> bool:
        return stop_event.is_set() or should_pause()

    def run_loop() -> None:
        while not stop_event.wait(poll_interval_seconds):
            try:
                with Store(data_directory) as store:
                    save_screenshots(store, crawl_ids, ignore_backoff=False, should_stop=should_stop)
            except USER_FACING_ERRORS as error:
                log.warning("Saving screenshots failed and will be retried. %s", format_error(error))
                stop_event.wait(_STORAGE_RETRY_DELAY_SECONDS)
            except Exception:
                log.exception("Saving screenshots failed")
                return

    thread = threading.Thread(target=run_loop, name="screenshots")
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def format_screenshot_failures(store: Store, crawl_id: int) -> str:
    """Return the number of failed downloads and their most frequent cause, or "" if there are none."""
    counts = store.screenshots.count_unsaved_by_error(crawl_id)
    if not counts:
        return ""
    return f"Could not save {pluralize(sum(counts.values()), 'screenshot')}. {next(iter(counts))}"


def _scan_pages(store: Store, crawl_id: int, scanned_count: int, should_stop: Callable[[], bool]) -> None:
    crawl = store.crawls.require_by_id(crawl_id)
    if not PROVIDERS[crawl.provider].can_send_screenshots:
        store.screenshots.record_scan(crawl_id, store.pages.count_pages(crawl_id), [])
        return
    while not should_stop() and (
        pages := store.pages.list_range(crawl_id, scanned_count, scanned_count + _PAGES_PER_SCAN)
    ):
        keys = [
            (page.id, position)
            for page, raw_json in bulk_reader.iter_page_json(store, pages)
            if _SCREENSHOT_KEY_PATTERN.search(raw_json)
            for position in range(len(list_screenshot_urls(decode_document(raw_json, page.document_format))))
        ]
        scanned_count = get_page_index(pages[-1].id) + 1
        store.screenshots.record_scan(crawl_id, scanned_count, keys)


async def _download_screenshots(
    store: Store,
    rows: list[ScreenshotRow],
    on_progress: ProgressCallback,
    should_stop: Callable[[], bool],
    network: Network | None,
) -> None:
    # Imports aiohttp, which is slow to load.
    from crawlmon.services.screenshot_download import ScreenshotDownloader, ScreenshotError

    downloader = ScreenshotDownloader(network)
    # The default `api_url` of each provider is a public https host, so it needs no exemption.
    source_origins = {source.name: get_origin(source.api_url) for source in store.sources.list_all()}
    remaining_rows = iter(rows)
    completed_count = 0

    @cache
    def get_source_origin(crawl_id: int) -> str:
        return source_origins.get(store.crawls.require_by_id(crawl_id).source, "")

    async def save_screenshot(row: ScreenshotRow) -> None:
        if not (pages := store.pages.list_by_ids([row.page_id])):
            raise CrawlDeletedError
        try:
            try:
                urls = list_screenshot_urls(store.pages.read_document(pages[0]))
            except StoreError as error:
                raise ScreenshotError("The stored page cannot be read.", is_retryable=True) from error
            if row.position >= len(urls):  # A damaged page was replaced by another version.
                raise ScreenshotError("The page has no screenshot link.")
            source_origin = get_source_origin(get_crawl_id(row.page_id))
            extension, image = await downloader.download_image(urls[row.position], source_origin)
        except ScreenshotError as error:
            retry_at = _compute_retry_time(row, pages[0].received_at) if error.is_retryable else None
            store.screenshots.record_failure(row, str(error), retry_at)
        else:
            store.screenshots.save_image(row, extension, image)

    async def process_rows() -> None:
        nonlocal completed_count
        for row in remaining_rows:
            with suppress(CrawlDeletedError):
                await save_screenshot(row)
            completed_count += 1
            on_progress(completed_count, len(rows))
            await asyncio.sleep(0)  # A `data:` URI or a rejected link does not yield to the event loop.

    workers = asyncio.gather(*(process_rows() for _ in range(_CONCURRENT_DOWNLOADS)))
    try:
        while not workers.done() and not should_stop():
            await asyncio.wait([workers], timeout=_STOP_CHECK_INTERVAL_SECONDS)
        workers.cancel()
        with suppress(asyncio.CancelledError):
            await workers
    finally:
        workers.cancel()
        await downloader.close()


def _compute_retry_time(row: ScreenshotRow, received_at: float) -> float | None:
    now = time.time()
    if now - received_at > _LINK_LIFETIME_SECONDS:
        return None
    return now + compute_backoff_seconds(
        row.attempt_count, _INITIAL_RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS
    )
