import httpx
import pytest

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

ACTIVE_CRAWLS_PATH = "/v2/crawl/active"


@pytest.mark.parametrize(
    ("simulator_type", "path"),
    [
        (FirecrawlSimulator, ACTIVE_CRAWLS_PATH),
        (SilaSimulator, "/v1/crawls/a/pages"),
        (WayfernSimulator, "/api/v1/crawl/a"),
        (TazpalSimulator, "/v1/crawl"),
        (ApifySimulator, "/v2/actor-runs/a"),
        (CloudflareSimulator, "/client/v4/accounts/a/browser-rendering/crawl/a"),
    ],
)
def test_api_rejects_invalid_key(simulator_type, path, start_simulator):
    simulator, api = start_simulator(simulator_type())
    simulator.api_key = "changed"
    assert api.get(path).status_code == 401


def test_request_log_records_request_and_response(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    job = firecrawl.start_job(SimulatedSite(5), pause_after=5)
    api.get(f"/v2/crawl/{job.id}?skip=2")
    (request,) = firecrawl.requests
    assert request.method == "GET"
    assert request.path == f"/v2/crawl/{job.id}"
    assert request.query == {"skip": "2"}
    assert request.status == 200
    assert request.document_count == 3
    assert request.headers["authorization"] == f"Bearer {firecrawl.api_key}"


def test_api_outage_starts_after_healthy_requests_and_can_be_cleared(start_simulator):
    firecrawl, api = start_simulator(
        FirecrawlSimulator(faults=FaultConfig(api_outage_status=503, healthy_request_count=1))
    )
    assert [api.get(ACTIVE_CRAWLS_PATH).status_code for _ in range(2)] == [200, 503]
    firecrawl.faults = FaultConfig()
    assert api.get(ACTIVE_CRAWLS_PATH).status_code == 200


@pytest.mark.parametrize("retry_after_format", ["header", "field", "text", "none"])
def test_rate_limit_response_has_retry_delay_in_configured_format(retry_after_format, start_simulator):
    firecrawl, api = start_simulator(
        FirecrawlSimulator(faults=FaultConfig(rate_limit=2, retry_after_format=retry_after_format))
    )
    *allowed_responses, rejected_response = (api.get(ACTIVE_CRAWLS_PATH) for _ in range(3))
    assert [response.status_code for response in (*allowed_responses, rejected_response)] == [200, 200, 429]
    has_delay_by_format = {
        "header": "retry-after" in rejected_response.headers,
        "field": "retry_after_seconds" in rejected_response.json(),
        "text": "retry after " in rejected_response.json()["error"],
    }
    assert has_delay_by_format == {name: name == retry_after_format for name in has_delay_by_format}
    assert api.post("/v2/crawl", json={"url": "example.com"}).is_success
    firecrawl.faults.rate_window_seconds = 0
    assert api.get(ACTIVE_CRAWLS_PATH).is_success


@pytest.mark.parametrize(
    ("fault", "expected_error"), [("hang", httpx.ReadTimeout), ("cut", httpx.RemoteProtocolError)]
)
def test_job_starts_when_response_is_lost(fault, expected_error, start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(faults=FaultConfig(api_fault=fault)))
    with pytest.raises(expected_error):
        api.post("/v2/crawl", json={"url": "example.com"}, timeout=0.2 if fault == "hang" else 30)
    firecrawl.faults.api_fault = None
    assert len(api.get("/v2/team/activity").json()["data"]) == 1


def test_api_faults_return_html_or_unbounded_body(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(faults=FaultConfig(api_fault="html")))
    assert api.get(ACTIVE_CRAWLS_PATH).text.startswith("<!doctype html>")
    firecrawl.faults.api_fault = "endless_body"
    with api.stream("GET", ACTIVE_CRAWLS_PATH) as response:
        assert len(next(response.iter_bytes(5_000_000))) == 5_000_000


def test_foreign_origin_records_followed_redirect(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(faults=FaultConfig(api_fault="redirect")))
    assert api.get(ACTIVE_CRAWLS_PATH, follow_redirects=True).status_code == 421
    assert [request.path for request in firecrawl.foreign_origin_requests] == [ACTIVE_CRAWLS_PATH]


@pytest.mark.parametrize(
    ("simulator_type", "path", "rows_key"),
    [
        (FirecrawlSimulator, "/v2/crawl/{}?skip=9000", "data"),
        (WayfernSimulator, "/api/v1/crawl/{}?skip=9000", "data"),
        (SilaSimulator, "/v1/crawls/{}/pages?cursor=9000", "pages"),
        (TazpalSimulator, "/v1/crawl/{}/results?offset=9000", "results"),
    ],
)
def test_endless_paging_returns_rows_at_any_offset(simulator_type, path, rows_key, start_simulator):
    simulator, api = start_simulator(simulator_type())
    job = simulator.start_job(SimulatedSite(2, page_bytes=100))
    job.wait()
    assert api.get(path.format(job.id)).json()[rows_key] == []
    simulator.faults.api_fault = "endless_paging"
    assert api.get(path.format(job.id)).json()[rows_key]
