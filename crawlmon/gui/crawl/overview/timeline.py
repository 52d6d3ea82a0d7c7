"""A chart of a crawl's received and recovered pages over time, and of the receiver's downtime."""

from math import ceil

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from crawlmon.gui import theme
from crawlmon.gui.widgets import escape_tooltip
from crawlmon.model import Crawl
from crawlmon.store.timeline import HEARTBEAT_INTERVAL_SECONDS, TimeBucket, TimelineRepository
from crawlmon.utils.formatting import format_duration, format_time, pluralize

_BUCKET_DURATIONS_SECONDS = (1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90, 120, 180, 300, 450, 600, 900, 1800, 3600)
_MIN_BAR_PIXELS = 7
_MIN_BUCKET_COUNT = 48
_AXIS_HEIGHT_PIXELS = 17
# Clip bars at this multiple of the highest `non_recovered_count`, so that a burst of recovered pages
# does not dominate the scale.
_MAX_SCALE_FACTOR = 1.5


class TimelineChart(QWidget):
    def __init__(self, timeline: TimelineRepository) -> None:
        super().__init__()
        self.buckets: list[TimeBucket] = []
        self.downtime_intervals: list[tuple[float, float]] = []
        self._timeline = timeline
        self._now = self._end_time = 0.0
        self._is_running = False
        self.setFont(theme.get_font(0.85))
        self.setAccessibleName("Timeline of received pages")

    def show_crawl(self, crawl: Crawl, now: float) -> None:
        start_time = int(crawl.started_at)
        end_time = max(crawl.ended_at or now, crawl.last_page_at or 0, start_time)
        min_bucket_seconds = (end_time - start_time + 1) / max(
            self.width() // _MIN_BAR_PIXELS, _MIN_BUCKET_COUNT
        )
        bucket_seconds = next(
            (
                bucket_seconds
                for bucket_seconds in _BUCKET_DURATIONS_SECONDS
                if bucket_seconds >= min_bucket_seconds
            ),
            ceil(min_bucket_seconds / 3600) * 3600,
        )
        bucket_count = max(ceil((end_time - start_time + 1) / bucket_seconds), _MIN_BUCKET_COUNT)
        buckets = self._timeline.list_buckets(crawl.id, start_time, bucket_seconds, bucket_count)
        downtime_intervals: list[tuple[float, float]] = []
        for downtime_start, downtime_end in self._timeline.list_downtime(start_time, end_time):
            # A page received after the last heartbeat before a system sleep shows that the receiver was still
            # up. In a short downtime, such a page is indistinguishable from the first page after the
            # downtime.
            is_long_downtime = downtime_end - downtime_start > 2 * HEARTBEAT_INTERVAL_SECONDS
            if is_long_downtime and (
                last_sample_time := self._timeline.get_last_sample_time(
                    crawl.id, downtime_start, downtime_start + HEARTBEAT_INTERVAL_SECONDS + 1
                )
            ):
                downtime_intervals.append((last_sample_time + 1, downtime_end))
            elif downtime_end - downtime_start >= 1:
                downtime_intervals.append((downtime_start, downtime_end))
        is_running = not crawl.has_ended
        if (
            buckets == self.buckets
            and downtime_intervals == self.downtime_intervals
            and int(end_time) == int(self._end_time)
            and is_running == self._is_running
        ):
            return
        self.buckets = buckets
        self.downtime_intervals = downtime_intervals
        self._now = now
        self._end_time = end_time
        self._is_running = is_running
        self.setAccessibleDescription(" ".join(map(self._format_downtime, downtime_intervals[-5:])))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.buckets:
            return
        with QPainter(self) as painter:
            baseline_y = self.height() - _AXIS_HEIGHT_PIXELS
            painter.fillRect(0, baseline_y, self.width(), 1, QColor(theme.get_color_scheme().separator))
            self._paint_downtime(painter, baseline_y)
            self._paint_bars(painter, baseline_y)
            self._paint_axis(painter, baseline_y)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.buckets:
            QToolTip.showText(event.globalPos(), escape_tooltip(self.get_tooltip_text(event.x())), self)
            return True
        return super().event(event)

    def get_tooltip_text(self, x: int) -> str:
        bucket = self.buckets[min(max(x, 0) * len(self.buckets) // self.width(), len(self.buckets) - 1)]
        if not (page_count := bucket.non_recovered_count + bucket.recovered_count):
            downtime_intervals = (
                interval
                for interval in self.downtime_intervals
                if interval[0] < bucket.end and interval[1] > bucket.start
            )
            return next(map(self._format_downtime, downtime_intervals), "")
        recovered_text = f", {bucket.recovered_count:,} of them recovered" if bucket.recovered_count else ""
        duration_text = format_duration(bucket.end - bucket.start)
        start_text = format_time(bucket.start, self._now)
        return f"{start_text}: {pluralize(page_count, 'page')} in {duration_text}{recovered_text}"

    def _format_downtime(self, interval: tuple[float, float]) -> str:
        start_time, end_time = interval
        duration_text = format_duration(end_time - start_time)
        return f"Not listening for {duration_text} from {format_time(start_time, self._now)}."

    def _get_x_position(self, timestamp: float) -> float:
        start_time = self.buckets[0].start
        end_time = self.buckets[-1].end
        return (timestamp - start_time) / (end_time - start_time) * self.width()

    def _paint_downtime(self, painter: QPainter, baseline_y: int) -> None:
        color_scheme = theme.get_color_scheme()
        painter.setPen(QColor(color_scheme.muted))
        for downtime_start, downtime_end in self.downtime_intervals:
            rect = QRectF(
                self._get_x_position(downtime_start),
                0,
                max(self._get_x_position(downtime_end) - self._get_x_position(downtime_start), 2),
                baseline_y,
            )
            painter.fillRect(rect, QColor(color_scheme.inset_background))
            for text in ("not listening", "not\nlistening"):
                if self.fontMetrics().size(0, text).width() + 6 < rect.width():
                    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)
                    break

    def _paint_bars(self, painter: QPainter, baseline_y: int) -> None:
        color_scheme = theme.get_color_scheme()
        max_page_count = max(bucket.non_recovered_count + bucket.recovered_count for bucket in self.buckets)
        axis_maximum = (
            min(
                max_page_count, max(bucket.non_recovered_count for bucket in self.buckets) * _MAX_SCALE_FACTOR
            )
            or max_page_count
            or 1
        )
        bucket_width = self.width() / len(self.buckets)
        for bucket_index, bucket in enumerate(self.buckets):
            left = round(bucket_index * bucket_width)
            width = round((bucket_index + 1) * bucket_width) - left - 2
            bar_top = baseline_y
            for page_count, color in (
                (bucket.non_recovered_count, color_scheme.active),
                (bucket.recovered_count, color_scheme.good),
            ):
                if page_count:
                    height = min(
                        max(
                            round(
                                page_count
                                / max(axis_maximum, bucket.non_recovered_count + bucket.recovered_count)
                                * baseline_y
                            ),
                            2,
                        ),
                        bar_top,
                    )
                    bar_top -= height
                    painter.fillRect(left, bar_top, width, height, QColor(color))

    def _paint_axis(self, painter: QPainter, baseline_y: int) -> None:
        """Paint the time labels. Where two would overlap, only the earlier element of `labels` is painted."""
        end_label = "now" if self._is_running else format_time(self._end_time, self._now)
        measure_width = self.fontMetrics().horizontalAdvance
        labels = [
            (0.0, format_time(self.buckets[0].start, self._now)),
            (self._get_x_position(self._end_time) - measure_width(end_label), end_label),
        ]
        labels += [
            (self._get_x_position(downtime_start), format_time(downtime_start, self._now))
            for downtime_start, _ in self.downtime_intervals
        ]
        painter.setPen(QColor(theme.get_color_scheme().muted))
        painted_rects: dict[str, QRectF] = {}
        for x, text in labels:
            rect = QRectF(max(x, 0), baseline_y + 2, measure_width(text) + 8, _AXIS_HEIGHT_PIXELS - 2)
            if text not in painted_rects and not any(map(rect.intersects, painted_rects.values())):
                painter.drawText(rect, Qt.AlignmentFlag.AlignVCenter, text)
                painted_rects[text] = rect
