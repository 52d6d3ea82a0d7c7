import asyncio

from crawlmon.model import CrawlmonError
from crawlmon.services.crawls import rename_crawl
from tests.support.crawls import add_pages, build_document


def test_workspace_detects_commit_by_another_connection(qtbot, workspace, store):
    with qtbot.waitSignal(workspace.crawls_changed) as signal_blocker:
        crawl = add_pages(store, "job", [build_document("https://example.com/")])
    assert signal_blocker.args == [[crawl.id]]
    assert workspace.crawls[crawl.id].page_count == 1


def test_run_in_store_refreshes_crawls_before_returning(workspace, store, run_coroutine):
    crawl = add_pages(store, "job", [])

    async def rename_and_get_label():
        await workspace.run_in_store(lambda thread_store: rename_crawl(thread_store, crawl.id, "Docs"))
        return workspace.crawls[crawl.id].label

    assert run_coroutine(rename_and_get_label()) == "Docs"


def test_start_task_shows_expected_error_and_omits_unexpected_error_text(qtbot, workspace):
    async def raise_error(error):
        await asyncio.sleep(0)
        raise error

    workspace.start_task("expected", raise_error(CrawlmonError("The API key was rejected.")))
    workspace.start_task("unexpected", raise_error(KeyError("fc-secret")))
    qtbot.waitUntil(lambda: len(workspace.messages) == 2)
    expected_error_message, unexpected_error_message = workspace.messages
    assert expected_error_message == "The API key was rejected."
    assert "KeyError" in unexpected_error_message
    assert "fc-secret" not in unexpected_error_message
    workspace.messages.clear()
