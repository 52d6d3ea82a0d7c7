"""The audit as an Excel workbook: a summary, a filterable sheet for each issue, and the fixed findings."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from crawlmon.export.audit.report import AuditReport, ReportRow
from crawlmon.export.formats.spreadsheet import shorten_cell
from crawlmon.export.formats.xlsx import MAX_ROWS_PER_SHEET, open_workbook
from crawlmon.model.audit import LINK_ISSUES, Issue, IssueSeverity
from crawlmon.utils.formatting import format_timestamp

_MAX_HYPERLINK_CHARACTERS = 2079
_MAX_SHEET_NAME_CHARACTERS = 31
_MAX_COLUMN_WIDTH = 70
_MAX_TEXT_WIDTH = 40
_FILTER_BUTTON_WIDTH = 4
_SUMMARY_COLUMN_WIDTHS = (26, 11, 11, 11, 11, 76)
# Excel reports a workbook as corrupt if a hyperlink is not a valid URI.
_HYPERLINK_PATTERN = re.compile(
    r"https?://[\w-]+(\.[\w-]+)*(:[0-9]{1,4}|:[1-6][0-9]{4})?([/?#][!-~]*)?", re.ASCII
)
_SEVERITY_COLORS = {IssueSeverity.ERROR: "#F8D7DA", IssueSeverity.WARNING: "#FFF3CD"}


class SheetLimits(NamedTuple):
    row_count: int
    hyperlink_count: int


_EXCEL_LIMITS = SheetLimits(MAX_ROWS_PER_SHEET, 65_530)


class _Column(NamedTuple):
    field: str  # Of ReportRow.
    header: str
    max_width: int = _MAX_COLUMN_WIDTH


_URL_FIELDS = ("url", "final_url", "referrer_url")
_GROUP_HEADERS = {
    Issue.DUPLICATE_TITLE: "Shared title",
    Issue.DUPLICATE_DESCRIPTION: "Shared description",
    Issue.DUPLICATE_CONTENT: "First copy",
    Issue.REDIRECT: "Site",
    Issue.REDIRECT_CHAIN: "Site",
}
_FIXED_COLUMNS = (_Column("issue", "Issue"), _Column("url", "URL"), _Column("detail", "Details"))


def write_audit_workbook(report: AuditReport, path: Path, limits: SheetLimits = _EXCEL_LIMITS) -> None:
    open_report, fixed_report = replace(report, lists_fixed=False), replace(report, lists_fixed=True)
    with open_workbook(path) as workbook:
        writer = _WorkbookWriter(workbook, limits)
        writer.write_summary(report)
        for issue in [] if report.lists_fixed else open_report.issues:
            rows = (
                row._replace(detail="") if row.detail == row.group else row
                for row in open_report.iter_rows(issue)
            )
            writer.write_table(issue.info.title, _select_columns(open_report, issue), rows)
        fixed_rows = (
            row._replace(issue=issue.info.title, detail=row.detail or row.group)
            for issue in fixed_report.issues
            for row in fixed_report.iter_rows(issue)
        )
        writer.write_table("Fixed", _FIXED_COLUMNS, fixed_rows)


def _select_columns(report: AuditReport, issue: Issue) -> list[_Column]:
    """The page to fix comes first. The details come last, where long text overflows instead of clipping."""
    used_fields: set[str] = set()
    for finding in report.iter_findings(issue):
        finding.detail = "" if finding.detail == finding.group else finding.detail
        used_fields.update(field for field in finding.__struct_fields__ if getattr(finding, field))
    is_link_issue = issue in LINK_ISSUES
    has_referrers = issue.info.has_referrers and "referrer_count" in used_fields
    has_title = "page_id" in used_fields and issue not in (Issue.MISSING_TITLE, Issue.DUPLICATE_TITLE)
    link_text = _Column("referrer_text", "Link text", _MAX_TEXT_WIDTH)
    candidates = (
        (_Column("referrer_url", "Page to fix"), is_link_issue),
        (link_text, is_link_issue),
        (_Column("url", "Link target" if is_link_issue else "URL"), True),
        (_Column("title", "Title", _MAX_TEXT_WIDTH), has_title and not is_link_issue),
        (_Column("group", _GROUP_HEADERS.get(issue, "Problem")), "group" in used_fields),
        (_Column("final_url", "Replace with"), issue in (Issue.REDIRECT, Issue.REDIRECT_CHAIN)),
        (_Column("state", "Since last crawl"), "state" in used_fields),
        (_Column("referrer_count", "Linking pages"), has_referrers),
        (_Column("referrer_title", "Page title", _MAX_TEXT_WIDTH), is_link_issue),
        (_Column("referrer_url", "First linking page"), has_referrers and not is_link_issue),
        (link_text, has_referrers and not is_link_issue),
        (_Column("detail", "Details"), "detail" in used_fields and issue is not Issue.REDIRECT),
    )
    return [column for column, is_shown in candidates if is_shown]


class _WorkbookWriter:
    """Writes every cell with an explicit type, so that no crawled text is evaluated as a formula."""

    def __init__(self, workbook: Any, limits: SheetLimits) -> None:
        self._workbook = workbook
        self._limits = limits
        self._header_format = workbook.add_format({"bold": True, "bg_color": "#E7EBF0", "bottom": 1})
        self._count_format = workbook.add_format({"num_format": "#,##0", "align": "center"})

    def write_summary(self, report: AuditReport) -> None:
        add_format, crawl, summary = self._workbook.add_format, report.crawl, report.summary
        sheet = self._add_sheet("Summary")
        sheet.hide_gridlines(2)
        for column_index, width in enumerate(_SUMMARY_COLUMN_WIDTHS):
            sheet.set_column(column_index, column_index, width)
        sheet.write_string(
            0, 0, shorten_cell(f"Site audit of {crawl.name}"), add_format({"bold": True, "size": 16})
        )
        previous_crawl = report.previous_crawl
        properties = {
            "Start URL": crawl.start_url,
            "Crawled": format_timestamp(crawl.started_at),
            "Compared with": previous_crawl and f"The crawl of {format_timestamp(previous_crawl.started_at)}",
            "Pages": f"{summary.page_count:,} pages with {summary.link_count:,} links",
            "Job id": crawl.qualified_id,
        }
        row_indexes = count(2)
        label_format = add_format({"bold": True})
        for label, text in chain(properties.items(), (("Note", note) for note in report.list_notes())):
            if text:
                sheet.write_string(row_index := next(row_indexes), 0, label, label_format)
                sheet.write_string(row_index, 1, shorten_cell(text))
        next(row_indexes)
        if not report.issue_counts:
            sheet.write_string(next(row_indexes), 0, "No findings.", label_format)
            return
        number_headers = ("Findings", "New", "Fixed") if summary.previous_crawl_id else ("Findings",)
        sheet.write_row(row_index := next(row_indexes), 0, ("Issue", "Severity"), self._header_format)
        number_header_format = add_format(
            {"bold": True, "bg_color": "#E7EBF0", "bottom": 1, "align": "right"}
        )
        sheet.write_row(row_index, 2, number_headers, number_header_format)
        advice_index = 2 + len(number_headers)
        sheet.set_column(advice_index, advice_index, _SUMMARY_COLUMN_WIDTHS[-1])
        advice_header_format = add_format({"bold": True, "bg_color": "#E7EBF0", "bottom": 1, "indent": 1})
        sheet.write_string(row_index, advice_index, "What to do", advice_header_format)
        for issue_count, row_index in zip(report.issue_counts, row_indexes, strict=False):
            info = issue_count.issue.info
            if issue_count.finding_count and not report.lists_fixed:
                sheet.write_url(row_index, 0, f"internal:'{info.title}'!A1", string=info.title)
            else:
                sheet.write_string(row_index, 0, info.title)
            color = _SEVERITY_COLORS.get(info.severity)
            sheet.write_string(
                row_index, 1, info.severity.capitalize(), color and add_format({"bg_color": color})
            )
            numbers = (issue_count.finding_count, issue_count.new_count, issue_count.fixed_count)
            sheet.write_row(row_index, 2, numbers[: len(number_headers)], add_format({"num_format": "#,##0"}))
            sheet.write_string(row_index, advice_index, info.advice, add_format({"indent": 1}))

    def write_table(self, name: str, columns: Sequence[_Column], rows: Iterable[ReportRow]) -> None:
        """Continue on further sheets at the row limit. Adds no sheet if `rows` is empty."""
        rows = iter(rows)
        for sheet_number, first_row in enumerate(rows, 1):
            suffix = f" {sheet_number}" if sheet_number > 1 else ""
            sheet = self._add_sheet(name[: _MAX_SHEET_NAME_CHARACTERS - len(suffix)] + suffix)
            self._fill_sheet(sheet, columns, chain([first_row], islice(rows, self._limits.row_count - 1)))

    def _add_sheet(self, name: str) -> Any:
        sheet = self._workbook.add_worksheet(name)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        return sheet

    def _fill_sheet(self, sheet: Any, columns: Sequence[_Column], rows: Iterable[ReportRow]) -> None:
        sheet.write_row(0, 0, [column.header for column in columns], self._header_format)
        widths = [len(column.header) + _FILTER_BUTTON_WIDTH for column in columns]
        hyperlink_count = row_index = 0
        for row_index, row in enumerate(rows, 1):
            for column_index, column in enumerate(columns):
                cell = getattr(row, column.field)
                if isinstance(cell, int):
                    sheet.write_number(row_index, column_index, cell, self._count_format)
                    continue
                widths[column_index] = max(widths[column_index], len(cell) + 1)
                is_linkable = column.field in _URL_FIELDS and hyperlink_count < self._limits.hyperlink_count
                if is_linkable and (hyperlink := _build_hyperlink(cell)):
                    hyperlink_count += 1
                    sheet.write_url(row_index, column_index, hyperlink, string=cell)
                elif cell:
                    sheet.write_string(row_index, column_index, shorten_cell(cell))
        for column_index, width in enumerate(widths):
            sheet.set_column(column_index, column_index, min(width, columns[column_index].max_width))
        sheet.freeze_panes(1, 0)
        sheet.repeat_rows(0)
        sheet.autofilter(0, 0, row_index, len(columns) - 1)


def _build_hyperlink(url: str) -> str:
    """Return "" unless `url` is an HTTP URL that Excel accepts."""
    hyperlink = quote(url, safe="%/:?#@!$&'()*+,;=", errors="replace")
    is_valid = len(hyperlink) <= _MAX_HYPERLINK_CHARACTERS and _HYPERLINK_PATTERN.fullmatch(hyperlink)
    return hyperlink if is_valid else ""
