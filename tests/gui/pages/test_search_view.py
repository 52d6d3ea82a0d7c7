import pytest

from crawlmon.gui.pages.search_view import SearchView
from crawlmon.store.pages import build_page_id
from tests.support.crawls import add_pages, build_document
from tests.support.exports import SAMPLE_TEXT, SITE_URL
from tests.support.gui_views import (
    Key,
    build_numbered_pages,
    build_page,
    click_row,
    create_finished_crawl,
    get_viewer_text,
    index_all_pages,
    press_key,
    select_option_with_keys,
)


@pytest.fixture
def view(workspace):
    return SearchView(workspace)


@pytest.fixture
def tabs_gui(view, show_view):
    return show_view(view)


@pytest.fixture
def run_search(workspace, view, tabs_gui):
    def search_pages(text):
        workspace.refresh()
        view.search_pages(text)

    return search_pages


def test_search_ranks_hits_and_opens_page_on_enter(qtbot, store, view, tabs_gui, run_search):
    crawl = create_finished_crawl(
        store,
        [
            build_page("/a", f"C++ {SAMPLE_TEXT}"),
            build_page("/b", "C only"),
            build_page("/c", "C++", "On C++"),
        ],
    )
    run_search("C++")
    tabs_gui.wait_for_text("2 pages match")
    assert [hit.page.url for hit in view.hits] == [f"{SITE_URL}/c", f"{SITE_URL}/a"]
    press_key(view.table, Key.Key_Down)
    tabs_gui.wait_until(lambda: "word7" in get_viewer_text(view.preview.text_viewer))
    assert view.preview.text_viewer.text_browser.extraSelections()[0].cursor.selectedText() == "C++"
    assert not view.grab().isNull()
    with qtbot.waitSignal(view.page_selected) as signal_blocker:
        press_key(view.table, Key.Key_Return)
    assert signal_blocker.args == [build_page_id(crawl.id, 0), "C++"]


def test_search_scope_selects_all_crawls_or_one(store, view, tabs_gui, run_search):
    create_finished_crawl(store, [build_page("/a", "zebra")])
    create_finished_crawl(store, [build_document("https://example.org/z", "zebra")], "other")
    run_search("zebra")
    tabs_gui.wait_for_text("2 pages match")
    select_option_with_keys(tabs_gui, "Crawl to search", "example.org")
    tabs_gui.wait_until(lambda: [hit.page.url for hit in view.hits] == ["https://example.org/z"])


def test_search_reports_index_lag_and_refreshes_after_indexing(store, tabs_gui, run_search):
    add_pages(store, "job", [build_page("/a", "zebra")])
    run_search("zebra")
    tabs_gui.wait_for_text("Indexing in progress: 1 page is not searchable yet.")
    index_all_pages(store)
    tabs_gui.wait_for_text("1 page matches")
    assert "Indexing in progress" not in tabs_gui.get_visible_text()


def test_search_preserves_selection_when_loading_more_hits(store, view, tabs_gui, run_search):
    create_finished_crawl(store, build_numbered_pages(range(70)))
    run_search("word7")
    tabs_gui.wait_for_text("70 pages match, best 50 shown")
    click_row(view.table, 2)
    selected_page = view.preview.page
    tabs_gui.click_button("Show more")
    tabs_gui.wait_until(lambda: view.table.row_count == 70)
    assert view.table.current_row == 2
    assert view.preview.page == selected_page
    assert tabs_gui.find_button("Show more") is None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [("", "Search every page"), ('"', "No page matches"), ("x" * 2000, "at most 1,000")],
    ids=["empty", "no_terms", "too_long"],
)
def test_search_shows_reason_for_empty_result(store, tabs_gui, run_search, text, expected_message):
    create_finished_crawl(store, build_numbered_pages(range(2)))
    run_search(text)
    tabs_gui.wait_for_text(expected_message)


def test_search_finds_replaced_text_only_in_all_versions(store, view, tabs_gui, run_search):
    old_crawl = create_finished_crawl(store, [build_page("/a", "zebra")])
    create_finished_crawl(store, [build_page("/a", "giraffe")], "new")
    run_search("zebra")
    tabs_gui.wait_for_text("To include older text")
    select_option_with_keys(tabs_gui, "Crawl to search", "All crawls, all versions")
    tabs_gui.wait_until(lambda: [hit.crawl_id for hit in view.hits] == [old_crawl.id])


def test_url_search_lists_the_pages_that_link_to_it(store, view, tabs_gui, run_search):
    create_finished_crawl(store, [build_page("/a", f"[Guide](/gone) {SAMPLE_TEXT}"), build_page("/b")])
    run_search(f"{SITE_URL}/gone")
    tabs_gui.wait_for_text("1 page matches")
    assert [(hit.page.url, hit.snippet) for hit in view.hits] == [
        (f"{SITE_URL}/a", "Links to this URL as “Guide”")
    ]
