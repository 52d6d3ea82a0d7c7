"""Keeps `failures` equal to the set of attempted or requested URLs that have no page."""

from collections import Counter
from collections.abc import Iterable
from urllib.parse import unquote

import apsw

from crawlmon.model import Crawl, CrawlRequest, FailureKind, JobStatus, PageFailure, PageUpdate
from crawlmon.model.crawl import get_host
from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.pages import build_page_id

NOT_RETURNED_CODE = "NOT_RETURNED"

_COUNT_FIELDS = {
    FailureKind.FAILED: "failed_url_count",
    FailureKind.SKIPPED: "skipped_count",
    FailureKind.CANCELLED: "cancelled_count",
}


class FailureRepository:
    """Only a Transaction may call the methods that write, because they update the counts of `crawl`."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def add(self, crawl: Crawl, failure: PageFailure) -> bool:
        """Insert `failure`, or merge it with the stored one of its URL. Return whether it was inserted."""
        primary_key = (crawl.id, failure.url)
        if fetch_value(
            self._db, "SELECT 1 FROM resolved_failures WHERE crawl_id = ? AND url = ?", *primary_key
        ):
            return False
        message, code, kind = failure.message, failure.code, failure.kind
        query = "SELECT message, code, kind FROM failures WHERE crawl_id = ? AND url = ?"
        if stored_row := fetch_value(self._db, query, *primary_key):
            stored_message, stored_code, stored_kind = stored_row
            _adjust_count(crawl, stored_kind, -1)
            if stored_code != NOT_RETURNED_CODE:
                # Merge with max(), so that the result does not depend on the order of deliveries.
                message = max(message, stored_message)
                code = max(code, stored_code)
                kind = max(kind, FailureKind(stored_kind), key=list(FailureKind).index)
        if stored_row != (message, code, kind):
            self._db.execute(
                "REPLACE INTO failures VALUES (?, ?, ?, ?, ?)", (*primary_key, message, code, kind)
            )
        _adjust_count(crawl, kind, 1)
        crawl.first_host = crawl.first_host or get_host(failure.url)
        return not stored_row

    def replace_failure(self, crawl: Crawl, failure: PageFailure) -> None:
        """Store `failure` in place of the one of its URL, and ignore later reports of that URL."""
        primary_key = (crawl.id, failure.url)
        query = "SELECT kind FROM failures WHERE crawl_id = ? AND url = ?"
        if stored_kind := fetch_value(self._db, query, *primary_key):
            _adjust_count(crawl, stored_kind, -1)
            crawl.resolved_failure_count += stored_kind == FailureKind.FAILED != failure.kind
        self._db.execute(
            "REPLACE INTO failures VALUES (?, ?, ?, ?, ?); "
            "INSERT OR IGNORE INTO resolved_failures VALUES (?, ?)",
            (*primary_key, failure.message, failure.code, failure.kind, *primary_key),
        )
        _adjust_count(crawl, failure.kind, 1)

    def resolve_by_page(self, crawl: Crawl, page: PageUpdate) -> None:
        """Delete the failure of the URL of the new `page`, unless that page records no response."""
        has_failures = crawl.failed_url_count or crawl.skipped_count or crawl.cancelled_count
        if has_failures and (page.status_code is not None or page.change_type):
            self._resolve_url(crawl, page.url)

    def resolve_by_stored_pages(self, crawl: Crawl) -> None:
        """Apply `resolve_by_page` to all stored pages. Scans the crawl if it has failures."""
        if crawl.failed_url_count or crawl.skipped_count or crawl.cancelled_count:
            query = (
                "SELECT DISTINCT pages.url FROM pages CROSS JOIN failures ON crawl_id = ? "
                "AND failures.url = pages.url WHERE id >= ? AND id < ? "
                "AND (status_code NOT NULL OR change_type != '')"
            )
            for (url,) in fetch_rows(self._db, query, crawl.id, *_get_page_id_range(crawl)):
                self._resolve_url(crawl, url)

    def list_unreturned(self, crawl: Crawl, request: CrawlRequest | None) -> list[PageFailure]:
        """Return a failure for each URL of `request` that has neither a page nor a stored failure."""
        if request is None or (not request.is_batch and crawl.page_count):
            return []
        query = (
            "SELECT url FROM pages WHERE id >= ? AND id < ? UNION SELECT url FROM failures WHERE crawl_id = ?"
        )
        returned_urls = {url for (url,) in fetch_rows(self._db, query, *_get_page_id_range(crawl), crawl.id)}
        kind = FailureKind.CANCELLED if crawl.status is JobStatus.CANCELLED else FailureKind.FAILED
        message = "The provider has returned neither a page nor an error for this URL."
        return [
            PageFailure(url, message, NOT_RETURNED_CODE, kind)
            for url in _find_unmatched_urls(request.urls, returned_urls)
        ]

    def _resolve_url(self, crawl: Crawl, url: str) -> None:
        query = "DELETE FROM failures WHERE crawl_id = ? AND url = ? RETURNING kind, code"
        if deleted_row := fetch_value(self._db, query, crawl.id, url):
            kind, code = deleted_row
            _adjust_count(crawl, kind, -1)
            self._db.execute("INSERT OR IGNORE INTO resolved_failures VALUES (?, ?)", (crawl.id, url))
            crawl.resolved_failure_count += kind == FailureKind.FAILED and code != NOT_RETURNED_CODE


def _adjust_count(crawl: Crawl, kind: FailureKind, delta: int) -> None:
    field_name = _COUNT_FIELDS[kind]
    setattr(crawl, field_name, getattr(crawl, field_name) + delta)


def _get_page_id_range(crawl: Crawl) -> tuple[int, int]:
    return build_page_id(crawl.id, 0), build_page_id(crawl.id + 1, 0)


def _find_unmatched_urls(requested_urls: Iterable[str], returned_urls: set[str]) -> list[str]:
    """Return the requested URLs without a returned URL. A provider may respell the URLs that it returns."""
    unique_urls = dict.fromkeys(requested_urls)
    spare_counts = Counter(normalize_spelling(url) for url in returned_urls if url not in unique_urls)
    unmatched_urls = []
    for url in unique_urls:
        if url in returned_urls:
            continue
        if spare_counts[spelling := normalize_spelling(url)]:
            spare_counts[spelling] -= 1
        else:
            unmatched_urls.append(url)
    # Each remaining returned URL is a rewritten form of some unmatched URL.
    return unmatched_urls if len(unmatched_urls) > spare_counts.total() else []


def normalize_spelling(url: str) -> str:
    return unquote(url.partition("#")[0].split("://", 1)[-1]).lower().removeprefix("www.").rstrip("/")
