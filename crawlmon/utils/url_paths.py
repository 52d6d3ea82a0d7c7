"""Path prefixes and path patterns, which define the scope of a site crawl."""

import re

from crawlmon.model import CrawlmonError

_FILE_NAME_PATTERN = re.compile(r"\.[a-zA-Z][a-zA-Z0-9]{1,4}$")


def get_path_prefix(path: str) -> str:
    """Return the directory that a crawl starting at `path` stays in, with a trailing slash."""
    directory = path.rpartition("/")[0] if _FILE_NAME_PATTERN.search(path) else path.rstrip("/")
    return f"{directory}/"


def compile_path_pattern(pattern: str, *, displayed_pattern: str = "") -> re.Pattern[str]:
    """Compile `pattern`, or raise a CrawlmonError that quotes `displayed_pattern` (default: `pattern`)."""
    try:
        return re.compile(pattern)
    except (re.PatternError, OverflowError, RecursionError) as error:
        pattern = (displayed_pattern or pattern)[:200]
        message = f"The path pattern '{pattern}' is not a regular expression: {error}."
        if pattern.startswith("*") or "**" in pattern:
            equivalent = ".*".join(map(re.escape, re.split(r"\*+", pattern)))
            message += f" Globs are not supported; use '{equivalent}$'."
        raise CrawlmonError(message) from None
