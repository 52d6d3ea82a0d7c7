"""Builders of stored sites and runs for GUI tests. The source `main` must exist."""

import uuid

from crawlmon.model import CrawlRequest
from crawlmon.model.site import SiteSettings
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from tests.support.crawls import add_reconciled_crawl, build_document

SITE_URL = "https://docs.example.com"
PAGE_COUNT = 20


def add_stored_site(workspace, name="Docs", **settings):
    request = CrawlRequest(urls=(SITE_URL,), page_limit=100)
    site = add_site(workspace.context, SiteSettings(name=name, source="main", request=request, **settings))
    workspace.refresh()
    return site


def add_run(workspace, site, *, texts=None, statuses=None):
    """Record a run of `PAGE_COUNT` pages. `texts` and `statuses` override pages by index."""
    texts = {index: f"Original text of article{index}." for index in range(PAGE_COUNT)} | (texts or {})
    documents = [
        build_document(f"{SITE_URL}/{index}", text, status=(statuses or {}).get(index, 200))
        for index, text in texts.items()
    ]
    crawl = add_reconciled_crawl(workspace.store, str(uuid.uuid4()), documents)
    run = record_run(workspace.store, site.id, crawl.id)
    workspace.refresh()
    return run


def add_quarantined_run(workspace, site):
    """Record a run that would remove 12 pages."""
    return add_run(workspace, site, statuses=dict.fromkeys(range(12), 404))


def list_column_texts(table, column_index):
    return [table.get_cells(row_index)[column_index].text for row_index in range(table.row_count)]
