"""The Site structure tab: a lazily loaded tree of URL paths, and the pages under the selected node."""

from functools import partial

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.pages.table import PageTable
from crawlmon.gui.widgets import (
    LEFT_PANE_MARGINS,
    RIGHT_PANE_MARGINS,
    ElidedLabel,
    PlaceholderStack,
    create_button,
    create_hbox,
    create_splitter,
    create_vbox,
    escape_tooltip,
    to_single_line,
)
from crawlmon.gui.widgets.table import ALIGN_RIGHT
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.store.index import PageIndex, PageQuery, SiteMapNode
from crawlmon.store.pages import PageRow
from crawlmon.utils.formatting import pluralize

NODES_PER_BATCH = 200
_PATH_ROLE = Qt.ItemDataRole.UserRole

type _ChildrenByPath = dict[str, list[SiteMapNode]]


def _read_child_nodes(
    crawl_id: int, child_limits: dict[str, int], index: PageIndex
) -> tuple[_ChildrenByPath, int]:
    """Return the child nodes of each path in `child_limits`, and the number of unindexed pages.

    Reads one node more than each limit, to detect whether more exist.
    """
    unindexed_count = index.get_lag(crawl_id).pending_stats_count
    children = {
        path: index.list_site_map_nodes(crawl_id, path, limit=limit + 1)
        for path, limit in child_limits.items()
    }
    return children, unindexed_count


class SiteMapTab(AutoRefreshView):
    pages_requested = Signal(object, str, object)  # A PageQuery, its title, and the id of a page or None.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=1000)
        self._items_by_path: dict[str, QTreeWidgetItem] = {}
        self._child_limits: dict[str, int] = {}  # The maximum number of child items, per expanded path.
        self._displayed_nodes: _ChildrenByPath = {}
        self._show_more_items: dict[str, QTreeWidgetItem] = {}

        self.tree = QTreeWidget()
        self.tree.setAccessibleName("Site structure")
        self.tree.setHeaderLabels(["Path", "Pages"])
        self.tree.headerItem().setTextAlignment(1, ALIGN_RIGHT)
        self.tree.setUniformRowHeights(True)
        self.tree.setIndentation(16)
        self.tree.header().setStretchLastSection(False)
        self.tree.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.tree.setColumnWidth(1, self.fontMetrics().horizontalAdvance("00,000,000"))
        self.tree.itemExpanded.connect(self._on_expanded)
        self.tree.itemCollapsed.connect(lambda item: self._child_limits.pop(item.data(0, _PATH_ROLE), None))
        self.tree.currentItemChanged.connect(self._on_current_changed)
        self.tree.itemClicked.connect(self._load_more_nodes)
        self.tree.itemActivated.connect(self._load_more_nodes)

        self.heading_label = ElidedLabel(bold=True)
        self.page_table = PageTable(workspace, "Pages under this path")
        self.page_table.page_opened.connect(self._open_in_pages_tab)
        self.show_pages_button = create_button(
            "Show in Pages", lambda: self._open_in_pages_tab(self.page_table.current_page)
        )
        right_pane = create_vbox(
            create_hbox((self.heading_label, 1), self.show_pages_button),
            (self.page_table, 1),
            spacing=4,
            margins=RIGHT_PANE_MARGINS,
        )
        self.content_stack = PlaceholderStack(
            create_splitter((create_vbox(self.tree, margins=LEFT_PANE_MARGINS), 34), (right_pane, 66))
        )
        self.query_runner.failed.connect(
            lambda error_message: self.content_stack.show_message(
                "Cannot read the site structure", error_message
            )
        )
        self.setLayout(create_vbox(self.content_stack))
        self.setFocusProxy(self.tree)

    def show_crawl(self, crawl: Crawl) -> None:
        self.crawl_id = crawl.id
        self._child_limits = {"": NODES_PER_BATCH}
        self._displayed_nodes = {}
        self._show_more_items = {}
        self._items_by_path = {"": self.tree.invisibleRootItem()}
        self.tree.clear()
        self.content_stack.show_message("", "Loading the site structure…")
        self.refresh_now()

    def refresh(self) -> None:
        if self.crawl:
            self.query_runner.submit_query(
                partial(_read_child_nodes, self.crawl.id, dict(self._child_limits)),
                lambda query_result: self._show_nodes(*query_result),
            )

    def _show_nodes(self, children: _ChildrenByPath, unindexed_count: int) -> None:
        top_item = self.tree.itemAt(0, 0)
        for path, nodes in children.items():
            if path in self._child_limits and nodes != self._displayed_nodes.get(path):
                self._update_child_items(path, nodes)
        if top_item and top_item is not self.tree.itemAt(0, 0):
            self.tree.scrollToItem(top_item, QTreeWidget.ScrollHint.PositionAtTop)
        if host_nodes := children[""]:
            self.content_stack.show_content()
            if self.tree.currentItem() is None:
                largest_host_item = self._items_by_path[
                    max(host_nodes[:NODES_PER_BATCH], key=lambda host: host.page_count).path
                ]
                self.tree.setCurrentItem(largest_host_item)
                largest_host_item.setExpanded(True)
        elif unindexed_count:
            self.content_stack.show_message(
                "No site structure yet", f"Indexing {pluralize(unindexed_count, 'page')}…"
            )
        else:
            self.content_stack.show_message(
                "No site structure yet", "The tree is built from the URLs of received pages."
            )
        if unindexed_count:
            self.schedule_index_refresh()

    def _update_child_items(self, path: str, nodes: list[SiteMapNode]) -> None:
        """Insert an item under `path` for each new element of `nodes`. Nodes are never removed."""
        parent = self._items_by_path[path]
        limit = self._child_limits[path]
        self._displayed_nodes[path] = nodes
        for child_index, node in enumerate(nodes[:limit]):
            if (item := self._items_by_path.get(node.path)) is None:
                item = self._items_by_path[node.path] = self._create_item(node.name or "/")
                item.setData(0, _PATH_ROLE, node.path)
                item.setToolTip(0, escape_tooltip(node.path))
                item.setTextAlignment(1, ALIGN_RIGHT)
                parent.insertChild(child_index, item)
            item.setText(1, f"{node.page_count:,}")
            if node.has_children:
                item.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
        if len(nodes) > limit and path not in self._show_more_items:
            self._show_more_items[path] = self._create_item("Show more…")
            parent.addChild(self._show_more_items[path])
        elif len(nodes) <= limit and path in self._show_more_items:
            parent.removeChild(self._show_more_items.pop(path))

    def _create_item(self, name: str) -> QTreeWidgetItem:
        item = QTreeWidgetItem([to_single_line(name)])
        item.setSizeHint(0, QSize(0, self.fontMetrics().height() + 10))
        return item

    def _on_expanded(self, item: QTreeWidgetItem) -> None:
        self._child_limits[item.data(0, _PATH_ROLE)] = max(item.childCount(), NODES_PER_BATCH)
        self.refresh_now()

    def _load_more_nodes(self, item: QTreeWidgetItem) -> None:
        for path, show_more_item in self._show_more_items.items():
            if show_more_item is item and path in self._child_limits:
                self._child_limits[path] += NODES_PER_BATCH
                self._displayed_nodes.pop(path, None)
                self.refresh_now()

    def _on_current_changed(self, item: QTreeWidgetItem | None) -> None:
        if item and self.crawl and (path := item.data(0, _PATH_ROLE)):
            self.heading_label.setText(path)
            self.page_table.show_query(PageQuery(self.crawl.id, path_prefix=path))

    def _open_in_pages_tab(self, page: PageRow | None) -> None:
        prefix = self.page_table.query.path_prefix
        self.pages_requested.emit(self.page_table.query, prefix[max(prefix.find("/"), 0) :], page and page.id)
