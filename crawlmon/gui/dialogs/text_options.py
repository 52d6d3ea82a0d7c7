"""The controls for cleaning and chunking, which the export dialog and the action dialog share."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE, MAX_CHUNK_SIZE, MIN_CHUNK_SIZE
from crawlmon.gui.widgets import STRETCH, create_hbox, create_spin_box


class TextOptions(QWidget):
    """Shows only the control that applies to the format."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._clean_checkbox = QCheckBox("C&lean text: remove menus, footers and link targets")
        self._clean_checkbox.toggled.connect(self.changed)
        self._size_input = create_spin_box(MIN_CHUNK_SIZE, MAX_CHUNK_SIZE, DEFAULT_CHUNK_SIZE, "Chunk size")
        self._size_input.setPrefix("At most ")
        self._size_input.setSuffix(" characters per chunk")
        self._size_input.setSingleStep(100)
        self._size_input.valueChanged.connect(self.changed)
        self.setLayout(create_hbox(self._clean_checkbox, self._size_input, STRETCH))

    @property
    def clean_text(self) -> bool:
        return not self._clean_checkbox.isHidden() and self._clean_checkbox.isChecked()

    @property
    def chunk_size(self) -> int | None:
        return None if self._size_input.isHidden() else self._size_input.value()

    def set_format(self, format_name: str) -> None:
        from crawlmon.export import get_exporter  # Slow to import.

        has_chunks = format_name == "chunks"
        self._clean_checkbox.setVisible(get_exporter(format_name).info.is_cleanable and not has_chunks)
        self._size_input.setVisible(has_chunks)
