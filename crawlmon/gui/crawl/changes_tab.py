"""The Changes tab: compares a crawl with a baseline crawl, and shows a diff for each page."""

import asyncio
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal

from crawlmon.analysis import ChangeType, Comparison, PageChange, diff_pages, find_previous_crawl
from crawlmon.export.comparison_csv import save_comparison_csv
from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.crawl_selector import build_baseline_choices
from crawlmon.gui.links import build_url_cell, copy_urls
from crawlmon.gui.pages.preview_content import read_preview_content
from crawlmon.gui.viewer.rendering import TextContent, TextFormat
from crawlmon.gui.viewer.text_viewer import TextViewer
from crawlmon.gui.widgets import (
    RIGHT_PANE_MARGINS,
    ElidedLabel,
    PlaceholderStack,
    PlainTextLabel,
    ProgressBar,
    ValueComboBox,
    create_button,
    create_hbox,
    create_splitter,
    create_vbox,
    escape_tooltip,
    to_single_line,
)
from crawlmon.gui.widgets.file_dialogs import open_save_dialog, suggest_output_path
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, Severity
from crawlmon.store.index import PageIndex
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import pluralize
from crawlmon.workers.runner import run_comparison

_COLUMNS = (
    Column("Change", "not seen"),
    Column("URL", stretch_factor=6, is_url=True),
    Column("Words", "+999 \u2212999"),
    Column("Details", stretch_factor=4, min_table_characters=72),
)
_SEVERITIES = {
    ChangeType.ADDED: Severity.GOOD,
    ChangeType.CHANGED: Severity.WARNING,
    ChangeType.SUSPECT: Severity.WARNING,
    ChangeType.REMOVED: Severity.BAD,
}
_MAX_DETAILS_CHARACTERS = 300


def _read_diff(change: PageChange, index: PageIndex) -> TextContent:
    if change.new_id is None:  # Show the old content instead of a diff that deletes every line.
        return next(
            (
                read_preview_content(page, index)
                for page in index.store.pages.list_by_ids([change.old_id or 0])
            ),
            TextContent(""),
        )
    diff_text = diff_pages(index.store, change.old_id, change.new_id)
    return TextContent(diff_text, TextFormat.DIFF) if diff_text else TextContent("The text is unchanged.")


def _describe_change(change_type: ChangeType, change: PageChange) -> str:
    match change_type:
        case ChangeType.ADDED:
            return "Added since the baseline crawl."
        case ChangeType.CHANGED:
            return f"Changed: {change.details}"
        case ChangeType.MINOR:
            return "Minor change: only timestamps, link targets, whitespace or boilerplate differ."
        case ChangeType.SUSPECT:
            return f"{change.details} An export of the changes withholds it by default."
    return f"{change_type.label.capitalize()}. {change.details}"


def _get_crawl_state(crawl: Crawl) -> tuple[int, bool, bool]:
    return crawl.page_count, crawl.has_ended, crawl.reconciled


class ChangesTab(AutoRefreshView):
    export_requested = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=0)
        self.comparison: Comparison | None = None
        self._displayed_groups: list[tuple[ChangeType, list[PageChange]]] = []
        self._host: str | None = None
        self._comparison_task: asyncio.Task[None] | None = None
        # The result of `_get_crawl_state` at the last comparison.
        self._compared_state: tuple[int, bool, bool] | None = None

        self.baseline_selector = ValueComboBox("Crawl to compare with", 14, self._start_comparison)
        self.change_type_selector = ValueComboBox("Change type", 12, self._populate_table)
        self.recompare_button = create_button(
            "Compare again",
            self._start_comparison,
            tooltip="The crawl has been updated since this comparison",
        )
        self.save_button = create_button("Save CSV…", self._prompt_save_csv)
        self.export_button = create_button(
            "Export changes…", self.export_requested.emit, tooltip="Export the added and changed pages"
        )
        self.progress_bar = ProgressBar("Comparing")
        self.summary_label = PlainTextLabel(role="muted", wrap=True)
        self.table = VirtualTable("Changes", _COLUMNS, self._get_cells, multi_select=True)
        self.table.user_selection_changed.connect(self._show_change)
        self.table.copy_requested.connect(self._copy_selected_urls)
        self.url_label = ElidedLabel(bold=True)
        self.details_label = PlainTextLabel(role="muted", wrap=True)
        self.details_label.setMinimumWidth(100)
        self.text_viewer = TextViewer(workspace, "Page diff")
        self.table.row_activated.connect(lambda: self.text_viewer.text_browser.setFocus())

        summary_row = create_hbox(
            self.change_type_selector,
            (self.summary_label, 1),
            self.recompare_button,
            self.save_button,
            self.export_button,
        )
        left_pane = create_vbox((self.table, 1), spacing=4, margins=(0, 4, 10, 0))
        right_pane = create_vbox(
            self.url_label, self.details_label, (self.text_viewer, 1), spacing=4, margins=RIGHT_PANE_MARGINS
        )
        self.content_stack = PlaceholderStack(create_splitter((left_pane, 52), (right_pane, 48)))
        baseline_row = create_hbox(PlainTextLabel("Compared with", "muted"), (self.baseline_selector, 1))
        self.setLayout(
            create_vbox(
                baseline_row,
                summary_row,
                self.progress_bar,
                (self.content_stack, 1),
                spacing=6,
                margins=(0, 10, 0, 0),
            )
        )

    def show_crawl(self, crawl: Crawl) -> None:
        self.crawl_id = crawl.id
        self._host = None
        self._clear_comparison()
        self.refresh_now()

    def clear_crawl(self) -> None:
        super().clear_crawl()
        self._clear_comparison()

    def refresh(self) -> None:
        if (crawl := self.crawl) is None:
            return
        if self._host != crawl.host:  # `host` can be unknown until the first page is received.
            self._host = crawl.host
            previous_crawl = find_previous_crawl(self.workspace.crawls.values(), crawl)
            baseline_id = previous_crawl.id if previous_crawl else None
            self.baseline_selector.set_choices(
                [("Select a crawl…", None), *build_baseline_choices(self.workspace, crawl, baseline_id)]
            )
            self.baseline_selector.select_value(baseline_id)
            self._start_comparison()
        self.recompare_button.setVisible(
            self.comparison is not None
            and (
                self._compared_state != _get_crawl_state(crawl)
                or crawl.assessment.revision > self.comparison.verdict_revision
            )
        )

    def _clear_comparison(self) -> None:
        if self._comparison_task:
            self._comparison_task.cancel()
        self.comparison = None
        self._displayed_groups = []
        self.table.reset_rows(0)
        for widget in (
            self.summary_label,
            self.change_type_selector,
            self.recompare_button,
            self.save_button,
            self.export_button,
            self.progress_bar,
        ):
            widget.hide()

    def _start_comparison(self) -> None:
        if (crawl := self.crawl) is None:
            return
        self._clear_comparison()
        self._compared_state = _get_crawl_state(crawl)
        self.baseline_selector.setToolTip(escape_tooltip(self.baseline_selector.currentText()))
        if not isinstance(baseline_id := self.baseline_selector.get_value(), int):
            if self.baseline_selector.count() > 1:
                hint = "Select any crawl above, or crawl the site again to see what changed."
            else:
                hint = "Crawl the site again to see what changed."
            self.content_stack.show_message("No earlier crawl of this site", hint)
            return
        self.progress_bar.show_indeterminate()
        self.content_stack.show_message("", "Comparing…")
        self._comparison_task = self.workspace.start_task(
            "compare", self._run_comparison(baseline_id, crawl.id), self._on_comparison_failed
        )

    async def _run_comparison(self, baseline_id: int, crawl_id: int) -> None:
        self.comparison = comparison = await run_comparison(
            self.workspace.data_directory, baseline_id, crawl_id, self.progress_bar.set_progress
        )
        self.progress_bar.hide()
        groups = {
            change_type: changes for change_type, changes in comparison.changes_by_type.items() if changes
        }
        self.refresh()
        if not groups:
            self.content_stack.show_message(
                "No changes",
                f"{pluralize(comparison.unchanged_count, 'page is', 'pages are')} unchanged.",
            )
            return
        type_choices = (
            (f"{change_type.label.capitalize()} {len(changes):,}", change_type.value)
            for change_type, changes in groups.items()
        )
        self.change_type_selector.set_choices([("All changes", None), *type_choices])
        self.summary_label.setText(f"{comparison.summary}, {comparison.unchanged_count:,} unchanged")
        for widget in (self.summary_label, self.change_type_selector, self.save_button, self.export_button):
            widget.show()
        self.content_stack.show_content()
        self._populate_table()

    def _on_comparison_failed(self, error_message: str) -> None:
        self.progress_bar.hide()
        self.recompare_button.show()
        self.content_stack.show_message("Cannot compare these crawls", error_message)

    def _populate_table(self) -> None:
        groups = self.comparison.changes_by_type.items() if self.comparison else ()
        self._displayed_groups = [
            (change_type, changes)
            for change_type, changes in groups
            if self.change_type_selector.get_value() in (None, change_type)
        ]
        self.table.reset_rows(sum(len(changes) for _, changes in self._displayed_groups))
        self.table.select_rows([0])
        self._show_change()

    def _get_change(self, row_index: int) -> tuple[ChangeType, PageChange]:
        for change_type, changes in self._displayed_groups:
            if row_index < len(changes):
                return change_type, changes[row_index]
            row_index -= len(changes)
        raise IndexError(row_index)

    def _get_cells(self, row_index: int) -> RowCells:
        change_type, change = self._get_change(row_index)
        url_cell = build_url_cell(change.url, self.crawl.host if self.crawl else "")
        return [
            Cell(change_type.label, _SEVERITIES.get(change_type), is_chip=True),
            url_cell,
            Cell(change.size_text, is_muted=True, tooltip=change.size_text),
            Cell(change.details or change.new_title, is_muted=True),
        ]

    def _show_change(self) -> None:
        if self.table.current_row is None:
            return
        change_type, change = self._get_change(self.table.current_row)
        self.url_label.setText(change.url)
        details = to_single_line(_describe_change(change_type, change))[:_MAX_DETAILS_CHARACTERS]
        if change.new_id is None:
            details += " Previous content:"
        self.details_label.setText(details)
        self.text_viewer.load_content(partial(_read_diff, change))

    def _copy_selected_urls(self) -> None:
        copy_urls(
            self.workspace,
            [
                self._get_change(row_index)[1].url
                for row_range in self.table.get_selected_ranges()
                for row_index in row_range
            ],
        )

    def _prompt_save_csv(self) -> None:
        async def save_csv(comparison: Comparison, path: Path) -> None:
            await run_in_thread(partial(save_comparison_csv, comparison, path))
            self.workspace.show_message(f"Saved the changes to {path}.", Severity.GOOD)

        if (comparison := self.comparison) and self.crawl:
            default_path = suggest_output_path(self.crawl, "-changes.csv")
            open_save_dialog(
                self,
                default_path,
                lambda path: self.workspace.start_task("save", save_csv(comparison, Path(path))),
                confirm_overwrite=True,
            )
