"""The detail pane of one delivery: its status, body and headers."""

from functools import partial

from PySide6.QtWidgets import QWidget

from crawlmon.gui.deliveries.query import UNDELIVERED_STATUS
from crawlmon.gui.viewer.rendering import TextContent, format_fields_content, format_json_content
from crawlmon.gui.viewer.text_viewer import TextViewer
from crawlmon.gui.widgets import (
    STRETCH,
    Banner,
    ElidedLabel,
    PlaceholderStack,
    create_container,
    create_copy_button,
    create_hbox,
    create_tab_bar,
    create_vbox,
    to_single_line,
)
from crawlmon.gui.workspace import Workspace
from crawlmon.model import DeliveryStatus, Severity
from crawlmon.store.deliveries import DeliveryRow
from crawlmon.store.index import PageIndex
from crawlmon.utils.formatting import format_size, format_timestamp
from crawlmon.utils.redaction import redact_signed_urls

DELIVERY_STATUS_SEVERITIES: dict[str, Severity] = {
    DeliveryStatus.ACCEPTED: Severity.GOOD,
    DeliveryStatus.REJECTED: Severity.BAD,
    DeliveryStatus.UNREADABLE: Severity.WARNING,
    UNDELIVERED_STATUS: Severity.WARNING,
}
_DELETED_CONTENT = TextContent("This request has been deleted from the store.")


def _read_body(row: DeliveryRow, index: PageIndex) -> TextContent:
    delivery = index.store.deliveries.read(row)
    return format_json_content(redact_signed_urls(delivery.body)) if delivery else _DELETED_CONTENT


def _read_headers(row: DeliveryRow, index: PageIndex) -> TextContent:
    if (delivery := index.store.deliveries.read(row)) is None:
        return _DELETED_CONTENT
    header_fields = [
        (
            name,
            f"Redacted. Only a digest is stored, starting with {value[7:15]}."
            if value.startswith("digest:")
            else value,
        )
        for name, value in delivery.headers.items()
    ]
    return format_fields_content({"": header_fields})


_CONTENT_READERS = (_read_body, _read_headers)  # In tab order.


class DeliveryDetail(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.delivery_row: DeliveryRow | None = None
        self._workspace = workspace
        self.tab_bar = create_tab_bar("Delivery view", "Body", "Headers")
        self.tab_bar.currentChanged.connect(self._load_content)
        self.details_label = ElidedLabel(role="muted", scale=0.95)
        self.reason_banner = Banner()
        self.text_viewer = TextViewer(workspace, "Delivery content")
        header_layout = create_hbox(
            self.tab_bar,
            STRETCH,
            create_copy_button("Copy", lambda: self.text_viewer.full_text, "link"),
            spacing=0,
        )
        self._content_stack = PlaceholderStack(
            create_container(
                create_vbox(
                    header_layout, self.details_label, self.reason_banner, (self.text_viewer, 1), spacing=6
                )
            )
        )
        self.setLayout(create_vbox(self._content_stack, margins=(14, 6, 0, 0)))
        self._content_stack.show_message("", "Select a delivery to see its body and headers.")

    def show_delivery(self, delivery: DeliveryRow | None) -> None:
        if delivery == self.delivery_row:
            return
        self.delivery_row = delivery
        if delivery is None:
            self.text_viewer.show_message("")
            self._content_stack.show_message("", "Select a delivery to see its body and headers.")
            return
        crawl = self._workspace.crawls.get(delivery.crawl_id or 0)
        detail_parts = (
            format_timestamp(delivery.received_at),
            delivery.source,
            crawl.name if crawl else "",
            format_size(delivery.size) if delivery.size else "",
        )
        self.details_label.setText(" · ".join(filter(None, detail_parts)))
        reason = to_single_line(delivery.reason)[:300]
        if not reason and delivery.status == DeliveryStatus.DUPLICATE:
            reason = "Duplicate of an earlier delivery."
        self.reason_banner.show_message(reason, DELIVERY_STATUS_SEVERITIES.get(delivery.status))
        self._content_stack.show_content()
        self._load_content()

    def _load_content(self) -> None:
        if self.delivery_row and self.delivery_row.status == UNDELIVERED_STATUS:
            self.text_viewer.show_message(
                "", "The provider reports that this delivery failed. Polling recovers its data."
            )
        elif self.delivery_row:
            read_content = _CONTENT_READERS[self.tab_bar.currentIndex()]
            self.text_viewer.load_content(partial(read_content, self.delivery_row))
