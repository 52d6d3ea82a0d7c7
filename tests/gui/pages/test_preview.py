import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from crawlmon.gui import theme
from crawlmon.gui.pages.preview import PagePreview
from tests.support.crawls import build_document
from tests.support.exports import SITE_URL
from tests.support.gui_views import (
    Key,
    build_page,
    create_finished_crawl,
    get_viewer_text,
    is_view_idle,
    press_key,
    select_option_with_keys,
)


@pytest.fixture
def preview(workspace):
    return PagePreview(workspace)


@pytest.fixture
def tabs_gui(preview, show_view):
    return show_view(preview)


@pytest.fixture
def preview_document(store, preview, tabs_gui):
    def show_page(document, query=""):
        crawl = create_finished_crawl(store, [document])
        preview.show_page(store.pages.list_range(crawl.id, 0, 1)[0], query)
        tabs_gui.wait_until(lambda: is_view_idle(preview))
        return get_viewer_text(preview.text_viewer)

    return show_page


def click_text(browser, text):
    cursor = browser.document().find(text)
    cursor.setPosition(cursor.selectionStart() + 2)
    QTest.mouseClick(browser.viewport(), Qt.MouseButton.LeftButton, pos=browser.cursorRect(cursor).center())


def test_preview_shows_rendered_markdown_and_source(preview_document, tabs_gui, preview):
    markdown = "# Head\n\nSome **bold** words."
    assert preview_document(build_page("/a", markdown)).split() == ["Head", "Some", "bold", "words."]
    select_option_with_keys(tabs_gui, "Text format", "Markdown")
    tabs_gui.wait_until(lambda: get_viewer_text(preview.text_viewer) == markdown)


def test_preview_loads_no_images_or_style_sheets(preview_document, preview, tmp_path):
    QImage(4, 4, QImage.Format.Format_RGB32).save(str(image_path := tmp_path / "dot.png"))
    displayed_text = preview_document(
        build_page("/a", f"![dot]({image_path.as_uri()}) <img src='{image_path}'> <link href='{image_path}'>")
    )
    assert displayed_text.startswith("[Image: dot] <img src=")
    assert not any(
        text_format.isImageFormat()
        for text_format in preview.text_viewer.text_browser.document().allFormats()
    )


def test_preview_opens_only_http_links_on_click(preview_document, tabs_gui, preview, opened_urls):
    preview_document(
        build_page("/docs/a", "[sibling](b?x=1) [disk](file:///etc/hosts) [mail](mailto:a@example.com)")
    )
    assert opened_urls == []
    for link_text in ("disk", "mail", "sibling"):
        click_text(preview.text_viewer.text_browser, link_text)
    tabs_gui.click_button("Open")
    assert opened_urls == [f"{SITE_URL}/docs/b?x=1", f"{SITE_URL}/docs/a"]
    assert "sibling" in get_viewer_text(preview.text_viewer)


def test_preview_disables_open_button_for_non_http_url(preview_document, tabs_gui):
    preview_document(build_document("file:///etc/hosts"))
    assert tabs_gui.find_button("Open") is None


def test_metadata_tab_lists_fields_with_signed_urls_redacted(preview_document, tabs_gui, preview):
    preview_document(
        build_page("/a", robots=["index", "follow"])
        | {"screenshot": "https://cdn.example.com/s.png?sig=SECRET"}
    )
    tabs_gui.open_tab("Metadata")
    displayed_text = tabs_gui.wait_until(
        lambda: (
            "Received via" in get_viewer_text(preview.text_viewer) and get_viewer_text(preview.text_viewer)
        )
    )
    assert '["index", "follow"]' in displayed_text
    assert "s.png?***" in displayed_text
    assert "SECRET" not in displayed_text


def test_preview_shows_extracted_text_of_html_only_page(preview_document):
    displayed_text = preview_document(
        {"html": "<script>x()</script><p>Plain &amp; simple</p>", "metadata": build_page("/a")["metadata"]}
    )
    assert displayed_text.endswith("Plain & simple")


def test_preview_highlights_matches_at_correct_offsets_after_emoji(preview_document, tabs_gui, preview):
    preview_document(build_page("/a", "🎉🎉 A **café** and a cafe."), "cafe")
    highlights = preview.text_viewer.text_browser.extraSelections()
    assert [highlight.cursor.selectedText() for highlight in highlights] == ["café", "cafe"]
    tabs_gui.click_button("Next match")
    tabs_gui.wait_for_text("Match 2 of 2")


def test_preview_navigates_matches_across_parts(preview_document, tabs_gui, preview):
    filler = "Some filler words.\n\n" * 40_000
    displayed_text = preview_document(
        build_page("/a", f"{filler}First needle.\n\n{filler}Last needle."), "needle"
    )
    assert "First needle." in displayed_text
    assert len(displayed_text) < 25_000
    tabs_gui.click_button("Next match")
    tabs_gui.wait_until(lambda: "Last needle." in get_viewer_text(preview.text_viewer))
    assert preview.text_viewer.part_input.value() == preview.text_viewer.part_input.maximum()


def test_preview_paginates_long_page_without_loss(preview_document, tabs_gui, preview):
    displayed_text = preview_document(
        build_page("/a", "\n\n".join(f"Line {line_index}." for line_index in range(500)))
    )
    while tabs_gui.find_button("Next part"):
        tabs_gui.click_button("Next part")
        tabs_gui.wait_until(lambda: is_view_idle(preview))
        displayed_text += get_viewer_text(preview.text_viewer)
    assert re.findall(r"\d+", displayed_text) == [str(line_index) for line_index in range(500)]


def test_preview_applies_changed_color_scheme(preview_document, tabs_gui, preview):
    preview_document(build_page("/a", "[link](/b)"))
    try:
        theme.apply_color_scheme(QApplication.instance(), theme.DARK_SCHEME)
        tabs_gui.wait_until(
            lambda: theme.DARK_SCHEME.active_text in preview.text_viewer.text_browser.toHtml()
        )
    finally:
        theme.apply_color_scheme(QApplication.instance(), theme.LIGHT_SCHEME)


def test_preview_releases_focus_on_tab_despite_links(preview_document, tabs_gui, preview):
    preview_document(build_page("/a", "[one](/1) [two](/2)"))
    browser = preview.text_viewer.text_browser
    browser.setFocus()
    press_key(browser, Key.Key_Tab)
    assert preview.focusWidget() is preview.tab_bar
