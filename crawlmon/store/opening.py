"""Opening `store.db`: creating it, or backing it up and migrating it from an earlier format."""

import errno
import shutil
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import apsw

from crawlmon.store.database import MAX_WAL_BYTES, connect, fetch_rows, fetch_value, write_transaction
from crawlmon.store.disk_reserve import release_reserve
from crawlmon.store.errors import STORAGE_ERRORS, StoreError, format_error
from crawlmon.store.schema import APPLICATION_ID, FORMAT_VERSION, SCHEMA
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.file_systems import find_network_file_system
from crawlmon.utils.formatting import format_size

# A migration needs free space for its backup, and for a WAL that contains all rewritten data.
_MIGRATION_SPACE_RATIO = 2.2
_MIGRATION_MARGIN_BYTES = 16 << 20
# Enough for the shared-memory files that SQLite creates even for a reader.
_OPEN_BYTES = 128 << 10


def open_store(data_directory: DataDirectory, *, read_only: bool = False) -> apsw.Connection:
    """Return a connection to a store of the current format.

    Raises StoreError, without modifying the file, if it is damaged, has a newer format, is not a store,
    or is on a network file system. With `read_only`, also if it is missing or has an earlier format.
    """
    path = data_directory.store_path
    if file_system := find_network_file_system(data_directory.path):
        raise StoreError(
            f"The data directory {data_directory.path} is on a network file system ({file_system}), where "
            "SQLite's write-ahead log can corrupt the store. Move the directory to a local disk, and set "
            "CRAWLMON_HOME to its new path."
        )
    try:
        if read_only:
            return _connect_read_only(path)
        data_directory.create_private_file(path)
        if shutil.disk_usage(data_directory.path).free < _OPEN_BYTES:
            release_reserve(data_directory.path, _OPEN_BYTES)
        if (db := _connect_if_current(path)) is None:
            _initialize_store(data_directory)
            db = connect(path)
        _validate_schema(db)
        db.pragma("synchronous", "FULL")
        db.pragma("fullfsync", True)  # On macOS, plain fsync leaves the data in the drive's cache.
        db.pragma("secure_delete", "FAST")  # Zeroes deleted rows within a database page, at no I/O cost.
        db.pragma("journal_size_limit", MAX_WAL_BYTES)
    except STORAGE_ERRORS as error:
        raise StoreError(f"{format_error(error)} ({path})") from error
    except UnicodeDecodeError as error:  # SQLite quotes the corrupt schema text in its error message.
        raise StoreError(f"{format_error(apsw.CorruptError())} ({path})") from error
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise StoreError(f"{format_error(apsw.FullError())} ({path})") from error
        raise StoreError(
            f"The data directory {data_directory.path} cannot be used: {error.strerror}."
        ) from error
    return db


def get_migration_backup_path(data_directory: DataDirectory, format_version: int) -> Path:
    return data_directory.path / f"store.format-{format_version}.backup"


def list_migration_backups(data_directory: DataDirectory) -> list[Path]:
    paths = [get_migration_backup_path(data_directory, version) for version in range(1, FORMAT_VERSION)]
    return [path for path in paths if path.exists()]


def _connect_read_only(path: Path) -> apsw.Connection:
    if not path.exists():
        raise StoreError(f"There is no store at {path}. Check the data directory, or start a crawl first.")
    if (db := _connect_if_current(path)) is None:
        raise StoreError(f"{path} must be upgraded first. Open crawlmon, or run `crawlmon crawls`.")
    _validate_schema(db)
    db.pragma("query_only", True)
    return db


def _connect_if_current(path: Path) -> apsw.Connection | None:
    db = connect(path)
    is_current = False
    try:
        with suppress(apsw.BusyError):  # Another process holds the exclusive lock of a migration.
            is_current = _read_format_version(db) == FORMAT_VERSION
    finally:
        if not is_current:
            db.close()
    return db if is_current else None


def _read_format_version(db: apsw.Connection) -> int:
    """Return 0 for an empty file."""
    version, application_id, table_count = fetch_value(
        db, "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version, pragma_application_id"
    )
    if table_count and application_id != APPLICATION_ID:
        raise StoreError(f"{db.filename} is not a crawlmon store. It was not modified.")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{db.filename} was written by a newer crawlmon (format {version}; this version reads up to "
            f"{FORMAT_VERSION}). It was not modified. Upgrade crawlmon to open it."
        )
    return int(version)


def _validate_schema(db: apsw.Connection) -> None:
    """Close `db` and raise StoreError if it lacks a column. A corrupt name can be valid SQL."""
    if missing_columns := _list_expected_columns() - _list_columns(db):
        message = (
            f"The schema of {db.filename} is damaged: the column {min(missing_columns)} is missing. "
            "The store was not modified. Restore a backup, or move store.db* out of the data directory."
        )
        db.close()
        raise StoreError(message)


@cache
def _list_expected_columns() -> set[str]:
    with closing(apsw.Connection(":memory:")) as db:
        db.execute(SCHEMA)
        return _list_columns(db)


def _list_columns(db: apsw.Connection) -> set[str]:
    query = (
        "SELECT tables.name || '.' || columns.name FROM sqlite_schema AS tables, "
        "pragma_table_info(tables.name) AS columns WHERE tables.type = 'table'"
    )
    return {name for (name,) in fetch_rows(db, query)}


def _initialize_store(data_directory: DataDirectory) -> None:
    from filelock import FileLock

    # SQLite does not wait for its lock when two processes switch a new file to WAL mode at the same time.
    with FileLock(data_directory.path / "migration.lock"), closing(connect(data_directory.store_path)) as db:
        version = _read_format_version(db)
        if version == 0:
            create_schema(db)
        elif version < FORMAT_VERSION:
            _migrate_store(db, data_directory, version)


def create_schema(db: apsw.Connection) -> None:
    db.pragma("auto_vacuum", "INCREMENTAL")
    db.pragma("journal_mode", "WAL")
    with write_transaction(db):
        db.execute(SCHEMA)
        db.pragma("application_id", APPLICATION_ID)
        db.pragma("user_version", FORMAT_VERSION)


def _migrate_store(db: apsw.Connection, data_directory: DataDirectory, version: int) -> None:
    """Migrate in one transaction, so that a kill leaves either format `version` or the current format."""
    from crawlmon.store.migrations import MIGRATIONS

    _acquire_exclusive_lock(db, version)
    _back_up_store(db, get_migration_backup_path(data_directory, version))
    db.pragma("synchronous", "FULL")
    db.pragma("fullfsync", True)
    db.pragma("secure_delete", "FAST")
    with write_transaction(db):
        for source_version in range(version, FORMAT_VERSION):
            MIGRATIONS[source_version](db)
        db.pragma("user_version", FORMAT_VERSION)
    db.execute("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA incremental_vacuum").fetchall()


def _acquire_exclusive_lock(db: apsw.Connection, version: int) -> None:
    """Hold the lock until `db` closes. A running earlier release would write its format into the new one."""
    db.pragma("locking_mode", "EXCLUSIVE")
    try:
        db.execute("BEGIN EXCLUSIVE; COMMIT")
    except apsw.BusyError:
        raise StoreError(
            f"{db.filename} must be upgraded from format {version} to {FORMAT_VERSION}, but another program "
            "has it open. Quit the earlier version of crawlmon, including `crawlmon serve`, and try again."
        ) from None


def _back_up_store(db: apsw.Connection, backup_path: Path) -> None:
    partial_path = backup_path.with_suffix(".partial")
    for stale_path in backup_path.parent.glob(f"{partial_path.name}*"):
        stale_path.unlink()
    store_bytes = db.pragma("page_count") * db.pragma("page_size")
    required_bytes = int(store_bytes * _MIGRATION_SPACE_RATIO) + _MIGRATION_MARGIN_BYTES
    # A backup from an interrupted attempt is out of date if the earlier release has run since.
    backup_path.unlink(missing_ok=True)
    if (free_bytes := shutil.disk_usage(backup_path.parent).free) < required_bytes:
        raise StoreError(
            f"Upgrading {db.filename} to format {FORMAT_VERSION} needs {format_size(required_bytes)} of free "
            f"disk space, for a backup and a log, but {format_size(free_bytes)} is free. The store was not "
            "modified. Free some space and try again."
        )
    partial_path.touch(mode=0o600)
    try:
        with closing(connect(partial_path)) as backup_db:
            backup_db.pragma("fullfsync", True)
            with backup_db.backup("main", db, "main") as backup:
                backup.step()
        partial_path.replace(backup_path)
    finally:
        partial_path.unlink(missing_ok=True)
