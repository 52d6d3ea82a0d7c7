"""The checkpoint file of `site export`, which records the revision of a snapshot that a consumer has."""

import uuid
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.export.chunk_journal import apply_journal
from crawlmon.export.destinations import resolve_output_path, validate_output_path, wrap_os_errors
from crawlmon.export.plan import resolve_export_request
from crawlmon.export.request import ExportRequest
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.chunks import ChunkManifest
from crawlmon.pipeline.selection import PageSelection
from crawlmon.store import Store
from crawlmon.system.atomic_output import stage_file

_PREFIX_BYTES = 1 << 16


class _Checkpoint(Struct, kw_only=True):
    snapshot_id: str  # The job id of the snapshot's crawl, which is unique across stores and renames.
    revision: int
    # The run that created `revision`. A store that was restored from a backup reuses revision numbers.
    run_job_id: str
    format_name: str
    selection: PageSelection
    chunk_manifest: ChunkManifest | None = None
    journal_id: str = ""  # With `chunk_manifest`: differs each time that the file is written.


def apply_checkpoint(store: Store, request: ExportRequest, checkpoint_file: str) -> ExportRequest:
    """Return `request` limited to the changes since `checkpoint_file` was written.

    Selects every page if the file is missing, was written for another format or other filters, or records a
    revision that the store has lost. The chunks format always selects every page, and compares it with the
    checkpoint's manifest and journal.
    """
    full_request = replace(request, selection=replace(request.selection, since_revision=0))
    with wrap_os_errors(checkpoint_file):
        path = resolve_output_path(checkpoint_file)
        journal_path = path.with_name(f"{path.name}.journal")
        for state_path in (path, journal_path) if request.format_name == "chunks" else (path,):
            if any(map(state_path.is_relative_to, resolve_export_request(full_request).paths)):
                raise CrawlmonError(
                    f"The checkpoint {state_path} must be outside the output and its removed list."
                )
            validate_output_path(state_path, store.data_directory, is_directory=False, overwrite=True)
        checkpoint = _read_checkpoint(path) if path.exists() else _build_checkpoint(store, request, 0)
    expected_checkpoint = _build_checkpoint(store, request, checkpoint.revision)
    if checkpoint.snapshot_id != expected_checkpoint.snapshot_id:
        raise CrawlmonError(
            f"The checkpoint {path} belongs to another site. Delete it, or pass another file."
        )
    if request.format_name == "chunks":
        checkpoint_id = f"{checkpoint.snapshot_id} {checkpoint.journal_id}"
        with wrap_os_errors(journal_path):
            manifest = apply_journal(journal_path, checkpoint_id, checkpoint.chunk_manifest or {})
        return replace(full_request, chunk_manifest=manifest, chunk_journal=str(journal_path))
    if checkpoint != expected_checkpoint:
        return full_request
    return replace(request, selection=replace(request.selection, since_revision=checkpoint.revision))


def save_checkpoint(
    store: Store,
    request: ExportRequest,
    checkpoint_file: str,
    revision: int,
    chunk_manifest: ChunkManifest | None = None,
) -> None:
    """Atomically record that `request` has exported `revision`. `chunk_manifest` is from its report."""
    checkpoint = _build_checkpoint(store, request, revision)
    if chunk_manifest is not None:
        checkpoint = replace(checkpoint, chunk_manifest=chunk_manifest, journal_id=uuid.uuid4().hex)
    encoded = msgspec.json.format(msgspec.json.encode(checkpoint))
    with wrap_os_errors(checkpoint_file), stage_file(resolve_output_path(checkpoint_file)) as staged_path:
        staged_path.write_bytes(encoded + b"\n")


def _build_checkpoint(store: Store, request: ExportRequest, revision: int) -> _Checkpoint:
    crawl = store.crawls.require_by_id(request.crawl_id)
    run = store.sites.find_run_by_revision(crawl.site_id or 0, revision)
    return _Checkpoint(
        snapshot_id=crawl.job_id,
        revision=revision,
        run_job_id=run.job_id if run else "",
        format_name=request.format_name,
        selection=replace(request.selection, since_revision=None),
    )


def _read_checkpoint(path: Path) -> _Checkpoint:
    with path.open("rb") as file:
        encoded = file.read(_PREFIX_BYTES)
        if b'"snapshot_id"' in encoded:  # Another file can be of any size.
            encoded += file.read()
    try:
        return msgspec.json.decode(encoded, type=_Checkpoint)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise CrawlmonError(
            f"{path} is not a checkpoint ({error}). Pass another file, or delete it to export every page."
        ) from None
