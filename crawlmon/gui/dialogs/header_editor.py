"""The input for request headers. It never displays a saved value."""

from collections.abc import Iterable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from crawlmon.gui.widgets import (
    PlainTextLabel,
    create_button,
    create_container,
    create_hbox,
    create_line_edit,
    create_vbox,
    set_accessible_name,
)
from crawlmon.system.header_store import read_header_variable


class HeaderEditor(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._rows: dict[QWidget, tuple[QLineEdit, QLineEdit]] = {}
        self._saved_names: set[str] = set()
        self._row_layout = create_vbox(spacing=6)
        add_button = create_button("Add a header", lambda: self._add_row("").setFocus())
        hint = "For example, Cookie. Values are saved in the keyring or, without one, until you quit."
        self.setLayout(
            create_vbox(
                PlainTextLabel("Request headers", bold=True),
                self._row_layout,
                create_hbox(add_button, (PlainTextLabel(hint, "muted", wrap=True, scale=0.92), 1)),
                spacing=4,
            )
        )

    def show_saved_names(self, names: Iterable[str]) -> None:
        for row in list(self._rows):
            self._remove_row(row)
        self._saved_names = set(names := list(names))
        for name in names:
            self._add_row(name)

    def get_headers(self) -> tuple[tuple[str, ...], dict[str, str]]:
        """Return the names whose saved value is retained, and the new values by name."""
        retained_names = []
        new_headers = {}
        for name_input, value_input in self._rows.values():
            name, value = name_input.text().strip(), value_input.text().strip()
            if name in self._saved_names and not value:
                retained_names.append(name)
            elif name or value:
                new_headers[name] = value or read_header_variable(name)
        return tuple(retained_names), new_headers

    def _add_row(self, name: str) -> QLineEdit:
        name_input = set_accessible_name(create_line_edit(name, "Name"), "Header name")
        value_input = create_line_edit(placeholder="Leave empty to keep the saved value" if name else "Value")
        value_input.setAccessibleName("Header value")
        value_input.setEchoMode(QLineEdit.EchoMode.Password)
        remove_button = create_button("Remove", lambda: self._remove_row(row))
        row = create_container(create_hbox((name_input, 1), (value_input, 2), remove_button))
        self._rows[row] = (name_input, value_input)
        self._row_layout.addWidget(row)
        name_input.textChanged.connect(self.changed)
        value_input.textChanged.connect(self.changed)
        return name_input

    def _remove_row(self, row: QWidget) -> None:
        del self._rows[row]
        row.hide()
        row.deleteLater()
        self.changed.emit()
