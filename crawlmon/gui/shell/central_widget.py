"""The sidebar and the content pane, which shows a site, a crawl, the deliveries or search results."""

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QFrame, QLineEdit, QSplitter, QStackedWidget, QTabBar, QWidget

from crawlmon.gui.crawl.actions import CrawlActions
from crawlmon.gui.crawl.overview.view import CrawlOverview
from crawlmon.gui.shell.banners import Toast
from crawlmon.gui.shell.selection_page import SelectionPage
from crawlmon.gui.shell.sidebar import Sidebar
from crawlmon.gui.shell.sidebar_model import Row, RowKind
from crawlmon.gui.site.actions import SiteActions
from crawlmon.gui.widgets import add_shortcut, create_hbox, create_vbox
from crawlmon.gui.widgets.tab_shortcuts import add_tab_shortcuts
from crawlmon.gui.window_settings import WindowSettings
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.model.site import Site
from crawlmon.store.pages import get_crawl_id

if TYPE_CHECKING:
    from crawlmon.gui.crawl.tabs import CrawlTabs
    from crawlmon.gui.deliveries.view import DeliveriesView
    from crawlmon.gui.pages.search_view import SearchView
    from crawlmon.gui.site.page import SitePage

_MIN_RECORDS_FOR_FILTER = 12


class CentralWidget(QSplitter):
    """Views are imported and created lazily, on first use, to reduce startup time."""

    def __init__(
        self,
        workspace: Workspace,
        crawl_actions: CrawlActions,
        site_actions: SiteActions,
        welcome_page: QWidget,
        alert_banners: QWidget,
        window_settings: WindowSettings,
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._crawl_actions = crawl_actions
        self._site_actions = site_actions
        self._window_settings = window_settings
        self._welcome_page = welcome_page
        self._last_crawl_id = _read_saved_id(window_settings, "window/crawl")
        self._last_site_id = _read_saved_id(
            window_settings, "window/site"
        )  # None if a crawl was shown later.

        self.sidebar = Sidebar(workspace)
        self._filter_input = QLineEdit()
        self._filter_input.setPlaceholderText("Filter sites and crawls")
        self._filter_input.setAccessibleName("Filter sites and crawls")
        self._filter_input.setClearButtonEnabled(True)
        self._filter_row = QWidget()
        self._filter_row.setLayout(create_hbox(self._filter_input, margins=(9, 6, 9, 0)))
        self._sidebar_panel = QFrame()
        self._sidebar_panel.setProperty("role", "panel")
        self._sidebar_panel.setLayout(
            create_vbox(self._filter_row, self.sidebar, spacing=2, margins=(0, 4, 0, 0))
        )
        self._sidebar_panel.setMinimumWidth(200)
        self.overview = CrawlOverview(workspace, crawl_actions)
        self._crawl_page = QWidget()
        self._crawl_layout = create_vbox(self.overview, spacing=0)
        self._crawl_page.setLayout(self._crawl_layout)
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(welcome_page)
        self._page_stack.addWidget(self._crawl_page)
        self.selection_page = SelectionPage(workspace)
        self._page_stack.addWidget(self.selection_page)
        self.toast = Toast()
        content_pane = QWidget()
        content_pane.setLayout(create_vbox(alert_banners, (self._page_stack, 1), self.toast, spacing=0))
        self.addWidget(self._sidebar_panel)
        self.addWidget(content_pane)
        self.setChildrenCollapsible(False)
        self.setStretchFactor(1, 1)
        self.setSizes([250, 1000])
        self.restoreState(window_settings.get_widget_state("window/split"))

        self._filter_input.textChanged.connect(self.sidebar.set_filter_text)
        self.sidebar.row_selected.connect(self._show_row)
        self.sidebar.crawls_selected.connect(self._show_selected_crawls)
        self.sidebar.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.sidebar.customContextMenuRequested.connect(self._show_context_menu)
        self._crawl_menu = crawl_actions.create_menu(self)
        self._site_menu = site_actions.create_menu(self)
        for key in ("Delete", "Ctrl+Backspace"):
            add_shortcut(self.sidebar, key, self._delete_selected_record)
        add_tab_shortcuts(self, self._get_tab_bar)
        crawl_actions.export_requested.connect(lambda: self.crawl_tabs.open_export_dialog())
        crawl_actions.save_as_site_requested.connect(self._save_crawl_as_site)
        workspace.message_posted.connect(self.toast.show_toast)
        workspace.crawl_requested.connect(self.show_crawl)
        workspace.audit_requested.connect(self._show_audit)
        workspace.site_requested.connect(self.show_site)
        workspace.crawls_changed.connect(self._on_records_changed)
        workspace.sites_changed.connect(self._on_records_changed)
        self._on_records_changed()

    @cached_property
    def site_page(self) -> SitePage:
        from crawlmon.gui.site.page import SitePage

        page = SitePage(self._workspace, self._site_actions)
        self._page_stack.addWidget(page)
        return page

    @cached_property
    def crawl_tabs(self) -> CrawlTabs:
        from crawlmon.gui.crawl.tabs import CrawlTabs

        tabs = CrawlTabs(self._workspace)
        self._crawl_layout.addWidget(tabs, 1)
        tabs.restore_layout(self._window_settings)
        return tabs

    @cached_property
    def deliveries_view(self) -> DeliveriesView:
        from crawlmon.gui.deliveries.view import DeliveriesView

        view = DeliveriesView(self._workspace)
        self._page_stack.addWidget(view)
        return view

    @cached_property
    def search_view(self) -> SearchView:
        from crawlmon.gui.pages.search_view import SearchView

        view = SearchView(self._workspace)
        view.page_selected.connect(self._show_search_hit)
        self._page_stack.addWidget(view)
        return view

    @property
    def is_showing_deliveries(self) -> bool:
        return (
            self._is_view_created("deliveries_view")
            and self._page_stack.currentWidget() is self.deliveries_view
        )

    def show_crawl(self, crawl_id: int) -> None:
        if crawl_id not in self._workspace.crawls:
            self._workspace.refresh()  # The crawl may have been added since the last refresh.
        if crawl_id not in self._workspace.crawls or crawl_id == self._crawl_actions.crawl_id:
            return
        self._last_crawl_id = crawl_id
        self._last_site_id = None
        self.crawl_tabs.show_crawl(crawl_id)
        self._set_current_page(self._crawl_page, self._workspace.crawls[crawl_id])

    def show_site(self, site_id: int) -> None:
        if site_id not in self._workspace.sites:
            self._workspace.refresh()
        if (site := self._workspace.sites.get(site_id)) and site_id != self._site_actions.site_id:
            self._last_site_id = site_id
            self._set_current_page(self.site_page, site)

    def show_last_record(self) -> None:
        """Show the site or crawl that was shown last, else the first one, else the welcome page."""
        workspace = self._workspace
        if self._last_site_id in workspace.sites:
            self.show_site(self._last_site_id)
        elif self._last_crawl_id in workspace.crawls:
            self.show_crawl(self._last_crawl_id)
        elif rows := self.sidebar.selectable_rows or self.sidebar.list_model.build_rows([], ())[1:]:
            self._show_row(rows[0])
        else:
            self._set_current_page(self._welcome_page)
            if self._is_view_created("crawl_tabs"):
                self.crawl_tabs.show_crawl(None)

    def show_adjacent_row(self, offset: int) -> None:
        rows = self.sidebar.selectable_rows
        if self.sidebar.selected_row in rows:
            self._show_row(rows[(rows.index(self.sidebar.selected_row) + offset) % len(rows)])
        else:
            self.show_last_record()

    def toggle_deliveries(self, *, show_rejected: bool) -> None:
        if self.is_showing_deliveries:
            self.show_last_record()
            return
        self._set_current_page(self.deliveries_view)
        if show_rejected:
            self.deliveries_view.show_rejected()

    def search_pages(self, text: str) -> None:
        if text:
            self._set_current_page(self.search_view)
            self.search_view.search_pages(text)
        else:
            self.show_last_record()

    def focus_search_results(self) -> None:
        if self._is_view_created("search_view") and self.search_view.isVisible():
            self.search_view.setFocus()

    def save_layout(self) -> None:
        if self._sidebar_panel.isVisibleTo(self):
            self._window_settings.setValue("window/split", self.saveState())
        self._window_settings.setValue("window/crawl", str(self._last_crawl_id))
        self._window_settings.setValue("window/site", str(self._last_site_id))
        if self._is_view_created("crawl_tabs"):
            self.crawl_tabs.save_layout(self._window_settings)

    def _is_view_created(self, property_name: str) -> bool:
        return property_name in vars(self)

    def _get_tab_bar(self) -> QTabBar | None:
        if self._crawl_actions.crawl:
            return self.crawl_tabs.tab_bar
        return self.site_page.tab_bar if self._site_actions.site else None

    def _set_current_page(self, page: QWidget, record: Site | Crawl | None = None) -> None:
        old_page = self._page_stack.currentWidget()
        if record and page is not old_page and old_page.isAncestorOf(self.focusWidget()):
            self.sidebar.setFocus()  # Otherwise QStackedWidget focuses an arbitrary button of `page`.
        self._page_stack.setCurrentWidget(page)
        if page is not self.selection_page:
            self.selection_page.set_crawl_ids(())
            self.sidebar.select_record(record)
        self._site_actions.set_site_id(record.id if isinstance(record, Site) else None)
        self._crawl_actions.set_crawl_id(record.id if isinstance(record, Crawl) else None)

    def _show_row(self, row: Row) -> None:
        (self.show_site if row.kind is RowKind.SITE else self.show_crawl)(row.record_id)

    def _show_selected_crawls(self, crawl_ids: list[int]) -> None:
        if len(crawl_ids) > 1:
            self._set_current_page(self.selection_page)
            self.selection_page.set_crawl_ids(crawl_ids)
        elif crawl_ids:
            self.show_crawl(crawl_ids[0])
        else:
            self.show_last_record()

    def _show_audit(self, crawl_id: int) -> None:
        self.show_crawl(crawl_id)
        self.crawl_tabs.show_audit()

    def _show_search_hit(self, page_id: int, query: str) -> None:
        crawl = self._workspace.get_crawl(get_crawl_id(page_id))
        if crawl and crawl.is_snapshot and crawl.site_id:
            self.show_site(crawl.site_id)
            self.site_page.show_page(page_id, query)
        else:
            self.show_crawl(get_crawl_id(page_id))
            self.crawl_tabs.show_page(page_id, query)

    def _show_context_menu(self, position: QPoint) -> None:
        for has_target, menu in (
            (self._site_actions.site, self._site_menu),
            (self._crawl_actions.crawl, self._crawl_menu),
            (self.selection_page.crawls, self.selection_page.menu),
        ):
            if has_target:
                menu.popup(self.sidebar.viewport().mapToGlobal(position))

    def _save_crawl_as_site(self) -> None:
        from crawlmon.gui.site.site_dialog import open_save_as_site_dialog

        if crawl := self._crawl_actions.crawl:
            self._workspace.start_task(
                "save as site", open_save_as_site_dialog(self._workspace, self.window(), crawl)
            )

    def _delete_selected_record(self) -> None:
        for action in (
            self._site_actions.remove_action,
            self._crawl_actions.delete_action,
            self.selection_page.delete_action,
        ):
            if action.isEnabled():
                action.trigger()

    def _on_records_changed(self) -> None:
        record_count = len(self._workspace.crawls) + len(self._workspace.sites)
        self._sidebar_panel.setVisible(bool(record_count))
        self._filter_row.setVisible(
            record_count >= _MIN_RECORDS_FOR_FILTER or bool(self._filter_input.text())
        )
        is_site_removed = self._site_actions.site_id is not None and self._site_actions.site is None
        if is_site_removed or (
            self._crawl_actions.crawl is None
            and self._page_stack.currentWidget() in (self._welcome_page, self._crawl_page)
        ):
            self.show_last_record()


def _read_saved_id(window_settings: WindowSettings, key: str) -> int | None:
    saved_id = str(window_settings.value(key, ""))
    return int(saved_id) if saved_id.isdecimal() else None
