"""SIGKILL before seeded SQL statements of packing and deletion."""

import os
import shutil
import subprocess
import sys
from random import Random

import pytest

from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.integrity import check_integrity
from crawlmon.system.data_directory import DataDirectory
from tests.support.corruption import build_crawl_documents, generate_text, read_documents, read_pack_bytes
from tests.support.crawls import add_pages

# Compacts the store, and sends itself SIGKILL before statement number argv[1]. Prints the statement count.
COMPACT_AND_KILL_SCRIPT = """
import os, sys
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.system.data_directory import DataDirectory

statement_count = 0

def count_statement(_cursor, sql, _bindings):
    global statement_count
    statement_count += sql.lstrip().startswith(("INSERT", "REPLACE", "UPDATE", "DELETE", "COMMIT", "VACUUM"))
    if statement_count == int(sys.argv[1]):
        os.kill(os.getpid(), 9)
    return True

with Store(DataDirectory.from_environment()) as store:
    store.db.exec_trace = count_statement
    compact_store(store, max_index_pages=0)
print(statement_count)
"""


@pytest.mark.parametrize("operation", ["deduplication", "deletion"])
def test_kill_leaves_exactly_the_texts_of_remaining_crawls(data_directory, tmp_path, operation):
    def compact_copy(kill_at):
        directory = DataDirectory(shutil.copytree(data_directory.path, tmp_path / f"killed-{kill_at}"))
        command = [sys.executable, "-c", COMPACT_AND_KILL_SCRIPT, str(kill_at)]
        environment = os.environ | {"CRAWLMON_HOME": str(directory.path)}
        return directory, subprocess.run(command, env=environment, capture_output=True)

    with Store(data_directory) as store:
        old_crawl = add_pages(store, "old", build_crawl_documents("old", range(4)))
        compact_store(store, max_index_pages=0)
        new_crawl = add_pages(store, "new", build_crawl_documents("new", range(2, 6)))
        if operation == "deletion":
            compact_store(store, max_index_pages=0)
            with store.write() as transaction:
                transaction.delete_crawl(old_crawl)
    expected_counts = [0, 0, 1, 1, 1, 1] if operation == "deletion" else [1] * 6

    statement_count = int(compact_copy(-1)[1].stdout)
    for kill_at in [*Random(0).sample(range(1, statement_count), 6), statement_count]:
        directory, process = compact_copy(kill_at)
        assert process.returncode == -9
        with Store(directory) as store:
            assert check_integrity(store).is_intact
            compact_store(store, max_index_pages=0)
            assert read_documents(store, new_crawl) == build_crawl_documents("new", range(2, 6))
            pack_bytes = read_pack_bytes(store)
        assert [pack_bytes.count(generate_text(seed).encode()) for seed in range(6)] == expected_counts
