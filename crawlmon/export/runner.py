"""Executes an export plan, and builds the report."""

from contextlib import ExitStack, suppress

import msgspec
from msgspec.structs import asdict, replace

from crawlmon.export.chunk_journal import open_journal
from crawlmon.export.destinations import Destination, wrap_os_errors
from crawlmon.export.exporter import ExportStats
from crawlmon.export.file_names import build_file_name
from crawlmon.export.formats.chunks import ChunksExporter
from crawlmon.export.omissions import OmissionCounter
from crawlmon.export.plan import plan_export, resolve_export_request
from crawlmon.export.report import ExportReport
from crawlmon.export.request import ExportRequest
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.model.site import Site
from crawlmon.pipeline.chunks import ChunkStream
from crawlmon.pipeline.records import RemovedRecord, compute_stable_id
from crawlmon.pipeline.selection import ExclusionReason, PageStream
from crawlmon.pipeline.snapshot_delta import SnapshotDeltaStream
from crawlmon.store import Store, bulk_reader
from crawlmon.store.errors import STORAGE_ERRORS
from crawlmon.system.atomic_output import create_staging_directory, remove_staged_files, replace_atomically
from crawlmon.utils.progress import ProgressCallback, ignore_progress


def export_crawl(
    store: Store, request: ExportRequest, on_progress: ProgressCallback = ignore_progress
) -> ExportReport:
    """Export a snapshot of the crawl. If this raises, an existing output file or directory is unchanged."""
    crawl = store.crawls.require_by_id(request.crawl_id)
    if not (crawl.is_snapshot and crawl.site_id):
        return _export_pages(store, request, None, on_progress)
    from crawlmon.system.site_lock import acquire_site_lock  # Slow to import.

    with acquire_site_lock(store.data_directory, crawl.site_id):
        site = store.sites.require_by_id(crawl.site_id)
        report = _export_pages(store, request, site, on_progress)
    return replace(report, snapshot_revision=site.revision, stale_count=site.stale_count)


def _export_pages(
    store: Store, request: ExportRequest, site: Site | None, on_progress: ProgressCallback
) -> ExportReport:
    plan = plan_export(store, request)
    crawl = _get_assessed_crawl(store, request.crawl_id)
    with wrap_os_errors(request.output), ExitStack() as stack:
        staged_paths = {
            path: stack.enter_context(create_staging_directory(path)) / "new" for path in plan.paths
        }
        exported_fields = plan.exporter.info.exported_fields
        omissions = OmissionCounter(exported_fields)
        pages: PageStream
        incremental_pages: SnapshotDeltaStream | IncrementalPageStream | None = None
        if site and plan.selection.since_revision is not None:
            pages = incremental_pages = SnapshotDeltaStream(
                store, site, crawl, plan.selection, on_page=omissions.add_page, on_progress=on_progress
            )
        elif (baseline_crawl_id := plan.selection.baseline_crawl_id) is None:
            pages = PageStream(
                store,
                crawl,
                plan.selection,
                url_occurrences=bulk_reader.find_repeated_urls(store, crawl.id, crawl.page_count),
                on_page=omissions.add_page,
                on_progress=on_progress,
            )
        else:
            from crawlmon.pipeline.incremental import IncrementalPageStream  # Slow to import.

            pages = incremental_pages = IncrementalPageStream(
                store,
                store.crawls.require_by_id(baseline_crawl_id),
                crawl,
                plan.selection,
                compared_fields=exported_fields,
                is_text_only=isinstance(plan.exporter, ChunksExporter),
                on_page=omissions.add_page,
                on_progress=on_progress,
            )
        target = staged_paths[plan.output_path] if plan.output_path else request.output
        destination = Destination(target, use_zip=request.has_zip_extension)
        chunks = None
        if isinstance(plan.exporter, ChunksExporter):
            with open_journal(request.chunk_journal) as on_change:
                chunks = ChunkStream(pages, plan.exporter.chunk_size, request.chunk_manifest, on_change)
                stats = plan.exporter.write_stream(chunks, destination)
        else:
            stats = plan.exporter.write_pages(pages, destination)
        report = _build_report(str(plan.output_path or request.output), pages, omissions, stats)
        if incremental_pages and plan.removed_path:
            records = [] if chunks else pages.removed_records
            removals = (
                chunks.removals
                if chunks
                else _serialize_removed_records(records, plan.exporter.info.page_extension)
            )
            staged_paths[plan.removed_path].write_bytes(msgspec.json.Encoder().encode_lines(removals))
            report = replace(
                report,
                removed_count=len(removals),
                chunk_manifest=chunks.manifest if chunks else None,
                obsolete_count=sum(record.page_exists for record in records),
                removed_output=str(plan.removed_path),
                not_seen_count=incremental_pages.not_seen_count,
            )
        # Validate again: another process may have created an output path during the export.
        plan.validate_paths(store.data_directory)
        for path, staged_path in staged_paths.items():
            replace_atomically(staged_path, path)
    return report


def remove_staged_output(request: ExportRequest) -> None:
    """Remove the staging directories of a killed export."""
    with suppress(CrawlmonError, OSError):
        for path in resolve_export_request(request).paths:
            remove_staged_files(path)


def _get_assessed_crawl(store: Store, crawl_id: int) -> Crawl:
    """Return the crawl with its `health`, unless it is still downloading or the store is not writable."""
    crawl = store.crawls.require_by_id(crawl_id)
    if crawl.is_download_finished and not crawl.is_assessed:
        from crawlmon.analysis.assessment import assess_crawl  # Slow to import.

        with suppress(*STORAGE_ERRORS):
            return assess_crawl(store, crawl_id)
    return crawl


def _build_report(
    output: str, pages: PageStream, omissions: OmissionCounter, stats: ExportStats
) -> ExportReport:
    # The export itself can have found damaged pages.
    damaged_count = max(
        pages.crawl.damaged_count, pages.stats.excluded_counts.get(ExclusionReason.DAMAGED, 0)
    )
    crawl = replace(pages.crawl, damaged_count=damaged_count)
    return ExportReport(
        output=output,
        excluded_counts=pages.stats.excluded_counts,
        is_running=not crawl.has_ended,
        reconciled=crawl.reconciled,
        missing_count=crawl.missing_count,
        failure_count=crawl.failure_count,
        health=crawl.health,
        suspect_count=crawl.suspect_count,
        limit_reached=crawl.limit_reached,
        omitted_field_counts=dict(omissions.omitted_field_counts),
        invalid_count=omissions.invalid_count,
        **asdict(stats),
    )


def _serialize_removed_records(
    removed_records: list[RemovedRecord], page_extension: str
) -> list[dict[str, str]]:
    """Return the id of each page, with its file name if `page_extension` is set."""
    records = []
    for page in removed_records:
        record = {"id": compute_stable_id(page.url, page.occurrence), "url": page.url, "reason": page.reason}
        if page_extension:
            record["file"] = build_file_name(page.url, page.occurrence, page_extension)
        records.append(record)
    return records
