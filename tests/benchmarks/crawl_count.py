"""CPU time with 10,000 crawls against 1,000, where a ratio of 10 is linear.

Each crawl has the same three URLs, and every second one is a numbered set. Linux only, because the
window's CPU time is read from /proc.
"""

from crawlmon.analysis.history import list_page_versions
from crawlmon.engine.maintenance import MaintenanceWorker
from crawlmon.model import Settings
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.harness import measure_time, run_crawlmon
from tests.benchmarks.window import run_window
from tests.support.crawls import add_reconciled_crawl, build_document

_MAX_RATIO = 12  # Linear, with an allowance for noise and for deeper B-trees.


def run_benchmark(context):
    small_count = context.select_size(1000, 10)
    small_metrics, large_metrics = (
        _measure_store(DataDirectory(context.temporary_directory / str(crawl_count)), crawl_count)
        for crawl_count in (small_count, 10 * small_count)
    )
    for label, cpu_seconds in large_metrics.items():
        baseline = (f"{small_count:,} crawls", small_metrics[label] * 1e3)
        context.report_metric(label, cpu_seconds * 1e3, "CPU-ms", baseline=baseline, maximum=_MAX_RATIO)


def _add_crawls(store, crawl_count):
    with store.write():
        for number in range(crawl_count):
            documents = [
                build_document(f"https://e.test/{path}", f"Simulated {path} page, revision {number // 50}")
                for path in ("a", "b", "c")
            ]
            if number % 2:
                add_reconciled_crawl(store, f"job{number}", documents)
            else:
                add_reconciled_crawl(store, f"set-{number}", documents, sequence_number=number)


def _measure_store(data_directory, crawl_count):
    with Store(data_directory) as store, PageIndex(store) as index:
        store.key_values.put(Settings(port=0, prevent_sleep=False))
        _add_crawls(store, crawl_count)
        worker = MaintenanceWorker(index, lambda task: task())

        def run_maintenance():
            while worker.run_step():
                pass

        metrics = {"pack, index and assess all crawls": measure_time(run_maintenance)}
        assert not index.get_backlog()
        metrics["search"] = measure_time(lambda: index.search_pages("simulated"))
        metrics["list a page's history"] = measure_time(lambda: list_page_versions(index, "https://e.test/a"))
        metrics["crawlmon crawls --json"] = run_crawlmon(data_directory, "crawls", "--json")
        with run_window(data_directory) as window:
            metrics["open the window"] = window.read_usage()
        with store.write() as transaction:
            for crawl in store.crawls.list_all():
                transaction.delete_crawl(crawl)
        worker = MaintenanceWorker(index, lambda task: task())
        metrics["purge all crawls"] = measure_time(run_maintenance)
    return {label: usage["cpu_seconds"] for label, usage in metrics.items()}
