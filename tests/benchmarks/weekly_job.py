"""The weekly job: from re-crawling a site with 2% changed pages to its chunk delta, beside two pipelines.

Usage: python -m tests.benchmarks.weekly_job HTML_DIRECTORY --peer-python PYTHON

A peer's time is its crawler's process plus LangChain's split and `index()` calls. LangChain's imports are not
counted, and its record manager is in memory. Both favor the peer. The peers make no conditional requests.
"""

import json
import random
import shutil
import subprocess
from functools import partial
from pathlib import Path

import click

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.harness import (
    run_child,
    run_crawlmon,
    start_benchmark_run,
)
from tests.benchmarks.sites import CHANGED_FRACTION, publish_pages, read_pages
from tests.support.web_site import WebSite

_PEER_DIRECTORY = Path(__file__).with_name("peers")
_PAGE_LIMIT = 100_000
_EDIT = "A simulated edit"
# By module in peers/: the label, and the minimum ratio of the peer's time to crawlmon's.
_PEERS = {"scrapy": ("Scrapy", 3), "crawl4ai": ("Crawl4AI", 10)}


def edit_pages(bodies):
    """Insert a paragraph in the middle of `CHANGED_FRACTION` of the pages."""
    paths = [path for path, body in bodies.items() if b"<p>" in body[len(body) // 2 :]]
    edited_bodies = {}
    for path in random.Random(0).sample(paths, round(len(bodies) * CHANGED_FRACTION)):
        offset = bodies[path].index(b"<p>", len(bodies[path]) // 2)
        paragraph = f"<p>{_EDIT} {len(edited_bodies)}</p>".encode()
        edited_bodies[path] = bodies[path][:offset] + paragraph + bodies[path][offset:]
    return edited_bodies


def run_weekly_job(directory):
    data_directory = DataDirectory(directory / "home")
    output_path = directory / "chunks.jsonl"
    arguments = ("--format", "chunks", "--output", output_path, "--checkpoint", directory / "checkpoint")
    run_metrics = run_crawlmon(data_directory, "site", "run", "docs", "--wait")
    export_metrics = run_crawlmon(data_directory, "site", "export", "docs", *arguments, "--force")
    chunks = output_path.read_text().splitlines()
    return {name: run_metrics[name] + export_metrics[name] for name in ("seconds", "cpu_seconds")} | {
        "chunk_count": len(chunks),
        "edit_count": sum(_EDIT in chunk for chunk in chunks),
    }


def measure_crawlmon(server, directory, bodies, has_validators):
    """Restore the state after the first week, and run the job."""
    shutil.rmtree(directory)
    shutil.copytree(directory.with_suffix(".week1"), directory)
    publish_pages(server, bodies, has_validators=has_validators)
    metrics = run_weekly_job(directory)
    with Store(DataDirectory(directory / "home")) as store:
        return metrics | {"page_count": store.sites.get_by_name("docs").page_count}


def measure_peer(context, python, name, server, bodies):
    publish_pages(server, bodies, has_validators=False)
    url = f"{server.url}/"
    with context.create_round_directory() as directory:
        pages_path, old_path, new_path = (directory / name for name in ("pages.jsonl", "old", "new"))
        metrics = run_child(python, _PEER_DIRECTORY / f"{name}_crawler.py", url, _PAGE_LIMIT, pages_path)
        pages = [json.loads(line) for line in pages_path.read_bytes().splitlines()]
        documents = [{"markdown": page["markdown"], "metadata": {"sourceURL": page["url"]}} for page in pages]
        new_path.write_text(text := json.dumps({"data": documents}))
        old_path.write_text(text.replace(_EDIT, ""))
        command = (python, _PEER_DIRECTORY / "langchain_index.py", old_path, new_path, directory / "texts")
        index_metrics = json.loads(subprocess.check_output(command))
    return {name: metrics[name] + index_metrics["cpu_seconds"] for name in ("seconds", "cpu_seconds")} | {
        "chunk_count": index_metrics["chunk_count"],
        "edit_count": text.count(_EDIT),
        "page_count": len(pages),
    }


def report_weekly_job(context, server, bodies, peer_python, peer_names):
    edited_bodies = edit_pages(bodies)
    candidates = {}
    for label, has_validators in (("with ETags", True), ("without validators", False)):
        directory = context.temporary_directory / label
        publish_pages(server, bodies, has_validators=has_validators)
        run_crawlmon(
            DataDirectory(directory / "home"), "site", "add", "docs", server.url, "--limit", _PAGE_LIMIT
        )
        run_weekly_job(directory)
        shutil.copytree(directory, directory.with_suffix(".week1"))
        candidates[label] = partial(
            measure_crawlmon, server, directory, bodies | edited_bodies, has_validators
        )
    for name in peer_names:
        candidates[name] = partial(measure_peer, context, peer_python, name, server, bodies | edited_bodies)
    results = dict(zip(candidates, context.run_rounds(*candidates.values()), strict=True))
    click.echo(f"{len(edited_bodies)} of {len(bodies):,} pages changed")
    for label, metrics in results.items():
        click.echo(
            f"  {label}: {metrics['page_count']:,.0f} pages, {metrics['edit_count']:.0f} edits found, "
            f"{metrics['chunk_count']:.0f} chunks to embed"
        )
        if label not in _PEERS and metrics["edit_count"] != len(edited_bodies):
            raise click.ClickException(
                f"The delta does not have each of the {len(edited_bodies)} edits once."
            )
        if abs(metrics["page_count"] / len(bodies) - 1) > 0.01:
            raise click.ClickException(f"The page count differs from the site's {len(bodies):,} by over 1%.")
    for name in peer_names:
        peer_label, min_ratio = _PEERS[name]
        for label in ("with ETags", "without validators"):
            for key, unit in (("seconds", "s"), ("cpu_seconds", "CPU-s")):
                context.report_metric(
                    f"{peer_label} + LangChain",
                    results[name][key],
                    unit,
                    baseline=(f"crawlmon {label}", results[label][key]),
                    minimum=min_ratio,
                )


@click.command()
@click.argument("html_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--peer-python",
    required=True,
    help="The interpreter of an environment with scrapy, html-to-markdown, crawl4ai and "
    "langchain-text-splitters.",
)
@click.option("--peer", "peer_names", multiple=True, type=click.Choice(list(_PEERS)), default=list(_PEERS))
@click.option("--quick", is_flag=True, help="One round.")
def main(html_directory, peer_python, peer_names, quick):
    """HTML_DIRECTORY has the pages of the site, such as the HTML manuals in /usr/share/doc."""
    with start_benchmark_run(quick) as context, WebSite() as server:
        report_weekly_job(context, server, read_pages(html_directory), peer_python, peer_names)


if __name__ == "__main__":
    main()
