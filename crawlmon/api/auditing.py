"""Runs the site audit, and converts it to the public result types."""

from collections.abc import Iterator

from crawlmon import model
from crawlmon.analysis.audit.completeness import describe_incompleteness
from crawlmon.api.results import Audit, Finding, Referrer
from crawlmon.export.audit import AuditReport
from crawlmon.model.audit import Issue
from crawlmon.services.audit import run_audit
from crawlmon.services.context import AppContext
from crawlmon.store import Store
from crawlmon.store.index import PageIndex


def check_crawl_links(context: AppContext, crawl: model.Crawl, *, include_external: bool) -> Audit:
    from crawlmon.services.link_check import check_links  # Slow to import.

    with PageIndex(context.store) as index:
        check_links(context, index, crawl.id, include_external=include_external)
    return audit_crawl(context.store, crawl)


def audit_crawl(store: Store, crawl: model.Crawl) -> Audit:
    with PageIndex(store) as index:
        report = AuditReport(index=index, summary=run_audit(index, crawl.id))
        return Audit(
            finding_counts={
                each.issue.value: each.finding_count for each in report.issue_counts if each.finding_count
            },
            is_complete=not describe_incompleteness(report.crawl),
            notes=tuple(report.list_notes()),
        )


def iter_findings(store: Store, crawl: model.Crawl, issue_name: str | None) -> Iterator[Finding]:
    if issue_name is not None and issue_name not in Issue:
        raise model.CrawlmonError(f"issue is {issue_name!r}, but must be one of {', '.join(Issue)}.")
    with PageIndex(store) as index:
        selected_issues = [Issue(issue_name)] if issue_name else []
        report = AuditReport(index=index, summary=run_audit(index, crawl.id), selected_issues=selected_issues)
        for issue in report.issues:
            for finding in report.iter_findings(issue):
                yield Finding(
                    issue=issue.value,
                    severity=issue.info.severity.value,
                    url=finding.url,
                    group=finding.group,
                    detail=finding.detail,
                    state=finding.state and finding.state.value,
                    referrers=tuple(
                        Referrer(url=each.url, text=each.text) for each in report.list_referrers(finding)
                    ),
                )
