"""Findings that are new or fixed since the previous crawl."""

import pytest

from crawlmon.model.audit import FindingState, LinkCheck, LinkStatus
from crawlmon.services.audit import run_audit
from tests.support.audits import (
    LINKED_TWICE,
    NOT_FOUND_PAGE,
    ORIGIN,
    audit_documents,
    build_raw_page,
    list_issue_paths,
)
from tests.support.audits import build_linked_page as build_page
from tests.support.crawls import add_reconciled_crawl

SAME_TITLES = [build_page("/a", title="Same"), build_page("/b", title="Same")]
BAD_ANCHOR = [build_raw_page("/a", '<a href="/b#x">B</a>'), build_raw_page("/b", "<p>")]
REDIRECTED = [build_page("/a", "/old"), build_page("/old", final_path="/b")]
UNDESCRIBED = [build_page("/a", description="A"), build_page("/b")]


@pytest.mark.parametrize(
    ("old_pages", "new_pages", "fixed_paths"),
    [
        (LINKED_TWICE, [build_page("/a", "/gone"), build_page("/gone")], {"broken_link": ["/gone"]}),
        (LINKED_TWICE, [build_page("/a"), build_page("/b", status=404)], {"broken_link": ["/gone"]}),
        (LINKED_TWICE, [build_page("/a")], {}),
        (LINKED_TWICE, [build_page("/a"), build_page("/b", status=503)], {}),
        (LINKED_TWICE, LINKED_TWICE[:2], {}),
        (LINKED_TWICE, [*LINKED_TWICE[:2], build_page("/gone", status=403)], {}),
        ([build_page("/a") | {"links": [f"{ORIGIN}/gone"]}, NOT_FOUND_PAGE], [build_page("/a")], {}),
        (SAME_TITLES, [SAME_TITLES[0], build_page("/b")], {"duplicate_title": ["/a", "/b"]}),
        (SAME_TITLES, SAME_TITLES[:1], {}),
        (BAD_ANCHOR, [BAD_ANCHOR[0], build_raw_page("/b", "<p id=x>")], {"broken_anchor": ["/b#x"]}),
        (BAD_ANCHOR, [build_raw_page("/a", "<p>")], {"broken_anchor": ["/b#x"]}),
        (BAD_ANCHOR, [BAD_ANCHOR[0], build_page("/b")], {}),
        (REDIRECTED, [build_page("/a", "/b"), build_page("/b")], {"redirect": ["/old"]}),
        (REDIRECTED, [REDIRECTED[0], build_page("/b")], {}),
        (UNDESCRIBED, [build_page("/b", description="B")], {"missing_description": ["/b"]}),
        (UNDESCRIBED, [build_page("/a"), build_page("/b")], {}),
    ],
)
def test_finding_is_fixed_only_with_evidence(index, old_pages, new_pages, fixed_paths):
    assert audit_documents(index, old_pages, "old").issue_counts
    summary = audit_documents(index, new_pages, "new")
    assert list_issue_paths(index, summary, FindingState.FIXED) == fixed_paths


def test_new_findings_are_marked_without_an_earlier_audit(index):
    old_crawl = add_reconciled_crawl(index.store, "old", [*LINKED_TWICE, build_page("/c", title="")])
    new_pages = [build_page("/a", "/gone", "/b"), build_page("/b", status=404), NOT_FOUND_PAGE]
    summary = audit_documents(index, [*new_pages, build_page("/c/", title="")], "new")
    assert summary.previous_crawl_id == old_crawl.id
    assert list_issue_paths(index, summary, FindingState.NEW) == {"broken_link": ["/b"]}
    assert [(count.finding_count, count.new_count) for count in summary.issue_counts] == [(2, 1), (1, 0)]


def test_finding_is_not_new_if_the_previous_crawl_did_not_check_its_target(index):
    old_url, added_url = "https://other.test/old", "https://other.test/added"
    add_reconciled_crawl(index.store, "old", [build_page("/", old_url, "/uncrawled")])
    pages = [build_page("/", old_url, added_url, "/uncrawled"), build_page("/uncrawled", title="")]
    crawl = add_reconciled_crawl(index.store, "new", pages)
    checks = [LinkCheck(url, LinkStatus.BROKEN, 404, checked_at=1) for url in (old_url, added_url)]
    index.store.link_checks.save_checks(crawl.id, checks)
    run_audit(index, crawl.id)
    assert {finding.url: finding.state for finding in index.audits.iter_findings(crawl.id)} == {
        old_url: None,
        added_url: FindingState.NEW,
        f"{ORIGIN}/uncrawled": None,
    }


def test_previous_crawl_skips_an_outage(index):
    old_crawl = add_reconciled_crawl(index.store, "old", LINKED_TWICE)
    add_reconciled_crawl(index.store, "outage", [build_page("/a", status=503)])
    summary = audit_documents(index, LINKED_TWICE, "new")
    assert (summary.previous_crawl_id, summary.issue_counts[0].new_count) == (old_crawl.id, 0)
