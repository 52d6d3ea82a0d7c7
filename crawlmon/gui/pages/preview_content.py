"""Reads the content of the preview's Text and Metadata tabs from a stored page."""

from typing import Any

import msgspec
from msgspec import Raw

from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document
from crawlmon.gui.viewer.rendering import TextContent, TextFormat, format_fields_content, format_json_content
from crawlmon.store.index import PageIndex
from crawlmon.store.index.tokenizer import extract_visible_text
from crawlmon.store.pages import PageRow, get_crawl_id
from crawlmon.utils.formatting import format_size, format_timestamp
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_str, parse_with_repair
from crawlmon.utils.redaction import redact_signed_urls

_CONTENT_FIELDS = ("markdown", "text", "html", "rawHtml", "base64")
_MAX_HTML_CHARACTERS = 500_000
_CHANGE_DESCRIPTIONS = {
    "same": "The page is unchanged since the previous check.",
    "new": "The page is new since the previous check.",
    "removed": "The page was removed since the previous check.",
    "changed": "The page changed, but the provider sent no diff.",
}


def read_preview_content(page: PageRow, index: PageIndex) -> TextContent:
    raw_json = index.store.pages.read_json(page)
    if page.change_type:
        return _format_monitor_change(page, parse_extra_fields(raw_json))
    document = decode_document(raw_json, page.document_format)
    if document.markdown:
        return TextContent(document.markdown, TextFormat.MARKDOWN, page.final_url)
    if html := document.html:
        html_prefix = Raw(msgspec.json.encode(html[:_MAX_HTML_CHARACTERS]))
        visible_text = " ".join(extract_visible_text(Document(None, {}, (html_prefix,))).split())
        text_description = "the start of its text" if len(html) > _MAX_HTML_CHARACTERS else "its text"
        return TextContent(
            f"This page was received as HTML only. Showing {text_description}.\n\n{visible_text}"
        )
    if document.markdown is None:
        return TextContent("This page has no content. The Metadata tab lists all received fields.")
    return TextContent("")


def read_source_content(page: PageRow, index: PageIndex) -> TextContent:
    raw_json = index.store.pages.read_json(page)
    content = decode_document(raw_json, page.document_format).content
    return (
        TextContent(content, TextFormat.CODE)
        if content
        else format_json_content(redact_signed_urls(raw_json))
    )


def read_cleaning_content(page: PageRow, index: PageIndex) -> TextContent:
    from crawlmon.analysis.clean_text import format_cleaning_diff  # Slow to import.
    from crawlmon.pipeline.cleaning import get_markdown, load_cleaner

    store = index.store
    if not (markdown := get_markdown(store.pages.read_document(page), page.url)):
        return TextContent("This page has no Markdown to clean.")
    cleaner = load_cleaner(store, store.crawls.require_by_id(get_crawl_id(page.id)))
    diff = format_cleaning_diff(markdown, page.title, cleaner.get_boilerplate_lines(page.url))
    return TextContent(diff, TextFormat.DIFF)


def read_metadata_content(page: PageRow, index: PageIndex) -> TextContent:
    (row,) = index.attach_stats([page])
    page_fields: dict[str, object] = {
        "URL": page.url,
        "Redirected to": page.redirected_to,
        "Title": page.title,
        "Status": page.status_code,
        "Received via": page.origin,
        "Received at": format_timestamp(page.received_at),
        "Size": format_size(page.size),
    }
    if stats := row.stats:
        original_pages = index.store.pages.list_by_ids(
            [] if stats.duplicate_of is None else [stats.duplicate_of]
        )
        page_fields |= {
            "Words": stats.word_count and f"{stats.word_count:,}",
            "Duplicate of": original_pages[0].url if original_pages else None,
            "SHA-256": stats.content_hash.hex(),
        }
    extra_fields = parse_extra_fields(index.store.pages.read_json(page))
    provider_metadata = extra_fields.pop("metadata") if isinstance(extra_fields.get("metadata"), dict) else {}
    return format_fields_content(
        {
            "": page_fields.items(),
            "Provider metadata": provider_metadata.items(),
            "Other fields": extra_fields.items(),
        }
    )


def parse_extra_fields(raw_json: bytes) -> dict[str, Any]:
    """Parse the JSON object `raw_json`, omitting `_CONTENT_FIELDS` and redacting signed URLs.

    Return an empty dict if `raw_json` is not a JSON object.
    """

    def decode_fields(repaired_json: bytes) -> dict[str, Any]:
        fields = msgspec.json.decode(repaired_json, type=dict[str, Raw])
        remaining_json = msgspec.json.encode(
            {name: value for name, value in fields.items() if name not in _CONTENT_FIELDS}
        )
        return msgspec.json.Decoder(dict[str, Any], float_hook=float).decode(
            redact_signed_urls(remaining_json)
        )

    try:
        return parse_with_repair(decode_fields, raw_json)
    except JSON_ERRORS:
        return {}


def _format_monitor_change(page: PageRow, fields: dict[str, Any]) -> TextContent:
    diff, judgment = (
        value if isinstance(value := fields.get(key), dict) else {} for key in ("diff", "judgment")
    )
    reason = " ".join(coerce_str(judgment.get("reason")).split())
    if diff_text := coerce_str(diff.get("text")):
        hunks = diff_text[max(diff_text.find("@@"), 0) :]
        return TextContent(f"\\ {reason}\n{hunks}" if reason else hunks, TextFormat.DIFF)
    if diff.get("json"):
        return format_json_content(msgspec.json.encode(diff["json"]))
    return TextContent(f"{_CHANGE_DESCRIPTIONS.get(page.change_type, page.change_type)} {reason}")
