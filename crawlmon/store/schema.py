"""The tables of the current store format. `migrations/` converts earlier formats to the same schema."""

APPLICATION_ID = 0x43524D4E  # "CRMN"
FORMAT_VERSION = 2

SCHEMA = """
CREATE TABLE key_values (key TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- A removed source keeps its row, with `active` = 0, because its crawls refer to it.
CREATE TABLE sources (
    name TEXT PRIMARY KEY,
    provider TEXT NOT NULL,
    api_url TEXT NOT NULL,
    revision INTEGER NOT NULL,
    old_secret_expires_at REAL,
    active INTEGER NOT NULL,
    options TEXT NOT NULL DEFAULT '{}'
) STRICT, WITHOUT ROWID;

-- `state` is a Crawl as JSON. A deleted crawl keeps its row with `state` NULL, so that readers see the
-- deletion. `revision` increases across the table with each change, so that readers fetch only changed rows.
CREATE TABLE crawls (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    job_id TEXT,
    revision INTEGER NOT NULL,
    state TEXT,
    UNIQUE (job_id, source)
) STRICT;
CREATE INDEX crawls_by_revision ON crawls (revision);

CREATE TABLE crawl_events (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    crawl_id INTEGER NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL
) STRICT;
CREATE INDEX crawl_events_by_crawl ON crawl_events (crawl_id);

CREATE TABLE crawl_requests (crawl_id INTEGER PRIMARY KEY, request TEXT NOT NULL) STRICT;

-- Deleted crawls whose rows have not been purged yet.
CREATE TABLE purges (crawl_id INTEGER PRIMARY KEY) STRICT;
CREATE TABLE tombstones (source TEXT, job_id TEXT, PRIMARY KEY (source, job_id)) STRICT, WITHOUT ROWID;

-- The receiver appends raw bytes as loose blobs. Maintenance converts them to packed blobs with the same id.
CREATE TABLE loose_blobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    crawl_id INTEGER,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
CREATE TABLE packed_blobs (id INTEGER PRIMARY KEY, crawl_id INTEGER, checksum INTEGER NOT NULL) STRICT;
CREATE INDEX packed_blobs_by_crawl ON packed_blobs (crawl_id);

-- A packed blob is its skeleton (`skeleton_offset` = -1), with each other chunk inserted at its offset.
CREATE TABLE blob_chunks (
    blob_id INTEGER,
    skeleton_offset INTEGER,
    chunk_id INTEGER NOT NULL,
    PRIMARY KEY (blob_id, skeleton_offset)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_chunks_by_chunk ON blob_chunks (chunk_id) WHERE skeleton_offset >= 0;

-- A text has a `hash`, and any number of blobs can use it. A skeleton has none, and belongs to one blob.
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY,
    hash BLOB,
    pack_id INTEGER NOT NULL,
    byte_offset INTEGER NOT NULL,
    size INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX chunks_by_hash ON chunks (hash) WHERE hash NOT NULL;
CREATE INDEX chunks_by_pack ON chunks (pack_id);
CREATE TABLE packs (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL) STRICT;

-- Packs that contain the bytes of deleted chunks, and have not been rewritten yet.
CREATE TABLE stale_packs (pack_id INTEGER PRIMARY KEY) STRICT;

-- The blob holds the request body (`size` bytes), followed by the request headers as JSON.
CREATE TABLE deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source TEXT NOT NULL,
    crawl_id INTEGER,
    received_at REAL NOT NULL,
    type TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    blob_id INTEGER,
    size INTEGER NOT NULL
) STRICT;
CREATE INDEX deliveries_by_crawl ON deliveries (crawl_id);
CREATE INDEX unaccepted_deliveries ON deliveries (status, source) WHERE status != 'accepted';
CREATE TABLE delivery_fingerprints (
    crawl_id INTEGER,
    fingerprint BLOB,
    PRIMARY KEY (crawl_id, fingerprint)
) STRICT, WITHOUT ROWID;

CREATE TABLE rejected_bodies (delivery_id INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
CREATE TABLE rejection_stats (
    source TEXT PRIMARY KEY,
    stored_count INTEGER NOT NULL,
    stored_bytes INTEGER NOT NULL,
    evicted_count INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- id = crawl_id << 32 | page index in insertion order, so that a crawl's pages are contiguous and any page
-- index is one primary key lookup. `checksum` covers the other columns: write with `PageRepository.save`.
CREATE TABLE pages (
    id INTEGER PRIMARY KEY,
    url TEXT NOT NULL,
    redirected_to TEXT NOT NULL,
    title TEXT NOT NULL,
    status_code INTEGER,
    origin TEXT NOT NULL,
    change_type TEXT NOT NULL,
    received_at REAL NOT NULL,
    blob_id INTEGER NOT NULL,
    byte_offset INTEGER NOT NULL,
    size INTEGER NOT NULL,
    document_format TEXT NOT NULL DEFAULT 'firecrawl',
    checksum INTEGER NOT NULL DEFAULT 0
) STRICT;

-- `page_index` is NULL for keys that were stored in format 1.
CREATE TABLE page_keys (
    crawl_id INTEGER,
    key TEXT,
    page_index INTEGER,
    PRIMARY KEY (crawl_id, key)
) STRICT, WITHOUT ROWID;

-- Pages whose row or blob failed its checksum.
CREATE TABLE damaged_pages (
    crawl_id INTEGER,
    page_id INTEGER,
    PRIMARY KEY (crawl_id, page_id)
) STRICT, WITHOUT ROWID;

-- For providers whose pages have no id: each version of a URL that a webhook or a listing contained.
CREATE TABLE url_occurrences (
    crawl_id INTEGER,
    polled INTEGER,
    key TEXT,
    position INTEGER,
    PRIMARY KEY (crawl_id, polled, key, position)
) STRICT, WITHOUT ROWID;

-- A page has a row if the classifier finds it suspect, or if the user has set `override` (1 for suspect).
CREATE TABLE verdicts (
    crawl_id INTEGER,
    page_id INTEGER,
    detected_reason TEXT,
    override INTEGER,
    PRIMARY KEY (crawl_id, page_id)
) STRICT, WITHOUT ROWID;

-- The classifier's measurements of a crawl's pages, which a re-crawl reuses. See analysis/signal_cache.py.
CREATE TABLE cached_signals (
    crawl_id INTEGER PRIMARY KEY,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;

-- `state` is a LinkCheck as JSON.
CREATE TABLE link_checks (
    crawl_id INTEGER,
    url TEXT,
    checked_at REAL NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;

-- What cleaning removes from a crawl's pages. For a snapshot, `version` is the first revision that used it.
CREATE TABLE boilerplate (
    crawl_id INTEGER,
    version INTEGER,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (crawl_id, version)
) STRICT;

CREATE TABLE failures (
    crawl_id INTEGER,
    url TEXT,
    message TEXT NOT NULL,
    code TEXT NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;

-- URLs that have a page, so that a repeated report of their failure is ignored.
CREATE TABLE resolved_failures (
    crawl_id INTEGER,
    url TEXT,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;

CREATE TABLE results (
    id INTEGER PRIMARY KEY,
    crawl_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    received_at REAL NOT NULL,
    blob_id INTEGER NOT NULL,
    byte_offset INTEGER NOT NULL,
    size INTEGER NOT NULL,
    UNIQUE (crawl_id, kind, key)
) STRICT;

-- Cumulative counts, so that the count for any interval is the difference of two rows.
CREATE TABLE progress_samples (
    crawl_id INTEGER,
    second INTEGER,
    page_count INTEGER NOT NULL,
    recovered_count INTEGER NOT NULL,
    known_page_count INTEGER NOT NULL,
    PRIMARY KEY (crawl_id, second)
) STRICT, WITHOUT ROWID;

-- A row of `screenshots` is a pending download while `retry_at` is not NULL. `screenshot_scans` has the
-- number of pages of each crawl that were scanned for screenshot links.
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

-- `state` is a Site as JSON. `version` increases across the table with each change of a site or its runs.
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

-- The columns after `site_id` are the fields of SnapshotEntry.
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

-- `crawl_id` is the run. `old_page` is a PageRow as JSON, whose blob the run owns.
CREATE TABLE snapshot_changes (
    crawl_id INTEGER,
    url TEXT,
    kind TEXT NOT NULL,
    old_page TEXT NOT NULL,
    new_page_id INTEGER,
    PRIMARY KEY (crawl_id, url)
) STRICT, WITHOUT ROWID;

CREATE TABLE uptime_intervals (id INTEGER PRIMARY KEY, start REAL NOT NULL, end REAL NOT NULL) STRICT;

CREATE TABLE discovered_jobs (
    source TEXT,
    job_id TEXT,
    job TEXT NOT NULL,
    discovered_at REAL NOT NULL,
    dismissed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, job_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE undelivered_webhooks (
    source TEXT,
    id TEXT,
    type TEXT NOT NULL,
    attempted_at REAL NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (source, id)
) STRICT, WITHOUT ROWID;
"""
