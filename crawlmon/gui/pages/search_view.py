"""Full-text search over one crawl or all: ranked hits with snippets, beside a preview."""

import asyncio
import time
from functools import partial
from typing import Any

from PySide6.QtCore import QPointF, QRect, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QTextLayout, QTextOption

from crawlmon.gui import theme
from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.crawl_selector import build_crawl_choices
from crawlmon.gui.pages.preview import PagePreview
from crawlmon.gui.viewer.text_viewer import to_utf16_offset
from crawlmon.gui.widgets import (
    LEFT_PANE_MARGINS,
    SIDE_MARGINS,
    STRETCH,
    Banner,
    ElidedLabel,
    PlaceholderStack,
    ValueComboBox,
    create_button,
    create_hbox,
    create_splitter,
    create_vbox,
    to_single_line,
)
from crawlmon.gui.widgets.table import ALIGN_LEFT, Cell, Column, RowCells, VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.services import links
from crawlmon.store.index import PageIndex, SearchHit, SearchResults, SearchScope, find_hits
from crawlmon.utils.formatting import format_time, pluralize
from crawlmon.workers.runner import run_in_subprocess
from crawlmon.workers.tasks import LinkUpdateTask

HITS_PER_BATCH = 50
_MAX_HITS = 500
_SCOPE_CHOICES = (
    ("All crawls, newest versions", SearchScope.NEWEST_VERSIONS),
    ("All crawls, all versions", SearchScope.ALL_VERSIONS),
)


def _run_search(
    text: str, scope: SearchScope | int, limit: int, index: PageIndex
) -> tuple[int, list[int], SearchResults]:
    """Also return the number of unindexed pages, and the crawls whose links are out of date."""
    lag = index.get_lag(scope if isinstance(scope, int) else None)
    stale_crawl_ids = links.list_stale_crawl_ids(index, text, scope)
    return lag.pending_text_count, stale_crawl_ids, links.search_pages(index, text, scope, limit)


class _HitTable(VirtualTable):
    """Each row shows the title, the URL and a two-line snippet of a search hit."""

    def __init__(self, view: SearchView) -> None:
        super().__init__("Search results", [Column("Page")], view.get_cells)
        self._view = view
        self.horizontalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().lineSpacing() * 4 + 26)

    def paint_cell(self, painter: QPainter, cell_rect: QRect, row: int, column: Column, cell: Cell) -> None:
        hit = self._view.hits[row]
        color_scheme = theme.get_color_scheme()
        line_height = self.fontMetrics().lineSpacing() + 2
        lines = ((hit.page.title.strip() or hit.page.url, True), (self._view.format_hit_location(hit), False))
        for line_index, (text, is_title) in enumerate(lines):
            painter.setFont(font := theme.get_font(1.0 if is_title else 0.92, bold=is_title))
            painter.setPen(QColor(color_scheme.text if is_title else color_scheme.muted))
            elide_mode = Qt.TextElideMode.ElideRight if is_title else Qt.TextElideMode.ElideMiddle
            elided_text = QFontMetrics(font).elidedText(to_single_line(text), elide_mode, cell_rect.width())
            painter.drawText(
                QRect(
                    cell_rect.x(),
                    cell_rect.y() + 8 + line_index * line_height,
                    cell_rect.width(),
                    line_height,
                ),
                ALIGN_LEFT,
                elided_text,
            )
        snippet = to_single_line(hit.snippet)
        layout = QTextLayout(snippet, theme.get_font())
        option = QTextOption(ALIGN_LEFT)
        option.setWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        layout.setTextOption(option)
        highlights = []
        for start, end in find_hits(self._view.query_text, snippet):
            highlight: Any = QTextLayout.FormatRange()
            highlights.append(highlight)
            highlight.start = to_utf16_offset(snippet, start)
            highlight.length = to_utf16_offset(snippet, end) - highlight.start
            highlight.format.setBackground(QColor(color_scheme.warning_background))
            highlight.format.setFontWeight(QFont.Weight.DemiBold)
        layout.setFormats(highlights)
        layout.beginLayout()
        for line_index in range(2):
            if (line := layout.createLine()).isValid():
                line.setLineWidth(cell_rect.width())
                line.setPosition(QPointF(0, line_index * line_height))
        layout.endLayout()
        painter.setPen(QColor(color_scheme.text))
        layout.draw(painter, QPointF(cell_rect.x(), cell_rect.y() + 10 + 2 * line_height))


class SearchView(AutoRefreshView):
    # The page id (`object`, because Qt's int has 32 bits) and the query.
    page_selected = Signal(object, str)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=1500)
        self.query_text = ""
        self.hits: list[SearchHit] = []
        self._hit_limit = HITS_PER_BATCH
        # Set once the user interacts with the list; refreshes then do not reorder `hits`.
        self._is_frozen = False
        self._link_task: asyncio.Task[None] | None = None
        # A running crawl is always stale, so each search updates the links of a crawl at most once.
        self._updated_crawl_ids: set[int] = set()
        self.summary_label = ElidedLabel(bold=True)
        self.scope_selector = ValueComboBox("Crawl to search", 20, self._reset_search)
        self.search_again_button = create_button("Search again", self._reset_search, "link")
        self.notice_banner = Banner(self.search_again_button)
        self.preview = PagePreview(workspace)
        self.preview.page_requested.connect(lambda page_id: self.page_selected.emit(page_id, ""))
        self.table = _HitTable(self)
        self.table.user_selection_changed.connect(self._on_selection_changed)
        self.table.row_activated.connect(self._open_in_crawl)
        self.table.copy_requested.connect(self.preview.copy_url)
        self.show_more_button = create_button("Show more", self._load_more_hits, "link")
        self.open_button = create_button("Show in its crawl", self._open_in_crawl, "link")
        self.content_stack = PlaceholderStack(self.table)
        self.query_runner.failed.connect(self._on_query_failed)
        footer_layout = create_hbox(self.show_more_button, STRETCH, self.open_button, margins=(0, 0, 0, 4))
        left_pane = create_vbox(
            create_hbox((self.summary_label, 1), self.scope_selector),
            self.notice_banner,
            (self.content_stack, 1),
            footer_layout,
            margins=LEFT_PANE_MARGINS,
        )
        self.setLayout(
            create_vbox(create_splitter((left_pane, 56), (self.preview, 44)), margins=SIDE_MARGINS)
        )
        self.setFocusProxy(self.table)
        self._reset_search()

    def search_pages(self, text: str) -> None:
        self.query_text = text.strip()
        recent_crawls = sorted(self.workspace.crawls.values(), key=lambda crawl: -crawl.started_at)
        snapshot_choices = [
            (f"{site.name} snapshot", site.snapshot_crawl_id)
            for site in self.workspace.sites.values()
            if site.page_count
        ]
        self.scope_selector.set_choices(
            [*_SCOPE_CHOICES, *snapshot_choices, *build_crawl_choices(recent_crawls)]
        )
        self._reset_search()

    def refresh(self) -> None:
        run_query = partial(_run_search, self.query_text, self._get_scope(), self._hit_limit)
        self.query_runner.submit_query(run_query, lambda query_result: self._show_results(*query_result))

    def get_cells(self, row_index: int) -> RowCells:
        hit = self.hits[row_index]
        return [
            Cell(
                f"{to_single_line(hit.page.title)}, {to_single_line(hit.page.url)}: {hit.snippet}",
                tooltip=hit.page.url,
            )
        ]

    def format_hit_location(self, hit: SearchHit) -> str:
        location = hit.page.url.removeprefix("https://")[:900]
        if crawl := self.workspace.crawls.get(hit.crawl_id):
            location += f" · crawled {format_time(crawl.started_at, time.time())}"
        return location

    def _get_scope(self) -> SearchScope | int:
        scope = self.scope_selector.get_value()
        return scope if isinstance(scope, SearchScope | int) else SearchScope.NEWEST_VERSIONS

    def _reset_search(self) -> None:
        self._hit_limit = HITS_PER_BATCH
        self._is_frozen = False
        self._updated_crawl_ids.clear()
        if self.query_text:
            self.summary_label.setText("Searching…")
            self.refresh_now()
        else:
            self.query_runner.cancel_query()
            self._show_empty_state(
                "Search every page",
                'Enter search terms. A "quoted phrase" matches exactly, and a URL finds the links to it.',
            )

    async def _update_links(self, crawl_ids: list[int]) -> None:
        try:
            await run_in_subprocess(self.workspace.data_directory, LinkUpdateTask(crawl_ids))
        finally:
            self._link_task = None
        self.refresh_now()

    def _show_results(self, unindexed_count: int, stale_crawl_ids: list[int], results: SearchResults) -> None:
        if self._link_task is None and not self._updated_crawl_ids.issuperset(stale_crawl_ids):
            self._updated_crawl_ids.update(stale_crawl_ids)
            self._link_task = self.workspace.start_task(
                "read links", self._update_links(stale_crawl_ids), self._on_query_failed
            )
        is_reading_links = bool(stale_crawl_ids) and self._link_task is not None
        has_additional_hits = self._hit_limit > HITS_PER_BATCH and len(results.hits) > len(self.hits)
        if not results.hits and links.parse_url_query(self.query_text):
            title = "No links so far" if is_reading_links else "No page links to this URL"
            self._show_empty_state(title, "")
        elif not results.hits:
            self._show_empty_state(
                "No page matches so far" if unindexed_count else "No page matches",
                "A page must contain every term. Partial words do not match."
                + (
                    ' To include older text, select "All crawls, all versions".'
                    if self._get_scope() is SearchScope.NEWEST_VERSIONS
                    else ""
                ),
            )
        elif has_additional_hits or not self._is_frozen:
            self.hits = results.hits
            if has_additional_hits:
                self.table.set_row_count(len(self.hits))
            else:
                self.table.reset_rows(len(self.hits))
                self.table.select_rows([0])
            self.content_stack.show_content()
            self.open_button.show()
            self.show_more_button.setVisible(
                results.match_count > self._hit_limit and self._hit_limit < _MAX_HITS
            )
            summary = pluralize(results.match_count, "page matches", "pages match")
            if results.has_more:
                summary = f"More than {summary}"
            if results.match_count > self._hit_limit:
                summary += f", best {len(self.hits)} shown"
            self.summary_label.setText(summary)
            self._show_preview()
        is_outdated = self._is_frozen and results.hits != self.hits
        notice = ""
        if unindexed_count:
            count_text = pluralize(unindexed_count, "page is", "pages are")
            notice = f"Indexing in progress: {count_text} not searchable yet."
        elif is_reading_links:
            notice = "Reading the links of the crawls…"
        elif is_outdated:
            notice = "There are newer results."
        self.notice_banner.show_message(notice, Severity.ACTIVE)
        self.search_again_button.setVisible(is_outdated)
        if unindexed_count:
            self.schedule_index_refresh()

    def _show_empty_state(self, title: str, text: str) -> None:
        self.hits = []
        self.table.reset_rows(0)
        self.summary_label.setText("")
        self.content_stack.show_message(title, text)
        self.preview.show_page(None, placeholder_text="")
        for widget in (self.show_more_button, self.open_button, self.notice_banner):
            widget.hide()

    def _on_query_failed(self, error_message: str) -> None:
        self._show_empty_state("Search failed", error_message)

    def _load_more_hits(self) -> None:
        self._hit_limit = min(self._hit_limit * 2, _MAX_HITS)
        self._is_frozen = True
        self.refresh_now()

    def _on_selection_changed(self) -> None:
        self._is_frozen = True
        self._show_preview()

    def _show_preview(self) -> None:
        self.preview.show_page(
            None if self.table.current_row is None else self.hits[self.table.current_row].page,
            self.query_text,
        )

    def _open_in_crawl(self) -> None:
        if self.preview.page:
            self.page_selected.emit(self.preview.page.id, self.query_text)
