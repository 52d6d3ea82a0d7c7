"""crawlmon settings."""

from typing import Any

import click

from crawlmon.cli.json_output import serialize_settings
from crawlmon.cli.output import json_option, open_store, print_json, print_line
from crawlmon.cli.prompts import require_confirmation
from crawlmon.model import Settings
from crawlmon.services.ingress import set_listen_address
from crawlmon.services.settings import count_expired_crawls, update_settings
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize


@click.command("settings")
@click.option("--host", help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), help="The port to listen on.")
@click.option(
    "--keep-awake/--no-keep-awake", "prevent_sleep", default=None, help="Prevent sleep while a crawl runs."
)
@click.option(
    "--collect-found-jobs/--no-collect-found-jobs",
    "auto_attach_jobs",
    default=None,
    help="Automatically attach jobs that were started elsewhere.",
)
@click.option(
    "--retention-days",
    type=click.IntRange(0, 36_500),
    metavar="DAYS",
    help="Delete crawls this many days after they end; 0 disables deletion.",
)
@click.option(
    "--yes", "skip_confirmation", is_flag=True, help="Do not confirm deletions by --retention-days."
)
@json_option
def update_settings_command(
    as_json: bool, skip_confirmation: bool, host: str | None, port: int | None, **options: int | None
) -> None:
    """Apply the given options and print the settings. A running engine needs no restart."""
    store = open_store()
    changes: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if "retention_days" in changes:
        changes["retention_days"] = retention_days = options["retention_days"] or None
        if retention_days and not skip_confirmation:
            _confirm_retention_period(store, retention_days)
    if changes or host is not None or port is not None:
        set_listen_address(store, host, port)
        update_settings(store, **changes)
    serialized_settings = serialize_settings(store.key_values.get(Settings))
    if as_json:
        print_json(serialized_settings)
        return
    for name, value in serialized_settings.items():
        print_line(f"{name.replace('_', '-'):20}{_format_value(value)}")


def _confirm_retention_period(store: Store, retention_days: int) -> None:
    """Require confirmation if `retention_days` would delete existing crawls."""
    expired_count = count_expired_crawls(store, retention_days)
    if expired_count:
        description = f"{pluralize(expired_count, 'crawl')} older than {pluralize(retention_days, 'day')}"
        require_confirmation(
            f"Delete {description}?", non_interactive_error=f"Add --yes to delete {description}."
        )


def _format_value(value: object) -> str:
    if value is True:
        return "on"
    if value is False or value is None:
        return "off"
    return str(value)
