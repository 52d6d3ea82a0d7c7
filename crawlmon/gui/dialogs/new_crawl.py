"""The dialog that starts a site crawl or a batch of URLs."""

from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from crawlmon.gui.dialogs.request_form import RequestForm
from crawlmon.gui.widgets import BaseDialog
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlRequest, Severity, Source
from crawlmon.providers import PROVIDERS
from crawlmon.services.crawls import start_crawl
from crawlmon.utils.formatting import pluralize


async def start_and_show_crawl(workspace: Workspace, source: Source, request: CrawlRequest) -> None:
    await workspace.preload_http_client()
    crawl = await start_crawl(workspace.context, source, request)
    workspace.refresh()
    workspace.crawl_requested.emit(crawl.id)


class NewCrawlDialog(BaseDialog):
    fits_to_content = True

    def __init__(self, workspace: Workspace, parent: QWidget, source_name: str = "") -> None:
        super().__init__(parent, "New crawl", width=660)
        self._workspace = workspace
        self._form = RequestForm(workspace, self, source_name)
        self.body_layout.addWidget(self._form)
        self._start_button = self.add_primary_button("Start")
        self._close_button = self.add_close_button()
        self._form.changed.connect(self._update_start_button)
        self._update_start_button()
        self._form.focus_urls()

    def load_request(self, request: CrawlRequest) -> None:
        self._form.load_request(request)

    def submit_form(self) -> None:
        self._set_busy(True)
        # No `cancel_on_close`: once the request is sent, the job must be stored even if the dialog closes.
        self._workspace.start_task("start a crawl", self._start_crawl(), self._on_error)

    def _update_start_button(self) -> None:
        page_count_text = pluralize(self._form.max_page_count, "page")
        if self._form.is_batch:
            self._start_button.setText(f"Fetch {page_count_text}" if self._form.max_page_count else "Fetch")
        else:
            self._start_button.setText(f"Crawl up to {page_count_text}")

    def _set_busy(self, is_busy: bool) -> None:
        self._form.setEnabled(not is_busy)
        self._start_button.setEnabled(not is_busy)
        self._close_button.setText("Close" if is_busy else "Cancel")

    def _on_error(self, text: str) -> None:
        if isValid(self):
            self._set_busy(False)
            self.notice_banner.show_error(text)
            self._form.focus_urls()
        else:
            self._workspace.show_error(text)

    async def _start_crawl(self) -> None:
        source = self._form.source
        self.notice_banner.show_message(
            f"Starting the job at {PROVIDERS[source.provider].title}…", Severity.ACTIVE
        )
        await start_and_show_crawl(self._workspace, source, await self._form.read_request())
        if isValid(self):
            self.accept()
