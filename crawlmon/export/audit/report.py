"""Selects the findings of an audit, and flattens them to spreadsheet rows."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from crawlmon.model.audit import (
    LINK_ISSUES,
    AuditSummary,
    Finding,
    FindingQuery,
    FindingState,
    Issue,
    IssueCount,
    Referrer,
)
from crawlmon.store.index import PageIndex
from crawlmon.utils.formatting import format_timestamp, strip_control_characters
from crawlmon.utils.progress import ProgressCallback, ignore_progress

_FINDINGS_PER_BATCH = 500


class ReportRow(NamedTuple):
    """The fields are the documented CSV columns."""

    issue: str
    severity: str
    url: str
    title: str
    status_code: int | None
    group: str
    detail: str
    final_url: str
    state: str
    referrer_count: int
    referrer_url: str
    referrer_title: str
    referrer_text: str


@dataclass(kw_only=True)
class AuditReport:
    index: PageIndex
    summary: AuditSummary
    selected_issues: Collection[Issue] = ()  # Empty selects every issue.
    lists_fixed: bool = False  # Lists the fixed findings instead of the open ones.
    on_progress: ProgressCallback = ignore_progress

    def __post_init__(self) -> None:
        crawls = self.index.store.crawls
        self.crawl = crawls.require_by_id(self.summary.crawl_id)
        self.previous_crawl = crawls.get_by_id(self.summary.previous_crawl_id or 0)
        self.issue_counts = [
            count
            for count in self.summary.issue_counts
            if not self.selected_issues or count.issue in self.selected_issues
        ]
        self.issues = [count.issue for count in self.issue_counts if self.count_listed_findings(count)]

    def list_notes(self) -> list[str]:
        """Return sentences that name what the audit did not check."""
        summary = self.summary
        check_count, checked_at = self.index.store.link_checks.get_version(self.crawl.id)
        notes = [f"The last link check was at {format_timestamp(checked_at)}."] if check_count else []
        if summary.unchecked_internal_count or summary.unchecked_external_count:
            notes.append(
                f"Link targets that were not checked, or could not be: {summary.unchecked_internal_count:,} "
                f"internal, {summary.unchecked_external_count:,} external."
            )
        return summary.notes + notes

    def count_listed_findings(self, count: IssueCount) -> int:
        return count.fixed_count if self.lists_fixed else count.finding_count

    def iter_findings(self, issue: Issue) -> Iterator[Finding]:
        query = FindingQuery(issue, state=FindingState.FIXED if self.lists_fixed else None)
        return self.index.audits.iter_findings(self.crawl.id, query)

    def list_referrers(self, finding: Finding, limit: int | None = None) -> list[Referrer]:
        return self.index.audits.list_referrers(self.crawl.id, finding, limit=limit)

    def iter_rows(self, issue: Issue) -> Iterator[ReportRow]:
        """Yield one row per referrer for LINK_ISSUES, and otherwise one with the first referrer."""
        counts = [self.count_listed_findings(count) for count in self.issue_counts]
        completed_count = sum(counts[: [count.issue for count in self.issue_counts].index(issue)])
        for findings in batched(self.iter_findings(issue), _FINDINGS_PER_BATCH, strict=False):
            page_ids = [finding.page_id for finding in findings if finding.page_id is not None]
            titles = {page.id: page.title for page in self.index.store.pages.list_by_ids(page_ids)}
            for finding in findings:
                self.on_progress(completed_count, sum(counts))
                completed_count += 1
                referrers = self.list_referrers(finding, None if issue in LINK_ISSUES else 1)
                for referrer in referrers or [Referrer(url="", text="", title="", page_id=0)]:
                    row = ReportRow(
                        issue=issue.value,
                        severity=issue.info.severity.value,
                        url=finding.url,
                        title=titles.get(finding.page_id or 0, ""),
                        status_code=finding.status_code,
                        group=finding.group,
                        detail=finding.detail,
                        final_url=finding.final_url,
                        state=finding.state or "",
                        referrer_count=finding.referrer_count,
                        referrer_url=referrer.url,
                        referrer_title=referrer.title,
                        referrer_text=referrer.text,
                    )
                    yield _sanitize_row(row)


def _sanitize_row(row: ReportRow) -> ReportRow:
    """Replace control characters: CSV can go to a terminal, and an override can reverse a cell's text."""
    return ReportRow._make(
        strip_control_characters(value) if isinstance(value, str) and not value.isprintable() else value
        for value in row
    )
