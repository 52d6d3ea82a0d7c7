"""The sidebar's list of sites and crawls."""

from PySide6.QtCore import QEvent, QItemSelection, QItemSelectionModel, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QTableView

from crawlmon.gui.shell.sidebar_delegate import EXPANDER_WIDTH_PIXELS, SidebarDelegate, get_row_height
from crawlmon.gui.shell.sidebar_model import ModelIndex, Row, RowKind, SidebarModel
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl
from crawlmon.model.site import Site

_MAX_SITES_EXPANDED_BY_DEFAULT = 3


class Sidebar(QTableView):
    """A single-column table, because QListView and QTreeView measure every row on each insertion."""

    row_selected = Signal(object)  # A Row. Emitted on keyboard selection and on any click.
    crawls_selected = Signal(list)  # The IDs of a multiple selection. Fewer than two if rows left the list.

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.list_model = SidebarModel(workspace)
        self.selected_row: Row | None = None
        self._workspace = workspace
        self._selected_record: Site | Crawl | None = None
        self._selected_crawl_ids: list[int] = []  # Empty unless several crawls are selected.
        self._expansion_overrides: dict[int, bool] = {}  # By site ID.
        self._pinned_crawl_ids: set[int] = set()  # The last selected run, which may be an old one.
        self._filter_terms: list[str] = []
        self._is_updating_selection = False
        self.setModel(self.list_model)
        self.setItemDelegate(SidebarDelegate(self.list_model))
        self.setAccessibleName("Sites and crawls")
        self.setProperty("role", "panel")
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionMode(self.SelectionMode.ExtendedSelection)
        self.setVerticalScrollMode(self.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(
            get_row_height(RowKind.CRAWL, self.fontMetrics().height())
        )
        self.clicked.connect(self._on_selection_changed)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)
        workspace.crawls_changed.connect(self.refresh)
        workspace.sites_changed.connect(self.refresh)
        workspace.store_changed.connect(self._on_store_changed)
        workspace.ticked.connect(self._on_tick)
        self.refresh()

    @property
    def selectable_rows(self) -> list[Row]:
        return [row for row in self.list_model.rows if row.kind is not RowKind.HEADING]

    def select_record(self, record: Site | Crawl | None) -> None:
        """Select the row of `record`, or clear the selection, without emitting `row_selected`."""
        self._selected_record = record
        self._selected_crawl_ids = []
        if isinstance(record, Crawl) and record.site_id is not None:
            self._expansion_overrides[record.site_id] = True
            self._pinned_crawl_ids = {record.id}
            self.refresh()
        self._restore_selection(scroll_into_view=True)

    def set_filter_text(self, text: str) -> None:
        self._filter_terms = text.casefold().split()
        self.refresh()

    def refresh(self) -> None:
        model = self.list_model
        is_expanded_by_default = len(self._workspace.sites) <= _MAX_SITES_EXPANDED_BY_DEFAULT
        model.expanded_site_ids = {
            site_id
            for site_id in self._workspace.sites
            if self._expansion_overrides.get(site_id, is_expanded_by_default)
        }
        if (rows := model.build_rows(self._filter_terms, self._pinned_crawl_ids)) != model.rows:
            scroll_position = self.verticalScrollBar().value()
            current_record = model.get_record(self.currentIndex())
            self._set_row_heights(use_default=True)  # Row heights persist across a model reset.
            model.replace_rows(rows)
            self._set_row_heights(use_default=False)
            self.updateGeometries()
            self.verticalScrollBar().setValue(scroll_position)
            if self._selected_crawl_ids:
                self._restore_multiple_selection(current_record)
            else:
                self._restore_selection(scroll_into_view=False)
        self.viewport().update()

    def selectionCommand(
        self, index: ModelIndex, event: QEvent | None = None
    ) -> QItemSelectionModel.SelectionFlag:
        """Make `setCurrentIndex` select one row. The base method reads the modifier keys that are held."""
        if self._is_updating_selection:
            return QItemSelectionModel.SelectionFlag.ClearAndSelect
        return super().selectionCommand(index, event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        record = self._selected_record
        site_id = record.id if isinstance(record, Site) else record.site_id if record else None
        if site_id is not None and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
            self._set_site_expanded(site_id, is_expanded=event.key() == Qt.Key.Key_Right)
        else:
            super().keyPressEvent(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        record = self.list_model.get_record(self.indexAt(event.position().toPoint()))
        is_on_expander = event.position().x() > self.viewport().width() - EXPANDER_WIDTH_PIXELS
        if isinstance(record, Site) and is_on_expander and event.button() is Qt.MouseButton.LeftButton:
            self._set_site_expanded(record.id, is_expanded=record.id not in self.list_model.expanded_site_ids)
        else:
            super().mousePressEvent(event)

    def _set_site_expanded(self, site_id: int, *, is_expanded: bool) -> None:
        record = self._selected_record
        if not is_expanded and isinstance(record, Crawl) and record.site_id == site_id:
            self.row_selected.emit(Row(RowKind.SITE, site_id))
        self._expansion_overrides[site_id] = is_expanded
        self.refresh()

    def _restore_selection(self, *, scroll_into_view: bool) -> None:
        record = self._selected_record
        if isinstance(record, Crawl):
            # The row kind changes when the crawl joins or leaves a site.
            record = self._selected_record = self._workspace.crawls.get(record.id)
            self.selected_row = self.list_model.build_crawl_row(record) if record else None
        else:
            self.selected_row = Row(RowKind.SITE, record.id) if record else None
        self._is_updating_selection = True
        self.setAutoScroll(scroll_into_view)
        if self.selected_row in self.list_model.rows:
            self.setCurrentIndex(self.list_model.index(self.list_model.rows.index(self.selected_row)))
        else:
            self.clearSelection()
        self.setAutoScroll(True)
        self._is_updating_selection = False

    def _restore_multiple_selection(self, current_record: Site | Crawl | None) -> None:
        """Select the listed ones of `_selected_crawl_ids`, so that no action applies to a hidden crawl."""
        model = self.list_model
        crawl_ids = set(self._selected_crawl_ids)
        indexes = {
            row.record_id: model.index(row_index)
            for row_index, row in enumerate(model.rows)
            if row.is_crawl and row.record_id in crawl_ids
        }
        selection = QItemSelection()
        for index in indexes.values():
            selection.select(index, index)
        flags = QItemSelectionModel.SelectionFlag
        self._is_updating_selection = True
        if isinstance(current_record, Crawl) and current_record.id in indexes:
            self.selectionModel().setCurrentIndex(indexes[current_record.id], flags.NoUpdate)
        self.selectionModel().select(selection, flags.ClearAndSelect)
        self._is_updating_selection = False
        self._selected_crawl_ids = list(indexes)
        self.crawls_selected.emit(self._selected_crawl_ids)

    def _set_row_heights(self, *, use_default: bool) -> None:
        font_height = self.fontMetrics().height()
        for row_index, row in enumerate(self.list_model.rows):
            if row.kind is not RowKind.CRAWL:
                self.setRowHeight(
                    row_index, get_row_height(RowKind.CRAWL if use_default else row.kind, font_height)
                )

    def _on_selection_changed(self) -> None:
        if self._is_updating_selection:
            return
        model = self.list_model
        indexes = sorted(self.selectedIndexes(), key=lambda index: index.row())
        crawl_ids = [row.record_id for index in indexes if (row := model.rows[index.row()]).is_crawl]
        if len(crawl_ids) > 1:
            self._selected_record = self.selected_row = None
            self._selected_crawl_ids = crawl_ids
            if len(crawl_ids) < len(indexes):  # Deselect the sites.
                self._restore_multiple_selection(model.get_record(self.currentIndex()))
            else:
                self.crawls_selected.emit(crawl_ids)
            return
        if indexes:
            index = self.currentIndex() if self.currentIndex() in indexes else indexes[0]
            self.row_selected.emit(model.rows[index.row()])
        if len(indexes) != 1:
            self._restore_selection(scroll_into_view=False)

    def _on_store_changed(self) -> None:
        if self._workspace.sites:  # A site row shows the state of its actions, and the age of its snapshot.
            self.viewport().update()

    def _on_tick(self) -> None:
        if Row(RowKind.HEADING, heading="Running") in self.list_model.rows:
            self.viewport().update()
