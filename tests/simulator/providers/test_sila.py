import pytest

from crawlmon.simulator import SilaSimulator, SimulatedSite


@pytest.mark.parametrize("pages_key", ["pages", "data"])
def test_events_count_batches_and_cursor_paginates_them(pages_key, start_simulator, recording_server):
    sila, api = start_simulator(SilaSimulator(pages_key=pages_key))
    job = sila.start_job(SimulatedSite(120, page_bytes=100), recording_server.webhook, concurrency=1)
    job.wait()
    assert [
        (event["type"], event["data"]["pagesStored"], event["data"]["cursor"])
        for event in recording_server.events
    ] == [
        ("crawl.started", 0, 0),
        ("crawl.discovered", 0, 0),
        ("crawl.page_batch", 50, 1),
        ("crawl.page_batch", 100, 2),
        ("crawl.page_batch", 120, 3),
        ("crawl.completed", 120, 3),
    ]
    responses = [api.get(sila.api_url.format(crawl_id=job.id, cursor=cursor)).json() for cursor in range(4)]
    assert [response["nextCursor"] for response in responses] == [1, 2, 3, 3]
    assert [page["markdown"] for response in responses for page in response[pages_key]] == [
        page.markdown for page in job.pages
    ]


@pytest.mark.parametrize(
    ("control_method", "expected_event"), [("cancel", "crawl.canceled"), ("inject_failure", "crawl.failed")]
)
def test_early_termination_stores_crawled_pages(
    control_method, expected_event, start_simulator, recording_server
):
    sila, _ = start_simulator(SilaSimulator())
    getattr(
        sila.start_job(SimulatedSite(20), recording_server.webhook, pause_after=7, concurrency=1),
        control_method,
    )()
    assert recording_server.event_types[-1] == expected_event
    assert recording_server.events[-1]["data"]["pagesStored"] == 7
