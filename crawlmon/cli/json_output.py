"""The documented keys of every `--json` output. Scripts rely on them, so none derives from a Python name."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec

from crawlmon.model import Crawl, IngressMode, IngressStatus, PageOrigin, PageVerdict, Settings, Source
from crawlmon.model.action import Action, ActionAttempt, CommandTarget, ExportTarget, VectorTarget
from crawlmon.model.alert import AlertChannel
from crawlmon.model.options import OptionRole, OptionSpec

if TYPE_CHECKING:  # A command imports only the packages that it uses.
    from crawlmon.analysis import Comparison
    from crawlmon.analysis.history import PageVersion
    from crawlmon.export import ExportEstimate, ExportReport
    from crawlmon.model.site import Site, SiteRun, SnapshotEntry
    from crawlmon.services.actions import ActionStatus
    from crawlmon.services.crawl_summary import CrawlSummary
    from crawlmon.services.diagnostics import CheckResult
    from crawlmon.store.deliveries import DeliveryRow
    from crawlmon.store.discovered_jobs import DiscoveredJob
    from crawlmon.store.index import SearchHit

type JsonObject = dict[str, Any]

_CHECK_SUBJECTS = {"Database": "Store", "Webhook endpoint": "Way in"}


def serialize_crawl(crawl: Crawl, summary: CrawlSummary, expires_at: float | None, now: float) -> JsonObject:
    metadata = None
    with suppress(ValueError, RecursionError):
        metadata = json.loads(crawl.metadata_json)
    return {
        "source": crawl.source,
        "job_id": crawl.job_id,
        "provider": crawl.provider,
        "kind": crawl.kind,
        "name": crawl.name,
        "site": crawl.start_url or None,
        "status": crawl.status,
        "stalled": crawl.is_stalled(now),
        "pages": crawl.page_count,
        "came_by": {origin: crawl.page_counts_by_origin.get(origin, 0) for origin in PageOrigin},
        "failed": crawl.failure_count,
        "skipped": crawl.skipped_count,
        "missing": crawl.missing_count,
        "damaged": crawl.damaged_count,
        "reconciled": crawl.reconciled,
        "retrying": crawl.is_retry_pending,
        "health": crawl.health,
        "suspect": crawl.suspect_count,
        "limit_reached": crawl.limit_reached,
        "obstacle": crawl.poll_state.error_code,
        "account": summary.text,
        "credits": crawl.credits_used,
        "metadata": metadata,
        "started_at": _format_iso_time(crawl.started_at),
        "ended_at": _format_iso_time(crawl.ended_at),
        "kept_until": _format_iso_time(expires_at),
    }


def serialize_verdict(url: str, verdict: PageVerdict) -> JsonObject:
    return {
        "url": url,
        "suspect": verdict.reason is not None,
        "reason": verdict.reason,
        "overridden": verdict.override is not None,
    }


def serialize_delivery(row: DeliveryRow, job_id: str | None) -> JsonObject:
    return {
        "source": row.source,
        "job_id": job_id,
        "type": row.type,
        "outcome": row.status,
        "reason": row.reason,
        "bytes": row.size,
        "arrived_at": _format_iso_time(row.received_at),
    }


def serialize_source(source: Source, api_url: str, webhook_url: str | None) -> JsonObject:
    return {
        "name": source.name,
        "provider": source.provider,
        "api_url": api_url,
        "webhook_url": webhook_url,
        "options": source.options,
    }


def serialize_option(spec: OptionSpec) -> JsonObject:
    return {
        "key": spec.key,
        "type": spec.kind,
        "default": spec.default,
        "description": spec.description,
        "schema": msgspec.json.schema(spec.annotation),
        "changes_scope": bool(spec.scope_text),
        "site_only": spec.is_site_only,
        "secret": spec.role is OptionRole.HEADERS,
    }


def serialize_discovered_job(discovered_job: DiscoveredJob) -> JsonObject:
    return {
        "source": discovered_job.source,
        "job_id": discovered_job.job.job_id,
        "kind": discovered_job.job.kind,
        "site": discovered_job.job.progress.start_url,
    }


def serialize_comparison(comparison: Comparison, old_crawl: Crawl, new_crawl: Crawl) -> JsonObject:
    return {
        "added": [change.url for change in comparison.added],
        "removed": [change.url for change in comparison.removed],
        "changed": [change.url for change in comparison.changed],
        "not_seen": [change.url for change in comparison.not_seen],
        "suspect": [change.url for change in comparison.suspect],
        "minor": [change.url for change in comparison.minor],
        "sizes": {
            change.url: {"words_added": change.added_word_count, "words_removed": change.removed_word_count}
            for change in comparison.changed
        },
        "same": comparison.unchanged_count,
        "old": old_crawl.qualified_id,
        "new": new_crawl.qualified_id,
        "doubt": comparison.removal_caveat,
    }


def serialize_search_hit(hit: SearchHit, crawl: Crawl) -> JsonObject:
    return {
        "source": crawl.source,
        "job_id": crawl.job_id,
        "url": hit.page.url,
        "title": hit.page.title,
        "snippet": hit.snippet,
        "marks": hit.highlight_ranges,
    }


def serialize_page_version(version: PageVersion) -> JsonObject:
    return {
        "version": version.number,
        "first_seen_at": _format_iso_time(version.first_seen_at),
        "last_seen_at": _format_iso_time(version.last_seen_at),
        "title": version.page.title,
        "status_code": version.page.status_code,
        "crawls": [{"source": crawl.source, "job_id": crawl.job_id} for crawl in version.crawls],
    }


def serialize_site(site: Site, last_run: SiteRun | None, monthly_credits: int) -> JsonObject:
    settings = site.settings
    return {
        "name": site.name,
        "source": settings.source,
        "urls": settings.request.urls,
        "limit": settings.request.max_page_count,
        "schedule": settings.schedule or None,
        "paused": site.is_paused,
        "next_run_at": _format_iso_time(site.next_run_at),
        "running": site.active_run_id is not None,
        "quarantined": site.quarantined_run_id is not None,
        "pages": site.page_count,
        "stale": site.stale_count,
        "not_seen": site.not_seen_count,
        "revision": site.revision,
        "updated_at": _format_iso_time(site.updated_at),
        "budget": settings.monthly_credit_budget,
        "credits_this_month": monthly_credits,
        "keep": settings.keep_run_count,
        "ignore": settings.ignore_patterns,
        "last_run": last_run and serialize_site_run(last_run),
    }


def serialize_site_run(run: SiteRun) -> JsonObject:
    return {
        "job_id": run.job_id or None,
        "trigger": run.trigger,
        "status": run.status,
        "message": run.message,
        "started_at": _format_iso_time(run.started_at),
        "finished_at": _format_iso_time(run.finished_at),
        "health": run.health,
        "pages": run.page_count,
        "failed": run.failure_count,
        "suspect": run.suspect_count,
        "added": run.added_count,
        "changed": run.changed_count,
        "removed": run.removed_count,
        "credits": run.credits_used,
        "revision": run.revision,
    }


def serialize_snapshot_entry(entry: SnapshotEntry) -> JsonObject:
    return {
        "url": entry.url,
        "state": entry.state,
        "since": _format_iso_time(entry.state_since),
        "reason": entry.reason,
        "revision": entry.revision,
    }


def serialize_export_report(report: ExportReport) -> JsonObject:
    return {
        "output": report.output,
        "written": report.written_count,
        "unit": report.unit,
        "results": report.result_count,
        "size": report.size_bytes,
        "left_out": report.excluded_counts,
        "without_markdown": report.no_markdown_count,
        "cut": report.truncated_count,
        "removed": report.removed_count,
        "obsolete": report.obsolete_count,
        "removed_output": report.removed_output,
        "not_seen": report.not_seen_count,
        "revision": report.snapshot_revision,
        "running": report.is_running,
        "reconciled": report.reconciled,
        "missing": report.missing_count,
        "failed": report.failure_count,
        "health": report.health,
        "suspect": report.suspect_count,
        "limit_reached": report.limit_reached,
        "omitted_fields": report.omitted_field_counts,
        "invalid": report.invalid_count,
        "unsaved_screenshots": report.unsaved_screenshot_count,
    }


def serialize_export_estimate(estimate: ExportEstimate) -> JsonObject:
    return {
        "count": estimate.item_count,
        "unit": estimate.unit,
        "size": estimate.size_bytes,
        "tokens": estimate.token_count,
        "exact": estimate.is_exact,
        "at_most": estimate.is_upper_bound,
    }


def serialize_check_result(result: CheckResult) -> JsonObject:
    return {
        "subject": _CHECK_SUBJECTS.get(result.subject, result.subject),
        "verdict": result.level,
        "text": result.message,
    }


def serialize_ingress_status(mode: IngressMode, status: IngressStatus) -> JsonObject:
    return {
        "way_in": mode,
        "reach": status.reachability,
        "address": status.url,
        "checked_at": status.checked_at,
        "problem": status.error_message,
    }


def serialize_settings(settings: Settings) -> JsonObject:
    return {
        "host": settings.host,
        "port": settings.port,
        "collect_found_jobs": settings.auto_attach_jobs,
        "keep_awake": settings.prevent_sleep,
        "retention_days": settings.retention_days,
    }


def serialize_action(action: Action, site: Site, status: ActionStatus) -> JsonObject:
    target = action.target
    vector_target = target if isinstance(target, VectorTarget) else None
    return {
        "id": action.id,
        "site": site.name,
        "kind": vector_target.store_kind if vector_target else target.__struct_config__.tag,
        "format": target.format_name,
        "output": target.output if isinstance(target, ExportTarget) else None,
        "command": target.arguments if isinstance(target, CommandTarget) else None,
        "vector_store": _serialize_vector_target(vector_target) if vector_target else None,
        "timeout": action.timeout_seconds,
        "status": status.label.lower().replace(" ", "_"),
        "delivered_revision": action.delivered_revision,
        "failures": action.failure_count,
        "error": action.error_message or None,
    }


def _serialize_vector_target(target: VectorTarget) -> JsonObject:
    return {
        "url": target.endpoint.url or None,
        "path": target.path or None,
        "collection": target.collection,
        "embedding_url": target.embedding.endpoint.url,
        "model": target.embedding.model,
        "dimensions": target.embedding.dimensions,
    }


def serialize_action_attempt(attempt: ActionAttempt) -> JsonObject:
    return {
        "action_id": attempt.action_id,
        "started_at": _format_iso_time(attempt.started_at),
        "finished_at": _format_iso_time(attempt.finished_at),
        "summary": attempt.summary,
        "error": attempt.error_message or None,
        "output": attempt.output,
    }


def serialize_alert_channel(channel: AlertChannel) -> JsonObject:
    return {
        "name": channel.name,
        "service": channel.service_name,
        "changes": channel.includes_changes,
        "broken_links": channel.includes_broken_links,
        "open_incidents": list(channel.open_incidents.values()),
        "pending": len(channel.outbox),
        "last_sent_at": _format_iso_time(channel.last_sent_at),
        "error": channel.error_message or None,
    }


def _format_iso_time(timestamp: float | None) -> str | None:
    if timestamp is None:
        return None
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="seconds")
