"""Dialogs that rename a crawl, or show its details or the provider's last response."""

import time

from PySide6.QtWidgets import QPlainTextEdit, QWidget

from crawlmon.gui import theme
from crawlmon.gui.widgets import BaseDialog, PlainTextLabel, create_copy_button, create_line_edit
from crawlmon.gui.widgets.form_fields import FormField
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.providers import PROVIDERS
from crawlmon.services.crawls import rename_crawl
from crawlmon.utils.formatting import format_timestamp

_MAX_METADATA_CHARS = 20_000


class RenameDialog(BaseDialog):
    def __init__(self, workspace: Workspace, parent: QWidget, crawl: Crawl) -> None:
        super().__init__(parent, "Rename the crawl", width=440)
        self._workspace = workspace
        self._crawl_id = crawl.id
        self._label_input = create_line_edit(crawl.label, crawl.host)
        self._label_input.selectAll()
        self.body_layout.addWidget(
            FormField("Label", self._label_input, "Leave it empty to use the host name.")
        )
        self.add_primary_button("Rename")
        self.add_close_button()

    def submit_form(self) -> None:
        crawl_id = self._crawl_id
        label = self._label_input.text()
        self._workspace.start_task(
            "rename", self._workspace.run_in_store(lambda store: rename_crawl(store, crawl_id, label))
        )
        self.accept()


def show_crawl_details(workspace: Workspace, parent: QWidget, crawl: Crawl) -> None:
    provider = PROVIDERS[crawl.provider]
    timestamps = {
        "Started": crawl.started_at,
        "Ended": crawl.ended_at,
        "Last page": crawl.last_page_at,
        "Last polled": crawl.poll_state.last_poll_at,
        "Results expire by": provider.get_expiry_time(crawl),
    }
    details = {
        "Job id": crawl.job_id,
        "Source": f"{crawl.source} ({provider.title})",
        "Start URL": crawl.start_url,
        "Status": crawl.status,
        "Page limit": crawl.page_limit and f"{crawl.page_limit:,}",
        "Pages from cache": crawl.cache_hit_count and f"{crawl.cache_hit_count:,}",
        "Deliveries": f"{crawl.delivery_count:,}",
        **{name: format_timestamp(timestamp) for name, timestamp in timestamps.items() if timestamp},
        "Metadata": crawl.metadata_json[:_MAX_METADATA_CHARS],
    }
    text = "\n".join(f"{name:<25}{value}" for name, value in details.items() if value)
    _open_text_dialog(parent, crawl.name[:80], workspace.get_crawl_summary(crawl, time.time()).text, text)


def show_provider_response(parent: QWidget, crawl: Crawl) -> None:
    _open_text_dialog(
        parent,
        f"{PROVIDERS[crawl.provider].title} response",
        crawl.poll_state.error_message,
        crawl.poll_state.response_excerpt,
    )


def _open_text_dialog(parent: QWidget, title: str, summary_text: str, text: str) -> None:
    dialog = BaseDialog(parent, title, width=620)
    text_edit = QPlainTextEdit(text)
    text_edit.setReadOnly(True)
    text_edit.setProperty("role", "field")
    text_edit.setFont(theme.get_monospace_font())
    text_edit.setAccessibleName(title)
    text_edit.setMinimumHeight(240)
    dialog.body_layout.addWidget(PlainTextLabel(summary_text, wrap=True))
    dialog.body_layout.addWidget(text_edit, 1)
    dialog.add_button(create_copy_button("Copy", lambda: text))
    dialog.add_close_button("Close").setDefault(True)
    dialog.open()
