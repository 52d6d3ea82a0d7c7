from crawlmon.store import Store
from crawlmon.store.index import IndexLag, PageIndex
from tests.support.crawls import add_pages, build_document


def add_crawls(store, numbers):
    with store.write():
        return [add_pages(store, f"job {number}", [build_document("page")]) for number in numbers]


def count_vm_steps(index, operation):
    """Return the number of SQLite instructions that `operation` runs in the store and the index."""
    steps = []
    for db in (index.db, index.store.db):
        db.set_progress_handler(lambda: steps.append(1) or False, 1)
    operation()
    for db in (index.db, index.store.db):
        db.set_progress_handler(None)
    return len(steps)


def test_backlog_is_in_descending_order_of_revision(store, index):
    first_crawl, second_crawl = add_crawls(store, range(2))
    assert list(index.get_backlog()) == [second_crawl.id, first_crawl.id]
    add_crawls(store, [0])
    assert index.get_backlog(limit=1) == {first_crawl.id: IndexLag(2, 2)}
    index.index_batch(first_crawl.id)
    assert index.get_backlog(limit=1) == {second_crawl.id: IndexLag(1, 1)}


def test_backlog_includes_indexed_crawls_after_reset_by_another_connection(data_directory, store, index):
    (crawl,) = add_crawls(store, [0])
    index.index_pending_pages()
    assert index.get_backlog() == {}
    with Store(data_directory) as other_store, PageIndex(other_store) as other_index:
        other_index.db.pragma("user_version", 0)
        other_index.repair_index()
    assert index.get_backlog() == {crawl.id: IndexLag(1, 1)}


def test_cost_of_indexing_searching_and_purging_one_crawl_is_independent_of_crawl_count(store, index):
    def measure_cost(number):
        index.index_pending_pages()
        assert index.get_backlog() == {}
        (crawl,) = add_crawls(store, [number])

        def process_crawl():
            index.index_pending_pages()
            assert index.search_pages("text").match_count == 1
            with store.write() as transaction:
                transaction.delete_crawl(crawl)
            while index.purge_batch():
                pass

        return count_vm_steps(index, process_crawl)

    add_crawls(store, range(5))
    initial_cost = measure_cost(-1)
    add_crawls(store, range(5, 200))
    assert measure_cost(-2) < 1.05 * initial_cost
