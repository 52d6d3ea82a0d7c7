"""Rejected deliveries, stored up to a size limit so that they can be ingested once a secret is corrected."""

import math

import apsw
from msgspec import Struct

from crawlmon.model import Delivery
from crawlmon.store.database import fetch_rows, fetch_value, write_transaction
from crawlmon.store.deliveries import serialize_delivery

MAX_BYTES_PER_SOURCE = 256 << 20
# Without this limit, a few large forged requests would evict all other rejected deliveries.
MAX_STORED_BODY_BYTES = 16 << 20
# Added to the size of each delivery, so that the byte limit also bounds the number of empty requests.
_OVERHEAD_BYTES = 4096

_IS_REJECTED_SQL = "status != 'accepted' AND status = 'refused' AND source = ?"


class RejectionStats(Struct):
    source: str
    stored_count: int
    stored_bytes: int
    evicted_count: int
    last_reason: str | None


class RejectedDeliveryRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def add(
        self, source: str, delivery: Delivery, reason: str, max_bytes: int = MAX_BYTES_PER_SOURCE
    ) -> None:
        """Log `delivery` as rejected, and evict the oldest rejections of `source` beyond `max_bytes`."""
        if len(delivery.body) > MAX_STORED_BODY_BYTES:
            self._update_stats(source, count_delta=0, bytes_delta=0, evicted=True)
            return
        serialized = serialize_delivery(delivery)
        with write_transaction(self._db):
            self._db.execute(
                "INSERT INTO deliveries VALUES (NULL, ?, NULL, ?, '', 'refused', ?, NULL, ?);"
                "INSERT INTO rejected_bodies VALUES (last_insert_rowid(), ?)",
                (source, delivery.received_at, reason, len(delivery.body), serialized),
            )
            stored_bytes = self._update_stats(
                source, count_delta=1, bytes_delta=len(serialized) + _OVERHEAD_BYTES
            )
            while stored_bytes > max_bytes:
                oldest_id = fetch_value(
                    self._db, f"SELECT min(id) FROM deliveries WHERE {_IS_REJECTED_SQL}", source
                )
                stored_bytes = self.remove(source, oldest_id, evicted=True)

    def remove(self, source: str, delivery_id: int, *, evicted: bool = False) -> int:
        """Delete one rejected delivery, and return the remaining `stored_bytes` of `source`."""
        size = fetch_value(
            self._db, "SELECT length(data) FROM rejected_bodies WHERE delivery_id = ?", delivery_id
        )
        if size is None:
            return self._update_stats(source, count_delta=0, bytes_delta=0)
        self._db.execute(
            "DELETE FROM rejected_bodies WHERE delivery_id = ?; DELETE FROM deliveries WHERE id = ?",
            (delivery_id, delivery_id),
        )
        return self._update_stats(
            source, count_delta=-1, bytes_delta=-size - _OVERHEAD_BYTES, evicted=evicted
        )

    def update_reason(self, delivery_id: int, reason: str) -> None:
        self._db.execute("UPDATE deliveries SET reason = ? WHERE id = ?", (reason, delivery_id))

    def clear(self, source: str) -> None:
        with write_transaction(self._db):
            self._db.execute(
                "DELETE FROM rejected_bodies WHERE delivery_id IN "
                f"(SELECT id FROM deliveries WHERE {_IS_REJECTED_SQL});"
                f"DELETE FROM deliveries WHERE {_IS_REJECTED_SQL};"
                "DELETE FROM rejection_stats WHERE source = ?",
                (source, source, source),
            )

    def list_stats(self) -> list[RejectionStats]:
        """Return the statistics of each source that has stored or evicted rejections."""
        query = (
            "SELECT stats.*, reason FROM rejection_stats AS stats LEFT JOIN deliveries ON id = "
            f"(SELECT max(id) FROM deliveries WHERE {_IS_REJECTED_SQL.replace('?', 'stats.source')}) "
            "WHERE stored_count OR evicted_count"
        )
        return [RejectionStats(*row) for row in fetch_rows(self._db, query)]

    def find_last_reason(self, source: str, start_time: float, end_time: float = math.inf) -> str | None:
        """Return the reason of the newest rejection of `source` that was received in the time range."""
        query = (
            f"SELECT reason FROM deliveries WHERE {_IS_REJECTED_SQL} AND received_at BETWEEN ? AND ? "
            "ORDER BY id DESC LIMIT 1"
        )
        reason: str | None = fetch_value(self._db, query, source, start_time, end_time)
        return reason

    def _update_stats(self, source: str, *, count_delta: int, bytes_delta: int, evicted: bool = False) -> int:
        query = (
            "INSERT INTO rejection_stats VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE "
            "SET stored_count = stored_count + ?2, stored_bytes = stored_bytes + ?3, "
            "evicted_count = evicted_count + ?4 RETURNING stored_bytes"
        )
        return int(fetch_value(self._db, query, source, count_delta, bytes_delta, evicted))
