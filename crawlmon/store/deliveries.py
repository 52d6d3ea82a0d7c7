"""The log of webhook requests."""

import apsw
import msgspec

from crawlmon.model import Delivery, DeliveryStatus
from crawlmon.store.blobs import BlobRepository
from crawlmon.store.database import fetch_rows, fetch_value


class DeliveryRow(msgspec.Struct):
    id: int
    source: str
    crawl_id: int | None
    received_at: float
    type: str
    status: str  # A DeliveryStatus value.
    reason: str
    blob_id: int | None
    size: int


class DeliveryFilter(msgspec.Struct, frozen=True, kw_only=True):
    source: str | None = None
    crawl_id: int | None = None
    status: DeliveryStatus | None = None
    type: str | None = None


def serialize_delivery(delivery: Delivery) -> bytes:
    return delivery.body + msgspec.json.encode(delivery.headers)


def deserialize_delivery(serialized: bytes, body_size: int, received_at: float) -> Delivery:
    return Delivery(msgspec.json.decode(serialized[body_size:]), serialized[:body_size], received_at)


class DeliveryRepository:
    def __init__(self, db: apsw.Connection, blobs: BlobRepository) -> None:
        self._db = db
        self._blobs = blobs

    def list_recent(
        self,
        delivery_filter: DeliveryFilter,
        *,
        limit: int,
        before_id: int | None = None,
        after_id: int | None = None,
    ) -> list[DeliveryRow]:
        values_by_condition = {
            f"{column} = ?": value for column, value in msgspec.structs.asdict(delivery_filter).items()
        }
        values_by_condition |= {"id < ?": before_id, "id > ?": after_id}
        conditions = [condition for condition, value in values_by_condition.items() if value is not None]
        parameters = [value for value in values_by_condition.values() if value is not None]
        if delivery_filter.status not in (None, DeliveryStatus.ACCEPTED):
            # SQLite uses the partial index `unaccepted_deliveries` only if the query repeats its condition.
            conditions.insert(0, "status != 'accepted'")
        query = f"SELECT * FROM deliveries WHERE {' AND '.join(conditions) or 1} ORDER BY id DESC LIMIT ?"
        return [DeliveryRow(*row) for row in fetch_rows(self._db, query, *parameters, limit)]

    def read(self, row: DeliveryRow) -> Delivery | None:
        """Return the request as received, or None if its body was evicted or its crawl was deleted."""
        if row.blob_id is not None:
            serialized = self._blobs.read(row.blob_id)
        else:
            serialized = fetch_value(
                self._db, "SELECT data FROM rejected_bodies WHERE delivery_id = ?", row.id
            )
        return None if serialized is None else deserialize_delivery(serialized, row.size, row.received_at)

    def append(
        self,
        source: str,
        delivery: Delivery,
        status: DeliveryStatus,
        *,
        event_type: str = "",
        reason: str = "",
        crawl_id: int | None = None,
        keep_body: bool = True,
    ) -> int | None:
        """Log `delivery`, and return the id of its blob, or None if `keep_body` is False."""
        blob_id = self._blobs.add(crawl_id, serialize_delivery(delivery)) if keep_body else None
        self._db.execute(
            "INSERT INTO deliveries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                source,
                crawl_id,
                delivery.received_at,
                event_type,
                status,
                reason,
                blob_id,
                len(delivery.body),
            ),
        )
        return blob_id
