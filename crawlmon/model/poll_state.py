"""The poller's state for one crawl."""

from enum import StrEnum
from typing import Any

from msgspec import Struct


class PollErrorCode(StrEnum):
    """The reason that the poller cannot reconcile a crawl."""

    MISSING_API_KEY = "no_key"
    MISSING_API_URL = "no_address"
    MISSING_SOURCE = "no_source"
    MISSING_HEADER = "no_header"
    KEYRING_LOCKED = "keyring_locked"
    INVALID_API_KEY = "key_refused"
    RATE_LIMIT = "rate_limit"
    PROVIDER_DOWN = "provider_down"
    NOT_FOUND = "not_found"
    EXPIRED = "expired"
    INVALID_RESPONSE = "not_understood"
    INCOMPLETE_LISTING = "not_served"  # The provider's page count exceeds its listing.


class PollState(Struct):
    """The poller's state for one crawl.

    Poll and sync requests are counters, so a request that arrives during a poll cycle is not lost.
    """

    cursor: dict[str, Any] = {}
    next_poll_at: float | None = 0  # None suspends polling until the source changes or a sync is requested.
    last_poll_at: float | None = None
    error_code: PollErrorCode | None = None
    error_message: str = ""
    response_excerpt: str = ""  # The prefix of a response body that could not be parsed.
    consecutive_failures: int = 0
    # `reported_page_count` when the listing was last restarted at offset 0.
    relisted_at_count: int | None = None
    webhook_sequence: int = 0
    syncs_requested: int = 0
    syncs_completed: int = 0

    def request_poll(self) -> None:
        """Request an immediate poll after a webhook.

        If `error_code` is set, does so only when the retries for NOT_FOUND or INCOMPLETE_LISTING are
        exhausted; an active backoff is not shortened.
        """
        self.webhook_sequence += 1
        are_retries_exhausted = self.next_poll_at is None and self.error_code in (
            PollErrorCode.NOT_FOUND,
            PollErrorCode.INCOMPLETE_LISTING,
        )
        if self.error_code is None or are_retries_exhausted:
            self.next_poll_at = 0

    def request_sync(self) -> None:
        self.syncs_requested += 1
        self.next_poll_at = 0
        self.consecutive_failures = 0
        self.relisted_at_count = None

    def copy_outcome(self, other: PollState) -> None:
        """Copy the error and the next poll time of `other`."""
        self.next_poll_at = other.next_poll_at
        self.error_code = other.error_code
        self.error_message = other.error_message
        self.response_excerpt = other.response_excerpt
        self.consecutive_failures = other.consecutive_failures

    @property
    def has_failed_permanently(self) -> bool:
        """Whether polling has stopped, and no change to the source can get more pages."""
        return self.next_poll_at is None and self.error_code in (
            PollErrorCode.NOT_FOUND,
            PollErrorCode.EXPIRED,
            PollErrorCode.INCOMPLETE_LISTING,
        )

    @property
    def is_sync_pending(self) -> bool:
        return self.syncs_requested > self.syncs_completed
