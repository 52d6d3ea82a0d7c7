"""Decodes a document in `DocumentFormat.APIFY`: a dataset item of `apify/website-content-crawler`."""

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


def decode_apify_document(raw: bytes | memoryview) -> Document:
    fields = split_fields(raw)
    if fields is None:
        return Document(None, {}, is_valid=False)
    metadata = pop_apify_metadata(fields)
    markdown = pop_string(fields, "markdown")
    # `text` is the same content without markup. It is the only text of a run with `saveMarkdown: false`.
    if not markdown and (text := pop_string(fields, "text")) is not None:
        markdown = text
    fields.pop("text", None)
    html = fields.pop("html", RAW_NULL)
    return Document(
        markdown, metadata, (html,), undecoded_metadata=encode_metadata(metadata), other_fields=fields
    )


def pop_apify_metadata(fields: dict[str, Raw]) -> dict[str, Any]:
    """Remove `url`, `crawl` and `metadata` from `fields`, and return their values under Firecrawl's keys."""
    crawl = decode_object(fields.pop("crawl", RAW_NULL))
    metadata = decode_object(fields.pop("metadata", RAW_NULL))
    final_url = coerce_str(crawl.pop("loadedUrl", None))
    url = pop_string(fields, "url") or final_url
    # The response headers can contain a session cookie, so exports get only the content type.
    headers = metadata.pop("headers", None)
    common_values = {
        "sourceURL": url,
        "url": final_url or url,
        "title": coerce_str(metadata.get("title")),
        "description": coerce_str(metadata.get("description")),
        "language": coerce_str(metadata.pop("languageCode", None)),
        "statusCode": coerce_count(crawl.pop("httpStatusCode", None)),
        "contentType": coerce_str(headers.get("content-type")) if isinstance(headers, dict) else None,
    }
    return merge_metadata(common_values, metadata | crawl)
