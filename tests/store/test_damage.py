"""Detection, containment and repair of corrupt data."""

import json
import shutil
from random import Random

import pytest

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.model import PageUpdate
from crawlmon.simulator import (
    ApifySimulator,
    CloudflareSimulator,
    FirecrawlSimulator,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.errors import DamagedDataError
from crawlmon.store.index import PageFilter, PageIndex, PageQuery
from crawlmon.store.integrity import check_integrity
from crawlmon.store.pages import build_page_id
from tests.support.app_harness import create_finished_job, get_expected_pages
from tests.support.commands import run_command
from tests.support.corruption import build_crawl_documents, corrupt_row, generate_text
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.exports import read_jsonl

SEED_COUNT = 40


def test_corrupt_pack_affects_only_its_pages(store, tmp_path):
    add_reconciled_crawl(store, "job", build_crawl_documents("job", range(300)))
    compact_store(store, max_index_pages=0)
    corrupt_row(store, "packs")
    result = run_command(f"export job --output {tmp_path}/pages.jsonl")
    exported_urls = {row["url"] for row in read_jsonl(tmp_path / "pages.jsonl")}
    crawl = store.crawls.resolve_reference("job")
    assert 172 <= len(exported_urls) < 300
    assert crawl.missing_count == crawl.damaged_count == 300 - len(exported_urls)
    assert not crawl.reconciled
    assert f"{crawl.damaged_count} damaged in the store" in result.stdout
    assert "is not reconciled" in result.stdout
    assert "damaged in the store" in run_command("crawls --json").stdout
    assert "https://e.test/299" in run_command(f"search {generate_text(299)[:8]}").stdout

    result = run_command("doctor")
    assert result.exit_code == 1
    named_urls = {word.rstrip(",") for word in result.stdout.split() if word.startswith("https://e.test/")}
    assert named_urls == {f"https://e.test/{seed}" for seed in range(300)} - exported_urls


def test_corrupt_loose_blob_stays_detectable_after_packing(store):
    crawl = add_pages(store, "job", build_crawl_documents("job", range(2)))
    corrupt_row(store, "loose_blobs")
    damaged_page, intact_page = store.pages.list_range(crawl.id, 0, 2)
    for _ in range(2):
        with pytest.raises(DamagedDataError, match=r"https://e\.test/0 is damaged"):
            store.pages.read_json(damaged_page)
        assert json.loads(store.pages.read_json(intact_page))["markdown"] == generate_text(1)
        compact_store(store)


def test_search_lists_page_that_was_damaged_after_indexing(store):
    add_pages(store, "job", build_crawl_documents("job", [0]))
    with PageIndex(store) as index:
        index.index_pending_pages()
        corrupt_row(store, "loose_blobs")
        (hit,) = index.search_pages(generate_text(0)[:8]).hits
    assert "damaged" in hit.snippet
    assert store.crawls.resolve_reference("job").damaged_count == 1


@pytest.mark.parametrize(
    ("corrupt_store", "sync_arguments"),
    [
        (lambda store: corrupt_row(store, "packs"), "{job_id}"),
        (lambda store: corrupt_row(store, "packs"), ""),
        (lambda store: store.db.execute("UPDATE pages SET url = 'wrong' WHERE id % 2"), "{job_id}"),
        (lambda store: store.db.execute("DELETE FROM pages WHERE id % 2"), "{job_id}"),
        (lambda store: store.db.execute("DELETE FROM packs; UPDATE page_keys SET page_index = NULL"), ""),
    ],
    ids=["pack", "pack without job id", "page row", "lost page row", "format 1 keys"],
)
def test_sync_replaces_damaged_pages(app, corrupt_store, sync_arguments):
    simulator = FirecrawlSimulator("self-hosted")
    app.add_source(simulator)
    job = create_finished_job(simulator, SimulatedSite(12))
    app.attach_and_sync_job(job)
    corrupt_store(app.store)
    assert app.run_command(f"sync {sync_arguments.format(job_id=job.id)}").exit_code == 0
    crawl = app.get_crawl(job)
    assert crawl.reconciled
    assert crawl.content_revision > 0
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert check_integrity(app.store).is_intact


@pytest.mark.parametrize(
    "simulator_type", [ApifySimulator, CloudflareSimulator, WayfernSimulator, TazpalSimulator]
)
def test_sync_replaces_damaged_pages_of_other_providers(app, simulator_type):
    simulator = simulator_type()
    app.add_source(simulator)
    job = create_finished_job(simulator)
    app.attach_and_sync_job(job)
    expected_pages = app.get_stored_pages(job)
    assert len(expected_pages) == 5
    app.store.db.execute("DELETE FROM packs")
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == expected_pages


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    "corrupting_sql",
    ["UPDATE loose_blobs SET data = x'00' WHERE id = 4", "UPDATE pages SET url = 'x' WHERE blob_id = 4"],
)
def test_damaged_page_is_neither_changed_nor_removed(store, tmp_path, is_indexed, corrupting_sql):
    for job_id in ("old", "new"):
        add_reconciled_crawl(
            store, job_id, build_crawl_documents(job_id, range(3)), scope="site", page_limit=100
        )
    if is_indexed:
        with PageIndex(store) as index:
            index.index_pending_pages()
    store.db.execute(corrupting_sql)
    assert run_command(f"export new --since old --output {tmp_path}/changes.jsonl").exit_code == 0
    assert read_jsonl(tmp_path / "changes.jsonl") == read_jsonl(tmp_path / "changes.removed.jsonl") == []
    comparison = json.loads(run_command("compare old new --json").stdout)
    assert comparison["changed"] == comparison["removed"] == []


def test_import_replaces_damaged_pages(store, tmp_path):
    path = tmp_path / "crawl.json"
    path.write_text(json.dumps(build_crawl_documents("job", range(5))))
    run_command(f"import {path}")
    corrupt_row(store, "packs")
    assert "Import its file again" in run_command("doctor").stdout
    run_command(f"import {path}")
    assert check_integrity(store).is_intact
    assert [(crawl.page_count, crawl.damaged_count) for crawl in store.crawls.list_all()] == [(5, 0)]


def test_recrawl_repairs_corrupt_shared_text(store):
    add_reconciled_crawl(store, "old", build_crawl_documents("old", [0]))
    compact_store(store, max_index_pages=0)
    store.db.execute("UPDATE chunks SET byte_offset = byte_offset + 1 WHERE hash NOT NULL")
    compact_store(store)
    assert store.crawls.resolve_reference("old").damaged_count == 1
    new_crawl = add_reconciled_crawl(store, "new", build_crawl_documents("new", [0]))
    compact_store(store)
    assert store.crawls.resolve_reference("old").reconciled
    assert check_integrity(store).is_intact
    with PageIndex(store) as index:
        for crawl_id in (new_crawl.id - 1, new_crawl.id):
            assert index.search_pages(generate_text(0)[:8], crawl_id).match_count == 1


def test_replace_page_updates_index_and_verdicts_and_keeps_counts(store):
    documents = [build_document("https://e.test/a", "outage", status=503), build_document("https://e.test/b")]
    crawl = add_reconciled_crawl(store, "job", documents)
    queries = [PageQuery(crawl.id, page_filter=PageFilter.ERRORS), PageQuery(crawl.id, text="outage")]
    payload = json.dumps(build_document("https://e.test/a", "recovered")).encode()
    page = PageUpdate("retry", "https://e.test/a", 0, len(payload), status_code=200)
    assert assess_crawl(store, crawl.id).suspect_count == 1
    with PageIndex(store) as index:
        index.index_pending_pages()
        assert [index.count_pages(query) for query in queries] == [1, 1]
        with store.write() as transaction:
            crawl = transaction.find_crawl(crawl.id)
            transaction.replace_page(crawl, build_page_id(crawl.id, 0), page, payload)
            transaction.apply_updates(crawl, payload, [page], "fetched")
        assert crawl.page_count == 2
        assert crawl.reconciled
        assert index.get_lag().pending_text_count == 2
        index.index_pending_pages()
        assert [index.count_pages(query) for query in queries] == [0, 0]
        assert [hit.page.status_code for hit in index.search_pages("recovered").hits] == [200]
    assert assess_crawl(store, crawl.id).suspect_count == 0


def corrupt_random_bytes(data, rng):
    """Return `data` with one flipped bit, up to 16 random bytes, or one zeroed 512-byte sector."""
    corrupt_data = bytearray(data)
    offset = rng.randrange(len(data))
    match rng.randrange(3):
        case 0:
            corrupt_data[offset] ^= 1 << rng.randrange(8)
        case 1:
            corrupt_data[offset : offset + 16] = rng.randbytes(16)
        case _:
            offset -= offset % 512
            corrupt_data[offset : offset + 512] = bytes(512)
    return corrupt_data[: len(data)]


def test_random_corruption_yields_right_page_or_counted_error(data_directory, tmp_path):
    def export_lines(job_id):
        output_path = tmp_path / "pages.jsonl"
        output_path.write_bytes(b"")
        result = run_command(f"export {job_id} --output {output_path} --force")
        return result, output_path.read_bytes().splitlines()

    with Store(data_directory) as store:
        for job_id, seeds in (("old", range(150)), ("new", range(130, 170)), ("loose", range(160, 180))):
            compact_store(store, max_index_pages=0)
            add_reconciled_crawl(store, job_id, build_crawl_documents(job_id, seeds))
    expected_lines = {job_id: export_lines(job_id)[1] for job_id in ("old", "new", "loose")}
    intact_data = data_directory.store_path.read_bytes()
    outcomes = {"intact": 0, "counted": 0, "refused": 0}
    for seed in range(SEED_COUNT):
        shutil.rmtree(data_directory.path)
        data_directory.path.mkdir()
        data_directory.store_path.write_bytes(corrupt_random_bytes(intact_data, Random(seed)))
        for job_id, job_lines in expected_lines.items():
            result, lines = export_lines(job_id)
            assert set(lines) <= set(job_lines), f"seed {seed}"
            if result.exit_code:
                assert "Error: " in result.stderr, f"seed {seed}"
                outcomes["refused"] += 1
            elif lost_count := len(job_lines) - len(lines):
                assert f"{lost_count} damaged in the store" in result.stdout, f"seed {seed}"
                outcomes["counted"] += 1
            else:
                outcomes["intact"] += 1
    assert outcomes["counted"] > 5 * outcomes["refused"]
