"""Migration of a released store: its backup, its preconditions, and recovery after SIGKILL."""

import asyncio
import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import apsw
import pytest

from crawlmon.services.diagnostics import run_diagnostics
from crawlmon.store import Store
from crawlmon.store.errors import StoreError
from crawlmon.store.integrity import check_integrity
from crawlmon.store.opening import get_migration_backup_path
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from tests.support.released_formats import install_released_store

# Opens the store, and sends itself SIGKILL before SQL statement number argv[1]. Prints the statement count.
OPEN_AND_KILL_SCRIPT = """
import os, sys, apsw
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory

statement_count = 0

def count_statement(*_):
    global statement_count
    statement_count += 1
    if statement_count == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
    return True

apsw.connection_hooks.append(lambda db: setattr(db, "exec_trace", count_statement))
Store(DataDirectory.from_environment()).close()
print(statement_count)
"""


def read_schema(db):
    """Return the columns and indexes of every table, independent of the formatting of their SQL."""
    return db.execute(
        "SELECT tables.name, tables.wr, tables.strict, columns.* FROM pragma_table_list AS tables, "
        "pragma_table_xinfo(tables.name) AS columns WHERE tables.schema = 'main' ORDER BY 1, columns.cid"
    ).fetchall() + sorted(
        db.execute("SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND sql NOT NULL")
    )


def dump_tables(path):
    with closing(apsw.Connection(str(path))) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        rows = {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in tables}
        return db.pragma("user_version"), rows


@pytest.fixture
def released_tables(data_directory):
    install_released_store(data_directory, "1-all-fields")
    return dump_tables(data_directory.store_path)


@pytest.mark.usefixtures("released_tables")
def test_migrated_schema_equals_new_schema(data_directory, tmp_path):
    with Store(data_directory) as migrated_store, Store(DataDirectory(tmp_path / "new")) as new_store:
        assert read_schema(migrated_store.db) == read_schema(new_store.db)


def test_migration_leaves_a_private_backup(data_directory, released_tables):
    Store(data_directory).close()
    backup_path = get_migration_backup_path(data_directory, 1)
    assert dump_tables(backup_path) == released_tables
    assert backup_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.usefixtures("released_tables")
def test_doctor_mentions_migration_backup_until_it_is_deleted(data_directory):
    async def read_database_check():
        return await anext(run_diagnostics(data_directory, SecretStore(data_directory)))

    assert re.search(r"store\.format-1\.backup .* can be deleted", asyncio.run(read_database_check()).message)
    get_migration_backup_path(data_directory, 1).unlink()
    assert "backup" not in asyncio.run(read_database_check()).message.replace(str(data_directory.path), "")


@pytest.mark.usefixtures("released_tables")
def test_migration_contains_damage_to_corrupt_pack(data_directory):
    with closing(apsw.Connection(str(data_directory.store_path))) as db:
        condition = "id = (SELECT min(pack_id) FROM pages JOIN packed_bodies ON packed_bodies.id = body_id)"
        db.execute(f"UPDATE packs SET data = x'00' WHERE {condition}")
        expected_count = db.execute(
            "SELECT count(*) FROM pages JOIN packed_bodies ON packed_bodies.id = body_id "
            "WHERE pack_id IN (SELECT id FROM packs WHERE data = x'00')"
        ).get
    with Store(data_directory) as store:
        report = check_integrity(store)
    assert report.structural_errors == []
    assert report.damaged_page_count == expected_count > 0


def test_migration_is_rejected_without_disk_space(data_directory, released_tables, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    with pytest.raises(StoreError, match=r"needs \d+.* MB of free disk space.* 1.0 MB is free"):
        Store(data_directory)
    assert dump_tables(data_directory.store_path) == released_tables


def test_migration_is_rejected_while_another_program_has_the_store_open(data_directory, released_tables):
    with closing(apsw.Connection(str(data_directory.store_path))) as earlier_release_db:
        earlier_release_db.execute("SELECT count(*) FROM crawls").fetchall()
        with pytest.raises(StoreError, match="Quit the earlier version"):
            Store(data_directory)
    assert dump_tables(data_directory.store_path) == released_tables
    Store(data_directory).close()


@pytest.mark.usefixtures("released_tables")
def test_concurrent_processes_migrate_once(data_directory):
    command = [sys.executable, "-c", OPEN_AND_KILL_SCRIPT, "0"]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert dump_tables(get_migration_backup_path(data_directory, 1))[0] == 1


def test_migration_survives_a_kill_at_any_statement(data_directory, released_tables, tmp_path):
    def open_in_subprocess(directory, kill_at):
        environment = os.environ | {"CRAWLMON_HOME": str(directory.path)}
        command = [sys.executable, "-c", OPEN_AND_KILL_SCRIPT, str(kill_at)]
        return subprocess.run(command, env=environment, capture_output=True)

    statement_count = int(open_in_subprocess(data_directory, 0).stdout)
    migrated_tables = dump_tables(data_directory.store_path)
    for kill_at in [*random.Random(1).sample(range(1, statement_count), 12), statement_count]:
        directory = DataDirectory(tmp_path / f"killed-{kill_at}")
        install_released_store(directory, "1-all-fields")
        assert open_in_subprocess(directory, kill_at).returncode == -9
        with Store(directory) as store:
            assert check_integrity(store).is_intact
        assert dump_tables(directory.store_path) == migrated_tables
        assert dump_tables(get_migration_backup_path(directory, 1)) == released_tables
