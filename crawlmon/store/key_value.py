"""Singleton records, such as the settings and the engine status."""

from typing import Any

import apsw
import msgspec

from crawlmon.model import StoredRecord
from crawlmon.store.database import fetch_value, write_transaction


class KeyValueRepository:
    """Stores each record as JSON under its `storage_key`. Absent fields take their defaults."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get[T: StoredRecord](self, record_type: type[T]) -> T:
        encoded = fetch_value(self._db, "SELECT value FROM key_values WHERE key = ?", record_type.storage_key)
        return msgspec.json.decode(encoded or "{}", type=record_type)

    def put(self, record: StoredRecord) -> None:
        encoded = msgspec.json.encode(record).decode()
        self._db.execute("REPLACE INTO key_values VALUES (?, ?)", (record.storage_key, encoded))

    def update(self, record_type: type[StoredRecord], /, **fields: Any) -> None:
        with write_transaction(self._db):
            self.put(msgspec.structs.replace(self.get(record_type), **fields))
