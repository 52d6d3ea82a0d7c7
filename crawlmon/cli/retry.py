"""crawlmon retry."""

import asyncio

import click

from crawlmon.cli.output import open_store, print_stderr
from crawlmon.cli.waiting import (
    TERMINAL_OBSERVER,
    print_crawl_summary,
    warn_if_engine_not_running,
)
from crawlmon.engine.foreground.crawls import (
    has_persistent_poll_error,
    wait_for_crawls,
)
from crawlmon.model import CrawlmonError, Health
from crawlmon.services.context import create_context
from crawlmon.services.retry import (
    MAX_WAIT_SECONDS,
    build_retry_request,
    describe_retry_cost,
    list_retry_urls,
    start_retry,
    validate_retry,
)
from crawlmon.utils.formatting import pluralize


@click.command("retry")
@click.argument("job_id")
@click.option(
    "--page-wait",
    "wait_seconds",
    type=click.FloatRange(0, MAX_WAIT_SECONDS, min_open=True),
    metavar="SECONDS",
    help="Give each page this long to render. The built-in crawler then uses Chromium.",
)
@click.option("--dry-run", is_flag=True, help="Print the URL count and the cost, and fetch nothing.")
@click.option(
    "--wait",
    is_flag=True,
    help="Wait for the retry to end. Exits with 1 if it fails, a page is missing or the health is bad.",
)
def retry_crawl_command(*, job_id: str, wait_seconds: float | None, dry_run: bool, wait: bool) -> None:
    """Fetch the failed and suspect pages of JOB_ID again, into the same crawl."""
    store = open_store()
    context = create_context(store)
    crawl = store.crawls.resolve_reference(job_id)
    validate_retry(crawl)
    if not (urls := list_retry_urls(store, crawl.id)):
        print_stderr(f"{crawl.qualified_id} has no failed URL and no suspect page.")
        return
    request = build_retry_request(store, crawl, urls, wait_seconds)
    print_stderr(f"{'Would retry' if dry_run else 'Retrying'} {pluralize(len(request.urls), 'URL')}.")
    if omitted_count := len(urls) - len(request.urls):
        print_stderr(f"Omitted {pluralize(omitted_count, 'invalid or private URL')}.")
    if cost_text := asyncio.run(describe_retry_cost(context, crawl, request)):
        print_stderr(cost_text)
    if dry_run:
        return
    crawl = asyncio.run(start_retry(context, crawl, request))
    if not wait:
        warn_if_engine_not_running(store)
        return
    try:
        final_crawls = wait_for_crawls(
            context,
            [crawl],
            lambda each: not each.is_retry_pending or has_persistent_poll_error(each),
            TERMINAL_OBSERVER,
        )
    except KeyboardInterrupt:
        print_stderr(f"`crawlmon sync {crawl.job_id}` completes the retry, and `crawlmon cancel` stops it.")
        raise
    if not final_crawls:
        raise CrawlmonError(f"Crawl {crawl.qualified_id} was deleted.")
    (crawl,) = final_crawls
    print_crawl_summary(store, crawl, print_stderr)
    result = crawl.retry_state.last_result
    if not crawl.reconciled or crawl.health is Health.BAD or (result and result.error):
        raise SystemExit(1)
