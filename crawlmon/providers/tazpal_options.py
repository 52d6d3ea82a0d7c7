"""Tazpal's crawl options and path patterns. Keys and limits are those of its server's source code."""

import re
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from crawlmon.model import CrawlmonError, Options
from crawlmon.model.options import declare_option
from crawlmon.utils.url_paths import compile_path_pattern

DEFAULT_DEPTH = 10  # Tazpal's maximum. Its own default is 3, regardless of the page limit.
PATH_PATTERN_HELP = "Globs such as /docs/*. A pattern with any of ()[]{}\\+^$| is a regular expression."

_REGEX_MARKER_PATTERN = re.compile(r"[][(){}\\+^$|]")


class _FetchOptions(Options, frozen=True, kw_only=True):
    delay_ms: Annotated[
        int,
        Meta(ge=0, le=60_000),
        declare_option("Delay (ms)", "Milliseconds between requests.", is_common=True),
    ] = 1000
    timeout_per_page: Annotated[
        int, Meta(ge=1000, le=120_000), declare_option("Page timeout (ms)", "The time limit for one page.")
    ] = 30_000
    parallel: Annotated[int, Meta(ge=1, le=50), declare_option("Concurrency", "Pages to fetch at once.")] = 5
    respect_robots_txt: Annotated[
        bool,
        declare_option(
            "Respect robots.txt",
            "Skip the pages that robots.txt disallows.",
            scope_text="ignoring robots.txt",
        ),
    ] = True
    follow_external: Annotated[
        bool,
        declare_option(
            "External links",
            "Follow links to other sites.",
            scope_text="including external links",
            is_site_only=True,
        ),
    ] = False


class TazpalOptions(Options, frozen=True, kw_only=True):
    reserved_keys: ClassVar[Mapping[str, str]] = {
        "start_url": "the URL argument",
        "urls": "--urls",
        "max_pages": "--limit",
        "options.include_patterns": "--include",
        "options.exclude_patterns": "--exclude",
        "callback_url": "`crawlmon way-in`",
        "webhook_secret": "the source's signing secret",
    }

    depth: Annotated[
        int,
        Meta(ge=0, le=10),
        declare_option(
            "Maximum depth",
            "Maximum number of links between the start URL and a page.",
            scope_text="to link depth {}",
            is_common=True,
            is_site_only=True,
        ),
    ] = DEFAULT_DEPTH
    mode: Annotated[
        Literal["link", "sitemap", "pattern"],
        declare_option(
            "Discovery mode",
            "Follow links, read the sitemap, or use url_pattern.",
            scope_text="in {} mode",
            is_site_only=True,
        ),
    ] = "link"
    url_pattern: Annotated[
        str | None,
        declare_option(
            "URL pattern",
            "The URLs to crawl in pattern mode.",
            scope_text="URLs that match {}",
            is_site_only=True,
        ),
    ] = None
    options: _FetchOptions = _FetchOptions()

    def __post_init__(self) -> None:
        if (self.mode == "pattern") != bool(self.url_pattern):
            raise CrawlmonError("The options mode=pattern and url_pattern require each other.")


def validate_path_pattern(pattern: str) -> None:
    if _REGEX_MARKER_PATTERN.search(pattern):
        compile_path_pattern(pattern)


def convert_pattern_to_regex(pattern: str) -> str:
    if _REGEX_MARKER_PATTERN.search(pattern):
        return pattern
    return re.escape(convert_path_pattern(pattern)).replace(r"\*", ".*")


def convert_path_pattern(pattern: str) -> str:
    """Convert `.*` to `*` if Tazpal would interpret `pattern` as a glob, in which `.` is a literal."""
    return pattern if _REGEX_MARKER_PATTERN.search(pattern) else pattern.replace(".*", "*")
