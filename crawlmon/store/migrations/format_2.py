"""Format 1 to format 2. Works on SQL and plain JSON, so that later changes to `model` cannot affect it."""

import json
from collections.abc import Callable
from typing import Any

import apsw

from crawlmon.store.migrations.format_2_blobs import add_page_checksums, convert_bodies

type _JsonObject = dict[str, Any]

_TABLE_NAMES = {
    "records": "key_values",
    "refused_bodies": "rejected_bodies",
    "refusal_totals": "rejection_stats",
    "sightings": "url_occurrences",
    "arrivals": "progress_samples",
    "listening": "uptime_intervals",
    "found_jobs": "discovered_jobs",
    "undelivered": "undelivered_webhooks",
}
_BLOB_COLUMN_NAMES = {"arrived_at": "received_at", "body_id": "blob_id"}
_COLUMN_NAMES = {
    "key_values": {"name": "key"},
    "sources": {"old_secret_until": "old_secret_expires_at"},
    "deliveries": _BLOB_COLUMN_NAMES | {"outcome": "status"},
    "rejection_stats": {"kept": "stored_count", "bytes": "stored_bytes", "evicted": "evicted_count"},
    "pages": _BLOB_COLUMN_NAMES | {"came_by": "origin", "change": "change_type", "start": "byte_offset"},
    "results": _BLOB_COLUMN_NAMES | {"start": "byte_offset"},
    "progress_samples": {
        "pages": "page_count",
        "recovered": "recovered_count",
        "reached": "known_page_count",
    },
    "discovered_jobs": {"found_at": "discovered_at"},
    "undelivered_webhooks": {"tried_at": "attempted_at"},
}
_SCHEMA_CHANGES = """
CREATE TABLE resolved_failures (
    crawl_id INTEGER,
    url TEXT,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;
CREATE TABLE verdicts (
    crawl_id INTEGER,
    page_id INTEGER,
    detected_reason TEXT,
    override INTEGER,
    PRIMARY KEY (crawl_id, page_id)
) STRICT, WITHOUT ROWID;
CREATE TABLE link_checks (
    crawl_id INTEGER,
    url TEXT,
    checked_at REAL NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;
CREATE TABLE boilerplate (
    crawl_id INTEGER,
    version INTEGER,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (crawl_id, version)
) STRICT;
CREATE TABLE cached_signals (
    crawl_id INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
CREATE TABLE screenshots (
    id INTEGER PRIMARY KEY,
    crawl_id INTEGER NOT NULL,
    page_id INTEGER NOT NULL,
    position INTEGER NOT NULL,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    retry_at REAL DEFAULT 0,
    error_message TEXT NOT NULL DEFAULT '',
    extension TEXT NOT NULL DEFAULT '',
    checksum INTEGER NOT NULL DEFAULT 0,
    data BLOB NOT NULL DEFAULT x'',
    UNIQUE (page_id, position)
) STRICT;
CREATE INDEX screenshots_by_crawl ON screenshots (crawl_id);
CREATE INDEX pending_screenshots ON screenshots (retry_at) WHERE retry_at NOT NULL;
CREATE TABLE screenshot_scans (crawl_id INTEGER PRIMARY KEY, page_count INTEGER NOT NULL) STRICT;
CREATE TABLE sites (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL COLLATE NOCASE UNIQUE,
    next_run_at REAL,
    version INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX sites_by_next_run ON sites (next_run_at);
CREATE TABLE site_runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    site_id INTEGER NOT NULL,
    is_active INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX site_runs_by_site ON site_runs (site_id);
CREATE TABLE site_actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    site_id INTEGER NOT NULL,
    version INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE TABLE action_attempts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    site_id INTEGER NOT NULL,
    action_id INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX attempts_by_action ON action_attempts (action_id);
CREATE TABLE action_states (
    action_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    site_id INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (action_id, name)
) STRICT;
CREATE TABLE alert_channels (name TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
CREATE INDEX active_site_runs ON site_runs (is_active) WHERE is_active;
CREATE TABLE snapshot_entries (
    site_id INTEGER,
    url TEXT,
    fetch_url TEXT NOT NULL,
    page_id INTEGER UNIQUE,
    state TEXT NOT NULL,
    state_since REAL NOT NULL,
    reason TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    text_length INTEGER NOT NULL,
    added_revision INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    PRIMARY KEY (site_id, url)
) STRICT, WITHOUT ROWID;
CREATE TABLE snapshot_changes (
    crawl_id INTEGER,
    url TEXT,
    kind TEXT NOT NULL,
    old_page TEXT NOT NULL,
    new_page_id INTEGER,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;
DROP INDEX unusual_deliveries;
CREATE INDEX unaccepted_deliveries ON deliveries (status, source) WHERE status != 'accepted';
ALTER TABLE sources ADD COLUMN options TEXT NOT NULL DEFAULT '{}';
ALTER TABLE pages ADD COLUMN document_format TEXT NOT NULL DEFAULT 'firecrawl';
CREATE TABLE crawl_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    crawl_id INTEGER NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL
) STRICT;
CREATE INDEX crawl_events_by_crawl ON crawl_events (crawl_id);
"""

_PROVIDER_STATS_KEYS = {
    "crawled": "reported_page_count",
    "reported_failed": "reported_failure_count",
    "total": "estimated_total",
    "batches": "batch_count",
    "credits": "credits_used",
}
_JOB_KEYS = {
    "site": "start_url",
    "limit": "page_limit",
    "number": "sequence_number",
    "metadata": "metadata_json",
    "facts": "provider_data",
}
_PROGRESS_KEYS = _PROVIDER_STATS_KEYS | _JOB_KEYS | {"failed": "reported_failure_count"}
_CRAWL_KEYS = _JOB_KEYS | {
    "moved_at": "last_activity_at",
    "pages": "page_count",
    "came_by": "page_counts_by_origin",
    "failed_urls": "failed_url_count",
    "skipped": "skipped_count",
    "cancelled_pages": "cancelled_count",
    "results": "result_count",
    "deliveries": "delivery_count",
    "confirmed_pages": "reconciled_page_count",
    "polling": "poll_state",
}
_POLL_STATE_KEYS = {
    "next_at": "next_poll_at",
    "last_at": "last_poll_at",
    "obstacle": "error_code",
    "detail": "error_message",
    "reply": "response_excerpt",
    "setbacks": "consecutive_failures",
    "relisted_for": "relisted_at_count",
    "news": "webhook_sequence",
    "syncs_asked": "syncs_requested",
    "syncs_done": "syncs_completed",
}
# No two providers use one of these keys, so the mappings do not depend on the provider.
_CURSOR_KEYS = {
    "rows_a_reply": "page_size",
    "holes": "missing_ranges",
    "tail_is_fresh": "reread_tail",
    "resting": "stable_count_since",
    "firm": "order_is_stable",
}
_PROVIDER_DATA_KEYS = {"answered": "has_result", "link": "download_url", "monitor": "monitor_id"}
_REQUEST_KEYS = {"batch": "is_batch", "limit": "page_limit"}
# By the format 1 key, which was a class name: the format 2 key, and the renamed fields.
_KEY_VALUES: dict[str, tuple[str, dict[str, str]]] = {
    "Settings": (
        "settings",
        {
            "way_in": "ingress_mode",
            "own_address": "public_url",
            "way_in_revision": "ingress_revision",
            "keep_awake": "prevent_sleep",
            "collect_found_jobs": "auto_attach_jobs",
        },
    ),
    "EngineStatus": (
        "engine_status",
        {
            "problem": "error_message",
            "keyring_problem": "keyring_error",
            "keeping_awake": "is_preventing_sleep",
        },
    ),
    "WayInStatus": (
        "ingress_status",
        {"reach": "reachability", "address": "url", "problem": "error_message"},
    ),
    "WindowCall": ("activation_request", {}),
}


def migrate_to_format_2(db: apsw.Connection) -> None:
    for old_table, new_table in _TABLE_NAMES.items():
        db.execute(f"ALTER TABLE {old_table} RENAME TO {new_table}")
    for table, column_names in _COLUMN_NAMES.items():
        for old_column, new_column in column_names.items():
            db.execute(f"ALTER TABLE {table} RENAME COLUMN {old_column} TO {new_column}")
    db.execute(_SCHEMA_CHANGES)
    _convert_json_column(db, "crawls", "state", _convert_crawl)
    _convert_json_column(db, "crawl_requests", "request", _convert_request)
    _convert_json_column(db, "discovered_jobs", "job", _convert_job)
    _convert_key_values(db)
    convert_bodies(db)
    add_page_checksums(db)


def _convert_json_column(
    db: apsw.Connection, table: str, column: str, convert: Callable[[_JsonObject], _JsonObject]
) -> None:
    """Apply `convert` to each non-NULL value, one row at a time."""

    def convert_text(*arguments: Any) -> str:
        return json.dumps(convert(json.loads(*arguments)))

    db.create_scalar_function("convert_json", convert_text, 1)
    db.execute(f"UPDATE {table} SET {column} = convert_json({column}) WHERE {column} NOT NULL")


def _convert_crawl(old_crawl: _JsonObject) -> _JsonObject:
    crawl = _rename_keys(old_crawl, _CRAWL_KEYS)
    crawl["provider_stats"] = {
        new_key: crawl.pop(old_key) for old_key, new_key in _PROVIDER_STATS_KEYS.items()
    }
    crawl["provider_data"] = _rename_keys(crawl["provider_data"], _PROVIDER_DATA_KEYS)
    poll_state = crawl["poll_state"] = _rename_keys(crawl["poll_state"], _POLL_STATE_KEYS)
    poll_state["cursor"] = _rename_keys(poll_state["cursor"], _CURSOR_KEYS)
    return crawl


def _convert_request(request: _JsonObject) -> _JsonObject:
    return _rename_keys(request, _REQUEST_KEYS)


def _convert_job(job: _JsonObject) -> _JsonObject:
    progress = _rename_keys(job["progress"], _PROGRESS_KEYS)
    if progress["provider_data"]:
        progress["provider_data"] = _rename_keys(progress["provider_data"], _PROVIDER_DATA_KEYS)
    return job | {"progress": progress}


def _convert_key_values(db: apsw.Connection) -> None:
    for old_key, (new_key, field_names) in _KEY_VALUES.items():
        if text := db.execute("SELECT value FROM key_values WHERE key = ?", (old_key,)).get:
            value = json.dumps(_rename_keys(json.loads(text), field_names))
            db.execute("UPDATE key_values SET key = ?, value = ? WHERE key = ?", (new_key, value, old_key))


def _rename_keys(fields: _JsonObject, new_names: dict[str, str]) -> _JsonObject:
    return {new_names.get(key, key): value for key, value in fields.items()}
