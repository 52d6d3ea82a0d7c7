"""Computes the changes that a run would make to a snapshot."""

from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from crawlmon.analysis.run_evidence import RunEvidence
from crawlmon.model import Crawl
from crawlmon.model.site import PageState, Site, SnapshotEntry
from crawlmon.pipeline.records import compute_fingerprint
from crawlmon.pipeline.selection import PageSelection, PageStream
from crawlmon.store import Store
from crawlmon.store.pages import PageRow


class PlannedPage(NamedTuple):
    entry: SnapshotEntry | None  # None if the page is new.
    page: PageRow
    fingerprint: bytes
    text_length: int


class SnapshotPlan(Struct):
    pages: list[PlannedPage] = []  # The added and the changed pages.
    removed_entries: list[SnapshotEntry] = []
    updated_entries: list[SnapshotEntry] = []  # These keep their content.

    @property
    def added_count(self) -> int:
        return sum(page.entry is None for page in self.pages)

    @property
    def truncated_count(self) -> int:
        """The number of pages that would lose over half of their text."""
        return sum(bool(page.entry and 2 * page.text_length < page.entry.text_length) for page in self.pages)


def plan_snapshot_update(store: Store, site: Site, crawl: Crawl, evidence: RunEvidence) -> SnapshotPlan:
    """Read the good pages of `evidence`, and compare each with its entry."""
    plan = SnapshotPlan()
    for entry, new_entry in evidence.other_entries:
        if new_entry.state is PageState.REMOVED:
            plan.removed_entries.append(new_entry)
        elif new_entry != entry:
            plan.updated_entries.append(new_entry)
    damaged_page_ids = set(store.pages.list_damaged_ids(site.snapshot_crawl_id))
    unread_entries = {page.id: entry for entry, page in evidence.good_pages}
    stream = PageStream(store, crawl, PageSelection(page_ids=tuple(unread_entries)), url_occurrences={})
    for row, page in stream.iter_matching_pages(require_html=False):
        old_entry = unread_entries.pop(row.id)
        fingerprint = compute_fingerprint(page)
        if old_entry is None or old_entry.fingerprint != fingerprint or old_entry.page_id in damaged_page_ids:
            plan.pages.append(PlannedPage(old_entry, row, fingerprint, len(page.document.content)))
        elif old_entry.state is not PageState.GOOD or old_entry.fetch_url != row.url:
            plan.updated_entries.append(
                replace(old_entry, state=PageState.GOOD, reason="", fetch_url=row.url)
            )
    plan.updated_entries += [
        replace(entry, state=PageState.STALE, reason="The run's copy of the page is damaged.")
        for entry in unread_entries.values()
        if entry
    ]
    return plan
