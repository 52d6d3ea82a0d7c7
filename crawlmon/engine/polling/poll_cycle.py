"""One poll cycle of one crawl: fetch updates, store them, and reconcile the page count."""

import asyncio
import logging
from contextlib import aclosing
from functools import partial

from crawlmon.engine.polling import intervals
from crawlmon.engine.source_registry import ActiveSource
from crawlmon.model import (
    Crawl,
    JobStatus,
    PageOrigin,
    PageUpdate,
    PollErrorCode,
    ProgressUpdate,
    ProviderError,
)
from crawlmon.providers import PROVIDERS
from crawlmon.providers.base import PollResult, ProviderClient
from crawlmon.providers.capabilities import RunsLocally, has_page_webhooks
from crawlmon.store.errors import StoreError
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.store.transaction import Transaction
from crawlmon.utils.formatting import format_time, pluralize

log = logging.getLogger(__name__)

# A sync stays pending through transient errors until it reaches either of these limits.
_MAX_SYNC_FAILURES = 4
_MAX_SYNC_RETRY_DELAY_SECONDS = 120.0
_NEW_JOB_GRACE_SECONDS = 15.0  # A provider can return 404 for a job that was just created.
# A cycle that lists more than twice the crawl's URL count plus this margin is in a pagination loop.
_PAGINATION_MARGIN_ROWS = 1000


class _CycleAbortedError(Exception):
    """The crawl was deleted during the cycle."""


class PollCycle:
    def __init__(
        self,
        writer: GroupCommitWriter,
        active_source: ActiveSource | None,
        crawl: Crawl,
        running_crawl_count: int,
    ) -> None:
        self._writer = writer
        self._active_source = active_source
        self._provider = PROVIDERS[crawl.provider]
        self._crawl = crawl
        self._running_crawl_count = running_crawl_count
        self._refetch_bytes = 0
        self._has_missing_ranges = False
        self._unlisted_url_count = 0
        self._initial_webhook_sequence = crawl.poll_state.webhook_sequence
        self._initial_syncs_requested = crawl.poll_state.syncs_requested

    async def run(self) -> None:
        """Poll, then store the outcome and the next poll time on the crawl. Raises only StoreError."""
        try:
            await self._writer.submit_write(partial(self._save_outcome, await self._poll_and_reconcile()))
        except _CycleAbortedError:
            return

    async def _poll_and_reconcile(self) -> ProviderError | None:
        try:
            client = self._get_client()
            is_final = await self._poll_job(client)
            if is_final and await self._writer.submit_write(self._relist_if_counts_differ):
                is_final = await self._poll_job(client)
            if is_final and self._unlisted_url_count:
                raise self._build_incomplete_error(pluralize(self._unlisted_url_count, "URL"))
            if is_final and (missing_count := await self._writer.submit_write(self._reconcile_crawl)):
                raise self._build_incomplete_error(pluralize(missing_count, "page"))
            if self._crawl.is_job_reconciled and isinstance(self._provider, RunsLocally):
                self._provider.delete_job_files(self._writer.data_directory, self._crawl)
        except ProviderError as error:
            return error
        except StoreError, _CycleAbortedError:
            raise
        except Exception as error:
            log.exception("Polling %s failed", self._crawl.qualified_id)
            message = (
                f"Processing a response raised {type(error).__name__}. See the crawlmon log for details."
            )
            return ProviderError(PollErrorCode.INVALID_RESPONSE, message)
        return None

    def _build_incomplete_error(self, count_text: str) -> ProviderError:
        return ProviderError(
            PollErrorCode.INCOMPLETE_LISTING,
            f"{self._provider.title} counts {count_text} that it does not list.",
        )

    def _get_client(self) -> ProviderClient:
        if self._active_source is None or self._active_source.provider is not self._provider:
            raise ProviderError(
                PollErrorCode.MISSING_SOURCE, f"Source {self._crawl.source!r} does not exist."
            )
        if self._active_source.client is None:
            raise ProviderError(PollErrorCode.KEYRING_LOCKED, self._active_source.keyring_error)
        if self._crawl.poll_state.is_sync_pending:
            self._active_source.client.clear_auth_error()
        return self._active_source.client

    async def _poll_job(self, client: ProviderClient) -> bool:
        """Return whether the last result was final. Each result is stored while the next is fetched."""
        pending_write: asyncio.Future[None] | None = None
        is_final = False
        listed_row_count = 0
        try:
            async with aclosing(self._provider.poll_job(client, self._crawl)) as poll_results:
                async for poll_result in poll_results:
                    if pending_write:
                        await pending_write
                    pending_write = self._writer.submit_write(partial(self._store_poll_result, poll_result))
                    is_final = poll_result.is_final
                    self._has_missing_ranges = poll_result.has_missing_ranges
                    self._refetch_bytes = len(poll_result.raw) if poll_result.will_refetch else 0
                    # The stored counts lag by one result, so `poll_result` is counted after the check.
                    crawl = self._crawl
                    url_count = crawl.known_page_count + crawl.failure_count + crawl.skipped_count
                    if listed_row_count > 2 * url_count + _PAGINATION_MARGIN_ROWS:
                        raise ProviderError(
                            PollErrorCode.INVALID_RESPONSE, "Pagination continues without new pages."
                        )
                    listed_row_count += (
                        sum(isinstance(update, PageUpdate) for update in poll_result.updates) or 1
                    )
        finally:
            if pending_write:
                await pending_write
        return is_final

    def _reload_crawl(self, transaction: Transaction) -> Crawl:
        if (crawl := transaction.find_crawl(self._crawl.id)) is None:
            raise _CycleAbortedError
        self._crawl = crawl
        return crawl

    def _store_poll_result(self, poll_result: PollResult, transaction: Transaction) -> None:
        crawl = self._reload_crawl(transaction)
        is_reported_running = any(
            isinstance(update, ProgressUpdate) and update.status is JobStatus.RUNNING
            for update in poll_result.updates
        )
        # The API status overrides a completion webhook, unless a webhook arrived during this cycle.
        if (
            is_reported_running
            and crawl.status is JobStatus.COMPLETED
            and crawl.poll_state.webhook_sequence == self._initial_webhook_sequence
        ):
            crawl.mark_running()
        is_recovery = has_page_webhooks(self._provider) and crawl.expects_webhooks
        previous_page_count = crawl.page_count
        transaction.apply_updates(
            crawl,
            poll_result.raw,
            poll_result.updates,
            PageOrigin.RECOVERED if is_recovery else PageOrigin.FETCHED,
        )
        # A listing that advances between rate limits is not failing, even if its pages are already stored.
        has_advanced_despite_rate_limit = (
            crawl.poll_state.error_code is PollErrorCode.RATE_LIMIT
            and poll_result.cursor not in (None, crawl.poll_state.cursor)
        )
        if poll_result.cursor is not None:
            crawl.poll_state.cursor = poll_result.cursor
        if poll_result.url_count is not None:
            stored_count = (
                crawl.page_count + crawl.failed_url_count + crawl.skipped_count + crawl.cancelled_count
            )
            self._unlisted_url_count = max(poll_result.url_count - stored_count, 0)
            if not self._unlisted_url_count:
                crawl.apply_progress(
                    ProgressUpdate(reported_page_count=crawl.job_page_count), transaction.now
                )
        if crawl.page_count > previous_page_count or has_advanced_despite_rate_limit:
            crawl.poll_state.error_code = None
            crawl.poll_state.consecutive_failures = 0

    def _relist_if_counts_differ(self, transaction: Transaction) -> bool:
        """Restart the listing at most once per reported count, because it downloads the whole crawl again."""
        crawl = self._reload_crawl(transaction)
        if not self._unlisted_url_count and (
            (crawl.job_page_count == crawl.provider_stats.reported_page_count and not crawl.damaged_count)
            or crawl.is_job_reconciled
            or crawl.poll_state.relisted_at_count == crawl.provider_stats.reported_page_count
        ):
            return False
        crawl.poll_state.relisted_at_count = crawl.provider_stats.reported_page_count
        transaction.restart_listing(crawl)
        return True

    def _reconcile_crawl(self, transaction: Transaction) -> int | None:
        """After a complete listing, reconcile the crawl if no page is missing. Return `missing_count`."""
        crawl = self._reload_crawl(transaction)
        if crawl.missing_count == 0:
            transaction.mark_reconciled(crawl)
        elif not self._has_missing_ranges:
            crawl.poll_state.relisted_at_count = None  # Only a full listing can find the pages.
        return crawl.missing_count

    def _save_outcome(self, error: ProviderError | None, transaction: Transaction) -> None:
        crawl = self._reload_crawl(transaction)
        poll_state = crawl.poll_state
        now = transaction.now
        poll_state.last_poll_at = now
        keep_sync_pending = False
        if error is None or crawl.reconciled:
            poll_state.error_code = None
            poll_state.error_message = poll_state.response_excerpt = ""
            poll_state.consecutive_failures = 0
            poll_state.next_poll_at = intervals.get_next_poll_time(
                crawl, now, self._running_crawl_count, self._refetch_bytes
            )
        else:
            error = self._refine_not_found_error(error, crawl, now)
            poll_state.consecutive_failures = (
                poll_state.consecutive_failures + 1 if error.error_code is poll_state.error_code else 1
            )
            poll_state.error_code = error.error_code
            poll_state.error_message = str(error)
            poll_state.response_excerpt = error.response_excerpt
            rate_limited_until = (
                self._active_source.client.rate_limited_until
                if self._active_source and self._active_source.client
                else 0
            )
            poll_state.next_poll_at = intervals.get_retry_time(
                error.error_code, poll_state.consecutive_failures, now, rate_limited_until
            )
            delay_seconds = (poll_state.next_poll_at or now) - now
            keep_sync_pending = (
                error.is_transient
                and poll_state.consecutive_failures < _MAX_SYNC_FAILURES
                and delay_seconds < _MAX_SYNC_RETRY_DELAY_SECONDS
            )
        if not keep_sync_pending:
            poll_state.syncs_completed = max(poll_state.syncs_completed, self._initial_syncs_requested)
        if (
            poll_state.syncs_requested != self._initial_syncs_requested
            or (poll_state.webhook_sequence != self._initial_webhook_sequence and not poll_state.error_code)
            or crawl.is_retry_pending  # It started during this cycle.
        ):
            poll_state.next_poll_at = 0

    def _refine_not_found_error(self, error: ProviderError, crawl: Crawl, now: float) -> ProviderError:
        if error.error_code is not PollErrorCode.NOT_FOUND:
            return error
        title = self._provider.title
        expires_at = self._provider.get_expiry_time(crawl)
        if expires_at and now > expires_at:
            return ProviderError(
                PollErrorCode.EXPIRED, f"{title} results expired at {format_time(expires_at, now)}."
            )
        if error.status_code is None or error.is_route_missing:
            return error
        if crawl.known_page_count or crawl.has_ended:
            message = (
                f"{title} no longer has this job: its results expired, or the API key is for another account."
            )
            return ProviderError(PollErrorCode.NOT_FOUND, message)
        message = (
            f"{title} cannot find this job: the ID is wrong, the job expired, or it is in another account."
        )
        return ProviderError(
            PollErrorCode.NOT_FOUND, message, is_transient=now - crawl.first_seen_at < _NEW_JOB_GRACE_SECONDS
        )
