"""Plain-text labels for untrusted text. By default, QLabel renders text that resembles HTML as rich text."""

import html

from PySide6.QtCore import QEvent, QSize, Qt
from PySide6.QtGui import QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QLabel,
    QSizePolicy,
    QToolTip,
    QWidget,
)

from crawlmon.gui import theme
from crawlmon.model import Severity
from crawlmon.utils.formatting import strip_control_characters

_MAX_LINE_CHARACTERS = 1000
_ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignAbsolute | Qt.AlignmentFlag.AlignVCenter


def to_single_line(text: str) -> str:
    """Truncate `text` to `_MAX_LINE_CHARACTERS`, and strip line breaks and bidi control characters."""
    return strip_control_characters(text[:_MAX_LINE_CHARACTERS])


def escape_tooltip(text: str) -> str:
    """Return tooltip HTML that displays `text` literally, truncated to `_MAX_LINE_CHARACTERS`."""
    return f"<p style='white-space: pre-wrap'>{html.escape(text[:_MAX_LINE_CHARACTERS])}</p>" if text else ""


def set_style_role(widget: QWidget, role: str) -> None:
    """Set the `role` property that `style.qss` selects on: a `Severity`, "muted", "panel", "card" etc."""
    if (widget.property("role") or "") != role:
        widget.setProperty("role", str(role))
        widget.style().unpolish(widget)
        widget.style().polish(widget)


class PlainTextLabel(QLabel):
    def __init__(
        self, text: str = "", role: str = "", *, wrap: bool = False, scale: float = 1.0, bold: bool = False
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAlignment(_ALIGN_LEFT)
        self.setWordWrap(wrap)
        self.setProperty("role", str(role))
        if bold or scale != 1.0:
            self.setFont(theme.get_font(scale, bold=bold))
        self.setText(text)


class ElidedLabel(PlainTextLabel):
    """A single-line label that can shrink to zero width.

    If the text is elided, a tooltip shows it in full.
    """

    def __init__(self, text: str = "", role: str = "", *, scale: float = 1.0, bold: bool = False) -> None:
        super().__init__(text, role, scale=scale, bold=bold)

    def setText(self, text: str) -> None:
        super().setText(to_single_line(text))

    def sizeHint(self) -> QSize:
        return super().sizeHint() + QSize(2, 0)  # Padding: `elidedText` measures in fractional pixels.

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setPen(self.palette().color(self.foregroundRole()))
            painter.drawText(self.contentsRect(), self.alignment(), self._get_elided_text())

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and not self.toolTip() and self._get_elided_text() != self.text():
            QToolTip.showText(event.globalPos(), escape_tooltip(self.text()), self)
            return True
        return super().event(event)

    def _get_elided_text(self) -> str:
        width = self.contentsRect().width()
        return self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, width)


class Chip(PlainTextLabel):
    """A short label on a rounded background, colored by `severity`."""

    def __init__(self, text: str = "", severity: Severity | None = None) -> None:
        super().__init__(text, severity or "", scale=0.95, bold=True)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def show_state(self, text: str, severity: Severity | None) -> None:
        self.setText(text)
        set_style_role(self, severity or "")


class StatusDot(QWidget):
    """A dot colored by severity. Use it beside a label that states the same status as text."""

    def __init__(self) -> None:
        super().__init__()
        self._severity: Severity | None = None
        self.setFixedSize(8, 8)

    def set_severity(self, severity: Severity | None) -> None:
        self.setVisible(severity is not None)
        if severity is not self._severity:
            self._severity = severity
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._severity:
            with QPainter(self) as painter:
                painter.setRenderHint(QPainter.RenderHint.Antialiasing)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(theme.get_color_scheme().get_fill_color(self._severity))
                painter.drawEllipse(self.rect())


def set_accessible_name[W: QWidget](widget: W, accessible_name: str) -> W:
    """Set the name that screen readers announce for `widget`, and return `widget`."""
    widget.setAccessibleName(accessible_name)
    return widget
