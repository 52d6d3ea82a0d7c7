"""The base class of the tabs that list a site's records."""

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.links import shorten_url
from crawlmon.gui.widgets import PlaceholderStack
from crawlmon.gui.widgets.table import Cell
from crawlmon.gui.workspace import Workspace
from crawlmon.model.crawl import get_host
from crawlmon.model.site import Site


class SiteTab(AutoRefreshView):
    """Subclasses create `content_stack`, and implement `load_site`."""

    content_stack: PlaceholderStack

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=500)
        self.site: Site | None = None
        self.query_runner.failed.connect(self._on_query_failed)
        workspace.sites_changed.connect(self._on_sites_changed)

    def show_site(self, site: Site) -> None:
        if not self.site or site.id != self.site.id:
            self.site = site
            self.clear_rows()
            self.content_stack.show_message("")
            self.refresh_now()

    def clear_rows(self) -> None:
        raise NotImplementedError

    def load_site(self, site: Site) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        if self.site:
            self.load_site(self.site)

    def build_url_cell(self, url: str) -> Cell:
        host = get_host(self.site.settings.request.urls[0]) if self.site else ""
        return Cell(shorten_url(url, host), tooltip=url)

    def _on_sites_changed(self) -> None:
        if self.site:
            self.site = self.workspace.sites.get(self.site.id)
            self.mark_stale()

    def _on_query_failed(self, error_message: str) -> None:
        self.clear_rows()
        self.content_stack.show_message("Cannot read the site", error_message)
