import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QTabBar

from crawlmon.simulator import FirecrawlSimulator
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.gui_sites import add_run, add_stored_site


def press_keys(gui, keys):
    window = gui.active_window
    window.activateWindow()
    gui.wait_until(window.isActiveWindow)
    QTest.keySequence(QApplication.focusWidget() or window, QKeySequence(keys))


@pytest.fixture
def crawl(workspace, gui):
    crawl = add_reconciled_crawl(workspace.store, "job", [build_document("https://a.example.com/")])
    workspace.refresh()
    return crawl


@pytest.mark.parametrize("page_kind", ["crawl", "site"])
def test_tab_shortcuts_work_wherever_focus_is(gui, session, workspace, connect_provider, crawl, page_kind):
    central_widget = session.window.central_widget
    tab_bar = central_widget.crawl_tabs.tab_bar
    if page_kind == "site":
        connect_provider(FirecrawlSimulator(), "main")
        add_run(workspace, site := add_stored_site(workspace))
        central_widget.show_site(site.id)
        tab_bar = central_widget.site_page.tab_bar
    last_index = tab_bar.count() - 1
    steps = [("Ctrl+1", 0), ("Ctrl+Shift+Tab", last_index), ("Ctrl+Tab", 0), ("Ctrl+3", 2), ("Ctrl+9", 2)]
    for focus_keys in ("Ctrl+L", "Ctrl+K", "Ctrl+F"):
        press_keys(gui, focus_keys)
        for keys, expected_index in steps:
            press_keys(gui, keys)
            assert tab_bar.currentIndex() == expected_index, (focus_keys, keys)


def test_tab_shortcuts_in_dialog_switch_only_its_tabs(gui, session, crawl):
    gui.click_button("Settings")
    press_keys(gui, "Ctrl+Tab")
    assert gui.active_window.findChild(QTabBar).currentIndex() == 1
    assert session.window.central_widget.crawl_tabs.tab_bar.currentIndex() == 0


def test_enter_activates_focused_button_instead_of_default(gui, workspace, crawl):
    for focused_text, expected_name in (("Cancel", "a.example.com"), (None, "Docs")):
        gui.trigger_menu_action("Rename")
        gui.fill_field("Label", "Docs")
        press_keys(gui, "End")
        gui.find_button("Cancel").setFocus(Qt.FocusReason.TabFocusReason)
        if focused_text is None:
            gui.wait_for_field("Label").setFocus()
        dialog_results = []
        gui.active_window.finished.connect(dialog_results.append)
        press_keys(gui, "Return")
        assert dialog_results == [int(focused_text is None)]
        gui.wait_until(lambda name=expected_name: workspace.crawls[crawl.id].name == name)


def test_focus_moves_to_sidebar_when_first_crawl_replaces_welcome_page(gui, session, workspace):
    assert session.window.focusWidget() is gui.wait_for_field("Start URL")
    add_reconciled_crawl(workspace.store, "job", [build_document("https://a.example.com/")])
    workspace.refresh()
    assert session.window.focusWidget() is session.window.central_widget.sidebar
