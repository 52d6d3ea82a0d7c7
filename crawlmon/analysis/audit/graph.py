"""Reads a crawl once, into the facts about each page and the links to each URL."""

import re
from array import array
from collections.abc import Container, Iterable

import xxhash
from msgspec import Struct

from crawlmon.analysis.audit.anchors import hash_anchors, is_anchor_missing
from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document, is_error_status, is_thin
from crawlmon.documents.links import resolve_url
from crawlmon.documents.page_links import PageLinks, extract_links, is_html_page
from crawlmon.model import Crawl, FailureKind, JobKind, PageFailure
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_optional_page_json
from crawlmon.store.index.link_targets import IncomingLinks
from crawlmon.store.pages import PageRow, get_page_index
from crawlmon.utils.lenient_json import coerce_str
from crawlmon.utils.progress import ProgressCallback
from crawlmon.utils.url_keys import compute_url_key, get_route_suffix
from crawlmon.utils.urls import get_site_key

_PAGES_PER_PROGRESS_REPORT = 200
_EXCERPT_CHARACTERS = 80
_MAX_METADATA_CHARACTERS = 500
_NOINDEX_PATTERN = re.compile(r"(?i)\b(noindex|none)\b(?<!:none)(?<!: none)")
# Cloudflare replaces `mailto:` links with this path, which answers 404 unless its script decodes the link.
_OBFUSCATED_EMAIL_PATH = "/cdn-cgi/l/email-protection"


class AuditedPage(Struct, gc=False):
    id: int
    url: str  # As requested. Like the other URLs, it is in the form of `normalize_page_url`.
    final_url: str
    url_key: str  # Of `final_url`.
    title: str
    status_code: int | None
    is_usable: bool  # Neither suspect nor an error page.
    is_damaged: bool = False
    redirect_urls: tuple[str, ...] = ()
    replaces_fragment: bool = False  # Whether a redirect has its own fragment.
    is_in_sitemap: bool | None = None
    # The remaining fields are set only if `is_audited`.
    is_audited: bool = False  # The page is usable, has content, and is the copy that represents `final_url`.
    is_html: bool = False
    has_all_links: bool = False
    anchor_hashes: array[int] | None = None  # None unless the page's whole HTML was read.
    description: str = ""
    canonical_url: str = ""  # Empty if it is absent or a spelling of `final_url`.
    is_noindex: bool = False
    is_thin: bool | None = None  # None without Markdown.
    content_hash: int = 0


def normalize_page_url(url: str) -> str:
    """Return the form of `resolve_url`, plus the fragment if it is a client-side route."""
    route = get_route_suffix(url.partition("#")[2])
    return resolved_url + route if (resolved_url := resolve_url(url)) else url


class LinkGraph:
    def __init__(
        self, store: Store, crawl: Crawl, suspect_ids: Container[int], failures: Iterable[PageFailure]
    ) -> None:
        self._store = store
        self.crawl = crawl
        self.pages = [
            _build_page(row, is_suspect=row.id in suspect_ids)
            for row in store.pages.iter_pages(crawl.id, crawl.page_count)
        ]
        # A URL is stored more than once if other URLs redirect to it.
        self.pages_by_final_url = {
            page.final_url: page
            for page in sorted(self.pages, key=lambda page: (page.is_usable, page.url == page.final_url))
        }
        # The start URL can redirect to the site. A later redirect to another host leaves it.
        self.site_keys = {get_site_key(page.url) for page in self.pages}
        self.site_keys.update(get_site_key(page.final_url) for page in self.pages[:1])
        # A site crawl also reports the links to other sites as skipped.
        self.site_keys.update(
            get_site_key(normalize_page_url(failure.url))
            for failure in failures
            if failure.kind is not FailureKind.SKIPPED or crawl.kind is JobKind.BATCH
        )
        self.incoming_links: dict[str, IncomingLinks] = {}
        self.link_count = 0
        self.duplicate_excerpts: dict[int, str] = {}  # By `content_hash`.
        self._content_hashes: set[int] = set()

    def is_internal(self, url: str) -> bool:
        return get_site_key(url) in self.site_keys

    def read_documents(self, on_progress: ProgressCallback) -> None:
        rows = self._store.pages.iter_pages(self.crawl.id, len(self.pages))
        for row, page_json in iter_optional_page_json(self._store, rows):
            page_index = get_page_index(row.id)
            if page_index % _PAGES_PER_PROGRESS_REPORT == 0:
                on_progress(page_index, len(self.pages))
            page = self.pages[page_index]
            if page_json is None:
                page.is_damaged, page.is_usable = True, False
                continue
            document = decode_document(page_json, row.document_format)
            _read_response_metadata(page, document)
            if (
                page.is_usable
                and self.pages_by_final_url[page.final_url] is page
                and self.is_internal(page.final_url)
            ):
                page_links = extract_links(document, row.document_format, page.final_url.partition("#")[0])
                if document.content or page_links.is_complete:  # A crawl can request only links.
                    _read_content(page, document, page_links)
                    self._add_links(page, page_links)
                    self._add_content_hash(page.content_hash, document)

    def _add_content_hash(self, content_hash: int, document: Document) -> None:
        if content_hash in self._content_hashes:
            excerpt = _collapse_whitespace((document.markdown or "")[:_EXCERPT_CHARACTERS])
            self.duplicate_excerpts[content_hash] = excerpt.lstrip("# ")
        self._content_hashes.add(content_hash)

    def _add_links(self, page: AuditedPage, page_links: PageLinks) -> None:
        page_index = get_page_index(page.id)
        incoming_links = self.incoming_links
        final_url = page.final_url
        anchor_hashes = None if page.anchor_hashes is None else set(page.anchor_hashes)
        self.link_count += len(page_links.links)
        for link in page_links.links:
            url = link.url
            # A table of contents is most of a long page's links, and matters only where it is broken.
            if url == final_url and not (
                anchor_hashes is not None and is_anchor_missing(link.fragment, anchor_hashes)
            ):
                continue
            if (links := incoming_links.get(url)) is None:
                if url.endswith(_OBFUSCATED_EMAIL_PATH) or not url.startswith(("http://", "https://")):
                    continue
                if target_page := self.pages_by_final_url.get(url):
                    url = target_page.final_url  # Share the string.
                links = incoming_links[url] = IncomingLinks()
            links.add_link(page_index, link.fragment, link.text)


def _build_page(row: PageRow, *, is_suspect: bool) -> AuditedPage:
    url = normalize_page_url(row.url)
    final_url = normalize_page_url(row.redirected_to) if row.redirected_to else url
    return AuditedPage(
        row.id,
        url,
        final_url,
        compute_url_key(final_url),
        _collapse_whitespace(row.title),
        row.status_code,
        is_usable=not (is_suspect or is_error_status(row.status_code)),
        redirect_urls=() if final_url == url else (final_url,),
        replaces_fragment=final_url != url and "#" in (row.redirected_to or ""),
    )


def _read_response_metadata(page: AuditedPage, document: Document) -> None:
    if isinstance(is_in_sitemap := document.metadata.get("inSitemap"), bool):
        page.is_in_sitemap = is_in_sitemap
    if page.redirect_urls and isinstance(redirects := document.metadata.get("redirects"), list):
        hop_urls = [coerce_str(hop.get("url")) for hop in redirects[1:] if isinstance(hop, dict)]
        page.redirect_urls = (*filter(None, hop_urls), page.final_url)
        page.replaces_fragment = bool(document.metadata.get("redirectFragment"))


def _read_content(page: AuditedPage, document: Document, page_links: PageLinks) -> None:
    metadata = document.metadata
    page.is_audited = True
    page.is_html = is_html_page(metadata, page.final_url)
    page.has_all_links = page_links.is_complete
    if page_links.anchors is not None:
        page.anchor_hashes = hash_anchors(page_links.anchors)
    page.description = _collapse_whitespace(
        coerce_str(metadata.get("description"))
        or coerce_str(metadata.get("ogDescription"))
        or page_links.description
    )
    canonical_reference = coerce_str(metadata.get("canonicalUrl")) or page_links.canonical_url
    if canonical_reference not in ("", page.final_url):
        canonical_url = resolve_url(canonical_reference, page.final_url) or ""
        page.canonical_url = "" if compute_url_key(canonical_url) == page.url_key else canonical_url
    page.is_noindex = bool(_NOINDEX_PATTERN.search(coerce_str(metadata.get("robots")) or page_links.robots))
    page.is_thin = None if document.markdown is None else is_thin(document)
    page.content_hash = xxhash.xxh3_64_intdigest(document.content.encode()) if document.content else 0


def _collapse_whitespace(text: str) -> str:
    return " ".join(text[:_MAX_METADATA_CHARACTERS].split())
