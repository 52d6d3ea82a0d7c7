"""Brings a crawl's stored verdicts and its `Assessment` up to date."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

import msgspec

from crawlmon.analysis.page_signals import TEMPLATE_SAMPLE_SIZE, SiteTemplate, build_site_template
from crawlmon.analysis.signal_cache import SignalCache
from crawlmon.analysis.suspect_pages import PreviousVersion, SuspectPageClassifier
from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document, is_error_status
from crawlmon.model import Crawl, Health, JobKind, JobStatus, PageVerdict, SuspectReason
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_optional_page_json
from crawlmon.store.crawls import CrawlCache
from crawlmon.store.errors import CrawlDeletedError, DamagedDataError
from crawlmon.store.pages import PageRow, build_page_id, get_crawl_id
from crawlmon.utils.lenient_json import JSON_ERRORS
from crawlmon.utils.progress import ProgressCallback, ignore_progress

_PAGES_PER_READ = 500
_PAGES_PER_TRANSACTION = 2000
_MIN_CACHED_PAGES = TEMPLATE_SAMPLE_SIZE  # Learning the template parses all pages of a smaller crawl anyway.
# The number of earlier crawls that are searched for a page's last good version, and for a baseline.
_MAX_EARLIER_CRAWLS = 3
# A monitor check has diffs, and a file set can have binary files.
_KINDS_WITH_PAGE_TEXT = (JobKind.CRAWL, JobKind.BATCH)
# Formats that a provider returns in place of Markdown or HTML.
_OTHER_FORMAT_KEYS = ("json", "extract", "summary", "screenshot", "links", "images", "branding", "attributes")

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def assess_crawl(
    store: Store,
    crawl_id: int,
    on_progress: ProgressCallback = ignore_progress,
    crawl_cache: CrawlCache | None = None,
) -> Crawl:
    """Classify the crawl's pages unless its verdicts are current, and return the updated crawl.

    Safe to call while another process does the same. Raises CrawlDeletedError. To assess many crawls, share
    one `crawl_cache` between the calls.
    """
    crawl = store.crawls.require_by_id(crawl_id)
    if crawl.is_assessed:
        return crawl
    _run_assessor(store, crawl, on_progress, crawl_cache).save_verdicts(crawl)
    return store.crawls.require_by_id(crawl_id)


def compute_suspect_reasons(
    store: Store, crawl: Crawl, on_progress: ProgressCallback
) -> dict[int, SuspectReason]:
    """Return what `get_suspect_reasons` would after `assess_crawl`, without writing to the store."""
    detected_reasons = _run_assessor(store, crawl, on_progress).reasons
    overrides = {
        page_id: verdict.override for page_id, verdict in store.verdicts.get_by_crawl(crawl.id).items()
    }
    return {
        page_id: reason
        for page_id in sorted({*detected_reasons, *overrides})
        if (reason := PageVerdict(detected_reasons.get(page_id), overrides.get(page_id)).reason)
    }


def _run_assessor(
    store: Store, crawl: Crawl, on_progress: ProgressCallback, crawl_cache: CrawlCache | None = None
) -> CrawlAssessor:
    assessor = CrawlAssessor(store, crawl_cache or store.crawls.create_cache())
    while assessor.page_count < crawl.page_count:
        assessor.read_batch(crawl)
        on_progress(assessor.page_count, crawl.page_count)
    assessor.classify_pages(crawl)
    return assessor


class CrawlAssessor:
    """Assesses one crawl incrementally. Only `save_verdicts` writes to the store."""

    def __init__(self, store: Store, crawl_cache: CrawlCache) -> None:
        self._store = store
        self._crawl_cache = crawl_cache
        self._classifier = SuspectPageClassifier(SignalCache(SiteTemplate()))
        self.reasons: dict[int, SuspectReason] = {}
        self._baseline_page_count = 0
        self._content_revision: int | None = None  # `Crawl.content_revision` of the pages that were read.

    @property
    def page_count(self) -> int:
        """The number of pages that have been read."""
        return self._classifier.page_count

    def read_batch(self, crawl: Crawl) -> None:
        if self._content_revision != crawl.content_revision:  # A page was replaced, so start again.
            self._content_revision = crawl.content_revision
            self._classifier = SuspectPageClassifier(SignalCache(SiteTemplate()))
        if self.page_count < TEMPLATE_SAMPLE_SIZE:
            # The sample has grown, and every page's signals depend on the template.
            sample = self._read_pages(crawl, 0, TEMPLATE_SAMPLE_SIZE)
            template = build_site_template(
                document for page, document, _ in sample if document and not is_error_status(page.status_code)
            )
            self._classifier = SuspectPageClassifier(SignalCache(template, self._iter_cached_signals(crawl)))
        for page, document, has_blank_markdown in self._read_pages(crawl, self.page_count, _PAGES_PER_READ):
            self._classifier.add_page(page, document, has_blank_markdown=has_blank_markdown)

    def classify_pages(self, crawl: Crawl) -> None:
        self._crawl_cache.refresh()
        iter_earlier_crawls = partial(self._crawl_cache.iter_earlier_crawls, crawl, _KINDS_WITH_PAGE_TEXT)
        earlier_crawls = list(islice(iter_earlier_crawls(), _MAX_EARLIER_CRAWLS))
        # A site's snapshot has the last good version even after many bad runs, or if its runs are deleted.
        if crawl.site_id and (site := self._store.sites.get_by_id(crawl.site_id)):
            earlier_crawls.append(self._store.crawls.require_by_id(site.snapshot_crawl_id))
        self.reasons = self._classifier.classify_pages(partial(self._find_previous_versions, earlier_crawls))
        self._remove_accepted_pages(crawl)
        self._baseline_page_count = _get_baseline_page_count(iter_earlier_crawls(same_scope_only=True))

    def save_verdicts(self, crawl: Crawl) -> None:
        """Store the result of `classify_pages`, in transactions that hold the write lock briefly."""
        all_page_ids = range(build_page_id(crawl.id, 0), build_page_id(crawl.id, self.page_count))
        has_changes = False
        for start in range(0, self.page_count, _PAGES_PER_TRANSACTION):
            page_ids = all_page_ids[start : start + _PAGES_PER_TRANSACTION]
            is_last_batch = page_ids.stop == all_page_ids.stop
            if not is_last_batch and not self._diff_reasons(crawl.id, page_ids):
                continue
            with self._store.write() as transaction:
                current_crawl = self._store.crawls.get_by_id(crawl.id)
                if current_crawl is None or current_crawl.assessment.page_count > self.page_count:
                    return  # The crawl is deleted, or another process has assessed more of it.
                changed_reasons = self._diff_reasons(crawl.id, page_ids)
                has_changes |= bool(changed_reasons)
                self._store.verdicts.put_detected_reasons(crawl.id, changed_reasons)
                if is_last_batch:
                    self._save_cached_signals(crawl)
                    transaction.update_assessment(
                        crawl.id,
                        have_verdicts_changed=has_changes,
                        page_count=self.page_count,
                        content_revision=crawl.content_revision,
                        not_found_count=self._classifier.not_found_count,
                        baseline_page_count=self._baseline_page_count,
                    )

    def _iter_cached_signals(self, crawl: Crawl) -> Iterator[bytes]:
        """Yield the caches of `crawl` and of the previous crawl of its site, if they exist."""
        if crawl.page_count < _MIN_CACHED_PAGES:
            return
        self._crawl_cache.refresh()
        for other in (crawl, *islice(self._crawl_cache.iter_earlier_crawls(crawl, _KINDS_WITH_PAGE_TEXT), 1)):
            if signals := self._store.verdicts.get_cached_signals(other.id):
                yield signals

    def _save_cached_signals(self, crawl: Crawl) -> None:
        # A running crawl saves its verdicts repeatedly, so it saves its cache only while that is small.
        if self.page_count >= _MIN_CACHED_PAGES and (
            crawl.is_download_finished or self.page_count <= _PAGES_PER_TRANSACTION
        ):
            self._store.verdicts.put_cached_signals(crawl.id, self._classifier.signal_cache.encode_entries())

    def _diff_reasons(self, crawl_id: int, page_ids: range) -> dict[int, SuspectReason | None]:
        verdicts = self._store.verdicts.get_by_crawl(crawl_id, page_ids)
        stored_reasons = {page_id: verdict.detected_reason for page_id, verdict in verdicts.items()}
        return {
            page_id: reason
            for page_id in page_ids
            if (reason := self.reasons.get(page_id)) is not stored_reasons.get(page_id)
        }

    def _read_pages(
        self, crawl: Crawl, start: int, count: int
    ) -> Iterator[tuple[PageRow, Document | None, bool]]:
        """Yield the arguments of `add_page`. The document is None if it is damaged or need not have text."""
        stop = min(start + count, crawl.page_count)
        pages = self._store.pages.list_range(crawl.id, start, stop)
        if len(pages) < stop - start:
            raise CrawlDeletedError
        if crawl.kind not in _KINDS_WITH_PAGE_TEXT:
            yield from ((page, None, False) for page in pages)
            return
        for page, page_json in iter_optional_page_json(self._store, pages):
            if page_json is None:
                yield page, None, False
                continue
            document = decode_document(page_json, page.document_format)
            has_blank_markdown = document.markdown is not None and not document.markdown.strip()
            has_only_other_format = not document.content and _has_other_format(page_json)
            yield page, None if has_only_other_format else document, has_blank_markdown

    def _read_document_or_empty(self, page: PageRow) -> Document:
        with suppress(DamagedDataError):
            return self._store.pages.read_document(page)
        return decode_document(b"{}", page.document_format)

    def _find_previous_versions(
        self, earlier_crawls: Iterable[Crawl], pages: Sequence[PageRow]
    ) -> Iterator[PreviousVersion]:
        for earlier_crawl in earlier_crawls:
            if not pages:
                return
            suspect_reasons = self._store.verdicts.get_suspect_reasons(earlier_crawl.id)
            good_pages = {
                page.url: page
                for page in self._store.pages.list_by_urls(earlier_crawl.id, {page.url for page in pages})
                if page.id not in suspect_reasons and not is_error_status(page.status_code)
            }
            for page in pages:
                if good_page := good_pages.get(page.url):
                    yield PreviousVersion(
                        page.id,
                        good_page.title,
                        partial(self._read_document_or_empty, good_page),
                        was_redirected=bool(good_page.redirected_to),
                    )
            pages = [page for page in pages if page.url not in good_pages]

    def _remove_accepted_pages(self, crawl: Crawl) -> None:
        """Remove the verdicts that the user overruled in another crawl, for the same URL and content."""
        if not self.reasons:
            return
        accepted_pages = {
            page.url: page
            for page in self._store.pages.list_by_ids(self._store.verdicts.list_accepted_page_ids())
            if get_crawl_id(page.id) != crawl.id
        }
        for page in self._store.pages.list_by_urls(crawl.id, accepted_pages) if accepted_pages else ():
            accepted_page = accepted_pages[page.url]
            if (
                page.id in self.reasons
                and page.status_code == accepted_page.status_code
                and self._read_document_or_empty(page).content
                == self._read_document_or_empty(accepted_page).content
            ):
                del self.reasons[page.id]


def _has_other_format(page_json: memoryview) -> bool:
    with suppress(*JSON_ERRORS):
        fields = _decode_fields(page_json)
        return any(
            key in fields and bytes(fields[key]) not in (b"null", b'""', b"[]", b"{}")
            for key in _OTHER_FORMAT_KEYS
        )
    return False


def _get_baseline_page_count(scope_crawls: Iterable[Crawl]) -> int:
    """Return the usable page count of the last healthy crawl of the same scope, or 0 if there is none.

    Only recent crawls count, so that a site that has shrunk permanently stops causing a warning.
    """
    completed_crawls = (other for other in scope_crawls if other.status is JobStatus.COMPLETED)
    for other in islice(completed_crawls, _MAX_EARLIER_CRAWLS):
        if other.health is not Health.BAD and not other.has_shrunk:
            return other.assessment.usable_count if other.is_assessed else other.page_count
    return 0
