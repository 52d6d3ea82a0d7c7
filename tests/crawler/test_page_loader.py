"""Redirects by <meta> and with cookies, and URLs that spell one page."""

from tests.support.crawler import PRIVATE_ADDRESS, PUBLIC_ADDRESS
from tests.support.web_site import SiteResponse, build_page, build_redirect


def build_meta_redirect(url, text="Redirecting..."):
    return SiteResponse(f'<meta http-equiv="refresh" content="0; url={url}"><p>{text}</p>')


def test_meta_redirect_is_followed_like_http_redirect(crawler, site):
    site.routes = {
        "/old/": build_meta_redirect("/new/"),
        "/new/": build_page("moved", "loop", "article", "page", text="Home"),
        "/new/moved": build_meta_redirect("page"),
        "/new/loop": build_meta_redirect("loop-back"),
        "/new/loop-back": build_meta_redirect("loop"),
        "/new/article": build_meta_redirect("page", text="Long text. " * 100),
        "/new/page": build_page(),
    }
    result = crawler.run_crawl(f"{site.url}/old/")
    assert set(result.pages) == {"/old/", "/new/article", "/new/page"}
    assert result.pages["/old/"]["metadata"]["redirects"] == [{"url": f"{site.url}/old/", "statusCode": 200}]
    assert result.codes == {"/new/moved": "DUPLICATE_REDIRECT", "/new/loop": "REDIRECT_LOOP"}


def test_meta_redirect_does_not_reach_private_address(crawler, site, private_site):
    crawler.resolver.answers = {"site.test": [PUBLIC_ADDRESS]}
    site.routes = {"/": build_meta_redirect(f"http://{PRIVATE_ADDRESS}:{site.server_port}/")}
    result = crawler.run_crawl(f"http://site.test:{site.server_port}/", requests_per_second=1000)
    assert result.codes == {"/": "PRIVATE_ADDRESS"}
    assert not private_site.requests


def test_redirect_cookie_is_sent_only_to_its_origin(crawler, site, other_site):
    def require_cookie(handler):
        redirect = SiteResponse(
            status=302, headers={"Location": other_site.url, "Set-Cookie": "id=1; Path=/"}
        )
        (build_page() if handler.headers["Cookie"] == "id=1" else redirect)(handler)

    site.routes = {"/": require_cookie}
    other_site.routes = {"/": build_redirect(site.url)}
    result = crawler.run_crawl(f"{site.url}/")
    assert not result.codes
    assert set(result.pages) == {"/"}
    assert {request.headers["Cookie"] for request in other_site.requests} == {None}


def test_url_spellings_are_stored_once_if_content_is_equal(crawler, site):
    home_page = build_page("#top", "index.html", "a/", "a/index.html", "copy")
    site.routes = dict.fromkeys(["/", "/index.html", "/copy"], home_page) | {
        "/a/": build_page(text="Listing"),
        "/a/index.html": build_page(text="Article"),
    }
    result = crawler.run_crawl(f"{site.url}/")
    assert set(result.pages) == {"/", "/a/", "/a/index.html", "/copy"}
    assert result.codes == {"/index.html": "DUPLICATE_URL"}


def test_start_page_without_links_in_scope_produces_warning(crawler, site):
    site.routes = {"/docs/intro": build_page("/docs/setup")}
    assert "under /docs/intro/" in crawler.run_crawl(f"{site.url}/docs/intro").state.warnings["scope"]
