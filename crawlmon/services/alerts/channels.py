"""Managing and testing alert channels. These functions block on the keyring or the network."""

import os
import re
import time

from crawlmon.model import CrawlmonError, Secrets, Severity
from crawlmon.model.alert import AlertChannel, AlertMessage
from crawlmon.model.site import RunStatus
from crawlmon.services.context import AppContext
from crawlmon.store import Store
from crawlmon.system.secret_store import KeyringLockedError, SecretStore
from crawlmon.utils.formatting import format_time, pluralize

_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9-]{0,39}")
_MAX_URL_CHARACTERS = 4096


def get_url_variable_name(name: str) -> str:
    return f"CRAWLMON_ALERT_{name.upper().replace('-', '_')}_URL"


def get_keyring_entry_name(name: str) -> str:
    """Return the name of the entry that has the URL as its `api_key`. No source name contains a colon."""
    return f"alert:{name}"


def read_url_variable(name: str) -> str:
    return os.environ.get(get_url_variable_name(name), "").strip()


def read_channel_url(secret_store: SecretStore, name: str) -> str:
    """Return the URL from the environment, or else from `secret_store`. Raise CrawlmonError if unset."""
    if url := read_url_variable(name) or secret_store.read_saved(get_keyring_entry_name(name)).api_key:
        return url
    raise CrawlmonError(
        f"The URL is not in the keyring. Set {get_url_variable_name(name)} where crawlmon runs, "
        "or edit the alert and enter the URL again."
    )


def validate_channel_name(store: Store, name: str) -> str:
    """Return the normalized `name` for a new channel."""
    name = name.strip().lower()
    if not _NAME_PATTERN.fullmatch(name):
        raise CrawlmonError(
            f"The alert name {name[:50]!r} is invalid. Use 1 to 40 ASCII letters, digits and hyphens."
            if "://" not in name
            else "The alert name must not be a URL. Enter a short name, such as team-chat."
        )
    if store.alert_channels.find_by_name(name):
        raise CrawlmonError(f"An alert named {name!r} already exists.")
    return name


def add_channel(
    context: AppContext,
    name: str,
    url: str,
    *,
    includes_changes: bool = False,
    includes_broken_links: bool = False,
    session_only: bool = False,
) -> AlertChannel:
    """Add a channel, and save `url` as a secret. If `url` is empty, the environment variable must be set."""
    store = context.store
    name = validate_channel_name(store, name)
    url = url.strip()
    if not (effective_url := url or read_url_variable(name)):
        raise CrawlmonError(f"Enter an Apprise URL, or set {get_url_variable_name(name)}.")
    channel = AlertChannel(
        name=name,
        service_name=_get_service_name(effective_url),
        created_at=time.time(),
        includes_changes=includes_changes,
        includes_broken_links=includes_broken_links,
        audited_run_ids=_get_accepted_run_ids(store),
        summarized_revisions=_get_site_revisions(store),
    )
    if url:
        context.secret_store.save(
            get_keyring_entry_name(name), Secrets(api_key=url), session_only=session_only
        )
    with store.write():
        validate_channel_name(store, name)
        store.alert_channels.save(channel)
    return channel


def edit_channel(
    context: AppContext,
    name: str,
    url: str = "",
    *,
    includes_changes: bool | None = None,
    includes_broken_links: bool | None = None,
    session_only: bool = False,
) -> AlertChannel:
    """Replace `url` unless it is empty, and each flag unless it is None. Keeps pending messages."""
    store = context.store
    name = store.alert_channels.get_by_name(name).name
    service_name = ""
    if url := url.strip():
        if read_url_variable(name):
            raise CrawlmonError(f"{get_url_variable_name(name)} overrides the saved URL. Change or unset it.")
        service_name = _get_service_name(url)
        context.secret_store.save(
            get_keyring_entry_name(name), Secrets(api_key=url), session_only=session_only
        )
    with store.write():
        channel = store.alert_channels.get_by_name(name)
        if service_name:
            channel.service_name = service_name
            channel.clear_failures()
        if includes_changes is not None and includes_changes != channel.includes_changes:
            channel.includes_changes = includes_changes
            channel.summarized_revisions = _get_site_revisions(store)
        if includes_broken_links is not None and includes_broken_links != channel.includes_broken_links:
            channel.includes_broken_links = includes_broken_links
            channel.audited_run_ids = _get_accepted_run_ids(store)
        store.alert_channels.save(channel)
    return channel


def remove_channel(context: AppContext, name: str) -> None:
    """Delete the channel, its URL and its undelivered messages."""
    channel = context.store.alert_channels.get_by_name(name)
    try:
        context.secret_store.delete(get_keyring_entry_name(channel.name))
    except KeyringLockedError:
        if not read_url_variable(channel.name):
            raise
    context.store.alert_channels.delete(channel.name)


def send_test_alert(context: AppContext, name: str) -> None:
    """Raise CrawlmonError if the delivery fails. A success ends the backoff of the undelivered messages."""
    from crawlmon.sinks.notification import send_notification

    store = context.store
    name = store.alert_channels.get_by_name(name).name
    message = AlertMessage("Test alert", f"crawlmon can send alerts to {name}.", Severity.ACTIVE, time.time())
    send_notification(read_channel_url(context.secret_store, name), message)
    with store.write() as transaction:
        channel = store.alert_channels.get_by_name(name)
        channel.record_success(transaction.now)
        store.alert_channels.save(channel)


def describe_channel_status(channel: AlertChannel, now: float) -> tuple[str, Severity | None]:
    if channel.outbox:
        pending_text = f"{pluralize(len(channel.outbox), 'alert')} pending."
        if channel.error_message:
            retry_text = f"Next attempt at {format_time(channel.next_attempt_at, now)}."
            return f"{pending_text} {channel.error_message} {retry_text}", Severity.BAD
        return pending_text, Severity.ACTIVE
    if channel.last_sent_at is None:
        return "Nothing sent yet.", None
    return f"Last sent at {format_time(channel.last_sent_at, now)}.", Severity.GOOD


def _get_service_name(url: str) -> str:
    """Raises CrawlmonError if `url` is invalid."""
    from crawlmon.sinks.notification import get_service_name

    if len(url) > _MAX_URL_CHARACTERS:
        raise CrawlmonError(f"The URL is longer than {_MAX_URL_CHARACTERS:,} characters.")
    return get_service_name(url)


def _get_accepted_run_ids(store: Store) -> dict[int, int]:
    runs = (store.sites.get_last_run(site.id, RunStatus.ACCEPTED) for site in store.sites.list_all())
    return {run.site_id: run.id for run in runs if run}


def _get_site_revisions(store: Store) -> dict[int, int]:
    return {site.id: site.revision for site in store.sites.list_all()}
