"""Updates to a crawl, parsed from a webhook delivery or an API response.

Updates are idempotent and commutative: repeating or reordering them produces the same crawl.
"""

from enum import StrEnum
from typing import Any

from msgspec import Struct


class JobKind(StrEnum):
    CRAWL = "crawl"
    BATCH = "batch"
    EXTRACT = "extract"
    AGENT = "agent"
    MONITOR = "monitor"
    FILE_SET = "file_set"

    @property
    def has_pages(self) -> bool:
        return self not in (JobKind.EXTRACT, JobKind.AGENT)


class JobStatus(StrEnum):
    """Job statuses in ascending precedence.

    CANCELLED is last because Firecrawl reports a cancelled crawl as completed, and a cancelled agent run as
    failed.
    """

    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class DocumentFormat(StrEnum):
    """The schema of a page's JSON, which selects its decoder."""

    FIRECRAWL = "firecrawl"  # Also the schema of Sila, Wayfern, Sichta and Tazpal documents.
    APIFY = "apify"
    CLOUDFLARE = "cloudflare"


class PageUpdate(Struct):
    """One document: the JSON object at `start:end` of the bytes that it was parsed from.

    If the provider gives pages no id, `key` is the URL, and `digest` distinguishes the pages of one URL.
    `position` is the page's index in the webhook sequence, which distinguishes pages with equal digests.
    """

    key: str
    url: str
    start: int
    end: int
    final_url: str = ""
    title: str = ""
    status_code: int | None = None
    digest: str = ""
    position: int | None = None
    change_type: str = ""  # Reported by a monitor check: same, new, changed or removed.
    document_format: DocumentFormat = DocumentFormat.FIRECRAWL
    is_cached: bool = False  # The provider served the page from its cache.


class FailureKind(StrEnum):
    """In ascending precedence: SKIPPED or CANCELLED, from a webhook or a poll, overrides FAILED."""

    FAILED = "failed"
    SKIPPED = "skipped"  # Excluded by robots.txt or a path filter, or a redirect to a scraped page.
    CANCELLED = "cancelled"


class PageFailure(Struct):
    url: str
    message: str = ""
    code: str = ""
    kind: FailureKind = FailureKind.FAILED


class ResultKind(StrEnum):
    ACTION = "action"  # A step of an agent run.
    ANSWER = "answer"  # The output of an extract job or an agent run.
    PARTIAL = "partial"  # The incomplete output of an agent run that failed or was cancelled.
    SUMMARY = "summary"  # A monitor check's totals.


class ResultUpdate(Struct):
    """A job output other than a page: the JSON value at `start:end`."""

    kind: ResultKind
    key: str
    start: int
    end: int


class ProgressUpdate(Struct, kw_only=True):
    """Crawl-level values reported by the provider. None or an empty string means "not reported"."""

    # A job that is attached by its id alone is treated as a crawl until an update sets `kind`.
    kind: JobKind | None = None
    status: JobStatus | None = None
    error: str = ""
    warning: str = ""
    reported_page_count: int | None = None  # The number of pages that the provider scraped successfully.
    reported_failure_count: int | None = None
    estimated_total: int | None = None  # The provider's current estimate of the final page count.
    batch_count: int | None = None  # The length of the listing, if the provider counts in batches.
    credits_used: int | None = None
    phase: tuple[float, str] | None = None  # The event's timestamp and the provider's phase name.
    start_url: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    page_limit: int | None = None
    is_limit_reached: bool | None = None  # From a provider that knows whether the limit left URLs out.
    # False if the provider may apply a limit other than `page_limit`. True takes precedence.
    is_page_limit_confirmed: bool | None = None
    requests_fresh_pages: bool = False  # The job was started with the provider's cache disabled.
    scope: str = ""  # Equal for two crawls only if they were configured to cover the same pages.
    # The crawl's number among those of its site, if the provider assigns one.
    sequence_number: int | None = None
    metadata_json: str = ""  # The user-defined `metadata` JSON that the webhook echoes.
    # Provider-specific values needed for polling. The keys are persisted.
    provider_data: dict[str, Any] | None = None


type Update = PageUpdate | PageFailure | ResultUpdate | ProgressUpdate
