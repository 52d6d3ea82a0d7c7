"""Validation of crawl requests, and requests derived from earlier crawls."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, JobKind, Source
from crawlmon.model.crawl import get_host
from crawlmon.model.jobs import DEFAULT_PAGE_LIMIT
from crawlmon.model.options import (
    OptionRole,
    UnknownOptionError,
    find_option,
    flatten_options,
    get_option_specs,
    nest_options,
    parse_options,
)
from crawlmon.providers import PROVIDERS
from crawlmon.providers.capabilities import RunsLocally, SupportsStart
from crawlmon.services.headers import get_header_values, validate_header, validate_header_name
from crawlmon.store import Store
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.urls import normalize_urls

_GROWTH_FACTOR = 2
_MAX_INFERRED_PAGE_LIMIT = (
    1_000_000  # A higher limit means "unlimited", as does Apify's default of 9,999,999.
)
_PUBLIC_HEADER_NAMES = ("accept", "accept-language", "user-agent")
_SECRET_KEY_SUFFIXES = ("headers", "cookies", "password", "authorization", "proxyurls")


def get_starting_provider(source: Source) -> SupportsStart[Any]:
    """Return the provider of `source`. Raises CrawlmonError if it cannot start jobs."""
    provider = PROVIDERS[source.provider]
    if not isinstance(provider, SupportsStart):
        raise CrawlmonError(
            f"{provider.title} has no public API to start a job. Start it there, and crawlmon will list it."
        )
    return provider


def validate_request(source: Source, request: CrawlRequest, *, has_exact_urls: bool = False) -> CrawlRequest:
    """Return `request` normalized. Raises CrawlmonError if the provider of `source` does not support it.

    With `has_exact_urls`, the URLs come from a crawl, so they are not repaired like typed input.
    """
    provider = get_starting_provider(source)
    if request.is_batch and JobKind.BATCH not in provider.startable_kinds:
        raise CrawlmonError(f"{provider.title} crawls sites, not lists of URLs.")
    if not any(url.strip() for url in request.urls):
        raise CrawlmonError("Enter the URL of the site to crawl.")
    include_paths = _strip_and_deduplicate(request.include_paths)
    exclude_paths = _strip_and_deduplicate(request.exclude_paths)
    if (include_paths or exclude_paths) and (request.is_batch or not provider.supports_path_filters):
        raise CrawlmonError(
            f"{'A list of URLs' if request.is_batch else provider.title} cannot be filtered by path."
        )
    for pattern in include_paths + exclude_paths:
        provider.validate_path_pattern(pattern)
    known_formats = {name.lower(): name for name in provider.formats}
    formats = _strip_and_deduplicate(name.lower() for name in request.formats) or ("markdown",)
    if unknown_formats := [name for name in formats if name not in known_formats]:
        choices = ", ".join(provider.formats)
        raise CrawlmonError(f"{provider.title} has no format {unknown_formats[0]!r}. Choose from: {choices}.")
    if request.max_page_count < 1:
        raise CrawlmonError(f"The page limit must be at least 1, not {request.max_page_count}.")
    if provider.max_page_limit and request.max_page_count > provider.max_page_limit:
        raise CrawlmonError(
            f"{provider.title} accepts at most {pluralize(provider.max_page_limit, 'page')} per job."
        )
    request = replace(
        request,
        urls=request.urls if has_exact_urls else normalize_urls(request.urls),
        include_paths=include_paths,
        exclude_paths=exclude_paths,
        formats=tuple(known_formats[name] for name in formats),
        label=request.label.strip(),
        provider_options=_validate_options(source, request),
    )
    _validate_headers(provider, request)
    if not has_exact_urls:  # The crawl that found the URLs has already sent its headers to their hosts.
        _validate_header_recipients(provider, request)
    provider.validate_request(request)
    return request


def convert_to_batch(source: Source, request: CrawlRequest, urls: Iterable[str]) -> CrawlRequest:
    """Return a batch of `urls` with the formats, headers and page-level options of `request`."""
    options_type = get_starting_provider(source).crawl_options_type
    site_keys = [key for key, spec in get_option_specs(options_type).items() if spec.is_site_only]
    return replace(
        request,
        urls=tuple(urls),
        is_batch=True,
        include_paths=(),
        exclude_paths=(),
        provider_options=nest_options(dict.fromkeys(site_keys), request.provider_options),
    )


def infer_request(crawl: Crawl) -> CrawlRequest:
    """Return a request that repeats `crawl`, which was started elsewhere. Its limit allows for new pages."""
    is_batch = crawl.kind is JobKind.BATCH
    page_limit = max(DEFAULT_PAGE_LIMIT, _GROWTH_FACTOR * crawl.known_page_count)
    if crawl.page_limit and crawl.page_limit <= _MAX_INFERRED_PAGE_LIMIT:
        page_limit = crawl.page_limit
    if isinstance(provider := PROVIDERS[crawl.provider], SupportsStart) and provider.max_page_limit:
        page_limit = min(page_limit, provider.max_page_limit)
    return CrawlRequest(
        urls=() if is_batch else (crawl.start_url or crawl.host,),
        is_batch=is_batch,
        page_limit=page_limit,
        label=crawl.label,
    )


def infer_request_with_urls(store: Store, crawl: Crawl) -> CrawlRequest:
    """Like `infer_request`, but a batch has the URLs of the pages and failures of `crawl`."""
    request = infer_request(crawl)
    if not request.is_batch:
        return request
    urls = [page.url for page in store.pages.iter_pages(crawl.id, crawl.page_count) if page.url]
    urls += [failure.url for failure in store.pages.list_failures(crawl.id)]
    return replace(request, urls=tuple(dict.fromkeys(urls)))


def _validate_options(source: Source, request: CrawlRequest) -> dict[str, Any]:
    """Return `request.provider_options` nested, and without nulls or empty groups."""
    provider = get_starting_provider(source)
    options_type = provider.crawl_options_type
    can_pass_through = not isinstance(provider, RunsLocally)
    try:
        parse_options(
            options_type,
            request.provider_options,
            ignore_unknown_keys=can_pass_through and request.allows_unknown_options,
        )
    except UnknownOptionError as error:
        hint = ", and --allow-unknown-options sends others unchecked" if can_pass_through else ""
        raise CrawlmonError(f"{error} `crawlmon options {source.name}` lists the options{hint}.") from None
    specs = get_option_specs(options_type)
    values = flatten_options(options_type, nest_options(request.provider_options))
    for key, value in values.items():
        if key in specs:
            if request.is_batch and specs[key].is_site_only:
                raise CrawlmonError(f"The option {key} applies to a site crawl, not to a list of URLs.")
        elif any(name.lower().endswith(_SECRET_KEY_SUFFIXES) for name in _iter_object_keys({key: value})):
            raise CrawlmonError(
                f"The unknown option {key} would store headers, cookies or credentials as plain text. "
                "Use --header for a header or a cookie."
            )
    return nest_options(values)


def _iter_object_keys(values: dict[str, Any]) -> Iterator[str]:
    """Yield the keys of `values` and its nested objects, except those of boolean settings."""
    for key, value in values.items():
        if not isinstance(value, bool):
            yield key
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, dict):
                yield from _iter_object_keys(child)


def _validate_headers(provider: SupportsStart[Any], request: CrawlRequest) -> None:
    if request.header_names and not find_option(provider.crawl_options_type, OptionRole.HEADERS):
        raise CrawlmonError(f"{provider.title} cannot send request headers.")
    for name in request.header_names:
        validate_header_name(name)
    for name, value in get_header_values(provider.crawl_options_type, request).items():
        validate_header(name, value)


def _validate_header_recipients(provider: SupportsStart[Any], request: CrawlRequest) -> None:
    """A hosted provider sends the headers to every URL of a batch, which would leak one site's credential."""
    names = (*request.header_names, *get_header_values(provider.crawl_options_type, request))
    secret_names = [name for name in names if name.lower() not in _PUBLIC_HEADER_NAMES]
    if not secret_names or isinstance(provider, RunsLocally):
        return
    hosts = list(dict.fromkeys(get_host(url).removeprefix("www.") for url in request.urls))
    if len(hosts) > 1:
        raise CrawlmonError(
            f"{provider.title} would send the header {secret_names[0]} to both {hosts[0]} and {hosts[1]}. "
            "Start one batch per host."
        )


def _strip_and_deduplicate(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, values))))
