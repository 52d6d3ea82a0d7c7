import pytest
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from crawlmon.simulator import ApifySimulator, FirecrawlSimulator, SimulatedSite, WayfernSimulator
from tests.support.web_site import WebSite, build_page


@pytest.fixture
def site():
    with WebSite() as server:
        server.default_route = build_page("/a", "/b")
        yield server


def list_request_bodies(provider):
    return [job.request_body for job in provider.jobs.values()]


def test_form_shows_scope_and_cost_and_rerun_keeps_options_and_headers(gui, workspace, connect_provider):
    provider = connect_provider(FirecrawlSimulator(pause_after=0, plan_credits=300))
    gui.click_button("New crawl")
    gui.fill_field("Start URL", "a.example/docs/")
    gui.click_button("More options")
    gui.fill_field("Maximum depth", "two")
    gui.wait_for_text("maxDiscoveryDepth must be an integer")
    gui.fill_field("Maximum depth", "2")
    gui.click_button("Subdomains")
    gui.wait_for_text("up to 100 pages under a.example/docs/, to link depth 2, including subdomains.")
    gui.fill_field("Extraction schema", '{\n"type": "object"}')
    gui.wait_for_text("500 credits if every page is fetched. Balance: 300, which is not enough.")
    gui.fill_field("Exclude elements", "nav a\n.menu")
    gui.select_option("Skip TLS verification", "No")
    gui.fill_field("Other options", "origin=test")
    gui.click_button("Add a header")
    gui.fill_field("Header name", "Cookie")
    gui.fill_field("Header value", "session=1")
    gui.click_button("Crawl up to")
    gui.wait_for_no_dialog()

    gui.trigger_menu_action("Run again")
    assert gui.wait_for_field("Header value").text() == ""
    gui.fill_field("Start URL", "b.example")
    gui.wait_for_text("The header Cookie was not saved for https://b.example")
    gui.fill_field("Start URL", "a.example/docs/")
    gui.click_button("Crawl up to")
    gui.wait_until(lambda: len(workspace.crawls) == 2)
    expected_body = {
        "url": "https://a.example/docs/",
        "limit": 100,
        "maxDiscoveryDepth": 2,
        "allowSubdomains": True,
        "origin": "test",
        "scrapeOptions": {
            "formats": ["markdown", {"type": "json", "schema": {"type": "object"}}],
            "maxAge": 0,
            "excludeTags": ["nav a", ".menu"],
            "skipTlsVerification": False,
            "headers": {"Cookie": "session=1"},
        },
    }
    assert list_request_bodies(provider) == [expected_body] * 2


def test_form_omits_options_of_other_source_and_mode(gui, connect_provider):
    provider = connect_provider(FirecrawlSimulator(pause_after=0))
    gui.click_button("New crawl")
    gui.select_option("Source", "builtin")
    gui.click_button("More options")
    gui.fill_field("Requests per second", "2")
    gui.select_option("Source", "firecrawl")
    gui.fill_field("Maximum depth", "2")
    gui.click_button("Fetch a list of URLs")
    gui.fill_field("URLs, one per line", "https://a.example/1")
    gui.click_button("Fetch 1 page")
    gui.wait_for_no_dialog()
    assert list_request_bodies(provider) == [
        {"urls": ["https://a.example/1"], "formats": ["markdown"], "maxAge": 0}
    ]


def test_form_shows_pattern_examples_and_cost_of_source(gui, connect_provider):
    connect_provider(ApifySimulator())
    gui.click_button("New crawl")
    for source_name, expected_examples in (
        ("builtin", ["^/docs/", "^/blog/"]),
        ("apify", ["/docs/**", "/blog/**"]),
    ):
        gui.select_option("Source", source_name)
        fields = map(gui.wait_for_field, ("Include paths", "Exclude paths"))
        assert [field.placeholderText() for field in fields] == expected_examples
    gui.wait_for_text("Apify may charge for this crawl")


def test_mouse_wheel_does_not_change_page_limit(gui):
    gui.click_button("New crawl")
    spin_box = gui.wait_for_field("Page limit")
    event = QWheelEvent(
        QPointF(),
        QPointF(),
        QPoint(),
        QPoint(0, -120),
        Qt.MouseButton.NoButton,
        Qt.KeyboardModifier.NoModifier,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(spin_box, event)
    assert spin_box.value() == 100


def test_rerun_of_attached_job_has_limit_above_its_page_count(gui, connect_provider, engine_url):
    provider = connect_provider(WayfernSimulator())
    job = provider.start_job(SimulatedSite(9))
    gui.click_button("Attach a job")
    gui.fill_field("Job id or status URL", job.id)
    gui.click_button("Attach")
    gui.wait_for_text("9 pages downloaded")
    gui.trigger_menu_action("Run again")
    assert gui.wait_for_field("Page limit").value() == 100


def test_welcome_page_starts_builtin_crawl_on_enter(gui, engine_url, site):
    url_input = gui.wait_for_field("Start URL")
    assert gui.window.focusWidget() is url_input
    QTest.keyClick(url_input, Qt.Key.Key_Return)
    gui.wait_for_text("Enter the URL")
    gui.fill_field("Start URL", site.url)
    QTest.keyClick(url_input, Qt.Key.Key_Return)
    gui.wait_for_text("3 pages downloaded, none missing")


def test_session_header_reaches_builtin_crawler_and_is_deleted_with_crawl(gui, workspace, engine_url, site):
    gui.fill_field("Start URL", site.url)
    gui.click_button("Options")
    gui.click_button("More options")
    gui.click_button("Add a header")
    gui.fill_field("Header name", "X-Token")
    gui.fill_field("Header value", "confidential")
    gui.click_button("Crawl up to")
    gui.wait_for_text("3 pages downloaded, none missing")
    assert {request.headers["X-Token"] for request in site.requests} == {"confidential"}
    gui.trigger_menu_action("Delete")
    gui.wait_until(lambda: gui.active_window is not gui.window)
    gui.click_button("Delete")
    gui.wait_until(lambda: not workspace.secret_store.session_secrets)
