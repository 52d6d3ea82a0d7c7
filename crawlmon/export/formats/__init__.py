"""The registry of export formats. To add a format, subclass Exporter and add an instance to EXPORTERS."""

from pathlib import Path

from crawlmon.export.exporter import Exporter
from crawlmon.export.formats.chunks import ChunksExporter
from crawlmon.export.formats.csv import CsvExporter
from crawlmon.export.formats.failures import FailuresExporter
from crawlmon.export.formats.html import HtmlExporter
from crawlmon.export.formats.jsonl import JsonLinesExporter
from crawlmon.export.formats.llms_txt import LlmsFullExporter, LlmsIndexExporter
from crawlmon.export.formats.markdown import MarkdownExporter
from crawlmon.export.formats.parquet import ParquetExporter
from crawlmon.export.formats.rag_documents import LangChainExporter, LlamaIndexExporter
from crawlmon.export.formats.raw import RawExporter
from crawlmon.export.formats.screenshots import ScreenshotsExporter
from crawlmon.export.formats.sqlite import SqliteExporter
from crawlmon.export.formats.xlsx import XlsxExporter
from crawlmon.export.request import STANDARD_OUTPUT, ExportRequest
from crawlmon.model import CrawlmonError

# If several formats have the same extension, `infer_exporter` selects the first.
EXPORTERS: dict[str, Exporter] = {
    exporter.info.name: exporter
    for exporter in (
        JsonLinesExporter(),
        LangChainExporter(),
        LlamaIndexExporter(),
        ChunksExporter(),
        MarkdownExporter(),
        HtmlExporter(),
        CsvExporter(),
        XlsxExporter(),
        ParquetExporter(),
        SqliteExporter(),
        LlmsIndexExporter(),
        LlmsFullExporter(),
        ScreenshotsExporter(),
        RawExporter(),
        FailuresExporter(),
    )
}

# These file name suffixes take precedence over `FormatInfo.extension`.
_FORMAT_NAMES_BY_SUFFIX = {
    "llms-full.txt": "llms-full",
    ".ndjson": "jsonl",
    ".db": "sqlite",
    ".sqlite3": "sqlite",
    ".zip": "markdown",
}


def get_exporter(format_name: str) -> Exporter:
    if exporter := EXPORTERS.get(format_name.strip().lower()):
        return exporter
    raise CrawlmonError(f"Unknown format {format_name!r}. The formats are {', '.join(EXPORTERS)}.")


def create_exporter(request: ExportRequest) -> Exporter:
    """Return the exporter of `request.format_name` for `request.chunk_size`."""
    exporter = get_exporter(request.format_name)
    return exporter if request.chunk_size is None else exporter.create_sized_exporter(request.chunk_size)


def infer_exporter(output: str) -> Exporter:
    """Select an exporter by the file name of `output`."""
    if output == STANDARD_OUTPUT:
        return EXPORTERS["jsonl"]
    file_name = Path(output).name.lower()
    for suffix, format_name in _FORMAT_NAMES_BY_SUFFIX.items():
        if file_name.endswith(suffix):
            return EXPORTERS[format_name]
    for exporter in EXPORTERS.values():
        if exporter.info.extension == Path(file_name).suffix:
            return exporter
    extensions = dict.fromkeys(filter(None, (exporter.info.extension for exporter in EXPORTERS.values())))
    raise CrawlmonError(
        f"Cannot infer the format from the file name {file_name!r}. Specify a format, or use one of the "
        f"extensions {', '.join([*extensions, '.zip'])}."
    )
