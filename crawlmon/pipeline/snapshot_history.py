"""The clean versions that a snapshot's pages had between an earlier revision and the current one."""

from bisect import bisect_right
from collections import defaultdict

from crawlmon.documents.document import is_error_status
from crawlmon.model.site import RunStatus, Site, SnapshotEntry
from crawlmon.pipeline.cleaning import TextCleaner, read_snapshot_cleaners
from crawlmon.pipeline.records import PageVersion
from crawlmon.store import Store
from crawlmon.store.errors import CrawlDeletedError, DamagedDataError
from crawlmon.store.pages import PageRow


class SnapshotHistory:
    """Covers the revisions from `since_revision` to the one before `site.revision`."""

    def __init__(self, store: Store, site: Site, since_revision: int) -> None:
        self._store = store
        self._since_revision = since_revision
        self._site_revision = site.revision
        self._cleaners = read_snapshot_cleaners(store, site.snapshot_crawl_id)
        # For each URL, the revisions that changed its page, and the page before each of them.
        self._old_pages: defaultdict[str, dict[int, PageRow | None]] = defaultdict(dict)
        crawl_ids_by_revision = {
            run.revision: run.crawl_id
            for run in store.sites.list_stored_runs(site.id)
            if run.status is RunStatus.ACCEPTED and run.added_count + run.changed_count + run.removed_count
        }
        revisions = range(since_revision + 1, site.revision + 1)
        # Without a revision, the consumer can hold any version, and reading all of them is slow.
        self._is_complete = (
            0 < since_revision <= site.revision
            and all(revision in crawl_ids_by_revision for revision in revisions)
            and any(revision <= since_revision for revision in self._cleaners)
        )
        for revision in revisions if self._is_complete else ():
            for change in store.snapshots.list_changes(crawl_ids_by_revision[revision] or 0):
                self._old_pages[change.url][revision] = change.old_page

    def read_versions(self, entry: SnapshotEntry) -> list[PageVersion] | None:
        """Return the versions of the page of `entry`, or None if one is unknown, as after deleting a run."""
        old_pages = self._old_pages.get(entry.url, {})
        if not self._is_complete or (
            entry.revision > self._since_revision and entry.revision not in old_pages
        ):
            return None
        change_revisions, cleaner_revisions = list(old_pages), list(self._cleaners)
        current_page = self._store.pages.list_by_ids([entry.page_id])[0] if entry.page_id else None
        pages = [*old_pages.values(), current_page]
        versions = []
        for revision in {self._since_revision, *change_revisions, *cleaner_revisions}:
            if self._since_revision <= revision < self._site_revision:
                page = pages[bisect_right(change_revisions, revision)]
                cleaner = self._cleaners[cleaner_revisions[bisect_right(cleaner_revisions, revision) - 1]]
                try:
                    versions.append(self._read_version(page, cleaner))
                except CrawlDeletedError, DamagedDataError:
                    return None
        return versions

    def _read_version(self, page: PageRow | None, cleaner: TextCleaner) -> PageVersion:
        if page is None or is_error_status(page.status_code):
            return PageVersion("", "")
        document = self._store.pages.read_document(page)
        return PageVersion(page.title, cleaner.clean_text(document, page.url, page.title))
