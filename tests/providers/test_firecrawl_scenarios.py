"""Firecrawl server behavior derived from its source code, reproduced by the simulator."""

import json
import time

import pytest

from crawlmon.model import JobKind, PageOrigin, PollErrorCode, ResultKind
from crawlmon.simulator import (
    RACED_REDIRECT_ERROR,
    FaultConfig,
    FirecrawlSimulator,
    SimulatedPage,
    SimulatedSite,
)
from tests.support.app_harness import create_finished_job, get_expected_pages


@pytest.fixture
def provider(app):
    simulator = app.add_source(FirecrawlSimulator())
    app.start_engine()
    return simulator


def test_page_event_is_stored_before_started_event(app, provider):
    job = provider.start_job(SimulatedSite(5), app.create_webhook(), delay_started_event=True, concurrency=1)
    assert app.wait_until_reconciled(job).page_count == 5
    assert [delivery.type for delivery in job.deliveries[:2]] == ["crawl.page", "crawl.started"]


def test_page_event_is_deduplicated_after_completion_or_with_new_webhook_id(app, provider):
    provider.faults.dropped_event_types = ["crawl.page"]
    job = provider.start_job(SimulatedSite(5), app.create_webhook())
    app.wait_until_reconciled(job)
    assert job.resend_delivery(job.deliveries[1]).is_acknowledged
    assert job.resend_page(job.pages[0]).is_acknowledged
    assert app.get_crawl(job).reconciled
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_raced_redirect_counts_as_skipped(app, provider):
    site = SimulatedSite(
        [
            SimulatedPage("https://a.example/", markdown="Text"),
            SimulatedPage("https://a.example/b", error=RACED_REDIRECT_ERROR),
        ]
    )
    job = provider.start_job(site, app.create_webhook())
    job.wait()
    crawl = app.wait_until_reconciled(job)
    assert crawl.page_count == 1
    assert crawl.failure_count == 0
    assert crawl.skipped_count == 1


def test_cancelled_crawl_is_not_reconciled_with_pages_in_flight(app, provider):
    job = provider.start_job(SimulatedSite(30), pause_after=10, in_flight_count=4, pause_on_cancel=True)
    job.cancel()
    app.attach_job(job)
    crawl = app.wait_for_crawl(job, lambda crawl: crawl.poll_state.last_poll_at)
    assert crawl.status == "cancelled"
    assert crawl.page_count == 10
    assert not crawl.reconciled
    job.run_to_completion()
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert len(job.pages) == 14


def test_setup_failure_is_detected_by_polling(app, provider):
    provider.default_job_options["failure_message"] = "The site could not be resolved."
    result = app.run_command("start main docs.example.com --wait")
    assert result.exit_code == 1
    assert "could not be resolved" in result.stderr
    assert app.get_delivery_statuses() == []


def test_estimated_total_decreases_without_reconciling_running_crawl(app, provider):
    job = provider.start_job(SimulatedSite(20, failed_ratio=0.25), pause_after=0)
    assert app.attach_and_sync_job(job).provider_stats.estimated_total == 20
    job.advance_pages(20 - 1)
    app.sync_job(job)
    assert app.get_crawl(job).provider_stats.estimated_total == job.estimated_total
    assert not app.get_crawl(job).reconciled
    assert job.estimated_total < 20


def test_document_over_10_mib_is_stored_intact_via_webhook_and_polling(app, provider):
    site = SimulatedSite(
        [
            SimulatedPage("https://a.example/", markdown="Long text. " * 2**20),
            SimulatedPage("https://a.example/b"),
        ]
    )
    for webhook in (app.create_webhook(), None):
        job = provider.start_job(site, webhook)
        job.wait()
        assert app.attach_and_sync_job(job).reconciled
        assert app.get_stored_pages(job) == get_expected_pages(job)


def test_omitted_row_is_reported_missing_until_server_returns_it(app, provider):
    provider.faults.unreadable_row_offsets = [3]
    job = provider.start_job(SimulatedSite(10))
    job.wait()
    crawl = app.attach_and_sync_job(job)
    assert crawl.missing_count == 1
    assert not crawl.reconciled
    assert crawl.poll_state.error_code is PollErrorCode.INCOMPLETE_LISTING
    assert "counts 1 page that it does not list" in app.get_summary(job)
    provider.faults.unreadable_row_offsets = []
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_reordered_rows_are_recovered_by_relisting(app, provider):
    job = provider.start_job(SimulatedSite(60), pause_after=30)
    app.attach_and_sync_job(job)
    app.stop_engine()
    job.run_to_completion()
    job.result_indexes.reverse()
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_crawl_is_not_reconciled_if_results_expire_early(app, provider):
    provider.faults = FaultConfig(drop_rate=0.5, api_outage_status=503)
    job = provider.start_job(SimulatedSite(20), app.create_webhook())
    job.wait()
    job.expire_results()
    provider.faults.api_outage_status = None
    assert app.sync_job(job).exit_code == 1
    assert not app.get_crawl(job).reconciled
    assert "no longer has this job" in app.get_summary(job)


@pytest.mark.parametrize("use_webhook", [True, False])
def test_page_with_lone_surrogate_and_nul_is_stored(app, provider, use_webhook):
    malformed_page = SimulatedPage("https://a.example/\0", "T\ud83d\0", "Before \ud83d and \0 after")
    job = provider.start_job(
        SimulatedSite([malformed_page, SimulatedPage("https://a.example/b")]),
        app.create_webhook() if use_webhook else None,
    )
    job.wait()
    expected_origin = PageOrigin.WEBHOOK if use_webhook else PageOrigin.FETCHED
    assert app.attach_and_sync_job(job).page_counts_by_origin == {expected_origin: 2}
    assert app.get_stored_pages(job)[0] == ("https://a.example/\0", "Before \ufffd and \0 after")


def test_batch_stores_both_pages_of_repeated_url(app, provider):
    job = provider.start_job(
        SimulatedSite([SimulatedPage("https://a.example/", markdown="Text")] * 2),
        app.create_webhook(),
        kind="batch_scrape",
    )
    crawl = app.wait_until_reconciled(job)
    assert crawl.kind == JobKind.BATCH
    assert crawl.page_count == 2


def test_crawl_completes_if_webhook_sends_only_page_events(app, provider):
    job = provider.start_job(SimulatedSite(5), app.create_webhook(), page_events_only=True)
    job.wait()
    assert app.sync_job(job).exit_code == 0
    assert app.get_crawl(job).status == "completed"


@pytest.mark.parametrize("kind", ["extract", "agent"])
@pytest.mark.parametrize("is_event_dropped", [False, True])
def test_job_result_is_stored_with_or_without_completed_event(app, provider, kind, is_event_dropped):
    if is_event_dropped:
        provider.faults.dropped_event_types = [f"{kind}.completed"]
    job = provider.start_job(SimulatedSite(3), app.create_webhook(), kind=kind)
    job.wait()
    assert app.sync_job(job).exit_code == 0
    result_rows = [
        row for row in app.store.pages.list_results(app.get_crawl(job).id) if row.kind is ResultKind.ANSWER
    ]
    assert [bool(json.loads(app.store.pages.read_json(row))["data"]) for row in result_rows] == [True]


@pytest.mark.parametrize("kind", ["extract", "agent"])
def test_job_kind_is_detected_when_attached_by_id(app, provider, kind):
    job = provider.start_job(SimulatedSite(3), kind=kind)
    job.wait()
    crawl = app.attach_and_sync_job(job)
    assert crawl.kind == kind
    assert crawl.reconciled
    assert crawl.result_count == 1


def test_monitor_check_recovers_dropped_pages_by_polling(app, provider):
    previous_check = provider.start_job(SimulatedSite(130), kind="monitor")
    previous_check.wait()
    provider.faults.drop_rate = 0.3
    job = provider.start_job(
        SimulatedSite(130, version=1), app.create_webhook(), kind="monitor", previous=previous_check
    )
    job.wait()
    assert app.sync_job(job).exit_code == 0
    crawl = app.get_crawl(job)
    stored_changes = sorted(
        (row.url, row.change_type) for row in app.store.pages.iter_pages(crawl.id, crawl.page_count)
    )
    assert stored_changes == sorted((row["url"], row["status"]) for row in job.results)
    assert {change_type for _, change_type in stored_changes} == {"same", "changed", "new", "removed"}


def test_completed_status_is_ignored_while_total_exceeds_completed(app, provider):
    provider.faults.premature_completion = True
    job = provider.start_job(SimulatedSite(20), kind="batch_scrape", pause_after=0)
    crawl = app.attach_and_sync_job(job)
    assert (crawl.status, crawl.reconciled) == ("running", False)
    assert crawl.poll_state.next_poll_at is not None
    job.run_to_completion()
    assert app.sync_job(job).exit_code == 0
    assert app.get_crawl(job).page_count == 20


@pytest.mark.parametrize(("elapsed_seconds", "is_reconciled"), [(45, False), (400, False), (1000, True)])
def test_cancelled_crawl_waits_for_in_flight_pages_beyond_scrape_timeout(
    app, provider, monkeypatch, elapsed_seconds, is_reconciled
):
    monkeypatch.setattr("crawlmon.cli.sync._RECONCILE_TIMEOUT_SECONDS", 0)
    job = provider.start_job(SimulatedSite(5), pause_after=3, in_flight_count=2, pause_on_cancel=True)
    job.cancel()
    app.attach_and_sync_job(job)
    assert "2 pages are still in flight" in app.get_summary(job)
    get_real_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_real_time() + elapsed_seconds)
    assert (app.sync_job(job).exit_code == 0) is is_reconciled


@pytest.mark.parametrize("dropped_event_types", [[], ["monitor.page"]])
def test_monitor_check_keeps_both_verdicts_of_shared_url(app, provider, dropped_event_types):
    old_page, new_page = (SimulatedPage("https://a.example/", markdown=text) for text in ("Old", "New"))
    previous_check = create_finished_job(provider, SimulatedSite([old_page]), kind="monitor")
    provider.faults.dropped_event_types = dropped_event_types
    site = SimulatedSite([old_page, new_page])
    job = create_finished_job(provider, site, app.create_webhook(), kind="monitor", previous=previous_check)
    rows = app.store.pages.iter_pages(app.wait_until_reconciled(job).id, 9)
    assert sorted(row.change_type for row in rows) == ["changed", "same"]


@pytest.mark.parametrize("use_webhook", [False, True])
def test_failed_agent_run_keeps_partial_result(app, provider, use_webhook):
    webhook = app.create_webhook() if use_webhook else None
    job = create_finished_job(
        provider, None, webhook, kind="agent", failure_message="Out of credits.", partial_result={"price": 9}
    )
    assert app.attach_and_sync_job(job).reconciled
    assert "The result is partial" in app.get_summary(job)
    assert json.loads(app.export_text(job, "--format raw").splitlines()[-1])["partial"] == {"price": 9}


@pytest.mark.parametrize(("job_kind", "expected_kind"), [("crawl", "crawl"), ("batch_scrape", "batch")])
@pytest.mark.parametrize(("profile", "pause_after"), [("cloud", None), ("cloud", 2), ("self-hosted", 2)])
def test_batch_is_distinguished_from_crawl_when_attached_by_id(
    app, job_kind, expected_kind, profile, pause_after
):
    simulator = app.add_source(FirecrawlSimulator(profile))
    job = simulator.start_job(SimulatedSite(5), kind=job_kind, pause_after=pause_after)
    job.wait_until_idle()
    assert app.attach_and_sync_job(job).kind == expected_kind
