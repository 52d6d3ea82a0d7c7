"""Derives the state, metrics and text of the site overview and of the sidebar's site rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from crawlmon.gui.presenter import Metric
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.services.schedules import describe_schedule, format_run_time
from crawlmon.utils.formatting import format_duration, pluralize

if TYPE_CHECKING:
    from crawlmon.services.actions import ActionStatus

RUN_SEVERITIES = {
    **{status: Severity.ACTIVE for status in RunStatus if status.is_active},
    RunStatus.ACCEPTED: Severity.GOOD,
    RunStatus.QUARANTINED: Severity.WARNING,
    RunStatus.SKIPPED: Severity.WARNING,
    RunStatus.FAILED: Severity.BAD,
}
# The outcomes that leave the snapshot unchanged and need attention.
INCIDENT_DESCRIPTIONS = {
    RunStatus.QUARANTINED: "is quarantined",
    RunStatus.FAILED: "failed",
    RunStatus.SKIPPED: "was skipped",
}
_OVERDUE_SECONDS = 300
_ACTIVITY_TEXTS = {
    RunStatus.STARTING: "Starting the crawl",
    RunStatus.CRAWLING: "Crawling",
    RunStatus.CHECKING: "Checking failed and absent pages",
    RunStatus.APPLYING: "Updating the snapshot",
}


class SiteStatus(Struct, frozen=True):
    label: str  # For the status chip.
    severity: Severity | None
    text: str = ""  # Sentences for the banner. Empty if the metrics suffice.
    run: SiteRun | None = None  # The run that `text` describes.


def get_site_status(workspace: Workspace, site: Site, now: float) -> SiteStatus:
    if run := workspace.store.sites.get_run(site.active_run_id):
        crawl = workspace.crawls.get(run.crawl_id or 0)
        summary = workspace.get_crawl_summary(crawl, now) if crawl else None
        if summary and summary.needs_attention and run.status is RunStatus.CRAWLING:
            return SiteStatus("Running", summary.severity, summary.text, run)
        progress_text = f": {pluralize(crawl.page_count, 'page')} downloaded" if crawl else ""
        text = f"{_ACTIVITY_TEXTS.get(run.status, 'Finishing')}{progress_text}. {run.message}"
        return SiteStatus("Running", Severity.ACTIVE, text.strip(), run)
    run = workspace.store.sites.get_run(site.quarantined_run_id) or next(
        iter(workspace.get_recent_runs(site.id)), None
    )
    return get_idle_status(site, run, now)


def get_idle_status(site: Site, run: SiteRun | None, now: float) -> SiteStatus:
    """`run` is the quarantined run of `site`, or else its last run."""
    if run and run.status in INCIDENT_DESCRIPTIONS:
        text = (
            f"The run of {format_run_time(run.started_at, now)} {INCIDENT_DESCRIPTIONS[run.status]}, "
            f"so the snapshot is unchanged. {run.message}"
        )
        return SiteStatus(run.status.capitalize(), RUN_SEVERITIES[run.status], text.strip(), run)
    if site.is_paused:
        return SiteStatus("Paused", None)
    if site.next_run_at is not None and now - site.next_run_at > _OVERDUE_SECONDS:
        text = (
            f"The run that was due {format_run_time(site.next_run_at, now)} has not started. "
            "Scheduled runs start only while crawlmon is running."
        )
        return SiteStatus("Overdue", Severity.WARNING, text)
    if run is None:
        return SiteStatus("No runs", None, "The snapshot is empty until the first run. Press Run now.")
    if run.status is not RunStatus.ACCEPTED:
        return SiteStatus("Outdated", Severity.WARNING, f"The last run was {run.status}.", run)
    # Without a schedule, no age of the snapshot is known to be current.
    return SiteStatus("Current", Severity.GOOD) if site.settings.schedule else SiteStatus("Manual", None)


def format_changes(run: SiteRun) -> str:
    counts = {"added": run.added_count, "changed": run.changed_count, "removed": run.removed_count}
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count) or "no changes"


def format_subtitle(site: Site) -> str:
    urls = site.settings.request.urls
    target_text = pluralize(len(urls), "URL") if site.settings.request.is_batch else urls[0]
    return f"{describe_schedule(site.settings.schedule)} · {target_text} · {site.settings.source}"


def format_site_entry(workspace: Workspace, site: Site, now: float) -> tuple[str, Severity | None, str]:
    """Return the state of `site` for the sidebar, its severity, and the details that follow it."""
    from crawlmon.services.actions import summarize_actions  # Deferred, to reduce startup time.

    status = get_site_status(workspace, site, now)
    details = "" if site.updated_at is None else f"updated {_format_age(site.updated_at, now)}"
    if status.severity in (Severity.GOOD, None):
        action_status = summarize_actions(workspace.store, site, now)
        if action_status and action_status.severity is Severity.BAD:
            return "Action failed", Severity.BAD, details
    return f"✓ {status.label}" if status.severity is Severity.GOOD else status.label, status.severity, details


def format_run_entry(run: SiteRun) -> tuple[str, Severity | None]:
    """Return the outcome of `run` for the sidebar, and its severity."""
    if run.status is not RunStatus.ACCEPTED:
        return run.status, RUN_SEVERITIES.get(run.status)
    change_count = count_changes(run)
    return pluralize(change_count, "change") if change_count else "no changes", None


def build_snapshot_metrics(site: Site, runs: Sequence[SiteRun]) -> list[Metric]:
    """`runs` is ordered newest first."""
    metrics = [Metric(f"{site.page_count:,}", "pages", "The last good version of every page.")]
    if run := next((run for run in runs if run.status is RunStatus.ACCEPTED), None):
        tooltip = f"The last accepted run: {format_changes(run)}."
        metrics.append(Metric(f"{count_changes(run):,}", "latest changes", tooltip))
    tooltip = "Failed, suspect or not seen in the last accepted run. The snapshot has an older version."
    return [*metrics, Metric(f"{site.stale_count + site.not_seen_count:,}", "stale", tooltip)]


def build_schedule_metrics(site: Site, action_status: ActionStatus | None, now: float) -> list[Metric]:
    metrics = []
    if site.updated_at is not None:
        metrics.append(
            Metric(_format_age(site.updated_at, now), "updated", format_run_time(site.updated_at, now))
        )
    if site.next_run_at is not None:
        value = f"in {format_duration(max(site.next_run_at - now, 60))}" if site.next_run_at > now else "due"
        metrics.append(Metric(value, "next run", format_run_time(site.next_run_at, now)))
    if action_status:
        metrics.append(Metric(action_status.label, "actions", action_status.text, action_status.severity))
    return metrics


def count_changes(run: SiteRun) -> int:
    return run.added_count + run.changed_count + run.removed_count


def _format_age(timestamp: float, now: float) -> str:
    return "just now" if now - timestamp < 60 else f"{format_duration(now - timestamp)} ago"
