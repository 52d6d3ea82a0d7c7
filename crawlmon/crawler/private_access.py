"""Keeps a public site from directing the crawler to a private address."""

from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import urlsplit

from crawlmon.crawler.options import JobSpec
from crawlmon.utils.urls import get_origin, is_private

_is_private_cached = lru_cache(maxsize=64)(is_private)


class PrivateAccessPolicy:
    def __init__(self, spec: JobSpec, start_urls: Iterable[str]) -> None:
        self._has_start_url = bool(spec.request.urls)  # Without one, the user has vouched for no host.
        self._allowed_hosts: set[str] = set()
        if spec.options.allow_private_addresses:
            self._allowed_hosts = {_get_site_host(url) for url in start_urls}

    def allows_private_address(self, url_chain: Iterable[str]) -> bool:
        """`url_chain` is the URL to request and each URL that led to it. None of them may be public."""
        return self._has_start_url and all(
            _is_private_cached(get_origin(url) or url) or self._is_allowed_host(_get_site_host(url))
            for url in url_chain
        )

    def _is_allowed_host(self, host: str) -> bool:
        labels = host.split(".")
        return any(".".join(labels[index:]) in self._allowed_hosts for index in range(len(labels)))


def _get_site_host(url: str) -> str:
    return (urlsplit(url).hostname or "").removeprefix("www.")
