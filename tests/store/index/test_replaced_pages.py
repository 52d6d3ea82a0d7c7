"""The index of a snapshot whose pages are replaced, moved and removed."""

from random import Random

import msgspec
import pytest
from msgspec.structs import replace

from crawlmon.model import CrawlRequest
from crawlmon.model.site import SiteSettings
from crawlmon.services.context import create_context
from crawlmon.services.sites import add_site
from crawlmon.store.index import IndexLimits, PageIndex, PageQuery, SortKey, indexer, versions
from crawlmon.store.snapshot_writer import SnapshotWriter
from tests.support.crawls import add_pages, build_document

LIMITS = IndexLimits(pages_per_batch=7, sort_bucket_rows=3)
WORDS = ["pear", "plum", "fig", "lime"]


def build_url(number):
    return f"https://e.test/section{number % 4}/{number}"


@pytest.fixture
def site(store):
    request = CrawlRequest(urls=("https://e.test",))
    return add_site(create_context(store), SiteSettings(name="docs", source="builtin", request=request))


@pytest.fixture
def update_snapshot(store, site):
    """Return a function that saves the texts of a dict by page number. A text of None removes the page."""
    run = add_pages(store, "run", [build_document("https://e.test/run")])
    (template,) = store.pages.list_range(run.id, 0, 1)

    def apply_texts(texts):
        with store.write() as transaction:
            writer = SnapshotWriter(transaction, site, run.id)
            for number, text in texts.items():
                if text is None:
                    writer.remove_page(build_url(number), "")
                    continue
                content = msgspec.json.encode({"markdown": text})
                page = replace(
                    template,
                    url=build_url(number),
                    title=text[:4],
                    size=len(content),
                    received_at=transaction.now,
                )
                writer.save_page(None, page, content, b"", len(text))

    return apply_texts


def read_index(index, crawl_id):
    """Return all that queries can observe of the crawl."""
    pages = index.store.pages.list_range(crawl_id, 0, 1000)
    queries = [PageQuery(crawl_id, sort_key=sort_key) for sort_key in SortKey]
    return {
        "stats": index.attach_stats(pages),
        "orders": [
            [list(index.get_page_ids(query, [range(row, row + 2)])) for row in range(len(pages) + 1)]
            for query in queries
        ],
        "sections": index.list_site_map_nodes(crawl_id, "e.test"),
        "leaves": index.list_site_map_nodes(crawl_id, "e.test/section0"),
        "hits": [sorted(hit.page.id for hit in index.search_pages(word).hits) for word in WORDS],
        "backlog": index.get_backlog(),
    }


def read_rebuilt_index(store, crawl_id):
    """Rebuild the index in a transaction that is rolled back."""
    with PageIndex(store, LIMITS) as index:
        index.db.execute("BEGIN IMMEDIATE")
        while indexer.purge_batch(index.db, crawl_id, 1000):
            pass
        index.index_pending_pages()
        return read_index(index, crawl_id)


@pytest.mark.parametrize("seed", range(4))
def test_updated_index_equals_rebuilt_index(store, site, update_snapshot, seed):
    rng = Random(seed)
    texts = [None, None, "", *WORDS, *(f"{word} " * 80 for word in WORDS)]
    with PageIndex(store, LIMITS) as index:
        for change_count in (30, 1, 4, 20, 2, 30):
            for include_text in (False, True):
                update_snapshot({number: rng.choice(texts) for number in rng.sample(range(30), change_count)})
                index.index_pending_pages(include_text=include_text)
            assert read_index(index, site.snapshot_crawl_id) == read_rebuilt_index(
                store, site.snapshot_crawl_id
            )
        update_snapshot(dict.fromkeys(range(30)))
        index.index_pending_pages()
        assert [index.search_pages(word).match_count for word in WORDS] == [0] * len(WORDS)


def test_index_reads_only_replaced_pages(index, update_snapshot, monkeypatch):
    update_snapshot(dict.fromkeys(range(20), "pear"))
    index.index_pending_pages()
    update_snapshot({3: "plum", 5: None})
    decode_document, contents = indexer.decode_document, []
    monkeypatch.setattr(
        indexer, "decode_document", lambda raw, *rest: contents.append(raw) or decode_document(raw, *rest)
    )
    index.index_pending_pages()
    assert len(contents) == 2  # The changed page, and the one that took the id of the removed page.
    assert [index.search_pages(word).match_count for word in ("pear", "plum")] == [18, 1]


@pytest.mark.parametrize("text", ["plum", None])
def test_index_is_not_reset_when_last_page_of_snapshot_changes(store, site, index, update_snapshot, text):
    update_snapshot(dict.fromkeys(range(3), "pear"))
    index.index_pending_pages()
    update_snapshot({2: text})
    with PageIndex(store) as reopened_index:
        assert reopened_index.get_totals(site.snapshot_crawl_id).page_count == 3
        reopened_index.index_pending_pages()
    with PageIndex(store) as reopened_index:
        assert reopened_index.search_pages("pear").match_count == 2


def test_interrupted_update_is_resumed(store, site, update_snapshot, monkeypatch):
    update_snapshot(dict.fromkeys(range(20), "pear"))
    replace_versions = versions.replace_versions

    def fail_in_second_batch(db, crawl_id, pages):
        if pages[0][0].url != build_url(0):
            raise KeyboardInterrupt
        replace_versions(db, crawl_id, pages)

    with PageIndex(store, LIMITS) as index, monkeypatch.context() as patch:
        index.index_pending_pages()
        update_snapshot(dict.fromkeys(range(19), "plum") | {19: None})
        patch.setattr(versions, "replace_versions", fail_in_second_batch)
        with pytest.raises(KeyboardInterrupt):
            index.index_pending_pages()
    with PageIndex(store, LIMITS) as index:
        assert index.search_pages("plum").match_count == LIMITS.pages_per_batch
        index.index_pending_pages()
        assert read_index(index, site.snapshot_crawl_id) == read_rebuilt_index(store, site.snapshot_crawl_id)
