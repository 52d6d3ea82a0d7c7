"""The findings about stored pages, and about the pages that a crawl failed to get."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from itertools import groupby

from crawlmon.analysis.audit.destinations import format_failure_cause, format_status_code
from crawlmon.analysis.audit.graph import AuditedPage, LinkGraph, normalize_page_url
from crawlmon.documents.document import REMOVED_STATUS_CODES, is_error_status
from crawlmon.documents.text_metrics import THIN_WORD_THRESHOLD
from crawlmon.model import FailureKind, PageFailure
from crawlmon.model.audit import Finding, Issue
from crawlmon.utils.formatting import pluralize

# The label and the explanation of each suspect page, by page id.
type SuspectTexts = Mapping[int, tuple[str, str]]


def find_fetch_issues(
    graph: LinkGraph, failures: Iterable[PageFailure], suspects: SuspectTexts, broken_urls: Container[str]
) -> Iterator[Finding]:
    """`broken_urls` are the final URLs that are already reported as broken links."""

    def count_referrers(url: str) -> int:
        links = graph.incoming_links.get(normalize_page_url(url))
        return links.page_count if links else 0

    for failure in failures:
        if failure.kind is FailureKind.FAILED and normalize_page_url(failure.url) not in broken_urls:
            cause, referrer_count = format_failure_cause(failure), count_referrers(failure.url)
            yield Finding(
                Issue.FAILED_PAGE, failure.url, cause, failure.message, referrer_count=referrer_count
            )
    for page in graph.pages:
        if page.is_damaged:
            yield _build_fetch_finding(Issue.MISSING_PAGE, page, "Damaged", "The stored copy is damaged.")
            continue
        if page.id in suspects:
            finding = _build_fetch_finding(Issue.SUSPECT_PAGE, page, *suspects[page.id])
            finding.referrer_count = count_referrers(page.url)
            yield finding
    for page in _list_error_pages(graph):
        if page.status_code and page.final_url not in broken_urls:
            cause = format_status_code(page.status_code)
            finding = _build_fetch_finding(Issue.ERROR_PAGE, page, cause, cause)
            finding.referrer_count = count_referrers(page.url)
            yield finding
    crawl = graph.crawl
    if unlisted_count := crawl.failure_count - crawl.failed_url_count:
        detail = f"The provider reports {pluralize(unlisted_count, 'failed page')} with no URL."
        yield Finding(Issue.MISSING_PAGE, crawl.start_url, "Failed with no URL", detail)
    if crawl.is_download_finished and (missing_count := (crawl.missing_count or 0) - crawl.damaged_count):
        detail = f"The provider reports {pluralize(missing_count, 'more page')} than it has delivered."
        yield Finding(Issue.MISSING_PAGE, crawl.start_url, "Not delivered", detail)


def list_distinct_pages(graph: LinkGraph) -> list[AuditedPage]:
    """Return the audited pages, with one page for the spellings of a URL. Prefers the sitemap's spelling."""
    pages_by_key: dict[str, AuditedPage] = {}
    for page in graph.pages:
        if page.is_audited and pages_by_key.setdefault(page.url_key, page) is not page and page.is_in_sitemap:
            pages_by_key[page.url_key] = page
    return list(pages_by_key.values())


def find_content_issues(graph: LinkGraph, pages: list[AuditedPage]) -> Iterator[Finding]:
    html_pages = [page for page in pages if page.is_html]
    for issue, get_value in (
        (Issue.MISSING_TITLE, _get_title),
        (Issue.MISSING_DESCRIPTION, _get_description),
    ):
        if is_field_reported(html_pages, get_value):
            yield from (_build_finding(issue, page) for page in html_pages if not get_value(page))
    detail = f"Under {THIN_WORD_THRESHOLD} words."
    yield from (_build_finding(Issue.THIN_CONTENT, page, "", detail) for page in pages if page.is_thin)

    # A page that names another as its canonical version is a declared copy.
    originals = [page for page in pages if not page.canonical_url]
    # A noindex page competes with no other in a search engine. On a staging site, every page is noindex.
    if not all(page.is_noindex for page in html_pages):
        originals = [page for page in originals if not page.is_noindex]
    html_originals = [page for page in originals if page.is_html]
    for issue, noun, get_value in (
        (Issue.DUPLICATE_TITLE, "title", _get_title),
        (Issue.DUPLICATE_DESCRIPTION, "description", _get_description),
    ):
        for group in _group_duplicates(html_originals, get_value):
            detail = f"{len(group):,} pages have this {noun}."
            yield from (_build_finding(issue, page, get_value(page), detail) for page in group)
    for group in _group_duplicates(originals, lambda page: page.content_hash):
        detail = f"{len(group):,} pages have the same text"
        detail += f": “{excerpt}…”" if (excerpt := graph.duplicate_excerpts[group[0].content_hash]) else "."
        yield from (
            _build_finding(Issue.DUPLICATE_CONTENT, page, group[0].final_url, detail) for page in group
        )


def is_field_reported(pages: list[AuditedPage], get_value: Callable[[AuditedPage], str]) -> bool:
    """Whether an empty value means that the page has none, and not that the provider omits the field."""
    return any(page.anchor_hashes is not None or get_value(page) for page in pages)


def find_sitemap_issues(graph: LinkGraph, pages: list[AuditedPage]) -> Iterator[Finding]:
    for page in _list_error_pages(graph):
        if page.is_in_sitemap and page.status_code in REMOVED_STATUS_CODES:
            cause = format_status_code(page.status_code)
            yield _build_fetch_finding(Issue.INVALID_SITEMAP_ENTRY, page, cause, cause)
    for page in pages:
        if page.is_noindex or page.canonical_url:
            if page.is_in_sitemap and page.is_noindex:
                yield _build_finding(Issue.INVALID_SITEMAP_ENTRY, page, "Noindex", "The page is noindex.")
            elif page.is_in_sitemap:
                detail = f"The canonical URL is {page.canonical_url}"
                yield _build_finding(Issue.INVALID_SITEMAP_ENTRY, page, "Not canonical", detail)
        elif page.is_in_sitemap is False and page.is_html:
            yield _build_finding(Issue.NOT_IN_SITEMAP, page)


def _list_error_pages(graph: LinkGraph) -> list[AuditedPage]:
    """Return one page per URL, without the errors that another fetch of the same page superseded."""
    pages_by_url = {
        page.url: page
        for page in graph.pages
        if is_error_status(page.status_code) and not graph.pages_by_final_url[page.final_url].is_usable
    }
    return list(pages_by_url.values())


def _get_title(page: AuditedPage) -> str:
    return page.title


def _get_description(page: AuditedPage) -> str:
    return page.description


def _group_duplicates[T: (str, int)](
    pages: list[AuditedPage], get_value: Callable[[AuditedPage], T]
) -> Iterator[list[AuditedPage]]:
    for value, grouped_pages in groupby(sorted(pages, key=get_value), get_value):
        if value and len(group := list(grouped_pages)) > 1:
            yield group


def _build_finding(issue: Issue, page: AuditedPage, group: str = "", detail: str = "") -> Finding:
    return Finding(issue, page.final_url, group, detail, page.status_code, page_id=page.id)


def _build_fetch_finding(issue: Issue, page: AuditedPage, group: str, detail: str) -> Finding:
    final_url = page.final_url if page.redirect_urls else ""
    return Finding(issue, page.url, group, detail, page.status_code, final_url, page.id)
