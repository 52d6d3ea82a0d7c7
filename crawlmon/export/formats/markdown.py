"""One Markdown file per page, with YAML front matter."""

import json
import re
from typing import override

from crawlmon.export.destinations import Destination, OutputFiles
from crawlmon.export.exporter import (
    FRONT_MATTER_FIELDS,
    Exporter,
    ExportStats,
    FormatInfo,
    OutputKind,
    build_markdown_stats,
)
from crawlmon.export.file_names import build_file_name
from crawlmon.pipeline.records import SelectedPage
from crawlmon.pipeline.selection import PageStream

# YAML rejects these characters or parses them as line breaks, and ">" could close HtmlExporter's comment.
_UNSAFE_CHARACTER_PATTERN = re.compile(r"[>\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_encode_scalar = json.JSONEncoder(ensure_ascii=False).encode


class MarkdownExporter(Exporter):
    info = FormatInfo(
        name="markdown",
        title="Markdown files",
        description="A directory or zip archive of Markdown files.",
        output_kind=OutputKind.DIRECTORY,
        page_extension=".md",
        exported_fields=FRONT_MATTER_FIELDS,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_files(self._iter_files(pages))
        return build_markdown_stats(pages, size_bytes)

    def _iter_files(self, pages: PageStream) -> OutputFiles:
        for page in pages.iter_pages():
            text = f"{format_front_matter(page)}\n{page.record.markdown}"
            yield build_file_name(page.record.url, page.occurrence, self.info.page_extension), text.encode()


def format_front_matter(page: SelectedPage) -> str:
    """Format `page.metadata` as YAML. Strings are quoted, so a title like `no` or `1.10` keeps its type."""
    fields = "".join(f"{key}: {_encode_scalar(value)}\n" for key, value in page.metadata.items())
    escaped_fields = _UNSAFE_CHARACTER_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", fields)
    return f"---\n{escaped_fields}---\n"
