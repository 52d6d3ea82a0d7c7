"""Deletion on a file system that is really full: a small tmpfs in a private mount namespace."""

import shutil
import subprocess
import sys

import pytest

NAMESPACE_COMMAND = ["unshare", "--map-root-user", "--mount"]
MOUNT_SCRIPT = 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"'

DELETE_ON_FULL_DISK_SCRIPT = """
import shutil, sys
from contextlib import suppress
import apsw
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.integrity import check_integrity
from crawlmon.system.data_directory import DataDirectory
from tests.support.commands import run_command
from tests.support.corruption import build_crawl_documents
from tests.support.crawls import add_pages

directory = DataDirectory.from_environment()
with Store(directory) as store:
    add_pages(store, "deleted", build_crawl_documents("deleted", range(1500)))
    add_pages(store, "retained", build_crawl_documents("retained", range(0, 1500, 10)))
    compact_store(store, max_index_pages=0)
    if sys.argv[1] == "ingest":
        with suppress(apsw.FullError):
            for seed in range(2000, 10**6, 50):
                add_pages(store, "deleted", build_crawl_documents("deleted", range(seed, seed + 50)))
with suppress(OSError), open(directory.path / "filler", "wb", buffering=0) as filler:
    while filler.write(bytes(4096)):
        pass
assert shutil.disk_usage(directory.path).free == 0
initial_store_bytes = directory.store_path.stat().st_size
assert "deleted" in run_command("crawls --json").stdout
result = run_command("delete deleted --yes")
assert result.exit_code == 0, result.stderr
assert directory.store_path.stat().st_size < initial_store_bytes / 2
with Store(directory) as store:
    assert [crawl.page_count for crawl in store.crawls.list_all()] == [150]
    assert check_integrity(store).is_intact
"""


@pytest.mark.parametrize("filled_by", ["another program", "ingest"])
def test_delete_frees_space_on_full_disk(data_directory, filled_by):
    data_directory.path.mkdir()
    command = [*NAMESPACE_COMMAND, "sh", "-c", MOUNT_SCRIPT, data_directory.path]
    if not shutil.which("unshare") or subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("This system does not allow a private mount namespace.")
    process = subprocess.run(
        [*command, sys.executable, "-c", DELETE_ON_FULL_DISK_SCRIPT, filled_by],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
