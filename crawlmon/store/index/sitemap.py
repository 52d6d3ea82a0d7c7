"""A crawl's URLs as a tree: hosts at the top level, and path segments below them."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, chain, takewhile
from urllib.parse import unquote

import apsw
from msgspec import Struct

from crawlmon.store.database import fetch_rows, fetch_value
from crawlmon.store.index.sort_buckets import is_large_crawl

_MAX_DEPTH = 16
_SCHEME_PATTERN = re.compile(r"\A(?:[a-zA-Z][a-zA-Z0-9+.-]*://)?/*")

# A node contains the page whose path equals `:prefix`, and those whose path continues with "/", "?" or "#".
_PREFIX_CONDITIONS = [
    "path = :prefix",
    *(
        f"path >= :prefix || '{delimiter}' AND path < :prefix || '{chr(ord(delimiter) + 1)}'"
        for delimiter in "/?#"
    ),
]
IS_UNDER_PREFIX_SQL = f"({' OR '.join(_PREFIX_CONDITIONS)})"
PAGE_INDEXES_UNDER_PREFIX_SQL = " UNION ALL ".join(
    "SELECT page_index FROM page_stats INDEXED BY page_stats_by_path "
    f"WHERE is_large AND crawl_id = :crawl_id AND {condition}"
    for condition in _PREFIX_CONDITIONS
)


class SiteMapNode(Struct):
    path: str  # The value for `PageQuery.path_prefix`, and for `parent` in `list_child_nodes`.
    name: str
    page_count: int  # Pages at `path` and below it.
    has_children: bool


def get_display_path(url: str) -> str:
    """Return `url` without its scheme, and with percent-encoding decoded."""
    return unquote_url_part(_SCHEME_PATTERN.sub("", url))


def unquote_url_part(url_part: str) -> str:
    return unquote(url_part).replace("\0", "\ufffd")


def update_paths(
    db: apsw.Connection, crawl_id: int, paths: Iterable[str], removed_paths: Iterable[str] = ()
) -> None:
    page_counts = _count_nodes(paths)
    page_counts.subtract(_count_nodes(removed_paths))
    rows = [
        (crawl_id, *node.rpartition("/")[::2], page_count)
        for node, page_count in sorted(page_counts.items())
        if page_count
    ]
    db.executemany(
        "INSERT INTO site_map_nodes VALUES (?, ?, ?, ?) "
        "ON CONFLICT DO UPDATE SET page_count = page_count + excluded.page_count",
        rows,
    )
    db.executemany(
        "DELETE FROM site_map_nodes WHERE crawl_id = ? AND parent = ? AND name = ? AND page_count = 0",
        [row[:3] for row in rows if row[3] < 0],
    )


def list_child_nodes(db: apsw.Connection, crawl_id: int, parent: str, limit: int) -> list[SiteMapNode]:
    if not is_large_crawl(db, crawl_id):
        return _compute_child_nodes(db, crawl_id, parent, limit)
    rows = fetch_rows(
        db,
        "SELECT name, page_count, "
        "EXISTS (SELECT 1 FROM site_map_nodes WHERE crawl_id = ?1 AND parent = ?3 || child.name) "
        "FROM site_map_nodes AS child WHERE crawl_id = ?1 AND parent = ?2 ORDER BY name LIMIT ?4",
        crawl_id,
        parent,
        _join_path(parent, ""),
        limit,
    )
    return [
        SiteMapNode(_join_path(parent, name), name, page_count, bool(has_children))
        for name, page_count, has_children in rows
    ]


def count_pages_under_path(db: apsw.Connection, crawl_id: int, path: str) -> int:
    """Return the page count of the node `path`, or 0 if the crawl is not large."""
    parent, _, name = path.rpartition("/")
    query = "SELECT page_count FROM site_map_nodes WHERE crawl_id = ? AND parent = ? AND name = ?"
    return int(fetch_value(db, query, crawl_id, parent, name) or 0)


def _compute_child_nodes(db: apsw.Connection, crawl_id: int, parent: str, limit: int) -> list[SiteMapNode]:
    """Compute the result of `list_child_nodes` from `page_stats`."""
    prefix = _join_path(parent, "")
    depth = prefix.count("/")
    query = "SELECT json_group_array(path) FROM page_stats WHERE crawl_id = ? AND instr(path, ?) = 1"
    paths = json.loads(fetch_value(db, query, crawl_id, prefix))
    descendants = [names for path in paths if (names := _split_path(path)[depth:])]
    page_counts = Counter(names[0] for names in descendants)
    inner_names = {names[0] for names in descendants if len(names) > 1}
    return [
        SiteMapNode(prefix + name, name, page_counts[name], name in inner_names)
        for name in sorted(page_counts)[:limit]
    ]


def _count_nodes(paths: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(accumulate(_split_path(path), "{}/{}".format) for path in paths))


def _split_path(path: str) -> list[str]:
    return list(takewhile(bool, path.partition("?")[0].partition("#")[0].split("/")[:_MAX_DEPTH]))


def _join_path(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent else name
