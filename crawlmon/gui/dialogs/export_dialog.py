"""The export dialog: shows a size estimate, then progress, then the export report."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from crawlmon.analysis import Comparison
from crawlmon.export import (
    ExportReport,
    ExportRequest,
    OutputExistsError,
    estimate_export,
    estimate_incremental_export,
    plan_export,
)
from crawlmon.gui.background_query import QueryRunner, run_in_index
from crawlmon.gui.dialogs.export_form import ExportForm, ExportScope
from crawlmon.gui.dialogs.progress_dialog import ProgressDialog
from crawlmon.gui.pages.row_window import RowSelection
from crawlmon.gui.widgets import PlainTextLabel, create_button, show_confirmation
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, CrawlmonError, Severity
from crawlmon.store.index import PageIndex, PageQuery
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.progress import ProgressCallback
from crawlmon.workers.runner import run_comparison, run_export

type _PageScope = PageQuery | RowSelection | None

_ESTIMATE_DEBOUNCE_MS = 120


def _list_page_ids(scope: PageQuery | RowSelection, index: PageIndex) -> Sequence[int]:
    return scope.get_page_ids(index) if isinstance(scope, RowSelection) else index.get_page_ids(scope)


def _format_estimate(request: ExportRequest, scope: _PageScope, index: PageIndex) -> str:
    page_ids = None if scope is None else _list_page_ids(scope, index)
    text = f"{estimate_export(index.store, request, page_ids).summary}."
    if isinstance(scope, PageQuery):
        lag = index.get_lag(request.crawl_id)
        pending_count = lag.pending_text_count if scope.text else lag.pending_stats_count
        if pending_count:
            text += f" {pluralize(pending_count, 'more page')} will be indexed and filtered first."
    return text


def _format_incremental_estimate(request: ExportRequest, comparison: Comparison, index: PageIndex) -> str:
    estimate = estimate_incremental_export(index.store, request, comparison)
    return f"{estimate.summary}. Comparison: {comparison.summary}. Removed pages are listed in a second file."


def _resolve_scope(
    request: ExportRequest, scope: _PageScope, on_progress: ProgressCallback, index: PageIndex
) -> ExportRequest:
    """Add the page IDs of `scope` to `request`. A filter matches only indexed pages, so index first."""
    if scope is None:
        return request
    if isinstance(scope, PageQuery):
        index.index_pending_pages([request.crawl_id], on_progress, include_text=bool(scope.text))
    return replace(
        request, selection=replace(request.selection, page_ids=tuple(_list_page_ids(scope, index)))
    )


class BaseExportDialog(ProgressDialog):
    def __init__(self, workspace: Workspace, parent: QWidget, title: str, form: ExportForm) -> None:
        super().__init__(workspace, parent, title, width=580)
        self.form = form
        self.estimate_label = PlainTextLabel(wrap=True, bold=True)
        self.body_layout.insertWidget(0, self.form)
        self.body_layout.insertWidget(1, self.estimate_label)
        self.export_button = self.add_primary_button("Export")
        self.form.format_selector.setFocus()

    def on_running_changed(self, is_running: bool) -> None:
        self.form.setEnabled(not is_running)
        self.export_button.setEnabled(not is_running)

    async def confirm_overwrite(self, error: OutputExistsError) -> bool:
        self.progress_bar.hide()
        text = f"{error} It is not modified until the new export is complete."
        choice = await show_confirmation(
            self, "Replace the existing output?", text, "Replace", is_destructive=True
        )
        self.progress_bar.show_indeterminate()
        return choice is not None

    def show_result(
        self, output_path: Path, output_directory: Path, messages: list[str], *, has_warnings: bool
    ) -> None:
        """Replace the form with `messages`, and a button that opens `output_directory`."""
        self.form.save_defaults(output_path)
        for widget in (self.form, self.estimate_label, self.export_button):
            widget.hide()
        directory_url = QUrl.fromLocalFile(output_directory)
        self.add_button(create_button("Open directory", lambda: QDesktopServices.openUrl(directory_url)))
        self.show_report(messages, Severity.WARNING if has_warnings else Severity.GOOD)


class ExportDialog(BaseExportDialog):
    def __init__(
        self, workspace: Workspace, parent: QWidget, crawl: Crawl, export_scope: ExportScope
    ) -> None:
        form = ExportForm(workspace, crawl, export_scope)
        super().__init__(workspace, parent, f"Export {crawl.name[:60]}", form)
        self.report: ExportReport | None = None
        self._baseline_crawl_id: int | None = None
        self._comparison: Comparison | None = None  # With `_baseline_crawl_id`; None until it is computed.
        self._comparison_task: asyncio.Task[None] | None = None
        self._query_runner = QueryRunner(workspace, self)
        self._query_runner.failed.connect(self.estimate_label.setText)
        self._debounce_timer = create_timer(
            self, _ESTIMATE_DEBOUNCE_MS, self._update_estimate, single_shot=True
        )
        self.form.changed.connect(self._on_form_changed)
        self.estimate_label.setText("Counting…")
        self._update_estimate()

    def submit_form(self) -> None:
        if not self.is_running:
            self.start_task("export", self._run_export(self.form.build_request(), self.form.get_scope()))

    def _on_form_changed(self) -> None:
        self.notice_banner.clear()
        self._debounce_timer.start()

    def _update_estimate(self) -> None:
        request = self.form.build_request()
        scope = self.form.get_scope()
        if (baseline_crawl_id := request.selection.baseline_crawl_id) != self._baseline_crawl_id:
            self._baseline_crawl_id = baseline_crawl_id
            self._comparison = None
            if self._comparison_task:
                self._comparison_task.cancel()
            if baseline_crawl_id is not None:
                coroutine = self._compare_crawls(baseline_crawl_id, request.crawl_id)
                self._comparison_task = self.workspace.start_task(
                    "compare crawls", coroutine, self.estimate_label.setText
                )
                self.cancel_on_close(self._comparison_task)
        if baseline_crawl_id is None or scope is not None:
            self._query_runner.submit_query(
                partial(_format_estimate, request, scope), self.estimate_label.setText
            )
        elif self._comparison:
            self._query_runner.submit_query(
                partial(_format_incremental_estimate, request, self._comparison), self.estimate_label.setText
            )
        elif self._comparison_task and not self._comparison_task.done():
            self._query_runner.cancel_query()
            self.estimate_label.setText("Counting the changes…")

    async def _compare_crawls(self, old_crawl_id: int, new_crawl_id: int) -> None:
        self._comparison = await run_comparison(self.workspace.data_directory, old_crawl_id, new_crawl_id)
        self._update_estimate()

    async def _run_export(self, request: ExportRequest, scope: _PageScope) -> None:
        try:
            await self.workspace.run_in_store(partial(plan_export, request=request))
        except OutputExistsError as error:
            if not await self.confirm_overwrite(error):
                return
            request = replace(request, overwrite=True)
        task = asyncio.current_task()

        def raise_if_cancelled(*_: int) -> None:
            if task and task.done():
                raise CrawlmonError("The export was cancelled.")

        request = await run_in_index(
            self.workspace, partial(_resolve_scope, request, scope, raise_if_cancelled)
        )
        self.report = report = await run_export(
            self.workspace.data_directory, request, self.progress_bar.set_progress
        )
        output_path = Path(report.output)
        output_directory = output_path if await run_in_thread(output_path.is_dir) else output_path.parent
        self.show_result(output_path, output_directory, report.messages, has_warnings=report.has_warnings)
