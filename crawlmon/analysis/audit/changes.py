"""Marks findings as new or fixed. A finding is fixed only if the later crawl shows that it is."""

from collections import defaultdict
from functools import cache

from msgspec.structs import replace

from crawlmon.analysis.audit.crawl_audit import CrawlAudit
from crawlmon.analysis.audit.graph import AuditedPage, normalize_page_url
from crawlmon.documents.document import REMOVED_STATUS_CODES
from crawlmon.model.audit import (
    LINK_ISSUES,
    UNCHECKED_ISSUES,
    AuditSummary,
    Finding,
    FindingQuery,
    FindingState,
    Issue,
    LinkStatus,
)
from crawlmon.store.index.audits import AuditRepository
from crawlmon.utils.url_keys import compute_url_key

_DUPLICATE_ISSUES = (Issue.DUPLICATE_TITLE, Issue.DUPLICATE_DESCRIPTION, Issue.DUPLICATE_CONTENT)
_FETCH_ISSUES = (Issue.FAILED_PAGE, Issue.SUSPECT_PAGE, Issue.ERROR_PAGE)
# These describe the limits of a crawl, so the site has nothing to fix.
_COVERAGE_ISSUES = (Issue.MISSING_PAGE, *UNCHECKED_ISSUES)


def mark_changes(audit: CrawlAudit, audits: AuditRepository, previous: AuditSummary) -> None:
    """Set the `state` of `audit.findings`, and append the fixed findings of the stored audit `previous`."""
    evidence = _FixEvidence(audit, audits, previous)
    findings_by_issue = defaultdict(list)
    for finding in audit.findings:
        findings_by_issue[finding.issue].append(finding)
    for issue in Issue:
        findings = findings_by_issue[issue]
        urls = {finding.url for finding in findings}
        added_urls = urls.copy()
        candidates = []
        for old in audits.iter_findings(previous.crawl_id, FindingQuery(issue)):
            added_urls.discard(old.url)
            if old.url not in urls:
                candidates.append(old)
        # A later crawl can store a page under another spelling of its URL. A link has only one spelling.
        get_key = str if issue.info.has_referrers else compute_url_key
        shared_keys = {get_key(old.url) for old in candidates}.intersection(map(get_key, added_urls))
        for finding in findings:
            is_new = finding.url in added_urls and get_key(finding.url) not in shared_keys
            if not is_new:
                finding.state = FindingState.UNCHANGED
            elif not audits.is_target_unchecked(previous.crawl_id, finding.url.partition("#")[0]):
                finding.state = FindingState.NEW
        if issue in _COVERAGE_ISSUES:
            continue
        candidates = [old for old in candidates if get_key(old.url) not in shared_keys]
        if issue in _DUPLICATE_ISSUES:
            # A page also stops being a duplicate when the crawl does not reach the other pages of its group.
            open_groups = {old.group for old in candidates if not evidence.was_reached(old.url)}
            candidates = [old for old in candidates if old.group not in open_groups]
        audit.findings += (
            replace(old, state=FindingState.FIXED, page_id=None, referrer_count=0)
            for old in candidates
            if evidence.is_fixed(old)
        )


class _FixEvidence:
    def __init__(self, audit: CrawlAudit, audits: AuditRepository, previous: AuditSummary) -> None:
        self._audit = audit
        self._audits = audits
        self._previous = previous
        self._resolve_destination = audit.resolver.resolve_destination
        self._shows_links = cache(self._check_links_shown)

    def was_reached(self, url: str) -> bool:
        """Whether the crawl has the content of `url`, or knows that it was removed."""
        page = self._find_page(url)
        return page is not None and (page.is_audited or page.status_code in REMOVED_STATUS_CODES)

    def is_fixed(self, old: Finding) -> bool:
        """`old` is a finding of the previous audit that the current one lacks."""
        if old.issue in LINK_ISSUES:
            return self._is_link_fixed(old)
        page = self._find_page(old.url)
        if page is None or not page.is_usable:
            return False
        match old.issue:
            case Issue.MISSING_TITLE | Issue.DUPLICATE_TITLE:
                return bool(page.title) and page.is_audited
            case Issue.MISSING_DESCRIPTION | Issue.DUPLICATE_DESCRIPTION:
                return bool(page.description)
            case Issue.THIN_CONTENT:
                return page.is_thin is False
            case Issue.NOT_IN_SITEMAP | Issue.INVALID_SITEMAP_ENTRY:
                return page.is_audited and page.is_in_sitemap is not None
            case Issue.ORPHAN_PAGE:
                return page.url_key in self._audit.linked_keys
            case _:
                return page.is_audited or old.issue in _FETCH_ISSUES

    def _find_page(self, url: str) -> AuditedPage | None:
        return self._resolve_destination(normalize_page_url(url)).page

    def _is_link_fixed(self, old: Finding) -> bool:
        url, _, fragment = old.url.partition("#")
        destination = self._resolve_destination(url)
        links = self._audit.graph.incoming_links.get(url)
        is_target_ok = destination.status is LinkStatus.OK and not destination.needs_check
        if old.issue is Issue.BROKEN_ANCHOR:
            page = destination.page
            if page and page.final_url == url and page.anchor_hashes is None:
                return False  # The graph then lacks the page's links to itself.
            if links and any(link_fragment == fragment for _, link_fragment, _ in links.decode_links()):
                return page is not None and page.anchor_hashes is not None
        elif is_target_ok and (old.issue is Issue.BROKEN_LINK or not destination.redirect_urls):
            return True
        elif links:
            # Only a page that the built-in crawler read shows the number of redirects.
            page = destination.page
            is_hop_count_known = page is not None and page.anchor_hashes is not None
            return is_target_ok and old.issue is Issue.REDIRECT_CHAIN and is_hop_count_known
        referrers = self._audits.iter_referrers(self._previous.crawl_id, old)
        return bool(old.referrer_count) and all(self._shows_links(referrer.url) for referrer in referrers)

    def _check_links_shown(self, url: str) -> bool:
        """Whether the crawl would have seen a link that the previous crawl saw on the page `url`."""
        page = self._find_page(url)
        if page is None or not page.is_audited:
            return self.was_reached(url)
        return page.has_all_links or not self._previous.covers_navigation
