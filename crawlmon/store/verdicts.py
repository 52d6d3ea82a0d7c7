"""The classifier's verdicts on pages, and the user's overrides. They are written through a Transaction."""

from collections.abc import Iterable, Mapping, Sequence

import apsw

from crawlmon.model.health import PageVerdict, SuspectReason
from crawlmon.store.corruption import compute_checksum, select_readable_rows
from crawlmon.store.database import fetch_rows

_REASON_SQL = (
    f"CASE override WHEN 0 THEN NULL WHEN 1 THEN coalesce(detected_reason, '{SuspectReason.USER}') "
    "ELSE detected_reason END"
)


class VerdictRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get_suspect_reasons(self, crawl_id: int) -> dict[int, SuspectReason]:
        """Return the reason for each suspect page by page id, in insertion order, with overrides applied."""
        query = (
            f"SELECT page_id, {_REASON_SQL} AS reason FROM verdicts WHERE crawl_id = ? AND reason NOT NULL"
        )
        return {page_id: SuspectReason(reason) for page_id, reason in fetch_rows(self._db, query, crawl_id)}

    def count_suspect_pages(self, crawl_id: int) -> dict[SuspectReason, int]:
        """Return the page count per reason, largest first, with overrides applied."""
        query = (
            f"SELECT {_REASON_SQL} AS reason, count(*) FROM verdicts WHERE crawl_id = ? AND reason NOT NULL "
            "GROUP BY 1 ORDER BY 2 DESC, 1"
        )
        return {SuspectReason(reason): count for reason, count in fetch_rows(self._db, query, crawl_id)}

    def get_by_page_ids(self, page_ids: Sequence[int]) -> dict[int, PageVerdict]:
        """Omits pages that have neither a detected reason nor an override."""
        return self._select_verdicts(
            "(crawl_id, page_id) IN (SELECT value >> 32, value FROM json_each(?))", str(list(page_ids))
        )

    def get_by_crawl(self, crawl_id: int, page_ids: range = range(1 << 62)) -> dict[int, PageVerdict]:
        """Omits pages that have neither a detected reason nor an override."""
        condition = "crawl_id = ? AND page_id >= ? AND page_id < ?"
        return self._select_verdicts(condition, crawl_id, page_ids.start, page_ids.stop)

    def list_accepted_page_ids(self) -> list[int]:
        """Return the pages of existing crawls that the user marked as not suspect."""
        query = "SELECT page_id FROM verdicts WHERE override = 0 AND crawl_id NOT IN purges"
        return [page_id for (page_id,) in fetch_rows(self._db, query)]

    def put_detected_reasons(self, crawl_id: int, reasons: Mapping[int, SuspectReason | None]) -> None:
        self._put_column("detected_reason", crawl_id, reasons.items())

    def put_overrides(self, crawl_id: int, page_ids: Iterable[int], override: bool | None) -> None:
        self._put_column("override", crawl_id, ((page_id, override) for page_id in page_ids))

    def get_cached_signals(self, crawl_id: int) -> bytes | None:
        """Return the data of `put_cached_signals`, or None if it is missing or fails its checksum."""
        query = (
            "SELECT checksum, coalesce(CAST(data AS BLOB), x'') FROM cached_signals "
            "WHERE crawl_id IN (SELECT value FROM json_each(?))"
        )
        rows = select_readable_rows(self._db, query, [crawl_id])
        return next((data for checksum, data in rows if compute_checksum(data) == checksum), None)

    def put_cached_signals(self, crawl_id: int, data: bytes) -> None:
        query = "REPLACE INTO cached_signals VALUES (?, ?, ?)"
        self._db.execute(query, (crawl_id, compute_checksum(data), data))

    def _put_column(self, column: str, crawl_id: int, values: Iterable[tuple[int, apsw.SQLiteValue]]) -> None:
        rows = [(crawl_id, page_id, value) for page_id, value in values]
        self._db.executemany(
            f"INSERT INTO verdicts (crawl_id, page_id, {column}) VALUES (?1, ?2, ?3) "
            f"ON CONFLICT DO UPDATE SET {column} = ?3",
            rows,
        )
        self._db.executemany(
            "DELETE FROM verdicts WHERE crawl_id = ? AND page_id = ? "
            "AND detected_reason ISNULL AND override ISNULL",
            [row[:2] for row in rows if row[2] is None],
        )

    def _select_verdicts(self, condition: str, *parameters: apsw.SQLiteValue) -> dict[int, PageVerdict]:
        query = f"SELECT page_id, detected_reason, override FROM verdicts WHERE {condition}"
        return {
            page_id: PageVerdict(
                reason and SuspectReason(reason), None if override is None else bool(override)
            )
            for page_id, reason, override in fetch_rows(self._db, query, *parameters)
        }
