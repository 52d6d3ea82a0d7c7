"""A table of any length that reads the rows around its viewport on a worker thread."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from PySide6.QtCore import Signal
from PySide6.QtGui import QResizeEvent

from crawlmon.gui.background_query import QueryRunner, run_in_index
from crawlmon.gui.links import copy_urls
from crawlmon.gui.pages.row_window import PREFETCH_ROWS
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.store.index import PageIndex


class UrlRow(Protocol):
    @property
    def url(self) -> str: ...


# Takes a start index and a limit. Returns those rows, and the total row count.
type RowReader[T] = Callable[[PageIndex, int, int], tuple[Sequence[T], int]]


class PagedTable[T: UrlRow](VirtualTable):
    """Ctrl+C copies the URLs of the selected rows."""

    # Emitted when rows are loaded or the selection changes. Read `current_item` and `row_count`.
    changed = Signal()
    item_activated = Signal(object)

    def __init__(
        self,
        workspace: Workspace,
        accessible_name: str,
        columns: Sequence[Column],
        build_cells: Callable[[T], Sequence[Cell]],
    ) -> None:
        super().__init__(accessible_name, columns, self._get_row_cells, multi_select=True)
        self._workspace = workspace
        self._build_cells = build_cells
        self._read_rows: RowReader[T] | None = None
        self._start_index = 0
        self._items: Sequence[T] = ()
        self.current_item: T | None = None  # Stays set while its row is scrolled out of `_items`.
        self._current_item_row: int | None = None
        self._query_runner = QueryRunner(workspace, self)
        self._query_runner.failed.connect(workspace.show_error)
        self.verticalScrollBar().valueChanged.connect(self._load_missing_rows)
        self.user_selection_changed.connect(self._update_current_item)
        self.row_activated.connect(lambda: self.current_item and self.item_activated.emit(self.current_item))
        self.copy_requested.connect(lambda: workspace.start_task("copy URLs", self._copy_selected_urls()))

    def show_rows(self, read_rows: RowReader[T] | None) -> None:
        """Clear the table, then list the rows of `read_rows` and select the first."""
        self._query_runner.cancel_query()
        self._read_rows = read_rows
        self._items = ()
        self.reset_rows(0)
        self._update_current_item()
        self.reload_rows()

    def reload_rows(self) -> None:
        """Read the rows again. The scroll position and the selected row indexes stay."""
        if read_rows := self._read_rows:
            start_index = max(self.visible_rows.start - PREFETCH_ROWS, 0)
            limit = self.visible_rows.stop + PREFETCH_ROWS - start_index
            self._query_runner.submit_query(
                lambda index: read_rows(index, start_index, limit), partial(self._on_rows_read, start_index)
            )

    def reload_reordered_rows(self, find_row: Callable[[PageIndex, str], int | None]) -> None:
        """Like `reload_rows`, but the selection follows `current_item`. `find_row` takes the item's URL."""
        item, row, read_rows = self.current_item, self.current_row, self._read_rows
        if item is None or row is None or read_rows is None:
            self.reload_rows()
            return
        visible_rows = self.visible_rows

        def read_moved_rows(index: PageIndex) -> tuple[int, int, tuple[Sequence[T], int]]:
            new_row = find_row(index, item.url)
            row_offset = 0 if new_row is None else new_row - row
            start_index = max(visible_rows.start + row_offset - PREFETCH_ROWS, 0)
            return (
                row_offset,
                start_index,
                read_rows(index, start_index, len(visible_rows) + 2 * PREFETCH_ROWS),
            )

        def show_moved_rows(result: tuple[int, int, tuple[Sequence[T], int]]) -> None:
            row_offset, start_index, (items, row_count) = result
            if row_offset and self.current_row == row:
                self._start_index, self._items = start_index, items
                self.set_row_count(row_count)
                self._current_item_row = row + row_offset
                self.select_rows([row + row_offset])
                if row in visible_rows and row + row_offset not in self.visible_rows:
                    self.scroll_to_row(max(visible_rows.start + row_offset, 0))
            self._on_rows_read(start_index, (items, row_count))

        self._query_runner.submit_query(read_moved_rows, show_moved_rows)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._load_missing_rows()

    def _get_item(self, row_index: int) -> T | None:
        item_index = row_index - self._start_index
        return self._items[item_index] if 0 <= item_index < len(self._items) else None

    def _get_row_cells(self, row_index: int) -> RowCells:
        item = self._get_item(row_index)
        return None if item is None else self._build_cells(item)

    def _on_rows_read(self, start_index: int, result: tuple[Sequence[T], int]) -> None:
        self._start_index = start_index
        self._items, row_count = result
        self.set_row_count(row_count)
        if row_count and self.current_row is None:
            self.select_rows([min(self.visible_rows.start, row_count - 1)])
        self._update_current_item()
        if self._items or start_index >= row_count > 0:
            self._load_missing_rows(interrupt_query=True)

    def _load_missing_rows(self, *_: object, interrupt_query: bool = False) -> None:
        edge_rows = (self.visible_rows.start, min(self.visible_rows.stop, self.row_count) - 1)
        has_missing_rows = self.row_count and any(self._get_item(row) is None for row in edge_rows)
        if has_missing_rows and (interrupt_query or not self._query_runner.is_busy):
            self.reload_rows()

    def _update_current_item(self) -> None:
        row = self.current_row
        item = None if row is None else self._get_item(row)
        if item is not None or row != self._current_item_row:
            self.current_item = item
        self._current_item_row = row
        self.changed.emit()

    async def _copy_selected_urls(self) -> None:
        if (read_rows := self._read_rows) and (ranges := self.get_selected_ranges()):

            def read_urls(index: PageIndex) -> list[str]:
                return [item.url for rows in ranges for item in read_rows(index, rows.start, len(rows))[0]]

            copy_urls(self._workspace, await run_in_index(self._workspace, read_urls))
