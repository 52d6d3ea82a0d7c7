"""One sanitized HTML file per page that has HTML, with the front matter in a comment."""

from typing import override

from crawlmon.export.destinations import Destination, OutputFiles
from crawlmon.export.exporter import FRONT_MATTER_FIELDS, Exporter, ExportStats, FormatInfo, OutputKind
from crawlmon.export.file_names import build_file_name
from crawlmon.export.formats.markdown import format_front_matter
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.selection import ExclusionReason, PageStream


class HtmlExporter(Exporter):
    info = FormatInfo(
        name="html",
        title="HTML files",
        description="A directory or zip archive of HTML files, without scripts.",
        output_kind=OutputKind.DIRECTORY,
        page_extension=".html",
        exported_fields=FRONT_MATTER_FIELDS | {"html"},
        is_cleanable=False,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_files(self._iter_files(pages))
        if not pages.stats.selected_count and ExclusionReason.NO_HTML in pages.stats.excluded_counts:
            raise CrawlmonError(
                "None of the selected pages has HTML. Request the html format when starting the crawl."
            )
        return ExportStats(size_bytes=size_bytes, written_count=pages.stats.selected_count)

    def _iter_files(self, pages: PageStream) -> OutputFiles:
        from crawlmon.documents.sanitizer import build_inert_document

        for page in pages.iter_pages(require_html=True):
            record = page.record
            html = build_inert_document(page.document.html or "", record.title, record.final_url)
            # The byte order mark declares the charset, because the comment may exceed a browser's prescan.
            content = f"<!--\n{format_front_matter(page)}-->\n{html}".encode("utf-8-sig")
            yield build_file_name(record.url, page.occurrence, self.info.page_extension), content
