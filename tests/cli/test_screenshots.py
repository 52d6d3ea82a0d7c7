import json

import pytest

from crawlmon.model import Source
from tests.support.crawls import add_pages, add_reconciled_crawl
from tests.support.screenshots import PNG_DATA_URI, PNG_IMAGE, build_screenshot_document
from tests.support.wait import wait_until
from tests.support.web_site import SiteResponse, WebSite, build_sequence


@pytest.fixture
def server(store, monkeypatch):
    """A mock of a self-hosted Firecrawl server, which also hosts the screenshots."""
    monkeypatch.setenv("CRAWLMON_MAIN_API_KEY", "fc-key")
    with WebSite() as site:
        site.routes["/a.png?sig=1"] = SiteResponse(PNG_IMAGE, content_type="image/png")
        site.document = build_screenshot_document(f"{site.url}/a.png?sig=1")
        store.sources.add(Source("main", "firecrawl", site.url))
        yield site


def export_images(app, job_id, output_directory):
    app.run_command(f"export {job_id} --format screenshots --output {output_directory} --force")
    return [path.read_bytes() for path in output_directory.rglob("*.png")]


def serve_job(app, server, documents):
    count = len(documents)
    listing = {"success": True, "status": "completed", "completed": count, "total": count, "data": documents}
    server.default_route = SiteResponse(json.dumps(listing), content_type="application/json")
    server.routes["/v2/crawl/job/errors"] = SiteResponse('{"errors": [], "robotsBlocked": []}')
    return add_pages(app.store, "job", [])


def test_sync_saves_screenshots_of_polled_pages_without_engine(app, server, tmp_path):
    serve_job(app, server, [server.document, build_screenshot_document(f"{server.url}/expired.png", "/b")])
    server.routes["/expired.png"] = SiteResponse(status=403)
    result = app.run_command("sync job")
    assert result.exit_code == 0, result.output
    assert "Could not save 1 screenshot. The host answered HTTP 403." in result.stderr
    assert export_images(app, "job", tmp_path / "images") == [PNG_IMAGE]
    sends_api_key = {
        ".png" in request.path: "Authorization" in request.headers for request in server.requests
    }
    assert sends_api_key == {False: True, True: False}


def test_sync_retries_screenshots_of_reconciled_crawl(app, server, tmp_path):
    serve_job(app, server, [server.document])
    image_path = "/a.png?sig=1"
    server.routes[image_path] = build_sequence(SiteResponse(status=503), server.routes[image_path])
    assert "HTTP 503" in app.run_command("sync job").stderr
    assert "No crawl needs polling." in app.run_command("sync").stdout
    assert export_images(app, "job", tmp_path / "images") == [PNG_IMAGE]


def test_import_saves_screenshots(app, tmp_path):
    (tmp_path / "saved.json").write_text(json.dumps([build_screenshot_document(PNG_DATA_URI)]))
    job_id = app.run_command(f"import {tmp_path / 'saved.json'}").stdout.strip()
    assert export_images(app, job_id, tmp_path / "images") == [PNG_IMAGE]


def test_engine_saves_screenshots(app, server, tmp_path):
    add_reconciled_crawl(app.store, "job", [server.document])
    app.start_engine()
    assert wait_until(lambda: export_images(app, "job", tmp_path / "images")) == [PNG_IMAGE]
