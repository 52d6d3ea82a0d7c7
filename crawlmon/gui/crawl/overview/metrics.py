"""A row of metric tiles, each with a value above its caption."""

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QWidget

from crawlmon.gui.presenter import Metric
from crawlmon.gui.widgets import ElidedLabel, StatusDot, create_hbox, create_vbox, escape_tooltip

_MAX_METRICS = 7


class _MetricTile(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._value_label = ElidedLabel(scale=1.45, bold=True)
        self._status_dot = StatusDot()
        self._caption_label = ElidedLabel(role="muted")
        self.setLayout(
            create_vbox(
                self._value_label,
                create_hbox(self._status_dot, (self._caption_label, 1), spacing=6),
                spacing=0,
            )
        )
        self.hide()

    def show_metric(self, metric: Metric) -> None:
        self._value_label.setText(metric.value)
        self._caption_label.setText(metric.caption)
        self._status_dot.set_severity(metric.severity)
        self.setToolTip(escape_tooltip(metric.tooltip))
        self.setAccessibleName(f"{metric.value} {metric.caption}")

    def sizeHint(self) -> QSize:
        return super().sizeHint().expandedTo(QSize(56, 0))


class MetricsRow(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.metrics: list[Metric] = []
        self._tiles = [_MetricTile() for _ in range(_MAX_METRICS)]
        self.setLayout(create_hbox(*self._tiles, spacing=14))

    def show_metrics(self, metrics: list[Metric]) -> None:
        if metrics == self.metrics:
            return
        self.metrics = metrics
        for tile_index, tile in enumerate(self._tiles):
            if tile_index < len(metrics):
                tile.show_metric(metrics[tile_index])
            tile.setVisible(tile_index < len(metrics))
