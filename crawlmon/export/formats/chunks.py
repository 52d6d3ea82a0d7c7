"""JSON Lines with one Chunk per line."""

from collections.abc import Iterator
from typing import override

import msgspec

from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE, MAX_CHUNK_SIZE, MIN_CHUNK_SIZE
from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.chunks import ChunkStream, build_chunk_selection
from crawlmon.pipeline.selection import PageSelection, PageStream


class ChunksExporter(Exporter):
    info = FormatInfo(
        name="chunks",
        title="Chunks",
        description="Clean text in chunks with stable ids, for embedding.",
        extension=".jsonl",
        exported_fields=frozenset(),
    )

    def __init__(self, chunk_size: int = DEFAULT_CHUNK_SIZE) -> None:
        if not MIN_CHUNK_SIZE <= chunk_size <= MAX_CHUNK_SIZE:
            raise CrawlmonError(
                f"The chunk size must be {MIN_CHUNK_SIZE} to {MAX_CHUNK_SIZE:,} characters, not {chunk_size}."
            )
        self.chunk_size = chunk_size

    @override
    def create_sized_exporter(self, chunk_size: int) -> Exporter:
        return ChunksExporter(chunk_size)

    @override
    def resolve_selection(self, selection: PageSelection) -> PageSelection:
        return build_chunk_selection(selection)

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        return self.write_stream(ChunkStream(pages, self.chunk_size), destination)

    def write_stream(self, chunks: ChunkStream, destination: Destination) -> ExportStats:
        chunk_count = 0

        def iter_lines() -> Iterator[bytes]:
            nonlocal chunk_count
            for chunk in chunks.iter_chunks():
                chunk_count += 1
                yield msgspec.json.encode(chunk) + b"\n"

        size_bytes = destination.write_chunks(iter_lines())
        return ExportStats(
            size_bytes=size_bytes,
            written_count=chunk_count,
            unit="chunk",
            no_markdown_count=chunks.pages.stats.no_markdown_count,
        )
