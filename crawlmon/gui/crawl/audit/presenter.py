"""Derives the cells, choices and text of the Audit tab."""

from collections.abc import Sequence

from crawlmon.gui.links import build_url_cell
from crawlmon.gui.widgets.table import Cell
from crawlmon.model import Severity
from crawlmon.model.audit import (
    UNCHECKED_ISSUES,
    AuditSummary,
    Finding,
    FindingGroup,
    FindingQuery,
    FindingState,
    Issue,
    IssueCount,
    IssueSeverity,
)
from crawlmon.utils.formatting import pluralize

_ICONS_AND_SEVERITIES = {
    IssueSeverity.ERROR: ("✕", Severity.BAD),
    IssueSeverity.WARNING: ("!", Severity.WARNING),
    IssueSeverity.NOTICE: ("i", Severity.ACTIVE),
}


def count_findings(summary: AuditSummary, severity: IssueSeverity) -> int:
    return sum(count.finding_count for count in summary.issue_counts if count.issue.info.severity is severity)


def format_headline(summary: AuditSummary) -> str:
    error_count = count_findings(summary, IssueSeverity.ERROR)
    warning_count = count_findings(summary, IssueSeverity.WARNING)
    if not (error_count or warning_count):
        return "No errors or warnings"
    return f"{pluralize(error_count, 'error')}, {pluralize(warning_count, 'warning')}"


def format_changes(summary: AuditSummary) -> str:
    if summary.previous_crawl_id is None:
        return ""
    counts = [count for count in summary.issue_counts if count.issue not in UNCHECKED_ISSUES]
    text = _format_change_counts(
        sum(count.new_count for count in counts), sum(count.fixed_count for count in counts)
    )
    return f"{text or 'No change'} since the previous crawl"


def _format_change_counts(new_count: int, fixed_count: int) -> str:
    return ", ".join(
        f"{count:,} {label}" for count, label in ((new_count, "new"), (fixed_count, "fixed")) if count
    )


def build_issue_cells(count: IssueCount) -> list[Cell]:
    """Return a chip with the finding count and an icon for the severity, then the title and the changes."""
    info = count.issue.info
    count_text = f"{count.finding_count:,}"
    if count.issue in UNCHECKED_ISSUES:
        tooltip = f"{pluralize(count.finding_count, 'URL')}, not known to be broken"
        return [Cell(f"? {count_text}", is_chip=True, tooltip=tooltip), Cell(info.title, is_muted=True)]
    icon, severity = _ICONS_AND_SEVERITIES[info.severity] if count.finding_count else ("✓", Severity.GOOD)
    changes = _format_change_counts(count.new_count, count.fixed_count)
    return [
        Cell(
            f"{icon} {count_text}",
            severity,
            is_chip=True,
            tooltip=pluralize(count.finding_count, info.severity),
        ),
        Cell(info.title, suffix=changes and f"· {changes}"),
    ]


def list_notes(summary: AuditSummary) -> list[str]:
    """Return sentences on what the audit does not cover."""
    if not summary.unchecked_external_count:
        return summary.notes
    count_text = pluralize(summary.unchecked_external_count, "external link was", "external links were")
    return [f"{count_text} not checked, or could not be checked.", *summary.notes]


def build_coverage_cells(summary: AuditSummary) -> list[Cell]:
    note_count = len(list_notes(summary))
    suffix = f"· {pluralize(note_count, 'gap')}" if note_count else ""
    return [Cell(""), Cell("Audit coverage", is_muted=True, suffix=suffix)]


def build_query_choices(count: IssueCount, groups: Sequence[FindingGroup]) -> list[tuple[str, object]]:
    """Return the (label, `FindingQuery`) choices that narrow the findings of one issue."""
    issue = count.issue
    choices = [
        ("All", count.finding_count, FindingQuery(issue)),
        ("New", count.new_count, FindingQuery(issue, state=FindingState.NEW)),
        ("Fixed", count.fixed_count, FindingQuery(issue, state=FindingState.FIXED)),
    ]
    if len(groups) > 1:
        choices += [
            (group.group[:120] or "Other", group.finding_count, FindingQuery(issue, group.group))
            for group in groups
        ]
    return [
        (f"{label} ({finding_count:,})", query) for label, finding_count, query in choices if finding_count
    ]


def build_finding_cells(finding: Finding, host: str) -> list[Cell]:
    url_cell = build_url_cell(finding.url, host, finding.final_url)
    if finding.state in (FindingState.NEW, FindingState.FIXED) and finding.issue not in UNCHECKED_ISSUES:
        severity = Severity.GOOD if finding.state is FindingState.FIXED else Severity.WARNING
        state_cell = Cell(finding.state, severity, is_chip=True)
    else:
        state_cell = Cell("")
    # The group of a redirect only says whether it is internal.
    cause = "" if finding.issue in (Issue.REDIRECT, Issue.REDIRECT_CHAIN) else finding.group
    return [url_cell, state_cell, Cell(cause, is_muted=True)]
