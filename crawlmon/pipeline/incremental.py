"""The page stream of an incremental export: the difference between the full exports of two crawls.

Both crawls pass through the same filters, and their records are compared by id. The verdicts of
`compare_crawls` override that difference: a suspect or not-seen page keeps its old record, and a removed page
is deleted even if the new crawl has its error page.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import override

from msgspec.structs import replace

from crawlmon.analysis import ChangeType, compare_crawls
from crawlmon.analysis.late_removals import iter_late_removals
from crawlmon.model import Crawl
from crawlmon.pipeline.records import (
    OPTIONAL_FIELDS,
    PageVersion,
    RemovedRecord,
    SelectedPage,
    compute_fingerprint,
    compute_stable_id,
)
from crawlmon.pipeline.selection import FILTER_EXPLANATIONS, ExclusionReason, PageSelection, PageStream
from crawlmon.store import Store
from crawlmon.store.bulk_reader import find_repeated_urls
from crawlmon.store.pages import PageRow
from crawlmon.store.temp_tables import DiskMap
from crawlmon.utils.progress import ProgressCallback, ignore_progress, split_progress

# Prefixes the fingerprint of a suspect baseline page. An earlier export may have withheld that page, so the
# consumer may hold any older version.
_SUSPECT_MARKER = b"suspect"


class IncrementalPageStream(PageStream):
    """Yields the records that are new or differ since `baseline`.

    `removed_records` is final once the stream is exhausted. `compared_fields` names the optional document
    fields in which a difference selects a page; None means all. With `is_text_only`, a page whose text,
    title and status are unchanged is excluded without being read, and clean texts are not compared.
    """

    def __init__(
        self,
        store: Store,
        baseline: Crawl,
        crawl: Crawl,
        selection: PageSelection,
        *,
        compared_fields: frozenset[str] | None = None,
        is_text_only: bool = False,
        on_page: Callable[[SelectedPage], object] | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> None:
        comparison_progress, baseline_progress, export_progress = split_progress(on_progress, 3)
        super().__init__(
            store,
            crawl,
            selection,
            url_occurrences=find_repeated_urls(store, crawl.id, crawl.page_count),
            on_page=on_page,
            on_progress=export_progress,
        )
        self._is_text_only = is_text_only
        self._compared_fields = [
            name for name in OPTIONAL_FIELDS if compared_fields is None or name in compared_fields
        ]
        comparison = compare_crawls(store, baseline, crawl, comparison_progress, measure=False)
        self._change_types = {
            change.url: change_type
            for change_type, changes in comparison.changes_by_type.items()
            for change in changes
        }
        self._removal_reasons = {change.url: change.reason for change in comparison.removed}
        self._late_removals = [
            RemovedRecord(change.url, 1, change.reason, page_exists=False)
            for change in iter_late_removals(store, baseline, crawl)
            if self.matches_path_prefix(change.url)
        ]
        self._new_urls_by_old_url = {
            change.old_url: change.url
            for change in (*comparison.changed, *comparison.suspect, *comparison.respelled)
            if change.old_url
        }
        self._baseline_suspect_ids = set(store.verdicts.get_suspect_reasons(baseline.id))
        self._suspect_ids = set(store.verdicts.get_suspect_reasons(crawl.id))
        self._exclusion_reasons: dict[str, ExclusionReason] = {}  # By record id.
        self._exported_urls: set[str] = set()
        self._baseline_row_ids: dict[str, int] = {}  # By record id. Empty without `clean_text`.
        self.not_seen_count = sum(self.matches_path_prefix(change.url) for change in comparison.not_seen)
        self._baseline_pages = PageStream(
            store,
            baseline,
            replace(selection, page_ids=None),
            url_occurrences=find_repeated_urls(store, baseline.id, baseline.page_count),
            on_progress=baseline_progress,
        )
        # The baseline's cleaner is loaded first, because the crawl's is learned from it.
        self._baseline_cleaner = self._baseline_pages.cleaner if selection.clean_text else None
        skipped_urls = (
            self._find_skippable_urls() if is_text_only and not selection.exclude_duplicates else ()
        )
        self._is_row_skipped = self._baseline_pages._is_row_skipped = lambda row: row.url in skipped_urls

    def _find_skippable_urls(self) -> set[str]:
        """Return the URLs with one good page in each crawl, whose text and boilerplate are unchanged."""
        urls_by_crawl = []
        for pages, suspect_ids in (
            (self._baseline_pages, self._baseline_suspect_ids),
            (self, self._suspect_ids),
        ):
            excluded_ids = suspect_ids.union(self.store.pages.list_damaged_ids(pages.crawl.id))
            urls, excluded_urls = set(), set()
            for row in self.store.pages.iter_pages(pages.crawl.id, pages.crawl.page_count):
                if row.id in excluded_ids or row.change_type or row.url in urls:
                    excluded_urls.add(row.url)
                urls.add(row.url)
            urls_by_crawl.append(urls - excluded_urls)
        urls = set.intersection(*urls_by_crawl) - self._change_types.keys()
        if self._baseline_cleaner is None or self._baseline_cleaner.is_equivalent(self.cleaner):
            return urls
        return set(filter(self._has_baseline_boilerplate, urls))

    def _has_baseline_boilerplate(self, url: str) -> bool:
        return self._baseline_pages.cleaner.get_boilerplate_lines(url) == self.cleaner.get_boilerplate_lines(
            url
        )

    @override
    def get_row_exclusion_reason(self, row: PageRow) -> ExclusionReason | None:
        # These pages are excluded before `exclude_duplicates` applies, so that none displaces a good page.
        reason = super().get_row_exclusion_reason(row)
        if reason is not ExclusionReason.OUTSIDE_PATH_PREFIX and self._is_url_withheld(row.url):
            return ExclusionReason.SUSPECT
        return reason or (ExclusionReason.REMOVED if row.url in self._removal_reasons else None)

    @override
    def iter_matching_pages(self, *, require_html: bool) -> Iterator[tuple[PageRow, SelectedPage]]:
        # Maps record ids to fingerprints. The second loop deletes the ids that the new export has.
        with closing(DiskMap()) as baseline_records:
            for row, page in self._baseline_pages.iter_matching_pages(require_html=require_html):
                marker = _SUSPECT_MARKER if row.id in self._baseline_suspect_ids else b""
                baseline_records[page.record.id] = marker + compute_fingerprint(page, self._compared_fields)
                if self.selection.clean_text and not marker and not row.change_type:
                    self._baseline_row_ids[page.record.id] = row.id
            for row, page in super().iter_matching_pages(require_html=require_html):
                old_fingerprint = baseline_records.pop(page.record.id)
                if self._is_output_unchanged(row, page, old_fingerprint):
                    self._exclude_row(row, ExclusionReason.UNCHANGED)
                elif self._is_row_withheld(row):
                    self._exclude_row(row, ExclusionReason.SUSPECT)
                else:
                    is_added = self._change_types.get(row.url) is ChangeType.ADDED
                    page.record.change = (ChangeType.ADDED if is_added else ChangeType.CHANGED).value
                    self._exported_urls.add(row.url)
                    yield row, page
            self.removed_records = [*self._iter_removed_records(baseline_records), *self._late_removals]

    @override
    def read_old_versions(self, record_id: str) -> list[PageVersion] | None:
        page = self._read_baseline_page(record_id)
        return [PageVersion(page.record.title, page.record.markdown)] if page else None

    def _read_baseline_page(self, record_id: str) -> SelectedPage | None:
        if (row_id := self._baseline_row_ids.get(record_id)) is None:
            return None
        baseline = self._baseline_pages
        stream = PageStream(self.store, baseline.crawl, PageSelection(page_ids=(row_id,)), url_occurrences={})
        for page in stream.iter_pages():
            page.record.id = record_id  # `stream` does not number the repeats of a URL.
            return baseline.cleaner.clean_page(page)
        return None

    @override
    def _exclude_row(self, row: PageRow, reason: ExclusionReason) -> None:
        super()._exclude_row(row, reason)
        if reason in FILTER_EXPLANATIONS or reason is ExclusionReason.DAMAGED or row.id in self._suspect_ids:
            record_id = compute_stable_id(row.url, self.get_occurrence(row))
            self._exclusion_reasons[record_id] = (
                ExclusionReason.SUSPECT if self._is_row_withheld(row) else reason
            )

    def _is_row_withheld(self, row: PageRow) -> bool:
        return row.id in self._suspect_ids and not self.selection.include_suspect

    def _is_url_withheld(self, url: str) -> bool:
        return self._change_types.get(url) is ChangeType.SUSPECT and not self.selection.include_suspect

    def _is_output_unchanged(self, row: PageRow, page: SelectedPage, old_fingerprint: bytes | None) -> bool:
        """Compare the clean versions if the page or the boilerplate of its host differs."""
        is_unchanged = self._is_unchanged(row, page, old_fingerprint)
        if row.change_type or page.record.id not in self._baseline_row_ids:
            return is_unchanged
        if is_unchanged and self._has_baseline_boilerplate(row.url):
            return True
        if self._is_text_only and not self._is_row_withheld(row):
            return False  # The caller compares the page with `read_old_versions`.
        if (old_page := self._read_baseline_page(page.record.id)) is None:
            return False
        fields = self._compared_fields
        return compute_fingerprint(old_page, fields) == compute_fingerprint(
            self.cleaner.clean_page(page), fields
        )

    def _is_unchanged(self, row: PageRow, page: SelectedPage, old_fingerprint: bytes | None) -> bool:
        change_type = self._change_types.get(row.url)
        if change_type in (ChangeType.ADDED, ChangeType.CHANGED):
            return False
        if row.change_type == "removed" or (row.change_type and not page.document.content):
            return True  # A monitor's verdict, which has no content to export.
        fingerprint = compute_fingerprint(page, self._compared_fields)
        return old_fingerprint == fingerprint or (
            row.id in self._suspect_ids and old_fingerprint == _SUSPECT_MARKER + fingerprint
        )

    def _iter_removed_records(self, unmatched_records: DiskMap) -> Iterator[RemovedRecord]:
        baseline = self._baseline_pages.crawl
        for row in self.store.pages.iter_pages(baseline.id, baseline.page_count):
            if self._is_row_skipped(row) or not self.matches_path_prefix(row.url):
                continue
            occurrence = self._baseline_pages.get_occurrence(row)
            if reason := self._removal_reasons.get(row.url):
                yield RemovedRecord(row.url, occurrence, reason, page_exists=False)
            elif reason := self._get_obsolescence_reason(row, occurrence, unmatched_records):
                yield RemovedRecord(row.url, occurrence, reason, page_exists=True)

    def _get_obsolescence_reason(self, row: PageRow, occurrence: int, unmatched_records: DiskMap) -> str:
        """Return why the record of the baseline page `row` is obsolete although the page exists, or ""."""
        new_url = self._new_urls_by_old_url.get(row.url, row.url)
        if self._change_types.get(new_url) is ChangeType.NOT_SEEN or self._is_url_withheld(new_url):
            return ""
        # `page_ids` has no equivalent in the baseline crawl, so the other pages' records are left alone.
        if self.selection.page_ids is not None and (new_url == row.url or new_url not in self._exported_urls):
            return ""
        is_unmatched = unmatched_records.pop(compute_stable_id(row.url, occurrence)) is not None
        if not is_unmatched and row.id not in self._baseline_suspect_ids:
            return ""
        exclusion_reason = self._exclusion_reasons.get(compute_stable_id(new_url, occurrence))
        if exclusion_reason in (ExclusionReason.SUSPECT, ExclusionReason.DAMAGED):
            return ""
        if new_url != row.url:
            return f"The page exists at {new_url}, which has another id."
        if exclusion_reason in FILTER_EXPLANATIONS:
            return FILTER_EXPLANATIONS[exclusion_reason]
        if ExclusionReason.DAMAGED in self.stats.excluded_counts:
            return ""  # The other copy can be a damaged page whose URL is unreadable.
        return "The page exists, and the new crawl has fewer copies of its URL." if is_unmatched else ""
