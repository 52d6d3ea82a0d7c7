"""Queries the rows of the delivery log that a view displays."""

from msgspec import Struct

from crawlmon.model import DeliveryStatus
from crawlmon.store.deliveries import DeliveryFilter, DeliveryRow
from crawlmon.store.index import PageIndex
from crawlmon.store.rejected_deliveries import RejectionStats

ROWS_PER_BATCH = 300
UNDELIVERED_STATUS = "undelivered"  # Listed in the provider's webhook log, but never received.


class DeliveryRange(Struct, frozen=True, kw_only=True):
    """The rows to query.

    If `displayed_rows` is empty, the newest `ROWS_PER_BATCH`; otherwise `displayed_rows`, plus the next older
    batch if `load_older`.
    """

    displayed_rows: list[DeliveryRow] = []
    load_older: bool = False


class DeliveryQueryResult(Struct, frozen=True, kw_only=True):
    rows: list[DeliveryRow]
    has_more: bool | None  # Whether older rows exist; None if this was not queried.
    newer_count: int  # Capped at `ROWS_PER_BATCH`.
    rejection_stats: list[RejectionStats]
    undelivered_count: int


def format_delivery_status(status: str) -> str:
    """Return the display text of `status`. The persisted value of `DeliveryStatus.REJECTED` is "refused"."""
    return "rejected" if status == DeliveryStatus.REJECTED else status


def query_deliveries(
    delivery_filter: DeliveryFilter,
    delivery_range: DeliveryRange,
    index: PageIndex,
    *,
    undelivered_only: bool,
) -> DeliveryQueryResult:
    store = index.store
    rows = delivery_range.displayed_rows
    undelivered_webhooks = [
        (source, webhook)
        for source, webhook in store.discovered_jobs.list_undelivered_webhooks()
        if delivery_filter.source in (None, source)
    ]
    list_recent = store.deliveries.list_recent
    has_more = None
    newer_count = 0
    if undelivered_only:
        rows = [
            DeliveryRow(
                hash((source, webhook.id)),
                source,
                None,
                webhook.attempted_at,
                webhook.type,
                UNDELIVERED_STATUS,
                webhook.reason,
                None,
                0,
            )
            for source, webhook in undelivered_webhooks
            if delivery_filter.type in (None, webhook.type)
        ]
        has_more = False
    elif not rows:
        rows = list_recent(delivery_filter, limit=ROWS_PER_BATCH)
        has_more = len(rows) == ROWS_PER_BATCH
    else:
        newest_id = rows[0].id
        oldest_id = rows[-1].id
        newer_count = len(list_recent(delivery_filter, limit=ROWS_PER_BATCH, after_id=newest_id))
        # Only rejected deliveries can be updated or deleted.
        if any(row.status == DeliveryStatus.REJECTED for row in rows):
            rows = list_recent(
                delivery_filter, limit=len(rows), before_id=newest_id + 1, after_id=oldest_id - 1
            )
        if delivery_range.load_older:
            older_rows = list_recent(delivery_filter, limit=ROWS_PER_BATCH, before_id=oldest_id)
            rows = rows + older_rows
            has_more = len(older_rows) == ROWS_PER_BATCH
    rejection_stats = [
        stats
        for stats in store.rejected_deliveries.list_stats()
        if delivery_filter.source in (None, stats.source)
    ]
    return DeliveryQueryResult(
        rows=rows,
        has_more=has_more,
        newer_count=newer_count,
        rejection_stats=rejection_stats,
        undelivered_count=len(undelivered_webhooks),
    )
