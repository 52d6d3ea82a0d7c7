"""Read access to crawls. Only a Transaction modifies them, apart from the repair of a corrupt record."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby

import apsw
import msgspec

from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, JobKind
from crawlmon.store.crawl_recovery import decode_crawl, fetch_state_rows
from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.errors import CrawlDeletedError

_MAX_LISTED_MATCHES = 5
_IS_REFERENCE_SQL = "job_id = ?1 COLLATE {collation} OR source || '/' || job_id = ?1 COLLATE {collation}"
_IS_PREFIX_SQL = (
    "?1 != '' AND substr(job_id, 1, length(?1)) = ?1 COLLATE NOCASE OR length(?1) > length(source) + 1 "
    "AND substr(source || '/' || job_id, 1, length(?1)) = ?1 COLLATE NOCASE"
)


type _SeriesKey = tuple[JobKind, str, str]  # A kind, "host" or "scope", and the value of that field.


class CrawlRepository:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def list_all(self) -> list[Crawl]:
        """Return all crawls that are neither deleted nor hidden, newest first."""
        return [
            crawl for crawl in self._select_crawls("state NOT NULL ORDER BY id DESC") if not crawl.is_hidden
        ]

    def list_snapshots(self) -> list[Crawl]:
        return self._select_crawls("id IN (SELECT state ->> 'snapshot_crawl_id' FROM sites)")

    def get_retry_job(self, crawl_id: int) -> Crawl | None:
        """Return the hidden crawl of the pending retry of `crawl_id`, if its job has started."""
        subquery = "SELECT state ->> '$.retry_state.pending.job_crawl_id' FROM crawls WHERE id = ?"
        return next(iter(self._select_crawls(f"id = ({subquery}) AND state NOT NULL", crawl_id)), None)

    def get_by_id(self, crawl_id: int) -> Crawl | None:
        return next(iter(self._select_crawls("id = ? AND state NOT NULL", crawl_id)), None)

    def require_by_id(self, crawl_id: int) -> Crawl:
        if crawl := self.get_by_id(crawl_id):
            return crawl
        raise CrawlDeletedError

    def get_by_job_id(self, source: str, job_id: str) -> Crawl | None:
        return next(iter(self._select_crawls("job_id = ? AND source = ?", job_id, source)), None)

    def resolve_references(self, references: Iterable[str]) -> list[Crawl]:
        """Return the distinct crawls that `references` identify, in order."""
        return list({crawl.id: crawl for crawl in map(self.resolve_reference, references)}.values())

    def resolve_reference(self, reference: str) -> Crawl:
        """Return the crawl that `reference` identifies: [SOURCE/]JOB_ID, or a unique prefix of JOB_ID.

        The name of a site identifies its latest run. A complete id takes precedence over a name, a name over
        a prefix, and exact case over any case.
        """
        reference = reference.strip()
        matches = self._select_crawls(_IS_REFERENCE_SQL.format(collation="BINARY"), reference)
        is_reference_sql = _IS_REFERENCE_SQL.format(collation="NOCASE")
        matches = matches or self._select_crawls(is_reference_sql, reference)
        matches = matches or self._select_latest_run(reference)
        # The id of a deleted crawl must not select another crawl: "site-1" is a prefix of "site-10".
        if not matches and not fetch_rows(
            self._db, f"SELECT 1 FROM tombstones WHERE {is_reference_sql}", reference
        ):
            matches = self._select_crawls(_IS_PREFIX_SQL, reference)
        matches = [crawl for crawl in matches if not crawl.is_hidden]
        if not matches:
            raise CrawlmonError(
                f"There is no crawl with the job id {reference!r}. `crawlmon crawls` lists them."
            )
        if len(matches) > 1:
            qualified_ids = ", ".join(crawl.qualified_id for crawl in matches[:_MAX_LISTED_MATCHES])
            ellipsis = ", …" if len(matches) > _MAX_LISTED_MATCHES else ""
            raise CrawlmonError(
                f"The job id {reference!r} matches {len(matches):,} crawls: {qualified_ids}{ellipsis}"
            )
        return matches[0]

    def get_request(self, crawl_id: int) -> CrawlRequest | None:
        """Return the request that crawlmon started the crawl with, or None if it did not start it."""
        encoded = fetch_value(self._db, "SELECT request FROM crawl_requests WHERE crawl_id = ?", crawl_id)
        return None if encoded is None else msgspec.json.decode(encoded, type=CrawlRequest)

    def list_header_entries(self) -> set[str]:
        """Return the `header_entry` of each site, and of each crawl that is not deleted."""
        query = (
            "SELECT request ->> 'header_entry' FROM crawl_requests JOIN crawls ON id = crawl_id "
            "WHERE job_id IS NOT NULL UNION SELECT state ->> '$.settings.request.header_entry' FROM sites"
        )
        return {entry_name for (entry_name,) in self._db.execute(query) if entry_name}

    def get_skipped_sequence_numbers(self, crawl: Crawl) -> range:
        """Return the sequence numbers between `crawl` and the previous crawl received in its series."""
        if crawl.sequence_number is None:
            return range(0)
        job_id_prefix = crawl.job_id.removesuffix(str(crawl.sequence_number))
        highest_number = crawl.sequence_number - 1
        # Job ids of equal length sort numerically, so each digit count is one descending index scan.
        while highest_number >= 0:
            digit_count = len(str(highest_number))
            lowest_number = 10 ** (digit_count - 1) if digit_count > 1 else 0
            bounds = (f"{job_id_prefix}{lowest_number}", f"{job_id_prefix}{highest_number}")
            job_ids = [
                fetch_value(
                    self._db,
                    f"SELECT job_id FROM {table} WHERE source = ?1 AND job_id BETWEEN ?2 AND ?3 "
                    "AND length(job_id) = length(?3) AND substr(job_id, ?4) NOT GLOB '*[^0-9]*' "
                    "ORDER BY job_id DESC LIMIT 1",
                    crawl.source,
                    *bounds,
                    len(job_id_prefix) + 1,
                )
                for table in ("crawls", "tombstones")
            ]
            if previous_job_id := max(filter(None, job_ids), default=None):
                return range(int(previous_job_id.removeprefix(job_id_prefix)) + 1, crawl.sequence_number)
            highest_number = lowest_number - 1
        return range(0)

    def create_cache(self) -> CrawlCache:
        return CrawlCache(self._db)

    def _select_latest_run(self, site_name: str) -> list[Crawl]:
        """Return an empty list if no site has this name. Raises CrawlmonError if the site has no run."""
        if (site_id := fetch_value(self._db, "SELECT id FROM sites WHERE name = ?", site_name)) is None:
            return []
        condition = (
            "id IN (SELECT state ->> 'crawl_id' FROM site_runs WHERE site_id = ?) AND state NOT NULL "
            "ORDER BY id DESC LIMIT 1"
        )
        if not (crawls := self._select_crawls(condition, site_id)):
            raise CrawlmonError(f"The site {site_name!r} has no stored run. `crawlmon site run` starts one.")
        return crawls

    def _select_crawls(self, condition: str, *parameters: apsw.SQLiteValue) -> list[Crawl]:
        rows = fetch_state_rows(
            self._db, f"SELECT id, CAST(state AS BLOB) FROM crawls WHERE {condition}", *parameters
        )
        return [decode_crawl(self._db, crawl_id, state) for crawl_id, state in rows]


class CrawlCache:
    """An in-memory copy of `list_all`. `refresh` reads only the rows with a newer `revision`."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._revision = 0
        self.crawls: dict[int, Crawl] = {}
        # The sorted (`started_at`, id) of the crawls of one kind that have the same host or scope.
        self._series: dict[_SeriesKey, list[tuple[float, int]]] = defaultdict(list)

    def refresh(self) -> list[int]:
        """Return the ids of the crawls that were added, changed or deleted since the last call."""
        changed_rows = fetch_rows(
            self._db,
            "SELECT id, revision, CAST(state AS BLOB) FROM crawls WHERE revision > ? ORDER BY revision",
            self._revision,
        )
        for crawl_id, revision, state in changed_rows:
            self._revision = revision
            if old_crawl := self.crawls.get(crawl_id):
                for key in _list_series_keys(old_crawl, old_crawl.kind):
                    del self._series[key][bisect_left(self._series[key], (old_crawl.started_at, crawl_id))]
            if state is None or (crawl := decode_crawl(self._db, crawl_id, state)).is_hidden:
                self.crawls.pop(crawl_id, None)
            else:
                crawl = self.crawls[crawl_id] = crawl
                for key in _list_series_keys(crawl, crawl.kind):
                    insort(self._series[key], (crawl.started_at, crawl_id))
        return [crawl_id for crawl_id, _, _ in changed_rows]

    def iter_earlier_crawls(
        self, crawl: Crawl, kinds: Iterable[JobKind], *, same_scope_only: bool = False
    ) -> Iterator[Crawl]:
        """Yield the crawls of `kinds` that precede `crawl` and have its host or scope, newest first."""

        def iter_series(key: _SeriesKey) -> Iterator[tuple[float, int]]:
            series = self._series.get(key, [])
            earlier_count = bisect_left(series, (crawl.started_at, crawl.id))
            return (series[index] for index in reversed(range(earlier_count)))

        keys = [key for kind in kinds for key in _list_series_keys(crawl, kind)]
        iterators = [iter_series(key) for key in keys if key[1] == "scope" or not same_scope_only]
        return (self.crawls[crawl_id] for (_, crawl_id), _ in groupby(merge(*iterators, reverse=True)))


def _list_series_keys(crawl: Crawl, kind: JobKind) -> list[_SeriesKey]:
    host_key = (kind, "host", crawl.first_host)
    return [host_key, (kind, "scope", crawl.scope)] if crawl.scope else [host_key]
