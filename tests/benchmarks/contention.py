"""Deliveries while an export runs, and into a crawl of 1,000,000 pages."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line
from tests.benchmarks import load, stores


def run_benchmark(context):
    _measure_ingest_during_export(context)
    _measure_ingest_into_large_crawl(context)


def _measure_ingest_during_export(context):
    requests = load.build_page_requests(context.select_size(16_500, 1000))
    cached_directory = stores.get_cached_store(
        context,
        f"concurrent-export-{len(requests)}",
        lambda store: stores.add_generated_crawl(store, "old", len(requests)),
    )
    with Store(cached_directory) as store:
        compact_store(store)

    def measure_ingest(*, is_exporting):
        with context.create_round_directory() as directory:
            data_directory = DataDirectory(shutil.copytree(cached_directory.path, directory / "home"))
            with (
                load.run_engine(data_directory) as (port, _),
                _run_export_loop(data_directory, directory, is_exporting),
            ):
                return load.send_after_warm_up(port, requests)

    concurrent_metrics, idle_metrics = context.run_rounds(
        partial(measure_ingest, is_exporting=True), partial(measure_ingest, is_exporting=False)
    )
    context.report_metric(
        "while an export runs",
        concurrent_metrics["rate"],
        "/s",
        baseline=("no export", idle_metrics["rate"]),
        minimum=0.6,
    )


@contextmanager
def _run_export_loop(data_directory, directory, is_exporting):
    export_command = build_command_line(
        "export", "old", "--force", "--output", str(directory / "pages.jsonl")
    )
    loop_command = (
        ["sh", "-c", 'while "$@" >/dev/null; do :; done', "sh", *export_command] if is_exporting else ["cat"]
    )
    env = {"CRAWLMON_HOME": str(data_directory.path), "PATH": os.environ["PATH"]}
    with subprocess.Popen(
        loop_command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=env, process_group=0
    ) as process:
        yield
        assert process.poll() is None
        os.killpg(process.pid, signal.SIGKILL)


def _measure_ingest_into_large_crawl(context):
    requests = load.build_page_requests(context.select_size(22_000, 1000), 1000, job_id="large")

    def measure_ingest(page_count):
        with context.create_round_directory() as directory:
            cached_directory = stores.get_compacted_store(
                context, page_count, crawl_count=context.select_size(1000, 10)
            )
            data_directory = DataDirectory(shutil.copytree(cached_directory.path, directory / "home"))
            os.sync()
            with load.run_engine(data_directory) as (port, _):
                return load.send_after_warm_up(port, requests)

    page_count = context.select_size(1_000_000, 2000)
    large_metrics, small_metrics = context.run_rounds(
        partial(measure_ingest, page_count), partial(measure_ingest, page_count // 100)
    )
    baseline = (f"at {page_count // 100:,}", small_metrics["rate"])
    context.report_metric(
        f"1 KB pages into a crawl of {page_count:,}",
        large_metrics["rate"],
        "/s",
        baseline=baseline,
        minimum=0.8,
    )
