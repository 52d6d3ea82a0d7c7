"""The Audit tab: issues ranked by severity, the link check and the report."""

import asyncio
import os
from collections.abc import Coroutine

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from crawlmon.gui.audit_runner import get_audit_runner
from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.crawl.audit import presenter
from crawlmon.gui.crawl.audit.findings_pane import FindingsPane
from crawlmon.gui.widgets import (
    ElidedLabel,
    PlaceholderStack,
    ProgressBar,
    create_button,
    create_container,
    create_hbox,
    create_splitter,
    create_vbox,
    escape_tooltip,
)
from crawlmon.gui.widgets.file_dialogs import open_save_dialog, suggest_output_path
from crawlmon.gui.widgets.table import Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, Severity
from crawlmon.model.audit import AuditSummary, Issue
from crawlmon.services.audit import get_cached_audit
from crawlmon.utils.formatting import pluralize
from crawlmon.workers.runner import run_in_subprocess
from crawlmon.workers.tasks import AuditReportTask, LinkCheckTask


class AuditTab(AutoRefreshView):
    summary_changed = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=1000)
        self.summary: AuditSummary | None = None
        self._selected_issue: Issue | None = None  # None for the last row, which describes the coverage.
        self._task: asyncio.Task[None] | None = None  # A link check or a report, of `_task_crawl_id`.
        self._task_crawl_id: int | None = None
        self._task_status = ""

        self.headline_label = ElidedLabel(bold=True)
        self.changes_label = ElidedLabel(role="muted")
        self.issue_table = VirtualTable("Issues", [], self._get_cells)
        self.issue_table.horizontalHeader().hide()
        self.issue_table.user_selection_changed.connect(self._on_issue_selected)
        self.findings_pane = FindingsPane(workspace)
        self.issue_table.row_activated.connect(lambda: self.findings_pane.findings_table.setFocus())
        self.check_button = create_button("", self._check_links)
        self.save_button = create_button(
            "Save report…", self._prompt_save_report, tooltip="An Excel workbook (.xlsx), .csv or .json"
        )
        self.task_label = ElidedLabel(role="muted")
        self.task_progress_bar = ProgressBar("Task progress")
        self.cancel_button = create_button("Cancel", lambda: self._task and self._task.cancel())
        self._button_row = create_container(create_hbox(self.check_button, self.save_button))
        self._task_row = create_container(
            create_hbox(
                (create_vbox(self.task_label, self.task_progress_bar, spacing=2), 1), self.cancel_button
            )
        )
        self._task_row.hide()
        self._findings_stack = PlaceholderStack(self.findings_pane)
        left_pane = create_vbox(
            create_vbox(self.headline_label, self.changes_label, spacing=0),
            (self.issue_table, 1),
            self._button_row,
            self._task_row,
            spacing=6,
            margins=(0, 10, 10, 8),
        )
        self.audit_progress_bar = ProgressBar("Audit progress")
        self._try_again_button = create_button("Try again", self._reload_audit)
        self.content_stack = PlaceholderStack(
            create_splitter((left_pane, 40), (self._findings_stack, 60)), self._try_again_button
        )
        self.setLayout(create_vbox(self.audit_progress_bar, (self.content_stack, 1), spacing=0))
        self.setFocusProxy(self.issue_table)
        self.query_runner.failed.connect(self._show_error)
        self._audit_runner = get_audit_runner(workspace)
        self._audit_runner.progressed.connect(self.audit_progress_bar.set_progress)
        self._audit_runner.finished.connect(self._on_audit_finished)

    def show_crawl(self, crawl: Crawl) -> None:
        self.crawl_id = crawl.id
        self._show_task_status(self._task_status)
        self._reload_audit()

    def refresh(self) -> None:
        if crawl := self.crawl:
            self.query_runner.submit_query(
                lambda index: get_cached_audit(index, crawl.id), self._show_summary
            )

    def showEvent(self, event: QShowEvent) -> None:
        self.mark_stale()  # No signal reports a link check by the CLI, or an eviction of the audit.
        super().showEvent(event)

    def _reload_audit(self) -> None:
        self.summary = None
        self.issue_table.reset_rows(0)
        self.findings_pane.clear_findings()
        self.audit_progress_bar.hide()
        self._try_again_button.hide()
        self.content_stack.show_message("")
        self.refresh_now()

    def _show_summary(self, summary: AuditSummary | None) -> None:
        if (crawl := self.crawl) is None:
            return
        is_stale = summary is None or not summary.is_current
        if is_stale and self._task_crawl_id != crawl.id:  # The task rebuilds the audit.
            self._audit_runner.request_audit(crawl.id)
        if summary is None:
            if self.audit_progress_bar.isHidden():
                self.audit_progress_bar.show_indeterminate()
            self._try_again_button.hide()
            self.content_stack.show_message("", f"Auditing {pluralize(crawl.page_count, 'page')}…")
            return
        self.audit_progress_bar.hide()
        previous_summary, self.summary = self.summary, summary
        headline = presenter.format_headline(summary)
        self.headline_label.setText(headline if crawl.has_ended else f"{headline} so far")
        self.changes_label.setText(
            "Updating…" if is_stale and crawl.reconciled else presenter.format_changes(summary)
        )
        self.changes_label.setVisible(bool(self.changes_label.text()))
        self._update_check_button(crawl, summary)
        self.findings_pane.update_actions()
        self.content_stack.show_content()
        if previous_summary is None or previous_summary.audited_at != summary.audited_at:
            self.summary_changed.emit()
            self._list_issues(summary)

    def _list_issues(self, summary: AuditSummary) -> None:
        rows = [*(count.issue for count in summary.issue_counts), None]
        # With no issues, the only row was selected by default rather than by the user.
        keep_selection = self.issue_table.row_count > 1 and self._selected_issue in rows
        max_count = max((count.finding_count for count in summary.issue_counts), default=0)
        sample_text = f"✕ {10 ** len(str(max_count)) - 1:,}"
        self.issue_table.set_columns((Column("Count", sample_text), Column("Issue")))
        self.issue_table.set_row_count(len(rows))
        self.issue_table.select_rows([rows.index(self._selected_issue) if keep_selection else 0])
        self._on_issue_selected()

    def _update_check_button(self, crawl: Crawl, summary: AuditSummary) -> None:
        internal_count, external_count = summary.unchecked_internal_count, summary.unchecked_external_count
        tooltip = (
            f"Request {internal_count:,} internal and {external_count:,} external link targets "
            "from this computer"
        )
        if self.workspace.is_simulated:
            tooltip = "The links of simulated pages cannot be checked"
        elif not crawl.has_ended:
            tooltip = "Available when the crawl has ended"
        self.check_button.setText(f"Check {pluralize(internal_count + external_count, 'link')}")
        self.check_button.setToolTip(escape_tooltip(tooltip))
        self.check_button.setEnabled(crawl.has_ended and not self.workspace.is_simulated)
        self.check_button.setVisible(bool(internal_count + external_count))

    def _on_issue_selected(self) -> None:
        if (summary := self.summary) is None or (row := self.issue_table.current_row) is None:
            return
        if row < len(summary.issue_counts):
            self._selected_issue = summary.issue_counts[row].issue
            self.findings_pane.show_issue(summary, summary.issue_counts[row])
            self._findings_stack.show_content()
        else:
            self._selected_issue = None
            self.findings_pane.clear_findings()
            page_text = pluralize(summary.page_count, "page")
            self._findings_stack.show_message(
                f"Audited {page_text} and {pluralize(summary.link_count, 'link')}",
                "\n\n".join(presenter.list_notes(summary)),
            )

    def _get_cells(self, row_index: int) -> RowCells:
        if self.summary is None:
            return None
        if row_index < len(self.summary.issue_counts):
            return presenter.build_issue_cells(self.summary.issue_counts[row_index])
        return presenter.build_coverage_cells(self.summary)

    def _on_audit_finished(self, crawl_id: int, error_message: str) -> None:
        if crawl_id == self.crawl_id and error_message:
            self._show_error(error_message)
        elif crawl_id == self.crawl_id:
            self.refresh_now()

    def _show_error(self, error_message: str) -> None:
        self.audit_progress_bar.hide()
        self._try_again_button.show()
        self.content_stack.show_message("Cannot audit this crawl", error_message)

    def _start_task(self, crawl: Crawl, description: str, coroutine: Coroutine[None, None, None]) -> None:
        """Run `coroutine`, with its progress and a Cancel button in place of the other buttons."""
        self._task_crawl_id = crawl.id
        self._task = self.workspace.start_task(description, coroutine)
        self._task.add_done_callback(lambda _: self._on_task_done())
        self._show_task_status(f"{description}…")
        self.task_progress_bar.show_indeterminate()
        self._swap_rows(self._button_row, self._task_row, self.cancel_button)

    def _show_task_status(self, text: str) -> None:
        """The task continues while another crawl is displayed. `task_label` then names the task's crawl."""
        self._task_status = text
        crawl = self.workspace.crawls.get(self._task_crawl_id or 0)
        self.task_label.setText(f"{crawl.name}: {text}" if crawl and crawl.id != self.crawl_id else text)

    def _on_task_done(self) -> None:
        self._task = self._task_crawl_id = None
        self._swap_rows(self._task_row, self._button_row, self.save_button)
        self.refresh_now()

    def _swap_rows(self, old_row: QWidget, new_row: QWidget, focus_widget: QWidget) -> None:
        new_row.show()
        if old_row.isAncestorOf(self.window().focusWidget()):
            focus_widget.setFocus()
        old_row.hide()

    def _check_links(self) -> None:
        def show_progress(checked_count: int, total_count: int) -> None:
            self._show_task_status(f"Checked {checked_count:,} of {pluralize(total_count, 'link')}")
            self.task_progress_bar.set_progress(checked_count, total_count)

        async def check_links(crawl_id: int) -> None:
            session_secrets = dict(self.workspace.secret_store.session_secrets)
            task = LinkCheckTask(crawl_id, include_external=True, session_secrets=session_secrets)
            report = await run_in_subprocess(self.workspace.data_directory, task, show_progress)
            self.workspace.show_message(
                report.message, Severity.WARNING if report.broken_count else Severity.GOOD
            )

        if crawl := self.crawl:
            self._start_task(crawl, "Checking links", check_links(crawl.id))

    def _prompt_save_report(self) -> None:
        async def save_report(crawl_id: int, path: str) -> None:
            task = AuditReportTask(crawl_id, os.fsencode(path))
            await run_in_subprocess(self.workspace.data_directory, task, self.task_progress_bar.set_progress)
            self.workspace.show_message(f"Saved the report to {path}.")

        if crawl := self.crawl:
            open_save_dialog(
                self,
                suggest_output_path(crawl, "-audit.xlsx"),
                lambda path: self._start_task(crawl, "Saving the report", save_report(crawl.id, path)),
                confirm_overwrite=True,
            )
