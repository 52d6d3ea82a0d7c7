"""Decides which pages can be called orphans, given the pages that a crawl could not read."""

import re
from collections.abc import Iterable

from crawlmon.analysis.audit.graph import AuditedPage, LinkGraph
from crawlmon.crawler.outcomes import FailureCode, SkipCode
from crawlmon.documents.document import REMOVED_STATUS_CODES
from crawlmon.documents.page_links import is_html_page
from crawlmon.model import FailureKind, Health, JobKind, JobStatus, PageFailure
from crawlmon.model.audit import Finding, Issue
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.url_keys import compute_url_key

_SECTION_DELIMITER_PATTERN = re.compile(r"[/?#]|\.(?:html?|php)\b")


class OrphanCheck:
    """A failed or suspect page may have links, most likely into its own section, which is thus left out.

    A section is the first path segment below the start page's directory.
    """

    def __init__(self, graph: LinkGraph, failures: list[PageFailure]) -> None:
        crawl = graph.crawl
        start_url = graph.pages[0].final_url if graph.pages else ""
        self._root_key = compute_url_key(start_url.partition("?")[0].rpartition("/")[0] + "/")
        unread_urls = {
            url
            for url, page in graph.pages_by_final_url.items()
            if not page.is_usable and page.status_code not in REMOVED_STATUS_CODES
        }
        unread_urls.update(
            failure.url
            for failure in failures
            # A redirect loop leads to no page, so it hides no link.
            if failure.kind is FailureKind.FAILED and failure.code != FailureCode.REDIRECT_LOOP
        )
        self._unread_urls = [url for url in unread_urls if is_html_page({}, url)]
        self._unread_sections = set(map(self._get_section, self._unread_urls))
        self._is_enabled = (
            crawl.kind is JobKind.CRAWL
            and crawl.status is JobStatus.COMPLETED
            and crawl.health is not Health.BAD
            and not (crawl.limit_reached or crawl.missing_count)
            and self._unread_sections.isdisjoint(("", self._get_section(start_url)))
            and not any(
                failure.kind is FailureKind.CANCELLED or failure.code == SkipCode.DEPTH_LIMIT
                for failure in failures
            )
        )

    def find_orphans(self, unlinked_pages: Iterable[AuditedPage]) -> list[Finding]:
        if not self._is_enabled:
            return []
        detail = "No crawled page links to it."
        if self._unread_urls:
            detail += f" {pluralize(len(self._unread_urls), 'page')} elsewhere could not be read."
        return [
            Finding(Issue.ORPHAN_PAGE, page.final_url, "", detail, page.status_code, page_id=page.id)
            for page in unlinked_pages
            if page.is_in_sitemap
            and not (page.is_noindex or page.canonical_url)
            and self._get_section(page.final_url) not in self._unread_sections
        ]

    def describe_gap(self) -> str:
        """Return a sentence on the pages that `find_orphans` leaves out, or "" if there are none."""
        if not self._is_enabled:
            return "Orphan pages are not checked: the crawl did not read every page that could link to them."
        if self._unread_urls:
            page_text = pluralize(len(self._unread_urls), "failed or suspect page")
            return f"Orphan pages are not checked in the sections of {page_text}."
        return ""

    def _get_section(self, url: str) -> str:
        key = compute_url_key(url)
        if f"{key}/".startswith(tuple(self._root_key + delimiter for delimiter in "/?#")):
            path = key.removeprefix(self._root_key).removeprefix("/")
        else:
            path = key.removeprefix("//").partition("/")[2]
        return _SECTION_DELIMITER_PATTERN.split(path, maxsplit=1)[0]
