"""Visits every state of the active window that tabs, options and buttons ending in "…" lead to."""

from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QCheckBox,
    QComboBox,
    QDialog,
    QFileDialog,
    QProgressBar,
    QTabBar,
)
from shiboken6 import isValid

from crawlmon.gui.background_query import QueryRunner

_MAX_VISITED_CHOICES = 20
_SKIPPED_SELECTORS = ("Changed since", "Theme")  # They start a worker process, or restyle every widget.
_EVENT_LOOP_ITERATIONS = 4  # A layout request propagates by one widget level per iteration.


class GuiTour:
    """Calls `on_screen(name, window)` for each state. `dialog_types` records the visited dialog classes."""

    def __init__(self, gui, on_screen):
        self.dialog_types = set()
        self._gui = gui
        self._on_screen = on_screen
        self._clicked_buttons = set()
        self._dialog_titles = set()

    def visit_screen(self, name, outer_tab_bars=()):
        window = self._gui.active_window
        self._report_screen(name)
        if tab_bars := [bar for bar in _list_enabled(window, QTabBar) if bar not in outer_tab_bars]:
            self._visit_tabs(name, tab_bars[0], outer_tab_bars)
            return
        if isinstance(window, QDialog):
            self._visit_options(name, window)
        # In reverse, because a dialog's primary button comes first and may close it.
        for button in reversed(_list_enabled(window, QAbstractButton)):
            if isValid(button) and button.text().endswith("…"):
                key = (window.windowTitle(), type(button.parent()), button.text())
                if key not in self._clicked_buttons:
                    self._clicked_buttons.add(key)
                    self.visit_dialog(f"{name} > {button.text()}", button.click)

    def visit_dialog(self, name, open_dialog):
        """Call `open_dialog`, visit the dialog that it opens, and close that."""
        gui = self._gui
        parent = gui.active_window
        open_dialog()
        gui.wait_until(lambda: gui.active_window not in (parent, gui.window))
        dialog = gui.active_window
        self.dialog_types.add(type(dialog))
        if not isinstance(dialog, QFileDialog) and dialog.windowTitle() not in self._dialog_titles:
            self._dialog_titles.add(dialog.windowTitle())
            self.visit_screen(name)
        while isValid(dialog) and dialog.isVisible():  # The first call may only stop the dialog's task.
            dialog.reject()
            QApplication.processEvents()

    def _visit_tabs(self, name, tab_bar, outer_tab_bars):
        for index in range(tab_bar.count()):
            if isValid(tab_bar) and tab_bar.isVisible() and tab_bar.isTabVisible(index):
                tab_bar.setCurrentIndex(index)
                self.visit_screen(f"{name} > {tab_bar.tabText(index)}", (*outer_tab_bars, tab_bar))
        if isValid(tab_bar):
            tab_bar.setCurrentIndex(0)

    def _visit_options(self, name, dialog):
        buttons = [
            button
            for button in _list_enabled(dialog, QAbstractButton)
            if button.isCheckable() and not isinstance(button, QCheckBox)
        ]
        # The initially checked buttons are last, which restores the selection of each exclusive group.
        for button in sorted(buttons, key=QAbstractButton.isChecked):
            if not button.isChecked():
                screen_name = f"{name} > {button.text()}"
                button.click()
                self._report_screen(screen_name)
        for combo_box in _list_enabled(dialog, QComboBox):
            initial_index = combo_box.currentIndex()
            for index in (*range(min(combo_box.count(), _MAX_VISITED_CHOICES)), initial_index):
                if index != combo_box.currentIndex() and combo_box.accessibleName() not in _SKIPPED_SELECTORS:
                    combo_box.setCurrentIndex(index)
                    combo_box.activated.emit(index)
                    self._report_screen(f"{name} > {combo_box.currentText()}")

    def _report_screen(self, name):
        window = self._gui.active_window
        for _ in range(2):  # The result of a query can start another, such as that of a preview.
            for _ in range(_EVENT_LOOP_ITERATIONS):
                QApplication.processEvents()
            self._gui.wait_until(lambda: not _is_loading(window))

        self._on_screen(name, window)


def _is_loading(window):
    # In a dialog, a progress bar is a state to visit. In the main window, it precedes a view's content.
    has_progress_bar = not isinstance(window, QDialog) and _list_enabled(window, QProgressBar)
    return has_progress_bar or any(runner.is_busy for runner in window.findChildren(QueryRunner))


def _list_enabled(window, widget_type):
    return [
        widget
        for widget in window.findChildren(widget_type)
        if widget.isVisible() and widget.isEnabled() and widget.window() is window
    ]
