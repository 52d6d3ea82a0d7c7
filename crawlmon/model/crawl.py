"""The state of a crawl, its derived properties, and the rules for merging progress updates."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct, field

from crawlmon.model.crawl_state import CrawlState
from crawlmon.model.health import Assessment, Health
from crawlmon.model.poll_state import PollState
from crawlmon.model.retry import RetryState
from crawlmon.model.updates import JobKind, JobStatus, ProgressUpdate

STALL_TIMEOUT_SECONDS = 10 * 60
MIN_EARLY_WARNING_PAGES = 5
_MIN_SHRINKAGE_PAGES = 5
_MIN_FAILURES_WHEN_BLOCKED = 4

_STATUS_RANK = {status: rank for rank, status in enumerate(JobStatus)}


class PageOrigin(StrEnum):
    WEBHOOK = "webhook"
    RECOVERED = "recovered"  # Polled, although a webhook delivery was expected.
    FETCHED = "fetched"  # Polled, and no webhook delivery was expected.
    IMPORTED = "imported"


class ProviderStats(Struct):
    """Counters reported by the provider. None means that it has not reported the value."""

    reported_page_count: int | None = None
    reported_failure_count: int | None = None
    estimated_total: int | None = None
    batch_count: int | None = None
    credits_used: int | None = None
    is_limit_reached: bool | None = None


class Crawl(Struct, kw_only=True):
    id: int
    source: str
    provider: str
    job_id: str
    kind: JobKind = JobKind.CRAWL
    label: str = ""
    start_url: str = ""  # Empty if unknown.
    first_host: str = ""
    parent_id: int | None = None  # Set on the hidden crawl of a retry: the crawl that it is merged into.
    site_id: int | None = None  # Set on the runs of a site, and on its snapshot.
    is_snapshot: bool = False

    status: JobStatus = JobStatus.RUNNING
    is_marked_ended: bool = False  # `status` was set by the user, not reported by the provider.
    is_record_rebuilt: bool = False  # The stored record was corrupt, and was rebuilt from other rows.
    error: str = ""
    warning: str = ""
    phase: tuple[float, str] | None = None
    first_seen_at: float
    started_at: float
    ended_at: float | None = None
    last_activity_at: float  # When the provider last showed progress; `is_stalled` measures from it.
    last_page_at: float | None = None

    # Counts of locally stored data.
    page_count: int = 0
    page_counts_by_origin: dict[PageOrigin, int] = {}
    damaged_count: int = 0  # Pages, among `page_count`, whose stored copy fails its checksum.
    content_revision: int = 0  # Increases when a stored page is replaced or repaired.
    failed_url_count: int = 0
    resolved_failure_count: int = 0  # URLs that have a page although the provider reported a failure.
    skipped_count: int = 0
    cancelled_count: int = 0
    result_count: int = 0
    delivery_count: int = 0
    cache_hit_count: int = 0  # Pages that the provider served from its cache.
    no_url_count: int = 0  # Imported pages without a URL.
    requests_fresh_pages: bool = False
    expects_webhooks: bool = False

    provider_stats: ProviderStats = field(default_factory=ProviderStats)
    page_limit: int | None = None  # The limit that the provider applies.
    requested_page_limit: int | None = None
    is_page_limit_confirmed: bool | None = None  # None if the provider never changes a limit.
    scope: str = ""
    sequence_number: int | None = None
    metadata_json: str = ""
    provider_data: dict[str, Any] = {}

    # `page_count` when the provider's listing of the ended crawl confirmed that no page was missing.
    reconciled_page_count: int | None = None
    poll_state: PollState = field(default_factory=PollState)
    retry_state: RetryState = field(default_factory=RetryState)
    assessment: Assessment = field(default_factory=Assessment)
    last_event_state: CrawlState | None = None  # None until the first transaction that loads this crawl.

    @property
    def qualified_id(self) -> str:
        return f"{self.source}/{self.job_id}"

    @property
    def is_hidden(self) -> bool:
        """Whether the crawl is omitted from crawl lists and events."""
        return self.is_snapshot or self.parent_id is not None

    @property
    def host(self) -> str:
        return get_host(self.start_url) or self.first_host

    @property
    def name(self) -> str:
        if self.label:
            return self.label
        if self.sequence_number is not None:
            return f"{self.host}, set {self.sequence_number}"
        return self.host or f"{self.kind.capitalize()} {self.job_id[-8:]}"

    @property
    def has_ended(self) -> bool:
        return self.status is not JobStatus.RUNNING

    @property
    def failure_count(self) -> int:
        reported_count = self.provider_stats.reported_failure_count or 0
        return max(self.failed_url_count, reported_count - self.resolved_failure_count)

    @property
    def job_page_count(self) -> int:
        """`page_count` without the pages that retries added, which the provider's counts do not include."""
        return self.page_count - self.retry_state.added_page_count

    @property
    def missing_count(self) -> int | None:
        """Pages that are damaged, or that the provider reports and are not stored. None if unknown."""
        if self.provider_stats.reported_page_count is None:
            return self.damaged_count or None
        return max(self.provider_stats.reported_page_count - self.job_page_count, 0) + self.damaged_count

    @property
    def surplus_count(self) -> int:
        if not self.has_ended or self.provider_stats.reported_page_count is None:
            return 0
        return max(self.job_page_count - self.provider_stats.reported_page_count, 0)

    @property
    def known_page_count(self) -> int:
        """`page_count`, plus the pages that the provider reports and that are not stored."""
        return self.page_count + max((self.provider_stats.reported_page_count or 0) - self.job_page_count, 0)

    @property
    def credits_used(self) -> int | None:
        """The credits of the job and its retries. None if the provider has reported none."""
        job_credits, retry_credits = self.provider_stats.credits_used, self.retry_state.credits_used
        return (retry_credits or None) if job_credits is None else job_credits + retry_credits

    @property
    def is_retry_pending(self) -> bool:
        return self.retry_state.pending is not None

    @property
    def reconciled(self) -> bool:
        return self.is_job_reconciled and not self.is_retry_pending

    @property
    def is_job_reconciled(self) -> bool:
        """Computed on each access, so that a late page or a higher reported count revokes it."""
        return self.has_ended and self.reconciled_page_count == self.page_count and self.missing_count == 0

    @property
    def is_polling_finished(self) -> bool:
        """Whether the crawl is reconciled with no poll scheduled.

        A cancelled crawl can be reconciled and still be polled for its in-flight pages.
        """
        return self.reconciled and self.poll_state.next_poll_at is None

    @property
    def is_download_finished(self) -> bool:
        """Whether the job has ended, and the crawl is reconciled or has no poll scheduled."""
        if self.is_retry_pending:
            return False
        return self.has_ended and (self.reconciled or self.poll_state.next_poll_at is None)

    @property
    def is_assessed(self) -> bool:
        return (
            self.assessment.page_count == self.page_count
            and self.assessment.content_revision == self.content_revision
        )

    @property
    def suspect_count(self) -> int:
        return self.assessment.suspect_count

    @property
    def has_early_warning(self) -> bool:
        """Whether the job is running and all of its pages so far are suspect."""
        return (
            not self.has_ended and self.suspect_count == self.assessment.page_count >= MIN_EARLY_WARNING_PAGES
        )

    @property
    def limit_reached(self) -> bool:
        if self.provider_stats.is_limit_reached is not None:
            return self.provider_stats.is_limit_reached
        attempted_count = self.known_page_count + self.failure_count + self.skipped_count
        attempted_count -= self.retry_state.added_url_count
        return (
            self.kind is JobKind.CRAWL and self.page_limit is not None and attempted_count >= self.page_limit
        )

    @property
    def is_limit_lowered(self) -> bool:
        return self.page_limit is not None and self.page_limit < (self.requested_page_limit or 0)

    @property
    def is_limit_uncertain(self) -> bool:
        """Whether the provider may have lowered the limit, so that the crawl may have stopped early."""
        return self.is_page_limit_confirmed is False

    @property
    def cached_page_count(self) -> int:
        """The number of pages that came from the provider's cache although fresh pages were requested."""
        return self.cache_hit_count if self.requests_fresh_pages else 0

    @property
    def has_shrunk(self) -> bool:
        """Whether the job completed with under half the usable pages of the last healthy one of its scope."""
        usable_count = self.assessment.usable_count
        lost_count = self.assessment.baseline_page_count - usable_count
        return self.status is JobStatus.COMPLETED and lost_count > max(usable_count, _MIN_SHRINKAGE_PAGES - 1)

    @property
    def health(self) -> Health | None:
        """None until the download has finished and every stored page is assessed."""
        if not (self.is_download_finished and self.is_assessed):
            return None
        if not self.kind.has_pages:
            return Health.OK if self.status is JobStatus.COMPLETED else Health.BAD
        unusable_count = self.failure_count + self.suspect_count + self.damaged_count
        # A monitor check of an unchanged site can have no pages.
        lacks_pages = not self.assessment.usable_count and self.kind is not JobKind.MONITOR
        if lacks_pages or 2 * unusable_count > self.page_count + self.failure_count:
            return Health.BAD
        is_limited = self.limit_reached or self.is_limit_lowered
        if unusable_count or self.no_url_count or is_limited or self.cached_page_count or self.has_shrunk:
            return Health.WARNING
        return Health.OK

    def is_stalled(self, now: float) -> bool:
        return not self.has_ended and now - self.last_activity_at > STALL_TIMEOUT_SECONDS

    def get_state(self, now: float) -> CrawlState:
        poll_state = self.poll_state
        # A migrated crawl has no `last_event_state`. Its first assessment must not announce its end again.
        if self.is_download_finished and not self.is_assessed and self.last_event_state:
            return CrawlState.ASSESSING
        if self.reconciled:
            return CrawlState.RECONCILED
        if poll_state.error_code and (
            poll_state.next_poll_at is None or poll_state.consecutive_failures >= _MIN_FAILURES_WHEN_BLOCKED
        ):
            return CrawlState.BLOCKED
        if self.is_stalled(now):
            return CrawlState.STALLED
        if self.has_early_warning:
            return CrawlState.SUSPECT
        if poll_state.error_code:
            return CrawlState.RETRYING
        return CrawlState.SYNCING if self.has_ended else CrawlState.RUNNING

    def apply_progress(self, progress: ProgressUpdate, now: float) -> None:
        """Merge `progress` into this crawl. Reported counts and the status rank never decrease."""
        self.kind = progress.kind or self.kind
        is_new_batch = (
            progress.batch_count is not None and (progress.reported_page_count or 0) > self.known_page_count
        )
        if self.is_marked_ended and (progress.status or is_new_batch):
            self.mark_running()
        if progress.status and _STATUS_RANK[progress.status] > _STATUS_RANK[self.status]:
            self.status = progress.status
            self.ended_at = _merge_optional(min, self.ended_at, now)
        stats = self.provider_stats
        has_new_pages = (progress.reported_page_count or 0) > (stats.reported_page_count or 0)
        has_new_failures = (progress.reported_failure_count or 0) > max(
            self.failed_url_count, stats.reported_failure_count or 0
        )
        if has_new_pages or has_new_failures:
            self.last_activity_at = now
        if self.has_ended:
            self.ended_at = _merge_optional(min, self.ended_at, progress.ended_at)
        if progress.started_at is not None:
            self.started_at = min(self.started_at, progress.started_at)
        if progress.estimated_total is not None:
            stats.estimated_total = progress.estimated_total
        stats.reported_page_count = _merge_optional(
            max, stats.reported_page_count, progress.reported_page_count
        )
        stats.reported_failure_count = _merge_optional(
            max, stats.reported_failure_count, progress.reported_failure_count
        )
        stats.batch_count = _merge_optional(max, stats.batch_count, progress.batch_count)
        stats.credits_used = _merge_optional(max, stats.credits_used, progress.credits_used)
        stats.is_limit_reached = _merge_optional(max, stats.is_limit_reached, progress.is_limit_reached)
        self.phase = _merge_optional(max, self.phase, progress.phase)
        self.sequence_number = _merge_optional(max, self.sequence_number, progress.sequence_number)
        self.page_limit = _merge_optional(min, self.page_limit, progress.page_limit)
        self.is_page_limit_confirmed = _merge_optional(
            max, self.is_page_limit_confirmed, progress.is_page_limit_confirmed
        )
        # A count above an unconfirmed limit proves that the provider did not lower the requested limit.
        if (
            self.is_limit_uncertain
            and self.is_limit_lowered
            and self.known_page_count > (self.page_limit or 0)
        ):
            self.page_limit, self.is_page_limit_confirmed = self.requested_page_limit, True
        self.requests_fresh_pages |= progress.requests_fresh_pages
        self.error = max(self.error, progress.error)
        self.warning = max(self.warning, progress.warning)
        self.metadata_json = max(self.metadata_json, progress.metadata_json)
        self.start_url = self.start_url or progress.start_url
        self.scope = self.scope or progress.scope
        if progress.provider_data:
            self.provider_data |= progress.provider_data

    def mark_running(self) -> None:
        """Reset `status` to RUNNING when a completed job resumes, as when URLs are appended to a batch."""
        self.status = JobStatus.RUNNING
        self.is_marked_ended = False
        self.ended_at = self.reconciled_page_count = None

    def mark_ended(self, now: float) -> None:
        """Set `status` to COMPLETED until the provider reports a status or a new batch of pages."""
        self.status = JobStatus.COMPLETED
        self.is_marked_ended = True
        self.ended_at = now


def get_host(url: str) -> str:
    try:
        # Without the path, the URLs of one site share an entry in the cache of `urlsplit`.
        return urlsplit("/".join(url.split("/", 3)[:3])).hostname or ""
    except ValueError:
        return ""


def _merge_optional[T](merge: Callable[[T, T], T], current: T | None, reported: T | None) -> T | None:
    """Return `merge(current, reported)`, or the other value if one of them is None."""
    if current is None:
        return reported
    if reported is None:
        return current
    return merge(current, reported)
