import pytest

from crawlmon.gui.links import shorten_url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://example.com/a%20b", "/a b"),
        ("http://example.com:8000/docs", "/docs"),
        ("https://www.example.com/docs", "/docs"),
        ("https://other.example/docs", "other.example/docs"),
    ],
)
def test_shorten_url_omits_only_the_crawl_host(url, expected):
    assert shorten_url(url, "example.com") == expected
