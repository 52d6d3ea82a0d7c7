"""Factory functions for Qt input widgets."""

from collections.abc import Callable, Iterable, Sequence

from PySide6.QtWidgets import (
    QComboBox,
    QLineEdit,
    QSpinBox,
    QTabBar,
)

from crawlmon.gui.widgets.labels import set_accessible_name, to_single_line


def create_line_edit(text: str = "", placeholder: str = "") -> QLineEdit:
    line_edit = QLineEdit(text)
    line_edit.setPlaceholderText(placeholder)
    return line_edit


def create_spin_box(minimum: int, maximum: int, value: int, accessible_name: str = "") -> QSpinBox:
    spin_box = QSpinBox()
    spin_box.setRange(minimum, maximum)
    spin_box.setValue(value)
    spin_box.setAccessibleName(accessible_name)
    return spin_box


def create_combo_box(choices: Iterable[tuple[str, object]], selected_value: object = None) -> QComboBox:
    """Create a combo box from (label, value) `choices`. `currentData` returns the selected value."""
    combo_box = QComboBox()
    for text, value in choices:
        combo_box.addItem(text, value)
    combo_box.setCurrentIndex(max(combo_box.findData(selected_value), 0))
    return combo_box


class ValueComboBox(QComboBox):
    """A combo box whose items map to Python values. `on_selected` is called only for user selections."""

    def __init__(self, accessible_name: str, min_characters: int, on_selected: Callable[[], object]) -> None:
        super().__init__()
        self.setAccessibleName(accessible_name)
        self._choices: Sequence[tuple[str, object]] = ()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(min_characters)
        self.setMaxVisibleItems(16)
        self.activated.connect(lambda: on_selected())

    def get_value(self) -> object:
        return self._choices[self.currentIndex()][1] if self._choices else None

    def set_choices(self, choices: Iterable[tuple[str, object]]) -> None:
        """Replace the items with (label, value) `choices`. Preserves the selected value if it remains."""
        choices = list(choices)
        selected_value = self.get_value()
        if choices != self._choices and not self.view().isVisible():
            self._choices = choices
            self.clear()
            self.addItems([to_single_line(text) for text, _ in choices])
            self.select_value(selected_value)

    def select_value(self, value: object) -> None:
        self.setCurrentIndex(
            next((index for index, (_, choice_value) in enumerate(self._choices) if choice_value == value), 0)
        )

    def showPopup(self) -> None:
        self.view().setMinimumWidth(min(self.view().sizeHintForColumn(0) + 28, 560))
        super().showPopup()


def create_tab_bar(accessible_name: str, *titles: str) -> QTabBar:
    tab_bar = set_accessible_name(QTabBar(), accessible_name)
    tab_bar.setExpanding(False)
    tab_bar.setUsesScrollButtons(False)
    for title in titles:
        tab_bar.addTab(title)
    return tab_bar
