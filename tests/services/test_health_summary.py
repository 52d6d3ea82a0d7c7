import pytest

from crawlmon.model import Assessment, JobStatus, Severity, SuspectReason
from crawlmon.services.crawl_summary import SuggestedAction, summarize_crawl
from crawlmon.services.health_summary import REASON_TEXTS
from tests.support.crawls import NOW, build_crawl


def summarize_reconciled_crawl(page_count, assessment_fields=None, **fields):
    crawl = build_crawl(
        status=JobStatus.COMPLETED,
        page_count=page_count,
        reported_page_count=page_count,
        reconciled_page_count=page_count,
        assessment=Assessment(**{"page_count": page_count} | (assessment_fields or {})),
        **fields,
    )
    return summarize_crawl(crawl, NOW)


def test_every_reason_has_text():
    assert REASON_TEXTS.keys() == set(SuspectReason)


def test_reconciled_crawl_is_good_only_after_assessment():
    assert summarize_reconciled_crawl(9).severity is Severity.GOOD
    assert summarize_reconciled_crawl(9, {"page_count": 8}).severity is Severity.ACTIVE


@pytest.mark.parametrize(
    ("assessment_fields", "fields", "severity", "headline", "message"),
    [
        (
            {"suspect_counts": {SuspectReason.SIGN_IN: 9}},
            {},
            "bad",
            "9 suspect",
            "9 of 9 pages look like a sign-in form.",
        ),
        (
            {"suspect_counts": {SuspectReason.EMPTY: 1, SuspectReason.LOADING: 2}},
            {},
            "warning",
            "3 suspect",
            "3 of 9 pages are suspect: 2 look like a loading screen, 1 has no content.",
        ),
        ({"not_found_count": 9}, {}, "bad", "9 not found", "No page is usable"),
        ({"baseline_page_count": 60}, {}, "warning", "down from 60", "had 60 usable pages"),
        ({}, {"failed_url_count": 2}, "warning", "2 failed", "2 URLs failed"),
        ({}, {"page_limit": 9}, "warning", "limit reached", "The limit of 9 pages was reached"),
        (
            {},
            {"page_limit": 9, "requested_page_limit": 500},
            "warning",
            "limit lowered",
            "Firecrawl lowered the limit from 500 to 9 pages, which was reached.",
        ),
    ],
)
def test_summary_names_health_issue(assessment_fields, fields, severity, headline, message):
    summary = summarize_reconciled_crawl(9, assessment_fields, **fields)
    assert (summary.severity, summary.headline) == (severity, f"9 downloaded, {headline}")
    assert message in summary.text
    assert (summary.suggested_action is SuggestedAction.RAISE_LIMIT) == ("page_limit" in fields)


@pytest.mark.parametrize(
    ("page_count", "suspect_count", "is_warned"), [(4, 4, False), (5, 5, True), (6, 5, False)]
)
def test_running_crawl_suggests_cancel_when_first_pages_are_all_suspect(page_count, suspect_count, is_warned):
    assessment = Assessment(page_count=page_count, suspect_counts={SuspectReason.CHALLENGE: suspect_count})
    summary = summarize_crawl(build_crawl(page_count=page_count, assessment=assessment), NOW)
    assert (summary.suggested_action is SuggestedAction.CANCEL) == is_warned
    assert ("All 5 pages so far look like a bot challenge." in summary.text) == is_warned
