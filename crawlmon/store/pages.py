"""Read access to a crawl's pages (in insertion order), failures and results."""

import json
from collections.abc import Iterable, Iterator, Sequence

import apsw
from msgspec import Struct
from msgspec.structs import astuple

from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document
from crawlmon.model import DocumentFormat, FailureKind, PageFailure, PageOrigin, ResultKind
from crawlmon.store.blobs import BlobRepository
from crawlmon.store.corruption import compute_row_checksum, select_readable_rows
from crawlmon.store.crawl_recovery import fetch_state_rows
from crawlmon.store.database import fetch_rows, read_transaction
from crawlmon.store.errors import CrawlDeletedError, DamagedDataError
from crawlmon.utils.batching import iter_batches

_PAGE_INDEX_BITS = 32
_ROWS_PER_BATCH = 1000
_BYTES_PER_READ_BATCH = 4 << 20
_MIN_PAGE_BYTES = 4 << 10  # Limits the number of small pages in a read batch.


def build_page_id(crawl_id: int, page_index: int) -> int:
    """Return the id of the page at `page_index`, which counts from 0 in insertion order."""
    return crawl_id << _PAGE_INDEX_BITS | page_index


def get_crawl_id(page_id: int) -> int:
    return page_id >> _PAGE_INDEX_BITS


def get_page_index(page_id: int) -> int:
    return page_id & (1 << _PAGE_INDEX_BITS) - 1


class PageRow(Struct, gc=False):
    """A row of `pages`. Only `Transaction.replace_page` changes its content."""

    id: int
    url: str
    redirected_to: str
    title: str
    status_code: int | None
    origin: str  # A PageOrigin value.
    change_type: str
    received_at: float
    blob_id: int
    byte_offset: int
    size: int
    document_format: str  # A DocumentFormat value.

    @property
    def final_url(self) -> str:
        return self.redirected_to or self.url


_SAVE_PAGE_SQL = f"REPLACE INTO pages VALUES ({'?, ' * len(PageRow.__struct_fields__)}?)"


class ResultRow(Struct):
    kind: ResultKind
    received_at: float
    blob_id: int
    byte_offset: int
    size: int


class PageRepository:
    def __init__(self, db: apsw.Connection, blobs: BlobRepository) -> None:
        self._db = db
        self._blobs = blobs

    def save(self, page: PageRow) -> None:
        """Insert or replace the row of `page`. Any other write to `pages` invalidates the row checksum."""
        values = astuple(page)
        self._db.execute(_SAVE_PAGE_SQL, (*values, compute_row_checksum(values)))

    def count_pages(self, crawl_id: int) -> int:
        """Return the committed page count, or 0 if the crawl is deleted."""
        rows = fetch_state_rows(self._db, "SELECT state ->> 'page_count' FROM crawls WHERE id = ?", crawl_id)
        return int(rows[0][0] or 0) if rows else 0

    def list_range(self, crawl_id: int, start: int, stop: int) -> list[PageRow]:
        """Return the pages with `start` <= page index < `stop`."""
        stop = min(stop, self.count_pages(crawl_id))
        return self.list_by_ids(range(build_page_id(crawl_id, start), build_page_id(crawl_id, stop)))

    def iter_pages(self, crawl_id: int, stop: int) -> Iterator[PageRow]:
        """Yield the first `stop` pages, read in batches. Pages that are added meanwhile are not included."""
        for start in range(0, stop, _ROWS_PER_BATCH):
            yield from self.list_range(crawl_id, start, min(start + _ROWS_PER_BATCH, stop))

    def list_by_ids(self, page_ids: Sequence[int]) -> list[PageRow]:
        """Return the pages in the order of `page_ids`, without those that were purged or never stored.

        A corrupt or lost row is returned as a damaged page with an empty URL.
        """
        pages = self._fetch_intact_rows(page_ids)
        if len(pages) == len(page_ids):
            return pages
        with read_transaction(self._db):
            pages_by_id = {page.id: page for page in self._fetch_intact_rows(page_ids)}
            return [
                pages_by_id.get(page_id) or _build_lost_page(page_id)
                for page_id in page_ids
                if page_id in pages_by_id or get_page_index(page_id) < self.count_pages(get_crawl_id(page_id))
            ]

    def list_by_urls(self, crawl_id: int, urls: Iterable[str]) -> list[PageRow]:
        """Return the crawl's pages that have one of `urls`. Scans the crawl."""
        query = "SELECT id FROM pages WHERE id >= ? AND id < ? AND url IN (SELECT value FROM json_each(?))"
        id_range = (build_page_id(crawl_id, 0), build_page_id(crawl_id + 1, 0))
        rows = fetch_rows(self._db, query, *id_range, json.dumps(list(urls)))
        return self._fetch_intact_rows([page_id for (page_id,) in rows])

    def read_json(self, row: PageRow | ResultRow) -> bytes:
        """Return the JSON of a page or result, byte for byte as the provider sent it.

        Raises DamagedDataError if it does not match its checksum.
        """
        if isinstance(row, ResultRow):
            blob = self._blobs.read(row.blob_id)
        elif not (blob := self._blobs.read_intact([row.blob_id]).get(row.blob_id, b"")):
            if not self.count_pages(get_crawl_id(row.id)):
                raise CrawlDeletedError
            raise DamagedDataError(f"The stored copy of {row.url or 'this page'}", can_refetch=True)
        return blob[row.byte_offset : row.byte_offset + row.size]

    def find_damaged(self, pages: Iterable[PageRow]) -> list[PageRow]:
        """Read the blobs of `pages`, and return the pages whose blob is missing or fails its checksum."""
        damaged_pages = []
        for batch in iter_read_batches(pages):
            blobs = self._blobs.read_intact({page.blob_id for page in batch})
            damaged_pages += [page for page in batch if page.blob_id not in blobs]
        return damaged_pages

    def list_damaged_ids(self, crawl_id: int | None = None) -> list[int]:
        """Return the ids of the pages that are recorded as damaged, in one crawl or in all."""
        query = "SELECT page_id FROM damaged_pages WHERE crawl_id = coalesce(?, crawl_id)"
        return [page_id for (page_id,) in fetch_rows(self._db, query, crawl_id)]

    def read_document(self, page: PageRow) -> Document:
        return decode_document(self.read_json(page), page.document_format)

    def list_failures(self, crawl_id: int) -> list[PageFailure]:
        query = "SELECT url, message, code, kind FROM failures WHERE crawl_id = ?"
        rows = fetch_rows(self._db, query, crawl_id)
        return [PageFailure(url, message, code, FailureKind(kind)) for url, message, code, kind in rows]

    def list_results(self, crawl_id: int) -> list[ResultRow]:
        query = (
            "SELECT kind, received_at, blob_id, byte_offset, size FROM results WHERE crawl_id = ? ORDER BY id"
        )
        return [
            ResultRow(ResultKind(kind), *fields) for kind, *fields in fetch_rows(self._db, query, crawl_id)
        ]

    def _fetch_intact_rows(self, page_ids: Sequence[int]) -> list[PageRow]:
        query = "SELECT pages.* FROM json_each(?) AS requested CROSS JOIN pages ON pages.id = requested.value"
        return [
            PageRow(*values)
            for *values, checksum in select_readable_rows(self._db, query, page_ids)
            if compute_row_checksum(values) == checksum
        ]


def iter_read_batches(pages: Iterable[PageRow]) -> Iterator[list[PageRow]]:
    """Split `pages` into batches whose blobs fit in memory together."""
    return iter_batches(pages, lambda page: max(page.size, _MIN_PAGE_BYTES), _BYTES_PER_READ_BATCH)


def _build_lost_page(page_id: int) -> PageRow:
    """Return a substitute for an unreadable row. No blob has the id 0, so the page reads as damaged."""
    return PageRow(page_id, "", "", "", None, PageOrigin.FETCHED, "", 0, 0, 0, 0, DocumentFormat.FIRECRAWL)
