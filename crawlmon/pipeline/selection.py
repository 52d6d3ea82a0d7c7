"""Streams the selected pages of a crawl snapshot, and counts the excluded pages by reason."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from enum import StrEnum
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

from msgspec import Struct

from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import (
    Document,
    compute_content_hash,
    get_duplicate_key,
    is_error_status,
    is_thin,
)
from crawlmon.model import Crawl
from crawlmon.pipeline.path_filter import create_prefix_matcher
from crawlmon.pipeline.records import PageVersion, RemovedRecord, SelectedPage, build_page_record
from crawlmon.store import Store, bulk_reader
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.pages import PageRow, build_page_id
from crawlmon.store.temp_tables import DiskCounter
from crawlmon.utils.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from crawlmon.pipeline.cleaning import TextCleaner

_ROWS_PER_BATCH = 1000
_PROGRESS_INTERVAL_ROWS = 50


class PageSelection(Struct, frozen=True, kw_only=True):
    """Filters on the pages of a crawl. The defaults select every page."""

    page_ids: tuple[int, ...] | None = None  # None selects all page ids.
    path_prefix: str = ""  # Such as "/docs", "/blog/2026-*" or "https://example.com/docs".
    exclude_errors: bool = False
    exclude_thin: bool = False
    exclude_duplicates: bool = False
    exclude_suspect: bool = False
    clean_text: bool = False  # Remove boilerplate and link targets from the Markdown, after filtering.
    baseline_crawl_id: int | None = None  # If set, select only pages added or changed since that crawl.
    include_suspect: bool = False  # With `baseline_crawl_id`, also select suspect pages.
    since_revision: int | None = None  # If set, select only a snapshot's changes after that revision.

    @property
    def is_incremental(self) -> bool:
        return self.baseline_crawl_id is not None or self.since_revision is not None


class ExclusionReason(StrEnum):
    """Why a page is excluded. A page is counted under the first reason that applies."""

    NOT_SELECTED = "not_chosen"
    OUTSIDE_PATH_PREFIX = "other_path"
    SUSPECT = "suspect"
    ERROR_STATUS = "error"
    THIN = "thin"
    DUPLICATE = "duplicate"
    UNCHANGED = "unchanged"
    REMOVED = "removed"
    NO_HTML = "no_html"
    DAMAGED = "damaged"


# Why a filter makes the record of an existing page obsolete.
FILTER_EXPLANATIONS = {
    ExclusionReason.ERROR_STATUS: "The page has an error status, and --no-errors excludes it.",
    ExclusionReason.THIN: "The page exists, and --no-thin excludes it.",
    ExclusionReason.DUPLICATE: "The page exists, and --no-duplicates excludes it.",
    ExclusionReason.NO_HTML: "The page exists, and has no HTML in the new crawl.",
}


class SelectionStats(Struct):
    selected_count: int = 0
    no_markdown_count: int = 0  # Selected pages whose document has no Markdown.
    excluded_counts: dict[ExclusionReason, int] = {}

    def record_exclusion(self, reason: ExclusionReason, page_count: int = 1) -> None:
        if page_count:
            self.excluded_counts[reason] = self.excluded_counts.get(reason, 0) + page_count


class PageStream:
    """A single-use stream of the pages that match `selection`. `stats` is final once it is exhausted.

    `url_occurrences` is the result of `bulk_reader.find_repeated_urls`. `on_page` receives each yielded page.
    """

    def __init__(
        self,
        store: Store,
        crawl: Crawl,
        selection: PageSelection,
        *,
        url_occurrences: dict[int, tuple[str, int]],
        on_page: Callable[[SelectedPage], object] | None = None,
        on_progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.store = store
        self.crawl = crawl
        self.selection = selection
        self.stats = SelectionStats()
        self.removed_records: list[RemovedRecord] = []  # Only an incremental stream has any.
        self._excluded_suspect_ids = (
            set(store.verdicts.get_suspect_reasons(crawl.id)) if selection.exclude_suspect else set()
        )
        self.matches_path_prefix = create_prefix_matcher(selection.path_prefix)
        self._url_occurrences = url_occurrences
        self._on_page = on_page
        self._on_progress = on_progress
        self._is_row_skipped: Callable[[PageRow], bool] = lambda _: False

    def iter_pages(self, *, require_html: bool = False) -> Iterator[SelectedPage]:
        """Yield the selected pages in insertion order. `require_html` excludes pages without HTML."""
        for _, page in self.iter_matching_pages(require_html=require_html):
            yield self.prepare_page(page)

    def prepare_page(self, page: SelectedPage) -> SelectedPage:
        """Count a page of `iter_matching_pages` as selected, and apply `selection.clean_text`."""
        self.stats.selected_count += 1
        if self._on_page:
            self._on_page(page)
        if self.selection.clean_text:
            page = self.cleaner.clean_page(page)
        if page.document.markdown is None:
            self.stats.no_markdown_count += 1
        return page

    @cached_property
    def cleaner(self) -> TextCleaner:
        from crawlmon.pipeline.cleaning import load_cleaner  # Slow to import.

        return load_cleaner(self.store, self.crawl)

    def read_old_versions(self, record_id: str) -> list[PageVersion] | None:
        """With `selection.clean_text`, return the versions that the consumer may have, or None if unknown."""
        return None

    def get_row_exclusion_reason(self, row: PageRow) -> ExclusionReason | None:
        """Apply the filters that do not need the page's document."""
        if not self.matches_path_prefix(row.url):
            return ExclusionReason.OUTSIDE_PATH_PREFIX
        if self.selection.exclude_errors and is_error_status(row.status_code):
            return ExclusionReason.ERROR_STATUS
        return ExclusionReason.SUSPECT if row.id in self._excluded_suspect_ids else None

    def get_occurrence(self, row: PageRow) -> int:
        """Return the 1-based number of `row` among the crawl's pages with its URL."""
        return self._url_occurrences[row.id][1] if row.id in self._url_occurrences else 1

    def iter_matching_pages(self, *, require_html: bool) -> Iterator[tuple[PageRow, SelectedPage]]:
        """Yield the pages that pass every filter with their rows, and record the exclusion of the others."""
        with closing(DiskCounter()) as content_counter:
            for row, raw_json in bulk_reader.iter_optional_page_json(self.store, self._iter_candidate_rows()):
                if raw_json is None:
                    self._exclude_row(row, ExclusionReason.DAMAGED)
                    continue
                document = decode_document(raw_json, row.document_format)
                content_hash = compute_content_hash(document)
                if reason := self._get_content_exclusion_reason(document, content_hash, content_counter):
                    self._exclude_row(row, reason)
                elif require_html and document.html is None:
                    self._exclude_row(row, ExclusionReason.NO_HTML)
                else:
                    occurrence = self.get_occurrence(row)
                    record = build_page_record(
                        row, document, content_hash, occurrence, self.crawl.job_id, row.change_type
                    )
                    yield row, SelectedPage(record, document, raw_json, occurrence, row.id)

    def iter_changed_pages(
        self, is_row_unchanged: Callable[[PageRow], bool]
    ) -> Iterator[tuple[PageRow, SelectedPage]]:
        """Like `iter_matching_pages`, but excludes unchanged rows, if possible without reading them."""
        if not self.selection.exclude_duplicates:  # That filter depends on the content of every page.
            self._is_row_skipped = is_row_unchanged
        for row, page in self.iter_matching_pages(require_html=False):
            if is_row_unchanged(row):
                self._exclude_row(row, ExclusionReason.UNCHANGED)
            else:
                yield row, page

    def _exclude_row(self, row: PageRow, reason: ExclusionReason) -> None:
        self.stats.record_exclusion(reason)

    def _iter_candidate_rows(self) -> Iterator[PageRow]:
        """Yield the rows that pass `get_row_exclusion_reason`, and report progress."""
        page_ids = get_selected_page_ids(self.crawl, self.selection)
        total_count = len(page_ids)
        self.stats.record_exclusion(ExclusionReason.NOT_SELECTED, self.crawl.page_count - total_count)
        for row_index, row in enumerate(self._fetch_rows(page_ids)):
            if row_index % _PROGRESS_INTERVAL_ROWS == 0:
                self._on_progress(row_index, total_count)
            if reason := self.get_row_exclusion_reason(row):
                self._exclude_row(row, reason)
            elif self._is_row_skipped(row):
                self._exclude_row(row, ExclusionReason.UNCHANGED)
            else:
                yield row
        self._on_progress(total_count, total_count)

    def _fetch_rows(self, page_ids: Iterable[int]) -> Iterator[PageRow]:
        for id_batch in batched(page_ids, _ROWS_PER_BATCH, strict=False):
            rows = self.store.pages.list_by_ids(id_batch)
            if len(rows) < len(id_batch):
                raise CrawlDeletedError
            yield from rows

    def _get_content_exclusion_reason(
        self, document: Document, content_hash: bytes, content_counter: DiskCounter
    ) -> ExclusionReason | None:
        if self.selection.exclude_thin and is_thin(document):
            return ExclusionReason.THIN
        if (
            self.selection.exclude_duplicates
            and (duplicate_key := get_duplicate_key(document, content_hash))
            and content_counter.add(duplicate_key) > 1
        ):
            return ExclusionReason.DUPLICATE
        return None


def get_selected_page_ids(crawl: Crawl, selection: PageSelection) -> range | list[int]:
    """Return ids in insertion order. Pages are append-only, so `crawl.page_count` defines a snapshot."""
    crawl_page_ids = range(build_page_id(crawl.id, 0), build_page_id(crawl.id, crawl.page_count))
    if selection.page_ids is None:
        return crawl_page_ids
    return sorted({page_id for page_id in selection.page_ids if page_id in crawl_page_ids})
