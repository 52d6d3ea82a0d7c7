"""The extract, agent and monitor jobs of the Firecrawl simulator."""

import pytest

from crawlmon.simulator import (
    FirecrawlSimulator,
    SimulatedSite,
)
from tests.support.simulators import create_finished_job


@pytest.mark.parametrize(
    ("error", "expected_event", "expected_data"),
    [(None, "extract.completed", {"price": 3}), ("Timed out", "extract.failed", [])],
)
def test_extract_returns_result_or_error(
    error, expected_event, expected_data, start_simulator, recording_server
):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    job = firecrawl.start_job(
        SimulatedSite(1),
        recording_server.webhook,
        kind="extract",
        pause_after=0,
        result={"price": 3},
        failure_message=error,
    )
    assert api.get(f"/v2/extract/{job.id}").json()["status"] == "processing"
    job.run_to_completion()
    response = api.get(f"/v2/extract/{job.id}").json()
    assert recording_server.event_types == ["extract.started", expected_event]
    assert response["success"] is (error is None)
    assert response["data"] == expected_data
    assert response.get("error") == error


@pytest.mark.parametrize(
    ("control_method", "event_name"),
    [("run_to_completion", "completed"), ("inject_failure", "failed"), ("cancel", "cancelled")],
)
def test_agent_sends_action_and_terminal_events_without_webhook_ids(
    control_method, event_name, start_simulator, recording_server
):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    job = firecrawl.start_job(
        SimulatedSite(2), recording_server.webhook, kind="agent", pause_after=2, concurrency=1
    )
    getattr(job, control_method)()
    assert recording_server.event_types == [
        "agent.started",
        "agent.action",
        "agent.action",
        f"agent.{event_name}",
    ]
    assert not any("webhookId" in event for event in recording_server.events)
    assert recording_server.events[-1]["success"] == (control_method == "run_to_completion")
    assert ("error" in recording_server.events[-1]) == (control_method == "inject_failure")
    assert api.get(f"/v2/agent/{job.id}").json()["status"] == event_name.replace("cancelled", "failed")
    assert api.delete(f"/v2/agent/{job.id}").status_code == 409


def test_agent_events_have_webhook_ids_when_enabled(start_simulator, recording_server):
    firecrawl, _ = start_simulator(FirecrawlSimulator(agent_webhook_ids=True))
    create_finished_job(firecrawl, SimulatedSite(1), recording_server.webhook, kind="agent")
    assert len({event["webhookId"] for event in recording_server.events}) == 3


def test_monitor_check_compares_with_previous_check(start_simulator, recording_server):
    firecrawl, api = start_simulator(FirecrawlSimulator())
    previous_check = create_finished_job(firecrawl, SimulatedSite(40), kind="monitor")
    check = create_finished_job(
        firecrawl,
        SimulatedSite(40, version=1),
        recording_server.webhook,
        kind="monitor",
        previous=previous_check,
    )
    expected_summary = {"totalPages": 42, "same": 35, "changed": 4, "new": 2, "removed": 1, "error": 0}
    assert recording_server.event_types == ["monitor.page"] * 41 + ["monitor.check.completed"]
    assert recording_server.events[-1]["data"][0]["summary"] == expected_summary
    assert sum(bool(event["data"][0].get("diff")) for event in recording_server.events) == 4
    first_response = api.get(f"/v2/monitor/{previous_check.monitor_id}/checks/{check.id}").json()
    second_response = api.get(first_response["next"]).json()
    assert first_response["data"]["pages"] + second_response["data"]["pages"] == check.results
    assert "next" not in second_response
