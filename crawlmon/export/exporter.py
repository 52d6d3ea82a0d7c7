"""The interface that each export format implements."""

from abc import ABC, abstractmethod
from enum import Enum, auto

from msgspec import Struct

from crawlmon.export.destinations import Destination
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.selection import PageSelection, PageStream

# Values of `FormatInfo.exported_fields`.
FRONT_MATTER_FIELDS = frozenset({"summary", "json"})
_RECORD_FIELDS = FRONT_MATTER_FIELDS | {"links", "metadata", "other_fields"}


class OutputKind(Enum):
    STREAM = auto()  # Sequential bytes: a file, a pipe or standard output.
    FILE = auto()  # A seekable file.
    DIRECTORY = auto()  # Several files: a directory or a zip archive.


class FormatInfo(Struct, frozen=True, kw_only=True):
    name: str
    title: str
    description: str
    extension: str = ""  # Includes the dot. Empty for a directory format.
    output_kind: OutputKind = OutputKind.STREAM
    page_extension: str = ""  # The extension of each page's file, if the format writes one file per page.
    requires_pages: bool = True  # If False, the format also accepts a job that has only results.
    # The optional document fields that the format writes. The report names the others. None disables that.
    exported_fields: frozenset[str] | None = _RECORD_FIELDS
    is_cleanable: bool = True  # Whether the format writes Markdown, to which `clean_text` applies.
    is_compressed: bool = False
    is_splittable: bool = False  # If True, the exporter overrides `create_split_exporter`.

    @property
    def is_directory(self) -> bool:
        return self.output_kind is OutputKind.DIRECTORY


class ExportStats(Struct, frozen=True, kw_only=True):
    """What an exporter wrote. ExportReport has fields with the same names."""

    size_bytes: int = 0
    written_count: int = 0
    unit: str = "page"
    result_count: int = 0
    no_markdown_count: int = 0
    truncated_count: int = 0
    unsaved_screenshot_count: int = 0


def build_markdown_stats(pages: PageStream, size_bytes: int, truncated_count: int = 0) -> ExportStats:
    """Build the stats of a format that writes the Markdown of each page. `pages` must be exhausted."""
    return ExportStats(
        size_bytes=size_bytes,
        written_count=pages.stats.selected_count,
        no_markdown_count=pages.stats.no_markdown_count,
        truncated_count=truncated_count,
    )


class Exporter(ABC):
    """Writes one format. An instance has no per-export state, so exports can share it."""

    info: FormatInfo

    @abstractmethod
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        """Consume `pages` and write the output to `destination`."""

    def resolve_selection(self, selection: PageSelection) -> PageSelection:
        """Return the selection of the stream to pass to `write_pages`."""
        if selection.clean_text and not self.info.is_cleanable:
            raise CrawlmonError(f"Format {self.info.name!r} has no Markdown to clean. Omit --clean.")
        return selection

    def create_sized_exporter(self, chunk_size: int) -> Exporter:
        """Return an exporter that writes chunks of up to `chunk_size` characters."""
        raise CrawlmonError(
            f"Format {self.info.name!r} has no chunks. Pass --format chunks, or omit --chunk-size."
        )

    def create_split_exporter(self, max_part_bytes: int) -> Exporter:
        """Return an exporter that writes this format as a directory of parts up to `max_part_bytes`."""
        raise CrawlmonError(f"Format {self.info.name!r} cannot be split into parts. Omit --split.")
