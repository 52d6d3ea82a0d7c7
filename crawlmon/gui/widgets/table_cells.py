"""The column and cell types of `VirtualTable`, and the painting of one cell."""

from typing import NamedTuple

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter

from crawlmon.gui import theme
from crawlmon.gui.widgets import to_single_line
from crawlmon.model import Severity

CELL_PADDING_PIXELS = 7
_ALIGN_VCENTER = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignAbsolute
ALIGN_LEFT = _ALIGN_VCENTER | Qt.AlignmentFlag.AlignLeft
ALIGN_RIGHT = _ALIGN_VCENTER | Qt.AlignmentFlag.AlignRight
_MAX_CELL_CHARACTERS = 400


class Column(NamedTuple):
    title: str
    # Sets the column width. If empty, `stretch_factor` sets a share of the remaining width.
    sample_text: str = ""
    stretch_factor: int = 1
    align_right: bool = False
    is_url: bool = False  # Elide with `elide_url`, and extend over the following cells while they are empty.
    min_table_characters: int = 0  # Hide the column if the table is narrower than this many characters.


class Cell(NamedTuple):
    text: str
    severity: Severity | None = None
    is_muted: bool = False
    is_chip: bool = False
    tooltip: str = ""
    suffix: str = ""  # Muted text after `text`. It is elided first, down to its first character.


def elide_url(url: str, font_metrics: QFontMetrics, width: int) -> str:
    """Fit `url` into `width` pixels. The host is elided last, and before it the last path segment."""
    if font_metrics.horizontalAdvance(url) <= width:
        return url
    segment_start = url.rstrip("/").rfind("/")
    prefix_width = width - font_metrics.horizontalAdvance(url[segment_start:])
    host = url[: url.find("/", url.find("://") + 3)] if not url.startswith("/") else ""
    if host and prefix_width < font_metrics.horizontalAdvance(f"{host}…"):
        return font_metrics.elidedText(url, Qt.TextElideMode.ElideRight, width)
    if segment_start <= 0 or prefix_width < font_metrics.horizontalAdvance("…"):
        last_segment = f"…{url[segment_start:]}" if segment_start > 0 else url
        return font_metrics.elidedText(last_segment, Qt.TextElideMode.ElideMiddle, width)
    prefix = font_metrics.elidedText(url[:segment_start], Qt.TextElideMode.ElideRight, prefix_width)
    return (prefix or "…") + url[segment_start:]


def paint_cell(painter: QPainter, cell_rect: QRect, column: Column, cell: Cell) -> None:
    if not cell.text:
        return
    color_scheme = theme.get_color_scheme()
    font_metrics = painter.fontMetrics()
    text_width = cell_rect.width() - CELL_PADDING_PIXELS if cell.is_chip else cell_rect.width()
    if cell.suffix:
        text_width -= font_metrics.horizontalAdvance(f" {cell.suffix[0]} …")
    text = to_single_line(cell.text[:_MAX_CELL_CHARACTERS])
    if column.is_url:
        text = elide_url(text, font_metrics, text_width)
    else:
        text = font_metrics.elidedText(text, Qt.TextElideMode.ElideRight, text_width)
    if cell.is_chip:
        chip_rect = cell_rect.adjusted(-2, 4, 0, -4)
        chip_rect.setWidth(font_metrics.horizontalAdvance(text) + 12)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(
            color_scheme.get_background_color(cell.severity)
            if cell.severity
            else QColor(color_scheme.inset_background)
        )
        painter.drawRoundedRect(chip_rect, 4, 4)
        cell_rect = cell_rect.adjusted(4, 0, 0, 0)
    if cell.suffix:
        suffix_rect = cell_rect.adjusted(font_metrics.horizontalAdvance(f"{text} "), 0, 0, 0)
        suffix = font_metrics.elidedText(
            to_single_line(cell.suffix[:_MAX_CELL_CHARACTERS]),
            Qt.TextElideMode.ElideRight,
            suffix_rect.width(),
        )
        painter.setPen(QColor(color_scheme.muted))
        painter.drawText(suffix_rect, ALIGN_LEFT, suffix)
    default_color = color_scheme.muted if cell.is_muted or cell.is_chip else color_scheme.text
    painter.setPen(color_scheme.get_text_color(cell.severity) if cell.severity else QColor(default_color))
    if not (column.is_url or text.isascii()):
        # Bidirectional isolate (FSI, PDI), so that the ellipsis is at the logical end.
        text = f"\u2068{text}\u2069"
    painter.drawText(cell_rect, ALIGN_RIGHT if column.align_right else ALIGN_LEFT, text)
