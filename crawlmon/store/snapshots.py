"""The entries of the sites' snapshots, and the changes that each run made. `SnapshotWriter` writes both."""

from collections import Counter
from contextlib import closing

import apsw
import msgspec
from msgspec import Struct

from crawlmon.model.site import ChangeKind, PageState, SnapshotEntry
from crawlmon.store.database import fetch_rows
from crawlmon.store.pages import PageRepository, PageRow

_decode_page = msgspec.json.Decoder(PageRow | None).decode


class SnapshotChange(Struct, frozen=True):
    """`PageRepository.read_document` reads both pages, until the crawl of the run is deleted."""

    url: str
    kind: ChangeKind
    old_page: PageRow | None
    new_page: PageRow | None


class SnapshotRepository:
    def __init__(self, db: apsw.Connection, pages: PageRepository) -> None:
        self._db = db
        self._pages = pages

    def list_entries(self, site_id: int, state: PageState | None = None) -> list[SnapshotEntry]:
        """Return the entries in `state`, in order of URL. None selects all but the tombstones."""
        if state is None:
            return self._select_entries("site_id = ? AND page_id NOT NULL", site_id)
        return self._select_entries("site_id = ? AND state = ?", site_id, state)

    def list_entries_since(self, site_id: int, revision: int) -> list[SnapshotEntry]:
        """Return the entries, tombstones included, that were added, changed or removed after `revision`."""
        return self._select_entries("site_id = ? AND revision > ?", site_id, revision)

    def has_entries_since(self, site_id: int, revision: int) -> bool:
        query = "SELECT 1 FROM snapshot_entries WHERE site_id = ? AND revision > ? LIMIT 1"
        return bool(fetch_rows(self._db, query, site_id, revision))

    def count_changes(self, crawl_id: int) -> tuple[int, int, int]:
        """Return the numbers of pages that the run with this crawl added, changed and removed."""
        query = "SELECT kind, count(*) FROM snapshot_changes WHERE crawl_id = ? GROUP BY 1"
        counts = Counter(dict(fetch_rows(self._db, query, crawl_id)))
        return counts[ChangeKind.ADDED], counts[ChangeKind.CHANGED], counts[ChangeKind.REMOVED]

    def count_entries(self, site_id: int) -> dict[PageState, int]:
        query = "SELECT state, count(*) FROM snapshot_entries WHERE site_id = ? GROUP BY 1"
        return {PageState(state): count for state, count in fetch_rows(self._db, query, site_id)}

    def list_changes(self, crawl_id: int) -> list[SnapshotChange]:
        """Return the changes that the run with this crawl made, in order of URL."""
        query = "SELECT url, kind, old_page, new_page_id FROM snapshot_changes WHERE crawl_id = ?"
        rows = fetch_rows(self._db, query, crawl_id)
        new_pages = {page.id: page for page in self._pages.list_by_ids([row[3] for row in rows if row[3]])}
        return [
            SnapshotChange(url, ChangeKind(kind), _decode_page(old_page), new_pages.get(new_page_id))
            for url, kind, old_page, new_page_id in rows
        ]

    def _select_entries(self, condition: str, *parameters: apsw.SQLiteValue) -> list[SnapshotEntry]:
        columns = SnapshotEntry.__struct_fields__
        query = f"SELECT {', '.join(columns)} FROM snapshot_entries WHERE {condition} ORDER BY url"
        with closing(self._db.execute(query, parameters)) as rows:
            return [msgspec.convert(dict(zip(columns, row, strict=True)), SnapshotEntry) for row in rows]
