"""Filters URLs by a user-supplied path prefix."""

from collections.abc import Callable
from urllib.parse import unquote


def create_prefix_matcher(prefix: str) -> Callable[[str], bool]:
    """Return a case-insensitive predicate for URLs under `prefix`, which may include a scheme and host.

    `prefix` matches complete path segments unless it ends in "*": "/docs*" matches "/docs-old", and
    "/docs" does not. An empty `prefix` matches every URL.
    """
    prefix = prefix.strip()
    if not prefix:
        return lambda url: True
    has_wildcard = prefix.endswith("*")
    normalized_prefix = _normalize_for_matching(prefix).rstrip("*" if has_wildcard else "/")
    prefix_length = len(normalized_prefix)

    def matches_prefix(url: str) -> bool:
        normalized_url = _normalize_for_matching(url)
        path = normalized_url
        if "://" in url and "/" in normalized_url:
            path = normalized_url[normalized_url.find("/") :]
        return any(
            candidate.startswith(normalized_prefix)
            and (has_wildcard or candidate[prefix_length : prefix_length + 1] in "/?#")
            for candidate in (normalized_url, path, path.removeprefix("/"), "/" + path)
        )

    return matches_prefix


def _normalize_for_matching(url: str) -> str:
    return unquote(url).casefold().removeprefix("https://").removeprefix("http://")
