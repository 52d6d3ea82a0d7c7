"""Rebuilds a corrupt `crawls.state` from its readable fields and from the crawl's rows in other tables."""

import re
import time
from contextlib import suppress
from typing import Any

import apsw
import msgspec

from crawlmon.model import Crawl, FailureKind, PageOrigin
from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.errors import STORAGE_ERRORS
from crawlmon.store.page_identity import build_retry_key

_SCALAR_FIELD = re.compile(rb'"(\w++)":("(?:[^"\\]|\\.)*+"|[\w.+-]++)(?=[,}])')
_CRAWL_DECODER = msgspec.json.Decoder(Crawl)


def decode_crawl(db: apsw.Connection, crawl_id: int, state: bytes) -> Crawl:
    """Decode `state`. If it is corrupt, return a rebuilt crawl, and save that if the store is writable."""
    try:
        return _CRAWL_DECODER.decode(state)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        import logging  # Slow to import.

        logging.getLogger(__name__).warning("Rebuilding the corrupt record of crawl %d: %s", crawl_id, error)
    crawl = _rebuild_crawl(db, crawl_id, state)
    with suppress(*STORAGE_ERRORS):
        db.execute(
            "UPDATE crawls SET state = ?, revision = (SELECT max(revision) + 1 FROM crawls) "
            "WHERE id = ? AND CAST(state AS BLOB) = ?",
            (msgspec.json.encode(crawl).decode(), crawl_id, state),
        )
    return crawl


def repair_crawl_records(db: apsw.Connection) -> None:
    query = "SELECT id, CAST(state AS BLOB) FROM crawls WHERE state NOT NULL"
    for crawl_id, state in fetch_rows(db, query):
        decode_crawl(db, crawl_id, state)


def fetch_state_rows(db: apsw.Connection, sql: str, *parameters: apsw.SQLiteValue) -> list[Any]:
    """`fetch_rows` for `sql` that applies JSON operators to `crawls.state`, which fail on a corrupt value."""
    try:
        return fetch_rows(db, sql, *parameters)
    except apsw.SQLError:
        repair_crawl_records(db)
        return fetch_rows(db, sql, *parameters)


def _rebuild_crawl(db: apsw.Connection, crawl_id: int, state: bytes) -> Crawl:
    """The result is neither reconciled nor assessed, so the next poll lists the job from its first page."""
    source, job_id, provider = fetch_value(
        db,
        "SELECT source, job_id, provider FROM crawls LEFT JOIN sources ON name = source WHERE id = ?",
        crawl_id,
    )
    fields: dict[str, Any] = dict.fromkeys(("first_seen_at", "started_at", "last_activity_at"), time.time())
    fields |= _salvage_scalar_fields(state) | {"id": crawl_id, "source": source, "job_id": job_id or ""}
    fields["provider"] = provider or fields.get("provider", "firecrawl")  # An import has no source row.
    crawl = Crawl(**fields)
    crawl.is_record_rebuilt = True
    crawl.reconciled_page_count = None
    _recount_rows(db, crawl)
    return crawl


def _salvage_scalar_fields(state: bytes) -> dict[str, Any]:
    # Reversed, so that a field of Crawl overrides a later field of a nested struct with the same name.
    values = dict(reversed(_SCALAR_FIELD.findall(state)))
    fields = {}
    for field in msgspec.structs.fields(Crawl):
        with suppress(KeyError, msgspec.DecodeError, UnicodeDecodeError):
            fields[field.name] = msgspec.json.decode(values[field.name.encode()], type=field.type)
    return fields


def _recount_rows(db: apsw.Connection, crawl: Crawl) -> None:
    def count_rows(table: str, condition: str = "1", *parameters: str) -> int:
        query = f"SELECT count(*) FROM {table} WHERE crawl_id = ? AND {condition}"
        return int(fetch_value(db, query, crawl.id, *parameters))

    pages_sql = "FROM pages WHERE id >= ?1 << 32 AND id < ?1 + 1 << 32"
    crawl.page_count = fetch_value(db, f"SELECT max(id & 0xffffffff) + 1 {pages_sql}", crawl.id) or 0
    origin_counts = fetch_rows(db, f"SELECT origin, count(*) {pages_sql} GROUP BY 1", crawl.id)
    crawl.page_counts_by_origin = {
        PageOrigin(origin): count for origin, count in origin_counts if origin in PageOrigin
    }
    crawl.damaged_count = count_rows("damaged_pages")
    crawl.result_count = count_rows("results")
    crawl.failed_url_count = count_rows("failures", "kind = ?", FailureKind.FAILED)
    crawl.skipped_count = count_rows("failures", "kind = ?", FailureKind.SKIPPED)
    crawl.cancelled_count = count_rows("failures", "kind = ?", FailureKind.CANCELLED)
    added_count = count_rows("page_keys", "key GLOB ?", build_retry_key("*"))
    crawl.retry_state.added_page_count = added_count
