"""The context menu of the page table."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtWidgets import QMenu

from crawlmon.gui.pages.columns import COLUMN_SPECS
from crawlmon.gui.pages.row_window import (
    RowSelection,
)
from crawlmon.gui.pages.verdict_banner import submit_override
from crawlmon.gui.workspace import Workspace
from crawlmon.store.index import PageQuery, SortKey
from crawlmon.utils.formatting import pluralize


def add_selection_actions(
    menu: QMenu,
    workspace: Workspace,
    selection: RowSelection,
    *,
    on_copy: Callable[[], object],
    on_export: Callable[[], object],
) -> None:
    menu.addAction(f"Copy {pluralize(selection.selected_count, 'URL')}", on_copy)
    menu.addAction(f"Export {pluralize(selection.selected_count, 'page')}…", on_export)
    crawl = workspace.get_crawl(selection.query.crawl_id)
    if crawl and not crawl.is_snapshot:  # A snapshot has only good pages.
        for title, is_suspect in (("Mark as suspect", True), ("Mark as not suspect", False)):
            menu.addAction(
                title, partial(submit_override, workspace, crawl.id, selection.get_page_ids, is_suspect)
            )


def add_sort_actions(
    menu: QMenu, query: PageQuery, column_keys: Sequence[SortKey], sort_by: Callable[..., object]
) -> None:
    """`sort_by` takes a SortKey and the keyword `descending`."""
    sort_menu = menu.addMenu("Sort by")
    for sort_key in (SortKey.INSERTION_ORDER, *column_keys):
        title = COLUMN_SPECS[sort_key].column.title if sort_key in COLUMN_SPECS else "Time received"
        sort_menu.addAction(f"✓ {title}" if sort_key is query.sort_key else title, partial(sort_by, sort_key))
    menu.addAction("Reverse the order", partial(sort_by, query.sort_key, descending=not query.descending))
