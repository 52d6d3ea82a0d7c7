"""The API keys of vector store actions. These functions block while the keyring shows a prompt."""

import os
import re
import uuid
from collections.abc import Iterable
from contextlib import suppress

from crawlmon.model import CrawlmonError, SecretKind, Secrets
from crawlmon.model.action import Action, Endpoint, VectorTarget
from crawlmon.system.secret_store import KeyringLockedError, SecretStore
from crawlmon.utils.user_input import normalize_secret

# Upper case, so that a key that is entered by mistake is not stored as a name.
_VARIABLE_NAME_PATTERN = re.compile(r"[A-Z_][A-Z0-9_]{0,63}")


def validate_key_variable(name: str) -> str:
    if not _VARIABLE_NAME_PATTERN.fullmatch(name):
        raise CrawlmonError(
            "Enter the name of an environment variable in upper case, such as OPENAI_API_KEY, not its value."
        )
    return name


def save_key(secret_store: SecretStore, key: str) -> str:
    """Save `key` in a new keyring entry, and return its name. No source name contains a colon."""
    entry_name = f"action:{uuid.uuid4().hex}"
    secret_store.save(entry_name, Secrets(api_key=key))
    return entry_name


def read_endpoint_key(secret_store: SecretStore, endpoint: Endpoint) -> str:
    """Return "" if `endpoint` has no key. Raise CrawlmonError if its key is unavailable."""
    if endpoint.key_variable:
        if key := normalize_secret(SecretKind.API_KEY, os.environ.get(endpoint.key_variable, "")):
            return key
        raise CrawlmonError(
            f"{endpoint.key_variable} is not set where crawlmon runs. It has the API key for {endpoint.url}."
        )
    if not endpoint.key_entry:
        return ""
    if key := secret_store.read_saved(endpoint.key_entry).api_key:
        return key
    raise CrawlmonError(f"The API key for {endpoint.url} is not in the keyring. Edit the action to enter it.")


def delete_keys(secret_store: SecretStore, entry_names: Iterable[str]) -> None:
    """A locked keyring keeps the entries, and does not prevent the change that made them unused."""
    with suppress(KeyringLockedError):
        for entry_name in entry_names:
            secret_store.delete(entry_name)


def delete_action_keys(secret_store: SecretStore, actions: Iterable[Action]) -> None:
    for action in actions:
        if isinstance(action.target, VectorTarget):
            delete_keys(secret_store, action.target.key_entries)
