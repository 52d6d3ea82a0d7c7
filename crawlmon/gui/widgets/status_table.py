"""A short table of alerts or actions, with one column colored by severity."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QSize
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from crawlmon.gui import theme
from crawlmon.gui.widgets import escape_tooltip, to_single_line
from crawlmon.model import Severity

_STATUS_HEADER = "Status"
_CELL_PADDING = QSize(20, 12)


class StatusRow(NamedTuple):
    cells: tuple[str, ...]
    severity: Severity | None


class StatusTable[K: Hashable](QTreeWidget):
    """`headers` must include "Status". The columns in `stretched_columns` share the remaining width."""

    def __init__(
        self, accessible_name: str, headers: Sequence[str], stretched_columns: Sequence[int]
    ) -> None:
        super().__init__()
        self._rows: dict[K, StatusRow] = {}
        self._status_column = headers.index(_STATUS_HEADER)
        self.setAccessibleName(accessible_name)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setHeaderLabels(headers)
        self.header().setStretchLastSection(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        for column in stretched_columns:
            self.header().setSectionResizeMode(column, QHeaderView.ResizeMode.Stretch)

    def get_selected_key(self) -> K | None:
        row_index = self.currentIndex().row()
        return list(self._rows)[row_index] if 0 <= row_index < len(self._rows) else None

    def set_rows(self, rows: Mapping[K, StatusRow]) -> None:
        """Select a row that is new, and otherwise keep the selection. Emits no signal."""
        if rows == self._rows:
            return
        added_keys = [key for key in rows if key not in self._rows]
        selected_key = added_keys[0] if added_keys else self.get_selected_key()
        self._rows = dict(rows)
        self.blockSignals(True)
        self.clear()
        for key, row in rows.items():
            item = QTreeWidgetItem(self, [to_single_line(cell) for cell in row.cells])
            for column, cell in enumerate(row.cells):
                item.setToolTip(column, escape_tooltip(cell))
                item.setSizeHint(column, self.fontMetrics().size(0, item.text(column)) + _CELL_PADDING)
            if key == selected_key or self.topLevelItemCount() == 1:
                self.setCurrentItem(item)
        self._apply_colors()
        self.blockSignals(False)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.PaletteChange:
            self._apply_colors()

    def _apply_colors(self) -> None:
        for row_index, row in enumerate(self._rows.values()):
            if row.severity and (item := self.topLevelItem(row_index)):
                item.setForeground(self._status_column, theme.get_color_scheme().get_text_color(row.severity))
