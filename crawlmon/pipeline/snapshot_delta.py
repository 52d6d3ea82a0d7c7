"""The page stream of a snapshot's changes since a revision."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, override

from msgspec.structs import replace

from crawlmon.model import Crawl
from crawlmon.model.site import ChangeKind, Site, SnapshotEntry
from crawlmon.pipeline.records import PageVersion, RemovedRecord, SelectedPage, compute_stable_id
from crawlmon.pipeline.selection import FILTER_EXPLANATIONS, ExclusionReason, PageSelection, PageStream
from crawlmon.store import Store
from crawlmon.store.pages import PageRow
from crawlmon.utils.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from crawlmon.pipeline.snapshot_history import SnapshotHistory


class SnapshotDeltaStream(PageStream):
    """Yields the pages that were added or changed after `selection.since_revision`. Requires the site's lock.

    `removed_records` is final once the stream is exhausted.
    """

    def __init__(
        self,
        store: Store,
        site: Site,
        crawl: Crawl,
        selection: PageSelection,
        *,
        on_page: Callable[[SelectedPage], object] | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> None:
        self._site = site
        self._since_revision = selection.since_revision or 0
        # A revision from the future means that a backup was restored, so the consumer needs every page.
        is_unknown_revision = self._since_revision > site.revision
        entries = store.snapshots.list_entries_since(
            site.id, 0 if is_unknown_revision else self._since_revision
        )
        has_new_boilerplate = selection.clean_text and any(
            revision > self._since_revision for revision in store.boilerplate.get_versions(crawl.id)
        )
        # With `exclude_duplicates`, any change can make another page the first copy of its content.
        if has_new_boilerplate or (entries and selection.exclude_duplicates):
            entries = [
                *(entry for entry in entries if not entry.page_id),
                *store.snapshots.list_entries(site.id),
            ]
        self._all_entries = entries
        self._entries = {entry.page_id: entry for entry in entries if entry.page_id}
        page_ids = (
            self._entries.keys() if selection.page_ids is None else self._entries.keys() & selection.page_ids
        )
        super().__init__(
            store,
            crawl,
            replace(selection, page_ids=tuple(page_ids)),
            url_occurrences={},
            on_page=on_page,
            on_progress=on_progress,
        )
        self.not_seen_count = site.not_seen_count
        # Includes pages added after the revision, because a consumer can have applied part of a failed delta.
        self.removed_records = [
            RemovedRecord(entry.url, 1, entry.reason, page_exists=False)
            for entry in entries
            if entry.page_id is None and self.matches_path_prefix(entry.url)
        ]

    @override
    def iter_matching_pages(self, *, require_html: bool) -> Iterator[tuple[PageRow, SelectedPage]]:
        for row, page in super().iter_matching_pages(require_html=require_html):
            is_added = self._entries[row.id].added_revision > self._since_revision
            page.record.change = (ChangeKind.ADDED if is_added else ChangeKind.CHANGED).value
            yield row, page
        unselected_count = self.stats.excluded_counts.pop(ExclusionReason.NOT_SELECTED, 0)
        unchanged_count = self.crawl.page_count - len(self._entries)
        self.stats.record_exclusion(ExclusionReason.UNCHANGED, unchanged_count)
        self.stats.record_exclusion(ExclusionReason.NOT_SELECTED, unselected_count - unchanged_count)

    @override
    def read_old_versions(self, record_id: str) -> list[PageVersion] | None:
        """Include the versions after `since_revision`: a consumer can have applied part of a failed delta."""
        if self.selection.exclude_thin or self.selection.exclude_duplicates:
            return None  # These filters may have excluded an old version.
        return self._history.read_versions(self._entries_by_record_id[record_id])

    @cached_property
    def _entries_by_record_id(self) -> dict[str, SnapshotEntry]:
        return {compute_stable_id(entry.url): entry for entry in self._all_entries}

    @cached_property
    def _history(self) -> SnapshotHistory:
        from crawlmon.pipeline.snapshot_history import SnapshotHistory  # Slow to import.

        return SnapshotHistory(self.store, self._site, self._since_revision)

    @override
    def _exclude_row(self, row: PageRow, reason: ExclusionReason) -> None:
        super()._exclude_row(row, reason)
        if reason in FILTER_EXPLANATIONS:
            self.removed_records.append(
                RemovedRecord(row.url, 1, FILTER_EXPLANATIONS[reason], page_exists=True)
            )
