"""JSON Lines in the document schemas of LangChain and LlamaIndex.

Metadata values are scalars, because vector stores reject lists and nulls.
"""

from typing import override

from crawlmon.export.exporter import FRONT_MATTER_FIELDS, FormatInfo
from crawlmon.export.formats.jsonl import JsonLinesExporter
from crawlmon.pipeline.records import SelectedPage

# LlamaIndex prepends non-excluded metadata to each chunk, and fails if it exceeds the chunk size.
_MAX_EMBEDDED_TITLE_BYTES = 120


class LangChainExporter(JsonLinesExporter):
    info = FormatInfo(
        name="langchain",
        title="LangChain",
        description="One LangChain document per line.",
        extension=".jsonl",
        exported_fields=FRONT_MATTER_FIELDS,
    )

    @override
    def serialize_page(self, page: SelectedPage) -> object:
        return {"id": page.record.id, "page_content": page.record.markdown, "metadata": _build_metadata(page)}


class LlamaIndexExporter(JsonLinesExporter):
    info = FormatInfo(
        name="llamaindex",
        title="LlamaIndex",
        description="One LlamaIndex document per line.",
        extension=".jsonl",
        exported_fields=FRONT_MATTER_FIELDS,
    )

    @override
    def serialize_page(self, page: SelectedPage) -> object:
        record = page.record
        metadata = _build_metadata(page)
        embedded_key = "title" if len(record.title.encode()) <= _MAX_EMBEDDED_TITLE_BYTES else None
        excluded_keys = [key for key in metadata if key != embedded_key]
        return {
            "id_": record.id,
            "text": record.markdown,
            "metadata": metadata,
            "excluded_embed_metadata_keys": excluded_keys,
            "excluded_llm_metadata_keys": excluded_keys,
        }


def _build_metadata(page: SelectedPage) -> dict[str, str | int]:
    # LangChain's chains cite `source`, and code written for Firecrawl's loaders reads `sourceURL`.
    return page.metadata | {"source": page.record.url, "sourceURL": page.record.url}
