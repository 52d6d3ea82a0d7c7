"""Keys of pages without a provider id."""

import json

import msgspec
import pytest

from crawlmon.model import PageOrigin, RemoteJob, Source
from crawlmon.providers.parsing import parse_unkeyed_page

URL = "https://a.example/"


@pytest.fixture
def add_page(store):
    """A function that applies one page, as a webhook if it has a `position`, and returns the page count."""

    def apply_page(markdown, position=None):
        raw = json.dumps({"url": URL, "markdown": markdown}).encode()
        origin = PageOrigin.FETCHED if position is None else PageOrigin.WEBHOOK
        with store.write() as transaction:
            crawl = transaction.attach_job(Source("main", "wayfern"), RemoteJob("job"))
            transaction.apply_updates(crawl, raw, [parse_unkeyed_page(msgspec.Raw(raw), 0, position)], origin)
        return crawl.page_count

    return apply_page


def test_equal_pages_are_distinct_only_with_distinct_webhook_positions(add_page):
    assert [add_page("A"), add_page("A"), add_page("A", 1), add_page("A", 1), add_page("A", 2)] == [1] * 4 + [
        2
    ]


def test_page_is_stored_once_if_listing_renders_it_differently(add_page):
    assert [add_page("Full text", 1), add_page("Full…")] == [1, 1]


def test_listed_version_is_stored_once_listing_has_more_versions_than_store(add_page):
    assert [add_page("B", 2), add_page("A"), add_page("B"), add_page("A")] == [1, 1, 1, 2]


def test_format_1_keys_prevent_duplicates(store, add_page):
    add_page("A")
    add_page("B")
    store.db.execute(
        "DELETE FROM url_occurrences; UPDATE page_keys SET key = (page_index + 1) || ' ' || ?", (URL,)
    )
    assert [add_page("A"), add_page("B"), add_page("C")] == [2, 2, 3]
