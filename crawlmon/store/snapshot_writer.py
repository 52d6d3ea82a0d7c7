"""The writes to a snapshot.

A snapshot's pages are those of a hidden crawl, which owns a blob for each. Packing stores the texts once, so
the copies are small, and deleting a run cannot affect them.
"""

import uuid
from collections.abc import Iterable

import msgspec
from msgspec.structs import astuple, replace

from crawlmon.model import Crawl, JobStatus, Source
from crawlmon.model.crawl import get_host
from crawlmon.model.site import ChangeKind, PageState, Site, SnapshotEntry
from crawlmon.store.database import fetch_value
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.pages import PageRow, build_page_id, get_crawl_id, get_page_index
from crawlmon.store.transaction import Transaction


def create_snapshot_crawl(transaction: Transaction, source: Source, site_id: int, started_at: float) -> Crawl:
    """`started_at` must precede the site's runs, so that a search over all crawls prefers their pages."""
    crawl = transaction.get_or_create_crawl(source, f"snapshot-{uuid.uuid4()}")
    assert crawl is not None
    crawl.site_id = site_id
    crawl.is_snapshot = True
    crawl.status = JobStatus.COMPLETED
    crawl.started_at = started_at
    crawl.ended_at = transaction.now
    crawl.reconciled_page_count = crawl.provider_stats.reported_page_count = 0
    crawl.poll_state.next_poll_at = None
    return crawl


class SnapshotWriter:
    """Applies changes of the run `run_crawl_id` as the revision after `site.revision`.

    Requires the site's lock. The snapshot is valid after each call, so a run can span transactions.
    """

    def __init__(self, transaction: Transaction, site: Site, run_crawl_id: int) -> None:
        if (crawl := transaction.find_crawl(site.snapshot_crawl_id)) is None:
            raise CrawlDeletedError
        self._transaction = transaction
        self._store = transaction.store
        self._db = transaction.store.db
        self._crawl = crawl
        self._site_id = site.id
        self._revision = site.revision + 1
        self._run_crawl_id = run_crawl_id

    def save_page(
        self,
        entry: SnapshotEntry | None,
        page: PageRow,
        page_json: bytes,
        fingerprint: bytes,
        text_length: int,
    ) -> None:
        """Copy the run's `page` into the snapshot, as a new page or as the new version of `entry`."""
        crawl = self._crawl
        url = entry.url if entry else page.url
        if (page_id := self._find_page_id(url)) is None:
            page_id = build_page_id(crawl.id, crawl.page_count)
            self._record_change(url, ChangeKind.ADDED, None, page.id)
            crawl.first_host = crawl.first_host or get_host(url)
            self._set_page_count(crawl.page_count + 1)
        else:
            self._record_change(url, ChangeKind.CHANGED, page_id, page.id)
            self._discard_content(page_id)
        copy = replace(
            page,
            id=page_id,
            url=url,
            redirected_to="" if page.final_url == url else page.final_url,
            change_type="",
            blob_id=self._store.blobs.add(crawl.id, page_json),
            byte_offset=0,
        )
        self._store.pages.save(copy)
        self._copy_screenshots(page.id, page_id)
        new_entry = SnapshotEntry(
            url=url,
            fetch_url=page.url,
            page_id=page_id,
            state=PageState.GOOD,
            state_since=self._transaction.now,
            fingerprint=fingerprint,
            text_length=text_length,
            added_revision=entry.added_revision if entry else self._revision,
            revision=self._revision,
        )
        values = (self._site_id, *astuple(new_entry))
        self._db.execute(f"REPLACE INTO snapshot_entries VALUES ({', '.join('?' * len(values))})", values)

    def remove_page(self, url: str, reason: str) -> None:
        """Replace the entry of `url` with a tombstone. The last page takes its id, to keep ids contiguous."""
        if (page_id := self._find_page_id(url)) is None:
            return
        self._record_change(url, ChangeKind.REMOVED, page_id, None)
        self._discard_content(page_id)
        self._db.execute(
            "UPDATE snapshot_entries SET page_id = NULL, state = ?, state_since = ?, reason = ?, "
            "revision = ? WHERE page_id = ?",
            (PageState.REMOVED, self._transaction.now, reason, self._revision, page_id),
        )
        last_page_id = build_page_id(self._crawl.id, self._crawl.page_count - 1)
        if last_page_id != page_id:
            self._move_page(last_page_id, page_id)
        self._db.execute("DELETE FROM pages WHERE id = ?", (last_page_id,))
        self._set_page_count(self._crawl.page_count - 1)

    def update_states(self, entries: Iterable[SnapshotEntry]) -> None:
        """Save `fetch_url`, `state` and `reason` of `entries`. A new `state` resets `state_since`."""
        now = self._transaction.now
        self._db.executemany(
            "UPDATE snapshot_entries SET state_since = iif(state = ?1, state_since, ?2), state = ?1, "
            "reason = ?3, fetch_url = ?4 WHERE site_id = ?5 AND url = ?6",
            [
                (entry.state, now, entry.reason, entry.fetch_url, self._site_id, entry.url)
                for entry in entries
            ],
        )

    def release_old_blobs(self) -> None:
        """Transfer the blobs of replaced and removed pages to the run, so that they are deleted with it."""
        id_range = (build_page_id(self._crawl.id, 0), build_page_id(self._crawl.id + 1, 0))
        if self._store.crawls.get_by_id(self._run_crawl_id):
            for table in ("loose_blobs", "packed_blobs"):
                self._db.execute(
                    f"UPDATE {table} SET crawl_id = ? WHERE crawl_id = ? "
                    "AND id NOT IN (SELECT blob_id FROM pages WHERE id >= ? AND id < ?)",
                    (self._run_crawl_id, self._crawl.id, *id_range),
                )

    def _find_page_id(self, url: str) -> int | None:
        query = "SELECT page_id FROM snapshot_entries WHERE site_id = ? AND url = ?"
        page_id: int | None = fetch_value(self._db, query, self._site_id, url)
        return page_id

    def _record_change(
        self, url: str, kind: ChangeKind, old_page_id: int | None, new_page_id: int | None
    ) -> None:
        old_page = self._store.pages.list_by_ids([old_page_id])[0] if old_page_id else None
        self._db.execute(
            "REPLACE INTO snapshot_changes VALUES (?, ?, ?, ?, ?)",
            (self._run_crawl_id, url, kind, msgspec.json.encode(old_page).decode(), new_page_id),
        )

    def _discard_content(self, page_id: int) -> None:
        self._db.execute("DELETE FROM screenshots WHERE page_id = ?", (page_id,))
        self._transaction.set_page_damaged(self._crawl, page_id, is_damaged=False)
        self._set_page_count(self._crawl.page_count)

    def _move_page(self, old_page_id: int, new_page_id: int) -> None:
        (page,) = self._store.pages.list_by_ids([old_page_id])
        self._store.pages.save(replace(page, id=new_page_id))
        self._copy_screenshots(old_page_id, new_page_id)
        self._db.execute(
            "UPDATE snapshot_entries SET page_id = ? WHERE page_id = ?;"
            "UPDATE damaged_pages SET page_id = ? WHERE crawl_id = ? AND page_id = ?;"
            "DELETE FROM screenshots WHERE page_id = ?",
            (new_page_id, old_page_id, new_page_id, self._crawl.id, old_page_id, old_page_id),
        )

    def _copy_screenshots(self, source_page_id: int, target_page_id: int) -> None:
        """Copy the saved and the pending screenshots. If the source is not scanned yet, scan the target."""
        self._db.execute(
            "INSERT INTO screenshots SELECT NULL, ?, ?, position, attempt_count, retry_at, error_message, "
            "extension, checksum, data FROM screenshots WHERE page_id = ?",
            (self._crawl.id, target_page_id, source_page_id),
        )
        self._db.execute(
            "UPDATE screenshot_scans SET page_count = min(page_count, ?) WHERE crawl_id = ? "
            "AND ? >= coalesce((SELECT page_count FROM screenshot_scans WHERE crawl_id = ?), 0)",
            (
                get_page_index(target_page_id),
                self._crawl.id,
                get_page_index(source_page_id),
                get_crawl_id(source_page_id),
            ),
        )

    def _set_page_count(self, page_count: int) -> None:
        """Keep the crawl reconciled and assessed: it has only good pages."""
        crawl = self._crawl
        crawl.page_count = crawl.reconciled_page_count = crawl.provider_stats.reported_page_count = page_count
        crawl.ended_at = crawl.last_page_at = self._transaction.now
        crawl.assessment = replace(
            crawl.assessment, page_count=page_count, content_revision=crawl.content_revision
        )
