import ssl
import threading

import pytest
import trustme

from crawlmon.crawler.fetcher import RetryPolicy
from crawlmon.model import JobStatus
from crawlmon.net.http_client import get_ssl_context
from tests.support.crawler import PUBLIC_ADDRESS
from tests.support.web_site import (
    SiteResponse,
    WebSite,
    build_page,
    build_redirect,
    build_sequence,
    build_text,
)


def get_mean_interval(requests):
    return (requests[-1].received_at - requests[0].received_at) / (len(requests) - 1)


def test_robots_group_for_crawlmon_overrides_wildcard(crawler, site):
    rules = b"\xef\xbb\xbfUser-agent: crawlmon\nDisallow: /a\n# \xff\nUser-agent: *\nDisallow: /b"
    site.routes = {"/robots.txt": build_text(rules), "/": build_page("/a", "/b")}
    assert crawler.run_crawl(f"{site.url}/").codes == {"/a": "ROBOTS_BLOCKED"}
    assert all(request.headers["User-Agent"].startswith("crawlmon/") for request in site.requests)


@pytest.mark.parametrize("status", [429, 503])
def test_unavailable_robots_prevents_crawling(crawler, site, status):
    site.routes = {"/robots.txt": SiteResponse(status=status), "/": build_page()}
    result = crawler.run_crawl(f"{site.url}/")
    assert result.codes == {"/": "ROBOTS_UNAVAILABLE"}
    assert result.state.status is JobStatus.FAILED
    assert set(site.requested_paths) == {"/robots.txt"}


def test_default_rate_is_five_requests_per_second_off_loopback(crawler, site):
    crawler.resolver.answers = {"site.test": [PUBLIC_ADDRESS]}
    site.routes = {"/": build_page("/a", "/b", "/c", "/d")}
    crawler.run_crawl(f"http://site.test:{site.server_port}/", sitemap=False)
    assert get_mean_interval(site.requests) > 0.17


def test_crawl_delay_overrides_higher_rate(crawler, site):
    site.routes = {"/robots.txt": build_text("User-agent: *\nCrawl-delay: 0.3"), "/": build_page("/a", "/b")}
    crawler.run_crawl(f"{site.url}/", sitemap=False, requests_per_second=1000)
    assert get_mean_interval(site.requests) > 0.25


def test_retry_after_delays_the_retry(crawler, site):
    site.routes = {"/": build_sequence(SiteResponse(status=429, headers={"Retry-After": 1}), build_page())}
    result = crawler.run_crawl(f"{site.url}/", sitemap=False)
    assert result.pages["/"]["metadata"]["statusCode"] == 200
    assert get_mean_interval(site.requests[1:]) >= 1


def test_long_retry_after_fails_urls_without_further_requests(crawler, site):
    site.routes = {"/": build_page(*(f"/{index}" for index in range(30)))}
    site.routes |= {
        f"/{index}": SiteResponse(status=429, headers={"Retry-After": 86400}) for index in range(30)
    }
    result = crawler.run_crawl(f"{site.url}/", sitemap=False)
    assert list(result.codes.values()) == ["RATE_LIMITED"] * 30
    assert len(site.requests) <= 10


def test_server_error_is_retried_then_stored(crawler, site):
    site.routes = {
        "/": build_page("/flaky", "/broken"),
        "/flaky": build_sequence(SiteResponse(status=502), build_page()),
        "/broken": SiteResponse('<a href="/unreached">Home</a>', status=500),
    }
    result = crawler.run_crawl(f"{site.url}/")
    statuses = {url: page["metadata"]["statusCode"] for url, page in result.pages.items()}
    assert statuses == {"/": 200, "/flaky": 200, "/broken": 500}
    assert site.requested_paths.count("/broken") == 3


@pytest.mark.parametrize("is_recovered", [True, False])
def test_outage_is_awaited_until_its_timeout(crawler, is_recovered):
    """The outage outlasts `max_attempts`, as when the network is not up yet after a suspend."""
    crawler.retry_policy = RetryPolicy(
        initial_delay_seconds=0.01, max_delay_seconds=0.02, outage_timeout_seconds=30 if is_recovered else 0.2
    )
    failing_site = WebSite()
    restarted_sites = []

    def restart_site():
        restarted_sites.append(WebSite(port=failing_site.server_port))

    def stop_listening(handler):
        failing_site.__exit__()
        build_page("/a", "/b", Connection="close")(handler)
        if is_recovered:
            threading.Timer(0.4, restart_site).start()

    failing_site.routes = {"/": stop_listening}
    result = crawler.run_crawl(f"{failing_site.url}/", sitemap=False)
    for restarted_site in restarted_sites:
        restarted_site.__exit__()
    assert result.codes == ({} if is_recovered else dict.fromkeys(["/a", "/b"], "CONNECTION_FAILED"))


def test_headers_go_only_to_start_origin(crawler, site, other_site):
    site.routes = {"/a": build_redirect(f"{other_site.url}/target"), "/b": build_page()}
    urls = (f"{site.url}/a", f"{site.url}/b", f"{other_site.url}/listed")
    runner = crawler.create_runner(*urls, headers={"X-Token": "secret-value"}, request={"is_batch": True})
    crawler.run_job(runner)
    assert {request.headers["X-Token"] for request in site.requests} == {"secret-value"}
    assert {"/target", "/listed"} <= set(other_site.requested_paths)
    assert {request.headers["X-Token"] for request in other_site.requests} == {None}
    assert not any(b"secret-value" in path.read_bytes() for path in runner.directory.path.iterdir())


@pytest.mark.parametrize("is_trusted", [True, False])
def test_certificate_is_verified(crawler, monkeypatch, is_trusted):
    authority = trustme.CA()
    server_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(server_context)
    if is_trusted:
        client_context = get_ssl_context.__wrapped__()
        authority.configure_trust(client_context)
        monkeypatch.setattr("crawlmon.crawler.transport.get_ssl_context", lambda: client_context)
    with WebSite(ssl_context=server_context) as site:
        site.routes = {"/": build_page()}
        result = crawler.run_crawl(f"{site.url}/")
    assert result.codes == ({} if is_trusted else {"/": "TLS_ERROR"})


def test_missing_ssl_cert_file_is_tls_error(crawler, site, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    get_ssl_context.cache_clear()
    assert crawler.run_crawl(f"{site.url}/".replace("http:", "https:")).codes == {"/": "TLS_ERROR"}


def test_start_redirect_to_other_origin_warns_about_unsent_headers(crawler, site, other_site):
    site.routes = {"/": build_redirect(other_site.url)}
    result = crawler.run_crawl(f"{site.url}/", headers={"X-Token": "secret-value"})
    assert other_site.url in result.state.warnings["headers"]
    assert {request.headers["X-Token"] for request in other_site.requests} == {None}
