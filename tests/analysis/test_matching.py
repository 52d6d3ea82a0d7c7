from typing import NamedTuple

import pytest

from crawlmon.analysis.matching import match_pages
from crawlmon.utils.url_keys import compute_url_key


class Page(NamedTuple):
    url: str
    redirected_to: str = ""

    @property
    def final_url(self):
        return self.redirected_to or self.url


@pytest.mark.parametrize(
    ("url", "other_url"),
    [
        ("https://e.test/docs", "http://WWW.e.test:80/docs/"),
        ("https://e.test", "https://e.test:443/index.html#top"),
        ("https://e.test/docs/", "https://e.test/docs/index.php"),
        ("https://e.test/a?x=1&y=2", "https://e.test/a?utm_source=news&y=2&gclid=7&x=1"),
        ("https://e.test/a?utm_source=a", "https://e.test/a?UTM_SOURCE=b"),
        ("https://e.test/~a/ü b", "https://e.test/%7Ea/%c3%bc%20b"),
        ("https://e.test/", "https://e.test/#/"),
    ],
)
def test_url_key_is_equal_for_spellings_of_one_url(url, other_url):
    assert compute_url_key(url) == compute_url_key(other_url)


@pytest.mark.parametrize(
    ("url", "other_url"),
    [
        ("https://e.test/docs", "https://e.test/Docs"),
        ("https://e.test/docs", "https://docs.e.test/docs"),
        ("https://e.test/docs", "https://e.test:8080/docs"),
        ("https://e.test/a/b", "https://e.test/a%2Fb"),
        ("https://e.test/a?page=1", "https://e.test/a?page=2"),
        ("https://e.test/a?ref=main", "https://e.test/a?ref=next"),
        ("https://e.test/a?x=1&x=2", "https://e.test/a?x=2&x=1"),
        ("https://e.test/#/pricing", "https://e.test/#/about"),
        ("https://e.test/", "https://e.test/genindex.html"),
        ("http://[invalid", "http://[other"),
        ("file:///a", "file:///a/"),
    ],
)
def test_url_key_differs_for_different_pages(url, other_url):
    assert compute_url_key(url) != compute_url_key(other_url)


def test_match_pages_prefers_exact_url_then_url_key_then_final_url():
    old_pages = [
        Page("https://e.test/a/"),
        Page("https://e.test/a"),
        Page("https://e.test/b", "https://e.test/target"),
        Page("https://e.test/c", "https://e.test/target"),
    ]
    new_pages = [
        Page("https://e.test/d", "https://e.test/target/"),
        Page("https://e.test/a"),
        Page("https://e.test/b/", "https://e.test/target"),
        Page("https://e.test/new"),
    ]
    pairs, unmatched_old, unmatched_new = match_pages(old_pages, new_pages)
    assert pairs == [(old_pages[1], new_pages[1]), (old_pages[2], new_pages[2]), (old_pages[3], new_pages[0])]
    assert unmatched_old == [old_pages[0]]
    assert unmatched_new == [new_pages[3]]
