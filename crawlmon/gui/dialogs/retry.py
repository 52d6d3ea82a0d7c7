"""Confirms a retry, with its cost and an optional wait for each page."""

from collections.abc import Sequence

from PySide6.QtWidgets import QCheckBox, QWidget

from crawlmon.gui.widgets import STRETCH, BaseDialog, PlainTextLabel, create_hbox, create_spin_box
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, Severity
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsPageWait
from crawlmon.services.retry import MAX_WAIT_SECONDS, build_retry_request, describe_retry_cost, start_retry
from crawlmon.utils.formatting import pluralize

_DEFAULT_WAIT_SECONDS = 5


class RetryDialog(BaseDialog):
    fits_to_content = True

    def __init__(self, workspace: Workspace, parent: QWidget, crawl: Crawl, urls: Sequence[str]) -> None:
        """Raises CrawlmonError if none of `urls` can be fetched."""
        request = build_retry_request(workspace.store, crawl, urls)
        url_count_text = pluralize(len(request.urls), "URL")
        super().__init__(parent, f"Retry {url_count_text}?", width=440)
        self._workspace = workspace
        self._crawl = crawl
        self._urls = request.urls
        provider = PROVIDERS[crawl.provider]
        text = "The pages are fetched into this crawl. A stored page is replaced only by a better one."
        if omitted_count := len(set(urls)) - len(request.urls):
            text += f" This omits {pluralize(omitted_count, 'invalid or private URL')}."
        self.body_layout.addWidget(PlainTextLabel(text, wrap=True))
        self.wait_check_box = QCheckBox("Give each page time to render:")
        self.wait_spin_box = create_spin_box(1, MAX_WAIT_SECONDS, _DEFAULT_WAIT_SECONDS, "Wait per page")
        self.wait_spin_box.setSuffix(" s")
        self.wait_spin_box.setEnabled(False)
        self.wait_check_box.toggled.connect(self.wait_spin_box.setEnabled)
        if isinstance(provider, SupportsPageWait):
            self.body_layout.addLayout(create_hbox(self.wait_check_box, self.wait_spin_box, STRETCH))
        self.cost_label = PlainTextLabel("Estimating the cost…", wrap=True)
        self.body_layout.addWidget(self.cost_label)
        self.start_button = self.add_primary_button(f"Retry {url_count_text}")
        self.start_button.setEnabled(False)
        self.close_button = self.add_close_button()
        self._is_starting = False
        self.cancel_on_close(workspace.start_task("estimate the cost", self._show_cost(request)))

    def submit_form(self) -> None:
        self._workspace.start_task("retry", self._start_retry())

    def reject(self) -> None:
        if not self._is_starting:  # The start request cannot be withdrawn.
            super().reject()

    async def _show_cost(self, request: CrawlRequest) -> None:
        await self._workspace.preload_http_client()
        cost_text = await describe_retry_cost(self._workspace.context, self._crawl, request)
        self.cost_label.setText(cost_text)
        self.cost_label.setVisible(bool(cost_text))
        self.start_button.setEnabled(True)

    async def _start_retry(self) -> None:
        workspace = self._workspace
        wait_seconds = self.wait_spin_box.value() if self.wait_check_box.isChecked() else None
        self._set_starting(True)
        try:
            request = build_retry_request(workspace.store, self._crawl, self._urls, wait_seconds)
            await start_retry(workspace.context, self._crawl, request)
        except CrawlmonError as error:
            self.notice_banner.show_message(str(error), Severity.BAD)
            return
        finally:
            self._set_starting(False)
        workspace.refresh()
        workspace.show_message(f"Retrying {pluralize(len(request.urls), 'URL')}.")
        self.accept()

    def _set_starting(self, is_starting: bool) -> None:
        self._is_starting = is_starting
        self.start_button.setEnabled(not is_starting)
        self.close_button.setEnabled(not is_starting)
