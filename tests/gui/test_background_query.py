import threading

from PySide6.QtWidgets import QWidget

from crawlmon.gui.background_query import QueryRunner
from crawlmon.model import CrawlmonError

_INFINITE_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def test_submit_query_interrupts_running_query(qtbot, workspace):
    parent = QWidget()
    query_runner = QueryRunner(workspace, parent)
    query_started = threading.Event()
    second_query_submitted = threading.Event()
    results = []

    def run_infinite_query(index):
        query_started.set()
        second_query_submitted.wait()  # The first interrupt arrives before the statement starts.
        return index.db.execute(_INFINITE_QUERY).get

    query_runner.submit_query(run_infinite_query, results.append)
    qtbot.waitUntil(query_started.is_set, timeout=60_000)
    query_runner.submit_query(lambda _: threading.current_thread(), results.append)
    second_query_submitted.set()
    qtbot.waitUntil(lambda: not query_runner.is_busy, timeout=60_000)
    assert len(results) == 1
    assert results[0] is not threading.main_thread()
    parent.close()


def test_query_error_emits_failed_with_message(qtbot, workspace):
    def raise_error(_):
        raise CrawlmonError("This crawl has been deleted.")

    query_runner = QueryRunner(workspace, workspace)
    with qtbot.waitSignal(query_runner.failed, timeout=60_000) as signal_blocker:
        query_runner.submit_query(raise_error, print)
    assert signal_blocker.args == ["This crawl has been deleted."]
