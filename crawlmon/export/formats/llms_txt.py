"""llms.txt, an index of a site's pages as specified by llmstxt.org, and llms-full.txt, their full text."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import override
from urllib.parse import quote, unquote

from msgspec.structs import replace

from crawlmon.export.destinations import Destination, OutputFiles
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, OutputKind, build_markdown_stats
from crawlmon.pipeline.records import PageRecord
from crawlmon.pipeline.selection import PageStream
from crawlmon.store.temp_tables import sort_on_disk

_MAX_INLINE_CHARACTERS = 300
_FIRST_DIRECTORY_PATTERN = re.compile(r"(?:[^/]*//[^/]*)?+/?([^/?#]+)/")
_ROOT_URL_PATTERN = re.compile(r"[^/]*//[^/]*/?")
# Brackets are replaced because the reference parser ends a title at "]", even if it is escaped.
_MARKDOWN_REPLACEMENTS = str.maketrans({"[": "(", "]": ")", "<": "&lt;", "\\": "\\\\", "`": "'"})


class LlmsIndexExporter(Exporter):
    info = FormatInfo(
        name="llms-txt",
        title="llms.txt",
        description="A list of links with descriptions, by section.",
        extension=".txt",
        exported_fields=frozenset(),
        is_cleanable=False,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_chunks(_iter_index_lines(pages))
        return ExportStats(size_bytes=size_bytes, written_count=pages.stats.selected_count)


class LlmsFullExporter(Exporter):
    info = FormatInfo(
        name="llms-full",
        title="llms-full.txt",
        description="All text in one file.",
        extension=".txt",
        exported_fields=frozenset(),
        is_splittable=True,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_chunks(_iter_page_texts(pages))
        return build_markdown_stats(pages, size_bytes)

    @override
    def create_split_exporter(self, max_part_bytes: int) -> Exporter:
        return _SplitLlmsFullExporter(max_part_bytes)


class _SplitLlmsFullExporter(Exporter):
    """Splits only at page boundaries, so a page larger than `max_part_bytes` is one oversized part."""

    info = replace(LlmsFullExporter.info, extension="", output_kind=OutputKind.DIRECTORY, is_splittable=False)

    def __init__(self, max_part_bytes: int) -> None:
        self._max_part_bytes = max_part_bytes

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_files(self._iter_parts(pages))
        return build_markdown_stats(pages, size_bytes)

    def _iter_parts(self, pages: PageStream) -> OutputFiles:
        part_number = 1
        buffer = bytearray()
        for page_text in _iter_page_texts(pages):
            if buffer and len(buffer) + len(page_text) > self._max_part_bytes:
                yield f"llms-full-{part_number:04}.txt", bytes(buffer)
                part_number += 1
                buffer.clear()
            buffer += page_text
        yield f"llms-full-{part_number:04}.txt", bytes(buffer)


def _iter_index_lines(pages: PageStream) -> Iterator[bytes]:
    """Yield one section per top-level directory. The summary is the description of the start or root URL."""
    site_name = _format_inline_text(pages.crawl.name)
    summary = f"The pages of {site_name}."

    def iter_links() -> Iterator[tuple[str, str, str]]:
        nonlocal summary
        for page in pages.iter_pages():
            record = page.record
            line = f"- [{_format_title(record)}]({_escape_url(record.url)})"
            if description := _format_inline_text(record.description):
                line += f": {description}"
                if record.url == pages.crawl.start_url or _ROOT_URL_PATTERN.fullmatch(record.url):
                    summary = description
            yield _get_section_name(record.url), record.url, f"{line}\n"

    sorted_links = sort_on_disk(iter_links())
    # The reference parser recognizes the blockquote only if a paragraph follows it.
    yield f"# {site_name}\n\n> {summary}\n\nEach section links to pages of this site.\n".encode()
    for section_name, links in groupby(sorted_links, key=lambda link: link[0]):
        yield f"\n## {section_name or 'Pages'}\n\n".encode()
        yield from (line.encode() for _, _, line in links)


def _iter_page_texts(pages: PageStream) -> Iterator[bytes]:
    for page in pages.iter_pages():
        record = page.record
        header = f"# {_format_title(record)}\nSource: {_escape_url(record.url)}"
        yield f"{header}\n\n{record.markdown}\n\n---\n\n".encode()


def _get_section_name(url: str) -> str:
    """Return the section for `url`, or "" for the default section, which is titled "Pages"."""
    match = _FIRST_DIRECTORY_PATTERN.match(url)
    if match is None:
        return ""
    words = _format_inline_text(unquote(match[1])).replace("-", " ").replace("_", " ").split()
    section_name = " ".join(words).strip("# ").capitalize()
    if section_name == "Optional":  # The specification lets parsers skip a section with this name.
        return "Optional pages"
    if section_name == "Pages":  # Parsers keep only one of two sections with the same name.
        return ""
    return section_name


def _format_title(record: PageRecord) -> str:
    return _format_inline_text(record.title) or _format_inline_text(record.url) or "Untitled"


def _format_inline_text(text: str) -> str:
    """Collapse `text` to one line, truncate it to _MAX_INLINE_CHARACTERS, and escape its Markdown."""
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    if len(text) > _MAX_INLINE_CHARACTERS:
        text = text[:_MAX_INLINE_CHARACTERS] + "…"
    return text.translate(_MARKDOWN_REPLACEMENTS)


def _escape_url(url: str) -> str:
    return re.sub(r'[\s\x00-\x1f\x7f-\x9f()<>"\\]', lambda match: quote(match[0], safe=""), url)
