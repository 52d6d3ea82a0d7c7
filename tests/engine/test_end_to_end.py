import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from firecrawl import Firecrawl as OfficialClient

from crawlmon.model import PageOrigin, PollErrorCode
from crawlmon.simulator import (
    ApifySimulator,
    CloudflareSimulator,
    FaultConfig,
    FirecrawlSimulator,
    SichtaSimulator,
    SilaSimulator,
    SimulatedPage,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
    build_firecrawl_delivery,
)
from crawlmon.store.integrity import check_integrity
from tests.support.app_harness import get_expected_pages
from tests.support.wait import wait_until


def test_export_has_each_page_once_after_dropped_deliveries_and_engine_kill(app):
    provider = app.add_source(
        FirecrawlSimulator(faults=FaultConfig(drop_rate=0.3, duplicate_rate=0.1, reorder_rate=0.5))
    )
    app.start_engine_process()
    job = provider.start_job(SimulatedSite(2000), app.create_webhook(), pages_per_second=1000)
    app.wait_for_crawl(job, lambda crawl: crawl.page_counts_by_origin.get(PageOrigin.WEBHOOK, 0) > 200)
    app.kill_engine()
    app.start_engine_process()
    job.wait()

    crawl = app.wait_until_reconciled(job)
    rows = app.export_rows(job)
    assert sorted((row["url"], row["markdown"]) for row in rows) == get_expected_pages(job)
    assert len({row["id"] for row in rows}) == crawl.page_count == 2000
    dropped_count = sum(delivery.is_dropped for delivery in job.deliveries if delivery.page)
    assert crawl.page_counts_by_origin[PageOrigin.RECOVERED] >= dropped_count > 500
    assert "duplicate" in app.get_delivery_statuses()


def test_acknowledged_deliveries_survive_engine_kill(app):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine_process()
    acknowledged_pages = []
    kill_event = threading.Event()

    def send_until_disconnected(sender_index):
        for page_index in range(10**6):
            page = SimulatedPage(
                f"https://a.example/{sender_index}/{page_index}", markdown=f"Text {page_index} " * 500
            )
            try:
                status_code = app.post_delivery(
                    build_firecrawl_delivery(provider.signing_secret, "job", page)
                )
            except httpx.TransportError:
                return kill_event.is_set()
            assert status_code == 200
            acknowledged_pages.append((page.url, page.markdown))
        return False

    with ThreadPoolExecutor(16) as executor:
        sender_results = executor.map(send_until_disconnected, range(16))
        wait_until(lambda: len(acknowledged_pages) > 400)
        kill_event.set()
        app.kill_engine()
        assert all(sender_results)
    assert set(acknowledged_pages) <= set(app.get_stored_pages("job"))
    assert check_integrity(app.store).is_intact


def test_export_matches_official_client(app):
    provider = app.add_source(
        FirecrawlSimulator(site=SimulatedSite(260, non_english_ratio=0.1, failed_ratio=0.05))
    )
    client = OfficialClient(api_key=provider.api_key, api_url=provider.api_url)
    job = provider.jobs[client.start_crawl("https://docs.example.com", limit=250).id]
    job.wait()
    expected_pages = [
        (page.metadata.source_url, page.markdown) for page in client.get_crawl_status(job.id).data
    ]

    assert app.attach_and_sync_job(job).reconciled
    assert sorted((row["url"], row["markdown"]) for row in app.export_rows(job)) == sorted(expected_pages)
    assert len(expected_pages) == len(job.pages) > 200


@pytest.mark.parametrize(
    "create_simulator",
    [
        pytest.param(lambda faults: FirecrawlSimulator(faults=faults), id="firecrawl"),
        pytest.param(lambda faults: FirecrawlSimulator("self-hosted", faults=faults), id="self-hosted"),
        pytest.param(lambda faults: FirecrawlSimulator("2025", faults=faults, signing_secret=""), id="2025"),
        pytest.param(lambda faults: WayfernSimulator(faults=faults, signing_secret=""), id="wayfern"),
        pytest.param(lambda faults: SilaSimulator(faults=faults), id="sila"),
        pytest.param(lambda faults: TazpalSimulator(faults=faults), id="tazpal"),
        pytest.param(lambda faults: ApifySimulator(faults=faults), id="apify"),
        pytest.param(lambda faults: CloudflareSimulator(faults=faults), id="cloudflare"),
    ],
)
def test_crawl_is_complete_after_dropped_deliveries_outage_and_restart(app, create_simulator):
    provider = app.add_source(
        create_simulator(FaultConfig(drop_rate=0.3, api_outage_status=503, retry_delay_scale=0)),
        hook_token="token",
    )
    app.start_engine()
    job = provider.start_job(
        SimulatedSite(330, failed_ratio=0.03),
        app.create_webhook(headers={"X-Hook-Token": "token"}),
        pause_after=160,
    )
    app.attach_job(job)
    assert app.wait_for_poll_error(job).poll_state.error_code is PollErrorCode.PROVIDER_DOWN
    assert "HTTP 503" in app.get_summary(job)

    app.stop_engine()
    job.advance_pages(100)
    provider.faults.api_outage_status = None
    app.start_engine()
    app.wait_for_crawl(job, lambda crawl: crawl.page_count >= 250)
    provider.faults.drop_rate = 0  # Sila reports completion only in its final webhook.
    job.run_to_completion()
    app.sync_job(job)

    crawl = app.wait_until_reconciled(job)
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert crawl.missing_count == 0
    assert crawl.failure_count == (0 if isinstance(provider, SilaSimulator) else 10)


def test_sichta_downloads_bundles_after_outage_and_reports_missing_set(app):
    provider = app.add_source(SichtaSimulator(faults=FaultConfig(api_outage_status=503)))
    app.start_engine()
    first_job = provider.start_job(SimulatedSite(5), app.create_webhook())
    assert app.wait_for_poll_error(first_job).missing_count == 5
    assert "results expire at" in app.get_summary(first_job)

    app.stop_engine()
    provider.faults.api_outage_status = None
    provider.faults.drop_rate = 1
    provider.start_job(SimulatedSite(5), app.create_webhook()).wait()
    provider.faults.drop_rate = 0
    app.start_engine()
    third_job = provider.start_job(SimulatedSite(5, version=1), app.create_webhook())

    for job in (first_job, third_job):
        app.wait_until_reconciled(job)
        assert sorted(text.encode() for _, text in app.get_stored_pages(job)) == sorted(job.files.values())
    assert "Set 2 never arrived" in app.get_summary(third_job)
