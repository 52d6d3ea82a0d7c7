"""Exporting 16 KB pages as jsonl from a compressed store, beside an orjson script over raw deliveries."""

import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.benchmarks import stores
from tests.benchmarks.harness import run_child, run_crawlmon

_SCRIPT_PATH = Path(__file__).parent / "peers" / "orjson_export.py"


def run_benchmark(context):
    _compare_exports(context, context.select_size(3400, 100), round_count=9)
    _compare_exports(context, context.select_size(50_000, 1000), round_count=3)


def _compare_exports(context, page_count, round_count):
    data_directory = stores.get_cached_store(
        context, f"export-{page_count}", partial(_populate_store, page_count)
    )
    output = context.temporary_directory / "pages.jsonl"

    def measure_export(run_command, *arguments):
        metrics = run_command(*arguments, output)
        with output.open("rb") as lines:
            assert sum(1 for _ in lines) == page_count
        output.unlink()
        return metrics

    baseline_path = data_directory.path / "baseline.sqlite"
    metrics, baseline_metrics = context.run_rounds(
        partial(measure_export, run_crawlmon, data_directory, "export", "job", "--output"),
        partial(measure_export, run_child, sys.executable, _SCRIPT_PATH, baseline_path, "job"),
        round_count=round_count,
    )
    for key, unit, maximum in (
        ("cpu_seconds", "CPU-s", 1),
        ("seconds", "s", None),
        ("peak_memory_mb", "MB", None),
    ):
        baseline = ("orjson", baseline_metrics[key])
        context.report_metric(f"{page_count:,} pages", metrics[key], unit, baseline=baseline, maximum=maximum)


def _populate_store(page_count, store):
    with closing(sqlite3.connect(store.data_directory.path / "baseline.sqlite")) as baseline_db, baseline_db:
        baseline_db.execute("CREATE TABLE deliveries (id INTEGER PRIMARY KEY, job_id, received_at, body)")
        baseline_db.execute("CREATE INDEX by_job ON deliveries (job_id)")

        def copy_to_baseline(delivery):
            row = (delivery.received_at, delivery.body)
            baseline_db.execute("INSERT INTO deliveries VALUES (NULL, 'job', ?, ?)", row)
            return delivery

        deliveries = stores.build_deliveries("job", stores.generate_pages(page_count))
        stores.add_crawl(store, "job", map(copy_to_baseline, deliveries))
