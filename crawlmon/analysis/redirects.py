"""Detects the redirects that must not remove or replace a page of a snapshot."""

from itertools import pairwise

import msgspec
from msgspec import Struct

from crawlmon.documents.crawled import Redirect
from crawlmon.model import Crawl
from crawlmon.model.site import SnapshotEntry
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_page_json
from crawlmon.store.pages import PageRow
from crawlmon.utils.url_keys import compute_url_key

_PERMANENT_STATUS_CODES = frozenset({301, 308})
_TEMPORARY_STATUS_CODES = frozenset({302, 303, 307})


class EntryLocation(Struct):
    """An entry with the `final_url` and `title` of its page in the snapshot."""

    url: str
    final_url: str
    title: str
    entry: SnapshotEntry


class _RedirectMetadata(Struct):
    redirects: list[Redirect]


class _RedirectDocument(Struct):
    metadata: _RedirectMetadata


def get_stale_reason(store: Store, crawl: Crawl, location: EntryLocation, page: PageRow) -> str:
    """Return why the redirect of `page` leaves `location.entry` stale, or "" if `page` applies to it."""
    if not page.redirected_to:
        return ""
    known_keys = {compute_url_key(page.url), compute_url_key(location.final_url)}
    if compute_url_key(page.final_url) in known_keys:
        return ""
    # A session id in the query differs in each run.
    if _is_query_appended(page.url, page.final_url) and (
        page.title == location.title or _is_query_appended(page.url, location.final_url)
    ):
        return ""
    status_codes = _read_status_codes(store, page, known_keys)
    if status_codes and status_codes <= _PERMANENT_STATUS_CODES:
        return ""
    if temporary_codes := status_codes & _TEMPORARY_STATUS_CODES:
        return f"The URL redirects temporarily (HTTP {min(temporary_codes)}) to {page.final_url}."
    # `entry.reason` records the first observation. The job id prevents a resumed run from confirming its own.
    prefix = f"The URL redirects to {page.final_url.partition('?')[0]}, possibly temporarily. First seen in "
    reason = f"{prefix}the run {crawl.job_id}."
    is_confirmed = location.entry.reason.startswith(prefix) and location.entry.reason != reason
    return "" if is_confirmed else reason


def _is_query_appended(url: str, final_url: str) -> bool:
    base_key, _, query = compute_url_key(final_url).partition("?")
    return bool(query) and base_key == compute_url_key(url)


def _read_status_codes(store: Store, page: PageRow, known_keys: set[str]) -> set[int]:
    """Return the status codes of the hops, except those that respell a URL or target `known_keys`."""
    try:
        redirects = [
            redirect
            for _, page_json in iter_page_json(store, [page])
            for redirect in msgspec.json.decode(page_json, type=_RedirectDocument).metadata.redirects
        ]
    except msgspec.DecodeError:  # Only the built-in crawler records the chain.
        return set()
    url_keys = map(compute_url_key, [*(redirect.url for redirect in redirects), page.final_url])
    return {
        redirect.status_code
        for redirect, (source_key, target_key) in zip(redirects, pairwise(url_keys), strict=True)
        if target_key != source_key and target_key not in known_keys
    }
