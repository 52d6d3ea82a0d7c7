"""The findings of one issue, the pages that link to the selected finding, and the actions on them."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from crawlmon.gui.background_query import QueryRunner, run_in_index
from crawlmon.gui.crawl.audit import presenter
from crawlmon.gui.dialogs.retry import RetryDialog
from crawlmon.gui.links import copy_urls, open_link
from crawlmon.gui.pages.paged_table import PagedTable
from crawlmon.gui.pages.referrer_table import ReferrerTable
from crawlmon.gui.pages.verdict_banner import submit_override
from crawlmon.gui.widgets import (
    RIGHT_PANE_MARGINS,
    PlainTextLabel,
    ValueComboBox,
    create_action,
    create_action_button,
    create_button,
    create_hbox,
    create_splitter,
    create_vbox,
    to_single_line,
)
from crawlmon.gui.widgets.table import Cell, Column
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.model.audit import (
    AuditSummary,
    Finding,
    FindingGroup,
    FindingQuery,
    FindingState,
    Issue,
    IssueCount,
    Referrer,
)
from crawlmon.services.retry import can_retry
from crawlmon.store.index import PageIndex, PageQuery

_COLUMNS = (
    Column("URL", stretch_factor=3, is_url=True),
    Column("", "fixed"),
    Column("Details", stretch_factor=2),
)
_MAX_DETAIL_CHARACTERS = 240
_RETRYABLE_ISSUES = (Issue.FAILED_PAGE, Issue.SUSPECT_PAGE)


def _read_findings(
    crawl_id: int, query: FindingQuery, index: PageIndex, start: int, limit: int
) -> tuple[Sequence[Finding], int]:
    audits = index.audits
    return audits.list_findings(crawl_id, query, start, limit), audits.count_findings(crawl_id, query)


def _read_urls(crawl_id: int, queries: list[FindingQuery], index: PageIndex) -> list[str]:
    urls = (finding.url for query in queries for finding in index.audits.iter_findings(crawl_id, query))
    return list(dict.fromkeys(urls))


class FindingsPane(QWidget):
    # A PageQuery, its title, the id of the page to select or None, and the text to highlight in it.
    pages_requested = Signal(object, str, object, str)
    export_requested = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._crawl_id = 0
        self._query: FindingQuery | None = None
        self._finding: Finding | None = None  # The finding whose referrers are listed.
        self._retryable_counts: dict[Issue, int] = {}
        self._has_pages = False  # Whether any finding of the issue has a stored page.
        self._query_runner = QueryRunner(workspace, self)
        self._query_runner.failed.connect(workspace.show_error)

        self.advice_label = PlainTextLabel(wrap=True)
        self.advice_label.setMinimumWidth(100)
        self.query_selector = ValueComboBox("Finding filter", 8, self._show_selected_query)
        self.findings_table = PagedTable(workspace, "Findings", _COLUMNS, self._build_cells)
        self.findings_table.changed.connect(self._on_finding_changed)
        self.findings_table.item_activated.connect(self._on_finding_activated)
        self.detail_label = PlainTextLabel(role="muted", wrap=True, scale=0.95)
        self.detail_label.setMinimumWidth(100)
        self.referrer_table = ReferrerTable(workspace, "Referring pages")
        self.referrer_table.changed.connect(self.update_actions)
        self.referrer_table.item_activated.connect(self._show_referrer)

        self._show_page_action = create_action(self, "Show page", self._show_page)
        self._retry_action = create_action(self, "Retry…", lambda: self._retry_findings([self._get_query()]))
        self._retry_all_action = create_action(
            self, "", lambda: self._retry_findings([FindingQuery(issue) for issue in _RETRYABLE_ISSUES])
        )
        self._accept_action = create_action(self, "Mark as not suspect", self._accept_findings)
        self._show_pages_action = create_action(self, "Show in Pages", lambda: self._show_pages(None))
        self._export_action = create_action(self, "Export these pages…", self.export_requested.emit)
        self._open_action = create_action(
            self, "Open in the browser", lambda: open_link(self._finding.url if self._finding else "")
        )
        copy_action = create_action(
            self, "Copy URLs", lambda: workspace.start_task("copy URLs", self._copy_urls())
        )
        self.show_page_button = create_action_button(self._show_page_action)
        more_button = create_button("More", role="menu")
        more_button.setAccessibleName("More actions on these findings")
        more_button.setMenu(menu := QMenu(more_button))
        menu.addActions([self._accept_action, self._retry_all_action])
        menu.addSeparator()
        menu.addActions([copy_action, self._show_pages_action, self._export_action, self._open_action])

        splitter = create_splitter(
            (create_vbox((self.findings_table, 1), self.detail_label, spacing=2, margins=(0, 0, 0, 4)), 1),
            (self.referrer_table, 1),
        )
        splitter.setOrientation(Qt.Orientation.Vertical)
        button_row = create_hbox(
            (self.query_selector, 1),
            create_action_button(self._retry_action, hide_when_disabled=True),
            self.show_page_button,
            more_button,
        )
        self.setLayout(
            create_vbox(self.advice_label, button_row, (splitter, 1), spacing=6, margins=RIGHT_PANE_MARGINS)
        )

    def clear_findings(self) -> None:
        self._query_runner.cancel_query()
        self._query = None
        self.query_selector.set_choices([])
        self.findings_table.show_rows(None)

    def show_issue(self, summary: AuditSummary, count: IssueCount) -> None:
        """List the findings of `count.issue`. If they are listed already, the filter and selection stay."""
        crawl_id = self._crawl_id = summary.crawl_id
        self._retryable_counts = {
            other.issue: other.finding_count
            for other in summary.issue_counts
            if other.issue in _RETRYABLE_ISSUES and other.finding_count
        }
        if self._query is None or self._query.issue is not count.issue:
            self.clear_findings()
        info = count.issue.info
        self.advice_label.setText(info.advice if count.finding_count else "Fixed since the previous crawl.")
        self.referrer_table.setVisible(info.has_referrers)

        def read_groups(index: PageIndex) -> tuple[list[FindingGroup], bool]:
            page_ids = index.audits.get_page_ids(crawl_id, FindingQuery(count.issue))
            return index.audits.list_groups(crawl_id, count.issue), bool(page_ids)

        self._query_runner.submit_query(read_groups, lambda result: self._show_groups(count, *result))

    def get_page_query(self) -> PageQuery | None:
        """Return a query for the stored pages of the listed findings, or None if they have none."""
        if self._query and self._has_pages and self._query.state is not FindingState.FIXED:
            return PageQuery(self._crawl_id, findings=self._query)
        return None

    def update_actions(self) -> None:
        crawl = self._crawl
        query = self._query
        open_issue = query.issue if query and query.state is not FindingState.FIXED else None
        is_retry_possible = bool(
            crawl and crawl.source in self._workspace.available_sources and can_retry(crawl)
        )
        self._retry_action.setEnabled(is_retry_possible and open_issue in _RETRYABLE_ISSUES)
        self._retry_all_action.setText(
            f"Retry all {sum(self._retryable_counts.values()):,} failed and suspect pages…"
        )
        self._retry_all_action.setVisible(is_retry_possible and len(self._retryable_counts) > 1)
        self._accept_action.setVisible(open_issue is Issue.SUSPECT_PAGE)
        for action in (self._show_pages_action, self._export_action):
            action.setEnabled(self.get_page_query() is not None)
        self._open_action.setEnabled(self._finding is not None)
        self.show_page_button.setText("Show link" if self._shows_link else "Show page")
        self._show_page_action.setEnabled(
            self._shows_link or bool(self._finding and self._finding.page_id is not None)
        )

    @property
    def _shows_link(self) -> bool:
        """Whether the main action shows a referrer. A suspect page is judged by its own content."""
        finding = self._finding
        return bool(finding and finding.referrer_count and finding.issue is not Issue.SUSPECT_PAGE)

    @property
    def _crawl(self) -> Crawl | None:
        return self._workspace.get_crawl(self._crawl_id) if self._query else None

    def _get_query(self) -> FindingQuery:
        assert self._query, "Actions on findings must be disabled while none is listed."
        return self._query

    def _show_groups(self, count: IssueCount, groups: list[FindingGroup], has_pages: bool) -> None:
        self._has_pages = has_pages
        self.query_selector.set_choices(presenter.build_query_choices(count, groups))
        self._show_selected_query()

    def _show_selected_query(self) -> None:
        query = self.query_selector.get_value()
        if not isinstance(query, FindingQuery):
            return
        if query == self._query:
            crawl_id = self._crawl_id
            self.findings_table.reload_reordered_rows(
                lambda index, url: index.audits.get_row_index(crawl_id, query, url)
            )
            self.referrer_table.reload_rows()
        else:
            self._query = query
            self.referrer_table.host = self._crawl.host if self._crawl else ""
            self.findings_table.show_rows(partial(_read_findings, self._crawl_id, query))

    def _build_cells(self, finding: Finding) -> list[Cell]:
        return presenter.build_finding_cells(finding, self.referrer_table.host)

    def _on_finding_changed(self) -> None:
        finding = self.findings_table.current_item
        if finding != self._finding:
            self._finding = finding
            detail = finding.detail if finding and finding.detail != finding.group else ""
            self.detail_label.setText(to_single_line(detail)[:_MAX_DETAIL_CHARACTERS])
            self.detail_label.setVisible(bool(detail))
            crawl_id = self._crawl_id

            def read_referrers(index: PageIndex, start: int, limit: int) -> tuple[Sequence[Referrer], int]:
                assert finding
                return index.audits.list_referrers(crawl_id, finding, start, limit), finding.referrer_count

            self.referrer_table.show_rows(
                read_referrers if finding and finding.issue.info.has_referrers else None
            )
        self.update_actions()

    def _on_finding_activated(self, finding: Finding) -> None:
        if self._shows_link and self.referrer_table.row_count > 1:
            self.referrer_table.setFocus()
        else:
            self._show_page()

    def _show_page(self) -> None:
        if self._shows_link and (referrer := self.referrer_table.current_item):
            self._show_referrer(referrer)
        elif self._finding and self._finding.page_id is not None:
            self._show_pages(self._finding.page_id)

    def _show_referrer(self, referrer: Referrer) -> None:
        """Show the page with its link text highlighted."""
        phrase = referrer.text.replace('"', " ").strip()
        self.pages_requested.emit(PageQuery(self._crawl_id), "", referrer.page_id, phrase and f'"{phrase}"')

    def _show_pages(self, page_id: int | None) -> None:
        if (page_query := self.get_page_query()) and (issue := self._get_query().issue):
            self.pages_requested.emit(page_query, self._get_query().group or issue.info.title, page_id, "")

    def _accept_findings(self) -> None:
        crawl_id, query = self._crawl_id, self._get_query()
        submit_override(
            self._workspace, crawl_id, lambda index: index.audits.get_page_ids(crawl_id, query), False
        )

    async def _copy_urls(self) -> None:
        if self._query:
            read_urls = partial(_read_urls, self._crawl_id, [self._query])
            copy_urls(self._workspace, await run_in_index(self._workspace, read_urls))

    def _retry_findings(self, queries: list[FindingQuery]) -> None:
        async def open_retry_dialog(crawl: Crawl) -> None:
            urls = await run_in_index(self._workspace, partial(_read_urls, crawl.id, queries))
            RetryDialog(self._workspace, self, crawl, urls).open()

        if crawl := self._crawl:
            self._workspace.start_task("retry", open_retry_dialog(crawl))
