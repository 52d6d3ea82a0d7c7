"""The complete check of a store: SQLite's own structures, and the checksum of every stored body."""

import apsw
import msgspec
from msgspec import Struct

from crawlmon.model import Crawl
from crawlmon.store import Store
from crawlmon.store.corruption import CORRUPT_ROW_ERRORS
from crawlmon.store.damage import save_damaged_pages
from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.errors import StoreError
from crawlmon.store.pages import PageRow
from crawlmon.store.repositories import Repositories
from crawlmon.utils.batching import iter_batches

_MAX_REPORTED_ERRORS = 20
_BYTES_PER_BATCH = 4 << 20
_ROWS_PER_BATCH = 2000

_INCONSISTENCY_QUERIES = {
    "Crawls with more pages than their page_count": (
        "SELECT count(*) FROM crawls WHERE state ->> 'page_count' < "
        "(SELECT count(*) FROM pages WHERE pages.id >= crawls.id << 32 AND pages.id < crawls.id + 1 << 32)"
    ),
}


class IntegrityReport(Struct):
    structural_errors: list[str] = []  # Corruption of the database file outside the stored bodies.
    damaged_pages: list[tuple[Crawl, list[PageRow]]] = []
    damaged_result_count: int = 0
    damaged_delivery_count: int = 0

    @property
    def damaged_page_count(self) -> int:
        return sum(len(pages) for _, pages in self.damaged_pages)

    @property
    def is_intact(self) -> bool:
        return self == IntegrityReport()


def check_integrity(store: Store) -> IntegrityReport:
    """Read the entire store. Its only write is to update the record of damaged pages."""
    report = check_database(store.db)
    save_report(store, report)
    return report


def save_report(store: Store, report: IntegrityReport) -> None:
    for _, pages in report.damaged_pages:
        save_damaged_pages(store, pages)


def check_database(db: apsw.Connection) -> IntegrityReport:
    """Read the entire database `db`, and write nothing."""
    report = IntegrityReport()
    repositories = Repositories(db)
    try:
        for crawl in (*repositories.crawls.list_all(), *repositories.crawls.list_snapshots()):
            pages = repositories.pages.find_damaged(repositories.pages.iter_pages(crawl.id, crawl.page_count))
            # A concurrent purge also makes pages unreadable.
            if pages and repositories.crawls.get_by_id(crawl.id):
                report.damaged_pages.append((crawl, pages))
        report.damaged_result_count = _count_damaged_rows(repositories, "results")
        report.damaged_delivery_count = _count_damaged_rows(repositories, "deliveries")
        rows = fetch_rows(db, f"PRAGMA integrity_check({_MAX_REPORTED_ERRORS})")
        report.structural_errors += [" ".join(message.split()) for (message,) in rows if message != "ok"]
        report.structural_errors += [
            f"{description}: {row_count:,}"
            for description, query in _INCONSISTENCY_QUERIES.items()
            if (row_count := fetch_value(db, query))
        ]
    except (*CORRUPT_ROW_ERRORS, apsw.NotADBError, apsw.SQLError, StoreError) as error:
        report.structural_errors.append(str(error))
    return report


def _count_damaged_rows(repositories: Repositories, table: str) -> int:
    """Return the number of rows of `table` whose blob is missing or does not match its checksum."""
    db = repositories.db
    query = f"SELECT id, blob_id, size FROM {table} WHERE id > ? AND blob_id ORDER BY id LIMIT ?"
    # Counts only the rows that still exist: a concurrent purge deletes a row before its blob.
    count_query = f"SELECT count(*) FROM {table} WHERE id IN (SELECT value FROM json_each(?))"
    damaged_count = last_id = 0
    while rows := msgspec.convert(
        fetch_rows(db, query, last_id, _ROWS_PER_BATCH), list[tuple[int, int, int]]
    ):
        if rows[-1][0] <= last_id:
            raise StoreError(f"The rows of the table {table} are out of order after id {last_id}")
        last_id = rows[-1][0]
        for batch in iter_batches(rows, lambda row: row[2], _BYTES_PER_BATCH):
            blobs = repositories.blobs.read_intact({blob_id for _, blob_id, _ in batch})
            row_ids = [row_id for row_id, blob_id, _ in batch if blob_id not in blobs]
            damaged_count += fetch_value(db, count_query, str(row_ids))
    return damaged_count
