"""The options of a Cloudflare source, and of a crawl. Crawl keys are those of the request body."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from crawlmon.model import CrawlmonError, CrawlRequest, Options, parse_options
from crawlmon.model.options import OptionRole, add_default_options, declare_option, nest_options
from crawlmon.providers.url_globs import build_url_globs

MAX_PAGE_LIMIT = 100_000

_CRAWL_PURPOSES = ("search", "ai-input", "ai-train")
_BROWSER_KEYS = ("waitForTimeout", "waitForSelector", "gotoOptions", "setExtraHTTPHeaders")


class CloudflareSourceOptions(Options, frozen=True, kw_only=True):
    account_id: Annotated[
        str, declare_option("Account ID", "The hexadecimal ID that follows dash.cloudflare.com/ in a URL.")
    ] = ""

    def __post_init__(self) -> None:
        if not self.account_id:
            raise CrawlmonError("A Cloudflare source requires the account ID (--account-id).")
        if not re.fullmatch(r"[0-9a-fA-F]{32}", self.account_id):
            raise CrawlmonError("The account ID must be 32 hexadecimal digits, not a URL, a name or a token.")


class _LinkOptions(Options, frozen=True, kw_only=True, rename="camel"):
    include_subdomains: Annotated[
        bool,
        declare_option(
            "Include subdomains",
            "Follow links to subdomains of the start URL.",
            scope_text="including subdomains",
            is_common=True,
            role=OptionRole.SUBDOMAINS,
        ),
    ] = False
    include_external_links: Annotated[
        bool,
        declare_option(
            "Include other sites", "Follow links to any domain.", scope_text="including other sites"
        ),
    ] = False


class _GotoOptions(Options, frozen=True, kw_only=True, rename="camel"):
    wait_until: Annotated[
        Literal["load", "domcontentloaded", "networkidle0", "networkidle2"] | None,
        declare_option("Wait until", "The browser event at which a page counts as loaded."),
    ] = None


class _SelectorWait(Options, frozen=True, kw_only=True):
    selector: Annotated[
        str | None, declare_option("Wait for element", "A CSS selector to wait for on each page.")
    ] = None


class _JsonOptions(Options, frozen=True, kw_only=True):
    prompt: Annotated[
        str | None,
        declare_option("Extraction prompt", "What to extract from each page. Adds the json format."),
    ] = None
    response_format: Annotated[
        dict[str, Any] | None,
        declare_option("Extraction schema", "An object with type and json_schema. Adds the json format."),
    ] = None


class CloudflareOptions(Options, frozen=True, kw_only=True, rename="camel"):
    reserved_keys: ClassVar[Mapping[str, str]] = {
        "url": "the URL argument",
        "limit": "--limit",
        "formats": "--format",
        "options.includePatterns": "--include",
        "options.excludePatterns": "--exclude",
    }

    depth: Annotated[
        Annotated[int, Meta(ge=1, le=100_000)] | None,
        declare_option(
            "Link depth",
            "The maximum number of links between the start URL and a page.",
            scope_text="to link depth {}",
            is_common=True,
        ),
    ] = None
    source: Annotated[
        Literal["all", "sitemaps", "links"],
        declare_option(
            "URL source", "Where to find URLs.", scope_text="finding URLs only in {}", is_common=True
        ),
    ] = "all"
    render: Annotated[
        bool,
        declare_option(
            "Render in a browser",
            "Without a browser, a crawl uses no browser time, and finds no links that scripts add.",
            scope_text="without a browser",
            is_common=True,
        ),
    ] = True
    options: _LinkOptions = _LinkOptions()
    max_age: Annotated[
        Annotated[int, Meta(ge=0, le=604_800)],
        declare_option(
            "Maximum cache age (s)", "The age up to which a cached page is used. 0 disables that."
        ),
    ] = 0
    modified_since: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        declare_option(
            "Modified since",
            "A Unix timestamp. Pages that have not changed since then are skipped.",
            scope_text="only pages modified since {}",
        ),
    ] = None
    wait_for_timeout: Annotated[
        Annotated[int, Meta(ge=0, le=60_000)] | None,
        declare_option("Wait after load (ms)", "Milliseconds to wait for content that renders late."),
    ] = None
    wait_for_selector: _SelectorWait = _SelectorWait()
    goto_options: _GotoOptions = _GotoOptions()
    content_use: Annotated[
        Literal["full", "reference"] | None,
        declare_option(
            "Content use",
            "Your use of the content. URLs that permit less are skipped. The default is full.",
            scope_text="for {} use",
        ),
    ] = None
    crawl_purposes: Annotated[
        list[str] | None,
        declare_option(
            "Crawl purposes",
            "Any of search, ai-input and ai-train; by default all. A site's Content-Signal can reject them.",
            scope_text="for the purposes {}",
        ),
    ] = None
    json_options: _JsonOptions = _JsonOptions()
    headers: Annotated[
        dict[str, str] | None,
        declare_option("Headers", "Request headers for the site. Prefer --header.", role=OptionRole.HEADERS),
    ] = field(default=None, name="setExtraHTTPHeaders")


def validate_request(request: CrawlRequest) -> None:
    options = parse_options(CloudflareOptions, request.provider_options, ignore_unknown_keys=True)
    has_headers = bool(request.header_names or options.headers)
    if not options.render:
        if has_headers:
            raise CrawlmonError("Cloudflare sends request headers only with render=true.")
        if key := next((key for key in _BROWSER_KEYS if key in request.provider_options), None):
            raise CrawlmonError(f"The option {key} requires render=true.")
    if has_headers and options.options.include_external_links:
        raise CrawlmonError(
            "With options.includeExternalLinks, other sites would receive the request headers."
        )
    if "json" in request.formats and "jsonOptions" not in request.provider_options:
        raise CrawlmonError("The json format requires jsonOptions.prompt or jsonOptions.response_format.")
    for purpose in options.crawl_purposes or ():
        if purpose not in _CRAWL_PURPOSES:
            raise CrawlmonError(
                f"The option crawlPurposes accepts {', '.join(_CRAWL_PURPOSES)}, not {purpose[:80]!r}."
            )


def build_crawl_body(request: CrawlRequest) -> dict[str, Any]:
    start_url = request.urls[0]
    link_options = parse_options(
        CloudflareOptions, request.provider_options, ignore_unknown_keys=True
    ).options
    host_glob = "*.{host}" if link_options.include_subdomains else ""
    if link_options.include_external_links:
        host_glob = "*"
    implied_formats = ["json"] if "jsonOptions" in request.provider_options else []
    values = {
        "url": start_url,
        "limit": request.page_limit,
        "formats": list(dict.fromkeys([*request.formats, *implied_formats])),
        "options.includePatterns": build_url_globs(request.include_paths, start_url, host_glob) or None,
        "options.excludePatterns": build_url_globs(request.exclude_paths, start_url, host_glob) or None,
    }
    return nest_options(values, add_default_options(CloudflareOptions, request.provider_options))
