import time

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QFileDialog, QTreeWidget

from crawlmon.simulator import (
    FirecrawlSimulator,
    SilaSimulator,
    SimulatedSite,
    SimulatedWebhook,
    TazpalSimulator,
)
from tests.support.gui_driver import update_crawl
from tests.support.web_site import WebSite, build_page


def list_start_requests(provider):
    return [request.parse_json() for request in provider.requests if request.method == "POST"]


def test_new_crawl_sends_form_values_and_rerun_repeats_them(gui, workspace, connect_provider):
    provider = connect_provider(FirecrawlSimulator(pause_after=0))
    gui.click_button("New crawl")
    gui.fill_field("Start URL", " docs.example.com ")
    gui.fill_field("Page limit", "2500")
    gui.fill_field("Include paths", "/guides/.*\n/reference/.*")
    gui.click_button("More options")
    gui.fill_field("Label", "The docs")
    gui.click_button("html")
    gui.click_button("Crawl up to 2,500 pages")
    gui.wait_for_no_dialog()
    gui.wait_for_text("The docs")
    gui.trigger_menu_action("Run again")
    gui.click_button("Crawl up to 2,500 pages")
    gui.wait_until(lambda: len(workspace.crawls) == 2)
    first_request, second_request = list_start_requests(provider)
    assert first_request == second_request
    assert first_request["url"] == "https://docs.example.com"
    assert first_request["limit"] == 2500
    assert first_request["includePaths"] == ["/guides/.*", "/reference/.*"]
    assert first_request["scrapeOptions"]["formats"] == ["markdown", "html"]


def test_new_crawl_starts_one_job_after_double_submit_and_close(gui, workspace, connect_provider):
    provider = connect_provider(FirecrawlSimulator(pause_after=0))
    provider.faults.latency_seconds = 0.3
    gui.click_button("New crawl")
    gui.fill_field("Start URL", "docs.example.com")
    QTest.keyClick(gui.active_window, Qt.Key.Key_Return)
    QTest.keyClick(gui.active_window, Qt.Key.Key_Return)
    gui.wait_until(lambda: provider.requests)
    gui.click_button("Close")
    gui.wait_until(lambda: workspace.crawls)
    assert len(list_start_requests(provider)) == 1


def test_new_crawl_shows_start_error_and_preserves_form(gui, workspace, connect_provider):
    connect_provider(FirecrawlSimulator(plan_credits=0))
    gui.click_button("New crawl")
    gui.click_button("Crawl up to")
    gui.wait_for_text("Enter the URL")
    gui.fill_field("Start URL", "docs.example.com")
    gui.click_button("Crawl up to")
    gui.wait_for_text("Insufficient credits")
    assert gui.wait_for_field("Start URL").text() == "docs.example.com"
    assert not workspace.crawls


def test_url_list_shows_count_and_reports_invalid_line(gui, connect_provider):
    provider = connect_provider(TazpalSimulator(pause_after=0))
    gui.click_button("New crawl")
    gui.click_button("Fetch a list of URLs")
    gui.fill_field("URLs, one per line", "https://example.com/a\n\nftp://example.com/b")
    gui.click_button("Fetch")
    gui.wait_for_text("Line 3")
    gui.fill_field(
        "URLs, one per line", "https://example.com/a\r\n\r\n https://example.com/b\nhttps://example.com/a"
    )
    gui.click_button("Fetch 2 pages")
    gui.wait_for_no_dialog()
    assert list_start_requests(provider)[0]["urls"] == ["https://example.com/a", "https://example.com/b"]


def test_url_file_is_sent_untruncated(gui, connect_provider, tmp_path):
    provider = connect_provider(FirecrawlSimulator(pause_after=0))
    urls = [f"https://example.com/{index}" for index in range(1500)]
    (tmp_path / "urls.csv").write_text("\ufeffURL\n" + "\n".join(urls), encoding="utf-8")
    gui.click_button("New crawl")
    gui.click_button("Fetch a list of URLs")
    gui.click_button("Load from file")
    file_dialog = gui.wait_until(lambda: isinstance(gui.active_window, QFileDialog) and gui.active_window)
    file_dialog.focusWidget().setText(str(tmp_path / "urls.csv"))
    file_dialog.accept()
    gui.click_button("Fetch 1,500 pages")
    gui.wait_for_no_dialog()
    assert list_start_requests(provider)[0]["urls"] == urls


def test_new_crawl_uses_builtin_crawler_without_sources(gui, engine_url):
    with WebSite() as site:
        site.default_route = build_page("/a", "/b")
        gui.click_button("New crawl")
        gui.wait_for_text("runs on this computer")
        gui.fill_field("Start URL", site.url)
        gui.click_button("Crawl up to 100 pages")
        gui.wait_for_text("3 pages downloaded, none missing")


def test_attached_job_is_downloaded_synced_and_cancelled(gui, connect_provider, engine_url):
    provider = connect_provider(FirecrawlSimulator())
    job = provider.start_job(SimulatedSite(30), pause_after=12)
    gui.click_button("Attach a job")
    gui.fill_field("Job id or status URL", f"{provider.api_url}/v2/crawl/{job.id}")
    gui.click_button("Attach")
    gui.wait_for_text("12\nfetched")
    gui.click_button("Sync now")
    gui.wait_for_text("Synced docs.example.com: 12 of 30.")
    gui.click_button("Cancel crawl")
    gui.click_button("Keep crawling")
    assert job.status == "running"
    gui.click_button("Cancel crawl")
    gui.click_button("Cancel the crawl")
    gui.wait_until(lambda: job.status == "cancelled")
    gui.wait_for_text("Cancelled\n")


def test_discovered_jobs_are_attached_or_dismissed(gui, workspace, connect_provider):
    provider = connect_provider(FirecrawlSimulator())
    for host in ("a.example.com", "b.example.com", "c.example.com"):
        provider.start_job(SimulatedSite(3, host=host), pause_after=1)
    gui.click_button("Attach a job")
    gui.click_button("Refresh")
    table = gui.active_window.findChild(QTreeWidget)
    gui.wait_until(lambda: table.topLevelItemCount() == 3)
    assert "Attach a job · 3 discovered" in [
        button.text() for button in gui.window.findChildren(type(gui.find_button("Close")))
    ]
    table.findItems("b.example", Qt.MatchFlag.MatchContains)[0].setSelected(True)
    gui.click_button("Attach selected")
    gui.wait_until(lambda: table.topLevelItemCount() == 2)
    gui.click_button("Dismiss all")
    gui.wait_for_text("No new jobs.")
    assert [crawl.host for crawl in workspace.crawls.values()] == ["b.example.com"]


def test_stalled_sila_crawl_is_marked_as_ended(gui, workspace, connect_provider, engine_url):
    provider = connect_provider(SilaSimulator())
    provider.faults.dropped_event_types = ["crawl.completed"]
    provider.start_job(SimulatedSite(7), SimulatedWebhook(f"{engine_url}/hooks/sila"))
    crawl = gui.wait_until(
        lambda: next((crawl for crawl in workspace.crawls.values() if crawl.page_count), None)
    )
    update_crawl(workspace, crawl, last_activity_at=time.time() - 3600)
    gui.wait_for_text("No activity for")
    gui.wait_for_text("crawl.completed")
    gui.click_button("Mark as ended…")
    gui.wait_for_text("This does not stop the job")
    gui.click_button("Mark as ended")
    gui.wait_for_text("7 pages downloaded, none missing.")
