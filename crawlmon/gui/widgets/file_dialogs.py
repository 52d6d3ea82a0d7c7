"""The save dialog, and the default and typed output paths."""

from collections.abc import Callable
from pathlib import Path

import platformdirs
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from crawlmon.model import Crawl
from crawlmon.utils.output_names import build_name_stem


def suggest_output_path(crawl: Crawl, suffix: str) -> Path:
    output_directory = platformdirs.user_downloads_path()
    if not output_directory.is_dir():
        output_directory = Path.home()
    return output_directory / f"{build_name_stem(crawl)}{suffix}"


def resolve_against_home(user_input: str) -> str:
    """Resolve a typed or pasted path. A desktop application has no meaningful working directory or stdout."""
    path = user_input.strip().strip('"')
    return str(Path.home() / path) if path and not path.startswith("~") else path


def open_save_dialog(
    parent: QWidget, default_path: Path, on_selected: Callable[[str], object], *, confirm_overwrite: bool
) -> None:
    """Prompt for an output path. If `confirm_overwrite` is false, the caller must confirm overwriting."""
    dialog = QFileDialog(parent, "Save as", str(default_path.parent))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite, not confirm_overwrite)
    dialog.setDefaultSuffix(default_path.suffix)
    dialog.selectFile(default_path.name)
    dialog.fileSelected.connect(on_selected)
    dialog.open()
