"""Decides whether a page that is absent from the new crawl is removed, or only not seen.

The rules are conservative, because users delete records downstream based on this classification.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

from crawlmon.documents.document import REMOVED_STATUS_CODES, Document, is_error_status
from crawlmon.model import Crawl, FailureKind, JobKind, JobStatus, PageFailure
from crawlmon.store import Store
from crawlmon.store.errors import DamagedDataError
from crawlmon.store.index.url_join import PageSnapshot, UrlJoin
from crawlmon.utils.url_keys import compute_url_key

# A provider can spend its limit on URLs that it does not list, such as redirects to a fetched page.
_LIMIT_MARGIN_FRACTION = 0.2
_MIN_LIMIT_MARGIN = 5
# A larger loss suggests a cause that no other rule can observe, such as a silently lowered limit.
_MAX_ABSENT_FRACTION = 0.25
_MAX_UNCONDITIONALLY_ABSENT_COUNT = 10
# Markdown can omit a page's navigation, so it cannot prove that a larger group was not behind that page.
_MAX_ABSENT_COUNT_WITH_PARTIAL_LINKS = 3

_LINK_PATTERN = re.compile(r"""(?:\]\(<?|\]: |href=["']?)([^\s"'<>)]++)""")
_PAGINATION_PATTERN = re.compile(r"[?&]|\d(?:\.\w{1,5})?\Z")
_CAVEATS_BY_FAILURE_KIND = {
    FailureKind.FAILED: "The new crawl failed to fetch this URL.",
    FailureKind.SKIPPED: "The new crawl skipped this URL.",
    FailureKind.CANCELLED: "The new crawl was cancelled before it fetched this URL.",
}


class AbsenceVerdict(NamedTuple):
    is_removed: bool
    reason: str


def format_removed_status(status_code: int | None) -> str:
    return f"The URL returned HTTP {status_code}."


def get_crawl_removal_caveat(old_crawl: Crawl, new_crawl: Crawl) -> str:
    """Return why the state of `new_crawl` does not prove that it covered the scope of `old_crawl`, or ""."""
    if new_crawl.started_at < old_crawl.started_at:
        return "The new crawl started before the old crawl."
    if new_crawl.status is JobStatus.RUNNING:
        return "The new crawl is still running."
    if new_crawl.status is JobStatus.FAILED:
        return "The new crawl failed."
    if new_crawl.status is JobStatus.CANCELLED:
        return "The new crawl was cancelled."
    if not new_crawl.reconciled:
        return "The new crawl is not reconciled."
    if not new_crawl.page_count:
        return "The new crawl has no pages."
    if new_crawl.error:
        return f"The new crawl ended with an error ({new_crawl.error})."
    if new_crawl.warning:
        return f"The new crawl ended with a warning ({new_crawl.warning})."
    if not old_crawl.scope or not new_crawl.scope:
        return "The new crawl is not known to have the same scope as the old crawl."
    if old_crawl.scope != new_crawl.scope:
        return "The scope of the new crawl differs from that of the old crawl."
    if new_crawl.kind is JobKind.BATCH:
        return "The new crawl is a batch, so an absent URL was requested and not returned."
    if new_crawl.failure_count > new_crawl.failed_url_count:
        return "The provider did not list every URL that failed in the new crawl."
    if (page_limit := new_crawl.page_limit) is None:
        # The manifest of a FILE_SET job lists every file, so no page limit applies.
        return "" if new_crawl.kind is JobKind.FILE_SET else "The page limit of the new crawl is unknown."
    if new_crawl.is_limit_uncertain:
        return "The provider may have lowered the page limit of the new crawl."
    attempted_count = new_crawl.page_count + new_crawl.failure_count + new_crawl.skipped_count
    is_near_limit = attempted_count >= page_limit - max(
        page_limit * _LIMIT_MARGIN_FRACTION, _MIN_LIMIT_MARGIN
    )
    is_limit_reached = new_crawl.provider_stats.is_limit_reached
    if is_limit_reached or (is_limit_reached is None and is_near_limit):
        return f"The new crawl may have stopped at its limit of {page_limit:,} pages."
    return ""


class RemovalClassifier:
    """Classifies `absent_pages`: the pages of `old_crawl` that have no match in `new_crawl`."""

    def __init__(
        self,
        store: Store,
        old_crawl: Crawl,
        new_crawl: Crawl,
        join: UrlJoin,
        absent_pages: Sequence[PageSnapshot],
    ) -> None:
        self._store = store
        self._join = join
        self._start_key = compute_url_key(new_crawl.start_url)
        self._old_failed_urls = {
            failure.url
            for failure in store.pages.list_failures(old_crawl.id)
            if not get_removed_status(failure)
        }
        self._verdicts: dict[int, AbsenceVerdict] = {}
        # The absent pages that have no verdict of their own, by URL key.
        self._unexplained_keys: set[str] = set()
        # If set, why no page of `_unexplained_keys` is removed.
        self.caveat = get_crawl_removal_caveat(old_crawl, new_crawl)
        if not absent_pages:
            return
        failures = store.pages.list_failures(new_crawl.id)
        self._explain_absences(absent_pages, failures)
        if self._unexplained_keys and not self.caveat:
            self.caveat = self._get_coverage_caveat(absent_pages, failures) or self._get_mass_loss_caveat(
                old_crawl
            )

    def classify_page(self, page: PageSnapshot) -> AbsenceVerdict:
        return self._verdicts.get(page.id) or AbsenceVerdict(
            not self.caveat, self.caveat or "The URL is absent from a complete crawl of the same scope."
        )

    def _explain_absences(self, absent_pages: Sequence[PageSnapshot], failures: list[PageFailure]) -> None:
        """Record a verdict for each page that the new crawl requested, or has under another URL."""
        failures_by_url = {failure.url: failure for failure in failures}
        failures_by_key = {compute_url_key(failure.url): failure for failure in failures}
        absent_keys = {compute_url_key(url) for page in absent_pages for url in (page.url, page.final_url)}
        alias_urls = {
            key: new_page.url
            for new_page in self._join.iter_new_pages()
            if new_page.change_type != "removed"
            for key in map(compute_url_key, {new_page.url, new_page.final_url})
            if key in absent_keys
        }
        for page in absent_pages:
            key, final_key = compute_url_key(page.url), compute_url_key(page.final_url)
            failure = failures_by_url.get(page.url)
            if failure and (status_code := get_removed_status(failure)):
                self._verdicts[page.id] = AbsenceVerdict(True, format_removed_status(status_code))
            elif failure := failure or failures_by_key.get(key) or failures_by_key.get(final_key):
                self._verdicts[page.id] = AbsenceVerdict(False, _CAVEATS_BY_FAILURE_KIND[failure.kind])
            elif alias_url := alias_urls.get(key) or alias_urls.get(final_key):
                self._verdicts[page.id] = AbsenceVerdict(
                    False, f"The new crawl requested this page as {alias_url}."
                )
            else:
                self._unexplained_keys.add(key)

    def _get_coverage_caveat(self, absent_pages: Sequence[PageSnapshot], failures: list[PageFailure]) -> str:
        """Return a caveat if the new crawl lacks the links of a page that may lead to an absent page."""
        if not any(
            not page.is_suspect and not is_error_status(page.status_code)
            for page in self._join.iter_new_pages()
        ):
            return "The new crawl has no usable page."
        for url, old_page in self._iter_unfollowed_urls(absent_pages, failures):
            if self._may_hide_absent_pages(url, old_page):
                return f"The new crawl has no usable response for {url}, which may link to absent pages."
        return ""

    def _iter_unfollowed_urls(
        self, absent_pages: Sequence[PageSnapshot], failures: list[PageFailure]
    ) -> Iterator[tuple[str, PageSnapshot | None]]:
        """Yield each URL that contributed no links to the new crawl, with its page in the old crawl."""
        for old_page, new_page in self._join.iter_suspect_pairs():
            if new_page:
                yield new_page.url, old_page
        absent_ids = {page.id for page in absent_pages}
        for failure in failures:
            old_page, new_page = self._join.find_pair(failure.url)
            is_routine_skip = failure.kind is FailureKind.SKIPPED and not (
                old_page and old_page.id in absent_ids
            )
            if not (new_page or is_routine_skip or get_removed_status(failure)):
                yield failure.url, old_page
        for page in self._join.iter_new_pages():
            if page.status_code in REMOVED_STATUS_CODES and compute_url_key(page.url) == self._start_key:
                yield page.url, None

    def _may_hide_absent_pages(self, url: str, old_page: PageSnapshot | None) -> bool:
        """Whether `url`, whose version in the old crawl is `old_page`, may lead to an absent page."""
        key = compute_url_key(url)
        path_prefixes = tuple(key.partition("?")[0] + separator for separator in "/?")
        if key == self._start_key or any(other.startswith(path_prefixes) for other in self._unexplained_keys):
            return True
        if old_page.is_suspect if old_page else url in self._old_failed_urls:
            # The old crawl found its pages without this URL. Only an item of a listing can move behind it.
            return bool(_PAGINATION_PATTERN.search(key))
        if old_page is None or is_error_status(old_page.status_code):
            return True
        for row in self._store.pages.list_by_ids([old_page.id]):
            try:
                document = self._store.pages.read_document(row)
            except DamagedDataError:
                return True
            if document.links or len(self._unexplained_keys) <= _MAX_ABSENT_COUNT_WITH_PARTIAL_LINKS:
                return not self._unexplained_keys.isdisjoint(_iter_link_keys(document, old_page.final_url))
        return True

    def _get_mass_loss_caveat(self, old_crawl: Crawl) -> str:
        absent_count = len(self._unexplained_keys)
        if absent_count <= max(
            _MAX_UNCONDITIONALLY_ABSENT_COUNT, old_crawl.page_count * _MAX_ABSENT_FRACTION
        ):
            return ""
        return (
            f"The new crawl lacks {absent_count:,} of {old_crawl.page_count:,} pages, "
            "so it may have stopped early."
        )


def get_removed_status(failure: PageFailure) -> int | None:
    """Return the status of `failure`, if the provider reports one of REMOVED_STATUS_CODES as a failure."""
    return next((status for status in REMOVED_STATUS_CODES if failure.code == f"HTTP {status}"), None)


def _iter_link_keys(document: Document, base_url: str) -> Iterator[str]:
    for target in {*document.links, *_LINK_PATTERN.findall(f"{document.markdown} {document.html}")}:
        with suppress(ValueError):
            yield compute_url_key(urljoin(base_url, target))
