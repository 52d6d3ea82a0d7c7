"""Derives the progress segments, metrics and text of the crawl overview and the crawl list."""

import json
from contextlib import suppress

from msgspec import Struct

from crawlmon.model import Crawl, JobKind, JobStatus, PageOrigin, Severity
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import has_page_webhooks
from crawlmon.services.crawl_summary import CrawlSummary, estimate_remaining_seconds
from crawlmon.utils.formatting import format_date, format_duration, format_time, to_local_datetime

_JOB_KIND_LABELS = {
    JobKind.BATCH: "batch",
    JobKind.EXTRACT: "extract",
    JobKind.AGENT: "agent run",
    JobKind.MONITOR: "monitor check",
}


class Metric(Struct, frozen=True):
    value: str
    caption: str
    tooltip: str = ""
    severity: Severity | None = None  # The severity of the matching progress bar segment.


class ProgressSegments(Struct, frozen=True):
    segments: tuple[tuple[Severity, int], ...]
    total: int | None  # None while the size of the crawl is unknown.


def is_imported(crawl: Crawl) -> bool:
    return PageOrigin.IMPORTED in crawl.page_counts_by_origin


def is_unfinished(crawl: Crawl) -> bool:
    """Return whether `crawl` is running, or is not reconciled and has a poll scheduled."""
    return not crawl.has_ended or (not crawl.reconciled and crawl.poll_state.next_poll_at is not None)


def _get_expected_page_count(crawl: Crawl) -> int | None:
    if crawl.has_ended:
        return crawl.known_page_count
    return (
        max(crawl.provider_stats.estimated_total, crawl.known_page_count)
        if crawl.provider_stats.estimated_total
        else None
    )


def build_detailed_progress(crawl: Crawl) -> ProgressSegments:
    recovered_count = crawl.page_counts_by_origin.get(PageOrigin.RECOVERED, 0)
    segments = (
        (Severity.ACTIVE, crawl.page_count - recovered_count),
        (Severity.GOOD, recovered_count),
        (Severity.WARNING, crawl.missing_count or 0),
        (Severity.BAD, crawl.failure_count),
    )
    expected_count = _get_expected_page_count(crawl)
    return ProgressSegments(
        segments, None if expected_count is None else expected_count + crawl.failure_count
    )


def build_compact_progress(crawl: Crawl, severity: Severity) -> ProgressSegments:
    if crawl.reconciled or not crawl.kind.has_pages:
        return ProgressSegments(((severity, 1),), 1 if crawl.reconciled else None)
    return ProgressSegments(((severity, crawl.page_count),), _get_expected_page_count(crawl))


def get_completed_fraction(crawls: list[Crawl]) -> float | None:
    """Return the combined progress of `crawls`, excluding those of unknown size; None if all are unknown."""
    page_counts = [
        (crawl.page_count, expected_count)
        for crawl in crawls
        if (expected_count := _get_expected_page_count(crawl))
    ]
    return (
        sum(page_count for page_count, _ in page_counts)
        / sum(expected_count for _, expected_count in page_counts)
        if page_counts
        else None
    )


def build_page_metrics(crawl: Crawl) -> list[Metric]:
    """Return page counts by origin, then missing and failed counts. Omits origins that do not apply."""
    provider_title = PROVIDERS[crawl.provider].title
    expects_webhooks = crawl.expects_webhooks or PageOrigin.WEBHOOK in crawl.page_counts_by_origin
    expects_page_webhooks = expects_webhooks and has_page_webhooks(PROVIDERS[crawl.provider])
    expected_origins = set()
    if expects_page_webhooks:
        expected_origins = {PageOrigin.WEBHOOK, PageOrigin.RECOVERED}
    elif not is_imported(crawl):
        expected_origins = {PageOrigin.FETCHED}
    origin_specs = (
        (PageOrigin.WEBHOOK, "by webhook", f"Delivered by {provider_title}.", Severity.ACTIVE),
        (PageOrigin.FETCHED, "fetched", f"Polled from {provider_title}.", Severity.ACTIVE),
        (PageOrigin.IMPORTED, "imported", "Read from a file.", Severity.ACTIVE),
        (PageOrigin.RECOVERED, "recovered", "Polled, because their webhooks did not arrive.", Severity.GOOD),
    )
    metrics = [
        Metric(f"{crawl.page_counts_by_origin.get(origin, 0):,}", caption, tooltip, severity)
        for origin, caption, tooltip, severity in origin_specs
        if origin in expected_origins or crawl.page_counts_by_origin.get(origin)
    ]
    if crawl.missing_count is None:
        tooltip = f"{provider_title} has not reported a page count."
        metrics.append(Metric("?", "missing", tooltip, Severity.WARNING))
    else:
        is_fetching = crawl.missing_count and not crawl.poll_state.error_code
        caption = "missing, fetching" if is_fetching else "missing"
        tooltip = f"Reported by {provider_title}, but not downloaded."
        metrics.append(Metric(f"{crawl.missing_count:,}", caption, tooltip, Severity.WARNING))
    tooltip = f"{provider_title} could not load these pages."
    metrics.append(Metric(f"{crawl.failure_count:,}", "failed", tooltip, Severity.BAD))
    if crawl.suspect_count:
        tooltip = "Downloaded, but probably not the requested content. See Audit."
        metrics.append(Metric(f"{crawl.suspect_count:,}", "suspect", tooltip))
    return metrics


def build_rate_metrics(crawl: Crawl, pages_per_minute: float | None, now: float) -> list[Metric]:
    metrics = []
    if crawl.ended_at is not None:
        if crawl.ended_at - crawl.started_at >= 1:
            metrics.append(Metric(format_duration(crawl.ended_at - crawl.started_at), "duration"))
    elif not crawl.kind.has_pages:
        metrics.append(Metric(format_duration(now - crawl.started_at), "elapsed"))
    elif pages_per_minute is not None:
        metrics.append(Metric(f"{pages_per_minute:,.0f}", "pages/min", "Over the last two minutes."))
    if (remaining_seconds := estimate_remaining_seconds(crawl, pages_per_minute, now)) is not None:
        metrics.append(
            Metric(
                format_duration(remaining_seconds),
                "left, estimated",
                "The total can grow as links are found.",
            )
        )
    if crawl.credits_used is not None:
        metrics.append(
            Metric(
                f"{crawl.credits_used:,}",
                "credit" if crawl.credits_used == 1 else "credits",
            )
        )
    return metrics


def format_list_entry(
    crawl: Crawl, summary: CrawlSummary, remaining_seconds: float | None, now: float
) -> tuple[str, str]:
    """Return the two crawl list texts of `crawl`: its provider and start time, and its status."""
    origin_parts = ["Imported" if is_imported(crawl) else PROVIDERS[crawl.provider].title]
    if crawl.reconciled:
        is_today = to_local_datetime(crawl.started_at).date() == to_local_datetime(now).date()
        origin_parts.append(
            format_time(crawl.started_at, now) if is_today else format_date(crawl.started_at, now)
        )
    is_complete = summary.severity is Severity.GOOD and crawl.status is JobStatus.COMPLETED
    status_text = f"✓ {summary.headline}" if is_complete else summary.headline
    return (
        " · ".join(origin_parts),
        status_text
        if remaining_seconds is None
        else f"{status_text} · {format_duration(remaining_seconds)} left",
    )


def format_subtitle(crawl: Crawl, now: float) -> str:
    parts = [f"{PROVIDERS[crawl.provider].title} {_JOB_KIND_LABELS.get(crawl.kind, '')}".strip()]
    if crawl.source != crawl.provider:
        parts.append(crawl.source)
    if crawl.label and crawl.host:
        parts.append(crawl.host)
    parts.append(f"started {format_time(crawl.started_at, now)}")
    if crawl.ended_at is not None:
        parts.append(f"ended {format_time(crawl.ended_at, now)}")
    elif crawl.last_page_at is not None:
        parts.append(f"last page {format_duration(now - crawl.last_page_at)} ago")
    return " · ".join(parts + _format_user_metadata(crawl.metadata_json))


def _format_user_metadata(metadata_json: str) -> list[str]:
    """Format the user's job metadata as "key: value" strings, omitting the keys that crawlmon adds."""
    with suppress(ValueError, RecursionError):
        if len(metadata_json) < 10_000 and isinstance(fields := json.loads(metadata_json), dict):
            internal_keys = ("receiver", "label") if fields.get("receiver") == "crawlmon" else ()
            return [
                f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
                for key, value in fields.items()
                if key not in internal_keys
            ]
    return [metadata_json[:200]] if metadata_json else []
