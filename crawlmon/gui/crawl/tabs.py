"""The tabs below the crawl overview. Each tab is created, and loads its crawl, when it is first shown."""

from typing import cast

from PySide6.QtCore import QByteArray, QSignalBlocker
from PySide6.QtWidgets import QSplitter, QStackedWidget, QWidget

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.crawl.audit.presenter import count_findings
from crawlmon.gui.crawl.audit.tab import AuditTab
from crawlmon.gui.crawl.changes_tab import ChangesTab
from crawlmon.gui.crawl.files_tab import FilesTab
from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.crawl.results_tab import ResultsTab
from crawlmon.gui.crawl.site_map_tab import SiteMapTab
from crawlmon.gui.deliveries.view import DeliveriesTab
from crawlmon.gui.dialogs.export_dialog import ExportDialog
from crawlmon.gui.dialogs.export_form import ExportScope
from crawlmon.gui.widgets import SIDE_MARGINS, create_separator, create_tab_bar, create_vbox
from crawlmon.gui.window_settings import WindowSettings
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, JobKind
from crawlmon.model.audit import IssueSeverity
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import SupportsWebhooks
from crawlmon.store.index import PageQuery
from crawlmon.store.index.audits import CachedAudit
from crawlmon.store.pages import get_crawl_id

type CrawlTab = PagesTab | FilesTab | ResultsTab | AuditTab | SiteMapTab | ChangesTab | DeliveriesTab

_TAB_TITLES: dict[type, str] = {
    PagesTab: "Pages",
    FilesTab: "Files",
    ResultsTab: "Result",
    AuditTab: "Audit",
    SiteMapTab: "Site structure",
    ChangesTab: "Changes",
    DeliveriesTab: "Deliveries",
}
# Persisted in `window.ini`: these keys must not change when `_TAB_TITLES` does.
_SETTINGS_KEYS: dict[type, str] = {
    PagesTab: "tabs/Pages",
    FilesTab: "tabs/Files",
    ResultsTab: "tabs/Result",
    AuditTab: "tabs/Problems",
    SiteMapTab: "tabs/Site map",
    ChangesTab: "tabs/Changes",
    DeliveriesTab: "tabs/Deliveries",
}
_DEFAULT_TABS = (PagesTab, AuditTab, SiteMapTab, ChangesTab, DeliveriesTab)
_TABS_BY_JOB_KIND: dict[JobKind, tuple[type[CrawlTab], ...]] = {
    JobKind.EXTRACT: (ResultsTab, DeliveriesTab),
    JobKind.AGENT: (ResultsTab, DeliveriesTab),
    JobKind.MONITOR: (PagesTab, AuditTab, SiteMapTab, DeliveriesTab),
    JobKind.FILE_SET: (FilesTab, ChangesTab, DeliveriesTab),
}


def _list_tab_classes(crawl: Crawl) -> tuple[type[CrawlTab], ...]:
    tab_classes = _TABS_BY_JOB_KIND.get(crawl.kind, _DEFAULT_TABS)
    if isinstance(PROVIDERS[crawl.provider], SupportsWebhooks):
        return tab_classes
    return tuple(tab_class for tab_class in tab_classes if tab_class is not DeliveriesTab)


def _get_splitter(tab: CrawlTab) -> QSplitter:
    return cast("QSplitter", tab.findChild(QSplitter))


class CrawlTabs(AutoRefreshView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=250)
        self._tabs_by_class: dict[type, CrawlTab] = {}
        # Restored from `window.ini`; applied when each tab is created.
        self._splitter_states: dict[type, QByteArray] = {}
        self._available_tabs: tuple[type[CrawlTab], ...] = ()
        self._error_count = 0
        self.tab_bar = create_tab_bar("Crawl tabs")
        self.tab_bar.currentChanged.connect(self._show_current_tab)
        self._stack = QStackedWidget()
        self._stack.addWidget(QWidget())
        self.setLayout(
            create_vbox(self.tab_bar, create_separator(), (self._stack, 1), spacing=0, margins=SIDE_MARGINS)
        )

    def get_tab[T: CrawlTab](self, tab_class: type[T]) -> T:
        if tab_class not in self._tabs_by_class:
            self._tabs_by_class[tab_class] = tab = tab_class(self.workspace)
            self._stack.addWidget(tab)
            if isinstance(tab, AuditTab):
                tab.findings_pane.pages_requested.connect(self._show_pages)
                tab.findings_pane.export_requested.connect(self.open_export_dialog)
                tab.summary_changed.connect(self.refresh_now)
            if isinstance(tab, SiteMapTab):
                tab.pages_requested.connect(self._show_pages)
            if isinstance(tab, ChangesTab):
                tab.export_requested.connect(self.open_export_dialog)
            if splitter_state := self._splitter_states.get(tab_class):
                _get_splitter(tab).restoreState(splitter_state)
            if isinstance(tab, PagesTab | SiteMapTab):
                tab.page_table.export_requested.connect(
                    lambda selection: self._open_export_dialog(
                        ExportScope(None, selection, prefer_selection=True)
                    )
                )
        return cast("T", self._tabs_by_class[tab_class])

    def show_crawl(self, crawl_id: int | None) -> None:
        if crawl_id != self.crawl_id:
            self.crawl_id = crawl_id
            self._error_count = 0
            if crawl := self.crawl:
                self._set_available_tabs(_list_tab_classes(crawl))
            self._update_tab_bar()
            self.refresh_now()

    def show_page(self, page_id: int, query: str = "") -> None:
        """Select `page_id`, and highlight the matches of `query` in its preview."""
        self.show_crawl(get_crawl_id(page_id))
        if self.crawl and self.crawl.kind is JobKind.FILE_SET:
            self.get_tab(FilesTab).show_crawl(self.crawl, page_id, query)
            self._select_tab(FilesTab)
        elif self.crawl:
            self._show_pages(PageQuery(self.crawl.id), "", page_id, query)

    def show_audit(self) -> None:
        self._select_tab(AuditTab)

    def focus_filter(self) -> None:
        if self._select_tab(PagesTab):
            self.get_tab(PagesTab).filter_input.setFocus()
            self.get_tab(PagesTab).filter_input.selectAll()

    def open_export_dialog(self) -> None:
        """Open the export dialog, which defaults to the pages that the current tab shows."""
        tab = self._stack.currentWidget()
        export_scope = ExportScope()
        if isinstance(tab, PagesTab | SiteMapTab) and tab.page_table.isVisible():
            export_scope = ExportScope(
                tab.page_table.query if tab.page_table.query.is_filtered else None,
                tab.page_table.get_selection(),
            )
        elif isinstance(tab, AuditTab):
            export_scope = ExportScope(tab.findings_pane.get_page_query())
        elif isinstance(tab, ChangesTab) and tab.comparison:
            export_scope = ExportScope(changed_since=cast("int", tab.baseline_selector.get_value()))
        self._open_export_dialog(export_scope)

    def save_layout(self, window_settings: WindowSettings) -> None:
        for tab in self._tabs_by_class.values():
            if all(_get_splitter(tab).sizes()):
                window_settings.setValue(_SETTINGS_KEYS[type(tab)], _get_splitter(tab).saveState())

    def restore_layout(self, window_settings: WindowSettings) -> None:
        self._splitter_states = {
            tab_class: window_settings.get_widget_state(key) for tab_class, key in _SETTINGS_KEYS.items()
        }

    def mark_stale(self) -> None:
        if self.isVisible():
            self._update_tab_bar()  # Not throttled, so that the tab counts match the overview.
        super().mark_stale()

    def refresh(self) -> None:
        self._update_tab_bar()
        if (crawl := self.crawl) and AuditTab in self._available_tabs:
            self.query_runner.submit_query(
                lambda index: index.audits.get_audit(crawl.id), self._on_audit_read
            )

    def _on_audit_read(self, audit: CachedAudit | None) -> None:
        self._error_count = count_findings(audit.summary, IssueSeverity.ERROR) if audit else 0
        self._update_tab_bar()

    def _update_tab_bar(self) -> None:
        crawl = self.crawl
        self.tab_bar.setVisible(crawl is not None)
        if crawl is None:
            self._stack.setCurrentIndex(0)
            for tab in self._tabs_by_class.values():
                tab.clear_crawl()
            return
        if (tab_classes := _list_tab_classes(crawl)) != self._available_tabs:
            self._set_available_tabs(tab_classes)
        counts_by_tab: dict[type, int] = {
            PagesTab: crawl.page_count,
            FilesTab: crawl.known_page_count,
            AuditTab: self._error_count,
        }
        for tab_index, tab_class in enumerate(self._available_tabs):
            title = (
                f"{_TAB_TITLES[tab_class]}  {item_count:,}"
                if (item_count := counts_by_tab.get(tab_class))
                else _TAB_TITLES[tab_class]
            )
            if self.tab_bar.tabText(tab_index) != title:
                self.tab_bar.setTabText(tab_index, title)

    def _set_available_tabs(self, tab_classes: tuple[type[CrawlTab], ...]) -> None:
        """Show `tab_classes`. The current tab stays selected if it is among them."""
        previous_tab_class = (
            self._available_tabs[self.tab_bar.currentIndex()] if self._available_tabs else None
        )
        self._available_tabs = tab_classes
        with QSignalBlocker(self.tab_bar):
            while self.tab_bar.count() > len(self._available_tabs):
                self.tab_bar.removeTab(0)
            while self.tab_bar.count() < len(self._available_tabs):
                self.tab_bar.addTab("")
            self.tab_bar.setCurrentIndex(
                self._available_tabs.index(previous_tab_class)
                if previous_tab_class in self._available_tabs
                else 0
            )
        for tab in self._tabs_by_class.values():
            tab.clear_crawl()
        self._show_current_tab()

    def _select_tab(self, tab_class: type[CrawlTab]) -> bool:
        if is_available := self.crawl is not None and tab_class in self._available_tabs:
            self.tab_bar.setCurrentIndex(self._available_tabs.index(tab_class))
        return is_available

    def _show_current_tab(self) -> None:
        if crawl := self.crawl:
            tab = self.get_tab(self._available_tabs[self.tab_bar.currentIndex()])
            if tab.crawl_id != crawl.id:
                tab.show_crawl(crawl)
            self._stack.setCurrentWidget(tab)

    def _show_pages(
        self, query: PageQuery, title: str, page_id: int | None, highlight_query: str = ""
    ) -> None:
        if self.crawl:
            self.get_tab(PagesTab).show_pages(self.crawl, query, title, page_id, highlight_query)
            self._select_tab(PagesTab)
            self.get_tab(PagesTab).page_table.table.setFocus()

    def _open_export_dialog(self, export_scope: ExportScope) -> None:
        if self.crawl:
            ExportDialog(self.workspace, self, self.crawl, export_scope).open()
