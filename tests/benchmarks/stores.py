"""Stores of Firecrawl deliveries, written through the production parser and transaction code."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import batched

from crawlmon.model import Crawl, Delivery, JobStatus, ProgressUpdate, Source
from crawlmon.providers import PROVIDERS
from crawlmon.simulator import SimulatedPage, build_firecrawl_delivery
from crawlmon.store import Store, schema
from crawlmon.store.compaction import Compactor, compact_store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.corpus import generate_pages
from tests.benchmarks.harness import BenchmarkContext

SOURCE = Source("simulated", "firecrawl")


def build_deliveries(job_id: str, pages: Iterable[SimulatedPage]) -> Iterator[Delivery]:
    for page in pages:
        headers, body = build_firecrawl_delivery("simulated", job_id, page)
        yield Delivery({name.lower(): value for name, value in headers.items()}, body, time.time())


def add_crawl(store: Store, job_id: str, deliveries: Iterable[Delivery], *, compress: bool = True) -> Crawl:
    """Store `deliveries` as a completed, reconciled crawl that is not indexed."""
    parse_delivery = PROVIDERS[SOURCE.provider].parse_delivery
    for batch in batched(deliveries, 2000, strict=False):
        with store.write() as transaction:
            for delivery in batch:
                transaction.apply_delivery(SOURCE, delivery, parse_delivery(delivery.body, {}))
        while compress and Compactor(store).pack_batch():
            pass
    with store.write() as transaction:
        crawl = transaction.get_or_create_crawl(SOURCE, job_id)
        crawl.apply_progress(
            ProgressUpdate(status=JobStatus.COMPLETED, reported_page_count=crawl.page_count), transaction.now
        )
        crawl.reconciled_page_count = crawl.page_count
        crawl.poll_state.next_poll_at = None
    return crawl


def add_pages(store: Store, job_id: str, pages: Iterable[SimulatedPage], *, compress: bool = True) -> Crawl:
    return add_crawl(store, job_id, build_deliveries(job_id, pages), compress=compress)


def add_generated_crawl(
    store: Store, job_id: str, page_count: int, page_bytes: int = 16_000, **page_options: object
) -> Crawl:
    return add_pages(store, job_id, generate_pages(page_count, page_bytes, **page_options))


def get_cached_store(
    context: BenchmarkContext, name: str, populate_store: Callable[[Store], object]
) -> DataDirectory:
    """Return the cached store `name`, calling `populate_store` on first use. Modify only a copy."""
    data_directory = DataDirectory(context.cache_directory / name)
    marker_path = data_directory.path / "schema.sql"
    if not marker_path.exists() or marker_path.read_text() != schema.SCHEMA:
        shutil.rmtree(data_directory.path, ignore_errors=True)
        with Store(data_directory) as store:
            store.db.pragma("synchronous", "OFF")
            populate_store(store)
        marker_path.write_text(schema.SCHEMA)
    return data_directory


def get_compacted_store(context: BenchmarkContext, page_count: int, *, crawl_count: int = 1) -> DataDirectory:
    """Return a compacted store of `crawl_count` crawls.

    The newest crawl, "large", has `page_count` pages of 1 KB. The others have 20 pages each.
    """

    def populate_store(store: Store) -> None:
        for index in range(1, crawl_count):
            add_generated_crawl(store, f"small-{index}", 20, 1000, host=f"site{index}.example.com")
        add_generated_crawl(store, "large", page_count, 1000)

    data_directory = get_cached_store(
        context, f"{page_count}-pages-among-{crawl_count}-crawls", populate_store
    )
    with Store(data_directory) as store:
        compact_store(store)
    return data_directory
