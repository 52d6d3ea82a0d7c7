"""The parameters of an export."""

from msgspec import Struct

from crawlmon.model import CrawlmonError
from crawlmon.pipeline.chunks import ChunkManifest
from crawlmon.pipeline.selection import PageSelection

STANDARD_OUTPUT = "-"


class OutputExistsError(CrawlmonError):
    """The output path exists, and can be replaced by repeating the request with `overwrite=True`."""


class ExportRequest(Struct, frozen=True, kw_only=True):
    crawl_id: int
    format_name: str
    output: str  # A path, or STANDARD_OUTPUT. A directory format is zipped if the path ends in ".zip".
    selection: PageSelection = PageSelection()
    overwrite: bool = False
    split_bytes: int | None = None  # For a splittable format: write a directory of parts up to this size.
    # If `selection.is_incremental`, the path of the removed-page list. Empty: next to `output`.
    removed_output: str = ""
    chunk_size: int | None = None  # For the chunks format, in characters. None selects the default.
    chunk_manifest: ChunkManifest | None = None  # For the chunks format: what the consumer has.
    chunk_journal: str = ""  # With `chunk_manifest`: the path of the journal to append the delta's ids to.

    @property
    def has_zip_extension(self) -> bool:
        return self.output.lower().endswith(".zip")
