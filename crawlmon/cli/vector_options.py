"""The options of a Qdrant or Chroma action, which `site action add` and `site action edit` share."""

import sys

import click
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.cli.option_groups import create_option_group
from crawlmon.cli.output import print_line, print_stderr
from crawlmon.cli.prompts import read_secret
from crawlmon.model.action import Action, EmbeddingSettings, Endpoint, VectorTarget
from crawlmon.services.action_keys import validate_key_variable
from crawlmon.services.context import AppContext
from crawlmon.utils.urls import get_origin, is_private


class VectorOptions(Struct, frozen=True, kw_only=True):
    """None keeps a setting."""

    url: str | None = None
    path: str | None = None
    collection: str | None = None
    embedding_url: str | None = None
    model: str | None = None
    dimensions: int | None = None
    embedding_key: bool = False
    store_key: bool = False
    embedding_key_variable: str | None = None
    store_key_variable: str | None = None
    assume_same_model: bool = False
    dry_run: bool = False


add_vector_options = create_option_group(
    "vector_options",
    VectorOptions,
    click.option("--url", metavar="URL", help="The Qdrant or Chroma server."),
    click.option(
        "--path", metavar="DIRECTORY", help="In place of --url: a directory for Qdrant's local mode."
    ),
    click.option("--collection", metavar="NAME", help="It is created if it does not exist."),
    click.option("--embedding-url", metavar="URL", help="An OpenAI-compatible API. It usually ends in /v1."),
    click.option("--model", metavar="NAME", help="The embedding model."),
    click.option(
        "--dimensions", type=int, metavar="N", help="Request N dimensions. Default, or 0: the model's own."
    ),
    click.option(
        "--embedding-key",
        is_flag=True,
        help="Prompt for the embedding key, or read a line of standard input.",
    ),
    click.option("--store-key", is_flag=True, help="Likewise for the server's key, after the embedding key."),
    click.option(
        "--embedding-key-variable", metavar="NAME", help="Read the embedding key from this variable."
    ),
    click.option("--store-key-variable", metavar="NAME", help="Read the server's key from this variable."),
    click.option(
        "--assume-same-model", is_flag=True, help="Do not compare the model with another program's points."
    ),
    click.option("--dry-run", is_flag=True, help="Print the token count of a first sync, and save nothing."),
)


def submit_vector_action(
    context: AppContext,
    site_id: int,
    target: VectorTarget,
    options: VectorOptions,
    timeout_seconds: int,
    old_action: Action | None = None,
) -> Action | None:
    """Apply `options` to `target`, print the token count, and save the action. Return None for a dry run."""
    from crawlmon.services import action_vector_settings as settings
    from crawlmon.services.action_vector_sync import describe_first_sync

    new_target = settings.validate_vector_target(
        context.store, site_id, _apply_options(target, options), old_action
    )
    if options.dry_run or settings.requires_estimate(new_target, old_action):
        print_line(describe_first_sync(context.store, site_id, new_target))
        if options.dry_run:
            return None
        if sys.stdin.isatty():
            click.confirm("Continue?", default=True, abort=True, err=True)
    embedding_key = _read_key_input(
        context,
        "embedding",
        (target.embedding.endpoint, new_target.embedding.endpoint),
        options.embedding_key,
        options.embedding_key_variable,
    )
    store_key = _read_key_input(
        context,
        "store",
        (target.endpoint, new_target.endpoint),
        options.store_key,
        options.store_key_variable,
    )
    return settings.save_vector_action(
        context,
        site_id,
        new_target,
        settings.KeyInputs(embedding_key, store_key),
        timeout_seconds=timeout_seconds,
        old_action=old_action,
    )


def _apply_options(target: VectorTarget, options: VectorOptions) -> VectorTarget:
    if options.url is not None or options.path is not None:
        target = replace(target, endpoint=Endpoint(options.url or ""), path=options.path or "")
    old_embedding = target.embedding
    embedding = EmbeddingSettings(
        old_embedding.endpoint if options.embedding_url is None else Endpoint(options.embedding_url),
        old_embedding.model if options.model is None else options.model,
        old_embedding.dimensions if options.dimensions is None else options.dimensions,
    )
    collection = target.collection if options.collection is None else options.collection
    required_values = {
        "--url": target.location,
        "--collection": collection,
        "--embedding-url": embedding.endpoint.url,
        "--model": embedding.model,
    }
    if missing_names := [name for name, value in required_values.items() if not value]:
        raise click.UsageError(f"A {target.store_kind.label} action requires {', '.join(missing_names)}.")
    assume_same_model = options.assume_same_model or target.assume_same_model
    return replace(target, collection=collection, embedding=embedding, assume_same_model=assume_same_model)


def _read_key_input(
    context: AppContext,
    name: str,
    endpoints: tuple[Endpoint, Endpoint],
    is_requested: bool,
    variable_name: str | None,
) -> str | None:
    """Return a field of KeyInputs. `endpoints` are the old and the new one."""
    old_endpoint, endpoint = endpoints
    if variable_name is not None:
        if is_requested:
            raise click.UsageError(f"Pass either --{name}-key or --{name}-key-variable.")
        return f"${validate_key_variable(variable_name)}"
    if not is_requested:
        if not endpoint.url or get_origin(endpoint.url) == get_origin(old_endpoint.url):
            return None
        had_key = bool(old_endpoint.key_entry or old_endpoint.key_variable)
        if is_private(endpoint.url) and not had_key:
            return None
        if not (sys.stdin.isatty() and context.secret_store.has_keyring()):
            print_stderr(f"No key is sent to {endpoint.url}. --{name}-key or --{name}-key-variable sets one.")
            return None
    context.secret_store.require_keyring(f"Pass --{name}-key-variable.")
    return read_secret(f"API key for {endpoint.url}", single_line=True)
