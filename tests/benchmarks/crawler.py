"""The built-in crawler: throughput beside its peers, Markdown fidelity, and memory on a large site.

Usage: python -m tests.benchmarks.crawler SITE_DIRECTORY --peer-python PYTHON
"""

import mimetypes
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import psutil

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line
from tests.benchmarks.crawler_fidelity import compare_page
from tests.benchmarks.harness import (
    list_process_tree,
    read_process_usage,
    run_child,
    run_crawlmon,
    start_benchmark_run,
)
from tests.support.web_site import SiteResponse, WebSite, build_page

_PAGE_LIMIT = 1_000_000
# The module in peers/, the label, and the minimum ratio of crawlmon's throughput to the peer's.
_PEERS = (
    ("scrapy", "Scrapy with html-to-markdown", 2),
    ("crawlee", "Crawlee with turbohtml", None),
)
_CRAWL4AI_PEERS = (("crawl4ai", "Crawl4AI's HTTP strategy", 10),)


def get_file_path(site_directory, url):
    path = site_directory / unquote(urlsplit(url).path).lstrip("/")
    return path / "index.html" if path.is_dir() else path


def serve_file(site_directory, handler):
    path = get_file_path(site_directory, handler.path)
    if path.is_file():
        SiteResponse(path.read_bytes(), content_type=mimetypes.guess_file_type(path)[0] or "")(handler)
    else:
        SiteResponse("Not found", status=404)(handler)


def get_page_count(data_directory):
    with Store(data_directory) as store:
        (crawl,) = store.crawls.list_all()
    assert crawl.reconciled
    return crawl.page_count


def measure_crawlmon(context, url, data_directories):
    data_directory = DataDirectory(Path(tempfile.mkdtemp(dir=context.temporary_directory)))
    data_directories.append(data_directory)
    metrics = run_crawlmon(data_directory, "start", "builtin", url, "--limit", _PAGE_LIMIT, "--wait")
    return metrics | {"page_count": get_page_count(data_directory)}


def measure_peer(context, python, name, url):
    script_path = Path(__file__).parent / "peers" / f"{name}_crawler.py"
    output_path = context.temporary_directory / f"{name}.jsonl"
    metrics = run_child(python, script_path, url, _PAGE_LIMIT, output_path)
    return metrics | {"page_count": output_path.read_bytes().count(b"\n")}


def report_throughput(context, url, peer_python, peers):
    """Return the data directory of crawlmon's last crawl."""
    data_directories = []
    own_metrics, *all_peer_metrics = context.run_rounds(
        partial(measure_crawlmon, context, url, data_directories),
        *(partial(measure_peer, context, peer_python, name, url) for name, _, _ in peers),
    )
    for (_, label, min_ratio), metrics in zip(peers, all_peer_metrics, strict=True):
        if abs(metrics["page_count"] / own_metrics["page_count"] - 1) > 0.01:
            raise click.ClickException(
                f"{label} crawled a different set of pages, so the rates are not comparable."
            )
        context.report_metric(
            f"Throughput ({own_metrics['page_count']:,.0f} and {metrics['page_count']:,.0f} pages)",
            own_metrics["page_count"] / own_metrics["cpu_seconds"],
            "pages/CPU-s",
            baseline=(label, metrics["page_count"] / metrics["cpu_seconds"]),
            minimum=min_ratio,
        )
    return data_directories[-1]


def report_fidelity(context, data_directory, site_directory):
    expected_totals, preserved_totals = Counter(), Counter()
    with Store(data_directory) as store:
        (crawl,) = store.crawls.list_all()
        for page in store.pages.iter_pages(crawl.id, crawl.page_count):
            path = get_file_path(site_directory, page.final_url)
            if page.status_code == 200 and path.suffix == ".html":
                markdown = store.pages.read_document(page).markdown
                expected_counts, preserved_counts = compare_page(path.read_bytes(), markdown, page.final_url)
                expected_totals += expected_counts
                preserved_totals += preserved_counts
    for name, total in expected_totals.items():
        context.report_metric(
            f"Preserved of {total:,} {name}", 100 * preserved_totals[name] / total, "%", minimum=99
        )


def report_memory(context):
    """Crawl a simulated site whose pages have 5 KB of text and 20 links each."""
    page_count = context.select_size(100_000, 2000)

    def serve_page(handler):
        handler.server.requests.clear()
        index = int(handler.path.strip("/").removeprefix("articles/") or 0)
        links = (f"/articles/{(index * 20 + offset) % page_count or 1}" for offset in range(1, 21))
        build_page(*links, text=f"Simulated article {index}. " * 200)(handler)

    data_directory = DataDirectory(context.temporary_directory / "large")
    peak_memory_by_pid = {}
    with WebSite() as site:
        site.routes = dict.fromkeys(["/robots.txt", "/sitemap.xml"], site.default_route)
        site.default_route = serve_page
        command = build_command_line("start", "builtin", site.url, "--limit", str(_PAGE_LIMIT), "--wait")
        environment = os.environ | {"CRAWLMON_HOME": str(data_directory.path)}
        process = subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        while process.poll() is None:
            # A process can exit while it is being sampled.
            with suppress(OSError, TypeError, psutil.NoSuchProcess):
                for pid in list_process_tree(process.pid):
                    peak_memory_by_pid[pid] = read_process_usage(pid)["peak_memory_mb"]
            time.sleep(0.1)
    label = f"Sum of {len(peak_memory_by_pid)} processes' peak RSS, {get_page_count(data_directory):,} pages"
    context.report_metric(label, sum(peak_memory_by_pid.values()), "MB", maximum=400)


@click.command()
@click.argument("site_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--peer-python",
    required=True,
    help="The interpreter of an environment with scrapy, html-to-markdown, crawl4ai, crawlee and turbohtml.",
)
@click.option(
    "--crawl4ai-path", default="", help="The subdirectory on which to compare with Crawl4AI, such as python/."
)
@click.option("--quick", is_flag=True, help="One round, and a small site for the memory measurement.")
def main(site_directory, peer_python, crawl4ai_path, quick):
    """Serve SITE_DIRECTORY on loopback and crawl it from its index.html."""
    with start_benchmark_run(quick) as context, WebSite() as site:
        site.default_route = partial(serve_file, site_directory)
        data_directory = report_throughput(context, f"{site.url}/", peer_python, _PEERS)
        report_throughput(context, f"{site.url}/{crawl4ai_path}", peer_python, _CRAWL4AI_PEERS)
        report_fidelity(context, data_directory, site_directory)
        report_memory(context)


if __name__ == "__main__":
    main()
