"""The GUI's index queries, on a crawl of 1,000,000 pages among 1,000 crawls and on one of 10,000 pages."""

from functools import partial
from random import Random

from crawlmon.gui.pages.row_window import RowWindowRequest, read_first_rows, read_row_window
from crawlmon.store import Store
from crawlmon.store.index import PageFilter, PageIndex, PageQuery, SortKey
from tests.benchmarks import stores
from tests.benchmarks.harness import measure_time
from tests.support.crawls import fetch_index_rows

_VISIBLE_ROW_COUNT = 100
_ACTION_TARGET_MS = 100
_SEARCH_TARGET_MS = 300


def run_benchmark(context):
    large_directory = stores.get_compacted_store(
        context, context.select_size(1_000_000, 20_000), crawl_count=context.select_size(1000, 20)
    )
    small_directory = stores.get_compacted_store(context, context.select_size(10_000, 2000))
    large_durations, small_durations = context.run_rounds(
        partial(_measure_actions, large_directory), partial(_measure_actions, small_directory), round_count=5
    )
    for name, duration_ms in large_durations.items():
        baseline = ("the small crawl", small_durations[name])
        if name.startswith(("search", "filter", "count")):
            target_ms = _SEARCH_TARGET_MS if name.startswith("search") else _ACTION_TARGET_MS
            context.report_metric(
                f"{name} ({small_durations[name]:.1f} ms if small)",
                duration_ms,
                "ms",
                maximum=None if name.startswith("count") else target_ms,
            )
        else:
            context.report_metric(name, duration_ms, "ms", baseline=baseline, maximum=2)


def _measure_actions(data_directory):
    """Return each action's duration in ms. Each opens new connections, so that SQLite's cache is cold."""
    durations = {}
    for name, action in _ACTIONS.items():
        with Store(data_directory) as store, PageIndex(store) as index:
            durations[name] = (
                measure_time(partial(action, index, store.crawls.resolve_reference("large")))["seconds"]
                * 1000
            )
    return durations


def _count_and_fetch_rows(index, crawl, **query_fields):
    query = PageQuery(crawl.id, **query_fields)
    assert index.count_pages(query)
    assert fetch_index_rows(index, query, 0, _VISIBLE_ROW_COUNT)


def _fetch_first_rows(index, crawl, **query_fields):
    """Do what the page table does until it has a screen of rows."""
    request = RowWindowRequest(query=PageQuery(crawl.id, **query_fields), visible_rows=range(40))
    assert len(read_first_rows(request, index).rows) == 40 or read_row_window(request, index).rows


def _switch_crawl(index, crawl):
    index.get_totals(crawl.id)
    index.get_lag(crawl.id)
    _count_and_fetch_rows(index, crawl)


def _jump_to_random_row(index, crawl, sort_key):
    query = PageQuery(crawl.id, sort_key=sort_key)
    start_index = Random().randrange(crawl.page_count - _VISIBLE_ROW_COUNT)
    assert len(fetch_index_rows(index, query, start_index, _VISIBLE_ROW_COUNT)) == _VISIBLE_ROW_COUNT


def _search_pages(index, crawl, text):
    assert index.search_pages(text).hits, text


def _expand_site_map_node(index, crawl):
    (host_node,) = index.list_site_map_nodes(crawl.id)
    assert index.list_site_map_nodes(crawl.id, index.list_site_map_nodes(crawl.id, host_node.path)[0].path)


_FILTERS = {
    "error pages": {"page_filter": PageFilter.ERRORS},
    "duplicates, by title": {"page_filter": PageFilter.DUPLICATES, "sort_key": SortKey.TITLE},
    "path prefix": {"path_prefix": "docs.example.com/python"},
    "“p1234”": {"text": "p1234"},
    "“the”": {"text": "the"},
    "“the”, by title": {"text": "the", "sort_key": SortKey.TITLE},
}
_ACTIONS = {
    "switch to the crawl": _switch_crawl,
    **{
        f"sort by {sort_key.name.lower()}": partial(_count_and_fetch_rows, sort_key=sort_key)
        for sort_key in (SortKey.URL, SortKey.TITLE, SortKey.WORD_COUNT)
    },
    "sort by status, descending": partial(_count_and_fetch_rows, sort_key=SortKey.STATUS, descending=True),
    "jump to a row in insertion order": partial(_jump_to_random_row, sort_key=SortKey.INSERTION_ORDER),
    "jump to a row in URL order": partial(_jump_to_random_row, sort_key=SortKey.URL),
    "expand a site structure node": _expand_site_map_node,
    **{f"filter: {name}": partial(_fetch_first_rows, **fields) for name, fields in _FILTERS.items()},
    **{f"count: {name}": partial(_count_and_fetch_rows, **fields) for name, fields in _FILTERS.items()},
    "search: “p1234”": partial(_search_pages, text="p1234"),
    "search: “the”": partial(_search_pages, text="the"),
    "search: “token request”": partial(_search_pages, text="token request"),
    "search: the phrase “you can”": partial(_search_pages, text='"you can"'),
}
