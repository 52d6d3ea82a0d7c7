"""A standalone SQLite database with one PageRecord per row of the table `pages`."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import override

import apsw
from msgspec.structs import astuple

from crawlmon.export.destinations import Destination
from crawlmon.export.exporter import Exporter, ExportStats, FormatInfo, OutputKind, build_markdown_stats
from crawlmon.pipeline.records import COLUMNS, NUMERIC_COLUMNS
from crawlmon.pipeline.selection import PageStream


class SqliteExporter(Exporter):
    info = FormatInfo(
        name="sqlite",
        title="SQLite",
        description="Flat records in a standalone database.",
        extension=".sqlite",
        output_kind=OutputKind.FILE,
    )

    @override
    def write_pages(self, pages: PageStream, destination: Destination) -> ExportStats:
        size_bytes = destination.write_file(partial(_write_database, pages))
        return build_markdown_stats(pages, size_bytes)


def _write_database(pages: PageStream, path: Path) -> None:
    column_definitions = ", ".join(
        f"{column} {'INTEGER' if column in NUMERIC_COLUMNS else 'TEXT'} NOT NULL" for column in COLUMNS
    )
    with closing(apsw.Connection(str(path))) as connection:
        # No journal is needed: `path` is a staging file, which is renamed only after the commit.
        connection.pragma("journal_mode", "OFF")
        connection.pragma("synchronous", "OFF")
        connection.pragma("page_size", 16384)
        connection.execute(f"BEGIN; CREATE TABLE pages ({column_definitions})")
        rows = (astuple(page.record) for page in pages.iter_pages())
        connection.executemany(f"INSERT INTO pages VALUES ({', '.join('?' * len(COLUMNS))})", rows)
        connection.execute(
            "CREATE UNIQUE INDEX pages_by_id ON pages (id); CREATE INDEX pages_by_url ON pages (url)"
        )
        connection.execute("COMMIT")
