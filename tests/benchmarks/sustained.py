"""The rate of deliveries at which compression and the search index stay within one second of the receiver.

The assessment of a running crawl is postponed at that rate, so no figure includes all of it. Maintenance has
the lowest priority, so the rates require an idle machine. Linux only, because CPU time is read from /proc.
"""

import time
from functools import partial

from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import load
from tests.benchmarks.harness import list_process_tree, query_value, read_process_usage
from tests.support.wait import wait_until

_MAX_LAG_SECONDS = 1
_MAX_IDLE_LOOSE_BYTES = 1 << 20  # Blobs stay uncompressed until there are enough to fill a pack.
_CATCH_UP_TIMEOUT_SECONDS = 300
_MAX_RATE_FACTOR = 2  # Times the rate of the burst, which uses one core at a time.
_RESOLUTION = 0.05


def run_benchmark(context):
    requests = load.build_page_requests(context.select_size(10_000, 500))
    burst_rates = _report_bursts(context, "16 KB", requests)
    _report_bursts(context, "1 KB", load.build_page_requests(context.select_size(30_000, 1000), 1000))
    trial_seconds = context.select_size(10, 1)
    requests = load.build_page_requests(round(max(burst_rates.values()) * _MAX_RATE_FACTOR * trial_seconds))
    rates = {
        name: _find_sustained_rate(
            context, env, requests, burst_rates[name] * _MAX_RATE_FACTOR, trial_seconds
        )
        for name, env in context.get_version_envs().items()
    }
    _report_versions(context, f"16 KB pages sustained for {trial_seconds} s", rates, "/s", minimum=2)


def _report_versions(context, label, values, unit, minimum=None):
    baseline = ("release", values["release"]) if "release" in values else None
    context.report_metric(label, values["crawlmon"], unit, baseline=baseline, minimum=baseline and minimum)


def _report_bursts(context, size_label, requests):
    """Return the rate of each version, from the first request until the backlog is empty."""
    envs = context.get_version_envs()
    results = context.run_rounds(
        *(partial(_measure_burst, context, env, requests) for env in envs.values()), round_count=1
    )
    rates = {name: len(requests) / metrics["seconds"] for name, metrics in zip(envs, results, strict=True)}
    costs = {
        name: metrics["cpu_seconds"] / len(requests) * 1e6
        for name, metrics in zip(envs, results, strict=True)
    }
    _report_versions(
        context, f"{len(requests):,} pages of {size_label}, until all are searchable", rates, "/s"
    )
    _report_versions(context, "  CPU time of maintenance per page", costs, "µs")
    return rates


def _measure_burst(context, env, requests):
    with context.create_round_directory() as directory:
        data_directory = DataDirectory(directory)
        with load.run_engine(data_directory, env=env) as (port, engine):
            _wait_for_maintenance(data_directory)
            started_at = time.perf_counter()
            load.send_requests(port, requests)
            while _count_backlog(data_directory, len(requests)):
                assert time.perf_counter() - started_at < _CATCH_UP_TIMEOUT_SECONDS
                time.sleep(0.05)
            return {
                "seconds": time.perf_counter() - started_at,
                "cpu_seconds": sum(
                    read_process_usage(pid)["cpu_seconds"] for pid in list_process_tree(engine.pid)[1:]
                ),
            }


def _find_sustained_rate(context, env, requests, max_rate, trial_seconds):
    """Bisect for the highest rate at which a trial ends with a backlog of at most `_MAX_LAG_SECONDS`."""
    sustained_rate = 0
    min_rate = 0
    while max_rate - min_rate > _RESOLUTION * max_rate:
        rate = (min_rate + max_rate) / 2
        trial_requests = requests[: round(rate * trial_seconds)]
        with context.create_round_directory() as directory:
            data_directory = DataDirectory(directory)
            with load.run_engine(data_directory, env=env) as (port, _):
                _wait_for_maintenance(data_directory)
                metrics = load.send_requests(port, trial_requests, requests_per_second=rate)
                backlog = _count_backlog(data_directory, len(trial_requests))
        if backlog <= metrics["rate"] * _MAX_LAG_SECONDS:
            min_rate, sustained_rate = rate, metrics["rate"]
        else:
            max_rate = rate
    return sustained_rate


def _wait_for_maintenance(data_directory):
    wait_until(
        lambda: (
            data_directory.index_path.exists()
            and query_value(data_directory.index_path, "PRAGMA user_version")
        )
    )


def _count_backlog(data_directory, page_count):
    """Return the number of uncompressed blobs or of unsearchable pages, whichever is larger.

    Looks up the table and the column, because their names differ between versions.
    """
    query_store = partial(query_value, data_directory.store_path)
    query_index = partial(query_value, data_directory.index_path)
    table = query_store("SELECT name FROM sqlite_schema WHERE name GLOB 'loose_*'")
    column = query_index("SELECT name FROM pragma_table_info('totals') WHERE name GLOB 'searchable*'")
    loose_count = query_store(
        f"SELECT coalesce((SELECT max(id) FROM {table}) - (SELECT min(id) FROM {table}) + 1, 0)"
    )
    if (
        loose_count < page_count / 10
        and query_store(f"SELECT total(length(data)) FROM {table}") < _MAX_IDLE_LOOSE_BYTES
    ):
        loose_count = 0
    return max(loose_count, page_count - query_index(f"SELECT coalesce(sum({column}), 0) FROM totals"))
