"""Decides whether an edit of a site's request has put a URL outside its scope."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from crawlmon.model import CrawlRequest
from crawlmon.model.options import OptionRole, find_option, flatten_options
from crawlmon.providers.capabilities import SupportsStart
from crawlmon.utils.url_keys import compute_url_key
from crawlmon.utils.url_paths import get_path_prefix


def create_exclusion_predicate(
    provider: SupportsStart[Any],
    old_request: CrawlRequest | None,
    new_request: CrawlRequest,
    crawled_urls: Iterable[str],
) -> Callable[[str], bool]:
    """Return a predicate: whether a URL breaks a rule of `new_request` that `old_request` does not have.

    A rule is ignored if both have it, or if most of `crawled_urls` break it, because the provider has then
    shown that it accepts such URLs, for example after a redirect of the start URL.
    """
    if old_request is None or old_request == new_request:
        return lambda _: False
    old_scope, new_scope = _Scope(provider, old_request), _Scope(provider, new_request)
    urls = [url for url in crawled_urls if not new_scope.is_requested(url)]
    violation_counts = Counter(rule for url in urls for rule in new_scope.find_violations(url))
    unenforced_rules = {rule for rule, count in violation_counts.items() if 2 * count > len(urls)}
    return lambda url: bool(
        new_scope.find_violations(url) - old_scope.find_violations(url) - unenforced_rules
    )


class _Scope:
    def __init__(self, provider: SupportsStart[Any], request: CrawlRequest) -> None:
        options_type = provider.crawl_options_type
        self._include_regexes = frozenset(map(provider.convert_pattern_to_regex, request.include_paths))
        self._exclude_regexes = frozenset(map(provider.convert_pattern_to_regex, request.exclude_paths))
        self._is_batch = request.is_batch
        self._listed_keys = frozenset(map(compute_url_key, request.urls))
        self._host = _get_authority(request.urls[0])
        values = flatten_options(options_type, request.provider_options)

        def is_enabled(role: OptionRole) -> bool:
            """A provider without the option may have no such restriction."""
            spec = find_option(options_type, role)
            return spec is None or bool(values.get(spec.key, spec.default))

        self._allows_subdomains = is_enabled(OptionRole.SUBDOMAINS)
        start_path = urlsplit(request.urls[0]).path
        self._path_prefix = "/" if is_enabled(OptionRole.ENTIRE_SITE) else get_path_prefix(start_path)

    def is_requested(self, url: str) -> bool:
        """Whether `url` is the start URL or in the batch, so that no rule applies to it."""
        return compute_url_key(url) in self._listed_keys

    def find_violations(self, url: str) -> set[tuple[str, Hashable]]:
        if self.is_requested(url):
            return set()
        if self._is_batch:
            return {("list", self._listed_keys)}
        violations: set[tuple[str, Hashable]] = {
            ("exclude", regex) for regex in self._exclude_regexes if _matches_regex(regex, url)
        }
        host = _get_authority(url)
        if host != self._host and not (self._allows_subdomains and host.endswith(f".{self._host}")):
            violations.add(("host", self._host))
        if not f"{urlsplit(url).path}/".startswith(self._path_prefix):
            violations.add(("prefix", self._path_prefix))
        if self._include_regexes and not any(_matches_regex(regex, url) for regex in self._include_regexes):
            violations.add(("include", self._include_regexes))
        return violations


def _get_authority(url: str) -> str:
    return urlsplit(compute_url_key(url)).netloc


def _matches_regex(regex: str, url: str) -> bool:
    """Test the path of `url`, and the entire `url` if `regex` contains a scheme."""
    parts = urlsplit(url)
    subjects = {parts.path, unquote(parts.path), f"{parts.path}?{parts.query}".removesuffix("?")}
    if "://" in regex:
        subjects.add(url)
    with suppress(re.PatternError):  # A provider can accept syntax that Python lacks.
        return any(re.search(regex, subject) for subject in subjects)
    return False
