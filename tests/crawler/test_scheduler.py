import gzip
import json
import threading
from pathlib import Path
from unittest.mock import ANY

import pytest

from crawlmon.crawler.options import CrawlerOptions
from crawlmon.crawler.outcomes import FailureCode, SkipCode
from crawlmon.model import FailureKind, JobStatus
from tests.support.crawler import PUBLIC_ADDRESS
from tests.support.wait import wait_until
from tests.support.web_site import SiteResponse, build_page, build_redirect, build_sitemap, build_text


def test_crawl_accounts_for_every_discovered_url(crawler, site, other_site):
    links = [
        "a#part",
        "a?utm_source=x",
        "missing",
        "secret",
        "logo.png",
        "data",
        "../blog",
        f"{other_site.url}/",
    ]
    site.routes = {
        "/robots.txt": build_text("User-agent: *\nDisallow: /docs/secret"),
        "/docs/": build_page(*links, "mailto:a@example.test"),
        "/docs/a": build_page("./"),
        "/docs/data": SiteResponse("{}", content_type="application/json"),
    }
    result = crawler.run_crawl(f"{site.url}/docs/")
    assert {url: page["metadata"]["statusCode"] for url, page in result.pages.items()} == {
        "/docs/": 200,
        "/docs/a": 200,
        "/docs/missing": 404,
    }
    assert result.codes == {
        "/docs/secret": "ROBOTS_BLOCKED",
        "/docs/logo.png": "UNSUPPORTED_TYPE",
        "/docs/data": "UNSUPPORTED_TYPE",
        "/blog": "OUT_OF_SCOPE",
        f"{other_site.url}/": "OUT_OF_SCOPE",
    }
    assert result.state.status is JobStatus.COMPLETED
    assert result.state.pending_count == 0
    assert not result.state.warnings
    assert not other_site.requests
    assert len(site.requested_paths) == len(set(site.requested_paths))


def test_document_has_firecrawl_keys_and_audit_data(crawler, site):
    html = """<html lang="de"><title>Titel</title><meta name="description" content="Kurz">
        <main><h1 id="top">Hallo</h1><a href="/new#top">Zum <b>Anfang</b></a></main>"""
    site.routes = {
        "/": build_redirect("/old", 302),
        "/old": build_redirect("/new"),
        "/new": SiteResponse(html, headers={"ETag": '"1"', "Last-Modified": "Mon, 04 Jan 2027 00:00:00 GMT"}),
        "/sitemap.xml": build_sitemap(f"{site.url}/new"),
    }
    result = crawler.run_crawl(f"{site.url}/", entire_site=True, request={"formats": ("markdown", "rawHtml")})
    assert result.pages == {
        "/": {
            "markdown": f"# Hallo\n\n[Zum **Anfang**]({site.url}/new#top)",
            "rawHtml": html,
            "links": [f"{site.url}/new"],
            "linkDetails": [[f"{site.url}/new", "Zum Anfang", "top"]],
            "anchors": ["top"],
            "metadata": {
                "sourceURL": f"{site.url}/",
                "url": f"{site.url}/new",
                "statusCode": 200,
                "contentType": "text/html",
                "title": "Titel",
                "description": "Kurz",
                "language": "de",
                "redirects": [
                    {"url": f"{site.url}/", "statusCode": 302},
                    {"url": f"{site.url}/old", "statusCode": 301},
                ],
                "inSitemap": True,
                "etag": '"1"',
                "lastModified": "Mon, 04 Jan 2027 00:00:00 GMT",
                "bodyHash": ANY,
            },
        }
    }


@pytest.mark.parametrize(
    ("new_response", "expected_markdown"),
    [
        (SiteResponse("<p>Text</p>", headers={"ETag": '"2"'}), "Stored"),
        (SiteResponse("<p>Edit</p>", headers={"ETag": '"2"'}), "Edit"),
        (SiteResponse("<p>Text</p>", status=404, headers={"ETag": '"2"'}), "Text"),
    ],
)
def test_previous_document_is_reused_only_for_identical_response(
    crawler, site, new_response, expected_markdown
):
    site.routes = {"/": SiteResponse("<p>Text</p>")}
    previous_document = crawler.run_crawl(f"{site.url}/").pages["/"] | {"markdown": "Stored"}
    site.routes = {"/": new_response}
    runner = crawler.create_runner(f"{site.url}/")
    runner.find_previous_document = lambda _: json.dumps(previous_document).encode()
    document = crawler.run_job(runner).pages["/"]
    assert (document["markdown"], document["metadata"]["etag"]) == (expected_markdown, '"2"')


@pytest.mark.parametrize(("page_limit", "skipped_count"), [(1, 20), (5, 16), (21, 0)])
def test_page_limit_is_exact_and_reported(crawler, site, page_limit, skipped_count):
    site.default_route = build_page(*(f"/{index}" for index in range(20)))
    result = crawler.run_crawl(f"{site.url}/", sitemap=False, request={"page_limit": page_limit})
    assert len(result.pages) == page_limit
    assert list(result.codes.values()) == ["PAGE_LIMIT"] * skipped_count
    assert result.state.is_limit_reached is bool(skipped_count)
    assert len(site.requests) == page_limit + 1


def test_depth_is_the_shortest_path_when_a_page_is_slow(crawler, site):
    def respond_late(handler):
        wait_until(lambda: "/b" in site.requested_paths)
        site.closing.wait(0.1)
        build_page("/c")(handler)

    site.routes = {
        "/": build_page("/slow", "/a"),
        "/slow": respond_late,
        "/a": build_page("/b"),
        "/b": build_page("/c"),
        "/c": build_page("/d"),
        "/d": build_page("/e"),
    }
    result = crawler.run_crawl(f"{site.url}/", max_depth=3)
    assert "/d" in result.pages
    assert result.codes == {"/e": "DEPTH_LIMIT"}
    assert not result.state.is_limit_reached


def test_path_patterns_filter_links(crawler, site):
    site.default_route = build_page("/api/a", "/api/old/b", "/api/a?print=1", "/blog")
    request = {"include_paths": ("^/api/",), "exclude_paths": ("/old/", "print=")}
    result = crawler.run_crawl(f"{site.url}/", request=request)
    assert set(result.pages) == {"/", "/api/a"}
    assert result.codes == dict.fromkeys(["/api/old/b", "/api/a?print=1", "/blog"], "EXCLUDED")


@pytest.mark.parametrize("subdomains", [False, True])
def test_scope_includes_subdomains_on_request(crawler, site, subdomains):
    hosts = ["site.test", "www.site.test", "docs.site.test", "othersite.test"]
    crawler.resolver.answers = {host: [PUBLIC_ADDRESS] for host in hosts}
    urls = [f"http://{host}:{site.server_port}/" for host in hosts]
    site.routes = {"/": build_page(*urls)}
    result = crawler.run_crawl(urls[0], subdomains=subdomains, requests_per_second=1000)
    assert result.codes == {urls[1]: "DUPLICATE_URL"} | dict.fromkeys(
        urls[3:] if subdomains else urls[2:], "OUT_OF_SCOPE"
    )


def test_scope_follows_start_url_redirect(crawler, site, other_site):
    site.routes = {"/docs": build_redirect(f"{other_site.url}/manual/")}
    other_site.default_route = build_page("/manual/a", "/shop")
    result = crawler.run_crawl(f"{site.url}/docs")
    assert set(result.pages) == {"/docs", f"{other_site.url}/manual/a"}
    assert result.codes == {f"{other_site.url}/shop": "OUT_OF_SCOPE"}


def test_scope_is_not_narrowed_by_start_url_redirect(crawler, site):
    site.routes = {"/docs": build_redirect("/docs/intro")}
    site.default_route = build_page("/docs/setup", "/docs-old")
    result = crawler.run_crawl(f"{site.url}/docs")
    assert set(result.pages) == {"/docs", "/docs/setup"}


def test_redirect_target_is_checked_and_stored_once(crawler, site, other_site):
    site.routes = {
        "/robots.txt": build_text("User-agent: *\nDisallow: /secret"),
        "/": build_page("/alias", "/page", "/to-secret", "/to-other"),
        "/alias": build_redirect("/page"),
        "/page": build_page(),
        "/to-secret": build_redirect("/secret"),
        "/to-other": build_redirect(other_site.url),
    }
    result = crawler.run_crawl(f"{site.url}/")
    assert set(result.pages) == {"/", "/page"}
    assert result.codes == {
        "/alias": "DUPLICATE_REDIRECT",
        "/to-secret": "ROBOTS_BLOCKED",
        "/to-other": "OUT_OF_SCOPE",
    }
    assert "/secret" not in site.requested_paths
    assert not other_site.requests


def test_sitemaps_are_read_through_indexes_and_gzip(crawler, site):
    compressed = gzip.compress(build_sitemap(f"{site.url}/orphan?a=1&b=2").body.encode())
    nested_urls = [f"{site.url}/{name}" for name in ("1.xml.gz", "2.txt", "index.xml")]
    site.routes = {
        "/robots.txt": build_text(f"Sitemap: {site.url}/index.xml"),
        "/index.xml": build_sitemap(*nested_urls, is_index=True),
        "/1.xml.gz": SiteResponse(compressed, content_type="application/gzip"),
        "/2.txt": build_text(f"{site.url}/\n"),
    }
    site.default_route = build_page("/unlisted")
    result = crawler.run_crawl(f"{site.url}/")
    assert {url: page["metadata"]["inSitemap"] for url, page in result.pages.items()} == {
        "/": True,
        "/unlisted": False,
        "/orphan?a=1&b=2": True,
    }


def test_batch_fetches_only_its_urls(crawler, site, other_site):
    site.routes = {"/a": build_page("/linked"), "/b": build_redirect("/a")}
    other_site.default_route = build_page()
    result = crawler.run_crawl(
        f"{site.url}/a", f"{site.url}/b", f"{other_site.url}/", request={"is_batch": True}
    )
    assert set(result.pages) == {"/a", "/b", f"{other_site.url}/"}
    assert set(site.requested_paths) == {"/robots.txt", "/a", "/b"}


def test_cancel_accounts_for_unfetched_urls(crawler, site):
    runner = crawler.create_runner(f"{site.url}/")

    def cancel_and_hang(_):
        runner.directory.cancel_marker_path.touch()
        site.closing.wait()

    site.routes = {"/": build_page(*(f"/{index}" for index in range(20)))}
    site.routes |= {f"/{index}": cancel_and_hang for index in range(20)}
    result = crawler.run_job(runner)
    assert result.state.status is JobStatus.CANCELLED
    assert set(result.pages) == {"/"}
    assert [failure.kind for failure in result.failures.values()] == [FailureKind.CANCELLED] * 20


def test_stopped_job_resumes_without_refetching_pages(crawler, site):
    runner = crawler.create_runner(f"{site.url}/")
    is_resumed = threading.Event()

    def stop_job(handler):
        runner.should_stop = not is_resumed.is_set()
        is_resumed.wait()
        build_page("/b", "/")(handler)

    site.routes = {"/": build_page("/a"), "/a": stop_job, "/b": build_page()}
    assert crawler.run_job(runner).state.status is JobStatus.RUNNING
    is_resumed.set()
    runner.should_stop = False
    assert set(crawler.run_job(runner).pages) == {"/", "/a", "/b"}
    assert site.requested_paths.count("/") == 1


def test_crawl_fails_with_cause_when_start_url_fails(crawler):
    result = crawler.run_crawl("http://unknown.test/", requests_per_second=1000)
    assert result.state.status is JobStatus.FAILED
    assert "the host name does not resolve" in result.state.error


def test_script_shells_suggest_rendering(crawler, site):
    site.routes = {
        "/": SiteResponse('<div id="app"></div><noscript><p>Enable it</noscript><script></script>')
    }
    assert "Set the option render" in crawler.run_crawl(f"{site.url}/").state.warnings["render"]


def test_docs_list_every_option_and_code():
    page = (Path(__file__).parents[2] / "docs/crawler.md").read_text(encoding="utf-8")
    names = [*CrawlerOptions.__struct_fields__, *SkipCode, *FailureCode]
    assert [name for name in names if f"`{name}`" not in page] == []


@pytest.mark.parametrize("formats", [("markdown",), ("markdown", "html", "rawHtml")])
def test_unmodified_page_has_same_document(crawler, site, formats):
    site.routes = {"/": build_page("/#top", ETag='"1"')}
    previous_pages = crawler.run_crawl(f"{site.url}/", request={"formats": formats}).pages
    runner = crawler.create_runner(f"{site.url}/", request={"formats": formats})
    runner.find_previous_document = lambda _: json.dumps(previous_pages["/"]).encode()
    assert (json.dumps(crawler.run_job(runner).pages), site.not_modified_count) == (
        json.dumps(previous_pages),
        1,
    )


def test_redirect_to_skipped_spelling_keeps_its_chain(crawler, site):
    # Only /a/ resolves "moved" to /a/moved, so the redirect is fetched after /a/ was skipped.
    page = build_page("/a/", "moved")
    site.routes = {"/": build_page("/a"), "/a": page, "/a/": page, "/a/moved": build_redirect("/a/")}
    result = crawler.run_crawl(f"{site.url}/")
    assert result.codes == {"/a/": "DUPLICATE_URL", "/a/moved": "DUPLICATE_REDIRECT"}
    assert result.failures["/a/moved"].message == f"Redirects to {site.url}/a/"
