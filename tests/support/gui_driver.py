"""A GUI test driver that finds widgets by their visible text or accessible name."""

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QLabel,
    QLineEdit,
    QMenu,
    QPlainTextEdit,
    QTabBar,
    QWidget,
)

_TIMEOUT_MS = 60_000
_INPUT_TYPES = (QLineEdit, QPlainTextEdit, QComboBox, QAbstractSpinBox)


class GuiDriver:
    """Operates on the active modal dialog, or else on `window`. Each action waits for its target widget."""

    def __init__(self, qtbot, window):
        self.window = window
        self._qtbot = qtbot

    @property
    def active_window(self):
        return QApplication.activeModalWidget() or self.window

    def wait_until(self, condition):
        result = None

        def evaluate_condition():
            nonlocal result
            result = condition()
            return bool(result)

        try:
            self._qtbot.waitUntil(evaluate_condition, timeout=_TIMEOUT_MS)
        except self._qtbot.TimeoutError as error:
            error.add_note(f"Visible text: {self.get_visible_text()}")
            raise
        return result

    def get_visible_text(self):
        widgets = self._find_visible_widgets(QLabel) + self._find_visible_widgets(QAbstractButton)
        return "\n".join(filter(None, (widget.text() for widget in widgets)))

    def wait_for_text(self, text):
        self.wait_until(lambda: text in self.get_visible_text())

    def wait_for_no_dialog(self):
        self.wait_until(lambda: self.active_window is self.window)

    def find_button(self, text):
        """Return the enabled button whose text equals `text`, or else the first that starts with it."""
        enabled_buttons = [
            button for button in self._find_visible_widgets(QAbstractButton) if button.isEnabled()
        ]
        matching_buttons = [button for button in enabled_buttons if button.text().startswith(text)]
        return next(
            (button for button in matching_buttons if button.text() == text),
            next(iter(matching_buttons), None),
        )

    def click_button(self, text):
        button = self.wait_until(lambda: self.find_button(text))
        position = button.rect().center()
        position.setX(8)  # A check box is wider than its clickable area.
        QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=position)

    def wait_for_field(self, name):
        def find_field():
            inputs = (
                widget for widget in self._find_visible_widgets(QWidget) if isinstance(widget, _INPUT_TYPES)
            )
            return next(
                (widget for widget in inputs if widget.accessibleName() == name and widget.isEnabled()), None
            )

        return self.wait_until(find_field)

    def fill_field(self, name, text):
        """Replace the contents of the field whose accessible name is `name` by pasting `text`."""
        field = self.wait_for_field(name)
        QApplication.clipboard().setText(text)
        field.selectAll()
        QTest.keyClick(field, Qt.Key.Key_Backspace)
        QTest.keyClick(field, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)

    def select_option(self, name, text):
        combo_box = self.wait_for_field(name)
        assert combo_box.findText(text) >= 0
        combo_box.setCurrentText(text)

    def open_tab(self, text):
        def find_tab():
            tabs = (
                (tab_bar, index)
                for tab_bar in self._find_visible_widgets(QTabBar)
                for index in range(tab_bar.count())
            )
            return next(
                ((tab_bar, index) for tab_bar, index in tabs if tab_bar.tabText(index).startswith(text)), None
            )

        tab_bar, index = self.wait_until(find_tab)
        QTest.mouseClick(tab_bar, Qt.MouseButton.LeftButton, pos=tab_bar.tabRect(index).center())

    def trigger_menu_action(self, text):
        """Trigger the first enabled menu action whose label starts with `text`."""

        def find_action():
            actions = (action for menu in self.window.findChildren(QMenu) for action in menu.actions())
            enabled_actions = (action for action in actions if action.isEnabled())
            return next(
                (action for action in enabled_actions if action.text().replace("&", "").startswith(text)),
                None,
            )

        self.wait_until(find_action).trigger()

    def _find_visible_widgets(self, widget_type):
        return [widget for widget in self.active_window.findChildren(widget_type) if widget.isVisible()]


def update_crawl(workspace, crawl, **fields):
    """Set `fields` on the stored `crawl`, and refresh `workspace`."""
    with workspace.store.write() as transaction:
        stored_crawl = transaction.find_crawl(crawl.id)
        for name, value in fields.items():
            stats = stored_crawl.provider_stats
            setattr(stats if hasattr(stats, name) else stored_crawl, name, value)
    workspace.refresh()
