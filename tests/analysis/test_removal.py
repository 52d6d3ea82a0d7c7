import pytest

from crawlmon.analysis import compare_crawls
from crawlmon.model import FailureKind, JobKind, JobStatus, PageFailure
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.exports import SAMPLE_TEXT, SITE_URL

FULL_SCOPE_FIELDS = {"scope": "everything", "page_limit": 100, "start_url": SITE_URL}


def build_page(path, *link_paths, text=None, final_path=None, **metadata):
    links = "".join(f"\n\n[Link]({link_path})" for link_path in link_paths)
    text = f"The page {path} has {SAMPLE_TEXT.replace('word', path)}.{links}" if text is None else text
    document = build_document(SITE_URL + path, text, **metadata)
    document["metadata"]["url"] = SITE_URL + (final_path or path)
    return document


def build_failure(path, **fields):
    return PageFailure(SITE_URL + path, **fields)


def compare_pages(store, old_pages, new_pages, **options):
    old_crawl = add_reconciled_crawl(store, "old", old_pages, **FULL_SCOPE_FIELDS)
    return compare_crawls(
        store, old_crawl, add_reconciled_crawl(store, "new", new_pages, **FULL_SCOPE_FIELDS | options)
    )


def get_paths(changes):
    return [change.url.removeprefix(SITE_URL) for change in changes]


@pytest.mark.parametrize(
    ("options", "expected_reason"),
    [
        ({"status": JobStatus.RUNNING}, "still running"),
        ({"status": JobStatus.FAILED}, "crawl failed."),
        ({"status": JobStatus.CANCELLED}, "was cancelled"),
        ({"reported_page_count": 3}, "not reconciled"),
        ({"scope": ""}, "not known to have the same scope"),
        ({"scope": "only the blog"}, "scope of the new crawl differs"),
        ({"kind": JobKind.BATCH}, "is a batch"),
        ({"page_limit": None}, "limit of the new crawl is unknown"),
        ({"is_page_limit_confirmed": False}, "may have lowered"),
        ({"page_limit": 2}, "its limit of 2"),
        ({"page_limit": 7}, "its limit of 7"),
        ({"error": "Out of credits"}, "Out of credits"),
        ({"warning": "Blocked by robots.txt"}, "robots.txt"),
        ({"reported_failure_count": 1}, "did not list every URL"),
        ({"started_at": 1.0}, "started before"),
        ({"failures": [build_failure("/absent")]}, "failed to fetch this URL"),
        ({"failures": [build_failure("/absent/", code="HTTP 404")]}, "failed to fetch this URL"),
        ({"failures": [build_failure("/absent", kind=FailureKind.SKIPPED)]}, "skipped this URL"),
        ({"failures": [build_failure("/unknown")]}, f"no usable response for {SITE_URL}/unknown"),
    ],
)
def test_removal_caveat_applies_to_absent_page_but_not_to_404(store, options, expected_reason):
    old_pages = [build_page("/"), build_page("/absent"), build_page("/404")]
    comparison = compare_pages(store, old_pages, [build_page("/"), build_page("/404", status=404)], **options)
    assert get_paths(comparison.removed) == ["/404"]
    assert get_paths(comparison.not_seen) == ["/absent"]
    assert expected_reason in comparison.not_seen[0].reason


@pytest.mark.parametrize(("page_count", "is_removed"), [(79, True), (80, False), (99, False)])
def test_absent_page_is_not_seen_near_page_limit(store, page_count, is_removed):
    pages = [build_page(f"/{index}") for index in range(page_count)]
    comparison = compare_pages(store, [*pages, build_page("/absent")], pages)
    assert get_paths(comparison.removed if is_removed else comparison.not_seen) == ["/absent"]


@pytest.mark.parametrize(("kept_count", "is_removed"), [(30, True), (29, False)])
def test_absent_pages_are_not_seen_if_over_a_quarter_is_lost(store, kept_count, is_removed):
    pages = [build_page(f"/{index}") for index in range(40)]
    comparison = compare_pages(store, pages, pages[:kept_count])
    assert len(comparison.removed if is_removed else comparison.not_seen) == 40 - kept_count


@pytest.mark.parametrize(
    ("new_hub_pages", "failures"),
    [
        ([], [build_failure("/blog")]),
        ([], [build_failure("/blog", kind=FailureKind.SKIPPED)]),
        ([build_page("/blog", text="Unavailable", status=503)], []),
        ([build_page("/blog/", text="Forbidden", status=403)], []),
        ([build_page("/blog", text="Loading...")], []),
        ([build_page("/blog", text="")], [build_failure("/blog")]),
    ],
)
@pytest.mark.parametrize(
    "old_pages",
    [
        pytest.param([build_page("/blog", "posts/1/"), build_page("/posts/1"), build_page("/b")], id="link"),
        pytest.param([build_page("/blog"), build_page("/blog/1")], id="path"),
        pytest.param(
            [build_page("/blog") | {"links": [f"{SITE_URL}/a"]}, build_page("/a")], id="links format"
        ),
        pytest.param([build_page("/blog") | {"html": "<a href='/a'>A</a>"}, build_page("/a")], id="html"),
        pytest.param([build_page("/blog"), *(build_page(f"/{name}") for name in "abcd")], id="omitted menu"),
    ],
)
def test_pages_behind_unusable_page_are_not_seen(store, old_pages, new_hub_pages, failures):
    comparison = compare_pages(
        store, [build_page("/"), *old_pages], [build_page("/"), *new_hub_pages], failures=failures
    )
    assert comparison.removed == []
    assert len(comparison.not_seen) == len(old_pages) - len(new_hub_pages)
    assert f"{SITE_URL}/blog" in comparison.removal_caveat


@pytest.mark.parametrize(
    "new_pages",
    [
        [],
        [build_page("/", text="Forbidden", status=403)],
        [build_page("/", text="Loading..."), build_page("/from-sitemap")],
        [build_page("/", status=404), build_page("/from-sitemap")],
    ],
)
def test_absent_page_is_not_seen_if_start_page_is_unusable(store, new_pages):
    comparison = compare_pages(store, [build_page("/"), build_page("/absent")], new_pages)
    assert "/absent" in get_paths(comparison.not_seen)


def test_absent_page_is_removed_if_failed_page_did_not_link_to_it(store):
    old_pages = [build_page("/"), build_page("/about", "/"), build_page("/absent")]
    failures = [build_failure("/about"), build_failure("/private", kind=FailureKind.SKIPPED)]
    comparison = compare_pages(store, old_pages, old_pages[:1], failures=failures)
    assert get_paths(comparison.removed) == ["/absent"]
    assert get_paths(comparison.not_seen) == ["/about"]


@pytest.mark.parametrize(
    ("path", "is_removed"),
    [("/admin", True), ("/blog", False), ("/blog/page/2", False), ("/news?page=2", False)],
)
@pytest.mark.parametrize("is_failure", [False, True])
def test_url_unusable_in_both_crawls_prevents_removal_only_as_listing(store, path, is_failure, is_removed):
    pages = [build_page("/")] + ([] if is_failure else [build_page(path, text="Denied", status=403)])
    options = FULL_SCOPE_FIELDS | {"failures": [build_failure(path)] if is_failure else []}
    old_crawl = add_reconciled_crawl(store, "old", [*pages, build_page("/blog/post")], **options)
    comparison = compare_crawls(store, old_crawl, add_reconciled_crawl(store, "new", pages, **options))
    assert get_paths(comparison.removed if is_removed else comparison.not_seen) == ["/blog/post"]


@pytest.mark.parametrize("status_code", [404, 410])
def test_failure_with_removed_status_is_removal(store, status_code):
    old_pages = [build_page("/"), build_page("/gone", "/absent"), build_page("/absent")]
    failures = [build_failure("/gone", code=f"HTTP {status_code}")]
    comparison = compare_pages(store, old_pages, old_pages[:1], failures=failures)
    assert get_paths(comparison.removed) == ["/absent", "/gone"]
    assert comparison.removed[1].reason == f"The URL returned HTTP {status_code}."


@pytest.mark.parametrize(
    "alias_page",
    [build_page("/docs/"), build_page("/docs/", status=404), build_page("/a", final_path="/docs")],
)
def test_absent_page_is_not_seen_if_another_spelling_was_fetched(store, alias_page):
    pages = [build_page("/"), alias_page]
    comparison = compare_pages(store, [*pages, build_page("/docs")], pages)
    assert get_paths(comparison.not_seen) == ["/docs"]


def test_404_for_new_spelling_does_not_remove_old_spelling(store):
    new_pages = [build_page("/"), build_page("/docs/", status=404)]
    comparison = compare_pages(store, [build_page("/"), build_page("/docs")], new_pages)
    assert get_paths(comparison.not_seen) == ["/docs"]
