"""Sites, health, search, exports and audits through the CLI, the API and the window: 50 and 100,000 pages.

The steps run in order on a copy of `site_store`, each in a new process. A step that is not marked `scales`
reads only one page or the 2% that changed, so its cost should be close to that for 50 pages.
"""

import shlex
import shutil
import sys
from typing import NamedTuple

import click

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line
from tests.benchmarks.harness import BenchmarkContext, Metrics, run_child
from tests.benchmarks.site_store import CHANGED_PAGE_INDEX, NEW_JOB_ID, get_site_store
from tests.benchmarks.window import run_window
from tests.support.web_site import WebSite

_SMALL_PAGE_COUNT = 50
_MAX_STALL_MS = 50


class Step(NamedTuple):
    label: str
    command: str  # Arguments of crawlmon, or Python code if it starts with "from". See `_build_arguments`.
    scales: bool = False


_API = "from crawlmon import Client; client = Client(); "
_APPLY_RUN = (
    "from crawlmon.services.site_snapshot import Store, record_run;"
    "from crawlmon.system.data_directory import DataDirectory;"
    "store = Store(DataDirectory.from_environment());"
    "assert record_run(store, 1, store.crawls.resolve_reference('run-2').id).changed_count"
)
_CALL_MCP_TOOL = "from tests.benchmarks.mcp_client import call_tool; call_tool"
_EXPORT_PAGES = "site export docs --force --output {output}/pages.jsonl --checkpoint {output}/pages"
# The slowest exports are limited to one manual, which has 40% of the 100,000 pages.
_EXPORT_CHUNKS = (
    "site export docs --force --format chunks --prefix /{manual} --output {output}/chunks.jsonl "
    "--checkpoint {output}/chunks"
)
STEPS = [
    Step("start-up: settings", "settings"),
    Step("site export, first", _EXPORT_PAGES, scales=True),
    Step("chunks of one manual, first", _EXPORT_CHUNKS, scales=True),
    Step("health of a new run: crawls", "crawls", scales=True),
    Step("suspects", "suspects run-2"),
    Step("apply the run", _APPLY_RUN, scales=True),
    Step("site list", "site list"),
    Step("site export, delta", _EXPORT_PAGES),
    Step("chunks of one manual, delta", _EXPORT_CHUNKS),
    Step("search --site, after the run", "search --site docs simulated edit"),
    Step("search, indexing the run", "search simulated edit", scales=True),
    Step("search", "search simulated edit"),
    Step("history --diff", "history {url} --diff 1 2"),
    Step("compare", "compare run-1 run-2", scales=True),
    Step("--clean, one manual", "export run-2 --clean --prefix /{manual} --output {output}/c.jsonl", True),
    Step("audit of both runs, first", "audit run-2", scales=True),
    Step("audit, second", "audit run-2"),
    Step("audit workbook", "audit run-2 --output {output}/audit.xlsx", scales=True),
    Step("URL search", "search {url}"),
    Step("URL search --site, first", "search --site docs {url}", scales=True),
    Step(
        "vector sync estimate",
        "site action add docs qdrant --path {output}/qdrant --collection docs --embedding-url {server_url} "
        "--model simulated --dry-run",
    ),
    Step("API: list_sites", _API + "client.list_sites()"),
    Step("API: get_page", _API + "client.get_page({url!r}, site='docs')"),
    Step("API: get_page_diff", _API + "client.get_page_diff({url!r}, site='docs')"),
    Step("API: first of iter_pages", _API + "next(client.iter_pages(site='docs'))"),
    Step("API: all of iter_pages", _API + "for _ in client.iter_pages(site='docs'): pass", scales=True),
    Step("MCP: start and read_page", _CALL_MCP_TOOL + "('read_page', url={url!r}, site='docs')"),
    Step("backup", "backup {output}/backup.db", scales=True),
]
_LAST_STEP = Step("delete a run", "delete run-1 --yes", scales=True)


def run_benchmark(context: BenchmarkContext) -> None:
    page_counts = (_SMALL_PAGE_COUNT, context.select_size(100_000, 2000))
    data_directories = [
        DataDirectory(
            shutil.copytree(get_site_store(context, count).path, context.temporary_directory / str(count))
        )
        for count in page_counts
    ]
    with WebSite() as server:  # The estimate sends no request, but requires an embedding URL.
        _print_row("pages", [f"{count:,}" for count in page_counts])
        for step in STEPS:
            _report_step(step, data_directories, server.url)
        _report_window(context, data_directories)
        _report_step(_LAST_STEP, data_directories, server.url)


def _report_step(step: Step, data_directories: list[DataDirectory], server_url: str) -> None:
    usages = [
        run_child(*_build_arguments(step, directory, server_url), env={"CRAWLMON_HOME": str(directory.path)})
        for directory in data_directories
    ]
    _print_row(
        step.label + " (scales)" * step.scales,
        [f"{usage['cpu_seconds']:.2f} CPU-s {usage['peak_memory_mb']:4.0f} MB" for usage in usages],
    )


def _build_arguments(step: Step, data_directory: DataDirectory, server_url: str) -> list[str]:
    """Fill in `url`, a changed page, `manual`, the first segment of its path, `output` and `server_url`."""
    with Store(data_directory) as store:
        crawl_id = store.crawls.resolve_reference(NEW_JOB_ID).id
        (page,) = store.pages.list_range(crawl_id, CHANGED_PAGE_INDEX, CHANGED_PAGE_INDEX + 1)
    values = {"url": page.url, "manual": page.url.split("/")[3], "server_url": server_url}
    values["output"] = data_directory.path.with_suffix(".output")
    values["output"].mkdir(exist_ok=True)
    if step.command.startswith("from"):
        return [sys.executable, "-c", step.command.replace("; ", "\n").format(**values)]
    return build_command_line(*(argument.format(**values) for argument in shlex.split(step.command)))


def _report_window(context: BenchmarkContext, data_directories: list[DataDirectory]) -> None:
    """CPU time includes worker threads and processes. A stall is in elapsed time, then in CPU time."""
    results: list[dict[str, Metrics]] = [{} for _ in data_directories]
    for data_directory, result in zip(data_directories, results, strict=True):
        for command in ("measure_crawl_views", "measure_site_views"):
            with run_window(data_directory, probe_module="tests.benchmarks.features_probe") as window:
                result |= window.run_command(command)
    for label in results[0]:
        _print_row(
            f"window: {label}",
            [
                "{cpu_seconds:.2f} CPU-s {stall:3.0f}/{stall_cpu:.0f} ms".format(**each[label])
                for each in results
            ],
        )
    for name, label in (("stall", "longest stall"), ("stall_cpu", "maximum CPU time in one stall")):
        maximum = max(metrics[name] for result in results for metrics in result.values())
        context.report_metric(f"window: {label}", maximum, "ms", maximum=_MAX_STALL_MS)


def _print_row(label: str, cells: list[str]) -> None:
    click.echo(f"  {label:<44}" + "".join(f"{cell:>25}" for cell in cells))
