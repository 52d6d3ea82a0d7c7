"""Types for starting and discovering jobs at a provider."""

from typing import Any

from msgspec import Struct, field

from crawlmon.model.updates import JobKind, PageFailure, ProgressUpdate

DEFAULT_PAGE_LIMIT = 100


class CrawlRequest(Struct, frozen=True, kw_only=True):
    """The parameters of a new job: a site to crawl or, if `is_batch` is set, a list of URLs to scrape."""

    urls: tuple[str, ...]
    is_batch: bool = False
    page_limit: int = DEFAULT_PAGE_LIMIT
    include_paths: tuple[str, ...] = ()
    exclude_paths: tuple[str, ...] = ()
    formats: tuple[str, ...] = ("markdown",)
    label: str = ""
    provider_options: dict[str, Any] = {}  # Validated by the provider's `crawl_options_type`.
    allows_unknown_options: bool = False  # Undeclared keys of `provider_options` are sent unchecked.
    header_names: tuple[str, ...] = ()
    header_entry: str = ""  # The name of the secret store entry that has the values of `header_names`.

    @property
    def max_page_count(self) -> int:
        return len(self.urls) if self.is_batch else self.page_limit


class WebhookTarget(Struct, frozen=True):
    """A webhook URL and its credentials. Either `token` or `signing_secret` may be empty."""

    url: str
    token: str = ""
    signing_secret: str = ""

    def __repr__(self) -> str:
        return f"WebhookTarget({self.url!r})"


class RemoteJob(Struct):
    """A job at a provider, which may or may not be attached as a crawl."""

    job_id: str
    kind: JobKind = JobKind.CRAWL
    progress: ProgressUpdate = field(default_factory=ProgressUpdate)
    rejected_urls: list[PageFailure] = []  # Requested URLs that the provider excluded from the job.


class UndeliveredWebhook(Struct, frozen=True):
    """An entry in the provider's webhook log for a delivery that failed permanently."""

    id: str
    type: str
    attempted_at: float
    reason: str
