"""The dialog that adds a site, saves a crawl as a site, or edits a site."""

from PySide6.QtWidgets import QWidget
from shiboken6 import isValid

from crawlmon.gui.dialogs.request_form import RequestForm
from crawlmon.gui.site.schedule_form import ScheduleForm
from crawlmon.gui.widgets import BaseDialog
from crawlmon.gui.widgets.form_fields import TabbedPanel
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.model.crawl import get_host
from crawlmon.model.site import Site, SiteSettings
from crawlmon.services.context import AppContext
from crawlmon.services.sites import add_site, build_settings_from_crawl, edit_site, suggest_site_name

_REQUEST_TAB_INDEX = 0
_SCHEDULE_TAB_INDEX = 1


async def open_save_as_site_dialog(workspace: Workspace, parent: QWidget, crawl: Crawl) -> None:
    settings = await workspace.run_in_store(lambda store: build_settings_from_crawl(store, crawl))
    dialog = SiteDialog(workspace, parent, settings, first_crawl=crawl)
    if workspace.store.crawls.get_request(crawl.id) is None:
        dialog.notice_banner.show_message(
            "This job was started outside crawlmon, so some options are unknown. Review them under Crawl."
        )
    dialog.open()


class SiteDialog(BaseDialog):
    """Edits the site `site_id`. Without one, it adds a site, whose first run is `first_crawl` if given."""

    fits_to_content = True

    def __init__(
        self,
        workspace: Workspace,
        parent: QWidget,
        settings: SiteSettings | None = None,
        *,
        site_id: int | None = None,
        first_crawl: Crawl | None = None,
    ) -> None:
        title = "Edit site" if site_id else "Save as site" if first_crawl else "New site"
        super().__init__(parent, title, width=660)
        self._workspace = workspace
        self._site_id = site_id
        self._first_crawl = first_crawl
        self._is_blank = settings is None  # If so, the two tabs are consecutive steps.
        self._request_form = RequestForm(workspace, self, settings.source if settings else "")
        self._schedule_form = ScheduleForm(workspace)
        self._tabs = TabbedPanel(
            {"Crawl": self._request_form, "Schedule": self._schedule_form},
            _SCHEDULE_TAB_INDEX if settings else _REQUEST_TAB_INDEX,
        )
        self.body_layout.addWidget(self._tabs)
        self._primary_button = self.add_primary_button("")
        self.add_close_button()
        self._tabs.tab_bar.currentChanged.connect(self._on_tab_changed)
        self._update_primary_button()
        if settings is None:
            self._request_form.focus_urls()
            return
        self._request_form.load_request(settings.request)
        self._schedule_form.load_settings(settings)
        self._schedule_form.set_request(self._request_form.source, settings.request)
        self._schedule_form.name_input.setFocus()
        if settings.source != self._request_form.source.name:
            self.notice_banner.show_error(
                f"The source {settings.source} has been removed. Saving uses "
                f"{self._request_form.source.name}, unless you select another under Crawl."
            )

    def submit_form(self) -> None:
        if self._is_first_step():
            self._tabs.tab_bar.setCurrentIndex(_SCHEDULE_TAB_INDEX)
            self._schedule_form.name_input.setFocus()
        else:
            self._primary_button.setEnabled(False)
            self._workspace.start_task("save site", self._save_site(), self._on_error)

    def _is_first_step(self) -> bool:
        return self._is_blank and self._tabs.tab_bar.currentIndex() == _REQUEST_TAB_INDEX

    def _update_primary_button(self) -> None:
        self._primary_button.setText("Next" if self._is_first_step() else "Save site")

    def _on_tab_changed(self, tab_index: int) -> None:
        self._update_primary_button()
        if tab_index == _SCHEDULE_TAB_INDEX:
            self.notice_banner.clear()
            self.cancel_on_close(
                self._workspace.start_task("read request", self._read_request(), self._on_error)
            )

    async def _read_request(self) -> None:
        """Pass the request to the schedule form. If it is invalid, show its tab and raise CrawlmonError."""
        try:
            request = await self._request_form.read_request()
        except CrawlmonError:
            if isValid(self):
                self._tabs.tab_bar.setCurrentIndex(_REQUEST_TAB_INDEX)
                self._request_form.focus_urls()
            raise
        if isValid(self):
            name_input = self._schedule_form.name_input
            if self._is_blank and not name_input.isModified():
                name_input.setText(suggest_site_name(self._workspace.store, get_host(request.urls[0])))
            self._schedule_form.set_request(self._request_form.source, request)

    async def _save_site(self) -> None:
        await self._read_request()
        if not isValid(self):
            return
        settings = self._schedule_form.read_settings()

        def save_settings(context: AppContext) -> Site:
            if self._site_id:
                return edit_site(context, self._site_id, settings)
            return add_site(context, settings, self._first_crawl)

        self._schedule_form.save_autostart()
        site = await self._workspace.run_in_context(save_settings)
        self._workspace.site_requested.emit(site.id)
        if isValid(self):
            self.accept()

    def _on_error(self, text: str) -> None:
        if isValid(self):
            self._primary_button.setEnabled(True)
            self.notice_banner.show_error(text)
        else:
            self._workspace.show_error(text)
