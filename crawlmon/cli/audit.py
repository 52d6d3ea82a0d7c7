"""crawlmon audit."""

import sys
from dataclasses import replace
from difflib import get_close_matches
from itertools import islice

import click

from crawlmon.analysis.audit.completeness import describe_incompleteness
from crawlmon.cli.output import json_option, open_store, print_line, print_stderr, print_table
from crawlmon.cli.progress import show_progress
from crawlmon.cli.prompts import force_option, resolve_overwrite
from crawlmon.export.audit import (
    AuditReport,
    iter_audit_csv_lines,
    iter_audit_json_chunks,
    save_audit_report,
    validate_report_extension,
)
from crawlmon.export.destinations import is_stream, resolve_output_path
from crawlmon.ipc.engine_lock import lower_priority_if_engine_running
from crawlmon.model import CrawlmonError
from crawlmon.model.audit import LINK_ISSUES, Finding, FindingState, Issue, IssueSeverity
from crawlmon.services.audit import run_audit
from crawlmon.services.context import create_context
from crawlmon.store.index import PageIndex
from crawlmon.utils.formatting import pluralize

FINDINGS_EXIT_CODE = 3

_MAX_FINDINGS = {IssueSeverity.ERROR: 10, IssueSeverity.WARNING: 3, IssueSeverity.NOTICE: 0}
_MAX_REFERRERS = 3
_SEVERITY_COLORS = {IssueSeverity.ERROR: "red", IssueSeverity.WARNING: "yellow"}
# Otherwise `--no-external --fail-on notice` would fail on the links that it was told to skip.
_ISSUES_IN_SEVERITIES = [issue for issue in Issue if issue is not Issue.UNCHECKED_EXTERNAL_LINK]
_ISSUES_BY_NAME = {issue.value: [issue] for issue in Issue} | {
    severity.value: [
        issue for issue in _ISSUES_IN_SEVERITIES if list(IssueSeverity).index(issue.info.severity) <= rank
    ]
    for rank, severity in enumerate(IssueSeverity)
}


def _parse_issues(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> set[Issue]:
    issues: set[Issue] = set()
    for value in values:
        # An empty value, such as an unset CI variable, must not disable the check.
        for text in [text.strip() for text in value.split(",") if text.strip()] or [""]:
            name = text.lower().replace("-", "_").replace(" ", "_")
            if (matches := _ISSUES_BY_NAME.get(name) or _ISSUES_BY_NAME.get(name.removesuffix("s"))) is None:
                suggestion = "".join(
                    f" Did you mean {each}?" for each in get_close_matches(name, _ISSUES_BY_NAME, 1)
                )
                raise click.BadParameter(
                    f"{text[:50]!r} is not an issue.{suggestion} Choose from {', '.join(_ISSUES_BY_NAME)}."
                )
            issues.update(matches)
    return issues


@click.command(
    "audit",
    epilog=f"ISSUE is one of {', '.join(Issue)}; "
    "or error, warning or notice for every issue of at least that severity.",
)
@click.argument("job_id")
@click.option("--check-links", is_flag=True, help="First request the link targets that were not crawled.")
@click.option("--no-external", is_flag=True, help="With --check-links, skip links to other sites.")
@click.option(
    "--issue",
    "selected_issues",
    metavar="ISSUE",
    multiple=True,
    callback=_parse_issues,
    help="List only this issue, with all of its findings. Repeatable, or comma-separated.",
)
@click.option("--fixed", "lists_fixed", is_flag=True, help="List what was fixed since the previous crawl.")
@click.option("--output", "-o", metavar="PATH", help="Write a .xlsx, .csv or .json file; - prints CSV.")
@force_option
@json_option
@click.option(
    "--fail-on",
    "failing_issues",
    metavar="ISSUE",
    multiple=True,
    callback=_parse_issues,
    help=f"Exit with {FINDINGS_EXIT_CODE} if this issue is found. Repeatable, or comma-separated.",
)
@click.option("--allow-incomplete", is_flag=True, help="With --fail-on, let an incomplete crawl pass.")
def audit_crawl_command(
    job_id: str,
    check_links: bool,
    no_external: bool,
    selected_issues: set[Issue],
    lists_fixed: bool,
    output: str | None,
    force: bool,
    as_json: bool,
    failing_issues: set[Issue],
    allow_incomplete: bool,
) -> None:
    """List the broken links, redirects, duplicates and other issues of a crawl, most severe first.

    Sends no request without --check-links. With --fail-on, a crawl that is unfinished, empty or cut short
    by its page limit exits with 1.
    """
    if no_external and not check_links:
        raise click.UsageError("--no-external requires --check-links.")
    if allow_incomplete and not failing_issues:
        raise click.UsageError("--allow-incomplete requires --fail-on.")
    stream = output if output and is_stream(output) else None
    if stream and as_json:
        raise click.UsageError("--json and --output cannot both write to standard output.")
    store = open_store()
    crawl_id = store.crawls.resolve_reference(job_id).id
    if path := None if output is None or stream else resolve_output_path(output):
        validate_report_extension(path)
        resolve_overwrite(path, store.data_directory, force=force)
    lower_priority_if_engine_running(store.data_directory)
    index = click.get_current_context().with_resource(PageIndex(store))
    with show_progress("Auditing") as on_progress:
        summary = run_audit(index, crawl_id, on_progress)
    if check_links:
        _check_links(index, crawl_id, include_external=not no_external)
        summary = run_audit(index, crawl_id)
    report = AuditReport(
        index=index, summary=summary, selected_issues=selected_issues, lists_fixed=lists_fixed
    )
    if path:
        with show_progress("Writing") as on_progress:
            save_audit_report(replace(report, on_progress=on_progress), path)
    if stream or as_json:
        with click.open_file(stream or "-", "wb") as file:
            file.writelines(iter_audit_csv_lines(report) if stream else iter_audit_json_chunks(report))
    else:
        if not path:
            _print_findings(report)
        _print_counts(report)
    for note in report.list_notes():
        print_stderr(note)
    unchecked_count = summary.unchecked_internal_count + summary.unchecked_external_count
    if unchecked_count and not (check_links or store.link_checks.get_version(crawl_id)[0]):
        print_stderr("Add --check-links to request them.")
    if path:
        print_stderr(f"Wrote {path}.")
    _enforce_conditions(report, failing_issues, allow_incomplete=allow_incomplete)


def _check_links(index: PageIndex, crawl_id: int, *, include_external: bool) -> None:
    from crawlmon.services.link_check import check_links  # Slow to import.

    with show_progress("Checking links") as on_progress:
        report = check_links(
            create_context(index.store),
            index,
            crawl_id,
            include_external=include_external,
            on_progress=on_progress,
        )
    print_stderr(report.message)


def _enforce_conditions(report: AuditReport, failing_issues: set[Issue], *, allow_incomplete: bool) -> None:
    failures = [
        f"{count.issue} ({count.finding_count:,})"
        for count in report.summary.issue_counts
        if count.finding_count and count.issue in failing_issues
    ]
    if failures:
        print_stderr(f"Failed on {', '.join(failures)}.")
        sys.exit(FINDINGS_EXIT_CODE)
    if failing_issues and not report.crawl.assessment.usable_count:
        raise CrawlmonError("--fail-on cannot pass a crawl that has no usable page.")
    if failing_issues and not allow_incomplete and describe_incompleteness(report.crawl):
        raise CrawlmonError("--fail-on cannot pass an incomplete crawl without --allow-incomplete.")


def _print_findings(report: AuditReport) -> None:
    is_unabridged = bool(report.selected_issues) or report.lists_fixed
    for count in report.issue_counts:
        issue, finding_count = count.issue, report.count_listed_findings(count)
        limit = finding_count if is_unabridged else min(finding_count, _MAX_FINDINGS[issue.info.severity])
        if not limit:
            continue
        heading = f"{issue.info.title}: {finding_count:,}{' fixed' if report.lists_fixed else ''}"
        click.secho(heading, bold=True, fg=_SEVERITY_COLORS.get(issue.info.severity))
        for finding in islice(report.iter_findings(issue), limit):
            _print_finding(report, finding, None if is_unabridged else _MAX_REFERRERS)
        if finding_count > limit:
            print_line(f"  {finding_count - limit:,} more; --issue {issue} lists all.")
        print_line("")


def _print_finding(report: AuditReport, finding: Finding, max_referrers: int | None) -> None:
    marker = "[new]" if finding.state is FindingState.NEW else ""
    match finding.issue:
        case Issue.DUPLICATE_TITLE | Issue.DUPLICATE_DESCRIPTION:
            detail = f'"{finding.group}"'
        case Issue.DUPLICATE_CONTENT:
            detail = "First copy" if finding.url == finding.group else f"Same text as {finding.group}"
        case _:
            detail = finding.detail or finding.group
    print_line("  ".join(("", *filter(None, (finding.url, detail, marker)))))
    referrers = report.list_referrers(finding, max_referrers if finding.issue in LINK_ISSUES else 1)
    for referrer in referrers:
        print_line(f"      on {referrer.url}" + (f'  "{referrer.text}"' if referrer.text else ""))
    if referrers and (omitted_count := finding.referrer_count - len(referrers)):
        print_line(f"      and on {pluralize(omitted_count, 'more page')}")


def _print_counts(report: AuditReport) -> None:
    summary = report.summary
    column_count = 5 if summary.previous_crawl_id else 3
    if report.issue_counts:
        rows = (
            (
                count.issue.value,
                count.issue.info.severity.value,
                count.finding_count,
                count.new_count,
                count.fixed_count,
            )
            for count in report.issue_counts
        )
        print_table(
            ("Issue", "Severity", "Findings", "New", "Fixed")[:column_count],
            (row[:column_count] for row in rows),
        )
    else:
        print_line("No findings of the selected issues." if report.selected_issues else "No findings.")
    comparison = f", compared with {report.previous_crawl.qualified_id}" if report.previous_crawl else ""
    page_text, link_text = pluralize(summary.page_count, "page"), pluralize(summary.link_count, "link")
    print_line(f"Audited {page_text} and {link_text}{comparison}.")
