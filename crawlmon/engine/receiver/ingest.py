"""Stores verified deliveries, both new ones and previously rejected ones."""

import asyncio
import logging
from functools import partial

from crawlmon.engine.receiver.authentication import authenticate_delivery
from crawlmon.engine.source_registry import ActiveSource
from crawlmon.model import Delivery, DeliveryStatus, WebhookEvent
from crawlmon.providers.signatures import VerificationError
from crawlmon.store import Store
from crawlmon.store.deliveries import DeliveryFilter, DeliveryRow
from crawlmon.store.errors import StoreError
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.store.transaction import Transaction
from crawlmon.utils.lenient_json import JSON_ERRORS

log = logging.getLogger(__name__)

_DELIVERIES_PER_BATCH = 50


async def ingest_delivery(writer: GroupCommitWriter, active_source: ActiveSource, delivery: Delivery) -> None:
    """Store `delivery` durably, as unreadable if it cannot be parsed or applied. Raises StoreError."""
    try:
        event = active_source.parse_delivery(delivery)
        await writer.submit_write(partial(_store_event, active_source, delivery, event))
    except StoreError:
        raise
    except Exception as error:
        if not isinstance(error, JSON_ERRORS):
            log.exception("Failed to apply a delivery to source %s", active_source.source.name)
        reason = f"Verified, but could not be parsed: {error}"[:300]
        await writer.submit_write(partial(_store_unreadable_delivery, active_source, delivery, reason))


async def reverify_rejected_deliveries(
    store: Store, writer: GroupCommitWriter, active_source: ActiveSource
) -> None:
    """Verify the source's rejected deliveries as of their `received_at`, and ingest those that pass."""
    rejected_filter = DeliveryFilter(source=active_source.source.name, status=DeliveryStatus.REJECTED)
    before_id = None
    decompression_lock = asyncio.Lock()
    while rows := store.deliveries.list_recent(
        rejected_filter, limit=_DELIVERIES_PER_BATCH, before_id=before_id
    ):
        await asyncio.gather(
            *(_reverify_delivery(store, writer, active_source, row, decompression_lock) for row in rows)
        )
        before_id = rows[-1].id


async def _reverify_delivery(
    store: Store,
    writer: GroupCommitWriter,
    active_source: ActiveSource,
    row: DeliveryRow,
    decompression_lock: asyncio.Lock,
) -> None:
    if (delivery := store.deliveries.read(row)) is None:
        return
    try:
        delivery = await authenticate_delivery(active_source, delivery, decompression_lock)
    except VerificationError as error:
        if (reason := str(error)) != row.reason:
            await writer.submit_write(
                lambda transaction: transaction.store.rejected_deliveries.update_reason(row.id, reason)
            )
        return
    # Ingest first: a crash between the two writes then duplicates the delivery instead of losing it.
    await ingest_delivery(writer, active_source, delivery)
    await writer.submit_write(
        lambda transaction: transaction.store.rejected_deliveries.remove(row.source, row.id)
    )


def _store_event(
    active_source: ActiveSource, delivery: Delivery, event: WebhookEvent, transaction: Transaction
) -> None:
    transaction.apply_delivery(active_source.source, delivery, event)


def _store_unreadable_delivery(
    active_source: ActiveSource, delivery: Delivery, reason: str, transaction: Transaction
) -> None:
    transaction.store.deliveries.append(
        active_source.source.name, delivery, DeliveryStatus.UNREADABLE, reason=reason
    )
