"""The rows of the sidebar: sites with their recent runs, then running and finished crawls."""

import time
from collections import defaultdict
from collections.abc import Container
from enum import Enum, auto
from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt

from crawlmon.gui import presenter
from crawlmon.gui.site import presenter as site_presenter
from crawlmon.gui.widgets import escape_tooltip, to_single_line
from crawlmon.gui.workspace import RECENT_RUN_COUNT, Workspace
from crawlmon.model import Crawl, Severity
from crawlmon.model.site import Site
from crawlmon.providers import PROVIDERS
from crawlmon.services.crawl_summary import CrawlSummary, estimate_remaining_seconds
from crawlmon.utils.formatting import format_time

type ModelIndex = QModelIndex | QPersistentModelIndex

_NO_PARENT = QModelIndex()


class RowKind(Enum):
    HEADING = auto()
    SITE = auto()
    RUN = auto()
    CRAWL = auto()


class Row(NamedTuple):
    kind: RowKind
    record_id: int = 0  # A site ID for SITE, and a crawl ID for RUN and CRAWL.
    heading: str = ""

    @property
    def is_crawl(self) -> bool:
        return self.kind in (RowKind.RUN, RowKind.CRAWL)


class SidebarModel(QAbstractListModel):
    """Only visible rows are summarized."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.expanded_site_ids: set[int] = set()
        self._workspace = workspace

    def build_crawl_row(self, crawl: Crawl) -> Row:
        return Row(RowKind.RUN if crawl.site_id in self._workspace.sites else RowKind.CRAWL, crawl.id)

    def build_rows(self, filter_terms: list[str], pinned_crawl_ids: Container[int]) -> list[Row]:
        """Return the rows that match all `filter_terms`. `pinned_crawl_ids` are runs to list even if old."""

        def is_match(text: str) -> bool:
            return all(map(text.casefold().__contains__, filter_terms))

        sites = self._workspace.sites
        crawls_by_site: dict[int | None, list[Crawl]] = defaultdict(list)
        for crawl in sorted(self._workspace.crawls.values(), key=lambda crawl: -crawl.started_at):
            if not filter_terms or is_match(_build_filter_text(crawl)):
                crawls_by_site[crawl.site_id if crawl.site_id in sites else None].append(crawl)
        site_rows = []
        for site in sites.values():
            run_crawls = crawls_by_site[site.id]
            if not filter_terms or run_crawls or is_match(_build_site_filter_text(site)):
                site_rows.append(Row(RowKind.SITE, site.id))
                if site.id in self.expanded_site_ids:
                    site_rows += [
                        Row(RowKind.RUN, crawl.id)
                        for index, crawl in enumerate(run_crawls)
                        if index < RECENT_RUN_COUNT or crawl.id in pinned_crawl_ids
                    ]
        quarantined_count = sum(site.quarantined_run_id is not None for site in sites.values())
        has_count = quarantined_count and len(sites) > 1
        sections = {f"Sites · {quarantined_count:,} quarantined" if has_count else "Sites": site_rows}
        for heading, has_ended in (("Running", False), ("Finished", True)):
            sections[heading] = [
                Row(RowKind.CRAWL, crawl.id) for crawl in crawls_by_site[None] if crawl.has_ended is has_ended
            ]
        return [
            row
            for heading, rows in sections.items()
            if rows
            for row in (Row(RowKind.HEADING, heading=heading), *rows)
        ]

    def replace_rows(self, rows: list[Row]) -> None:
        self.beginResetModel()
        self.rows = rows
        self.endResetModel()

    def get_record(self, index: ModelIndex) -> Site | Crawl | None:
        if not index.isValid() or (row := self.rows[index.row()]).kind is RowKind.HEADING:
            return None
        records = self._workspace.sites if row.kind is RowKind.SITE else self._workspace.crawls
        return records.get(row.record_id)

    def get_site_texts(self, site: Site) -> tuple[str, Severity | None, str]:
        return site_presenter.format_site_entry(self._workspace, site, time.time())

    def get_run_texts(self, crawl: Crawl) -> tuple[str, str, Severity | None]:
        """Return the start time of the run, its outcome, and the severity of that."""
        now = time.time()
        for run in self._workspace.get_recent_runs(crawl.site_id or 0):
            if run.crawl_id == crawl.id:
                return format_time(crawl.started_at, now), *site_presenter.format_run_entry(run)
        return (
            format_time(crawl.started_at, now),
            self._workspace.get_crawl_summary(crawl, now).headline,
            None,
        )

    def get_crawl_texts(self, crawl: Crawl) -> tuple[CrawlSummary, str, str]:
        now = time.time()
        summary = self._workspace.get_crawl_summary(crawl, now)
        pages_per_minute = (
            None if crawl.has_ended else self._workspace.store.timeline.get_pages_per_minute(crawl, now)
        )
        remaining_seconds = (
            estimate_remaining_seconds(crawl, pages_per_minute, now)
            if summary.severity is Severity.ACTIVE
            else None
        )
        return summary, *presenter.format_list_entry(crawl, summary, remaining_seconds, now)

    def rowCount(self, parent: ModelIndex = _NO_PARENT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        selectable_flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        return selectable_flags if self.get_record(index) else Qt.ItemFlag.NoItemFlags

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        record = self.get_record(index)
        if role == Qt.ItemDataRole.DisplayRole:
            return record.name if record else self.rows[index.row()].heading
        if record and role == Qt.ItemDataRole.AccessibleTextRole:
            return self._describe_record(record)
        if record and role == Qt.ItemDataRole.ToolTipRole:
            if isinstance(record, Site):
                text = site_presenter.get_site_status(self._workspace, record, time.time()).text
            else:
                text = self._workspace.get_crawl_summary(record, time.time()).text
            return escape_tooltip(f"{to_single_line(record.name)}\n{text}".strip())
        return None

    def _describe_record(self, record: Site | Crawl) -> str:
        if isinstance(record, Site):
            state_text, _, details = self.get_site_texts(record)
            expansion_text = "expanded" if record.id in self.expanded_site_ids else "collapsed"
            return ", ".join(filter(None, (f"Site {record.name}", state_text, details, expansion_text)))
        if self.build_crawl_row(record).kind is RowKind.RUN:
            return ", ".join((f"Run of {record.name}", *self.get_run_texts(record)[:2]))
        return ", ".join((record.name, *self.get_crawl_texts(record)[1:]))


def _build_site_filter_text(site: Site) -> str:
    states = {"quarantined": site.quarantined_run_id, "paused": site.is_paused, "running": site.active_run_id}
    state_text = " ".join(state for state, applies in states.items() if applies)
    return f"{site.name} {site.settings.request.urls[0]} {state_text}"


def _build_filter_text(crawl: Crawl) -> str:
    return f"{crawl.name} {crawl.host} {crawl.qualified_id} {PROVIDERS[crawl.provider].title} {crawl.status}"
