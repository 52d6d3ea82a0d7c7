"""The idempotent write path that webhooks, polls and imports share."""

import hashlib
from collections.abc import Iterable
from typing import cast

import msgspec

from crawlmon.model import (
    Crawl,
    CrawlRequest,
    Delivery,
    DeliveryStatus,
    JobKind,
    PageFailure,
    PageOrigin,
    PageUpdate,
    ProgressUpdate,
    RemoteJob,
    ResultUpdate,
    Source,
    Update,
    WebhookEvent,
)
from crawlmon.model.crawl import get_host
from crawlmon.store.database import fetch_value
from crawlmon.store.page_identity import claim_retried_page, resolve_page_key
from crawlmon.store.pages import PageRow, build_page_id, get_page_index
from crawlmon.store.repositories import Repositories

_NO_CRAWL_ID = 0
_UUID7_TIMESTAMP_LENGTH = 13  # Length of the prefix that holds a UUIDv7's millisecond timestamp.
# A polled page counts as delivered if its webhook follows within this time.
_WEBHOOK_GRACE_SECONDS = 60


class Transaction:
    """The changes of one transaction. Callers may mutate the crawls it returns; `save_crawls` writes them."""

    def __init__(self, repositories: Repositories, now: float) -> None:
        self.store = repositories
        self.now = now
        self._db = repositories.db
        self._crawls: dict[tuple[str, str], Crawl] = {}
        self._initial_page_counts: dict[int, tuple[int, int]] = {}

    def get_or_create_crawl(self, source: Source, job_id: str, kind: JobKind = JobKind.CRAWL) -> Crawl | None:
        """Return the crawl of `job_id`, creating it if necessary, or None if the job has a tombstone."""
        if crawl := self._crawls.get((source.name, job_id)):
            return crawl
        if crawl := self.store.crawls.get_by_job_id(source.name, job_id):
            return self._track_crawl(crawl)
        if fetch_value(
            self._db, "SELECT 1 FROM tombstones WHERE source = ? AND job_id = ?", source.name, job_id
        ):
            return None
        return self._create_crawl(source, job_id, kind)

    def find_crawl(self, crawl_id: int) -> Crawl | None:
        crawl = self.store.crawls.get_by_id(crawl_id)
        return crawl and (self._crawls.get((crawl.source, crawl.job_id)) or self._track_crawl(crawl))

    def attach_job(self, source: Source, job: RemoteJob, request: CrawlRequest | None = None) -> Crawl:
        """Create or update the crawl of `job`. Removes its tombstone, so a deleted job can be attached."""
        self._db.execute("DELETE FROM tombstones WHERE source = ? AND job_id = ?", (source.name, job.job_id))
        crawl = self.get_or_create_crawl(source, job.job_id, job.kind)
        assert crawl is not None
        if request:
            crawl.label = request.label
            crawl.requested_page_limit = None if request.is_batch else request.page_limit
            encoded = msgspec.json.encode(request).decode()
            self._db.execute("REPLACE INTO crawl_requests VALUES (?, ?)", (crawl.id, encoded))
        self.apply_updates(crawl, b"", [job.progress, *job.rejected_urls], PageOrigin.FETCHED)
        if job.kind is not JobKind.CRAWL:
            crawl.apply_progress(ProgressUpdate(kind=job.kind), self.now)
        if request and crawl.reconciled:  # The job's webhooks and polls preceded the start response.
            self.mark_reconciled(crawl)
        return crawl

    def delete_crawl(self, crawl: Crawl) -> None:
        """Mark `crawl` as deleted and add its tombstone. `purge_batch` deletes its rows later."""
        if job_crawl := self.store.crawls.get_retry_job(crawl.id):
            self.delete_crawl(job_crawl)
        self._crawls.pop((crawl.source, crawl.job_id), None)
        self._db.execute(
            "INSERT OR IGNORE INTO tombstones VALUES (?, ?); INSERT OR IGNORE INTO purges VALUES (?);"
            "UPDATE crawls SET job_id = NULL WHERE id = ?;"
            "DELETE FROM discovered_jobs WHERE source = ? AND job_id = ?",
            (crawl.source, crawl.job_id, crawl.id, crawl.id, crawl.source, crawl.job_id),
        )
        self._save_state(crawl.id, None)

    def apply_delivery(self, source: Source, delivery: Delivery, event: WebhookEvent) -> None:
        """Log a verified `delivery`, and apply the updates of `event`."""
        crawl = self.get_or_create_crawl(source, event.job_id, event.kind) if event.job_id else None
        if event.job_id and crawl is None:
            self.store.deliveries.append(
                source.name,
                delivery,
                DeliveryStatus.DUPLICATE,
                event_type=event.type,
                reason="Its crawl was deleted.",
                keep_body=False,
            )
            return
        crawl_id = crawl.id if crawl else None
        is_new = self._record_fingerprint(source, crawl_id, delivery, event)
        status = DeliveryStatus.ACCEPTED if is_new else DeliveryStatus.DUPLICATE
        blob_id = self.store.deliveries.append(
            source.name, delivery, status, event_type=event.type, crawl_id=crawl_id
        )
        if crawl is None:
            return
        crawl.delivery_count += 1
        crawl.expects_webhooks = True
        if event.kind is not JobKind.CRAWL:
            crawl.apply_progress(ProgressUpdate(kind=event.kind), self.now)
        previous_batch_count = crawl.provider_stats.batch_count
        previous_missing_count = crawl.missing_count or 0
        was_reconciled = crawl.reconciled
        # Apply duplicates too: updates are idempotent, and a fingerprint collision then cannot lose a page.
        self.apply_updates(crawl, delivery.body, event.updates, PageOrigin.WEBHOOK, blob_id)
        has_page = bool(event.updates) and isinstance(event.updates[-1], PageUpdate | PageFailure)
        if (
            (crawl.has_ended and not has_page and is_new)
            or crawl.provider_stats.batch_count != previous_batch_count
            or (crawl.missing_count or 0) > previous_missing_count
            or (was_reconciled and not crawl.reconciled)
        ):
            crawl.poll_state.request_poll()
            if crawl.parent_id and (parent := self.find_crawl(crawl.parent_id)):
                parent.poll_state.request_poll()

    def apply_updates(
        self,
        crawl: Crawl,
        payload: bytes,
        updates: Iterable[Update],
        origin: PageOrigin,
        blob_id: int | None = None,
    ) -> None:
        """Apply `updates`, which were parsed from `payload`.

        `blob_id` is the blob that contains `payload`. If it is None, each new page or result is stored as its
        own blob.
        """
        has_failures = False
        for update in updates:
            if isinstance(update, PageUpdate):
                self._add_page(crawl, update, payload, origin, blob_id)
            elif isinstance(update, ProgressUpdate):
                crawl.apply_progress(update, self.now)
            elif isinstance(update, PageFailure):
                has_failures = True
                if self.store.failures.add(crawl, update):
                    crawl.last_activity_at = self.now
            else:
                self._add_result(crawl, update, payload, blob_id)
        # This scans the crawl, so the receiver leaves it to the next poll if one is certain to follow.
        if has_failures and (
            origin is not PageOrigin.WEBHOOK or crawl.reconciled or crawl.kind is JobKind.MONITOR
        ):
            self.store.failures.resolve_by_stored_pages(crawl)

    def mark_reconciled(self, crawl: Crawl) -> None:
        """Record that the provider's final listing was read, and that `crawl` holds all of its pages."""
        crawl.reconciled_page_count = crawl.page_count
        failures = self.store.failures
        failures.resolve_by_stored_pages(crawl)
        for failure in failures.list_unreturned(crawl, self.store.crawls.get_request(crawl.id)):
            failures.add(crawl, failure)

    def update_assessment(self, crawl_id: int, *, have_verdicts_changed: bool, **counts: int) -> None:
        """Recount the crawl's suspect pages, and set the fields of its `Assessment` that `counts` names."""
        if crawl := self.find_crawl(crawl_id):
            crawl.assessment = msgspec.structs.replace(
                crawl.assessment,
                suspect_counts=self.store.verdicts.count_suspect_pages(crawl_id),
                revision=crawl.assessment.revision + have_verdicts_changed,
                **counts,
            )

    def replace_page(
        self, crawl: Crawl, page_id: int, page: PageUpdate, payload: bytes, blob_id: int | None = None
    ) -> None:
        """Replace the stored page `page_id` with `page`. `payload` and `blob_id` are as in `apply_updates`.

        The page keeps its id, origin and `received_at`, so no count changes. Its previous blob stays readable
        until the crawl is deleted. The index updates the page, because `content_revision` changes.
        """
        (previous,) = self.store.pages.list_by_ids([page_id])
        location = self._locate_or_add_blob(crawl, page, payload, blob_id)
        self._save_page(page_id, page, previous.origin, previous.received_at or self.now, location)
        if not page.digest:  # A later delivery of `page` must not add it again.
            query = "INSERT OR IGNORE INTO page_keys VALUES (?, ?, ?)"
            self._db.execute(query, (crawl.id, page.key, get_page_index(page_id)))
        self.set_page_damaged(crawl, page_id, is_damaged=False)

    def set_page_damaged(self, crawl: Crawl, page_id: int, *, is_damaged: bool) -> None:
        """Record that a page is damaged, which schedules a new listing, or that its content is new."""
        if not is_damaged:
            query = "DELETE FROM damaged_pages WHERE crawl_id = ? AND page_id = ?"
            self._db.execute(query, (crawl.id, page_id))
            crawl.damaged_count -= self._db.changes()
            crawl.content_revision += 1
        elif self._try_insert("INSERT OR IGNORE INTO damaged_pages VALUES (?, ?)", crawl.id, page_id):
            crawl.damaged_count += 1
            crawl.poll_state.relisted_at_count = None
            crawl.poll_state.request_poll()

    def restart_listing(self, crawl: Crawl) -> None:
        """Clear the poll cursor of `crawl`, so that the next poll cycle reads from the first page."""
        crawl.poll_state.cursor = {}

    def save_crawls(self) -> None:
        for crawl in self._crawls.values():
            if not crawl.is_hidden and (state := crawl.get_state(self.now)) is not crawl.last_event_state:
                crawl.last_event_state = state
                self.store.events.append(crawl.id, state, self.now)
            self._save_state(crawl.id, crawl)
            if (crawl.page_count, crawl.known_page_count) != self._initial_page_counts[crawl.id]:
                self.store.timeline.record_sample(crawl, self.now)

    def _save_state(self, crawl_id: int, crawl: Crawl | None) -> None:
        self._db.execute(
            "UPDATE crawls SET state = ?, revision = (SELECT max(revision) + 1 FROM crawls) WHERE id = ?",
            (msgspec.json.encode(crawl).decode() if crawl else None, crawl_id),
        )

    def _track_crawl(self, crawl: Crawl) -> Crawl:
        crawl.last_event_state = crawl.last_event_state or crawl.get_state(self.now)
        self._crawls[crawl.source, crawl.job_id] = crawl
        self._initial_page_counts[crawl.id] = (crawl.page_count, crawl.known_page_count)
        return crawl

    def _create_crawl(self, source: Source, job_id: str, kind: JobKind) -> Crawl:
        self._db.execute("INSERT INTO crawls VALUES (NULL, ?, ?, 0, NULL)", (source.name, job_id))
        crawl = Crawl(
            id=self._db.last_insert_rowid(),
            source=source.name,
            provider=source.provider,
            job_id=job_id,
            kind=kind,
            first_seen_at=self.now,
            started_at=self.now,
            last_activity_at=self.now,
        )
        self._save_state(crawl.id, crawl)
        return self._track_crawl(crawl)

    def _try_insert(self, sql: str, *parameters: int | str | bytes) -> bool:
        self._db.execute(sql, parameters)
        return self._db.changes() > 0

    def _record_fingerprint(
        self, source: Source, crawl_id: int | None, delivery: Delivery, event: WebhookEvent
    ) -> bool:
        """Insert the fingerprint of `delivery`. Return False if it was already stored."""
        digest = hashlib.sha256(f"{source.name} {event.type} ".encode())
        digest.update(event.key.encode() or delivery.body)
        # Page ids usually start with a timestamp. With that prefix, the rows of one commit are adjacent in
        # the B-tree.
        last_update = event.updates[-1] if event.updates else None
        timestamp_prefix = (
            last_update.key[:_UUID7_TIMESTAMP_LENGTH] if isinstance(last_update, PageUpdate) else ""
        )
        fingerprint = timestamp_prefix.encode() + digest.digest()[:8]
        query = "INSERT OR IGNORE INTO delivery_fingerprints VALUES (?, ?)"
        return self._try_insert(query, crawl_id or _NO_CRAWL_ID, fingerprint)

    def _locate_or_add_blob(
        self, crawl: Crawl, update: PageUpdate | ResultUpdate, payload: bytes, blob_id: int | None
    ) -> tuple[int, int, int]:
        """Return (blob id, byte offset, size) of `update`. Stores a new blob if `blob_id` is None."""
        size = update.end - update.start
        if blob_id is None:
            return self.store.blobs.add(crawl.id, payload[update.start : update.end]), 0, size
        return blob_id, update.start, size

    def _add_page(
        self, crawl: Crawl, page: PageUpdate, payload: bytes, origin: PageOrigin, blob_id: int | None
    ) -> None:
        key: str | None = page.key
        if page.digest and origin is not PageOrigin.IMPORTED:
            key = resolve_page_key(self._db, crawl.id, page, is_polled=origin is not PageOrigin.WEBHOOK)
        if key is None:
            return
        if crawl.retry_state.added_page_count:
            claim_retried_page(self._db, crawl, page.url, key)
        query = "INSERT OR IGNORE INTO page_keys VALUES (?, ?, ?)"
        if not self._try_insert(query, crawl.id, key, crawl.page_count):
            if crawl.damaged_count and (damaged_id := self._find_damaged_page_id(crawl, key, page.url)):
                self.replace_page(crawl, damaged_id, page, payload, blob_id)
            elif origin is PageOrigin.WEBHOOK:
                self._mark_delivered(crawl, key)
            return
        location = self._locate_or_add_blob(crawl, page, payload, blob_id)
        self._save_page(build_page_id(crawl.id, crawl.page_count), page, origin, self.now, location)
        crawl.page_count += 1
        crawl.page_counts_by_origin[origin] = crawl.page_counts_by_origin.get(origin, 0) + 1
        crawl.cache_hit_count += page.is_cached
        crawl.last_page_at = crawl.last_activity_at = self.now
        crawl.first_host = crawl.first_host or get_host(page.url)
        self.store.failures.resolve_by_page(crawl, page)

    def _mark_delivered(self, crawl: Crawl, key: str) -> None:
        """Set the origin of the page under `key` to WEBHOOK, if a poll stored it just before its webhook."""
        counts = crawl.page_counts_by_origin
        if counts.get(PageOrigin.WEBHOOK) == crawl.page_count:
            return
        query = "SELECT page_index FROM page_keys WHERE crawl_id = ? AND key = ?"
        if (page_index := fetch_value(self._db, query, crawl.id, key)) is None:
            return
        for page in self.store.pages.list_by_ids([build_page_id(crawl.id, page_index)]):
            origin = PageOrigin(page.origin)
            if origin is PageOrigin.WEBHOOK or self.now - page.received_at > _WEBHOOK_GRACE_SECONDS:
                continue
            self.store.pages.save(msgspec.structs.replace(page, origin=PageOrigin.WEBHOOK))
            counts[PageOrigin.WEBHOOK] = counts.get(PageOrigin.WEBHOOK, 0) + 1
            counts[origin] -= 1
            if not counts[origin]:
                del counts[origin]
            if origin is PageOrigin.RECOVERED:
                self.store.timeline.retract_recovered_page(crawl.id, page.received_at)

    def _save_page(
        self, page_id: int, page: PageUpdate, origin: str, received_at: float, location: tuple[int, int, int]
    ) -> None:
        redirected_to = "" if page.final_url == page.url else page.final_url
        fields = (page.url, redirected_to, page.title, page.status_code, origin, page.change_type)
        self.store.pages.save(PageRow(page_id, *fields, float(received_at), *location, page.document_format))

    def _find_damaged_page_id(self, crawl: Crawl, key: str, url: str) -> int | None:
        """Return the id of the page stored under `key`, if it is damaged. A format 1 key matches by `url`."""
        query = "SELECT page_index FROM page_keys WHERE crawl_id = ? AND key = ?"
        page_index = fetch_value(self._db, query, crawl.id, key)
        if page_index is None:
            query = (
                "SELECT min(page_id) FROM damaged_pages CROSS JOIN pages ON pages.id = page_id "
                "WHERE crawl_id = ? AND url = ?"
            )
            return cast("int | None", fetch_value(self._db, query, crawl.id, url))
        query = "SELECT page_id FROM damaged_pages WHERE crawl_id = ? AND page_id = ?"
        return cast("int | None", fetch_value(self._db, query, crawl.id, build_page_id(crawl.id, page_index)))

    def _add_result(self, crawl: Crawl, result: ResultUpdate, payload: bytes, blob_id: int | None) -> None:
        unique_key = (crawl.id, result.kind, result.key)
        if fetch_value(
            self._db, "SELECT 1 FROM results WHERE crawl_id = ? AND kind = ? AND key = ?", *unique_key
        ):
            return
        self._db.execute(
            "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (*unique_key, self.now, *self._locate_or_add_blob(crawl, result, payload, blob_id)),
        )
        crawl.result_count += 1
        crawl.last_activity_at = self.now
