"""Every connection goes to a loopback server of the test. See PUBLIC_ADDRESS and PRIVATE_ADDRESS."""

import asyncio
import socket
import threading
from itertools import pairwise

import pytest

from crawlmon.crawler.link_checker import CheckedCrawl, LinkChecker
from crawlmon.crawler.options import CrawlerOptions, JobSpec
from crawlmon.crawler.throttle import SlotFile
from crawlmon.model import CrawlRequest
from crawlmon.model.audit import LinkStatus
from crawlmon.net.address_guard import Network
from crawlmon.utils.urls import get_origin
from tests.support.crawler import PRIVATE_ADDRESS, PUBLIC_ADDRESS
from tests.support.web_site import SiteResponse, build_page, build_redirect, build_text

OK, BROKEN, UNVERIFIED = LinkStatus.OK, LinkStatus.BROKEN, LinkStatus.UNVERIFIED
HEADERS = {"Authorization": "Bearer secret"}


@pytest.fixture
def public_url(crawler, site):
    crawler.resolver.answers = {"site.test": [PUBLIC_ADDRESS], "intranet.test": [PRIVATE_ADDRESS]}
    return f"http://site.test:{site.server_port}"


@pytest.fixture
def check_links(crawler, site, tmp_path):
    def run_checker(*urls, start_url=site.url, page_url=None, headers=None, exclude_paths=(), **options):
        request = CrawlRequest(urls=(start_url,) if start_url else (), exclude_paths=exclude_paths)
        spec = JobSpec(request, CrawlerOptions(**{"requests_per_second": 1000} | options))
        crawl = CheckedCrawl(spec, (get_origin(page_url or start_url),), headers or {})
        network = Network(crawler.resolver, PUBLIC_ADDRESS.__eq__, lambda _: crawler.proxy_url)
        checks = []
        checker = LinkChecker(
            crawl, SlotFile(tmp_path / "slots.json"), checks.append, network, crawler.retry_policy
        )
        asyncio.run(checker.check_links(urls))
        assert sorted(check.url for check in checks) == sorted(urls)
        return sorted(checks, key=lambda check: urls.index(check.url))

    return run_checker


def list_statuses(checks):
    return [check.status for check in checks]


@pytest.mark.parametrize(
    ("status_code", "expected_status"),
    [
        *((200, OK), (204, OK), (404, BROKEN), (410, BROKEN), (500, BROKEN)),
        *((status_code, UNVERIFIED) for status_code in (401, 403, 429, 503, 999)),
    ],
)
def test_checker_classifies_status_code(check_links, other_site, status_code, expected_status):
    other_site.routes["/a"] = SiteResponse(status=status_code)
    [check] = check_links(f"{other_site.url}/a")
    assert (check.status, check.status_code) == (expected_status, status_code)


def test_checker_confirms_only_failed_head_with_get(check_links, site):
    def reject_head(handler):
        SiteResponse(status=404 if handler.command == "HEAD" else 200)(handler)

    def disconnect_on_head(handler):
        handler.close_connection = True
        if handler.command == "GET":
            build_page()(handler)

    site.routes = {"/ok": build_page(), "/reject": reject_head, "/disconnect": disconnect_on_head}
    assert list_statuses(check_links(*(site.url + path for path in site.routes))) == [OK, OK, OK]
    get_paths = {request.path for request in site.requests if request.method == "GET"}
    assert get_paths == {"/robots.txt", "/reject", "/disconnect"}


def test_checker_reads_no_body(check_links, site):
    def withhold_body(handler):
        handler.send_response(405 if handler.command == "HEAD" else 200)
        handler.send_header("Content-Length", 1 << 40)
        handler.end_headers()

    site.routes["/large.iso"] = withhold_body
    assert list_statuses(check_links(f"{site.url}/large.iso", timeout_seconds=5)) == [OK]


def test_checker_records_redirects(check_links, site, other_site):
    site.routes = {"/a": build_redirect("/b"), "/b": build_redirect(f"{other_site.url}/gone", 307)}
    site.routes["/loop"] = build_redirect("/loop")
    chain, loop = check_links(f"{site.url}/a", f"{site.url}/loop")
    assert (chain.status, chain.final_url) == (BROKEN, f"{other_site.url}/gone")
    assert chain.redirect_urls == (f"{site.url}/b", f"{other_site.url}/gone")
    assert loop.status is BROKEN


@pytest.mark.parametrize("rule", ["Disallow: /", "Crawl-delay: 3600"])
def test_checker_obeys_robots(check_links, other_site, rule):
    other_site.routes["/robots.txt"] = build_text(f"User-agent: *\n{rule}")
    [check] = check_links(f"{other_site.url}/gone")
    assert check.status is UNVERIFIED
    assert "robots.txt" in check.message
    assert other_site.requested_paths == ["/robots.txt"]


def test_checker_skips_excluded_path(check_links, site):
    site.routes["/a"] = build_redirect("/logout")
    urls = (f"{site.url}/logout", f"{site.url}/a")
    checks = check_links(*urls, start_url=f"{site.url}/docs/", exclude_paths=("^/logout",))
    assert list_statuses(checks) == [UNVERIFIED, UNVERIFIED]
    assert "/logout" not in site.requested_paths


@pytest.mark.parametrize("failure", ["timeout", "rate limit"])
def test_checker_abandons_failing_host(check_links, other_site, failure):
    other_site.default_route = (
        SiteResponse(status=429) if failure == "rate limit" else lambda _: other_site.closing.wait()
    )
    other_site.routes["/robots.txt"] = build_text("")
    checks = check_links(*(f"{other_site.url}/{index}" for index in range(50)), timeout_seconds=0.1)
    assert set(list_statuses(checks)) == {UNVERIFIED}
    assert len(set(other_site.requested_paths)) <= 5


def test_checker_requests_hosts_concurrently(check_links, site, other_site):
    barrier = threading.Barrier(2, timeout=10)

    def wait_for_other_host(handler):
        barrier.wait()
        build_page()(handler)

    site.routes["/a"] = other_site.routes["/a"] = wait_for_other_host
    assert list_statuses(check_links(f"{site.url}/a", f"{other_site.url}/a")) == [OK, OK]


def test_checker_limits_external_rate_despite_raised_crawl_rate(check_links, other_site, public_url):
    other_site.default_route = build_page()
    urls = [f"http://site.test:{other_site.server_port}/{index}" for index in range(3)]
    check_links(*urls, start_url=public_url)
    intervals = [second.received_at - first.received_at for first, second in pairwise(other_site.requests)]
    assert sum(intervals) > 0.4  # Three intervals of 0.2 s, less the latency of the first request.


def test_checker_sends_headers_only_within_scope(check_links, site, other_site):
    site.routes = {"/docs/out": build_redirect(f"{other_site.url}/a"), "/docs/a": build_page()}
    other_site.routes = {"/back": build_redirect(f"{site.url}/docs/delete")}
    urls = (f"{site.url}/docs/a", f"{site.url}/docs/out", f"{site.url}/account", f"{other_site.url}/back")
    checks = check_links(*urls, start_url=f"{site.url}/docs/", headers=HEADERS)
    assert list_statuses(checks) == [OK, BROKEN, UNVERIFIED, UNVERIFIED]
    authorized_paths = {request.path for request in site.requests if request.headers["Authorization"]}
    assert authorized_paths == {"/robots.txt", "/docs/a", "/docs/out"}
    assert not any(request.headers["Authorization"] for request in other_site.requests)


def test_checker_blocks_private_address_for_public_site(check_links, site, private_site, public_url):
    site.routes["/a"] = build_redirect(f"{private_site.url}/admin")
    urls = (f"{private_site.url}/admin", f"http://intranet.test:{site.server_port}/", f"{public_url}/a")
    checks = check_links(*urls, start_url=public_url)
    assert {(check.status, check.message) for check in checks} == {
        (UNVERIFIED, "Not requested, because the link leads to a private address.")
    }
    assert private_site.connection_count == 0


def test_checker_blocks_private_address_if_start_url_redirected_to_public_site(
    check_links, private_site, public_url
):
    check_links(f"{private_site.url}/admin", start_url=private_site.url, page_url=public_url)
    assert private_site.connection_count == 0


def test_checker_blocks_private_address_for_imported_crawl(check_links, private_site):
    checks = check_links(f"{private_site.url}/admin", start_url=None, page_url=private_site.url)
    assert list_statuses(checks) == [UNVERIFIED]
    assert private_site.connection_count == 0


def test_checker_reports_unknown_host_as_broken_when_online(check_links, site, public_url):
    site.routes["/a"] = build_redirect("http://expired.test/")
    urls = ("http://expired.test/", f"{public_url}/a", "http://wiki.internal/")
    checks = check_links(*urls, start_url=public_url)
    assert list_statuses(checks) == [BROKEN, BROKEN, UNVERIFIED]
    assert checks[1].message == "The host expired.test does not exist."


def test_checker_reports_nothing_broken_when_offline(check_links, site):
    site.routes["/a"] = build_page()
    internal, *external = check_links(f"{site.url}/a", "http://one.test/", "http://two.test/")
    assert list_statuses([internal, *external]) == [OK, UNVERIFIED, UNVERIFIED]
    assert "offline" in external[0].message


def test_checker_reports_nothing_broken_after_going_offline(crawler, check_links, site, public_url):
    def disconnect_network(handler):
        crawler.resolver.answers.clear()
        build_page()(handler)

    site.routes["/a"] = disconnect_network
    checks = check_links(f"{public_url}/a", "http://other.test/", start_url=public_url)
    assert list_statuses(checks) == [OK, UNVERIFIED]


def test_checker_reports_temporary_dns_failure_as_unverified(crawler, check_links, public_url, monkeypatch):
    resolve_host = crawler.resolver.resolve

    async def fail_temporarily(host, *arguments, **keywords):
        if host == "flaky.test":
            raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
        return await resolve_host(host, *arguments, **keywords)

    monkeypatch.setattr(crawler.resolver, "resolve", fail_temporarily)
    assert list_statuses(check_links("http://flaky.test/", start_url=public_url)) == [UNVERIFIED]


def test_checker_reports_invalid_url_as_unverified(check_links):
    assert list_statuses(check_links("http://[::1", "http://site.test:0/")) == [UNVERIFIED, UNVERIFIED]
