"""The Files tab: each file in the signed manifest of a file set, and its download status."""

from functools import partial
from typing import Any

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.pages.preview import PagePreview
from crawlmon.gui.widgets import LEFT_PANE_MARGINS, PlaceholderStack, create_splitter, create_vbox
from crawlmon.gui.widgets.table import Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, Severity
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import PageRow
from crawlmon.utils.formatting import format_size

_COLUMNS = (
    Column("File", is_url=True),
    Column("Size", "000 bytes", align_right=True),
    Column("SHA-256", "0000000000…", min_table_characters=60),
    Column("Status", "✓ hash matches"),
)


def _read_stored_files(crawl: Crawl, index: PageIndex) -> dict[str, PageRow]:
    """Return the stored files by path. A file is stored only if its hash matches; its `title` is its path."""
    return {page.title: page for page in index.store.pages.iter_pages(crawl.id, crawl.page_count)}


class FilesTab(AutoRefreshView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=250)
        self._manifest_entries: list[dict[str, Any]] = []
        self._pages_by_path: dict[str, PageRow] = {}
        self._target_page_id: int | None = None
        self._highlight_query = ""
        self.preview = PagePreview(workspace)
        self.table = VirtualTable("Files", _COLUMNS, self._get_cells)
        self.table.user_selection_changed.connect(self._show_preview)
        self.table.copy_requested.connect(self.preview.copy_url)
        self.table.row_activated.connect(lambda: self.preview.focus_content())
        self.preview.page_requested.connect(self._show_linked_file)
        self.content_stack = PlaceholderStack(
            create_splitter((create_vbox(self.table, margins=LEFT_PANE_MARGINS), 52), (self.preview, 48))
        )
        self.query_runner.failed.connect(
            lambda error_message: self.content_stack.show_message("Cannot list the files", error_message)
        )
        self.setLayout(create_vbox(self.content_stack))

    def show_crawl(self, crawl: Crawl, page_id: int | None = None, highlight_query: str = "") -> None:
        self.crawl_id = crawl.id
        self._target_page_id = page_id
        self._highlight_query = highlight_query
        self.table.reset_rows(0)
        self.preview.show_page(None)
        self.refresh_now()

    def refresh(self) -> None:
        if crawl := self.crawl:
            self.query_runner.submit_query(
                partial(_read_stored_files, crawl),
                partial(self._show_files, crawl.provider_data.get("files", [])),
            )

    def _show_linked_file(self, page_id: int) -> None:
        if crawl := self.crawl:
            self.show_crawl(crawl, page_id)

    def _show_files(self, manifest_entries: list[dict[str, Any]], pages_by_path: dict[str, PageRow]) -> None:
        self._manifest_entries = manifest_entries
        self._pages_by_path = pages_by_path
        self.table.set_row_count(len(manifest_entries))
        if not manifest_entries:
            self.content_stack.show_message("No files", "The manifest of this file set is empty.")
            return
        self.content_stack.show_content()
        if self.table.current_row is None:
            page_ids = [
                page.id if (page := pages_by_path.get(entry["path"])) else -1 for entry in manifest_entries
            ]
            row_index = page_ids.index(self._target_page_id) if self._target_page_id in page_ids else 0
            self.table.select_rows([row_index])
            self.table.scroll_to_row(row_index - 3)
        self._show_preview()

    def _get_cells(self, row_index: int) -> RowCells:
        entry = self._manifest_entries[row_index]
        status_cell = (
            Cell("✓ hash matches", Severity.GOOD)
            if entry["path"] in self._pages_by_path
            else Cell("not downloaded", Severity.WARNING)
        )
        return [
            Cell(entry["path"]),
            Cell(format_size(entry["bytes"])),
            Cell(entry["sha256"], is_muted=True),
            status_cell,
        ]

    def _show_preview(self) -> None:
        if self.table.current_row is not None:
            page = self._pages_by_path.get(self._manifest_entries[self.table.current_row]["path"])
            self.preview.show_page(
                page, self._highlight_query, "This file is not downloaded. See the summary above."
            )
