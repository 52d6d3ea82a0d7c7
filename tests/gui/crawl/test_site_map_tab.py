import pytest
from PySide6.QtWidgets import QSplitter

from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.crawl.site_map_tab import NODES_PER_BATCH, SiteMapTab
from crawlmon.gui.crawl.tabs import CrawlTabs
from crawlmon.gui.window_settings import WindowSettings
from tests.support.gui_views import (
    Key,
    build_page,
    create_finished_crawl,
    create_running_crawl,
    get_column_cells,
    press_key,
)


@pytest.fixture
def site_map_tab(tabs):
    return tabs.get_tab(SiteMapTab)


def get_child_texts(item):
    return [(item.child(index).text(0), item.child(index).text(1)) for index in range(item.childCount())]


def wait_for_host_item(tabs_gui, site_map_tab):
    return tabs_gui.wait_until(
        lambda: (host_item := site_map_tab.tree.topLevelItem(0)) and host_item.childCount() and host_item
    )


def test_tree_node_loads_children_on_expand_and_filters_table(
    store, open_crawl, tabs, tabs_gui, site_map_tab
):
    open_crawl(
        create_finished_crawl(store, [build_page("/docs/a"), build_page("/docs/b"), build_page("/docs-old")]),
        "Site structure",
    )
    host_item = wait_for_host_item(tabs_gui, site_map_tab)
    assert get_child_texts(host_item) == [("docs", "2"), ("docs-old", "1")]
    assert get_child_texts(host_item.child(0)) == []
    press_key(site_map_tab.tree, Key.Key_Down)
    press_key(site_map_tab.tree, Key.Key_Right)
    tabs_gui.wait_until(lambda: get_child_texts(host_item.child(0)) == [("a", "1"), ("b", "1")])
    tabs_gui.wait_until(lambda: get_column_cells(site_map_tab.page_table.table) == ["/docs/a", "/docs/b"])
    tabs_gui.click_button("Show in Pages")
    tabs_gui.wait_until(
        lambda: get_column_cells(tabs.get_tab(PagesTab).page_table.table) == ["/docs/a", "/docs/b"]
    )
    assert tabs_gui.wait_for_field("Page filter").currentText() == "/docs"


def test_tree_preserves_selection_when_nodes_are_inserted(store, open_crawl, tabs_gui, site_map_tab):
    open_crawl(create_running_crawl(store, [build_page("/m")]), "Site structure")
    host_item = wait_for_host_item(tabs_gui, site_map_tab)
    press_key(site_map_tab.tree, Key.Key_Down)
    create_running_crawl(store, [build_page("/a"), build_page("/m/x"), build_page("/z")])
    tabs_gui.wait_until(lambda: get_child_texts(host_item) == [("a", "1"), ("m", "2"), ("z", "1")])
    assert site_map_tab.tree.currentItem().text(0) == "m"


def test_splitter_state_uses_released_settings_key(
    store, data_directory, workspace, open_crawl, tabs, tabs_gui, site_map_tab
):
    open_crawl(create_finished_crawl(store, [build_page("/a")]), "Site structure")
    wait_for_host_item(tabs_gui, site_map_tab)
    splitter = site_map_tab.findChild(QSplitter)
    splitter.moveSplitter(500, 1)
    window_settings = WindowSettings(data_directory)
    tabs.save_layout(window_settings)
    assert window_settings.get_widget_state("tabs/Site map") == splitter.saveState()

    restored_tabs = CrawlTabs(workspace)
    restored_tabs.restore_layout(window_settings)
    assert restored_tabs.get_tab(SiteMapTab).findChild(QSplitter).saveState() == splitter.saveState()


def test_tree_loads_child_nodes_in_batches(store, open_crawl, tabs_gui, site_map_tab):
    open_crawl(
        create_finished_crawl(
            store, [build_page(f"/{index:03}", "") for index in range(NODES_PER_BATCH + 5)]
        ),
        "Site structure",
    )
    host_item = wait_for_host_item(tabs_gui, site_map_tab)
    assert get_child_texts(host_item)[NODES_PER_BATCH:] == [("Show more…", "")]
    press_key(site_map_tab.tree, Key.Key_End)
    site_map_tab.tree.itemActivated.emit(site_map_tab.tree.currentItem(), 0)
    tabs_gui.wait_until(
        lambda: (
            [name for name, _ in get_child_texts(host_item)]
            == [f"{index:03}" for index in range(NODES_PER_BATCH + 5)]
        )
    )
