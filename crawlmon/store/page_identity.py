"""Derives `page_keys.key` for pages that have no provider id.

A version is a URL with one `PageUpdate.digest`. A listing can repeat rows, so it proves at most one page per
version. Only webhooks with different positions prove that one version was crawled several times.
"""

import apsw

from crawlmon.model import Crawl, PageUpdate
from crawlmon.store.database import fetch_rows, fetch_value

# Format 1 keys have no digest: they are the URL, with or without an occurrence number.
_SELECT_KEYS_SQL = (
    "SELECT key FROM page_keys WHERE crawl_id = ?1 AND key >= ?2 AND key < ?3 UNION ALL "
    "SELECT key FROM page_keys WHERE crawl_id = ?1 AND key = ?4"
)


def build_retry_key(url: str) -> str:
    """Return the key of a page that a retry added."""
    return f"retry {url}"


def claim_retried_page(db: apsw.Connection, crawl: Crawl, url: str, key: str) -> None:
    """If a retry added a page for `url`, give it the new `key`, so that a late page does not duplicate it."""
    if key != (retry_key := build_retry_key(url)):
        query = "UPDATE OR IGNORE page_keys SET key = ? WHERE crawl_id = ? AND key = ?"
        db.execute(query, (key, crawl.id, retry_key))
        crawl.retry_state.added_page_count -= db.changes()


def resolve_page_key(db: apsw.Connection, crawl_id: int, page: PageUpdate, *, is_polled: bool) -> str | None:
    """Record an occurrence of `page` and return its key, or None if it may be another stored version."""
    url = page.key
    version = f"{url}\n{page.digest}"
    query = "INSERT OR IGNORE INTO url_occurrences VALUES (?, ?, ?, ?)"
    db.execute(query, (crawl_id, is_polled, version, page.position or 0))
    key_range_end = f"{url}\v"  # The character after the line feed.
    stored_keys = [
        key for (key,) in fetch_rows(db, _SELECT_KEYS_SQL, crawl_id, url, key_range_end, f"1 {url}")
    ]
    if not stored_keys:
        return f"{version} 1"
    query = "SELECT key FROM page_keys WHERE crawl_id = ? AND key = ?"
    while stored_keys[-1] == f"{len(stored_keys)} {url}" and (
        next_key := fetch_value(db, query, crawl_id, f"{len(stored_keys) + 1} {url}")
    ):
        stored_keys.append(next_key)
    stored_versions = {key.rpartition(" ")[0] if key.startswith(f"{url}\n") else key for key in stored_keys}
    if version not in stored_versions:
        # A webhook and a listing may render one page differently, so an unknown digest is a new page only if
        # its own channel has more versions of the URL than are stored.
        query = (
            "SELECT count(DISTINCT key) FROM url_occurrences "
            "WHERE crawl_id = ? AND polled = ? AND key > ? AND key < ?"
        )
        if fetch_value(db, query, crawl_id, is_polled, url, key_range_end) <= len(stored_versions):
            return stored_keys[0] if len(stored_keys) == 1 and "\n" not in stored_keys[0] else None
    query = "SELECT count(*) FROM url_occurrences WHERE crawl_id = ? AND polled = ? AND key = ?"
    return f"{version} {fetch_value(db, query, crawl_id, is_polled, version)}"
