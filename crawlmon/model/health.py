"""Suspect pages and crawl health. The enum values are persisted and documented."""

from enum import StrEnum

from msgspec import Struct


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    BAD = "bad"


class SuspectReason(StrEnum):
    """Why the fetched content is probably not the requested page."""

    ERROR_STATUS = "error_status"
    EMPTY = "empty"
    SIGN_IN = "sign_in"
    PAYWALL = "paywall"
    CHALLENGE = "challenge"
    LOADING = "loading"
    ERROR_PAGE = "error_page"
    NAVIGATION_ONLY = "navigation_only"
    SHARED_TEXT = "shared_text"
    SHARED_REDIRECT = "shared_redirect"
    TEXT_LOSS = "text_loss"
    USER = "user"


class PageVerdict(Struct, frozen=True):
    detected_reason: SuspectReason | None = None  # From the classifier.
    override: bool | None = None  # Whether the page is suspect according to the user.

    @property
    def reason(self) -> SuspectReason | None:
        """The reason with `override` applied, or None if the page is not suspect."""
        if self.override is None:
            return self.detected_reason
        return (self.detected_reason or SuspectReason.USER) if self.override else None


class Assessment(Struct, frozen=True, kw_only=True):
    """Totals of the verdicts on the first `page_count` pages of a crawl, with overrides applied."""

    page_count: int = 0
    content_revision: int = 0  # `Crawl.content_revision` of the assessed pages.
    suspect_counts: dict[SuspectReason, int] = {}
    not_found_count: int = 0  # Pages with status 404 or 410, which are neither suspect nor usable.
    baseline_page_count: int = 0  # The usable pages of the last healthy crawl of the same scope.
    revision: int = 0  # Increases when a verdict changes.

    @property
    def suspect_count(self) -> int:
        return sum(self.suspect_counts.values())

    @property
    def usable_count(self) -> int:
        return max(self.page_count - self.suspect_count - self.not_found_count, 0)
