"""Counts that hold for every provider: invalid or repeated rows, failures, and the origin of pages."""

import csv
import time

import pytest

from crawlmon.model import PageOrigin, PollErrorCode
from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SilaSimulator,
    SimulatedPage,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)
from tests.support.app_harness import create_finished_job, get_expected_pages

LISTING_SIMULATORS = [FirecrawlSimulator, WayfernSimulator, TazpalSimulator, SilaSimulator]
BATCH_URLS = [f"https://a.example/{index}" for index in range(10)]


def sync_finished_job(app, simulator, site):
    """Run a job whose pages arrive only by polling. Only Sila needs its webhooks."""
    if isinstance(simulator, SilaSimulator):
        app.start_engine()
        job = create_finished_job(simulator, site, app.create_webhook())
    else:
        job = create_finished_job(simulator, site)
    app.attach_and_sync_job(job)
    return job


def start_batch(app, urls, options=""):
    app.run_command(f"start main {' '.join(urls)} {options}")
    return app.store.crawls.list_all()[0]


def export_failures(app, job):
    rows = csv.DictReader(app.export_text(job, "--format failures").lstrip("\ufeff").splitlines())
    return {row["url"]: (row["kind"], row["code"]) for row in rows}


@pytest.mark.parametrize("simulator_type", LISTING_SIMULATORS)
@pytest.mark.parametrize(
    ("faults", "missing_count"), [({"null_row_offsets": [7]}, 1), ({"repeat_rows_after": 50}, 50)], ids=str
)
def test_invalid_or_repeated_rows_are_missing_until_listed(app, simulator_type, faults, missing_count):
    simulator = app.add_source(simulator_type(faults=FaultConfig(**faults)))
    job = sync_finished_job(app, simulator, SimulatedSite(100, page_bytes=100))
    crawl = app.get_crawl(job)
    assert (crawl.page_count, crawl.missing_count) == (100 - missing_count, missing_count)
    assert crawl.poll_state.error_code is PollErrorCode.INCOMPLETE_LISTING
    simulator.faults = FaultConfig()
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


@pytest.mark.parametrize("simulator_type", [FirecrawlSimulator, WayfernSimulator])
def test_automatic_retry_lists_missing_rows_again(app, simulator_type):
    simulator = app.add_source(simulator_type(faults=FaultConfig(repeat_rows_after=10)))
    job = sync_finished_job(app, simulator, SimulatedSite(120, page_bytes=100))
    simulator.faults = FaultConfig()
    app.start_engine()
    assert app.wait_until_reconciled(job).page_count == 120


@pytest.mark.parametrize("simulator_type", [FirecrawlSimulator, TazpalSimulator])
@pytest.mark.parametrize("use_webhook", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_url_with_page_and_failure_is_not_failed(app, simulator_type, use_webhook, order):
    url = "https://a.example/"
    pages = [SimulatedPage(url, error="Timed out."), SimulatedPage(url, markdown="Text")][::order]
    simulator = app.add_source(simulator_type())
    app.start_engine()
    webhook = app.create_webhook() if use_webhook else None
    job = create_finished_job(simulator, SimulatedSite(pages), webhook, concurrency=1)
    crawl = app.attach_and_sync_job(job)
    assert (crawl.reconciled, crawl.page_count, crawl.failure_count) == (True, 1, 0)
    assert export_failures(app, job) == {}


@pytest.mark.parametrize("simulator_type", [FirecrawlSimulator, TazpalSimulator])
def test_batch_url_without_page_or_error_is_failure(app, simulator_type):
    simulator = app.add_source(simulator_type(faults=FaultConfig(lost_urls=BATCH_URLS[3:4])))
    crawl = start_batch(app, BATCH_URLS, "--wait")
    assert (crawl.reconciled, crawl.page_count, crawl.failure_count) == (True, 9, 1)
    assert export_failures(app, simulator.jobs[crawl.job_id]) == {BATCH_URLS[3]: ("failed", "NOT_RETURNED")}


def test_invalid_batch_urls_are_failures(app):
    simulator = app.add_source(FirecrawlSimulator())
    invalid_urls = [f"https://intranet/{index}" for index in range(3)]
    crawl = start_batch(app, BATCH_URLS + invalid_urls, "--wait")
    assert (crawl.page_count, crawl.failure_count) == (10, 3)
    expected_rows = dict.fromkeys(invalid_urls, ("failed", "INVALID_URL"))
    assert export_failures(app, simulator.jobs[crawl.job_id]) == expected_rows


def test_failures_export_lists_missing_url_of_unreconciled_batch(app):
    simulator = app.add_source(FirecrawlSimulator(faults=FaultConfig(null_row_offsets=[2])))
    job = simulator.jobs[start_batch(app, BATCH_URLS).job_id]
    job.wait()
    assert app.sync_job(job).exit_code == 1
    assert export_failures(app, job) == {BATCH_URLS[2]: ("missing", "NOT_RETURNED")}


@pytest.mark.parametrize("simulator_type", [FirecrawlSimulator, WayfernSimulator])
@pytest.mark.parametrize(
    ("delay_seconds", "expected_origin"), [(0, PageOrigin.WEBHOOK), (120, PageOrigin.RECOVERED)]
)
def test_polled_page_counts_as_delivered_if_its_webhook_follows_promptly(
    app, monkeypatch, simulator_type, delay_seconds, expected_origin
):
    simulator = app.add_source(simulator_type())
    app.start_engine()
    job = simulator.start_job(SimulatedSite(3), app.create_webhook(), pause_after=0)
    simulator.faults.drop_rate = 1
    job.advance_pages(1)
    crawl = app.attach_and_sync_job(job)
    assert crawl.page_counts_by_origin == {PageOrigin.RECOVERED: 1}
    get_real_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_real_time() + delay_seconds)
    for _ in range(2):
        assert job.resend_delivery(job.deliveries[1]).is_acknowledged
    assert app.get_crawl(job).page_counts_by_origin == {expected_origin: 1}
    assert app.store.pages.list_range(crawl.id, 0, 1)[0].origin == expected_origin
