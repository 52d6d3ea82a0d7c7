"""The segmented progress bar."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from crawlmon.gui import theme
from crawlmon.gui.presenter import ProgressSegments

_MIN_SEGMENT_PIXELS = 3.0


def paint_progress_bar(painter: QPainter, bar_rect: QRectF, progress: ProgressSegments) -> None:
    """Paint `progress` in `bar_rect`. If `progress.total` is None, stripes distinguish it from a full bar."""
    color_scheme = theme.get_color_scheme()
    outline = QPainterPath()
    outline.addRoundedRect(bar_rect, bar_rect.height() / 2, bar_rect.height() / 2)
    painter.save()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.fillPath(outline, QColor(color_scheme.track))

    segments = [(severity, page_count) for severity, page_count in progress.segments if page_count]
    total_count = max(progress.total or 0, sum(page_count for _, page_count in segments))
    # Reserve `_MIN_SEGMENT_PIXELS` per segment, so that one missing page among thousands is visible.
    proportional_width = bar_rect.width() - _MIN_SEGMENT_PIXELS * len(segments)
    left = bar_rect.left()
    for severity, page_count in segments:
        width = _MIN_SEGMENT_PIXELS + proportional_width * page_count / total_count
        segment_path = QPainterPath()
        segment_path.addRect(QRectF(left, bar_rect.top(), width, bar_rect.height()))
        painter.fillPath(outline.intersected(segment_path), color_scheme.get_fill_color(severity))
        left += width

    if progress.total is None and segments:
        painter.setClipPath(outline, Qt.ClipOperation.IntersectClip)
        stripe_color = QColor(color_scheme.track)
        stripe_color.setAlpha(150)
        painter.setPen(QPen(stripe_color, 5))
        for x in range(int(bar_rect.left()), int(bar_rect.right()), 12):
            painter.drawLine(
                QPointF(x, bar_rect.bottom() + 2), QPointF(x + bar_rect.height(), bar_rect.top() - 2)
            )
    painter.restore()


class SegmentedBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.progress = ProgressSegments((), None)
        self.setFixedHeight(10)
        self.setAccessibleName("Progress")

    def show_progress(self, progress: ProgressSegments) -> None:
        if progress != self.progress:
            self.progress = progress
            self.setToolTip("The crawl's size is not known yet." if progress.total is None else "")
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_progress_bar(painter, QRectF(self.rect()), self.progress)
