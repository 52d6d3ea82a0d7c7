"""The latest check of each link target of a crawl."""

from collections.abc import Iterable

import apsw
import msgspec

from crawlmon.model.audit import LinkCheck
from crawlmon.store.database import fetch_rows, fetch_value, write_transaction

_decode_check = msgspec.json.Decoder(LinkCheck).decode


class LinkCheckRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_by_crawl(self, crawl_id: int) -> list[LinkCheck]:
        rows = fetch_rows(self._db, "SELECT state FROM link_checks WHERE crawl_id = ?", crawl_id)
        return [_decode_check(state) for (state,) in rows]

    def get_version(self, crawl_id: int) -> tuple[int, float]:
        """Return the number of checks and the time of the latest one, or 0 for both."""
        query = "SELECT count(*), coalesce(max(checked_at), 0) FROM link_checks WHERE crawl_id = ?"
        version: tuple[int, float] = fetch_value(self._db, query, crawl_id)
        return version

    def save_checks(self, crawl_id: int, checks: Iterable[LinkCheck]) -> None:
        """Replace the earlier checks of the same URLs. Saves nothing if the crawl has been deleted."""
        with write_transaction(self._db):
            self._db.executemany(
                "REPLACE INTO link_checks SELECT id, ?, ?, ? FROM crawls WHERE id = ? AND state NOT NULL",
                [
                    (check.url, check.checked_at, msgspec.json.encode(check).decode(), crawl_id)
                    for check in checks
                ],
            )
