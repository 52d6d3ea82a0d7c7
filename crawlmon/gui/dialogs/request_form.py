"""The form for a crawl request, for every dialog that creates or edits one."""

import asyncio
import json
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QRadioButton, QWidget

from crawlmon.gui.dialogs.cost_label import CostLabel
from crawlmon.gui.dialogs.header_editor import HeaderEditor
from crawlmon.gui.dialogs.options_form import OptionsForm, is_always_visible
from crawlmon.gui.dialogs.url_list_editor import UrlListEditor
from crawlmon.gui.widgets import (
    STRETCH,
    BaseDialog,
    PlainTextLabel,
    create_combo_box,
    create_container,
    create_hbox,
    create_line_edit,
    create_separator,
    create_spin_box,
    create_vbox,
    set_style_role,
)
from crawlmon.gui.widgets.form_fields import FormField, create_row_widget
from crawlmon.gui.widgets.long_forms import (
    FittedScrollArea,
    create_more_options_button,
    create_text_edit,
    read_lines,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError, CrawlRequest, JobKind, Severity, Source
from crawlmon.model.jobs import DEFAULT_PAGE_LIMIT
from crawlmon.model.options import (
    OptionRole,
    find_option,
    flatten_options,
    get_option_specs,
    nest_options,
    parse_option_assignment,
)
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import RunsLocally, SupportsStart
from crawlmon.services import request_summary
from crawlmon.services.crawl_requests import get_starting_provider, validate_request
from crawlmon.services.headers import add_header_values, validate_header_reuse
from crawlmon.utils.async_tasks import run_in_thread

_MAX_PAGE_LIMIT = 10_000_000
_SUMMARY_DEBOUNCE_SECONDS = 0.1
_EMPTY_SCOPE_TEXT = "Enter a URL to see the scope."


class RequestForm(QWidget):
    """Its background tasks end when `dialog` closes."""

    changed = Signal()

    def __init__(self, workspace: Workspace, dialog: BaseDialog, source_name: str = "") -> None:
        super().__init__()
        self._workspace = workspace
        self._dialog = dialog
        self._sources = {
            name: source
            for name, source in workspace.available_sources.items()
            if isinstance(PROVIDERS[source.provider], SupportsStart)
        }
        self._options_forms: dict[str, OptionsForm] = {}  # By provider name, created on demand.
        self._summary_task: asyncio.Task[None] | None = None
        self._loaded_request = CrawlRequest(urls=())
        self._url_count = 0

        self._site_radio = QRadioButton("Crawl a site")
        self._batch_radio = QRadioButton("Fetch a list of URLs")
        self._site_radio.setChecked(True)
        self._site_input = create_line_edit(placeholder="https://docs.example.com")
        self._page_limit_input = create_spin_box(1, _MAX_PAGE_LIMIT, DEFAULT_PAGE_LIMIT)
        self._page_limit_input.setGroupSeparatorShown(True)
        self._url_list_editor = UrlListEditor(workspace, dialog)
        self._source_selector = create_combo_box(((name, name) for name in self._sources), source_name)
        self._label_input = create_line_edit(placeholder="Optional; defaults to the host name")
        self._include_paths_input = create_text_edit(2)
        self._exclude_paths_input = create_text_edit(2)
        providers = [get_starting_provider(source) for source in self._sources.values()]
        self._format_checkboxes = {
            name: QCheckBox(name) for provider in providers for name in provider.formats
        }
        self._format_checkboxes["markdown"].setChecked(True)
        self._more_button = create_more_options_button()
        self._header_editor = HeaderEditor()
        self._unknown_options_input = create_text_edit(2, "KEY=VALUE")
        self._pattern_hint_label = PlainTextLabel(role="muted", wrap=True, scale=0.92)
        self._scope_label = PlainTextLabel(_EMPTY_SCOPE_TEXT, wrap=True)
        self._scope_label.setMinimumWidth(120)  # Otherwise a long URL would widen the dialog.
        self._cost_label = CostLabel(workspace)
        self._create_layout()
        self._connect_signals()
        self._on_source_changed()

    @property
    def source(self) -> Source:
        return self._sources[self._source_selector.currentData()]

    @property
    def is_batch(self) -> bool:
        return self._batch_radio.isChecked()

    @property
    def max_page_count(self) -> int:
        """The page limit or, for a batch, the number of URLs. That is 0 while the list is invalid."""
        return self._url_count if self.is_batch else self._page_limit_input.value()

    def focus_urls(self) -> None:
        (self._url_list_editor.text_edit if self.is_batch else self._site_input).setFocus()

    def load_request(self, request: CrawlRequest) -> None:
        """Display `request`, which must be a stored request of the selected source."""
        (self._batch_radio if request.is_batch else self._site_radio).setChecked(True)
        if request.is_batch:
            self._url_list_editor.show_urls(list(request.urls))
        else:
            self._site_input.setText(request.urls[0])
        self._page_limit_input.setValue(request.page_limit)
        self._include_paths_input.setPlainText("\n".join(request.include_paths))
        self._exclude_paths_input.setPlainText("\n".join(request.exclude_paths))
        self._label_input.setText(request.label)
        for name, checkbox in self._format_checkboxes.items():
            checkbox.setChecked(name in request.formats)
        options_type = get_starting_provider(self.source).crawl_options_type
        specs = get_option_specs(options_type)
        values = flatten_options(options_type, request.provider_options)
        self._get_options_form().set_values(values)
        self._unknown_options_input.setPlainText(
            "\n".join(f"{key}={json.dumps(value)}" for key, value in values.items() if key not in specs)
        )
        self._loaded_request = request
        self._header_editor.show_saved_names(request.header_names)
        self._more_button.setChecked(
            bool(request.header_names)
            or request.formats != ("markdown",)
            or any(key not in specs or not is_always_visible(specs[key]) for key in values)
        )

    async def read_request(self) -> CrawlRequest:
        """Return the validated request, or raise CrawlmonError. Store it only through `save_headers`."""
        self._page_limit_input.interpretText()
        return await self._build_request()

    def _create_layout(self) -> None:
        self._mode_row = create_row_widget(self._site_radio, 12, self._batch_radio, STRETCH)
        self._site_row = create_row_widget(
            (FormField("Start URL", self._site_input), 3),
            (FormField("Page limit", self._page_limit_input), 1),
        )
        source_field = FormField("Source", self._source_selector)
        if len(self._sources) == 1:
            source_field.hide()
        pattern_row = create_row_widget(
            (FormField("Include paths", self._include_paths_input), 1),
            (FormField("Exclude paths", self._exclude_paths_input), 1),
        )
        self._pattern_panel = create_container(create_vbox(pattern_row, self._pattern_hint_label, spacing=4))
        self._format_row = create_container(
            create_hbox(PlainTextLabel("Formats", bold=True), *self._format_checkboxes.values(), STRETCH)
        )
        self._common_options_layout = create_vbox()
        self._advanced_options_layout = create_vbox()
        self._unknown_options_field = FormField(
            "Other options", self._unknown_options_input, "One per line. Sent to the provider unchecked."
        )
        self._advanced_panel = create_container(
            create_vbox(
                FormField("Label", self._label_input),
                self._format_row,
                self._advanced_options_layout,
                self._header_editor,
                self._unknown_options_field,
                spacing=12,
            )
        )
        self._advanced_panel.hide()
        content_layout = create_vbox(
            source_field,
            self._mode_row,
            self._site_row,
            self._url_list_editor,
            self._pattern_panel,
            self._common_options_layout,
            create_hbox(self._more_button, STRETCH),
            self._advanced_panel,
            STRETCH,
            spacing=10,
            margins=(0, 0, 4, 0),
        )
        self._scroll_area = FittedScrollArea(create_container(content_layout))
        self.setLayout(
            create_vbox(
                (self._scroll_area, 1), create_separator(), self._scope_label, self._cost_label, spacing=6
            )
        )

    def _connect_signals(self) -> None:
        self._source_selector.currentIndexChanged.connect(self._on_source_changed)
        self._more_button.toggled.connect(self._advanced_panel.setVisible)
        self._more_button.clicked.connect(lambda: self._scroll_area.scroll_to_widget(self._more_button))
        self._site_radio.clicked.connect(self.focus_urls)
        self._batch_radio.clicked.connect(self.focus_urls)
        for signal in (
            self._batch_radio.toggled,
            self._site_input.textChanged,
            self._page_limit_input.valueChanged,
            self._url_list_editor.text_edit.textChanged,
            self._include_paths_input.textChanged,
            self._exclude_paths_input.textChanged,
            self._unknown_options_input.textChanged,
            self._header_editor.changed,
            self._cost_label.balance_loaded,
            *(checkbox.toggled for checkbox in self._format_checkboxes.values()),
        ):
            signal.connect(self._refresh)

    def _get_options_form(self) -> OptionsForm:
        provider = get_starting_provider(self.source)
        if provider.name not in self._options_forms:
            form = self._options_forms[provider.name] = OptionsForm(provider.crawl_options_type)
            self._common_options_layout.addWidget(form.common_panel)
            self._advanced_options_layout.addWidget(form.advanced_panel)
            form.changed.connect(self._refresh)
            self._scroll_area.register_inputs()
        return self._options_forms[provider.name]

    def _on_source_changed(self) -> None:
        source = self.source
        provider = get_starting_provider(source)
        selected_form = self._get_options_form()
        for form in self._options_forms.values():
            form.common_panel.setVisible(form is selected_form)
            form.advanced_panel.setVisible(form is selected_form)
        if JobKind.BATCH not in provider.startable_kinds:
            self._site_radio.setChecked(True)
        self._mode_row.setVisible(JobKind.BATCH in provider.startable_kinds)
        self._pattern_hint_label.setText(f"One per line. {provider.path_pattern_help}")
        include_example, exclude_example = provider.path_pattern_examples
        self._include_paths_input.setPlaceholderText(include_example)
        self._exclude_paths_input.setPlaceholderText(exclude_example)
        self._format_row.setVisible(len(provider.formats) > 1)
        for name, checkbox in self._format_checkboxes.items():
            checkbox.setVisible(name in provider.formats)
        self._header_editor.setVisible(
            find_option(provider.crawl_options_type, OptionRole.HEADERS) is not None
        )
        self._unknown_options_field.setHidden(isinstance(provider, RunsLocally))
        self._page_limit_input.setMaximum(provider.max_page_limit or _MAX_PAGE_LIMIT)
        if self._cost_label.needs_balance(source):
            self._dialog.cancel_on_close(
                self._workspace.start_task("fetch balance", self._cost_label.load_balance(source))
            )
        self._refresh()

    def _refresh(self) -> None:
        self._site_row.setHidden(self.is_batch)
        self._url_list_editor.setVisible(self.is_batch)
        self._pattern_panel.setVisible(
            get_starting_provider(self.source).supports_path_filters and not self.is_batch
        )
        self._get_options_form().set_batch_mode(self.is_batch)
        if self._summary_task:
            self._summary_task.cancel()
        self._summary_task = self._workspace.start_task("summarize request", self._update_summary())
        self._dialog.cancel_on_close(self._summary_task)
        if not self._cost_label.text():
            self._cost_label.show_cost(self.source, None)
        self.changed.emit()

    async def _update_summary(self) -> None:
        await asyncio.sleep(_SUMMARY_DEBOUNCE_SECONDS)
        self._url_count = 0
        request = None
        url_text = self._url_list_editor.text_edit.toPlainText() if self.is_batch else self._site_input.text()
        try:
            request = await self._build_request()
            scope_text = f"Scope: {request_summary.describe_scope(self.source, request)}."
            self._url_count = len(request.urls) if request.is_batch else 0
        except CrawlmonError as error:
            scope_text = str(error) if url_text.strip() else _EMPTY_SCOPE_TEXT
        self._scope_label.setText(scope_text)
        set_style_role(self._scope_label, "" if request or not url_text.strip() else Severity.WARNING)
        self._cost_label.show_cost(self.source, request)
        self.changed.emit()

    async def _build_request(self) -> CrawlRequest:
        source = self.source
        provider = get_starting_provider(source)
        options_type = provider.crawl_options_type
        has_patterns = not self._pattern_panel.isHidden()
        assignments = (
            [] if self._unknown_options_field.isHidden() else read_lines(self._unknown_options_input)
        )
        unknown_values = dict(parse_option_assignment(options_type, line) for line in assignments)
        header_names, new_headers = (
            ((), {}) if self._header_editor.isHidden() else self._header_editor.get_headers()
        )
        request = CrawlRequest(
            urls=(self._site_input.text(),),
            is_batch=self.is_batch,
            page_limit=self._page_limit_input.value(),
            include_paths=tuple(read_lines(self._include_paths_input)) if has_patterns else (),
            exclude_paths=tuple(read_lines(self._exclude_paths_input)) if has_patterns else (),
            formats=tuple(name for name in provider.formats if self._format_checkboxes[name].isChecked()),
            label=self._label_input.text(),
            provider_options=nest_options(
                flatten_options(options_type, unknown_values),
                nest_options(self._get_options_form().get_values()),
            ),
            allows_unknown_options=bool(unknown_values),
            header_names=header_names,
            header_entry=self._loaded_request.header_entry,
        )
        request = add_header_values(options_type, request, new_headers)
        if request.is_batch:
            request = replace(request, urls=tuple(await self._url_list_editor.read_urls()))
            request = await run_in_thread(partial(validate_request, source, request))
        else:
            request = validate_request(source, request)
        validate_header_reuse(options_type, self._loaded_request, request)
        return request
