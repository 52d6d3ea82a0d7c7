"""Finds the URLs in sitemaps and in JSON, such as the result of a map or a search."""

import io
import re
from collections import defaultdict, deque
from collections.abc import Iterator

from crawlmon.importers.json_stream import JsonStreamReader
from crawlmon.importers.url_list.candidates import Candidate, select_url_column
from crawlmon.model import CrawlmonError

_PAGE_URL_KEYS = ("sourceURL", "source_url")
_MAX_NAMED_SITEMAPS = 5


def find_sitemap_candidates(text: str) -> list[Candidate]:
    # The crawler's modules import aiohttp.
    from crawlmon.crawler.sitemaps import SitemapError, parse_sitemap

    try:
        # `text` is already decoded, so the encoding in its XML declaration does not apply.
        page_urls, sitemap_urls = parse_sitemap(re.sub(r"^\s*<\?xml\s[^>]*>", "", text).encode())
    except SitemapError as error:
        raise CrawlmonError(f"The XML file cannot be read. {error}") from error
    if sitemap_urls and not page_urls:
        examples = ", ".join(repr(url.strip()[:200]) for url in sitemap_urls[:_MAX_NAMED_SITEMAPS])
        raise CrawlmonError(
            f"The file is a sitemap index, which lists no pages. Download one of its sitemaps: {examples}."
        )
    return [Candidate(f"Entry {number}", url.strip()) for number, url in enumerate(page_urls, 1)]


def find_json_candidates(text: str) -> list[Candidate]:
    """Treat the strings under each key, at each depth, as a column, and return the URL column."""
    values_by_field: dict[tuple[str, int], list[str]] = defaultdict(list)
    queue = deque(("", 0, value) for value in _iter_json_values(text))
    while queue:
        key, depth, value = queue.popleft()
        if isinstance(value, dict):
            queue.extend((child_key, depth + 1, child) for child_key, child in value.items())
        elif isinstance(value, list):
            queue.extend((key, depth, child) for child in value)
        elif isinstance(value, str) and value.strip():
            if key == "text" and value.lstrip().startswith(('{"', "{\n", '["', "[\n")):  # An MCP tool result.
                queue.extend(("", depth, child) for child in _iter_json_values(value))
            else:
                values_by_field[key, depth].append(value.strip())
    columns = [(key, values) for (key, _), values in values_by_field.items()]
    # A crawl result has more links than pages.
    columns = [column for column in columns if column[0] in _PAGE_URL_KEYS] or columns
    if (index := select_url_column(columns)) is None:
        return []
    return [Candidate(f"Entry {number}", url) for number, url in enumerate(columns[index][1], 1)]


def _iter_json_values(text: str) -> Iterator[object]:
    reader = JsonStreamReader(io.StringIO(text))
    while reader.peek_character():
        yield reader.read_value()
