import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawlmon.store import Store
from crawlmon.store.index import IndexLag, IndexLimits, PageIndex, PageQuery, SortKey
from crawlmon.store.purge import list_crawl_tables
from crawlmon.system.data_directory import DataDirectory
from tests.support.crawls import add_pages, build_document


def build_documents(word, page_count):
    return [
        build_document(f"https://e.test/{word}/{number}", f"{word} number{number}")
        for number in range(page_count)
    ]


def index_and_count_matches(data_directory, word, **limits):
    with Store(data_directory) as store, PageIndex(store, IndexLimits(**limits)) as index:
        index.index_pending_pages()
        return index.search_pages(word).match_count


def add_indexed_pages(data_directory, word, page_count):
    with Store(data_directory) as store:
        add_pages(store, "job", build_documents(word, page_count))
    assert index_and_count_matches(data_directory, word) == page_count


def overwrite_after_header(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


def delete_full_text_segments(path):
    with Store(DataDirectory(path.parent)) as store, PageIndex(store) as index:
        index.db.execute("DELETE FROM full_text_data WHERE id > 10")
        index.repair_index()  # No query raises on this corruption; only a full check detects it.


def set_unknown_version(path):
    with Store(DataDirectory(path.parent)) as store, PageIndex(store) as index:
        index.db.execute("DROP TABLE page_stats; PRAGMA user_version = 999")


@pytest.mark.parametrize(
    "corrupt_index",
    [
        pytest.param(lambda path: path.unlink(), id="missing"),
        pytest.param(lambda path: path.write_bytes(b"not a database" * 999), id="not_a_database"),
        pytest.param(lambda path: path.write_bytes(path.read_bytes()[:5000]), id="truncated"),
        overwrite_after_header,
        delete_full_text_segments,
        set_unknown_version,
    ],
)
def test_index_is_rebuilt_when_missing_corrupt_or_of_another_version(data_directory, corrupt_index):
    add_indexed_pages(data_directory, "pear", 30)
    corrupt_index(data_directory.index_path)
    assert index_and_count_matches(data_directory, "pear") == 30


@pytest.mark.parametrize("added_page_count", [0, 3, 9])
def test_index_is_rebuilt_after_store_is_restored(data_directory, tmp_path, added_page_count):
    add_indexed_pages(data_directory, "pear", 2)
    shutil.copy(data_directory.store_path, tmp_path / "backup")
    add_indexed_pages(data_directory, "plum", 3)
    shutil.copy(tmp_path / "backup", data_directory.store_path)
    with Store(data_directory) as store:
        add_pages(store, "job", build_documents("fig", added_page_count))
    assert [index_and_count_matches(data_directory, word) for word in ("pear", "plum", "fig")] == [
        2,
        0,
        added_page_count,
    ]


def test_index_is_rebuilt_when_copied_from_another_store(data_directory, tmp_path):
    other_directory = DataDirectory(tmp_path / "other")
    add_indexed_pages(data_directory, "pear", 3)
    add_indexed_pages(other_directory, "plum", 3)
    shutil.copy(other_directory.index_path, data_directory.index_path)
    assert index_and_count_matches(data_directory, "pear") == 3
    assert index_and_count_matches(data_directory, "plum") == 0


def test_index_is_retained_when_valid(data_directory):
    add_indexed_pages(data_directory, "pear", 3)
    with Store(data_directory) as store, PageIndex(store) as index:
        assert index.get_lag() == IndexLag(0, 0)


def test_index_is_consistent_after_concurrent_indexing(data_directory, store):
    crawl = add_pages(store, "job", build_documents("pear", 300))
    with ThreadPoolExecutor(4) as executor:
        futures = [
            executor.submit(index_and_count_matches, data_directory, "pear", pages_per_batch=7)
            for _ in range(4)
        ]
    assert [future.result() for future in futures] == [300] * 4
    with PageIndex(store) as index:
        assert len(set(index.get_page_ids(PageQuery(crawl.id, sort_key=SortKey.URL)))) == 300
        assert index.list_site_map_nodes(crawl.id)[0].page_count == 300


@pytest.mark.parametrize("limits", [IndexLimits(pages_per_batch=4)])
def test_indexing_resumes_after_cancelled_stats_only_run(store, index):
    add_pages(store, "job", build_documents("pear", 10))

    def cancel_indexing(done_count, total_count):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.index_pending_pages(on_progress=cancel_indexing, include_text=False)
    assert index.get_lag() == IndexLag(pending_stats_count=6, pending_text_count=10)
    progress_calls = []
    index.index_pending_pages(on_progress=lambda *progress: progress_calls.append(progress))
    assert progress_calls == [(4, 10), (8, 10), (10, 10)]
    assert index.search_pages("pear").match_count == 10


@pytest.mark.parametrize("limits", [IndexLimits(pages_per_batch=2)])
def test_indexing_stops_when_crawl_is_deleted(store, index):
    crawl = add_pages(store, "job", build_documents("pear", 10))

    def delete_crawl(done_count, total_count):
        with store.write() as transaction:
            transaction.delete_crawl(crawl)

    index.index_pending_pages(on_progress=delete_crawl)
    assert index.get_totals(crawl.id).page_count == 2


@pytest.mark.parametrize("limits", [IndexLimits(purge_rows_per_batch=3)])
def test_purge_deletes_all_index_rows_in_batches(store, index):
    crawl = add_pages(store, "job", build_documents("pear", 10))
    index.index_pending_pages()
    with store.write() as transaction:
        transaction.delete_crawl(crawl)
    assert index.purge_batch()
    assert index.get_totals(crawl.id).searchable_count == 7
    while index.purge_batch():
        pass
    for table in [*list_crawl_tables(index.db), "full_text", "texts", "page_versions", "newest_pages"]:
        assert index.db.execute(f"SELECT count(*) FROM {table}").get == 0
