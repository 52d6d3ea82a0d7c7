"""A job's directory, through which the crawler process and its reader communicate."""

import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import apsw
import msgspec
from msgspec import Struct

from crawlmon.crawler.options import JobSpec
from crawlmon.model import JobStatus, PageFailure
from crawlmon.system.data_directory import DataDirectory

if TYPE_CHECKING:
    from filelock import FileLock

_BUSY_TIMEOUT_MS = 5000
_MAX_BATCH_BYTES = 4 << 20

_SCHEMA = """
PRAGMA page_size = 32768;  -- Every document passes through `results`, with system calls per database page.
PRAGMA journal_mode = WAL;
CREATE TABLE job (spec BLOB NOT NULL) STRICT;
CREATE TABLE job_state (state BLOB NOT NULL) STRICT;

-- Every discovered URL. `state` is a frontier.UrlState.
CREATE TABLE urls (
    id INTEGER PRIMARY KEY,
    url TEXT NOT NULL UNIQUE,
    depth INTEGER NOT NULL,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX queued_urls ON urls (depth) WHERE state = 'queued';
CREATE TABLE sitemap_urls (url TEXT NOT NULL UNIQUE, url_key TEXT NOT NULL) STRICT;
CREATE INDEX sitemap_urls_by_key ON sitemap_urls (url_key);
CREATE TABLE page_fingerprints (fingerprint BLOB PRIMARY KEY, url TEXT NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE url_variants (key TEXT PRIMARY KEY, url_count INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The outbox. `data` is a page's document or a PageFailure. Rows are deleted once the store has them.
CREATE TABLE results (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    is_page INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;
"""


class JobState(Struct):
    status: JobStatus = JobStatus.RUNNING
    root_url: str = ""  # Where the start URL redirects to.
    is_seeded: bool = False
    page_count: int = 0
    failure_count: int = 0
    pending_count: int = 0  # URLs that are queued or being fetched.
    script_shell_count: int = 0
    is_limit_reached: bool = False
    error: str = ""
    warnings: dict[str, str] = {}  # One message per topic.
    crash_counts: dict[str, int] = {}  # By the URL that was being converted when the process died.


class ControlMessage(Struct):
    """One line of the crawler process's standard input."""

    headers: dict[str, str]
    acknowledged_result_id: int


class ResultBatch(Struct):
    state: JobState
    last_result_id: int
    documents: list[bytes] = []
    failures: list[PageFailure] = []
    has_more: bool = False  # False if the batch includes every result that `state` counts.


@dataclass(frozen=True)
class JobDirectory:
    path: Path

    @classmethod
    def locate_job(cls, data_directory: DataDirectory, job_id: str) -> JobDirectory:
        return cls(data_directory.path / "crawler" / job_id)

    @property
    def database_path(self) -> Path:
        return self.path / "job.db"

    @property
    def cancel_marker_path(self) -> Path:
        return self.path / "cancel"

    @property
    def conversion_marker_path(self) -> Path:
        return self.path / "converting"

    @property
    def slot_file_path(self) -> Path:
        """Shared by every job."""
        return self.path.parent / "request-slots.json"

    def create_job(self, spec: JobSpec) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.mkdir(mode=0o700)
        with closing(apsw.Connection(str(self.database_path))) as database:
            database.execute(_SCHEMA).fetchall()
            database.execute("INSERT INTO job VALUES (?)", (msgspec.json.encode(spec),))
            database.execute("INSERT INTO job_state VALUES (?)", (msgspec.json.encode(JobState()),))

    def delete_job(self) -> None:
        """A crawler process that is still running exits when it finds the database missing."""
        shutil.rmtree(self.path, ignore_errors=True)
        self.request_cancellation()  # Windows cannot delete a database that is open.

    def request_cancellation(self) -> None:
        with suppress(FileNotFoundError):  # The job has already ended.
            self.cancel_marker_path.touch()

    def is_locked(self) -> bool:
        with suppress(TimeoutError), self.create_lock(0):
            return False
        return True

    def create_lock(self, timeout_seconds: float) -> FileLock:
        """The crawler process holds this lock, so that a job has at most one."""
        from filelock import FileLock  # Slow to import.

        return FileLock(self.path / "lock", timeout=timeout_seconds)

    def open_database(self) -> apsw.Connection:
        database = apsw.Connection(str(self.database_path), flags=apsw.SQLITE_OPEN_READWRITE)
        database.set_busy_timeout(_BUSY_TIMEOUT_MS)
        return database

    def read_spec(self) -> JobSpec:
        with closing(self.open_database()) as database:
            return msgspec.json.decode(database.execute("SELECT spec FROM job").get, type=JobSpec)

    def read_results(self, after_result_id: int) -> ResultBatch:
        """Read the state and the next results from one snapshot."""
        with closing(self.open_database()) as database, database:
            batch = ResultBatch(read_state(database), after_result_id)
            byte_count = 0
            query = "SELECT id, is_page, data FROM results WHERE id > ? ORDER BY id"
            with closing(database.execute(query, (after_result_id,))) as rows:
                for result_id, is_page, data in rows:
                    if byte_count >= _MAX_BATCH_BYTES:
                        batch.has_more = True
                        break
                    if is_page:
                        batch.documents.append(data)
                    else:
                        batch.failures.append(msgspec.json.decode(data, type=PageFailure))
                    batch.last_result_id = result_id
                    byte_count += len(data)
        return batch


def read_state(database: apsw.Connection) -> JobState:
    return msgspec.json.decode(database.execute("SELECT state FROM job_state").get, type=JobState)
