"""Resolves the links of a page to canonical absolute URLs."""

import re
from functools import lru_cache
from urllib.parse import quote

from msgspec import Struct
from yarl import URL

from crawlmon.utils.url_keys import TRACKING_PARAMETER_PATTERN

MAX_LINKS_PER_PAGE = 50_000
MAX_LINK_TEXT_CHARACTERS = 200
_MAX_FRAGMENT_CHARACTERS = 200

# Common references whose path needs no normalization. Matching them is ten times faster than parsing.
_PLAIN_RELATIVE_REFERENCE = re.compile(
    r"(/|(?:\.\./)*+)([A-Za-z0-9_~-][A-Za-z0-9_.~-]*+(?:/(?![./])[A-Za-z0-9_.~-]*+)*+)"
)
_CANONICAL_URL = re.compile(
    r"https?://[a-z0-9]++(?:[.-][a-z0-9]++)*+(?::(?:[1-9][0-9]{3}|[1-5][0-9]{4}))?"
    r"(?:/(?!\.)[A-Za-z0-9_.~-]*+)++"
)
_IGNORED_PARAMETER = re.compile(rf"(?i)({TRACKING_PARAMETER_PATTERN.pattern}|phpsessid|jsessionid)(=|$)")
_PATH_SESSION_ID = re.compile(r"(?i);jsessionid=[^/]*")
_C0_CONTROLS_AND_SPACE = "".join(map(chr, range(0x21)))


class Link(Struct, frozen=True, gc=False, array_like=True):
    """Encoded as an array, so that the store deduplicates the links of a page as one JSON value."""

    url: str  # Canonical, so that it equals the URL of the page that it refers to.
    text: str = ""
    fragment: str = ""  # As written in the link, without "#".


def resolve_url(reference: str, base_url: str = "") -> str | None:
    """Return the canonical form of `reference`, or None if it is not a valid HTTP or HTTPS URL.

    The canonical form has no fragment, credentials, default port, session id or tracking parameters.
    """
    reference = reference.strip(_C0_CONTROLS_AND_SPACE).partition("#")[0]
    if _CANONICAL_URL.fullmatch(reference):
        return reference
    if reference.startswith(("http://", "https://")):
        base_url = ""
    elif reference and not reference.startswith("?"):
        # The pages of one directory share cache entries.
        directory = base_url.partition("?")[0].rpartition("/")[0]
        base_url = base_url if directory.endswith(":/") else f"{directory}/"
        if match := _PLAIN_RELATIVE_REFERENCE.fullmatch(reference):
            directory_url = _join_urls(base_url, match[1] or "./")
            return directory_url and directory_url + match[2]
    return _join_urls(base_url, reference)


def get_encoded_fragment(reference: str) -> str:
    """Return the fragment of `reference`, percent-encoded and truncated, or "" if it has none."""
    return quote(reference.partition("#")[2].strip()[:_MAX_FRAGMENT_CHARACTERS], safe="%/", errors="replace")


@lru_cache(maxsize=20_000)
def _join_urls(base_url: str, reference: str) -> str | None:
    path, separator, query = reference.partition("?")
    try:
        # Browsers treat a backslash before the query as a slash.
        url = URL(base_url).join(URL(path.replace("\\", "/") + separator + query))
        if url.scheme not in ("http", "https") or not url.host or url.port == 0:
            return None
        origin = str(url.origin())
    except ValueError, IndexError:
        return None
    query = "&".join(pair for pair in url.raw_query_string.split("&") if not _IGNORED_PARAMETER.match(pair))
    return origin + _PATH_SESSION_ID.sub("", url.raw_path) + (f"?{query}" if query else "")
