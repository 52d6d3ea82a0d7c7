"""Delivers a site's snapshot to the target of an action. Runs in a worker process."""

import time
from pathlib import Path

import msgspec

from crawlmon.export.destinations import wrap_os_errors
from crawlmon.export.formats import get_exporter
from crawlmon.model.action import Action, CommandTarget, DeliveryResult, ExportTarget, VectorTarget
from crawlmon.model.site import RunStatus, Site
from crawlmon.services.action_chunk_delta import export_chunk_delta, save_manifest
from crawlmon.services.action_export import create_delta_directory, export_snapshot
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize


def deliver_snapshot(store: Store, action: Action) -> DeliveryResult:
    """Raise CrawlmonError if the pages cannot be exported. The failure of a command is in the result."""
    site = store.sites.require_by_id(action.site_id)
    deadline = time.monotonic() + action.timeout_seconds
    match target := action.target:
        case ExportTarget():
            report = export_snapshot(store, action, Path(target.output), deadline)
            revision = report.snapshot_revision or 0
            summary = f"Revision {revision}: {pluralize(report.written_count, report.unit)} exported."
            return DeliveryResult(revision=revision, summary=summary)
        case CommandTarget():
            return _deliver_to_command(store, action, target, site, deadline)
        case VectorTarget():
            from crawlmon.services.action_vector_sync import sync_collection

            return sync_collection(store, action, target, site, deadline)


def _deliver_to_command(
    store: Store, action: Action, target: CommandTarget, site: Site, deadline: float
) -> DeliveryResult:
    from crawlmon.sinks.command import run_command

    with create_delta_directory(store, action) as delta_directory:
        changed_path = delta_directory / f"changed{get_exporter(target.format_name).info.extension}"
        summary_path = delta_directory / "summary.json"
        with wrap_os_errors(delta_directory):
            if target.format_name == "chunks":
                report = export_chunk_delta(store, action, changed_path, deadline)
            else:
                report = export_snapshot(
                    store, action, changed_path, deadline, since_revision=action.delivered_revision
                )
            revision = report.snapshot_revision or 0
            removed_count = report.removed_count or 0
            delta_fields = {
                "site": site.name,
                "revision": revision,
                "previous_revision": action.delivered_revision,
                "changed_count": report.written_count,
                "removed_count": removed_count,
            }
            _write_summary(store, site, delta_fields, summary_path)
        path_fields = {
            "home": store.data_directory.path,
            "changed_path": changed_path,
            "removed_path": report.removed_output,
            "summary_path": summary_path,
        }
        variables = {
            f"CRAWLMON_{name.upper()}": str(value) for name, value in (delta_fields | path_fields).items()
        }
        result = run_command(
            target.arguments, variables, target.working_directory, deadline - time.monotonic()
        )
    if report.chunk_manifest is not None and not result.error_message:
        save_manifest(store, action, report.chunk_manifest)
    summary = f"Revision {revision}: {report.written_count:,} added or changed, {removed_count:,} removed."
    return DeliveryResult(
        revision=revision, summary=summary, error_message=result.error_message, output=result.output
    )


def _write_summary(store: Store, site: Site, delta_fields: dict[str, object], path: Path) -> None:
    """Write the JSON object that docs/automation.md documents."""
    run = store.sites.get_last_run(site.id, RunStatus.ACCEPTED)
    run_field_names = (
        "job_id",
        "started_at",
        "finished_at",
        "health",
        "page_count",
        "failure_count",
        "suspect_count",
        "added_count",
        "changed_count",
        "removed_count",
    )
    summary = delta_fields | {
        "page_count": site.page_count,
        "stale_count": site.stale_count,
        "not_seen_count": site.not_seen_count,
        "run": run and {name: getattr(run, name) for name in run_field_names},
    }
    path.write_bytes(msgspec.json.encode(summary))
