"""`crawlmon crawls` on a store with one imported crawl, with a warm file cache."""

import sys
from functools import partial

from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.corpus import list_weekly_crawl_paths
from tests.benchmarks.harness import run_child, run_crawlmon


def run_benchmark(context):
    candidates = {}
    for name, env in context.get_version_envs().items():
        data_directory = DataDirectory(context.temporary_directory / name)
        run_crawlmon(data_directory, "import", list_weekly_crawl_paths()[0], env=env)
        candidates[name] = partial(run_crawlmon, data_directory, "crawls", env=env)
    candidates["libraries"] = partial(run_child, sys.executable, "-c", "import apsw, click, msgspec")
    all_metrics = context.run_rounds(*candidates.values(), round_count=21)
    durations = {
        name: metrics["seconds"] * 1000 for name, metrics in zip(candidates, all_metrics, strict=True)
    }
    baseline = ("release", durations["release"]) if "release" in durations else None
    context.report_metric("crawls", durations["crawlmon"], "ms", baseline=baseline, maximum=baseline and 0.5)
    context.report_metric("only importing apsw, click and msgspec", durations["libraries"], "ms")
