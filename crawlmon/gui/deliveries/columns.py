"""The columns of the delivery log, and the text of its rows."""

import time

from crawlmon.gui.deliveries.detail import DELIVERY_STATUS_SEVERITIES
from crawlmon.gui.deliveries.query import (
    UNDELIVERED_STATUS,
    format_delivery_status,
)
from crawlmon.gui.widgets import (
    to_single_line,
)
from crawlmon.gui.widgets.table import Cell, Column
from crawlmon.model import DeliveryStatus
from crawlmon.store.deliveries import DeliveryRow
from crawlmon.utils.formatting import (
    format_date,
    format_size,
    format_timestamp,
    to_local_datetime,
)

DELIVERY_COLUMNS = (
    Column("Time", "00 Mmm 00:00"),
    Column("Source", "firecrawl", min_table_characters=48),
    Column("Status", UNDELIVERED_STATUS),
    Column("Event or reason"),
    Column("Size", "000 bytes", align_right=True, min_table_characters=78),
)


def build_delivery_cells(row: DeliveryRow) -> list[Cell]:
    return [
        Cell(
            _format_received_time(row.received_at),
            is_muted=True,
            tooltip=format_timestamp(row.received_at),
        ),
        Cell(row.source),
        Cell(
            format_delivery_status(row.status),
            DELIVERY_STATUS_SEVERITIES.get(row.status),
            is_chip=row.status != DeliveryStatus.ACCEPTED,
        ),
        Cell(": ".join(filter(None, (row.type, row.reason)))),
        Cell("" if row.status == UNDELIVERED_STATUS else format_size(row.size), is_muted=True),
    ]


def format_delivery_line(row: DeliveryRow) -> str:
    """Return `row` as one line, for the clipboard."""
    status_text = format_delivery_status(row.status)
    fields = (format_timestamp(row.received_at), row.source, status_text, row.type, row.reason)
    return to_single_line(" · ".join(filter(None, fields)))


def _format_received_time(timestamp: float) -> str:
    now = time.time()
    local_time = to_local_datetime(timestamp)
    if local_time.date() == to_local_datetime(now).date():
        return f"{local_time:%H:%M:%S}"
    return f"{format_date(timestamp, now)} {local_time:%H:%M}"
