"""Labelled form fields."""

from PySide6.QtWidgets import QLineEdit, QTabBar, QWidget

from crawlmon.gui.widgets import (
    STRETCH,
    PlainTextLabel,
    create_button,
    create_hbox,
    create_separator,
    create_vbox,
)
from crawlmon.gui.widgets.layouts import LayoutItem
from crawlmon.gui.widgets.tab_shortcuts import add_tab_shortcuts


class FormField(QWidget):
    """An input widget with `caption` above it and an optional `hint` below it."""

    def __init__(
        self, caption: str, input_widget: QWidget, hint: str = "", *trailing_widgets: QWidget
    ) -> None:
        super().__init__()
        self.caption_label = PlainTextLabel(caption, bold=True)
        self.hint_label = PlainTextLabel(hint, "muted", wrap=True, scale=0.92)
        self.setLayout(
            create_vbox(
                self.caption_label,
                create_hbox((input_widget, 1), *trailing_widgets),
                self.hint_label,
                spacing=4,
            )
        )
        self.caption_label.setBuddy(input_widget)
        input_widget.setAccessibleName(caption.replace("&", ""))
        input_widget.setAccessibleDescription(hint)
        if not hint:
            self.hint_label.hide()


class SecretInput(FormField):
    def __init__(self, caption: str, hint: str) -> None:
        line_edit = QLineEdit()
        reveal_button = create_button("Show")
        super().__init__(caption, line_edit, hint, reveal_button)
        self.line_edit = line_edit
        line_edit.setEchoMode(QLineEdit.EchoMode.Password)
        reveal_button.setCheckable(True)
        reveal_button.setAccessibleName(f"Show the {caption}")
        reveal_button.toggled.connect(self._set_secret_visible)

    def _set_secret_visible(self, is_visible: bool) -> None:
        self.line_edit.setEchoMode(QLineEdit.EchoMode.Normal if is_visible else QLineEdit.EchoMode.Password)


class TabbedPanel(QWidget):
    """A tab container with the height of its current page. QTabWidget has the height of its tallest page."""

    def __init__(self, pages: dict[str, QWidget], initial_index: int = 0) -> None:
        super().__init__()
        self._pages = list(pages.values())
        self.tab_bar = QTabBar()
        self.tab_bar.setAccessibleName("Dialog tabs")
        self.tab_bar.setExpanding(False)
        for title in pages:
            self.tab_bar.addTab(title)
        self.setLayout(
            create_vbox(
                create_vbox(self.tab_bar, create_separator(), spacing=0), *self._pages, STRETCH, spacing=14
            )
        )
        self.tab_bar.setCurrentIndex(initial_index)
        self.tab_bar.currentChanged.connect(self._show_page)
        self._show_page(initial_index)
        add_tab_shortcuts(self, lambda: self.tab_bar)

    def _show_page(self, page_index: int) -> None:
        for page in self._pages:
            page.hide()
        self._pages[page_index].show()


def create_row_widget(*items: LayoutItem) -> QWidget:
    """Wrap `items` in one widget, so that the row can be hidden as a unit."""
    row_widget = QWidget()
    row_widget.setLayout(create_hbox(*items, spacing=12))
    return row_widget
