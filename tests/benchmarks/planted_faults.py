"""The site audit on a real manual with planted faults, and its broken links beside LinkChecker's.

Usage: python -m tests.benchmarks.planted_faults MANUAL_DIRECTORY [--quick]
"""

import csv
import json
import os
import shutil
import tempfile
from functools import partial
from pathlib import Path
from re import escape
from urllib.parse import urldefrag, urljoin

import click

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.harness import run_child, run_crawlmon, start_benchmark_run
from tests.support.planted_audit import (
    PAGE_LIMIT,
    audit_as_firecrawl,
    crawl_and_audit,
    list_issue_pairs,
    list_link_pairs,
)
from tests.support.planted_site import PlantedSite
from tests.support.web_site import WebSite

# crawlmon limits no rate on loopback, so neither does LinkChecker. It would not parse a page of over 1 MB.
_LINKCHECKER_CONFIG = """
[checking]
threads={thread_count}
maxrequestspersecond=1000000
maxfilesizeparse=20000000
maxfilesizedownload=20000000
[filtering]
checkextern=0
internlinks=^{origin_pattern}/
[output]
status=0
warnings=0
[csv]
parts=urlname,parentname,result,valid
{plugin_section}
"""
_MAX_LISTED_DIFFERENCES = 8


def report_differences(context, label, found, expected, *, allows_misses=False):
    context.report_metric(
        f"{label}: missed of {len(expected):,}",
        len(expected - found),
        "",
        maximum=None if allows_misses else 0,
    )
    context.report_metric(f"{label}: invented", len(found - expected), "", maximum=0)
    print_examples("missed", expected - found)
    print_examples("invented", found - expected)


def print_examples(label, items):
    for item in sorted(items)[:_MAX_LISTED_DIFFERENCES]:
        click.echo(f"    {label}: {item}")


def report_links(context, site, findings):
    for issue, expected_pairs in zip(("broken_link", "broken_anchor"), site.list_broken_links(), strict=True):
        report_differences(
            context, f"{issue} by referrer", list_link_pairs(findings, issue, site.origin), expected_pairs
        )


def measure_crawlmon(context, site, broken_urls):
    with context.create_round_directory() as directory:
        data_directory, report_path = DataDirectory(directory / "data"), directory / "audit.json"
        crawl_metrics = run_crawlmon(
            data_directory, "start", "builtin", site.url, "--limit", PAGE_LIMIT, "--wait"
        )
        with Store(data_directory) as store:
            (crawl,) = store.crawls.list_all()
        audit_metrics = run_crawlmon(
            data_directory, "audit", crawl.job_id, "--check-links", "--no-external", "--output", report_path
        )
        broken_urls |= {
            url
            for issue, url in list_issue_pairs(json.loads(report_path.read_text()))
            if issue == "broken_link"
        }
    return {name: crawl_metrics[name] + audit_metrics[name] for name in ("seconds", "cpu_seconds")}


def measure_linkchecker(site, thread_count, checks_anchors, broken_urls):
    # LinkChecker drops root privileges, so it needs a directory that any user can write to.
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        config_path, report_path = Path(directory, "linkcheckerrc"), Path(directory, "report.csv")
        config_path.write_text(
            _LINKCHECKER_CONFIG.format(
                thread_count=thread_count,
                origin_pattern=escape(site.origin),
                plugin_section="[AnchorCheck]" if checks_anchors else "",
            )
        )
        # It exits with 1 if it finds a broken link.
        script = 'linkchecker --config "$1" --output csv "$2" > "$3"; [ $? -le 1 ]'
        metrics = run_child(
            "sh", "-c", script, "sh", config_path, site.url, report_path, env={"HOME": directory}
        )
        lines = (line for line in report_path.read_text().splitlines() if not line.startswith("#"))
        broken_urls |= {
            urldefrag(urljoin(row["parentname"], row["urlname"])).url  # "url" is the target of a redirect.
            for row in csv.DictReader(lines, delimiter=";")
            if row["valid"] == "False"
        }
    return metrics


def report_comparison(context, site, thread_count, checks_anchors):
    own_urls, peer_urls = set(), set()
    own_metrics, peer_metrics = context.run_rounds(
        partial(measure_crawlmon, context, site, own_urls),
        partial(measure_linkchecker, site, thread_count, checks_anchors, peer_urls),
    )
    for name, label in (("seconds", "elapsed"), ("cpu_seconds", "CPU")):
        context.report_metric(
            f"LinkChecker, {label} time",
            peer_metrics[name],
            "s",
            baseline=("crawl and audit", own_metrics[name]),
            minimum=5,
        )
    context.report_metric("Broken targets that both report", len(own_urls & peer_urls), "")
    linked_urls = {urldefrag(link).url for links in site.read_links().values() for link in links}
    for label, urls, maximum in (
        ("Only crawlmon", own_urls - peer_urls, None),
        ("Only LinkChecker, not an HTTP <a> or <area>", peer_urls - own_urls - linked_urls, None),
        ("Only LinkChecker, other", (peer_urls - own_urls) & linked_urls, 0),
    ):
        context.report_metric(label, len(urls), "", maximum=maximum)
        print_examples("URL", urls)


@click.command()
@click.argument("manual_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--threads", "thread_count", default=0, show_default=True, help="LinkChecker's thread count.")
@click.option("--anchors", "checks_anchors", is_flag=True, help="Make LinkChecker check anchors too.")
@click.option("--no-peer", is_flag=True, help="Skip the comparison with LinkChecker.")
@click.option("--quick", is_flag=True, help="One round.")
def main(manual_directory, thread_count, checks_anchors, no_peer, quick):
    """Serve MANUAL_DIRECTORY, which has an index.html, on loopback. No other host is contacted."""
    if not (no_peer or shutil.which("linkchecker")):
        raise click.ClickException("linkchecker is not installed. Install it, or pass --no-peer.")
    paths = (path for path in manual_directory.rglob("*") if path.is_file())
    files = {path.relative_to(manual_directory).as_posix(): path.read_bytes() for path in paths}
    with start_benchmark_run(quick) as context, WebSite() as server, WebSite() as external_server:
        data_directory = DataDirectory(context.temporary_directory / "data")
        os.environ["CRAWLMON_HOME"] = str(data_directory.path)
        site = PlantedSite(server, external_server, files)
        click.echo(f"Unmodified, {len(site.read_links()):,} pages")
        _, findings = crawl_and_audit(data_directory, site)
        report_links(context, site, findings)
        # A suspect page limits the orphan check, so accept the manual's own, as its owner would.
        if accepted_urls := [url for issue, url in list_issue_pairs(findings) if issue == "suspect_page"]:
            print_examples("accepted suspect page", accepted_urls)
            _, findings = crawl_and_audit(data_directory, site, accepted_urls)
        original_pairs = list_issue_pairs(findings)

        click.echo("With faults in the content")
        planted_pairs = site.plant_content_faults(url for _, url in original_pairs)
        job_id, findings = crawl_and_audit(data_directory, site, accepted_urls)
        report_differences(
            context, "Planted findings", list_issue_pairs(findings) - original_pairs, planted_pairs
        )
        report_links(context, site, findings)
        for field_name in ("links", "markdown"):
            pairs = audit_as_firecrawl(
                data_directory, site, job_id, field_name, context.temporary_directory / f"{field_name}.json"
            )
            # Markdown has only the main content.
            report_differences(
                context, f"Firecrawl, only {field_name}", *pairs, allows_misses=field_name == "markdown"
            )
        if not no_peer:
            report_comparison(context, site, thread_count, checks_anchors)

        click.echo("With faults in the server")
        known_pairs = list_issue_pairs(findings)
        planted_pairs = site.plant_server_faults()
        _, findings = crawl_and_audit(data_directory, site, accepted_urls)
        report_differences(
            context, "Planted findings", list_issue_pairs(findings) - known_pairs, planted_pairs
        )
    click.echo(
        "\n  ".join(["Missed:", *context.missed_targets])
        if context.missed_targets
        else "No target was missed."
    )


if __name__ == "__main__":
    main()
