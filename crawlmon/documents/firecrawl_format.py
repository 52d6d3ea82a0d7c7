"""Decodes a document in `DocumentFormat.FIRECRAWL`."""

import msgspec
from msgspec import Raw

from crawlmon.documents.document import RAW_NULL, Document
from crawlmon.documents.json_fields import decode_object, pop_string, split_fields
from crawlmon.utils.lenient_json import JSON_ERRORS


class _CommonFields(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """A document with only these fields is decoded in one pass over its Markdown instead of two."""

    markdown: str | None = None
    metadata: Raw = RAW_NULL
    html: Raw = RAW_NULL
    raw_html: Raw = RAW_NULL
    json: Raw = RAW_NULL
    links: Raw = RAW_NULL
    summary: str | None = None
    screenshot: Raw = RAW_NULL
    link_details: Raw = RAW_NULL
    anchors: Raw = RAW_NULL


_decode_common_fields = msgspec.json.Decoder(_CommonFields).decode


def decode_firecrawl_document(raw: bytes | memoryview) -> Document:
    try:
        fields = _decode_common_fields(raw)
    except JSON_ERRORS:
        return _decode_any_fields(raw)
    other_fields = {}
    if fields.screenshot != RAW_NULL:
        other_fields["screenshot"] = fields.screenshot
    if fields.link_details != RAW_NULL:
        other_fields["linkDetails"] = fields.link_details
    if fields.anchors != RAW_NULL:
        other_fields["anchors"] = fields.anchors
    return Document(
        fields.markdown,
        decode_object(fields.metadata),
        (fields.html, fields.raw_html),
        fields.json,
        fields.links,
        fields.summary or "",
        fields.metadata,
        other_fields,
    )


def _decode_any_fields(raw: bytes | memoryview) -> Document:
    fields = split_fields(raw)
    if fields is None:
        return Document(None, {}, is_valid=False)
    metadata = fields.pop("metadata", RAW_NULL)
    return Document(
        pop_string(fields, "markdown"),
        decode_object(metadata),
        (fields.pop("html", RAW_NULL), fields.pop("rawHtml", RAW_NULL)),
        fields.pop("json" if "json" in fields else "extract", RAW_NULL),  # API v1 names it `extract`.
        fields.pop("links", RAW_NULL),
        pop_string(fields, "summary") or "",
        metadata,
        fields,
    )
