"""crawlmon doctor."""

import asyncio

import click

from crawlmon.cli.json_output import serialize_check_result
from crawlmon.cli.output import json_option, print_json
from crawlmon.services.diagnostics import CheckLevel, CheckResult, run_diagnostics
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.formatting import strip_control_characters

_LEVEL_COLORS = {CheckLevel.OK: "green", CheckLevel.NOTE: "yellow", CheckLevel.PROBLEM: "red"}


@click.command("doctor")
@json_option
def run_diagnostics_command(as_json: bool) -> None:
    """Check the database, the keyring, the port, the public URL and each source.

    Reads every stored page, and records the damaged ones for `crawlmon sync`. Costs no credits.
    Exits with 1 if a check fails.
    """
    results = asyncio.run(_run_checks(DataDirectory.from_environment(), print_results=not as_json))
    if as_json:
        print_json(list(map(serialize_check_result, results)))
    if any(result.level is CheckLevel.PROBLEM for result in results):
        raise SystemExit(1)


async def _run_checks(data_directory: DataDirectory, *, print_results: bool) -> list[CheckResult]:
    results = []
    async for result in run_diagnostics(data_directory, SecretStore(data_directory)):
        results.append(result)
        if print_results:
            level_label = click.style(f"{result.level:8}", fg=_LEVEL_COLORS[result.level])
            click.echo(f"{level_label} {result.subject}: {strip_control_characters(result.message)}")
    return results
