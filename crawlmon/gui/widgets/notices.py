"""Status messages with optional action buttons."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFrame,
    QProgressBar,
    QPushButton,
    QSizePolicy,
    QStackedWidget,
    QWidget,
)

from crawlmon.gui.widgets.labels import PlainTextLabel, set_style_role
from crawlmon.gui.widgets.layouts import STRETCH, create_hbox, create_vbox
from crawlmon.model import Severity

_SEVERITY_ICONS = {Severity.GOOD: "✓", Severity.WARNING: "!", Severity.BAD: "✕"}
_MAX_MESSAGE_CHARACTERS = 1500


class Banner(QFrame):
    """A message on a background colored by severity. Hidden while the message is empty."""

    def __init__(self, *buttons: QPushButton) -> None:
        super().__init__()
        self._icon_label = PlainTextLabel(bold=True)
        self._message_label = PlainTextLabel(wrap=True)
        self._message_label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        # Otherwise a long URL would increase the window's minimum width.
        self._message_label.setMinimumWidth(120)
        self.setLayout(
            create_hbox(self._icon_label, (self._message_label, 1), *buttons, margins=(12, 7, 8, 7))
        )
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def get_text(self) -> str:
        return self._message_label.text()

    def show_message(self, text: str, severity: Severity | None = None) -> None:
        self._message_label.setText(text[:_MAX_MESSAGE_CHARACTERS])
        self._icon_label.setText(_SEVERITY_ICONS.get(severity, "") if severity else "")
        self._icon_label.setVisible(bool(self._icon_label.text()))
        set_style_role(self._icon_label, severity or "")
        set_style_role(self, severity or "")
        self.setVisible(bool(text))

    def show_error(self, text: str) -> None:
        self.show_message(text, Severity.BAD)

    def clear(self) -> None:
        self.show_message("")


class EmptyState(QWidget):
    """The placeholder for a view that is empty, is loading or failed to load."""

    def __init__(self, title: str = "", text: str = "", *buttons: QPushButton) -> None:
        super().__init__()
        self.title_label = PlainTextLabel(title, wrap=True, scale=1.2, bold=True)
        self.text_label = PlainTextLabel(text, "muted", wrap=True)
        for label in (self.title_label, self.text_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        center_layout = create_vbox(
            STRETCH, self.title_label, self.text_label, 6, create_hbox(STRETCH, *buttons, STRETCH), STRETCH
        )
        self.setLayout(create_hbox(STRETCH, (center_layout, 4), STRETCH, margins=12))

    def show_message(self, title: str, text: str = "") -> None:
        self.title_label.setText(title)
        self.text_label.setText(text)


class PlaceholderStack(QStackedWidget):
    """Shows either `content` or a placeholder message that explains why there is no content."""

    def __init__(self, content: QWidget, *buttons: QPushButton) -> None:
        super().__init__()
        self.empty_state = EmptyState("", "", *buttons)
        self.addWidget(self.empty_state)
        self.addWidget(content)

    def show_message(self, title: str, text: str = "") -> None:
        self.empty_state.show_message(title, text)
        self.setCurrentIndex(0)

    def show_content(self) -> None:
        self.setCurrentIndex(1)


class ProgressBar(QProgressBar):
    def __init__(self, accessible_name: str) -> None:
        super().__init__()
        self.setAccessibleName(accessible_name)
        self.hide()

    def show_indeterminate(self) -> None:
        self.setRange(0, 0)
        self.show()

    def set_progress(self, completed: int, total: int) -> None:
        self.setRange(0, 1000)  # Scaled, because `total` can overflow Qt's 32-bit int.
        self.setValue(min(1000 * completed // max(total, 1), 1000))
