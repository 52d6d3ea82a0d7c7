"""Estimates the size of an export from a bounded sample, in time nearly independent of the crawl's size."""

import random
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, override

from msgspec import Struct
from msgspec.structs import replace

from crawlmon.documents.text_metrics import BYTES_PER_TOKEN
from crawlmon.export.destinations import Destination, OutputFiles
from crawlmon.export.exporter import Exporter, ExportStats, OutputKind
from crawlmon.export.formats import create_exporter, get_exporter
from crawlmon.export.request import ExportRequest
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.records import SelectedPage
from crawlmon.pipeline.selection import PageStream, get_selected_page_ids
from crawlmon.store import Store
from crawlmon.utils.batching import iter_batches
from crawlmon.utils.formatting import format_size, pluralize

if TYPE_CHECKING:
    from crawlmon.analysis import Comparison

_MAX_SAMPLED_ROWS = 3000
_MAX_DECODED_PAGES = 150
_MAX_DECODED_BYTES = 4 << 20
_COMPRESSION_SAMPLE_BYTES = 256 << 10


class ExportEstimate(Struct, frozen=True, kw_only=True):
    item_count: int
    unit: str
    size_bytes: int
    token_count: int
    is_exact: bool  # Applies to `item_count`. `size_bytes` and `token_count` are always estimates.
    is_upper_bound: bool  # The export excludes duplicate or unchanged pages, which a sample cannot count.

    @property
    def summary(self) -> str:
        if self.is_upper_bound:
            count_text = f"Up to {pluralize(self.item_count, self.unit)}"
        elif self.is_exact:
            count_text = pluralize(self.item_count, self.unit)
        else:
            count_text = f"About {pluralize(_round_estimate(self.item_count), self.unit)}"
        summary = f"{count_text}, an estimated {format_size(self.size_bytes)}"
        if self.token_count:
            summary += f" and {_round_estimate(self.token_count):,} tokens"
        return summary


def _round_estimate(value: int) -> int:
    """Round `value` to two significant digits, the precision of the sample."""
    return int(float(f"{value:.2g}"))


class _SampledPageStream(PageStream):
    text_bytes = 0

    @override
    def iter_pages(self, *, require_html: bool = False) -> Iterator[SelectedPage]:
        for page in super().iter_pages(require_html=require_html):
            self.text_bytes += len(page.document.content.encode())
            yield page


@dataclass(frozen=True)
class _MemoryDestination(Destination):
    """Collects the output of a STREAM or DIRECTORY exporter in `buffer`."""

    target: str = ""
    buffer: bytearray = field(default_factory=bytearray)

    @override
    def write_chunks(self, chunks: Iterable[bytes]) -> int:
        self.buffer.extend(b"".join(chunks))
        return len(self.buffer)

    @override
    def write_files(self, files: OutputFiles) -> int:
        return self.write_chunks(content for _, content in files)


def estimate_export(
    store: Store, request: ExportRequest, page_ids: Sequence[int] | None = None
) -> ExportEstimate:
    """Estimate the export of `request`. Writes no file, so `request.output` may be empty.

    `page_ids` overrides `request.selection.page_ids`. It is sampled without validation, so its ids must be
    unique and belong to the crawl.
    """
    crawl = store.crawls.require_by_id(request.crawl_id)
    exporter = create_exporter(request)
    selection = exporter.resolve_selection(request.selection)
    if page_ids is None:
        page_ids = get_selected_page_ids(crawl, selection)
    if selection.since_revision and crawl.site_id is not None:
        entries = store.snapshots.list_entries_since(crawl.site_id, selection.since_revision)
        changed_page_ids = {entry.page_id for entry in entries}
        page_ids = [page_id for page_id in page_ids if page_id in changed_page_ids]
    # A fixed seed keeps the estimate stable while the user changes options.
    sampled_ids = random.Random(0).sample(page_ids, min(len(page_ids), _MAX_SAMPLED_ROWS))
    sampled_rows = store.pages.list_by_ids(sampled_ids)
    get_exclusion_reason = PageStream(store, crawl, selection, url_occurrences={}).get_row_exclusion_reason
    matching_rows = [row for row in sampled_rows if get_exclusion_reason(row) is None]
    row_batches = iter_batches(matching_rows[:_MAX_DECODED_PAGES], lambda row: row.size, _MAX_DECODED_BYTES)
    decoded_ids = tuple(row.id for row in next(row_batches, []))
    sample = _SampledPageStream(store, crawl, replace(selection, page_ids=decoded_ids), url_occurrences={})
    stats, sample_output = _export_sample(exporter, sample)
    size_bytes = len(sample_output)
    if exporter.info.is_compressed or (exporter.info.is_directory and request.has_zip_extension):
        size_bytes = _estimate_compressed_size(sample_output)

    is_extrapolated = stats.unit in ("page", "chunk") and bool(decoded_ids)
    scale = (
        len(page_ids) / len(sampled_rows) * len(matching_rows) / len(decoded_ids) if is_extrapolated else 1
    )
    all_rows_sampled = len(sampled_rows) == len(page_ids)
    all_pages_decoded = all_rows_sampled and len(decoded_ids) == len(matching_rows)
    has_row_filter = bool(selection.path_prefix.strip()) or selection.exclude_errors
    has_content_filter = (
        selection.exclude_thin
        or selection.exclude_duplicates
        or stats.written_count < len(decoded_ids)
        or stats.unit == "chunk"
    )
    is_count_known = all_pages_decoded or (
        not has_content_filter and (all_rows_sampled or not has_row_filter)
    )
    is_upper_bound = is_extrapolated and (
        selection.baseline_crawl_id is not None or (selection.exclude_duplicates and not all_pages_decoded)
    )
    has_only_results = stats.result_count > 0 and stats.written_count == 0
    return ExportEstimate(
        item_count=stats.result_count if has_only_results else round(stats.written_count * scale),
        unit="result" if has_only_results else stats.unit,
        size_bytes=round(size_bytes * scale),
        token_count=round(min(sample.text_bytes, len(sample_output)) * scale / BYTES_PER_TOKEN),
        is_exact=stats.unit not in ("page", "chunk") or (is_count_known and not is_upper_bound),
        is_upper_bound=is_upper_bound,
    )


def estimate_incremental_export(
    store: Store, request: ExportRequest, comparison: Comparison
) -> ExportEstimate:
    """Estimate a request with `baseline_crawl_id` from `comparison`, the comparison with that crawl.

    For such a request, `estimate_export` returns only an upper bound.
    """
    suspect_changes = comparison.suspect if request.selection.include_suspect else []
    changes = chain(comparison.added, comparison.changed, comparison.respelled, suspect_changes)
    page_ids = [change.new_id for change in changes if change.new_id is not None]
    selection = replace(request.selection, baseline_crawl_id=None)
    estimate = estimate_export(store, replace(request, selection=selection), page_ids)
    # An export also writes each repeat of a URL, and pages that differ only in a field such as `description`.
    return replace(estimate, is_exact=False)


def _export_sample(exporter: Exporter, sample: PageStream) -> tuple[ExportStats, bytearray]:
    """Export `sample` to memory. JSON Lines approximates the formats that require a seekable file."""
    if exporter.info.output_kind is OutputKind.FILE:
        exporter = get_exporter("jsonl")
    destination = _MemoryDestination()
    try:
        return exporter.write_pages(sample, destination), destination.buffer
    except CrawlmonError:  # HtmlExporter raises if no page of `sample` has HTML.
        return ExportStats(), bytearray()


def _estimate_compressed_size(content: bytearray) -> int:
    prefix = content[:_COMPRESSION_SAMPLE_BYTES]
    return len(content) * len(zlib.compress(prefix, 1)) // max(len(prefix), 1)
