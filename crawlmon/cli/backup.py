"""crawlmon backup."""

import click

from crawlmon.cli.output import open_store, print_line, print_stderr
from crawlmon.cli.progress import show_progress
from crawlmon.cli.prompts import force_option, resolve_overwrite
from crawlmon.export.destinations import resolve_output_path
from crawlmon.services.backup import create_backup
from crawlmon.utils.formatting import format_size


@click.command("backup")
@click.argument("path")
@force_option
def create_backup_command(path: str, force: bool) -> None:
    """Copy the database to PATH and verify the copy. Safe while crawls run.

    Secrets stay in the keyring. To restore, quit crawlmon, move every store.db* file out of the data
    directory, and put the copy there as store.db.
    """
    store = open_store()
    output_path = resolve_output_path(path)
    overwrite = resolve_overwrite(output_path, store.data_directory, force=force)
    with show_progress("Copying") as on_progress:
        warnings = create_backup(store, output_path, on_progress, overwrite=overwrite)
    print_line(f"Wrote and verified {output_path} ({format_size(output_path.stat().st_size)}).")
    for warning in warnings:
        print_stderr(warning)
