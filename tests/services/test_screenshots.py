"""Each server is on loopback. The injected network classifies PUBLIC_ADDRESS as public."""

import gzip
import ssl
import time
from functools import partial

import pytest
import trustme
from msgspec.structs import replace

from crawlmon.net.address_guard import Network
from crawlmon.net.http_client import get_ssl_context
from crawlmon.services.screenshot_download import MAX_SCREENSHOT_BYTES
from crawlmon.services.screenshots import save_screenshots, save_screenshots_in_background
from crawlmon.store.pages import build_page_id
from crawlmon.store.purge import purge_batch
from tests.support.crawler import PRIVATE_ADDRESS, PUBLIC_ADDRESS, FakeResolver
from tests.support.crawls import SOURCE, add_pages
from tests.support.screenshots import PNG_DATA_URI, PNG_IMAGE, build_screenshot_document
from tests.support.wait import wait_until
from tests.support.web_site import SiteResponse, WebSite, build_redirect, build_sequence

IMAGE_RESPONSE = SiteResponse(PNG_IMAGE, content_type="image/png")


@pytest.fixture
def server_context(monkeypatch):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("cdn.test", "intranet.test", PRIVATE_ADDRESS).configure_cert(context)
    client_context = get_ssl_context.__wrapped__()
    authority.configure_trust(client_context)
    monkeypatch.setattr("crawlmon.crawler.transport.get_ssl_context", lambda: client_context)
    return context


@pytest.fixture
def public_server(server_context):
    with WebSite(PUBLIC_ADDRESS, ssl_context=server_context) as server:
        server.url = f"https://cdn.test:{server.server_port}"
        server.default_route = IMAGE_RESPONSE
        yield server


@pytest.fixture
def private_server(server_context):
    with WebSite(PRIVATE_ADDRESS, ssl_context=server_context) as server:
        server.default_route = IMAGE_RESPONSE
        yield server


@pytest.fixture
def source_server(store):
    with WebSite() as server:
        server.default_route = IMAGE_RESPONSE
        store.sources.add(replace(SOURCE, api_url=f"{server.url}/v2"))
        yield server


def create_network(public_address=PUBLIC_ADDRESS, proxy_url=None):
    resolver = FakeResolver()
    resolver.answers = {"cdn.test": [PUBLIC_ADDRESS], "intranet.test": [PRIVATE_ADDRESS]}
    return Network(resolver, public_address.__eq__, lambda _: proxy_url)


def save_screenshot(store, url, network=None):
    """Store a page with the link `url`, run one pass, and return the screenshot's row."""
    crawl = add_pages(store, "job", [build_screenshot_document(url)])
    save_screenshots(store, network=network or create_network())
    (row,) = store.screenshots.list_by_page(build_page_id(crawl.id, crawl.page_count - 1))
    return row


def test_public_https_link_is_saved_once_without_credentials(store, public_server):
    public_server.routes["/a?sig=a%2Fb"] = SiteResponse(
        status=302, headers={"Location": "/b", "Set-Cookie": "a=b"}
    )
    row = save_screenshot(store, f"{public_server.url}/a?sig=a%2Fb")
    save_screenshots(store, network=create_network())
    assert (row.extension, store.screenshots.read_image(row)) == (".png", PNG_IMAGE)
    assert public_server.requested_paths == ["/a?sig=a%2Fb", "/b"]
    header_names = {name for request in public_server.requests for name in request.headers}
    assert header_names == {"Host", "Accept", "Accept-Encoding", "User-Agent"}


def test_private_http_link_is_saved_only_on_source_origin(store, source_server):
    network = create_network(public_address="")
    assert save_screenshot(store, f"{source_server.url}/a.png", network).extension == ".png"
    with WebSite() as other_port_server:
        row = save_screenshot(store, f"{other_port_server.url}/a.png", network)
    assert "neither https nor" in row.error_message
    assert other_port_server.connection_count == 0


@pytest.mark.parametrize("host", ["intranet.test", PRIVATE_ADDRESS])
@pytest.mark.parametrize("redirect_source", [None, "public_server", "source_server"])
def test_private_address_is_never_connected_to(store, private_server, request, host, redirect_source):
    url = f"https://{host}:{private_server.server_port}/a.png"
    if redirect_source:
        server = request.getfixturevalue(redirect_source)
        server.default_route = build_redirect(url)
        url = f"{server.url}/a.png"
    row = save_screenshot(store, url)
    assert "has a private address" in row.error_message
    assert row.retry_at is None
    assert private_server.connection_count == 0


def test_public_host_cannot_redirect_to_source_origin(store, public_server, source_server):
    public_server.default_route = build_redirect(f"{source_server.url}/a.png")
    assert not save_screenshot(store, f"{public_server.url}/a.png").extension
    assert source_server.connection_count == 0


@pytest.mark.parametrize("host", ["intranet.test", "unresolved.test"])
def test_proxy_is_not_used_for_host_without_public_address(store, host):
    with WebSite() as proxy:
        row = save_screenshot(store, f"https://{host}/a.png", create_network(proxy_url=proxy.url))
    assert host in row.error_message
    assert proxy.connection_count == 0


@pytest.mark.parametrize(
    ("url", "expected_message"),
    [
        ("https://user:secret@cdn.test:{port}/a.png", "username or password"),
        ("https://cdn.test:{port}/a.png?***", "masked"),
        ("http://cdn.test:{port}/a.png", "neither https nor"),
        ("file:///a.png", "neither https nor"),
        ("https://[/a.png", "not a valid URL"),
        ("data:image/png;base64,a", "not a valid URL"),
    ],
)
def test_invalid_link_fails_without_request(store, public_server, url, expected_message):
    row = save_screenshot(store, url.format(port=public_server.server_port))
    assert expected_message in row.error_message
    assert public_server.connection_count == 0


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (SiteResponse(status=403), "HTTP 403"),
        (SiteResponse("<svg onload='run()'/>", content_type="image/png"), "not a PNG"),
        (build_redirect("/a.png"), "redirects more than"),
        (SiteResponse(headers={"Content-Length": MAX_SCREENSHOT_BYTES + 1}), "larger than"),
        (
            SiteResponse(
                gzip.compress(PNG_IMAGE + bytes(MAX_SCREENSHOT_BYTES), 1),
                headers={"Content-Encoding": "gzip"},
            ),
            "larger than",
        ),
    ],
)
def test_unusable_response_fails_permanently(store, source_server, response, expected_message):
    source_server.default_route = response
    row = save_screenshot(store, f"{source_server.url}/a.png?sig=SECRET")
    assert expected_message in row.error_message
    assert "SECRET" not in row.error_message
    assert (row.retry_at, store.screenshots.read_image(row)) == (None, None)


def test_server_error_is_retried_after_backoff(store, source_server):
    source_server.default_route = build_sequence(SiteResponse(status=503), IMAGE_RESPONSE)
    row = save_screenshot(store, f"{source_server.url}/a.png")
    assert row.retry_at > time.time()
    save_screenshots(store, ignore_backoff=False, network=create_network())
    assert len(source_server.requests) == 1
    save_screenshots(store, network=create_network())
    assert store.screenshots.read_image(row) == PNG_IMAGE
    assert store.screenshots.count_unsaved_by_error(1) == {}


def test_unreachable_origin_defers_remaining_links(store):
    crawl = add_pages(store, "job", [build_screenshot_document("https://unresolved.test/a.png")] * 50)
    save_screenshots(store, network=create_network())
    counts = store.screenshots.count_unsaved_by_error(crawl.id)
    assert counts["https://unresolved.test is unreachable."] > 30
    assert len(store.screenshots.list_due(None, time.time() + 60)) == 50


def test_background_thread_saves_screenshots_of_new_pages(store, source_server):
    with save_screenshots_in_background(store.data_directory, poll_interval_seconds=0.01):
        for page_index in range(2):
            crawl = add_pages(store, "job", [build_screenshot_document(f"{source_server.url}/a.png")])
            list_rows = partial(store.screenshots.list_by_page, build_page_id(crawl.id, page_index))
            wait_until(lambda list_rows=list_rows: [row.extension for row in list_rows()] == [".png"])
    assert len(source_server.requests) == 2


def test_background_thread_scans_no_page_while_paused(store):
    crawl = add_pages(store, "job", [build_screenshot_document(PNG_DATA_URI)])
    pause_checks = []

    def should_pause():
        pause_checks.append(True)
        return True

    with save_screenshots_in_background(
        store.data_directory, poll_interval_seconds=0.01, should_pause=should_pause
    ):
        wait_until(lambda: len(pause_checks) > 2)
    assert store.screenshots.list_unscanned_crawls(None) == [(crawl.id, 0)]


def test_purge_deletes_only_screenshots_of_deleted_crawl(store):
    deleted_crawl, retained_crawl = (
        add_pages(store, job_id, [build_screenshot_document(PNG_DATA_URI)]) for job_id in ("a", "b")
    )
    save_screenshots(store, network=create_network())
    with store.write() as transaction:
        transaction.delete_crawl(deleted_crawl)
    while purge_batch(store.db):
        pass
    store.screenshots.record_scan(deleted_crawl.id, 1, [(build_page_id(deleted_crawl.id, 0), 0)])
    for table in ("screenshots", "screenshot_scans"):
        assert store.db.execute(f"SELECT crawl_id FROM {table}").fetchall() == [(retained_crawl.id,)]


def test_damaged_image_is_not_returned(store):
    row = save_screenshot(store, PNG_DATA_URI)
    assert store.screenshots.read_image(row) == PNG_IMAGE
    store.db.execute("UPDATE screenshots SET data = ?", (PNG_IMAGE[:-1] + b"x",))
    assert store.screenshots.read_image(row) is None
