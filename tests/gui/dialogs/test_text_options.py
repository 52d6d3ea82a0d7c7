import pytest

from crawlmon.gui.pages.preview import PagePreview
from tests.support.exports import read_jsonl
from tests.support.gui_views import (
    build_page,
    create_finished_crawl,
    get_viewer_text,
    select_option_with_keys,
)


@pytest.fixture
def crawl(store):
    pages = [build_page(f"/{index}", f"Menu\n\nRead [part {index}](/part).\n\nFooter") for index in range(4)]
    return create_finished_crawl(store, pages)


@pytest.mark.parametrize(("format_title", "field_name"), [("JSON Lines", "markdown"), ("Chunks", "text")])
def test_export_dialog_writes_clean_text(
    crawl, open_crawl, tabs, tabs_gui, tmp_path, format_title, field_name
):
    open_crawl(crawl)
    tabs.open_export_dialog()
    tabs_gui.wait_for_text("4 pages, an estimated")
    tabs_gui.click_button("C&lean text: remove menus, footers and link targets")
    select_option_with_keys(tabs_gui, "Format", format_title)
    tabs_gui.fill_field("Save to", str(tmp_path / "out.jsonl"))
    tabs_gui.click_button("Export")
    tabs_gui.wait_for_text("Wrote 4")
    assert read_jsonl(tmp_path / "out.jsonl")[0][field_name] == "Read part 0."


def test_preview_shows_what_cleaning_removes(crawl, store, workspace, show_view):
    preview = PagePreview(workspace)
    gui = show_view(preview)
    preview.show_page(store.pages.list_range(crawl.id, 0, 1)[0])
    select_option_with_keys(gui, "Text format", "Clean text")
    gui.wait_until(lambda: "(/part)" in get_viewer_text(preview.text_viewer))
    assert preview.text_viewer.full_text.startswith("-Menu\n-Read [part 0](/part).\n+Read part 0.")
