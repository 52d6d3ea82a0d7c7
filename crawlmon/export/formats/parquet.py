"""A Parquet file with one PageRecord per row."""

from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import override

from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, OutputKind, build_markdown_stats
from crawlmon.model import CrawlmonError
from crawlmon.pipeline.records import COLUMNS, NUMERIC_COLUMNS, PageRecord
from crawlmon.pipeline.selection import PageStream
from crawlmon.utils.batching import iter_batches, write_in_background

_ROW_GROUP_BYTES = 4 << 20
_RECORD_OVERHEAD_BYTES = 800  # The estimated size of the short columns.


class ParquetExporter(Exporter):
    info = FormatInfo(
        name="parquet",
        title="Parquet",
        description="Flat records in one compressed file.",
        extension=".parquet",
        output_kind=OutputKind.FILE,
        is_compressed=True,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        if find_spec("pyarrow") is None:
            raise CrawlmonError(
                "Format 'parquet' needs pyarrow, which is not installed: it has no build for Windows on Arm. "
                "Export as 'jsonl' or 'sqlite', or install crawlmon with an x86-64 Python."
            )
        size_bytes = destination.write_file(partial(_write_parquet, pages))
        return build_markdown_stats(pages, size_bytes)


def _write_parquet(pages: PageStream, path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(
        pa.field(column, pa.int64() if column in NUMERIC_COLUMNS else pa.string(), nullable=False)
        for column in COLUMNS
    )
    dictionary_columns = ["language", "status_code", "change", "job_id", "received_at"]
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file,
            schema,
            compression="zstd",
            use_dictionary=dictionary_columns,
            write_statistics=[*dictionary_columns, "url"],
        ) as writer,
    ):
        records = (page.record for page in pages.iter_pages())
        record_batches = (
            pa.record_batch(
                [[getattr(record, column) for record in row_group] for column in COLUMNS], schema=schema
            )
            for row_group in iter_batches(records, _estimate_record_size, _ROW_GROUP_BYTES)
        )
        write_in_background(writer.write_batch, record_batches)


def _estimate_record_size(record: PageRecord) -> int:
    long_values = (record.markdown, record.json, record.links, record.metadata, record.other_fields)
    return sum(map(len, long_values)) + _RECORD_OVERHEAD_BYTES
