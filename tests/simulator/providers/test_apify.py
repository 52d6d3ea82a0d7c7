"""The official client validates each run, run list and request list against Apify's schema."""

from decimal import Decimal

import pytest
from apify_client import ApifyClient
from apify_client.errors import ApifyApiError

from crawlmon.simulator import ApifySimulator, SimulatedSite

ACTOR_NAME = "apify/website-content-crawler"
START_URLS = [{"url": "https://docs.example.com"}]


@pytest.fixture
def simulator():
    with ApifySimulator(site=SimulatedSite(1100, page_bytes=50, failed_ratio=0.01)) as simulator:
        yield simulator


@pytest.fixture
def client(simulator):
    return ApifyClient(simulator.api_key, api_url=simulator.api_url, api_public_url=simulator.api_url)


def test_official_client_reads_run_items_requests_and_input(simulator, client):
    actor_input = {"startUrls": START_URLS, "keepElementsCssSelector": "main, " * 400 + "article"}
    job = simulator.jobs[client.actor(ACTOR_NAME).start(run_input=actor_input).id]
    job.wait()
    run_client = client.run(job.id)
    assert run_client.get().status == "SUCCEEDED"
    assert [(item["url"], item["markdown"]) for item in run_client.dataset().iterate_items()] == [
        (page.url, page.markdown) for page in job.pages
    ]
    requests = list(run_client.request_queue().iterate_requests())
    failed_urls = [request.url for request in requests if len(request.error_messages) > request.retry_count]
    assert (len(requests), failed_urls) == (1100, [page.url for page in job.failures])
    assert run_client.key_value_store().get_record("INPUT")["value"] == actor_input
    assert [run.id for run in client.actor(ACTOR_NAME).runs().list(desc=True).items] == [job.id]


def test_official_client_registers_webhook_and_aborts_run(simulator, client, recording_server):
    simulator.default_job_options["pause_after"] = 3
    webhook = {
        "event_types": ["ACTOR.RUN.ABORTED"],
        "request_url": recording_server.url,
        "headers_template": '{"X-Hook-Token": "token"}',
    }
    run = client.actor(ACTOR_NAME).start(
        run_input={"startUrls": START_URLS}, webhooks=[webhook], max_total_charge_usd=Decimal("2.5")
    )
    assert (run.status, run.options.max_total_charge_usd) == ("RUNNING", 2.5)
    assert client.run(run.id).abort().status == "ABORTED"
    simulator.jobs[run.id].wait()
    (request,) = recording_server.requests
    assert request.headers["X-Hook-Token"] == "token"
    assert (request.json["eventType"], request.json["resource"]["id"]) == ("ACTOR.RUN.ABORTED", run.id)


def test_official_client_parses_errors(simulator, client):
    assert client.run("unknown").get() is None
    simulator.api_key = "changed"
    with pytest.raises(ApifyApiError, match="Invalid token"):
        client.run("unknown").get()
