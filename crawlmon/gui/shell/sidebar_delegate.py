"""Paints the rows of the sidebar."""

from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from crawlmon.gui import presenter, theme
from crawlmon.gui.crawl.overview.progress_bar import paint_progress_bar
from crawlmon.gui.shell.sidebar_model import ModelIndex, RowKind, SidebarModel
from crawlmon.gui.widgets import to_single_line
from crawlmon.model import Crawl, Severity
from crawlmon.model.site import Site

EXPANDER_WIDTH_PIXELS = 44  # The clickable area at the right edge of a site row.
_RUN_INDENT_PIXELS = 14
_TEXT_ALIGNMENT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute | Qt.AlignmentFlag.AlignVCenter


def get_row_height(kind: RowKind, font_height: int) -> int:
    line_count, padding = {
        RowKind.HEADING: (1, 15),
        RowKind.SITE: (2, 22),
        RowKind.RUN: (1, 11),
        RowKind.CRAWL: (2, 33),
    }[kind]
    return line_count * font_height + padding


class SidebarDelegate(QStyledItemDelegate):
    def __init__(self, model: SidebarModel) -> None:
        super().__init__(model)
        self._model = model

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        scheme = theme.get_color_scheme()
        cell_rect: QRect = option.rect  # type: ignore[attr-defined, unused-ignore]
        state: QStyle.StateFlag = option.state  # type: ignore[attr-defined, unused-ignore]
        line_height = QFontMetrics(theme.get_font()).height() + 3
        line_rect = QRect(cell_rect.left() + 18, cell_rect.top() + 8, cell_rect.width() - 36, line_height)
        record = self._model.get_record(index)
        painter.save()
        painter.fillRect(cell_rect, QColor(scheme.panel))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        is_selected = state & QStyle.StateFlag.State_Selected
        has_focus = state & QStyle.StateFlag.State_HasFocus
        if record and (is_selected or has_focus):
            painter.setPen(QPen(QColor(scheme.active if has_focus else scheme.active_background), 1))
            painter.setBrush(QColor(scheme.active_background if is_selected else scheme.panel))
            painter.drawRoundedRect(QRectF(cell_rect).adjusted(8.5, 1.5, -8.5, -1.5), 7, 7)
        if record is None:
            _draw_text(painter, line_rect, index.data().upper(), theme.get_font(0.85, bold=True))
        elif isinstance(record, Site):
            self._paint_site(painter, record, line_rect)
        elif self._model.rows[index.row()].kind is RowKind.RUN:
            self._paint_run(painter, record, cell_rect.adjusted(18, 0, -18, 0))
        else:
            self._paint_crawl(painter, record, line_rect)
        painter.restore()

    def _paint_site(self, painter: QPainter, site: Site, line_rect: QRect) -> None:
        scheme = theme.get_color_scheme()
        center = QPointF(line_rect.right() - 4, line_rect.center().y() + 1)
        is_expanded = site.id in self._model.expanded_site_ids
        offsets = ((-4, -2), (0, 2), (4, -2)) if is_expanded else ((-2, -4), (2, 0), (-2, 4))
        painter.setPen(QPen(QColor(scheme.muted), 1.4))
        painter.drawPolyline([center + QPointF(*offset) for offset in offsets])
        name_rect = line_rect.adjusted(0, 0, -16, 0)
        _draw_text(painter, name_rect, site.name, theme.get_font(bold=True), QColor(scheme.text))
        line_rect.translate(0, line_rect.height())
        state_text, severity, details = self._model.get_site_texts(site)
        small_font = theme.get_font(0.95)
        _draw_text(
            painter, line_rect, state_text, small_font, scheme.get_text_color(severity) if severity else None
        )
        line_rect.setLeft(line_rect.left() + QFontMetrics(small_font).horizontalAdvance(state_text))
        _draw_text(painter, line_rect, details and f" · {details}", small_font)

    def _paint_run(self, painter: QPainter, crawl: Crawl, line_rect: QRect) -> None:
        scheme = theme.get_color_scheme()
        small_font = theme.get_font(0.95)
        time_text, outcome_text, severity = self._model.get_run_texts(crawl)
        painter.fillRect(line_rect.left() + 2, line_rect.top(), 1, line_rect.height(), QColor(scheme.outline))
        line_rect.setLeft(line_rect.left() + _RUN_INDENT_PIXELS)
        _draw_text(painter, line_rect, time_text, small_font, QColor(scheme.text))
        measure_text = QFontMetrics(small_font).horizontalAdvance
        time_right = line_rect.left() + measure_text(time_text) + 8
        line_rect.setLeft(max(time_right, line_rect.right() - measure_text(outcome_text)))
        _draw_text(
            painter,
            line_rect,
            outcome_text,
            small_font,
            scheme.get_text_color(severity) if severity else None,
        )

    def _paint_crawl(self, painter: QPainter, crawl: Crawl, line_rect: QRect) -> None:
        scheme = theme.get_color_scheme()
        small_font = theme.get_font(0.95)
        summary, origin_text, status_text = self._model.get_crawl_texts(crawl)
        _draw_text(painter, line_rect, crawl.name, theme.get_font(bold=True), QColor(scheme.text))
        line_rect.translate(0, line_rect.height())
        bar_rect = QRectF(line_rect.left(), line_rect.bottom() + 5, line_rect.width(), 4)
        paint_progress_bar(painter, bar_rect, presenter.build_compact_progress(crawl, summary.severity))

        # If the line is too narrow, shorten or omit `origin_text` so that `status_text` stays visible.
        measure_text = QFontMetrics(small_font).horizontalAdvance
        for prefix in (f"{origin_text} · ", f"{origin_text.rpartition(' · ')[2]} · "):
            if measure_text(prefix + status_text) < line_rect.width():
                _draw_text(painter, line_rect, prefix, small_font)
                line_rect.setLeft(line_rect.left() + measure_text(prefix))
                break
        text_color = None if summary.severity is Severity.ACTIVE else scheme.get_text_color(summary.severity)
        _draw_text(painter, line_rect, status_text, small_font, text_color)


def _draw_text(
    painter: QPainter, line_rect: QRect, text: str, font: QFont, text_color: QColor | None = None
) -> None:
    """Draw `text`, elided to `line_rect`. `text_color` defaults to the muted color."""
    painter.setFont(font)
    painter.setPen(text_color or QColor(theme.get_color_scheme().muted))
    elided_text = QFontMetrics(font).elidedText(
        to_single_line(text), Qt.TextElideMode.ElideRight, line_rect.width() + 1
    )
    painter.drawText(line_rect, _TEXT_ALIGNMENT, elided_text)
