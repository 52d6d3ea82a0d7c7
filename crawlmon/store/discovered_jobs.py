"""Results of job discovery: provider jobs that are not attached, and webhooks that were not delivered."""

from collections.abc import Iterable

import apsw
import msgspec

from crawlmon.model import RemoteJob, UndeliveredWebhook
from crawlmon.store.database import fetch_rows


class DiscoveredJob(msgspec.Struct):
    source: str
    job: RemoteJob
    discovered_at: float


class DiscoveredJobRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def add(self, source: str, job: RemoteJob, now: float) -> None:
        self._db.execute(
            "INSERT OR IGNORE INTO discovered_jobs (source, job_id, job, discovered_at) "
            "SELECT ?1, ?2, ?3, ?4 WHERE (?1, ?2) NOT IN tombstones",
            (source, job.job_id, msgspec.json.encode(job).decode(), now),
        )

    def list_pending(self) -> list[DiscoveredJob]:
        """Return the jobs of active sources that are not attached, deleted or dismissed, newest first."""
        query = (
            "SELECT source, job, discovered_at FROM discovered_jobs AS discovered WHERE NOT dismissed "
            "AND source IN (SELECT name FROM sources WHERE active) "
            "AND NOT EXISTS "
            "(SELECT 1 FROM crawls WHERE source = discovered.source AND job_id = discovered.job_id) "
            "AND (source, job_id) NOT IN tombstones ORDER BY discovered_at DESC"
        )
        rows = fetch_rows(self._db, query)
        return [
            DiscoveredJob(source, msgspec.json.decode(job_json, type=RemoteJob), discovered_at)
            for source, job_json, discovered_at in rows
        ]

    def dismiss_job(self, source: str, job_id: str) -> None:
        query = "UPDATE discovered_jobs SET dismissed = 1 WHERE source = ? AND job_id = ?"
        self._db.execute(query, (source, job_id))

    def add_undelivered_webhooks(self, source: str, webhooks: Iterable[UndeliveredWebhook]) -> None:
        self._db.executemany(
            "INSERT OR IGNORE INTO undelivered_webhooks VALUES (?, ?, ?, ?, ?)",
            [(source, *msgspec.structs.astuple(webhook)) for webhook in webhooks],
        )

    def list_undelivered_webhooks(self) -> list[tuple[str, UndeliveredWebhook]]:
        """Return (source name, webhook) pairs, newest first."""
        rows = fetch_rows(self._db, "SELECT * FROM undelivered_webhooks ORDER BY attempted_at DESC")
        return [(source, UndeliveredWebhook(*fields)) for source, *fields in rows]
