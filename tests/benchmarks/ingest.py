"""Verified, committed deliveries through `crawlmon serve`, against minimal Express and FastAPI receivers."""

import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from crawlmon.simulator import (
    build_sichta_delivery,
    build_sila_delivery,
    build_tazpal_delivery,
    build_wayfern_delivery,
)
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import corpus, load
from tests.benchmarks.harness import query_value
from tests.benchmarks.load import SECRET

_PEER_DIRECTORY = Path(__file__).with_name("peers")

# Each Sichta or Tazpal event creates a separate crawl.
_DELIVERY_BUILDERS = {
    "wayfern": lambda sequence_number, page: build_wayfern_delivery(
        SECRET, "job", page, completed_count=sequence_number
    ),
    "sila": lambda sequence_number, _: build_sila_delivery(
        SECRET, "job", pages_stored=50 * sequence_number, cursor=sequence_number
    ),
    "sichta": lambda sequence_number, _: build_sichta_delivery(
        SECRET, "example.com", sequence_number, {"llms.txt": b"text"}, ""
    ),
    "tazpal": lambda sequence_number, _: build_tazpal_delivery(
        SECRET, f"job-{sequence_number}", {"pages_crawled": 10, "pages_failed": 0}
    ),
}


def run_benchmark(context):
    peers = {
        "Express + node:sqlite": _install_express_receiver(context),
        "FastAPI + sqlite3": [sys.executable, _PEER_DIRECTORY / "fastapi_receiver.py"],
    }
    requests = load.build_page_requests(context.select_size(16_500, 1000))
    report = _compare_receivers(context, peers, requests)
    report("16 KB pages, 64 connections", "rate", "/s", minimum=3)
    report("  99th percentile", "p99_ms", "ms", maximum=0.25)
    report = _compare_receivers(
        context, peers, requests[: context.select_size(1650, 300)], connection_count=1
    )
    report("one connection, median", "median_ms", "ms", maximum=1.5)
    for page_bytes, page_count in (
        (1000, context.select_size(8800, 1000)),
        (500_000, context.select_size(330, 150)),
    ):
        report = _compare_receivers(context, peers, load.build_page_requests(page_count, page_bytes))
        report(f"{page_bytes // 1000} KB pages, 64 connections", "rate", "/s")

    for provider, build_delivery in _DELIVERY_BUILDERS.items():
        numbered_pages = enumerate(corpus.generate_pages(context.select_size(5500, 1000)), 1)
        requests = [
            load.serialize_request(build_delivery(*numbered_page)) for numbered_page in numbered_pages
        ]
        has_pages = provider == "wayfern"
        report = _compare_receivers(
            context, {}, requests, provider=provider, round_count=3 if has_pages else 1
        )
        report(f"{provider} {'16 KB pages' if has_pages else 'events'}", "rate", "/s")


def _compare_receivers(context, peers, requests, *, connection_count=64, provider="firecrawl", round_count=3):
    """Return a function that reports a metric against the fastest of `peers`, and against the release."""

    def measure_crawlmon(env):
        with context.create_round_directory() as directory:
            data_directory = DataDirectory(directory)
            with load.run_engine(data_directory, provider, env) as (port, _):
                metrics = load.send_after_warm_up(port, requests, connection_count)
            assert query_value(
                data_directory.store_path, "SELECT count(*) FROM delivery_fingerprints"
            ) == len(requests)
        return metrics

    def measure_peer(command):
        with context.create_round_directory() as directory:
            with load.run_receiver(*command, directory / "store", SECRET) as (port, _):
                metrics = load.send_after_warm_up(port, requests, connection_count)
            assert query_value(directory / "store", "SELECT count(*) FROM deliveries") == len(requests)
        return metrics

    candidates = {name: partial(measure_crawlmon, env) for name, env in context.get_version_envs().items()}
    candidates |= {name: partial(measure_peer, command) for name, command in peers.items()}
    results = dict(
        zip(candidates, context.run_rounds(*candidates.values(), round_count=round_count), strict=True)
    )
    fastest_peer = max(peers, key=lambda name: results[name]["rate"], default=None)

    def report_metric(label, metric_name, unit, **targets):
        value = results["crawlmon"][metric_name]
        baseline = fastest_peer and (fastest_peer, results[fastest_peer][metric_name])
        context.report_metric(label, value, unit, baseline=baseline, **targets)
        if "release" in results:
            context.report_metric("", value, unit, baseline=("release", results["release"][metric_name]))

    return report_metric


def _install_express_receiver(context):
    directory = context.cache_directory / "express"
    shutil.copytree(_PEER_DIRECTORY, directory, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund"], cwd=directory, check=True)
    return ["node", directory / "express_receiver.js"]
