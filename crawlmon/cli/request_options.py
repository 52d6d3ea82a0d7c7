"""The command-line options that describe a crawl request, for every command that creates or edits one."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.cli.option_groups import create_option_group
from crawlmon.cli.output import print_stderr
from crawlmon.importers.url_list import read_url_file, read_url_stream
from crawlmon.model import CrawlmonError, CrawlRequest, Source
from crawlmon.model.jobs import DEFAULT_PAGE_LIMIT
from crawlmon.model.options import flatten_options, nest_options, parse_option_assignment
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_requests import get_starting_provider, validate_request
from crawlmon.services.headers import add_header_values, validate_header_reuse
from crawlmon.system.header_store import get_header_variable_name, read_header_variable
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.urls import normalize_urls


class RequestArguments(Struct, frozen=True, kw_only=True):
    """The values of the options that `add_request_options` adds."""

    url_file: str | None
    page_limit: int | None
    include_paths: tuple[str, ...]
    exclude_paths: tuple[str, ...]
    formats: tuple[str, ...]
    label: str | None
    option_assignments: tuple[str, ...]
    allows_unknown_options: bool
    header_names: tuple[str, ...]


add_request_options = create_option_group(
    "request_arguments",
    RequestArguments,
    click.option(
        "--urls",
        "url_file",
        type=click.Path(allow_dash=True),
        metavar="FILE",
        help="Scrape the URLs in this file as a batch; - for standard input.",
    ),
    click.option(
        "--limit",
        "page_limit",
        type=click.IntRange(min=1),
        metavar="N",
        help=f"Maximum number of pages.  [default for a new request: {DEFAULT_PAGE_LIMIT}]",
    ),
    click.option(
        "--include",
        "include_paths",
        multiple=True,
        metavar="PATTERN",
        help="Crawl only the paths that match. A regular expression, not a glob, except at sources for which "
        "`crawlmon options SOURCE` says otherwise. May be repeated.",
    ),
    click.option(
        "--exclude",
        "exclude_paths",
        multiple=True,
        metavar="PATTERN",
        help="Skip the paths that match. The syntax is that of --include. May be repeated.",
    ),
    click.option(
        "--format",
        "formats",
        multiple=True,
        metavar="FORMAT",
        help="May be repeated.  [default for a new request: markdown]",
    ),
    click.option("--label", help="A name for the crawl.  [default: its site]"),
    click.option(
        "--option",
        "option_assignments",
        multiple=True,
        metavar="KEY=VALUE",
        help="An option from `crawlmon options SOURCE`. KEY may be dotted. VALUE is JSON if it parses, else "
        "text; null restores the default. May be repeated.",
    ),
    click.option(
        "--allow-unknown-options",
        "allows_unknown_options",
        is_flag=True,
        help="Send undeclared --option keys to the provider unchecked.",
    ),
    click.option(
        "--header",
        "header_names",
        multiple=True,
        metavar="NAME",
        help="Send this header to the site. Its value comes from CRAWLMON_HEADER_<NAME> or a prompt, and is "
        "saved in the keyring. May be repeated.",
    ),
)


def build_request(
    source: Source, arguments: RequestArguments, urls: Sequence[str] = (), base: CrawlRequest | None = None
) -> CrawlRequest:
    """Return a validated request. Settings that are not given keep their value in `base`.

    Prompts for header values. The result contains them, so store it only through `save_headers`.
    """
    options_type = get_starting_provider(source).crawl_options_type
    request = base or CrawlRequest(urls=())
    if urls or arguments.url_file is not None:
        urls = normalize_urls((*urls, *_read_url_list(arguments.url_file)))
        request = replace(request, urls=urls, is_batch=arguments.url_file is not None or len(urls) > 1)
    if request.is_batch and arguments.page_limit is not None and len(request.urls) > arguments.page_limit:
        raise CrawlmonError(
            f"The list has {pluralize(len(request.urls), 'URL')}, "
            f"which is more than --limit {arguments.page_limit}."
        )
    options = request.provider_options
    for assignment in arguments.option_assignments:
        key, value = parse_option_assignment(options_type, assignment)
        # Flattening merges an object into its group, instead of replacing the group.
        options = nest_options(flatten_options(options_type, {key: value}) or {key: None}, options)
    formats = tuple(name for option_value in arguments.formats for name in option_value.split(","))
    request = replace(
        request,
        page_limit=arguments.page_limit or request.page_limit,
        include_paths=arguments.include_paths or request.include_paths,
        exclude_paths=arguments.exclude_paths or request.exclude_paths,
        formats=formats or request.formats,
        label=request.label if arguments.label is None else arguments.label,
        provider_options=options,
        allows_unknown_options=arguments.allows_unknown_options or request.allows_unknown_options,
        header_names=tuple(dict.fromkeys((*request.header_names, *arguments.header_names))),
    )
    request = validate_request(source, request)
    headers = {name: _read_header_value(name) for name in dict.fromkeys(arguments.header_names)}
    request = add_header_values(options_type, request, headers)
    if base:
        validate_header_reuse(options_type, base, request)
    return request


def _read_header_value(name: str) -> str:
    if value := read_header_variable(name):
        return value
    if not sys.stdin.isatty():
        raise CrawlmonError(
            f"Set {get_header_variable_name(name)} to the value of the header {name}. "
            "Standard input is not a terminal, so crawlmon cannot prompt for it."
        )
    return str(click.prompt(f"Value of the header {name}", hide_input=True, err=True)).strip()


def _read_url_list(url_file: str | None) -> list[str]:
    if url_file is None:
        return []
    return read_url_stream(sys.stdin.buffer) if url_file == "-" else read_url_file(Path(url_file))


def warn_about_session_headers(context: AppContext) -> None:
    for secrets in context.secret_store.session_secrets.values():
        variable_names = ", ".join(map(get_header_variable_name, secrets.headers))
        print_stderr(f"No keyring is available, so any other crawlmon process needs {variable_names}.")
