"""Confirms and deletes one crawl or several."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from crawlmon.gui.widgets import show_confirmation
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.services.crawls import delete_crawl, is_running_at_provider
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize


async def confirm_and_delete_crawls(workspace: Workspace, parent: QWidget, crawls: Sequence[Crawl]) -> None:
    name, pronoun = (crawls[0].name[:80], "its") if len(crawls) == 1 else (f"{len(crawls):,} crawls", "their")
    content_names = []
    if any(crawl.kind.has_pages for crawl in crawls):
        content_names.append(pluralize(sum(crawl.page_count for crawl in crawls), "page"))
    if not all(crawl.kind.has_pages for crawl in crawls):
        content_names.append("results")
    if any(crawl.delivery_count for crawl in crawls):
        content_names.append("deliveries")
    text = f"This deletes {pronoun} {' and '.join(content_names)} from this computer, and cannot be undone."
    if running_count := sum(map(is_running_at_provider, crawls)):
        text += (
            f" {pluralize(running_count, 'job keeps', 'jobs keep')} running at the provider, "
            "and may use more credits."
        )

    def delete_crawls(store: Store) -> None:
        for crawl in crawls:
            delete_crawl(store, crawl, workspace.secret_store)

    if await show_confirmation(parent, f"Delete {name}?", text, "Delete", is_destructive=True):
        await workspace.run_in_store(delete_crawls)
