"""Use cases for links: those of one page, and the search for the pages that link to a URL."""

from collections.abc import Iterable
from contextlib import suppress

from crawlmon.documents.links import resolve_url
from crawlmon.model import Crawl
from crawlmon.model.audit import Issue, LinkStatus, OutgoingLink, Referrer
from crawlmon.services.audit import get_series_key, has_current_links, update_links
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.index import PageIndex, SearchHit, SearchResults, SearchScope, retry_after_repair
from crawlmon.store.pages import PageRow, get_crawl_id
from crawlmon.utils.progress import ProgressCallback, ignore_progress, split_progress
from crawlmon.utils.urls import get_site_key


@retry_after_repair
def list_outgoing_links(index: PageIndex, page: PageRow) -> list[OutgoingLink]:
    """Return the distinct links of `page` in document order, with the statuses of the cached audit."""
    from crawlmon.documents.page_links import extract_links  # Loads the HTML parser.

    crawl_id = get_crawl_id(page.id)
    page_url = resolve_url(page.final_url) or page.final_url
    page_links = extract_links(index.store.pages.read_document(page), page.document_format, page_url)
    links = dict.fromkeys(page_links.links)
    urls = [f"{link.url}#{link.fragment}" if link.fragment else link.url for link in links]
    findings = index.audits.list_findings_by_urls(crawl_id, Issue.BROKEN_ANCHOR, urls)
    broken_anchors = {finding.url: finding for finding in findings}
    outgoing_links = []
    for link, url in zip(links, urls, strict=True):
        is_internal = get_site_key(link.url) == get_site_key(page_url)
        if finding := broken_anchors.get(url):
            outcome = (LinkStatus.BROKEN, finding.detail, True, finding.page_id)
        elif target := index.audits.get_target_status(crawl_id, link.url):
            outcome = (target.status, target.detail, target.is_internal, target.page_id)
        elif link.url == page_url:
            outcome = (LinkStatus.OK, "", True, page.id)
        else:
            outcome = (LinkStatus.NOT_CHECKED, "", is_internal, None)
        outgoing_links.append(OutgoingLink(url, link.text, *outcome))
    return outgoing_links


def parse_url_query(text: str) -> str | None:
    """Return the URL that the search query `text` consists of, or None if it is not one HTTP URL."""
    text = text.strip()
    is_url = text.lower().startswith(("http://", "https://")) and len(text.split()) == 1 and resolve_url(text)
    return text if is_url else None


def list_stale_crawl_ids(index: PageIndex, text: str, scope: SearchScope | int) -> list[int]:
    """Return the crawls that need `update_crawl_links` before `search_pages` has every link to `text`."""
    if parse_url_query(text) is None:
        return []
    return [crawl.id for crawl in _list_scope_crawls(index, scope) if not has_current_links(index, crawl)]


def update_crawl_links(
    index: PageIndex, crawl_ids: list[int], on_progress: ProgressCallback = ignore_progress
) -> None:
    """Bring the link graph of each crawl up to date. Skips deleted crawls."""
    for crawl_id, on_crawl_progress in zip(
        crawl_ids, split_progress(on_progress, len(crawl_ids)), strict=True
    ):
        with suppress(CrawlDeletedError):
            update_links(index, index.store.crawls.require_by_id(crawl_id), on_crawl_progress)


@retry_after_repair
def search_pages(index: PageIndex, text: str, scope: SearchScope | int, limit: int) -> SearchResults:
    """Like `PageIndex.search_pages`. If `text` is a URL, the pages that link to it come first."""
    results = index.search_pages(text, scope, limit)
    if (url := parse_url_query(text)) is None:
        return results
    crawls = _list_scope_crawls(index, scope)
    referrers: dict[str, Referrer] = {}
    unlisted_count = 0
    for crawl in crawls:
        crawl_referrers, referrer_count = index.audits.find_referrers(crawl.id, url, limit=limit)
        unlisted_count += referrer_count - len(crawl_referrers)
        for referrer in crawl_referrers:
            referrers.setdefault(referrer.url, referrer)
    text_hits = [hit for hit in results.hits if hit.page.final_url not in referrers]
    match_count = len(referrers) + unlisted_count + results.match_count - len(results.hits) + len(text_hits)
    link_hits = _build_link_hits(index, list(referrers.values())[:limit])
    return SearchResults((link_hits + text_hits)[:limit], match_count, results.has_more)


def _list_scope_crawls(index: PageIndex, scope: SearchScope | int) -> list[Crawl]:
    """For a SearchScope: of each repeated crawl, the latest that has finished and any that is later."""
    if isinstance(scope, int):
        crawl = index.store.crawls.get_by_id(scope)
        return [crawl] if crawl else []
    latest_crawls: dict[tuple[str, bool], Crawl] = {}
    for crawl in sorted(index.store.crawls.list_all(), key=lambda crawl: -crawl.started_at):
        series = get_series_key(crawl)
        if crawl.page_count and (series, True) not in latest_crawls:
            latest_crawls.setdefault((series, crawl.is_download_finished), crawl)
    return list(latest_crawls.values())


def _build_link_hits(index: PageIndex, referrers: Iterable[Referrer]) -> list[SearchHit]:
    texts = {referrer.page_id: referrer.text for referrer in referrers}
    return [
        SearchHit(
            page, f"Links to this URL as “{text}”" if (text := texts[page.id]) else "Links to this URL", []
        )
        for page in index.store.pages.list_by_ids(list(texts))
    ]
