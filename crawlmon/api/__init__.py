"""The public Python API. docs/api.md documents each name in `__all__`; all other modules are internal."""

from crawlmon.api.client import Client
from crawlmon.api.results import (
    Audit,
    Change,
    Chunk,
    Crawl,
    Delta,
    ExportResult,
    Finding,
    Page,
    Referrer,
    Run,
    SearchHit,
    Site,
)
from crawlmon.model import CrawlmonError

__all__ = [
    "Audit",
    "Change",
    "Chunk",
    "Client",
    "Crawl",
    "CrawlmonError",
    "Delta",
    "ExportResult",
    "Finding",
    "Page",
    "Referrer",
    "Run",
    "SearchHit",
    "Site",
]
