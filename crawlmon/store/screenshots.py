"""The screenshots of pages, and the queue of those that are not downloaded yet."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import apsw
from msgspec import Struct

from crawlmon.store.corruption import CORRUPT_ROW_ERRORS, compute_checksum
from crawlmon.store.database import fetch_rows, fetch_value, write_transaction
from crawlmon.store.pages import build_page_id, get_crawl_id, get_page_index


class ScreenshotRow(Struct):
    page_id: int
    position: int  # The index in `list_screenshot_urls`.
    attempt_count: int
    retry_at: float | None  # None if the screenshot is saved, or has failed permanently.
    error_message: str
    extension: str  # Includes the dot. Empty unless the screenshot is saved.


_SELECT_SQL = f"SELECT {', '.join(ScreenshotRow.__struct_fields__)} FROM screenshots"
_CRAWL_FILTER_SQL = "state NOT NULL AND (?1 IS NULL OR crawls.id IN (SELECT value FROM json_each(?1)))"


class ScreenshotRepository:
    """In each method, a `crawl_ids` of None selects every crawl that is not deleted."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_by_page(self, page_id: int) -> list[ScreenshotRow]:
        rows = fetch_rows(self._db, f"{_SELECT_SQL} WHERE page_id = ? ORDER BY position", page_id)
        return [ScreenshotRow(*row) for row in rows]

    def read_image(self, row: ScreenshotRow) -> bytes | None:
        """Return None if the screenshot is not saved, is damaged, or its crawl was purged."""
        query = "SELECT data, checksum FROM screenshots WHERE page_id = ? AND position = ?"
        with suppress(*CORRUPT_ROW_ERRORS):
            image, checksum = fetch_value(self._db, query, row.page_id, row.position) or (b"", 0)
            if isinstance(image, bytes) and image and compute_checksum(image) == checksum:
                return image
        return None

    def count_unsaved_by_error(self, crawl_id: int) -> dict[str, int]:
        query = (
            "SELECT error_message, count(*) FROM screenshots WHERE crawl_id = ? AND error_message != '' "
            "GROUP BY 1 ORDER BY 2 DESC"
        )
        return dict(fetch_rows(self._db, query, crawl_id))

    def list_unscanned_crawls(self, crawl_ids: Sequence[int] | None) -> list[tuple[int, int]]:
        """Return (crawl id, scanned page count) for each crawl with pages that are not scanned for links."""
        query = (
            "SELECT id, coalesce(page_count, 0) AS scanned_count "
            f"FROM crawls LEFT JOIN screenshot_scans ON crawl_id = id WHERE {_CRAWL_FILTER_SQL} "
            "AND EXISTS (SELECT 1 FROM pages WHERE pages.id = crawls.id * ?2 + scanned_count) "
            "ORDER BY id DESC"
        )
        return fetch_rows(self._db, query, _encode_ids(crawl_ids), build_page_id(1, 0))

    def list_pending_crawl_ids(self) -> set[int]:
        """Return the crawls that have a pending download, or pages that are not scanned."""
        rows = fetch_rows(self._db, "SELECT DISTINCT crawl_id FROM screenshots WHERE retry_at NOT NULL")
        return {row[0] for row in (*rows, *self.list_unscanned_crawls(None))}

    def record_scan(self, crawl_id: int, page_count: int, keys: Iterable[tuple[int, int]]) -> None:
        """Enqueue `keys`, the (page id, position) pairs found up to `page_count`. Idempotent."""
        with write_transaction(self._db):
            if fetch_value(self._db, "SELECT 1 FROM crawls WHERE id = ? AND state NOT NULL", crawl_id):
                self._db.execute("REPLACE INTO screenshot_scans VALUES (?, ?)", (crawl_id, page_count))
                self._db.executemany(
                    "INSERT OR IGNORE INTO screenshots (crawl_id, page_id, position) VALUES (?, ?, ?)",
                    [(crawl_id, *key) for key in keys],
                )

    def reset_page(self, page_id: int) -> None:
        """Delete the screenshots of a replaced page, and have the page scanned again."""
        self._db.execute(
            "DELETE FROM screenshots WHERE page_id = ?; "
            "UPDATE screenshot_scans SET page_count = min(page_count, ?) WHERE crawl_id = ?",
            (page_id, get_page_index(page_id), get_crawl_id(page_id)),
        )

    def list_due(self, crawl_ids: Sequence[int] | None, now: float) -> list[ScreenshotRow]:
        query = (
            f"{_SELECT_SQL} CROSS JOIN crawls ON crawls.id = crawl_id "
            f"WHERE retry_at <= ?2 AND {_CRAWL_FILTER_SQL} ORDER BY retry_at"
        )
        return [ScreenshotRow(*row) for row in fetch_rows(self._db, query, _encode_ids(crawl_ids), now)]

    def save_image(self, row: ScreenshotRow, extension: str, image: bytes) -> None:
        self._db.execute(
            "UPDATE screenshots SET retry_at = NULL, error_message = '', extension = ?, data = ?, "
            "checksum = ? WHERE page_id = ? AND position = ?",
            (extension, image, compute_checksum(image), row.page_id, row.position),
        )

    def record_failure(self, row: ScreenshotRow, error_message: str, retry_at: float | None) -> None:
        """Has no effect if another process has saved the screenshot."""
        self._db.execute(
            "UPDATE screenshots SET attempt_count = attempt_count + 1, retry_at = ?, error_message = ? "
            "WHERE page_id = ? AND position = ? AND extension = ''",
            (retry_at, error_message, row.page_id, row.position),
        )


def _encode_ids(crawl_ids: Sequence[int] | None) -> str | None:
    return None if crawl_ids is None else str(list(crawl_ids))
