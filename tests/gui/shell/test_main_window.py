import time

import pytest
from PySide6.QtCore import Qt, QTimer
from PySide6.QtTest import QTest

from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.model import Delivery
from crawlmon.simulator import FirecrawlSimulator
from crawlmon.store.index import PageIndex
from tests.support.crawls import add_reconciled_crawl, build_document

CONTROL_MODIFIER = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def window(session, workspace, gui):
    for host, text in (("a.example.com", "About walruses."), ("b.example.com", "About otters.")):
        pages = [
            build_document(f"https://{host}/"),
            build_document(f"https://{host}/animal", text, f"Animal of {host}"),
        ]
        add_reconciled_crawl(workspace.store, host, pages)
    workspace.refresh()
    session.window.activateWindow()
    gui.wait_until(session.window.isActiveWindow)
    return session.window


def test_search_result_opens_page_in_its_crawl(gui, window, store):
    with PageIndex(store) as index:
        index.index_pending_pages()
    QTest.keyClick(window, Qt.Key.Key_K, CONTROL_MODIFIER)
    QTest.keyClicks(window.focusWidget(), "walruses")
    gui.wait_until(
        lambda: (
            window.central_widget.search_view.isVisible()
            and window.central_widget.search_view.table.row_count
        )
    )
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_Down)
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_Return)
    assert window.central_widget.overview.name_label.text() == "a.example.com"
    page_table = window.central_widget.crawl_tabs.get_tab(PagesTab).page_table
    gui.wait_until(
        lambda: page_table.current_page and page_table.current_page.url == "https://a.example.com/animal"
    )


def test_escape_clears_search_and_restores_previous_crawl(gui, window):
    QTest.keyClick(window, Qt.Key.Key_Down, Qt.KeyboardModifier.AltModifier)
    QTest.keyClick(window, Qt.Key.Key_K, CONTROL_MODIFIER)
    QTest.keyClicks(window.focusWidget(), "otters")
    gui.wait_until(lambda: not window.central_widget.overview.isVisible())
    assert not window.crawl_actions.delete_action.isEnabled()
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_Escape)
    assert window.central_widget.overview.isVisible()
    assert window.central_widget.overview.name_label.text() == "a.example.com"


def test_deliveries_button_shows_rejected_count_and_toggles_view(gui, window, store):
    store.rejected_deliveries.add("main", Delivery({}, b"{}", time.time()), "The signature does not match.")
    gui.click_button("Deliveries · 1 rejected")
    assert window.central_widget.deliveries_view.isVisible()
    assert window.toolbar.deliveries_button.isChecked()
    QTest.keyClick(window, Qt.Key.Key_D, CONTROL_MODIFIER)
    assert window.central_widget.overview.isVisible()
    assert not window.toolbar.deliveries_button.isChecked()


def test_menu_shortcuts_work_while_line_edit_has_focus(gui, window):
    QTest.keyClick(window, Qt.Key.Key_F, CONTROL_MODIFIER)
    QTest.keyClicks(window.focusWidget(), "animal")
    QTest.keyClick(window.focusWidget(), Qt.Key.Key_E, CONTROL_MODIFIER)
    gui.wait_for_text("Export b.example.com")


def test_hosted_controls_and_statuses_appear_with_first_source(gui, connect_provider):
    hosted_texts = ("Attach a job", "Deliveries", "No public URL")
    gui.wait_for_text("Crawl a site")
    assert not [text for text in hosted_texts if text in gui.get_visible_text()]
    connect_provider(FirecrawlSimulator())
    gui.wait_until(lambda: all(text in gui.get_visible_text() for text in hosted_texts))


def test_closing_workspace_stops_pending_debounce_timers(window, workspace):
    QTest.keyClicks(window.toolbar.search_input, "otters")
    assert any(timer.isActive() for timer in window.toolbar.findChildren(QTimer))
    workspace.closing.emit()
    assert not any(timer.isActive() for timer in window.findChildren(QTimer))
