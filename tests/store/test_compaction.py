import json
import random
import time

import pytest

from crawlmon.model import (
    CrawlRequest,
    Delivery,
    PageFailure,
    PageOrigin,
    PageUpdate,
    RemoteJob,
    ResultKind,
    ResultUpdate,
    Settings,
    WebhookEvent,
)
from crawlmon.store.compaction import Compactor, compact_store
from crawlmon.store.database import fetch_value
from crawlmon.store.index import PageIndex
from crawlmon.store.integrity import check_integrity
from crawlmon.store.purge import list_crawl_tables, purge_batch
from crawlmon.store.retention import delete_expired_crawls
from crawlmon.utils.formatting import SECONDS_PER_DAY
from tests.support.commands import run_command
from tests.support.corruption import build_crawl_documents, generate_text
from tests.support.crawls import SOURCE, add_pages, add_reconciled_crawl, build_document, delete_crawl


def create_crawl_in_all_tables(store, job_id, page_count=40):
    rng = random.Random(job_id)
    texts = (" ".join(rng.randbytes(4).hex() for _ in range(2000)) for _ in range(page_count))
    add_pages(
        store,
        job_id,
        [build_document(f"https://e.test/{number}", f"{job_id} {text}") for number, text in enumerate(texts)],
    )
    Compactor(store).pack_batch()
    with store.write() as transaction:
        crawl = transaction.attach_job(SOURCE, RemoteJob(job_id), CrawlRequest(urls=("https://e.test",)))
        page = PageUpdate("last", "https://e.test/last", 0, 2, position=1)
        transaction.apply_delivery(
            SOURCE, Delivery({}, b"{}", 0), WebhookEvent(type="page", job_id=job_id, updates=[page])
        )
        other_updates = [PageFailure("https://e.test/bad"), ResultUpdate(ResultKind.ANSWER, "answer", 0, 2)]
        transaction.apply_updates(crawl, b"{}", other_updates, PageOrigin.FETCHED)
    return crawl


def count_rows_by_table(db, crawl):
    return {
        table: fetch_value(db, f"SELECT count(*) FROM {table} WHERE crawl_id = ?", crawl.id)
        for table in list_crawl_tables(db)
    }


def test_purge_deletes_all_rows_of_crawl_and_preserves_integrity_after_each_batch(store):
    earlier_crawl, deleted_crawl, later_crawl = (
        create_crawl_in_all_tables(store, job_id, 8) for job_id in ("before", "deleted", "after")
    )
    expected_row_counts = [count_rows_by_table(store.db, crawl) for crawl in (earlier_crawl, later_crawl)]
    delete_crawl(store, deleted_crawl)
    while purge_batch(store.db, rows_per_batch=3):
        assert check_integrity(store).is_intact
    assert not any(count_rows_by_table(store.db, deleted_crawl).values())
    assert [
        count_rows_by_table(store.db, crawl) for crawl in (earlier_crawl, later_crawl)
    ] == expected_row_counts
    assert [store.pages.count_pages(crawl.id) for crawl in (earlier_crawl, deleted_crawl, later_crawl)] == [
        9,
        0,
        9,
    ]
    assert not fetch_value(
        store.db, "SELECT count(*) FROM packs WHERE id NOT IN (SELECT pack_id FROM chunks)"
    )


def test_compact_store_reclaims_disk_space_after_delete(data_directory, store):
    retained_crawl = create_crawl_in_all_tables(store, "retained", 2)
    deleted_crawl = create_crawl_in_all_tables(store, "deleted", 100)
    compact_store(store)
    initial_store_bytes = data_directory.store_path.stat().st_size
    initial_index_bytes = data_directory.index_path.stat().st_size
    delete_crawl(store, deleted_crawl)
    compact_store(store, max_index_pages=0)
    assert data_directory.store_path.stat().st_size < initial_store_bytes / 3
    assert data_directory.index_path.stat().st_size < initial_index_bytes / 3
    assert sum(wal_path.stat().st_size for wal_path in data_directory.path.glob("*-wal")) == 0
    with PageIndex(store) as index:
        assert not any(count_rows_by_table(index.db, deleted_crawl).values())
        assert index.search_pages("retained", retained_crawl.id).match_count == 2


@pytest.mark.parametrize(
    ("retention_days", "elapsed_days", "expected_deleted_count"),
    [(None, 999, 0), (0, 999, 0), (30, 29, 0), (30, 31, 1)],
)
def test_retention_deletes_only_ended_crawls_stored_for_retention_period(
    store, retention_days, elapsed_days, expected_deleted_count
):
    running_crawl = add_pages(store, "running", [build_document("https://e.test")])
    add_reconciled_crawl(
        store, "ended long ago, imported today", [build_document("https://e.test")], ended_at=1.0
    )
    store.key_values.update(Settings, retention_days=retention_days)
    assert (
        delete_expired_crawls(store, time.time() + elapsed_days * SECONDS_PER_DAY) == expected_deleted_count
    )
    assert len(store.crawls.list_all()) == 2 - expected_deleted_count
    assert store.crawls.get_by_id(running_crawl.id)


def test_delete_removes_urls_and_titles_from_every_file(data_directory, store):
    # Interleave the crawls, so that their rows share database pages and move between them.
    for start in range(0, 600, 20):
        for job_id in ("before", "private", "after"):
            documents = [
                build_document(f"https://{job_id}.test/{seed}", generate_text(seed, 40), f"{job_id} {seed}")
                for seed in range(start, start + 20)
            ]
            add_pages(store, f"job-{job_id[0]}", documents)
        if start % 200 == 0:
            compact_store(store)
    assert run_command("delete job-p --yes").exit_code == 0
    assert [path.name for path in data_directory.path.iterdir() if b"private" in path.read_bytes()] == []


def test_import_command_leaves_store_packed_and_indexed(store, tmp_path):
    (tmp_path / "crawl.json").write_text(json.dumps(build_crawl_documents("job", range(5))))
    assert run_command(f"import {tmp_path}/crawl.json").exit_code == 0
    assert fetch_value(store.db, "SELECT count(*) FROM loose_blobs") == 0
    with PageIndex(store) as index:
        assert index.get_backlog() == {}
