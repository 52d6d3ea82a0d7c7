"""Keyboard shortcuts that switch tabs, wherever the focus is in a window."""

import sys
from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QTabBar, QWidget

# On macOS, Qt's Ctrl is the Command key, and Command+Tab switches applications.
_CONTROL_KEY = "Meta" if sys.platform == "darwin" else "Ctrl"
_MAX_NUMBERED_TABS = 9


def add_tab_shortcuts(parent: QWidget, get_tab_bar: Callable[[], QTabBar | None]) -> None:
    """Bind Ctrl+Tab, Ctrl+Shift+Tab and Ctrl+1 to Ctrl+9 in the window of `parent`."""

    def select_adjacent_tab(offset: int) -> None:
        if (tab_bar := get_tab_bar()) and (indexes := _list_visible_indexes(tab_bar)):
            tab_bar.setCurrentIndex(indexes[(indexes.index(tab_bar.currentIndex()) + offset) % len(indexes)])

    def select_numbered_tab(tab_number: int) -> None:
        if (tab_bar := get_tab_bar()) and tab_number <= len(indexes := _list_visible_indexes(tab_bar)):
            tab_bar.setCurrentIndex(indexes[tab_number - 1])

    handlers = {
        f"{_CONTROL_KEY}+Tab": partial(select_adjacent_tab, 1),
        f"{_CONTROL_KEY}+Shift+Tab": partial(select_adjacent_tab, -1),
    }
    for tab_number in range(1, _MAX_NUMBERED_TABS + 1):
        handlers[f"Ctrl+{tab_number}"] = partial(select_numbered_tab, tab_number)
    for key, handler in handlers.items():
        QShortcut(QKeySequence(key), parent).activated.connect(handler)


def _list_visible_indexes(tab_bar: QTabBar) -> list[int]:
    return [index for index in range(tab_bar.count()) if tab_bar.isTabVisible(index)]
