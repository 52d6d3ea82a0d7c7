"""Assesses the pages of a crawl, and compares two crawls of a site."""

from crawlmon.analysis.changes import ChangeType, Comparison, PageChange
from crawlmon.analysis.comparison import compare_crawls, find_previous_crawl, require_previous_crawl
from crawlmon.analysis.diff import diff_pages

__all__ = [
    "ChangeType",
    "Comparison",
    "PageChange",
    "compare_crawls",
    "diff_pages",
    "find_previous_crawl",
    "require_previous_crawl",
]
