"""Delivers the outbox of each alert channel: in order, at least once, and with backoff after a failure."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from filelock import FileLock
from msgspec.structs import replace

from crawlmon.model import CrawlmonError, Severity
from crawlmon.model.alert import AlertChannel, AlertMessage
from crawlmon.model.site import RunStatus, Site, SiteRun
from crawlmon.services.alerts.channels import read_channel_url
from crawlmon.services.context import AppContext
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.backoff import compute_backoff_seconds
from crawlmon.utils.formatting import format_time, pluralize

_INITIAL_RETRY_DELAY_SECONDS = 30
_MAX_RETRY_DELAY_SECONDS = 1800
_MAX_INDIVIDUAL_MESSAGES = 5  # A longer outbox is sent as one digest, which stays within rate limits.
_MAX_DIGEST_LINES = 20
_LATE_DELIVERY_SECONDS = 300


def has_unsummarized_changes(store: Store) -> bool:
    """Whether a change summary or a broken link alert may be due."""
    channels = [channel for channel in store.alert_channels.list_all() if channel.includes_changes]
    sites = store.sites.list_all() if channels else []
    return any(iter_unaudited_runs(store)) or any(
        channel.summarized_revisions.get(site.id, 0) < site.revision for channel in channels for site in sites
    )


def iter_unaudited_runs(store: Store) -> Iterator[tuple[AlertChannel, Site, SiteRun]]:
    """Yield the last accepted run of each site, for each channel that has yet to get its broken links."""
    channels = [channel for channel in store.alert_channels.list_all() if channel.includes_broken_links]
    for site in store.sites.list_all() if channels else []:
        run = store.sites.get_last_run(site.id, RunStatus.ACCEPTED)
        for channel in channels:
            if run and channel.audited_run_ids.get(site.id, 0) < run.id:
                yield channel, site, run


def deliver_alerts(context: AppContext, now: float | None = None) -> None:
    """Send the due messages of all channels in parallel. A failure is recorded in its channel."""
    store = context.store
    with FileLock(store.data_directory.path / "alerts.lock"), ThreadPoolExecutor() as executor:
        now = time.time() if now is None else now
        channels = [channel for channel in store.alert_channels.list_all() if channel.is_delivery_due(now)]
        deliver = partial(_deliver_outbox, store.data_directory, context.secret_store, now)
        list(executor.map(deliver, channels))


def _deliver_outbox(
    data_directory: DataDirectory, secret_store: SecretStore, now: float, channel: AlertChannel
) -> None:
    from crawlmon.sinks.notification import send_notification

    is_digest = len(channel.outbox) > _MAX_INDIVIDUAL_MESSAGES
    with Store(data_directory) as store:
        for batch in [channel.outbox] if is_digest else [[message] for message in channel.outbox]:
            message = _build_digest(channel, now) if is_digest else _add_event_time(batch[0], now)
            try:
                send_notification(read_channel_url(secret_store, channel.name), message)
            except CrawlmonError as error:
                _record_failure(store, channel.name, str(error), now)
                return
            _record_success(store, channel.name, batch, now)


def _add_event_time(message: AlertMessage, now: float) -> AlertMessage:
    if now - message.created_at < _LATE_DELIVERY_SECONDS:
        return message
    return replace(message, body=f"Delayed since {format_time(message.created_at, now)}.\n{message.body}")


def _build_digest(channel: AlertChannel, now: float) -> AlertMessage:
    """List the titles of the newest messages."""
    total_count = len(channel.outbox) + channel.dropped_count
    lines = [
        f"{format_time(message.created_at, now)} {message.title}"
        for message in channel.outbox[-_MAX_DIGEST_LINES:]
    ]
    if omitted_count := total_count - len(lines):
        lines.append(f"And {pluralize(omitted_count, 'earlier alert')}.")
    lines.append(f"Open incidents: {len(channel.open_incidents):,}.")
    severity = Severity.BAD if channel.open_incidents else Severity.ACTIVE
    return AlertMessage(pluralize(total_count, "alert"), "\n".join(lines), severity, now)


def _record_success(store: Store, name: str, messages: list[AlertMessage], now: float) -> None:
    with store.write(now):
        if channel := store.alert_channels.find_by_name(name):
            channel.outbox = [message for message in channel.outbox if message not in messages]
            channel.dropped_count = 0
            channel.record_success(now)
            store.alert_channels.save(channel)


def _record_failure(store: Store, name: str, error_message: str, now: float) -> None:
    with store.write(now):
        if channel := store.alert_channels.find_by_name(name):
            channel.next_attempt_at = now + compute_backoff_seconds(
                channel.failure_count, _INITIAL_RETRY_DELAY_SECONDS, _MAX_RETRY_DELAY_SECONDS
            )
            channel.failure_count += 1
            channel.error_message = error_message
            store.alert_channels.save(channel)
