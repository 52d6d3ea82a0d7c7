"""A bar chart with one bar for each of a site's runs."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QEvent, QRect, Qt, Signal
from PySide6.QtGui import (
    QBrush,
    QColor,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from crawlmon.gui import theme
from crawlmon.gui.widgets import escape_tooltip
from crawlmon.model import Severity
from crawlmon.model.site import RunStatus, SiteRun
from crawlmon.utils.formatting import format_time, to_local_datetime

MAX_CHARTED_RUNS = 45
_MIN_SLOT_COUNT = 12
_MIN_AXIS_MAXIMUM = 10
# A bar above this multiple of the upper quartile is clipped, so that outliers do not flatten the rest.
_MAX_SCALE_FACTOR = 2.5
_SERIES_PATTERNS = (Qt.BrushStyle.SolidPattern, Qt.BrushStyle.Dense4Pattern, Qt.BrushStyle.Dense6Pattern)
_CROSS_SIZE = 4
_SWATCH_SIZE = 8


class Series(NamedTuple):
    label: str
    severity: Severity
    get_count: Callable[[SiteRun], int]


class RunChart(QWidget):
    """Stacks `series`. Each has its own fill pattern. A cross marks a run that was not accepted."""

    run_activated = Signal(int)  # A run ID, on a click or Enter.

    def __init__(self, title: str, *series: Series) -> None:
        super().__init__()
        self.runs: Sequence[SiteRun] = ()  # Oldest first.
        self._title = title
        self._series = series
        self._current_index = 0  # In `runs`: the bar that the arrow keys move.
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setFont(theme.get_font(0.85))
        self.setAccessibleName(f"{title} by run")

    def show_runs(self, runs: Sequence[SiteRun]) -> None:
        if runs != self.runs:
            self.runs = runs
            self._set_current_index(len(runs) - 1)

    def describe_run(self, run: SiteRun) -> str:
        counts_text = ", ".join(f"{series.get_count(run):,} {series.label}" for series in self._series)
        return f"{format_time(run.started_at, time.time())}, {run.status}: {counts_text}."

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            run = self._find_run(event.x())
            QToolTip.showText(event.globalPos(), escape_tooltip(self.describe_run(run) if run else ""), self)
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if run := self._find_run(event.position().x()):
            self.run_activated.emit(run.id)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        indexes_by_key: dict[int, int] = {
            Qt.Key.Key_Left: self._current_index - 1,
            Qt.Key.Key_Right: self._current_index + 1,
            Qt.Key.Key_Home: 0,
            Qt.Key.Key_End: len(self.runs) - 1,
        }
        if event.key() in indexes_by_key:
            self._set_current_index(indexes_by_key[event.key()])
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.runs:
            self.run_activated.emit(self.runs[self._current_index].id)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.runs:
            return
        line_height = self.fontMetrics().height() + 3
        plot_rect = self.rect().adjusted(0, line_height + 1, 0, -line_height - _CROSS_SIZE - 1)
        totals = [sum(series.get_count(run) for series in self._series) for run in self.runs]
        upper_quartile = sorted(totals)[(len(totals) - 1) * 3 // 4]
        axis_maximum = max(min(max(totals), round(_MAX_SCALE_FACTOR * upper_quartile)), _MIN_AXIS_MAXIMUM)
        separator_color = QColor(theme.get_color_scheme().separator)
        with QPainter(self) as painter:
            painter.fillRect(0, plot_rect.bottom() + 1, self.width(), 1, separator_color)
            self._paint_legend(painter, QRect(0, 0, self.width(), line_height))
            self._paint_bars(painter, plot_rect, totals, axis_maximum)
            axis_rect = QRect(0, plot_rect.bottom() + _CROSS_SIZE + 3, self.width(), line_height)
            if self.hasFocus():
                self._paint_current_run(painter, plot_rect, axis_rect)
            else:
                self._paint_axis(painter, axis_rect, axis_maximum)

    def _set_current_index(self, run_index: int) -> None:
        if 0 <= run_index < len(self.runs):
            self._current_index = run_index
            self.setAccessibleDescription(self.describe_run(self.runs[run_index]))
            self.update()

    def _paint_current_run(self, painter: QPainter, plot_rect: QRect, axis_rect: QRect) -> None:
        """Outline the current bar, and paint its counts in place of the axis labels."""
        slot_width = self._get_slot_width()
        painter.setPen(QColor(theme.get_color_scheme().text))
        painter.setBrush(Qt.BrushStyle.NoBrush)
        left = round(self._current_index * slot_width)
        painter.drawRect(left, plot_rect.top() - 2, max(round(slot_width) - 3, 1), plot_rect.height() + 2)
        run = self.runs[self._current_index]
        counts = (f"{count:,} {series.label}" for series in self._series if (count := series.get_count(run)))
        text = f"{format_time(run.started_at, time.time())}: {', '.join(counts) or 'none'}"
        elided_text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideLeft, axis_rect.width())
        painter.drawText(axis_rect, Qt.AlignmentFlag.AlignVCenter, elided_text)

    def _get_slot_width(self) -> float:
        return self.width() / max(len(self.runs), _MIN_SLOT_COUNT)

    def _find_run(self, x: float) -> SiteRun | None:
        run_index = int(x // self._get_slot_width())
        return self.runs[run_index] if 0 <= run_index < len(self.runs) else None

    def _paint_legend(self, painter: QPainter, rect: QRect) -> None:
        scheme = theme.get_color_scheme()
        alignment = Qt.AlignmentFlag.AlignVCenter
        painter.setFont(theme.get_font(0.85, bold=True))
        painter.setPen(QColor(scheme.text))
        rect.setLeft(painter.drawText(rect, alignment, self._title).right() + 10)
        painter.setFont(self.font())
        for series in self._series if len(self._series) > 1 else ():
            self._paint_segment(
                painter, QRect(rect.left(), rect.center().y() - 3, _SWATCH_SIZE, _SWATCH_SIZE), series
            )
            painter.setPen(QColor(scheme.muted))
            label_rect = rect.adjusted(_SWATCH_SIZE + 3, 0, 0, 0)
            rect.setLeft(painter.drawText(label_rect, alignment, series.label).right() + 7)

    def _paint_segment(self, painter: QPainter, rect: QRect, series: Series) -> None:
        color = theme.get_color_scheme().get_fill_color(series.severity)
        painter.setPen(color)
        painter.setBrush(QBrush(color, _SERIES_PATTERNS[self._series.index(series)]))
        painter.drawRect(rect.adjusted(0, 0, -1, -1))

    def _paint_bars(self, painter: QPainter, plot_rect: QRect, totals: list[int], axis_maximum: int) -> None:
        scheme = theme.get_color_scheme()
        slot_width = self._get_slot_width()
        for run_index, (run, total) in enumerate(zip(self.runs, totals, strict=True)):
            left = round(run_index * slot_width)
            width = max(round((run_index + 1) * slot_width) - left - 2, 1)
            bar_top = plot_rect.bottom() + 1
            for series in self._series:
                if not (count := series.get_count(run)):
                    continue
                height = max(round(count / max(axis_maximum, total) * plot_rect.height()), 2)
                bar_top -= height
                self._paint_segment(painter, QRect(left, bar_top, width, height), series)
            if run.status is not RunStatus.ACCEPTED:
                x, y = left + (width - _CROSS_SIZE) // 2, plot_rect.bottom() + 3
                painter.setPen(QColor(scheme.text))
                painter.drawLine(x, y, x + _CROSS_SIZE, y + _CROSS_SIZE)
                painter.drawLine(x, y + _CROSS_SIZE, x + _CROSS_SIZE, y)
            if total > axis_maximum:  # A gap marks a clipped bar.
                painter.fillRect(left, plot_rect.top() + 4, width, 2, QColor(scheme.surface))

    def _paint_axis(self, painter: QPainter, rect: QRect, axis_maximum: int) -> None:
        """Paint the scale and the dates of the first and the last run, as far as they fit in `rect`."""
        first_label, last_label = (
            f"{(start_time := to_local_datetime(run.started_at)).day} {start_time:%b}"
            for run in (self.runs[0], self.runs[-1])
        )
        scale_label = f"scale 0 to {axis_maximum:,}"
        measure_text = self.fontMetrics().horizontalAdvance
        bars_width = round(len(self.runs) * self._get_slot_width()) - 2
        scale_left = (rect.width() - measure_text(scale_label)) // 2
        if bars_width < rect.width() * 0.8:  # The date of the last run takes the center.
            scale_left = rect.width() - measure_text(scale_label)
        painter.setPen(QColor(theme.get_color_scheme().muted))
        painted_rects: list[QRect] = []
        for left, text in (
            (scale_left, scale_label),
            (0, first_label),
            (bars_width - measure_text(last_label), last_label if last_label != first_label else ""),
        ):
            text_rect = QRect(left, rect.top(), measure_text(text) + 6, rect.height())
            if not any(map(text_rect.intersects, painted_rects)):
                painter.drawText(text_rect, Qt.AlignmentFlag.AlignVCenter, text)
                painted_rects.append(text_rect)
