"""The Sila provider against its simulator."""

import pytest

from crawlmon.simulator import (
    FaultConfig,
    SilaSimulator,
    SimulatedSite,
)
from tests.support.app_harness import create_finished_job, get_expected_pages


@pytest.mark.parametrize("options", [{}, {"pages_key": "data", "batches_per_response": 3}])
def test_sila_batches_are_fetched_once_as_cursor_advances(app, options):
    provider = app.add_source(SilaSimulator(**options))
    app.start_engine()
    job = provider.start_job(SimulatedSite(170), app.create_webhook(), pause_after=100)
    app.wait_for_crawl(job, lambda crawl: crawl.page_count == 100)
    job.run_to_completion()
    app.wait_until_reconciled(job)
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert sum(request.document_count for request in provider.requests) == 170


def test_sila_summary_reports_missing_count_without_pages_url(app):
    provider = app.add_source(SilaSimulator(), api_url="")
    app.start_engine()
    job = provider.start_job(SimulatedSite(70), app.create_webhook())
    job.wait()
    assert app.sync_job(job).exit_code == 1
    assert "70 of Sila's 70 are missing" in app.get_summary(job)
    assert "Set the source's pages URL" in app.get_summary(job)
    assert app.run_command(f"source api-url main '{provider.api_url}'").exit_code == 0
    assert app.wait_until_reconciled(job).page_count == 70


def test_sila_crawl_is_not_reconciled_without_completed_event(app):
    provider = app.add_source(SilaSimulator(faults=FaultConfig(dropped_event_types=["crawl.completed"])))
    app.start_engine()
    job = provider.start_job(SimulatedSite(70), app.create_webhook())
    job.wait()
    app.sync_job(job)
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert not app.get_crawl(job).reconciled
    assert "crawl.completed" in app.get_summary(job)
    assert app.run_command(f"end {job.id}").exit_code == 0
    assert app.wait_until_reconciled(job).page_count == 70
    assert "You marked the job as ended" in app.get_summary(job)
    assert "already ended" in app.run_command(f"end {job.id}").stderr


def test_sila_crawl_marked_as_ended_resumes_with_next_batch(app):
    provider = app.add_source(SilaSimulator())
    app.start_engine()
    job = provider.start_job(SimulatedSite(120, page_bytes=100), app.create_webhook(), pause_after=50)
    app.run_command(f"end {job.id}")
    app.wait_until_reconciled(job)
    job.advance_pages(50)
    assert app.get_crawl(job).status == "running"
    job.run_to_completion()
    crawl = app.wait_until_reconciled(job)
    assert (crawl.page_count, crawl.is_marked_ended) == (120, False)


def test_sila_misspelled_cursor_parameter_is_reported_and_recoverable(app):
    provider = app.add_source(SilaSimulator())
    app.run_command(f"source api-url main '{provider.api_url.replace('cursor=', 'curser=')}'")
    app.start_engine()
    job = create_finished_job(provider, SimulatedSite(100, page_bytes=100), app.create_webhook())
    assert app.sync_job(job).exit_code == 1
    assert app.get_crawl(job).missing_count == 50
    assert "Check the name of the cursor parameter" in app.get_summary(job)
    app.run_command(f"source api-url main '{provider.api_url}'")
    app.wait_until_reconciled(job)
    assert app.get_stored_pages(job) == get_expected_pages(job)
