"""The findings about the targets of links."""

from collections import defaultdict
from collections.abc import Iterator

from crawlmon.analysis.audit.anchors import is_anchor_missing
from crawlmon.analysis.audit.destinations import Destination
from crawlmon.model.audit import Finding, Issue, LinkStatus
from crawlmon.store.index.link_targets import IncomingLinks


def find_link_issues(
    url: str, destination: Destination, links: IncomingLinks, *, is_internal: bool
) -> Iterator[Finding]:
    status = destination.status

    def build_finding(issue: Issue, group: str) -> Finding:
        return Finding(
            issue,
            url,
            group,
            destination.description,
            destination.status_code,
            destination.final_url,
            destination.page.id if destination.page else None,
            links.page_count,
        )

    if status is LinkStatus.BROKEN and links.page_count:
        yield build_finding(Issue.BROKEN_LINK, destination.cause)
        return
    if status is LinkStatus.UNVERIFIED and links.page_count:
        yield build_finding(Issue.UNVERIFIED_LINK, destination.cause)
    elif status is LinkStatus.NOT_CHECKED:
        issue = Issue.NOT_CRAWLED if is_internal else Issue.UNCHECKED_EXTERNAL_LINK
        yield build_finding(issue, destination.cause)
    if hop_count := len(destination.redirect_urls):
        group = "Internal" if is_internal else "External"
        yield build_finding(Issue.REDIRECT if hop_count == 1 else Issue.REDIRECT_CHAIN, group)
    page = None if destination.replaces_fragment else destination.page
    if links.has_fragments and page and page.anchor_hashes is not None:
        anchor_hashes = set(page.anchor_hashes)
        page_indexes_by_fragment = defaultdict(set)
        for page_index, fragment, _ in links.decode_links():
            if fragment and is_anchor_missing(fragment, anchor_hashes):
                page_indexes_by_fragment[fragment].add(page_index)
        for fragment, page_indexes in page_indexes_by_fragment.items():
            finding = build_finding(Issue.BROKEN_ANCHOR, "")
            finding.url = f"{url}#{fragment}"
            finding.detail = "The page has no element with this id or name."
            finding.referrer_count = len(page_indexes)
            yield finding
