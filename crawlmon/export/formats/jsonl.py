"""JSON Lines with one PageRecord per line."""

from collections.abc import Iterator
from typing import override

import msgspec

from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, build_markdown_stats
from crawlmon.pipeline.records import SelectedPage
from crawlmon.pipeline.selection import PageStream


class JsonLinesExporter(Exporter):
    info = FormatInfo(
        name="jsonl",
        title="JSON Lines",
        description="Flat records, for DuckDB, pandas and scripts.",
        extension=".jsonl",
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_chunks(self._iter_lines(pages))
        return build_markdown_stats(pages, size_bytes)

    def _iter_lines(self, pages: PageStream) -> Iterator[bytes]:
        # Reusing one buffer avoids growing a new one several times for each page.
        encode_into = msgspec.json.Encoder().encode_into
        buffer = bytearray()
        for page in pages.iter_pages():
            encode_into(self.serialize_page(page), buffer)
            buffer += b"\n"
            yield bytes(buffer)

    def serialize_page(self, page: SelectedPage) -> object:
        """Return the value to encode for `page`. Subclasses override this to change the schema."""
        return page.record
