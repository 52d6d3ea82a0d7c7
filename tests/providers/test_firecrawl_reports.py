"""Problems reported by users of other Firecrawl clients."""

import time

import pytest

from crawlmon.engine.polling import intervals
from crawlmon.model import PageOrigin, PollErrorCode, Severity
from crawlmon.services.crawl_summary import summarize_crawl
from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SimulatedPage,
    SimulatedSite,
    build_firecrawl_delivery,
)
from tests.support.app_harness import create_finished_job, get_expected_pages


def test_job_is_polled_to_completion_if_only_started_event_arrives(app):
    provider = app.add_source(
        FirecrawlSimulator(faults=FaultConfig(dropped_event_types=["crawl.page", "crawl.completed"]))
    )
    app.start_engine()
    job = create_finished_job(provider, SimulatedSite(30), app.create_webhook())
    assert app.wait_until_reconciled(job).page_counts_by_origin == {PageOrigin.RECOVERED: 30}


def test_cancellation_ignores_cancelled_page_errors_and_later_completed_event(app):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    job = provider.start_job(
        SimulatedSite(300), app.create_webhook(), pause_after=20, in_flight_count=3, max_cancelled_pages=200
    )
    assert app.run_command(f"cancel {job.id}").exit_code == 0
    job.wait()
    assert job.deliveries[-1].type == "crawl.completed"
    crawl = app.wait_until_reconciled(job)
    assert crawl.status == "cancelled"
    assert crawl.page_count == 23
    assert crawl.failure_count == 0
    assert crawl.cancelled_count == 200


def test_batch_failures_are_listed_without_failure_events(app):
    job = create_finished_job(
        app.add_source(FirecrawlSimulator("2025")), SimulatedSite(40, failed_ratio=0.1), kind="batch_scrape"
    )
    assert app.attach_and_sync_job(job).failure_count == 4
    exported_text = app.export_text(job, "--format failures")
    assert all(page.url in exported_text and page.error in exported_text for page in job.failures)


def test_start_shows_hint_if_self_hosted_server_blocks_local_webhooks(app):
    app.add_source(FirecrawlSimulator("self-hosted", allow_local_webhooks=False, site=SimulatedSite(5)))
    app.start_engine()
    result = app.run_command("start main docs.example.com --wait")
    assert result.exit_code == 0
    assert "ALLOW_LOCAL_WEBHOOKS=true" in result.stderr


def test_stalled_crawl_is_labeled_polled_slowly_and_exportable(app):
    job = app.add_source(FirecrawlSimulator()).start_job(SimulatedSite(30), pause_after=10)
    crawl = app.attach_and_sync_job(job)
    future_time = time.time() + 3600
    assert summarize_crawl(crawl, future_time).state_label == "Stalled"
    assert intervals.get_next_poll_time(crawl, future_time, 1) - future_time > 200
    assert len(app.export_rows(job)) == 10


def test_poll_of_running_crawl_terminates_although_next_is_always_set(app):
    provider = app.add_source(FirecrawlSimulator())
    job = provider.start_job(SimulatedSite(30), pause_after=10)
    app.attach_job(job)
    assert app.sync_job(job).exit_code == 0
    assert app.get_crawl(job).page_count == 10
    assert sum(job.id in request.path for request in provider.requests) == 2


def test_poll_reads_all_responses_of_large_crawl(app):
    job = create_finished_job(app.add_source(FirecrawlSimulator()), SimulatedSite(2300, page_bytes=100))
    assert app.attach_and_sync_job(job).reconciled
    assert app.get_stored_pages(job) == get_expected_pages(job)


@pytest.mark.parametrize("profile", ["2025", "self-hosted"], ids=["forced https", "internal host"])
def test_poll_ignores_foreign_origin_in_next(app, profile):
    provider = app.add_source(FirecrawlSimulator(profile))
    crawl = app.attach_and_sync_job(create_finished_job(provider, SimulatedSite(1100, page_bytes=100)))
    assert crawl.reconciled
    assert crawl.page_count == 1100
    assert provider.foreign_origin_requests == []


def test_poll_retries_new_job_after_not_found(app):
    job = create_finished_job(
        app.add_source(FirecrawlSimulator(faults=FaultConfig(initial_not_found_count=1))), SimulatedSite(5)
    )
    app.attach_job(job)
    assert app.sync_job(job).exit_code == 0
    assert app.get_crawl(job).page_count == 5


def test_expired_crawl_retains_stored_pages_and_reports_missing_count(app):
    provider = app.add_source(FirecrawlSimulator(faults=FaultConfig(unreadable_row_offsets=[1, 2])))
    job = create_finished_job(provider, SimulatedSite(10), age_seconds=25 * 3600)
    ended_at = job.ended_at
    job.ended_at = time.time() - 23 * 3600
    assert app.attach_and_sync_job(job).missing_count == 2
    assert "results expire at" in app.get_summary(job)

    job.ended_at = ended_at
    with app.store.write() as transaction:
        transaction.find_crawl(app.get_crawl(job).id).ended_at = ended_at
    assert app.sync_job(job).exit_code == 1
    crawl = app.get_crawl(job)
    assert crawl.page_count == 8
    assert crawl.missing_count == 2
    assert crawl.poll_state.error_code is PollErrorCode.EXPIRED
    assert crawl.poll_state.next_poll_at is None
    assert "results expired at" in app.get_summary(job)


def test_webhook_pages_are_stored_although_api_lags(app):
    provider = app.add_source(FirecrawlSimulator(faults=FaultConfig(status_lag_pages=5)))
    app.start_engine()
    job = provider.start_job(SimulatedSite(30), app.create_webhook(), pause_after=10)
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert app.get_crawl(job).missing_count == 0
    assert not any("/scrape/" in request.path for request in provider.requests)


def test_empty_crawl_has_bad_severity_and_failure_count(app):
    crawl = app.attach_and_sync_job(
        create_finished_job(app.add_source(FirecrawlSimulator()), SimulatedSite(1, failed_ratio=1))
    )
    summary = summarize_crawl(crawl, time.time())
    assert summary.severity == Severity.BAD
    assert summary.headline == "no pages"
    assert crawl.failure_count == 1


def test_poll_resumes_from_saved_cursor(app):
    provider = app.add_source(FirecrawlSimulator())
    job = provider.start_job(SimulatedSite(400, page_bytes=100), pause_after=100)
    app.attach_and_sync_job(job)
    for _ in range(3):
        job.advance_pages(50)
        app.sync_job(job)
    job.run_to_completion()
    app.sync_job(job)
    assert app.get_crawl(job).reconciled
    assert sum(request.document_count for request in provider.requests) <= 400 + 4 * 5


def test_api_status_overrides_premature_completed_event(app):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    job = provider.start_job(SimulatedSite(20), app.create_webhook(), pause_after=5)
    assert (
        app.post_delivery(build_firecrawl_delivery(provider.signing_secret, job.id, event="crawl.completed"))
        == 200
    )
    app.sync_job(job)
    assert app.get_crawl(job).status == "running"
    assert not app.get_crawl(job).reconciled
    job.run_to_completion()
    assert app.wait_until_reconciled(job).page_count == 20


def test_list_title_is_coerced_to_string_in_store_and_export(app):
    page = SimulatedPage(
        "https://a.example/", markdown="Text", metadata={"title": ["One", "Two"], "language": ["en"]}
    )
    job = create_finished_job(app.add_source(FirecrawlSimulator()), SimulatedSite([page]))
    crawl = app.attach_and_sync_job(job)
    assert app.store.pages.list_range(crawl.id, 0, 1)[0].title == "One"
    assert app.export_rows(job)[0]["title"] == "One"


def test_duplicate_page_on_two_hosts_is_stored_twice_and_exported_once(app):
    pages = [
        SimulatedPage(f"https://{host}/tea", "Tea", "The same text.")
        for host in ("a.example", "www.a.example")
    ]
    job = create_finished_job(app.add_source(FirecrawlSimulator()), SimulatedSite(pages))
    assert app.attach_and_sync_job(job).page_count == 2
    assert len(app.export_rows(job, "--no-duplicates")) == 1
