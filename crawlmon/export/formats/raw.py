"""JSON Lines of the provider's documents, followed by the job's results. Only credentials are masked."""

from itertools import chain
from typing import override

from crawlmon.documents.media import redact_media_urls
from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo
from crawlmon.model import ResultKind
from crawlmon.pipeline.selection import PageStream
from crawlmon.utils.redaction import redact_signed_urls


class RawExporter(Exporter):
    info = FormatInfo(
        name="raw",
        title="Raw documents",
        description="Each document and result in full, with signed links masked.",
        extension=".jsonl",
        requires_pages=False,
        exported_fields=None,
        is_cleanable=False,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        repository = pages.store.pages
        results = repository.list_results(pages.crawl.id)[: pages.crawl.result_count]
        documents = chain(
            (redact_media_urls(bytes(page.raw_json), page.document) for page in pages.iter_pages()),
            (_redact_result(repository.read_json(result), result.kind) for result in results),
        )
        size_bytes = destination.write_chunks(map(_to_json_line, documents))
        return ExportStats(
            size_bytes=size_bytes, written_count=pages.stats.selected_count, result_count=len(results)
        )


def _redact_result(raw_json: bytes, kind: ResultKind) -> bytes:
    # An answer follows the user's schema, in which a key such as "video" or "headers" is data.
    return raw_json if kind is ResultKind.ANSWER else redact_signed_urls(raw_json)


def _to_json_line(raw_json: bytes) -> bytes:
    # JSON strings escape CR and LF, so these bytes can only be whitespace between tokens.
    return raw_json.replace(b"\n", b"").replace(b"\r", b"") + b"\n"
