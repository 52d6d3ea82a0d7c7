"""Deduplication of texts, and their deletion with the last crawl that uses them."""

import json
from random import Random

import pytest

from crawlmon.store import Store, packs, pages
from crawlmon.store.bulk_reader import iter_page_json
from crawlmon.store.compaction import compact_store
from crawlmon.store.database import fetch_value
from crawlmon.store.deliveries import DeliveryFilter
from crawlmon.store.integrity import check_integrity
from crawlmon.store.packing import plan_next_batch, save_packing
from crawlmon.store.purge import purge_batch
from tests.benchmarks import chaos, stores
from tests.support.corruption import build_crawl_documents, generate_text, read_documents, read_pack_bytes
from tests.support.crawls import add_pages, build_document, delete_crawl


def test_recrawl_shares_texts_and_preserves_deliveries_byte_for_byte(store):
    pages = chaos.generate_simulated_pages(20)
    deliveries = []
    pack_sizes = []
    for job_id in ("first", "second"):
        job_deliveries = list(stores.build_deliveries(job_id, pages))
        stores.add_crawl(store, job_id, job_deliveries)
        deliveries += job_deliveries
        pack_sizes.append(len(read_pack_bytes(store)))
    assert pack_sizes[1] < 1.4 * pack_sizes[0]
    rows = store.deliveries.list_recent(DeliveryFilter(), limit=100)
    assert [store.deliveries.read(row) for row in reversed(rows)] == deliveries


def test_packs_contain_each_text_of_remaining_crawls_exactly_once(store):
    rng = Random(0)
    crawls = {}
    for step in range(16):
        if len(crawls) > 1 and rng.random() < 0.5:
            crawl, _ = crawls.pop(rng.choice(list(crawls)))
            delete_crawl(store, crawl)
        else:
            seeds = rng.choices(range(30), k=12)
            crawls[f"job{step}"] = (
                add_pages(store, f"job{step}", build_crawl_documents(f"job{step}", seeds)),
                seeds,
            )
        compact_store(store, max_index_pages=0)
        pack_bytes = read_pack_bytes(store)
        used_seeds = {seed for _, seeds in crawls.values() for seed in seeds}
        assert [pack_bytes.count(generate_text(seed).encode()) for seed in range(30)] == [
            int(seed in used_seeds) for seed in range(30)
        ]
        assert len(pack_bytes) == fetch_value(store.db, "SELECT sum(size) FROM chunks")
        for job_id, (crawl, seeds) in crawls.items():
            assert read_documents(store, crawl) == build_crawl_documents(job_id, seeds)


def test_plan_is_discarded_when_its_shared_text_was_purged(data_directory, store):
    old_crawl = add_pages(store, "old", build_crawl_documents("old", range(3)))
    compact_store(store)
    new_crawl = add_pages(store, "new", build_crawl_documents("new", range(3)))
    plan = plan_next_batch(store.db)
    with Store(data_directory) as other_store:
        delete_crawl(other_store, old_crawl)
        while purge_batch(other_store.db):
            pass
    save_packing(store.db, plan)
    compact_store(store)
    assert read_documents(store, new_crawl) == build_crawl_documents("new", range(3))


def test_plan_is_discarded_when_another_process_has_packed_its_blobs(store):
    add_pages(store, "job", build_crawl_documents("job", range(3)))
    for plan in [plan_next_batch(store.db), plan_next_batch(store.db)]:
        save_packing(store.db, plan)
    assert fetch_value(store.db, "SELECT count(*) FROM packs") == 1
    assert check_integrity(store).is_intact


@pytest.mark.parametrize("max_cache_bytes", [1 << 20, 30_000])
def test_bulk_read_of_shuffled_recrawl_reuses_packs(store, monkeypatch, max_cache_bytes):
    monkeypatch.setattr(packs, "PACK_BYTES", 20_000)
    monkeypatch.setattr(pages, "_BYTES_PER_READ_BATCH", 100_000)
    monkeypatch.setattr(packs.PackCache.__init__, "__defaults__", (max_cache_bytes,))
    rng = Random(0)
    documents = [build_document(f"https://e.test/{index}", rng.randbytes(250).hex()) for index in range(200)]
    for job_id in ("first", "second"):
        rng.shuffle(documents)
        crawl = add_pages(store, job_id, documents)
        compact_store(store, max_index_pages=0)
    frames = []
    decompress_frame = packs.decompress_frame
    monkeypatch.setattr(
        packs, "decompress_frame", lambda frame: frames.append(frame) or decompress_frame(frame)
    )
    page_jsons = iter_page_json(store, store.pages.iter_pages(crawl.id, crawl.page_count))
    assert [json.loads(bytes(page_json)) for _, page_json in page_jsons] == documents
    fits_in_cache = max_cache_bytes > 200 * 500
    assert (len(frames) == len(set(frames))) is fits_in_cache
