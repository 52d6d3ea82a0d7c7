"""Computes the findings of one crawl."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from crawlmon.analysis.audit.completeness import describe_incompleteness
from crawlmon.analysis.audit.destinations import DestinationResolver
from crawlmon.analysis.audit.graph import LinkGraph, normalize_page_url
from crawlmon.analysis.audit.link_findings import find_link_issues
from crawlmon.analysis.audit.orphans import OrphanCheck
from crawlmon.analysis.audit.page_findings import (
    SuspectTexts,
    find_content_issues,
    find_fetch_issues,
    find_sitemap_issues,
    is_field_reported,
    list_distinct_pages,
)
from crawlmon.model import Crawl
from crawlmon.model.audit import AuditSummary, Finding, FindingState, Issue, IssueCount
from crawlmon.store import Store
from crawlmon.store.index.link_targets import IncomingLinks, LinkTarget
from crawlmon.store.pages import get_page_index
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.progress import ProgressCallback
from crawlmon.utils.url_keys import compute_url_key

_ISSUE_RANKS = {issue: rank for rank, issue in enumerate(Issue)}


class CrawlAudit:
    """Reads every page of `crawl`. `findings` is ranked, and has no `state` until `mark_changes` sets it."""

    def __init__(
        self, store: Store, crawl: Crawl, suspects: SuspectTexts, on_progress: ProgressCallback
    ) -> None:
        failures = store.pages.list_failures(crawl.id)
        self.graph = graph = LinkGraph(store, crawl, suspects, failures)
        graph.read_documents(on_progress)
        self.resolver = DestinationResolver(graph, failures, store.link_checks.list_by_crawl(crawl.id))
        self.pages = list_distinct_pages(graph)
        self.findings: list[Finding] = []
        self.linked_keys = {page.url_key for page in graph.pages[:1]}  # The start page needs no link.
        self._broken_urls: set[str] = set()
        self._unchecked_counts: Counter[bool] = Counter()  # By whether the target is internal.
        self._orphan_check = OrphanCheck(graph, failures)
        self._audit_link_targets()
        self._add_fetch_findings(list(find_fetch_issues(graph, failures, suspects, self._broken_urls)))
        self.findings += find_content_issues(graph, self.pages)
        self.findings += find_sitemap_issues(graph, self.pages)
        self.findings += self._orphan_check.find_orphans(
            page for page in self.pages if page.url_key not in self.linked_keys
        )
        _rank_findings(self.findings)

    def iter_link_targets(self) -> Iterator[LinkTarget]:
        for url, links in self.graph.incoming_links.items():
            destination = self.resolver.resolve_destination(url)
            page = destination.page
            url_key = page.url_key if page and page.final_url == url else compute_url_key(url)
            yield LinkTarget(
                url,
                url_key,
                page.url_key if page else compute_url_key(destination.final_url) or url_key,
                destination.status,
                destination.description,
                page.id if page else None,
                self.graph.is_internal(url),
                destination.needs_check,
                links,
            )

    def build_summary(self, previous_crawl_id: int | None) -> AuditSummary:
        counts = Counter((finding.issue, finding.state) for finding in self.findings)
        issue_counts = [
            IssueCount(
                issue,
                counts[issue, None] + counts[issue, FindingState.UNCHANGED] + counts[issue, FindingState.NEW],
                counts[issue, FindingState.NEW],
                counts[issue, FindingState.FIXED],
            )
            for issue in Issue
        ]
        return AuditSummary(
            crawl_id=self.graph.crawl.id,
            previous_crawl_id=previous_crawl_id,
            audited_at=time.time(),
            page_count=len(self.graph.pages),
            link_count=self.graph.link_count,
            covers_navigation=any(page.has_all_links for page in self.pages),
            unchecked_internal_count=self._unchecked_counts[True],
            unchecked_external_count=self._unchecked_counts[False],
            issue_counts=[count for count in issue_counts if count.finding_count or count.fixed_count],
            notes=list(self._iter_notes()),
        )

    def _audit_link_targets(self) -> None:
        incoming_links = self.graph.incoming_links
        no_links = IncomingLinks()
        unlinked_urls = dict.fromkeys(url for url in self.resolver.reported_urls if url not in incoming_links)
        for url in chain(incoming_links, unlinked_urls):
            links = incoming_links.get(url, no_links)
            destination = self.resolver.resolve_destination(url)
            is_internal = self.graph.is_internal(url)
            page = destination.page
            if links.page_count:
                self._unchecked_counts[is_internal] += destination.needs_check
                if page and (links.page_count > 1 or links.last_page_index != get_page_index(page.id)):
                    self.linked_keys.add(page.url_key)
            for finding in find_link_issues(url, destination, links, is_internal=is_internal):
                self.findings.append(finding)
                if finding.issue is Issue.BROKEN_LINK:
                    self._broken_urls.add(destination.final_url or url)

    def _add_fetch_findings(self, fetch_findings: list[Finding]) -> None:
        """They list their referrers, so they replace the inconclusive links to the same URLs."""
        urls = {normalize_page_url(each.url) for each in fetch_findings if each.issue.info.has_referrers}
        self.findings = [
            finding
            for finding in self.findings
            if finding.issue is not Issue.UNVERIFIED_LINK or finding.url not in urls
        ]
        self.findings += fetch_findings

    def _iter_notes(self) -> Iterator[str]:
        if note := describe_incompleteness(self.graph.crawl):
            yield note
        html_pages = [page for page in self.pages if page.is_html]
        if not html_pages:
            return
        if page_count := sum(not page.has_all_links for page in html_pages):
            yield (
                f"Links in the menus and footers of {pluralize(page_count, 'page')} may be missing. "
                "Crawl with the links format to include them."
            )
        if page_count := sum(page.anchor_hashes is None for page in html_pages):
            yield f"The anchors of {pluralize(page_count, 'page')} are not checked: that needs the raw HTML."
        if not is_field_reported(html_pages, lambda page: page.title):
            yield "Titles are not checked: the provider sent none."
        if not is_field_reported(html_pages, lambda page: page.description):
            yield "Descriptions are not checked: the provider sent none."
        if not any(page.is_in_sitemap is False for page in html_pages) and not all(
            page.is_in_sitemap for page in html_pages
        ):
            yield "Sitemap coverage is not checked: that needs the built-in crawler and a readable sitemap."
        elif note := self._orphan_check.describe_gap():
            yield note


def _rank_findings(findings: list[Finding]) -> None:
    group_sizes = Counter((finding.issue, finding.group) for finding in findings)
    # Consecutive stable sorts need far less memory than one sort by a tuple.
    findings.sort(key=lambda finding: finding.url)
    findings.sort(key=lambda finding: finding.group)
    findings.sort(key=lambda finding: group_sizes[finding.issue, finding.group], reverse=True)
    findings.sort(key=lambda finding: finding.referrer_count, reverse=True)
    findings.sort(key=lambda finding: _ISSUE_RANKS[finding.issue])
