"""Index queries on worker threads, and a base class for views that refresh only while visible."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.store import Store
from crawlmon.store.errors import USER_FACING_ERRORS, format_error
from crawlmon.store.index import InterruptError, PageIndex
from crawlmon.utils.async_tasks import TaskSet, run_in_thread

type _QueryRequest = tuple[Callable[[PageIndex], Any], Callable[[Any], object]]

# SQLite ignores an interrupt that arrives between two statements, so it is repeated at this interval.
_INTERRUPT_INTERVAL_SECONDS = 0.05
_INDEX_REFRESH_DELAY_MS = 300


async def run_in_index[T](workspace: Workspace, query: Callable[[PageIndex], T]) -> T:
    """Run `query` on a worker thread. Unlike with `QueryRunner`, a later query does not interrupt it."""

    def run_with_index(store: Store) -> T:
        with PageIndex(store) as index:
            return query(index)

    return await workspace.run_in_store(run_with_index)


class QueryRunner(QObject):
    """Runs one index query at a time on a worker thread with its own SQLite connections.

    `submit_query` interrupts the running query.
    """

    failed = Signal(str)
    finished = Signal()

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self.is_busy = False
        self._is_closed = False
        self._data_directory = workspace.data_directory
        self._index: PageIndex | None = None
        self._pending_request: _QueryRequest | None = None
        self._tasks = tasks = TaskSet(workspace.report_unexpected_error)
        self.destroyed.connect(lambda: tasks.cancel())
        workspace.closing.connect(self._close)

    def submit_query[T](self, query: Callable[[PageIndex], T], on_result: Callable[[T], object]) -> None:
        """`query` must not access widgets. `on_result` is skipped if the query is cancelled or replaced."""
        self.cancel_query()
        if self._is_closed:
            return
        self._pending_request = (query, on_result)
        if not self.is_busy:
            self.is_busy = True
            self._tasks.start("process queries", self._process_requests())

    def cancel_query(self) -> None:
        self._pending_request = None
        if self.is_busy and self._index:
            self._index.interrupt_query()

    def _close(self) -> None:
        self._is_closed = True
        self.cancel_query()
        self._tasks.cancel()

    async def _process_requests(self) -> None:
        try:
            while request := self._pending_request:
                query, on_result = request
                query_task = self._tasks.start(
                    "execute query", run_in_thread(partial(self._execute_query, query))
                )
                while not query_task.done():
                    await asyncio.wait([query_task], timeout=_INTERRUPT_INTERVAL_SECONDS)
                    if self._pending_request is not request and self._index:
                        self._index.interrupt_query()
                if self._pending_request is request:
                    self._pending_request = None
                    if query_task.exception():
                        self.failed.emit(
                            "The query failed with an unexpected error. See the log for details."
                        )
                    elif isinstance(result := query_task.result(), CrawlmonError):
                        self.failed.emit(str(result))
                    else:
                        on_result(result)
        finally:
            self.is_busy = False
        self.finished.emit()

    def _execute_query(self, query: Callable[[PageIndex], object]) -> object:
        try:
            self._index = self._index or PageIndex(Store(self._data_directory))
            return query(self._index)
        except USER_FACING_ERRORS as error:
            return CrawlmonError(format_error(error))
        except InterruptError:
            return CrawlmonError("The query was interrupted.")


class AutoRefreshView(QWidget):
    """Calls `refresh` when stale and visible, at least `refresh_interval_ms` after the previous query."""

    def __init__(self, workspace: Workspace, refresh_interval_ms: int) -> None:
        super().__init__()
        self.workspace = workspace
        self.crawl_id: int | None = None
        self.query_runner = QueryRunner(workspace, self)
        self._is_stale = False
        self._is_visible = False
        self._cooldown_timer = create_timer(self, refresh_interval_ms, self._refresh_if_due, single_shot=True)
        self._index_refresh_timer = create_timer(
            self, _INDEX_REFRESH_DELAY_MS, self.mark_stale, single_shot=True
        )
        self.query_runner.finished.connect(self._cooldown_timer.start)
        workspace.crawls_changed.connect(self._on_crawls_changed)

    @property
    def crawl(self) -> Crawl | None:
        return None if self.crawl_id is None else self.workspace.get_crawl(self.crawl_id)

    def refresh(self) -> None:
        raise NotImplementedError

    def clear_crawl(self) -> None:
        """Reset `crawl_id` and cancel the running query."""
        self.crawl_id = None
        self.query_runner.cancel_query()

    def mark_stale(self) -> None:
        self._is_stale = True
        self._refresh_if_due()

    def schedule_index_refresh(self) -> None:
        """Refresh after `_INDEX_REFRESH_DELAY_MS`. A lagging index emits no signal when it advances."""
        self._index_refresh_timer.start()

    def refresh_now(self) -> None:
        """Cancel the running query and refresh without the cooldown, or when next shown if hidden."""
        self.query_runner.cancel_query()
        self._is_stale = not self._is_visible
        if self._is_visible:
            self.refresh()

    def showEvent(self, event: QShowEvent) -> None:
        self._is_visible = True
        if self._is_stale:
            self.refresh_now()

    def hideEvent(self, event: QHideEvent) -> None:
        self._is_visible = False

    def _on_crawls_changed(self, crawl_ids: list[int]) -> None:
        if self.crawl_id in crawl_ids:
            self.mark_stale()

    def _refresh_if_due(self) -> None:
        if (
            self._is_stale
            and self._is_visible
            and not self.query_runner.is_busy
            and not self._cooldown_timer.isActive()
        ):
            self._is_stale = False
            self.refresh()
