"""Bulk reads of a crawl's pages."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from crawlmon.store import Store
from crawlmon.store.blobs import BlobBatch
from crawlmon.store.corruption import CORRUPT_ROW_ERRORS
from crawlmon.store.damage import save_damaged_pages
from crawlmon.store.database import fetch_rows
from crawlmon.store.packs import ChunkLocation, PackCache
from crawlmon.store.pages import PageRow, build_page_id, get_crawl_id, iter_read_batches


def find_repeated_urls(store: Store, crawl_id: int, stop: int) -> dict[int, tuple[str, int]]:
    """Map the id of each page below index `stop` that repeats an earlier URL to (URL, occurrence number)."""
    query = (
        "SELECT id FROM pages WHERE id >= ?1 AND id < ?2 AND url IN "
        "(SELECT url FROM pages WHERE id >= ?1 AND id < ?2 GROUP BY url HAVING count(*) > 1) ORDER BY id"
    )
    url_counts: Counter[str] = Counter()
    repeated_urls = {}
    try:
        rows = fetch_rows(store.db, query, build_page_id(crawl_id, 0), build_page_id(crawl_id, stop))
        pages: Iterable[PageRow] = store.pages.list_by_ids([page_id for (page_id,) in rows])
    except CORRUPT_ROW_ERRORS:
        pages = store.pages.iter_pages(crawl_id, stop)
    for page in pages:
        url_counts[page.url] += 1
        if url_counts[page.url] > 1:
            repeated_urls[page.id] = (page.url, url_counts[page.url])
    return repeated_urls


def iter_page_json(store: Store, pages: Iterable[PageRow]) -> Iterator[tuple[PageRow, memoryview]]:
    """Like `iter_optional_page_json`, but skips damaged pages."""
    for page, page_json in iter_optional_page_json(store, pages):
        if page_json is not None:
            yield page, page_json


def iter_optional_page_json(
    store: Store, pages: Iterable[PageRow]
) -> Iterator[tuple[PageRow, memoryview | None]]:
    """Yield every page with its JSON, or with None if it is damaged. Records the damage in the store.

    A thread decompresses the next batch while the caller consumes this one.
    """
    with ThreadPoolExecutor(1, "decompress") as executor:
        previous_pages: Iterable[tuple[PageRow, memoryview | None]] = ()
        pack_cache = PackCache()
        chunks_future = None
        for batch in iter_read_batches(pages):
            if chunks_future:
                chunks_future.result()  # Until then, the thread modifies `pack_cache`.
            blob_batch = BlobBatch(store.db, {page.blob_id for page in batch}, pack_cache)
            chunks_future = executor.submit(blob_batch.extract_chunks)
            yield from previous_pages
            previous_pages = _iter_batch_json(store, batch, blob_batch, chunks_future)
        yield from previous_pages


def _iter_batch_json(
    store: Store,
    pages: list[PageRow],
    blob_batch: BlobBatch,
    chunks_future: Future[dict[ChunkLocation, bytes]],
) -> Iterator[tuple[PageRow, memoryview | None]]:
    blobs = blob_batch.assemble_blobs(chunks_future.result())
    unreadable_pages = [page for page in pages if page.blob_id not in blobs]
    for crawl_id in {get_crawl_id(page.id) for page in unreadable_pages}:
        store.crawls.require_by_id(crawl_id)  # A purge also makes pages unreadable.
    save_damaged_pages(store, unreadable_pages)
    for page in pages:
        blob = blobs.get(page.blob_id)
        yield (
            page,
            None if blob is None else memoryview(blob)[page.byte_offset : page.byte_offset + page.size],
        )
