"""Every export format, import and compare, each as a command on 16 KB pages."""

import shutil
from functools import partial

from crawlmon.export import EXPORTERS
from crawlmon.simulator import SimulatedPage
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import corpus, stores
from tests.benchmarks.harness import run_crawlmon


def run_benchmark(context):
    page_count = context.select_size(3000, 300)
    data_directory = stores.get_cached_store(
        context, f"formats-{page_count}", partial(_populate_store, page_count)
    )
    with Store(data_directory) as store:
        compact_store(store)
    raw_export_path = context.temporary_directory / "raw.jsonl"
    output_directory = context.temporary_directory / "output"
    run_crawlmon(data_directory, "export", "new", "--format", "raw", "--output", raw_export_path)

    def measure_command(data_directory, *arguments):
        output_directory.mkdir()
        metrics = run_crawlmon(data_directory, *arguments)
        shutil.rmtree(output_directory)
        return metrics

    def build_export_command(name, *options, job_id="new", output="pages"):
        return partial(
            measure_command,
            data_directory,
            "export",
            job_id,
            "-f",
            name,
            "-o",
            output_directory / output,
            *options,
        )

    commands = {name: build_export_command(name) for name in EXPORTERS if name != "failures"} | {
        "html": build_export_command("html", job_id="html"),
        "markdown, zipped": build_export_command("markdown", output="pages.zip"),
        "jsonl, without thin pages and duplicates": build_export_command(
            "jsonl", "--no-thin", "--no-duplicates"
        ),
        "jsonl, only the changed 10%": build_export_command("jsonl", "--since", "old"),
        "compare": partial(measure_command, data_directory, "compare", "old", "new", "--json"),
        "import": partial(measure_command, DataDirectory(output_directory), "import", raw_export_path),
    }
    for name, metrics in zip(commands, context.run_rounds(*commands.values()), strict=True):
        label = f"{name} (peak {metrics['peak_memory_mb']:.0f} MB)"
        context.report_metric(label, page_count / metrics["seconds"], "pages/s")


def _populate_store(page_count, store):
    stores.add_generated_crawl(store, "old", page_count)
    stores.add_generated_crawl(store, "new", page_count, revision=1)
    html_pages = (
        SimulatedPage(page.url, page.title, extra_fields={"html": f"<pre>{page.markdown}</pre>"})
        for page in corpus.generate_pages(page_count)
    )
    stores.add_pages(store, "html", html_pages)
