"""The owner id of each site's points in a vector store.

A site that is removed and added again keeps its owner. Otherwise every chunk would be paid for again, and the
old points would never be deleted.
"""

import hashlib
from typing import ClassVar

import msgspec

from crawlmon.model import StoredRecord
from crawlmon.model.site import Site
from crawlmon.store import Store


class _Owners(StoredRecord, frozen=True):
    storage_key: ClassVar[str] = "vector_owners"

    released: dict[str, str] = msgspec.field(default_factory=dict)  # Of removed sites, by `_hash_site`.
    inherited: dict[int, str] = msgspec.field(default_factory=dict)  # By site id.


def get_owner(store: Store, site: Site) -> str:
    inherited_owner = store.key_values.get(_Owners).inherited.get(site.id)
    return inherited_owner or store.crawls.require_by_id(site.snapshot_crawl_id).job_id


def release_owner(store: Store, site: Site) -> None:
    """Call in the transaction that removes `site`, before its snapshot is deleted."""
    owners = store.key_values.get(_Owners)
    owners.released[_hash_site(site)] = get_owner(store, site)
    owners.inherited.pop(site.id, None)
    store.key_values.put(owners)


def inherit_owner(store: Store, site: Site) -> None:
    """Give the new `site` the owner of a removed site with the same name and URLs, if there is one."""
    owners = store.key_values.get(_Owners)
    if owner := owners.released.pop(_hash_site(site), None):
        owners.inherited[site.id] = owner
        store.key_values.put(owners)


def _hash_site(site: Site) -> str:
    """A hash, so that the store keeps no URL of a removed site."""
    return hashlib.sha256(msgspec.json.encode((site.name, sorted(site.settings.request.urls)))).hexdigest()
