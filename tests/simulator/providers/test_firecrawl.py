from collections import Counter

import firecrawl as firecrawl_sdk
import pytest

from crawlmon.simulator import (
    RACED_REDIRECT_ERROR,
    FaultConfig,
    FirecrawlSimulator,
    SimulatedPage,
    SimulatedSite,
    SimulatedWebhook,
)
from tests.support.simulators import create_finished_job


def fetch_status(api, job, **query):
    return api.get(f"/v2/crawl/{job.id}", params=query).json()


def test_official_client_starts_and_reads_crawl(start_simulator, recording_server):
    firecrawl, _ = start_simulator(
        FirecrawlSimulator(site=SimulatedSite(300, failed_ratio=0.02, non_english_ratio=0.1))
    )
    client = firecrawl_sdk.Firecrawl(api_key=firecrawl.api_key, api_url=firecrawl.api_url)
    start_response = client.start_crawl(
        "https://docs.example.com",
        limit=250,
        webhook=recording_server.url,
        scrape_options={"formats": ["markdown", "links"]},
    )
    job = firecrawl.jobs[start_response.id]
    job.wait()
    crawl = client.get_crawl_status(job.id)
    assert crawl.status == "completed"
    assert crawl.completed == len(job.pages)
    assert len(recording_server.requests) == 252
    assert [(document.metadata.source_url, document.markdown) for document in crawl.data] == [
        (page.url, page.markdown) for page in job.pages
    ]
    assert any(document.links for document in crawl.data)
    assert [error.url for error in client.get_crawl_errors(job.id).errors] == [
        page.url for page in job.failures
    ]


def test_official_client_runs_batch_and_lists_and_cancels_crawl(start_simulator):
    firecrawl, _ = start_simulator(FirecrawlSimulator())
    client = firecrawl_sdk.Firecrawl(api_key=firecrawl.api_key, api_url=firecrawl.api_url)
    batch = client.batch_scrape(["https://example.com/a"] * 2, formats=["markdown"], poll_interval=0.01)
    assert len({document.metadata.scrape_id for document in batch.data}) == 2
    job = firecrawl.start_job(pause_after=1)
    assert [crawl.id for crawl in client.get_active_crawls().crawls] == [job.id]
    assert client.cancel_crawl(job.id)
    assert job.status == "cancelled"


def test_webhook_and_status_return_same_document_with_unusual_values(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    page = SimulatedPage("https://example.com", markdown="a\ud83d\0茶", metadata={"title": ["One", "Two"]})
    job = create_finished_job(
        firecrawl,
        SimulatedSite([page]),
        SimulatedWebhook(recording_server.url, headers={"X-Hook-Token": "t"}, metadata={"run": "1"}),
    )
    request = recording_server.requests[1]
    assert list(request.json) == ["success", "type", "id", "webhookId", "data", "metadata"]
    assert "a\\ud83d\\u0000茶".encode() in request.body
    assert request.json["data"] == fetch_status(api, job)["data"]
    assert request.json["data"][0]["metadata"]["title"] == ["One", "Two"]
    assert request.headers["X-Hook-Token"] == "t"
    assert request.json["metadata"] == {"run": "1"}


def test_next_url_is_present_until_job_completes(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    job = firecrawl.start_job(SimulatedSite(130, page_bytes=100), pause_after=110)
    assert len(fetch_status(api, job)["data"]) == 100
    assert fetch_status(api, job, skip=5, limit=0)["next"].endswith("?skip=5&limit=0")
    assert fetch_status(api, job, skip=110)["next"].endswith("?skip=110")
    job.run_to_completion()
    last_response = fetch_status(api, job, skip=100)
    assert len(last_response["data"]) == 30
    assert "next" not in last_response
    assert "completedAt" in last_response


def test_status_response_is_limited_to_10_mib_except_for_single_document(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    texts = ["茶" * 4 * 2**20, "b", "c" * 11 * 2**20, "d"]
    job = create_finished_job(
        firecrawl,
        SimulatedSite([SimulatedPage(f"https://example.com/{text[0]}", "", text) for text in texts]),
    )
    assert [len(fetch_status(api, job, skip=skip)["data"]) for skip in (0, 2, 3)] == [2, 1, 1]


def test_unreadable_row_is_omitted_but_advances_offset(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(faults=FaultConfig(unreadable_row_offsets={1})))
    response = fetch_status(api, create_finished_job(firecrawl, SimulatedSite(5)), limit=3)
    assert len(response["data"]) == 2
    assert response["completed"] == 5
    assert response["next"].endswith("?skip=3&limit=3")


def test_status_applies_lag_and_lookahead(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(faults=FaultConfig(status_lag_pages=2)))
    response = fetch_status(api, firecrawl.start_job(SimulatedSite(50), pause_after=5, lookahead=10))
    assert len(response["data"]) == 3
    assert response["completed"] == 3
    assert response["total"] == 15


def test_failures_reduce_total_and_errors_omit_raced_redirect(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    failed_page = SimulatedPage("https://example.com/a", error="Slow")
    redirected_page = SimulatedPage("https://example.com/b", error=RACED_REDIRECT_ERROR)
    job = firecrawl.start_job(
        SimulatedSite([failed_page, redirected_page]), recording_server.webhook, pause_after=0, concurrency=1
    )
    assert fetch_status(api, job)["total"] == 2
    job.run_to_completion()
    assert fetch_status(api, job)["completed"] == 0
    assert fetch_status(api, job)["total"] == 0
    assert [event["success"] for event in recording_server.events] == [True, False, False, True]
    assert recording_server.events[1]["data"] == [{"metadata": {"sourceURL": failed_page.url}}]
    assert [error["url"] for error in api.get(f"/v2/crawl/{job.id}/errors").json()["errors"]] == [
        failed_page.url
    ]


def test_cancellation_completes_in_flight_pages_and_fails_queued_pages(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    job = firecrawl.start_job(
        SimulatedSite(40),
        recording_server.webhook,
        pause_after=5,
        in_flight_count=2,
        max_cancelled_pages=20,
        pause_on_cancel=True,
    )
    assert [api.delete(f"/v2/crawl/{job.id}").json() for _ in range(2)] == [{"status": "cancelled"}] * 2
    assert fetch_status(api, job)["status"] == "cancelled"
    assert fetch_status(api, job)["completed"] == 5
    job.run_to_completion()
    assert Counter((event["type"], event["success"]) for event in recording_server.events) == {
        ("crawl.started", True): 1,
        ("crawl.page", True): 7,
        ("crawl.page", False): 20,
        ("crawl.completed", True): 1,
    }
    errors = api.get(f"/v2/crawl/{job.id}/errors").json()["errors"]
    assert ["parent crawl or batch scrape was cancelled" in error["error"] for error in errors] == [True] * 20
    assert fetch_status(api, job, skip=7)["next"].endswith("?skip=7")
    assert api.delete(f"/v2/crawl/{job.id}").status_code == 409


def test_setup_failure_is_reported_by_status_route_only(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    response = fetch_status(
        api,
        create_finished_job(
            firecrawl, SimulatedSite(5), recording_server.webhook, failure_message="No such host"
        ),
    )
    assert response["success"] is False
    assert response["status"] == "failed"
    assert response["error"] == "No such host"
    assert response["total"] == 0
    assert "next" not in response
    assert recording_server.requests == []


def test_page_event_can_precede_started_and_repeat_with_new_webhook_id(start_simulator, recording_server):
    firecrawl, _ = start_simulator(FirecrawlSimulator())
    job = create_finished_job(firecrawl, SimulatedSite(1), recording_server.webhook, delay_started_event=True)
    job.resend_page(job.pages[0])
    assert recording_server.event_types == ["crawl.page", "crawl.started", "crawl.completed", "crawl.page"]
    first_event, *_, resent_event = recording_server.events
    assert first_event["data"] == resent_event["data"]
    assert first_event["webhookId"] != resent_event["webhookId"]


def test_status_returns_404_for_new_and_expired_jobs(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(faults=FaultConfig(initial_not_found_count=1)))
    new_job = create_finished_job(firecrawl, SimulatedSite(1))
    expired_job = create_finished_job(firecrawl, SimulatedSite(1), age_seconds=25 * 3600)
    job_ids = [new_job.id, new_job.id, expired_job.id, expired_job.id, "not-a-uuid"]
    assert [api.get(f"/v2/crawl/{job_id}").status_code for job_id in job_ids] == [404, 200, 404, 404, 400]


@pytest.mark.parametrize(
    ("settings", "options", "events", "expected_types"),
    [
        ({}, {}, ["completed"], ["crawl.completed"]),
        ({}, {}, ["failed"], []),
        ({}, {"page_events_only": True}, [], ["crawl.page"]),
        ({"allow_local_webhooks": False}, {}, [], []),
    ],
)
def test_event_filters_limit_deliveries(
    settings, options, events, expected_types, start_simulator, recording_server
):
    firecrawl, _ = start_simulator(FirecrawlSimulator("self-hosted", **settings))
    create_finished_job(
        firecrawl,
        SimulatedSite(1, failed_ratio=1),
        SimulatedWebhook(recording_server.url, events=events),
        **options,
    )
    assert recording_server.event_types == expected_types


def test_self_hosted_profile_accepts_any_key_and_links_to_foreign_origin(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator("self-hosted"))
    firecrawl.api_key = "changed"
    response = fetch_status(api, firecrawl.start_job(pause_after=1))
    assert response["creditsUsed"] == -1
    assert response["next"].startswith(f"{firecrawl.foreign_origin}/")
    assert api.get("/v2/team/activity").status_code == 500


def test_legacy_profile_omits_fields_and_links_to_https(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator("2025"))
    job = create_finished_job(firecrawl, SimulatedSite(4, failed_ratio=0.5), recording_server.webhook)
    assert recording_server.event_types.count("crawl.page") == 2
    assert not any(
        "webhookId" in request.json or "X-Firecrawl-Signature" in request.headers
        for request in recording_server.requests
    )
    assert fetch_status(api, job, limit=1)["next"].startswith("https://127.0.0.1:")
    assert "createdAt" not in fetch_status(api, job)
    job.expire_results()
    assert fetch_status(api, job)["error"] == "Job expired"


@pytest.mark.parametrize(
    "invalid_fields",
    [
        {"maxDepth": 2},
        {"url": "not a url"},
        {"delay": 1000},
        {"includePaths": ["("]},
        {"scrapeOptions": {"formats": ["pdf"]}},
        {"scrapeOptions": {"timeout": 5}},
        {"webhook": {"secret": "a"}},
        {"webhook": {"metadata": {"run": 1}}},
        {"webhook": {"events": ["crawl.page"]}},
        {"webhook": {"headers": {"x-FIRECRAWL-signature": "a"}}},
    ],
)
def test_start_rejects_invalid_body(invalid_fields, start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    body = (
        {"url": "example.com"}
        | invalid_fields
        | {"webhook": {"url": recording_server.url} | invalid_fields.get("webhook", {})}
    )
    response = api.post("/v2/crawl", json=body)
    assert response.status_code == 400
    assert response.json()["code"] == "BAD_REQUEST"
    assert firecrawl.jobs == {}


def test_start_enforces_credits_and_idempotency_key(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(plan_credits=7))
    body = {"url": "example.com", "limit": 20}
    job = firecrawl.jobs[api.post("/v2/crawl", json=body, headers={"x-idempotency-key": "k"}).json()["id"]]
    job.wait()
    assert len(job.pages) == 7
    assert job.request_body == body
    assert api.get("/v2/team/credit-usage").json()["data"]["remainingCredits"] == 0
    assert api.post("/v2/crawl", json=body, headers={"x-idempotency-key": "k"}).status_code == 409
    assert api.post("/v2/crawl", json=body).status_code == 402


def test_append_restarts_completed_batch(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator(concurrency=1))
    body = {"urls": ["example.com/a", "no url"], "webhook": recording_server.url}
    response = api.post("/v2/batch/scrape", json=body).json()
    job = firecrawl.jobs[response["id"]]
    job.wait()
    api.post("/v2/batch/scrape", json=body | {"appendToId": job.id})
    job.wait()
    assert response["invalidURLs"] == ["no url"]
    assert (
        recording_server.event_types
        == ["batch_scrape.started", "batch_scrape.page", "batch_scrape.completed"] * 2
    )
    assert len(fetch_status(api, job)["data"]) == 2


def test_activity_paginates_last_24_hours_newest_first(start_simulator):
    firecrawl, api = start_simulator(FirecrawlSimulator(site=SimulatedSite(1)))
    jobs = [firecrawl.start_job(age_seconds=hours * 3600) for hours in (1, 2, 3, 25)]
    firecrawl.start_job(kind="batch_scrape")
    query = {"endpoint": "crawl", "limit": 2}
    first_response = api.get("/v2/team/activity", params=query).json()
    second_response = api.get("/v2/team/activity", params=query | {"cursor": first_response["cursor"]}).json()
    assert [row["id"] for row in first_response["data"] + second_response["data"]] == [
        job.id for job in jobs[:3]
    ]
    assert first_response["has_more"] is True
    assert second_response["has_more"] is False
