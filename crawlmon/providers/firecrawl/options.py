"""Firecrawl's crawl and scrape options. Keys and limits are those of its v2 API, except where noted."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from crawlmon.model import CrawlmonError, CrawlRequest, Options, parse_options
from crawlmon.model.options import OptionRole, declare_option
from crawlmon.utils.url_paths import compile_path_pattern

_JsonObject = dict[str, Any]
_JSON_FORMATS = ("json", "deterministicJson")
_EXTRA_CREDITS_BY_FORMAT = {
    "json": 4,
    "deterministicJson": 2,
    "question": 4,
    "highlights": 4,
    "audio": 4,
    "video": 4,
}


class _JsonFormat(Options, frozen=True, kw_only=True):
    schema: Annotated[
        _JsonObject | None,
        declare_option("Extraction schema", "A JSON Schema of the data to extract. Adds the json format."),
    ] = None
    prompt: Annotated[
        Annotated[str, Meta(max_length=10_000)] | None,
        declare_option("Extraction prompt", "What to extract from each page. Adds the json format."),
    ] = None


class _ScreenshotFormat(Options, frozen=True, kw_only=True, rename="camel"):
    full_page: Annotated[
        bool, declare_option("Full-page screenshot", "Capture the entire page. Adds the screenshot format.")
    ] = False
    quality: Annotated[
        Annotated[int, Meta(ge=1, le=100)] | None,
        declare_option("Screenshot quality", "The image quality. Adds the screenshot format."),
    ] = None


class _Location(Options, frozen=True, kw_only=True):
    country: Annotated[
        Annotated[str, Meta(pattern="^[A-Za-z]{2}$")] | None,
        declare_option("Country", "The ISO 3166-1 code of the country to fetch from, such as DE."),
    ] = None
    languages: Annotated[
        list[str] | None, declare_option("Languages", "Preferred locales, such as de-DE.")
    ] = None


class _ScrapeOptions(Options, frozen=True, kw_only=True, rename="camel"):
    wait_for: Annotated[
        Annotated[int, Meta(ge=0, le=60_000)],
        declare_option(
            "Wait after load (ms)", "Milliseconds to wait for content that renders late.", is_common=True
        ),
    ] = 0
    only_main_content: Annotated[
        bool, declare_option("Main content only", "Omit navigation, headers and footers.", is_common=True)
    ] = True
    max_age: Annotated[
        Annotated[int, Meta(ge=0)],
        declare_option(
            "Maximum cache age (ms)", "Accept a cached page of up to this age. 0 fetches it fresh."
        ),
    ] = 0
    min_age: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        declare_option("Minimum cache age (ms)", "Read only cached pages of at least this age."),
    ] = None
    timeout: Annotated[
        Annotated[int, Meta(ge=1000, le=300_000)] | None,
        declare_option("Page timeout (ms)", "The time limit for one page. At least twice waitFor."),
    ] = None
    include_tags: Annotated[
        list[str] | None, declare_option("Include elements", "CSS selectors of the elements to keep.")
    ] = None
    exclude_tags: Annotated[
        list[str] | None, declare_option("Exclude elements", "CSS selectors of the elements to omit.")
    ] = None
    headers: Annotated[
        dict[str, str] | None,
        declare_option("Headers", "Request headers for the site. Prefer --header.", role=OptionRole.HEADERS),
    ] = None
    only_clean_content: Annotated[
        bool, declare_option("Clean content with a model", "Remove more boilerplate with a model (beta).")
    ] = False
    store_in_cache: Annotated[
        bool, declare_option("Store in Firecrawl's cache", "Let Firecrawl cache the pages.")
    ] = True
    lockdown: Annotated[
        bool, declare_option("Cache only", "Never contact the site. 4 more credits per page.")
    ] = False
    mobile: Annotated[bool, declare_option("Emulate a mobile device", "Fetch each page as a phone.")] = False
    block_ads: Annotated[bool, declare_option("Block ads", "Block ads and cookie pop-ups.")] = True
    remove_base64_images: Annotated[
        bool, declare_option("Remove embedded images", "Omit Base64 images from the Markdown.")
    ] = True
    fast_mode: Annotated[bool, declare_option("Fast mode", "Prefer speed to rendering accuracy.")] = False
    skip_tls_verification: Annotated[
        bool | None,
        declare_option("Skip TLS verification", "Accept invalid certificates. The default varies by server."),
    ] = None
    proxy: Annotated[
        Literal["auto", "basic", "stealth", "enhanced"], declare_option("Proxy", "The type of proxy to use.")
    ] = "auto"
    location: _Location = _Location()
    formats: Annotated[
        list[str | _JsonObject] | None,
        declare_option("Additional formats", 'Format names or objects, such as [{"type": "question", ...}].'),
    ] = None
    parsers: Annotated[
        list[str | _JsonObject] | None,
        declare_option("File parsers", 'By default ["pdf"], at 1 credit per PDF page. [] parses no PDF.'),
    ] = None
    actions: Annotated[
        Annotated[list[_JsonObject], Meta(max_length=50)] | None,
        declare_option(
            "Browser actions", "Steps to run on each page. Stored as plain text: use no password."
        ),
    ] = None
    profile: Annotated[
        _JsonObject | None,
        declare_option(
            "Browser profile", 'A persistent profile: {"name": ...}.', scope_text="with a browser profile"
        ),
    ] = None
    redact_pii: Annotated[
        bool | _JsonObject | None,
        declare_option("Redact personal data", "true, or an object of settings. 4 more credits per page."),
    ] = field(default=None, name="redactPII")
    threat_protection: Annotated[
        _JsonObject | None, declare_option("Threat protection", "Enterprise plans only.")
    ] = None
    audit_metadata: Annotated[
        _JsonObject | None, declare_option("Audit metadata", "Enterprise plans only.")
    ] = None

    def __post_init__(self) -> None:
        if self.timeout and 2 * self.wait_for > self.timeout:
            raise CrawlmonError(
                f"scrapeOptions.waitFor ({self.wait_for}) must be at most half of "
                f"scrapeOptions.timeout ({self.timeout})."
            )


def _declare_scope_option(title: str, description: str, scope_text: str, **attributes: Any) -> Meta:
    return declare_option(title, description, scope_text=scope_text, is_site_only=True, **attributes)


class FirecrawlOptions(Options, frozen=True, kw_only=True, rename="camel"):
    reserved_keys: ClassVar[Mapping[str, str]] = {
        "url": "the URL argument",
        "urls": "--urls",
        "limit": "--limit",
        "includePaths": "--include",
        "excludePaths": "--exclude",
        "webhook": "`crawlmon way-in`",
        "appendToId": "`crawlmon retry`",
    }

    max_discovery_depth: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        _declare_scope_option(
            "Maximum depth",
            "Links to follow in a row. The start page and sitemap pages have depth 0.",
            "to link depth {}",
            is_common=True,
        ),
    ] = None
    crawl_entire_domain: Annotated[
        bool,
        _declare_scope_option(
            "Entire site",
            "Also crawl paths outside the start URL's path.",
            "on the entire site",
            is_common=True,
            role=OptionRole.ENTIRE_SITE,
        ),
    ] = False
    allow_subdomains: Annotated[
        bool,
        _declare_scope_option(
            "Subdomains",
            "Also crawl subdomains.",
            "including subdomains",
            is_common=True,
            role=OptionRole.SUBDOMAINS,
        ),
    ] = False
    # `json` and `screenshot` are not keys of the API. They become entries of `scrapeOptions.formats`.
    json: _JsonFormat = _JsonFormat()
    screenshot: _ScreenshotFormat = _ScreenshotFormat()
    sitemap: Annotated[
        Literal["include", "skip", "only"],
        _declare_scope_option(
            "Sitemap", "Use the sitemap and links, only links, or only the sitemap.", "sitemap: {}"
        ),
    ] = "include"
    allow_external_links: Annotated[
        bool,
        _declare_scope_option(
            "External links", "Also fetch linked pages on other sites.", "including external links"
        ),
    ] = False
    ignore_query_parameters: Annotated[
        bool,
        _declare_scope_option("Ignore query strings", "Fetch each path only once.", "ignoring query strings"),
    ] = False
    deduplicate_similar_urls: Annotated[
        bool,
        _declare_scope_option(
            "Merge similar URLs",
            "Ignore www., the scheme, a trailing slash and index.html.",
            "keeping similar URLs",
        ),
    ] = field(default=True, name="deduplicateSimilarURLs")
    regex_on_full_url: Annotated[
        bool,
        _declare_scope_option(
            "Match patterns on the full URL", "Test patterns on the URL, not the path.", "matching full URLs"
        ),
    ] = field(default=False, name="regexOnFullURL")
    ignore_robots_txt: Annotated[
        bool, _declare_scope_option("Ignore robots.txt", "Enterprise plans only.", "ignoring robots.txt")
    ] = False
    robots_user_agent: Annotated[
        str | None,
        _declare_scope_option(
            "robots.txt user agent", "Enterprise plans only.", "with the robots.txt rules for {}"
        ),
    ] = None
    prompt: Annotated[
        Annotated[str, Meta(max_length=10_000)] | None,
        _declare_scope_option(
            "Crawl prompt", "A model derives crawl options from it.", "as the prompt directs"
        ),
    ] = None
    delay: Annotated[
        Annotated[float, Meta(gt=0, le=60)] | None,
        declare_option("Delay (s)", "Seconds between pages. Limits concurrency to 1.", is_site_only=True),
    ] = None
    max_concurrency: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        declare_option("Maximum concurrency", "Pages to fetch at once, up to the team's limit."),
    ] = None
    zero_data_retention: Annotated[
        bool, declare_option("Zero data retention", "Must be enabled for the team. 1 more credit per page.")
    ] = False
    scrape_options: _ScrapeOptions = _ScrapeOptions()


def build_scrape_options(request: CrawlRequest) -> dict[str, Any]:
    options = request.provider_options.get("scrapeOptions", {})
    # Without `maxAge`, the cloud service returns cached pages that are up to two days old.
    # `lockdown` and `minAge` read only the cache, so `maxAge: 0` would make every page fail.
    defaults = {} if options.get("lockdown") or "minAge" in options else {"maxAge": 0}
    formats = [
        {"type": name, **settings} if settings else name for name, settings in _merge_formats(request).items()
    ]
    return {**defaults, **options, "formats": formats}


def build_job_options(request: CrawlRequest) -> dict[str, Any]:
    """Return the options that belong at the top level of the request body."""
    scrape_keys = ("scrapeOptions", "json", "screenshot")
    return {key: value for key, value in request.provider_options.items() if key not in scrape_keys}


def validate_formats(request: CrawlRequest) -> None:
    formats = _merge_formats(request)
    for name in _JSON_FORMATS:
        if name in formats and not formats[name].keys() & {"schema", "prompt"}:
            raise CrawlmonError(
                f"The {name} format requires an extraction schema or prompt: "
                "set the option json.schema or json.prompt."
            )
    if all(name in formats for name in _JSON_FORMATS):
        raise CrawlmonError("The formats json and deterministicJson cannot be combined.")
    if "changeTracking" in formats and "markdown" not in formats:
        raise CrawlmonError("The changeTracking format requires the markdown format.")


def estimate_page_credits(request: CrawlRequest) -> int:
    options = parse_options(FirecrawlOptions, request.provider_options, ignore_unknown_keys=True)
    credit_count = 1 + sum(_EXTRA_CREDITS_BY_FORMAT.get(name, 0) for name in _merge_formats(request))
    if options.scrape_options.lockdown:
        credit_count += 4
    if options.scrape_options.redact_pii not in (None, False):
        credit_count += 4
    if options.zero_data_retention:
        credit_count += 1
    return credit_count


def validate_path_pattern(pattern: str) -> None:
    """Firecrawl validates `pattern` as JavaScript, and silently drops it if Rust's `regex` rejects it."""
    syntax = re.sub(r"\\[^1-9k]|\[(?:\\.|[^]\\])*\]", "x", pattern)  # Without escapes and character classes.
    if re.search(r"\(\?<?[=!]|\\[1-9k]", syntax):
        raise CrawlmonError(
            f"Firecrawl ignores the path pattern '{pattern[:200]}', because it has a look-around or a "
            "backreference. Use an exclude pattern instead of a negative look-around."
        )
    if re.search(r"\(\?(P|[a-zA-Z]+\)|[#>(])|[*+?]\+", syntax):
        raise CrawlmonError(
            f"The path pattern '{pattern[:200]}' is not valid in JavaScript, as Firecrawl requires."
        )
    # Python spells named groups differently, and has no Unicode property classes.
    python_pattern = re.sub(r"\\[pP]\{\w+\}", r"\\w", re.sub(r"(?<!\\)\(\?<", "(?P<", pattern))
    compile_path_pattern(python_pattern, displayed_pattern=pattern)


def _merge_formats(request: CrawlRequest) -> dict[str, dict[str, Any]]:
    """Return the settings of each requested format, by format name."""
    options = request.provider_options
    formats: dict[str, dict[str, Any]] = {name: {} for name in request.formats}
    for entry in options.get("scrapeOptions", {}).get("formats", ()):
        settings = dict(entry) if isinstance(entry, dict) else {"type": entry}
        if not isinstance(name := settings.pop("type", None), str):
            raise CrawlmonError('Each object in scrapeOptions.formats requires a "type", such as "json".')
        formats[name] = settings
    for name in ("json", "screenshot"):
        if name in options:
            formats[name] = formats.get(name, {}) | options[name]
    return formats
