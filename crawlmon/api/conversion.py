"""Converts internal structs to the public result types."""

import time
from datetime import UTC, datetime

from crawlmon import model
from crawlmon.api.results import Crawl, Page, Run, SearchHit, Site
from crawlmon.documents.document import Document
from crawlmon.model import site as site_model
from crawlmon.model.health import SuspectReason
from crawlmon.pipeline.records import compute_stable_id
from crawlmon.services.crawl_summary import summarize_stored_crawl
from crawlmon.store import Store, index
from crawlmon.store.pages import PageRow


def convert_timestamp(epoch_seconds: float) -> datetime:
    return datetime.fromtimestamp(epoch_seconds, UTC)


def convert_crawl(store: Store, crawl: model.Crawl) -> Crawl:
    return Crawl(
        id=crawl.qualified_id,
        name=crawl.name,
        status=crawl.status.value,
        reconciled=crawl.reconciled,
        health=crawl.health.value if crawl.health else None,
        page_count=crawl.page_count,
        failure_count=crawl.failure_count,
        suspect_count=crawl.suspect_count,
        started_at=convert_timestamp(crawl.started_at),
        summary=summarize_stored_crawl(store, crawl, time.time()).text,
    )


def convert_site(site: site_model.Site) -> Site:
    return Site(
        name=site.name,
        url=site.settings.request.urls[0],
        page_count=site.page_count,
        revision=site.revision,
        updated_at=None if site.updated_at is None else convert_timestamp(site.updated_at),
        is_quarantined=site.quarantined_run_id is not None,
    )


def convert_run(store: Store, run: site_model.SiteRun) -> Run:
    crawl = store.crawls.get_by_id(run.crawl_id or 0)
    return Run(
        status=run.status.value,
        message=convert_crawl(store, crawl).summary if crawl and run.status.is_active else run.message,
        crawl_id=crawl.qualified_id if crawl else None,
        added_count=run.added_count,
        changed_count=run.changed_count,
        removed_count=run.removed_count,
    )


def convert_page(
    row: PageRow, document: Document, occurrence: int, suspect_reason: SuspectReason | None
) -> Page:
    return Page(
        id=compute_stable_id(row.url, occurrence),
        url=row.url,
        title=row.title,
        status_code=row.status_code,
        suspect_reason=suspect_reason.value if suspect_reason else None,
        markdown=document.markdown or "",
    )


def convert_hit(store: Store, hit: index.SearchHit, crawl: model.Crawl) -> SearchHit:
    site = store.sites.get_by_id(crawl.site_id or 0) if crawl.is_snapshot else None
    return SearchHit(
        url=hit.page.url,
        title=hit.page.title,
        snippet=hit.snippet,
        site=site.name if site else None,
        crawl_id=None if site else crawl.qualified_id,
    )
