"""A crawl's summary text: how many pages are downloaded, how many are missing, and why."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from crawlmon.model import Crawl, Health, JobKind, JobStatus, PageOrigin, PollErrorCode, Severity
from crawlmon.model.site import RunStatus
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import (
    can_cancel,
    can_start,
    get_required_terminal_events,
)
from crawlmon.services.crawl_warnings import list_failure_messages, list_warnings
from crawlmon.services.health_summary import list_health_issues
from crawlmon.store import Store
from crawlmon.store.deliveries import DeliveryFilter
from crawlmon.utils.formatting import format_duration, format_time, pluralize

_REJECTION_MARGIN_SECONDS = 60.0  # A job's webhooks can precede its start response and follow its end.


class SuggestedAction(StrEnum):
    """An action that can resolve the crawl's problem. The GUI has a button for each."""

    EDIT_SOURCE = "edit_source"
    SYNC = "sync"
    CANCEL = "cancel"
    MARK_ENDED = "mark_ended"
    SHOW_RESPONSE = "show_response"  # Shows `crawl.poll_state.response_excerpt`.
    SHOW_AUDIT = "show_audit"
    RAISE_LIMIT = "raise_limit"


class CrawlSummary(Struct, frozen=True):
    state_label: str  # One word, for the status chip.
    headline: str  # A short phrase, for crawl lists.
    severity: Severity
    messages: list[str]  # The full summary, as sentences. Never empty.
    needs_attention: bool = False
    suggested_action: SuggestedAction | None = None

    @property
    def text(self) -> str:
        return " ".join(self.messages)


class _ErrorDescription(NamedTuple):
    label: str
    suggested_action: SuggestedAction | None = None
    advice: str = ""


class _StateDescription(NamedTuple):
    headline: str
    severity: Severity
    messages: list[str]
    suggested_action: SuggestedAction | None = None


_ERROR_DESCRIPTIONS = {
    PollErrorCode.MISSING_API_KEY: _ErrorDescription(
        "no API key", SuggestedAction.EDIT_SOURCE, "Add an API key to the source."
    ),
    PollErrorCode.MISSING_API_URL: _ErrorDescription(
        "no API URL", SuggestedAction.EDIT_SOURCE, "Set the source's {api_url_label}."
    ),
    PollErrorCode.MISSING_SOURCE: _ErrorDescription("no source"),
    PollErrorCode.MISSING_HEADER: _ErrorDescription("no header value", SuggestedAction.SYNC),
    PollErrorCode.KEYRING_LOCKED: _ErrorDescription("keyring locked", SuggestedAction.SYNC),
    PollErrorCode.INVALID_API_KEY: _ErrorDescription(
        "invalid API key", SuggestedAction.EDIT_SOURCE, "Polling has stopped until the key changes."
    ),
    PollErrorCode.RATE_LIMIT: _ErrorDescription("rate limit"),
    PollErrorCode.PROVIDER_DOWN: _ErrorDescription("retrying", SuggestedAction.SYNC),
    PollErrorCode.NOT_FOUND: _ErrorDescription("not found", SuggestedAction.SYNC),
    PollErrorCode.EXPIRED: _ErrorDescription("results expired"),
    PollErrorCode.INVALID_RESPONSE: _ErrorDescription("invalid response", SuggestedAction.SHOW_RESPONSE),
    PollErrorCode.INCOMPLETE_LISTING: _ErrorDescription("incomplete listing", SuggestedAction.SYNC),
}


def estimate_remaining_seconds(crawl: Crawl, pages_per_minute: float | None, now: float) -> float | None:
    """Return None unless `crawl` is progressing and the provider's estimated total exceeds its page count."""
    remaining_page_count = (crawl.provider_stats.estimated_total or 0) - crawl.known_page_count
    if crawl.has_ended or crawl.is_stalled(now) or not pages_per_minute or remaining_page_count <= 0:
        return None
    return remaining_page_count * 60 / pages_per_minute


def summarize_stored_crawl(store: Store, crawl: Crawl, now: float) -> CrawlSummary:
    """Summarize `crawl`, including skipped sequence numbers, rejected deliveries and a quarantine."""
    rejection_reason = None
    if crawl.expects_webhooks and (
        not crawl.delivery_count or crawl.page_counts_by_origin.get(PageOrigin.RECOVERED)
    ):
        # A rejected body is unauthenticated, so it is matched to the crawl by time and not by its job id.
        # A verified delivery shows that the secret works, so earlier rejections belong to other jobs.
        last_deliveries = store.deliveries.list_recent(DeliveryFilter(crawl_id=crawl.id), limit=1)
        rejection_reason = store.rejected_deliveries.find_last_reason(
            crawl.source,
            last_deliveries[0].received_at
            if last_deliveries
            else crawl.first_seen_at - _REJECTION_MARGIN_SECONDS,
            (crawl.ended_at or now) + _REJECTION_MARGIN_SECONDS,
        )
    summary = summarize_crawl(crawl, now, store.crawls.get_skipped_sequence_numbers(crawl), rejection_reason)
    site = store.sites.get_by_id(crawl.site_id) if crawl.site_id else None
    run = site and store.sites.get_run(site.quarantined_run_id)
    if not run or run.crawl_id != crawl.id or run.status is not RunStatus.QUARANTINED:
        return summary
    return replace(
        summary,
        severity=Severity.WARNING if summary.severity is Severity.GOOD else summary.severity,
        messages=[*summary.messages, "This run is quarantined: accept or discard it."],
        needs_attention=True,
    )


def summarize_crawl(
    crawl: Crawl, now: float, skipped_sequence_numbers: range = range(0), rejection_reason: str | None = None
) -> CrawlSummary:
    headline, severity, messages, suggested_action = _apply_health(crawl, _describe_state(crawl, now))
    warnings = list_warnings(crawl, skipped_sequence_numbers, rejection_reason)
    if rejection_reason:
        suggested_action = suggested_action or SuggestedAction.EDIT_SOURCE
    if crawl.status is JobStatus.COMPLETED and severity is Severity.BAD:
        state_label = "Unusable" if crawl.health is Health.BAD and not crawl.missing_count else "Incomplete"
    elif crawl.is_retry_pending:
        state_label = "Retrying"
    elif crawl.is_stalled(now):
        state_label = "Stalled"
    else:
        state_label = crawl.status.capitalize()
    needs_attention = severity in (Severity.WARNING, Severity.BAD) or bool(warnings)
    messages = messages + list_failure_messages(crawl) + warnings
    if crawl.cache_hit_count and not crawl.cached_page_count:  # Otherwise it is a health issue.
        messages.append(
            f"{pluralize(crawl.cache_hit_count, 'page')} came from {_get_provider_title(crawl)}'s cache."
        )
    return CrawlSummary(state_label, headline, severity, messages, needs_attention, suggested_action)


def _get_provider_title(crawl: Crawl) -> str:
    return PROVIDERS[crawl.provider].title


def _format_page_count(crawl: Crawl) -> str:
    return pluralize(crawl.page_count, "file" if crawl.kind is JobKind.FILE_SET else "page")


def _format_download_status(crawl: Crawl) -> str:
    """Return the first sentence of the summary of an unreconciled crawl."""
    if not crawl.kind.has_pages:
        return "The result has not been downloaded yet."
    prefix = f"{_format_page_count(crawl)} downloaded"
    if crawl.damaged_count:
        damaged_text = f"{crawl.damaged_count:,} damaged in the store"
        if crawl.missing_count == crawl.damaged_count:
            return f"{prefix}; {damaged_text}."
        return f"{prefix}; {crawl.missing_count:,} missing, including {damaged_text}."
    if crawl.missing_count:
        total = f"{_get_provider_title(crawl)}'s {crawl.provider_stats.reported_page_count:,}"
        verb = "is" if crawl.missing_count == 1 else "are"
        return f"{prefix}; {crawl.missing_count:,} of {total} {verb} missing."
    if crawl.missing_count is None:
        return f"{prefix}; the number of missing pages is not known yet."
    if crawl.has_ended:
        return f"{prefix}; not reconciled with the provider yet."
    return f"{prefix}."


def _describe_state(crawl: Crawl, now: float) -> _StateDescription:
    if crawl.reconciled:
        return _describe_reconciled_crawl(crawl)
    if (pending := crawl.retry_state.pending) and not crawl.poll_state.error_code:
        url_count_text = pluralize(pending.result.url_count, "URL")
        messages = [f"{_format_page_count(crawl)} downloaded.", f"Retrying {url_count_text}."]
        action = _get_cancel_action(crawl)
        return _StateDescription(f"retrying {url_count_text}", Severity.ACTIVE, messages, action)
    if PageOrigin.IMPORTED in crawl.page_counts_by_origin:
        messages = [_format_download_status(crawl), "The imported file may not contain the complete job."]
        if crawl.damaged_count:
            messages[1] = "Import the file again to replace the damaged pages."
        return _StateDescription(f"{_format_page_count(crawl)} · imported", Severity.WARNING, messages)
    if crawl.poll_state.error_code:
        return _describe_poll_error(crawl, crawl.poll_state.error_code, now)
    if crawl.has_ended:
        headline = f"{crawl.missing_count:,} missing · fetching" if crawl.missing_count else "checking"
        messages = [_format_download_status(crawl), f"Checking with {_get_provider_title(crawl)}."]
        in_flight_count = (crawl.provider_stats.estimated_total or 0) - crawl.known_page_count
        if crawl.status is JobStatus.CANCELLED and in_flight_count > 0:
            verb = "is" if in_flight_count == 1 else "are"
            messages.insert(1, f"Up to {pluralize(in_flight_count, 'page')} {verb} still in flight.")
        return _StateDescription(headline, Severity.ACTIVE, messages)
    return _describe_running_crawl(crawl, now)


def _apply_health(crawl: Crawl, description: _StateDescription) -> _StateDescription:
    """Add the health issues of `crawl` to the `description` of its download."""
    headline, severity, messages, suggested_action = description
    issues = list_health_issues(crawl)
    messages = messages + [issue.message for issue in issues if issue.message]
    if crawl.has_early_warning:
        suggested_action = _get_cancel_action(crawl) or suggested_action
        return _StateDescription(f"{headline} · all suspect", Severity.BAD, messages, suggested_action)
    if crawl.health is Health.BAD:
        severity = Severity.BAD
    elif severity is Severity.GOOD and crawl.health is not Health.OK:
        severity = Severity.WARNING if crawl.health else Severity.ACTIVE
    if issues and crawl.reconciled and crawl.page_count:
        headline += f", {issues[0].headline}"
    can_rerun = can_start(PROVIDERS[crawl.provider], crawl.kind)
    if crawl.health is Health.WARNING and crawl.limit_reached and can_rerun:
        suggested_action = suggested_action or SuggestedAction.RAISE_LIMIT
    return _StateDescription(headline, severity, messages, suggested_action)


def _get_cancel_action(crawl: Crawl) -> SuggestedAction | None:
    return SuggestedAction.CANCEL if can_cancel(PROVIDERS[crawl.provider], crawl.kind) else None


def _describe_reconciled_crawl(crawl: Crawl) -> _StateDescription:
    has_failed = crawl.status is JobStatus.FAILED
    stop_label = crawl.status.value if has_failed or crawl.status is JobStatus.CANCELLED else ""
    severity = Severity.BAD if has_failed else Severity.GOOD
    if not crawl.kind.has_pages:
        if stop_label and crawl.provider_data.get("has_result"):
            messages = [f"The job {_format_stop_reason(crawl)}. The result is partial."]
            return _StateDescription(f"{stop_label} · partial result", Severity.BAD, messages)
        if stop_label:
            return _StateDescription(stop_label, severity, ["The job ended without a result."])
        return _StateDescription("result downloaded", severity, ["The result was downloaded."])
    if not crawl.page_count:
        return _StateDescription(
            stop_label or "no pages",
            Severity.BAD if has_failed else Severity.WARNING,
            [f"The job {_format_stop_reason(crawl) if stop_label else 'ended'} with no pages."],
            SuggestedAction.SHOW_AUDIT if crawl.failure_count or crawl.skipped_count else None,
        )
    count_text = _format_page_count(crawl)
    if crawl.kind is JobKind.FILE_SET:
        message = f"{count_text} downloaded, none missing. All hashes match the manifest."
        return _StateDescription(f"{count_text}, hashes match", severity, [message])
    headline = f"{crawl.page_count:,} downloaded"
    messages = [f"{count_text} downloaded, none missing."]
    if crawl.surplus_count:
        messages.append(f"That is {crawl.surplus_count:,} more than {_get_provider_title(crawl)} reports.")
    if stop_label:
        headline = f"{stop_label} · {headline}"
        messages.append(f"The job {_format_stop_reason(crawl)}, so the site may have more pages.")
    return _StateDescription(headline, severity, messages)


def _format_stop_reason(crawl: Crawl) -> str:
    if crawl.status is JobStatus.CANCELLED:
        return "was cancelled"
    is_ambiguous = PROVIDERS[crawl.provider].reports_cancellation_as_failure and not crawl.error
    return "failed or was cancelled" if is_ambiguous else "failed"


def _describe_running_crawl(crawl: Crawl, now: float) -> _StateDescription:
    messages = [_format_download_status(crawl)]
    terminal_events = get_required_terminal_events(PROVIDERS[crawl.provider])
    if terminal_events and not crawl.missing_count:
        messages.append(
            f"{_get_provider_title(crawl)} has no status API, and no {', '.join(terminal_events[:-1])} or "
            f"{terminal_events[-1]} webhook has arrived. If the job has ended, mark it as ended."
        )
    if crawl.is_stalled(now):
        idle_duration = format_duration(now - crawl.last_activity_at)
        messages.append(
            f"No activity for {idle_duration}, so crawlmon polls less often. "
            "You can export the downloaded pages."
        )
        suggested_action = _get_cancel_action(crawl) or (
            SuggestedAction.MARK_ENDED if terminal_events else SuggestedAction.SYNC
        )
        return _StateDescription(f"no page for {idle_duration}", Severity.WARNING, messages, suggested_action)
    estimated_total = crawl.provider_stats.estimated_total
    if not crawl.kind.has_pages:
        headline = pluralize(crawl.result_count, "action") if crawl.result_count else "running"
    elif estimated_total and estimated_total >= crawl.page_count:
        headline = f"{crawl.page_count:,} of {estimated_total:,}"
    else:
        headline = _format_page_count(crawl)
        if crawl.phase:
            headline += f" · {crawl.phase[1][:30]}"
    return _StateDescription(headline, Severity.ACTIVE, messages)


def _describe_poll_error(crawl: Crawl, error_code: PollErrorCode, now: float) -> _StateDescription:
    provider = PROVIDERS[crawl.provider]
    poll_state = crawl.poll_state
    error_label, suggested_action, advice = _ERROR_DESCRIPTIONS[error_code]
    api_url_label = provider.api_url_label
    if not api_url_label[:2].isupper():  # Keep the case of a leading acronym, as in "API URL".
        api_url_label = api_url_label[0].lower() + api_url_label[1:]
    messages = [
        _format_download_status(crawl),
        poll_state.error_message,
        advice.format(api_url_label=api_url_label),
    ]
    if poll_state.next_poll_at is not None:
        # `last_poll_at` is in the future after the clock is set back.
        delay_seconds = poll_state.next_poll_at - max(now, poll_state.last_poll_at or 0)
        messages.append(
            f"Next retry in {format_duration(delay_seconds)}." if delay_seconds > 0 else "Retrying."
        )
    expires_at = provider.get_expiry_time(crawl)
    if (
        expires_at
        and expires_at > now
        and error_code not in (PollErrorCode.MISSING_SOURCE, PollErrorCode.NOT_FOUND)
    ):
        messages.append(f"{provider.title} results expire at {format_time(expires_at, now)} at the latest.")
    if suggested_action is SuggestedAction.SHOW_RESPONSE and not poll_state.response_excerpt:
        suggested_action = SuggestedAction.SYNC
    count_text = f"{crawl.missing_count:,} missing" if crawl.missing_count else _format_page_count(crawl)
    severity = Severity.BAD if crawl.has_ended and crawl.missing_count else Severity.WARNING
    headline = f"{count_text} · {error_label}" if crawl.kind.has_pages else error_label
    return _StateDescription(headline, severity, list(filter(None, messages)), suggested_action)
