"""Validates the arguments of `Client`, and converts them to internal types."""

import math
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from crawlmon.model import Crawl, CrawlmonError, CrawlRequest, Source
from crawlmon.model.jobs import DEFAULT_PAGE_LIMIT
from crawlmon.model.site import Site
from crawlmon.services.crawl_requests import get_starting_provider
from crawlmon.services.headers import add_header_values
from crawlmon.store import Store


def check_type[T](name: str, value: T, expected_type: type) -> T:
    if not isinstance(value, expected_type):
        raise TypeError(f"{name} must be {expected_type.__name__}, not {type(value).__name__}.")
    return value


def convert_fields[T](struct_type: type[T], **fields: object) -> T:
    """Construct `struct_type` with type checks. A stored record with a wrong type cannot be decoded."""
    try:
        return msgspec.convert(fields, struct_type)
    except msgspec.ValidationError as error:
        raise TypeError(f"Invalid argument: {str(error).replace('$.', '')}.") from None


def build_crawl_request(
    source: Source,
    url: str | Iterable[str],
    *,
    page_limit: int | None,
    include_paths: Iterable[str],
    exclude_paths: Iterable[str],
    formats: Iterable[str],
    options: Mapping[str, Any] | None,
    headers: Mapping[str, str] | None,
    label: str = "",
) -> CrawlRequest:
    """The result contains the values of `headers`, so only a service may store it."""
    request = convert_fields(
        CrawlRequest,
        urls=_convert_to_tuple("url", url),
        is_batch=not isinstance(url, str),
        page_limit=DEFAULT_PAGE_LIMIT if page_limit is None else page_limit,
        include_paths=_convert_to_tuple("include_paths", include_paths),
        exclude_paths=_convert_to_tuple("exclude_paths", exclude_paths),
        formats=_convert_to_tuple("formats", formats),
        label=label,
        provider_options=dict(check_type("options", options or {}, Mapping)),
    )
    if request.is_batch and page_limit is not None and len(request.urls) > page_limit:
        raise CrawlmonError(f"The list has {len(request.urls):,} URLs, but page_limit is {page_limit}.")
    header_values = {
        name: check_type("Each value of headers", value, str)
        for name, value in check_type("headers", headers or {}, Mapping).items()
    }
    return add_header_values(get_starting_provider(source).crawl_options_type, request, header_values)


def compute_deadline(timeout_seconds: float | None) -> float:
    return math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds


def resolve_site(store: Store, site: str) -> Site:
    return store.sites.get_by_name(check_type("site (a Site.name)", site, str))


def resolve_crawl(store: Store, crawl: str) -> Crawl:
    return store.crawls.resolve_reference(check_type("crawl (a Crawl.id)", crawl, str))


def resolve_scope(store: Store, site: str | None, crawl: str | None) -> Crawl:
    """Return the crawl, or the crawl that holds the site's snapshot."""
    if site is not None and crawl is None:
        return store.crawls.require_by_id(resolve_site(store, site).snapshot_crawl_id)
    if crawl is not None and site is None:
        return resolve_crawl(store, crawl)
    raise CrawlmonError(f"Pass exactly one of site and crawl, not {'neither' if site is None else 'both'}.")


def resolve_path(name: str, path: str | os.PathLike[str]) -> Path:
    if not os.fspath(path):  # Path("") is the working directory.
        raise CrawlmonError(f"{name} must not be empty.")
    return Path(path).expanduser().absolute()


def _convert_to_tuple(name: str, values: str | Iterable[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(check_type(name, values, Iterable))
