"""Imports a saved crawl. Validates the entire input before writing, so an invalid file adds nothing."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from crawlmon.importers.report import ImportReport
from crawlmon.importers.summary import InputSummary
from crawlmon.importers.validation import ValidatedImport, iter_spooled_updates, validate_input
from crawlmon.model import (
    Crawl,
    CrawlmonError,
    JobStatus,
    PageFailure,
    PageOrigin,
    PageUpdate,
    ProgressUpdate,
    RemoteJob,
    Source,
)
from crawlmon.store import Store
from crawlmon.store.compaction import Compactor
from crawlmon.store.damage import verify_crawl
from crawlmon.store.transaction import Transaction
from crawlmon.utils.batching import iter_batches
from crawlmon.utils.progress import ProgressCallback, ignore_progress

# A reserved source name. It has no row in the `sources` table, so the engine never polls its crawls.
IMPORTED_SOURCE = Source("imported", "firecrawl")

_BYTES_PER_TRANSACTION = 4 << 20
_MIN_PAGE_COST_BYTES = 4 << 10  # Accounts for the fixed cost of writing the rows of a small page.
_INCOMPLETE_IMPORT_WARNING = "The import has not finished. If it was interrupted, import the file again."
_RUNNING_CRAWL_WARNING = "The file was saved before its crawl had ended."


def import_file(store: Store, path: Path, on_progress: ProgressCallback = ignore_progress) -> ImportReport:
    """Import the file or directory at `path` as a crawl. If this raises, no new crawl remains in `store`.

    The job id is a hash of the documents, so importing the same documents again adds no pages.
    """
    try:
        with tempfile.TemporaryFile(dir=store.data_directory.path) as spool:
            # Validation takes about 3/4 of the total time, and is weighted accordingly.
            validated = validate_input(path, spool, lambda done, total: on_progress(done * 3, total * 4))
            update_count = validated.page_count + validated.failure_count

            def on_batch_stored(stored_count: int) -> None:
                on_progress(update_count * 3 + stored_count, update_count * 4)

            spool.seek(0)
            return _store_crawl(store, validated, spool, on_batch_stored)
    except OSError as error:
        raise CrawlmonError(f"{path} cannot be imported: {error.strerror or error}.") from error


def _store_crawl(
    store: Store, validated: ValidatedImport, spool: IO[bytes], on_batch_stored: Callable[[int], object]
) -> ImportReport:
    existing_crawl = store.crawls.get_by_job_id(IMPORTED_SOURCE.name, validated.job_id)
    if existing_crawl:
        verify_crawl(store, existing_crawl.id)
    job = RemoteJob(
        validated.job_id, progress=ProgressUpdate(reported_page_count=validated.summary.reported_page_count)
    )
    try:
        with store.write() as transaction:
            crawl = transaction.attach_job(IMPORTED_SOURCE, job)
            if not crawl.has_ended:
                crawl.warning = _INCOMPLETE_IMPORT_WARNING
        if crawl.page_count - crawl.damaged_count < validated.page_count:
            stored_count = 0
            for batch in _iter_spooled_batches(spool):
                with store.write() as transaction:
                    crawl = _require_crawl(transaction.find_crawl(crawl.id))
                    for update, raw_json in batch:
                        transaction.apply_updates(crawl, raw_json, [update], PageOrigin.IMPORTED)
                stored_count += len(batch)
                # Packing at once lets the next batch reuse the disk space of this one.
                Compactor(store).pack_batch(min_bytes=_BYTES_PER_TRANSACTION // 4)
                on_batch_stored(stored_count)
        with store.write() as transaction:
            crawl = _require_crawl(transaction.find_crawl(crawl.id))
            crawl.no_url_count = validated.omissions.no_url_count
            _finalize_crawl(crawl, validated.summary, transaction)
    except BaseException:
        if (
            existing_crawl is None
            and (partial_crawl := store.crawls.get_by_job_id(IMPORTED_SOURCE.name, validated.job_id))
            and not partial_crawl.has_ended
        ):
            with store.write() as transaction:
                transaction.delete_crawl(partial_crawl)
        raise
    return ImportReport(
        crawl_id=crawl.id,
        job_id=crawl.job_id,
        page_count=crawl.page_count,
        added_count=crawl.page_count - (existing_crawl.page_count if existing_crawl else 0),
        duplicate_count=validated.duplicate_count,
        failure_count=validated.failure_count,
        omissions=validated.omissions,
        reconciled=crawl.reconciled,
        missing_count=crawl.missing_count,
        warning=crawl.warning,
    )


def _iter_spooled_batches(spool: IO[bytes]) -> Iterator[list[tuple[PageUpdate | PageFailure, bytes]]]:
    """Yield batches of about _BYTES_PER_TRANSACTION, to bound the receiver's wait for the write lock."""
    return iter_batches(
        iter_spooled_updates(spool),
        lambda item: max(len(item[1]), _MIN_PAGE_COST_BYTES),
        _BYTES_PER_TRANSACTION,
    )


def _require_crawl(crawl: Crawl | None) -> Crawl:
    if crawl is None:
        raise CrawlmonError("The crawl was deleted while it was being imported.")
    return crawl


def _finalize_crawl(crawl: Crawl, summary: InputSummary, transaction: Transaction) -> None:
    """Give `crawl` a terminal status even if `summary` reports it as running: no more pages can arrive."""
    terminal_statuses = [
        status for status in JobStatus if status in summary.statuses and status is not JobStatus.RUNNING
    ]
    progress = ProgressUpdate(
        status=terminal_statuses[-1] if terminal_statuses else JobStatus.COMPLETED,
        error=summary.error_message,
        credits_used=summary.credits_used,
        started_at=summary.started_at,
        ended_at=summary.ended_at,
    )
    crawl.apply_progress(progress, transaction.now)
    if terminal_statuses == [JobStatus.COMPLETED] and summary.reported_page_count == crawl.page_count:
        transaction.mark_reconciled(crawl)
    was_running = bool(summary.statuses) and not terminal_statuses
    crawl.warning = _RUNNING_CRAWL_WARNING if was_running and not crawl.reconciled else ""
