"""The dependencies of services that use both the store and the secrets."""

from msgspec import Struct

from crawlmon.store import Store
from crawlmon.system.secret_store import SecretStore


class AppContext(Struct, frozen=True):
    store: Store
    secret_store: SecretStore


def create_context(store: Store) -> AppContext:
    """Combine `store` with the keyring entries of its data directory."""
    return AppContext(store, SecretStore(store.data_directory))
