"""Decides from a URL alone whether it belongs to the crawl."""

import re
from urllib.parse import unquote, urlsplit

from crawlmon.crawler.options import JobSpec
from crawlmon.crawler.outcomes import SkipCode, UrlError
from crawlmon.utils.url_paths import compile_path_pattern, get_path_prefix
from crawlmon.utils.urls import get_origin, get_site_key

_MAX_URL_CHARACTERS = 2000
_MAX_SEGMENT_REPETITIONS = 3
# Not .js or .json: pages are often named after such files, as in /tags/node.js.
_BINARY_EXTENSION = re.compile(
    r"(?i)\.(7z|apk|avi|avif|bmp|bz2|deb|dmg|docx?|eot|epub|exe|flac|gif|gz|ico|iso|jar|jpe?g|m4a|mkv|mov|mp[34]"
    r"|msi|ogg|otf|png|pptx?|rar|rpm|svg|tar|tgz|tiff?|ttf|wasm|wav|web[mp]|whl|woff2?|xlsx?|xz|zip|zst)$"
)
_TRAILING_DATE = re.compile(r"\b[0-9]{4}([/-](0?[1-9]|1[0-2])([/-][0-3]?[0-9])?)/?$")


def get_variant_key(url: str) -> str | None:
    """Return `url` without its query and trailing date, or None if it has neither."""
    base, _, query = url.partition("?")
    key, date_count = _TRAILING_DATE.subn("{date}", base)
    return key if query or date_count else None


def check_url_shape(url: str) -> None:
    """Raise UrlError for a link to a binary file, or for a URL that a relative link loop generated."""
    path = urlsplit(url).path
    if match := _BINARY_EXTENSION.search(path):
        raise UrlError(SkipCode.UNSUPPORTED_TYPE, f"Files of type {match[0].lower()} are not converted.")
    if len(url) > _MAX_URL_CHARACTERS:
        raise UrlError(SkipCode.URL_TRAP, f"The URL is longer than {_MAX_URL_CHARACTERS:,} characters.")
    segments = [segment for segment in path.split("/") if not segment.isdigit()]
    if any(segments.count(segment) > _MAX_SEGMENT_REPETITIONS for segment in segments):
        raise UrlError(
            SkipCode.URL_TRAP, f"A path segment occurs more than {_MAX_SEGMENT_REPETITIONS} times."
        )


class Scope:
    """The host and path prefix of a site crawl, and its path patterns. The scheme and `www.` are ignored."""

    def __init__(self, spec: JobSpec, start_url: str, final_url: str) -> None:
        """`final_url` is where `start_url` redirects to, or `start_url` itself."""
        self.root_url = final_url
        self._root_authority = get_site_key(get_origin(final_url))
        self._allows_subdomains = spec.options.subdomains
        self._include_patterns = list(map(compile_path_pattern, spec.request.include_paths))
        self._exclude_patterns = list(map(compile_path_pattern, spec.request.exclude_paths))
        self.path_prefix = "/" if spec.options.entire_site else get_path_prefix(urlsplit(start_url).path)
        # A redirect from /docs to /docs/intro must not narrow the scope to /docs/intro.
        if not self._contains_path(final_path := urlsplit(final_url).path):
            self.path_prefix = get_path_prefix(final_path)

    def check_url(self, url: str) -> None:
        """Raise UrlError unless `url` is in scope."""
        if not self._contains_host(url):
            raise UrlError(SkipCode.OUT_OF_SCOPE, "The URL is on another site.")
        parts = urlsplit(url)
        if not self._contains_path(parts.path):
            raise UrlError(SkipCode.OUT_OF_SCOPE, f"The path is outside {self.path_prefix}.")
        subjects = {parts.path, unquote(parts.path), f"{parts.path}?{parts.query}".removesuffix("?")}
        for pattern in self._exclude_patterns:
            if any(map(pattern.search, subjects)):
                raise UrlError(SkipCode.EXCLUDED, f"The path matches the exclude pattern {pattern.pattern}.")
        if self._include_patterns and not any(
            pattern.search(subject) for pattern in self._include_patterns for subject in subjects
        ):
            raise UrlError(SkipCode.EXCLUDED, "The path matches no include pattern.")

    def is_outside_path(self, url: str) -> bool:
        """Whether `url` is on the crawl's host, but not under `path_prefix`."""
        return self._contains_host(url) and not self._contains_path(urlsplit(url).path)

    def _contains_host(self, url: str) -> bool:
        authority = get_site_key(get_origin(url))
        return authority == self._root_authority or (
            self._allows_subdomains and authority.endswith(f".{self._root_authority}")
        )

    def _contains_path(self, path: str) -> bool:
        return f"{path}/".startswith(self.path_prefix)
