"""The crawler's options and the specification of one job."""

from typing import Annotated

from msgspec import Meta, Struct

from crawlmon.model import CrawlRequest, Options
from crawlmon.model.options import OptionRole, declare_option

DEFAULT_REQUESTS_PER_SECOND = 5.0


class CrawlerOptions(Options, frozen=True, kw_only=True):
    max_depth: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        declare_option(
            "Maximum depth",
            "Maximum number of links between the start URL and a page. Unlimited by default.",
            scope_text="to link depth {}",
            is_common=True,
            is_site_only=True,
        ),
    ] = None
    requests_per_second: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        declare_option(
            "Requests per second",
            "Maximum request rate per host. 5 by default, and unlimited on loopback.",
            is_common=True,
        ),
    ] = None
    entire_site: Annotated[
        bool,
        declare_option(
            "Entire site",
            "Also crawl paths outside the start URL's path.",
            scope_text="on the entire site",
            is_common=True,
            is_site_only=True,
            role=OptionRole.ENTIRE_SITE,
        ),
    ] = False
    subdomains: Annotated[
        bool,
        declare_option(
            "Subdomains",
            "Also crawl subdomains of the start URL's host.",
            scope_text="including subdomains",
            is_common=True,
            is_site_only=True,
            role=OptionRole.SUBDOMAINS,
        ),
    ] = False
    render: Annotated[
        bool,
        declare_option(
            "Run JavaScript",
            "Run each page's JavaScript in Chromium. Requires the `render` extra.",
            scope_text="including links that scripts add",
            is_common=True,
        ),
    ] = False
    wait_seconds: Annotated[
        float,
        Meta(ge=0, le=60),
        declare_option("Wait after load (s)", "Additional time to wait after a rendered page has loaded."),
    ] = 0.0
    sitemap: Annotated[
        bool,
        declare_option(
            "Use sitemaps",
            "Also crawl the URLs in the site's sitemaps.",
            scope_text="ignoring sitemaps",
            is_site_only=True,
        ),
    ] = True
    only_main_content: Annotated[
        bool,
        declare_option(
            "Main content only", "Omit navigation, headers and footers that the page marks as such."
        ),
    ] = True
    timeout_seconds: Annotated[
        float,
        Meta(gt=0, le=600),
        declare_option("Response timeout (s)", "Time limit for one response, including its body."),
    ] = 30.0
    max_page_megabytes: Annotated[
        float,
        Meta(gt=0, le=200),
        declare_option(
            "Maximum page size (MB)", "Skip a response that is larger than this when decompressed."
        ),
    ] = 20.0
    max_url_variants: Annotated[
        int,
        Meta(ge=1),
        declare_option(
            "Maximum URL variants",
            "Maximum number of linked URLs that differ only in their query or a date.",
            scope_text="at most {} variants of a URL",
            is_site_only=True,
        ),
    ] = 200
    conditional_requests: Annotated[
        bool,
        declare_option("Reuse unchanged pages", "Reuse a page of the previous crawl if it has not changed."),
    ] = True
    allow_private_addresses: Annotated[
        bool,
        declare_option(
            "Allow private addresses",
            "Allow the given URLs' hosts to resolve to private addresses, as on a VPN.",
        ),
    ] = False
    headers: Annotated[
        dict[str, str] | None,
        declare_option(
            "Headers", "Request headers for the start URL's origin. Prefer --header.", role=OptionRole.HEADERS
        ),
    ] = None


class JobSpec(Struct, frozen=True):
    """The input of a job. It is written to disk, so it contains no header values."""

    request: CrawlRequest
    options: CrawlerOptions
