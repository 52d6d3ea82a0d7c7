import pytest

from crawlmon.simulator import FaultConfig, SimulatedSite, WayfernSimulator


def test_api_crawl_delivers_pages_in_order_and_serves_them(start_simulator, recording_server):
    wayfern, api = start_simulator(
        WayfernSimulator(
            site=SimulatedSite(150, page_bytes=100, failed_ratio=0.1), signing_secret="", id_key="crawlId"
        )
    )
    webhook_body = {
        "url": recording_server.url,
        "headers": {"X-Hook-Token": "t"},
        "events": ["page"],
        "metadata": {"run": [1]},
    }
    response = api.post("/api/v1/crawl", json={"url": "https://docs.example.com", "webhook": webhook_body})
    job = wayfern.jobs[response.json()["crawlId"]]
    job.wait()
    assert [event["completed"] for event in recording_server.events] == list(range(1, 136))
    request = recording_server.requests[0]
    assert request.headers["X-Hook-Token"] == "t"
    assert request.json["metadata"] == {"run": [1]}
    assert "X-Wayfern-Signature" not in request.headers
    first_response = api.get(f"/api/v1/crawl/{job.id}").json()
    second_response = api.get(first_response["next"]).json()
    assert first_response["data"] + second_response["data"] == [
        event["data"] for event in recording_server.events
    ]
    assert second_response["completed"] == 135
    assert second_response["failed"] == 15
    assert second_response["next"] is None


def test_crawl_waits_for_retry_with_same_timestamp(start_simulator, recording_server):
    recording_server.response_statuses = [503]
    wayfern, _ = start_simulator(WayfernSimulator(faults=FaultConfig(retry_delay_scale=0.02)))
    wayfern.start_job(SimulatedSite(1), recording_server.webhook).wait()
    assert recording_server.event_types == ["started", "started", "page", "completed"]
    assert len({request.headers["X-Wayfern-Timestamp"] for request in recording_server.requests[:2]}) == 1


@pytest.mark.parametrize("control_method", ["cancel", "inject_failure"])
def test_failed_event_has_error_unless_cancelled(control_method, start_simulator, recording_server):
    wayfern, _ = start_simulator(WayfernSimulator())
    getattr(wayfern.start_job(SimulatedSite(3), recording_server.webhook, pause_after=1), control_method)()
    assert recording_server.event_types[-1] == "failed"
    assert ("error" in recording_server.events[-1]) == (control_method == "inject_failure")


def test_start_rejects_http_webhook_when_https_only(start_simulator, recording_server):
    _, api = start_simulator(WayfernSimulator(https_only=True))
    body = {"url": "https://example.com", "webhook": {"url": recording_server.url}}
    assert api.post("/api/v1/crawl", json=body).status_code == 400


def test_results_expire_after_seven_days(start_simulator):
    wayfern, api = start_simulator(WayfernSimulator())
    jobs = [wayfern.start_job(age_seconds=days * 86_400) for days in (6.9, 7.1)]
    assert [api.get(f"/api/v1/crawl/{job.id}").status_code for job in jobs] == [200, 404]
