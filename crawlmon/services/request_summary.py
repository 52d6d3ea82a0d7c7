"""The scope and the cost of a validated crawl request."""

import asyncio
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from crawlmon.model import CrawlmonError, CrawlRequest, Options, Source
from crawlmon.model.options import OptionRole, find_option, flatten_options, get_option_specs
from crawlmon.providers.base import hash_scope
from crawlmon.providers.capabilities import ChargesCredits
from crawlmon.services.context import AppContext
from crawlmon.services.crawl_requests import get_starting_provider
from crawlmon.services.sources import open_client, read_secrets
from crawlmon.utils.formatting import pluralize
from crawlmon.utils.url_paths import get_path_prefix

_BALANCE_TIMEOUT_SECONDS = 5.0
_MAX_LISTED_PATTERNS = 3
_MAX_VALUE_CHARACTERS = 60


def hash_request_scope(options_type: type[Options], request: CrawlRequest) -> str:
    """Hash the settings that select pages. The hash is stored, so it must not change for old requests."""
    settings: list[object] = [
        request.is_batch,
        sorted(request.urls),
        sorted(request.include_paths),
        sorted(request.exclude_paths),
    ]
    if scope_options := _select_scope_options(options_type, request):
        settings.append(scope_options)
    if request.header_names and not request.is_batch:  # A signed-in crawl finds other pages.
        settings.append(sorted(name.lower() for name in request.header_names))
    return hash_scope(*settings)


def describe_scope(source: Source, request: CrawlRequest) -> str:
    """Return a phrase such as "up to 100 pages under example.com/docs/, including subdomains"."""
    page_count_text = pluralize(request.max_page_count, "page")
    if request.is_batch:
        return f"{page_count_text}, without following links"
    options_type = get_starting_provider(source).crawl_options_type
    specs = get_option_specs(options_type)
    scope_options = _select_scope_options(options_type, request)
    url = urlsplit(request.urls[0])
    path_prefix = get_path_prefix(url.path)
    if (entire_site_spec := find_option(options_type, OptionRole.ENTIRE_SITE)) is None:
        location = f"starting at {url.netloc}{url.path}"
    elif scope_options.pop(entire_site_spec.key, False) or path_prefix == "/":
        location = f"anywhere on {url.netloc}"
    else:
        location = f"under {url.netloc}{path_prefix}"
    clauses = [f"up to {page_count_text} {location}"]
    if request.include_paths:
        clauses.append(f"only paths that match {_format_patterns(request.include_paths)}")
    if request.exclude_paths:
        clauses.append(f"except paths that match {_format_patterns(request.exclude_paths)}")
    clauses += [
        spec.scope_text.format(str(scope_options[key])[:_MAX_VALUE_CHARACTERS])
        for key, spec in specs.items()
        if key in scope_options
    ]
    return ", ".join(clauses)


def estimate_credits(source: Source, request: CrawlRequest) -> int | None:
    """Return the cost of `request` if it reaches its page limit, or None if no price is known."""
    provider = get_starting_provider(source)
    if not isinstance(provider, ChargesCredits):
        return None
    return request.max_page_count * provider.estimate_page_credits(request)


async def fetch_credit_balance(context: AppContext, source: Source) -> int | None:
    """Return the remaining credits of `source`, or None if the lookup fails or times out."""
    provider = get_starting_provider(source)
    if isinstance(provider, ChargesCredits):
        with suppress(CrawlmonError, TimeoutError):
            secrets = await read_secrets(context.secret_store, source)
            async with asyncio.timeout(_BALANCE_TIMEOUT_SECONDS), open_client(source, secrets) as client:
                return await provider.fetch_credit_balance(client)
    return None


def describe_cost(estimated_credits: int, balance: int | None) -> str:
    text = f"Estimated cost: {pluralize(estimated_credits, 'credit')} if every page is fetched."
    if balance is None:
        return f"{text} The balance is unknown."
    return f"{text} Balance: {balance:,}{', which is not enough' if balance < estimated_credits else ''}."


def _select_scope_options(options_type: type[Options], request: CrawlRequest) -> dict[str, Any]:
    """Return the non-default options that change which pages are found. An unknown option might."""
    specs = get_option_specs(options_type)
    return {
        key: value
        for key, value in flatten_options(options_type, request.provider_options).items()
        if key not in specs or (specs[key].scope_text and value != specs[key].default)
    }


def _format_patterns(patterns: tuple[str, ...]) -> str:
    if len(patterns) > _MAX_LISTED_PATTERNS:
        return f"one of {len(patterns):,} patterns"
    return " or ".join(pattern[:_MAX_VALUE_CHARACTERS] for pattern in patterns)
