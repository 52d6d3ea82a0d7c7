"""The page that is displayed while several crawls are selected."""

from collections.abc import Sequence

from PySide6.QtWidgets import QMenu, QWidget

from crawlmon.gui.dialogs.delete_crawls import confirm_and_delete_crawls
from crawlmon.gui.widgets import EmptyState, create_action, create_action_button, create_vbox
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.utils.formatting import pluralize


class SelectionPage(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._crawl_ids: Sequence[int] = ()
        self.export_action = create_action(self, "E&xport selected crawls…", self._export_crawls, "Ctrl+E")
        self.delete_action = create_action(self, "De&lete selected crawls…", self._delete_crawls)
        self.menu = QMenu(self)
        self.menu.addActions([self.export_action, self.delete_action])
        self._summary = EmptyState(
            "",
            "",
            create_action_button(self.export_action, "primary", text="Export…"),
            create_action_button(self.delete_action, "danger", text="Delete…"),
        )
        self.setLayout(create_vbox(self._summary))
        workspace.crawls_changed.connect(self._refresh)
        self.set_crawl_ids(())

    @property
    def crawls(self) -> list[Crawl]:
        return list(filter(None, map(self._workspace.crawls.get, self._crawl_ids)))

    def set_crawl_ids(self, crawl_ids: Sequence[int]) -> None:
        self._crawl_ids = crawl_ids
        for action in self.menu.actions():
            action.setVisible(bool(crawl_ids))  # This also enables or disables `action`.
        self._refresh()

    def _refresh(self) -> None:
        if crawls := self.crawls:
            page_count = sum(crawl.page_count for crawl in crawls)
            self._summary.show_message(f"{len(crawls):,} crawls selected", pluralize(page_count, "page"))

    def _export_crawls(self) -> None:
        from crawlmon.gui.dialogs.multi_export_dialog import MultiExportDialog  # Slow to import.

        MultiExportDialog(self._workspace, self.window(), self.crawls).open()

    def _delete_crawls(self) -> None:
        coroutine = confirm_and_delete_crawls(self._workspace, self.window(), self.crawls)
        self._workspace.start_task("delete", coroutine)
