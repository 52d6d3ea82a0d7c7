"""Actions on the selected site. Menus, buttons and shortcuts share one QAction per operation."""

from collections.abc import Callable, Coroutine
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from crawlmon.gui.site.presenter import format_changes
from crawlmon.gui.widgets import create_action, show_confirmation, to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError
from crawlmon.model.site import Site
from crawlmon.services.site_runs import start_run
from crawlmon.services.sites import remove_site, set_site_paused
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize

_REMOVE_WITH_RUNS_CHOICE = "Also delete its runs"


def _resolve_quarantine(store: Store, site: Site, *, should_accept: bool) -> None:
    """Accept or discard `site.quarantined_run_id`, which is the run that the user saw."""
    from crawlmon.services.site_snapshot import accept_run, discard_run  # Too slow for the GUI thread.

    if store.sites.require_by_id(site.id).quarantined_run_id != site.quarantined_run_id:
        raise CrawlmonError(f"That run of {site.name} is not quarantined any more. Review the site again.")
    (accept_run if should_accept else discard_run)(store, site.id)


class SiteActions(QObject):
    changed = Signal()  # Emitted when `site_id` or any site changes.
    export_requested = Signal()

    def __init__(self, workspace: Workspace, window: QWidget) -> None:
        super().__init__(window)
        self.site_id: int | None = None
        self._workspace = workspace
        self._window = window
        self._busy_site_ids: set[int] = set()
        self.run_action = self._create_task_action("&Run now", self._start_run)
        self.run_action.setShortcut("Ctrl+Shift+R")
        self.pause_action = self._create_task_action("&Pause schedule", self._toggle_paused)
        self.resume_action = self._create_task_action("Re&sume schedule", self._toggle_paused)
        self.accept_action = self._create_task_action("&Accept quarantined run…", self._accept_run)
        self.discard_action = self._create_task_action("&Discard quarantined run", self._discard_run)
        self.remove_action = self._create_task_action("Re&move site…", self._remove_site)
        self.edit_action = create_action(self, "Ed&it site…", self._open_site_dialog)
        self.export_action = create_action(self, "&Export snapshot…", self.export_requested.emit, "Ctrl+E")
        self.audit_action = create_action(self, "A&udit latest run", self._show_audit)
        workspace.sites_changed.connect(self._refresh)
        self._refresh()

    @property
    def site(self) -> Site | None:
        return None if self.site_id is None else self._workspace.sites.get(self.site_id)

    def set_site_id(self, site_id: int | None) -> None:
        self.site_id = site_id
        self._refresh()

    def create_menu(self, parent: QWidget) -> QMenu:
        menu = QMenu("S&ite", parent)
        for action_group in (
            (self.run_action, self.audit_action, self.export_action),
            (self.accept_action, self.discard_action),
            (self.edit_action, self.pause_action, self.resume_action),
            (self.remove_action,),
        ):
            menu.addActions(action_group)
            menu.addSeparator()
        return menu

    def _create_task_action(
        self, text: str, operation: Callable[[Site], Coroutine[Any, Any, None]]
    ) -> QAction:
        """Create an action that awaits `operation`. The site's other task actions are disabled meanwhile."""

        async def run_operation(site: Site) -> None:
            try:
                await operation(site)
            finally:
                self._busy_site_ids.discard(site.id)
                self._refresh()

        def start_operation() -> None:
            if site := self.site:
                self._busy_site_ids.add(site.id)
                self._refresh()
                self._workspace.start_task(operation.__name__, run_operation(site))

        return create_action(self, text, start_operation)

    def _refresh(self) -> None:
        site = self.site
        self.edit_action.setEnabled(site is not None)
        self.export_action.setEnabled(bool(site and site.revision))
        self.audit_action.setEnabled(self._find_latest_crawl_id() is not None)
        if site and site.id in self._busy_site_ids:
            site = None
        self.run_action.setEnabled(bool(site and not site.active_run_id))
        self.pause_action.setEnabled(bool(site and site.settings.schedule and not site.is_paused))
        self.resume_action.setEnabled(bool(site and site.is_paused))
        for action in (self.accept_action, self.discard_action):
            action.setEnabled(bool(site and site.quarantined_run_id and not site.active_run_id))
        self.remove_action.setEnabled(site is not None)
        self.changed.emit()

    def _find_latest_crawl_id(self) -> int | None:
        """Return the crawl of the latest run that has ended. A skipped run has none."""
        crawls = [
            crawl
            for crawl in self._workspace.crawls.values()
            if self.site_id is not None and crawl.site_id == self.site_id and crawl.has_ended
        ]
        return max(crawls, key=lambda crawl: (crawl.started_at, crawl.id)).id if crawls else None

    def _show_audit(self) -> None:
        if (crawl_id := self._find_latest_crawl_id()) is not None:
            self._workspace.audit_requested.emit(crawl_id)

    def _open_site_dialog(self) -> None:
        from crawlmon.gui.site.site_dialog import SiteDialog

        if site := self.site:
            SiteDialog(self._workspace, self._window, site.settings, site_id=site.id).open()

    async def _start_run(self, site: Site) -> None:
        await self._workspace.preload_http_client()
        await start_run(self._workspace.context, site.id)

    async def _toggle_paused(self, site: Site) -> None:
        await self._workspace.run_in_store(
            lambda store: set_site_paused(store, site.id, is_paused=not site.is_paused)
        )

    async def _accept_run(self, site: Site) -> None:
        if not (run := self._workspace.store.sites.get_run(site.quarantined_run_id)):
            return
        text = (
            f"This applies the run to the snapshot ({format_changes(run)}), and cannot be undone. "
            "The site's actions then deliver the changes."
        )
        if not await show_confirmation(
            self._window, "Accept the quarantined run?", text, "Accept the run", is_destructive=True
        ):
            return
        await self._workspace.run_in_store(lambda store: _resolve_quarantine(store, site, should_accept=True))
        self._workspace.show_message(f"Accepted the run of {to_single_line(site.name)}.")

    async def _discard_run(self, site: Site) -> None:
        await self._workspace.run_in_store(
            lambda store: _resolve_quarantine(store, site, should_accept=False)
        )

    async def _remove_site(self, site: Site) -> None:
        text = (
            f"This deletes its schedule, its actions and its snapshot of "
            f"{pluralize(site.page_count, 'page')}, and cannot be undone. "
            "Its runs remain as ordinary crawls, and exported files are not deleted."
        )
        if choice := await show_confirmation(
            self._window,
            f"Remove {site.name[:80]}?",
            text,
            "Remove",
            _REMOVE_WITH_RUNS_CHOICE,
            is_destructive=True,
        ):
            await self._workspace.run_in_context(
                lambda context: remove_site(context, site.id, delete_runs=choice == _REMOVE_WITH_RUNS_CHOICE)
            )
