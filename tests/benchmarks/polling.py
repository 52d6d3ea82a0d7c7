"""Polling a finished crawl and writing JSON Lines, with 50 ms latency and the free plan's rate limit."""

import shutil
import sys
from pathlib import Path

import httpx

from crawlmon.model import Source
from crawlmon.simulator import FaultConfig, FirecrawlSimulator, SimulatedSite
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import corpus
from tests.benchmarks.harness import run_child, run_crawlmon

_FREE_PLAN_REQUESTS_PER_MINUTE = 500


def run_benchmark(context):
    page_count = context.select_size(50_000, 1000)
    output = context.temporary_directory / "pages.jsonl"
    with FirecrawlSimulator() as provider:
        job = provider.start_job(SimulatedSite(list(corpus.generate_pages(page_count))), prerender=True)
        job.wait(timeout_seconds=600)

        def measure_download(download_pages):
            # One request with a zero-length window resets the rate limiter, so each candidate starts with a
            # full quota.
            provider.faults = FaultConfig(rate_limit=1, rate_window_seconds=0)
            httpx.get(
                f"{provider.api_url}/v2/crawl/active", headers={"Authorization": f"Bearer {provider.api_key}"}
            )
            provider.faults = FaultConfig(latency_seconds=0.05, rate_limit=_FREE_PLAN_REQUESTS_PER_MINUTE + 1)
            provider.requests.clear()
            metrics = download_pages()
            with output.open("rb") as lines:
                assert sum(1 for _ in lines) == page_count
            output.unlink()
            return metrics | {"request_count": len(provider.requests)}

        def download_with_crawlmon():
            data_directory = DataDirectory(context.temporary_directory / "home")
            with Store(data_directory) as store:
                store.sources.add(Source("main", "firecrawl", provider.api_url))
            commands = [("attach", "main", job.id), ("sync",), ("export", job.id, "--output", output)]
            steps = [
                run_crawlmon(data_directory, *command, env={"CRAWLMON_MAIN_API_KEY": provider.api_key})
                for command in commands
            ]
            shutil.rmtree(data_directory.path)
            return {
                "seconds": sum(step["seconds"] for step in steps),
                "peak_memory_mb": max(step["peak_memory_mb"] for step in steps),
            }

        def download_with_official_client():
            script_path = Path(__file__).with_name("peers") / "official_client.py"
            return run_child(
                sys.executable,
                script_path,
                provider.api_url,
                job.id,
                output,
                env={"API_KEY": provider.api_key},
            )

        crawlmon_metrics, baseline_metrics = context.run_rounds(
            lambda: measure_download(download_with_crawlmon),
            lambda: measure_download(download_with_official_client),
            round_count=2,
        )
    for label, metric_name, unit, max_ratio in [
        (f"{page_count:,} pages of 16 KB: attach, sync and export", "seconds", "s", 0.5),
        ("peak memory", "peak_memory_mb", "MB", 0.2),
        ("API requests", "request_count", "", None),
    ]:
        context.report_metric(
            label,
            crawlmon_metrics[metric_name],
            unit,
            baseline=("firecrawl-py", baseline_metrics[metric_name]),
            maximum=max_ratio,
        )
