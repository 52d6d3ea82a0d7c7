"""Counting, lookup and sorting in constant memory, in databases that are deleted even after a crash."""

from collections.abc import Iterable, Iterator

import apsw


def _create_temp_database(table_definition: str) -> apsw.Connection:
    db = apsw.Connection("")
    db.execute(
        f"PRAGMA journal_mode = OFF; PRAGMA cache_size = -16000; CREATE TABLE {table_definition}; BEGIN"
    ).fetchall()
    return db


class DiskCounter:
    def __init__(self) -> None:
        self._db = _create_temp_database("key_counts (key PRIMARY KEY, count) WITHOUT ROWID")

    def add(self, key: str | bytes) -> int:
        """Increment the count of `key`, and return the new count."""
        query = (
            "INSERT INTO key_counts VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        )
        occurrence_count: int = self._db.execute(query, (key,)).get
        return occurrence_count

    def __contains__(self, key: str | bytes) -> bool:
        return self._db.execute("SELECT 1 FROM key_counts WHERE key = ?", (key,)).get is not None

    def close(self) -> None:
        self._db.close()


class DiskMap:
    def __init__(self) -> None:
        self._db = _create_temp_database("entries (key PRIMARY KEY, value) WITHOUT ROWID")

    def __setitem__(self, key: str, value: bytes) -> None:
        self._db.execute("REPLACE INTO entries VALUES (?, ?)", (key, value))

    def pop(self, key: str) -> bytes | None:
        """Delete `key`, and return its value, or None if it is absent."""
        value: bytes | None = self._db.execute(
            "DELETE FROM entries WHERE key = ? RETURNING value", (key,)
        ).get
        return value

    def close(self) -> None:
        self._db.close()


def sort_on_disk(triples: Iterable[tuple[str, str, str]]) -> Iterator[tuple[str, str, str]]:
    """Return an iterator over the sorted `triples`. Consumes all of `triples` before it returns."""
    db = _create_temp_database("triples (first, second, third)")
    db.executemany("INSERT INTO triples VALUES (?, ?, ?)", triples)
    return db.execute("SELECT * FROM triples ORDER BY first, second, third")
