"""crawlmon compare."""

import click

from crawlmon.analysis import Comparison, compare_crawls, diff_pages, require_previous_crawl
from crawlmon.cli.json_output import serialize_comparison
from crawlmon.cli.output import json_option, open_store, print_diff, print_json, print_line, print_stderr
from crawlmon.cli.progress import show_progress
from crawlmon.cli.prompts import force_option, resolve_overwrite
from crawlmon.export.comparison_csv import iter_comparison_csv_lines, save_comparison_csv
from crawlmon.export.destinations import is_stream, resolve_output_path, write_stream
from crawlmon.ipc.engine_lock import lower_priority_if_engine_running
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.store import Store
from crawlmon.store.index.tokenizer import sanitize_query_text


@click.command("compare")
@click.argument("job_ids", nargs=-1, required=True, metavar="[OLD] NEW")
@json_option
@click.option("--csv", "csv_path", metavar="PATH", help="Write one row per change; - for standard output.")
@click.option("--diff", "url", metavar="URL", help="Print the text diff of the page at URL.")
@force_option
def compare_crawls_command(
    job_ids: tuple[str, ...], as_json: bool, csv_path: str | None, url: str | None, force: bool
) -> None:
    """List the pages added, changed and removed between two crawls.

    OLD defaults to the previous crawl of the same site. A page is "removed" only if it returns HTTP 404 or
    410, or if NEW provably covered the scope of OLD. Otherwise it is "not seen". A "minor" change
    affects only timestamps, link targets, whitespace or boilerplate. A "suspect" page is probably an error
    page or a failed render.
    """
    if len(job_ids) > 2:
        raise click.UsageError(f"Expected 1 or 2 job ids, got {len(job_ids)}.")
    if url is not None and (as_json or csv_path is not None):
        raise click.UsageError("--diff cannot be combined with --json or --csv.")
    is_streaming = csv_path is not None and is_stream(csv_path)
    if is_streaming and as_json:
        raise click.UsageError("--json and --csv cannot both write to standard output.")
    store = open_store()
    new_crawl = store.crawls.resolve_reference(job_ids[-1])
    if len(job_ids) == 2:
        old_crawl = store.crawls.resolve_reference(job_ids[0])
    else:
        old_crawl = require_previous_crawl(store, new_crawl)
    if url is not None:
        _print_diff(store, old_crawl, new_crawl, url.strip())
        return
    if csv_path is not None and not is_streaming:
        resolve_overwrite(resolve_output_path(csv_path), store.data_directory, force=force)
    lower_priority_if_engine_running(store.data_directory)
    with show_progress("Comparing") as on_progress:
        comparison = compare_crawls(store, old_crawl, new_crawl, on_progress)
        if csv_path is not None and not is_streaming:
            save_comparison_csv(comparison, resolve_output_path(csv_path))
    if csv_path and is_streaming:
        write_stream(iter_comparison_csv_lines(comparison), csv_path)
    elif as_json:
        print_json(serialize_comparison(comparison, old_crawl, new_crawl))
    else:
        if csv_path is None:
            _print_changes(comparison)
        print_line(
            f"From {old_crawl.qualified_id} to {new_crawl.qualified_id}: "
            f"{comparison.summary}; {comparison.unchanged_count:,} unchanged."
        )
        if comparison.not_seen and comparison.removal_caveat:
            print_line(f"{comparison.removal_caveat} Absent pages are therefore not reported as removed.")


def _print_changes(comparison: Comparison) -> None:
    for change_type, changes in comparison.changes_by_type.items():
        for change in changes:
            details = "" if change.details == comparison.removal_caveat else change.details
            size = f" ({change.size_text} words)" if change.size_text else ""
            print_line(f"{change_type.label:8}  {change.url}  {details}{size}".rstrip())


def _print_diff(store: Store, old_crawl: Crawl, new_crawl: Crawl, url: str) -> None:
    with show_progress("Comparing") as on_progress:
        change = compare_crawls(store, old_crawl, new_crawl, on_progress, measure=False).find_change(url)
    if change is None and not store.pages.list_by_urls(new_crawl.id, [sanitize_query_text(url)]):
        raise CrawlmonError(f"Neither crawl has a page at {url}. Pass the URL as `compare` lists it.")
    old_page_id, new_page_id = (change.old_id, change.new_id) if change else (None, None)
    if not (diff := diff_pages(store, old_page_id, new_page_id)):
        print_stderr("The page text is identical in both crawls.")
        return
    old_label, new_label = (
        f"{crawl.qualified_id} (page not present)" if page_id is None else crawl.qualified_id
        for crawl, page_id in ((old_crawl, old_page_id), (new_crawl, new_page_id))
    )
    print_diff(diff, old_label, new_label)
