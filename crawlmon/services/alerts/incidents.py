"""Derives the incidents from the current state of the store, and queues an alert when one opens or clears.

State is compared rather than events, so a restart or a second process neither repeats nor loses an alert.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from crawlmon.model import Crawl, CrawlState, Health, JobStatus, PageOrigin, PollErrorCode, Severity
from crawlmon.model.alert import AlertChannel, AlertMessage
from crawlmon.model.crawl import STALL_TIMEOUT_SECONDS
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.providers import PROVIDERS
from crawlmon.services.actions import describe_target
from crawlmon.services.crawl_summary import summarize_crawl
from crawlmon.store import Store
from crawlmon.utils.formatting import format_time, pluralize, strip_control_characters

EXPIRY_WARNING_SECONDS = 6 * 3600
_MAX_BODY_CHARACTERS = 1500
_MAX_NAME_CHARACTERS = 80


class _Status(Enum):
    FAILING = auto()
    HEALTHY = auto()
    UNDECIDED = auto()  # An incident neither opens nor clears, as during a retry.


class _Check(NamedTuple):
    """The state of one condition. An open incident without a check is dropped: its subject was deleted."""

    key: str  # Persisted in `AlertChannel.open_incidents`.
    status: _Status
    title: str = ""
    format_body: Callable[[], str] = str  # Describes the current state, whether failing or healthy.
    occurred_at: float | None = None  # If set, a channel that was added later is not notified.


def queue_incident_alerts(store: Store, now: float) -> None:
    """Update the open incidents and the outbox of each channel. Writes only if one changes."""
    if not (channels := store.alert_channels.list_all()):
        return
    checks = _run_checks(store, now)
    if any(_update_channel(channel, checks, now) for channel in channels):
        with store.write(now):
            checks = _run_checks(store, now)  # Another process may have queued alerts for a later state.
            for channel in store.alert_channels.list_all():
                if _update_channel(channel, checks, now):
                    store.alert_channels.save(channel)


def _update_channel(channel: AlertChannel, checks: dict[str, _Check], now: float) -> bool:
    """Return whether `channel` changed."""
    previous_incidents = channel.open_incidents
    channel.open_incidents = {key: title for key, title in previous_incidents.items() if key in checks}
    for key, check in checks.items():
        if check.status is _Status.HEALTHY and key in previous_incidents:
            title, severity = f"Cleared: {channel.open_incidents.pop(key)}", Severity.GOOD
        elif (
            check.status is _Status.FAILING
            and key not in previous_incidents
            and (check.occurred_at is None or check.occurred_at >= channel.created_at)
        ):
            title, severity = check.title, Severity.BAD
            channel.open_incidents[key] = title
        else:
            continue
        channel.enqueue_message(
            AlertMessage(title, check.format_body()[:_MAX_BODY_CHARACTERS], severity, now)
        )
    return channel.open_incidents != previous_incidents


def _run_checks(store: Store, now: float) -> dict[str, _Check]:
    crawls = [
        crawl for crawl in store.crawls.list_all() if PageOrigin.IMPORTED not in crawl.page_counts_by_origin
    ]
    sites = {site.id: site for site in store.sites.list_all()}
    checks = [
        *(check for crawl in crawls for check in _check_download(crawl, now)),
        *_check_outcomes([crawl for crawl in crawls if crawl.site_id not in sites], now),
        *_check_api_keys(store, crawls),
        *(check for site in sites.values() for check in _check_site(store, site)),
        *_check_actions(store, sites),
    ]
    return {check.key: check for check in checks}


def _get_status(*, is_failing: bool, is_healthy: bool = True) -> _Status:
    if is_failing:
        return _Status.FAILING
    return _Status.HEALTHY if is_healthy else _Status.UNDECIDED


def _format_name(crawl: Crawl) -> str:
    return strip_control_characters(crawl.name[:_MAX_NAME_CHARACTERS])


def _format_crawl(crawl: Crawl, now: float) -> str:
    lines = (summarize_crawl(crawl, now).text, crawl.error, f"Job: {crawl.qualified_id}")
    return "\n".join(map(strip_control_characters, filter(None, lines)))


def _check_download(crawl: Crawl, now: float) -> Iterator[_Check]:
    """Check whether `crawl` has stopped progressing, and whether its missing pages are about to expire."""
    progress_key, expiry_key = f"progress/{crawl.id}", f"expiry/{crawl.id}"
    format_body = partial(_format_crawl, crawl, now)
    if crawl.reconciled:
        yield _Check(progress_key, _Status.HEALTHY, format_body=format_body)
        yield _Check(expiry_key, _Status.HEALTHY, format_body=format_body)
        return
    name = _format_name(crawl)
    poll_state = crawl.poll_state
    state = crawl.get_state(now)
    if state is CrawlState.BLOCKED and poll_state.error_code is not PollErrorCode.INVALID_API_KEY:
        title = f"{name} cannot be downloaded"
        yield _Check(progress_key, _Status.FAILING, title, format_body, poll_state.last_poll_at)
    else:
        # After system sleep every running crawl appears stalled, so a poll must confirm it.
        is_stall_confirmed = (
            poll_state.next_poll_at is None
            or (poll_state.last_poll_at or 0) > crawl.last_activity_at + STALL_TIMEOUT_SECONDS
        )
        is_stalled = state is CrawlState.STALLED
        status = _get_status(
            is_failing=is_stalled and is_stall_confirmed, is_healthy=not (is_stalled or poll_state.error_code)
        )
        yield _Check(progress_key, status, f"{name} has stalled", format_body)
    expires_at = PROVIDERS[crawl.provider].get_expiry_time(crawl) or 0
    is_expiring = crawl.missing_count != 0 and bool(poll_state.error_code)
    is_expiring &= 0 < expires_at - now < EXPIRY_WARNING_SECONDS
    title = f"Missing pages of {name} expire at {format_time(expires_at, now)}" if is_expiring else ""
    yield _Check(expiry_key, _get_status(is_failing=is_expiring, is_healthy=False), title, format_body)


def _check_outcomes(crawls: list[Crawl], now: float) -> Iterator[_Check]:
    """Check the last ended crawl of each scope. `crawls` is newest first."""
    checked_keys = set()
    for crawl in crawls:
        key = f"outcome/{crawl.source}/{crawl.kind}/{crawl.start_url or crawl.scope or crawl.id}"
        if key in checked_keys or crawl.status in (JobStatus.RUNNING, JobStatus.CANCELLED):
            continue
        checked_keys.add(key)
        has_failed = crawl.status is JobStatus.FAILED
        status = _get_status(
            is_failing=crawl.health is not None and (has_failed or crawl.health is Health.BAD),
            is_healthy=crawl.health is not None,
        )
        title = f"{_format_name(crawl)} {'failed' if has_failed else 'finished with an unusable result'}"
        occurred_at = max(crawl.ended_at or 0, crawl.first_seen_at)
        yield _Check(key, status, title, partial(_format_crawl, crawl, now), occurred_at)


def _check_api_keys(store: Store, crawls: list[Crawl]) -> Iterator[_Check]:
    for source in store.sources.list_all():
        blocked_count = sum(
            crawl.source == source.name and crawl.poll_state.error_code is PollErrorCode.INVALID_API_KEY
            for crawl in crawls
        )
        body = (
            f"{pluralize(blocked_count, 'crawl')} cannot be downloaded until the key is replaced."
            if blocked_count
            else "No crawl is blocked by the key."
        )
        status = _get_status(is_failing=blocked_count > 0)
        yield _Check(f"key/{source.name}", status, f"The API key of {source.name} was rejected", body.strip)


def _check_site(store: Store, site: Site) -> Iterator[_Check]:
    """Check the last finished run. Only an accepted run clears an incident of the site."""
    run = next((run for run in store.sites.list_runs(site.id, 2) if not run.status.is_active), None)
    if run is None:
        return
    is_accepted = run.status is RunStatus.ACCEPTED
    for failing_status, title in (
        (RunStatus.QUARANTINED, f"A run of {site.name} is quarantined"),
        (RunStatus.FAILED, f"A run of {site.name} failed"),
        (RunStatus.SKIPPED, f"A run of {site.name} was skipped"),
    ):
        status = _get_status(is_failing=run.status is failing_status, is_healthy=is_accepted)
        yield _Check(f"site/{site.id}/{failing_status}", status, title, partial(_format_run, site, run))


def _format_run(site: Site, run: SiteRun) -> str:
    if run.status is RunStatus.ACCEPTED:
        return f"A run was accepted. The snapshot has {pluralize(site.page_count, 'page')}."
    lines = [strip_control_characters(run.message), "The snapshot is unchanged."]
    if run.status is RunStatus.QUARANTINED:
        lines.append("Accept or discard the run in crawlmon.")
    return "\n".join(lines)


def _check_actions(store: Store, sites: dict[int, Site]) -> Iterator[_Check]:
    for action in store.actions.list_all():
        if site := sites.get(action.site_id):
            # The arguments and the output of a command are omitted, because they can contain credentials.
            outcome = action.error_message or f"Revision {action.delivered_revision} was delivered."
            body = f"{describe_target(action.target, include_arguments=False)}\n{outcome}"
            status = _get_status(is_failing=action.failure_count > 0)
            yield _Check(
                f"action/{action.id}", status, f"Action {action.id} of {site.name} failed", body.strip
            )
