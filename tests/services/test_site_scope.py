import pytest
from msgspec.structs import replace

from crawlmon.model import CrawlRequest
from crawlmon.providers import PROVIDERS
from crawlmon.services.site_scope import create_exclusion_predicate

_ORIGIN = "https://docs.example.com"
_PATHS = ("/", "/blog/a", "/blog/2026/b", "/blogroll", "/docs/a", "/docs/blog-setup", "/docs/orphan")


def list_excluded_paths(provider_name, crawled_paths=("/", "/docs/a"), **new_fields):
    old_request = CrawlRequest(urls=(_ORIGIN,))
    crawled_urls = [_ORIGIN + path for path in crawled_paths]
    is_excluded = create_exclusion_predicate(
        PROVIDERS[provider_name], old_request, replace(old_request, **new_fields), crawled_urls
    )
    return [path for path in _PATHS if is_excluded(_ORIGIN + path)]


@pytest.mark.parametrize(
    ("provider_name", "pattern", "expected_paths"),
    [
        ("builtin", "^/blog/", ["/blog/a", "/blog/2026/b"]),
        ("apify", "/blog/*", ["/blog/a"]),
        ("apify", "**/b", ["/blog/2026/b"]),
        ("cloudflare", "/blog/**", ["/blog/a", "/blog/2026/b"]),
        ("cloudflare", f"{_ORIGIN}/blog/**", ["/blog/a", "/blog/2026/b"]),
        ("tazpal", "/blog/*", ["/blog/a", "/blog/2026/b"]),
    ],
)
def test_exclude_pattern_has_syntax_of_provider(provider_name, pattern, expected_paths):
    assert list_excluded_paths(provider_name, exclude_paths=(pattern,)) == expected_paths


def test_include_pattern_does_not_exclude_start_url():
    excluded_paths = list_excluded_paths("builtin", include_paths=("^/docs/",))
    assert excluded_paths == ["/blog/a", "/blog/2026/b", "/blogroll"]


@pytest.mark.parametrize(
    "new_fields",
    [
        {"urls": ("https://alias.example.org",)},
        {"include_paths": (r"^/\p{L}+",)},
        {"include_paths": (r"example\.com/",), "provider_options": {"regexOnFullURL": True}},
    ],
    ids=["redirected_start_url", "foreign_regex_syntax", "full_url_pattern"],
)
def test_scope_ignores_rule_violated_by_majority_of_urls(new_fields):
    assert list_excluded_paths("firecrawl", **new_fields) == []
