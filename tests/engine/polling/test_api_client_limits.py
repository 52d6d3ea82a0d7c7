import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from crawlmon.engine.polling import intervals
from crawlmon.model import PageOrigin, PollErrorCode, Settings
from crawlmon.net import api_client
from crawlmon.simulator import (
    ApifySimulator,
    CloudflareSimulator,
    FaultConfig,
    FirecrawlSimulator,
    SilaSimulator,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)
from tests.support.app_harness import create_finished_job, get_expected_pages
from tests.support.wait import wait_until

POLLED_SIMULATOR_CLASSES = [
    FirecrawlSimulator,
    ApifySimulator,
    CloudflareSimulator,
    WayfernSimulator,
    SilaSimulator,
    TazpalSimulator,
]


def test_attach_downloads_crawl_without_public_url(app):
    provider = app.add_source(FirecrawlSimulator())
    job = create_finished_job(provider, SimulatedSite(120))
    app.start_engine()
    assert app.run_command(f"attach main ' {provider.origin}/v2/crawl/{job.id}?skip=100 '").exit_code == 0
    assert app.wait_until_reconciled(job).page_counts_by_origin == {PageOrigin.FETCHED: 120}
    assert app.get_stored_pages(job) == get_expected_pages(job)


@pytest.mark.parametrize("retry_after_format", ["text", "header", "field"])
def test_rate_limit_pauses_all_crawls_of_source(app, retry_after_format):
    provider = app.add_source(
        FirecrawlSimulator(
            faults=FaultConfig(rate_limit=0, rate_window_seconds=600, retry_after_format=retry_after_format)
        )
    )
    first_job, second_job = create_finished_job(provider), create_finished_job(provider)
    app.start_engine()
    app.attach_job(first_job)
    app.wait_for_poll_error(first_job)
    request_count = sum(
        request.path.startswith(f"/v2/crawl/{second_job.id}") for request in provider.requests
    )
    app.attach_job(second_job)
    poll_state = app.wait_for_poll_error(second_job).poll_state
    assert poll_state.error_code is PollErrorCode.RATE_LIMIT
    assert 500 < poll_state.next_poll_at - time.time() < 602
    assert request_count == sum(
        request.path.startswith(f"/v2/crawl/{second_job.id}") for request in provider.requests
    )


def test_sync_retries_after_short_rate_limit(app):
    provider = app.add_source(FirecrawlSimulator(faults=FaultConfig(rate_limit=0, rate_window_seconds=1)))
    job = create_finished_job(provider)

    def remove_rate_limit_after_429():
        wait_until(lambda: 429 in [request.status for request in provider.requests])
        provider.faults.rate_limit = None

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(remove_rate_limit_after_429)
        assert app.attach_and_sync_job(job).reconciled
        future.result()


def test_invalid_api_key_stops_polling_until_key_changes(app):
    provider = app.add_source(FirecrawlSimulator(), api_key="fc-wrong")
    first_job, second_job = create_finished_job(provider), create_finished_job(provider)
    app.start_engine()
    for job in (first_job, second_job):
        app.attach_job(job)
        poll_state = app.wait_for_poll_error(job).poll_state
        assert poll_state.error_code is PollErrorCode.INVALID_API_KEY
        assert poll_state.next_poll_at is None
    assert not any(second_job.id in request.path for request in provider.requests)
    app.update_secrets(api_key=provider.api_key)
    assert [app.wait_until_reconciled(job).page_count for job in (first_job, second_job)] == [5, 5]


def test_sync_reports_missing_api_key(app):
    job = create_finished_job(app.add_source(FirecrawlSimulator(), api_key=""))
    assert app.attach_and_sync_job(job).poll_state.error_code is PollErrorCode.MISSING_API_KEY
    assert app.run_json_command("crawls")[0]["missing"] is None


def test_hanging_source_does_not_block_other_sources(app):
    slow_provider = app.add_source(FirecrawlSimulator(faults=FaultConfig(api_fault="hang")), "slow")
    fast_provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    for _ in range(6):
        app.attach_job(create_finished_job(slow_provider), "slow")
    wait_until(lambda: len(slow_provider.requests) >= 3)
    app.attach_job(job := create_finished_job(fast_provider))
    assert app.wait_until_reconciled(job).page_count == 5


def test_retry_delay_grows_with_jitter_up_to_maximum():
    delays = [
        [intervals.get_retry_time(PollErrorCode.PROVIDER_DOWN, failure_count, 0, 0) for _ in range(20)]
        for failure_count in (1, 4, 99)
    ]
    assert max(delays[0]) < min(delays[1]) <= max(delays[1]) < min(delays[2]) <= max(delays[2]) < 150
    assert len(set(delays[0])) > 1


@pytest.mark.parametrize("simulator_class", POLLED_SIMULATOR_CLASSES)
@pytest.mark.parametrize(
    ("fault", "error_code", "expected_message"),
    [
        ("hang", PollErrorCode.PROVIDER_DOWN, "timed out"),
        ("cut", PollErrorCode.PROVIDER_DOWN, "truncated or corrupt"),
        ("html", PollErrorCode.INVALID_RESPONSE, "could not be parsed"),
        ("redirect", PollErrorCode.INVALID_RESPONSE, "redirects to"),
        ("endless_body", PollErrorCode.INVALID_RESPONSE, "larger than"),
    ],
)
def test_api_fault_sets_error_code_and_sync_recovers(
    app, monkeypatch, simulator_class, fault, error_code, expected_message
):
    monkeypatch.setattr(api_client, "RESPONSE_TIMEOUT_SECONDS", 0.1 if fault == "hang" else 60)
    monkeypatch.setattr(api_client, "MAX_RESPONSE_BYTES", 1 << 20)
    monkeypatch.setattr("crawlmon.engine.polling.poll_cycle._MAX_SYNC_FAILURES", 1)
    provider = app.add_source(simulator_class(faults=FaultConfig(api_fault=fault)))
    job = create_finished_job(provider)
    poll_state = app.attach_and_sync_job(job).poll_state
    assert poll_state.error_code is error_code
    assert expected_message in poll_state.error_message
    assert not app.get_crawl(job).reconciled
    assert ("Sign in" in poll_state.response_excerpt) == (fault == "html")

    monkeypatch.setattr(api_client, "RESPONSE_TIMEOUT_SECONDS", 60)
    provider.faults.api_fault = None
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


@pytest.mark.parametrize("simulator_class", POLLED_SIMULATOR_CLASSES)
def test_endless_pagination_stops_without_duplicate_pages(app, simulator_class):
    provider = app.add_source(simulator_class(faults=FaultConfig(api_fault="endless_paging")))
    job = create_finished_job(provider, SimulatedSite(120, page_bytes=100))
    app.attach_and_sync_job(job)
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert len(provider.requests) < 50


def test_discovered_jobs_are_attached_when_auto_attach_is_enabled(app):
    provider = app.add_source(FirecrawlSimulator())
    jobs = [
        create_finished_job(provider),
        create_finished_job(provider, kind="batch_scrape"),
        provider.start_job(SimulatedSite(9), pause_after=4),
    ]
    app.start_engine()
    wait_until(lambda: len(app.store.discovered_jobs.list_pending()) == 3)
    assert app.run_json_command("crawls") == []
    app.store.discovered_jobs.dismiss_job("main", jobs[0].id)
    app.store.key_values.update(Settings, auto_attach_jobs=True)
    assert app.wait_until_reconciled(jobs[1]).kind == "batch"
    assert app.get_crawl(jobs[0]) is None
    app.wait_for_crawl(jobs[2], lambda crawl: crawl.page_count == 4)


def test_clock_jump_triggers_immediate_poll(app):
    provider = app.add_source(FirecrawlSimulator())
    clock_offset_seconds = [0]
    app.start_engine(clock=lambda: time.time() + clock_offset_seconds[0])
    job = provider.start_job(SimulatedSite(20), pause_after=5)
    app.attach_job(job)
    app.wait_for_crawl(job, lambda crawl: crawl.poll_state.last_poll_at)
    with app.store.write() as transaction:
        transaction.find_crawl(app.get_crawl(job).id).poll_state.next_poll_at = time.time() + 86_400
    job.run_to_completion()
    clock_offset_seconds[0] = 600
    assert app.wait_until_reconciled(job).page_count == 20


def test_timeline_lists_gaps_between_uptime_intervals_as_downtime(store):
    for start, end in [(1000, 1015), (2000, 2015)]:
        assert store.timeline.extend_uptime_interval(store.timeline.start_uptime_interval(start), end)
    assert store.timeline.list_downtime(1000, 3000) == [(1015, 2000), (2015, 3000)]
