"""crawlmon start and again."""

import asyncio

import click

from crawlmon.cli.output import open_store, print_line, print_stderr
from crawlmon.cli.request_options import (
    RequestArguments,
    add_request_options,
    build_request,
    warn_about_session_headers,
)
from crawlmon.cli.waiting import (
    TERMINAL_OBSERVER,
    print_crawl_summary,
    warn_if_engine_not_running,
)
from crawlmon.engine.foreground.crawls import (
    wait_for_crawl,
)
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, Health, JobStatus, Source
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import can_start
from crawlmon.services.context import create_context
from crawlmon.services.crawl_requests import infer_request_with_urls
from crawlmon.services.crawls import is_local, start_crawl
from crawlmon.services.request_summary import (
    describe_cost,
    describe_scope,
    estimate_credits,
    fetch_credit_balance,
)
from crawlmon.store import Store

_wait_option = click.option(
    "--wait",
    is_flag=True,
    help="Wait for the job to end. Exits with 1 if a page is missing or its health is bad.",
)


@click.command("start")
@click.argument("source_name", metavar="SOURCE")
@click.argument("urls", metavar="URL...", nargs=-1)
@add_request_options
@_wait_option
def start_crawl_command(
    source_name: str, urls: tuple[str, ...], request_arguments: RequestArguments, wait: bool
) -> None:
    """Crawl a site, or fetch a list of URLs as a batch. Prints the job id.

    The source `builtin` crawls from this computer, and needs no account.
    """
    store = open_store()
    source = store.sources.get_by_name(source_name)
    _submit_request(store, source, build_request(source, request_arguments, urls), wait=wait)


@click.command("again")
@click.argument("job_id")
@add_request_options
@_wait_option
def repeat_crawl_command(job_id: str, request_arguments: RequestArguments, wait: bool) -> None:
    """Start a new job with an earlier crawl's settings, except those that are given."""
    store = open_store()
    crawl = store.crawls.resolve_reference(job_id)
    if (request := store.crawls.get_request(crawl.id)) is None:
        request = _infer_attached_request(store, crawl, has_url_list=request_arguments.url_file is not None)
    if request.is_batch and request_arguments.page_limit is not None:
        raise click.UsageError(f"--limit does not apply to {crawl.qualified_id}, which is a batch.")
    source = store.sources.get_by_name(crawl.source)
    _submit_request(store, source, build_request(source, request_arguments, base=request), wait=wait)


def _infer_attached_request(store: Store, crawl: Crawl, *, has_url_list: bool) -> CrawlRequest:
    prefix = f"Cannot repeat {crawl.qualified_id}:"
    if crawl.source not in {source.name for source in store.sources.list_all()}:
        raise CrawlmonError(f"{prefix} it has no source. Use `crawlmon start`.")
    if not can_start(PROVIDERS[crawl.provider], crawl.kind):
        raise CrawlmonError(f"{prefix} its source cannot start a job of kind {crawl.kind}.")
    request = infer_request_with_urls(store, crawl)
    has_all_urls = any(request.urls) and (crawl.is_download_finished or not request.is_batch)
    if not (has_all_urls or has_url_list):
        raise CrawlmonError(f"{prefix} its URLs are unknown. Run `crawlmon sync {crawl.job_id}` first.")
    print_stderr("The job was started outside crawlmon, so its patterns and options are unknown.")
    return request


def _submit_request(store: Store, source: Source, request: CrawlRequest, *, wait: bool) -> None:
    context = create_context(store)
    print_stderr(f"{'Fetching' if request.is_batch else 'Crawling'} {describe_scope(source, request)}.")
    if (estimated_credits := estimate_credits(source, request)) is not None:
        print_stderr(describe_cost(estimated_credits, asyncio.run(fetch_credit_balance(context, source))))
    crawl = asyncio.run(start_crawl(context, source, request))
    print_line(crawl.job_id)
    warn_about_session_headers(context)
    if not wait:
        warn_if_engine_not_running(store)
        return
    try:
        crawl = wait_for_crawl(context, crawl, TERMINAL_OBSERVER)
    except KeyboardInterrupt:
        if is_local(crawl) and not is_engine_running(store.data_directory):
            print_stderr(f"The crawl is paused. `crawlmon sync {crawl.job_id}` resumes it.")
        else:
            print_stderr(f"The job is still running. `crawlmon cancel {crawl.job_id}` stops it.")
        raise
    print_crawl_summary(store, crawl, print_stderr)
    if crawl.suspect_count:
        print_stderr(f"`crawlmon suspects {crawl.job_id}` lists the suspect pages.")
    if not crawl.reconciled or crawl.status is JobStatus.FAILED or crawl.health is Health.BAD:
        raise SystemExit(1)
