"""crawlmon crawls."""

import time

import click

from crawlmon.cli.json_output import serialize_crawl
from crawlmon.cli.output import json_option, open_store, print_json, print_stderr, print_table
from crawlmon.cli.progress import show_progress
from crawlmon.model import Crawl
from crawlmon.providers import PROVIDERS
from crawlmon.services.crawl_summary import CrawlSummary, summarize_stored_crawl
from crawlmon.services.verdicts import assess_crawls, list_unassessed_crawls
from crawlmon.store import Store
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.utils.formatting import format_time

_HEADERS = ("Job", "Name", "Started", "State", "Health", "Pages", "Missing", "Failed", "Suspect", "Summary")


@click.command("crawls")
@json_option
def list_crawls_command(as_json: bool) -> None:
    """List the crawls and their summaries, newest first."""
    store = open_store()
    _assess_pending_crawls(store)
    now = time.time()
    summarized_crawls = [
        (crawl, summarize_stored_crawl(store, crawl, now)) for crawl in store.crawls.list_all()
    ]
    if as_json:
        print_json(
            [
                serialize_crawl(crawl, summary, PROVIDERS[crawl.provider].get_expiry_time(crawl), now)
                for crawl, summary in summarized_crawls
            ]
        )
        return
    if not summarized_crawls:
        print_stderr("There are no crawls yet. See `crawlmon start`, `attach` and `import`.")
        return
    print_table(_HEADERS, (_build_table_row(crawl, summary, now) for crawl, summary in summarized_crawls))
    for crawl, summary in summarized_crawls:
        if summary.needs_attention:
            print_stderr("")
            print_stderr(f"{crawl.qualified_id}: {summary.text}")


def _assess_pending_crawls(store: Store) -> None:
    """A storage error leaves the health unknown, and does not prevent the listing."""
    if crawls := list_unassessed_crawls(store):
        try:
            with show_progress("Checking pages") as on_progress:
                assess_crawls(store, crawls, on_progress)
        except USER_FACING_ERRORS as error:
            print_stderr(f"Cannot check the pages. {format_error(error)}")


def _build_table_row(crawl: Crawl, summary: CrawlSummary, now: float) -> tuple[str | int | None, ...]:
    return (
        crawl.qualified_id,
        crawl.name,
        format_time(crawl.started_at, now),
        summary.state_label,
        crawl.health or "-",
        crawl.page_count,
        crawl.missing_count,
        crawl.failure_count,
        crawl.suspect_count,
        summary.headline,
    )
