import socket

import pytest

from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SichtaSimulator,
    SilaSimulator,
    SimulatedSite,
    SimulatedWebhook,
    TazpalSimulator,
    WayfernSimulator,
)


@pytest.mark.parametrize(
    ("create_simulator", "status_code", "expected_attempts"),
    [
        (FirecrawlSimulator, 401, 4),
        (lambda **settings: FirecrawlSimulator("self-hosted", **settings), 503, 1),
        (SilaSimulator, 401, 8),
        (TazpalSimulator, 401, 4),
        *[(WayfernSimulator, status_code, 3) for status_code in (408, 429, 500)],
        (WayfernSimulator, 401, 1),
        (SichtaSimulator, 503, 4),
        (SichtaSimulator, 429, 1),
    ],
)
def test_rejected_delivery_follows_retry_policy(
    create_simulator, status_code, expected_attempts, recording_server
):
    recording_server.response_statuses = [status_code] * 100
    with create_simulator(faults=FaultConfig(retry_delay_scale=1e-6)) as simulator:
        job = simulator.start_job(SimulatedSite(1), recording_server.webhook)
        job.wait()
    assert {tuple(delivery.attempt_statuses) for delivery in job.deliveries} == {
        (status_code,) * expected_attempts
    }
    assert len({request.body for request in recording_server.requests}) == len(job.deliveries)


def test_webhook_outage_schedules_retry_after_one_minute(recording_server):
    with FirecrawlSimulator(faults=FaultConfig(webhook_outage=True)) as firecrawl:
        job = firecrawl.start_job(SimulatedSite(3), recording_server.webhook, pause_after=3)
        assert {round(delivery.retry_at - delivery.attempted_at, -1) for delivery in job.deliveries} == {60}
        firecrawl.faults.webhook_outage = False
        job.run_to_completion()
        assert recording_server.event_types == ["crawl.completed"]
        job.retry_now()
    assert [delivery.attempt_statuses for delivery in job.deliveries] == [[None, 200]] * 4 + [[200]]


def test_attempt_has_no_status_when_connection_is_refused():
    with socket.socket() as reserved_socket, FirecrawlSimulator("self-hosted") as firecrawl:
        reserved_socket.bind(("127.0.0.1", 0))
        job = firecrawl.start_job(
            SimulatedSite(1), SimulatedWebhook(f"http://127.0.0.1:{reserved_socket.getsockname()[1]}/")
        )
        job.wait()
    assert [delivery.attempt_statuses for delivery in job.deliveries] == [[None]] * 3


def test_delivery_faults_are_deterministic_for_seed(recording_server):
    site = SimulatedSite(200, page_bytes=100)
    urls_by_run = []
    for _ in range(2):
        recording_server.requests.clear()
        with FirecrawlSimulator(
            faults=FaultConfig(seed=3, drop_rate=0.3, duplicate_rate=0.1, reorder_rate=0.5)
        ) as firecrawl:
            job = firecrawl.start_job(site, recording_server.webhook, concurrency=1)
            job.wait()
        urls_by_run.append(
            [event["data"][0]["metadata"]["sourceURL"] for event in recording_server.events if event["data"]]
        )
    received_urls = urls_by_run[0]
    dropped_urls = {delivery.page.url for delivery in job.deliveries if delivery.is_dropped and delivery.page}
    expected_urls = [page.url for page in site if page.url not in dropped_urls]
    assert received_urls == urls_by_run[1]
    assert set(received_urls) == set(expected_urls)
    assert list(dict.fromkeys(received_urls)) != expected_urls
    assert 40 < len(dropped_urls) < 80
    assert 5 < len(received_urls) - len(expected_urls) < 25


def test_resend_delivery_sends_dropped_event(recording_server):
    with FirecrawlSimulator(faults=FaultConfig(dropped_event_types={"crawl.page"})) as firecrawl:
        job = firecrawl.start_job(SimulatedSite(1), recording_server.webhook, concurrency=1)
        job.wait()
        assert job.resend_delivery(job.deliveries[1]).is_acknowledged
    assert recording_server.event_types == ["crawl.started", "crawl.completed", "crawl.page"]


@pytest.mark.parametrize(
    "url",
    ["http://example.com/", "http://192.0.2.1/", "http://127.0.0.1@example.com/", "http://localhost.test/"],
)
def test_loopback_address_is_none_for_other_hosts(url):
    assert SimulatedWebhook(url).loopback_address is None
    assert SimulatedWebhook("http://localhost:81/").loopback_address == ("127.0.0.1", 81)


def test_https_webhook_is_rejected_and_receives_no_request(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator("self-hosted", site=SimulatedSite(1)))
    url = recording_server.url.replace("http:", "https:")
    with pytest.raises(ValueError, match="loopback"):
        firecrawl.start_job(webhook=SimulatedWebhook(url))
    job = firecrawl.jobs[api.post("/v2/crawl", json={"url": "example.com", "webhook": url}).json()["id"]]
    job.wait()
    assert {"loopback" in delivery.error for delivery in job.deliveries} == {True}
    assert recording_server.requests == []
