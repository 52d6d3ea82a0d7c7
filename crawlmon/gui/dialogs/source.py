"""The dialog that edits, tests or removes a source, and shows its webhook URL."""

import time
from collections.abc import Coroutine
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from crawlmon.gui import presenter
from crawlmon.gui.dialogs.secret_fallback import save_secrets
from crawlmon.gui.dialogs.source_form import SourceForm
from crawlmon.gui.engine_monitor import EngineMonitor
from crawlmon.gui.widgets import (
    STRETCH,
    Banner,
    BaseDialog,
    PlainTextLabel,
    create_button,
    create_combo_box,
    create_copy_button,
    create_hbox,
    create_line_edit,
    create_vbox,
    show_confirmation,
)
from crawlmon.gui.widgets.form_fields import FormField, TabbedPanel, create_row_widget
from crawlmon.gui.workspace import Workspace
from crawlmon.model import SecretKind, Secrets, Severity, Source
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsStart, SupportsTestDelivery, SupportsWebhooks
from crawlmon.services import sources, webhooks
from crawlmon.system.secret_store import get_variable_name
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import format_time, pluralize

_GRACE_PERIOD_CHOICES = (
    ("Reject immediately", 0),
    ("Accept for 30 minutes", 1800),
    ("Accept for 2 hours", 7200),
    ("Accept for 24 hours", 86400),
)
_VERIFICATION_SECRET_KINDS = (SecretKind.SIGNING_SECRET, SecretKind.HOOK_TOKEN)


class SourceDialog(BaseDialog):
    crawl_requested = Signal(str)
    ingress_settings_requested = Signal()
    fits_to_content = True

    def __init__(
        self, workspace: Workspace, engine_monitor: EngineMonitor, parent: QWidget, source: Source
    ) -> None:
        self._provider = provider = PROVIDERS[source.provider]
        title = provider.title if source.name == provider.name else f"{source.name} ({provider.title})"
        super().__init__(parent, title, width=640)
        self._workspace = workspace
        self._engine_monitor = engine_monitor
        self._source = source
        self._saved_secrets: Secrets | None = None  # None until `_load_secrets` has read the keyring.

        self._form = SourceForm(provider)
        self._form.load_source(source)
        self._form.edited.connect(self._refresh)
        self._grace_period_selector = create_combo_box(_GRACE_PERIOD_CHOICES)
        self._grace_period_selector.setAccessibleName("Deliveries with the old secret")
        self._grace_period_row = create_row_widget(
            PlainTextLabel("Deliveries with the old secret, such as retries"),
            self._grace_period_selector,
            STRETCH,
        )
        self._storage_label = PlainTextLabel(role="muted", wrap=True)
        secrets_page = QWidget()
        secrets_page.setLayout(
            create_vbox(self._form, self._grace_period_row, self._storage_label, spacing=10)
        )
        self._tabbed_panel = None  # Only a provider with webhooks has a second page.
        if isinstance(provider, SupportsWebhooks):
            self._tabbed_panel = TabbedPanel(
                {"Secrets": secrets_page, "Webhook": self._create_webhook_page()}
            )
        self.body_layout.addWidget(self._tabbed_panel or secrets_page)

        self._primary_button = self.add_primary_button("Save")
        self._test_button = self.add_button(
            create_button("Test", lambda: self._start_task(self._test_connection()))
        )
        self.add_button(create_button("Remove…", lambda: self._start_task(self._remove_source()), "danger"))
        self.add_close_button("Close")
        engine_monitor.changed.connect(self._refresh)
        self._refresh()
        self._start_task(self._load_secrets())

    def show_source_added(self, check_message: str) -> None:
        """Confirm the new source with `check_message`, and open any Webhook tab for the remaining setup."""
        if self._tabbed_panel:
            self._tabbed_panel.tab_bar.setCurrentIndex(1)
        self.notice_banner.show_message(f"Source added. {check_message}", Severity.GOOD)

    def submit_form(self) -> None:
        if self._is_edited():
            self._start_task(self._save_source())
        else:
            self.accept()
            self.crawl_requested.emit(self._source.name)

    def _create_webhook_page(self) -> QWidget:
        self._webhook_url_input = create_line_edit()
        self._webhook_url_input.setReadOnly(True)
        copy_url_button = create_copy_button("Copy", self._webhook_url_input.text)
        self._reachability_banner = Banner(
            create_button("Webhook endpoint…", self.ingress_settings_requested.emit)
        )
        self._copy_options_button = create_copy_button(
            "Copy webhook options", lambda: self._format_webhook_options() or ""
        )
        self._copy_options_button.setToolTip(
            "JSON for a job that your own code starts. It may contain a secret."
        )
        self._send_test_button = create_button(
            "Send a test delivery", lambda: self._start_task(self._send_test_delivery())
        )
        page = QWidget()
        url_field = FormField(
            "Webhook URL", self._webhook_url_input, webhooks.get_webhook_hint(self._source), copy_url_button
        )
        page.setLayout(
            create_vbox(
                url_field,
                self._reachability_banner,
                create_hbox(self._copy_options_button, self._send_test_button, STRETCH),
                spacing=12,
            )
        )
        return page

    def _refresh(self) -> None:
        provider = self._provider
        is_edited = self._is_edited()
        self._form.setEnabled(self._saved_secrets is not None)
        self._test_button.setEnabled(self._saved_secrets is not None)
        self._grace_period_row.setVisible(
            any(
                getattr(self._saved_secrets, kind)
                for kind in self._get_changed_secrets()
                if kind in _VERIFICATION_SECRET_KINDS
            )
        )
        self._primary_button.setText(
            "Save" if is_edited or not isinstance(provider, SupportsStart) else "New crawl…"
        )
        self._primary_button.setEnabled(is_edited or isinstance(provider, SupportsStart))
        if self._tabbed_panel:
            self._refresh_webhook_page()

    def _refresh_webhook_page(self) -> None:
        provider = self._provider
        endpoint = webhooks.get_webhook_endpoint(self._workspace.store, self._source)
        if endpoint.url != self._webhook_url_input.text():
            self._webhook_url_input.setText(endpoint.url)
            self._webhook_url_input.setCursorPosition(0)
        if provider.can_attach:
            polling_hint = "Until then, crawlmon downloads every page by polling, with a short delay."
            self._reachability_banner.show_message(
                endpoint.unreachable_reason and f"{endpoint.unreachable_reason} {polling_hint}"
            )
        else:
            self._reachability_banner.show_message(endpoint.unreachable_reason, Severity.WARNING)
        self._copy_options_button.setVisible(self._format_webhook_options() is not None)
        self._send_test_button.setVisible(isinstance(provider, SupportsTestDelivery))
        self._send_test_button.setEnabled(not endpoint.unreachable_reason)

    def _get_changed_secrets(self) -> dict[SecretKind, str]:
        form_values = self._form.get_secret_values() if self._saved_secrets else {}
        return {
            kind: text for kind, text in form_values.items() if text != getattr(self._saved_secrets, kind)
        }

    def _is_edited(self) -> bool:
        return bool(self._get_changed_secrets()) or not self._form.matches_source(self._source)

    def _apply_environment_overrides(self, secrets: Secrets) -> Secrets:
        return replace(secrets, **self._workspace.secret_store.read_environment(self._source.name))

    def _format_webhook_options(self) -> str | None:
        if self._saved_secrets is None:
            return None
        return webhooks.format_webhook_options(
            self._webhook_url_input.text(),
            self._source,
            self._apply_environment_overrides(self._saved_secrets),
        )

    def _start_task(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self.cancel_on_close(
            self._workspace.start_task(
                f"source {self._source.name}", coroutine, self.notice_banner.show_error
            )
        )

    async def _load_secrets(self) -> None:
        secret_store = self._workspace.secret_store
        name = self._source.name
        self._storage_label.setText(
            "Waiting for the keyring. If it is locked, unlock it and open this source again."
        )
        saved_secrets = await run_in_thread(lambda: secret_store.read_saved(name))
        self._saved_secrets = saved_secrets
        self._source = self._workspace.sources.get(name, self._source)
        environment_secrets = secret_store.read_environment(name)
        self._form.load_source(self._source)
        for kind, field in self._form.secret_inputs.items():
            field.line_edit.setText(getattr(saved_secrets, kind))
            if kind in environment_secrets:
                field.setEnabled(False)
                field.line_edit.setPlaceholderText(f"Set by {get_variable_name(name, kind)}")
        if name in secret_store.session_secrets:
            storage_text = "These secrets are stored in memory until you quit."
        elif secret_store.has_keyring():
            storage_text = "These secrets are in the system keyring."
        else:
            storage_text = "This computer has no keyring, so secrets are stored in memory until you quit."
        if (expires_at := self._source.old_secret_expires_at or 0) > time.time():
            storage_text += f" The old secret is accepted until {format_time(expires_at, time.time())}."
        self._storage_label.setText(storage_text)
        self._refresh()
        # An input on a hidden tab also accepts focus, and keystrokes would then modify a secret invisibly.
        (self._form if self._form.isVisibleTo(self) else self._primary_button).setFocus()

    async def _save_source(self) -> None:
        workspace = self._workspace
        name = self._source.name
        changed_secrets = self._get_changed_secrets()
        # Regenerate each generated secret that was cleared, or was session-only in a previous run.
        complete_secrets = sources.build_secrets(self._provider.name, self._form.get_secret_values())
        changed_secrets |= {
            kind: getattr(complete_secrets, kind)
            for kind, text in self._form.get_secret_values().items()
            if changed_secrets and not text
        }

        async def save_changes(session_only: bool) -> None:
            await sources.update_source(
                workspace.context,
                name,
                changed_secrets,
                api_url=self._form.api_url_input.text(),
                option_texts=self._form.get_option_texts(),
                grace_period_seconds=self._grace_period_selector.currentData(),
                session_only=session_only,
            )

        if await save_secrets(self, workspace, self._engine_monitor, save_changes):
            workspace.refresh()
            await self._load_secrets()
            suffix = " Rejected deliveries will be verified again." if self._tabbed_panel else ""
            self.notice_banner.show_message(f"Saved.{suffix}", Severity.GOOD)

    async def _test_connection(self) -> None:
        source = self._form.build_source(self._source.name)
        secrets = self._apply_environment_overrides(
            sources.build_secrets(source.provider, self._form.get_secret_values())
        )
        self.notice_banner.show_message(f"Connecting to {self._provider.title}…", Severity.ACTIVE)
        await self._workspace.preload_http_client()
        self.notice_banner.show_message(await sources.check_source(source, secrets), Severity.GOOD)

    async def _send_test_delivery(self) -> None:
        workspace = self._workspace
        self.notice_banner.show_message(
            f"Requesting a test delivery from {self._provider.title}…", Severity.ACTIVE
        )
        await workspace.preload_http_client()
        secrets = await sources.read_secrets(workspace.secret_store, self._source)
        await webhooks.send_test_delivery(workspace.store, self._source, secrets)
        self.notice_banner.show_message("The test delivery was received and accepted.", Severity.GOOD)

    async def _remove_source(self) -> None:
        workspace = self._workspace
        name = self._source.name
        text = "crawlmon deletes its secrets, and stops receiving and polling for it. Its crawls are kept."
        source_crawls = (crawl for crawl in workspace.crawls.values() if crawl.source == name)
        if unfinished_count := sum(map(presenter.is_unfinished, source_crawls)):
            text += f" {pluralize(unfinished_count, 'crawl')} would remain incomplete."
        if await show_confirmation(self, f"Remove {name}?", text, "Remove", is_destructive=True):
            await sources.remove_source(workspace.context, name)
            workspace.refresh()
            self.accept()
