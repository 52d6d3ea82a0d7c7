"""The crawl view in a window of 1024x640 pixels."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from crawlmon.gui.crawl.changes_tab import ChangesTab
from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.widgets.table_cells import elide_url
from tests.support.gui_driver import update_crawl
from tests.support.gui_views import build_numbered_pages, create_finished_crawl

_LABEL = "Python 3.11 documentation, weekly"


@pytest.fixture
def central_widget(store, workspace, session):
    for job_id in ("old", "new"):
        crawl = create_finished_crawl(store, build_numbered_pages(range(20)), job_id)
        update_crawl(workspace, crawl, label=_LABEL)
    session.window.central_widget.show_crawl(crawl.id)
    session.window.resize(1024, 640)
    return session.window.central_widget


def get_text_width(widget, text):
    return widget.fontMetrics().horizontalAdvance(text)


def test_overview_collapses_in_short_window_and_clips_no_text(gui, central_widget):
    overview = central_widget.overview
    table = central_widget.crawl_tabs.get_tab(PagesTab).page_table.table
    gui.wait_until(lambda: table.row_count and len(table.visible_rows) > 10)
    assert not overview.timeline_chart.isVisible()
    for label in (overview.name_label, overview.subtitle_label):
        assert get_text_width(label, label.text()) <= label.width()
    assert table.columnWidth(0) > 0.65 * table.width()

    gui.click_button("Show statistics")
    assert overview.timeline_chart.isVisible()
    gui.click_button("Hide statistics")
    assert not overview.page_metrics.isVisible()
    gui.window.resize(1024, 800)
    gui.wait_until(lambda: overview.timeline_chart.isVisible() and overview.page_metrics.isVisible())


def test_changes_tab_does_not_clip_baseline_name(gui, central_widget):
    gui.open_tab("Changes")
    gui.wait_for_text("No changes")
    tab = central_widget.crawl_tabs.get_tab(ChangesTab)
    for button in (tab.recompare_button, tab.save_button, tab.export_button):
        button.show()
    tab.layout().activate()
    selector = tab.baseline_selector
    assert _LABEL in selector.currentText()
    assert get_text_width(selector, selector.currentText()) + 40 < selector.width()


def test_widening_column_preserves_other_column_widths(store, open_crawl, tabs, tabs_gui):
    open_crawl(create_finished_crawl(store, build_numbered_pages(range(3))))
    table = tabs.get_tab(PagesTab).page_table.table
    tabs_gui.wait_until(lambda: table.row_count and table.isVisible())
    url_width, title_width = table.columnWidth(0), table.columnWidth(1)
    header = table.horizontalHeader()
    header.setAttribute(Qt.WidgetAttribute.WA_UnderMouse)
    QTest.mousePress(header.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(url_width - 1, 8))
    QTest.mouseMove(header.viewport(), QPoint(url_width + 149, 8))
    QTest.mouseRelease(header.viewport(), Qt.MouseButton.LeftButton, pos=QPoint(url_width + 149, 8))
    tabs_gui.wait_until(table.horizontalScrollBar().isVisible)
    assert (table.columnWidth(0), table.columnWidth(1)) == (url_width + 150, title_width)
    assert title_width > 100


@pytest.mark.parametrize("suffix", ["", "/"])
def test_elide_url_keeps_last_segment(themed_app, tabs, suffix):
    url = f"/education/guides/home-equity/what-is-a-credit-card{suffix}"
    width = get_text_width(tabs, "/educa…/what-is-a-credit-card/")
    elided_url = elide_url(url, tabs.fontMetrics(), width)
    assert elided_url.startswith("/edu")
    assert elided_url.endswith(f"…/what-is-a-credit-card{suffix}")
    assert get_text_width(tabs, elided_url) <= width


def test_elide_url_keeps_host_of_external_url(tabs):
    width = get_text_width(tabs, "www.example.org/foundat…")
    elided_url = elide_url("www.example.org/foundation/annual-donations", tabs.fontMetrics(), width)
    assert elided_url.startswith("www.example.org/found")
