import asyncio
import os

import pytest

from crawlmon import Client
from crawlmon.model import CrawlRequest, RemoteJob
from crawlmon.model.audit import FindingQuery, Issue
from crawlmon.model.link_check import LinkCheckReport
from crawlmon.services.context import create_context
from crawlmon.services.link_check import check_links
from crawlmon.workers.runner import run_in_subprocess
from crawlmon.workers.tasks import AuditReportTask, LinkCheckTask
from tests.support.crawls import SOURCE, add_reconciled_crawl, build_document
from tests.support.web_site import SiteResponse, WebSite, build_page


@pytest.fixture
def site():
    with WebSite() as server:
        yield server


def add_crawl(store, site, *link_urls, header_names=(), is_started_by_user=True):
    markdown = "Simulated text. " + " ".join(f"[Link]({url})" for url in link_urls)
    crawl = add_reconciled_crawl(store, "job", [build_document(f"{site.url}/", markdown)])
    if is_started_by_user:
        with store.write() as transaction:
            transaction.attach_job(
                SOURCE, RemoteJob("job"), CrawlRequest(urls=(f"{site.url}/",), header_names=header_names)
            )
    return crawl


def test_link_check_updates_audit_and_repeats_earlier_checks(store, index, site):
    crawl = add_crawl(store, site, "/a")
    assert check_links(create_context(store), index, crawl.id) == LinkCheckReport(0, 1, 0)
    assert index.audits.count_findings(crawl.id, FindingQuery(Issue.BROKEN_LINK)) == 1
    site.routes["/a"] = build_page()
    assert check_links(create_context(store), index, crawl.id) == LinkCheckReport(1, 0, 0)
    assert index.audits.count_findings(crawl.id, FindingQuery(Issue.BROKEN_LINK)) == 0


def test_link_check_can_skip_external_links(store, index, site):
    with WebSite() as other_site:
        crawl = add_crawl(store, site, "/a", f"{other_site.url}/a")
        check_links(create_context(store), index, crawl.id)
        other_site.requests.clear()
        report = check_links(create_context(store), index, crawl.id, include_external=False)
    assert (report, other_site.requests) == (LinkCheckReport(0, 1, 0), [])


def test_link_check_denies_private_addresses_to_crawl_started_elsewhere(store, index, site):
    crawl = add_crawl(store, site, "/a", is_started_by_user=False)
    assert check_links(create_context(store), index, crawl.id) == LinkCheckReport(0, 0, 1)
    assert site.connection_count == 0


def test_cancelled_link_check_keeps_results(store, index, site):
    def cancel_after_first_result(completed_count, total_count):
        assert total_count == 2
        if completed_count:
            raise InterruptedError

    site.routes["/slow"] = lambda _: site.closing.wait()
    crawl = add_crawl(store, site, "/gone", "/slow")
    with pytest.raises(InterruptedError):
        check_links(create_context(store), index, crawl.id, on_progress=cancel_after_first_result)
    assert [check.url for check in store.link_checks.list_by_crawl(crawl.id)] == [f"{site.url}/gone"]


def test_workers_check_links_with_headers_and_write_report(store, site, tmp_path, monkeypatch):
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "session=1")
    site.default_route = lambda handler: SiteResponse(status=410 if handler.headers["Cookie"] else 401)(
        handler
    )
    crawl = add_crawl(store, site, "/a", header_names=("Cookie",))
    path = tmp_path / "audit.csv"
    report = asyncio.run(run_in_subprocess(store.data_directory, LinkCheckTask(crawl.id, True, {})))
    asyncio.run(run_in_subprocess(store.data_directory, AuditReportTask(crawl.id, os.fsencode(path))))
    assert report == LinkCheckReport(0, 1, 0)
    assert "410 Gone" in path.read_text(encoding="utf-8")


def test_client_checks_links_and_lists_findings(store, site):
    add_crawl(store, site, "/gone")
    client = Client(store.data_directory.path)
    assert "broken_link" not in client.audit_crawl("job").finding_counts
    audit = client.check_links("job")
    assert (audit.finding_counts["broken_link"], audit.is_complete) == (1, True)
    (finding,) = client.iter_findings("job", issue="broken_link")
    assert (finding.url, finding.referrers[0].text) == (f"{site.url}/gone", "Link")
