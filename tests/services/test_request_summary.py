import hashlib

import pytest

from crawlmon.model import CrawlRequest, Source
from crawlmon.model.options import get_option_specs, nest_options
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsStart
from crawlmon.providers.firecrawl.options import FirecrawlOptions
from crawlmon.services.crawl_requests import convert_to_batch, infer_request, validate_request
from crawlmon.services.request_summary import describe_scope, estimate_credits, hash_request_scope
from tests.support.crawls import build_crawl

SOURCE = Source("main", "firecrawl", "http://127.0.0.1:1")  # No test here sends a request.


def build_request(options=(), url="https://a.example/docs/intro.html", **fields):
    return CrawlRequest(urls=(url,), provider_options=nest_options(dict(options)), **fields)


@pytest.mark.parametrize(
    "provider",
    [provider for provider in PROVIDERS.values() if isinstance(provider, SupportsStart)],
    ids=lambda provider: provider.name,
)
def test_scope_hash_with_default_options_equals_released_hash(provider):
    released_input = b'[false, ["https://a.example/docs/intro.html"], [], []]'
    defaults = {key: spec.default for key, spec in get_option_specs(provider.crawl_options_type).items()}
    for options in ({}, defaults):
        scope = hash_request_scope(provider.crawl_options_type, build_request(options))
        assert scope == hashlib.sha256(released_input).hexdigest()[:16]


@pytest.mark.parametrize(
    ("crawl_request", "is_same_scope"),
    [
        (build_request({"scrapeOptions.waitFor": 5000, "json.prompt": "Price", "delay": 2}), True),
        (build_request({"maxDiscoveryDepth": 0}), False),
        (build_request({"undeclared": 1}), False),
        (build_request(header_names=("Cookie",)), False),
    ],
)
def test_scope_hash_depends_only_on_settings_that_select_pages(crawl_request, is_same_scope):
    default_scope = hash_request_scope(FirecrawlOptions, build_request())
    assert (hash_request_scope(FirecrawlOptions, crawl_request) == default_scope) is is_same_scope


@pytest.mark.parametrize(
    ("crawl_request", "expected_text"),
    [
        (build_request(), "up to 100 pages under a.example/docs/"),
        (build_request({"crawlEntireDomain": True}), "up to 100 pages anywhere on a.example"),
        (
            build_request({"allowSubdomains": True, "maxDiscoveryDepth": 0}, exclude_paths=("old", "new")),
            "up to 100 pages under a.example/docs/, except paths that match old or new, "
            "to link depth 0, including subdomains",
        ),
        (build_request(is_batch=True), "1 page, without following links"),
    ],
)
def test_describe_scope_names_location_patterns_and_options(crawl_request, expected_text):
    assert describe_scope(SOURCE, crawl_request) == expected_text


def test_credit_estimate_adds_surcharges():
    options = {"json.prompt": "Price", "scrapeOptions.redactPII": True, "zeroDataRetention": True}
    assert estimate_credits(SOURCE, build_request()) == 100
    assert estimate_credits(SOURCE, build_request(options)) == 1000


@pytest.mark.parametrize(
    "pattern", [r"(?<year>\d{4})/", r"\p{L}+", r"\(\?=", r"[(?=]", r"c\+\+", r"a\\1", "(?:a|b)+?"]
)
def test_firecrawl_accepts_patterns_of_both_its_regex_engines(pattern):
    assert validate_request(SOURCE, build_request(include_paths=(pattern,))).include_paths == (pattern,)


def test_convert_to_batch_keeps_only_page_options():
    request = build_request({"maxDiscoveryDepth": 1, "scrapeOptions.waitFor": 9}, include_paths=("a",))
    batch = validate_request(SOURCE, convert_to_batch(SOURCE, request, ["https://a.example/1"]))
    assert batch.provider_options == {"scrapeOptions": {"waitFor": 9}}


@pytest.mark.parametrize(
    ("fields", "expected_limit"),
    [
        ({"page_count": 9}, 100),
        ({"page_count": 400}, 800),
        ({"page_count": 400, "page_limit": 9_999_999}, 800),
        ({"page_count": 400, "page_limit": 500}, 500),
        ({"page_count": 60_000, "provider": "cloudflare"}, 100_000),
    ],
)
def test_inferred_page_limit_allows_growth_within_known_limits(fields, expected_limit):
    assert infer_request(build_crawl(**fields)).page_limit == expected_limit
