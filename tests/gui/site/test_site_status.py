import pytest

from crawlmon.gui.site.presenter import get_idle_status
from crawlmon.model import CrawlRequest
from crawlmon.model.site import RunStatus, RunTrigger, Site, SiteRun, SiteSettings
from tests.support.crawls import NOW


@pytest.mark.parametrize(
    ("run_status", "site_fields", "expected_label"),
    [
        (RunStatus.ACCEPTED, {"next_run_at": NOW - 10}, "Current"),
        (RunStatus.ACCEPTED, {"next_run_at": NOW - 3600}, "Overdue"),
        (RunStatus.ACCEPTED, {"is_paused": True}, "Paused"),
        (RunStatus.QUARANTINED, {"is_paused": True}, "Quarantined"),
        (RunStatus.FAILED, {}, "Failed"),
        (RunStatus.SKIPPED, {}, "Skipped"),
        (RunStatus.DISCARDED, {}, "Outdated"),
        (None, {}, "No runs"),
    ],
)
def test_idle_status_reflects_last_run_and_schedule(run_status, site_fields, expected_label):
    settings = SiteSettings(name="Docs", source="main", request=CrawlRequest(urls=()), schedule="0 3 * * *")
    site = Site(id=1, settings=settings, created_at=NOW, snapshot_crawl_id=1, **site_fields)
    run = run_status and SiteRun(site_id=1, trigger=RunTrigger.MANUAL, status=run_status, started_at=NOW)
    assert get_idle_status(site, run, NOW).label == expected_label
