"""The Sichta provider against its simulator."""

import pytest

from crawlmon.model import PollErrorCode
from crawlmon.simulator import (
    FaultConfig,
    SichtaSimulator,
    SimulatedSite,
)
from tests.support.wait import wait_until


@pytest.mark.parametrize("bundle_format", ["zip", "tar", "tar.gz"])
def test_sichta_stores_only_manifest_files(app, bundle_format):
    provider = app.add_source(
        SichtaSimulator(faults=FaultConfig(bundle_format=bundle_format, bundle_fault="extra_member"))
    )
    app.start_engine()
    job = provider.start_job(SimulatedSite(4), app.create_webhook())
    app.wait_until_reconciled(job)
    assert sorted(text.encode() for _, text in app.get_stored_pages(job)) == sorted(job.files.values())


@pytest.mark.parametrize(
    ("fault", "bundle_format", "missing_count", "expected_message"),
    [
        ("wrong_hash", "zip", 1, "does not match its SHA-256 hash"),
        ("missing_member", "tar", 1, "is not in the bundle"),
        ("bomb", "zip", 1, "does not match its manifest size"),
        ("bomb", "tar.gz", 1, "does not match its manifest size"),
        ("not_an_archive", "zip", 4, "not a valid zip or tar"),
    ],
)
def test_sichta_invalid_bundle_stores_valid_files_and_reports_cause(
    app, fault, bundle_format, missing_count, expected_message
):
    provider = app.add_source(
        SichtaSimulator(faults=FaultConfig(bundle_fault=fault, bundle_format=bundle_format))
    )
    app.start_engine()
    job = provider.start_job(SimulatedSite(4), app.create_webhook())
    assert app.wait_for_poll_error(job).missing_count == missing_count
    assert expected_message in app.get_summary(job)


def test_sichta_bundle_is_not_downloaded_from_foreign_origin(app):
    provider = app.add_source(SichtaSimulator())
    app.start_engine()
    job = provider.start_job(SimulatedSite(2), app.create_webhook(), use_foreign_origin=True)
    assert app.wait_for_poll_error(job).poll_state.error_code is PollErrorCode.MISSING_API_URL
    assert provider.foreign_origin_requests == []
    assert job.link_signature not in app.run_command("crawls --json").output


def test_sichta_bundle_url_expires_after_one_day(app):
    provider = app.add_source(SichtaSimulator())
    app.start_engine()
    job = provider.start_job(SimulatedSite(2), app.create_webhook(), age_seconds=25 * 3600)
    wait_until(lambda: app.get_crawl(job))
    assert app.wait_for_poll_error(job).poll_state.error_code is PollErrorCode.EXPIRED
