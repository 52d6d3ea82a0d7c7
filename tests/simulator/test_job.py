from unittest.mock import Mock

import pytest

from crawlmon.simulator import FirecrawlSimulator, SimulatedPage, SimulatedSite


def test_paused_job_advances_only_on_request(recording_server):
    with FirecrawlSimulator() as firecrawl:
        job = firecrawl.start_job(SimulatedSite(30), recording_server.webhook, pause_after=10)
        assert len(job.pages) == 10
        assert len(recording_server.requests) == 11
        with pytest.raises(TimeoutError):
            job.wait(timeout_seconds=0.01)
        job.advance_pages(20)
        assert job.status == "running"
        assert len(job.pages) == 30
        assert len(recording_server.requests) == 31
        job.resume_processing()
        job.wait()
        assert job.status == "completed"
        assert len(recording_server.requests) == 32


def test_throttled_job_ignores_rate_when_stepped():
    with FirecrawlSimulator() as firecrawl:
        job = firecrawl.start_job(SimulatedSite(30), pages_per_second=0.001)
        job.advance_pages(2)
        assert len(job.pages) == 2
        job.run_to_completion()
        assert len(job.pages) == 30


def test_throttled_job_completes_without_stepping():
    with FirecrawlSimulator() as firecrawl:
        job = firecrawl.start_job(SimulatedSite(10), pages_per_second=500)
        job.wait()
    assert len(job.pages) == 10


def test_prerendered_job_generates_markdown_once(start_simulator):
    generate_markdown = Mock(return_value="text")
    firecrawl, api = start_simulator(FirecrawlSimulator())
    job = firecrawl.start_job(
        SimulatedSite([SimulatedPage("https://example.com", "", generate_markdown)]), prerender=True
    )
    job.wait()
    assert [api.get(f"/v2/crawl/{job.id}").json()["data"][0]["markdown"] for _ in range(2)] == ["text"] * 2
    assert generate_markdown.call_count == 1


def test_job_control_raises_after_simulator_exit():
    with FirecrawlSimulator() as firecrawl:
        job = firecrawl.start_job(pause_after=1)
    with pytest.raises(RuntimeError, match="not running"):
        job.run_to_completion()


def test_task_exception_propagates_to_caller():
    failing_site = SimulatedSite([SimulatedPage("https://example.com", "", lambda: 1 / 0)])
    with pytest.RaisesGroup(ZeroDivisionError), FirecrawlSimulator() as firecrawl:
        firecrawl.start_job(failing_site, prerender=True).wait()
