"""Base class for dialogs that run a long, cancellable task and then show its report."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from PySide6.QtWidgets import QWidget

from crawlmon.gui.widgets import BaseDialog, ProgressBar
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity


class ProgressDialog(BaseDialog):
    fits_to_content = True

    def __init__(self, workspace: Workspace, parent: QWidget, title: str, *, width: int) -> None:
        super().__init__(parent, title, width=width)
        self.workspace = workspace
        self._task: asyncio.Task[None] | None = None
        self.progress_bar = ProgressBar(title)
        self.body_layout.addWidget(self.progress_bar)
        self.close_button = self.add_close_button()

    @property
    def is_running(self) -> bool:
        return self._task is not None

    def start_task(self, name: str, coroutine: Coroutine[Any, Any, None]) -> None:
        self.notice_banner.clear()
        self.progress_bar.show_indeterminate()
        self.close_button.setText("Stop")
        self.on_running_changed(True)
        self._task = self.workspace.start_task(name, coroutine, self.notice_banner.show_error)
        self._task.add_done_callback(self._on_task_done)

    def on_running_changed(self, is_running: bool) -> None:
        """Hook for subclasses: called when the task starts, and when it finishes, fails or is cancelled."""

    def show_report(self, messages: list[str], severity: Severity) -> None:
        self.notice_banner.show_message("\n".join(messages), severity)
        self.close_button.setDefault(True)

    def reject(self) -> None:
        """While a task is running, cancel it and keep the dialog open to report the rollback."""
        if self._task is None:
            super().reject()
        elif not self._task.cancelling():
            self.close_button.setEnabled(False)
            self._task.cancel()

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._task = None
        self.progress_bar.hide()
        self.close_button.setText("Close")
        self.close_button.setEnabled(True)
        self.close_button.setFocus()
        self.on_running_changed(False)
        if task.cancelled():
            self.notice_banner.show_message("Stopped. No partial output remains.")
