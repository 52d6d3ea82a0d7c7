import re
import tracemalloc
from collections import Counter
from compression import zstd

import pytest

from crawlmon.simulator import FirecrawlSimulator, SimulatedPage, SimulatedSite


def get_markdown_by_url(site):
    return {page.url: page.markdown for page in site}


@pytest.mark.parametrize("kind", ["docs", "shop", "blog"])
def test_site_generates_distinct_pages_deterministically(kind):
    pages = get_markdown_by_url(SimulatedSite(300, kind=kind))
    assert (
        pages
        == get_markdown_by_url(SimulatedSite(300, kind=kind))
        != get_markdown_by_url(SimulatedSite(300, kind=kind, seed=1))
    )
    assert len(set(pages.values())) == 300
    assert all(re.fullmatch(rf"https://{kind}\.example\.com(/[a-z0-9-]+){{2,3}}", url) for url in pages)
    assert not any("{" in text for text in pages.values())


@pytest.mark.parametrize("page_bytes", [1000, 16_000, 2**20])
def test_page_size_matches_page_bytes(page_bytes):
    assert all(
        page_bytes <= len(page.markdown.encode()) < page_bytes + 1500
        for page in SimulatedSite(5, page_bytes=page_bytes)
    )


def test_generated_text_has_natural_compression_ratio_and_rare_words():
    pages = [page.markdown for page in SimulatedSite(200, page_bytes=10_000)]
    compression_ratio = sum(map(len, pages)) / sum(len(zstd.compress(page.encode(), 3)) for page in pages)
    word_counts = Counter(re.findall(r"[a-z]+", " ".join(pages).lower()))
    assert 2.5 < compression_ratio < 3.6
    assert sum(count == 1 for count in word_counts.values()) > 1000


def test_anomaly_counts_match_ratios():
    site = SimulatedSite(
        200,
        failed_ratio=0.05,
        not_found_ratio=0.02,
        server_error_ratio=0.01,
        thin_ratio=0.03,
        duplicate_ratio=0.04,
        non_english_ratio=0.1,
    )
    assert sum(page.error is not None for page in site) == 10
    assert Counter(page.status_code for page in site) == {200: 194, 404: 4, 500: 2}
    assert sum(page.markdown.endswith("Coming soon.") for page in site) == 6
    assert sum(page.markdown == "Loading..." for page in site) == 8
    assert {page.language for page in site if not page.markdown.isascii()} == {"zh", "ja", "ar", "he"}


@pytest.mark.parametrize("version", [0, 1])
def test_next_version_adds_changes_and_removes_pages(version):
    old_pages = get_markdown_by_url(SimulatedSite(100, version=version))
    new_pages = get_markdown_by_url(SimulatedSite(100, version=version + 1))
    changed_urls = [url for url in old_pages.keys() & new_pages.keys() if old_pages[url] != new_pages[url]]
    assert len(new_pages.keys() - old_pages.keys()) == 5
    assert len(changed_urls) == 10
    assert len(old_pages.keys() - new_pages.keys()) == 3


def test_select_crawl_pages_applies_host_patterns_and_limit():
    selected_pages = SimulatedSite(200).select_crawl_pages(
        "https://help.example.org/", 7, ["^/guides"], ["/advanced/"]
    )
    assert len(selected_pages) == 7
    assert all(re.fullmatch(r"https://help\.example\.org/guides/[^/]+", page.url) for page in selected_pages)


def test_select_batch_pages_preserves_duplicates_and_known_pages():
    known_page = SimulatedPage("https://example.com/a", markdown="A")
    first_page, generated_page, repeated_page = SimulatedSite([known_page]).select_batch_pages(
        [known_page.url, "https://example.com/b", known_page.url]
    )
    assert first_page is repeated_page is known_page
    assert generated_page.markdown.startswith(f"# {generated_page.title}")


def test_job_does_not_retain_page_text():
    len(SimulatedSite(1))  # Build the cached word tables before tracing allocations.
    tracemalloc.start()
    try:
        with FirecrawlSimulator() as firecrawl:
            firecrawl.start_job(SimulatedSite(1000, page_bytes=100_000)).wait()
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 5_000_000
