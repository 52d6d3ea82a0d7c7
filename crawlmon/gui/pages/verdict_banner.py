"""The banner that states why a page is suspect, with a button to overrule the verdict."""

from collections.abc import Callable, Collection

from crawlmon.gui.background_query import run_in_index
from crawlmon.gui.widgets import Banner, create_button
from crawlmon.gui.workspace import Workspace
from crawlmon.model import PageVerdict, Severity
from crawlmon.services.health_summary import REASON_TEXTS
from crawlmon.services.verdicts import override_verdicts
from crawlmon.store.index import PageIndex
from crawlmon.store.pages import PageRow, get_crawl_id


def submit_override(
    workspace: Workspace,
    crawl_id: int,
    get_page_ids: Callable[[PageIndex], Collection[int]],
    is_suspect: bool | None,
) -> None:
    """Call `get_page_ids` and `override_verdicts` on a worker thread."""
    workspace.start_task(
        "override verdicts",
        run_in_index(
            workspace, lambda index: override_verdicts(index.store, crawl_id, get_page_ids(index), is_suspect)
        ),
    )


class VerdictBanner(Banner):
    def __init__(self, workspace: Workspace) -> None:
        button = create_button("")
        super().__init__(button)
        self.button = button
        self._workspace = workspace
        self._page: PageRow | None = None
        self._verdict = PageVerdict()
        button.clicked.connect(self._toggle_override)
        workspace.crawls_changed.connect(self._on_crawls_changed)

    def show_page(self, page: PageRow | None) -> None:
        self._page = page
        verdicts = self._workspace.store.verdicts.get_by_page_ids([page.id] if page else [])
        verdict = next(iter(verdicts.values()), PageVerdict())
        if verdict == self._verdict:
            return
        self._verdict = verdict
        self.button.setText("Not suspect" if verdict.override is None else "Undo")
        if verdict.reason:
            self.show_message(REASON_TEXTS[verdict.reason].explanation, Severity.WARNING)
        else:
            self.show_message("" if verdict.override is None else "You marked this page as not suspect.")

    def _on_crawls_changed(self, crawl_ids: list[int]) -> None:
        if self._page and get_crawl_id(self._page.id) in crawl_ids:
            self.show_page(self._page)

    def _toggle_override(self) -> None:
        if page := self._page:
            is_suspect = False if self._verdict.override is None else None
            submit_override(self._workspace, get_crawl_id(page.id), lambda _: [page.id], is_suspect)
