import pytest

from crawlmon.gui.pages.preview import PagePreview
from crawlmon.services.screenshots import save_screenshots_in_background
from tests.support.gui_views import build_page, create_finished_crawl
from tests.support.screenshots import PNG_DATA_URI, build_screenshot_document


@pytest.fixture
def preview(workspace):
    return PagePreview(workspace)


def test_screenshot_tab_shows_image_once_saved_and_hides_without_link(store, preview, show_view):
    gui = show_view(preview)
    crawl = create_finished_crawl(store, [build_screenshot_document(PNG_DATA_URI), build_page("/b")])
    screenshot_page, text_page = store.pages.list_range(crawl.id, 0, 2)
    tab_index = preview.tab_bar.count() - 1
    preview.show_page(screenshot_page)
    gui.wait_until(lambda: preview.tab_bar.isTabVisible(tab_index))
    gui.open_tab("Screenshot")
    image_column = preview.screenshot_view.image_column
    with save_screenshots_in_background(store.data_directory, poll_interval_seconds=0.01):
        gui.wait_until(image_column.isVisible)
    assert image_column.grab().toImage().pixelColor(0, 0).name() == "#2080e0"

    preview.show_page(text_page)
    gui.wait_until(lambda: not preview.tab_bar.isTabVisible(tab_index))
    assert preview.tab_bar.currentIndex() == 0
