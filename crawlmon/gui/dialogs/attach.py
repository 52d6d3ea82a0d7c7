"""The dialog that attaches jobs started outside crawlmon, by job ID or from the discovered jobs."""

import asyncio
import time

from PySide6.QtWidgets import QTreeWidget, QTreeWidgetItem, QWidget

from crawlmon.gui.widgets import (
    STRETCH,
    BaseDialog,
    PlainTextLabel,
    create_button,
    create_combo_box,
    create_hbox,
    create_line_edit,
    create_separator,
    create_vbox,
    to_single_line,
)
from crawlmon.gui.widgets.form_fields import FormField
from crawlmon.gui.workspace import Workspace
from crawlmon.model import CrawlmonError, Source
from crawlmon.providers import PROVIDERS
from crawlmon.services.crawls import attach_job, attach_remote_job, discover_jobs, dismiss_discovered_job
from crawlmon.store import Store
from crawlmon.store.discovered_jobs import DiscoveredJob
from crawlmon.utils.formatting import format_time


def list_attachable_sources(workspace: Workspace) -> list[Source]:
    return [source for source in workspace.sources.values() if PROVIDERS[source.provider].can_attach]


class AttachDialog(BaseDialog):
    fits_to_content = True

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(parent, "Attach a job", width=660)
        self._workspace = workspace
        self._sources = {source.name: source for source in list_attachable_sources(workspace)}
        self._source_selector = create_combo_box((name, name) for name in self._sources)
        self._job_input = create_line_edit()
        self._discovered_jobs: list[DiscoveredJob] = []
        self._table = QTreeWidget()
        self._table.setAccessibleName("Discovered jobs")
        self._table.setHeaderLabels(["URL or job id", "Source", "Kind", "Started"])
        self._table.setRootIsDecorated(False)
        self._table.setUniformRowHeights(True)
        self._table.setSelectionMode(QTreeWidget.SelectionMode.ExtendedSelection)
        self._table.setColumnWidth(0, 300)
        self._table.setMinimumHeight(200)
        self._table.itemSelectionChanged.connect(self._update_controls)
        self._summary_label = PlainTextLabel(role="muted", wrap=True)
        self._attach_discovered_button = create_button(
            "Attach", lambda: self._resolve_selected_jobs(should_attach=True)
        )
        self._dismiss_button = create_button(
            "Dismiss", lambda: self._resolve_selected_jobs(should_attach=False)
        )
        self._discover_button = create_button(
            "Refresh",
            lambda: self.cancel_on_close(workspace.start_task("discover jobs", self._discover_all_jobs())),
        )

        input_row = create_hbox(
            (FormField("Source", self._source_selector), 1),
            (FormField("Job id or status URL", self._job_input), 3),
            spacing=12,
        )
        table_header = create_vbox(
            PlainTextLabel("Discovered in your accounts", bold=True), self._summary_label, spacing=2
        )
        header_row = create_hbox((table_header, 1), self._discover_button)
        button_row = create_hbox(self._attach_discovered_button, self._dismiss_button, STRETCH)
        self.body_layout.addLayout(
            create_vbox(
                input_row, 4, create_separator(), header_row, (self._table, 1), button_row, spacing=10
            )
        )
        self._attach_button = self.add_primary_button("Attach")
        self._attach_button.setEnabled(False)
        self.add_close_button("Close")
        self._job_input.textChanged.connect(lambda text: self._attach_button.setEnabled(bool(text.strip())))
        workspace.store_changed.connect(self._refresh)
        self._refresh()
        self._job_input.setFocus()

    def submit_form(self) -> None:
        source = self._sources[self._source_selector.currentData()]
        job_reference = self._job_input.text()

        async def attach_and_show_job() -> None:
            crawl = await self._workspace.run_in_store(lambda store: attach_job(store, source, job_reference))
            self._workspace.crawl_requested.emit(crawl.id)
            self.accept()

        self.cancel_on_close(
            self._workspace.start_task("attach", attach_and_show_job(), self.notice_banner.show_error)
        )

    def _refresh(self) -> None:
        if (discovered_jobs := self._workspace.store.discovered_jobs.list_pending()) != self._discovered_jobs:
            selected_jobs = self._get_selected_jobs()
            self._table.clear()
            self._discovered_jobs = discovered_jobs
            for discovered_job in discovered_jobs:
                job = discovered_job.job
                started_at = job.progress.started_at
                cells = (
                    job.progress.start_url or job.job_id,
                    discovered_job.source,
                    job.kind,
                    format_time(started_at, time.time()) if started_at else "",
                )
                QTreeWidgetItem(self._table, [to_single_line(cell) for cell in cells]).setSelected(
                    discovered_job in selected_jobs
                )
        self._update_controls()

    def _get_selected_jobs(self) -> list[DiscoveredJob]:
        return [self._discovered_jobs[index.row()] for index in self._table.selectionModel().selectedRows()]

    def _update_controls(self) -> None:
        scope_text = "selected" if self._table.selectedItems() else "all"
        for verb, button in (("Attach", self._attach_discovered_button), ("Dismiss", self._dismiss_button)):
            button.setText(f"{verb} {scope_text}")
            button.setVisible(bool(self._discovered_jobs))
        self._table.setVisible(bool(self._discovered_jobs))
        self._summary_label.setText(
            "These jobs are not attached. Their results will expire at the provider."
            if self._discovered_jobs
            else "No new jobs. Providers that list their jobs are checked once a minute."
        )

    def _resolve_selected_jobs(self, *, should_attach: bool) -> None:
        target_jobs = self._get_selected_jobs() or self._discovered_jobs

        def attach_or_dismiss_jobs(store: Store) -> None:
            for discovered_job in target_jobs:
                if should_attach:
                    attach_remote_job(
                        store, store.sources.get_by_name(discovered_job.source), discovered_job.job
                    )
                else:
                    dismiss_discovered_job(store, discovered_job.source, discovered_job.job.job_id)

        self._workspace.start_task(
            "resolve discovered jobs", self._workspace.run_in_store(attach_or_dismiss_jobs)
        )

    async def _discover_all_jobs(self) -> None:
        workspace = self._workspace
        error_messages = []

        async def discover_source_jobs(source: Source) -> None:
            try:
                await discover_jobs(workspace.context, source)
            except CrawlmonError as error:
                error_messages.append(f"{source.name}: {error}")

        self._discover_button.setEnabled(False)
        await workspace.preload_http_client()
        await asyncio.gather(*map(discover_source_jobs, self._sources.values()))
        self._discover_button.setEnabled(True)
        self.notice_banner.show_error("\n".join(error_messages))
