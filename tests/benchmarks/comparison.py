"""CPU time of comparisons and incremental exports: python -m tests.benchmarks.comparison

Compares the first two weekly crawls of the corpus.
"""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from crawlmon.analysis import compare_crawls
from crawlmon.importers import import_file
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import corpus
from tests.support.exports import export_to_path


@click.command()
def run_benchmark():
    with TemporaryDirectory() as directory, Store(DataDirectory(Path(directory, "data"))) as store:
        for path in corpus.list_weekly_crawl_paths()[:2]:
            import_file(store, path)
        new_crawl, old_crawl = store.crawls.list_all()
        workloads = {
            "first_comparison": lambda: compare_crawls(store, old_crawl, new_crawl),
            "comparison": lambda: compare_crawls(store, old_crawl, new_crawl),
            "unchanged_comparison": lambda: compare_crawls(store, old_crawl, old_crawl),
            "incremental_export": lambda: export_to_path(
                store, new_crawl, Path(directory, "changes.jsonl"), baseline_crawl_id=old_crawl.id
            ),
            "full_export": lambda: export_to_path(store, new_crawl, Path(directory, "pages.jsonl")),
        }
        cpu_seconds = {}
        for name, run_workload in workloads.items():
            started_at = time.process_time()
            run_workload()
            cpu_seconds[name] = round(time.process_time() - started_at, 3)
        summary = compare_crawls(store, old_crawl, new_crawl).summary
    click.echo(json.dumps({"pages": new_crawl.page_count, "summary": summary, "cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    run_benchmark()
