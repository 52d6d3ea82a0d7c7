"""crawlmon site export."""

import click

from crawlmon.cli.export import FORMATS_HELP, ExportArguments, add_export_options, print_estimate, run_export
from crawlmon.cli.output import open_store
from crawlmon.export import estimate_export
from crawlmon.export.checkpoint import apply_checkpoint, save_checkpoint


@click.command("export", epilog=FORMATS_HELP)
@click.argument("name")
@click.option(
    "--checkpoint",
    "checkpoint_file",
    metavar="FILE",
    help="Only the changes since FILE was last written, with a list of removed pages. Updates FILE.",
)
@add_export_options
def export_site_command(name: str, checkpoint_file: str | None, export_arguments: ExportArguments) -> None:
    """Export a site's snapshot: the last good version of each page."""
    export_arguments.validate_options("--checkpoint", is_incremental=checkpoint_file is not None)
    if checkpoint_file is not None and export_arguments.estimate_only:
        raise click.UsageError("--estimate applies to the whole snapshot, so it excludes --checkpoint.")
    store = open_store()
    request = export_arguments.build_request(store.sites.get_by_name(name).snapshot_crawl_id)
    if export_arguments.estimate_only:
        print_estimate(estimate_export(store, request), export_arguments)
    elif checkpoint_file is None:
        run_export(store, request, export_arguments)
    else:
        report = run_export(store, apply_checkpoint(store, request, checkpoint_file), export_arguments)
        save_checkpoint(store, request, checkpoint_file, report.snapshot_revision or 0, report.chunk_manifest)
