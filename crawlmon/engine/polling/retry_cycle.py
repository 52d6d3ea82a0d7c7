"""One poll cycle of a crawl with a pending retry: poll the retry's job, and merge it when it has ended."""

import logging
import time
from contextlib import suppress
from functools import partial

from crawlmon.engine.polling.poll_cycle import PollCycle
from crawlmon.engine.source_registry import ActiveSource
from crawlmon.model import Crawl, PollState, ProviderError
from crawlmon.model.retry import PendingRetry
from crawlmon.providers.capabilities import SupportsDiscovery
from crawlmon.services.crawls import save_discovery_result
from crawlmon.services.retry_collection import (
    START_TIMEOUT_SECONDS,
    merge_retry_job,
    recover_retry_job,
)
from crawlmon.store.async_access import run_in_store
from crawlmon.store.errors import USER_FACING_ERRORS, CrawlDeletedError, StoreError, format_error
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.store.retry_merge import find_pending_retry, finish_retry
from crawlmon.store.transaction import Transaction

log = logging.getLogger(__name__)

_RECOVERY_INTERVAL_SECONDS = 10.0


class RetryCycle:
    def __init__(
        self,
        writer: GroupCommitWriter,
        active_source: ActiveSource | None,
        crawl: Crawl,
        pending: PendingRetry,
        running_crawl_count: int,
    ) -> None:
        self._writer = writer
        self._active_source = active_source
        self._crawl = crawl
        self._pending = pending
        self._running_crawl_count = running_crawl_count

    async def run(self) -> None:
        """Raises only StoreError."""
        if self._pending.job_crawl_id is None:
            await self._discover_jobs()
        if job_crawl := await self._writer.submit_write(self._prepare_job_crawl):
            await PollCycle(self._writer, self._active_source, job_crawl, self._running_crawl_count).run()
        if job_crawl := await self._writer.submit_write(self._save_outcome):
            merge_job = partial(
                merge_retry_job, crawl=self._crawl, label=self._pending.label, job_crawl=job_crawl
            )
            try:
                await run_in_store(self._writer.data_directory, merge_job)
            except CrawlDeletedError:
                return
            except USER_FACING_ERRORS as error:
                log.warning("Merging the retry of %s failed: %s", self._crawl.qualified_id, error)
                raise StoreError(format_error(error)) from error

    async def _discover_jobs(self) -> None:
        source = self._active_source
        is_start_overdue = time.time() - self._pending.requested_at >= _RECOVERY_INTERVAL_SECONDS
        if not (is_start_overdue or self._crawl.poll_state.is_sync_pending):
            return
        if source and source.client and isinstance(source.provider, SupportsDiscovery):
            with suppress(ProviderError):
                result = await source.provider.discover_jobs(source.client)
                await self._writer.submit_write(partial(save_discovery_result, source.source, result))

    def _prepare_job_crawl(self, transaction: Transaction) -> Crawl | None:
        """Return the hidden crawl to poll. Finish the retry if it can never have one."""
        if (retry := find_pending_retry(transaction, self._crawl.id, self._pending.label)) is None:
            return None
        crawl, pending = retry
        if pending.job_crawl_id is None and self._active_source:
            recover_retry_job(transaction, self._active_source.source, crawl, pending)
        if pending.job_crawl_id is None:
            if abs(transaction.now - pending.requested_at) > START_TIMEOUT_SECONDS:
                error = "The start request was interrupted, and no job was found."
                finish_retry(transaction, crawl, pending, error)
            return None
        if (job_crawl := transaction.find_crawl(pending.job_crawl_id)) is None:
            finish_retry(transaction, crawl, pending, "The job was deleted.")
        elif crawl.poll_state.is_sync_pending and not job_crawl.poll_state.is_sync_pending:
            job_crawl.poll_state.request_sync()
        return job_crawl

    def _save_outcome(self, transaction: Transaction) -> Crawl | None:
        """Return the hidden crawl if it is ready to merge. Otherwise, copy its poll outcome to the crawl."""
        if (retry := find_pending_retry(transaction, self._crawl.id, self._pending.label)) is None:
            return None
        crawl, pending = retry
        job_crawl = transaction.find_crawl(pending.job_crawl_id) if pending.job_crawl_id else None
        if job_crawl and (job_crawl.reconciled or job_crawl.poll_state.has_failed_permanently):
            return job_crawl
        outcome = PollState(next_poll_at=transaction.now + _RECOVERY_INTERVAL_SECONDS)
        if job_crawl:
            outcome = job_crawl.poll_state
        poll_state = crawl.poll_state
        poll_state.copy_outcome(outcome)
        poll_state.last_poll_at = transaction.now
        initial_syncs_requested = self._crawl.poll_state.syncs_requested
        if not outcome.is_sync_pending:
            poll_state.syncs_completed = max(poll_state.syncs_completed, initial_syncs_requested)
        if poll_state.syncs_requested != initial_syncs_requested:
            poll_state.next_poll_at = 0
        return None
