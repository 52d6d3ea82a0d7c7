"""Reads the pages of crawls and snapshots as the public result types."""

from collections.abc import Iterator

from crawlmon.analysis.history import diff_page_versions
from crawlmon.api.arguments import check_type, convert_fields
from crawlmon.api.conversion import convert_hit, convert_page, convert_timestamp
from crawlmon.api.results import Change, Page, SearchHit
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.pipeline.selection import ExclusionReason, PageSelection, PageStream
from crawlmon.services import links
from crawlmon.store import Store, bulk_reader
from crawlmon.store.errors import DamagedDataError
from crawlmon.store.index import PageIndex, SearchScope
from crawlmon.store.pages import PageRow
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.url_keys import compute_url_key

_MAX_SEARCH_LIMIT = 10_000


def iter_crawl_pages(store: Store, crawl: Crawl, path_prefix: str) -> Iterator[Page]:
    url_occurrences = bulk_reader.find_repeated_urls(store, crawl.id, crawl.page_count)
    selection = convert_fields(PageSelection, path_prefix=path_prefix)
    stream = PageStream(store, crawl, selection, url_occurrences=url_occurrences)
    suspect_reasons = store.verdicts.get_suspect_reasons(crawl.id)
    for row, page in stream.iter_matching_pages(require_html=False):
        yield convert_page(row, page.document, page.occurrence, suspect_reasons.get(row.id))
    check_damaged_count(stream.stats.excluded_counts)


def read_page(store: Store, crawl: Crawl, url: str) -> Page:
    """Return the first page of `crawl` that has `url`, or else an equivalent URL or redirect target."""
    rows = store.pages.list_by_urls(crawl.id, [url]) or _find_equivalent_pages(store, crawl, url)
    if not rows:
        owner = f"The {crawl.name}" if crawl.is_snapshot else crawl.qualified_id
        raise CrawlmonError(f"{owner} has no page with the URL {url[:200]!r}.")
    row = rows[0]
    verdict = store.verdicts.get_by_page_ids([row.id]).get(row.id)
    return convert_page(row, store.pages.read_document(row), 1, verdict.reason if verdict else None)


def search_pages(store: Store, query: str, crawl_id: int | None, limit: int) -> list[SearchHit]:
    if not 1 <= check_type("limit", limit, int) <= _MAX_SEARCH_LIMIT:
        raise CrawlmonError(f"limit must be between 1 and {_MAX_SEARCH_LIMIT:,}, not {limit}.")
    with PageIndex(store) as index:
        index.index_pending_pages(None if crawl_id is None else [crawl_id])
        scope = crawl_id or SearchScope.NEWEST_VERSIONS
        links.update_crawl_links(
            index, links.list_stale_crawl_ids(index, check_type("query", query, str), scope)
        )
        return [
            convert_hit(store, hit, crawl)
            for hit in links.search_pages(index, query, scope, limit).hits
            if (crawl := store.crawls.get_by_id(hit.crawl_id))
        ]


def iter_site_changes(store: Store, site_id: int, since_revision: int) -> Iterator[Change]:
    for run in _list_accepted_runs(store, site_id):
        if (revision := run.revision or 0) <= since_revision:
            continue
        for change in store.snapshots.list_changes(run.crawl_id or 0):
            page = change.new_page or change.old_page
            yield Change(
                kind=change.kind.value,
                url=change.url,
                title=page.title if page else "",
                revision=revision,
                changed_at=convert_timestamp(run.finished_at or run.started_at),
            )


def read_page_diff(store: Store, site: Site, url: str, revision: int | None) -> str:
    url_key = compute_url_key(check_type("url", url, str))
    for run in _list_accepted_runs(store, site.id):
        if revision in (None, run.revision):
            changes = store.snapshots.list_changes(run.crawl_id or 0)
            if matches := [change for change in changes if change.url == url] or [
                change for change in changes if compute_url_key(change.url) == url_key
            ]:
                return diff_page_versions(store, matches[0].old_page, matches[0].new_page)
    condition = "" if revision is None else f" at revision {revision!r}"
    raise CrawlmonError(f"No retained run of {site.name} has a change of {url[:200]!r}{condition}.")


def check_damaged_count(excluded_counts: dict[ExclusionReason, int]) -> None:
    if damaged_count := excluded_counts.get(ExclusionReason.DAMAGED):
        raise DamagedDataError(f"The stored data of {pluralize(damaged_count, 'page')}")


def _list_accepted_runs(store: Store, site_id: int) -> list[SiteRun]:
    return [run for run in store.sites.list_runs(site_id) if run.status is RunStatus.ACCEPTED]


def _find_equivalent_pages(store: Store, crawl: Crawl, url: str) -> list[PageRow]:
    """Scan `crawl` for other spellings of `url`. Pages that redirected to it come last."""
    url_key = compute_url_key(url)
    rows, redirected_rows = [], []
    for row in store.pages.iter_pages(crawl.id, crawl.page_count):
        if compute_url_key(row.url) == url_key:
            rows.append(row)
        elif row.redirected_to and compute_url_key(row.redirected_to) == url_key:
            redirected_rows.append(row)
    return rows + redirected_rows
