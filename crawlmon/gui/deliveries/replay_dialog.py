"""The dialog that replays deliveries to the user's webhook handler, signed with a test secret."""

import asyncio
import secrets
from dataclasses import dataclass, field

from PySide6.QtWidgets import QFormLayout, QWidget

from crawlmon.gui.deliveries.query import format_delivery_status
from crawlmon.gui.widgets import (
    BaseDialog,
    PlainTextLabel,
    ProgressBar,
    create_copy_button,
    create_hbox,
    create_line_edit,
    set_accessible_name,
)
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import DeliveryStatus, Severity
from crawlmon.services.replay import ReplayResult, replay_deliveries
from crawlmon.store.deliveries import DeliveryRow
from crawlmon.utils.formatting import conjugate_was, pluralize, to_local_datetime

_COLUMNS = (Column("Received", "00:00:00"), Column("Event"), Column("Response"))


@dataclass
class ReplayTarget:
    """The URL and test secret of the last replay. Stored in memory only."""

    url: str = ""
    secret: str = field(default_factory=lambda: f"test_{secrets.token_hex(12)}")


class ReplayDialog(BaseDialog):
    def __init__(
        self, workspace: Workspace, parent: QWidget, rows: list[DeliveryRow], target: ReplayTarget
    ) -> None:
        super().__init__(parent, f"Replay {pluralize(len(rows), 'delivery', 'deliveries')}", width=560)
        self._workspace = workspace
        self._rows = rows
        self._target = target
        self._replay_task: asyncio.Task[None] | None = None
        self.results: list[ReplayResult] = []
        self.url_input = set_accessible_name(
            create_line_edit(target.url, "Such as http://localhost:3000/webhook"), "Send to"
        )
        self.secret_input = set_accessible_name(create_line_edit(target.secret), "Test secret")
        form_layout = QFormLayout()
        form_layout.addRow("Send &to", self.url_input)
        form_layout.addRow(
            "Test secret",
            create_hbox((self.secret_input, 1), create_copy_button("Copy", self.secret_input.text)),
        )
        description = "Each delivery is re-signed with the test secret, never with the source's secret."
        if rejected_count := sum(row.status == DeliveryStatus.REJECTED for row in rows):
            description += (
                f" {rejected_count:,} of them {conjugate_was(rejected_count)} rejected and may be forged."
            )
        self.progress_bar = ProgressBar("Replaying")
        self.table = VirtualTable("Responses", _COLUMNS, self._get_cells)
        self.table.setFixedHeight(
            self.table.verticalHeader().defaultSectionSize() * min(len(rows) + 1, 8) + 4
        )
        self.table.reset_rows(len(rows))
        self.body_layout.addWidget(PlainTextLabel(description, "muted", wrap=True))
        self.body_layout.addLayout(form_layout)
        self.body_layout.addWidget(self.table)
        self.body_layout.addWidget(self.progress_bar)
        self.body_layout.addStretch()
        self.send_button = self.add_primary_button("Send")
        self.add_close_button("Close")

    def submit_form(self) -> None:
        if self._replay_task and not self._replay_task.done():
            self._replay_task.cancel()
            self._finish_replay(f"Stopped after {len(self.results):,}.", Severity.WARNING)
        elif not self.url_input.text().strip():
            self.notice_banner.show_error("Enter the URL of your webhook handler.")
        else:
            self._target.url = self.url_input.text()
            self._target.secret = self.secret_input.text()
            self.results = []
            self.notice_banner.clear()
            self.progress_bar.show_indeterminate()
            self.send_button.setText("Stop")
            self._replay_task = self._workspace.start_task(
                "replay",
                self._send_deliveries(),
                lambda error_message: self._finish_replay(error_message, Severity.BAD),
            )
            self.cancel_on_close(self._replay_task)

    async def _send_deliveries(self) -> None:
        await self._workspace.preload_http_client()
        workspace = self._workspace
        target = self._target
        async for result in replay_deliveries(workspace.context, self._rows, target.url, target.secret):
            self.results.append(result)
            self.progress_bar.set_progress(len(self.results), len(self._rows))
            self.table.viewport().update()
            await asyncio.sleep(0)
        accepted_count = sum(result.is_accepted for result in self.results)
        severity = Severity.GOOD if accepted_count == len(self._rows) else Severity.WARNING
        self._finish_replay(f"Your handler accepted {accepted_count:,} of {len(self._rows):,}.", severity)

    def _finish_replay(self, text: str, severity: Severity) -> None:
        self.progress_bar.hide()
        self.send_button.setText("Send")
        self.table.viewport().update()
        self.notice_banner.show_message(text, severity)

    def _get_cells(self, row_index: int) -> RowCells:
        row = self._rows[row_index]
        if row_index < len(self.results):
            result = self.results[row_index]
            response_cell = Cell(result.message, Severity.GOOD if result.is_accepted else Severity.BAD)
        else:
            response_cell = Cell("not sent", is_muted=True)
        return [
            Cell(f"{to_local_datetime(row.received_at):%H:%M:%S}", is_muted=True),
            Cell(row.type or format_delivery_status(row.status)),
            response_cell,
        ]
