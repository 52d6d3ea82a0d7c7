"""The options of an Apify run. Keys are those of the Actor's input, or of the start request's query."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from crawlmon.model import CrawlRequest, Options
from crawlmon.model.options import add_default_options, declare_option
from crawlmon.providers.url_globs import build_url_globs

COST_CAP_OPTION = "maxTotalChargeUsd"

_QUERY_KEYS = (COST_CAP_OPTION, "timeout")


class ApifyOptions(Options, frozen=True, kw_only=True, rename="camel"):
    reserved_keys: ClassVar[Mapping[str, str]] = {
        "startUrls": "the URL arguments",
        "maxCrawlPages": "--limit",
        "maxResults": "--limit",
        "includeUrlGlobs": "--include",
        "excludeUrlGlobs": "--exclude",
        "saveMarkdown": "--format",
        "saveHtml": "--format",
        "webhooks": "`crawlmon way-in`",
    }

    max_total_charge_usd: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        declare_option("Cost cap (USD)", "The maximum cost of the run, in US dollars.", is_common=True),
    ] = None
    max_crawl_depth: Annotated[
        Annotated[int, Meta(ge=0)],
        declare_option(
            "Link depth",
            "The maximum number of links between the start URL and a page.",
            scope_text="to link depth {}",
            is_common=True,
            is_site_only=True,
        ),
    ] = 20
    use_sitemaps: Annotated[
        bool,
        declare_option(
            "Use sitemaps",
            "Also crawl the URLs of the site's sitemaps.",
            scope_text="including sitemap URLs",
            is_common=True,
            is_site_only=True,
        ),
    ] = False
    crawler_type: Annotated[
        Literal["playwright:firefox", "playwright:adaptive", "playwright:chrome", "cheerio", "jsdom"],
        declare_option(
            "Crawler type",
            "cheerio uses plain HTTP, so it finds no links that scripts add.",
            scope_text="with the {} crawler",
        ),
    ] = "playwright:firefox"
    html_transformer: Annotated[
        Literal["readableTextIfPossible", "readableText", "extractus", "none"],
        declare_option("Main content", "How to extract the main content. none keeps the entire page."),
    ] = "readableTextIfPossible"
    keep_elements_css_selector: Annotated[
        str | None, declare_option("Elements to keep", "A CSS selector. Other content is removed.")
    ] = None
    remove_elements_css_selector: Annotated[
        str | None,
        declare_option("Elements to remove", "A CSS selector. Replaces the default: nav, footer and others."),
    ] = None
    dynamic_content_wait_secs: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        declare_option("Wait for content (s)", "The maximum time to wait for content that renders late."),
    ] = None
    request_timeout_secs: Annotated[
        Annotated[int, Meta(ge=1)] | None, declare_option("Page timeout (s)", "The timeout of one page.")
    ] = None
    max_request_retries: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        declare_option("Retries", "The number of retries of a failed page."),
    ] = None
    max_concurrency: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        declare_option(
            "Concurrency", "The maximum number of concurrent requests. The Actor's default is 200."
        ),
    ] = None
    timeout: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        declare_option("Run timeout (s)", "The run fails after this many seconds."),
    ] = None
    respect_robots_txt_file: Annotated[
        bool,
        declare_option(
            "Obey robots.txt", "Skip the URLs that robots.txt disallows.", scope_text="ignoring robots.txt"
        ),
    ] = True
    ignore_canonical_url: Annotated[
        bool,
        declare_option(
            "Ignore canonical URLs",
            "Store every page, even if several have the same canonical URL.",
            scope_text="ignoring canonical URLs",
            is_site_only=True,
        ),
    ] = False


def build_run_parameters(request: CrawlRequest) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the Actor's input and the query of the start request."""
    actor_input = {"proxyConfiguration": {"useApifyProxy": True}} | add_default_options(
        ApifyOptions, request.provider_options
    )
    query = {key: actor_input.pop(key) for key in _QUERY_KEYS if key in actor_input}
    actor_input |= {
        "startUrls": [{"url": url} for url in request.urls],
        "saveMarkdown": "markdown" in request.formats,
        "saveHtml": "html" in request.formats,
    }
    if request.is_batch:
        # Each requested URL needs its own item, even if it shares a canonical URL with another.
        return actor_input | {"maxCrawlDepth": 0, "ignoreCanonicalUrl": True}, query
    for key, patterns in (
        ("includeUrlGlobs", request.include_paths),
        ("excludeUrlGlobs", request.exclude_paths),
    ):
        actor_input[key] = [{"glob": glob} for glob in build_url_globs(patterns, request.urls[0])]
    return actor_input | {"maxCrawlPages": request.page_limit, "maxResults": request.page_limit}, query
