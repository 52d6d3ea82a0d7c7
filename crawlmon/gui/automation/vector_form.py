"""The settings of a Qdrant or Chroma action, and the dialog that edits them."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QLineEdit, QWidget

from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE, MAX_CHUNK_SIZE, MIN_CHUNK_SIZE
from crawlmon.gui.dialogs.form_dialog import FormDialog
from crawlmon.gui.widgets import (
    STRETCH,
    PlainTextLabel,
    create_combo_box,
    create_container,
    create_hbox,
    create_line_edit,
    create_spin_box,
    create_vbox,
    show_confirmation,
)
from crawlmon.gui.widgets.file_dialogs import resolve_against_home
from crawlmon.gui.widgets.form_fields import FormField, create_row_widget
from crawlmon.gui.widgets.long_forms import create_more_options_button, update_tab_order
from crawlmon.gui.workspace import Workspace
from crawlmon.model.action import (
    DEFAULT_VECTOR_TIMEOUT_SECONDS,
    Action,
    EmbeddingSettings,
    Endpoint,
    VectorStoreKind,
    VectorTarget,
)
from crawlmon.services import action_vector_settings as settings
from crawlmon.services.actions import MAX_TIMEOUT_SECONDS

_DIRECTORY_CHOICE = "directory"
_STORE_CHOICES = (
    ("Qdrant server", VectorStoreKind.QDRANT.value),
    ("Qdrant directory", _DIRECTORY_CHOICE),
    ("Chroma server", VectorStoreKind.CHROMA.value),
)
_LOCATION_EXAMPLES = {
    VectorStoreKind.QDRANT.value: "http://localhost:6333",
    _DIRECTORY_CHOICE: "~/qdrant",
    VectorStoreKind.CHROMA.value: "http://localhost:8000",
}
_KEY_HINT = "Keys are saved in the keyring. Enter $NAME to read one from that environment variable."


def _create_key_input(endpoint: Endpoint) -> QLineEdit:
    placeholder = "Saved" if endpoint.key_entry else "None"
    line_edit = create_line_edit(
        placeholder=f"${endpoint.key_variable}" if endpoint.key_variable else placeholder
    )
    line_edit.setEchoMode(QLineEdit.EchoMode.Password)
    return line_edit


class VectorForm(QWidget):
    def __init__(self, workspace: Workspace, site_id: int, old_action: Action | None = None) -> None:
        super().__init__()
        self._workspace = workspace
        self._site_id = site_id
        self._old_action = old_action
        target = VectorTarget(store_kind=VectorStoreKind.QDRANT)
        if old_action and isinstance(old_action.target, VectorTarget):
            target = old_action.target
        embedding = target.embedding
        self._store_input = create_combo_box(
            _STORE_CHOICES, _DIRECTORY_CHOICE if target.path else target.store_kind.value
        )
        self._location_input = create_line_edit(target.location)
        self._collection_input = create_line_edit(target.collection)
        self._store_key_input = _create_key_input(target.endpoint)
        self._embedding_url_input = create_line_edit(
            embedding.endpoint.url, "Such as https://api.openai.com/v1"
        )
        self._embedding_key_input = _create_key_input(embedding.endpoint)
        self._model_input = create_line_edit(embedding.model, "Such as text-embedding-3-small")
        self._dimensions_input = create_spin_box(0, settings.MAX_DIMENSIONS, embedding.dimensions or 0)
        self._dimensions_input.setSpecialValueText("Model's default")
        self._size_input = create_spin_box(
            MIN_CHUNK_SIZE, MAX_CHUNK_SIZE, target.chunk_size or DEFAULT_CHUNK_SIZE
        )
        self._size_input.setSuffix(" characters")
        self._size_input.setSingleStep(100)
        timeout_seconds = old_action.timeout_seconds if old_action else DEFAULT_VECTOR_TIMEOUT_SECONDS
        self._timeout_input = create_spin_box(1, MAX_TIMEOUT_SECONDS, timeout_seconds)
        self._timeout_input.setSuffix(" s")
        self._assume_checkbox = QCheckBox("Assume that other programs' points are from the same model")
        self._assume_checkbox.setChecked(target.assume_same_model)
        self._status_label = PlainTextLabel(_KEY_HINT, "muted", wrap=True, scale=0.92)
        rows = (
            (("Vector store", self._store_input), ("Collection", self._collection_input)),
            (("URL or directory", self._location_input), ("Server key", self._store_key_input)),
            (("Embedding URL", self._embedding_url_input), ("Embedding key", self._embedding_key_input)),
        )
        row_layouts = (
            create_hbox((FormField(*left), 3), (FormField(*right), 2), spacing=12) for left, right in rows
        )
        model_field = FormField("Model", self._model_input)
        more_button = create_more_options_button()
        advanced_row = create_row_widget(
            (FormField("Dimensions", self._dimensions_input), 1),
            (FormField("Chunk size", self._size_input), 1),
            (FormField("Timeout", self._timeout_input), 1),
        )
        advanced_options = create_container(create_vbox(advanced_row, self._assume_checkbox, spacing=8))
        self.setLayout(
            create_vbox(
                *row_layouts,
                model_field,
                self._status_label,
                create_hbox(more_button, STRETCH),
                advanced_options,
                spacing=8,
            )
        )
        advanced_options.hide()
        more_button.toggled.connect(advanced_options.setVisible)
        more_button.setChecked(bool(embedding.dimensions or target.assume_same_model))
        update_tab_order(self)
        self._store_input.currentIndexChanged.connect(self._show_store_fields)
        self._show_store_fields()

    async def save_action(self) -> bool:
        """Show the token count, and save the action. Return False if the user declines."""
        from crawlmon.workers.automation import run_sync_estimate

        workspace = self._workspace
        store_key = self._store_key_input.text() if self._store_key_input.isEnabled() else ""
        keys = settings.KeyInputs(self._embedding_key_input.text() or None, store_key or None)
        timeout_seconds = self._timeout_input.value()
        target = await workspace.run_in_store(
            partial(
                settings.validate_vector_target,
                site_id=self._site_id,
                target=self._build_target(),
                old_action=self._old_action,
            )
        )
        if settings.requires_estimate(target, self._old_action):
            self._status_label.setText("Counting tokens…")
            try:
                text = await run_sync_estimate(workspace.data_directory, self._site_id, target)
            finally:
                self._status_label.setText(_KEY_HINT)
            title = f"Embed with {target.embedding.model}?"
            if not await show_confirmation(
                self, title, f"{text} Later syncs embed only new chunks.", "Embed"
            ):
                return False
        await workspace.run_in_context(
            lambda context: settings.save_vector_action(
                context,
                self._site_id,
                target,
                keys,
                timeout_seconds=timeout_seconds,
                old_action=self._old_action,
            )
        )
        return True

    def _show_store_fields(self) -> None:
        choice = self._store_input.currentData()
        self._location_input.setPlaceholderText(f"Such as {_LOCATION_EXAMPLES[choice]}")
        self._store_key_input.setEnabled(choice != _DIRECTORY_CHOICE)

    def _build_target(self) -> VectorTarget:
        choice = self._store_input.currentData()
        location = self._location_input.text().strip()
        is_directory = choice == _DIRECTORY_CHOICE
        return VectorTarget(
            store_kind=VectorStoreKind.QDRANT if is_directory else VectorStoreKind(choice),
            endpoint=Endpoint("" if is_directory else location),
            path=resolve_against_home(location) if is_directory else "",
            collection=self._collection_input.text(),
            embedding=EmbeddingSettings(
                Endpoint(self._embedding_url_input.text()),
                self._model_input.text(),
                self._dimensions_input.value(),
            ),
            chunk_size=self._size_input.value(),
            assume_same_model=self._assume_checkbox.isChecked(),
        )


class EditVectorActionDialog(FormDialog):
    def __init__(self, workspace: Workspace, action: Action, parent: QWidget) -> None:
        super().__init__(workspace, parent, f"Edit action {action.id}", width=560)
        self._form = VectorForm(workspace, action.site_id, action)
        text = "An empty key field keeps the current key, unless the URL has another host or port."
        self.body_layout.addWidget(PlainTextLabel(text, "muted", wrap=True))
        self.body_layout.addWidget(self._form)
        self.add_form_buttons("Save")

    async def save_form(self) -> bool:
        return await self._form.save_action()
