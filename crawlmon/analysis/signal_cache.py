"""Reuses the signals that an earlier crawl measured for the same page and site template."""

from collections.abc import Iterable
from functools import cache

import msgspec

from crawlmon.analysis.page_signals import PageSignals, SiteTemplate, compute_stable_hash, measure_page
from crawlmon.documents.document import Document

_MAX_ENTRY_COUNT = 100_000  # About 20 MB in memory, and 3 MB encoded.


class SignalCache:
    """`encoded_caches` are results of `encode_entries`. Those of another template or release are ignored."""

    def __init__(self, template: SiteTemplate, encoded_caches: Iterable[bytes] = ()) -> None:
        self.template = template
        self._context_hash = compute_stable_hash(
            (_get_package_version(), sorted(template.line_keys), template.word_count)
        )
        self._earlier_entries: dict[int, PageSignals] = {}
        self._entries: dict[int, PageSignals] = {}
        for encoded_entries in encoded_caches:
            context_hash, entries = msgspec.msgpack.decode(encoded_entries, type=tuple[int, msgspec.Raw])
            if context_hash == self._context_hash:
                self._earlier_entries |= msgspec.msgpack.decode(entries, type=dict[int, PageSignals])

    def get_signals(self, document: Document, url: str, title: str) -> PageSignals:
        """Equivalent to `measure_page` with `template`."""
        key = compute_stable_hash((url, title, document.markdown, document.undecoded_html))
        signals = self._earlier_entries.pop(key, None) or measure_page(document, url, title, self.template)
        if len(self._entries) < _MAX_ENTRY_COUNT:
            self._entries[key] = signals
        return signals

    def encode_entries(self) -> bytes:
        """Encode the results of `get_signals`."""
        return msgspec.msgpack.encode((self._context_hash, self._entries))


@cache
def _get_package_version() -> str:
    """Another release can measure pages differently."""
    from importlib.metadata import version

    return version("crawlmon")
