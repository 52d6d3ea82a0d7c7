"""Classifies a crawl's pages as suspect from their own signals and from what they share."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from crawlmon.analysis.page_signals import PageSignals, count_own_words
from crawlmon.analysis.signal_cache import SignalCache
from crawlmon.documents.document import REMOVED_STATUS_CODES, Document, is_error_status
from crawlmon.documents.wall_patterns import SIGN_IN_URL, URL_TOPIC_PATTERNS
from crawlmon.model.health import SuspectReason
from crawlmon.store.pages import PageRow

# Text, a title or a final URL is shared if this many pages with different names have it.
_MIN_SHARED_COUNT = 3
# Without another signal, sharing needs this many pages, or over half of the crawl.
_MIN_WIDELY_SHARED_COUNT = 5
_MAX_PLACEHOLDER_PROSE_WORDS = 60
_INITIAL_PAGE_COUNT = 100
# A page has lost most of its text if it keeps under this fraction of a version with enough words.
_MAX_RETAINED_RATIO = 0.3
_MIN_PREVIOUS_WORDS = 50

_URL_PARTS = re.compile(r"(?:[^:/?#]*+://)?(?:www\.)?([^/?#]*+)([^?#]*+)\??([^#]*+)")
_INDEX_FILE = re.compile(r"(?:/(?:index|default))?(?:\.\w{3,4})?/*$")


class PreviousVersion(NamedTuple):
    """The last good version of the page `page_id`."""

    page_id: int
    title: str
    load_document: Callable[[], Document]
    was_redirected: bool = False


type PreviousVersionFinder = Callable[[Sequence[PageRow]], Iterator[PreviousVersion]]


class SuspectPageClassifier:
    """Accumulates a crawl's pages. A verdict depends on the other pages, so a later page can change it."""

    def __init__(self, signal_cache: SignalCache) -> None:
        self.signal_cache = signal_cache
        self._reasons: dict[int, SuspectReason] = {}
        self._candidates: list[tuple[PageRow, PageSignals]] = []
        self._blank_markdown_pages: list[PageRow] = []
        self._title_counts: Counter[int] = Counter()
        self._initial_text_hashes: set[int] = set()
        self._measured_count = 0
        self.page_count = 0
        self.not_found_count = 0

    def add_page(self, page: PageRow, document: Document | None, *, has_blank_markdown: bool = False) -> None:
        """`document` is None if the page is not expected to have text. Only its status is then classified.

        `has_blank_markdown` means that Markdown was requested and is blank, even if another format is not.
        """
        self.page_count += 1
        if has_blank_markdown and not is_error_status(page.status_code):
            self._blank_markdown_pages.append(page)
        if page.status_code in REMOVED_STATUS_CODES:
            self.not_found_count += 1
        elif is_error_status(page.status_code):
            self._reasons[page.id] = SuspectReason.ERROR_STATUS
        elif document is not None:
            self._measured_count += 1
            self._title_counts[hash(page.title)] += 1
            signals = self.signal_cache.get_signals(document, page.url, page.title)
            # A long page can be suspect only by a redirect, or if most of the crawl is that page.
            if self._measured_count <= _INITIAL_PAGE_COUNT:
                self._initial_text_hashes.add(signals.text_hash)
            if signals.is_short or signals.text_hash in self._initial_text_hashes or _is_redirected(page):
                self._candidates.append((page, signals))

    def classify_pages(self, find_previous_versions: PreviousVersionFinder) -> dict[int, SuspectReason]:
        """Return the reason for each suspect page, by page id."""
        names_by_text: defaultdict[int, set[str]] = defaultdict(set)
        names_by_final_url: defaultdict[str, set[str]] = defaultdict(set)
        for page, signals in self._candidates:
            if _is_redirected(page):
                names_by_final_url[_get_location(page.final_url)].add(_get_page_name(page.url))
            names_by_text[signals.text_hash].add(_get_page_name(page.final_url))
        reasons = dict(self._reasons)
        loss_candidates: dict[int, tuple[PageRow, PageSignals, bool]] = {}
        for page, signals in self._candidates:
            text_count = len(names_by_text[signals.text_hash])
            redirect_count = (
                len(names_by_final_url[_get_location(page.final_url)]) if _is_redirected(page) else 0
            )
            if reason := self._classify_page(page, signals, text_count, redirect_count):
                reasons[page.id] = reason
            elif signals.is_short or _is_redirected_to_home(page):
                loss_candidates[page.id] = (page, signals, text_count > 1 or redirect_count > 1)
        for previous in find_previous_versions([page for page, _, _ in loss_candidates.values()]):
            page, signals, is_text_shared = loss_candidates[previous.page_id]
            has_second_signal = (
                is_text_shared
                or signals.wall_reason is not None
                or self._has_generic_title(page.title, previous.title)
                or not (signals.prose_word_count or signals.has_heading)
                or (page.title != previous.title and signals.prose_word_count <= _MAX_PLACEHOLDER_PROSE_WORDS)
            )
            is_replaced_by_home_page = (
                _is_redirected_to_home(page) and not previous.was_redirected and page.title != previous.title
            )
            if is_replaced_by_home_page or (
                signals.is_short
                and has_second_signal
                and self._has_lost_text(signals, previous.load_document())
            ):
                reasons[page.id] = SuspectReason.TEXT_LOSS
        for previous in find_previous_versions(
            [page for page in self._blank_markdown_pages if page.id not in reasons]
        ):
            if (previous.load_document().markdown or "").strip():
                reasons[previous.page_id] = SuspectReason.TEXT_LOSS
        return reasons

    def _classify_page(
        self, page: PageRow, signals: PageSignals, text_count: int, redirect_count: int
    ) -> SuspectReason | None:
        if signals.is_short and _is_sign_in_redirect(page, signals):
            return SuspectReason.SIGN_IN
        if signals.wall_reason and (
            signals.is_conclusive or max(text_count, redirect_count) >= _MIN_SHARED_COUNT
        ):
            return signals.wall_reason
        if signals.is_blank:
            return SuspectReason.EMPTY
        if _is_sign_in_url(page.url):
            return None
        if signals.is_navigation_only:
            return SuspectReason.NAVIGATION_ONLY
        is_placeholder = signals.is_short and signals.prose_word_count <= _MAX_PLACEHOLDER_PROSE_WORDS
        if self._is_widely_shared(redirect_count, is_placeholder or _is_redirected_to_home(page)):
            return SuspectReason.SHARED_REDIRECT
        # A site gives an empty category a title of its own. A placeholder has the title of the other ones.
        has_own_title = bool(page.title) and self._title_counts[hash(page.title)] < _MIN_SHARED_COUNT
        if self._is_widely_shared(text_count, is_placeholder and not (has_own_title and signals.word_count)):
            return SuspectReason.SHARED_TEXT
        return None

    def _is_widely_shared(self, count: int, is_placeholder: bool) -> bool:
        is_majority = count >= _MIN_SHARED_COUNT and 2 * count > self._measured_count
        return is_majority or (is_placeholder and count >= _MIN_WIDELY_SHARED_COUNT)

    def _has_generic_title(self, title: str, previous_title: str) -> bool:
        """Whether the title changed to a shared one, or lost the part that names the page."""
        return title != previous_title and (
            title in previous_title or self._title_counts[hash(title)] >= _MIN_SHARED_COUNT
        )

    def _has_lost_text(self, signals: PageSignals, previous_document: Document) -> bool:
        previous_count = count_own_words(previous_document, self.signal_cache.template)
        return (
            previous_count >= _MIN_PREVIOUS_WORDS
            and signals.total_word_count < _MAX_RETAINED_RATIO * previous_count
        )


def _split_url(url: str) -> tuple[str, str, str]:
    """Return the lowercase host, path and query of `url`, without `www.` and an index file name."""
    match = _URL_PARTS.match(url[:2000].lower())
    assert match is not None
    return match[1], _INDEX_FILE.sub("", match[2], count=1), match[3]


def _get_location(url: str) -> str:
    host, path, _ = _split_url(url)
    return host + path


def _get_page_name(url: str) -> str:
    """Return the last path segment, which a page's aliases, versions and translations have in common."""
    host, path, _ = _split_url(url)
    return path.rpartition("/")[2] or host


def _is_redirected(page: PageRow) -> bool:
    return bool(page.redirected_to) and _get_location(page.redirected_to) != _get_location(page.url)


def _is_redirected_to_home(page: PageRow) -> bool:
    return (
        _is_redirected(page) and "/" in _get_location(page.url) and "/" not in _get_location(page.final_url)
    )


def _is_sign_in_url(url: str) -> bool:
    return URL_TOPIC_PATTERNS[SuspectReason.SIGN_IN].search(_get_location(url)) is not None


def _is_sign_in_redirect(page: PageRow, signals: PageSignals) -> bool:
    """Whether the final URL is named like a sign-in page, or has the requested path as its return address."""
    if not _is_redirected(page) or SIGN_IN_URL.search(_get_location(page.url)):
        return False
    _, path, _ = _split_url(page.url)
    _, final_path, final_query = _split_url(page.final_url)
    if path and _get_page_name(page.url) == final_path.rpartition("/")[2]:
        return False  # The page moved.
    is_named_sign_in = SIGN_IN_URL.search(_get_location(page.final_url)) is not None
    has_return_address = bool(path) and unquote(path) in unquote(final_query)
    if signals.prose_word_count <= _MAX_PLACEHOLDER_PROSE_WORDS:
        return is_named_sign_in or has_return_address
    return is_named_sign_in and (has_return_address or signals.wall_reason is SuspectReason.SIGN_IN)
