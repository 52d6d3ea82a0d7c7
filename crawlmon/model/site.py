"""Sites, their runs and the entries of their snapshots. The enum values are persisted and documented."""

from enum import StrEnum

from msgspec import Struct

from crawlmon.model.health import Health
from crawlmon.model.jobs import CrawlRequest


class SiteSettings(Struct, frozen=True, kw_only=True):
    """The part of a site that the user edits."""

    name: str
    source: str
    request: CrawlRequest
    schedule: str = ""  # A cron expression in local time. Empty: the site runs only on request.
    monthly_credit_budget: int | None = None
    keep_run_count: int | None = None  # None keeps every run.
    ignore_patterns: tuple[str, ...] = ()  # Regular expressions for text that change alerts ignore.


class Site(Struct, kw_only=True):
    id: int
    settings: SiteSettings
    created_at: float
    is_paused: bool = False
    next_run_at: float | None = None  # None if the site is paused or has no schedule.
    failed_start_count: int = 0  # Consecutive scheduled runs that the provider did not start.
    active_run_id: int | None = None
    quarantined_run_id: int | None = None

    snapshot_crawl_id: int  # The hidden crawl that holds the snapshot's pages.
    revision: int = 0  # Increases when an accepted run adds, changes or removes a page.
    page_count: int = 0
    stale_count: int = 0
    not_seen_count: int = 0
    updated_at: float | None = None  # When the last run was accepted.
    accepted_request: CrawlRequest | None = None  # The request of that run.

    @property
    def name(self) -> str:
        return self.settings.name


class RunTrigger(StrEnum):
    MANUAL = "manual"
    SCHEDULE = "schedule"
    SAVED = "saved"  # A finished crawl that became a run.


class RunStatus(StrEnum):
    STARTING = "starting"  # The start request may have been sent, and no job is recorded.
    CRAWLING = "crawling"
    CHECKING = "checking"  # Fetching the failed, suspect and absent pages.
    APPLYING = "applying"  # Updating the snapshot.
    ACCEPTED = "accepted"
    QUARANTINED = "quarantined"
    DISCARDED = "discarded"
    SUPERSEDED = "superseded"  # Quarantined, and followed by another run.
    FAILED = "failed"
    SKIPPED = "skipped"  # Not started, because of the credit budget.

    @property
    def is_active(self) -> bool:
        return self in (RunStatus.STARTING, RunStatus.CRAWLING, RunStatus.CHECKING, RunStatus.APPLYING)


class SiteRun(Struct, kw_only=True):
    """One run of a site. It outlives its crawl, so that the history and the spent credits remain."""

    id: int = 0  # Assigned when the run is first saved.
    site_id: int
    trigger: RunTrigger
    status: RunStatus = RunStatus.STARTING
    message: str = ""  # Why the run is quarantined, failed or skipped, or why its checks failed.
    crawl_id: int | None = None
    job_id: str = ""
    started_at: float
    finished_at: float | None = None
    credits_used: int = 0  # An estimate until the provider reports the number.

    health: Health | None = None
    page_count: int = 0
    failure_count: int = 0
    suspect_count: int = 0
    # The changes to the snapshot. For a quarantined run, the changes that accepting it would make.
    added_count: int = 0
    changed_count: int = 0
    removed_count: int = 0
    revision: int | None = None  # `Site.revision` after the run was accepted.


class PageState(StrEnum):
    GOOD = "good"
    STALE = "stale"  # The page failed or was suspect, so the snapshot has an older version.
    NOT_SEEN = "not_seen"  # The page was absent, and was not fetched directly.
    REMOVED = "removed"  # A tombstone, which deltas need.


class ChangeKind(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"


class SnapshotEntry(Struct, frozen=True, kw_only=True):
    url: str  # The first spelling of the page's URL, which determines its id in exports.
    fetch_url: str  # The spelling at which the page was last good.
    page_id: int | None  # In the snapshot's crawl. None for a tombstone.
    state: PageState
    state_since: float
    reason: str = ""  # Why `state` is not GOOD.
    fingerprint: bytes
    text_length: int
    added_revision: int
    revision: int  # The revision that last added, changed or removed the page.
