"""Keeps the values of request headers in the keyring, and out of stored requests.

A new request has its header values in `provider_options`, under the provider's `OptionRole.HEADERS` option.
`save_headers` moves them to an immutable keyring entry, which every copy of the request shares.
"""

import re
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import ClassVar

from msgspec import field
from msgspec.structs import replace

from crawlmon.model import CrawlmonError, CrawlRequest, Options, Secrets, StoredRecord
from crawlmon.model.options import OptionRole, find_option, flatten_options, nest_options
from crawlmon.services.context import AppContext
from crawlmon.system.header_store import read_header_variable, read_headers
from crawlmon.system.secret_store import KeyringLockedError
from crawlmon.utils.urls import get_origin

_HEADER_NAME_PATTERN = re.compile(r"[A-Za-z0-9!#$%&'*+^_`|~-]{1,200}")
_TRANSPORT_HEADER_NAMES = ("connection", "content-length", "host", "transfer-encoding")
_MAX_VALUE_CHARACTERS = 16_384
# An entry is saved before the crawl that uses it. Until then, it must not be deleted as unused.
_NEW_ENTRY_GRACE_SECONDS = 3600


class _HeaderEntries(StoredRecord, frozen=True):
    """The header entries in the keyring, which has no API to list them."""

    storage_key: ClassVar[str] = "header_entries"

    created_at: dict[str, float] = field(default_factory=dict)


def validate_header_name(name: str) -> None:
    # The message omits `name`, which may be a complete header line with its value.
    if not _HEADER_NAME_PATTERN.fullmatch(name):
        raise CrawlmonError(
            "A header name consists of letters, digits and hyphens, such as Authorization. "
            "Give the name without its value."
        )
    if name.lower() in _TRANSPORT_HEADER_NAMES:
        raise CrawlmonError(f"The header {name} cannot be set, because the HTTP client sets it.")


def validate_header(name: str, value: str) -> None:
    validate_header_name(name)
    if not value.strip():
        raise CrawlmonError(f"The header {name} has no value.")
    if not (value.isascii() and value.isprintable()):
        raise CrawlmonError(f"The value of the header {name} contains a control or non-ASCII character.")
    if len(value) > _MAX_VALUE_CHARACTERS:
        raise CrawlmonError(f"The value of the header {name} exceeds {_MAX_VALUE_CHARACTERS:,} characters.")


def get_header_values(options_type: type[Options], request: CrawlRequest) -> dict[str, str]:
    """Return the header values in `request.provider_options`. A saved request has none."""
    spec = find_option(options_type, OptionRole.HEADERS)
    return flatten_options(options_type, request.provider_options).get(spec.key, {}) if spec else {}


def add_header_values(
    options_type: type[Options], request: CrawlRequest, headers: Mapping[str, str]
) -> CrawlRequest:
    """Return `request` with `headers` in its options. The result must not be stored."""
    if not headers:
        return request
    if (spec := find_option(options_type, OptionRole.HEADERS)) is None:
        raise CrawlmonError("This source cannot send request headers.")
    spec.validate_value(existing_headers := get_header_values(options_type, request))
    options = nest_options({spec.key: existing_headers | dict(headers)}, request.provider_options)
    return replace(request, provider_options=options)


def validate_header_reuse(
    options_type: type[Options], old_request: CrawlRequest, request: CrawlRequest
) -> None:
    """Raise CrawlmonError if `request` would send a saved value of `old_request` to another origin."""
    new_names = {name.lower() for name in get_header_values(options_type, request)}
    for name in request.header_names:
        if name in old_request.header_names and name.lower() not in new_names:
            if new_origins := set(map(get_origin, request.urls)) - set(map(get_origin, old_request.urls)):
                raise CrawlmonError(
                    f"The header {name} was not saved for {min(new_origins)}. Enter its value again."
                )
            return


def save_headers(
    context: AppContext, options_type: type[Options], request: CrawlRequest
) -> tuple[CrawlRequest, dict[str, str]]:
    """Return a copy of the validated `request` that is safe to store, and the values of all its headers.

    New values replace saved ones of the same name. Without a keyring, they stay in memory until the process
    exits. Blocks while the keyring shows a prompt.
    """
    spec = find_option(options_type, OptionRole.HEADERS)
    new_headers = {name: value.strip() for name, value in get_header_values(options_type, request).items()}
    replaced_names = {name.lower() for name in new_headers}
    retained_names = tuple(name for name in request.header_names if name.lower() not in replaced_names)
    headers = read_headers(context.secret_store, replace(request, header_names=retained_names)) | new_headers
    for name, value in headers.items():
        validate_header(name, value)
    entry_name = request.header_entry if headers else ""
    if new_headers:
        entry_name = f"headers:{uuid.uuid4()}"
        _save_entry(context, entry_name, headers)
    options = nest_options({spec.key: None} if spec else {}, request.provider_options)
    return replace(
        request, provider_options=options, header_names=tuple(headers), header_entry=entry_name
    ), headers


def delete_unused_headers(context: AppContext, released_entry: str = "") -> None:
    """Delete the header entries that no stored request uses. A locked keyring defers that to the next call.

    `released_entry` is the entry of a request that was just deleted or discarded. It gets no grace period.
    """
    store, secret_store = context.store, context.secret_store
    entries = store.key_values.get(_HeaderEntries).created_at
    cutoff = time.time() - _NEW_ENTRY_GRACE_SECONDS
    candidates = {name for name, created_at in entries.items() if created_at < cutoff}
    if released_entry:
        candidates.add(released_entry)
    if not candidates:
        return
    with suppress(KeyringLockedError):
        for entry_name in candidates - store.crawls.list_header_entries():
            secret_store.delete(entry_name)
            if entry_name in entries and secret_store.has_keyring():
                _register_entry(context, entry_name, None)


def _save_entry(context: AppContext, entry_name: str, headers: dict[str, str]) -> None:
    secret_store = context.secret_store
    if secret_store.has_keyring():
        _register_entry(context, entry_name, time.time())
        try:
            secret_store.save(entry_name, Secrets(headers=headers))
            return
        except CrawlmonError:
            _register_entry(context, entry_name, None)
            if any(read_header_variable(name) != value for name, value in headers.items()):
                raise
    secret_store.save(entry_name, Secrets(headers=headers), session_only=True)


def _register_entry(context: AppContext, entry_name: str, created_at: float | None) -> None:
    """Record `entry_name`, or remove its record if `created_at` is None."""
    with context.store.write():
        entries = context.store.key_values.get(_HeaderEntries)
        if created_at is None:
            entries.created_at.pop(entry_name, None)
        else:
            entries.created_at[entry_name] = created_at
        context.store.key_values.put(entries)
