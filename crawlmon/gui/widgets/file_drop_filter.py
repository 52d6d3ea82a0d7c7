"""Makes a widget accept dropped files."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QWidget


class FileDropFilter(QObject):
    """Calls `on_drop` with the local paths that are dropped on `widget`. Ignores other dragged data."""

    def __init__(self, widget: QWidget, on_drop: Callable[[list[Path]], object]) -> None:
        super().__init__(widget)
        self._on_drop = on_drop
        widget.setAcceptDrops(True)
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QDropEvent):  # Also the base class of the enter and move events.
            return False
        paths = [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
        if paths:
            event.setDropAction(Qt.DropAction.CopyAction)  # After a move, the source would delete the file.
            event.accept()
            if event.type() is QEvent.Type.Drop:
                self._on_drop(paths)
        return bool(paths)
