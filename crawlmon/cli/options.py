"""crawlmon options."""

import json

import click

from crawlmon.cli.json_output import serialize_option
from crawlmon.cli.output import json_option, open_store, print_json, print_line
from crawlmon.model.options import get_option_specs
from crawlmon.services.crawl_requests import get_starting_provider

_LINE_WIDTH = 100
_INDENT = " " * 4


@click.command("options")
@click.argument("source_name", metavar="SOURCE")
@json_option
def list_options_command(source_name: str, as_json: bool) -> None:
    """List the keys that --option accepts for a source."""
    provider = get_starting_provider(open_store().sources.get_by_name(source_name))
    specs = get_option_specs(provider.crawl_options_type).values()
    if as_json:
        print_json([serialize_option(spec) for spec in specs])
        return
    for spec in specs:
        default_text = "" if spec.default is None else f"; default {json.dumps(spec.default)}"
        click.echo(f"{click.style(spec.key, bold=True)}: {spec.type_text}{default_text}")
        notes = [spec.description]
        if spec.scope_text:
            notes.append("Changes the scope.")
        if spec.is_site_only:
            notes.append("Not for a batch.")
        click.echo(click.wrap_text(" ".join(notes), _LINE_WIDTH, _INDENT, _INDENT))
    print_line("")
    print_line(f"--format: {', '.join(provider.formats)}")
    if provider.supports_path_filters:
        print_line(f"--include, --exclude: {provider.path_pattern_help}")
