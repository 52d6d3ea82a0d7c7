"""Detection of corrupt data, and reads that skip corrupt rows."""

from collections.abc import Callable, Sequence
from typing import Any

import apsw
import msgspec
from xxhash import xxh3_64_intdigest

from crawlmon.store.database import fetch_rows

# Raised for a broken B-tree or overflow chain, invalid UTF-8, and a value of the wrong type.
CORRUPT_ROW_ERRORS = (apsw.CorruptError, apsw.TooBigError, UnicodeDecodeError, msgspec.ValidationError)

_encode_row = msgspec.msgpack.Encoder().encode


def compute_checksum(data: bytes) -> int:
    """Return 32 bits of the XXH3 hash of `data`, as a signed integer, which SQLite stores in four bytes."""
    return (xxh3_64_intdigest(data) >> 32) - (1 << 31)


def compute_row_checksum(values: Sequence[object]) -> int:
    return compute_checksum(_encode_row(values))


def fetch_readable_rows[T](fetch: Callable[[Sequence[int]], list[T]], row_ids: Sequence[int]) -> list[T]:
    """Return `fetch(row_ids)`, without the rows that raise one of `CORRUPT_ROW_ERRORS`."""
    try:
        return fetch(row_ids) if row_ids else []
    except CORRUPT_ROW_ERRORS:
        if len(row_ids) == 1:
            return []
    middle = len(row_ids) // 2
    return fetch_readable_rows(fetch, row_ids[:middle]) + fetch_readable_rows(fetch, row_ids[middle:])


def select_readable_rows(db: apsw.Connection, query: str, row_ids: Sequence[int]) -> list[Any]:
    """Run `query`, whose parameter is a JSON array of ids, and omit the rows that cannot be read."""
    return fetch_readable_rows(lambda ids: fetch_rows(db, query, str(list(ids))), row_ids)
