"""The Result tab of an extract or agent job: its actions as they are received, and its result."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.pages.preview_content import parse_extra_fields
from crawlmon.gui.viewer.rendering import TextContent, format_json_content
from crawlmon.gui.viewer.text_viewer import TextViewer
from crawlmon.gui.widgets import (
    LEFT_PANE_MARGINS,
    STRETCH,
    PlaceholderStack,
    create_container,
    create_copy_button,
    create_hbox,
    create_splitter,
    create_tab_bar,
    create_vbox,
)
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, JobKind, JobStatus, ResultKind, Severity
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import ResultRow
from crawlmon.utils.formatting import to_local_datetime
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_count, coerce_str, parse_with_repair
from crawlmon.utils.redaction import redact_signed_urls

_COLUMNS = (
    Column("Time", "00:00:00"),
    Column("Action", "interact on"),
    Column("Input", is_url=True),
    Column("Total credits", "0,000", align_right=True, min_table_characters=56),
)
_TAB_TITLES = {ResultKind.ACTION: "Action", ResultKind.PARTIAL: "Partial data"}


class AgentStep(NamedTuple):
    row: ResultRow
    cells: list[Cell]


class _ResultPayload(msgspec.Struct):
    data: msgspec.Raw = msgspec.Raw()
    partial: msgspec.Raw = msgspec.Raw()


def _read_step(result: ResultRow, index: PageIndex) -> AgentStep:
    time_cell = Cell(f"{to_local_datetime(result.received_at):%H:%M:%S}", is_muted=True)
    if result.kind is not ResultKind.ACTION:
        is_partial = result.kind is ResultKind.PARTIAL
        label, severity = ("partial", Severity.WARNING) if is_partial else ("result", Severity.GOOD)
        return AgentStep(result, [time_cell, Cell(label, severity, is_chip=True), Cell(""), Cell("")])
    fields = parse_extra_fields(index.store.pages.read_json(result))
    action_input = fields.get("input")
    credits_used = coerce_count(fields.get("creditsUsed"))
    input_values = []
    if isinstance(action_input, dict):
        input_values = list(action_input.values())
    elif action_input is not None:
        input_values = [action_input]
    input_text = ", ".join(
        value if isinstance(value, str) else msgspec.json.encode(value).decode() for value in input_values
    )
    return AgentStep(
        result,
        [
            time_cell,
            Cell(coerce_str(fields.get("action"))),
            Cell(input_text[:1000]),
            Cell("" if credits_used is None else f"{credits_used:,}"),
        ],
    )


def _read_new_steps(crawl_id: int, loaded_count: int, index: PageIndex) -> list[AgentStep]:
    return [_read_step(result, index) for result in index.store.pages.list_results(crawl_id)[loaded_count:]]


def _read_result_content(result: ResultRow, show_full_payload: bool, index: PageIndex) -> TextContent:
    raw_json = redact_signed_urls(index.store.pages.read_json(result))
    data_json = b""
    if not show_full_payload:
        with suppress(*JSON_ERRORS):
            payload = parse_with_repair(partial(msgspec.json.decode, type=_ResultPayload), raw_json)
            data_json = bytes(payload.partial if result.kind is ResultKind.PARTIAL else payload.data)
    return format_json_content(data_json or raw_json)


class ResultsTab(AutoRefreshView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=200)
        self.steps: list[AgentStep] = []
        self._is_following = True  # False while the user has selected a step other than the last.
        self.table = VirtualTable("Actions", _COLUMNS, self._get_cells)
        self.table.user_selection_changed.connect(self._on_selection_changed)
        self.tab_bar = create_tab_bar("Result view", "Data", "Full payload")
        self.tab_bar.currentChanged.connect(self._load_content)
        self.text_viewer = TextViewer(workspace, "Result content")
        self.table.row_activated.connect(lambda: self.text_viewer.text_browser.setFocus())
        self._actions_pane = create_container(create_vbox(self.table, margins=LEFT_PANE_MARGINS))
        header_layout = create_hbox(
            self.tab_bar,
            STRETCH,
            create_copy_button("Copy", lambda: self.text_viewer.full_text, "link"),
            spacing=0,
        )
        self._right_pane = create_vbox(header_layout, (self.text_viewer, 1))
        self.content_stack = PlaceholderStack(
            create_splitter((self._actions_pane, 50), (self._right_pane, 50))
        )
        self.query_runner.failed.connect(
            lambda error_message: self.content_stack.show_message("Cannot read the result", error_message)
        )
        self.setLayout(create_vbox(self.content_stack))

    def show_crawl(self, crawl: Crawl) -> None:
        self.crawl_id = crawl.id
        self.steps = []
        self._is_following = True
        self.table.reset_rows(0)
        self.content_stack.show_message("")
        self.refresh_now()

    def refresh(self) -> None:
        if self.crawl:
            self.query_runner.submit_query(
                partial(_read_new_steps, self.crawl.id, len(self.steps)), self._append_steps
            )

    def _append_steps(self, steps: list[AgentStep]) -> None:
        self.steps += steps
        self.table.set_row_count(len(self.steps))
        if not self.steps:
            self._show_empty_state()
            return
        result_kinds = [step.row.kind for step in self.steps]
        self._actions_pane.setVisible(ResultKind.ACTION in result_kinds)
        self._right_pane.setContentsMargins(14 if ResultKind.ACTION in result_kinds else 0, 6, 0, 0)
        self.content_stack.show_content()
        if steps and self._is_following:
            self.table.select_rows(
                [
                    result_kinds.index(ResultKind.ANSWER)
                    if ResultKind.ANSWER in result_kinds
                    else len(result_kinds) - 1
                ]
            )
            self.table.scroll_to_row(len(result_kinds))
            self._load_content()

    def _show_empty_state(self) -> None:
        if (crawl := self.crawl) is None:
            return
        if not crawl.has_ended:
            if crawl.kind is JobKind.AGENT:
                text = "Actions are listed as they are received, followed by the result."
            else:
                text = "The result is shown when the job completes."
            self.content_stack.show_message("Running", text)
        elif crawl.status is JobStatus.COMPLETED:
            self.content_stack.show_message(
                "Result not downloaded", "The job has completed, but its result is not downloaded yet."
            )
        else:
            status_text = "failed" if crawl.status is JobStatus.FAILED else "was cancelled"
            self.content_stack.show_message("No result", f"The job {status_text}. {crawl.error[:300]}")

    def _get_cells(self, row_index: int) -> RowCells:
        return self.steps[row_index].cells

    def _on_selection_changed(self) -> None:
        self._is_following = self.table.current_row == len(self.steps) - 1
        self._load_content()

    def _load_content(self) -> None:
        if self.table.current_row is not None:
            result = self.steps[self.table.current_row].row
            self.tab_bar.setTabText(0, _TAB_TITLES.get(result.kind, "Data"))
            self.tab_bar.setTabVisible(1, result.kind is not ResultKind.ACTION)
            self.text_viewer.load_content(
                partial(_read_result_content, result, self.tab_bar.currentIndex() == 1)
            )
