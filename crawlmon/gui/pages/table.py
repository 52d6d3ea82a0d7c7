"""An auto-refreshing table of the pages that match a query. It loads only the rows around the viewport."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QPoint, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QMenu

from crawlmon.gui.background_query import AutoRefreshView, QueryRunner
from crawlmon.gui.links import build_url_cell, copy_urls, open_link
from crawlmon.gui.pages.columns import COLUMN_SPECS, MONITOR_COLUMN_KEYS, PAGE_COLUMN_KEYS
from crawlmon.gui.pages.row_window import (
    RowSelection,
    RowWindow,
    RowWindowRequest,
    get_page_urls,
    is_append_only,
    read_first_rows,
    read_row_window,
)
from crawlmon.gui.pages.table_menu import add_selection_actions, add_sort_actions
from crawlmon.gui.pages.table_text import format_empty_state, format_status_line
from crawlmon.gui.widgets import (
    ElidedLabel,
    PlaceholderStack,
    create_button,
    create_container,
    create_hbox,
    create_vbox,
)
from crawlmon.gui.widgets.table import RowCells, VirtualTable
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.model import JobKind, Severity
from crawlmon.store.index import PageQuery, SortKey
from crawlmon.store.pages import PageRow
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.urls import resolve_http_url

_LOADING_MESSAGE_DELAY_MS = 250
_COPY_MESSAGE_THRESHOLD_ROWS = 50_000
# In a crawl of this size, listing all matches of a filter can take longer than 50 ms.
_MIN_PAGES_FOR_FIRST_ROWS = 50_000


class PageTable(AutoRefreshView):
    page_changed = Signal()
    page_opened = Signal(object)  # A PageRow.
    following_changed = Signal(bool)
    export_requested = Signal(object)  # A RowSelection.

    def __init__(self, workspace: Workspace, accessible_name: str) -> None:
        super().__init__(workspace, refresh_interval_ms=80)
        self.query = PageQuery(0)
        self.current_page: PageRow | None = None
        self.is_following = False
        self._row_window = RowWindow()
        self._displayed_query: PageQuery | None = None  # The query whose rows are in the table.
        self._target_page_id: int | None = None
        self._column_keys: tuple[SortKey, ...] = PAGE_COLUMN_KEYS
        self._host = ""
        self._copy_query_runner = QueryRunner(workspace, self)
        self._copy_query_runner.failed.connect(workspace.show_error)

        self.table = VirtualTable(accessible_name, [], self._get_cells, multi_select=True)
        self.table.user_selection_changed.connect(self._on_selection_changed)
        self.table.row_activated.connect(
            lambda: self.current_page and self.page_opened.emit(self.current_page)
        )
        self.table.copy_requested.connect(self.copy_selected_urls)
        self.table.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.table.customContextMenuRequested.connect(self._show_context_menu)
        self.table.verticalScrollBar().valueChanged.connect(self._load_visible_rows)
        self.table.verticalScrollBar().actionTriggered.connect(self._on_user_scrolled)
        self.table.verticalScrollBar().rangeChanged.connect(self._on_scroll_range_changed)
        header = self.table.horizontalHeader()
        header.setSectionsClickable(True)
        header.setSortIndicatorClearable(True)
        header.sortIndicatorChanged.connect(self._on_header_clicked)

        self.content_stack = PlaceholderStack(self.table)
        self.query_runner.failed.connect(self._on_query_failed)
        self.status_label = ElidedLabel(role="muted", scale=0.95)
        self.show_new_pages_button = create_button(
            "", self._show_new_pages, "link", tooltip="New pages are hidden while several rows are selected"
        )
        self._footer = create_container(
            create_hbox((self.status_label, 1), self.show_new_pages_button, margins=(7, 3, 0, 3))
        )
        self._footer.hide()
        self._loading_timer = create_timer(
            self, _LOADING_MESSAGE_DELAY_MS, self._show_loading_message, single_shot=True
        )
        self.setLayout(create_vbox((self.content_stack, 1), self._footer, spacing=0))

    def show_query(self, query: PageQuery, target_page_id: int | None = None) -> None:
        """List the pages of `query`. Scroll to `target_page_id` if it is among them, otherwise to the top."""
        is_other_crawl = query.crawl_id != self.crawl_id
        self.query = query
        self.crawl_id = query.crawl_id
        self._target_page_id = target_page_id
        self._displayed_query = None
        self._loading_timer.start()
        if is_other_crawl:
            self._row_window = RowWindow()
            self._column_keys = (
                MONITOR_COLUMN_KEYS if self.crawl and self.crawl.kind is JobKind.MONITOR else PAGE_COLUMN_KEYS
            )
            self.table.set_columns([COLUMN_SPECS[sort_key].column for sort_key in self._column_keys])
            self.table.reset_rows(0)
            self._footer.hide()
            self._set_current_page(None)
        header = self.table.horizontalHeader()
        with QSignalBlocker(header):
            header.setSortIndicatorShown(query.sort_key in self._column_keys)
            header.setSortIndicator(
                self._column_keys.index(query.sort_key) if query.sort_key in self._column_keys else -1,
                Qt.SortOrder.DescendingOrder if query.descending else Qt.SortOrder.AscendingOrder,
            )
        self.refresh_now()

    def sort_by(self, sort_key: SortKey, *, descending: bool = False) -> None:
        self.set_following(False)
        self.show_query(replace(self.query, sort_key=sort_key, descending=descending))

    def set_following(self, is_following: bool) -> None:
        """Enable or disable scrolling to the newest page. Enabling it switches to insertion order."""
        if is_following != self.is_following:
            self.is_following = is_following
            self.following_changed.emit(is_following)
            if is_following and not is_append_only(self.query):
                self.show_query(replace(self.query, sort_key=SortKey.INSERTION_ORDER, descending=False))
            elif is_following:
                self.refresh_now()

    def get_selection(self) -> RowSelection | None:
        ranges = self.table.get_selected_ranges()
        return (
            RowSelection(self._displayed_query, self.table.row_count, ranges)
            if self._displayed_query and ranges and not self._row_window.is_partial
            else None
        )

    def copy_selected_urls(self) -> None:
        if selection := self.get_selection():
            if selection.selected_count > _COPY_MESSAGE_THRESHOLD_ROWS:
                self.workspace.show_message(f"Copying {selection.selected_count:,} URLs…", Severity.ACTIVE)
            self._copy_query_runner.submit_query(
                lambda index: get_page_urls(index, selection.get_page_ids(index)),
                partial(copy_urls, self.workspace),
            )

    def refresh(self) -> None:
        if self.crawl is None:
            return
        visible_rows = self.table.visible_rows
        if self._displayed_query is None:
            target_page_id = self._target_page_id
            request = RowWindowRequest(
                query=self.query,
                visible_rows=range(len(visible_rows)),
                anchor_page_id=target_page_id,
                current_page_id=target_page_id,
            )
        elif self._is_frozen():
            request = RowWindowRequest(
                query=self.query,
                visible_rows=visible_rows,
                frozen_row_count=self.table.row_count,
                frozen_page_ids=self._row_window.frozen_page_ids,
            )
        else:
            top_row = self._row_window.get_row(visible_rows.start)
            request = RowWindowRequest(
                query=self.query,
                visible_rows=visible_rows,
                anchor_page_id=top_row.page.id if top_row else None,
                current_page_id=self._get_current_page_id(),
            )
        request = replace(request, scroll_to_end=self.is_following)
        self._submit_request(request, first_rows_only=self._should_show_first_rows())

    def _submit_request(self, request: RowWindowRequest, *, first_rows_only: bool) -> None:
        read_rows = read_first_rows if first_rows_only else read_row_window
        self.query_runner.submit_query(partial(read_rows, request), partial(self._show_row_window, request))

    def _should_show_first_rows(self) -> bool:
        """Return whether to show the first rows of a new filter before its matches are counted."""
        is_at_top = self._displayed_query is None and self._target_page_id is None and not self.is_following
        page_count = self.crawl.page_count if self.crawl else 0
        return is_at_top and self.query.is_filtered and page_count >= _MIN_PAGES_FOR_FIRST_ROWS

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._load_visible_rows()

    def _is_frozen(self) -> bool:
        """Return whether new pages are deferred, because they could be inserted between selected rows."""
        can_shift = not is_append_only(self.query) and not self._row_window.is_partial
        return can_shift and self.table.get_selected_count() > 1

    def _get_current_page_id(self) -> int | None:
        return self.current_page.id if self.current_page and self.table.current_row is not None else None

    def _show_row_window(self, request: RowWindowRequest, row_window: RowWindow) -> None:
        if row_window.is_partial and not row_window.rows:
            self._submit_request(request, first_rows_only=False)
            return
        table = self.table
        is_new_query = self._displayed_query is None
        rows_can_shift = (
            not is_new_query and not is_append_only(self.query) and request.frozen_row_count is None
        )
        if rows_can_shift and (self._is_frozen() or request.current_page_id != self._get_current_page_id()):
            self.refresh()  # The selection changed while these rows were being read.
            return
        self._loading_timer.stop()
        self._row_window = row_window
        self._displayed_query = self.query
        was_empty = not table.row_count
        self._host = self.crawl.host if self.crawl else ""
        if is_new_query:
            table.reset_rows(row_window.row_count)
            table.scroll_to_row(row_window.top_index - len(request.visible_rows) // 3)
        else:
            table.set_row_count(row_window.row_count)
        if rows_can_shift:
            table.scroll_to_row(table.visible_rows.start + row_window.top_index - request.visible_rows.start)
        if self.is_following:
            table.scroll_to_row(row_window.row_count)
        if row_window.row_count and (is_new_query or was_empty):
            default_row = row_window.row_count - 1 if self.is_following else 0
            table.select_rows([default_row if row_window.current_index is None else row_window.current_index])
        elif (
            rows_can_shift
            and row_window.current_index is not None
            and row_window.current_index != table.current_row
        ):
            table.select_rows([row_window.current_index])
        self._update_current_page(keep_if_unloaded=not is_new_query)
        self._update_status()
        if row_window.unindexed_count:
            self.schedule_index_refresh()
        if row_window.is_partial:
            self.refresh_now()
        else:
            self._load_visible_rows(interrupt_query=True)

    def _load_visible_rows(self, *_: object, interrupt_query: bool = False) -> None:
        """Refresh if the viewport is within 20 rows of an edge of `_row_window`."""
        visible_rows = self.table.visible_rows
        row_window = self._row_window
        edge_rows = (max(visible_rows.start - 20, 0), min(visible_rows.stop + 20, self.table.row_count) - 1)
        has_unloaded_rows = (
            self._displayed_query and self.table.row_count and not all(map(row_window.get_row, edge_rows))
        )
        if has_unloaded_rows and row_window.rows and (interrupt_query or not self.query_runner.is_busy):
            self.refresh_now()

    def _update_status(self) -> None:
        if (crawl := self.crawl) is None:
            return
        row_window = self._row_window
        if row_window.row_count:
            self.content_stack.show_content()
        else:
            self.content_stack.show_message(
                *format_empty_state(crawl, self.query, row_window.unindexed_count)
            )
        status_line = format_status_line(crawl, self.query, row_window, self.table.get_selected_count())
        pending_count = row_window.pending_count
        self.status_label.setText(status_line)
        self.show_new_pages_button.setText(f"Show {pluralize(pending_count, 'new page')}")
        self.show_new_pages_button.setVisible(bool(pending_count))
        self._footer.setVisible(bool(row_window.row_count and (status_line or pending_count)))

    def _get_cells(self, row_index: int) -> RowCells:
        if (row := self._row_window.get_row(row_index)) is None:
            return None
        url_cell = build_url_cell(row.page.url, self._host, row.page.redirected_to)
        return [url_cell, *(COLUMN_SPECS[sort_key].build_cell(row) for sort_key in self._column_keys[1:])]

    def _update_current_page(self, *, keep_if_unloaded: bool) -> None:
        """Update `current_page`. With `keep_if_unloaded`, keep it if its row is outside `_row_window`."""
        current_row = self.table.current_row
        row = None if current_row is None else self._row_window.get_row(current_row)
        if row or current_row is None or not keep_if_unloaded:
            self._set_current_page(row.page if row else None)

    def _set_current_page(self, page: PageRow | None) -> None:
        if page != self.current_page:
            self.current_page = page
            self.page_changed.emit()

    def _on_selection_changed(self) -> None:
        self.set_following(False)
        self._update_current_page(keep_if_unloaded=False)
        self._update_status()
        if self._row_window.pending_count and not self._is_frozen():
            self.mark_stale()

    def _show_new_pages(self) -> None:
        self.table.select_rows([self.table.current_row or 0])
        self.table.setFocus()
        self.refresh_now()

    def _on_scroll_range_changed(self, _minimum: int, maximum: int) -> None:
        if self.is_following:
            self.table.verticalScrollBar().setValue(maximum)

    def _on_user_scrolled(self) -> None:
        scroll_bar = self.table.verticalScrollBar()
        if scroll_bar.sliderPosition() < scroll_bar.maximum():
            self.set_following(False)

    def _on_header_clicked(self, section: int, order: Qt.SortOrder) -> None:
        descending = section >= 0 and order is Qt.SortOrder.DescendingOrder
        self.sort_by(
            self._column_keys[section] if section >= 0 else SortKey.INSERTION_ORDER, descending=descending
        )

    def _show_loading_message(self) -> None:
        self.content_stack.show_message("", "Loading pages…")
        self._footer.hide()

    def _on_query_failed(self, error_message: str) -> None:
        self._loading_timer.stop()
        self.content_stack.show_message("Cannot list the pages", error_message)

    def _show_context_menu(self, position: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if selection := self.get_selection():
            add_selection_actions(
                menu,
                self.workspace,
                selection,
                on_copy=self.copy_selected_urls,
                on_export=lambda: self.export_requested.emit(selection),
            )
        if self.current_page and (url := resolve_http_url(self.current_page.url)):
            menu.addAction("Open in the browser", lambda: open_link(url))
        menu.addSeparator()
        add_sort_actions(menu, self.query, self._column_keys, self.sort_by)
        menu.popup(self.table.viewport().mapToGlobal(position))
