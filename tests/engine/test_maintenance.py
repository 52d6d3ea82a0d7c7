from contextlib import suppress

import pytest

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.engine import maintenance
from crawlmon.engine.maintenance import MaintenanceWorker
from crawlmon.model import Settings
from crawlmon.store import Store
from crawlmon.store.database import fetch_value, set_lock_timeout, write_transaction
from crawlmon.store.index import PageIndex, indexer
from crawlmon.system import processes
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.wait import wait_until


class MaintenanceHarness:
    """A MaintenanceWorker with its own connections and a manually advanced clock."""

    def __init__(self, index):
        self.now = 1000.0
        self.index = index
        self.create_worker()

    def create_worker(self, **limits):
        self.worker = MaintenanceWorker(self.index, lambda task: task(), lambda: self.now, **limits)

    def run_until_idle(self, advance_seconds=0):
        self.now += advance_seconds
        while self.worker.run_step():
            pass


@pytest.fixture
def harness(data_directory, store):
    with Store(data_directory) as worker_store, PageIndex(worker_store) as index:
        set_lock_timeout(worker_store.db, 0)
        yield MaintenanceHarness(index)


def build_documents(count, text="A pear."):
    return [build_document(f"https://e.test/{index}", text) for index in range(count)]


def count_loose_blobs(store):
    return fetch_value(store.db, "SELECT count(*) FROM loose_blobs")


def test_small_batch_is_indexed_immediately_and_packed_after_60_seconds(store, harness):
    add_pages(store, "job", build_documents(3))
    harness.run_until_idle()
    assert harness.index.get_lag().pending_text_count == 0
    assert count_loose_blobs(store) == 3
    # Literal durations, so that a change to MAX_PACK_DELAY_SECONDS fails this test.
    harness.run_until_idle(advance_seconds=55)
    assert count_loose_blobs(store) == 3
    harness.run_until_idle(advance_seconds=5)
    assert count_loose_blobs(store) == 0


def test_large_batch_is_packed_immediately_and_vacuumed_when_idle(data_directory, store, harness):
    add_pages(store, "job", build_documents(30, "pear " * 20_000))
    harness.run_until_idle(advance_seconds=1)
    assert count_loose_blobs(store) == 0
    assert store.get_size_on_disk() > 3_000_000
    harness.run_until_idle(advance_seconds=maintenance.IDLE_THRESHOLD_SECONDS)
    assert store.get_size_on_disk() < 1_200_000


def test_maintenance_defers_under_high_ingest_rate_until_timeout(store, harness):
    harness.create_worker(high_ingest_rate_per_second=0.1)
    for expected_pending_count in (10, 20, 0, 0):
        add_pages(store, "job", build_documents(10))
        harness.run_until_idle(advance_seconds=25)
        assert harness.index.get_lag().pending_text_count == expected_pending_count
    harness.run_until_idle(advance_seconds=25)
    add_pages(store, "job", build_documents(10))
    harness.run_until_idle(advance_seconds=25)
    assert harness.index.get_lag().pending_text_count == 10
    harness.run_until_idle(advance_seconds=1)
    assert harness.index.get_lag().pending_text_count == 0


def test_indexing_prioritizes_latest_crawl_without_starving_others(store, harness, monkeypatch):
    monkeypatch.setattr(indexer, "PAGES_PER_BATCH", 2)
    crawls = [assess_crawl(store, add_pages(store, name, build_documents(20)).id) for name in "abcd"]
    for _ in range(3):
        harness.worker.run_step()
    assert [harness.index.get_totals(crawl.id).page_count for crawl in crawls] == [2, 2, 2, 6]


def test_compression_is_retried_and_indexing_continues_while_store_is_locked(store, harness, caplog):
    add_pages(store, "job", build_documents(3))
    with write_transaction(store.db):
        harness.run_until_idle(advance_seconds=maintenance.MAX_PACK_DELAY_SECONDS)
        harness.run_until_idle(advance_seconds=maintenance.MAX_PACK_DELAY_SECONDS)
    assert harness.index.get_lag().pending_text_count == 0
    assert count_loose_blobs(store) == 3
    assert caplog.text.count("'compress' failed and will be retried. Another program") == 1
    harness.run_until_idle(advance_seconds=maintenance.MAX_PACK_DELAY_SECONDS)
    assert count_loose_blobs(store) == 0


def test_indexing_is_retried_after_full_disk(store, harness, caplog):
    harness.index.db.pragma("max_page_count", 1)
    add_pages(store, "job", build_documents(500))
    harness.run_until_idle(advance_seconds=1)
    assert "The disk is full" in caplog.text
    harness.index.db.pragma("max_page_count", 10**6)
    harness.run_until_idle(advance_seconds=maintenance.RETRY_DELAY_SECONDS)
    assert harness.index.search_pages("pear").match_count == 500


def test_indexing_records_damaged_pages_and_continues(store, harness):
    crawl = add_pages(store, "job", build_documents(3))
    store.db.execute("UPDATE loose_blobs SET data = x'00' WHERE id = 2")
    harness.run_until_idle()
    assert harness.index.search_pages("pear").match_count == 2
    assert store.crawls.get_by_id(crawl.id).damaged_count == 1


def test_maintenance_process_indexes_expires_purges_and_exits_with_parent(data_directory, store):
    store.key_values.update(Settings, retention_days=1)
    expired_crawl = add_reconciled_crawl(store, "expired", build_documents(3))
    with store.write() as transaction:
        crawl = transaction.find_crawl(expired_crawl.id)
        crawl.first_seen_at = crawl.last_page_at = crawl.ended_at = 1.0
    process = processes.spawn_process(data_directory, "maintenance")
    try:
        wait_until(lambda: fetch_value(store.db, "SELECT count(*) FROM pages") == 0)
        add_pages(store, "job", build_documents(5))
        with PageIndex(store) as index:
            wait_until(lambda: index.search_pages("pear").match_count == 5)
    finally:
        processes.stop_process(process, timeout_seconds=60)
    assert process.returncode == 0
    assert (data_directory.log_directory / "maintenance.log").read_text() == ""


def test_maintenance_assesses_running_crawl_after_growth_or_delay_and_ended_crawl_immediately(store, harness):
    def add_and_count_suspects(add_documents, count, advance_seconds=0):
        crawl = add_documents(store, "job", build_documents(count, "Loading..."))
        harness.run_until_idle(advance_seconds)
        return store.crawls.require_by_id(crawl.id).suspect_count

    assert add_and_count_suspects(add_pages, 100) == 100
    assert add_and_count_suspects(add_pages, 10) == 100
    assert add_and_count_suspects(add_pages, 20) == 130
    assert add_and_count_suspects(add_pages, 1, advance_seconds=10) == 131
    assert add_and_count_suspects(add_reconciled_crawl, 1) == 132


@pytest.mark.parametrize(
    ("is_interrupted", "page_count", "expected_pending_count"), [(False, 2, 0), (True, 2, 2), (False, 3, 3)]
)
def test_background_compression_indexes_small_backlog_unless_interrupted(
    data_directory, store, monkeypatch, is_interrupted, page_count, expected_pending_count
):
    monkeypatch.setattr(maintenance, "MAX_FOREGROUND_INDEX_PAGES", 2)
    with suppress(KeyboardInterrupt), maintenance.compress_in_background(data_directory):
        add_pages(store, "job", [build_document(f"https://e.test/{index}") for index in range(page_count)])
        if is_interrupted:
            raise KeyboardInterrupt
    with PageIndex(store) as index:
        assert index.get_lag().pending_text_count == expected_pending_count


def test_assessment_of_running_crawl_is_postponed_until_index_catches_up(store, harness, monkeypatch):
    monkeypatch.setattr(maintenance, "MAX_BACKLOG_FOR_ASSESSMENT", 5)
    monkeypatch.setattr(indexer, "PAGES_PER_BATCH", 10)
    crawl = add_pages(store, "job", build_documents(50, "Loading..."))
    assert harness.worker.run_step()
    assert store.crawls.require_by_id(crawl.id).suspect_count == 0
    harness.run_until_idle()
    assert store.crawls.require_by_id(crawl.id).suspect_count == 50
