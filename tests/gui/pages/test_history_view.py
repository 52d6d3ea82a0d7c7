import pytest

from crawlmon.gui.pages.preview import PagePreview
from tests.support.crawls import add_pages
from tests.support.gui_views import (
    build_page,
    click_row,
    create_finished_crawl,
    get_clipboard_text,
    get_column_cells,
    get_selected_cells,
    get_viewer_text,
    index_all_pages,
    select_option_with_keys,
)


@pytest.fixture
def preview(workspace):
    return PagePreview(workspace)


@pytest.fixture
def tabs_gui(preview, show_view):
    return show_view(preview)


@pytest.fixture
def open_history(store, preview, tabs_gui):
    def show_first_page(crawl):
        preview.show_page(store.pages.list_range(crawl.id, 0, 1)[0])
        tabs_gui.open_tab("History")
        return preview.history_view

    return show_first_page


@pytest.fixture
def wait_for_lines(preview, tabs_gui):
    def wait_for_viewer_lines(*lines):
        tabs_gui.wait_until(
            lambda: get_viewer_text(preview.history_view.text_viewer).splitlines() == [*lines]
        )

    return wait_for_viewer_lines


def add_versions(store, *texts):
    return [
        create_finished_crawl(store, [build_page("/a", text)], f"job {number}")
        for number, text in enumerate(texts)
    ]


def test_history_shows_diff_between_any_two_versions(store, tabs_gui, open_history, wait_for_lines):
    crawls = add_versions(store, "pear", "plum", "plum", "fig")
    view = open_history(crawls[2])
    wait_for_lines("Line 1", "\u2212 pear", "+ plum")
    assert get_column_cells(view.table) == ["3", "2", "1"]
    assert get_column_cells(view.table, 3) == ["1", "2", "1"]
    assert get_selected_cells(view.table) == ["2"]
    click_row(view.table, 2)
    wait_for_lines("pear")
    select_option_with_keys(tabs_gui, "Version to compare with", "Version 3")
    wait_for_lines("Line 1", "\u2212 pear", "+ fig")
    tabs_gui.click_button("Copy")
    assert get_clipboard_text() == "@@ -1,1 +1,1 @@\n-pear\n+fig"


def test_history_adds_new_version_and_retains_selection(
    store, workspace, tabs_gui, open_history, wait_for_lines
):
    view = open_history(add_versions(store, "pear", "plum")[1])
    wait_for_lines("Line 1", "\u2212 pear", "+ plum")
    create_finished_crawl(store, [build_page("/a", "Unavailable", status=503)], "failed")
    workspace.refresh()
    tabs_gui.wait_until(lambda: get_column_cells(view.table) == ["3 (503)", "2", "1"])
    assert get_selected_cells(view.table) == ["2"]
    assert view.baseline_selector.currentText().startswith("Version 1")


def test_history_appears_once_page_is_indexed(store, tabs_gui, open_history, wait_for_lines):
    open_history(add_pages(store, "job", [build_page("/a", "pear")]))
    tabs_gui.wait_for_text("This page is not indexed yet.")
    index_all_pages(store)
    wait_for_lines("pear")
    assert "Compare with" not in tabs_gui.get_visible_text()
