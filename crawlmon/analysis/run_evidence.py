"""Classifies the entries of a snapshot by what a run shows of each."""

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from crawlmon.analysis.matching import match_pages
from crawlmon.analysis.redirects import EntryLocation, get_stale_reason
from crawlmon.analysis.removal import format_removed_status, get_removed_status
from crawlmon.documents.document import REMOVED_STATUS_CODES
from crawlmon.model import Crawl, FailureKind
from crawlmon.model.crawl import get_host
from crawlmon.model.site import PageState, Site, SnapshotEntry
from crawlmon.store import Store
from crawlmon.store.pages import PageRow
from crawlmon.utils.url_keys import compute_url_key

_UNFETCHED_OUTCOME = (PageState.NOT_SEEN, "The run did not fetch the URL.")


class RunEvidence(Struct):
    # The run's good pages, each with its entry, or with None if it is new.
    good_pages: list[tuple[SnapshotEntry | None, PageRow]] = []
    # The entries without a good page, each as (current entry, entry with its new `state` and `reason`).
    other_entries: list[tuple[SnapshotEntry, SnapshotEntry]] = []
    # By `SnapshotEntry.url`: the URLs whose responses would decide the state of an entry that is not seen.
    unchecked_urls: dict[str, list[str]] = {}
    # The unfetched URLs of moved pages whose entry is taken by another page at their first URL.
    displaced_urls: list[str] = []


def collect_evidence(
    store: Store, site: Site, crawl: Crawl, is_excluded: Callable[[str], bool]
) -> RunEvidence:
    """Match the assessed `crawl` with the snapshot. `is_excluded` tests if a URL has left the scope."""
    good_pages, removed_pages, outcomes = _classify_urls(store, crawl)
    snapshot_id = site.snapshot_crawl_id
    final_urls_and_titles = {
        page.id: (page.final_url, page.title)
        for page in store.pages.iter_pages(snapshot_id, store.pages.count_pages(snapshot_id))
    }
    locations = []
    for entry in store.snapshots.list_entries(site.id):
        final_url, title = final_urls_and_titles.get(entry.page_id or 0, ("", ""))
        locations.append(EntryLocation(entry.url, final_url or entry.fetch_url, title, entry))
    pairs, unmatched_locations, new_pages = match_pages(locations, good_pages)
    # A page that moves a second time is requested at its `fetch_url`, and has another final URL.
    moved_pairs, unmatched_locations, new_pages = match_pages(
        [replace(location, url=location.entry.fetch_url) for location in unmatched_locations], new_pages
    )
    pairs += moved_pairs
    evidence = RunEvidence()
    for location, page in pairs:
        entry = location.entry
        if reason := get_stale_reason(store, crawl, location, page):
            evidence.other_entries.append((entry, replace(entry, state=PageState.STALE, reason=reason)))
        else:
            evidence.good_pages.append((entry, page))
    # A new page can duplicate another through a redirect. The title separates the routes of one final URL.
    page_keys = {(page.final_url, page.title) for _, page in evidence.good_pages}
    for page in new_pages:
        if (page_key := (page.final_url, page.title)) not in page_keys:
            page_keys.add(page_key)
            evidence.good_pages.append((None, page))
    evidence.good_pages.sort(key=lambda pair: pair[1].id)
    covered_urls = {url for page in good_pages for url in (page.url, page.final_url)}
    evidence.displaced_urls = [
        url
        for location, page in pairs
        if (url := location.entry.fetch_url) not in covered_urls
        and url not in outcomes
        and compute_url_key(page.final_url) != compute_url_key(location.final_url)
        and compute_url_key(page.url) != compute_url_key(url)
    ]
    for location in unmatched_locations:
        entry = location.entry
        # Only exact URLs count: a server can answer 404 for another spelling of a live page.
        urls = [entry.fetch_url]
        if location.final_url not in covered_urls and _is_redirected_within_host(location):
            urls.append(location.final_url)  # A site can delete a redirect and keep its target.
        url_outcomes = {url: outcomes.get(url, _UNFETCHED_OUTCOME) for url in urls}
        for url in url_outcomes.keys() & removed_pages.keys():
            if reason := get_stale_reason(store, crawl, location, removed_pages[url]):
                url_outcomes[url] = (PageState.STALE, reason)
        state, reason = min(url_outcomes.values(), key=lambda outcome: outcome[0] is PageState.REMOVED)
        evidence.unchecked_urls[entry.url] = [
            url for url, outcome in url_outcomes.items() if outcome[0] is PageState.NOT_SEEN
        ]
        if state is not PageState.REMOVED and is_excluded(entry.fetch_url):
            state, reason = PageState.REMOVED, "The URL is outside the site's new scope."
        evidence.other_entries.append((entry, replace(entry, state=state, reason=reason)))
    return evidence


def list_absent_urls(evidence: RunEvidence) -> list[str]:
    """Return the URLs to fetch directly. Those that have been unseen for longest are first."""
    entries = [entry for entry, new_entry in evidence.other_entries if new_entry.state is PageState.NOT_SEEN]
    entries.sort(key=lambda entry: (entry.state is not PageState.NOT_SEEN, entry.state_since))
    urls = [url for entry in entries for url in evidence.unchecked_urls[entry.url]]
    return list(dict.fromkeys(evidence.displaced_urls + urls))


def _is_redirected_within_host(location: EntryLocation) -> bool:
    fetch_url, final_url = location.entry.fetch_url, location.final_url
    fetch_host, final_host = (get_host(url).removeprefix("www.") for url in (fetch_url, final_url))
    return final_url != fetch_url and final_host == fetch_host


def _classify_urls(
    store: Store, crawl: Crawl
) -> tuple[list[PageRow], dict[str, PageRow], dict[str, tuple[PageState, str]]]:
    """Return one good page per URL, the 404, 410 and duplicate pages by URL, and the other URLs' outcomes."""
    outcomes: dict[str, tuple[PageState, str]] = {}
    for failure in store.pages.list_failures(crawl.id):
        if status_code := get_removed_status(failure):
            outcomes[failure.url] = (PageState.REMOVED, format_removed_status(status_code))
        elif failure.kind is FailureKind.FAILED:
            outcomes[failure.url] = (PageState.STALE, f"The fetch failed: {failure.message or failure.code}")
        else:
            outcomes[failure.url] = (PageState.NOT_SEEN, f"The run skipped the URL: {failure.message}")
    suspect_reasons = store.verdicts.get_suspect_reasons(crawl.id)
    damaged_page_ids = set(store.pages.list_damaged_ids(crawl.id))
    good_pages: dict[str, PageRow] = {}
    removed_pages: dict[str, PageRow] = {}
    for page in store.pages.iter_pages(crawl.id, crawl.page_count):
        if reason := suspect_reasons.get(page.id):
            outcomes[page.url] = (PageState.STALE, f"The page is suspect ({reason.replace('_', ' ')}).")
        elif page.id in damaged_page_ids or not page.url:
            outcomes[page.url] = (PageState.STALE, "The run's copy of the page is damaged.")
        elif page.status_code in REMOVED_STATUS_CODES:
            removed_pages[page.url] = page
            outcomes[page.url] = (PageState.REMOVED, format_removed_status(page.status_code))
        else:
            good_pages.setdefault(page.url, page)
    for page in _list_moved_pages(list(good_pages.values())):
        removed_pages[page.url] = good_pages.pop(page.url)
        outcomes[page.url] = (
            PageState.REMOVED,
            f"The URL redirects to {page.final_url}, which has another id.",
        )
    return list(good_pages.values()), removed_pages, outcomes


def _list_moved_pages(pages: list[PageRow]) -> list[PageRow]:
    """Return those of `pages` that redirect to another of `pages`, and would therefore duplicate it."""
    redirected_pages = {
        page.id: page
        for page in pages
        if page.redirected_to and compute_url_key(page.redirected_to) != compute_url_key(page.url)
    }
    if not redirected_pages:
        return []
    target_keys = {compute_url_key(page.url) for page in pages if page.id not in redirected_pages}
    return [page for page in redirected_pages.values() if compute_url_key(page.final_url) in target_keys]
