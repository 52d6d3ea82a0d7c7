"""The Pages tab: filters, the table and the preview."""

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.pages.preview import PagePreview
from crawlmon.gui.pages.table import PageTable
from crawlmon.gui.widgets import (
    LEFT_PANE_MARGINS,
    ElidedLabel,
    ValueComboBox,
    create_hbox,
    create_line_edit,
    create_splitter,
    create_vbox,
    set_accessible_name,
)
from crawlmon.gui.widgets.timers import create_timer
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, JobKind, PageOrigin
from crawlmon.store.index import PageFilter, PageIndex, PageQuery
from crawlmon.store.index.tokenizer import MAX_QUERY_CHARACTERS

_MONITOR_CHANGE_TYPES = ("changed", "new", "removed", "same")
_FILTER_DEBOUNCE_MS = 160
_MIN_PREVIEW_PIXELS = 330


def _build_filter_choices(crawl: Crawl) -> list[tuple[str, PageQuery]]:
    base_query = PageQuery(crawl.id)
    choices = [("All pages", base_query)]
    if crawl.kind is JobKind.MONITOR:
        return choices + [
            (change_type.capitalize(), replace(base_query, change_type=change_type))
            for change_type in _MONITOR_CHANGE_TYPES
        ]
    choices += [
        ("Suspect pages", replace(base_query, page_filter=PageFilter.SUSPECT)),
        ("Error pages", replace(base_query, page_filter=PageFilter.ERRORS)),
        ("Thin pages", replace(base_query, page_filter=PageFilter.THIN)),
        ("Duplicate content", replace(base_query, page_filter=PageFilter.DUPLICATES)),
    ]
    if len(crawl.page_counts_by_origin) > 1:
        for origin in PageOrigin:
            if origin in crawl.page_counts_by_origin:
                label = "By webhook" if origin is PageOrigin.WEBHOOK else origin.capitalize()
                choices.append((label, replace(base_query, origin=origin)))
    return choices


class PagesTab(AutoRefreshView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=500)
        self._highlight_query = ""  # The query of the search result that opened this tab.
        # The filter passed to `show_pages`, if it is not a standard one.
        self._extra_filter_choices: list[tuple[str, PageQuery]] = []
        self.page_table = PageTable(workspace, "Pages")
        self.preview = PagePreview(workspace)
        self.preview.setMinimumWidth(_MIN_PREVIEW_PIXELS)
        self.filter_input = set_accessible_name(create_line_edit("", "URL or text"), "Filter pages")
        self.filter_input.setClearButtonEnabled(True)
        self.filter_input.setMaxLength(MAX_QUERY_CHARACTERS)
        self._debounce_timer = create_timer(self, _FILTER_DEBOUNCE_MS, self._apply_filters, single_shot=True)
        self.filter_input.textEdited.connect(lambda: self._debounce_timer.start())
        self.filter_input.returnPressed.connect(self.page_table.table.setFocus)
        self.filter_selector = ValueComboBox("Page filter", 8, self._apply_filters)
        self.follow_checkbox = set_accessible_name(QCheckBox("Follow"), "Follow new pages")
        self.follow_checkbox.setToolTip("Keep the newest pages in view")
        self.follow_checkbox.toggled.connect(self.page_table.set_following)
        self.change_counts_label = ElidedLabel(role="muted")
        self.change_counts_label.hide()
        self.page_table.following_changed.connect(self.follow_checkbox.setChecked)
        self.page_table.page_changed.connect(self._show_preview)
        self.page_table.page_opened.connect(lambda: self.preview.focus_content())
        self.preview.page_requested.connect(self._show_linked_page)
        filter_layout = create_hbox((self.filter_input, 1), self.filter_selector, self.follow_checkbox)
        left_pane = create_vbox(
            filter_layout,
            self.change_counts_label,
            (self.page_table, 1),
            spacing=6,
            margins=LEFT_PANE_MARGINS,
        )
        self.setLayout(create_vbox(create_splitter((left_pane, 62), (self.preview, 38))))

    def show_crawl(self, crawl: Crawl) -> None:
        self._show_query(crawl, PageQuery(crawl.id), None)
        self.page_table.set_following(not crawl.has_ended)

    def show_pages(
        self, crawl: Crawl, query: PageQuery, title: str, page_id: int | None, highlight_query: str = ""
    ) -> None:
        """List the pages of `query` and select `page_id`. `title` labels `query` in `filter_selector`."""
        self.page_table.set_following(False)
        self._show_query(crawl, query, page_id, title)
        self._highlight_query = highlight_query
        if highlight_query:
            self.preview.select_text_tab()
        self._show_preview()

    def refresh(self) -> None:
        if (crawl := self.crawl) is None:
            return
        self._update_filter_choices(crawl)
        if crawl.kind is JobKind.MONITOR:

            def count_changes(index: PageIndex) -> tuple[int, list[int]]:
                unindexed_count = index.get_lag(crawl.id).pending_stats_count
                return unindexed_count, [
                    index.count_pages(PageQuery(crawl.id, change_type=change_type))
                    for change_type in _MONITOR_CHANGE_TYPES
                ]

            self.query_runner.submit_query(
                count_changes, lambda query_result: self._show_change_counts(*query_result)
            )

    def _show_linked_page(self, page_id: int) -> None:
        if crawl := self.crawl:
            self.show_pages(crawl, PageQuery(crawl.id), "", page_id)

    def _show_query(self, crawl: Crawl, query: PageQuery, page_id: int | None, title: str = "") -> None:
        self.crawl_id = crawl.id
        self._highlight_query = ""
        self._debounce_timer.stop()
        self.filter_input.clear()
        self.change_counts_label.setText("")
        self.change_counts_label.setVisible(crawl.kind is JobKind.MONITOR)
        is_standard_filter = any(
            query == standard_query for _, standard_query in _build_filter_choices(crawl)
        )
        self._extra_filter_choices = [] if is_standard_filter else [(title, query)]
        self._update_filter_choices(crawl)
        self.filter_selector.select_value(query)
        self.page_table.show_query(query, page_id)
        self.refresh_now()

    def _update_filter_choices(self, crawl: Crawl) -> None:
        self.filter_selector.set_choices([*_build_filter_choices(crawl), *self._extra_filter_choices])
        self.follow_checkbox.setVisible(not crawl.has_ended or bool(crawl.missing_count))

    def _show_change_counts(self, unindexed_count: int, page_counts: list[int]) -> None:
        self.change_counts_label.setText(
            " · ".join(
                f"{page_count:,} {change_type}"
                for page_count, change_type in zip(page_counts, _MONITOR_CHANGE_TYPES, strict=True)
            )
        )
        if unindexed_count:
            self.schedule_index_refresh()

    def _apply_filters(self) -> None:
        if isinstance(selected_query := self.filter_selector.get_value(), PageQuery):
            previous_query = self.page_table.query
            page = self.page_table.current_page
            self._highlight_query = ""
            query = replace(
                selected_query,
                text=self.filter_input.text().strip(),
                sort_key=previous_query.sort_key,
                descending=previous_query.descending,
            )
            # Clearing the filter keeps the selected page visible; any other change scrolls to the top.
            self.page_table.show_query(query, page.id if page and not query.is_filtered else None)
            self._show_preview()

    def _show_preview(self) -> None:
        self.preview.show_page(
            self.page_table.current_page, self._highlight_query or self.page_table.query.text
        )
