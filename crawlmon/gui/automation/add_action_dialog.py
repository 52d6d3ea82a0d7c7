"""The dialog that adds an export, a command or a vector store to a site."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QPlainTextEdit, QRadioButton, QWidget

from crawlmon.gui.automation.vector_form import VectorForm
from crawlmon.gui.dialogs.form_dialog import FormDialog
from crawlmon.gui.dialogs.text_options import TextOptions
from crawlmon.gui.widgets import (
    STRETCH,
    PlainTextLabel,
    create_button,
    create_combo_box,
    create_hbox,
    create_line_edit,
    create_spin_box,
    select_file,
    show_confirmation,
)
from crawlmon.gui.widgets.file_dialogs import open_save_dialog, resolve_against_home
from crawlmon.gui.widgets.form_fields import FormField, create_row_widget
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError
from crawlmon.model.action import DEFAULT_TIMEOUT_SECONDS
from crawlmon.services import actions

_EXPORT_DESCRIPTION = "After each accepted run, the output is replaced with the whole snapshot."
_COMMAND_DESCRIPTION = (
    "After each accepted run, the program runs without a shell. The variables CRAWLMON_CHANGED_PATH and "
    "CRAWLMON_REMOVED_PATH name the files with the changes since it last succeeded."
)
_VECTOR_DESCRIPTION = "After each accepted run, new chunks are embedded, and obsolete ones are deleted."


class AddActionDialog(FormDialog):
    def __init__(self, workspace: Workspace, site_id: int, parent: QWidget) -> None:
        super().__init__(workspace, parent, "Add action", width=560)
        self._site_id = site_id
        self._export_radio = QRadioButton("Export the snapshot")
        self._command_radio = QRadioButton("Run a command")
        self._vector_radio = QRadioButton("Sync a vector store")
        self._description_label = PlainTextLabel(role="muted", wrap=True)
        self._output_input = create_line_edit()
        self._program_input = create_line_edit(placeholder="python3")
        self._arguments_input = QPlainTextEdit()
        self._arguments_input.setProperty("role", "field")
        self._arguments_input.setTabChangesFocus(True)
        self._arguments_input.setFixedHeight(64)
        self._directory_input = create_line_edit(str(Path.home()))
        self._format_input = create_combo_box(
            ((title, name) for name, title in actions.list_action_formats().items()),
            actions.DEFAULT_DELTA_FORMAT,
        )
        self._timeout_input = create_spin_box(1, actions.MAX_TIMEOUT_SECONDS, DEFAULT_TIMEOUT_SECONDS)
        self._timeout_input.setSuffix(" s")
        self._output_field = FormField(
            "Output path", self._output_input, "", create_button("Browse…", self._browse_output)
        )
        program_button = create_button(
            "Browse…",
            lambda: self.cancel_on_close(workspace.start_task("select program", self._browse_program())),
        )
        self._command_fields = [
            FormField("Program", self._program_input, "", program_button),
            FormField("Arguments", self._arguments_input, "One per line, without quotes."),
            FormField("Working directory", self._directory_input),
        ]
        self.body_layout.addLayout(
            create_hbox(self._export_radio, self._command_radio, self._vector_radio, STRETCH, spacing=20)
        )
        for widget in (self._description_label, self._output_field, *self._command_fields):
            self.body_layout.addWidget(widget)
        format_row = create_row_widget(
            (FormField("Format", self._format_input), 2), (FormField("Timeout", self._timeout_input), 1)
        )
        self._text_options = TextOptions()
        self._text_options.set_format(self._format_input.currentData())
        self._format_input.currentIndexChanged.connect(
            lambda: self._text_options.set_format(self._format_input.currentData())
        )
        self._format_widgets = (format_row, self._text_options)
        self._vector_form = VectorForm(workspace, site_id)
        for option_widget in (*self._format_widgets, self._vector_form):
            self.body_layout.addWidget(option_widget)
        self.add_form_buttons("Add")
        for radio in (self._export_radio, self._command_radio, self._vector_radio):
            radio.toggled.connect(self._show_fields)
        self._export_radio.setChecked(True)
        self._output_input.editingFinished.connect(self._infer_format)

    def _show_fields(self) -> None:
        is_export, is_vector = self._export_radio.isChecked(), self._vector_radio.isChecked()
        description = _EXPORT_DESCRIPTION if is_export else _COMMAND_DESCRIPTION
        self._description_label.setText(_VECTOR_DESCRIPTION if is_vector else description)
        self.notice_banner.clear()
        self._vector_form.setVisible(is_vector)
        for widget in self._format_widgets:
            widget.setVisible(not is_vector)
        self._output_field.setVisible(is_export)
        for field in self._command_fields:
            field.setVisible(self._command_radio.isChecked())

    def _infer_format(self) -> None:
        """Select the format of the output's extension, unless the selected format has that extension."""
        from crawlmon.export.formats import get_exporter, infer_exporter

        self._output_input.setModified(False)
        output = self._output_input.text().strip()
        info = get_exporter(self._format_input.currentData()).info
        if not info.is_directory and Path(output).suffix.lower() != info.extension:
            with suppress(CrawlmonError):
                self._format_input.setCurrentIndex(
                    self._format_input.findData(infer_exporter(output).info.name)
                )

    def _browse_output(self) -> None:
        from crawlmon.export.formats import get_exporter

        extension = get_exporter(self._format_input.currentData()).info.extension
        default_path = Path.home() / f"pages{extension}"
        open_save_dialog(self, default_path, self._output_input.setText, confirm_overwrite=False)

    async def _browse_program(self) -> None:
        if path := await select_file(self, "Select a program", ""):
            self._program_input.setText(str(path))

    async def save_form(self) -> bool:
        if self._vector_radio.isChecked():
            return await self._vector_form.save_action()
        if self._export_radio.isChecked():
            return await self._add_export_action()
        await self._add_command_action()
        return True

    async def _add_command_action(self) -> None:
        arguments = filter(None, self._arguments_input.toPlainText().splitlines())
        await self.workspace.run_in_store(
            partial(
                actions.add_command_action,
                site_id=self._site_id,
                arguments=[self._program_input.text().strip(), *arguments],
                format_name=self._format_input.currentData(),
                clean_text=self._text_options.clean_text,
                chunk_size=self._text_options.chunk_size,
                working_directory=self._directory_input.text().strip() or "~",
                timeout_seconds=self._timeout_input.value(),
            )
        )

    async def _add_export_action(self) -> bool:
        """Return False if the user declines to overwrite the output."""
        from crawlmon.export import OutputExistsError

        if self._output_input.isModified():
            self._infer_format()
        add_action = partial(
            actions.add_export_action,
            site_id=self._site_id,
            output=resolve_against_home(self._output_input.text()),
            format_name=self._format_input.currentData(),
            clean_text=self._text_options.clean_text,
            chunk_size=self._text_options.chunk_size,
            timeout_seconds=self._timeout_input.value(),
        )
        try:
            await self.workspace.run_in_store(add_action)
        except OutputExistsError as error:
            text = f"{error} The action replaces it after each accepted run."
            if not await show_confirmation(
                self, "Overwrite the output?", text, "Overwrite", is_destructive=True
            ):
                return False
            await self.workspace.run_in_store(partial(add_action, overwrite=True))
        return True
