"""SQLite connection settings, transactions and query helpers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

LOCK_TIMEOUT_SECONDS = 5.0
MAX_WAL_BYTES = 32 << 20


def connect(path: Path) -> apsw.Connection:
    """Open the existing file `path`, with a lock timeout of `LOCK_TIMEOUT_SECONDS`."""
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    set_lock_timeout(db, LOCK_TIMEOUT_SECONDS)
    return db


def set_lock_timeout(db: apsw.Connection, timeout_seconds: float) -> None:
    # SQLite's default busy handler backs off to 100 ms, and would miss the intervals between an engine's
    # commits under load.
    deadline = 0.0

    def should_retry(attempt_count: int) -> bool:
        nonlocal deadline
        if attempt_count == 0:
            deadline = time.monotonic() + timeout_seconds
        time.sleep(0.001)
        return time.monotonic() < deadline

    db.set_busy_handler(should_retry if timeout_seconds else None)


def disable_commit_fsync(db: apsw.Connection) -> None:
    """Use for repeatable work: a power failure can roll back the last commits, each atomically."""
    db.pragma("synchronous", "NORMAL")


def configure_for_event_loop(db: apsw.Connection) -> None:
    """Disable the busy handler and size the cache to hold an entire commit, so that no statement blocks."""
    set_lock_timeout(db, 0)
    db.pragma("cache_size", -32_000)


def try_begin_transaction(db: apsw.Connection) -> bool:
    """Acquire the write lock. Return False if another connection holds it."""
    try:
        begin_transaction(db)
    except apsw.BusyError:
        return False
    return True


def begin_transaction(db: apsw.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")


def commit_transaction(db: apsw.Connection) -> None:
    db.execute("COMMIT")


def rollback_transaction(db: apsw.Connection) -> None:
    if db.in_transaction:
        db.execute("ROLLBACK")


@contextmanager
def write_transaction(db: apsw.Connection) -> Iterator[None]:
    """Run the block atomically with the write lock held. Joins the open transaction if there is one."""
    if db.in_transaction:
        yield
        return
    begin_transaction(db)
    try:
        yield
        commit_transaction(db)
    finally:
        rollback_transaction(db)


@contextmanager
def read_transaction(db: apsw.Connection) -> Iterator[None]:
    """Run the block's reads on one snapshot, or in the open transaction if there is one.

    Keep it short: an open snapshot blocks WAL checkpoints.
    """
    if db.in_transaction:
        yield
        return
    db.execute("BEGIN")
    try:
        yield
    finally:
        # Retry, because an `interrupt()` that targets a query can abort the ROLLBACK instead.
        while db.in_transaction:
            with suppress(apsw.InterruptError):
                db.execute("ROLLBACK")


def fetch_value(db: apsw.Connection, sql: str, *parameters: apsw.SQLiteValue) -> Any:
    """Return the single value or row that `sql` produces, or None if it produces no row."""
    return db.execute(sql, parameters).get


def fetch_rows(db: apsw.Connection, sql: str, *parameters: apsw.SQLiteValue) -> list[Any]:
    """Return all rows as a list, so that no open cursor blocks WAL checkpoints."""
    return db.execute(sql, parameters).fetchall()
