"""The form for the secrets, the options and the API URL of a source."""

from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from crawlmon.gui.widgets import create_line_edit, create_vbox
from crawlmon.gui.widgets.form_fields import FormField, SecretInput
from crawlmon.model import SecretKind, Source
from crawlmon.model.options import get_option_specs
from crawlmon.providers.base import Provider
from crawlmon.services import sources


class SourceForm(QWidget):
    edited = Signal()

    def __init__(self, provider: Provider[Any]) -> None:
        super().__init__()
        self.provider = provider
        self.secret_inputs = {
            field.kind: SecretInput(field.label, field.hint) for field in provider.secret_fields
        }
        self.api_url_input = create_line_edit(placeholder=provider.default_api_url)
        self.api_url_input.textChanged.connect(self.edited)
        self._option_inputs = {}
        option_fields = []
        for key, spec in get_option_specs(provider.source_options_type).items():
            self._option_inputs[key] = line_edit = create_line_edit()
            line_edit.textChanged.connect(self.edited)
            option_fields.append(FormField(spec.title, line_edit, spec.description))
        self._optional_inputs = []
        for index, field in enumerate(provider.secret_fields):
            self.secret_inputs[field.kind].line_edit.textChanged.connect(self.edited)
            if field.is_generated:
                self.secret_inputs[field.kind].line_edit.setPlaceholderText("Generated automatically")
            if index and not field.is_required:
                self._optional_inputs.append(self.secret_inputs[field.kind])
        primary_inputs = [
            secret_input
            for secret_input in self.secret_inputs.values()
            if secret_input not in self._optional_inputs
        ]
        api_url_field = FormField(provider.api_url_label, self.api_url_input, provider.api_url_hint)
        self.setLayout(
            create_vbox(*primary_inputs, *option_fields, api_url_field, *self._optional_inputs, spacing=10)
        )
        self.setFocusProxy(primary_inputs[0].line_edit)

    @property
    def has_optional_fields(self) -> bool:
        return bool(self._optional_inputs)

    def set_optional_fields_visible(self, is_visible: bool) -> None:
        for field in self._optional_inputs:
            field.setVisible(is_visible)

    def load_source(self, source: Source) -> None:
        self.api_url_input.setText(source.api_url)
        for key, text in self._format_options(source).items():
            self._option_inputs[key].setText(text)

    def matches_source(self, source: Source) -> bool:
        """Whether the API URL and the options are those of `source`."""
        return (
            self.api_url_input.text() == source.api_url
            and self.get_option_texts() == self._format_options(source)
        )

    def build_source(self, name: str) -> Source:
        return sources.build_source(
            name, self.provider.name, self.api_url_input.text(), self.get_option_texts()
        )

    def get_option_texts(self) -> dict[str, str]:
        return {key: line_edit.text() for key, line_edit in self._option_inputs.items()}

    def get_secret_values(self) -> dict[SecretKind, str]:
        return {kind: field.line_edit.text() for kind, field in self.secret_inputs.items()}

    def _format_options(self, source: Source) -> dict[str, str]:
        return {key: str(source.options.get(key, "")) for key in self._option_inputs}
