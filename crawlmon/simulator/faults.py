"""Fault injection settings for a simulated provider."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

type ApiFault = Literal["hang", "cut", "html", "redirect", "endless_body", "endless_paging"]
type BundleFault = Literal["wrong_hash", "missing_member", "extra_member", "bomb", "not_an_archive"]


@dataclass(kw_only=True, slots=True)
class FaultConfig:
    """Every field can be changed while the simulator runs. The defaults inject no faults."""

    seed: int = 0

    # Webhooks. Each rate is a probability per event, including terminal events.
    drop_rate: float = 0.0
    """A dropped event is neither sent nor retried."""
    duplicate_rate: float = 0.0
    reorder_rate: float = 0.0
    """A reordered event is delayed by up to 50 events, or until the job pauses or ends."""
    dropped_event_types: Collection[str] = ()
    """Event types that are always dropped, such as "crawl.completed"."""
    webhook_outage: bool = False
    """Attempts fail with a connection error and are retried according to the provider's `RetryPolicy`."""
    retry_delay_scale: float = 1.0
    """Multiplies `RetryPolicy.delays_seconds`."""
    clock_skew_seconds: float = 0.0
    """Seconds added to the signature timestamp."""

    # All REST APIs.
    latency_seconds: float = 0.0
    api_outage_status: int | None = None
    """The HTTP status code returned for every request."""
    api_fault: ApiFault | None = None
    """The faults "hang" (no response until cleared) and "cut" (truncated body) apply after the handler ran.
    "redirect" points to `Simulator.foreign_origin`. "endless_paging" repeats the rows at increasing offsets.
    """
    healthy_request_count: int = 0
    """Remaining requests exempt from `api_outage_status` and `api_fault`. Decremented per request."""
    rate_limit: int | None = None
    """Requests allowed per `rate_window_seconds`. Firecrawl counts start and status requests separately."""
    rate_window_seconds: float = 60.0
    retry_after_format: Literal["text", "header", "field", "none"] = "text"
    """The part of a 429 response that contains the retry delay."""

    # All page listings and batches.
    null_row_offsets: Collection[int] = ()
    """Row offsets that are listed as JSON null."""
    repeat_rows_after: int | None = None
    """From this offset on, the listing repeats its first rows."""
    lost_urls: Collection[str] = ()
    """URLs that a job started through the API omits, with no page, event or error."""

    # Firecrawl's routes. Cloudflare's also omit rows, and Apify's item count also lags.
    premature_completion: bool = False
    """The status route reports "completed" for a running job, with its actual counts."""
    credit_lookup_fails: bool = False
    ignores_max_age: bool = False
    initial_not_found_count: int = 0
    """The number of initial requests per job that return 404."""
    unreadable_row_offsets: Collection[int] = ()
    """Row offsets that count toward `completed` and `next`, but whose documents are omitted."""
    status_lag_pages: int = 0
    """The number of most recent pages that the status route omits while a job is running."""

    # Sichta's bundles.
    bundle_format: Literal["zip", "tar", "tar.gz"] = "zip"
    bundle_fault: BundleFault | None = None
    """Applies to the last file of a set, except for "extra_member" and "not_an_archive"."""
    bomb_bytes: int = 2**31
    """The uncompressed size of the last file when `bundle_fault` is "bomb"."""
