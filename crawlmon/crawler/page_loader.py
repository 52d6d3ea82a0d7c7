"""Turns a URL into a document: fetch or revalidate, render, convert."""

import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.crawler.conversion_watchdog import ConversionWatchdog
from crawlmon.crawler.fetcher import Fetcher, check_redirect_chain
from crawlmon.crawler.options import JobSpec
from crawlmon.crawler.outcomes import FailureCode, SkipCode, UrlError
from crawlmon.crawler.transport import Request, Response
from crawlmon.documents.content import ConversionError, PageContent
from crawlmon.documents.conversion import (
    CANDIDATE_MEDIA_TYPES,
    HTML_MEDIA_TYPES,
    convert_body,
    detect_media_type,
)
from crawlmon.documents.crawled import CrawledDocument, CrawledMetadata, Redirect, ReusedDocument
from crawlmon.documents.links import Link

if TYPE_CHECKING:
    from crawlmon.crawler.renderer import Renderer

_BODY_HASH_LENGTH = 32

# Returns the previous crawl's successful document with this final URL, as JSON.
type PreviousDocumentLookup = Callable[[str], bytes | None]


class LoadedPage(Struct):
    document: CrawledDocument | ReusedDocument
    is_script_shell: bool = False
    redirect_url: str = ""  # See `PageContent.redirect_url`.
    redirect_fragment: str = ""


class PageLoader:
    def __init__(
        self,
        spec: JobSpec,
        fetcher: Fetcher,
        renderer: Renderer | None,
        watchdog: ConversionWatchdog,
        find_previous_document: PreviousDocumentLookup,
    ) -> None:
        self._spec = spec
        self._fetcher = fetcher
        self._renderer = renderer
        self._watchdog = watchdog
        self._find_previous_document = find_previous_document

    def build_request(self, url: str, referrer_urls: tuple[str, ...]) -> Request:
        max_bytes = int(self._spec.options.max_page_megabytes * 1e6)
        return Request(
            url=url, max_bytes=max_bytes, media_types=CANDIDATE_MEDIA_TYPES, referrer_urls=referrer_urls
        )

    async def load_page(self, request: Request, check_redirect: Callable[[str], None]) -> LoadedPage:
        """Follow HTTP and <meta> redirects. Raises UrlError."""
        redirects: list[tuple[str, int]] = []
        redirect_fragment = ""
        hop_request = request
        while True:
            page, response = await self._fetch_page(hop_request, check_redirect, redirects)
            redirect_fragment = response.redirect_fragment or redirect_fragment
            if not page.redirect_url or response.status_code >= 400:
                break
            redirect_fragment = page.redirect_fragment or redirect_fragment
            redirects = [*response.redirects, (response.url, response.status_code)]
            check_redirect_chain(page.redirect_url, redirects)
            referrer_urls = (*request.referrer_urls, *(url for url, _ in redirects))
            hop_request = replace(request, url=page.redirect_url, referrer_urls=referrer_urls)
        page.document.metadata.source_url = request.url
        page.document.metadata.redirects = [Redirect(*redirect) for redirect in response.redirects]
        page.document.metadata.redirect_fragment = redirect_fragment
        return page

    async def _fetch_page(
        self, request: Request, check_redirect: Callable[[str], None], redirects: list[tuple[str, int]]
    ) -> tuple[LoadedPage, Response]:
        previous_documents: dict[str, ReusedDocument] = {}

        def get_conditional_headers(url: str) -> dict[str, str]:
            if (previous_document := self._load_previous_document(url)) is None:
                return {}
            previous_documents[url] = previous_document
            metadata = previous_document.metadata
            # Last-Modified has a resolution of one second, so it is only the fallback.
            if metadata.etag:
                return {"If-None-Match": metadata.etag}
            return {"If-Modified-Since": metadata.last_modified} if metadata.last_modified else {}

        response = await self._fetcher.fetch_url(
            request,
            check_redirect=check_redirect,
            get_conditional_headers=get_conditional_headers,
            previous_redirects=redirects,
        )
        if response.status_code == 304 and response.url in previous_documents:
            page = LoadedPage(previous_documents[response.url])
        elif 300 <= response.status_code < 400:
            message = f"The server returned HTTP {response.status_code} without a page or a Location header."
            raise UrlError(FailureCode.INVALID_RESPONSE, message)
        else:
            page = await self._convert_response(request, response, previous_documents.get(response.url))
        return page, response

    async def _convert_response(
        self, request: Request, response: Response, previous_document: ReusedDocument | None
    ) -> LoadedPage:
        """Reuses `previous_document` if it was converted from an identical response."""
        body_hash = _hash_response(response)
        # A page without text is converted again, because only that detects a script shell.
        if (
            previous_document
            and previous_document.has_text
            and previous_document.metadata.body_hash == body_hash
        ):
            page = LoadedPage(previous_document)
        else:
            content = await self._extract_content(request, response)
            page = LoadedPage(
                _build_document(response, content),
                content.is_script_shell,
                content.redirect_url,
                content.redirect_fragment,
            )
        metadata = page.document.metadata
        metadata.body_hash = "" if self._renderer else body_hash
        metadata.etag = _sanitize_header(response.headers.get("ETag", ""))
        metadata.last_modified = _sanitize_header(response.headers.get("Last-Modified", ""))
        return page

    def _load_previous_document(self, url: str) -> ReusedDocument | None:
        # A rendered page can change while its HTML does not.
        if self._renderer or not self._spec.options.conditional_requests:
            return None
        document_json = self._find_previous_document(url)
        return msgspec.json.decode(document_json, type=ReusedDocument) if document_json else None

    async def _extract_content(self, request: Request, response: Response) -> PageContent:
        body, charset = response.body, response.charset
        media_type = detect_media_type(response.media_type, response.url, body)
        if media_type is None:
            if response.status_code >= 400:
                return PageContent()
            declared_type = repr(response.media_type[:100]) if response.media_type else "of the response"
            raise UrlError(SkipCode.UNSUPPORTED_TYPE, f"The content type {declared_type} is not converted.")
        navigation_links: list[Link] = []
        if self._renderer and media_type in HTML_MEDIA_TYPES:
            html, navigation_links = await self._renderer.render_page(request, response)
            body, charset = html.encode(errors="replace"), "utf-8"
        try:
            with self._watchdog.watch_conversion(request.url):
                content = convert_body(
                    body,
                    media_type,
                    charset,
                    response.url,
                    formats=self._spec.request.formats,
                    only_main_content=self._spec.options.only_main_content,
                )
        except ConversionError as error:
            raise UrlError(FailureCode.CONVERSION_FAILED, str(error)) from error
        content.links += navigation_links
        return content


def _build_document(response: Response, content: PageContent) -> CrawledDocument:
    robots_header = _sanitize_header(response.headers.get("X-Robots-Tag", ""))
    return CrawledDocument(
        markdown=content.markdown,
        html=content.html,
        raw_html=content.raw_html,
        links=list(dict.fromkeys(link.url for link in content.links)),
        link_details=content.links,
        anchors=content.anchors,
        metadata=CrawledMetadata(
            source_url=response.url,
            url=response.url,
            status_code=response.status_code,
            content_type=_sanitize_header(response.media_type),
            title=content.title,
            description=content.description,
            language=content.language or _sanitize_header(response.headers.get("Content-Language", "")),
            canonical_url=content.canonical_url,
            robots=", ".join(filter(None, (content.robots, robots_header))),
        ),
    )


def _hash_response(response: Response) -> str:
    """Hash every input of `_extract_content` and `_build_document` but the URL and the crawl's options."""
    fields = (
        response.status_code,
        response.media_type,
        response.charset,
        response.headers.get("Content-Language"),
        response.headers.get("X-Robots-Tag"),
    )
    digest = hashlib.sha256(ascii(fields).encode())
    digest.update(response.body)
    return digest.hexdigest()[:_BODY_HASH_LENGTH]


def _sanitize_header(value: str) -> str:
    """Drop a value that could not be encoded as JSON or sent back in a request header."""
    return value if value.isascii() and value.isprintable() else ""
