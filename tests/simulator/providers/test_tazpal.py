import pytest

from crawlmon.simulator import SimulatedSite, TazpalSimulator, build_tazpal_delivery
from crawlmon.simulator.http import format_iso_timestamp

START_BODY = {"start_url": "https://docs.example.com"}


def test_crawl_progresses_from_pending_to_completed_with_failure_rows(start_simulator, recording_server):
    tazpal, api = start_simulator(
        TazpalSimulator(site=SimulatedSite(120, page_bytes=100, failed_ratio=0.05), pause_after=0)
    )
    response = api.post(
        "/v1/crawl", json=START_BODY | {"max_pages": 500, "callback_url": recording_server.url}
    )
    job = tazpal.jobs[response.json()["job_id"]]
    assert response.status_code == 202
    assert response.json()["status"] == "pending"
    assert api.get(f"/v1/crawl/{job.id}").json()["progress"] == {}
    job.run_to_completion()
    (summary,) = api.get("/v1/crawl").json()
    assert summary["result_count"] == 114
    assert summary["error_count"] == 6
    assert summary["progress"]["pages_crawled"] == 120
    result_responses = [api.get(f"/v1/crawl/{job.id}/results?offset={offset}").json() for offset in (0, 100)]
    rows = [row for response in result_responses for row in response["results"]]
    assert [response["count"] for response in result_responses] == [100, 20]
    assert [row["markdown"] for row in rows if not row["error"]] == [page.markdown for page in job.pages]
    expected_data = {"status": "completed", "pages_crawled": 120, "pages_failed": 6}
    # The request has no `webhook_secret`, so the signing secret is "".
    assert (
        recording_server.requests[0].body
        == build_tazpal_delivery("", job.id, expected_data, now=job.ended_at)[1]
    )
    assert summary["completed_at"] == format_iso_timestamp(job.ended_at)


def test_batch_stores_rows_on_completion(start_simulator):
    tazpal, api = start_simulator(TazpalSimulator(pause_after=1))
    job = tazpal.jobs[api.post("/v1/crawl", json={"urls": ["https://example.com/a"] * 2}).json()["job_id"]]
    job.wait_until_idle()
    assert api.get(f"/v1/crawl/{job.id}/results").json()["count"] == 0
    job.run_to_completion()
    assert api.get(f"/v1/crawl/{job.id}/results").json()["count"] == 2


def test_cancelled_and_failed_jobs_send_no_events(start_simulator, recording_server):
    tazpal, api = start_simulator(TazpalSimulator())
    cancelled_job, failed_job = (
        tazpal.start_job(SimulatedSite(3), recording_server.webhook, pause_after=1, age_seconds=age_seconds)
        for age_seconds in (1, 2)
    )
    failed_job.inject_failure()
    assert [api.delete(f"/v1/crawl/{job.id}").status_code for job in (cancelled_job, failed_job)] == [
        204,
        204,
    ]
    cancelled_job.wait()
    assert [job["status"] for job in api.get("/v1/crawl").json()] == ["canceled", "failed"]
    assert recording_server.requests == []


@pytest.mark.parametrize(
    ("invalid_fields", "expected_status"),
    [({"max_pages": 1001}, 422), ({"options": {"parallel": 0}}, 422), ({"mode": "pattern"}, 400)],
)
def test_start_rejects_invalid_body(invalid_fields, expected_status, start_simulator):
    tazpal, api = start_simulator(TazpalSimulator())
    assert api.post("/v1/crawl", json=START_BODY | invalid_fields).status_code == expected_status
    assert tazpal.jobs == {}


def test_webhook_test_is_attempted_once_and_log_lists_all_deliveries(start_simulator, recording_server):
    tazpal, api = start_simulator(TazpalSimulator())
    recording_server.response_statuses = [503, 401]
    tazpal.start_job(SimulatedSite(1), recording_server.webhook).wait()
    failed_response, successful_response = (
        api.post("/v1/webhooks/test", json={"url": recording_server.url, "secret": "s"}) for _ in range(2)
    )
    assert failed_response.status_code == 502
    assert failed_response.json()["detail"]["error"] == "webhook_delivery_failed"
    assert successful_response.json()["delivery"]["status"] == "delivered"
    assert list(recording_server.events[-1]) == ["event", "timestamp", "data", "signature"]
    log_entries = api.get("/v1/webhooks/logs").json()["deliveries"]
    assert [
        (entry["status"], entry["response_status"], bool(entry["next_retry_at"])) for entry in log_entries
    ] == [
        ("delivered", 200, False),
        ("failed", 401, False),
        ("pending", 503, True),
    ]
