"""The Tazpal provider against its simulator."""

import pytest

from crawlmon.simulator import (
    FaultConfig,
    SimulatedSite,
    TazpalSimulator,
)


@pytest.mark.parametrize(("method_name", "status"), [("inject_failure", "failed"), ("cancel", "cancelled")])
def test_tazpal_failure_and_cancellation_are_detected_by_polling(app, method_name, status):
    job = app.add_source(TazpalSimulator()).start_job(SimulatedSite(30, failed_ratio=0.1), pause_after=20)
    assert app.attach_and_sync_job(job).page_count == len(job.pages)
    getattr(job, method_name)()
    app.sync_job(job)
    crawl = app.get_crawl(job)
    assert crawl.status == status
    assert crawl.reconciled
    assert crawl.failure_count == len(job.failures)


def test_tazpal_undelivered_webhooks_are_reported_for_matching_source(app):
    provider = app.add_source(TazpalSimulator(faults=FaultConfig(drop_rate=1)))
    app.port = 1
    provider.start_job(SimulatedSite(3), app.create_webhook()).wait()
    provider.start_job(SimulatedSite(3), app.create_webhook("other-source")).wait()
    assert len(app.run_json_command("found")) == 2
    assert app.run_command("deliveries").stderr.count("failed to deliver crawl.completed") == 1


def test_tazpal_test_delivery_creates_no_crawl(app):
    app.add_source(TazpalSimulator())
    app.start_engine()
    assert "test delivery arrived" in app.run_command("source test main --deliver").stdout
    assert app.get_delivery_statuses() == ["accepted"]
    assert app.run_json_command("crawls") == []


def test_tazpal_batch_kind_is_detected_when_attached_by_id(app):
    job = app.add_source(TazpalSimulator()).start_job(SimulatedSite(3), mode="batch", pause_after=1)
    assert app.attach_and_sync_job(job).kind == "batch"
    assert "reports the job's status" in app.run_command(f"end {job.id}").stderr
