import pytest

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.gui.crawl.pages_tab import PagesTab
from tests.support.exports import SAMPLE_TEXT
from tests.support.gui_views import (
    build_page,
    create_finished_crawl,
    get_column_cells,
    select_option_with_keys,
)

_PAGES = [
    *(build_page(f"/{name}", f"{name} {SAMPLE_TEXT}") for name in ("one", "two", "three")),
    build_page("/private", "Please sign in to continue.\n\n" + "Terms\n\n" * 30 + "Password\n\n" * 20),
    build_page("/app", "Loading…"),
]


@pytest.fixture
def crawl(store):
    return assess_crawl(store, create_finished_crawl(store, _PAGES).id)


def test_suspect_filter_follows_override_from_preview(store, crawl, open_crawl, tabs, tabs_gui):
    open_crawl(crawl, "Pages")
    pages_tab = tabs.get_tab(PagesTab)
    table, banner = pages_tab.page_table.table, pages_tab.preview.verdict_banner
    select_option_with_keys(tabs_gui, "Page filter", "Suspect")
    tabs_gui.wait_until(lambda: get_column_cells(table, 5) == ["sign-in", "loading"])
    assert banner.get_text() == "This page looks like a sign-in form."

    banner.button.click()
    tabs_gui.wait_until(lambda: get_column_cells(table) == ["/app"])
    tabs_gui.wait_until(lambda: banner.get_text() == "This page looks like a loading screen.")
    assert store.crawls.require_by_id(crawl.id).suspect_count == 1
