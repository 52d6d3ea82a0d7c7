"""Inputs that are derived from the declaration of a provider's options."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from crawlmon.gui.widgets import (
    STRETCH,
    create_combo_box,
    create_container,
    create_hbox,
    create_line_edit,
    create_vbox,
    escape_tooltip,
)
from crawlmon.gui.widgets.form_fields import FormField
from crawlmon.gui.widgets.long_forms import create_text_edit, read_lines
from crawlmon.model import Options
from crawlmon.model.options import OptionKind, OptionRole, OptionSpec, get_option_specs

_COLUMN_COUNT = 2


def is_always_visible(spec: OptionSpec) -> bool:
    """Return whether the input for `spec` is outside the advanced panel."""
    return spec.is_common and _has_checkbox(spec)


def _has_checkbox(spec: OptionSpec) -> bool:
    return spec.kind is OptionKind.BOOLEAN and spec.default is not None


@dataclass
class _OptionInput:
    widget: QWidget
    get_value: Callable[[], Any]  # Returns None for a blank input.
    set_value: Callable[[Any], object]


class OptionsForm(QObject):
    """Add `common_panel` and `advanced_panel` to a layout. Values are keyed by dotted option key."""

    changed = Signal()

    def __init__(self, options_type: type[Options]) -> None:
        super().__init__()
        self._specs = {
            key: spec
            for key, spec in get_option_specs(options_type).items()
            if spec.role is not OptionRole.HEADERS
        }
        self._inputs = {key: self._create_input(spec) for key, spec in self._specs.items()}
        self._is_batch = False
        self.common_panel = create_container(
            create_hbox(
                *(self._inputs[key].widget for key, spec in self._specs.items() if is_always_visible(spec)),
                STRETCH,
                spacing=12,
            )
        )
        advanced_specs = [spec for spec in self._specs.values() if not is_always_visible(spec)]
        self.advanced_panel = self._create_panel(sorted(advanced_specs, key=lambda spec: not spec.is_common))
        self.set_values({})

    def set_batch_mode(self, is_batch: bool) -> None:
        """Disable the options that a batch rejects, and omit them from `get_values`."""
        self._is_batch = is_batch
        for key, spec in self._specs.items():
            self._inputs[key].widget.setDisabled(is_batch and spec.is_site_only)

    def set_values(self, values: Mapping[str, Any]) -> None:
        for key, option_input in self._inputs.items():
            option_input.set_value(values.get(key))

    def get_values(self) -> dict[str, Any]:
        """Return the non-default values, which are not validated yet."""
        return {
            key: value
            for key, spec in self._specs.items()
            if (value := self._inputs[key].get_value()) not in (None, spec.default)
            and not (self._is_batch and spec.is_site_only)
        }

    def _create_panel(self, specs: Sequence[OptionSpec]) -> QWidget:
        widgets = [self._inputs[spec.key].widget for spec in specs]
        fields = [widget for widget in widgets if not isinstance(widget, QCheckBox)]
        checkboxes: list[QWidget] = [widget for widget in widgets if isinstance(widget, QCheckBox)]
        return create_container(
            create_vbox(*(_layout_grid(group) for group in (fields, checkboxes) if group), spacing=12)
        )

    def _create_input(self, spec: OptionSpec) -> _OptionInput:
        if _has_checkbox(spec):
            option_input = self._create_checkbox(spec)
        else:
            if spec.kind in (OptionKind.BOOLEAN, OptionKind.CHOICE):
                option_input = self._create_selector(spec)
            elif spec.kind in (OptionKind.STRING_LIST, OptionKind.JSON):
                option_input = self._create_multiline_input(spec)
            else:
                option_input = self._create_line_input(spec)
            option_input.widget = FormField(spec.title, option_input.widget, spec.description)
        option_input.widget.setToolTip(escape_tooltip(f"{spec.key}: {spec.description}"))
        return option_input

    def _create_checkbox(self, spec: OptionSpec) -> _OptionInput:
        checkbox = QCheckBox(spec.title)
        checkbox.setAccessibleDescription(spec.description)
        checkbox.toggled.connect(self.changed)
        return _OptionInput(
            checkbox,
            checkbox.isChecked,
            lambda value: checkbox.setChecked(spec.default if value is None else value),
        )

    def _create_selector(self, spec: OptionSpec) -> _OptionInput:
        choices: list[tuple[str, object]] = [(str(choice), choice) for choice in spec.choices]
        choices = choices or [("Yes", True), ("No", False)]
        if spec.default is None:
            choices.insert(0, ("Default", None))
        combo_box = create_combo_box(choices)
        combo_box.currentIndexChanged.connect(self.changed)
        values = [value for _, value in choices]
        return _OptionInput(
            combo_box,
            lambda: values[combo_box.currentIndex()],
            lambda value: combo_box.setCurrentIndex(values.index(value if value in values else spec.default)),
        )

    def _create_line_input(self, spec: OptionSpec) -> _OptionInput:
        line_edit = create_line_edit(
            placeholder="Default" if spec.default in (None, "") else str(spec.default)
        )
        line_edit.textChanged.connect(self.changed)
        return _OptionInput(
            line_edit,
            lambda: spec.parse_text(text) if (text := line_edit.text().strip()) else None,
            lambda value: line_edit.setText("" if value is None else str(value)),
        )

    def _create_multiline_input(self, spec: OptionSpec) -> _OptionInput:
        is_json = spec.kind is OptionKind.JSON
        text_edit = create_text_edit(2, "JSON" if is_json else "One per line")
        text_edit.textChanged.connect(self.changed)

        def get_value() -> Any:
            if not (lines := read_lines(text_edit)):
                return None
            return spec.parse_text(text_edit.toPlainText()) if is_json else lines

        def set_value(value: Any) -> None:
            if value is None:
                text_edit.clear()
            else:
                text_edit.setPlainText(json.dumps(value, ensure_ascii=False) if is_json else "\n".join(value))

        return _OptionInput(text_edit, get_value, set_value)


def _layout_grid(widgets: list[QWidget]) -> QWidget:
    grid = QGridLayout()
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setHorizontalSpacing(12)
    grid.setVerticalSpacing(8)
    for index, widget in enumerate(widgets):
        grid.addWidget(widget, *divmod(index, _COLUMN_COUNT), Qt.AlignmentFlag.AlignTop)
    for column in range(_COLUMN_COUNT):
        grid.setColumnStretch(column, 1)
    return create_container(grid)
