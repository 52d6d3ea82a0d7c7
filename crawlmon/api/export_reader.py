"""Reads pages and chunks from a temporary export.

An export has one revision of a snapshot, so the caller iterates it without holding the site's lock.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.api.arguments import convert_fields, resolve_path
from crawlmon.api.reading import check_damaged_count
from crawlmon.api.results import Chunk, Delta, Page
from crawlmon.export import STANDARD_OUTPUT, ExportRequest, PageSelection, export_crawl
from crawlmon.export.checkpoint import apply_checkpoint, save_checkpoint
from crawlmon.model import CrawlmonError
from crawlmon.store import Store

decode_chunk = msgspec.json.Decoder(Chunk).decode


class _PageRecord(Struct):
    id: str
    url: str
    title: str
    status_code: int
    markdown: str


class _RemovedRecord(Struct):
    id: str


def decode_snapshot_page(line: bytes) -> Page:
    record = msgspec.json.decode(line, type=_PageRecord)
    return Page(
        id=record.id,
        url=record.url,
        title=record.title,
        status_code=record.status_code or None,
        suspect_reason=None,
        markdown=record.markdown,
    )


def build_request(
    crawl_id: int, format_name: str, path_prefix: str, chunk_size: int | None = None
) -> ExportRequest:
    """Return a request whose `output` the functions of this module replace."""
    return convert_fields(
        ExportRequest,
        crawl_id=crawl_id,
        format_name=format_name,
        output=STANDARD_OUTPUT,
        selection=convert_fields(PageSelection, path_prefix=path_prefix),
        chunk_size=chunk_size,
    )


def iter_records[T](store: Store, request: ExportRequest, decode_line: Callable[[bytes], T]) -> Iterator[T]:
    with _use_temporary_output(request) as temporary_request:
        report = export_crawl(store, temporary_request)
        with Path(report.output).open("rb") as file:
            yield from map(decode_line, file)
    check_damaged_count(report.excluded_counts)


@contextmanager
def open_delta[T](
    store: Store,
    request: ExportRequest,
    checkpoint_file: str | os.PathLike[str],
    decode_line: Callable[[bytes], T],
) -> Iterator[Delta[T]]:
    """Yield the changes since `checkpoint_file`, and update it if the block consumes them and succeeds."""
    checkpoint_file = str(resolve_path("checkpoint_file", checkpoint_file))
    with _use_temporary_output(request) as temporary_request:
        report = export_crawl(store, apply_checkpoint(store, temporary_request, checkpoint_file))
        check_damaged_count(report.excluded_counts)
        removed_lines = Path(report.removed_output).read_bytes()
        deleted_ids = [
            record.id for record in msgspec.json.Decoder(_RemovedRecord).decode_lines(removed_lines)
        ]
        revision = report.snapshot_revision or 0
        with Path(report.output).open("rb") as file:
            yield Delta(revision=revision, upserts=map(decode_line, file), deleted_ids=deleted_ids)
            if file.read(1):
                raise CrawlmonError(
                    "delta.upserts was not iterated to its end, so the next delta repeats these changes."
                )
    save_checkpoint(store, request, checkpoint_file, revision, report.chunk_manifest)


@contextmanager
def _use_temporary_output(request: ExportRequest) -> Iterator[ExportRequest]:
    with tempfile.TemporaryDirectory(prefix="crawlmon-") as directory:
        yield replace(request, output=str(Path(directory, "records.jsonl")))
