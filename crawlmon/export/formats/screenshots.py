"""One image file per saved screenshot, named like the page's Markdown file."""

from typing import override

from crawlmon.documents.media import list_screenshot_urls
from crawlmon.export.destinations import Destination, OutputFiles
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, OutputKind
from crawlmon.export.file_names import build_file_name
from crawlmon.pipeline.selection import PageStream


class ScreenshotsExporter(Exporter):
    info = FormatInfo(
        name="screenshots",
        title="Screenshots",
        description="A directory or zip archive of the saved screenshots.",
        output_kind=OutputKind.DIRECTORY,
        exported_fields=None,
        is_cleanable=False,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        repository = pages.store.screenshots
        link_count = written_count = 0

        def iter_files() -> OutputFiles:
            nonlocal link_count, written_count
            for page in pages.iter_pages():
                link_count += len(list_screenshot_urls(page.document))
                for row in repository.list_by_page(page.page_id):
                    if image := repository.read_image(row):
                        written_count += 1
                        stem = build_file_name(page.record.url, page.occurrence, ".md").removesuffix(".md")
                        # No directory name contains "~", so this name cannot collide with one.
                        yield f"{stem}~{row.position + 1}{row.extension}", image

        size_bytes = destination.write_files(iter_files())
        return ExportStats(
            size_bytes=size_bytes,
            written_count=written_count,
            unit="screenshot",
            unsaved_screenshot_count=link_count - written_count,
        )
