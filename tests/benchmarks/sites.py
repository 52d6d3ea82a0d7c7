"""Sites: the CPU time of a run with 2% changed pages beside the first run, and of 200 idle sites.

Usage: python -m tests.benchmarks.sites HTML_DIRECTORY
"""

import os
import random
import subprocess
import tempfile
import time
import zlib
from functools import partial
from pathlib import Path
from urllib.parse import quote

import click
import psutil

from crawlmon.model import CrawlRequest, Settings
from crawlmon.model.site import SiteSettings
from crawlmon.services.context import create_context
from crawlmon.services.sites import add_site
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line
from tests.benchmarks.harness import run_crawlmon, start_benchmark_run
from tests.support.web_site import SiteResponse, WebSite, build_page

CHANGED_FRACTION = 0.02
_IDLE_SITE_COUNT = 200
_WARM_UP_SECONDS = 8


def read_pages(html_directory, max_page_count=3400):
    """Return the bodies of the HTML files that have a title, by URL path."""
    paths = [path for path in sorted(html_directory.rglob("*.html")) if path.is_file()]
    bodies = {f"/{quote(path.relative_to(html_directory).as_posix())}": path.read_bytes() for path in paths}
    return dict([(path, body) for path, body in bodies.items() if b"<title>" in body][:max_page_count])


def publish_pages(server, bodies, *, has_validators):
    server.routes = {
        path: SiteResponse(body, headers={"ETag": f'"{zlib.crc32(body)}"'} if has_validators else {})
        for path, body in bodies.items()
    }
    server.routes["/"] = build_page(*bodies, text="Index")


def measure_run(data_directory):
    """Return the CPU seconds of a run and its delta, child processes included, and the delta's row count."""
    output_path = data_directory.path.with_name("delta.jsonl")
    export_arguments = (
        "--output",
        output_path,
        "--checkpoint",
        output_path.with_name("checkpoint"),
        "--force",
    )
    cpu_seconds = run_crawlmon(data_directory, "site", "run", "docs", "--wait")["cpu_seconds"]
    cpu_seconds += run_crawlmon(data_directory, "site", "export", "docs", *export_arguments)["cpu_seconds"]
    return cpu_seconds, output_path.read_bytes().count(b"\n")


def measure_two_runs(context, bodies, *, has_validators):
    data_directory = DataDirectory(Path(tempfile.mkdtemp(dir=context.temporary_directory)) / "home")
    with WebSite() as server:
        publish_pages(server, bodies, has_validators=has_validators)
        run_crawlmon(
            data_directory, "site", "add", "docs", server.url, "--limit", 10**5, "--option", "max_depth=1"
        )
        first_seconds, page_count = measure_run(data_directory)
        with Store(data_directory) as store:
            urls = [entry.url for entry in store.snapshots.list_entries(store.sites.get_by_name("docs").id)]
        paths = sorted(bodies.keys() & {url.removeprefix(server.url) for url in urls})
        edited_bodies = {
            path: bodies[path].replace(b"<title>", b"<title>Revised: ", 1)
            for path in random.Random(0).sample(paths, round(len(bodies) * CHANGED_FRACTION))
        }
        publish_pages(server, bodies | edited_bodies, has_validators=has_validators)
        second_seconds, changed_count = measure_run(data_directory)
    if changed_count != len(edited_bodies):
        raise click.ClickException(f"The delta has {changed_count} pages, expected {len(edited_bodies)}.")
    return {"first": first_seconds, "second": second_seconds, "pages": page_count, "changed": changed_count}


def measure_idle_percent(context, site_count, arguments):
    """Return the CPU usage of the command and its child processes, in percent of a core."""
    data_directory = DataDirectory(Path(tempfile.mkdtemp(dir=context.temporary_directory)))
    with WebSite() as server, Store(data_directory) as store:
        store.key_values.update(Settings, port=0)
        for index in range(site_count):
            request = CrawlRequest(urls=(server.url,))
            settings = SiteSettings(
                name=f"site{index}", source="builtin", request=request, schedule="0 0 29 2 *"
            )
            add_site(create_context(store), settings)
        environment = os.environ | {"CRAWLMON_HOME": str(data_directory.path), "QT_QPA_PLATFORM": "offscreen"}
        with psutil.Popen(
            build_command_line(*arguments),
            env=environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                time.sleep(_WARM_UP_SECONDS)
                processes = [process, *process.children(recursive=True)]
                initial_seconds = sum(sum(each.cpu_times()[:4]) for each in processes)
                time.sleep(duration := context.select_size(30, 2))
                return (
                    100 * (sum(sum(each.cpu_times()[:4]) for each in processes) - initial_seconds) / duration
                )
            finally:
                process.terminate()


def report_runs(context, html_directory):
    bodies = read_pages(html_directory, context.select_size(3400, 100))
    for label, has_validators in (("with ETags", True), ("without validators", False)):
        (metrics,) = context.run_rounds(
            partial(measure_two_runs, context, bodies, has_validators=has_validators)
        )
        context.report_metric(
            f"{metrics['changed']:.0f} of {metrics['pages']:,.0f} pages changed, {label}",
            metrics["second"],
            "CPU-s",
            baseline=("first run", metrics["first"]),
            maximum=0.5,
        )


def report_idle_usage(context):
    for label, arguments in (("serve", ("serve",)), ("the window", ())):
        percent = measure_idle_percent(context, _IDLE_SITE_COUNT, arguments)
        context.report_metric(f"{_IDLE_SITE_COUNT} idle sites, {label}", percent, "% CPU", maximum=1)


@click.command()
@click.argument("html_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--quick", is_flag=True, help="Smoke test: small inputs and one round.")
def main(html_directory, quick):
    """HTML_DIRECTORY has the pages of the site, such as the HTML manuals in /usr/share/doc."""
    with start_benchmark_run(quick) as context:
        report_runs(context, html_directory)
        report_idle_usage(context)


if __name__ == "__main__":
    main()
