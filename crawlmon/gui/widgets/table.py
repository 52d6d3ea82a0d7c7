"""A virtualized table. It paints the visible rows in one `paintEvent`, and never iterates over other rows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QKeyEvent, QKeySequence, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from crawlmon.gui import theme
from crawlmon.gui.widgets import escape_tooltip
from crawlmon.gui.widgets.table_cells import (
    ALIGN_LEFT,
    ALIGN_RIGHT,
    CELL_PADDING_PIXELS,
    Cell,
    Column,
    paint_cell,
)

__all__ = ["ALIGN_LEFT", "ALIGN_RIGHT", "Cell", "Column", "RowCells", "VirtualTable"]

type _AnyModelIndex = QModelIndex | QPersistentModelIndex

_CursorAction = QAbstractItemView.CursorAction
_ROOT_INDEX = QModelIndex()
_TEXT_ROLES = (
    Qt.ItemDataRole.DisplayRole,
    Qt.ItemDataRole.ToolTipRole,
    Qt.ItemDataRole.AccessibleDescriptionRole,
)

type RowCells = Sequence[Cell] | None  # None while the row is loading.


class _TableModel(QAbstractTableModel):
    def __init__(self, table: VirtualTable) -> None:
        super().__init__(table)
        self.row_count = 0
        self.columns: Sequence[Column] = ()
        self._get_cells = table.get_cells

    def rowCount(self, parent: _AnyModelIndex = _ROOT_INDEX) -> int:
        return 0 if parent.isValid() else self.row_count

    def columnCount(self, parent: _AnyModelIndex = _ROOT_INDEX) -> int:
        return len(self.columns)

    def data(self, index: _AnyModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role in _TEXT_ROLES and (cells := self._get_cells(index.row())):
            cell = cells[index.column()]
            if role == Qt.ItemDataRole.AccessibleDescriptionRole:
                return cell.tooltip
            text = f"{cell.text} {cell.suffix}" if cell.suffix else cell.text
            return escape_tooltip(cell.tooltip or text) if role == Qt.ItemDataRole.ToolTipRole else text
        return None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        if orientation is Qt.Orientation.Horizontal and section < len(self.columns):
            if role == Qt.ItemDataRole.DisplayRole:
                return self.columns[section].title
            if role == Qt.ItemDataRole.TextAlignmentRole:
                return ALIGN_RIGHT if self.columns[section].align_right else ALIGN_LEFT
        return None


class VirtualTable(QTableView):
    user_selection_changed = Signal()  # The user changed the selection or the current row.
    row_activated = Signal(int)  # The row index, on Enter or a double click.
    copy_requested = Signal()

    def __init__(
        self,
        accessible_name: str,
        columns: Sequence[Column],
        get_cells: Callable[[int], RowCells],
        *,
        multi_select: bool = False,
    ) -> None:
        super().__init__()
        self.get_cells = get_cells
        self._is_programmatic_change = False
        self._model = _TableModel(self)
        self.setModel(self._model)
        self.setAccessibleName(accessible_name)
        selection_modes = QAbstractItemView.SelectionMode
        self.setSelectionMode(
            selection_modes.ExtendedSelection if multi_select else selection_modes.SingleSelection
        )
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerItem)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 12)
        header = self.horizontalHeader()
        # With the table's selection model, the header would query every selected row on each paint.
        header.setSelectionModel(QItemSelectionModel(self._model, header))
        header.setSectionsClickable(False)
        header.sectionResized.connect(self._on_column_resized)
        self._user_column_widths: dict[int, int] = {}
        self._is_fitting_columns = False
        self.doubleClicked.connect(lambda index: self.row_activated.emit(index.row()))
        self.set_columns(columns)

    @property
    def row_count(self) -> int:
        return self._model.row_count

    @property
    def columns(self) -> Sequence[Column]:
        return self._model.columns

    @property
    def current_row(self) -> int | None:
        """The current row if it is selected, otherwise the first selected row; None without a selection."""
        selected_ranges = self.get_selected_ranges()
        if not selected_ranges:
            return None
        row = self.currentIndex().row()
        return row if any(row in row_range for row_range in selected_ranges) else selected_ranges[0].start

    @property
    def visible_rows(self) -> range:
        top_row = self.verticalScrollBar().value()
        return range(
            top_row, top_row + self.viewport().height() // self.verticalHeader().defaultSectionSize() + 1
        )

    def get_selected_ranges(self) -> list[range]:
        selection = self.selectionModel().selection()
        selection_ranges = map(selection.at, range(selection.count()))
        row_ranges = (
            range(selection_range.top(), selection_range.bottom() + 1) for selection_range in selection_ranges
        )
        return sorted(row_ranges, key=lambda row_range: row_range.start)

    def get_selected_count(self) -> int:
        return sum(map(len, self.get_selected_ranges()))

    def set_columns(self, columns: Sequence[Column]) -> None:
        if columns != self._model.columns:
            self._model.beginResetModel()
            self._model.columns = columns
            self._model.row_count = 0
            self._user_column_widths = {}
            self._model.endResetModel()
            self._fit_columns()

    def set_column_title(self, column_index: int, title: str) -> None:
        columns = self._model.columns = list(self.columns)
        columns[column_index] = columns[column_index]._replace(title=title)
        self._model.headerDataChanged.emit(Qt.Orientation.Horizontal, column_index, column_index)

    def reset_rows(self, row_count: int) -> None:
        """Reset the model to `row_count` rows, clear the selection and scroll to the top."""
        self._model.beginResetModel()
        self._model.row_count = row_count
        self._model.endResetModel()
        self.scroll_to_row(0)

    def set_row_count(self, row_count: int) -> None:
        """Append or remove rows at the end to reach `row_count`, and repaint. Preserves the selection."""
        self._is_programmatic_change = True
        if row_count > self.row_count:
            self._model.beginInsertRows(_ROOT_INDEX, self.row_count, row_count - 1)
            self._model.row_count = row_count
            self._model.endInsertRows()
        elif row_count < self.row_count:
            self._model.beginRemoveRows(_ROOT_INDEX, row_count, self.row_count - 1)
            self._model.row_count = row_count
            self._model.endRemoveRows()
        self._is_programmatic_change = False
        self.viewport().update()

    def scroll_to_row(self, top_row: int) -> None:
        self.executeDelayedItemsLayout()
        self.updateGeometries()
        self.verticalScrollBar().setValue(top_row)

    def select_rows(self, rows: Iterable[int], current_row: int | None = None) -> None:
        """Select `rows` without scrolling or emitting `user_selection_changed`."""
        selection = QItemSelection()
        for row in rows:
            selection.select(self._model.index(row, 0), self._model.index(row, len(self.columns) - 1))
            current_row = row if current_row is None else current_row
        selection_flags = QItemSelectionModel.SelectionFlag
        self._is_programmatic_change = True
        self.setAutoScroll(False)
        if current_row is not None:
            self.selectionModel().setCurrentIndex(self._model.index(current_row, 0), selection_flags.NoUpdate)
        self.selectionModel().select(selection, selection_flags.ClearAndSelect)
        self.setAutoScroll(True)
        self._is_programmatic_change = False

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        # The base method sends an accessibility event per cell; the event from `currentChanged` is
        # sufficient.
        self.viewport().update()
        if not self._is_programmatic_change:
            self.user_selection_changed.emit()

    def currentChanged(self, current: _AnyModelIndex, previous: _AnyModelIndex) -> None:
        super().currentChanged(current, previous)
        self.viewport().update()
        if not self._is_programmatic_change and current.isValid() and previous.isValid():
            self.user_selection_changed.emit()

    def keyboardSearch(self, search: str) -> None:
        """Disable type-ahead search, because the base method reads every row."""

    def moveCursor(
        self, action: QAbstractItemView.CursorAction, modifiers: Qt.KeyboardModifier
    ) -> QModelIndex:
        """Map Home and End to the first and last row. The base method moves within the current row."""
        if action in (_CursorAction.MoveHome, _CursorAction.MoveEnd):
            return self._model.index(0 if action is _CursorAction.MoveHome else self.row_count - 1, 0)
        return super().moveCursor(action, modifiers)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy_requested.emit()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.current_row is not None:
            self.row_activated.emit(self.current_row)
        else:
            super().keyPressEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_columns()
        super().resizeEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        color_scheme = theme.get_color_scheme()
        selected_ranges = self.get_selected_ranges()
        row_height = self.verticalHeader().defaultSectionSize()
        focused_row = self.currentIndex().row()
        column_extents = [
            (
                column_index,
                self.columnViewportPosition(column_index) + CELL_PADDING_PIXELS,
                self.columnWidth(column_index) - 2 * CELL_PADDING_PIXELS,
            )
            for column_index in range(len(self.columns))
            if not self.isColumnHidden(column_index)
        ]
        first_row = max(self.rowAt(0), 0)
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for row in range(first_row, min(first_row + len(self.visible_rows) + 1, self.row_count)):
                row_rect = QRect(0, self.rowViewportPosition(row), self.viewport().width(), row_height)
                if any(row in row_range for row_range in selected_ranges):
                    painter.fillRect(row_rect, QColor(color_scheme.active_background))
                if row == focused_row and self.hasFocus():
                    painter.fillRect(row_rect.x(), row_rect.y(), 2, row_height, QColor(color_scheme.active))
                cells = self.get_cells(row)
                for extent_index, (column_index, left, width) in enumerate(column_extents):
                    cell_rect = QRect(left, row_rect.y(), width, row_height)
                    if cells:
                        column = self.columns[column_index]
                        if column.is_url:  # A URL extends over the empty cells after it.
                            for next_index, next_left, next_width in column_extents[extent_index + 1 :]:
                                if cells[next_index].text:
                                    break
                                cell_rect.setWidth(next_left + next_width - left)
                        self.paint_cell(painter, cell_rect, row, column, cells[column_index])
                    else:
                        placeholder_rect = cell_rect.adjusted(
                            0, row_height // 3, -width // 4, -row_height // 3
                        )
                        painter.fillRect(placeholder_rect, QColor(color_scheme.inset_background))

    def paint_cell(self, painter: QPainter, cell_rect: QRect, row: int, column: Column, cell: Cell) -> None:
        paint_cell(painter, cell_rect, column, cell)

    def _on_column_resized(self, column_index: int, _old_width: int, width: int) -> None:
        if not self._is_fitting_columns and self.horizontalHeader().underMouse():
            self._user_column_widths[column_index] = width

    def _fit_columns(self) -> None:
        font_metrics = self.fontMetrics()
        available_width = self.viewport().width()
        width_in_characters = self.width() / font_metrics.horizontalAdvance("0")
        visible_columns = {
            column_index: column
            for column_index, column in enumerate(self.columns)
            if column.min_table_characters <= width_in_characters
        }
        widths = {
            column_index: max(
                font_metrics.horizontalAdvance(column.sample_text) + 10,
                font_metrics.horizontalAdvance(column.title) + 14,
            )
            + 2 * CELL_PADDING_PIXELS
            for column_index, column in visible_columns.items()
            if column.sample_text
        }
        stretch_factors = {
            column_index: column.stretch_factor
            for column_index, column in visible_columns.items()
            if column_index not in widths
        }
        remaining_width = available_width - sum(widths.values())
        widths |= {
            column_index: max(remaining_width * stretch_factor // sum(stretch_factors.values()), 60)
            for column_index, stretch_factor in stretch_factors.items()
        }
        widths |= self._user_column_widths  # Applied last, so that no other column shrinks.
        self._is_fitting_columns = True
        for column_index in range(len(self.columns)):
            self.setColumnHidden(column_index, column_index not in visible_columns)
            if column_index in visible_columns:
                self.setColumnWidth(column_index, widths[column_index])
        self._is_fitting_columns = False
