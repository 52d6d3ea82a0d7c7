"""The Links tab of the preview: the outgoing and the incoming links of a page."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal

from crawlmon.gui.audit_runner import get_audit_runner
from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.links import build_url_cell, open_link
from crawlmon.gui.pages.paged_table import PagedTable
from crawlmon.gui.pages.referrer_table import ReferrerTable
from crawlmon.gui.widgets import PlaceholderStack, create_splitter, create_vbox
from crawlmon.gui.widgets.table import Cell, Column
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Severity
from crawlmon.model.audit import AuditSummary, LinkStatus, OutgoingLink
from crawlmon.services.audit import get_cached_audit
from crawlmon.services.links import list_outgoing_links
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import PageRow, get_crawl_id
from crawlmon.utils.formatting import pluralize

_COLUMNS = (
    Column("Links to", stretch_factor=3, is_url=True),
    Column("Link text", stretch_factor=2, min_table_characters=52),
    Column("State", "not checked"),
)


def _read_links(page: PageRow, index: PageIndex) -> tuple[AuditSummary | None, list[OutgoingLink]]:
    """Return the audit of the crawl of `page`, and the page's links with the broken ones first."""
    summary = get_cached_audit(index, get_crawl_id(page.id))
    links = list_outgoing_links(index, page)
    return summary, sorted(links, key=lambda link: link.status is not LinkStatus.BROKEN)


class PageLinksView(AutoRefreshView):
    page_requested = Signal(object)  # A page id.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=1000)
        self._page: PageRow | None = None
        self._displayed_state: tuple[PageRow, float] | None = None  # The page, and the time of its audit.
        self._has_audit = False  # Without one, the states and the incoming links are unknown.
        self._links: Sequence[OutgoingLink] = ()
        self.outgoing_table = PagedTable(workspace, "Outgoing links", _COLUMNS, self._build_cells)
        self.outgoing_table.item_activated.connect(self._follow_link)
        self.incoming_table = ReferrerTable(workspace, "Incoming links")
        self.incoming_table.item_activated.connect(
            lambda referrer: self.page_requested.emit(referrer.page_id)
        )
        self._incoming_stack = PlaceholderStack(self.incoming_table)
        splitter = create_splitter((self.outgoing_table, 1), (self._incoming_stack, 1))
        splitter.setOrientation(Qt.Orientation.Vertical)
        self._content_stack = PlaceholderStack(splitter)
        self.setLayout(create_vbox(self._content_stack))
        self.query_runner.failed.connect(self._show_error)
        self._audit_runner = get_audit_runner(workspace)
        self._audit_runner.finished.connect(self._on_audit_finished)

    def show_page(self, page: PageRow) -> None:
        self._page = page
        self.crawl_id = get_crawl_id(page.id)
        self.refresh_now()

    def refresh(self) -> None:
        if (page := self._page) and self.crawl:
            self.query_runner.submit_query(
                partial(_read_links, page), lambda result: self._show_links(page, *result)
            )

    def get_text(self) -> str:
        return "\n".join(link.url for link in self._links)

    def _show_links(self, page: PageRow, summary: AuditSummary | None, links: list[OutgoingLink]) -> None:
        crawl_id = get_crawl_id(page.id)
        if summary is None or not summary.is_current:
            self._audit_runner.request_audit(crawl_id)
        self._has_audit = summary is not None
        self._content_stack.show_content()
        if summary:
            self._incoming_stack.show_content()
        else:
            self._incoming_stack.show_message("", "Reading the crawl's links…")
        previous_state = self._displayed_state
        self._displayed_state = (page, summary.audited_at if summary else 0)
        if self._displayed_state == previous_state:
            return
        self._links = links
        self.incoming_table.host = self.crawl.host if self.crawl else ""
        self.outgoing_table.set_column_title(0, f"Links to {pluralize(len(links), 'URL')}")
        if previous_state and previous_state[0] == page:
            self.outgoing_table.reload_rows()
            self.incoming_table.reload_rows()
        else:
            self.outgoing_table.show_rows(self._slice_links)
            self.incoming_table.show_rows(
                lambda index, start, limit: index.audits.find_referrers(
                    crawl_id, page.final_url, start, limit
                )
            )

    def _slice_links(self, _index: PageIndex, start: int, limit: int) -> tuple[Sequence[OutgoingLink], int]:
        links = self._links
        return links[start : start + limit], len(links)

    def _build_cells(self, link: OutgoingLink) -> list[Cell]:
        is_broken = link.status is LinkStatus.BROKEN
        state_cell = Cell(
            link.status.label,
            Severity.BAD if is_broken else None,
            is_muted=link.status is not LinkStatus.OK,
            is_chip=is_broken,
            tooltip=f"{link.status.label.capitalize()}. {link.detail}".strip(),
        )
        return [
            build_url_cell(link.url, self.incoming_table.host),
            Cell(link.text),
            state_cell if self._has_audit else Cell("…", is_muted=True),
        ]

    def _follow_link(self, link: OutgoingLink) -> None:
        if link.page_id is not None:
            self.page_requested.emit(link.page_id)
        elif self._has_audit:  # Until then, it is unknown whether the crawl has the page.
            open_link(link.url)

    def _on_audit_finished(self, crawl_id: int, error_message: str) -> None:
        if crawl_id == self.crawl_id and error_message:
            self._show_error(error_message)
        elif crawl_id == self.crawl_id:
            self.refresh_now()

    def _show_error(self, error_message: str) -> None:
        self._content_stack.show_message("Cannot list the links", error_message)
