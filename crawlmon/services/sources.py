"""Adding, changing, testing and removing sources."""

import re
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from secrets import token_urlsafe
from typing import Any

from msgspec import convert
from msgspec.structs import replace

from crawlmon.model import BUILTIN_NAME, CrawlmonError, ProviderError, SecretKind, Secrets, Source
from crawlmon.model.options import get_option_specs, nest_options, parse_options
from crawlmon.providers import PROVIDERS
from crawlmon.services.context import AppContext
from crawlmon.store import Store
from crawlmon.store.async_access import run_in_store
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.user_input import normalize_secret

_RESERVED_NAMES = ("imported", BUILTIN_NAME)


def normalize_source_name(user_input: str) -> str:
    name = user_input.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise CrawlmonError(
            f"{user_input!r} is not a valid source name. Use up to 40 letters, digits and hyphens: "
            "the name is part of the webhook URL."
        )
    if name in _RESERVED_NAMES:
        raise CrawlmonError(f"The name {name!r} is reserved. Choose a different name.")
    return name


def generate_secret() -> str:
    return token_urlsafe(32)


def build_source(
    name: str, provider: str, api_url: str = "", option_texts: Mapping[str, str] | None = None
) -> Source:
    """Validate and normalize user input into a Source, without storing it."""
    source = Source(normalize_source_name(name), provider, PROVIDERS[provider].normalize_api_url(api_url))
    return _apply_option_texts(source, option_texts or {})


def _apply_option_texts(source: Source, option_texts: Mapping[str, str]) -> Source:
    """Return `source` with the options in `option_texts`. An empty text restores an option's default."""
    provider = PROVIDERS[source.provider]
    specs = get_option_specs(provider.source_options_type)
    if unknown_keys := option_texts.keys() - specs.keys():
        raise CrawlmonError(f"{provider.title} sources have no option {min(unknown_keys)}.")
    values = {
        key: specs[key].parse_text(text.strip()) if text.strip() else None
        for key, text in option_texts.items()
    }
    options = nest_options(values, source.options)
    parse_options(provider.source_options_type, options)
    return replace(source, options=options)


def build_secrets(provider: str, provided_secrets: Mapping[SecretKind, str]) -> Secrets:
    """Normalize `provided_secrets`, and generate each missing secret whose field has `is_generated` set."""
    secret_values = {kind.value: normalize_secret(kind, secret) for kind, secret in provided_secrets.items()}
    for field in PROVIDERS[provider].secret_fields:
        if field.is_generated and not secret_values.get(field.kind):
            secret_values[field.kind.value] = generate_secret()
    return convert(secret_values, Secrets)


async def add_source(
    context: AppContext,
    source: Source,
    secrets: Secrets | None,
    *,
    session_only: bool = False,
) -> None:
    """Store `source` and `secrets`.

    Without a keyring, raises NoKeyringError and stores nothing, unless `secrets` is None or
    `session_only` is true.
    """
    context.store.sources.check_name_available(source)
    if secrets is not None:
        await run_in_thread(
            partial(context.secret_store.save, source.name, secrets, session_only=session_only)
        )
    await run_in_store(context.store.data_directory, lambda thread_store: thread_store.sources.add(source))


async def update_source(
    context: AppContext,
    name: str,
    provided_secrets: Mapping[SecretKind, str],
    *,
    api_url: str | None = None,
    option_texts: Mapping[str, str] | None = None,
    grace_period_seconds: float = 0,
    session_only: bool = False,
) -> None:
    """Replace the secrets in `provided_secrets` (an empty value removes one), and `api_url` unless None.

    Options that are not in `option_texts` keep their values.
    The previous signing secret and hook token stay valid for `grace_period_seconds`.
    """
    source = _get_configured_source(context.store, name)
    if api_url is not None:
        source = replace(source, api_url=PROVIDERS[source.provider].normalize_api_url(api_url))
    if option_texts:
        source = _apply_option_texts(source, option_texts)
    if provided_secrets:
        old_secrets = await run_in_thread(partial(context.secret_store.read_saved, source.name))
        new_secrets = replace(
            old_secrets,
            **{kind.value: normalize_secret(kind, secret) for kind, secret in provided_secrets.items()},
        )
        if (new_secrets.signing_secret, new_secrets.hook_token) != (
            old_secrets.signing_secret,
            old_secrets.hook_token,
        ):
            retained_secrets = old_secrets if grace_period_seconds else Secrets()
            new_secrets = replace(
                new_secrets,
                old_signing_secret=retained_secrets.signing_secret,
                old_hook_token=retained_secrets.hook_token,
            )
            source = replace(
                source,
                old_secret_expires_at=time.time() + grace_period_seconds if grace_period_seconds else None,
            )
        await run_in_thread(
            partial(context.secret_store.save, source.name, new_secrets, session_only=session_only)
        )
    await run_in_store(context.store.data_directory, lambda thread_store: thread_store.sources.update(source))


async def remove_source(context: AppContext, name: str) -> None:
    """Delete the source `name`, its secrets and its rejected deliveries. Its crawls are retained."""
    source = _get_configured_source(context.store, name)

    def delete_source_rows(thread_store: Store) -> None:
        with thread_store.write():
            thread_store.sources.remove(source.name)
            thread_store.rejected_deliveries.clear(source.name)

    await run_in_thread(partial(context.secret_store.delete, source.name))
    await run_in_store(context.store.data_directory, delete_source_rows)


def _get_configured_source(store: Store, name: str) -> Source:
    source = store.sources.get_by_name(name)
    if source.provider == BUILTIN_NAME:
        raise CrawlmonError(
            f"The source {source.name!r} is the built-in crawler, and cannot be changed or removed."
        )
    return source


async def read_secrets(secret_store: SecretStore, source: Source) -> Secrets:
    if not PROVIDERS[source.provider].secret_fields:
        return Secrets()  # Reading could show an unlock prompt.
    return await run_in_thread(partial(secret_store.read, source.name))


def open_client(source: Source, secrets: Secrets) -> AbstractAsyncContextManager[Any]:
    """Create the provider's client for `source`, and close it when the block exits."""
    return aclosing(PROVIDERS[source.provider].create_client(source, secrets))


async def check_source(source: Source, secrets: Secrets) -> str:
    """Test the API URL and key of `source`, which need not be stored. Return a status message."""
    provider = PROVIDERS[source.provider]
    for field in provider.secret_fields:
        if field.is_required and not getattr(secrets, field.kind) and field.kind is not SecretKind.API_KEY:
            raise CrawlmonError(
                f"This source has no {field.kind.label}, so every delivery would be rejected."
            )
    try:
        async with open_client(source, secrets) as client:
            return await provider.check_connection(client)
    except ProviderError as error:
        if error.status_code == 404:
            api_url = source.api_url or provider.default_api_url
            raise CrawlmonError(f"{api_url} does not look like {provider.title}'s API. {error}") from error
        raise
