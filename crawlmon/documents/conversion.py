"""Selects the converter for a response body."""

import re
from collections.abc import Container

from crawlmon.documents.charsets import decode_body
from crawlmon.documents.content import PageContent
from crawlmon.documents.html import convert_html
from crawlmon.documents.links import Link

HTML_MEDIA_TYPES = ("text/html", "application/xhtml+xml")
_MARKDOWN_MEDIA_TYPES = ("text/markdown", "text/x-markdown")
_UNSPECIFIED_MEDIA_TYPES = ("", "application/octet-stream")
# The media types that `detect_media_type` may accept, so that other bodies need not be downloaded.
CANDIDATE_MEDIA_TYPES = frozenset(
    (*HTML_MEDIA_TYPES, *_MARKDOWN_MEDIA_TYPES, *_UNSPECIFIED_MEDIA_TYPES, "text/plain", "application/pdf")
)

_HTML_SIGNATURE = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|title|!--)")
_MARKDOWN_HEADING = re.compile(r"(?m)^# +(.{1,500})")


def detect_media_type(declared_type: str, url: str, body: bytes) -> str | None:
    """Return the media type to convert `body` as, or None if no converter supports it."""
    if body.startswith(b"%PDF-"):
        return "application/pdf"
    path = url.partition("?")[0].lower()
    if declared_type in (*_UNSPECIFIED_MEDIA_TYPES, "text/plain") and path.endswith((".md", ".markdown")):
        return "text/markdown"
    if declared_type not in _UNSPECIFIED_MEDIA_TYPES:
        return declared_type if declared_type in CANDIDATE_MEDIA_TYPES else None
    if _HTML_SIGNATURE.match(body):
        return "text/html"
    return "text/plain" if path.endswith((".txt", ".rst")) else None


def convert_body(
    body: bytes, media_type: str, charset: str, url: str, *, formats: Container[str], only_main_content: bool
) -> PageContent:
    """Convert a body whose `media_type` came from `detect_media_type`. Raises ConversionError."""
    if media_type == "application/pdf":
        from crawlmon.documents.pdf import convert_pdf

        return convert_pdf(body)
    text = decode_body(body, charset)
    if media_type in _MARKDOWN_MEDIA_TYPES:
        heading = _MARKDOWN_HEADING.search(text)
        title = heading[1].strip() if heading else ""
        return PageContent(markdown=text, title=title, links=_list_markdown_links(text, url))
    if media_type not in HTML_MEDIA_TYPES:
        return PageContent(markdown=text)
    content = convert_html(text, url, only_main_content=only_main_content, keep_html="html" in formats)
    if "rawHtml" in formats:
        content.raw_html = text
    return content


def _list_markdown_links(markdown: str, url: str) -> list[Link]:
    from markdown_it import MarkdownIt

    return convert_html(MarkdownIt().render(markdown), url).links
