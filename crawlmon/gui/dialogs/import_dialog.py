"""The dialog that imports a saved crawl and shows its progress."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from crawlmon.gui.dialogs.progress_dialog import ProgressDialog
from crawlmon.gui.widgets.dialogs import select_directory, select_file
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.workers.runner import run_import

_FILE_NAME_FILTER = (
    "Saved crawls (*.json *.jsonl *.ndjson *.gz *.zip *.md *.csv *.xlsx *.parquet *.sqlite);;All files (*)"
)


class ImportDialog(ProgressDialog):
    def __init__(self, workspace: Workspace, parent: QWidget, path: Path) -> None:
        super().__init__(workspace, parent, f"Import {path.name[:60]}", width=480)
        self.start_task("import", self._run_import(path))

    async def _run_import(self, path: Path) -> None:
        report = await run_import(self.workspace.data_directory, path, self.progress_bar.set_progress)
        self.workspace.refresh()
        self.workspace.crawl_requested.emit(report.crawl_id)
        is_complete = report.reconciled and not report.omissions.messages
        self.show_report(report.messages, Severity.GOOD if is_complete else Severity.WARNING)


async def _select_and_import_file(workspace: Workspace, parent: QWidget) -> None:
    if path := await select_file(parent, "Import a saved crawl", _FILE_NAME_FILTER):
        ImportDialog(workspace, parent, path).open()


def import_file(workspace: Workspace, parent: QWidget) -> None:
    """Open a file dialog, import the selected file, and emit `crawl_requested` for its crawl."""
    workspace.start_task("select import file", _select_and_import_file(workspace, parent))


async def _select_and_import_directory(workspace: Workspace, parent: QWidget) -> None:
    if path := await select_directory(parent, "Import a directory of Markdown or JSON files"):
        ImportDialog(workspace, parent, path).open()


def import_directory(workspace: Workspace, parent: QWidget) -> None:
    """Like `import_file`, for a directory."""
    workspace.start_task("select import directory", _select_and_import_directory(workspace, parent))
