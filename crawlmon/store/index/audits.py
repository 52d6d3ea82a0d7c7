"""The cached audits: their summaries, ranked findings and link graphs."""

from collections.abc import Iterable, Iterator
from compression import zstd
from contextlib import AbstractContextManager
from itertools import batched
from typing import Any, cast

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from crawlmon.documents.links import resolve_url
from crawlmon.model.audit import (
    AuditSummary,
    Finding,
    FindingGroup,
    FindingQuery,
    FindingState,
    Issue,
    LinkStatus,
    Referrer,
)
from crawlmon.store import Store
from crawlmon.store.database import fetch_rows, fetch_value, read_transaction, write_transaction
from crawlmon.store.index.link_targets import (
    LinkTarget,
    TargetStatus,
    build_target_row,
    read_referrer_texts,
    read_target_status,
)
from crawlmon.store.pages import build_page_id

# A crawl and its predecessor. Older audits are computed again on request, so re-crawls do not add up.
_AUDITS_PER_SERIES = 2
_ROWS_PER_BATCH = 2000
# The low 32 bits of a finding's id are, from the top: whether it is fixed, its issue, and its rank.
_FIXED_BIT = 1 << 31
_RANK_BITS = 26
_ISSUE_OFFSETS = {issue: index << _RANK_BITS for index, issue in enumerate(Issue)}
_FINDING_COLUMNS = "issue, url, group_name, detail, status_code, final_url, page_id, referrer_count, state"


class CachedAudit(Struct):
    summary: AuditSummary
    input_hash: bytes  # Of the crawl's state that the findings depend on.
    previous_input_hash: bytes  # Empty if the findings were not compared with a previous crawl.


def build_finding_condition(crawl_id: int, query: FindingQuery) -> tuple[str, dict[str, Any]]:
    """Return a condition on `audit_findings`, and its named parameters."""
    first_id = build_page_id(crawl_id, _FIXED_BIT if query.state is FindingState.FIXED else 0)
    id_count = _FIXED_BIT
    if query.issue:
        first_id, id_count = first_id + _ISSUE_OFFSETS[query.issue], 1 << _RANK_BITS
    condition = "id >= :first_id AND id < :stop_id"
    condition += "" if query.group is None else " AND group_name = :group_name"
    condition += " AND state = :state" if query.state else ""
    id_range = {"first_id": first_id, "stop_id": first_id + id_count}
    return condition, {**id_range, "group_name": query.group, "state": query.state}


class AuditRepository:
    """Queries of a crawl that has no audit return no rows."""

    def __init__(self, db: apsw.Connection, store: Store) -> None:
        self._db = db
        self._store = store

    def hold_snapshot(self) -> AbstractContextManager[None]:
        """Make the reads of a block consistent, although another process replaces or evicts an audit."""
        return read_transaction(self._db)

    def get_audit(self, crawl_id: int) -> CachedAudit | None:
        state = fetch_value(self._db, "SELECT state FROM audits WHERE id = ?", crawl_id)
        return None if state is None else msgspec.json.decode(state, type=CachedAudit)

    def save_audit(
        self, audit: CachedAudit, series: str, findings: Iterable[Finding], targets: Iterable[LinkTarget]
    ) -> None:
        """Replace the crawl's audit, and evict older audits of `series`. Raises CrawlDeletedError."""
        crawl_id = audit.summary.crawl_id
        first_id = build_page_id(crawl_id, 0)
        compressor = zstd.ZstdCompressor(level=1)
        with write_transaction(self._db):
            query = "SELECT id FROM audits WHERE series = ? AND id != ? ORDER BY audited_at DESC"
            other_ids = [other_id for (other_id,) in fetch_rows(self._db, query, series, crawl_id)]
            other_ids.sort(key=lambda other_id: other_id != audit.summary.previous_crawl_id)
            for evicted_id in (crawl_id, *other_ids[_AUDITS_PER_SERIES - 1 :]):
                self._delete_audit(evicted_id)
            self._db.execute(
                "INSERT INTO audits VALUES (?, ?, ?, ?)",
                (crawl_id, series, audit.summary.audited_at, msgspec.json.encode(audit)),
            )
            self._db.executemany(
                f"INSERT INTO audit_findings (id, {_FINDING_COLUMNS}) VALUES (?{', ?' * 9})",
                _iter_finding_rows(first_id, findings),
            )
            self._db.executemany(
                f"INSERT INTO link_targets VALUES (?{', ?' * 10})",
                (
                    (target_id, *build_target_row(crawl_id, target, compressor))
                    for target_id, target in enumerate(targets, first_id)
                ),
            )
            self._store.crawls.require_by_id(crawl_id)

    def purge_deleted_audit(self) -> bool:
        """Delete the audit of one deleted crawl. Return False if there is none."""
        crawl_ids = fetch_value(self._db, "SELECT json_group_array(id) FROM audits")
        query = (
            "SELECT min(value) FROM json_each(?) "
            "WHERE NOT EXISTS (SELECT 1 FROM crawls WHERE crawls.id = value AND state NOT NULL)"
        )
        if (crawl_id := fetch_value(self._store.db, query, crawl_ids)) is None:
            return False
        with write_transaction(self._db):
            self._delete_audit(crawl_id)
            # The fixed findings of a later audit are URLs and titles of the deleted crawl.
            query = "SELECT id FROM audits WHERE CAST(state AS TEXT) ->> '$.summary.previous_crawl_id' = ?"
            for (later_id,) in fetch_rows(self._db, query, crawl_id):
                self._delete_audit(later_id)
        return True

    def count_findings(self, crawl_id: int, query: FindingQuery) -> int:
        finding_count: int = self._select_findings("count(*)", crawl_id, query)[0][0]
        return finding_count

    def list_findings(
        self, crawl_id: int, query: FindingQuery, start: int = 0, limit: int | None = None
    ) -> list[Finding]:
        """Return findings by severity, then by their number of referrers or the size of their group."""
        suffix = f"ORDER BY id LIMIT {-1 if limit is None else limit:d} OFFSET {start:d}"
        return list(map(_build_finding, self._select_findings(_FINDING_COLUMNS, crawl_id, query, suffix)))

    def iter_findings(self, crawl_id: int, query: FindingQuery | None = None) -> Iterator[Finding]:
        """Like `list_findings`, but reads in batches."""
        condition, parameters = build_finding_condition(crawl_id, query or FindingQuery())
        sql = f"SELECT id, {_FINDING_COLUMNS} FROM audit_findings WHERE {condition} ORDER BY id LIMIT :limit"
        while rows := self._db.execute(sql, parameters | {"limit": _ROWS_PER_BATCH}).fetchall():
            yield from (_build_finding(row[1:]) for row in rows)
            parameters["first_id"] = cast("int", rows[-1][0]) + 1

    def get_row_index(self, crawl_id: int, query: FindingQuery, url: str) -> int | None:
        """Return the index in `list_findings` of the first finding of `url`, or None if there is none."""
        condition, parameters = build_finding_condition(crawl_id, query)
        sql = (
            f"SELECT (SELECT count(*) FROM audit_findings WHERE {condition} AND id < found.id) "
            f"FROM audit_findings AS found WHERE {condition} AND url = :url ORDER BY id LIMIT 1"
        )
        row_index: int | None = self._db.execute(sql, parameters | {"url": url}).get
        return row_index

    def list_findings_by_urls(self, crawl_id: int, issue: Issue, urls: list[str]) -> list[Finding]:
        condition, parameters = build_finding_condition(crawl_id, FindingQuery(issue))
        sql = (
            f"SELECT {_FINDING_COLUMNS} FROM audit_findings "
            f"WHERE {condition} AND url IN (SELECT value FROM json_each(:urls))"
        )
        rows = self._db.execute(sql, parameters | {"urls": msgspec.json.encode(urls).decode()}).fetchall()
        return list(map(_build_finding, rows))

    def list_groups(self, crawl_id: int, issue: Issue, limit: int = 200) -> list[FindingGroup]:
        suffix = f"GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {limit:d}"
        rows = self._select_findings("group_name, count(*)", crawl_id, FindingQuery(issue), suffix)
        return [FindingGroup(issue, group, finding_count) for group, finding_count in rows]

    def get_page_ids(self, crawl_id: int, query: FindingQuery) -> list[int]:
        rows = self._select_findings("DISTINCT page_id", crawl_id, query, "AND page_id NOT NULL ORDER BY 1")
        return [page_id for (page_id,) in rows]

    def list_referrers(
        self, crawl_id: int, finding: Finding, start: int = 0, limit: int | None = None
    ) -> list[Referrer]:
        return self._build_referrers(crawl_id, self._read_texts(crawl_id, finding)[start:][:limit])

    def iter_referrers(self, crawl_id: int, finding: Finding) -> Iterator[Referrer]:
        for texts in batched(self._read_texts(crawl_id, finding), _ROWS_PER_BATCH, strict=False):
            yield from self._build_referrers(crawl_id, texts)

    def find_referrers(
        self, crawl_id: int, url: str, start: int = 0, limit: int | None = None
    ) -> tuple[list[Referrer], int]:
        """Return a slice of the pages that link to `url` in any spelling or by a redirect, and their count.

        If `url` has a fragment, only the links with that fragment count.
        """
        target_url, fragment = resolve_url(url) or url, url.partition("#")[2]
        texts = read_referrer_texts(self._db, crawl_id, target_url, fragment, is_exact=False)
        return self._build_referrers(crawl_id, texts[start:][:limit]), len(texts)

    def get_target_status(self, crawl_id: int, url: str) -> TargetStatus | None:
        """Return None if no audited page links to `url`."""
        return read_target_status(self._db, crawl_id, url)

    def is_target_unchecked(self, crawl_id: int, url: str) -> bool:
        """Whether the crawl has links to `url` but never requested it, so that it may have any issue."""
        target = self.get_target_status(crawl_id, url)
        return target is not None and target.status is LinkStatus.NOT_CHECKED

    def list_unchecked_urls(self, crawl_id: int, *, internal: bool) -> list[str]:
        """Return the link targets that a link check could decide, most referrers first."""
        query = (
            "SELECT url FROM link_targets WHERE id >= ? AND id < ? AND needs_check AND is_internal = ? "
            "ORDER BY referrer_count DESC, id"
        )
        return [url for (url,) in fetch_rows(self._db, query, *_get_id_range(crawl_id), internal)]

    def _select_findings(
        self, columns: str, crawl_id: int, query: FindingQuery, suffix: str = ""
    ) -> list[Any]:
        condition, parameters = build_finding_condition(crawl_id, query)
        sql = f"SELECT {columns} FROM audit_findings WHERE {condition} {suffix}"
        return self._db.execute(sql, parameters).fetchall()

    def _read_texts(self, crawl_id: int, finding: Finding) -> list[tuple[int, str]]:
        if not finding.referrer_count:
            return []
        url, _, fragment = finding.url.partition("#")
        if finding.issue is Issue.FAILED_PAGE:  # Its URL is spelled as the provider reported it.
            url = resolve_url(url) or url
        fragment = fragment if finding.issue is Issue.BROKEN_ANCHOR else ""
        return read_referrer_texts(self._db, crawl_id, url, fragment, is_exact=True)

    def _build_referrers(self, crawl_id: int, texts: Iterable[tuple[int, str]]) -> list[Referrer]:
        texts_by_id = {build_page_id(crawl_id, page_index): text for page_index, text in texts}
        return [
            Referrer(page.final_url, texts_by_id[page.id], page.title, page.id)
            for page in self._store.pages.list_by_ids(list(texts_by_id))
        ]

    def _delete_audit(self, crawl_id: int) -> None:
        self._db.execute("DELETE FROM audits WHERE id = ?", (crawl_id,))
        for table in ("audit_findings", "link_targets"):
            self._db.execute(f"DELETE FROM {table} WHERE id >= ? AND id < ?", _get_id_range(crawl_id))


def _get_id_range(crawl_id: int) -> tuple[int, int]:
    return build_page_id(crawl_id, 0), build_page_id(crawl_id + 1, 0)


def _iter_finding_rows(first_id: int, findings: Iterable[Finding]) -> Iterator[tuple[Any, ...]]:
    for rank, finding in enumerate(findings):
        fixed_bit = _FIXED_BIT if finding.state is FindingState.FIXED else 0
        yield first_id + fixed_bit + _ISSUE_OFFSETS[finding.issue] + rank, *astuple(finding)


def _build_finding(row: tuple[Any, ...]) -> Finding:
    return msgspec.convert(dict(zip(Finding.__struct_fields__, row, strict=True)), Finding)
