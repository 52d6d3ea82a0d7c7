"""Factory functions for box layouts."""

from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

LEFT_PANE_MARGINS = (0, 10, 10, 0)
RIGHT_PANE_MARGINS = (14, 10, 0, 0)
SIDE_MARGINS = (20, 0, 20, 0)
STRETCH = None

# An int is spacing in pixels; a tuple is a widget or layout and its stretch factor; None is `STRETCH`.
type LayoutItem = QWidget | QLayout | int | tuple[QWidget | QLayout, int] | None
type Margins = int | tuple[int, int, int, int]


def create_hbox(*items: LayoutItem, spacing: int = 8, margins: Margins = 0) -> QHBoxLayout:
    return _populate_layout(QHBoxLayout(), items, spacing, margins)


def create_vbox(*items: LayoutItem, spacing: int = 8, margins: Margins = 0) -> QVBoxLayout:
    return _populate_layout(QVBoxLayout(), items, spacing, margins)


def create_separator() -> QFrame:
    separator = QFrame()
    separator.setProperty("role", "separator")
    separator.setFixedHeight(1)
    return separator


def _populate_layout[L: QBoxLayout](
    layout: L, items: tuple[LayoutItem, ...], spacing: int, margins: Margins
) -> L:
    layout.setSpacing(spacing)
    if isinstance(margins, int):
        margins = (margins, margins, margins, margins)
    layout.setContentsMargins(*margins)
    for item in items:
        child, stretch_factor = item if isinstance(item, tuple) else (item, 0)
        if child is STRETCH:
            layout.addStretch(1)
        elif isinstance(child, int):
            layout.addSpacing(child)
        elif isinstance(child, QLayout):
            layout.addLayout(child, stretch_factor)
        elif isinstance(child, QWidget):
            layout.addWidget(child, stretch_factor)
    return layout


def create_container(layout: QLayout) -> QWidget:
    container = QWidget()
    container.setLayout(layout)
    return container


def create_splitter(*panes: tuple[QWidget | QLayout, int]) -> QSplitter:
    """Create a horizontal splitter from (pane, stretch factor) pairs."""
    splitter = QSplitter()
    splitter.setChildrenCollapsible(False)
    for pane_index, (pane, stretch_factor) in enumerate(panes):
        splitter.addWidget(create_container(pane) if isinstance(pane, QLayout) else pane)
        splitter.setStretchFactor(pane_index, stretch_factor)
    splitter.setSizes([stretch_factor * 1000 for _, stretch_factor in panes])
    return splitter
