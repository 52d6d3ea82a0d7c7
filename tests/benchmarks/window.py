"""GUI performance: 1,000,000 against 10,000 pages, during ingestion, while scrolling, and when idle.

The window is 1400 by 860 pixels and renders offscreen. Linux only, because CPU and memory usage are read from
/proc.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial

from crawlmon.model import Settings
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import load, stores
from tests.benchmarks.harness import list_process_tree, read_process_usage


class WindowProcess:
    def __init__(self, process):
        self._process = process
        self.pid = process.pid

    def send_command(self, command):
        print(command, file=self._process.stdin, flush=True)

    def run_command(self, command):
        self.send_command(command)
        return json.loads(self._process.stdout.readline())

    def read_usage(self):
        """Return the total resource usage of the GUI, engine and maintenance processes."""
        usages = [read_process_usage(pid) for pid in list_process_tree(self.pid)]
        return {name: sum(usage[name] for usage in usages) for name in usages[0]}


@contextmanager
def run_window(data_directory, probe_module="tests.benchmarks.window_probe", **variables):
    env = {
        "CRAWLMON_HOME": str(data_directory.path),
        "QT_QPA_PLATFORM": "offscreen",
        "QT_LOGGING_RULES": "*.warning=false",
    }
    env |= {
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "DBUS_SESSION_BUS_ADDRESS": "unix:path=/none",
    }
    command = [sys.executable, "-m", probe_module]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | env | variables
    ) as process:
        window = WindowProcess(process)
        window.run_command("wait_until_painted")
        yield window


def copy_compacted_store(context, page_count, name):
    cached_directory = stores.get_compacted_store(
        context, page_count, crawl_count=context.select_size(1000, 20)
    )
    data_directory = DataDirectory(shutil.copytree(cached_directory.path, context.temporary_directory / name))
    with Store(data_directory) as store:
        store.key_values.put(Settings(port=0, prevent_sleep=False))
    return data_directory


def run_benchmark(context):
    small_directory = copy_compacted_store(context, context.select_size(10_000, 500), "small")
    _compare_crawl_sizes(
        context, copy_compacted_store(context, context.select_size(1_000_000, 2000), "large"), small_directory
    )
    _measure_idle_cpu(context, small_directory)
    _measure_under_load(context)


def _compare_crawl_sizes(context, large_directory, small_directory):
    def measure_session(data_directory):
        started_at = time.perf_counter()
        with run_window(data_directory) as window:
            launch_ms = (time.perf_counter() - started_at) * 1e3
            return {"launch": launch_ms} | window.run_command("measure_actions") | window.read_usage()

    large_metrics, small_metrics = context.run_rounds(
        partial(measure_session, large_directory), partial(measure_session, small_directory)
    )
    labels = {
        "launch": "launch to a usable window",
        "switch": "switch crawl",
        "sort": "sort",
        "jump": "jump to any row",
    }
    for name, label in labels.items():
        context.report_metric(
            f"{label}, large crawl",
            large_metrics[name],
            "ms",
            baseline=("small", small_metrics[name]),
            maximum=2,
        )
    context.report_metric(
        "memory of GUI, engine and maintenance processes",
        large_metrics["current_memory_mb"],
        "MB",
        maximum=400,
    )


def _measure_idle_cpu(context, data_directory):
    duration_seconds = context.select_size(20, 3)
    with run_window(data_directory) as window:
        time.sleep(context.select_size(10, 2))
        initial_cpu_seconds = window.read_usage()["cpu_seconds"]
        time.sleep(duration_seconds)
        cpu_percent = (window.read_usage()["cpu_seconds"] - initial_cpu_seconds) / duration_seconds * 100
    context.report_metric("idle, all three processes", cpu_percent, "% core", maximum=1)


def _measure_under_load(context):
    initial_requests = load.build_page_requests(500)
    measured_requests = load.build_page_requests(context.select_size(5000, 1000))

    def measure_ingest(command, requests_per_second=None):
        data_directory = DataDirectory(context.temporary_directory / "live")
        shutil.rmtree(data_directory.path, ignore_errors=True)
        with load.run_engine(data_directory) as (port, _):
            load.send_requests(port, initial_requests)
            if command is None:
                time.sleep(2)  # Match the GUI's startup time, so that maintenance has made equal progress.
                return load.send_requests(port, measured_requests)
            with run_window(data_directory) as window:
                window.send_command(command)
                time.sleep(1)
                return load.send_requests(
                    port, measured_requests, requests_per_second=requests_per_second
                ) | window.run_command("stop")

    (display_metrics,) = context.run_rounds(partial(measure_ingest, "measure_display_lag", 500))
    context.report_metric(
        "500 pages/s: display lag, median", display_metrics["median_lag"], "ms", maximum=250
    )
    context.report_metric("500 pages/s: display lag, maximum", display_metrics["max_lag"], "ms", maximum=250)
    context.report_metric("500 pages/s: longest stall", display_metrics["max_stall"], "ms", maximum=50)
    context.report_metric(
        "500 pages/s: maximum CPU time in one stall", display_metrics["max_stall_cpu"], "ms"
    )
    scrolling_metrics, headless_metrics = context.run_rounds(
        partial(measure_ingest, "scroll_continuously"), partial(measure_ingest, None)
    )
    context.report_metric(
        "deliveries while the window scrolls",
        scrolling_metrics["rate"],
        "/s",
        baseline=("no window", headless_metrics["rate"]),
        minimum=0.6,
    )
