"""Schema, opening and repair of `index.db`. It is derived from the store, so repair means rebuilding it."""

import apsw

from crawlmon.store.database import (
    MAX_WAL_BYTES,
    connect,
    disable_commit_fsync,
    fetch_rows,
    fetch_value,
    set_lock_timeout,
    write_transaction,
)
from crawlmon.store.index.page_stats import IS_ERROR_SQL, IS_THIN_SQL
from crawlmon.system.data_directory import DataDirectory

# Increment on any change to the schema, or to how page statistics or indexed text are computed.
INDEX_VERSION = 14

# The maintenance worker writes at the lowest priority, so under CPU load it can hold the lock for long.
_LOCK_TIMEOUT_SECONDS = 60.0
# SQLError covers a missing table, which occurs while another process resets the index.
CORRUPTION_ERRORS = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError)

_SCHEMA = f"""
-- A crawl's first `page_count` pages are in `page_stats`, its first `searchable_count` in `page_versions`.
-- `last_received_at` is `received_at` of its last page in `page_stats`, and identifies the indexed store.
-- `started_at` is the crawl's start time in whole seconds, and `verdict_revision` its
-- `Assessment.revision`, both as of `page_versions`. `webhook_count` is its number of pages received by
-- webhook, as of the origins in `page_stats`. `content_revision` is negative while
-- replaced pages are indexed again.
CREATE TABLE totals (
    crawl_id INTEGER PRIMARY KEY,
    last_received_at REAL,
    started_at INTEGER NOT NULL DEFAULT 0,
    verdict_revision INTEGER NOT NULL DEFAULT 0,
    webhook_count INTEGER NOT NULL DEFAULT 0,
    row_revision INTEGER NOT NULL DEFAULT 0,
    page_count INTEGER NOT NULL DEFAULT 0,
    searchable_count INTEGER NOT NULL DEFAULT 0,
    content_revision INTEGER NOT NULL
) STRICT;

-- Sort columns are never NULL: `status_code` is 0 if unknown, and `word_count` is -1 without Markdown.
-- `duplicate_of` is a page index. SortBuckets requires an index `page_stats_by_<column>` per sort column.
-- `is_large` is the same in all rows of a crawl. A smaller crawl is scanned in milliseconds, so it has no
-- entries in those indexes or in `site_map_nodes`. That halves the size of a re-crawl.
-- `row_checksum` is that of the indexed row of `pages`.
CREATE TABLE page_stats (
    crawl_id INTEGER,
    page_index INTEGER,
    status_code INTEGER NOT NULL,
    word_count INTEGER NOT NULL,
    text_bytes INTEGER NOT NULL,
    duplicate_of INTEGER,
    is_suspect INTEGER NOT NULL DEFAULT 0,
    flags INTEGER AS (is_suspect * 8 + ({IS_ERROR_SQL}) * 4 + ({IS_THIN_SQL}) * 2 + (duplicate_of NOT NULL)),
    origin TEXT NOT NULL,
    change_type TEXT NOT NULL,
    path TEXT NOT NULL,
    title TEXT NOT NULL,
    content_hash BLOB NOT NULL,
    json_hash BLOB,
    row_checksum INTEGER NOT NULL,
    is_large INTEGER NOT NULL,
    PRIMARY KEY (crawl_id, page_index)
) STRICT, WITHOUT ROWID;
CREATE INDEX page_stats_by_path ON page_stats (crawl_id, path) WHERE is_large;
CREATE INDEX page_stats_by_title ON page_stats (crawl_id, title) WHERE is_large;
CREATE INDEX page_stats_by_status_code ON page_stats (crawl_id, status_code) WHERE is_large;
CREATE INDEX page_stats_by_word_count ON page_stats (crawl_id, word_count) WHERE is_large;
CREATE INDEX page_stats_by_origin ON page_stats (crawl_id, origin) WHERE is_large;
CREATE INDEX page_stats_by_change_type ON page_stats (crawl_id, change_type) WHERE is_large;
CREATE INDEX page_stats_by_flags ON page_stats (crawl_id, flags) WHERE is_large;
CREATE INDEX suspect_pages ON page_stats (crawl_id) WHERE is_suspect;
CREATE INDEX page_stats_by_duplicate_of ON page_stats (crawl_id, duplicate_of) WHERE duplicate_of NOT NULL;
CREATE INDEX page_stats_by_hash ON page_stats (substr(content_hash, 1, 4), crawl_id);

-- A bucket holds `row_count` rows of the order `sort_key`, starting at (`sort_value`, `page_index`).
CREATE TABLE sort_buckets (
    crawl_id INTEGER,
    sort_key TEXT,
    sort_value ANY,
    page_index INTEGER,
    row_count INTEGER NOT NULL,
    PRIMARY KEY (crawl_id, sort_key, sort_value, page_index)
) STRICT, WITHOUT ROWID;

CREATE TABLE site_map_nodes (
    crawl_id INTEGER,
    parent TEXT,
    name TEXT,
    page_count INTEGER NOT NULL,
    PRIMARY KEY (crawl_id, parent, name)
) STRICT, WITHOUT ROWID;

-- One row per distinct pair of title and text, over all crawls. `id` is the rowid in `full_text`.
CREATE TABLE texts (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE) STRICT;

-- A URL's newest page has the highest (`priority`, `page_id`). `priority` is the start time of the page's
-- crawl, less one penalty if the fetch failed and another if the page is suspect.
CREATE TABLE page_versions (
    page_id INTEGER PRIMARY KEY,
    url_hash INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    text_id INTEGER NOT NULL,
    is_suspect INTEGER NOT NULL
) STRICT;
CREATE INDEX suspect_page_versions ON page_versions (page_id) WHERE is_suspect;
CREATE INDEX page_versions_by_url ON page_versions (url_hash, priority);
CREATE INDEX page_versions_by_text ON page_versions (text_id);

-- The newest page of each URL, so that the cost of a search does not depend on the number of re-crawls.
CREATE TABLE newest_pages (
    url_hash INTEGER PRIMARY KEY,
    page_id INTEGER NOT NULL,
    text_id INTEGER NOT NULL
) STRICT;
CREATE INDEX newest_pages_by_text ON newest_pages (text_id);

-- `id` is the crawl's id, and `state` a CachedAudit as JSON. The ids of the next two tables start at
-- `id` << 32. These tables have no `crawl_id`, because they are purged together and not in batches.
CREATE TABLE audits (
    id INTEGER PRIMARY KEY,
    series TEXT NOT NULL,
    audited_at REAL NOT NULL,
    state BLOB NOT NULL
) STRICT;
CREATE INDEX audits_by_series ON audits (series);
CREATE TABLE audit_findings (
    id INTEGER PRIMARY KEY,
    issue TEXT NOT NULL,
    url TEXT NOT NULL,
    group_name TEXT NOT NULL,
    detail TEXT NOT NULL,
    status_code INTEGER,
    final_url TEXT NOT NULL,
    page_id INTEGER,
    referrer_count INTEGER NOT NULL,
    state TEXT
) STRICT;

-- The hashes cover the crawl's id and a URL key. `final_url_hash` is NULL if it would equal `url_hash`.
CREATE TABLE link_targets (
    id INTEGER PRIMARY KEY,
    url TEXT NOT NULL,
    url_hash INTEGER NOT NULL,
    final_url_hash INTEGER,
    status TEXT NOT NULL,
    detail TEXT NOT NULL,
    page_id INTEGER,
    is_internal INTEGER NOT NULL,
    needs_check INTEGER NOT NULL,
    referrer_count INTEGER NOT NULL,
    links BLOB NOT NULL
) STRICT;
CREATE INDEX link_targets_by_url ON link_targets (url_hash);
CREATE INDEX link_targets_by_final_url ON link_targets (final_url_hash) WHERE final_url_hash NOT NULL;

-- One row. `has_deleted_texts` is 1 while segments of `full_text` can contain words of deleted texts.
CREATE TABLE cleanup (has_deleted_texts INTEGER NOT NULL) STRICT;
INSERT INTO cleanup VALUES (0);

-- `body` is the first column, because FTS5 positions in later columns take two more bytes per token.
CREATE VIRTUAL TABLE full_text USING fts5 (
    body, title, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
);
INSERT INTO full_text (full_text, rank) VALUES ('hashsize', 33554432), ('automerge', 16), ('crisismerge', 64);
"""


def open_index(data_directory: DataDirectory, store_db: apsw.Connection) -> apsw.Connection:
    db = connect(data_directory.create_private_file(data_directory.index_path))
    set_lock_timeout(db, _LOCK_TIMEOUT_SECONDS)
    if not _matches_store(db, store_db):
        repair_index(db, data_directory, store_db)
    disable_commit_fsync(db)
    db.pragma("secure_delete", True)  # Overwrite the URLs, titles and words of deleted crawls.
    db.pragma("journal_size_limit", MAX_WAL_BYTES)
    return db


def repair_index(db: apsw.Connection, data_directory: DataDirectory, store_db: apsw.Connection) -> None:
    """Reset the index, unless it is intact and matches `store_db`. Other processes may have it open."""
    from filelock import FileLock

    with FileLock(data_directory.path / "index.lock"):
        if _matches_store(db, store_db) and not _is_corrupt(db):
            return
        db.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 1)
        try:
            db.execute("VACUUM")
        finally:
            db.config(apsw.SQLITE_DBCONFIG_RESET_DATABASE, 0)
        db.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
        db.pragma("journal_mode", "WAL")
        with write_transaction(db):
            db.execute(_SCHEMA)
            db.pragma("user_version", INDEX_VERSION)


def _is_corrupt(db: apsw.Connection) -> bool:
    try:
        return bool(fetch_value(db, "PRAGMA quick_check(1)") != "ok")
    except CORRUPTION_ERRORS:
        return True


def _matches_store(db: apsw.Connection, store_db: apsw.Connection) -> bool:
    """Return False if the index has another version, or is ahead of or has diverged from `store_db`.

    The last two happen when a backup is restored. A crawl with a later `content_revision` has not diverged:
    a run can replace or remove the last page of a snapshot.
    """
    try:
        if db.pragma("user_version") != INDEX_VERSION:
            return False
        last_pages = fetch_rows(
            db,
            "SELECT crawl_id, crawl_id << 32 | page_count - 1, last_received_at, content_revision "
            "FROM totals",
        )
    except CORRUPTION_ERRORS:
        return False
    query = (
        "SELECT 1 FROM crawls WHERE id = ?1 AND "
        "(state ISNULL OR (SELECT received_at FROM pages WHERE pages.id = ?2) = ?3 "
        "OR ?3 NOT NULL AND iif(json_valid(state), state ->> 'content_revision', NULL) > ?4)"
    )
    return len(store_db.executemany(query, last_pages).fetchall()) == len(last_pages)
