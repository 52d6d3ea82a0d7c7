import pytest

from crawlmon.store.index import IndexLimits, PageFilter, PageQuery, SiteMapNode
from tests.support.crawls import add_pages, build_document, fetch_index_rows


def add_and_index_documents(store, index, *documents):
    crawl = add_pages(store, "job", documents)
    index.index_pending_pages()
    return crawl, [row.stats for row in fetch_index_rows(index, PageQuery(crawl.id), 0, 99)]


def test_page_is_thin_only_with_markdown_below_word_threshold(store, index):
    texts = ["word " * 49, "word " * 50, "", None, "这是一个没有空格的句子。" * 20]
    crawl, page_stats = add_and_index_documents(
        store, index, *(build_document("https://e.test", text) for text in texts)
    )
    assert [stats.is_thin for stats in page_stats] == [True, False, True, False, False]
    assert page_stats[3].word_count is None
    assert index.count_pages(PageQuery(crawl.id, page_filter=PageFilter.THIN)) == 2


def test_page_is_duplicate_only_of_earlier_page_in_same_crawl(store, index):
    add_pages(store, "other", [build_document("https://e.test/0", "Loading")])
    add_and_index_documents(
        store, index, *(build_document("https://e.test/a", text) for text in ("Loading", "", "", None, None))
    )
    crawl, page_stats = add_and_index_documents(
        store, index, *[build_document("https://e.test/b", "Loading")] * 2
    )
    assert [stats.is_duplicate for stats in page_stats] == [False] * 5 + [True] * 2
    assert index.count_pages(PageQuery(crawl.id, page_filter=PageFilter.DUPLICATES)) == 2


def test_error_filter_matches_status_codes_from_400(store, index):
    documents = [
        build_document("https://e.test", status=status) for status in (200, 399, 400, 503, 503, None)
    ]
    crawl = add_pages(store, "job", documents)
    index.index_pending_pages()
    assert index.count_pages(PageQuery(crawl.id, page_filter=PageFilter.ERRORS)) == 3


@pytest.mark.parametrize(
    "limits", [IndexLimits(), IndexLimits(sort_bucket_rows=2, pages_per_batch=3)], ids=["small", "large"]
)
def test_site_map_node_count_equals_path_prefix_query_count(store, index):
    paths = [
        "",
        "/",
        "/docs",
        "/docs/",
        "/docs?p=a/b",
        "/docs/a#x",
        "/docs//b",
        "/docs-old",
        "/caf%C3%A9/%00",
    ]
    crawl, _ = add_and_index_documents(
        store, index, *(build_document(f"https://e.test{path}") for path in [*paths, "/x" * 500])
    )
    assert index.list_site_map_nodes(crawl.id) == [SiteMapNode("e.test", "e.test", 10, has_children=True)]
    nodes = index.list_site_map_nodes(crawl.id, "e.test")
    assert [(node.name, node.page_count) for node in nodes] == [
        ("café", 1),
        ("docs", 5),
        ("docs-old", 1),
        ("x", 1),
    ]
    assert index.list_site_map_nodes(crawl.id, "e.test", limit=2) == nodes[:2]
    for node in nodes:
        assert index.count_pages(PageQuery(crawl.id, path_prefix=node.path)) == node.page_count
        child_nodes = index.list_site_map_nodes(crawl.id, node.path)
        assert node.has_children == bool(child_nodes)
        nodes.extend(child_nodes)
