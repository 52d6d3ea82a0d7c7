"""Compression and indexing throughput of the maintenance process, and the resulting disk usage."""

import shutil
import time
from functools import partial

from crawlmon.engine.maintenance import PACK_THRESHOLD_BYTES
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.database import fetch_value
from crawlmon.store.index import PageIndex
from crawlmon.system import processes
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import corpus, stores
from tests.benchmarks.harness import read_process_usage
from tests.support.wait import wait_until


def run_benchmark(context):
    for page_bytes, page_count in (
        (16_000, context.select_size(10_000, 500)),
        (1000, context.select_size(30_000, 1000)),
    ):
        uncompressed_directory = DataDirectory(context.temporary_directory / f"loose-{page_bytes}")
        with Store(uncompressed_directory) as store:
            stores.add_pages(store, "job", corpus.generate_pages(page_count, page_bytes), compress=False)
            delivered_bytes = fetch_value(store.db, "SELECT sum(size) FROM deliveries")
        (metrics,) = context.run_rounds(
            partial(
                _measure_maintenance,
                uncompressed_directory,
                DataDirectory(context.temporary_directory / "copy"),
            )
        )
        label = f"{page_bytes // 1000} KB pages"
        context.report_metric(f"{label} compressed and indexed", page_count / metrics["seconds"], "pages/s")
        context.report_metric(f"{label}, CPU time per page", metrics["cpu_seconds"] / page_count * 1e6, "µs")
        context.report_metric(f"{label}, maintenance process peak memory", metrics["peak_memory_mb"], "MB")
        context.report_metric(
            f"{label}, disk usage after compaction, with index",
            metrics["disk_bytes"] / 1e6,
            "MB",
            baseline=("delivered", delivered_bytes / 1e6),
            maximum=0.7,
        )


def _measure_maintenance(uncompressed_directory, data_directory):
    shutil.copytree(uncompressed_directory.path, data_directory.path)
    with Store(data_directory) as store, PageIndex(store) as index:

        def is_compressed():
            # Blobs that total less than PACK_THRESHOLD_BYTES stay uncompressed until more arrive.
            uncompressed_bytes = fetch_value(store.db, "SELECT total(length(data)) FROM loose_blobs")
            return uncompressed_bytes < PACK_THRESHOLD_BYTES

        started_at = time.perf_counter()
        process = processes.spawn_process(data_directory, "maintenance")
        try:
            wait_until(
                lambda: not index.get_lag().pending_text_count and is_compressed(), timeout_seconds=600
            )
            metrics = read_process_usage(process.pid) | {"seconds": time.perf_counter() - started_at}
        finally:
            processes.stop_process(process)
        compact_store(store)
    metrics["disk_bytes"] = sum(file.stat().st_size for file in data_directory.path.glob("*.db*"))
    shutil.rmtree(data_directory.path)
    return metrics
