"""Reads sitemaps: XML, indexes, gzip and plain text."""

import re
from collections import deque
from collections.abc import Callable
from xml.parsers import expat

from crawlmon.crawler.fetcher import Fetcher
from crawlmon.crawler.outcomes import SkipCode, UrlError
from crawlmon.crawler.transport import Request, decompress_gzip
from crawlmon.documents.links import resolve_url
from crawlmon.utils.compression import GZIP_MAGIC

MAX_SITEMAP_BYTES = 50 << 20  # The limit of the sitemap protocol.
_MAX_SITEMAP_COUNT = 1000
_BARE_AMPERSAND = re.compile(rb"&(?!#?\w+;)")  # A frequent error in generated sitemaps.


class SitemapError(Exception):
    pass


def parse_sitemap(body: bytes) -> tuple[list[str], list[str]]:
    """Return the page URLs and the URLs of nested sitemaps, as written. Raises SitemapError or UrlError."""
    if body.startswith(GZIP_MAGIC):
        body = decompress_gzip(body, MAX_SITEMAP_BYTES)
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    if body.startswith(b"http"):
        return body.decode(errors="replace").split(), []
    locations: dict[str, list[str]] = {"url": [], "sitemap": []}
    open_tags: list[str] = []
    text_parts: list[str] = []

    def on_start(tag: str, _: object) -> None:
        open_tags.append(tag.rpartition(":")[2])
        text_parts.clear()
        if open_tags[0] not in ("urlset", "sitemapindex"):
            raise SitemapError("It is not a sitemap.")

    def on_end(_: str) -> None:
        if open_tags.pop() == "loc" and len(open_tags) == 2 and open_tags[1] in locations:
            locations[open_tags[1]].append("".join(text_parts))

    def on_entity_declaration(*_: object) -> None:
        raise SitemapError("It declares XML entities.")

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_start
    parser.EndElementHandler = on_end
    parser.CharacterDataHandler = text_parts.append
    parser.EntityDeclHandler = on_entity_declaration
    try:
        parser.Parse(_BARE_AMPERSAND.sub(b"&amp;", body) if b"<![CDATA[" not in body else body, True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise SitemapError(f"It is not well-formed XML: {error}.") from error
    return locations["url"], locations["sitemap"]


async def load_sitemaps(
    fetcher: Fetcher, start_request: Request, max_url_count: int, on_urls: Callable[[list[str]], object]
) -> str:
    """Pass the canonical URLs of the site's sitemaps to `on_urls`. Return why some are unread, if any are."""
    root_url = start_request.url
    declared_urls = _resolve_urls(list((await fetcher.load_robots(start_request)).sitemaps), root_url)
    # These locations are conventions, so their absence is not an error.
    guessed_urls = [] if declared_urls else _resolve_urls(["sitemap.xml", "/sitemap.xml"], root_url)
    referrer_urls = (*start_request.referrer_urls, root_url)
    queue = deque((url, referrer_urls) for url in declared_urls + guessed_urls)
    seen_urls: set[str] = set()
    url_count, problem = 0, ""
    while queue:
        url, referrer_urls = queue.popleft()
        if url in seen_urls:
            continue
        if url_count >= max_url_count or len(seen_urls) >= _MAX_SITEMAP_COUNT:
            return f"Only the first {url_count:,} URLs of the sitemaps were read."
        seen_urls.add(url)
        try:
            request = Request(url=url, max_bytes=MAX_SITEMAP_BYTES, referrer_urls=referrer_urls)
            response = await fetcher.fetch_url(request)
            if response.status_code in (404, 410):
                continue
            if response.status_code != 200:
                raise SitemapError(f"It returned HTTP {response.status_code}.")
            page_urls, sitemap_urls = parse_sitemap(response.body)
        except (UrlError, SitemapError) as error:
            is_disallowed = isinstance(error, UrlError) and error.code is SkipCode.ROBOTS_BLOCKED
            if url not in guessed_urls and not is_disallowed:
                problem = problem or f"The sitemap {url} was not read. {error}"
            continue
        on_urls(_resolve_urls(page_urls, response.url))
        url_count += len(page_urls)
        referrer_urls = (*referrer_urls, url, *(url for url, _ in response.redirects), response.url)
        nested_urls = _resolve_urls(sitemap_urls[:_MAX_SITEMAP_COUNT], response.url)
        queue.extend((nested_url, referrer_urls) for nested_url in nested_urls)
    return problem


def _resolve_urls(references: list[str], base_url: str) -> list[str]:
    return [url for reference in references if (url := resolve_url(reference, base_url))]
