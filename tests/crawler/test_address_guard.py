"""Every connection goes to a loopback server of the test. See PUBLIC_ADDRESS and PRIVATE_ADDRESS."""

import pytest

from crawlmon.net.address_guard import is_public_address
from tests.support.crawler import PRIVATE_ADDRESS, PUBLIC_ADDRESS
from tests.support.web_site import build_page, build_redirect, build_sitemap, build_text


@pytest.fixture
def public_url(crawler, site):
    crawler.resolver.answers = {
        "site.test": [PUBLIC_ADDRESS],
        "intranet.site.test": [PRIVATE_ADDRESS],
        "localhost": [PRIVATE_ADDRESS],
    }
    return f"http://site.test:{site.server_port}/"


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0"),
        *("224.0.0.1", "::1", "::", "fe80::1", "fc00::1", "fec0::1", "ff0e::1", "not-an-address"),
        *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::"),
    ],
)
def test_classifier_rejects_non_public_address(address):
    assert not is_public_address(address)


@pytest.mark.parametrize("address", ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"])
def test_classifier_accepts_public_address(address):
    assert is_public_address(address)


@pytest.mark.parametrize("host", [PRIVATE_ADDRESS, "localhost", "intranet.site.test"])
@pytest.mark.parametrize("path", ["/", "/robots.txt"])
def test_guard_blocks_redirect(crawler, site, private_site, public_url, host, path):
    site.routes = {path: build_redirect(f"http://{host}:{site.server_port}/admin")}
    assert crawler.run_crawl(public_url, requests_per_second=1000).codes == {"/": "PRIVATE_ADDRESS"}
    assert private_site.connection_count == 0


def test_guard_blocks_linked_subdomain(crawler, site, private_site, public_url):
    private_url = f"http://intranet.site.test:{site.server_port}/"
    site.routes = {"/": build_page(private_url)}
    result = crawler.run_crawl(public_url, subdomains=True, requests_per_second=1000)
    assert result.codes == {private_url: "PRIVATE_ADDRESS"}
    assert private_site.connection_count == 0


def test_guard_blocks_sitemap(crawler, site, private_site, public_url):
    site.routes = {
        "/robots.txt": build_text(f"Sitemap: {private_site.url}/a.xml\nSitemap: {public_url}index.xml"),
        "/index.xml": build_sitemap(f"{private_site.url}/b.xml", is_index=True),
    }
    assert (
        "private address" in crawler.run_crawl(public_url, requests_per_second=1000).state.warnings["sitemap"]
    )
    assert private_site.connection_count == 0


def test_guard_blocks_dns_rebinding(crawler, site, private_site, public_url, monkeypatch):
    def rebind_host(handler):
        crawler.resolver.answers["site.test"] = [PRIVATE_ADDRESS]
        build_page("/next", Connection="close")(handler)

    monkeypatch.setattr("aiohttp.connector._DNSCacheTable.expired", lambda *_: True)
    site.routes = {"/": rebind_host}
    result = crawler.run_crawl(public_url, sitemap=False, requests_per_second=1000)
    assert result.codes == {"/next": "PRIVATE_ADDRESS"}
    assert private_site.connection_count == 0


def test_guard_blocks_private_address_in_mixed_answer(crawler, site, private_site, public_url):
    crawler.resolver.answers["site.test"] = [PRIVATE_ADDRESS, PUBLIC_ADDRESS]
    crawler.run_crawl(public_url, requests_per_second=1000)
    assert private_site.connection_count == 0


def test_guard_blocks_redirect_to_private_host_of_same_batch(crawler, site, private_site, public_url):
    site.routes = {"/": build_redirect(f"{private_site.url}/admin")}
    urls = (public_url, f"{private_site.url}/listed")
    result = crawler.run_crawl(*urls, requests_per_second=1000, request={"is_batch": True})
    assert result.codes == {"/": "PRIVATE_ADDRESS"}
    assert private_site.requested_paths == ["/robots.txt", "/listed"]


def test_guard_requires_option_for_public_name_with_private_address(crawler, private_site, public_url):
    url = f"http://intranet.site.test:{private_site.server_port}/"
    assert "allow_private_addresses" in crawler.run_crawl(url, requests_per_second=1000).state.error
    assert private_site.connection_count == 0
    assert set(crawler.run_crawl(url, allow_private_addresses=True, requests_per_second=1000).pages) == {"/"}


def test_guard_applies_behind_proxy(crawler, other_site, public_url):
    crawler.proxy_url = other_site.url
    other_site.routes = {public_url: build_redirect("http://intranet.site.test/")}
    assert crawler.run_crawl(public_url, requests_per_second=1000).codes == {"/": "PRIVATE_ADDRESS"}
    assert public_url in other_site.requested_paths
    assert not any("intranet" in path for path in other_site.requested_paths)
