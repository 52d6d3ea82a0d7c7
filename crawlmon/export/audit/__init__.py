"""Writes the findings of a site audit as JSON, CSV or an Excel workbook."""

import json
from collections.abc import Iterator
from pathlib import Path

from crawlmon.export.audit.report import AuditReport, ReportRow
from crawlmon.export.audit.workbook import write_audit_workbook
from crawlmon.export.destinations import wrap_os_errors, write_stream
from crawlmon.export.formats.csv import encode_csv_table, format_csv_cell
from crawlmon.model import CrawlmonError
from crawlmon.system.atomic_output import stage_file

__all__ = [
    "AuditReport",
    "iter_audit_csv_lines",
    "iter_audit_json_chunks",
    "save_audit_report",
    "validate_report_extension",
]

_REPORT_EXTENSIONS = (".xlsx", ".csv", ".json")


def validate_report_extension(path: Path) -> None:
    if path.suffix.lower() not in _REPORT_EXTENSIONS:
        raise CrawlmonError(f"The extension of {path.name} selects no format. Use .xlsx, .csv or .json.")


def save_audit_report(report: AuditReport, path: Path) -> None:
    """Write the format of the extension of `path` atomically, replacing any existing file."""
    validate_report_extension(path)
    with wrap_os_errors(path), stage_file(path) as staged_path:
        match path.suffix.lower():
            case ".xlsx":
                write_audit_workbook(report, staged_path)
            case ".csv":
                write_stream(iter_audit_csv_lines(report), staged_path)
            case _:
                write_stream(iter_audit_json_chunks(report), staged_path)


def iter_audit_csv_lines(report: AuditReport) -> Iterator[bytes]:
    rows = (map(format_csv_cell, row) for issue in report.issues for row in report.iter_rows(issue))
    return encode_csv_table(ReportRow._fields, rows)


def iter_audit_json_chunks(report: AuditReport) -> Iterator[bytes]:
    """Yield an array with one finding per line. Scripts rely on its keys."""
    yield b"["
    separator = b"\n"
    for issue in report.issues:
        for finding in report.iter_findings(issue):
            record = {
                "issue": issue,
                "severity": issue.info.severity,
                "url": finding.url,
                "status_code": finding.status_code,
                "group": finding.group,
                "detail": finding.detail,
                "final_url": finding.final_url or None,
                "state": finding.state,
                "referrers": [
                    {"url": each.url, "text": each.text} for each in report.list_referrers(finding)
                ],
            }
            # ASCII only, so that a terminal receives none of a page's control characters.
            yield separator + json.dumps(record).encode()
            separator = b",\n"
    yield b"\n]\n"
