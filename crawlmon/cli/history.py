"""crawlmon history."""

import click

from crawlmon.analysis.history import PageVersion, diff_page_versions, list_page_versions
from crawlmon.cli.json_output import serialize_page_version
from crawlmon.cli.output import json_option, open_store, print_diff, print_json, print_stderr, print_table
from crawlmon.cli.progress import show_progress
from crawlmon.model import CrawlmonError
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.utils.formatting import format_timestamp, pluralize


@click.command("history")
@click.argument("url")
@click.option(
    "--diff",
    "version_numbers",
    type=(click.IntRange(1), click.IntRange(1)),
    metavar="OLD NEW",
    help="Print the diff between two version numbers.",
)
@json_option
def show_history_command(url: str, version_numbers: tuple[int, int] | None, as_json: bool) -> None:
    """List the versions of the page at URL over all crawls, oldest first.

    A new version starts where the text, title or status differs from that in the previous crawl.
    """
    if version_numbers and as_json:
        raise click.UsageError("--diff cannot be combined with --json.")
    store = open_store()
    with PageIndex(store) as index:
        with show_progress("Indexing") as on_progress:
            index.index_pending_pages(on_progress=on_progress)
        versions = list_page_versions(index, url.strip())
    if not versions:
        raise CrawlmonError(f"No crawl has a page at {url!r}. Pass the URL as `crawlmon search` prints it.")
    if version_numbers:
        _print_version_diff(store, versions, *version_numbers)
    elif as_json:
        print_json([serialize_page_version(version) for version in versions])
    else:
        print_table(
            ["Version", "First seen", "Last seen", "Crawls", "Status", "Last job id", "Title"],
            (
                [
                    version.number,
                    format_timestamp(version.first_seen_at),
                    format_timestamp(version.last_seen_at),
                    len(version.crawls),
                    version.page.status_code,
                    version.crawls[-1].job_id,
                    version.page.title,
                ]
                for version in versions
            ),
        )


def _print_version_diff(store: Store, versions: list[PageVersion], old_number: int, new_number: int) -> None:
    if (highest_number := max(old_number, new_number)) > len(versions):
        raise CrawlmonError(
            f"There is no version {highest_number}: the page has {pluralize(len(versions), 'version')}."
        )
    old, new = versions[old_number - 1], versions[new_number - 1]
    if diff := diff_page_versions(store, old.page, new.page):
        old_label, new_label = (
            f"version {version.number} ({format_timestamp(version.first_seen_at)})" for version in (old, new)
        )
        print_diff(diff, old_label, new_label)
    else:
        print_stderr(f"Versions {old_number} and {new_number} have the same lines.")
