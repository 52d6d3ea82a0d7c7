"""Extracts the links and anchors of a stored document, whichever formats it has."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from crawlmon.documents.conversion import HTML_MEDIA_TYPES
from crawlmon.documents.document import RAW_NULL, Document
from crawlmon.documents.html import inspect_html
from crawlmon.documents.links import MAX_LINK_TEXT_CHARACTERS, MAX_LINKS_PER_PAGE, Link, resolve_url
from crawlmon.documents.markdown_links import find_markdown_links
from crawlmon.model import DocumentFormat
from crawlmon.utils.lenient_json import coerce_str, decode_or_none

# The index in `Document.undecoded_html` of the HTML that the provider has not reduced to the main content.
_FULL_HTML_INDEXES: dict[str, int] = {DocumentFormat.FIRECRAWL: 1, DocumentFormat.CLOUDFLARE: 0}
_FILE_EXTENSION_PATTERN = re.compile(
    r"(?i)\.(pdf|txt|rst|md|markdown|json|xml|rss|atom|csv|ya?ml|docx?|xlsx?|pptx?|png|jpe?g|gif|svg|webp)\Z"
)

_decode_link_details = msgspec.json.Decoder(list[Link]).decode
_decode_anchors = msgspec.json.Decoder(list[str]).decode


class PageLinks(Struct, kw_only=True):
    links: list[Link]
    is_complete: bool = False  # Whether `links` covers the whole page, and not only its main content.
    anchors: list[str] | None = None  # None unless they are known for the whole page.
    description: str = ""  # These three are set only if they were read from the HTML.
    canonical_url: str = ""
    robots: str = ""


def is_html_page(metadata: dict[str, Any], url: str) -> bool:
    if content_type := coerce_str(metadata.get("contentType")):
        return content_type.partition(";")[0].strip().lower() in HTML_MEDIA_TYPES
    return not _FILE_EXTENSION_PATTERN.search(url.partition("?")[0])


def extract_links(document: Document, document_format: str, url: str) -> PageLinks:
    """Return the HTTP links of `document`. `url` is its final URL, in the form of `resolve_url`."""
    fields = document.other_fields
    is_html = is_html_page(document.metadata, url)
    # The built-in crawler omits an empty list.
    if "linkDetails" in fields or "bodyHash" in document.metadata:
        links = decode_or_none(_decode_link_details, fields.get("linkDetails", b"[]"))
        if links is not None:
            anchors = decode_or_none(_decode_anchors, fields.get("anchors", b"[]")) if is_html else None
            return PageLinks(links=links, is_complete=True, anchors=anchors)
    if is_html and (full_html := _get_full_html(document, document_format)):
        content = inspect_html(full_html, url)
        return PageLinks(
            links=content.links,
            is_complete=True,
            anchors=content.anchors,
            description=content.description,
            canonical_url=content.canonical_url,
            robots=content.robots,
        )
    if main_html := document.html:
        links = inspect_html(main_html, url).links
    else:
        links = _build_links(find_markdown_links(document.markdown or ""), url)
    if document.undecoded_links == RAW_NULL or not (references := document.links):
        return PageLinks(links=links)
    listed_links = _build_links(((reference, "") for reference in references), url)
    return PageLinks(links=_merge_links(links, listed_links, url), is_complete=True)


def _get_full_html(document: Document, document_format: str) -> str:
    index = _FULL_HTML_INDEXES.get(document_format)
    if index is None or index >= len(document.undecoded_html):
        return ""
    return coerce_str(decode_or_none(msgspec.json.decode, document.undecoded_html[index]))


def _build_links(references: Iterable[tuple[str, str]], base_url: str) -> list[Link]:
    """Return the HTTP links among pairs of a reference and a text."""
    links = [
        Link(
            url,
            text[:MAX_LINK_TEXT_CHARACTERS],
            reference.partition("#")[2].strip() if "#" in reference else "",
        )
        for reference, text in references
        if (url := resolve_url(reference, base_url))
    ]
    return links[:MAX_LINKS_PER_PAGE]


def _merge_links(content_links: list[Link], listed_links: list[Link], url: str) -> list[Link]:
    """Combine the links of the main content, which have a text, with the provider's list for the page.

    The list decides which pages of the site are linked: the content has lost its <base>, and unescaped text
    such as `handlers[0](event)` reads as a relative link.
    """
    origin_prefix = "/".join(url.split("/", 3)[:3]) + "/"
    listed_urls = {url, *(link.url for link in listed_links)}
    links = [
        link for link in content_links if link.url in listed_urls or not link.url.startswith(origin_prefix)
    ]
    content_targets = {(link.url, link.fragment) for link in links}
    return links + [link for link in listed_links if (link.url, link.fragment) not in content_targets]
