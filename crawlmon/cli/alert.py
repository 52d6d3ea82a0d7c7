"""The `alert` commands."""

import sys
import time

import click

from crawlmon.cli.json_output import serialize_alert_channel
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr, print_table
from crawlmon.cli.prompts import read_secret
from crawlmon.model import CrawlmonError
from crawlmon.services.alerts import channels
from crawlmon.services.context import AppContext, create_context


@click.group("alert")
def alert_group() -> None:
    """Send alerts about crawls and sites to Slack, email, a webhook or any other Apprise service."""


@alert_group.command("add", context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option(
    "--changes", "includes_changes", is_flag=True, help="Also send summaries of the sites' changes."
)
@click.option(
    "--broken-links", "includes_broken_links", is_flag=True, help="Also send the sites' new broken links."
)
@click.pass_context
def add_alert_command(
    ctx: click.Context, name: str, includes_changes: bool, includes_broken_links: bool
) -> None:
    """Add an alert.

    Its Apprise URL comes from CRAWLMON_ALERT_<NAME>_URL, or else from a prompt or standard input, and is then
    saved in the keyring.
    """
    _reject_url_argument(ctx)
    context = create_context(open_store())
    name = channels.validate_channel_name(context.store, name)
    variable_name = channels.get_url_variable_name(name)
    url = "" if channels.read_url_variable(name) else _read_url(context, name)
    channel = channels.add_channel(
        context, name, url, includes_changes=includes_changes, includes_broken_links=includes_broken_links
    )
    print_line(f"Added the alert {name} ({channel.service_name}). `crawlmon alert test {name}` tests it.")
    if not url:
        print_stderr(f"The URL is not saved. Set {variable_name} wherever crawlmon runs.")


@alert_group.command("edit", context_settings={"allow_extra_args": True})
@click.argument("name")
@click.option("--changes/--no-changes", "includes_changes", default=None, help="Send summaries of changes.")
@click.option(
    "--broken-links/--no-broken-links", "includes_broken_links", default=None, help="Send new broken links."
)
@click.option(
    "--new-url", "has_new_url", is_flag=True, help="Read a new URL from a prompt or standard input."
)
@click.pass_context
def edit_alert_command(
    ctx: click.Context,
    name: str,
    includes_changes: bool | None,
    includes_broken_links: bool | None,
    has_new_url: bool,
) -> None:
    """Change an alert. Its open incidents and undelivered messages are kept."""
    _reject_url_argument(ctx)
    if includes_changes is None and includes_broken_links is None and not has_new_url:
        raise click.UsageError("Pass --[no-]changes, --[no-]broken-links or --new-url.")
    context = create_context(open_store())
    name = context.store.alert_channels.get_by_name(name).name
    url = _read_url(context, name) if has_new_url else ""
    if has_new_url and not url:
        raise CrawlmonError("The new URL is empty.")
    channel = channels.edit_channel(
        context, name, url, includes_changes=includes_changes, includes_broken_links=includes_broken_links
    )
    print_line(f"Saved the alert {name} ({channel.service_name}).")


@alert_group.command("list")
@json_option
def list_alerts_command(as_json: bool) -> None:
    """List the alerts and their delivery status."""
    alert_channels = open_store().alert_channels.list_all()
    if as_json:
        print_json([serialize_alert_channel(channel) for channel in alert_channels])
    elif not alert_channels:
        print_line("No alerts. `crawlmon alert add NAME` adds one.")
    else:
        print_table(
            ("Name", "Service", "Changes", "Broken links", "Open incidents", "Status"),
            (
                (
                    channel.name,
                    channel.service_name,
                    "yes" if channel.includes_changes else "no",
                    "yes" if channel.includes_broken_links else "no",
                    len(channel.open_incidents),
                    channels.describe_channel_status(channel, time.time())[0],
                )
                for channel in alert_channels
            ),
        )


@alert_group.command("test")
@click.argument("name", required=False)
def test_alert_command(name: str | None) -> None:
    """Send a test message to the alert NAME, or to every alert. Exits with 1 if a delivery fails."""
    context = create_context(open_store())
    repository = context.store.alert_channels
    if not (alert_channels := repository.list_all() if name is None else [repository.get_by_name(name)]):
        raise CrawlmonError("There are no alerts. `crawlmon alert add NAME` adds one.")
    has_failed = False
    for channel in alert_channels:
        try:
            channels.send_test_alert(context, channel.name)
        except CrawlmonError as error:
            print_stderr(f"{channel.name}: {error}")
            has_failed = True
        else:
            print_line(f"{channel.name}: The test alert was delivered.")
    sys.exit(int(has_failed))


@alert_group.command("remove")
@click.argument("name")
def remove_alert_command(name: str) -> None:
    """Remove an alert and its saved URL."""
    channels.remove_channel(create_context(open_store()), name)
    print_line(f"Removed the alert {name}.")


def _reject_url_argument(ctx: click.Context) -> None:
    if ctx.args:  # Click's own error would quote the URL.
        raise CrawlmonError(
            "The URL is a secret, so it is not accepted as an argument. Enter it at the prompt."
        )


def _read_url(context: AppContext, name: str) -> str:
    context.secret_store.require_keyring(f"Set {channels.get_url_variable_name(name)}.")
    return read_secret("Apprise URL", "For example slack://TOKEN_A/TOKEN_B/TOKEN_C or jsons://HOST/PATH.")
