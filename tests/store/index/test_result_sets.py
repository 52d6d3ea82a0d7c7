import random
import threading

import pytest
from msgspec.structs import replace

from crawlmon.documents.document import is_error_status
from crawlmon.model import PageOrigin, PageUpdate
from crawlmon.services.verdicts import override_verdicts
from crawlmon.store.index import IndexLimits, InterruptError, PageFilter, PageQuery, SortKey
from crawlmon.store.pages import build_page_id
from tests.support.crawls import add_pages, build_document, fetch_index_rows

SORT_FUNCTIONS = {
    SortKey.INSERTION_ORDER: lambda row: 0,
    SortKey.URL: lambda row: row.page.url,
    SortKey.TITLE: lambda row: row.page.title.casefold(),
    SortKey.STATUS: lambda row: row.page.status_code or 0,
    SortKey.WORD_COUNT: lambda row: -1 if row.stats.word_count is None else row.stats.word_count,
    SortKey.ORIGIN: lambda row: row.page.origin,
    SortKey.CHANGE_TYPE: lambda row: row.page.change_type,
    SortKey.FLAGS: lambda row: (
        is_error_status(row.page.status_code),
        row.stats.is_thin,
        row.stats.is_duplicate,
    ),
}
FILTERS = [
    ({}, lambda row: True),
    ({"page_filter": PageFilter.ERRORS}, lambda row: row.page.status_code in (404, 500)),
    ({"page_filter": PageFilter.THIN}, lambda row: row.stats.word_count in (0, 1, 49)),
    ({"page_filter": PageFilter.DUPLICATES}, lambda row: row.stats.is_duplicate),
    ({"origin": PageOrigin.RECOVERED}, lambda row: row.page.origin == "recovered"),
    (
        {"path_prefix": "e.test/a", "page_filter": PageFilter.ERRORS},
        lambda row: "/a/" in row.page.url and row.page.status_code in (404, 500),
    ),
    ({"path_prefix": "e.test/ab"}, lambda row: "/ab/" in row.page.url),
    ({"text": " PEAR "}, lambda row: bool(row.stats.word_count)),
]


def build_random_documents(rng, page_count):
    return [
        build_document(
            f"https://e.test/{rng.choice(['a', 'ab', 'a-b', 'é'])}/{rng.randrange(40)}",
            rng.choice([None, "", "pear", "pear " * 49, "pear " * 50]),
            rng.choice(["", "Zebra", "apple", "Äpfel", "東京", "a\0b"]),
            rng.choice([200, 200, 404, 500, None]),
        )
        for _ in range(page_count)
    ]


def fetch_urls(index, query):
    return [row.page.url for row in fetch_index_rows(index, query, 0, 100)]


@pytest.mark.parametrize(
    "limits",
    [IndexLimits(sort_bucket_rows=4, insertion_cost_factor=4, first_match_candidates=12), IndexLimits()],
    ids=["large", "small"],
)
@pytest.mark.parametrize("sort_key", SortKey)
def test_result_set_matches_reference_sort_and_filter_as_crawl_grows(store, index, limits, sort_key):
    rng = random.Random(1)
    add_pages(store, "other", build_random_documents(rng, 9))
    for filter_index, (fields, predicate) in enumerate(FILTERS):
        for page_count in (50, 4, 40):
            origin = PageOrigin.WEBHOOK if page_count == 40 else PageOrigin.RECOVERED
            crawl = add_pages(
                store, f"job {filter_index}", build_random_documents(rng, page_count), origin=origin
            )
            index.index_pending_pages()
            all_rows = fetch_index_rows(index, PageQuery(crawl.id), 0, crawl.page_count)
            ascending_ids = [
                row.page.id for row in sorted(filter(predicate, all_rows), key=SORT_FUNCTIONS[sort_key])
            ]
            assert ascending_ids
            for descending, expected in ((False, ascending_ids), (True, ascending_ids[::-1])):
                query = PageQuery(crawl.id, sort_key=sort_key, descending=descending, **fields)
                assert index.count_pages(query) == len(expected)
                assert list(index.get_page_ids(query)) == expected
                first_ids = index.find_first_page_ids(query, 5)
                assert first_ids == expected[: len(first_ids)]
                assert len(first_ids) == min(len(expected), 5) or limits.first_match_candidates < 50
                start = rng.randrange(len(expected))
                rows = fetch_index_rows(index, query, start, 9)
                assert [row.page.id for row in rows] == expected[start : start + 9]
                for page_id in (row.page.id for row in all_rows[::3]):
                    expected_row_index = expected.index(page_id) if page_id in expected else None
                    assert index.get_row_index(query, page_id) == expected_row_index


def test_insertion_order_includes_unindexed_pages(store, index):
    crawl = add_pages(store, "job", [build_document("https://e.test/1")])
    index.index_pending_pages()
    add_pages(store, "job", [build_document("https://e.test/2")])
    indexed_row, unindexed_row = fetch_index_rows(index, PageQuery(crawl.id), 0, 5)
    assert indexed_row.stats.word_count == 2
    assert unindexed_row.stats is None
    assert index.get_row_index(PageQuery(crawl.id), unindexed_row.page.id) == 1
    assert index.get_row_index(PageQuery(crawl.id, sort_key=SortKey.URL), unindexed_row.page.id) is None
    assert index.get_row_index(PageQuery(crawl.id), build_page_id(crawl.id + 1, 0)) is None
    assert index.get_lag(crawl.id).pending_stats_count == 1


def test_filter_without_matches_is_empty_before_and_after_indexing(store, index):
    crawl = add_pages(store, "job", [build_document("https://e.test/1")])
    for _ in range(2):
        for fields in (
            {"page_filter": PageFilter.ERRORS},
            {"origin": PageOrigin.RECOVERED},
            {"change_type": "new"},
        ):
            assert fetch_urls(index, PageQuery(crawl.id, **fields)) == []
        index.index_pending_pages()


def test_get_page_ids_returns_ids_of_row_ranges(store, index):
    crawl = add_pages(
        store, "job", [build_document(f"https://e.test/{page_index}") for page_index in range(6)]
    )
    page_ids = index.get_page_ids(PageQuery(crawl.id, descending=True), [range(2), range(5, 99)])
    assert list(page_ids) == [build_page_id(crawl.id, page_index) for page_index in (5, 4, 0)]


@pytest.mark.parametrize(
    ("query_text", "expected"),
    [
        ("INSTAL", [0]),
        (" https://e.test/install-guide ", [0]),
        ("teapot", [1]),
        ("kett", [1]),
        ("100%", [2]),
        ("_", []),
        ("東京", [3]),
        ("https://e.test/%E6%9D%B1", [3]),
        ("%E6%9D%B1", [3]),
        ('"', []),
        ("\0 \ud800", [0, 1, 2, 3]),
    ],
)
def test_text_filter_matches_url_substring_title_substring_and_words(store, index, query_text, expected):
    documents = [
        build_document("https://e.test/install-guide"),
        build_document("https://e.test/shop", "A teapot.", "Kettles"),
        build_document("https://e.test/100%25"),
        build_document("https://e.test/%E6%9D%B1%E4%BA%AC"),
    ]
    crawl = add_pages(store, "job", documents)
    index.index_pending_pages()
    assert fetch_urls(index, PageQuery(crawl.id, query_text)) == [
        documents[page_index]["metadata"]["sourceURL"] for page_index in expected
    ]


def test_interrupted_query_raises_and_leaves_index_usable(store, index):
    crawl = add_pages(store, "job", build_random_documents(random.Random(2), 200))
    index.index_pending_pages()
    query = PageQuery(crawl.id, "pear", sort_key=SortKey.TITLE)
    expected = index.count_pages(replace(query, sort_key=SortKey.URL))
    call_counter = iter(range(10**9))

    def interrupt_from_another_thread():
        if next(call_counter) == 5:
            thread = threading.Thread(target=index.interrupt_query)
            thread.start()
            thread.join()
        return False

    index.db.set_progress_handler(interrupt_from_another_thread, 100)
    with pytest.raises(InterruptError):
        index.count_pages(query)
    assert index.count_pages(query) == expected


@pytest.mark.parametrize("limits", [IndexLimits(sort_bucket_rows=2), IndexLimits()], ids=["large", "small"])
def test_issue_order_follows_verdicts(store, index):
    rng = random.Random(2)
    crawl = add_pages(store, "job", build_random_documents(rng, 40))
    query = PageQuery(crawl.id, sort_key=SortKey.FLAGS)
    for is_suspect in (True, False, True, None):
        page_ids = [build_page_id(crawl.id, page_index) for page_index in rng.sample(range(40), 25)]
        override_verdicts(store, crawl.id, page_ids, is_suspect)
        index.index_pending_pages()
        rows = fetch_index_rows(index, PageQuery(crawl.id), 0, 40)
        rows.sort(key=lambda row: (bool(row.suspect_reason), SORT_FUNCTIONS[SortKey.FLAGS](row)))
        assert fetch_index_rows(index, query, 0, 40) == rows
        assert [fetch_index_rows(index, query, start, 1)[0] for start in range(40)] == rows
        assert [index.get_row_index(query, row.page.id) for row in rows] == list(range(40))


@pytest.mark.parametrize("limits", [IndexLimits(sort_bucket_rows=2), IndexLimits()], ids=["large", "small"])
@pytest.mark.parametrize("sort_key", [SortKey.INSERTION_ORDER, SortKey.URL])
def test_origin_filter_follows_late_webhook(store, index, sort_key):
    urls = [f"https://e.test/{number}" for number in range(9)]
    crawl = add_pages(store, "job", map(build_document, urls), origin=PageOrigin.RECOVERED)
    recovered_query = PageQuery(crawl.id, origin=PageOrigin.RECOVERED, sort_key=sort_key)
    index.index_pending_pages()
    assert fetch_urls(index, recovered_query) == urls
    with store.write() as transaction:
        updates = [PageUpdate(f"page {number}", urls[number], 0, 2) for number in range(5)]
        transaction.apply_updates(transaction.find_crawl(crawl.id), b"{}", updates, PageOrigin.WEBHOOK)
    index.index_pending_pages()
    assert fetch_urls(index, recovered_query) == urls[5:]
    assert fetch_urls(index, replace(recovered_query, origin=PageOrigin.WEBHOOK)) == urls[:5]
    assert not index.get_backlog()
