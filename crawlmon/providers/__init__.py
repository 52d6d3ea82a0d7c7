"""Provider adapters. Each converts its wire format to model updates, and no other package parses it."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, override

from crawlmon.model import BUILTIN_NAME
from crawlmon.providers.base import Provider

# By `Provider.name`, which is also the name of the class's module.
_CLASS_NAMES = {
    "firecrawl": "FirecrawlProvider",
    "apify": "ApifyProvider",
    "cloudflare": "CloudflareProvider",
    "sila": "SilaProvider",
    "wayfern": "WayfernProvider",
    "sichta": "SichtaProvider",
    "tazpal": "TazpalProvider",
    BUILTIN_NAME: "BuiltinProvider",
}


class _ProviderRegistry(Mapping[str, Provider[Any]]):
    """Imports each provider on first use, so that start-up time does not grow with their number."""

    def __init__(self, names: list[str]) -> None:
        self._names = names

    @override
    def __getitem__(self, name: str) -> Provider[Any]:
        if name not in self._names:
            raise KeyError(name)
        return _load_provider(name)

    @override
    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    @override
    def __len__(self) -> int:
        return len(self._names)


@cache
def _load_provider(name: str) -> Provider[Any]:
    provider: Provider[Any] = pkgutil.resolve_name(f"{__name__}.{name}:{_CLASS_NAMES[name]}")()
    return provider


PROVIDERS = _ProviderRegistry(list(_CLASS_NAMES))
# The providers for which the user adds a source.
REMOTE_PROVIDERS = _ProviderRegistry([name for name in _CLASS_NAMES if name != BUILTIN_NAME])
