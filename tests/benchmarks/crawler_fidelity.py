"""Measures how much of each HTML page survives in its stored Markdown."""

from collections import Counter
from urllib.parse import unquote, urljoin, urlsplit

import turbohtml
from markdown_it import MarkdownIt

_RENDERER = MarkdownIt("commonmark", {"maxNesting": 100}).enable("table")


def compare_page(html: bytes, markdown: str, url: str) -> tuple[Counter, Counter]:
    """Return the counts of code blocks, table rows and links: in the source, and preserved."""
    document = turbohtml.parse(html)
    source = document.select_one("main, [role=main]")
    if source is None:
        source = document.select_one("body").remove("nav, [role=navigation]")
    source.remove("script, style, svg, a.headerlink, a.viewcode-back")
    _normalize_source_tables(source)
    expected_items = _extract_items(source, url)
    markdown = markdown.replace("<table", "<div")  # A table that remained raw HTML does not count.
    # An empty base URL, because the links of the Markdown must already be absolute.
    actual_items = _extract_items(turbohtml.parse(_RENDERER.render(markdown)), "")
    expected_counts = Counter({name: items.total() for name, items in expected_items.items()})
    preserved_counts = Counter(
        {name: (items & actual_items[name]).total() for name, items in expected_items.items()}
    )
    return expected_counts, preserved_counts


def _normalize_source_tables(source):
    """A table with one cell only positions its content, and a list in a cell gains textual markers."""
    for table in source.select("table"):
        if len(table.select("td, th")) == 1:
            table.select_one("tr").tag = "div"
    for list_element in source.select("td :is(ul, ol)"):
        for number, item in enumerate(list_element.select(":scope > li"), 1):
            item.insert(0, turbohtml.Text(f"{number}." if list_element.tag == "ol" else "*"))


def _extract_items(root, base_url):
    code_blocks = (block.text.strip("\n") for block in root.select("pre"))
    rows = ("".join(row.text.split()) for row in root.select("tr"))
    urls = (urlsplit(urljoin(base_url, link.attr("href").strip())) for link in root.select("a[href]"))
    return {
        "code blocks": Counter(filter(None, code_blocks)),
        "table rows": Counter(filter(None, rows)),
        "links": Counter(
            (url.hostname, unquote(url.path) or "/", unquote(url.query), unquote(url.fragment))
            for url in urls
            if url.scheme != "javascript"
        ),
    }
