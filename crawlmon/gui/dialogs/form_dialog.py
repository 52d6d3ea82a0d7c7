"""Base class for dialogs that save a form in the background, and close when it is saved."""

from PySide6.QtWidgets import QWidget

from crawlmon.gui.widgets import BaseDialog
from crawlmon.gui.workspace import Workspace


class FormDialog(BaseDialog):
    fits_to_content = True

    def __init__(self, workspace: Workspace, parent: QWidget, title: str, *, width: int) -> None:
        super().__init__(parent, title, width=width)
        self.workspace = workspace

    def add_form_buttons(self, submit_text: str) -> None:
        """Call this after adding the fields, so that the buttons are last in the tab order."""
        self._submit_button = self.add_primary_button(submit_text)
        self.add_close_button()

    async def save_form(self) -> bool:
        """Return False if the user declines a confirmation. A CrawlmonError is shown in `notice_banner`."""
        raise NotImplementedError

    def submit_form(self) -> None:
        self.notice_banner.clear()
        self._submit_button.setEnabled(False)
        self.cancel_on_close(self.workspace.start_task("save form", self._save_and_close(), self._show_error))

    async def _save_and_close(self) -> None:
        if await self.save_form():
            self.accept()
        else:
            self._submit_button.setEnabled(True)

    def _show_error(self, text: str) -> None:
        self._submit_button.setEnabled(True)
        self.notice_banner.show_error(text)
