"""Streams a crawl snapshot to an output in bounded memory: plan -> pages -> exporter -> destination."""

from crawlmon.export.estimate import ExportEstimate, estimate_export, estimate_incremental_export
from crawlmon.export.exporter import FormatInfo
from crawlmon.export.formats import EXPORTERS, get_exporter, infer_exporter
from crawlmon.export.plan import plan_export
from crawlmon.export.report import ExportReport
from crawlmon.export.request import STANDARD_OUTPUT, ExportRequest, OutputExistsError
from crawlmon.export.runner import export_crawl, remove_staged_output
from crawlmon.pipeline.selection import ExclusionReason, PageSelection

__all__ = [
    "EXPORTERS",
    "STANDARD_OUTPUT",
    "ExclusionReason",
    "ExportEstimate",
    "ExportReport",
    "ExportRequest",
    "FormatInfo",
    "OutputExistsError",
    "PageSelection",
    "estimate_export",
    "estimate_incremental_export",
    "export_crawl",
    "get_exporter",
    "infer_exporter",
    "plan_export",
    "remove_staged_output",
]
