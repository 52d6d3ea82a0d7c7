"""Builders that write crawls directly to a store, for tests of the code that reads them."""

import json

from crawlmon.model import Crawl, JobStatus, PageOrigin, PageUpdate, ProgressUpdate, RemoteJob, Source
from crawlmon.model.crawl import ProviderStats

SOURCE = Source("main", "firecrawl")
NOW = 1_800_000_000


def build_crawl(**fields):
    """Build a Crawl that is not stored. `fields` can include the fields of ProviderStats."""
    stats = {name: fields.pop(name) for name in ProviderStats.__struct_fields__ if name in fields}
    identity = {"id": 1, "source": "main", "provider": "firecrawl", "job_id": "job"}
    timestamps = {"first_seen_at": NOW, "started_at": NOW, "last_activity_at": NOW}
    return Crawl(**identity | timestamps | fields, provider_stats=ProviderStats(**stats))


def build_document(url, markdown="Some text.", title="", status=200, **metadata):
    return {
        "markdown": markdown,
        "metadata": {"sourceURL": url, "title": title, "statusCode": status, **metadata},
    }


def add_pages(store, job_id, documents, *, origin=PageOrigin.WEBHOOK, updates=(), source=SOURCE):
    """Append `documents` and apply `updates` to the crawl `job_id`, creating it if it does not exist."""
    with store.write() as transaction:
        crawl = transaction.attach_job(source, RemoteJob(job_id))
        for document in documents:
            document_json = json.dumps(document).encode()
            metadata = document["metadata"]
            page = PageUpdate(
                key=f"page {crawl.page_count}",
                url=metadata["sourceURL"],
                start=0,
                end=len(document_json),
                final_url=metadata.get("url", ""),
                title=metadata["title"],
                status_code=metadata["statusCode"],
            )
            transaction.apply_updates(crawl, document_json, [page], origin)
        transaction.apply_updates(crawl, b"", updates, origin)
    return crawl


def add_reconciled_crawl(store, job_id, documents, *, failures=(), **progress):
    crawl = add_pages(store, job_id, documents, updates=failures)
    with store.write() as transaction:
        crawl = transaction.find_crawl(crawl.id)
        crawl.apply_progress(
            ProgressUpdate(
                **{"status": JobStatus.COMPLETED, "reported_page_count": crawl.page_count} | progress
            ),
            transaction.now,
        )
        crawl.reconciled_page_count = crawl.page_count
    return crawl


def delete_crawl(store, crawl):
    with store.write() as transaction:
        transaction.delete_crawl(crawl)


def read_imported_pages(store, report):
    return [
        (row.url, row.title, row.status_code, store.pages.read_document(row).markdown)
        for row in store.pages.iter_pages(report.crawl_id, report.page_count)
    ]


def fetch_index_rows(index, query, start, row_count):
    """Return `row_count` results of `query` from row index `start`, with the calls of the page table."""
    page_ids = index.get_page_ids(query, [range(start, start + row_count)])
    return index.attach_stats(index.store.pages.list_by_ids(page_ids))
