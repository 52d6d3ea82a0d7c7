"""The reasons why a discovered URL does not become a page."""

from enum import StrEnum

from crawlmon.model import FailureKind, PageFailure


class SkipCode(StrEnum):
    ROBOTS_BLOCKED = "ROBOTS_BLOCKED"
    OUT_OF_SCOPE = "OUT_OF_SCOPE"
    EXCLUDED = "EXCLUDED"
    UNSUPPORTED_TYPE = "UNSUPPORTED_TYPE"
    TOO_LARGE = "TOO_LARGE"
    DUPLICATE_REDIRECT = "DUPLICATE_REDIRECT"
    DUPLICATE_URL = "DUPLICATE_URL"
    URL_TRAP = "URL_TRAP"
    DEPTH_LIMIT = "DEPTH_LIMIT"
    PAGE_LIMIT = "PAGE_LIMIT"


class FailureCode(StrEnum):
    CONNECTION_FAILED = "CONNECTION_FAILED"
    TLS_ERROR = "TLS_ERROR"
    TIMEOUT = "TIMEOUT"
    INVALID_RESPONSE = "INVALID_RESPONSE"
    REDIRECT_LOOP = "REDIRECT_LOOP"
    PRIVATE_ADDRESS = "PRIVATE_ADDRESS"
    ROBOTS_UNAVAILABLE = "ROBOTS_UNAVAILABLE"
    RATE_LIMITED = "RATE_LIMITED"
    CONVERSION_FAILED = "CONVERSION_FAILED"
    RENDER_FAILED = "RENDER_FAILED"


class UrlError(Exception):
    """One URL was skipped or failed. The crawl continues."""

    def __init__(self, code: SkipCode | FailureCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    def build_failure(self, url: str) -> PageFailure:
        kind = FailureKind.SKIPPED if isinstance(self.code, SkipCode) else FailureKind.FAILED
        return PageFailure(url, str(self), self.code.value, kind)
