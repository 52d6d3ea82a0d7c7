"""Exports a site's snapshot for an attempt of an action."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crawlmon.export import ExportReport, ExportRequest, export_crawl
from crawlmon.export.destinations import wrap_os_errors
from crawlmon.model import CrawlmonError
from crawlmon.model.action import Action
from crawlmon.pipeline.chunks import ChunkManifest
from crawlmon.pipeline.selection import ExclusionReason, PageSelection
from crawlmon.store import Store
from crawlmon.utils.formatting import format_duration, pluralize


def format_timeout_error(action: Action) -> str:
    return f"The action exceeded its timeout of {format_duration(action.timeout_seconds)}."


@contextmanager
def create_delta_directory(store: Store, action: Action) -> Iterator[Path]:
    """Yield an empty directory. Its name is fixed, so that an attempt deletes the files of a killed one."""
    directory = store.data_directory.path / "actions" / str(action.id)
    shutil.rmtree(directory, ignore_errors=True)
    try:
        with wrap_os_errors(directory):
            directory.mkdir(mode=0o700, parents=True)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def export_snapshot(
    store: Store,
    action: Action,
    output: Path,
    deadline: float,
    *,
    since_revision: int | None = None,
    chunk_manifest: ChunkManifest | None = None,
    page_ids: tuple[int, ...] | None = None,
) -> ExportReport:
    """Export all pages, `page_ids`, the changes after `since_revision`, or what `chunk_manifest` lacks."""

    def check_progress(_completed_count: int, _total_count: int) -> None:
        if time.monotonic() > deadline:
            raise CrawlmonError(format_timeout_error(action))

    request = ExportRequest(
        crawl_id=store.sites.require_by_id(action.site_id).snapshot_crawl_id,
        format_name=action.target.format_name,
        output=str(output),
        selection=PageSelection(
            page_ids=page_ids,
            since_revision=since_revision if chunk_manifest is None else 0,
            clean_text=action.target.clean_text,
        ),
        chunk_size=action.target.chunk_size,
        chunk_manifest=chunk_manifest,
        overwrite=True,
    )
    report = export_crawl(store, request, check_progress)
    # Advancing the revision would omit these pages from every later delta.
    if damaged_count := report.excluded_counts.get(ExclusionReason.DAMAGED):
        raise CrawlmonError(
            f"The export lacks {pluralize(damaged_count, 'page')} whose stored copy is damaged. "
            "Run `crawlmon doctor`."
        )
    return report
