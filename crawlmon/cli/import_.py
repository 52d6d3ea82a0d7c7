"""crawlmon import."""

from pathlib import Path

import click

from crawlmon.cli.output import open_store, print_line, print_stderr
from crawlmon.cli.progress import show_progress
from crawlmon.cli.waiting import TERMINAL_OBSERVER
from crawlmon.engine.foreground.crawls import save_pending_screenshots
from crawlmon.importers import import_file
from crawlmon.services.health_summary import list_health_issues
from crawlmon.services.verdicts import assess_crawls
from crawlmon.store.compaction import compact_store


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
def import_file_command(file: Path) -> None:
    """Import a saved crawl, and print its job id.

    FILE is a result of Firecrawl, Apify, Cloudflare or Crawl4AI, a list of LangChain documents, an export of
    crawlmon, or a directory or zip archive of Markdown. Importing the same file again adds nothing.
    """
    store = open_store()
    with show_progress("Importing") as on_progress:
        report = import_file(store, file, on_progress)
    save_pending_screenshots(store, [report.crawl_id], TERMINAL_OBSERVER)
    with show_progress("Checking pages") as on_progress:
        crawls = assess_crawls(store, [store.crawls.require_by_id(report.crawl_id)], on_progress)
    with show_progress("Indexing") as on_progress:
        compact_store(store, on_progress)
    for message in report.messages:
        print_stderr(message)
    for crawl in crawls:
        for issue in list_health_issues(crawl):
            if issue.message:
                print_stderr(issue.message)
    print_line(report.job_id)
