"""Provider edge cases that the vendor's source code shows, or that its documentation does not rule out."""

import hashlib
import io
import json
import time
import zipfile

import pytest

from crawlmon.engine.polling import intervals
from crawlmon.model import PollErrorCode
from crawlmon.providers import PROVIDERS
from crawlmon.providers.sichta.bundles import ManifestEntry, extract_bundle
from crawlmon.simulator import (
    FirecrawlSimulator,
    SilaSimulator,
    SimulatedPage,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)
from crawlmon.simulator.http import build_timestamped_signature
from crawlmon.simulator.providers.firecrawl.monitors import MonitorCheck
from tests.support.app_harness import get_expected_pages


def test_wayfern_reversed_listing_stores_each_page_once(app):
    job = app.add_source(WayfernSimulator()).start_job(SimulatedSite(260, page_bytes=100), pause_after=200)
    job.wait_until_idle()
    job.result_indexes.reverse()
    app.attach_and_sync_job(job)
    job.run_to_completion()
    job.result_indexes.sort(reverse=True)
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_wayfern_poll_interval_increases_for_large_refetched_response(app):
    job = app.add_source(WayfernSimulator()).start_job(SimulatedSite(60, page_bytes=60_000), pause_after=50)
    job.wait_until_idle()
    poll_state = app.attach_and_sync_job(job).poll_state
    assert poll_state.next_poll_at - poll_state.last_poll_at > 15


@pytest.mark.parametrize(
    "dropped_event_types", [[], ["crawl.page_batch"], ["crawl.started", "crawl.discovered"]]
)
def test_sila_page_count_is_not_final_if_completed_event_lacks_counters(app, dropped_event_types):
    provider = app.add_source(SilaSimulator())
    app.start_engine()
    provider.faults.dropped_event_types = dropped_event_types
    job = provider.start_job(SimulatedSite(170, page_bytes=100), app.create_webhook(), pause_after=50)
    job.wait_until_idle()
    app.stop_engine()
    provider.faults.drop_rate = 1
    job.run_to_completion()
    provider.faults.api_outage_status = 503
    app.start_engine()
    body = json.dumps({"id": "evt_1", "type": "crawl.completed", "data": {"crawlId": job.id}}).encode()
    signature = build_timestamped_signature(provider.signing_secret, body, time.time())
    assert app.post_delivery(({"Sila-Signature": signature}, body)) == 200
    provider.faults.api_outage_status = None
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert app.get_crawl(job).surplus_count == 0


@pytest.mark.parametrize("profile", ["self-hosted", "2025"])
def test_firecrawl_start_omits_idempotency_key_if_self_hosted(app, profile):
    provider = app.add_source(FirecrawlSimulator(profile))
    assert app.run_command("start main docs.example.com --limit 3").exit_code == 0
    assert not any("x-idempotency-key" in request.headers for request in provider.requests)


def test_firecrawl_start_reports_possible_success_on_status_409(app, monkeypatch):
    provider = app.add_source(FirecrawlSimulator(), api_url="")
    monkeypatch.setattr(type(PROVIDERS["firecrawl"]), "default_api_url", provider.api_url)
    assert app.run_command("start main docs.example.com --limit 3").exit_code == 0
    assert "x-idempotency-key" in provider.requests[-1].headers
    provider.faults.api_outage_status = 409
    assert "may have started" in app.run_command("start main docs.example.com").stderr


def test_firecrawl_page_size_adapts_to_response_size(app):
    provider = app.add_source(FirecrawlSimulator())
    job = provider.start_job(
        SimulatedSite(
            [SimulatedPage(f"https://a.example/{index}", markdown="x" * 2**20) for index in range(20)]
        )
    )
    job.wait()
    assert app.attach_and_sync_job(job).reconciled
    limits = [int(request.query["limit"]) for request in provider.requests if request.document_count]
    assert limits == [100, 9, 9]


def test_firecrawl_engine_fetches_pages_finished_after_cancellation(app, monkeypatch):
    monkeypatch.setattr("crawlmon.providers.firecrawl.polling._UNDRAINED_STABLE_SECONDS", 0)
    monkeypatch.setattr("crawlmon.providers.firecrawl.polling._DRAINED_STABLE_SECONDS", 0)
    monkeypatch.setattr(intervals, "_POST_CANCEL_POLL_INTERVAL_SECONDS", 0)
    job = app.add_source(FirecrawlSimulator()).start_job(
        SimulatedSite(30), pause_after=10, in_flight_count=2, pause_on_cancel=True
    )
    job.wait_until_idle()
    job.cancel()
    assert app.attach_and_sync_job(job).reconciled
    job.run_to_completion()
    app.start_engine()
    crawl = app.wait_for_crawl(job, lambda crawl: crawl.reconciled and crawl.poll_state.next_poll_at is None)
    assert crawl.page_count == 12
    assert app.get_stored_pages(job) == get_expected_pages(job)


@pytest.mark.parametrize("summary", [None, {"totalPages": 0, "error": 0}])
def test_firecrawl_failed_check_reconciles_without_summary(app, monkeypatch, summary):
    build_check_body = MonitorCheck.build_check_body
    monkeypatch.setattr(
        MonitorCheck, "build_check_body", lambda check: build_check_body(check) | {"summary": summary}
    )
    provider = app.add_source(FirecrawlSimulator())
    provider.faults.dropped_event_types = ["monitor.page"]
    app.start_engine()
    job = provider.start_job(
        SimulatedSite(4), app.create_webhook(), kind="monitor", failure_message="Timed out."
    )
    job.wait()
    app.sync_job(job)
    assert app.get_crawl(job).page_count == 4
    assert app.get_crawl(job).reconciled


@pytest.mark.parametrize(
    ("error_code", "max_attempts"), [(PollErrorCode.NOT_FOUND, 40), (PollErrorCode.INCOMPLETE_LISTING, 12)]
)
def test_retries_for_missing_data_stop_after_about_one_day(error_code, max_attempts):
    now = 0
    for attempt_count in range(1, max_attempts):
        if (retry_at := intervals.get_retry_time(error_code, attempt_count, now, 0)) is None:
            break
        now = retry_at
    assert retry_at is None
    assert now > 18 * 3600


def test_poll_interval_is_one_hour_after_days_of_inactivity(app):
    job = app.add_source(TazpalSimulator()).start_job(SimulatedSite(3), pause_after=1)
    future_time = time.time() + 3 * 86_400
    assert (
        2800 < intervals.get_next_poll_time(app.attach_and_sync_job(job), future_time, 1) - future_time < 4400
    )


def test_tazpal_timeout_row_is_stored_as_failure(app):
    timeout_fields = {"status": None, "markdown": None, "metadata": {}, "error": ""}
    site = SimulatedSite(
        [
            SimulatedPage("https://a.example/slow", extra_fields=timeout_fields),
            SimulatedPage("https://a.example/", markdown="A"),
        ]
    )
    job = app.add_source(TazpalSimulator()).start_job(site)
    job.wait()
    crawl = app.attach_and_sync_job(job)
    assert crawl.reconciled
    assert crawl.poll_state.cursor == {"offset": 2}
    assert [failure.url for failure in app.store.pages.list_failures(crawl.id)] == ["https://a.example/slow"]
    assert "1 URL failed" in app.get_summary(job)


@pytest.mark.parametrize("pattern", ["/guides/.*", "/guides/*", "^/guides/.*"])
def test_tazpal_start_accepts_glob_or_regex_and_sets_max_depth(app, pattern):
    site = SimulatedSite(
        [SimulatedPage(f"https://a.example/{section}/tea", markdown="Tea") for section in ("guides", "news")]
    )
    provider = app.add_source(TazpalSimulator(site=site))
    assert app.run_command(f"start main a.example --include '{pattern}' --wait").exit_code == 0
    (job,) = provider.jobs.values()
    assert [page.url for page in job.pages] == ["https://a.example/guides/tea"]
    assert job.request_body["depth"] == 10


def test_extract_bundle_accepts_top_level_directory():
    files = {"llms.txt": b"Short", "docs/llms.txt": b"Longer"}
    manifest = [
        ManifestEntry(path, hashlib.sha256(data).hexdigest(), len(data)) for path, data in files.items()
    ]
    for directory_prefix in ("", "a.example/"):
        with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
            for path, data in files.items():
                archive.writestr(directory_prefix + path, data)
        extracted_files, error_messages = extract_bundle(bundle.getvalue(), manifest)
        assert {entry.path: data for entry, data in extracted_files} == files
        assert error_messages == []


def test_firecrawl_sync_fetches_pages_finished_after_cancellation_without_engine(app, monkeypatch):
    monkeypatch.setattr("crawlmon.providers.firecrawl.polling._UNDRAINED_STABLE_SECONDS", 0)
    job = app.add_source(FirecrawlSimulator()).start_job(
        SimulatedSite(30), pause_after=10, in_flight_count=2, pause_on_cancel=True
    )
    job.cancel()
    assert app.attach_and_sync_job(job).page_count == 10
    job.run_to_completion()
    assert app.run_command("sync").exit_code == 0
    assert app.get_crawl(job).page_count == 12
    assert app.get_stored_pages(job) == get_expected_pages(job)
