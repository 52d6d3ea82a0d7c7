"""Imports saved crawl results, and parses URL lists."""

from crawlmon.importers.report import ImportReport
from crawlmon.importers.runner import import_file

__all__ = ["ImportReport", "import_file"]
