"""The site audit: issues, findings and links. The enum values are persisted and documented."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

_BROKEN_STATUS_CODES = (404, 410, 500)


class IssueSeverity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTICE = "notice"


class Issue(StrEnum):
    """In descending order of severity."""

    BROKEN_LINK = "broken_link"
    FAILED_PAGE = "failed_page"
    SUSPECT_PAGE = "suspect_page"
    ERROR_PAGE = "error_page"
    MISSING_PAGE = "missing_page"
    BROKEN_ANCHOR = "broken_anchor"
    REDIRECT_CHAIN = "redirect_chain"
    MISSING_TITLE = "missing_title"
    DUPLICATE_TITLE = "duplicate_title"
    DUPLICATE_CONTENT = "duplicate_content"
    INVALID_SITEMAP_ENTRY = "invalid_sitemap_entry"
    REDIRECT = "redirect"
    MISSING_DESCRIPTION = "missing_description"
    DUPLICATE_DESCRIPTION = "duplicate_description"
    THIN_CONTENT = "thin_content"
    NOT_IN_SITEMAP = "not_in_sitemap"
    ORPHAN_PAGE = "orphan_page"
    UNVERIFIED_LINK = "unverified_link"
    NOT_CRAWLED = "not_crawled"
    UNCHECKED_EXTERNAL_LINK = "unchecked_external_link"

    @property
    def info(self) -> IssueInfo:
        return _ISSUE_INFOS[self]


# These are fixed on each referring page. The other issues are fixed once, at their own URL.
LINK_ISSUES = (Issue.BROKEN_LINK, Issue.BROKEN_ANCHOR, Issue.REDIRECT_CHAIN, Issue.REDIRECT)


class IssueInfo(NamedTuple):
    title: str  # At most 31 characters, the limit of a worksheet's name.
    severity: IssueSeverity
    advice: str
    has_referrers: bool = False  # Whether findings list the pages that link to their URL.


_ERROR, _WARNING, _NOTICE = IssueSeverity
_ISSUE_INFOS = {
    Issue.BROKEN_LINK: IssueInfo(
        "Broken links", _ERROR, "Correct or remove the link on each referring page, or add a redirect.", True
    ),
    Issue.FAILED_PAGE: IssueInfo(
        "Failed pages", _ERROR, "The crawler got no page for these URLs. Retry them.", True
    ),
    Issue.SUSPECT_PAGE: IssueInfo(
        "Suspect pages",
        _ERROR,
        "What was fetched is probably not the page. Check one, then retry them.",
        True,
    ),
    Issue.ERROR_PAGE: IssueInfo(
        "Error pages", _ERROR, "The site responded with an HTTP error status. Check the server's log.", True
    ),
    Issue.MISSING_PAGE: IssueInfo(
        "Missing pages", _ERROR, "These pages could not be audited. Sync the crawl, or run it again."
    ),
    Issue.BROKEN_ANCHOR: IssueInfo(
        "Broken anchors", _WARNING, "Correct the #fragment of the link, or restore the id on the page.", True
    ),
    Issue.REDIRECT_CHAIN: IssueInfo(
        "Redirect chains", _WARNING, "Link and redirect straight to the final URL.", True
    ),
    Issue.MISSING_TITLE: IssueInfo("Missing titles", _WARNING, "Give each page a <title>."),
    Issue.DUPLICATE_TITLE: IssueInfo("Duplicate titles", _WARNING, "Give each page a title of its own."),
    Issue.DUPLICATE_CONTENT: IssueInfo(
        "Duplicate content", _WARNING, "Redirect the copies to one page, or give them its canonical URL."
    ),
    Issue.INVALID_SITEMAP_ENTRY: IssueInfo(
        "Invalid sitemap entries", _WARNING, "List only the final URLs of indexable pages in the sitemap."
    ),
    Issue.REDIRECT: IssueInfo("Redirects", _NOTICE, "Link to the final URL.", True),
    Issue.MISSING_DESCRIPTION: IssueInfo(
        "Missing descriptions", _NOTICE, 'Give each page a <meta name="description">.'
    ),
    Issue.DUPLICATE_DESCRIPTION: IssueInfo(
        "Duplicate descriptions", _NOTICE, "Give each page a description of its own."
    ),
    Issue.THIN_CONTENT: IssueInfo(
        "Thin content", _NOTICE, "These pages have little text. Extend them, or merge them into others."
    ),
    Issue.NOT_IN_SITEMAP: IssueInfo(
        "Not in the sitemap", _NOTICE, "Add these pages to the sitemap, or mark them noindex."
    ),
    Issue.ORPHAN_PAGE: IssueInfo(
        "Orphan pages", _NOTICE, "Only the sitemap leads to these pages. Link to them, or remove them."
    ),
    Issue.UNVERIFIED_LINK: IssueInfo(
        "Could not be checked", _NOTICE, "The response was inconclusive. Open these in a browser.", True
    ),
    Issue.NOT_CRAWLED: IssueInfo(
        "Not checked", _NOTICE, "These URLs were not crawled. Check the links, or widen the crawl.", True
    ),
    Issue.UNCHECKED_EXTERNAL_LINK: IssueInfo(
        "External links not checked", _NOTICE, "These links lead to other sites. Check the links.", True
    ),
}
# These describe links that are not known to be broken, and say nothing about the site.
UNCHECKED_ISSUES = (Issue.UNVERIFIED_LINK, Issue.NOT_CRAWLED, Issue.UNCHECKED_EXTERNAL_LINK)


class FindingState(StrEnum):
    """Relative to the audit of the previous crawl."""

    NEW = "new"
    UNCHANGED = "unchanged"
    FIXED = "fixed"


class Finding(Struct, gc=False):
    """One issue at one URL. For an issue of links, `url` is their target."""

    issue: Issue
    url: str
    group: str = ""  # Shared by the findings with one cause, such as "404 Not Found" or a duplicated title.
    detail: str = ""
    status_code: int | None = None
    final_url: str = ""  # Empty unless `url` redirects.
    page_id: int | None = None  # The stored page of `url`. None for a fixed finding.
    referrer_count: int = 0
    state: FindingState | None = None  # None unless a previous crawl could have had the finding.


class FindingQuery(Struct, frozen=True):
    """Selects the findings that match every field that is set."""

    issue: Issue | None = None
    group: str | None = None
    state: FindingState | None = None  # None selects every finding that is not fixed.


class FindingGroup(Struct, frozen=True):
    issue: Issue
    group: str
    finding_count: int


class IssueCount(Struct, frozen=True):
    issue: Issue
    finding_count: int  # Excludes fixed findings.
    new_count: int = 0
    fixed_count: int = 0


class AuditSummary(Struct, kw_only=True):
    crawl_id: int
    previous_crawl_id: int | None = None
    audited_at: float
    page_count: int
    link_count: int
    covers_navigation: bool = False  # Whether any page's links include those outside its main content.
    unchecked_internal_count: int = 0  # Distinct link targets.
    unchecked_external_count: int = 0
    issue_counts: list[
        IssueCount
    ] = []  # In the order of `Issue`. Omits issues with no open or fixed finding.
    notes: list[str] = []  # Sentences that name what the audit could not check.
    is_current: bool = True  # False if the crawl has changed since `audited_at`.


class Referrer(Struct, gc=False):
    """A page that links to a URL, with the text of its first such link that has any."""

    url: str
    text: str
    title: str
    page_id: int


class LinkStatus(StrEnum):
    OK = "ok"
    BROKEN = "broken"
    UNVERIFIED = "unverified"  # Requested, with an inconclusive result such as 403, 429 or a timeout.
    NOT_CHECKED = "not_checked"

    @property
    def label(self) -> str:
        return "could not be checked" if self is LinkStatus.UNVERIFIED else self.replace("_", " ")


def classify_status_code(status_code: int) -> LinkStatus:
    """Classify a final response. Most error statuses depend on the client or are temporary."""
    if status_code in _BROKEN_STATUS_CODES:
        return LinkStatus.BROKEN
    return LinkStatus.OK if status_code < 400 else LinkStatus.UNVERIFIED


class LinkCheck(Struct, gc=False, omit_defaults=True):
    """The result of requesting `url`."""

    url: str
    status: LinkStatus
    status_code: int | None = None  # Of the final response.
    message: str = ""  # The cause, if `status_code` does not explain `status`.
    redirect_urls: tuple[str, ...] = ()  # The target of each redirect. The last is the final URL.
    checked_at: float = 0
    redirect_fragment: str = ""  # The fragment that the redirects lead to, in place of that of a link.

    @property
    def final_url(self) -> str:
        return self.redirect_urls[-1] if self.redirect_urls else self.url


class OutgoingLink(Struct):
    url: str  # With its fragment.
    text: str
    status: LinkStatus
    detail: str  # Such as "404 Not Found" or "Redirects to …".
    is_internal: bool
    page_id: int | None  # The stored page that the link leads to.
