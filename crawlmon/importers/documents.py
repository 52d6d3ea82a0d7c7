"""Recognizes a saved document, and parses it with the decoder of its provider.

A document of a tool that is not a provider is converted to Firecrawl's schema, and keeps its other fields.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from msgspec import Struct

from crawlmon.importers.fingerprint import JsonObject, encode_json, normalize_key
from crawlmon.model import CrawlmonError, PageFailure, PageUpdate
from crawlmon.providers.apify.documents import parse_item
from crawlmon.providers.cloudflare.documents import parse_record
from crawlmon.providers.firecrawl.documents import parse_page
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_count, coerce_str, parse_with_repair

# These keys are compared after `_normalize_field_name`, in order of precedence.
_TEXT_KEYS = ("markdown", "rawmarkdown", "markdowncontent", "pagecontent", "text", "content")
_SOURCE_URL_KEYS = ("sourceurl", "url", "pageurl", "source", "link", "loc")
_STATUS_KEYS = ("statuscode", "pagestatuscode", "httpstatuscode", "httpstatus", "status")

_UNAMBIGUOUS_CONTENT_KEYS = frozenset(
    {"markdown", "html", "rawHtml", "raw_html", "page_content", "pageContent", "text_resource"}
)
_OTHER_CONTENT_KEYS = ("html", "rawHtml", "json", "extract", "summary", "screenshot", "links", "sha256")
_CLOUDFLARE_KEYS = frozenset({"url", "status", "markdown", "html", "json", "outcome", "metadata"})
_CLOUDFLARE_STATUSES = ("queued", "completed", "errored", "disallowed", "skipped", "cancelled")
_CRAWL4AI_KEYS = frozenset({"cleaned_html", "redirected_url", "error_message", "markdown_v2"})
_FLATTENED_KEY_PREFIXES = ("metadata.", "metadata/", "metadata_", "crawl.", "crawl/")


class ParsedDocument(Struct):
    update: PageUpdate | PageFailure | None  # None for a URL that was not fetched yet.
    raw_json: bytes
    has_scrape_id: bool = False
    has_content: bool = True


def has_content_key(keys: Iterable[str]) -> bool:
    return not _UNAMBIGUOUS_CONTENT_KEYS.isdisjoint(keys)


def has_text_key(keys: Collection[str]) -> bool:
    return has_content_key(keys) or any(_normalize_field_name(key) in _TEXT_KEYS for key in keys)


def is_document(fields: JsonObject) -> bool:
    if has_content_key(fields) or fields.keys() >= {"path", "sha256"} or _is_cloudflare_record(fields):
        return True
    if _is_apify_item(fields) or _is_crawl4ai_result(fields):
        return True
    if "success" in fields:  # The `metadata` of a webhook is user-defined.
        return False
    values = _index_values(_nest_flattened_keys(fields))
    metadata = _index_values(values.get("metadata"))
    has_url = bool(_find_url(values))
    if any(isinstance(values.get(key), str) for key in _TEXT_KEYS):
        return has_url or "metadata" in values or "html" in values or "markdown" in values
    return bool(_find_url(metadata)) or "sourceurl" in metadata or (has_url and "statuscode" in values)


def parse_document(fields: JsonObject) -> ParsedDocument:
    """Parse `fields`, for which `is_document` is true. May modify `fields`."""
    try:
        if "metadata" not in fields:
            fields = _nest_flattened_keys(fields)
        if _is_apify_item(fields):
            raw_json = encode_json(fields)
            has_content = bool(fields.get("text")) or _has_content(fields)
            return ParsedDocument(parse_with_repair(parse_item, raw_json), raw_json, has_content=has_content)
        if _is_cloudflare_record(fields):
            raw_json = encode_json(fields)
            update = parse_with_repair(parse_record, raw_json)
            return ParsedDocument(update, raw_json, has_content=_has_content(fields))
        if _is_crawl4ai_result(fields):
            return _parse_crawl4ai_result(fields)
        if "content_hash" in fields and "final_url" in fields:
            fields = _convert_export_record(fields)
        return _parse_firecrawl_document(fields)
    except JSON_ERRORS as error:
        raise CrawlmonError(f"A document cannot be parsed: {error}") from None


def _is_apify_item(fields: JsonObject) -> bool:
    crawl = fields.get("crawl")
    return isinstance(crawl, dict) and ("loadedUrl" in crawl or "httpStatusCode" in crawl)


def _is_cloudflare_record(fields: JsonObject) -> bool:
    return (
        fields.get("status") in _CLOUDFLARE_STATUSES and "url" in fields and fields.keys() <= _CLOUDFLARE_KEYS
    )


def _is_crawl4ai_result(fields: JsonObject) -> bool:
    return "url" in fields and "success" in fields and not _CRAWL4AI_KEYS.isdisjoint(fields)


def _has_content(fields: JsonObject) -> bool:
    markdown = fields.get("markdown")
    return (isinstance(markdown, str) and bool(markdown)) or any(map(fields.get, _OTHER_CONTENT_KEYS))


def _parse_firecrawl_document(fields: JsonObject) -> ParsedDocument:
    if not (isinstance(markdown := fields.get("markdown"), str) and markdown):
        _move_text_to_markdown(fields)
    if "description" in fields and not fields.get("metadata"):
        fields["metadata"] = {key: fields[key] for key in ("description", "language") if key in fields}
    raw_json = encode_json(fields)
    page = parse_with_repair(parse_page, raw_json)
    has_scrape_id = page.key != page.url and bool(page.url)
    metadata = fields.get("metadata") or ()
    if not (page.url and page.status_code and "sourceURL" in metadata and "statusCode" in metadata):
        _fill_from_alias_keys(page, fields)
    return ParsedDocument(page, raw_json, has_scrape_id, _has_content(fields))


def _move_text_to_markdown(fields: JsonObject) -> None:
    keys = {_normalize_field_name(key): key for key in fields}
    for key in filter(None, map(keys.get, (*_TEXT_KEYS, "textresource"))):
        value = fields[key]
        if isinstance(value, dict):  # Crawl4AI's and LlamaIndex's text objects.
            value = value.get("raw_markdown") or value.get("text")
        if isinstance(value, str) and value:
            del fields[key]
            fields["markdown"] = value
            return


def _fill_from_alias_keys(page: PageUpdate, fields: JsonObject) -> None:
    """Complete `page` from the keys of Firecrawl's API v0, other providers and flattened documents."""
    values = _index_values(fields)
    metadata = _index_values(fields.get("metadata"))
    page.url = (
        _repair_text(metadata.get("sourceurl") or values.get("sourceurl") or values.get("url"))
        or page.url
        or _find_url(metadata)
        or _find_url(values)
        or (_repair_text(fields.get("path")) if "sha256" in fields else "")
    )
    page.final_url = (
        _repair_text(metadata.get("finalurl") or values.get("finalurl"))
        or page.final_url
        or _repair_text(values.get("url"))
    )
    page.title = page.title or _repair_text(values.get("title"))
    page.is_cached = page.is_cached or fields.get("cached") is True
    if not page.status_code:
        codes = (coerce_count(source.get(key)) for key in _STATUS_KEYS for source in (metadata, values))
        page.status_code = next((code for code in codes if code and 100 <= code <= 999), None)


def _index_values(value: object) -> JsonObject:
    if not isinstance(value, dict):
        return {}
    return {_normalize_field_name(key): item for key, item in value.items()}


def _normalize_field_name(name: str) -> str:
    """A spreadsheet's header, such as "Status Code", may have spaces."""
    return normalize_key(name).replace(" ", "")


def _find_url(values: JsonObject) -> str:
    """Return the first http or https URL under _SOURCE_URL_KEYS. LangChain's `source` may be a file name."""
    urls = (_repair_text(values[key]) for key in _SOURCE_URL_KEYS if key in values)
    return next((url for url in urls if url.startswith(("http://", "https://"))), "")


def _repair_text(value: object) -> str:
    """Like `coerce_str`, and replace lone surrogates, which cannot be stored."""
    return coerce_str(value).encode(errors="replace").decode()


def _nest_flattened_keys(fields: JsonObject) -> JsonObject:
    """Move keys such as `metadata.title` and `crawl/loadedUrl` into their objects."""
    nested_fields: JsonObject = {}
    for key, value in fields.items():
        prefix = next((prefix for prefix in _FLATTENED_KEY_PREFIXES if key.startswith(prefix)), None)
        if prefix and prefix[:-1] not in fields:
            nested_fields.setdefault(prefix[:-1], {})[key.removeprefix(prefix)] = value
        else:
            nested_fields[key] = value
    return nested_fields


def _decode_json_text(value: object) -> Any:
    if isinstance(value, str):
        with suppress(*JSON_ERRORS):
            return msgspec.json.decode(value)
    return value


def _convert_export_record(record: JsonObject) -> JsonObject:
    """Rebuild the document of a flat record of crawlmon's exports, whose nested values are JSON text."""
    metadata = _decode_json_text(record.get("metadata"))
    other_fields = _decode_json_text(record.get("other_fields"))
    page_values = {
        "sourceURL": record.get("url"),
        "url": record.get("final_url"),
        "title": record.get("title"),
        "description": record.get("description"),
        "language": record.get("language"),
        "statusCode": coerce_count(record.get("status_code")),
    }
    fields = {
        "markdown": record.get("markdown"),
        "summary": record.get("summary") or None,
        "json": _decode_json_text(record.get("json")),
        "links": _decode_json_text(record.get("links")) or None,
        "metadata": (metadata if isinstance(metadata, dict) else {})
        | {key: value for key, value in page_values.items() if value},
    }
    return (other_fields if isinstance(other_fields, dict) else {}) | {
        key: value for key, value in fields.items() if value is not None
    }


def _parse_crawl4ai_result(result: JsonObject) -> ParsedDocument:
    url = _repair_text(result.pop("url"))
    # After a redirect, `status_code` is that of the first response.
    status_code = coerce_count(result.get("redirected_status_code") or result.get("status_code"))
    if result["success"] is False and status_code not in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return ParsedDocument(PageFailure(url, _repair_text(result.get("error_message"))[:1000]), b"")
    metadata = result.get("metadata")
    links = result.get("links")
    link_groups = (
        [group for group in links.values() if isinstance(group, list)] if isinstance(links, dict) else []
    )
    result.pop("response_headers", None)  # They contain the site's cookies.
    result |= {
        "metadata": (metadata if isinstance(metadata, dict) else {})
        | {"sourceURL": url, "url": result.pop("redirected_url", None) or url, "statusCode": status_code},
        "rawHtml": result.get("html"),
        "html": result.pop("cleaned_html", None),
        "json": _decode_json_text(result.pop("extracted_content", None)),
        "links": [link.get("href") for group in link_groups for link in group if isinstance(link, dict)],
    }
    return _parse_firecrawl_document(result)
