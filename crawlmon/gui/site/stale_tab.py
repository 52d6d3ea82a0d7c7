"""The Stale tab: the snapshot's pages that the last accepted run did not confirm."""

import time

from PySide6.QtCore import Signal

from crawlmon.gui.links import copy_urls
from crawlmon.gui.site.base_tab import SiteTab
from crawlmon.gui.widgets import PlaceholderStack, PlainTextLabel, create_container, create_vbox
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.model.site import PageState, Site, SnapshotEntry
from crawlmon.store.index import PageIndex
from crawlmon.utils.formatting import format_time

_COLUMNS = (
    Column("State", "not seen"),
    Column("URL", stretch_factor=5, is_url=True),
    Column("Since", "30 Sep 2026 00:00"),
    Column("Reason", stretch_factor=4),
)


class StaleTab(SiteTab):
    page_opened = Signal(object)  # A page ID, which exceeds Qt's 32-bit int.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.entries: list[SnapshotEntry] = []
        self.table = VirtualTable("Stale pages", _COLUMNS, self._get_cells, multi_select=True)
        self.table.row_activated.connect(lambda row: self.page_opened.emit(self.entries[row].page_id))
        self.table.copy_requested.connect(self._copy_selected_urls)
        hint_label = PlainTextLabel(
            "The snapshot keeps the last good version of these pages. Each run tries them again.", "muted"
        )
        self.content_stack = PlaceholderStack(create_container(create_vbox(hint_label, (self.table, 1))))
        self.setLayout(create_vbox(self.content_stack, margins=(0, 10, 0, 0)))

    def clear_rows(self) -> None:
        self.table.reset_rows(0)
        self.entries = []

    def load_site(self, site: Site) -> None:
        def read_entries(index: PageIndex) -> list[SnapshotEntry]:
            return [
                entry
                for state in (PageState.STALE, PageState.NOT_SEEN)
                for entry in index.store.snapshots.list_entries(site.id, state)
            ]

        self.query_runner.submit_query(read_entries, self._show_entries)

    def _show_entries(self, entries: list[SnapshotEntry]) -> None:
        if entries != self.entries:
            self.entries = entries
            self.table.reset_rows(len(entries))
        if entries:
            self.content_stack.show_content()
        else:
            self.content_stack.show_message(
                "No stale pages", "A page is stale when a run fails to fetch it, or does not find it."
            )

    def _get_cells(self, row_index: int) -> RowCells:
        entry = self.entries[row_index]
        return [
            Cell(entry.state.replace("_", " "), Severity.WARNING, is_chip=True),
            self.build_url_cell(entry.url),
            Cell(format_time(entry.state_since, time.time()), is_muted=True),
            Cell(entry.reason, is_muted=True),
        ]

    def _copy_selected_urls(self) -> None:
        row_ranges = self.table.get_selected_ranges()
        copy_urls(self.workspace, [self.entries[row].url for row_range in row_ranges for row in row_range])
