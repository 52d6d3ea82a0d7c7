import time

import pytest
from PySide6.QtWidgets import QPlainTextEdit

from crawlmon.gui import theme
from crawlmon.model import PageFailure, PageOrigin, PollErrorCode, PollState, ProgressUpdate
from crawlmon.simulator import FirecrawlSimulator
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.gui_driver import update_crawl


def build_documents(document_count):
    return [build_document(f"https://example.com/{index}") for index in range(document_count)]


@pytest.fixture
def overview(session):
    return session.window.central_widget.overview


@pytest.fixture
def crawl(workspace, session, connect_provider):
    connect_provider(FirecrawlSimulator(), "main")
    progress = ProgressUpdate(
        reported_page_count=10, estimated_total=20, credits_used=10, metadata_json='{"team": "<i>docs</i>"}'
    )
    add_pages(
        workspace.store, "job", build_documents(5), updates=[progress, PageFailure("https://example.com/x")]
    )
    crawl = add_pages(workspace.store, "job", build_documents(3), origin=PageOrigin.RECOVERED)
    workspace.refresh()
    return crawl


def test_overview_shows_page_metrics_and_metadata(gui, overview, crawl):
    metrics = [(metric.value, metric.caption) for metric in overview.page_metrics.metrics]
    assert metrics == [("5", "by webhook"), ("3", "recovered"), ("2", "missing, fetching"), ("1", "failed")]
    gui.wait_for_text("team: <i>docs</i>")
    gui.wait_for_text("10\ncredits")
    assert "left, estimated" not in gui.get_visible_text()


def test_progress_bar_shows_single_missing_page_in_large_crawl(workspace, overview, crawl):
    update_crawl(workspace, crawl, page_count=100_000, reported_page_count=100_001, estimated_total=100_001)
    image = overview.progress_bar.grab().toImage()
    painted_colors = {image.pixelColor(x, image.height() // 2).name() for x in range(image.width())}
    assert {
        theme.get_color_scheme().active,
        theme.get_color_scheme().good,
        theme.get_color_scheme().warning,
    } <= painted_colors


def test_overview_estimates_remaining_time_from_provider_rate(gui, workspace, crawl):
    with workspace.store.write(time.time() - 60) as transaction:
        slow_crawl = transaction.get_or_create_crawl(workspace.sources["main"], "slow")
        slow_crawl.provider_stats.reported_page_count = 0
        workspace.store.timeline.record_sample(slow_crawl, transaction.now)
    update_crawl(
        workspace, slow_crawl, reported_page_count=100, estimated_total=3100, last_activity_at=time.time()
    )
    workspace.crawl_requested.emit(slow_crawl.id)
    gui.wait_until(
        lambda: any(f"{minutes} min\nleft, estimated" in gui.get_visible_text() for minutes in range(30, 36))
    )


def test_timeline_tooltips_report_recovered_pages_and_downtime(workspace, overview, crawl):
    now = time.time()
    workspace.store.timeline.start_uptime_interval(now - 600)
    workspace.store.timeline.start_uptime_interval(now - 5)
    update_crawl(workspace, crawl, started_at=now - 600)
    chart = overview.timeline_chart
    tooltips = {chart.get_tooltip_text(x) for x in range(chart.width())}
    assert any(text.startswith("Not listening for 10 min") for text in tooltips)
    assert any(text.endswith("3 of them recovered") for text in tooltips)


def test_overview_links_to_source_dialog_on_invalid_api_key(gui, workspace, crawl):
    update_crawl(
        workspace, crawl, poll_state=PollState(error_code=PollErrorCode.INVALID_API_KEY, next_poll_at=None)
    )
    gui.wait_for_text("Polling has stopped until the key changes.")
    gui.click_button("Edit source")
    gui.wait_for_text("main (Firecrawl)")


def test_overview_shows_response_excerpt_on_invalid_response(gui, workspace, crawl):
    update_crawl(
        workspace,
        crawl,
        poll_state=PollState(
            error_code=PollErrorCode.INVALID_RESPONSE, response_excerpt="<html>Sign in</html>"
        ),
    )
    gui.click_button("Show response")
    assert gui.active_window.findChild(QPlainTextEdit).toPlainText() == "<html>Sign in</html>"


def test_overview_reports_inactive_crawl_as_stalled(gui, workspace, crawl):
    update_crawl(workspace, crawl, last_activity_at=time.time() - 14 * 60)
    gui.wait_for_text("Stalled")
    gui.wait_for_text("No activity for 14 min")


def test_overview_reports_complete_download_only_while_reconciled(gui, workspace):
    crawl = add_reconciled_crawl(workspace.store, "job", build_documents(4))
    workspace.refresh()
    gui.wait_for_text("4 pages downloaded, none missing.")
    update_crawl(workspace, crawl, reported_page_count=5)
    assert "none missing" not in gui.get_visible_text()
    gui.wait_for_text("1 of Firecrawl's 5 is missing")


def test_details_dialog_shows_job_id_and_full_metadata(gui, crawl):
    gui.trigger_menu_action("Details")
    text = gui.active_window.findChild(QPlainTextEdit).toPlainText()
    assert "job" in text.splitlines()[0]
    assert '{"team": "<i>docs</i>"}' in text


def test_window_fits_small_screen_with_long_texts(gui, session, workspace, crawl):
    page_counts_by_origin = dict.fromkeys(PageOrigin, 1_000_000)
    del page_counts_by_origin[PageOrigin.IMPORTED]
    poll_state = PollState(error_code=PollErrorCode.PROVIDER_DOWN, error_message="It answered HTTP 503. " * 5)
    update_crawl(
        workspace,
        crawl,
        label="דוגמה " * 200,
        page_counts_by_origin=page_counts_by_origin,
        credits_used=9_999_999,
        poll_state=poll_state,
        warning="w" * 900,
    )
    session.window.resize(1024, 640)
    gui.wait_for_text("Retry now")
    minimum_size = session.window.minimumSizeHint()
    assert minimum_size.width() <= 1024
    assert minimum_size.height() <= 640


def test_timeline_starts_downtime_after_last_page_when_heartbeat_is_earlier(workspace, overview, crawl):
    start_time = int(time.time()) - 600
    timeline = workspace.store.timeline
    with workspace.store.write(start_time) as transaction:
        interrupted_crawl = transaction.get_or_create_crawl(workspace.sources["main"], "slept")
        timeline.start_uptime_interval(start_time)
        timeline.record_sample(interrupted_crawl, start_time + 7)
        # From `crawlmon sync`, while the receiver is down.
        timeline.record_sample(interrupted_crawl, start_time + 300)
        timeline.start_uptime_interval(start_time + 587)
        timeline.record_sample(interrupted_crawl, start_time + 594)  # The first page after a restart.
        timeline.start_uptime_interval(start_time + 595)
    overview.timeline_chart.show_crawl(interrupted_crawl, start_time + 600)
    assert overview.timeline_chart.downtime_intervals == [
        (start_time + 8, start_time + 587),
        (start_time + 587, start_time + 595),
    ]
