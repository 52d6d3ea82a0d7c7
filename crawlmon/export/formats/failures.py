"""CSV of the URLs that the provider failed to crawl, skipped or did not return, with the error of each."""

from typing import override

from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo
from crawlmon.export.formats.csv import encode_csv_table, escape_formula
from crawlmon.pipeline.selection import PageStream


class FailuresExporter(Exporter):
    info = FormatInfo(
        name="failures",
        title="Failed URLs",
        description="Failed and skipped URLs, with their errors.",
        extension=".csv",
        requires_pages=False,
        is_cleanable=False,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        store, crawl = pages.store, pages.crawl
        rows: list[tuple[str, ...]] = [
            (failure.url, failure.kind, failure.code, failure.message)
            for failure in store.pages.list_failures(crawl.id)
        ]
        # Reconciliation stores these as failures. Until then, their pages may still arrive.
        rows += [
            (failure.url, "missing", failure.code, failure.message)
            for failure in store.failures.list_unreturned(crawl, store.crawls.get_request(crawl.id))
        ]
        rows = [row for row in rows if pages.matches_path_prefix(row[0])]
        lines = encode_csv_table(
            ("url", "kind", "code", "message"), (map(escape_formula, row) for row in rows)
        )
        size_bytes = destination.write_chunks(lines)
        return ExportStats(size_bytes=size_bytes, written_count=len(rows), unit="failed or skipped URL")
