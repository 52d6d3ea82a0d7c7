"""The official client validates each response strictly against Cloudflare's schema."""

import pytest

from crawlmon.simulator import CloudflareSimulator, SimulatedSite
from tests.support.cloudflare_client import create_crawl_client, list_records

START_URL = "https://docs.example.com"


@pytest.fixture
def simulator():
    with CloudflareSimulator(site=SimulatedSite(260, page_bytes=50, failed_ratio=0.02)) as simulator:
        yield simulator


def test_official_client_reads_all_records_by_cursor(simulator):
    client = create_crawl_client(simulator)
    excluded_url = simulator.site[0].url
    job_id = client.create(
        account_id=simulator.account_id,
        url=START_URL,
        limit=500,
        formats=["markdown"],
        options={"exclude_patterns": [excluded_url]},
    )
    job = simulator.jobs[job_id]
    job.wait()
    records = list_records(simulator, job_id)
    assert [(record.url, record.markdown) for record in records if record.status == "completed"] == [
        (page.url, page.markdown) for page in job.pages
    ]
    assert [record.url for record in records if record.status == "skipped"] == [excluded_url]
    result = client.get(job_id, account_id=simulator.account_id, status="errored")
    assert (result.status, result.total, result.skipped) == ("completed", 259, 1)
    assert [record.url for record in result.records] == [page.url for page in job.failures]


def test_crawl_defaults_to_ten_pages_of_html(simulator):
    job_id = create_crawl_client(simulator).create(account_id=simulator.account_id, url=START_URL)
    simulator.jobs[job_id].wait()
    records = list_records(simulator, job_id)
    assert len(records) == 10
    assert all(record.html and not record.markdown for record in records if record.status == "completed")


def test_official_client_cancels_queued_urls(simulator):
    job = simulator.start_job(SimulatedSite(5), pause_after=2)
    assert create_crawl_client(simulator).delete(job.id, account_id=simulator.account_id).job_id == job.id
    assert [record.status for record in list_records(simulator, job.id)] == 2 * ["completed"] + 3 * [
        "cancelled"
    ]
