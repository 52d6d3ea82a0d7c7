import pytest

from crawlmon.model import (
    Delivery,
    DeliveryStatus,
    JobStatus,
    PageOrigin,
    PollErrorCode,
    PollState,
    ProgressUpdate,
    Severity,
)
from crawlmon.services.crawl_summary import (
    SuggestedAction,
    estimate_remaining_seconds,
    summarize_crawl,
    summarize_stored_crawl,
)
from tests.support.crawls import NOW, build_crawl


def build_ended_crawl(**fields):
    return build_crawl(status=JobStatus.COMPLETED, ended_at=NOW, **fields)


@pytest.mark.parametrize(
    "crawl",
    [
        build_crawl(page_count=5, reported_page_count=5, estimated_total=5),
        build_ended_crawl(page_count=5),
        build_ended_crawl(page_count=5, reported_page_count=5),
        build_ended_crawl(page_count=6, reported_page_count=5),
        build_ended_crawl(
            page_count=5,
            reported_page_count=5,
            poll_state=PollState(error_code=PollErrorCode.MISSING_API_KEY, next_poll_at=None),
        ),
    ],
    ids=["running", "no count", "counts agree", "surplus", "no key"],
)
def test_summary_does_not_claim_completeness_before_reconciliation(crawl):
    summary = summarize_crawl(crawl, NOW)
    assert not crawl.reconciled
    assert summary.severity is not Severity.GOOD
    assert "none missing" not in summary.text


def test_summary_reports_surplus_when_reconciled():
    crawl = build_ended_crawl(page_count=6, reported_page_count=5, reconciled_page_count=6)
    summary = summarize_crawl(crawl, NOW)
    assert summary.text == "6 pages downloaded, none missing. That is 1 more than Firecrawl reports."


@pytest.mark.parametrize(
    ("status", "failed_url_count", "expected_headline", "expected_suffix"),
    [
        (JobStatus.COMPLETED, 0, "8 downloaded", ""),
        (JobStatus.COMPLETED, 2, "8 downloaded, 2 failed", " 2 URLs failed."),
        (JobStatus.FAILED, 0, "failed · 8 downloaded", " The job failed, so the site may have more pages."),
        (
            JobStatus.CANCELLED,
            0,
            "cancelled · 8 downloaded",
            " The job was cancelled, so the site may have more pages.",
        ),
    ],
)
def test_summary_reports_downloaded_and_failed_counts_when_reconciled(
    status, failed_url_count, expected_headline, expected_suffix
):
    crawl = build_crawl(
        status=status,
        page_count=8,
        reported_page_count=8,
        reconciled_page_count=8,
        failed_url_count=failed_url_count,
    )
    summary = summarize_crawl(crawl, NOW)
    assert summary.headline == expected_headline
    assert summary.text == f"8 pages downloaded, none missing.{expected_suffix}"


def test_summary_labels_crawl_incomplete_when_results_expired():
    crawl = build_ended_crawl(
        page_count=4,
        reported_page_count=5,
        poll_state=PollState(error_code=PollErrorCode.EXPIRED, next_poll_at=None),
    )
    assert summarize_crawl(crawl, NOW).state_label == "Incomplete"


@pytest.mark.parametrize(
    ("error_code", "expected_next_poll_at"),
    [(PollErrorCode.NOT_FOUND, 0), (PollErrorCode.INVALID_API_KEY, None)],
)
def test_request_poll_resumes_after_exhausted_retries_but_not_invalid_key(error_code, expected_next_poll_at):
    poll_state = PollState(error_code=error_code, next_poll_at=None)
    poll_state.request_poll()
    assert poll_state.next_poll_at == expected_next_poll_at


def test_higher_reported_count_revokes_reconciliation():
    crawl = build_ended_crawl(page_count=5, reported_page_count=5, reconciled_page_count=5)
    assert crawl.reconciled
    crawl.apply_progress(ProgressUpdate(reported_page_count=7), NOW)
    assert not crawl.reconciled
    assert crawl.missing_count == 2


@pytest.mark.parametrize("error_code", PollErrorCode)
def test_summary_reports_missing_count_cause_and_next_retry(error_code):
    poll_state = PollState(error_code=error_code, error_message="The cause.", next_poll_at=NOW + 90)
    summary = summarize_crawl(
        build_ended_crawl(page_count=88, reported_page_count=100, poll_state=poll_state), NOW
    )
    assert summary.text.startswith("88 pages downloaded; 12 of Firecrawl's 100 are missing. The cause.")
    assert "Next retry in 2 min" in summary.text
    assert summary.headline.startswith("12 missing")
    assert summary.severity is Severity.BAD


def test_stalled_crawl_suggests_cancel_and_has_no_estimate():
    crawl = build_crawl(page_count=10, estimated_total=100)
    stalled_at = NOW + 14 * 60
    summary = summarize_crawl(crawl, stalled_at)
    assert summary.state_label == "Stalled"
    assert summary.headline == "no page for 14 min"
    assert summary.suggested_action is SuggestedAction.CANCEL
    assert estimate_remaining_seconds(crawl, 30, NOW) == 180
    assert estimate_remaining_seconds(crawl, 30, stalled_at) is None


@pytest.mark.parametrize("estimated_total", [None, 10])
def test_estimate_is_none_when_no_pages_remain(estimated_total):
    crawl = build_crawl(page_count=10, estimated_total=estimated_total)
    assert estimate_remaining_seconds(crawl, 30, NOW) is None


@pytest.mark.parametrize(("rejected_at", "is_reported"), [(NOW + 5, False), (NOW + 15, True)])
def test_summary_reports_rejection_only_after_last_verified_delivery(store, rejected_at, is_reported):
    crawl = build_crawl(
        expects_webhooks=True, delivery_count=1, page_count=1, page_counts_by_origin={PageOrigin.RECOVERED: 1}
    )
    store.deliveries.append("main", Delivery({}, b"{}", NOW + 10), DeliveryStatus.ACCEPTED, crawl_id=crawl.id)
    store.rejected_deliveries.add("main", Delivery({}, b"{}", rejected_at), "The signature does not match.")
    assert ("rejected deliveries" in summarize_stored_crawl(store, crawl, NOW + 20).text) is is_reported
