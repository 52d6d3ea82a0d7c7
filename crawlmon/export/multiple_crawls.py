"""The suffixes of default output names, and the export of several crawls into one directory."""

from collections.abc import Sequence

from msgspec.structs import replace

from crawlmon.export.destinations import resolve_output_path, wrap_os_errors
from crawlmon.export.exporter import FormatInfo
from crawlmon.export.formats import get_exporter
from crawlmon.export.plan import plan_export
from crawlmon.export.request import ExportRequest, OutputExistsError
from crawlmon.model import Crawl, CrawlmonError
from crawlmon.pipeline.selection import PageSelection
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.output_names import build_name_stem

# For the formats whose extension is ambiguous.
_NAME_SUFFIXES = {
    "langchain": "-langchain.jsonl",
    "llamaindex": "-llamaindex.jsonl",
    "chunks": "-chunks.jsonl",
    "raw": "-raw.jsonl",
    "html": "-html",
    "llms-txt": "-llms.txt",
    "llms-full": "-llms-full.txt",
    "failures": "-failures.csv",
}


def get_name_suffix(format_info: FormatInfo, *, is_split: bool) -> str:
    suffix = _NAME_SUFFIXES.get(format_info.name, format_info.extension)
    return suffix.removesuffix(format_info.extension) if is_split else suffix


def _build_crawl_request(template: ExportRequest, crawl: Crawl) -> ExportRequest:
    """Return `template` for `crawl`. A job that has results instead of pages gets the raw format."""
    if crawl.kind.has_pages:
        return replace(template, crawl_id=crawl.id)
    return replace(
        template,
        crawl_id=crawl.id,
        format_name="raw",
        selection=PageSelection(),
        split_bytes=None,
        chunk_size=None,
    )


def plan_crawl_exports(store: Store, template: ExportRequest, crawls: Sequence[Crawl]) -> list[ExportRequest]:
    """Return a validated request for each of `crawls`, inside the directory `template.output`."""
    with wrap_os_errors(template.output):
        if not (output_directory := resolve_output_path(template.output)).is_dir():
            raise CrawlmonError(
                f"{template.output} is not a directory. Several crawls are exported into an existing one."
            )
    requests = []
    existing_errors = []
    for crawl in crawls:
        request = _build_crawl_request(template, crawl)
        suffix = get_name_suffix(get_exporter(request.format_name).info, is_split=bool(request.split_bytes))
        # The ID distinguishes the crawls of one site on one day.
        output_path = output_directory / f"{build_name_stem(crawl)}-{crawl.id}{suffix}"
        requests.append(replace(request, output=str(output_path)))
        try:
            plan_export(store, requests[-1])
        except OutputExistsError as error:
            existing_errors.append(error)
    if len(existing_errors) > 1:
        raise OutputExistsError(
            f"{output_directory} already has the output of {pluralize(len(existing_errors), 'crawl')}."
        )
    if existing_errors:
        raise existing_errors[0]
    return requests
