from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QPushButton, QWidget

from crawlmon.gui.widgets.labels import escape_tooltip


def create_button(
    text: str, on_click: Callable[[], object] | None = None, role: str = "", *, tooltip: str = ""
) -> QPushButton:
    """Create a push button.

    `role` selects the style: "primary", "danger", "link" (styled as a link) or "menu" (padded for the drop-
    down arrow).
    """
    button = QPushButton(text)
    button.setProperty("role", role)
    button.setToolTip(escape_tooltip(tooltip))
    button.setAutoDefault(True)  # Enter activates the focused button, instead of a dialog's default button.
    button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    if on_click:
        button.clicked.connect(lambda: on_click())
    return button


def create_copy_button(text: str, get_content: Callable[[], str], role: str = "") -> QPushButton:
    """Create a button that copies `get_content()` to the clipboard and shows "Copied" for 1.5 seconds."""

    def copy_content() -> None:
        QApplication.clipboard().setText(get_content())
        button.setMinimumWidth(button.width())
        button.setText("Copied")
        QTimer.singleShot(1500, button, lambda: button.setText(text))

    button = create_button(text, copy_content, role)
    return button


def create_action(
    parent: QObject,
    text: str,
    on_trigger: Callable[[], object],
    shortcut: str | QKeySequence.StandardKey = "",
) -> QAction:
    action = QAction(text, parent)
    action.setShortcut(QKeySequence(shortcut))
    # With the default TextHeuristicRole, macOS moves actions to the application menu based on their text.
    action.setMenuRole(QAction.MenuRole.NoRole)
    action.triggered.connect(lambda: on_trigger())
    return action


def add_shortcut(widget: QWidget, key_sequence: str, on_activated: Callable[[], object]) -> None:
    """Call `on_activated` when `key_sequence` is pressed while `widget` has the focus."""
    shortcut = QShortcut(QKeySequence(key_sequence), widget)
    shortcut.setContext(Qt.ShortcutContext.WidgetShortcut)
    shortcut.activated.connect(on_activated)


def create_action_button(
    action: QAction, role: str = "", *, text: str = "", hide_when_disabled: bool = False
) -> QPushButton:
    """Create a button that triggers `action` and mirrors its enabled state."""
    button = create_button(text or action.text().replace("&", ""), action.trigger, role)
    set_available = button.setVisible if hide_when_disabled else button.setEnabled
    action.enabledChanged.connect(set_available)
    if not action.isEnabled():
        set_available(False)
    return button
