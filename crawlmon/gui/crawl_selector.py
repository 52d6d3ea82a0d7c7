"""Builds the (label, crawl id) choices of a `ValueComboBox` that selects a crawl."""

import time
from collections.abc import Iterable
from itertools import islice

from crawlmon.gui.widgets import to_single_line
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.utils.formatting import format_time, pluralize

_MAX_LISTED_CRAWLS = 150


def build_crawl_choices(crawls: Iterable[Crawl]) -> list[tuple[str, object]]:
    """Return choices for the first `_MAX_LISTED_CRAWLS` of `crawls` that have pages."""
    listed_crawls = islice((crawl for crawl in crawls if crawl.page_count), _MAX_LISTED_CRAWLS)
    return [(_format_crawl_label(crawl), crawl.id) for crawl in listed_crawls]


def build_baseline_choices(
    workspace: Workspace, crawl: Crawl, selected_crawl_id: int | None
) -> list[tuple[str, object]]:
    """Return choices for the crawls that `crawl` can be compared with.

    `selected_crawl_id` comes first, then crawls of the same host, then the rest; newest first in each group.
    """
    host = crawl.host
    baselines = [baseline for baseline in workspace.crawls.values() if baseline.id != crawl.id]
    baselines.sort(
        key=lambda baseline: (baseline.id != selected_crawl_id, baseline.host != host, -baseline.started_at)
    )
    return build_crawl_choices(baselines)


def build_revision_choices(workspace: Workspace, snapshot: Crawl) -> list[tuple[str, object]]:
    """Return (label, revision) choices for the earlier revisions of `snapshot`, newest first."""
    now = time.time()
    runs = workspace.store.sites.list_runs(snapshot.site_id or 0, _MAX_LISTED_CRAWLS)
    start_times = {run.revision: run.started_at for run in runs if run.revision}
    return [
        (f"The run of {format_time(started_at, now)} (revision {revision:,})", revision)
        for revision, started_at in list(start_times.items())[1:]
    ]


def _format_crawl_label(crawl: Crawl) -> str:
    """Include the start time and page count, which distinguish crawls of the same site."""
    start_time = format_time(crawl.started_at, time.time())
    return f"{to_single_line(crawl.name)[:80]}, {start_time} ({pluralize(crawl.page_count, 'page')})"
