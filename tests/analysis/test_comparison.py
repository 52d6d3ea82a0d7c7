import msgspec
import pytest

from crawlmon.analysis import Comparison, compare_crawls, diff_pages, find_previous_crawl
from crawlmon.model import (
    Crawl,
    CrawlmonError,
    JobKind,
    JobStatus,
    PageOrigin,
    PageUpdate,
    RemoteJob,
)
from crawlmon.services.verdicts import override_verdicts
from tests.support.crawls import SOURCE, add_pages, add_reconciled_crawl, build_document

FULL_SCOPE_FIELDS = {"scope": "everything", "page_limit": 100}


def build_page(url, text=None, final_url=None, **fields):
    document = build_document(url, text or f"Text of {url}.", **fields)
    document["metadata"]["url"] = final_url or url
    return document


def compare_page_lists(store, old_pages, new_pages, **progress):
    old_crawl = add_reconciled_crawl(store, "old", old_pages, **FULL_SCOPE_FIELDS)
    return compare_crawls(
        store, old_crawl, add_reconciled_crawl(store, "new", new_pages, **FULL_SCOPE_FIELDS | progress)
    )


def get_urls_by_type(comparison):
    return {
        change_type: [change.url for change in changes]
        for change_type, changes in comparison.changes_by_type.items()
        if changes
    }


def test_comparison_classifies_each_url(store):
    old_pages = [
        build_page(url)
        for url in ("same", "text", "title", "status", "moved", "404", "410", "absent", "twice")
    ]
    old_pages += [build_page("twice"), build_page("still gone", status=404), build_page("back", status=404)]
    new_pages = [
        build_page("added"),
        build_page("same"),
        build_page("text", "Other."),
        build_page("title", title="New"),
        build_page("status", status=503),
        build_page("moved", final_url="elsewhere"),
        build_page("404", status=404),
        build_page("410", status=410),
        build_page("twice", status=404),
        build_page("twice"),
        build_page("still gone", "Request 7 failed.", status=404),
        build_page("back"),
    ]
    comparison = compare_page_lists(store, old_pages, new_pages)
    assert {change.url: change.details for change in comparison.changed} == {
        "back": "status 404 → 200",
        "moved": "redirect none → elsewhere",
        "text": "text",
        "title": "title “” → “New”",
    }
    assert get_urls_by_type(comparison)["added"] == ["added"]
    assert get_urls_by_type(comparison)["removed"] == ["404", "410", "absent"]
    assert [change.details for change in comparison.suspect] == ["The new version is suspect: HTTP 503."]
    assert comparison.unchanged_count == 3
    assert comparison.summary == "1 added, 3 removed, 4 changed, 1 suspect"
    assert store.pages.list_by_ids([comparison.added[0].new_id])[0].url == "added"
    assert msgspec.json.decode(msgspec.json.encode(comparison), type=Comparison) == comparison


@pytest.mark.parametrize(
    ("old_page", "new_page"),
    [
        (build_page("https://e.test/docs"), build_page("https://e.test/docs/")),
        (build_page("https://e.test/?utm_source=a"), build_page("https://e.test/?utm_source=b")),
        (build_page("http://e.test/a"), build_page("https://www.e.test/a")),
        (build_page("a", final_url="target"), build_page("b", final_url="target")),
        (build_page("target"), build_page("b", final_url="target")),
        (build_page("a", final_url="target"), build_page("target")),
    ],
)
def test_page_under_another_url_is_unchanged(store, old_page, new_page):
    for page in (old_page, new_page):
        page["markdown"] = "Text."
    comparison = compare_page_lists(store, [old_page], [new_page])
    assert comparison.summary == "no changes"
    assert comparison.unchanged_count == 1
    old_url = old_page["metadata"]["sourceURL"]
    assert comparison.find_change(old_url).url == new_page["metadata"]["sourceURL"]


def test_edited_page_under_another_url_is_changed(store):
    comparison = compare_page_lists(
        store, [build_page("https://e.test/a", "One")], [build_page("https://e.test/a/", "Two more")]
    )
    assert [(change.url, change.details, change.size_text) for change in comparison.changed] == [
        ("https://e.test/a/", "text, old URL https://e.test/a", "+2 \u22121")
    ]


def test_extracted_json_is_compared_by_value(store):
    old_pages = [build_page(url) | {"json": {"name": "Tea", "price": 10}} for url in ("price", "order")]
    new_pages = [
        build_page("price") | {"json": {"name": "Tea", "price": 99}},
        build_page("order") | {"json": {"price": 10, "name": "Tea"}},
    ]
    comparison = compare_page_lists(store, old_pages, new_pages)
    (change,) = comparison.changed
    assert (change.url, change.details, change.is_minor) == ("price", "extracted JSON", False)
    assert (change.added_word_count, change.removed_word_count) == (1, 1)
    assert '-  "price": 10\n+  "price": 99' in diff_pages(store, change.old_id, change.new_id)


def test_minor_changes_are_counted_apart_from_edits(store):
    def build_site(version, price, menu):
        return [
            build_page(
                name,
                f"![Logo](/logo.{version}.png)\n{menu}\n\nPage {name} costs {price if name == 'a' else 5}."
                f"\n\nGenerated 2026-01-0{version}T10:00:00Z",
                title="Other" if name == "b" and version == 2 else "",
            )
            for name in "abcdefg"
        ]

    comparison = compare_page_lists(
        store, build_site(1, 10, "[Home](/)"), build_site(2, 99, "[Home](/) | [Blog](/b)")
    )
    assert len(comparison.changed) == 7
    assert get_urls_by_type(comparison) == {"changed": ["a", "b"], "minor": list("cdefg")}
    assert comparison.summary == "2 changed, 5 minor changes"


def test_overruled_suspect_page_is_changed(store):
    old_crawl = add_reconciled_crawl(store, "old", [build_page("a")])
    new_crawl = add_reconciled_crawl(store, "new", [build_page("a", "Loading...")])
    (change,) = compare_crawls(store, old_crawl, new_crawl).suspect
    assert change.reason == "The new version is suspect: loading."
    override_verdicts(store, new_crawl.id, [change.new_id], False)
    assert get_urls_by_type(compare_crawls(store, old_crawl, new_crawl)) == {"changed": ["a"]}


def test_comparison_uses_monitor_change_type_without_content(store):
    def add_monitor_check(job_id, **change_types):
        with store.write() as transaction:
            crawl = transaction.attach_job(SOURCE, RemoteJob(job_id, JobKind.MONITOR))
            pages = [
                PageUpdate(url, url, 0, 2, change_type=change_type)
                for url, change_type in change_types.items()
            ]
            transaction.apply_updates(crawl, b"{}", pages, PageOrigin.WEBHOOK)
        return crawl

    old_crawl = add_monitor_check("old", a="changed", b="new", c="same")
    new_crawl = add_monitor_check("new", a="changed", b="same", c="removed")
    assert get_urls_by_type(compare_crawls(store, old_crawl, new_crawl)) == {
        "changed": ["a"],
        "not_seen": ["c"],
    }


def test_comparison_of_crawl_with_itself_has_no_changes(store):
    crawl = add_pages(store, "job", [build_page("a")])
    assert compare_crawls(store, crawl, crawl).summary == "no changes"


def test_comparison_rejects_deleted_crawl(store):
    crawl = add_pages(store, "job", [build_page("a")])
    with store.write() as transaction:
        transaction.delete_crawl(crawl)
    with pytest.raises(CrawlmonError, match="deleted"):
        compare_crawls(store, crawl, crawl)


def test_find_previous_crawl_prefers_latest_with_same_scope():
    def build_candidate(crawl_id, **fields):
        fields = {
            "start_url": "https://e.test",
            "status": JobStatus.COMPLETED,
            "page_count": 1,
            "scope": "all",
        } | fields
        timestamps = dict.fromkeys(("first_seen_at", "started_at", "last_activity_at"), crawl_id)
        return Crawl(
            id=crawl_id, source="main", provider="firecrawl", job_id=str(crawl_id), **timestamps, **fields
        )

    other_crawls = [
        build_candidate(3, scope="the blog"),
        build_candidate(4, start_url="https://other.test"),
        build_candidate(5, status=JobStatus.RUNNING),
        build_candidate(6, page_count=0),
        build_candidate(7, kind=JobKind.BATCH),
        build_candidate(9),
    ]
    assert (
        find_previous_crawl([build_candidate(1), build_candidate(2), *other_crawls], build_candidate(8)).id
        == 2
    )
    assert find_previous_crawl(other_crawls, build_candidate(8)).id == 3
    assert find_previous_crawl([build_candidate(1, start_url="")], build_candidate(2, start_url="")) is None
