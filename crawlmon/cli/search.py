"""crawlmon search."""

from itertools import pairwise

import click

from crawlmon.cli.json_output import serialize_search_hit
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr
from crawlmon.cli.progress import show_progress
from crawlmon.services import links
from crawlmon.store.index import PageIndex, SearchHit, SearchScope
from crawlmon.utils.formatting import strip_control_characters


@click.command("search")
@click.argument("text", nargs=-1, required=True)
@click.option("--crawl", "job_id", metavar="JOB_ID", help="Search only this crawl.")
@click.option("--site", "site_name", metavar="NAME", help="Search only the snapshot of this site.")
@click.option("--all-versions", is_flag=True, help="Also search text that a later crawl has replaced.")
@click.option(
    "--limit",
    type=click.IntRange(1, 10_000),
    default=20,
    show_default=True,
    help="Maximum number of results.",
)
@json_option
def search_pages_command(
    *,
    text: tuple[str, ...],
    job_id: str | None,
    site_name: str | None,
    all_versions: bool,
    limit: int,
    as_json: bool,
) -> None:
    """Find the pages that contain every word, ranked by relevance.

    Searches the newest version of each URL, unless --crawl, --site or --all-versions is given.

    A URL that starts with http:// or https:// also finds the pages that link to it.

    For a phrase, protect its quotes from the shell: crawlmon search '"rate limit" retry'

    For a word that starts with a dash, put -- before it: crawlmon search -- --force
    """
    if job_id and all_versions:
        raise click.UsageError("--all-versions cannot be combined with --crawl.")
    if site_name and (job_id or all_versions):
        raise click.UsageError("--site cannot be combined with --crawl or --all-versions.")
    query_text = " ".join(text)
    store = open_store()
    crawl_id = store.crawls.resolve_reference(job_id).id if job_id else None
    if site_name:
        crawl_id = store.sites.get_by_name(site_name).snapshot_crawl_id
    with PageIndex(store) as index:
        with show_progress("Indexing") as on_progress:
            index.index_pending_pages(None if crawl_id is None else [crawl_id], on_progress)
        scope = crawl_id or (SearchScope.ALL_VERSIONS if all_versions else SearchScope.NEWEST_VERSIONS)
        with show_progress("Reading links") as on_progress:
            links.update_crawl_links(index, links.list_stale_crawl_ids(index, query_text, scope), on_progress)
        results = links.search_pages(index, query_text, scope, limit)
        has_only_older_matches = (
            scope is SearchScope.NEWEST_VERSIONS
            and not results.match_count
            and index.search_pages(query_text, SearchScope.ALL_VERSIONS, 0).match_count
        )
    hits = [(hit, crawl) for hit in results.hits if (crawl := store.crawls.get_by_id(hit.crawl_id))]
    if as_json:
        print_json([serialize_search_hit(hit, crawl) for hit, crawl in hits])
        return
    for hit, crawl in hits:
        click.secho(strip_control_characters(hit.page.title or hit.page.url), bold=True)
        print_line(f"{hit.page.url}  ({crawl.name if crawl.is_snapshot else crawl.qualified_id})")
        click.echo(f"  {_highlight_snippet(hit)}\n")
    if has_only_older_matches:
        print_stderr("No page matches in its newest version. Pass --all-versions to list older matches.")
    elif not hits:
        print_stderr("No page matches.")
    elif results.match_count > len(hits):
        qualifier = "more than " if results.has_more else ""
        print_stderr(f"{len(hits):,} of {qualifier}{results.match_count:,} pages. Increase --limit for more.")


def _highlight_snippet(hit: SearchHit) -> str:
    boundaries = [
        0,
        *(offset for highlight_range in hit.highlight_ranges for offset in highlight_range),
        len(hit.snippet),
    ]
    parts = (strip_control_characters(hit.snippet[start:stop]) for start, stop in pairwise(boundaries))
    return "".join(click.style(part, reverse=True) if index % 2 else part for index, part in enumerate(parts))
