"""Include and exclude patterns for providers that match globs against entire URLs."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from crawlmon.model import CrawlmonError

GLOB_HELP = "Globs that match the entire path, such as /docs/**. * stops at a slash, and ** does not."
GLOB_EXAMPLES = ("/docs/**", "/blog/**")

_REGEX_SYNTAX_PATTERN = re.compile(r"[\\^$|()]|/\.[*+]")


def validate_glob(pattern: str) -> None:
    if _REGEX_SYNTAX_PATTERN.search(pattern) or not pattern.startswith(("/", "**/", "http://", "https://")):
        raise CrawlmonError(
            f"The path pattern '{pattern[:200]}' must be a glob that starts with /, **/ or a URL scheme, "
            "such as /docs/** or **/*.pdf. Regular expressions are not supported."
        )


def convert_glob_to_regex(pattern: str) -> str:
    """Translate `*` and `**`. Every other character is a literal."""
    regex = re.escape(pattern).replace(r"\*\*/", "(?:.*/)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*")
    return f"^{regex}$"


def build_url_globs(patterns: Iterable[str], start_url: str, extra_host_glob: str = "") -> list[str]:
    """Prefix each path in `patterns` with each origin that a crawl of `start_url` can reach.

    A site often redirects to https, and to or from `www.`. `extra_host_glob` matches any further hosts, and
    `{host}` in it stands for the host of `start_url`.
    """
    url = urlsplit(start_url)
    host = url.netloc.rpartition("@")[2].removeprefix("www.")
    origins = [
        f"{scheme}://{host_glob}"
        for scheme in dict.fromkeys((url.scheme, "https"))
        for host_glob in (host, f"www.{host}", extra_host_glob.format(host=host))
        if host_glob
    ]
    globs = []
    for pattern in patterns:
        if pattern.startswith("http"):
            globs.append(pattern)
        else:
            globs += [f"{origin}/{pattern.removeprefix('/')}" for origin in origins]
    return globs
