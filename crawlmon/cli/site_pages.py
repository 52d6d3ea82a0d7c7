"""crawlmon site pages."""

import time

import click

from crawlmon.cli.json_output import serialize_snapshot_entry
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_table
from crawlmon.model.site import PageState
from crawlmon.services.schedules import format_run_time


@click.command("pages")
@click.argument("name")
@click.option(
    "--state",
    type=click.Choice([state.value for state in PageState]),
    help="Only the pages in this state. Default: all but the removed ones.",
)
@json_option
def list_pages_command(name: str, state: str | None, as_json: bool) -> None:
    """List the pages of a site's snapshot, with the state of each and its reason."""
    store = open_store()
    site = store.sites.get_by_name(name)
    entries = store.snapshots.list_entries(site.id, PageState(state) if state else None)
    if as_json:
        print_json([serialize_snapshot_entry(entry) for entry in entries])
    elif not entries:
        print_line(f"The snapshot of {site.name} has no such page.")
    else:
        now = time.time()
        print_table(
            ("URL", "State", "Since", "Reason"),
            [
                (entry.url, entry.state, format_run_time(entry.state_since, now), entry.reason)
                for entry in entries
            ],
        )
