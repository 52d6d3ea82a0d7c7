"""The Wayfern provider against its simulator."""

import pytest

from crawlmon.model import PageOrigin
from crawlmon.simulator import (
    FaultConfig,
    SimulatedPage,
    SimulatedSite,
    WayfernSimulator,
)
from crawlmon.simulator.providers.wayfern import WayfernCrawl
from tests.support.app_harness import create_finished_job, get_expected_pages


def test_wayfern_count_jump_is_reported_missing_and_recovered(app):
    provider = app.add_source(WayfernSimulator(faults=FaultConfig(api_outage_status=503)))
    app.start_engine()
    job = provider.start_job(SimulatedSite(20), app.create_webhook(), pause_after=3)
    provider.faults.drop_rate = 1
    job.advance_pages(4)
    provider.faults.drop_rate = 0
    job.advance_pages(1)
    assert app.get_crawl(job).missing_count == 4
    provider.faults.api_outage_status = None
    app.sync_job(job)
    assert app.get_crawl(job).page_counts_by_origin == {PageOrigin.WEBHOOK: 4, PageOrigin.RECOVERED: 4}


def test_wayfern_repeated_url_is_stored_twice_despite_dropped_deliveries(app):
    provider = app.add_source(WayfernSimulator(faults=FaultConfig(drop_rate=0.5, seed=1)))
    app.start_engine()
    job = provider.start_job(
        SimulatedSite(
            [SimulatedPage(f"https://a.example/{index % 4}", markdown=f"Text {index}") for index in range(12)]
        ),
        app.create_webhook(),
    )
    job.wait()
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_wayfern_results_expire_after_seven_days(app):
    provider = app.add_source(WayfernSimulator(faults=FaultConfig(drop_rate=0.4)))
    app.start_engine()
    job = provider.start_job(SimulatedSite(20), app.create_webhook(), age_seconds=8 * 86_400, pause_after=19)
    provider.faults.drop_rate = 0
    job.run_to_completion()
    assert app.sync_job(job).exit_code == 1
    assert (
        app.get_crawl(job).missing_count
        == sum(delivery.is_dropped for delivery in job.deliveries if delivery.page)
        > 0
    )


def test_wayfern_listing_is_paged_by_skip_without_next(app):
    provider = app.add_source(WayfernSimulator(omit_next=True))
    job = create_finished_job(provider, SimulatedSite(250, page_bytes=100))
    assert app.attach_and_sync_job(job).reconciled
    assert [request.query.get("skip") for request in provider.requests] == [None, "100", "200"]


@pytest.mark.parametrize(
    ("polled_status", "expected_text"),
    [("cancelled", "was cancelled,"), ("failed", "failed or was cancelled")],
)
def test_wayfern_failed_event_without_error_takes_polled_status(app, polled_status, expected_text):
    provider = app.add_source(WayfernSimulator(cancelled_status=polled_status))
    app.start_engine()
    job = provider.start_job(SimulatedSite(5), app.create_webhook(), pause_after=2)
    job.cancel()
    assert app.wait_until_reconciled(job).status == polled_status
    assert f"The job {expected_text}" in app.get_summary(job)


def test_wayfern_expiry_time_is_stated_as_upper_bound(app):
    provider = app.add_source(WayfernSimulator(faults=FaultConfig(null_row_offsets=[0])))
    job = create_finished_job(provider, age_seconds=6 * 86_400)
    app.attach_and_sync_job(job)
    assert app.get_summary(job).endswith("at the latest.")


def test_wayfern_cached_pages_are_reported(app):
    page = SimulatedPage("https://a.example/", markdown="Text", extra_fields={"cached": True})
    job = create_finished_job(app.add_source(WayfernSimulator()), SimulatedSite([page]))
    assert app.attach_and_sync_job(job).cache_hit_count == 1
    assert "1 page came from Wayfern's cache" in app.get_summary(job)


def test_wayfern_wait_exits_with_1_if_job_stops_without_reason(app, monkeypatch):
    async def stop_job(job, page_index):
        job.set_final_status("cancelled")

    monkeypatch.setattr(WayfernCrawl, "_on_page", stop_job)
    app.add_source(WayfernSimulator(cancelled_status="failed"))
    result = app.run_command("start main docs.example.com --wait")
    assert result.exit_code == 1
    assert "failed or was cancelled" in result.stderr
