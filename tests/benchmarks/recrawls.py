"""Disk usage and CPU time of the five weekly crawls of the corpus."""

import json
import shutil
import uuid
from functools import partial
from random import Random

from crawlmon.importers import import_file
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import corpus
from tests.benchmarks.harness import measure_time, run_crawlmon


def run_benchmark(context):
    paths = corpus.list_weekly_crawl_paths()
    _measure_weekly_crawls(context, paths)
    _measure_unchanged_recrawl(context, paths[0])
    if context.release_env:
        _compare_with_release(context, paths[0])


def _compare_with_release(context, path):
    commands = []
    for name, env in context.get_version_envs().items():
        commands.append(partial(run_crawlmon, DataDirectory(context.temporary_directory / name), env=env))
        commands[-1]("import", path)
    (job_id,) = _list_job_ids(DataDirectory(context.temporary_directory / "crawlmon"))
    output_path = context.temporary_directory / "pages.jsonl"
    for arguments in (("crawls",), ("export", job_id, "--output", output_path, "--force")):
        metrics, release_metrics = context.run_rounds(
            *(partial(command, *arguments) for command in commands), round_count=5
        )
        context.report_metric(
            f"`crawlmon {arguments[0]}`, CPU",
            metrics["cpu_seconds"],
            "s",
            baseline=("release", release_metrics["cpu_seconds"]),
        )


def _measure_weekly_crawls(context, paths):
    data_directory = DataDirectory(context.temporary_directory / "weekly")
    report_size = partial(context.report_metric, unit="MB")
    run_crawlmon(data_directory, "import", paths[0])
    delivered = ("delivered", paths[0].stat().st_size / 1e6)
    first_mb = _measure_disk_mb(data_directory)
    report_size("One crawl when `import` returns", first_mb, baseline=delivered, maximum=0.45)
    report_size("  of which store.db", data_directory.store_path.stat().st_size / 1e6, baseline=delivered)
    for path in paths[1:]:
        run_crawlmon(data_directory, "import", path)
    report_size(
        "Five weekly crawls", _measure_disk_mb(data_directory), baseline=("one", first_mb), maximum=1.4
    )
    job_ids = _list_job_ids(data_directory)
    first, last = context.run_rounds(
        *(partial(_export_jsonl, context, data_directory, job_id) for job_id in (job_ids[0], job_ids[-1]))
    )
    context.report_metric(
        "JSON Lines export of week 5, CPU",
        last["cpu_seconds"],
        "s",
        baseline=("week 1", first["cpu_seconds"]),
    )
    deletion = run_crawlmon(data_directory, "delete", job_ids[0], "--yes")
    context.report_metric("Deletion of week 1, CPU", deletion["cpu_seconds"], "s")


def _measure_unchanged_recrawl(context, path):
    result = json.loads(path.read_bytes())
    for document in result["data"]:
        document["metadata"]["scrapeId"] = str(uuid.uuid4())
    recrawl_path = context.temporary_directory / "unchanged.json"
    recrawl_path.write_text(_encode_json(result), encoding="utf-8")
    data_directory = DataDirectory(context.temporary_directory / "unchanged")

    def store_and_index(crawl_path):
        with Store(data_directory) as store:
            return measure_time(lambda: (import_file(store, crawl_path), compact_store(store)))

    def import_first_crawl(run_import):
        shutil.rmtree(data_directory.path, ignore_errors=True)
        return run_import(path)

    for label, run_import, maximum in (
        ("Parsing, storing and indexing a re-crawl, CPU", store_and_index, 0.5),
        # The command also starts Python and checks the pages' health.
        ("`crawlmon import` of a re-crawl, CPU", partial(run_crawlmon, data_directory, "import"), None),
    ):
        first, second = context.run_rounds(
            partial(import_first_crawl, run_import), partial(run_import, recrawl_path)
        )
        context.report_metric(
            label,
            second["cpu_seconds"],
            "s",
            baseline=("first crawl", first["cpu_seconds"]),
            maximum=maximum,
        )

    # The worst case for reads: consecutive pages have their texts in different packs.
    Random(0).shuffle(result["data"])
    result["data"][0]["metadata"]["scrapeId"] = str(uuid.uuid4())
    recrawl_path.write_text(_encode_json(result), encoding="utf-8")
    run_crawlmon(data_directory, "import", recrawl_path)
    ordered, shuffled = context.run_rounds(
        *(
            partial(_export_jsonl, context, data_directory, job_id)
            for job_id in _list_job_ids(data_directory)[1:]
        )
    )
    context.report_metric(
        "JSON Lines export of a shuffled re-crawl, CPU",
        shuffled["cpu_seconds"],
        "s",
        baseline=("same order", ordered["cpu_seconds"]),
    )


def _export_jsonl(context, data_directory, job_id):
    output_path = context.temporary_directory / "pages.jsonl"
    return run_crawlmon(data_directory, "export", job_id, "--output", output_path, "--force")


def _list_job_ids(data_directory):
    with Store(data_directory) as store:
        return [crawl.job_id for crawl in reversed(store.crawls.list_all())]


def _measure_disk_mb(data_directory):
    return sum(path.stat().st_size for path in data_directory.path.rglob("*")) / 1e6


def _encode_json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
