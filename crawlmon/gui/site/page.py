"""The page of a site: its overview and its tabs. Each tab is created when it is first shown."""

from typing import cast

from PySide6.QtWidgets import QStackedWidget, QWidget

from crawlmon.gui.automation.actions_panel import ActionsPanel
from crawlmon.gui.crawl.pages_tab import PagesTab
from crawlmon.gui.dialogs.export_dialog import ExportDialog
from crawlmon.gui.dialogs.export_form import ExportScope
from crawlmon.gui.site.actions import SiteActions
from crawlmon.gui.site.base_tab import SiteTab
from crawlmon.gui.site.changes_tab import SiteChangesTab
from crawlmon.gui.site.overview import SiteOverview
from crawlmon.gui.site.presenter import count_changes
from crawlmon.gui.site.runs_tab import RunsTab
from crawlmon.gui.site.stale_tab import StaleTab
from crawlmon.gui.widgets import (
    SIDE_MARGINS,
    STRETCH,
    create_action_button,
    create_hbox,
    create_separator,
    create_tab_bar,
    create_vbox,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.store.index import PageQuery

_MIN_TAB_HEIGHT_PIXELS = 150  # Overrides the tabs' minimum, which would enlarge a window of 640 pixels.

type _Tab = SiteChangesTab | PagesTab | StaleTab | RunsTab | ActionsPanel

_TAB_TITLES: dict[type[_Tab], str] = {
    SiteChangesTab: "Changes",
    PagesTab: "Snapshot",
    StaleTab: "Stale",
    RunsTab: "Runs",
    ActionsPanel: "Actions",
}
_TAB_CLASSES: list[type] = list(_TAB_TITLES)


class SitePage(QWidget):
    def __init__(self, workspace: Workspace, site_actions: SiteActions) -> None:
        super().__init__()
        self._workspace = workspace
        self._site_actions = site_actions
        self._site_id: int | None = None
        self.overview = SiteOverview(workspace, site_actions)
        self._tabs_by_class: dict[type, _Tab] = {}
        self.tab_bar = create_tab_bar("Site tabs", *_TAB_TITLES.values())
        self._stack = QStackedWidget()
        self._stack.setMinimumHeight(_MIN_TAB_HEIGHT_PIXELS)
        audit_button = create_action_button(site_actions.audit_action, "link", hide_when_disabled=True)
        tabs_layout = create_vbox(
            create_hbox(self.tab_bar, STRETCH, audit_button),
            create_separator(),
            (self._stack, 1),
            spacing=0,
            margins=SIDE_MARGINS,
        )
        self.setLayout(create_vbox(self.overview, (tabs_layout, 1), spacing=0))

        self.tab_bar.currentChanged.connect(self._show_current_tab)
        self.overview.run_selected.connect(self._show_run)
        self.overview.actions_requested.connect(lambda: self._select_tab(ActionsPanel))
        self.overview.review_requested.connect(self._review_quarantined_run)
        site_actions.export_requested.connect(self._export_snapshot)
        site_actions.changed.connect(self._refresh)
        self._refresh()

    def get_tab[T: _Tab](self, tab_class: type[T]) -> T:
        if tab_class not in self._tabs_by_class:
            self._tabs_by_class[tab_class] = tab = tab_class(self._workspace)
            self._stack.addWidget(tab)
            if isinstance(tab, StaleTab):
                tab.page_opened.connect(self.show_page)
            if isinstance(tab, PagesTab):
                tab.page_table.export_requested.connect(
                    lambda selection: self._open_export_dialog(
                        ExportScope(None, selection, prefer_selection=True)
                    )
                )
            self._load_tab(tab)
        return cast("T", self._tabs_by_class[tab_class])

    def show_page(self, page_id: int, highlight_query: str = "") -> None:
        """Select the snapshot's page `page_id`, and highlight the matches of `highlight_query`."""
        if snapshot := self._get_snapshot():
            self.get_tab(PagesTab).show_pages(snapshot, PageQuery(snapshot.id), "", page_id, highlight_query)
            self._select_tab(PagesTab).page_table.table.setFocus()

    def focus_filter(self) -> None:
        filter_input = self._select_tab(PagesTab).filter_input
        filter_input.setFocus()
        filter_input.selectAll()

    def _get_snapshot(self) -> Crawl | None:
        site = self._site_actions.site
        return self._workspace.get_crawl(site.snapshot_crawl_id) if site else None

    def _refresh(self) -> None:
        if not (site := self._site_actions.site) or not self._get_snapshot():
            return
        if site.id != self._site_id:
            self._site_id = site.id
            for tab in self._tabs_by_class.values():
                self._load_tab(tab)
            self._show_current_tab()
        for tab_class, page_count in (
            (PagesTab, site.page_count),
            (StaleTab, site.stale_count + site.not_seen_count),
        ):
            title = _TAB_TITLES[tab_class]
            self.tab_bar.setTabText(
                _TAB_CLASSES.index(tab_class), f"{title}  {page_count:,}" if page_count else title
            )

    def _load_tab(self, tab: _Tab) -> None:
        if (site := self._site_actions.site) and (snapshot := self._get_snapshot()):
            if isinstance(tab, SiteTab):
                tab.show_site(site)
            elif isinstance(tab, PagesTab):
                tab.show_crawl(snapshot)
            else:
                tab.show_site(site.id)

    def _show_current_tab(self) -> None:
        self._stack.setCurrentWidget(self.get_tab(_TAB_CLASSES[self.tab_bar.currentIndex()]))

    def _select_tab[T: _Tab](self, tab_class: type[T]) -> T:
        self.tab_bar.setCurrentIndex(_TAB_CLASSES.index(tab_class))
        return self.get_tab(tab_class)

    def _show_run(self, run_id: int) -> None:
        runs_tab = self._select_tab(RunsTab)
        runs_tab.select_run(run_id)
        runs_tab.table.setFocus()

    def _review_quarantined_run(self) -> None:
        """Show the changes of the quarantined run or, if it has none, its crawl."""
        site = self._site_actions.site
        run = self._workspace.store.sites.get_run(site.quarantined_run_id) if site else None
        if run and count_changes(run):
            self._select_tab(SiteChangesTab).show_newest_run()
        elif run and run.crawl_id:
            self._workspace.crawl_requested.emit(run.crawl_id)

    def _export_snapshot(self) -> None:
        tab = self._stack.currentWidget()
        export_scope = ExportScope()
        if isinstance(tab, PagesTab) and (page_table := tab.page_table).isVisible():
            export_scope = ExportScope(
                page_table.query if page_table.query.is_filtered else None, page_table.get_selection()
            )
        self._open_export_dialog(export_scope)

    def _open_export_dialog(self, export_scope: ExportScope) -> None:
        if snapshot := self._get_snapshot():
            ExportDialog(self._workspace, self, snapshot, export_scope).open()
