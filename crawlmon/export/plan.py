"""Resolves an ExportRequest to an exporter and output paths, and validates them."""

from dataclasses import dataclass
from pathlib import Path

from crawlmon.export.destinations import is_stream, resolve_output_path, validate_output_path, wrap_os_errors
from crawlmon.export.exporter import Exporter, OutputKind
from crawlmon.export.formats import create_exporter
from crawlmon.export.request import STANDARD_OUTPUT, ExportRequest
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.selection import PageSelection
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory


@dataclass(frozen=True)
class ExportPlan:
    exporter: Exporter
    selection: PageSelection
    output_path: Path | None  # None if the output is standard output, a pipe or a device.
    removed_path: Path | None  # The removed-page list. None unless the export is incremental.
    is_directory: bool  # Whether `output_path` is a directory. False for a zip archive.
    overwrite: bool

    @property
    def paths(self) -> list[Path]:
        """The paths in publication order: `removed_path` is first, so it exists once `output_path` does."""
        return [path for path in (self.removed_path, self.output_path) if path]

    def validate_paths(self, data_directory: DataDirectory) -> None:
        if self.output_path:
            validate_output_path(
                self.output_path, data_directory, is_directory=self.is_directory, overwrite=self.overwrite
            )
        if self.removed_path:
            validate_output_path(
                self.removed_path, data_directory, is_directory=False, overwrite=self.overwrite
            )


def plan_export(store: Store, request: ExportRequest) -> ExportPlan:
    """Resolve `request`, and validate it against the crawl and the file system. Writes nothing."""
    crawl = store.crawls.require_by_id(request.crawl_id)
    if request.selection.since_revision is not None and not crawl.is_snapshot:
        raise CrawlmonError(f"{crawl.qualified_id} is not the snapshot of a site, so it has no revisions.")
    with wrap_os_errors(request.output):
        plan = resolve_export_request(request)
        if plan.exporter.info.requires_pages and crawl.result_count and not crawl.kind.has_pages:
            raise CrawlmonError(f"Job {crawl.job_id} has results and no pages. Export it in the raw format.")
        plan.validate_paths(store.data_directory)
    return plan


def resolve_export_request(request: ExportRequest) -> ExportPlan:
    """Build the plan without reading the store or checking that its paths can be written."""
    exporter = create_exporter(request)
    if request.split_bytes is not None:
        exporter = exporter.create_split_exporter(request.split_bytes)
    output_path = None if is_stream(request.output) else resolve_output_path(request.output)
    if output_path is None and exporter.info.output_kind is not OutputKind.STREAM:
        output_name = "standard output" if request.output == STANDARD_OUTPUT else request.output
        raise CrawlmonError(
            f"Format {exporter.info.name!r} writes a binary file or a directory, and cannot be streamed to "
            f"{output_name}. Pass a file or directory path as --output."
        )
    is_directory = exporter.info.is_directory and not request.has_zip_extension
    removed_path = None
    if request.selection.is_incremental:
        removed_path = _resolve_removed_path(request.removed_output, output_path, is_directory=is_directory)
    return ExportPlan(
        exporter,
        exporter.resolve_selection(request.selection),
        output_path,
        removed_path,
        is_directory,
        request.overwrite,
    )


def _resolve_removed_path(removed_output: str, output_path: Path | None, *, is_directory: bool) -> Path:
    if removed_output and removed_output != STANDARD_OUTPUT:
        removed_path = resolve_output_path(removed_output)
    elif output_path and not removed_output:
        stem = output_path.name if is_directory else output_path.stem
        removed_path = output_path.with_name(f"{stem}.removed.jsonl")
    else:
        raise CrawlmonError("The list of removed pages cannot be streamed. Pass a file path as --removed.")
    if output_path and removed_path.is_relative_to(output_path):
        raise CrawlmonError(
            f"The list of removed pages, {removed_path}, must be outside the output {output_path}. "
            "Pass another path as --removed."
        )
    return removed_path
