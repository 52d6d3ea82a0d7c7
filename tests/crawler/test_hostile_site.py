"""Each hostile response costs one URL, and the rest of the site is still crawled."""

import gzip
import random
import tracemalloc
from compression import zstd
from functools import partial

import pytest

from crawlmon.model import JobStatus
from tests.support.web_site import SiteResponse, build_page, build_redirect, build_text

HTML_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


def send_forever(head, chunk, interval_seconds, handler):
    handler.wfile.write(head)
    while not handler.server.closing.wait(interval_seconds):
        handler.wfile.write(chunk)


def send_and_close(data, handler):
    handler.wfile.write(data)
    handler.close_connection = True


def redirect_forever(handler):
    build_redirect(f"{handler.path}x")(handler)


def run_hostile_crawl(crawler, site, route, **options):
    site.routes = {"/": build_page("/hostile", "/good"), "/good": build_page(), "/robots.txt": build_text("")}
    site.default_route = route
    result = crawler.run_crawl(f"{site.url}/", sitemap=False, max_page_megabytes=1, **options)
    assert "/good" in result.pages
    assert result.state.status is JobStatus.COMPLETED
    return result


HOSTILE_ROUTES = {
    "redirect_loop": (build_redirect("/hostile-loop"), "REDIRECT_LOOP"),
    "endless_redirects": (redirect_forever, "REDIRECT_LOOP"),
    "redirect_to_other_scheme": (build_redirect("javascript:void(0)"), "INVALID_RESPONSE"),
    "redirect_to_malformed_url": (build_redirect("http://[bad"), "INVALID_RESPONSE"),
    "redirect_without_location": (SiteResponse(status=302), "INVALID_RESPONSE"),
    "unrequested_304": (SiteResponse(status=304), "INVALID_RESPONSE"),
    "endless_body": (partial(send_forever, HTML_HEAD + b"\r\n", b"x" * 65536, 0), "TOO_LARGE"),
    "endless_video": (
        partial(send_forever, b"HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\n\r\n", b"x", 0.05),
        "UNSUPPORTED_TYPE",
    ),
    "endless_headers": (partial(send_forever, HTML_HEAD, b"X-Padding: x\r\n" * 100, 0), "INVALID_RESPONSE"),
    "huge_content_length": (SiteResponse(headers={"Content-Length": 10**12}), "TOO_LARGE"),
    "truncated_body": (
        partial(send_and_close, HTML_HEAD + b"Content-Length: 99\r\n\r\n<p>"),
        "INVALID_RESPONSE",
    ),
    "not_http": (partial(send_and_close, b"\x00\xff not HTTP\r\n\r\n"), "INVALID_RESPONSE"),
    "no_response": (partial(send_and_close, b""), "INVALID_RESPONSE"),
    "corrupt_gzip": (SiteResponse("not gzip", headers={"Content-Encoding": "gzip"}), "INVALID_RESPONSE"),
    "truncated_gzip": (
        SiteResponse(
            gzip.compress(random.Random(0).randbytes(9999))[:5000], headers={"Content-Encoding": "gzip"}
        ),
        "INVALID_RESPONSE",
    ),
    "corrupt_pdf": (SiteResponse("%PDF-1.7 garbage", content_type="application/pdf"), "CONVERSION_FAILED"),
}


@pytest.mark.parametrize(("route", "expected_code"), HOSTILE_ROUTES.values(), ids=HOSTILE_ROUTES)
def test_hostile_response_is_reported(crawler, site, route, expected_code):
    assert run_hostile_crawl(crawler, site, route).codes == {"/hostile": expected_code}


@pytest.mark.parametrize("head", [HTML_HEAD + b"X-Slow: ", HTML_HEAD + b"\r\n"], ids=["headers", "body"])
def test_slow_bytes_time_out(crawler, site, head):
    result = run_hostile_crawl(crawler, site, partial(send_forever, head, b"x", 0.02), timeout_seconds=0.3)
    assert result.codes == {"/hostile": "TIMEOUT"}


@pytest.mark.parametrize(
    ("encoding", "compress", "expected_code"),
    [("gzip", gzip.compress, "TOO_LARGE"), ("zstd", zstd.compress, "INVALID_RESPONSE")],
)
def test_compression_bomb_is_not_expanded(crawler, site, encoding, compress, expected_code):
    bomb = SiteResponse(compress(bytes(10_000_000)) * 50, headers={"Content-Encoding": encoding})
    tracemalloc.start()
    try:
        result = run_hostile_crawl(crawler, site, bomb)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.codes == {"/hostile": expected_code}
    assert peak_bytes < 20_000_000


TOLERATED_ROUTES = {
    "deep_nesting": SiteResponse("<div><blockquote><b>" * 20_000 + "Survivor"),
    "nested_tables": SiteResponse("<table><tr><td>" * 20_000 + "Survivor"),
    "unclosed_tags": SiteResponse("<table><tr><p><a href='http://[bad'>Survivor<td></b></html><a href=\"x"),
    "random_bytes": SiteResponse(
        b"<p>Survivor</p>" + random.Random(0).randbytes(100_000).replace(b"\0", b"")
    ),
    "unknown_charset": SiteResponse(b"<p>Survivor \xe9", content_type="text/html; charset=\xff-none"),
    "non_ascii_headers": SiteResponse("Survivor", headers={"ETag": '"\xff"', "Content-Language": "\xff"}),
    "missing_content_type": SiteResponse("<!doctype html>Survivor", content_type=""),
    "malformed_base": SiteResponse(
        '<base href="http://[bad"><meta http-equiv=refresh content="0;//[">Survivor'
    ),
}


@pytest.mark.parametrize("route", TOLERATED_ROUTES.values(), ids=TOLERATED_ROUTES)
def test_malformed_page_is_stored(crawler, site, route):
    assert "Survivor" in run_hostile_crawl(crawler, site, route).pages["/hostile"]["markdown"]


HOSTILE_SITEMAPS = {
    "gzip_bomb": lambda: gzip.compress(b" " * 60_000_000, 1),
    "entity_expansion": lambda: '<!DOCTYPE a [<!ENTITY a "aaa"><!ENTITY b "&a;&a;">]><urlset>&b;</urlset>',
    "truncated": lambda: "<urlset><url><loc>",
}


@pytest.mark.parametrize("build_body", HOSTILE_SITEMAPS.values(), ids=HOSTILE_SITEMAPS)
def test_hostile_sitemap_causes_warning(crawler, site, build_body):
    site.routes = {"/robots.txt": build_text("Sitemap: /map"), "/map": SiteResponse(build_body())}
    site.default_route = build_page()
    result = crawler.run_crawl(f"{site.url}/")
    assert "/map was not read" in result.state.warnings["sitemap"]
    assert "inSitemap" not in result.pages["/"]["metadata"]


@pytest.mark.parametrize(
    "build_link",
    [
        lambda count: f"/calendar/{2027 + count}/01/",
        lambda count: f"/calendar?month={count}",
        lambda _: "loop/",
        lambda count: f"/{'x' * 400 * count}",
    ],
    ids=["calendar_path", "query", "relative_link_loop", "growing_url"],
)
def test_url_trap_ends_before_page_limit(crawler, site, build_link):
    site.default_route = lambda handler: build_page(build_link(len(site.requests)))(handler)
    result = crawler.run_crawl(f"{site.url}/", sitemap=False, max_url_variants=5)
    assert list(result.codes.values()) == ["URL_TRAP"]
    assert len(result.pages) <= 6


def test_page_that_crashed_converter_twice_is_failed(crawler, site):
    site.routes = {"/": build_page("/poison", "/good"), "/good": build_page()}
    runner = crawler.create_runner(f"{site.url}/")
    for should_stop in (True, False):
        runner.directory.conversion_marker_path.write_text(f"{site.url}/poison\n")
        runner.should_stop = should_stop
        result = crawler.run_job(runner)
    assert result.codes == {"/poison": "CONVERSION_FAILED"}
    assert set(result.pages) == {"/", "/good"}
