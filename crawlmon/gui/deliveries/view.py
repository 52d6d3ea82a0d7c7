"""The log of webhook deliveries, newest first, for all crawls or for one crawl."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from crawlmon.gui.background_query import AutoRefreshView
from crawlmon.gui.deliveries.columns import DELIVERY_COLUMNS, build_delivery_cells, format_delivery_line
from crawlmon.gui.deliveries.detail import DeliveryDetail
from crawlmon.gui.deliveries.query import (
    ROWS_PER_BATCH,
    UNDELIVERED_STATUS,
    DeliveryQueryResult,
    DeliveryRange,
    format_delivery_status,
    query_deliveries,
)
from crawlmon.gui.deliveries.replay_dialog import ReplayDialog, ReplayTarget
from crawlmon.gui.widgets import (
    SIDE_MARGINS,
    STRETCH,
    Banner,
    PlaceholderStack,
    ValueComboBox,
    create_button,
    create_hbox,
    create_splitter,
    create_vbox,
    show_confirmation,
)
from crawlmon.gui.widgets.table import VirtualTable
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Crawl, CrawlmonError, DeliveryStatus, Severity
from crawlmon.services.webhooks import clear_rejected_deliveries
from crawlmon.store.deliveries import DeliveryFilter, DeliveryRow
from crawlmon.store.rejected_deliveries import RejectionStats
from crawlmon.utils.formatting import (
    conjugate_was,
    pluralize,
)

MAX_REPLAYED_DELIVERIES = 50_000


def _format_delivery_count(delivery_count: int) -> str:
    return pluralize(delivery_count, "delivery", "deliveries")


class DeliveriesView(AutoRefreshView):
    _MARGINS = SIDE_MARGINS

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, refresh_interval_ms=250)
        self.rows: list[DeliveryRow] = []
        self._has_older_rows = False
        self._event_types: set[str] = set()
        self._rejection_stats: list[RejectionStats] = []
        self._replay_target = ReplayTarget()

        self.status_selector = ValueComboBox("Status", 10, self._reset_rows)
        status_choices = (
            (format_delivery_status(status).capitalize(), status)
            for status in (*DeliveryStatus, UNDELIVERED_STATUS)
        )
        self.status_selector.set_choices([("All statuses", None), *status_choices])
        self.source_selector = ValueComboBox("Source", 9, self._reset_rows)
        self.event_type_selector = ValueComboBox("Event", 9, self._reset_rows)
        self.replay_button = create_button(
            "",
            lambda: workspace.start_task("replay", self._open_replay_dialog()),
            tooltip="Replay the deliveries to your webhook handler",
        )
        self.edit_source_button = create_button("Edit source…", self._open_source_dialog, "link")
        self.discard_button = create_button(
            "Discard…",
            lambda: workspace.start_task("discard rejected deliveries", self._discard_rejected()),
            "link",
        )
        self.show_rejected_button = create_button("Show", self.show_rejected, "link")
        self.rejected_banner = Banner(self.show_rejected_button, self.edit_source_button, self.discard_button)
        self.undelivered_banner = Banner(
            create_button("Show", partial(self._filter_by_status, UNDELIVERED_STATUS), "link")
        )
        self.show_newer_button = create_button("", self._reset_rows, "link")
        self.show_newer_button.hide()

        self.table = VirtualTable(
            "Deliveries",
            DELIVERY_COLUMNS,
            lambda row_index: build_delivery_cells(self.rows[row_index]),
            multi_select=True,
        )
        self.table.user_selection_changed.connect(self._on_selection_changed)
        self.table.copy_requested.connect(self._copy_selected_rows)
        self.table.verticalScrollBar().valueChanged.connect(
            lambda: QTimer.singleShot(0, self, self._on_scrolled)
        )
        self.detail_view = DeliveryDetail(workspace)
        self.table.row_activated.connect(lambda: self.detail_view.text_viewer.text_browser.setFocus())
        self.content_stack = PlaceholderStack(self.table)
        self.query_runner.failed.connect(
            lambda error_message: self.content_stack.show_message("Cannot list the deliveries", error_message)
        )

        filter_layout = create_hbox(
            self.status_selector,
            self.source_selector,
            self.event_type_selector,
            STRETCH,
            self.replay_button,
            spacing=6,
        )
        banners = (self.rejected_banner, self.undelivered_banner)
        left_pane = create_vbox(
            (self.content_stack, 1), self.show_newer_button, spacing=6, margins=(0, 0, 10, 0)
        )
        splitter = create_splitter((left_pane, 60), (self.detail_view, 40))
        self.setLayout(
            create_vbox(10, filter_layout, *banners, (splitter, 1), spacing=6, margins=self._MARGINS)
        )
        self.query_runner.finished.connect(self._on_scrolled)
        workspace.store_changed.connect(self.mark_stale)
        self._reset_rows()

    def show_rejected(self) -> None:
        self.source_selector.select_value(None)
        self.event_type_selector.select_value(None)
        self._filter_by_status(DeliveryStatus.REJECTED)

    def refresh(self) -> None:
        self.source_selector.set_choices(
            [("All sources", None), *((source_name, source_name) for source_name in self.workspace.sources)]
        )
        self.source_selector.setVisible(self.crawl_id is None and self.source_selector.count() > 2)
        self.event_type_selector.set_choices(
            [
                ("All events", None),
                *((event_type, event_type) for event_type in sorted(self._event_types)[:100]),
            ]
        )
        delivery_range = DeliveryRange()
        if self.rows and self._is_frozen():
            delivery_range = DeliveryRange(
                displayed_rows=self.rows, load_older=self._has_older_rows and self._is_near_end()
            )
        undelivered_only = self.status_selector.get_value() == UNDELIVERED_STATUS
        self.query_runner.submit_query(
            partial(
                query_deliveries, self._build_filter(), delivery_range, undelivered_only=undelivered_only
            ),
            partial(self._show_query_result, delivery_range),
        )

    def _build_filter(self) -> DeliveryFilter:
        status = self.status_selector.get_value()
        source = self.crawl.source if self.crawl else self.source_selector.get_value()
        event_type = self.event_type_selector.get_value()
        delivery_filter = DeliveryFilter(
            source=source if isinstance(source, str) else None,
            status=status if isinstance(status, DeliveryStatus) else None,
            type=event_type if isinstance(event_type, str) else None,
        )
        # Rejected and unreadable deliveries have no `crawl_id`, so they are filtered by source only.
        if status in (DeliveryStatus.REJECTED, DeliveryStatus.UNREADABLE):
            return delivery_filter
        return replace(delivery_filter, crawl_id=self.crawl_id)

    def _is_frozen(self) -> bool:
        """Return whether new deliveries are deferred, because a row is selected or the table is scrolled."""
        return self.table.current_row is not None or self.table.visible_rows.start > 0

    def _is_near_end(self) -> bool:
        return self.table.visible_rows.stop + 50 > len(self.rows)

    def _filter_by_status(self, status: str | None) -> None:
        self.status_selector.select_value(status)
        self._reset_rows()

    def _reset_rows(self) -> None:
        self.rows = []
        self.table.reset_rows(0)
        self.show_newer_button.hide()
        self._on_selection_changed()
        self.refresh_now()

    def _show_query_result(self, delivery_range: DeliveryRange, result: DeliveryQueryResult) -> None:
        if not delivery_range.displayed_rows and self.rows and self._is_frozen():
            self.refresh()  # The user selected a row or scrolled while the query was running.
            return
        selected_ids = {row.id for row in self._get_selected_rows()}
        current_delivery = self.detail_view.delivery_row
        have_rows_shifted = result.rows[: len(self.rows)] != self.rows
        self.rows = result.rows
        self._rejection_stats = result.rejection_stats
        if result.has_more is not None:
            self._has_older_rows = result.has_more
        self.table.set_row_count(len(self.rows))
        if have_rows_shifted and selected_ids:
            row_indexes_by_id = {row.id: row_index for row_index, row in enumerate(self.rows)}
            self.table.select_rows(
                sorted(row_indexes_by_id[row_id] for row_id in selected_ids & row_indexes_by_id.keys()),
                row_indexes_by_id.get(current_delivery.id) if current_delivery else None,
            )
        self._on_selection_changed()
        if new_event_types := {row.type for row in result.rows if row.type} - self._event_types:
            self._event_types |= new_event_types
            self.mark_stale()
        overflow_suffix = "+" if result.newer_count == ROWS_PER_BATCH else ""
        self.show_newer_button.setText(f"Show {result.newer_count:,}{overflow_suffix} newer")
        self.show_newer_button.setVisible(bool(result.newer_count))
        self._show_notices(result)
        if self.rows:
            self.content_stack.show_content()
        elif (
            self.status_selector.get_value()
            or self.event_type_selector.get_value()
            or self.source_selector.get_value()
        ):
            self.content_stack.show_message("No delivery matches", "Choose another status, source or event.")
        else:
            self.content_stack.show_message(
                "No deliveries",
                "Webhook requests are listed here. Polled and imported pages have no delivery.",
            )

    def _show_notices(self, result: DeliveryQueryResult) -> None:
        stored_count = sum(stats.stored_count for stats in result.rejection_stats)
        evicted_count = sum(stats.evicted_count for stats in result.rejection_stats)
        is_showing_rejected = self.status_selector.get_value() is DeliveryStatus.REJECTED
        messages = []
        if stored_count:
            source_names = ", ".join(stats.source for stats in result.rejection_stats)
            messages.append(
                f"{_format_delivery_count(stored_count)} to {source_names} "
                f"{conjugate_was(stored_count)} rejected."
            )
            if is_showing_rejected:
                messages.append("Authentic deliveries are ingested once the secret is corrected.")
        if evicted_count:
            evicted_text = pluralize(evicted_count, "older delivery was", "older deliveries were")
            messages.append(f"{evicted_text} evicted at the storage limit.")
        self.rejected_banner.show_message(" ".join(messages), Severity.BAD)
        self.show_rejected_button.setVisible(not is_showing_rejected)
        self.discard_button.setVisible(is_showing_rejected)
        self.edit_source_button.setVisible(is_showing_rejected)
        undelivered_message = ""
        if result.undelivered_count and not self.status_selector.get_value():
            count_text = _format_delivery_count(result.undelivered_count)
            undelivered_message = f"The provider's webhook log lists {count_text} that failed."
        self.undelivered_banner.show_message(undelivered_message, Severity.WARNING)

    def _get_selected_rows(self) -> list[DeliveryRow]:
        return [
            row
            for row_range in self.table.get_selected_ranges()
            for row in self.rows[row_range.start : row_range.stop]
        ]

    def _on_selection_changed(self) -> None:
        self.detail_view.show_delivery(
            None if self.table.current_row is None else self.rows[self.table.current_row]
        )
        self.replay_button.setText("Replay all…" if self._should_replay_all() else "Replay…")
        self.replay_button.setEnabled(
            bool(self.rows) and self.status_selector.get_value() != UNDELIVERED_STATUS
        )

    def _on_scrolled(self) -> None:
        if self._is_frozen():
            needs_refresh = self._has_older_rows and self._is_near_end()
        else:
            needs_refresh = self.show_newer_button.isVisible()
        if needs_refresh:
            self.mark_stale()

    def _copy_selected_rows(self) -> None:
        QApplication.clipboard().setText("\n".join(map(format_delivery_line, self._get_selected_rows())))

    def _should_replay_all(self) -> bool:
        """Return whether a replay includes unloaded rows: no row is selected, or every loaded row is."""
        selected_count = self.table.get_selected_count()
        return not selected_count or (self._has_older_rows and selected_count == len(self.rows))

    async def _open_replay_dialog(self) -> None:
        rows = self._get_selected_rows()
        delivery_filter = self._build_filter()
        if self._should_replay_all():
            rows = await self.workspace.run_in_store(
                lambda store: store.deliveries.list_recent(delivery_filter, limit=MAX_REPLAYED_DELIVERIES + 1)
            )
        if len(rows) > MAX_REPLAYED_DELIVERIES:
            raise CrawlmonError(
                f"At most {MAX_REPLAYED_DELIVERIES:,} deliveries can be replayed at once. "
                "Apply a filter, or select fewer rows."
            )
        ReplayDialog(self.workspace, self, rows[::-1], self._replay_target).open()

    def _open_source_dialog(self) -> None:
        if row_or_stats := self.detail_view.delivery_row or next(iter(self._rejection_stats), None):
            self.workspace.source_requested.emit(row_or_stats.source)

    async def _discard_rejected(self) -> None:
        rejection_stats = self._rejection_stats
        count_text = pluralize(
            sum(stats.stored_count for stats in rejection_stats), "rejected delivery", "rejected deliveries"
        )
        text = "Discarded deliveries cannot be ingested after the secret is corrected."
        if await show_confirmation(self, f"Discard {count_text}?", text, "Discard", is_destructive=True):
            for stats in rejection_stats:
                await self.workspace.run_in_store(
                    partial(clear_rejected_deliveries, source_name=stats.source)
                )


class DeliveriesTab(DeliveriesView):
    _MARGINS = (0, 0, 0, 0)

    def show_crawl(self, crawl: Crawl) -> None:
        self.crawl_id = crawl.id
        self._event_types = set()
        self.event_type_selector.select_value(None)
        self._filter_by_status(None)
