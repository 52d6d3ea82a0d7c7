"""The crawler's persistent queue and outbox.

A page, its links and the job's counters are written in one transaction, so a resumed crawl neither loses
nor repeats a result. One commit covers many pages.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any

import msgspec

from crawlmon.crawler.job import JobDirectory, read_state
from crawlmon.model import FailureKind, PageFailure
from crawlmon.utils.url_keys import compute_url_key


class UrlState(StrEnum):
    QUEUED = "queued"
    ACTIVE = "active"
    STORED = "stored"  # As a page, or as the redirect target of a page.
    REJECTED = "rejected"  # Skipped, failed or cancelled.


class Frontier:
    def __init__(self, directory: JobDirectory) -> None:
        self._database = directory.open_database()
        # A result that the store has read must survive a power failure, or its id would be reused.
        self._database.pragma("synchronous", "FULL")
        self._database.execute("BEGIN IMMEDIATE")
        self.requeue_active_urls()
        self.state = read_state(self._database)

    def close(self) -> None:
        """Discard the changes since the last commit."""
        self._database.close()

    def commit_changes(self) -> None:
        self._database.execute(
            "UPDATE job_state SET state = ?1 WHERE state != ?1", (msgspec.json.encode(self.state),)
        )
        self._database.execute("COMMIT; BEGIN IMMEDIATE")

    def delete_results(self, last_result_id: int) -> None:
        self._database.execute("DELETE FROM results WHERE id <= ?", (last_result_id,))

    def get_url_state(self, url: str) -> UrlState | None:
        state = self._fetch_value("SELECT state FROM urls WHERE url = ?", url)
        return None if state is None else UrlState(state)

    def enqueue_url(self, url: str, depth: int) -> None:
        """Queue a new URL, or lower the depth of a queued one."""
        if self._write_row("INSERT OR IGNORE INTO urls VALUES (NULL, ?, ?, 'queued')", url, depth):
            self.state.pending_count += 1
        else:
            self._database.execute("UPDATE urls SET depth = ?1 WHERE url = ?2 AND depth > ?1", (depth, url))

    def claim_url(self, max_depth: float) -> tuple[str, int] | None:
        """Return the next URL in breadth-first order and its depth, and mark it active."""
        query = "SELECT url, depth FROM urls WHERE state = 'queued' AND depth <= ? ORDER BY depth, id LIMIT 1"
        claim: tuple[str, int] | None = self._fetch_value(query, max_depth)
        if claim:
            self._write_row("UPDATE urls SET state = 'active' WHERE url = ?", claim[0])
        return claim

    def requeue_active_urls(self) -> None:
        self._database.execute("UPDATE urls SET state = 'queued' WHERE state = 'active'")

    def record_page(self, url: str, final_url: str, document: bytes) -> None:
        self._set_final_state(url, UrlState.STORED)
        if final_url != url:
            self._write_row("INSERT OR IGNORE INTO urls VALUES (NULL, ?, 0, 'stored')", final_url)
        self._database.execute("INSERT INTO results VALUES (NULL, 1, ?)", (document,))
        self.state.page_count += 1

    def record_failure(self, failure: PageFailure) -> None:
        self._set_final_state(failure.url, UrlState.REJECTED)
        self._database.execute("INSERT INTO results VALUES (NULL, 0, ?)", (msgspec.json.encode(failure),))
        if failure.kind is FailureKind.FAILED:
            self.state.failure_count += 1

    def register_fingerprints(self, url: str, fingerprints: list[bytes]) -> str | None:
        """Return the URL that already has one of `fingerprints`. If there is none, assign them to `url`."""
        query = "SELECT url FROM page_fingerprints WHERE fingerprint = ?"
        for fingerprint in fingerprints:
            if original_url := self._fetch_value(query, fingerprint):
                return str(original_url)
        self._database.executemany(
            "INSERT OR IGNORE INTO page_fingerprints VALUES (?, ?)",
            ((fingerprint, url) for fingerprint in fingerprints),
        )
        return None

    def increment_variant_count(self, key: str) -> int:
        query = "INSERT INTO url_variants VALUES (?, 1) ON CONFLICT DO UPDATE SET url_count = url_count + 1"
        return int(self._fetch_value(f"{query} RETURNING url_count", key))

    def add_sitemap_urls(self, urls: list[str]) -> None:
        self._database.executemany(
            "INSERT OR IGNORE INTO sitemap_urls VALUES (?, ?)", ((url, compute_url_key(url)) for url in urls)
        )

    def iter_sitemap_urls(self) -> Iterator[str]:
        return (url for (url,) in self._database.execute("SELECT url FROM sitemap_urls ORDER BY rowid"))

    def is_in_sitemap(self, url: str, final_url: str, *, in_any_spelling: bool = False) -> bool | None:
        """None if the site has no sitemap, or if it was not read completely and lists neither URL."""
        if not self._fetch_value("SELECT 1 FROM sitemap_urls LIMIT 1"):
            return None
        if self._fetch_value("SELECT 1 FROM sitemap_urls WHERE url IN (?, ?) LIMIT 1", url, final_url):
            return True
        query = "SELECT 1 FROM sitemap_urls WHERE url_key = ? LIMIT 1"
        if in_any_spelling and self._fetch_value(query, compute_url_key(final_url)):
            return True
        return None if "sitemap" in self.state.warnings else False

    def _set_final_state(self, url: str, state: UrlState) -> None:
        if self._write_row("UPDATE urls SET state = ? WHERE url = ?", state, url):
            self.state.pending_count -= 1
        else:
            self._database.execute("INSERT INTO urls VALUES (NULL, ?, 0, ?)", (url, state))

    def _write_row(self, query: str, *parameters: str | int) -> bool:
        """Return whether a row changed. RETURNING would copy each database page to a statement journal."""
        self._database.execute(query, parameters)
        return self._database.changes() > 0

    def _fetch_value(self, query: str, *parameters: str | bytes | float) -> Any:
        return self._database.execute(query, parameters).get
