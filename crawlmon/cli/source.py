"""crawlmon source."""

import asyncio
import sys
from collections.abc import Callable

import click

from crawlmon.cli.json_output import serialize_source
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr, print_table
from crawlmon.cli.prompts import read_secret
from crawlmon.model import CrawlmonError, SecretKind, Secrets, Source
from crawlmon.model.options import get_option_specs
from crawlmon.providers import PROVIDERS, REMOTE_PROVIDERS
from crawlmon.providers.base import Provider, SecretField
from crawlmon.providers.capabilities import SupportsTestDelivery, SupportsWebhooks
from crawlmon.services import sources, webhooks
from crawlmon.services.context import create_context
from crawlmon.store import Store
from crawlmon.system.secret_store import SecretStore, get_variable_name
from crawlmon.utils.user_input import normalize_secret

_API_URL_HELP_SUFFIX = "".join(
    f"; for {provider.title}, the {provider.api_url_label.lower()}"
    for provider in REMOTE_PROVIDERS.values()
    if provider.api_url_label != Provider.api_url_label
)
_TEST_DELIVERY_PROVIDERS = ", ".join(
    provider.title for provider in PROVIDERS.values() if isinstance(provider, SupportsTestDelivery)
)
_SECRET_KINDS = {
    kind.replace("_", "-"): kind
    for kind in (SecretKind.API_KEY, SecretKind.SIGNING_SECRET, SecretKind.HOOK_TOKEN)
}


def _add_source_options[F: Callable[..., None]](command: F) -> F:
    """Add a flag for each source option that any provider declares. `command` receives them by key."""
    flag_helps = {
        key: f"For {provider.title}. {spec.description}"
        for provider in REMOTE_PROVIDERS.values()
        for key, spec in get_option_specs(provider.source_options_type).items()
    }
    for key, flag_help in flag_helps.items():
        metavar = key.rpartition("_")[2].upper()
        command = click.option(f"--{key.replace('_', '-')}", metavar=metavar, help=flag_help)(command)
    return command


@click.group("source")
def source_group() -> None:
    """Add, change and test sources, which are your accounts at providers."""


@source_group.command("add")
@click.argument("name")
@click.option("--provider", required=True, type=click.Choice(list(REMOTE_PROVIDERS), case_sensitive=False))
@click.option("--api-url", default="", metavar="URL", help=f"The API origin{_API_URL_HELP_SUFFIX}.")
@_add_source_options
def add_source(name: str, provider: str, api_url: str, **flag_values: str | None) -> None:
    """Add a source, which receives any webhooks at /hooks/NAME. In a terminal, prompts for its secrets."""
    store = open_store()
    source = sources.build_source(name, provider, api_url, _omit_unset_flags(flag_values))
    secret_store = SecretStore(store.data_directory)
    store.sources.check_name_available(source)
    secrets = None
    if secret_store.has_keyring():
        environment_secrets = secret_store.read_environment(source.name)
        missing_fields = [
            field
            for field in _get_secret_fields(source)
            if not field.is_generated and field.kind not in environment_secrets
        ]
        prompted_fields = missing_fields if sys.stdin.isatty() else []
        entered_secrets = {field.kind: read_secret(field.label, field.hint) for field in prompted_fields}
        secrets = sources.build_secrets(provider, entered_secrets)
    asyncio.run(sources.add_source(create_context(store), source, secrets))
    webhook_url = _get_webhook_url(store, source)
    print_line(f"Added {source.name}." + (f" Its webhook URL is {webhook_url}" if webhook_url else ""))
    if not secret_store.has_keyring():
        print_stderr("This computer has no keyring, so secrets come from these environment variables:")
        for field in _get_secret_fields(source):
            is_set = field.kind in secret_store.read_environment(source.name)
            print_stderr(
                f"  {get_variable_name(source.name, field.kind)}  ({'set' if is_set else 'not set'})"
            )
    elif not sys.stdin.isatty():
        print_stderr(f"Set its secrets with `crawlmon source secret {source.name} KIND`.")


@source_group.command("list")
@json_option
def list_sources(as_json: bool) -> None:
    """List the sources, with their webhook URLs."""
    store = open_store()
    source_entries = [
        (source, _get_api_url(source), _get_webhook_url(store, source)) for source in store.sources.list_all()
    ]
    if as_json:
        print_json([serialize_source(*entry) for entry in source_entries])
    elif source_entries:
        print_table(
            ("Name", "Provider", "API URL", "Webhook URL"),
            (
                (source.name, source.provider, api_url, webhook_url or "")
                for source, api_url, webhook_url in source_entries
            ),
        )
    else:
        print_stderr("There are no sources yet. Add one with `crawlmon source add`.")


@source_group.command("remove")
@click.argument("name")
def remove_source(name: str) -> None:
    """Stop receiving and polling for a source, and delete its secrets. Its crawls are not deleted."""
    store = open_store()
    source = store.sources.get_by_name(name)
    asyncio.run(sources.remove_source(create_context(store), source.name))
    print_line(f"Removed {source.name}. Its crawls were not deleted.")


@source_group.command("secret")
@click.argument("name")
@click.argument("kind", type=click.Choice(list(_SECRET_KINDS), case_sensitive=False))
@click.option(
    "--keep-old",
    "grace_period_minutes",
    type=click.IntRange(1, 7 * 24 * 60),
    metavar="MINUTES",
    help="Accept the old secret for this many minutes, for pending retries.",
)
@click.option("--unset", is_flag=True, help="Remove the secret.")
def set_secret(name: str, kind: str, grace_period_minutes: int | None, unset: bool) -> None:
    """Save a secret in the keyring. It is read from a prompt or standard input."""
    store = open_store()
    source = store.sources.get_by_name(name)
    secret_store = SecretStore(store.data_directory)
    secret_kind = _SECRET_KINDS[kind]
    variable_name = get_variable_name(source.name, secret_kind)
    if not (
        field := next((field for field in _get_secret_fields(source) if field.kind is secret_kind), None)
    ):
        raise CrawlmonError(f"A {PROVIDERS[source.provider].title} source has no {secret_kind.label}.")
    secret_store.require_keyring(f"Set {variable_name}.")
    secret = "" if unset else read_secret(field.label, field.hint)
    if not unset and not normalize_secret(secret_kind, secret):
        raise CrawlmonError(f"The {secret_kind.label} is empty. Nothing was changed.")
    update_coroutine = sources.update_source(
        create_context(store),
        source.name,
        {secret_kind: secret},
        grace_period_seconds=60 * (grace_period_minutes or 0),
    )
    asyncio.run(update_coroutine)
    action = "removed from" if unset else "saved in"
    print_line(f"The {secret_kind.label} of {source.name} was {action} the keyring.")
    if secret_kind in secret_store.read_environment(source.name):
        print_stderr(f"{variable_name} is set, and overrides the keyring.")


@source_group.command("api-url")
@click.argument("name")
@click.argument("url")
def set_api_url(name: str, url: str) -> None:
    """Set the API URL of a source. An empty URL restores the provider's default."""
    store = open_store()
    asyncio.run(sources.update_source(create_context(store), name, {}, api_url=url))
    source = store.sources.get_by_name(name)
    print_line(f"The API URL of {source.name} is {_get_api_url(source) or 'not set'}.")


@source_group.command("set")
@click.argument("name")
@_add_source_options
def set_source_options(name: str, **flag_values: str | None) -> None:
    """Change the provider-specific options of a source."""
    if not (option_texts := _omit_unset_flags(flag_values)):
        raise click.UsageError("Pass at least one option.")
    store = open_store()
    asyncio.run(sources.update_source(create_context(store), name, {}, option_texts=option_texts))
    print_line(f"Updated {store.sources.get_by_name(name).name}.")


@source_group.command("test")
@click.argument("name")
@click.option(
    "--deliver",
    "send_test_delivery",
    is_flag=True,
    help=f"Also request a test delivery from the provider ({_TEST_DELIVERY_PROVIDERS}).",
)
def check_source(name: str, send_test_delivery: bool) -> None:
    """Test the API URL and API key of a source. This costs no credits."""
    store = open_store()
    source, secrets = _load_source_and_secrets(store, name)
    print_line(asyncio.run(sources.check_source(source, secrets)))
    if send_test_delivery:
        asyncio.run(webhooks.send_test_delivery(store, source, secrets))
        print_line("The test delivery arrived.")
    elif isinstance(PROVIDERS[source.provider], SupportsWebhooks) and (
        unreachable_reason := webhooks.get_webhook_endpoint(store, source).unreachable_reason
    ):
        print_stderr(f"The webhook URL is unreachable. {unreachable_reason}")


@source_group.command("webhook")
@click.argument("name")
def print_webhook_options(name: str) -> None:
    """Print the webhook JSON for jobs that your own code starts. It may contain the source's token."""
    store = open_store()
    source, secrets = _load_source_and_secrets(store, name)
    if not isinstance(provider := PROVIDERS[source.provider], SupportsWebhooks):
        raise CrawlmonError(f"{provider.title} sends no webhooks.")
    endpoint = webhooks.get_webhook_endpoint(store, source)
    click.echo(webhooks.format_webhook_options(endpoint.url, source, secrets) or endpoint.url)
    print_stderr(webhooks.get_webhook_hint(source))
    if endpoint.unreachable_reason:
        print_stderr(f"The webhook URL is unreachable. {endpoint.unreachable_reason}")


def _load_source_and_secrets(store: Store, name: str) -> tuple[Source, Secrets]:
    source = store.sources.get_by_name(name)
    return source, SecretStore(store.data_directory).read(source.name)


def _omit_unset_flags(flag_values: dict[str, str | None]) -> dict[str, str]:
    return {key: text for key, text in flag_values.items() if text is not None}


def _get_webhook_url(store: Store, source: Source) -> str | None:
    if isinstance(PROVIDERS[source.provider], SupportsWebhooks):
        return webhooks.get_webhook_endpoint(store, source).url
    return None


def _get_api_url(source: Source) -> str:
    return source.api_url or PROVIDERS[source.provider].default_api_url


def _get_secret_fields(source: Source) -> tuple[SecretField, ...]:
    return PROVIDERS[source.provider].secret_fields
