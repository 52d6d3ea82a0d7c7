"""The `site action` commands."""

import asyncio
import sys
import time
from collections.abc import Sequence
from functools import partial

import click
from msgspec.structs import replace

from crawlmon.cli.json_output import serialize_action, serialize_action_attempt
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr, print_table
from crawlmon.cli.prompts import force_option, prompt_for_overwrite
from crawlmon.cli.text_options import chunk_size_option, clean_option
from crawlmon.cli.vector_options import VectorOptions, add_vector_options, submit_vector_action
from crawlmon.cli.waiting import TERMINAL_OBSERVER, print_attempt
from crawlmon.engine.foreground.automation import send_alerts_without_engine
from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import CrawlmonError
from crawlmon.model.action import (
    DEFAULT_TIMEOUT_SECONDS,
    DEFAULT_VECTOR_TIMEOUT_SECONDS,
    Action,
    VectorStoreKind,
    VectorTarget,
)
from crawlmon.services import actions
from crawlmon.services.context import create_context
from crawlmon.store import Store

_timeout_option = click.option(
    "--timeout",
    "timeout_seconds",
    type=click.IntRange(1, actions.MAX_TIMEOUT_SECONDS),
    metavar="SECONDS",
    help=f"The time limit of one attempt. Default: {DEFAULT_TIMEOUT_SECONDS}; "
    f"for a vector store, {DEFAULT_VECTOR_TIMEOUT_SECONDS}.",
)


@click.group("action")
def action_group() -> None:
    """Export a site's snapshot, run a command or sync a vector store after each accepted run."""


@action_group.command("add")
@click.argument("name")
@click.argument("kind", type=click.Choice(["export", "command", *map(str, VectorStoreKind)]))
@click.argument("arguments", nargs=-1, metavar="[-- PROGRAM [ARGUMENT]...]")
@click.option("--output", "-o", metavar="PATH", help="For export: the file or directory to keep current.")
@click.option(
    "--format",
    "format_name",
    default="",
    metavar="FORMAT",
    help="An export format. Default: by the extension of PATH; for a command, jsonl.",
)
@_timeout_option
@clean_option
@chunk_size_option
@force_option
@add_vector_options
def add_action_command(
    name: str,
    kind: str,
    arguments: tuple[str, ...],
    output: str | None,
    format_name: str,
    timeout_seconds: int | None,
    clean_text: bool,
    chunk_size: int | None,
    force: bool,
    vector_options: VectorOptions,
) -> None:
    """Add an action to the site NAME.

    \b
    crawlmon site action add docs export --output pages --format markdown
    crawlmon site action add docs command -- python sync.py --verbose
    crawlmon site action add docs qdrant --url localhost:6333 --collection docs \\
        --embedding-url localhost:11434/v1 --model nomic-embed-text

    A command runs in the current directory, without a shell. CRAWLMON_CHANGED_PATH and CRAWLMON_REMOVED_PATH
    name the files with the changes since it last succeeded.
    """
    from crawlmon.export import OutputExistsError

    store = open_store()
    site = store.sites.get_by_name(name)
    action: Action | None
    if kind in VectorStoreKind:
        _reject_arguments(arguments)
        if output is not None or format_name:
            raise click.UsageError(f"--output and --format do not apply to {kind}.")
        target = VectorTarget(store_kind=VectorStoreKind(kind), chunk_size=chunk_size)
        timeout_seconds = timeout_seconds or DEFAULT_VECTOR_TIMEOUT_SECONDS
        action = submit_vector_action(create_context(store), site.id, target, vector_options, timeout_seconds)
    elif vector_options != VectorOptions():
        raise click.UsageError(
            f"An option of qdrant and chroma was passed to {kind}."
            + (" Put -- before the program." if arguments else "")
        )
    elif kind == "command":
        if output is not None:
            raise click.UsageError("--output applies only to export. Put -- before the program.")
        action = actions.add_command_action(
            store,
            site.id,
            arguments,
            format_name,
            timeout_seconds=timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
            clean_text=clean_text,
            chunk_size=chunk_size,
        )
    elif output is None or arguments:
        raise click.UsageError("An export action takes its path as --output PATH, and no other argument.")
    else:
        add_action = partial(
            actions.add_export_action,
            store,
            site.id,
            output,
            format_name,
            timeout_seconds=timeout_seconds or DEFAULT_TIMEOUT_SECONDS,
            clean_text=clean_text,
            chunk_size=chunk_size,
        )
        try:
            action = add_action(overwrite=force)
        except OutputExistsError as error:
            prompt_for_overwrite(error)
            action = add_action(overwrite=True)
    _print_saved_action(store, "Added", action)


@action_group.command("edit", context_settings={"allow_extra_args": True})
@click.argument("name")
@click.argument("action_id", type=int, metavar="ID")
@_timeout_option
@chunk_size_option
@add_vector_options
@click.pass_context
def edit_action_command(
    ctx: click.Context,
    name: str,
    action_id: int,
    timeout_seconds: int | None,
    chunk_size: int | None,
    vector_options: VectorOptions,
) -> None:
    """Change the given settings of a Qdrant or Chroma action, or the timeout or chunk size of any action."""
    _reject_arguments(ctx.args)
    store = open_store()
    (old_action,) = _select_actions(store, name, action_id)
    target = old_action.target if chunk_size is None else replace(old_action.target, chunk_size=chunk_size)
    timeout_seconds = timeout_seconds or old_action.timeout_seconds
    if isinstance(target, VectorTarget):
        action = submit_vector_action(
            create_context(store), old_action.site_id, target, vector_options, timeout_seconds, old_action
        )
    elif vector_options != VectorOptions():
        raise click.UsageError(f"Action {action_id} has no vector store. Pass --timeout or --chunk-size.")
    else:
        action = actions.save_action(store, old_action.site_id, target, timeout_seconds, action_id)
    _print_saved_action(store, "Changed", action)


@action_group.command("list")
@click.argument("name", required=False)
@json_option
def list_actions_command(name: str | None, as_json: bool) -> None:
    """List the actions of the site NAME, or of every site."""
    store = open_store()
    rows = [
        (site, action, actions.get_action_status(store, action, site, time.time()))
        for site in (store.sites.list_all() if name is None else [store.sites.get_by_name(name)])
        for action in store.actions.list_by_site(site.id)
    ]
    if as_json:
        print_json([serialize_action(action, site, status) for site, action, status in rows])
    elif not rows:
        print_line("No actions. `crawlmon site action add` adds one.")
    else:
        print_table(
            ("Id", "Site", "Action", "Status", "Details"),
            (
                (str(action.id), site.name, actions.describe_target(action.target), status.label, status.text)
                for site, action, status in rows
            ),
        )


@action_group.command("run")
@click.argument("name")
@click.argument("action_id", type=int, required=False, metavar="[ID]")
@click.option("--full", "reset", is_flag=True, help="Give a command every page, not only the changes.")
def run_actions_command(name: str, action_id: int | None, reset: bool) -> None:
    """Run the action ID, or all actions of the site NAME. Exits with 1 if one fails."""
    from crawlmon.workers.automation import run_action

    store = open_store()
    has_failed = False
    for action in _select_actions(store, name, action_id):
        if attempt := asyncio.run(run_action(store.data_directory, action.id, force=True, reset=reset)):
            print_attempt(attempt, print_line)
            has_failed |= bool(attempt.error_message)
    send_alerts_without_engine(create_context(store), TERMINAL_OBSERVER)
    sys.exit(int(has_failed))


@action_group.command("log")
@click.argument("name")
@click.argument("action_id", type=int, required=False, metavar="[ID]")
@json_option
def show_action_log_command(name: str, action_id: int | None, as_json: bool) -> None:
    """Print the attempts of the action ID, or of all actions of the site NAME, newest first."""
    store = open_store()
    selected_actions = _select_actions(store, name, action_id)
    if as_json:
        attempts = (
            attempt for action in selected_actions for attempt in store.actions.list_attempts(action.id)
        )
        print_json([serialize_action_attempt(attempt) for attempt in attempts])
        return
    for action in selected_actions:
        print_line(f"Action {action.id}: {actions.describe_target(action.target)}")
        for line in actions.format_action_log(store, action, time.time()) or ["No attempts yet."]:
            print_line(line)


@action_group.command("remove")
@click.argument("name")
@click.argument("action_id", type=int, metavar="ID")
def remove_action_command(name: str, action_id: int) -> None:
    """Remove an action, its log and its keys. Exported files and points stay."""
    store = open_store()
    (action,) = _select_actions(store, name, action_id)
    actions.remove_action(create_context(store), action)
    print_line(f"Removed action {action.id}: {actions.describe_target(action.target)}")


def _reject_arguments(arguments: Sequence[str]) -> None:
    if arguments:  # The message does not quote them, because one may be a key.
        raise click.UsageError(
            "Unexpected argument. A key is never an argument: --embedding-key and --store-key prompt for it."
        )


def _print_saved_action(store: Store, verb: str, action: Action | None) -> None:
    if action is None:
        return
    print_line(f"{verb} action {action.id}: {actions.describe_target(action.target)}")
    site = store.sites.require_by_id(action.site_id)
    if site.updated_at is not None and not is_engine_running(store.data_directory):
        print_stderr("It runs after the next accepted run, or with `crawlmon site action run`.")


def _select_actions(store: Store, site_name: str, action_id: int | None) -> list[Action]:
    site = store.sites.get_by_name(site_name)
    if selected := [
        action for action in store.actions.list_by_site(site.id) if action_id in (None, action.id)
    ]:
        return selected
    subject = "no actions" if action_id is None else f"no action {action_id}"
    raise CrawlmonError(f"{site.name} has {subject}. `crawlmon site action list` lists the actions.")
