"""The dialog that tests and adds a source: its provider, secrets and name."""

from itertools import count

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QButtonGroup, QWidget

from crawlmon.gui.dialogs.secret_fallback import save_secrets
from crawlmon.gui.dialogs.source_form import SourceForm
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import (
    STRETCH,
    BaseDialog,
    create_button,
    create_container,
    create_hbox,
    create_line_edit,
    create_vbox,
)
from crawlmon.gui.widgets.form_fields import FormField
from crawlmon.gui.widgets.long_forms import FittedScrollArea, create_more_options_button
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError, Severity
from crawlmon.providers import REMOTE_PROVIDERS
from crawlmon.services import sources


class AddSourceDialog(BaseDialog):
    source_added = Signal(str, str)  # The source name, and the connection test's message (empty if skipped).
    fits_to_content = True

    def __init__(self, workspace: Workspace, engine_monitor: EngineMonitor, parent: QWidget) -> None:
        super().__init__(parent, "Add a source", width=600)
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._input_panel = QWidget()
        self._provider_buttons = QButtonGroup(self)
        self._forms = [SourceForm(provider) for provider in REMOTE_PROVIDERS.values()]
        for index, form in enumerate(self._forms):
            provider_button = create_button(form.provider.title)
            provider_button.setCheckable(True)
            self._provider_buttons.addButton(provider_button, index)
            form.edited.connect(self._on_edited)
        self._provider_buttons.button(0).setChecked(True)
        self._provider_buttons.idToggled.connect(self._show_form)
        self._name_input = create_line_edit()
        self._more_button = create_more_options_button()
        self._more_button.toggled.connect(self._show_form)
        name_field = FormField(
            "Name", self._name_input, "A name of your choice. Commands and any webhook URL use it."
        )
        provider_row = create_hbox(*self._provider_buttons.buttons())
        self._input_panel.setLayout(create_vbox(provider_row, 2, *self._forms, name_field, spacing=10))
        content_layout = create_vbox(self._input_panel, create_hbox(self._more_button, STRETCH), STRETCH)
        self.body_layout.addWidget(FittedScrollArea(create_container(content_layout)))

        self._add_button = self.add_primary_button("Test and add")
        self._add_anyway_button = self.add_button(
            create_button("Add anyway", lambda: self._start_add_task(should_test=False))
        )
        self.add_close_button()
        self._show_form()

    @property
    def _selected_form(self) -> SourceForm:
        return self._forms[self._provider_buttons.checkedId()]

    def submit_form(self) -> None:
        self._start_add_task(should_test=True)

    def _show_form(self) -> None:
        for form in self._forms:
            if form is not self._selected_form:
                form.hide()
        self._selected_form.set_optional_fields_visible(self._more_button.isChecked())
        self._selected_form.show()
        self._more_button.setVisible(self._selected_form.has_optional_fields)
        if self.focusWidget() not in self._provider_buttons.buttons():
            self._selected_form.setFocus()  # So that a pasted API key does not go into the name input.
        if not self._name_input.isModified():
            provider_name = self._selected_form.provider.name
            candidate_names = (
                f"{provider_name}-{suffix_number}" if suffix_number > 1 else provider_name
                for suffix_number in count(1)
            )
            self._name_input.setText(
                next(name for name in candidate_names if name not in self._workspace.sources)
            )
        self._on_edited()

    def _on_edited(self) -> None:
        self.notice_banner.clear()
        self._add_anyway_button.hide()

    def _start_add_task(self, *, should_test: bool) -> None:
        self._on_edited()
        self._set_busy(True)
        self.cancel_on_close(
            self._workspace.start_task("add a source", self._test_and_add_source(should_test), self._on_error)
        )

    def _set_busy(self, is_busy: bool) -> None:
        self._input_panel.setEnabled(not is_busy)
        self._add_button.setEnabled(not is_busy)

    def _on_error(self, text: str) -> None:
        self._set_busy(False)
        self.notice_banner.show_error(text)
        self._selected_form.setFocus()

    async def _test_and_add_source(self, should_test: bool) -> None:
        workspace = self._workspace
        form = self._selected_form
        source = form.build_source(self._name_input.text())
        workspace.store.sources.check_name_available(source)
        secrets = sources.build_secrets(source.provider, form.get_secret_values())
        environment_secrets = workspace.secret_store.read_environment(source.name)
        check_message = ""
        if should_test:
            self.notice_banner.show_message(f"Connecting to {form.provider.title}…", Severity.ACTIVE)
            await workspace.preload_http_client()
            try:
                check_message = await sources.check_source(source, replace(secrets, **environment_secrets))
            except CrawlmonError:
                self._add_anyway_button.show()
                raise

        async def save_source(session_only: bool) -> None:
            uses_environment_only = environment_secrets and not any(form.get_secret_values().values())
            secrets_to_save = None if uses_environment_only else secrets
            await sources.add_source(workspace.context, source, secrets_to_save, session_only=session_only)

        self.notice_banner.show_message(
            check_message or "Saving…", Severity.GOOD if check_message else Severity.ACTIVE
        )
        if not await save_secrets(self, workspace, self._engine_monitor, save_source):
            self._set_busy(False)
            return
        workspace.refresh()
        self.accept()
        self.source_added.emit(source.name, check_message)
