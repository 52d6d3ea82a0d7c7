import shutil
import stat
import sys

import pytest

from crawlmon.model import CrawlmonError
from crawlmon.services.backup import create_backup
from crawlmon.services.crawls import delete_crawl
from crawlmon.store import Store
from crawlmon.store.backup import copy_store
from crawlmon.store.compaction import Compactor
from crawlmon.store.integrity import check_integrity
from crawlmon.system.data_directory import DataDirectory
from tests.support.commands import run_command
from tests.support.corruption import build_crawl_documents, corrupt_row, generate_text
from tests.support.crawls import add_pages, build_document


@pytest.fixture
def backup_path(tmp_path, store):
    add_pages(
        store, "job", [build_document(f"https://e.test/{number}", "text " * 500) for number in range(20)]
    )
    Compactor(store).pack_batch()
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "copy.db"


def open_backup(backup_path):
    restored_directory = DataDirectory(backup_path.parent / "restored")
    restored_directory.path.mkdir()
    shutil.copy(backup_path, restored_directory.store_path)
    return Store(restored_directory)


def test_copy_store_takes_snapshot_during_concurrent_writes(data_directory, store, backup_path):
    with Store(data_directory) as writer:

        def add_concurrent_page(*_):
            add_pages(writer, "job", [build_document("https://e.test/late")])

        assert copy_store(store, backup_path, add_concurrent_page).is_intact
    assert store.crawls.resolve_reference("job").page_count > 21
    with open_backup(backup_path) as restored_store:
        assert restored_store.crawls.resolve_reference("job").page_count == 20


def test_backup_is_one_private_restorable_file(store, backup_path):
    create_backup(store, backup_path)
    assert list(backup_path.parent.iterdir()) == [backup_path]
    assert sys.platform == "win32" or stat.S_IMODE(backup_path.stat().st_mode) == 0o600
    with open_backup(backup_path) as restored_store:
        assert restored_store.crawls.resolve_reference("job").page_count == 20
        assert check_integrity(restored_store).is_intact
        assert restored_store.db.pragma("journal_mode") == "wal"


def test_backup_leaves_no_file_when_cancelled(store, backup_path):
    def cancel_backup(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        create_backup(store, backup_path, cancel_backup)
    assert list(backup_path.parent.iterdir()) == []


def test_backup_of_inconsistent_store_fails_and_preserves_existing_backup(store, backup_path):
    backup_path.write_text("valid backup")
    store.db.execute("UPDATE crawls SET state = json_set(state, '$.page_count', 3)")
    with pytest.raises(CrawlmonError, match=r"the store is damaged.*more pages than their page_count"):
        create_backup(store, backup_path, overwrite=True)
    assert backup_path.read_text() == "valid backup"


def test_backup_with_damaged_page_warns_and_keeps_previous_backup(store, backup_path):
    add_pages(store, "damaged", build_crawl_documents("damaged", range(2)))
    corrupt_row(store, "loose_blobs")
    backup_path.write_text("valid backup")
    for _ in range(2):
        result = run_command(f"backup {backup_path} --force")
        assert result.exit_code == 0
        assert "in the backup: 1 page." in result.stderr
        assert backup_path.with_name("copy.db.before-damage").read_text() == "valid backup"
    with open_backup(backup_path) as restored_store:
        assert check_integrity(restored_store).damaged_page_count == 1


def test_backup_rebuilds_store_with_broken_overflow_chain(data_directory, store, backup_path):
    add_pages(store, "large", build_crawl_documents("large", range(3), word_count=3000))
    query = "SELECT min(pageno) FROM dbstat WHERE name = 'loose_blobs' AND pagetype = 'overflow'"
    file_offset = (store.db.execute(query).get - 1) * store.db.pragma("page_size")
    store.close()
    with data_directory.store_path.open("r+b") as file:
        file.seek(file_offset)
        file.write(bytes(512))
    assert "`crawlmon backup` rebuilds" in run_command("doctor").stdout
    assert run_command(f"backup {backup_path}").exit_code == 0
    with open_backup(backup_path) as restored_store:
        report = check_integrity(restored_store)
    assert (report.structural_errors, report.damaged_page_count) == ([], 1)


@pytest.mark.parametrize("is_packed", [False, True])
def test_backup_contains_nothing_of_deleted_crawl_before_purge(store, backup_path, is_packed):
    crawl = add_pages(
        store, "deleted", [build_document("https://private.test/", generate_text(0), "Private")]
    )
    if is_packed:
        Compactor(store).pack_batch()
    delete_crawl(store, crawl)
    create_backup(store, backup_path)
    assert b"private" not in backup_path.read_bytes().lower()
    with open_backup(backup_path) as restored_store:
        assert restored_store.db.execute("SELECT count(*) FROM packs").get == 1
        assert add_pages(restored_store, "next", []).id > crawl.id


def test_backup_command_overwrites_only_with_force_and_never_the_store(data_directory, backup_path):
    backup_path.write_text("existing content")
    assert "--force" in run_command(f"backup {backup_path}").stderr
    assert backup_path.read_text() == "existing content"
    assert "own store" in run_command(f"backup {data_directory.store_path} --force").stderr
    assert "does not exist" in run_command(f"backup {backup_path.parent}/missing/copy.db").stderr
    assert run_command(f"backup {backup_path} --force").exit_code == 0
    assert backup_path.read_bytes().startswith(b"SQLite")
    assert sys.platform == "win32" or stat.S_IMODE(backup_path.stat().st_mode) == 0o600
