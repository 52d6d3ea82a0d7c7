"""crawlmon deliveries."""

import json
import sys
import time
from collections.abc import Iterator
from itertools import islice

import click

from crawlmon.cli.json_output import JsonObject, serialize_delivery
from crawlmon.cli.output import json_option, open_store, print_stderr, print_table
from crawlmon.model import DeliveryStatus
from crawlmon.store import Store
from crawlmon.store.deliveries import DeliveryFilter, DeliveryRow
from crawlmon.utils.formatting import format_time, format_timestamp, pluralize

_DEFAULT_TABLE_ROWS = 50
_ROWS_PER_BATCH = 2000
_MAX_UNDELIVERED_WARNINGS = 10


@click.command("deliveries")
@click.option("--source", "source_name", metavar="NAME", help="Filter by source.")
@click.option("--crawl", "job_id", metavar="JOB_ID", help="Filter by crawl.")
@click.option(
    "--outcome",
    "status",
    type=click.Choice([status.value for status in DeliveryStatus], case_sensitive=False),
    help="Filter by delivery status.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Maximum number of rows.  [default: {_DEFAULT_TABLE_ROWS}; with --json, all]",
)
@json_option
def list_deliveries_command(
    source_name: str | None, job_id: str | None, status: str | None, limit: int | None, as_json: bool
) -> None:
    """List webhook deliveries and their statuses, newest first."""
    store = open_store()
    delivery_filter = DeliveryFilter(
        source=store.sources.get_by_name(source_name).name if source_name else None,
        crawl_id=store.crawls.resolve_reference(job_id).id if job_id else None,
        status=DeliveryStatus(status) if status else None,
    )
    job_ids: dict[int | None, str] = {crawl.id: crawl.job_id for crawl in store.crawls.list_all()}
    rows = _iter_recent_deliveries(store, delivery_filter)
    if as_json:
        _print_json_array(serialize_delivery(row, job_ids.get(row.crawl_id)) for row in islice(rows, limit))
        return
    displayed_rows = list(islice(rows, limit or _DEFAULT_TABLE_ROWS))
    if displayed_rows:
        print_table(
            ("Received", "Source", "Job", "Type", "Status", "Reason"),
            (
                (
                    format_timestamp(row.received_at),
                    row.source,
                    job_ids.get(row.crawl_id, ""),
                    row.type,
                    row.status,
                    row.reason,
                )
                for row in displayed_rows
            ),
        )
        if next(rows, None):
            print_stderr("More deliveries match. Increase --limit to list them.")
    else:
        print_stderr("No deliveries match.")
    _warn_about_unlisted_deliveries(store, delivery_filter)


def _warn_about_unlisted_deliveries(store: Store, delivery_filter: DeliveryFilter) -> None:
    for stats in store.rejected_deliveries.list_stats():
        if stats.evicted_count and delivery_filter.source in (None, stats.source):
            evicted_text = pluralize(
                stats.evicted_count, "older rejected delivery", "older rejected deliveries"
            )
            print_stderr(f"{stats.source}: {evicted_text} evicted at the storage limit.")
    for source, webhook in store.discovered_jobs.list_undelivered_webhooks()[:_MAX_UNDELIVERED_WARNINGS]:
        if delivery_filter.source in (None, source) and delivery_filter.crawl_id is None:
            attempt_time = format_time(webhook.attempted_at, time.time())
            print_stderr(
                f"{source}: the provider failed to deliver {webhook.type} "
                f"at {attempt_time} ({webhook.reason})."
            )


def _iter_recent_deliveries(store: Store, delivery_filter: DeliveryFilter) -> Iterator[DeliveryRow]:
    before_id = None
    while rows := store.deliveries.list_recent(delivery_filter, limit=_ROWS_PER_BATCH, before_id=before_id):
        yield from rows
        before_id = rows[-1].id


def _print_json_array(rows: Iterator[JsonObject]) -> None:
    """Stream `rows` as a JSON array with one element per line, in constant memory."""
    sys.stdout.write("[")
    sys.stdout.writelines(f"{',' if index else ''}\n  {json.dumps(row)}" for index, row in enumerate(rows))
    sys.stdout.write("\n]\n")
