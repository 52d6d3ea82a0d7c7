"""Join of two crawls' pages by URL in a temporary database, in constant memory and with the GIL released."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import apsw
from msgspec import Struct

from crawlmon.documents.document import MIN_ERROR_STATUS
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.store import Store
from crawlmon.store.database import LOCK_TIMEOUT_SECONDS, fetch_value, set_lock_timeout
from crawlmon.store.pages import build_page_id
from crawlmon.utils.progress import ProgressCallback, split_progress

_ROWS_PER_BATCH = 20_000


class PageSnapshot(Struct, gc=False):
    """A crawl's page for one URL.

    If the URL occurs more than once, it is the first page that is neither suspect nor an error.
    """

    url: str
    id: int
    is_suspect: int
    status_code: int | None
    title: str
    redirected_to: str
    change_type: str
    content_hash: bytes
    json_hash: bytes | None  # None if the page has no extracted JSON.
    has_content: int

    @property
    def final_url(self) -> str:
        return self.redirected_to or self.url


type PagePair = tuple[PageSnapshot | None, PageSnapshot | None]  # The old page and the new page.

_FIELDS = PageSnapshot.__struct_fields__
_PAIR_COLUMNS_SQL = ", ".join(f"{table}.{field}" for table in ("old", "new") for field in _FIELDS)
_IS_IDENTICAL_SQL = " AND ".join(
    [*(f"old.{field} IS new.{field}" for field in _FIELDS[3:]), "new.change_type = ''"]
)


class UrlJoin:
    """Queries on the pages of two crawls, with one page per URL and crawl."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def count_identical_pairs(self) -> int:
        query = f"SELECT count(*) FROM old JOIN new USING (url) WHERE {_IS_IDENTICAL_SQL}"
        pair_count: int = fetch_value(self._db, query)
        return pair_count

    def iter_differing_pairs(self) -> Iterator[PagePair]:
        """Yield a pair for each URL that is not identical in both crawls."""
        yield from self._select_pairs(f"old LEFT JOIN new USING (url) WHERE NOT ({_IS_IDENTICAL_SQL})")
        yield from self._select_pairs("new LEFT JOIN old USING (url) WHERE old.id ISNULL")

    def iter_suspect_pairs(self) -> Iterator[PagePair]:
        """Yield a pair for each URL whose new page is suspect."""
        return self._select_pairs("new LEFT JOIN old USING (url) WHERE new.is_suspect")

    def iter_new_pages(self) -> Iterator[PageSnapshot]:
        return (PageSnapshot(*row) for row in self._db.execute(f"SELECT {', '.join(_FIELDS)} FROM new"))

    def find_pair(self, url: str) -> PagePair:
        tables = "(SELECT ? AS url) LEFT JOIN old USING (url) LEFT JOIN new USING (url)"
        return next(self._select_pairs(tables, url))

    def _select_pairs(self, from_clause: str, *parameters: str) -> Iterator[PagePair]:
        for row in self._db.execute(f"SELECT {_PAIR_COLUMNS_SQL} FROM {from_clause}", parameters):
            yield _build_snapshot(row[: len(_FIELDS)]), _build_snapshot(row[len(_FIELDS) :])


@contextmanager
def join_pages_by_url(
    store: Store,
    old: Crawl,
    new: Crawl,
    suspect_page_ids: Iterable[int],
    on_progress: ProgressCallback,
) -> Iterator[UrlJoin]:
    """Both crawls must be fully indexed in `page_stats`."""
    with closing(apsw.Connection("")) as db:
        set_lock_timeout(db, LOCK_TIMEOUT_SECONDS)
        db.execute("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000").fetchall()
        db.execute(
            "ATTACH ? AS store; ATTACH ? AS index_db;"
            "CREATE TABLE suspect_ids (page_id INTEGER PRIMARY KEY);"
            "INSERT INTO suspect_ids SELECT value FROM json_each(?)",
            (
                str(store.data_directory.store_path),
                str(store.data_directory.index_path),
                str(list(suspect_page_ids)),
            ),
        )
        old_progress, new_progress = split_progress(on_progress, 2)
        _copy_pages(db, "old", old, old_progress)
        _copy_pages(db, "new", new, new_progress)
        yield UrlJoin(db)


def _build_snapshot(values: tuple[Any, ...]) -> PageSnapshot | None:
    return None if values[0] is None else PageSnapshot(*values)


def _copy_pages(db: apsw.Connection, table: str, crawl: Crawl, on_progress: ProgressCallback) -> None:
    columns = ", ".join(_FIELDS)
    db.execute(f"CREATE TABLE staging ({columns})")
    # Copy in batches, so that no long read transaction blocks WAL checkpoints of the store.
    for start in range(0, crawl.page_count, _ROWS_PER_BATCH):
        stop = min(start + _ROWS_PER_BATCH, crawl.page_count)
        db.execute(
            "INSERT INTO staging SELECT url, id, id IN suspect_ids, pages.status_code, pages.title, "
            "redirected_to, pages.change_type, content_hash, json_hash, text_bytes > 0 "
            "FROM store.pages CROSS JOIN index_db.page_stats "
            "ON crawl_id = ? AND page_index = id & 0xffffffff WHERE id >= ? AND id < ?",
            (crawl.id, build_page_id(crawl.id, start), build_page_id(crawl.id, stop)),
        )
        if db.changes() != stop - start:
            raise CrawlmonError(f"{crawl.name} was deleted, or the index was rebuilt, during the comparison.")
        on_progress(stop, crawl.page_count)
    rank_sql = f"(is_suspect + (coalesce(status_code, 0) >= {MIN_ERROR_STATUS})) << 32 | (id & 0xffffffff)"
    db.execute(
        f"CREATE TABLE {table} ({columns}, rank, PRIMARY KEY (url)) WITHOUT ROWID;"
        f"INSERT INTO {table} SELECT {columns}, min({rank_sql}) FROM staging GROUP BY url; DROP TABLE staging"
    )
