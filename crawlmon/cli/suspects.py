"""crawlmon suspects."""

import click

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.cli.json_output import serialize_verdict
from crawlmon.cli.output import json_option, open_store, print_json, print_stderr, print_table
from crawlmon.cli.progress import show_progress
from crawlmon.model import PageVerdict
from crawlmon.services.health_summary import REASON_TEXTS
from crawlmon.services.verdicts import find_pages, override_verdicts


@click.command("suspects")
@click.argument("job_id")
@click.option("--accept", "accepted_urls", metavar="URL", multiple=True, help="Mark a page as not suspect.")
@click.option("--reject", "rejected_urls", metavar="URL", multiple=True, help="Mark a page as suspect.")
@click.option("--reset", "reset_urls", metavar="URL", multiple=True, help="Remove your mark from a page.")
@click.option("--accept-all", is_flag=True, help="Mark every suspect page as not suspect.")
@json_option
def list_suspects_command(
    job_id: str,
    accepted_urls: tuple[str, ...],
    rejected_urls: tuple[str, ...],
    reset_urls: tuple[str, ...],
    accept_all: bool,
    as_json: bool,
) -> None:
    """List the suspect pages of JOB_ID with their reasons, or overrule a verdict.

    A page is suspect if what was fetched is probably not the page, such as a sign-in form.
    """
    urls_by_override = {False: set(accepted_urls), True: set(rejected_urls), None: set(reset_urls)}
    if sum(map(len, urls_by_override.values())) > len({*accepted_urls, *rejected_urls, *reset_urls}):
        raise click.UsageError("Give each URL to only one of --accept, --reject and --reset.")
    store = open_store()
    with show_progress("Checking pages") as on_progress:
        crawl = assess_crawl(store, store.crawls.resolve_reference(job_id).id, on_progress)
    # Resolve every URL first, so that an unknown URL changes nothing.
    pages_by_override = {
        override: find_pages(store, crawl, urls) for override, urls in urls_by_override.items() if urls
    }
    if accept_all:
        override_verdicts(store, crawl.id, store.verdicts.get_suspect_reasons(crawl.id), False)
    for override, pages in pages_by_override.items():
        override_verdicts(store, crawl.id, [page.id for page in pages], override)

    verdicts = store.verdicts.get_by_crawl(crawl.id)
    pages = store.pages.list_by_ids(list(verdicts))
    if as_json:
        print_json([serialize_verdict(page.url, verdicts[page.id]) for page in pages])
        return
    if pages:
        print_table(("URL", "Verdict"), ((page.url, _format_verdict(verdicts[page.id])) for page in pages))
    crawl = store.crawls.require_by_id(crawl.id)
    print_stderr(
        f"Suspect pages: {crawl.suspect_count:,} of {crawl.page_count:,}. "
        f"Health: {crawl.health or 'not known until the crawl has ended'}."
    )


def _format_verdict(verdict: PageVerdict) -> str:
    return REASON_TEXTS[verdict.reason].singular_predicate if verdict.reason else "not suspect, marked by you"
