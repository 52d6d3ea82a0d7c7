import asyncio
import time

import pytest

from crawlmon.crawler.throttle import SlotFile
from tests.support.web_site import build_page


def test_concurrent_crawls_share_host_rate(crawler, site):
    site.default_route = build_page("/a", "/b", "/c")
    runners = [crawler.create_runner(f"{site.url}/", requests_per_second=20, sitemap=False) for _ in range(2)]

    async def run_jobs():
        await asyncio.gather(*(runner.run_job() for runner in runners))

    started_at = time.monotonic()
    asyncio.run(run_jobs())
    assert len(site.requests) == 10
    assert site.requests[-1].received_at - started_at >= 9 / 20


def test_slot_file_ignores_corrupt_data_and_stale_reservation(tmp_path, monkeypatch):
    path = tmp_path / "slots.json"
    path.write_text("{")
    monkeypatch.setattr(time, "time", lambda: 10_000.0)
    delays = [SlotFile(path).reserve_slot(host, 0.2) for host in ("a.test", "b.test", "a.test")]
    assert delays == pytest.approx([0, 0, 0.2])
    monkeypatch.setattr(time, "time", lambda: 5000.0)
    assert SlotFile(path).reserve_slot("a.test", 0.2) == 0
