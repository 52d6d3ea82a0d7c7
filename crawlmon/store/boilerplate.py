"""The boilerplate that was learned from each crawl. `pipeline/cleaning.py` encodes and decodes it."""

import apsw

from crawlmon.store.corruption import compute_checksum, select_readable_rows
from crawlmon.store.database import fetch_rows


class BoilerplateRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get_versions(self, crawl_id: int) -> dict[int, bytes]:
        """Return the data of each version that matches its checksum, oldest first."""
        query = (
            "SELECT version, checksum, coalesce(CAST(data AS BLOB), x'') FROM boilerplate "
            "WHERE crawl_id IN (SELECT value FROM json_each(?)) ORDER BY version"
        )
        rows = select_readable_rows(self._db, query, [crawl_id])
        return {version: data for version, checksum, data in rows if compute_checksum(data) == checksum}

    def get_crawl_ids(self) -> set[int]:
        return {crawl_id for (crawl_id,) in fetch_rows(self._db, "SELECT DISTINCT crawl_id FROM boilerplate")}

    def put_version(self, crawl_id: int, version: int, data: bytes) -> None:
        """Does nothing if the crawl is deleted."""
        self._db.execute(
            "REPLACE INTO boilerplate SELECT id, ?, ?, ? FROM crawls WHERE id = ? AND state NOT NULL",
            (version, compute_checksum(data), data, crawl_id),
        )
