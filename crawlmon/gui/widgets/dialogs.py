"""Non-blocking dialogs.

`QDialog.exec` is never called, because its nested event loop breaks asyncio tasks.
"""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFileDialog, QPushButton, QWidget

from crawlmon.gui.widgets.buttons import create_button
from crawlmon.gui.widgets.labels import PlainTextLabel, to_single_line
from crawlmon.gui.widgets.layouts import STRETCH, create_vbox
from crawlmon.gui.widgets.long_forms import FittedScrollArea
from crawlmon.gui.widgets.notices import Banner

_TITLE_BAR_HEIGHT_PIXELS = 40


class BaseDialog(QDialog):
    """A dialog with a heading, `body_layout`, `notice_banner` for errors, and buttons.

    Show it with `open()`.
    """

    fits_to_content = False  # If true, the dialog also shrinks when a child widget is hidden.
    _fitted_height = 0

    def __init__(self, parent: QWidget | None, title: str, *, width: int = 520) -> None:
        super().__init__(parent)
        self.setWindowTitle(to_single_line(title))
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(width)
        self.heading_label = PlainTextLabel(to_single_line(title), wrap=True, scale=1.25, bold=True)
        self.heading_label.setMinimumWidth(120)
        self.body_layout = create_vbox(spacing=10)
        self.notice_banner = Banner()
        self.button_box = QDialogButtonBox()
        self.setLayout(
            create_vbox(
                self.heading_label,
                (self.body_layout, 1),
                self.notice_banner,
                self.button_box,
                spacing=12,
                margins=20,
            )
        )

    def add_primary_button(self, text: str, role: str = "primary") -> QPushButton:
        """Add the default button, which Enter activates. It calls `submit_form`."""
        primary_button = create_button(text, self.submit_form, role)
        self.button_box.addButton(primary_button, QDialogButtonBox.ButtonRole.AcceptRole)
        primary_button.setDefault(True)
        return primary_button

    def add_close_button(self, text: str = "Cancel") -> QPushButton:
        close_button = create_button(text, self.reject)
        self.button_box.addButton(close_button, QDialogButtonBox.ButtonRole.RejectRole)
        return close_button

    def add_button(self, button: QPushButton) -> QPushButton:
        self.button_box.addButton(button, QDialogButtonBox.ButtonRole.ActionRole)
        return button

    def submit_form(self) -> None:
        self.accept()

    def cancel_on_close(self, task: asyncio.Task[None]) -> None:
        """Cancel `task` when the dialog closes, because closing deletes the widgets that `task` updates."""
        self.finished.connect(lambda: task.cancel())

    def fit_height(self) -> None:
        """Resize to the height of the content. Qt omits word-wrapped text from a window's minimum size."""
        screen_rect = self.screen().availableGeometry()
        scroll_areas: Iterable[FittedScrollArea] = self.findChildren(FittedScrollArea)
        for scroll_area in scroll_areas:
            if scroll_area.window() is self and scroll_area.isVisibleTo(self):
                max_height = screen_rect.height() - _TITLE_BAR_HEIGHT_PIXELS
                scroll_area.limit_height(max_height - self._measure_height())
        if (height := self._measure_height()) > self.height() or self.fits_to_content:
            self.resize(self.width(), height)
        # A dialog grows downwards, which can put its buttons below the screen.
        overflow = self.frameGeometry().bottom() - screen_rect.bottom()
        if height != self._fitted_height and overflow > 0 and self.isVisible():
            self.move(self.x(), max(self.y() - overflow, screen_rect.top()))
        self._fitted_height = height

    def _measure_height(self) -> int:
        layout = self.layout()
        assert layout
        return max(layout.totalMinimumHeightForWidth(self.width()), layout.totalMinimumSize().height())

    def event(self, event: QEvent) -> bool:
        is_handled = super().event(event)
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Show):
            self.fit_height()
        return is_handled


async def show_confirmation(
    parent: QWidget | None,
    title: str,
    text: str,
    *choices: str,
    is_destructive: bool = False,
    cancel_text: str = "Cancel",
) -> str | None:
    """Return the clicked element of `choices`, or None if the dialog is cancelled.

    The default button is `choices[0]`, or the cancel button if `is_destructive`.
    """
    dialog = BaseDialog(parent, title, width=440)
    dialog.body_layout.addLayout(create_vbox(PlainTextLabel(text, wrap=True), STRETCH))
    clicked_choices: list[str] = []
    primary_button = dialog.add_primary_button(choices[0], "danger" if is_destructive else "primary")
    for choice in choices[1:]:
        button = dialog.add_button(create_button(choice, role="danger" if is_destructive else ""))
        button.clicked.connect(lambda _=False, choice=choice: clicked_choices.append(choice))
        button.clicked.connect(dialog.accept)
    cancel_button = dialog.add_close_button(cancel_text)
    default_button = cancel_button if is_destructive else primary_button
    default_button.setDefault(True)
    default_button.setFocus()
    return next(iter(clicked_choices), choices[0]) if await _wait_for_acceptance(dialog) else None


async def select_file(parent: QWidget, title: str, name_filter: str) -> Path | None:
    """Prompt for an existing file. Return None if the dialog is cancelled."""
    dialog = QFileDialog(parent, title, "", name_filter)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return await _wait_for_path(dialog)


async def select_directory(parent: QWidget, title: str) -> Path | None:
    """Prompt for an existing directory. Return None if the dialog is cancelled."""
    dialog = QFileDialog(parent, title)
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return await _wait_for_path(dialog)


async def _wait_for_path(dialog: QFileDialog) -> Path | None:
    try:
        return Path(dialog.selectedFiles()[0]) if await _wait_for_acceptance(dialog) else None
    finally:
        dialog.deleteLater()


async def _wait_for_acceptance(dialog: QDialog) -> bool:
    result_codes: asyncio.Queue[int] = asyncio.Queue()
    dialog.finished.connect(lambda result_code: result_codes.put_nowait(result_code))
    dialog.open()
    return await result_codes.get() == QDialog.DialogCode.Accepted
