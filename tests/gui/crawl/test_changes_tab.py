import pytest

from crawlmon.gui.crawl.changes_tab import ChangesTab
from crawlmon.services.verdicts import override_verdicts
from tests.support.crawls import build_document
from tests.support.exports import SITE_URL
from tests.support.gui_views import (
    build_page,
    click_row,
    create_finished_crawl,
    create_running_crawl,
    get_column_cells,
    get_viewer_text,
    select_option_with_keys,
    submit_file_dialog,
)

_FULL_CRAWL_OPTIONS = {"scope": "all", "page_limit": 100}
_OLD_PAGES = [
    build_page("/same"),
    build_page("/price", "It costs 10 euros."),
    build_page("/old", "Farewell."),
]
_NEW_PAGES = [build_page("/same"), build_page("/price", "It costs 12 euros."), build_page("/new", "Welcome.")]


@pytest.fixture
def changes_tab(tabs):
    return tabs.get_tab(ChangesTab)


def test_changes_tab_compares_with_previous_crawl_of_same_host(
    store, open_crawl, tabs_gui, changes_tab, tmp_path
):
    create_finished_crawl(store, _OLD_PAGES, "old", **_FULL_CRAWL_OPTIONS)
    open_crawl(create_finished_crawl(store, _NEW_PAGES, "new", **_FULL_CRAWL_OPTIONS), "Changes")
    tabs_gui.wait_for_text("1 added, 1 removed, 1 changed, 1 unchanged")
    assert get_column_cells(changes_tab.table, 1) == ["/new", "/old", "/price"]
    click_row(changes_tab.table, 1)
    tabs_gui.wait_until(lambda: get_viewer_text(changes_tab.text_viewer) == "Farewell.")
    select_option_with_keys(tabs_gui, "Change type", "Changed 1")
    tabs_gui.wait_until(
        lambda: "\u2212 It costs 10 euros.\n+ It costs 12 euros." in get_viewer_text(changes_tab.text_viewer)
    )

    tabs_gui.click_button("Save CSV…")
    submit_file_dialog(tabs_gui, csv_path := tmp_path / "changes.csv")
    tabs_gui.wait_until(csv_path.exists)
    assert f'"removed","{SITE_URL}/old"' in csv_path.read_text()
    tabs_gui.click_button("Export changes…")
    assert tabs_gui.wait_for_field("Changed since").currentText().endswith("(3 pages)")


def test_changes_tab_reports_not_seen_and_allows_recompare_while_crawl_runs(
    store, open_crawl, tabs_gui, changes_tab
):
    create_finished_crawl(store, _OLD_PAGES, "old", **_FULL_CRAWL_OPTIONS)
    open_crawl(create_running_crawl(store, _OLD_PAGES[:2], "new"), "Changes")
    tabs_gui.wait_for_text("Not seen. The new crawl is still running.")
    assert tabs_gui.find_button("Compare again") is None
    create_running_crawl(store, _OLD_PAGES[2:], "new")
    tabs_gui.click_button("Compare again")
    tabs_gui.wait_for_text("3 pages are unchanged.")


def test_changes_tab_accepts_any_baseline_without_previous_crawl(store, open_crawl, tabs_gui):
    create_finished_crawl(store, [build_document("https://example.org/")], "other")
    open_crawl(create_finished_crawl(store, _NEW_PAGES), "Changes")
    tabs_gui.wait_for_text("No earlier crawl of this site")
    select_option_with_keys(tabs_gui, "Crawl to compare with", "example.org")
    tabs_gui.wait_for_text("3 added, 1 not seen")


def test_changes_tab_separates_minor_changes_and_suspect_pages(store, open_crawl, tabs_gui, changes_tab):
    def build_pages(day, price, text):
        return [
            build_page("/faq", text),
            build_page("/news", f"No news. Updated 2026-01-0{day}"),
            build_page("/price", f"It costs {price} euros."),
        ]

    create_finished_crawl(store, build_pages(1, 10, None), "old")
    crawl = create_finished_crawl(store, build_pages(2, 99, "Loading..."), "new")
    open_crawl(crawl, "Changes")
    tabs_gui.wait_for_text("1 changed, 1 minor change, 1 suspect, 0 unchanged")
    assert get_column_cells(changes_tab.table, 0) == ["changed", "minor", "suspect"]
    assert get_column_cells(changes_tab.table, 2) == ["+1 \u22121", "+1 \u22121", "+1 \u221281"]
    click_row(changes_tab.table, 2)
    tabs_gui.wait_for_text("The new version is suspect: loading.")

    override_verdicts(store, crawl.id, [changes_tab.comparison.suspect[0].new_id], False)
    tabs_gui.click_button("Compare again")
    tabs_gui.wait_for_text("2 changed, 1 minor change, 0 unchanged")
