"""Building blocks of long forms."""

from collections.abc import Iterator
from itertools import pairwise

from PySide6.QtCore import QEvent, QObject, QSize, Qt, QTimer
from PySide6.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QFrame,
    QLayout,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QWidget,
)

from crawlmon.gui.widgets.buttons import create_button

_MIN_HEIGHT = 160
_LAYOUT_DELAY_MS = 50


class FittedScrollArea(QScrollArea):
    """Has the height of `content`, unless its `BaseDialog` would then exceed the screen."""

    def __init__(self, content: QWidget) -> None:
        super().__init__()
        self._content = content
        self._max_height = self.screen().availableGeometry().height()
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidgetResizable(True)
        self.setWidget(content)

    def register_inputs(self) -> None:
        """Update the tab order and the wheel event filters after inputs are added to the content."""
        update_tab_order(self._content)
        for input_widget in _iter_inputs(self._content):
            if isinstance(input_widget, QComboBox | QAbstractSpinBox):
                input_widget.installEventFilter(self)

    def scroll_to_widget(self, widget: QWidget) -> None:
        """Scroll `widget` to the top, as far as possible, once pending layout changes are applied."""
        QTimer.singleShot(_LAYOUT_DELAY_MS, self, lambda: self.verticalScrollBar().setValue(widget.y()))

    def limit_height(self, spare_height: int) -> None:
        """Allow `spare_height` pixels more than the current size hint. A negative value shrinks the area."""
        old_size = self.minimumSizeHint()
        self._max_height = max(old_size.height() + spare_height, _MIN_HEIGHT)
        if self.minimumSizeHint() != old_size:
            self.updateGeometry()

    def minimumSizeHint(self) -> QSize:
        content_size = self._content.minimumSizeHint()
        height = max(content_size.height(), self._content.heightForWidth(self.viewport().width()))
        return QSize(
            content_size.width() + self.verticalScrollBar().sizeHint().width(), min(height, self._max_height)
        )

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Wheel and isinstance(watched, QComboBox | QAbstractSpinBox):
            event.ignore()  # Scroll the form, instead of changing the value that passes under the pointer.
            return True
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Resize):
            self.updateGeometry()
        return super().eventFilter(watched, event)


def create_more_options_button() -> QPushButton:
    """Create the checkable link whose `toggled` signal shows and hides a form's advanced options."""
    button = create_button("More options", role="link")
    button.setCheckable(True)
    button.toggled.connect(
        lambda is_checked: button.setText("Fewer options" if is_checked else "More options")
    )
    return button


def create_text_edit(line_count: int, placeholder: str = "") -> QPlainTextEdit:
    text_edit = QPlainTextEdit()
    text_edit.setProperty("role", "field")
    text_edit.setPlaceholderText(placeholder)
    text_edit.setTabChangesFocus(True)
    text_edit.setFixedHeight(line_count * text_edit.fontMetrics().lineSpacing() + 22)
    return text_edit


def read_lines(text_edit: QPlainTextEdit) -> list[str]:
    """Return the non-blank lines of `text_edit`, stripped."""
    return [line.strip() for line in text_edit.toPlainText().split("\n") if line.strip()]


def update_tab_order(form: QWidget) -> None:
    """Make the tab order follow the layouts of `form`. Qt puts a widget that is added later at the end."""
    for previous_widget, next_widget in pairwise(_iter_inputs(form)):
        QWidget.setTabOrder(previous_widget, next_widget)


def _iter_inputs(parent: QWidget | QLayout | None) -> Iterator[QWidget]:
    if isinstance(parent, QLayout):
        for index in range(parent.count()):
            if item := parent.itemAt(index):
                yield from _iter_inputs(item.widget() or item.layout())
    elif isinstance(parent, QScrollArea):
        yield from _iter_inputs(parent.widget())
    elif parent is not None and parent.focusPolicy() & Qt.FocusPolicy.TabFocus:
        yield parent
    elif parent is not None:
        yield from _iter_inputs(parent.layout())
