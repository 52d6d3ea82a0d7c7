"""Decodes a document in `DocumentFormat.CLOUDFLARE`: a record of a Browser Run `/crawl` job."""

from typing import Any

from msgspec import Raw

from crawlmon.documents.document import RAW_NULL, Document
from crawlmon.documents.json_fields import (
    decode_object,
    encode_metadata,
    merge_metadata,
    pop_string,
    split_fields,
)
from crawlmon.utils.lenient_json import coerce_count, coerce_str


def decode_cloudflare_document(raw: bytes | memoryview) -> Document:
    fields = split_fields(raw)
    if fields is None:
        return Document(None, {}, is_valid=False)
    metadata = pop_cloudflare_metadata(fields)
    # These describe the record's state in the job, not the page.
    fields.pop("status", None)
    fields.pop("outcome", None)
    return Document(
        pop_string(fields, "markdown"),
        metadata,
        (fields.pop("html", RAW_NULL),),
        fields.pop("json", RAW_NULL),
        undecoded_metadata=encode_metadata(metadata),
        other_fields=fields,
    )


def pop_cloudflare_metadata(fields: dict[str, Raw]) -> dict[str, Any]:
    """Remove `url` and `metadata` from `fields`, and return their values under Firecrawl's keys."""
    metadata = decode_object(fields.pop("metadata", RAW_NULL))
    final_url = coerce_str(metadata.get("url"))
    url = pop_string(fields, "url") or final_url
    common_values = {
        "sourceURL": url,
        "url": final_url or url,
        "title": coerce_str(metadata.get("title")),
        "description": coerce_str(metadata.get("description")) or coerce_str(metadata.get("og:description")),
        "statusCode": coerce_count(metadata.pop("status", None)),
    }
    return merge_metadata(common_values, metadata)
