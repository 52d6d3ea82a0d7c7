"""The state of a crawl's retries. A retry fetches URLs in a hidden batch job, which is then merged."""

from msgspec import Struct


class RetryResult(Struct, kw_only=True):
    url_count: int
    added_count: int = 0  # URLs that had no page, and have one that is not suspect.
    replaced_count: int = 0  # Suspect or damaged pages that were replaced.
    error: str = ""  # Why the job did not start or complete.


class PendingRetry(Struct, kw_only=True):
    """Stored before the start request, so that the job can be identified if its id is never stored."""

    label: str  # Unique. Some providers echo it in webhooks.
    first_url: str
    requested_at: float
    job_crawl_id: int | None = None  # The hidden crawl. None until the start response is stored.
    result: RetryResult  # The totals of the batches that are merged so far.


class RetryState(Struct, kw_only=True):
    pending: PendingRetry | None = None
    attempt_count: int = 0
    last_result: RetryResult | None = None
    added_page_count: int = 0  # Pages, among `Crawl.page_count`, that the crawl's own job did not return.
    added_url_count: int = 0  # Pages and failures of URLs that the crawl's own job did not attempt.
    credits_used: int = 0
