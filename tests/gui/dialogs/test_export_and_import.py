import json
import zipfile
from pathlib import Path

import pytest

from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.crawl.site_map_tab import SiteMapTab
from crawlmon.gui.dialogs.import_dialog import import_directory, import_file
from tests.support.crawls import add_pages
from tests.support.exports import SITE_URL, read_jsonl
from tests.support.gui_views import (
    CTRL,
    build_numbered_pages,
    build_page,
    click_header,
    click_row,
    create_finished_crawl,
    create_running_crawl,
    get_top_cell,
    select_option_with_keys,
    submit_file_dialog,
)


@pytest.fixture
def output_path(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "pages.jsonl"


def submit_export(tabs_gui, output_path):
    tabs_gui.fill_field("Save to", str(output_path))
    tabs_gui.click_button("Export")


def read_url_paths(output_path):
    return [row["url"].removeprefix(SITE_URL) for row in read_jsonl(output_path)]


def test_export_dialog_shows_estimate_then_report(
    store, open_crawl, tabs, tabs_gui, output_path, opened_urls
):
    open_crawl(
        create_finished_crawl(
            store, [build_page("/a"), build_page("/thin", "Hi"), build_page("/gone", status=404)]
        )
    )
    tabs.open_export_dialog()
    tabs_gui.wait_for_text("3 pages, an estimated")
    assert "tokens" in tabs_gui.get_visible_text()
    tabs_gui.click_button("T&hin pages")
    tabs_gui.wait_for_text("2 pages, an estimated")
    submit_export(tabs_gui, output_path)
    tabs_gui.wait_for_text("Excluded 1 page: 1 thin.\nThe crawl is reconciled")
    assert read_url_paths(output_path) == ["/a", "/gone"]
    tabs_gui.click_button("Open directory")
    assert opened_urls == [output_path.parent.as_uri()]
    tabs_gui.click_button("Close")
    tabs_gui.wait_for_no_dialog()
    tabs.open_export_dialog()
    assert tabs_gui.wait_for_field("Save to").text().startswith(str(output_path.parent))


def test_filtered_export_includes_unindexed_pages(store, open_crawl, tabs, tabs_gui, output_path):
    create_running_crawl(store, [build_page("/a", "zebra"), build_page("/b")])
    open_crawl(add_pages(store, "job", [build_page("/c", "zebra")]))
    tabs_gui.fill_field("Filter pages", "zebra")
    tabs_gui.wait_for_text("1 of 3 pages")
    tabs.open_export_dialog()
    tabs_gui.wait_for_text("1 more page will be indexed and filtered first.")
    submit_export(tabs_gui, output_path)
    tabs_gui.wait_for_text("The crawl is still running")
    assert read_url_paths(output_path) == ["/a", "/c"]


def test_selection_export_is_unaffected_by_new_pages(store, open_crawl, tabs, tabs_gui, output_path):
    open_crawl(create_running_crawl(store, build_numbered_pages([6, 2, 4])))
    table = tabs.get_tab(PagesTab).page_table.table
    tabs_gui.wait_until(lambda: table.row_count)
    click_header(table, "URL")
    tabs_gui.wait_until(lambda: get_top_cell(table) == "/p/00002")
    click_row(table, 2, CTRL)
    tabs.open_export_dialog()
    create_running_crawl(store, build_numbered_pages([1, 3]))
    select_option_with_keys(tabs_gui, "Pages", "The 2 selected pages")
    submit_export(tabs_gui, output_path)
    tabs_gui.wait_for_text("Wrote 2 pages")
    assert read_url_paths(output_path) == ["/p/00006", "/p/00002"]


def test_incremental_export_lists_removed_pages(store, open_crawl, tabs, tabs_gui, output_path):
    create_finished_crawl(store, [build_page("/same"), build_page("/old")], "old", scope="all", page_limit=9)
    open_crawl(
        create_finished_crawl(
            store, [build_page("/same"), build_page("/new")], "new", scope="all", page_limit=9
        )
    )
    tabs.open_export_dialog()
    select_option_with_keys(tabs_gui, "Changed since", "example.com")
    submit_export(tabs_gui, output_path)
    tabs_gui.wait_for_text("Listed 1 removed page")
    assert read_url_paths(output_path) == ["/new"]
    assert read_url_paths(output_path.with_suffix(".removed.jsonl")) == ["/old"]


def test_incremental_export_includes_suspect_pages_on_request(store, open_crawl, tabs, tabs_gui, output_path):
    create_finished_crawl(store, [build_page("/a"), build_page("/b")], "old")
    open_crawl(create_finished_crawl(store, [build_page("/a"), build_page("/b", "Busy", status=429)], "new"))
    tabs.open_export_dialog()
    checkbox_text = "&Include suspect pages, which may replace good text"
    assert tabs_gui.find_button(checkbox_text) is None
    select_option_with_keys(tabs_gui, "Changed since", "example.com")
    tabs_gui.wait_for_text("Comparison: 1 suspect.")
    tabs_gui.click_button(checkbox_text)
    submit_export(tabs_gui, output_path)
    tabs_gui.wait_for_text("Wrote 1 page")
    assert read_url_paths(output_path) == ["/b"]


def test_output_suffix_matches_selected_format(store, open_crawl, tabs, tabs_gui, output_path):
    open_crawl(create_finished_crawl(store, [build_page("/a")]))
    tabs.open_export_dialog()
    tabs_gui.click_button("&Browse…")
    submit_file_dialog(tabs_gui, output_path)
    tabs_gui.wait_until(lambda: tabs_gui.wait_for_field("Save to").text() == str(output_path))
    select_option_with_keys(tabs_gui, "Format", "CSV")
    assert tabs_gui.wait_for_field("Save to").text() == str(output_path.with_suffix(".csv"))
    select_option_with_keys(tabs_gui, "Format", "Markdown files")
    tabs_gui.click_button("Single &zip file")
    tabs_gui.click_button("Export")
    tabs_gui.wait_for_text("Wrote 1 page")
    assert "example.com/a.md" in zipfile.ZipFile(output_path.with_suffix(".zip")).namelist()


def test_export_overwrites_file_only_after_confirmation(store, open_crawl, tabs, tabs_gui, output_path):
    output_path.write_text("existing content")
    open_crawl(create_finished_crawl(store, [build_page("/a")]))
    tabs.open_export_dialog()
    submit_export(tabs_gui, output_path)
    tabs_gui.wait_for_text("already exists")
    tabs_gui.click_button("Cancel")
    tabs_gui.wait_until(lambda: tabs_gui.find_button("Export"))
    assert output_path.read_text() == "existing content"
    tabs_gui.click_button("Export")
    tabs_gui.click_button("Replace")
    tabs_gui.wait_for_text("Wrote 1 page")
    assert read_url_paths(output_path) == ["/a"]


def test_failed_or_stopped_export_writes_nothing_and_preserves_form(
    store, open_crawl, tabs, tabs_gui, output_path
):
    open_crawl(create_finished_crawl(store, [build_page("/a")]))
    tabs.open_export_dialog()
    submit_export(tabs_gui, output_path.parent / "missing" / "pages.jsonl")
    tabs_gui.wait_for_text("does not exist")
    submit_export(tabs_gui, output_path)
    tabs_gui.click_button("Stop")
    tabs_gui.wait_for_text("Stopped.")
    assert list(output_path.parent.iterdir()) == []
    assert tabs_gui.wait_for_field("Save to").text() == str(output_path)


def test_import_shows_report_and_requests_crawl(qtbot, workspace, tabs, tabs_gui, output_path):
    output_path.write_text(
        json.dumps({"status": "completed", "completed": 2, "data": build_numbered_pages(range(2))})
    )
    with qtbot.waitSignal(workspace.crawl_requested, timeout=60_000) as signal_blocker:
        import_file(workspace, tabs)
        submit_file_dialog(tabs_gui, output_path)
    tabs_gui.wait_for_text("Imported 2 pages.\nThe crawl is reconciled")
    assert workspace.crawls[signal_blocker.args[0]].page_count == 2


def test_import_directory_reads_markdown_files(workspace, tabs, tabs_gui, tmp_path):
    (input_directory := tmp_path / "notes").mkdir()
    (input_directory / "a.md").write_text("# Beans")
    import_directory(workspace, tabs)
    submit_file_dialog(tabs_gui, input_directory)
    tabs_gui.wait_for_text("Imported 1 page.")


def test_import_shows_error_for_invalid_json(workspace, tabs, tabs_gui, output_path):
    output_path.write_text("{html}")
    import_file(workspace, tabs)
    submit_file_dialog(tabs_gui, output_path)
    tabs_gui.wait_for_text("The file is not valid JSON")
    tabs_gui.click_button("Close")
    tabs_gui.wait_for_no_dialog()
    assert workspace.crawls == {}


def test_incremental_export_has_own_estimate_and_suffix_and_reuses_exclusions(
    store, open_crawl, tabs, tabs_gui, output_path
):
    old_crawl = create_finished_crawl(
        store, [build_page("/same"), build_page("/old")], "old", scope="all", page_limit=9
    )
    open_crawl(old_crawl)
    tabs.open_export_dialog()
    tabs_gui.click_button("T&hin pages")
    submit_export(tabs_gui, output_path)
    tabs_gui.click_button("Close")
    tabs_gui.wait_for_no_dialog()
    open_crawl(
        create_finished_crawl(
            store,
            [build_page("/same"), build_page("/new"), build_page("/thin", "Hi")],
            "new",
            scope="all",
            page_limit=9,
        )
    )
    tabs_gui.open_tab("Changes")
    tabs_gui.click_button("Export changes…")
    tabs_gui.wait_for_text("About 1 page, an estimated")
    assert tabs_gui.wait_for_field("Save to").text().endswith("-changed.jsonl")
    select_option_with_keys(tabs_gui, "Changed since", "No baseline")
    tabs_gui.wait_for_text("2 pages, an estimated")
    assert "changed" not in Path(tabs_gui.wait_for_field("Save to").text()).name
    tabs_gui.fill_field("Save to", str(output_path))
    select_option_with_keys(tabs_gui, "Changed since", "example.com")
    assert tabs_gui.wait_for_field("Save to").text() == str(output_path)
    tabs_gui.click_button("Cancel")
    tabs_gui.wait_for_no_dialog()
    tabs_gui.open_tab("Pages")
    tabs.open_export_dialog()
    tabs_gui.wait_for_text("3 pages, an estimated")


def test_export_defaults_to_pages_of_current_tab(store, open_crawl, tabs, tabs_gui):
    documents = [build_page("/docs/a"), build_page("/docs/b"), build_page("/thin", "Short.")]
    create_finished_crawl(store, documents[:1], "old")
    open_crawl(create_finished_crawl(store, documents))

    def assert_estimate(expected_text):
        tabs.open_export_dialog()
        tabs_gui.wait_for_text(expected_text)
        tabs_gui.active_window.reject()

    select_option_with_keys(tabs_gui, "Page filter", "Thin")
    tabs_gui.wait_for_text("1 of 3 pages")
    assert_estimate("1 page, an estimated")
    tabs_gui.open_tab("Changes")
    tabs_gui.wait_for_text("2 added")
    assert_estimate("Comparison: 2 added")
    tabs_gui.open_tab("Site structure")
    tabs_gui.wait_for_text("3 of 3 pages")
    tree = tabs.get_tab(SiteMapTab).tree
    tree.setCurrentItem(tabs_gui.wait_until(lambda: tree.topLevelItem(0).child(0)))
    assert_estimate("2 pages, an estimated")
