import random

import pytest

from crawlmon.model import ProgressUpdate
from crawlmon.store.compaction import compact_store
from crawlmon.store.index import IndexLimits, PageQuery, SearchScope
from crawlmon.store.pages import build_page_id
from tests.support.crawls import add_pages, build_document, delete_crawl, fetch_index_rows

URL = "https://e.test/page"


def add_crawl(store, job_id, *documents, started_at=None):
    return add_pages(store, job_id, documents, updates=[ProgressUpdate(started_at=started_at)])


def search_crawl_ids(index, query_text, scope=None):
    index.index_pending_pages()
    return sorted(hit.crawl_id for hit in index.search_pages(query_text, scope).hits)


def count_texts(index):
    return index.db.execute("SELECT count(*) FROM full_text").get


def test_text_is_indexed_once_across_crawls_and_urls(store, index):
    documents = [build_document(f"{URL}/{number}", "A pear.") for number in range(3)]
    old_crawl = add_crawl(store, "old", *documents)
    new_crawl = add_crawl(store, "new", *documents, build_document(URL, "A pear.", "Quince"))
    assert search_crawl_ids(index, "pear") == [new_crawl.id] * 4
    assert search_crawl_ids(index, "pear", old_crawl.id) == [old_crawl.id] * 3
    assert search_crawl_ids(index, "pear quince") == [new_crawl.id]
    assert index.count_pages(PageQuery(old_crawl.id, "pear")) == 3
    assert count_texts(index) == 2


def test_search_covers_superseded_text_only_on_request(store, index):
    crawls = [
        add_crawl(store, f"job {number}", build_document(URL, text))
        for number, text in enumerate(["old pear", "old pear", "new pear"])
    ]
    assert search_crawl_ids(index, "old") == []
    assert search_crawl_ids(index, "old", crawls[0].id) == [crawls[0].id]
    assert search_crawl_ids(index, "pear", SearchScope.ALL_VERSIONS) == [crawls[1].id, crawls[2].id]


@pytest.mark.parametrize(
    ("status", "markdown", "expected_count"),
    [(503, "Unavailable", 1), (429, "Slow down", 1), (200, None, 1), (404, "Not found", 0), (410, "", 0)],
)
def test_search_retains_previous_version_only_after_failed_fetch(
    store, index, status, markdown, expected_count
):
    add_crawl(store, "old", build_document(URL, "A pear."))
    add_crawl(store, "new", build_document(URL, markdown, status=status))
    assert len(search_crawl_ids(index, "pear")) == expected_count


def test_newest_version_follows_start_time_reported_after_indexing(store, index):
    recent_crawl = add_crawl(store, "recent", build_document(URL, "A pear."), started_at=2000)
    attached_crawl = add_crawl(store, "attached", build_document(URL, "A pear."))
    assert search_crawl_ids(index, "pear") == [attached_crawl.id]
    add_crawl(store, "attached", started_at=1000)
    assert search_crawl_ids(index, "pear") == [recent_crawl.id]
    assert index.get_backlog() == {}


@pytest.mark.parametrize("limits", [IndexLimits(pages_per_batch=3, purge_rows_per_batch=2)])
@pytest.mark.parametrize("seed", range(5))
def test_search_matches_model_after_random_additions_and_deletions(store, index, seed):
    generator = random.Random(seed)
    words = ["pear", "plum", "fig"]
    words_by_crawl = {}
    for step in range(25):
        if words_by_crawl and generator.random() < 0.4:
            crawl_key = generator.choice(list(words_by_crawl))
            delete_crawl(store, store.crawls.get_by_id(crawl_key[1]))
            del words_by_crawl[crawl_key]
        else:
            word_by_url = {url: generator.choice(words) for url in generator.sample("abcdef", 4)}
            started_at = generator.randrange(1, 9)
            documents = [build_document(url, word) for url, word in word_by_url.items()]
            crawl = add_crawl(store, f"job {step}", *documents, started_at=started_at)
            words_by_crawl[started_at, crawl.id] = word_by_url
        index.index_pending_pages()
        for _ in range(generator.choice([0, 1, 99])):
            index.purge_batch()
        newest_versions = {
            url: (crawl_id, word)
            for (_, crawl_id), word_by_url in sorted(words_by_crawl.items())
            for url, word in word_by_url.items()
        }
        assert newest_versions == {
            hit.page.url: (hit.crawl_id, word) for word in words for hit in index.search_pages(word).hits
        }
    compact_store(store)
    assert count_texts(index) == len({word for pages in words_by_crawl.values() for word in pages.values()})


@pytest.mark.parametrize("limits", [IndexLimits(sort_bucket_rows=20, pages_per_batch=50)])
@pytest.mark.parametrize("deleted_page_count", [1, 400])
def test_index_file_has_no_urls_titles_or_words_of_deleted_crawl(
    data_directory, store, index, deleted_page_count
):
    generator = random.Random(1)

    def add_marked_pages(job_id, marker, page_count):
        def build_word():
            return f"{generator.getrandbits(32):x}{marker}"

        documents = [
            build_document(f"https://e.test/{build_word()}", f"shared {build_word()}", build_word())
            for _ in range(page_count)
        ]
        crawl = add_pages(store, job_id, documents)
        index.index_pending_pages()
        return crawl

    def read_index_files():
        return b"".join(path.read_bytes() for path in data_directory.path.glob("index.db*"))

    add_marked_pages("before", "retained", 200)
    crawl = add_marked_pages("deleted", "zyxwv", deleted_page_count)
    add_marked_pages("after", "retained", 200)
    assert b"zyxwv" in read_index_files()
    delete_crawl(store, crawl)
    compact_store(store)
    assert b"zyxwv" not in read_index_files()
    assert index.search_pages("shared").match_count == 400


def test_word_count_of_known_text_is_reused_only_for_markdown(store, index):
    text = "word " * 1000
    add_crawl(store, "old", build_document(URL, text))
    index.index_pending_pages()
    crawl = add_crawl(
        store,
        "new",
        build_document(URL, text),
        build_document(URL, "") | {"html": text},
        build_document(URL, f"{text}more"),
    )
    index.index_pending_pages()
    rows = fetch_index_rows(index, PageQuery(crawl.id), 0, 3)
    assert [(row.stats.word_count, row.stats.is_duplicate) for row in rows] == [
        (1000, False),
        (0, True),
        (1001, False),
    ]


@pytest.mark.parametrize("is_indexed_before_verdict", [True, False])
def test_suspect_page_supersedes_good_version_only_after_override(store, index, is_indexed_before_verdict):
    def set_override(override):
        with store.write() as transaction:
            store.verdicts.put_overrides(new_crawl.id, [build_page_id(new_crawl.id, 0)], override)
            transaction.update_assessment(new_crawl.id, have_verdicts_changed=True)

    old_crawl = add_crawl(store, "old", build_document(URL, "A pear."))
    new_crawl = add_crawl(store, "new", build_document(URL, "Sign in to see the pear."))
    index.index_pending_pages(include_text=is_indexed_before_verdict)
    set_override(True)
    index.index_pending_pages(include_text=False)
    assert search_crawl_ids(index, "pear") == [old_crawl.id]
    set_override(False)
    assert search_crawl_ids(index, "pear") == [new_crawl.id]
    assert index.get_backlog() == {}
