"""Actions on the selected crawl. Menus, buttons and shortcuts share one QAction per operation."""

import time

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from crawlmon.gui.dialogs.crawl_details import RenameDialog, show_crawl_details, show_provider_response
from crawlmon.gui.dialogs.delete_crawls import confirm_and_delete_crawls
from crawlmon.gui.dialogs.new_crawl import NewCrawlDialog
from crawlmon.gui.widgets import create_action, show_confirmation, to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import can_start
from crawlmon.services.crawl_requests import infer_request
from crawlmon.services.crawl_summary import SuggestedAction
from crawlmon.services.crawls import (
    can_mark_ended,
    cancel_crawl,
    is_cancellable,
    mark_crawl_ended,
    request_sync,
)
from crawlmon.services.sites import can_save_as_site

_LIMIT_INCREASE_FACTOR = 5


class CrawlActions(QObject):
    changed = Signal()  # Emitted when `crawl_id` or the selected crawl's state changes.
    export_requested = Signal()
    save_as_site_requested = Signal()

    def __init__(self, workspace: Workspace, window: QWidget) -> None:
        super().__init__(window)
        self._workspace = workspace
        self._window = window
        self.crawl_id: int | None = None
        self._syncing_crawl_ids: set[int] = set()

        self.sync_action = create_action(
            self, "&Sync now", self._sync_crawl, QKeySequence.StandardKey.Refresh
        )
        self.cancel_action = create_action(
            self, "&Cancel crawl…", lambda: workspace.start_task("cancel", self._cancel_crawl())
        )
        self.mark_ended_action = create_action(
            self, "&Mark as ended…", lambda: workspace.start_task("mark as ended", self._mark_crawl_ended())
        )
        self.export_action = create_action(self, "&Export…", self.export_requested.emit, "Ctrl+E")
        self.rerun_action = create_action(
            self, "Run &again…", lambda: self._open_rerun_dialog(), "Ctrl+Shift+N"
        )
        self.save_as_site_action = create_action(self, "Sa&ve as site…", self.save_as_site_requested.emit)
        self.rename_action = create_action(
            self, "&Rename…", lambda: RenameDialog(workspace, window, self._required_crawl).open(), "F2"
        )
        self.copy_id_action = create_action(
            self, "Copy &job id", lambda: QApplication.clipboard().setText(self._required_crawl.job_id)
        )
        self.details_action = create_action(
            self, "De&tails", lambda: show_crawl_details(workspace, window, self._required_crawl), "Ctrl+I"
        )
        self.delete_action = create_action(
            self,
            "&Delete…",
            lambda: workspace.start_task(
                "delete", confirm_and_delete_crawls(workspace, window, [self._required_crawl])
            ),
        )
        self.edit_source_action = create_action(
            self, "Edit s&ource…", lambda: workspace.source_requested.emit(self._required_crawl.source)
        )
        self.timeline_action = create_action(self, "Show &timeline", self.changed.emit, "Ctrl+T")
        self.timeline_action.setCheckable(True)
        self.suggested_actions: dict[SuggestedAction, QAction] = {
            SuggestedAction.EDIT_SOURCE: self.edit_source_action,
            SuggestedAction.SYNC: create_action(self, "Retry now", self._sync_crawl),
            SuggestedAction.CANCEL: self.cancel_action,
            SuggestedAction.MARK_ENDED: self.mark_ended_action,
            SuggestedAction.SHOW_RESPONSE: create_action(
                self, "Show response", lambda: show_provider_response(window, self._required_crawl)
            ),
            SuggestedAction.RAISE_LIMIT: create_action(
                self, "Run with a higher limit…", lambda: self._open_rerun_dialog(should_raise_limit=True)
            ),
            SuggestedAction.SHOW_AUDIT: create_action(
                self, "Show audit", lambda: workspace.audit_requested.emit(self._required_crawl.id)
            ),
        }
        workspace.crawls_changed.connect(self._on_crawls_changed)
        workspace.sources_changed.connect(self._refresh)
        self._refresh()

    @property
    def crawl(self) -> Crawl | None:
        return None if self.crawl_id is None else self._workspace.crawls.get(self.crawl_id)

    def set_crawl_id(self, crawl_id: int | None) -> None:
        self.crawl_id = crawl_id
        self._refresh()

    def create_menu(self, parent: QWidget) -> QMenu:
        menu = QMenu("&Crawl", parent)
        for action_group in (
            (self.sync_action, self.export_action, self.rerun_action, self.save_as_site_action),
            (self.rename_action, self.details_action, self.copy_id_action, self.edit_source_action),
            (self.cancel_action, self.mark_ended_action, self.delete_action),
        ):
            menu.addActions(action_group)
            menu.addSeparator()
        return menu

    @property
    def _required_crawl(self) -> Crawl:
        assert self.crawl, "Crawl actions must be disabled while no crawl is selected."
        return self.crawl

    def _refresh(self) -> None:
        crawl = self.crawl
        for action in (
            self.export_action,
            self.rename_action,
            self.copy_id_action,
            self.details_action,
            self.delete_action,
        ):
            action.setEnabled(crawl is not None)
        has_source = crawl is not None and crawl.source in self._workspace.available_sources
        self.sync_action.setEnabled(has_source)
        self.edit_source_action.setEnabled(crawl is not None and crawl.source in self._workspace.sources)
        self.cancel_action.setEnabled(has_source and is_cancellable(self._required_crawl))
        self.mark_ended_action.setEnabled(crawl is not None and can_mark_ended(crawl))
        self.rerun_action.setEnabled(
            has_source and can_start(PROVIDERS[self._required_crawl.provider], self._required_crawl.kind)
        )
        self.save_as_site_action.setEnabled(has_source and can_save_as_site(self._required_crawl))
        self.suggested_actions[SuggestedAction.RAISE_LIMIT].setEnabled(self.rerun_action.isEnabled())
        self.changed.emit()

    def _on_crawls_changed(self, crawl_ids: list[int]) -> None:
        if self.crawl_id in crawl_ids:
            self._refresh()
        for crawl in filter(
            None, map(self._workspace.crawls.get, self._syncing_crawl_ids.intersection(crawl_ids))
        ):
            if not crawl.poll_state.is_sync_pending:
                self._syncing_crawl_ids.remove(crawl.id)
                summary = self._workspace.get_crawl_summary(crawl, time.time())
                message_prefix = "Could not sync" if crawl.poll_state.error_code else "Synced"
                self._workspace.show_message(
                    f"{message_prefix} {to_single_line(crawl.name)}: {summary.headline}.", summary.severity
                )

    def _sync_crawl(self) -> None:
        async def submit_sync_request(crawl_id: int) -> None:
            await self._workspace.run_in_store(lambda store: request_sync(store, [crawl_id]))
            self._syncing_crawl_ids.add(crawl_id)
            self._on_crawls_changed([crawl_id])

        self._workspace.start_task("sync", submit_sync_request(self._required_crawl.id))

    def _open_rerun_dialog(self, *, should_raise_limit: bool = False) -> None:
        crawl = self._required_crawl
        dialog = NewCrawlDialog(self._workspace, self._window, crawl.source)
        if (request := self._workspace.store.crawls.get_request(crawl.id)) is None:
            request = infer_request(crawl)
            dialog.notice_banner.show_message(
                "This job was started outside crawlmon, so some options are unknown. Review them."
            )
        if should_raise_limit and not crawl.is_limit_lowered:
            request = replace(request, page_limit=_LIMIT_INCREASE_FACTOR * request.page_limit)
        dialog.load_request(request)
        dialog.open()

    async def _cancel_crawl(self) -> None:
        crawl = self._required_crawl
        workspace = self._workspace
        job_name = "retry" if crawl.is_retry_pending else "crawl"
        text = (
            f"{PROVIDERS[crawl.provider].title} stops the {job_name} permanently. "
            "Pages that it has already crawled are still downloaded."
        )
        if await show_confirmation(
            self._window,
            f"Cancel {crawl.name[:80]}?",
            text,
            f"Cancel the {job_name}",
            is_destructive=True,
            cancel_text="Keep crawling",
        ):
            await workspace.preload_http_client()
            await cancel_crawl(workspace.context, crawl)
            workspace.show_message(f"Cancelled {to_single_line(crawl.name)}.")

    async def _mark_crawl_ended(self) -> None:
        crawl = self._required_crawl
        text = (
            f"Check in {PROVIDERS[crawl.provider].title} that the job has ended. "
            "This does not stop the job, and a later status from it overrides the mark."
        )
        if await show_confirmation(self._window, f"Mark {crawl.name[:80]} as ended?", text, "Mark as ended"):
            await self._workspace.run_in_store(lambda store: mark_crawl_ended(store, crawl.id))
