"""Changing the general settings. `ingress` has those of the receiver and the webhook endpoint."""

import time
from typing import TypedDict, Unpack

from crawlmon.model import Settings
from crawlmon.store import Store
from crawlmon.store.retention import is_expired


class SettingsChanges(TypedDict, total=False):
    prevent_sleep: bool
    auto_attach_jobs: bool
    retention_days: int | None


def update_settings(store: Store, **changes: Unpack[SettingsChanges]) -> None:
    """Save `changes`. A running engine applies them without a restart."""
    store.key_values.update(Settings, **changes)


def count_expired_crawls(store: Store, retention_days: int) -> int:
    """Return how many crawls would be deleted at once if `retention_days` were set."""
    now = time.time()
    return sum(is_expired(crawl, retention_days, now) for crawl in store.crawls.list_all())
