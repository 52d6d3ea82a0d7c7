"""The state of a crawl, and the events that record its changes."""

from enum import StrEnum

from msgspec import Struct


class CrawlState(StrEnum):
    RUNNING = "running"
    STALLED = "stalled"  # The job has not ended, and shows no activity.
    SUSPECT = "suspect"  # The job is running, and all of its pages so far are suspect.
    SYNCING = "syncing"  # The job has ended, and polling has not confirmed that all pages are stored.
    RETRYING = "retrying"  # The last poll failed, and the next one may succeed.
    BLOCKED = "blocked"  # Polling has stopped or keeps failing. The user may have to act.
    ASSESSING = "assessing"  # The download has finished. `Crawl.health` is known in the next state.
    RECONCILED = "reconciled"


class CrawlEvent(Struct, frozen=True):
    """A change of `CrawlState`, appended in the transaction that causes it.

    A late page revokes RECONCILED, so one crawl can reach that state several times.
    """

    id: int
    crawl_id: int
    state: CrawlState
    created_at: float
