"""The export dialog's form: the format, the page selection and the output path."""

from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QFormLayout, QSizePolicy, QWidget

from crawlmon.export import EXPORTERS, ExportRequest, FormatInfo, PageSelection
from crawlmon.export.multiple_crawls import get_name_suffix
from crawlmon.gui.crawl_selector import build_baseline_choices, build_revision_choices
from crawlmon.gui.dialogs.text_options import TextOptions
from crawlmon.gui.pages.row_window import RowSelection
from crawlmon.gui.widgets import (
    STRETCH,
    PlainTextLabel,
    ValueComboBox,
    create_button,
    create_hbox,
    create_line_edit,
    create_spin_box,
    create_vbox,
    set_accessible_name,
)
from crawlmon.gui.widgets.dialogs import select_directory
from crawlmon.gui.widgets.file_dialogs import open_save_dialog, resolve_against_home, suggest_output_path
from crawlmon.gui.window_settings import WindowSettings
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.store.index import PageQuery
from crawlmon.utils.formatting import pluralize


class ExportScope(NamedTuple):
    """The page subsets that the calling view provides as alternatives to all pages."""

    filter_query: PageQuery | None = None
    selection: RowSelection | None = None
    prefer_selection: bool = False
    changed_since: int | None = None

    def get_default_subset(self) -> PageQuery | RowSelection | None:
        """Return the subset that the view shows. One selected row is only its cursor, unless preferred."""
        if self.selection and (self.prefer_selection or self.selection.selected_count > 1):
            return self.selection
        return self.filter_query


class ExportForm(QWidget):
    changed = Signal()

    def __init__(
        self,
        workspace: Workspace,
        crawl: Crawl,
        export_scope: ExportScope,
        *,
        has_several_crawls: bool = False,
    ) -> None:
        """With `has_several_crawls`, the form builds the template for `plan_crawl_exports`."""
        super().__init__()
        self._workspace = workspace
        self._has_several_crawls = has_several_crawls
        self._crawl = crawl
        self.format_selector = ValueComboBox("Format", 16, self._on_format_changed)
        format_names = EXPORTERS if crawl.kind.has_pages else ["raw"]
        self.format_selector.set_choices((EXPORTERS[name].info.title, name) for name in format_names)
        self._window_settings = WindowSettings(workspace.data_directory)
        # Without a parent, the garbage collector may destroy the QSettings on any thread.
        self._window_settings.setParent(self)
        self.format_selector.select_value(self._window_settings.value("export/format"))
        self.description_label = PlainTextLabel(role="muted", scale=0.95)
        self.zip_checkbox = QCheckBox("Single &zip file")
        self.zip_checkbox.toggled.connect(self._on_format_changed)
        self.split_checkbox = QCheckBox("Split into parts of at &most")
        self.split_checkbox.toggled.connect(self._on_format_changed)
        self.part_size_input = create_spin_box(1, 10**6, 100, "Size of each part")
        self.part_size_input.setSuffix(" KB")
        self.text_options = TextOptions()
        self.text_options.changed.connect(self.changed)

        self.scope_selector = ValueComboBox("Pages", 16, self.changed.emit)
        scope_choices: list[tuple[str, object]] = [("All pages", None)]
        if export_scope.filter_query:
            scope_choices.append(("Pages matching the current filter", export_scope.filter_query))
        if export_scope.selection:
            scope_choices.append(
                (
                    f"The {pluralize(export_scope.selection.selected_count, 'selected page')}",
                    export_scope.selection,
                )
            )
        self.scope_selector.set_choices(scope_choices)
        self.scope_selector.select_value(export_scope.get_default_subset())
        self.baseline_selector = ValueComboBox("Changed since", 16, self._on_baseline_changed)
        self.baseline_selector.set_choices(
            [
                ("No baseline (include unchanged pages)", None),
                *(
                    build_revision_choices(workspace, crawl)
                    if crawl.is_snapshot
                    else build_baseline_choices(workspace, crawl, export_scope.changed_since)
                ),
            ]
        )
        self.baseline_selector.select_value(export_scope.changed_since)
        self.include_suspect_checkbox = QCheckBox("&Include suspect pages, which may replace good text")
        self.include_suspect_checkbox.toggled.connect(self.changed)
        self.path_prefix_input = set_accessible_name(
            create_line_edit("", "Optional, for example /docs"), "Path prefix"
        )
        self.path_prefix_input.textChanged.connect(self.changed)
        self.exclude_errors_checkbox = QCheckBox("&Error pages")
        self.exclude_thin_checkbox = QCheckBox("T&hin pages")
        self.exclude_duplicates_checkbox = QCheckBox("&Duplicate content")
        self._exclude_checkboxes = {
            "errors": self.exclude_errors_checkbox,
            "thin": self.exclude_thin_checkbox,
            "duplicates": self.exclude_duplicates_checkbox,
        }
        # An incremental export updates the previous export's consumer, so it defaults to the same exclusions.
        is_incremental = export_scope.changed_since is not None
        for name, checkbox in self._exclude_checkboxes.items():
            checkbox.setChecked(
                is_incremental and bool(self._window_settings.value(f"export/without_{name}", False, bool))
            )
            checkbox.toggled.connect(self.changed)
        self._file_suffix = self._build_file_suffix()
        output_path = suggest_output_path(crawl, self._file_suffix)
        output_directory = Path(str(self._window_settings.value("export/folder")))
        if output_directory.is_absolute() and output_directory.is_dir():
            output_path = output_directory / output_path.name
        if has_several_crawls:
            output_path = output_path.parent
        self.output_path_input = set_accessible_name(create_line_edit(str(output_path)), "Save to")
        self.output_path_input.textChanged.connect(self.changed)

        self._form_layout = form_layout = QFormLayout(self)
        form_layout.setContentsMargins(0, 0, 0, 0)
        form_layout.setHorizontalSpacing(14)
        form_layout.setVerticalSpacing(8)
        form_layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form_layout.addRow("&Format", self.format_selector)
        form_layout.addRow(
            "",
            create_vbox(
                self.description_label,
                self.text_options,
                create_hbox(self.zip_checkbox, self.split_checkbox, self.part_size_input, STRETCH),
                spacing=4,
            ),
        )
        form_layout.addRow("&Pages", self.scope_selector)
        form_layout.addRow("Changed &since", self.baseline_selector)
        form_layout.addRow("", self.include_suspect_checkbox)
        form_layout.addRow("Path p&refix", self.path_prefix_input)
        self._exclude_row = create_hbox(
            self.exclude_errors_checkbox,
            self.exclude_thin_checkbox,
            self.exclude_duplicates_checkbox,
            STRETCH,
            spacing=14,
        )
        form_layout.addRow("Exclude", self._exclude_row)
        form_layout.addRow(
            "Save to",
            create_hbox((self.output_path_input, 1), create_button("&Browse…", self._browse_output_path)),
        )
        for row_index in range(form_layout.rowCount()):  # QFormLayout puts a label at the top of its row.
            if (item := form_layout.itemAt(row_index, QFormLayout.ItemRole.LabelRole)) and (
                label := item.widget()
            ):
                label.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._on_format_changed()

    @property
    def selected_format(self) -> FormatInfo:
        return EXPORTERS[str(self.format_selector.get_value())].info

    def get_scope(self) -> PageQuery | RowSelection | None:
        scope = self.scope_selector.get_value()
        return (
            scope if self._supports_page_selection() and isinstance(scope, PageQuery | RowSelection) else None
        )

    def build_request(self) -> ExportRequest:
        """Build the request without the page IDs of `get_scope()`, which are slow to list."""
        selected_value = self.baseline_selector.get_value()  # A crawl ID, or a revision of a snapshot.
        baseline = selected_value if isinstance(selected_value, int) else None
        selection = PageSelection(
            path_prefix=self.path_prefix_input.text(),
            exclude_errors=self.exclude_errors_checkbox.isChecked(),
            exclude_thin=self.exclude_thin_checkbox.isChecked(),
            exclude_duplicates=self.exclude_duplicates_checkbox.isChecked(),
            baseline_crawl_id=None if self._crawl.is_snapshot else baseline,
            since_revision=baseline if self._crawl.is_snapshot else None,
            include_suspect=baseline is not None and self.include_suspect_checkbox.isChecked(),
            clean_text=self.text_options.clean_text,
        )
        return ExportRequest(
            crawl_id=self._crawl.id,
            format_name=self.selected_format.name,
            output=resolve_against_home(self.output_path_input.text()),
            selection=selection if self._supports_page_selection() else PageSelection(),
            chunk_size=self.text_options.chunk_size,
            split_bytes=self.part_size_input.value() * 1000 if self._is_split_enabled() else None,
        )

    def save_defaults(self, output_path: Path) -> None:
        """Save the format, the exclusions and the parent of `output_path` as the next export's defaults."""
        self._window_settings.setValue("export/folder", str(output_path.parent))
        if self._crawl.kind.has_pages:
            self._window_settings.setValue("export/format", self.selected_format.name)
        if self._supports_page_selection():
            for name, checkbox in self._exclude_checkboxes.items():
                self._window_settings.setValue(f"export/without_{name}", checkbox.isChecked())

    def _supports_page_selection(self) -> bool:
        return self._crawl.kind.has_pages and self.selected_format.name != "failures"

    def _is_split_enabled(self) -> bool:
        return self.selected_format.is_splittable and self.split_checkbox.isChecked()

    def _can_zip(self) -> bool:
        is_directory = self.selected_format.is_directory or self._is_split_enabled()
        return is_directory and not self._has_several_crawls

    def _build_file_suffix(self) -> str:
        if self._has_several_crawls:
            return ""
        suffix = get_name_suffix(self.selected_format, is_split=self._is_split_enabled())
        if self._can_zip() and self.zip_checkbox.isChecked():
            suffix += ".zip"
        if self._supports_page_selection() and self.baseline_selector.get_value() is not None:
            # With the file name of the full export, an incremental export would prompt to overwrite it.
            suffix = f"-changed{suffix}"
        return suffix

    def _on_baseline_changed(self) -> None:
        if not self.output_path_input.isModified():  # Preserve a path that the user entered.
            self._on_format_changed()
        self._update_row_visibility()
        self.changed.emit()

    def _on_format_changed(self) -> None:
        format_info = self.selected_format
        stem = self.output_path_input.text().strip().removesuffix(self._file_suffix)
        if self._file_suffix and not self.output_path_input.text().strip().endswith(self._file_suffix):
            stem = stem.removesuffix(Path(f"name{self._file_suffix}").suffix)
        self._file_suffix = self._build_file_suffix()
        self.output_path_input.setText(stem + self._file_suffix)
        self.description_label.setText(format_info.description)
        self.text_options.set_format(format_info.name)
        self.zip_checkbox.setVisible(self._can_zip())
        self.split_checkbox.setVisible(format_info.is_splittable)
        self.part_size_input.setVisible(format_info.is_splittable)
        self.part_size_input.setEnabled(self._is_split_enabled())
        self._update_row_visibility()
        self.changed.emit()

    def _update_row_visibility(self) -> None:
        for field, has_choices in (
            (self.scope_selector, self.scope_selector.count() > 1),
            (self.baseline_selector, self.baseline_selector.count() > 1 and not self._has_several_crawls),
            (
                self.include_suspect_checkbox,
                self.baseline_selector.get_value() is not None and not self._crawl.is_snapshot,
            ),
            (self.path_prefix_input, True),
        ):
            self._form_layout.setRowVisible(field, has_choices and self._supports_page_selection())
        self._form_layout.setRowVisible(self._exclude_row, self._supports_page_selection())

    async def _select_output_directory(self) -> None:
        if path := await select_directory(self, "Export to a directory"):
            self._on_output_path_selected(str(path))

    def _browse_output_path(self) -> None:
        if self._has_several_crawls:
            self._workspace.start_task("select export directory", self._select_output_directory())
            return
        output_path = (
            Path(self.build_request().output)
            if self.output_path_input.text().strip()
            else suggest_output_path(self._crawl, self._file_suffix)
        )
        open_save_dialog(self, output_path, self._on_output_path_selected, confirm_overwrite=False)

    def _on_output_path_selected(self, path: str) -> None:
        self.output_path_input.setText(path)
        self.output_path_input.setModified(True)
