"""crawlmon export, and the options that it shares with crawlmon site export."""

import re
import sys

import click
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.cli.json_output import serialize_export_estimate, serialize_export_report
from crawlmon.cli.option_groups import create_option_group
from crawlmon.cli.output import json_option, open_store, print_json, print_line, print_stderr
from crawlmon.cli.progress import show_progress
from crawlmon.cli.prompts import force_option, prompt_for_overwrite
from crawlmon.cli.text_options import chunk_size_option, clean_option
from crawlmon.export import (
    EXPORTERS,
    STANDARD_OUTPUT,
    ExportEstimate,
    ExportReport,
    ExportRequest,
    OutputExistsError,
    PageSelection,
    estimate_export,
    estimate_incremental_export,
    export_crawl,
    get_exporter,
    infer_exporter,
    plan_export,
)
from crawlmon.export.multiple_crawls import plan_crawl_exports
from crawlmon.ipc.engine_lock import lower_priority_if_engine_running
from crawlmon.model import Crawl
from crawlmon.store import Store

FORMATS_HELP = "\b\nFormats:\n" + "\n".join(
    f"  {name:11} {exporter.info.description}" for name, exporter in EXPORTERS.items()
)
_BYTES_PER_UNIT = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def _parse_size(_context: click.Context, _option: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,12}(?:\.\d+)?)\s*([kmg]?)b?\s*", value.lower())
    if not match or (size_bytes := int(float(match[1]) * _BYTES_PER_UNIT[match[2]])) < 1:
        raise click.BadParameter(f"{value!r} is not a size such as 100KB or 2MB.")
    return size_bytes


def _resolve_baseline(store: Store, crawl: Crawl, reference: str) -> Crawl:
    if reference == "previous":
        from crawlmon.analysis import require_previous_crawl  # Slow to import.

        return require_previous_crawl(store, crawl)
    return store.crawls.resolve_reference(reference)


class ExportArguments(Struct, frozen=True, kw_only=True):
    """The values of the options that `add_export_options` adds."""

    format_name: str | None
    output: str | None
    force: bool
    prefix: str
    no_errors: bool
    no_thin: bool
    no_duplicates: bool
    clean_text: bool
    chunk_size: int | None
    removed_output: str | None
    split_bytes: int | None
    estimate_only: bool
    as_json: bool

    @property
    def writes_to_stdout(self) -> bool:
        return self.output == STANDARD_OUTPUT and not self.estimate_only

    def validate_options(self, incremental_option: str, *, is_incremental: bool) -> None:
        """`incremental_option` names the option that makes the command's export incremental."""
        if self.output is None and not self.estimate_only:
            raise click.UsageError("Missing option --output. Example: --output pages.jsonl.")
        if self.removed_output and not is_incremental:
            raise click.UsageError(f"--removed requires {incremental_option}.")
        if self.writes_to_stdout and is_incremental and not self.removed_output:
            raise click.UsageError(
                f"{incremental_option} with --output - requires --removed PATH for the removed pages."
            )
        if self.writes_to_stdout and self.as_json:
            raise click.UsageError("--json and --output - cannot both write to standard output.")

    def build_request(
        self, crawl_id: int, baseline_crawl_id: int | None = None, *, include_suspect: bool = False
    ) -> ExportRequest:
        output = STANDARD_OUTPUT if self.output is None else self.output
        exporter = get_exporter(self.format_name) if self.format_name else infer_exporter(output)
        return ExportRequest(
            crawl_id=crawl_id,
            format_name=exporter.info.name,
            output=output,
            selection=PageSelection(
                path_prefix=self.prefix,
                exclude_errors=self.no_errors,
                exclude_thin=self.no_thin,
                exclude_duplicates=self.no_duplicates,
                baseline_crawl_id=baseline_crawl_id,
                include_suspect=include_suspect,
                clean_text=self.clean_text,
            ),
            chunk_size=self.chunk_size,
            overwrite=self.force,
            split_bytes=self.split_bytes,
            removed_output=self.removed_output or "",
        )


add_export_options = create_option_group(
    "export_arguments",
    ExportArguments,
    click.option(
        "--format",
        "-f",
        "format_name",
        metavar="FORMAT",
        help="Default: inferred from the output's extension.",
    ),
    click.option("--output", "-o", metavar="PATH", help="A file, directory or .zip; - for standard output."),
    force_option,
    click.option(
        "--prefix", default="", metavar="PATH", help="Only pages at or below this path, such as /docs."
    ),
    click.option("--no-errors", is_flag=True, help="Exclude pages with HTTP status 400 or higher."),
    click.option("--no-thin", is_flag=True, help="Exclude pages with very little text."),
    click.option(
        "--no-duplicates", is_flag=True, help="Exclude pages whose content duplicates an earlier page."
    ),
    clean_option,
    chunk_size_option,
    click.option(
        "--removed",
        "removed_output",
        metavar="PATH",
        help="The file for the removed pages. Default: next to the output.",
    ),
    click.option(
        "--split",
        "split_bytes",
        metavar="SIZE",
        callback=_parse_size,
        help="For llms-full: write a directory of files of this size, such as 100KB.",
    ),
    click.option(
        "--estimate", "estimate_only", is_flag=True, help="Print the estimated size and write nothing."
    ),
    json_option,
)


@click.command("export", epilog=FORMATS_HELP)
@click.argument("job_ids", metavar="JOB_ID...", nargs=-1, required=True)
@add_export_options
@click.option(
    "--since",
    "baseline_job_id",
    metavar="JOB_ID",
    help='Only pages added or changed since that crawl. "previous" is the previous crawl of the same site.',
)
@click.option(
    "--include-suspect",
    is_flag=True,
    help="With --since or chunks, export suspect pages instead of withholding them.",
)
def export_crawl_command(
    job_ids: tuple[str, ...],
    baseline_job_id: str | None,
    include_suspect: bool,
    export_arguments: ExportArguments,
) -> None:
    """Export a crawl's pages to a file or directory, even while it runs.

    With several JOB_IDs, --output is an existing directory, in which each crawl gets its own output.
    """
    if len(job_ids) > 1 and (baseline_job_id or export_arguments.estimate_only):
        raise click.UsageError(f"--since and --estimate take one JOB_ID, but {len(job_ids)} were given.")
    export_arguments.validate_options("--since", is_incremental=bool(baseline_job_id))
    if include_suspect and not baseline_job_id and export_arguments.format_name != "chunks":
        raise click.UsageError("--include-suspect requires --since. A full export includes suspect pages.")
    store = open_store()
    crawls = store.crawls.resolve_references(job_ids)
    crawl = crawls[0]
    if len(job_ids) > 1:
        arguments = replace(export_arguments, format_name=export_arguments.format_name or "jsonl")
        template = arguments.build_request(crawl.id, include_suspect=include_suspect)
        _export_crawls(store, template, crawls, arguments)
        return
    baseline = None if baseline_job_id is None else _resolve_baseline(store, crawl, baseline_job_id)
    request = export_arguments.build_request(
        crawl.id, baseline.id if baseline else None, include_suspect=include_suspect
    )
    if not export_arguments.estimate_only:
        run_export(store, request, export_arguments)
    elif baseline is None:
        print_estimate(estimate_export(store, request), export_arguments)
    else:
        from crawlmon.analysis import compare_crawls  # Slow to import.

        with show_progress("Comparing") as on_progress:
            comparison = compare_crawls(store, baseline, crawl, on_progress, measure=False)
            estimate = estimate_incremental_export(store, request, comparison)
        print_estimate(estimate, export_arguments)


def _export_crawls(
    store: Store, template: ExportRequest, crawls: list[Crawl], arguments: ExportArguments
) -> None:
    try:
        requests = plan_crawl_exports(store, template, crawls)
    except OutputExistsError as error:
        prompt_for_overwrite(error)
        requests = plan_crawl_exports(store, replace(template, overwrite=True), crawls)
    serialized_reports = []
    for request in requests:
        report = _export_with_progress(store, request, arguments)
        if arguments.as_json:
            serialized_reports.append(serialize_export_report(report))
        else:
            print_line(" ".join(report.messages))
    if arguments.as_json:
        print_json(serialized_reports)


def _export_with_progress(store: Store, request: ExportRequest, arguments: ExportArguments) -> ExportReport:
    lower_priority_if_engine_running(store.data_directory)
    with show_progress(
        "Exporting", show_bar=not (arguments.writes_to_stdout and sys.stdout.isatty())
    ) as on_progress:
        return export_crawl(store, request, on_progress)


def print_estimate(estimate: ExportEstimate, arguments: ExportArguments) -> None:
    if arguments.as_json:
        print_json(serialize_export_estimate(estimate))
    else:
        print_line(estimate.summary)


def run_export(store: Store, request: ExportRequest, arguments: ExportArguments) -> ExportReport:
    """Confirm an overwrite, export, and print the report."""
    try:
        plan_export(store, request)
    except OutputExistsError as error:
        prompt_for_overwrite(error)
        request = replace(request, overwrite=True)
    report = _export_with_progress(store, request, arguments)
    if arguments.as_json:
        print_json(serialize_export_report(report))
    else:
        print_message = print_stderr if arguments.writes_to_stdout else print_line
        for message in report.messages:
            print_message(message)
    return report
