"""Query and result types of the page index."""

from enum import StrEnum

from msgspec import Struct

from crawlmon.model import PageOrigin, SuspectReason
from crawlmon.model.audit import FindingQuery
from crawlmon.store.pages import PageRow


class PageFilter(StrEnum):
    ALL = "all"
    SUSPECT = "suspect"
    ERRORS = "errors"
    THIN = "thin"
    DUPLICATES = "duplicates"  # Excludes the first page of each duplicate group.


class SortKey(StrEnum):
    """Each value is a column of `page_stats`. Pages with equal values are in insertion order."""

    INSERTION_ORDER = "page_index"
    URL = "path"
    TITLE = "title"
    STATUS = "status_code"
    WORD_COUNT = "word_count"
    ORIGIN = "origin"
    CHANGE_TYPE = "change_type"
    FLAGS = "flags"  # Ascending: unflagged pages, duplicates, thin pages, error pages, suspect pages.


class PageQuery(Struct, frozen=True):
    """Selects the pages that match every filter that is set."""

    crawl_id: int
    text: str = ""  # A substring of the URL or title, or words of the page text.
    page_filter: PageFilter = PageFilter.ALL
    origin: PageOrigin | None = None
    findings: FindingQuery | None = None  # Selects the pages of these findings of the cached audit.
    change_type: str = ""  # The change type that a monitor reported.
    path_prefix: str = ""  # A `SiteMapNode.path`.
    sort_key: SortKey = SortKey.INSERTION_ORDER
    descending: bool = False

    @property
    def is_filtered(self) -> bool:
        unfiltered = PageQuery(self.crawl_id, self.text, sort_key=self.sort_key, descending=self.descending)
        return self != unfiltered or bool(self.text.strip())


class PageStats(Struct):
    word_count: int | None  # None if the page has no Markdown.
    content_hash: bytes
    is_thin: bool
    duplicate_of: int | None  # The id of the crawl's first page with the same content, if that is earlier.

    @property
    def is_duplicate(self) -> bool:
        return self.duplicate_of is not None


class IndexedPage(Struct):
    page: PageRow
    stats: PageStats | None  # None until the page is indexed.
    suspect_reason: SuspectReason | None = None


class IndexTotals(Struct):
    """Totals over the first `page_count` pages of a crawl, which are those in `page_stats`."""

    page_count: int = 0
    searchable_count: int = 0
    content_revision: int = 0  # `Crawl.content_revision` of the indexed pages.
    row_revision: int = 0  # Increases when the verdict or the origin of an indexed page changes.
