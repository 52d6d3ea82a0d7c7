import asyncio

from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.workers.runner import run_in_subprocess
from tests.support.audits import ORIGIN, build_linked_page
from tests.support.gui_views import Key, click_row, create_finished_crawl, get_column_cells, press_key


def test_links_tab_lists_link_states_and_follows_links(
    store, open_crawl, tabs, tabs_gui, opened_urls, monkeypatch
):
    audit_gate = asyncio.Event()

    async def run_after_gate(*arguments):
        await audit_gate.wait()
        return await run_in_subprocess(*arguments)

    monkeypatch.setattr("crawlmon.gui.audit_runner.run_in_subprocess", run_after_gate)
    documents = [
        build_linked_page("/", "/guide", "https://other.test/", "/gone"),
        build_linked_page("/guide"),
        build_linked_page("/gone", status=404),
    ]
    open_crawl(create_finished_crawl(store, documents))
    preview = tabs.get_tab(PagesTab).preview
    outgoing_table, incoming_table = preview.links_view.outgoing_table, preview.links_view.incoming_table
    tabs_gui.open_tab("Links")
    tabs_gui.wait_until(lambda: outgoing_table.row_count)
    assert get_column_cells(outgoing_table) == ["/guide", "other.test/", "/gone"]
    assert get_column_cells(outgoing_table, 2) == ["…"] * 3
    assert not incoming_table.isVisible()
    audit_gate.set()
    tabs_gui.wait_until(lambda: get_column_cells(outgoing_table, 2) == ["broken", "ok", "not checked"])
    assert get_column_cells(outgoing_table) == ["/gone", "/guide", "other.test/"]
    assert incoming_table.isVisible()
    for row in (2, 1):
        click_row(outgoing_table, row)
        press_key(outgoing_table, Key.Key_Return)
    assert opened_urls == ["https://other.test/"]
    tabs_gui.wait_until(lambda: get_column_cells(incoming_table, 1) == ["to /guide"])
    assert preview.page.url == f"{ORIGIN}/guide"
    press_key(incoming_table, Key.Key_Return)
    tabs_gui.wait_until(lambda: preview.page.url == f"{ORIGIN}/")
