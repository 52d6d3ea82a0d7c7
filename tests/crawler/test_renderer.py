import pytest

from crawlmon.crawler.chromium import CHROMIUM_PATH_VARIABLE, find_chromium
from crawlmon.model import CrawlmonError, JobStatus
from tests.support.crawler import PUBLIC_ADDRESS
from tests.support.web_site import SiteResponse, build_redirect


@pytest.fixture
def chromium():
    try:
        find_chromium()
    except CrawlmonError as error:
        pytest.skip(str(error))


@pytest.mark.usefixtures("chromium")
def test_renderer_runs_scripts_and_follows_generated_links(crawler, site):
    script = """fetch("/api", {method: "POST", body: location.pathname}).then(response => response.text())
        .then(text => document.body.innerHTML = `<h1>${text}</h1><a href="/second">Next</a>`)"""
    shell = SiteResponse('<body><script src="/app.js"></script>')
    site.routes = {
        "/": shell,
        "/second": shell,
        "/app.js": SiteResponse(script, content_type="text/javascript"),
        "/api": lambda handler: SiteResponse(b"Rendered " + handler.body)(handler),
    }
    result = crawler.run_crawl(f"{site.url}/", render=True, headers={"X-Token": "secret"})
    assert result.pages["/second"]["markdown"].startswith("# Rendered /second")
    assert site.requested_paths.count("/app.js") == 1
    assert {request.headers["X-Token"] for request in site.requests} == {"secret"}


@pytest.mark.usefixtures("chromium")
def test_renderer_cannot_reach_private_address(crawler, site, private_site):
    crawler.resolver.answers = {"site.test": [PUBLIC_ADDRESS]}
    url = private_site.url
    html = f"""<link rel=preconnect href="{url}"><link rel=prefetch href="{url}/prefetch">
        <script src="{url}/script"></script><img src="{url}/image"><iframe src="{url}/frame"></iframe><script>
        fetch("{url}/fetch"); fetch("/redirect"); navigator.sendBeacon("{url}/beacon");
        new WebSocket("{url.replace("http", "ws")}"); window.open("{url}/popup");
        new Worker(URL.createObjectURL(new Blob(['fetch("{url}/worker")'])));
        document.write("Script ran"); setTimeout(() => location = "{url}/navigation", 100)</script>"""
    site.routes = {"/": SiteResponse(html), "/redirect": build_redirect(f"{url}/redirect")}
    result = crawler.run_crawl(f"http://site.test:{site.server_port}/", render=True, requests_per_second=1000)
    assert "Script ran" in result.pages["/"]["markdown"]
    assert result.codes[f"{url}/navigation"] == "OUT_OF_SCOPE"
    assert private_site.connection_count == 0


def test_missing_chromium_fails_job(crawler, site, monkeypatch, tmp_path):
    monkeypatch.setenv(CHROMIUM_PATH_VARIABLE, str(tmp_path / "missing"))
    state = crawler.run_crawl(f"{site.url}/", render=True).state
    assert state.status is JobStatus.FAILED
    assert "The option render requires" in state.error or CHROMIUM_PATH_VARIABLE in state.error
