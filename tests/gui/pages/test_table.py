import re

import pytest
from msgspec.structs import replace
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.crawl.tabs import CrawlTabs
from crawlmon.gui.pages import table as page_table_module
from crawlmon.gui.window_settings import WindowSettings
from crawlmon.model import PageFailure, PageOrigin
from crawlmon.services.crawls import delete_crawl
from crawlmon.store.index import PageFilter, SortKey
from crawlmon.store.pages import build_page_id
from tests.support.crawls import add_reconciled_crawl
from tests.support.exports import SAMPLE_TEXT, SITE_URL
from tests.support.gui_views import (
    CTRL,
    SHIFT,
    Key,
    build_numbered_pages,
    build_page,
    click_header,
    click_row,
    create_finished_crawl,
    create_running_crawl,
    get_cell,
    get_clipboard_text,
    get_column_cells,
    get_selected_cells,
    get_top_cell,
    get_viewer_text,
    index_all_pages,
    is_view_idle,
    press_key,
    select_option_with_keys,
)


@pytest.fixture
def pages_tab(tabs):
    return tabs.get_tab(PagesTab)


@pytest.fixture
def table(pages_tab):
    return pages_tab.page_table.table


def sort_by_url(tabs_gui, table, expected_first_path):
    tabs_gui.wait_until(lambda: table.row_count)
    click_header(table, "URL")
    tabs_gui.wait_until(
        lambda: (
            get_top_cell(table) == expected_first_path
            and get_selected_cells(table) == [expected_first_path]
            and is_view_idle(tabs_gui.window)
        )
    )


def test_table_row_shows_page_fields_and_issue(store, open_crawl, tabs_gui, table):
    documents = [
        build_page("/a%20b", SAMPLE_TEXT, "One"),
        build_page("/gone", status=404),
        build_page("/thin", "Hi"),
        build_page("/c", SAMPLE_TEXT),
    ]
    open_crawl(create_finished_crawl(store, documents))
    tabs_gui.wait_until(lambda: table.row_count == 4)
    assert [get_cell(table, 0, column) for column in range(6)] == ["/a b", "One", "200", "80", "webhook", ""]
    assert get_column_cells(table, 5) == ["", "HTTP 404", "thin", "duplicate"]


def test_table_loads_rows_on_demand(store, open_crawl, tabs_gui, pages_tab, table):
    open_crawl(create_finished_crawl(store, build_numbered_pages(range(1500))))
    tabs_gui.wait_until(lambda: table.row_count == 1500)
    assert get_cell(table, 1499) is None
    press_key(table, Key.Key_End)
    tabs_gui.wait_until(lambda: "/p/01499" in get_viewer_text(pages_tab.preview.text_viewer))
    assert get_selected_cells(table) == ["/p/01499"]
    assert get_cell(table, 0) is None


def test_header_click_cycles_ascending_descending_and_insertion_order(store, open_crawl, tabs_gui, table):
    open_crawl(create_finished_crawl(store, build_numbered_pages([2, 3, 1])))
    tabs_gui.wait_until(lambda: table.row_count)
    for expected_order in ([1, 2, 3], [3, 2, 1], [2, 3, 1]):
        click_header(table, "URL")
        tabs_gui.wait_until(
            lambda expected_order=expected_order: (
                get_column_cells(table) == [f"/p/0000{page_number}" for page_number in expected_order]
            )
        )


def test_context_menu_sorts_table(store, open_crawl, tabs_gui, table):
    open_crawl(create_finished_crawl(store, build_numbered_pages([2, 3, 1])))
    tabs_gui.wait_until(lambda: table.row_count)
    table.customContextMenuRequested.emit(QPoint(5, 5))
    tabs_gui.trigger_menu_action("Title")
    QApplication.activePopupWidget().close()
    tabs_gui.wait_until(lambda: get_column_cells(table, 1) == ["Page 1", "Page 2", "Page 3"])


def test_filters_combine_and_report_match_count(store, open_crawl, tabs_gui, pages_tab, table):
    create_running_crawl(
        store, [build_page("/a", "The zebra."), build_page("/zebra"), build_page("/c", "Other.")]
    )
    open_crawl(create_running_crawl(store, [build_page("/d", "A zebra too.")], origin=PageOrigin.RECOVERED))
    tabs_gui.fill_field("Filter pages", "zebra")
    tabs_gui.wait_for_text("3 of 4 pages")
    select_option_with_keys(tabs_gui, "Page filter", "Thin pages")
    tabs_gui.wait_until(lambda: get_column_cells(table) == ["/a", "/d"])
    select_option_with_keys(tabs_gui, "Page filter", "Recovered")
    tabs_gui.wait_until(lambda: get_column_cells(table) == ["/d"])
    tabs_gui.wait_until(lambda: len(pages_tab.preview.text_viewer.text_browser.extraSelections()) == 1)
    tabs_gui.fill_field("Filter pages", 'no" such')
    tabs_gui.wait_for_text("No page matches")


def test_filter_reports_index_lag_and_refreshes_after_indexing(store, open_crawl, tabs_gui, table):
    open_crawl(add_reconciled_crawl(store, "job", [build_page("/thin", "Hi"), build_page("/b")]))
    select_option_with_keys(tabs_gui, "Page filter", "Thin pages")
    tabs_gui.wait_for_text("Indexing 2 pages…")
    index_all_pages(store)
    tabs_gui.wait_until(lambda: get_column_cells(table) == ["/thin"])


def test_table_follows_running_crawl_until_row_is_selected(store, open_crawl, tabs_gui, pages_tab, table):
    open_crawl(create_running_crawl(store, build_numbered_pages(range(50))))
    tabs_gui.wait_until(lambda: table.row_count == 50)
    create_running_crawl(store, build_numbered_pages(range(50, 400)))
    tabs_gui.wait_until(lambda: 399 in table.visible_rows and get_cell(table, 399) == "/p/00399")
    click_row(table, 395)
    assert not pages_tab.follow_checkbox.isChecked()
    top_cell = get_top_cell(table)
    create_running_crawl(store, build_numbered_pages(range(400, 450)))
    tabs_gui.wait_until(lambda: table.row_count == 450)
    assert get_top_cell(table) == top_cell
    assert get_selected_cells(table) == ["/p/00395"]
    tabs_gui.click_button("Follow")
    tabs_gui.wait_until(lambda: 449 in table.visible_rows)


def test_table_preserves_viewport_and_selection_when_rows_are_inserted_above(
    store, open_crawl, tabs_gui, pages_tab, table
):
    open_crawl(create_running_crawl(store, build_numbered_pages(range(1000, 2200, 2))))
    sort_by_url(tabs_gui, table, "/p/01000")
    click_row(table, 3)
    table.verticalScrollBar().setValue(400)
    tabs_gui.wait_until(lambda: get_top_cell(table) == "/p/01800")
    create_running_crawl(store, build_numbered_pages([*range(300), 1001]))
    tabs_gui.wait_until(lambda: table.row_count == 901)
    assert get_top_cell(table) == "/p/01800"
    assert table.get_selected_ranges() == [range(304, 305)]
    assert pages_tab.preview.page.url.endswith("/p/01006")


def test_sorted_table_defers_new_pages_during_multi_selection(store, open_crawl, tabs_gui, table):
    open_crawl(create_running_crawl(store, build_numbered_pages(range(10, 30, 2))))
    sort_by_url(tabs_gui, table, "/p/00010")
    click_row(table, 1)
    click_row(table, 3, SHIFT)
    create_running_crawl(store, build_numbered_pages([1, 13, 15]))
    tabs_gui.wait_for_text("Show 3 new pages")
    assert get_selected_cells(table) == ["/p/00012", "/p/00014", "/p/00016"]
    press_key(table, Key.Key_C, CTRL)
    assert tabs_gui.wait_until(get_clipboard_text).split() == [
        f"{SITE_URL}/p/000{page_number}" for page_number in (12, 14, 16)
    ]
    tabs_gui.click_button("Show 3 new pages")
    tabs_gui.wait_until(lambda: table.row_count == 13)
    assert get_selected_cells(table) == ["/p/00016"]


def test_table_preserves_remaining_selected_row_after_deselection(store, open_crawl, tabs_gui, table):
    open_crawl(create_running_crawl(store, build_numbered_pages([2, 4, 6])))
    sort_by_url(tabs_gui, table, "/p/00002")
    click_row(table, 2, CTRL)
    click_row(table, 2, CTRL)
    create_running_crawl(store, build_numbered_pages([1]))
    tabs_gui.wait_until(lambda: table.row_count == 4)
    assert get_selected_cells(table) == ["/p/00002"]


def test_select_all_copies_unloaded_rows(store, open_crawl, tabs_gui, table):
    open_crawl(create_finished_crawl(store, build_numbered_pages(range(700))))
    tabs_gui.wait_until(lambda: table.row_count)
    press_key(table, Key.Key_A, CTRL)
    tabs_gui.wait_for_text("700 selected")
    press_key(table, Key.Key_C, CTRL)
    assert tabs_gui.wait_until(get_clipboard_text).split() == [
        f"{SITE_URL}/p/{page_number:05}" for page_number in range(700)
    ]


def test_show_page_clears_filter_and_scrolls_to_page(store, open_crawl, tabs, tabs_gui, pages_tab, table):
    open_crawl(create_finished_crawl(store, build_numbered_pages(range(5)), "other"))
    tabs_gui.fill_field("Filter pages", "nothing")
    crawl = create_finished_crawl(store, build_numbered_pages(range(600)))
    tabs_gui.wait_until(lambda: crawl.id in tabs.workspace.crawls)
    tabs.show_page(build_page_id(crawl.id, 432), "word7")
    tabs_gui.wait_for_text("Match 1 of 1")
    assert get_selected_cells(table) == ["/p/00432"]
    assert pages_tab.filter_input.text() == ""
    assert 432 in table.visible_rows


def test_empty_state_distinguishes_running_and_ended_crawls(store, open_crawl, tabs_gui):
    open_crawl(create_running_crawl(store, []))
    tabs_gui.wait_for_text("No pages yet")
    open_crawl(create_finished_crawl(store, [], "ended", failures=[PageFailure(f"{SITE_URL}/", "Timed out")]))
    tabs_gui.wait_for_text("The crawl ended with no pages. See Audit.")


def test_table_does_not_refresh_while_hidden(store, open_crawl, tabs, tabs_gui, table):
    open_crawl(create_running_crawl(store, build_numbered_pages(range(3))))
    tabs_gui.wait_until(lambda: table.row_count == 3 and is_view_idle(tabs))
    tabs_gui.open_tab("Deliveries")
    create_running_crawl(store, build_numbered_pages(range(3, 9)))
    tabs_gui.wait_until(lambda: tabs.tab_bar.tabText(0).split() == ["Pages", "9"] and is_view_idle(tabs))
    assert table.row_count == 3
    tabs_gui.open_tab("Pages")
    tabs_gui.wait_until(lambda: table.row_count == 9)


def test_table_is_hidden_when_crawl_is_deleted(store, open_crawl, tabs_gui, table):
    open_crawl(crawl := create_running_crawl(store, build_numbered_pages(range(3))))
    tabs_gui.wait_until(lambda: table.row_count)
    delete_crawl(store, crawl)
    tabs_gui.wait_until(lambda: not table.isVisible())


def test_tooltip_escapes_html_in_title(store, open_crawl, tabs_gui, table):
    open_crawl(create_finished_crawl(store, [build_page("/a", title="<img src='x'>")]))
    tabs_gui.wait_until(lambda: table.row_count)
    assert "&lt;img" in table.model().index(0, 1).data(Qt.ItemDataRole.ToolTipRole)


def test_tabs_fit_small_window_and_have_accessible_names(store, open_crawl, tabs, tabs_gui):
    create_finished_crawl(store, build_numbered_pages(range(3)), "earlier")
    crawl = create_finished_crawl(
        store,
        [build_page("/" + "x" * 900, "Hi", "עברית " * 300)],
        failures=[PageFailure(SITE_URL, "y" * 900)],
    )
    for title in ("Pages", "Audit", "Site structure", "Changes", "Deliveries"):
        open_crawl(crawl, title)
        tabs_gui.wait_until(
            lambda: is_view_idle(tabs) and not re.search("Comparing|Auditing", tabs_gui.get_visible_text())
        )
        assert tabs.minimumSizeHint().width() <= 700, title
        assert tabs.minimumSizeHint().height() <= 270, title
        for widget in tabs.findChildren(QWidget):
            accepts_tab_focus = widget.focusPolicy().value & Qt.FocusPolicy.TabFocus.value
            if widget.isVisible() and accepts_tab_focus and not widget.focusProxy():
                assert widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text())


def test_restore_layout_restores_preview_width(
    store, data_directory, workspace, open_crawl, tabs, tabs_gui, pages_tab, show_view
):
    open_crawl(crawl := create_finished_crawl(store, build_numbered_pages(range(3))))
    tabs_gui.wait_until(lambda: is_view_idle(tabs))
    pages_tab.preview.parent().moveSplitter(450, 1)
    tabs.save_layout(window_settings := WindowSettings(data_directory))
    restored_tabs = CrawlTabs(workspace)
    restored_tabs.restore_layout(window_settings)
    restored_tabs.show_crawl(crawl.id)
    show_view(restored_tabs).wait_until(
        lambda: restored_tabs.get_tab(PagesTab).preview.width() == pages_tab.preview.width() > 550
    )


def test_table_row_shows_redirect_target(store, open_crawl, tabs_gui, table):
    documents = [build_page("/old"), build_page("/secure"), build_page("/plain")]
    documents[0]["metadata"]["url"] = f"{SITE_URL}/new"
    documents[1]["metadata"]["url"] = f"{SITE_URL}:8443/secure"
    open_crawl(create_finished_crawl(store, documents))
    tabs_gui.wait_until(lambda: table.row_count)
    assert get_column_cells(table) == ["/old → /new", f"/secure → {SITE_URL}:8443/secure", "/plain"]
    assert get_column_cells(table, 2) == ["→ 200", "→ 200", "200"]


def test_filter_of_large_crawl_shows_first_rows_before_count(
    store, open_crawl, tabs_gui, pages_tab, table, monkeypatch
):
    monkeypatch.setattr(page_table_module, "_MIN_PAGES_FOR_FIRST_ROWS", 100)
    documents = [build_page(f"/{number:03}", status=404) for number in range(701)]
    documents += [build_page(f"/{number}", f"Thin page {number}.") for number in range(701, 800)]
    open_crawl(create_finished_crawl(store, documents))
    tabs_gui.wait_until(lambda: table.row_count == 800)
    page_table = pages_tab.page_table
    states = []
    page_table.page_changed.connect(lambda: states.append((get_top_cell(table), page_table.get_selection())))

    page_table.show_query(
        replace(page_table.query, page_filter=PageFilter.ERRORS, sort_key=SortKey.URL, descending=True)
    )
    tabs_gui.wait_until(lambda: page_table.status_label.text() == "701 of 800 pages")
    # The first 600 pages in this order include the first rows of the result.
    assert states == [("/700", None)]
    assert page_table.get_selection().selected_count == 1

    # None of the first 600 pages matches.
    page_table.show_query(replace(page_table.query, page_filter=PageFilter.THIN, descending=False))
    tabs_gui.wait_until(lambda: page_table.status_label.text() == "99 of 800 pages")
    assert get_top_cell(table) == "/701"
