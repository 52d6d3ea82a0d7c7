import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawlmon.model import CrawlmonError
from crawlmon.store.index import IndexLimits, PageIndex, PageQuery, find_hits
from tests.support.crawls import add_pages, build_document

MARKDOWN_BY_URL = {
    "cpp": "We write C++ and a foo-bar parser.",
    "c": "Plain C, with bar before foo. The rate has a limit.",
    "sharp": "C# has a **rate** limit.",
    "french": "Un café crème. Привет.",
    "tokyo": "東京都の天気はPythonで調べます。",
    "kyoto": "我们在北京的东边学习。서울에서 만나요.",
    "link": "See [the guide](https://e.test/hidden_(target)) now.",
}


@pytest.fixture
def crawl(store, index):
    html_document = build_document("html", None) | {
        "html": "<style>p {color}</style><p class=hidden>Fish &amp; chips</p>"
    }
    crawl = add_pages(
        store, "job", [*(build_document(url, text) for url, text in MARKDOWN_BY_URL.items()), html_document]
    )
    index.index_pending_pages()
    return crawl


def get_highlights_by_url(results):
    return {
        hit.page.url: [hit.snippet[start:stop] for start, stop in hit.highlight_ranges]
        for hit in results.hits
    }


@pytest.mark.parametrize(
    ("query_text", "expected"),
    [
        ("C++", {"cpp": ["C++"]}),
        ("c#", {"sharp": ["C#"]}),
        ("foo-bar", {"cpp": ["foo-bar"]}),
        ("limit RATE", {"c": ["rate", "limit"], "sharp": ["rate", "limit"]}),
        ('"rate limit"', {"sharp": ["rate limit"]}),
        ("“rate limit”", {"sharp": ["rate limit"]}),
        ('"parser', {"cpp": ["parser"]}),
        ("AND", {"cpp": ["and"]}),
        ("cafe cre\u0300me ПРИВЕТ", {"french": ["café", "crème", "Привет"]}),
        ("天気", {"tokyo": ["天気"]}),
        ("python", {"tokyo": ["Python"]}),
        ("はpythonで", {"tokyo": ["はPythonで"]}),
        ("京", {"tokyo": ["京"], "kyoto": ["京"]}),
        ("京北", {}),
        ("서울", {"kyoto": ["서울"]}),
        ("guide now", {"link": ["guide", "now"]}),
        ("chips", {"html": ["chips"]}),
        ("hidden", {}),
        ("color", {}),
        ('"', {}),
        ("* ^ : ()", {}),
    ],
)
def test_search_finds_and_highlights_query_terms(index, crawl, query_text, expected):
    assert get_highlights_by_url(index.search_pages(query_text)) == expected


@given(st.text(st.sampled_from('"*^:()-+#,.{}\\% \0\ud800aC東\u0301') | st.characters(), max_size=20))
def test_search_accepts_arbitrary_query_text(index, crawl, query_text):
    assert index.count_pages(PageQuery(crawl.id, query_text)) >= index.search_pages(query_text).match_count


def test_search_rejects_query_over_length_limit(index):
    with pytest.raises(CrawlmonError, match="at most 1,000 characters"):
        index.search_pages("word " * 1000)


def test_search_ranks_title_match_first_below_and_above_ranking_limit(store, index, crawl):
    documents = [build_document(f"text {number}", f"On teapots and {number}.") for number in range(4)]
    add_pages(store, "job", [build_document("title", "Nothing here.", "Teapots"), *documents])
    index.index_pending_pages()
    results = index.search_pages("teapots", limit=2)
    assert len(results.hits) == 2
    assert results.hits[0].page.url == "title"
    assert results.match_count == 5
    assert not results.has_more
    with PageIndex(store, IndexLimits(max_ranked_matches=3)) as limited_index:
        results = limited_index.search_pages("teapots", limit=2)
    assert list(get_highlights_by_url(results)) == ["title", "text 3"]
    assert results.has_more


def test_search_filters_by_crawl_and_excludes_deleted_crawls(store, index, crawl):
    other_crawl = add_pages(store, "other", [build_document("second", "parser")])
    index.index_pending_pages()
    assert get_highlights_by_url(index.search_pages("parser")).keys() == {"cpp", "second"}
    assert get_highlights_by_url(index.search_pages("parser", other_crawl.id)).keys() == {"second"}
    with store.write() as transaction:
        transaction.delete_crawl(other_crawl)
    assert get_highlights_by_url(index.search_pages("parser")).keys() == {"cpp"}


def test_snippet_surrounds_first_hit(store, index):
    text = "pad " * 5000 + "\n\n## A target\n\n" + "pad " * 5000
    add_pages(store, "job", [build_document("long", text)])
    index.index_pending_pages()
    (hit,) = index.search_pages("target").hits
    assert hit.snippet.startswith("…pad")
    assert "pad A target pad" in hit.snippet
    assert len(hit.snippet) < 210
    assert [text[start:stop] for start, stop in find_hits("target pa", text)] == ["target"]


@given(st.lists(st.text("aéß東ア한я7", min_size=1, max_size=4), min_size=1, max_size=6), st.data())
def test_search_finds_and_highlights_any_phrase_of_page(store, index, words, data):
    crawl = add_pages(
        store, f"job {len(store.crawls.list_all())}", [build_document("page", ", ".join(words))]
    )
    index.index_pending_pages()
    start = data.draw(st.integers(0, len(words) - 1))
    (hit,) = index.search_pages('"{}"'.format(" ".join(words[start : start + 2])), crawl.id).hits
    assert ", ".join(words[start : start + 2]).replace(", ", "") in [
        hit.snippet[hit_start:hit_stop].replace(", ", "") for hit_start, hit_stop in hit.highlight_ranges
    ]
