"""Matches the pages of two crawls whose URLs are spelled differently. Pure functions."""

from collections.abc import Callable, Iterable
from typing import Protocol

from crawlmon.utils.url_keys import compute_url_key


class PageLocation(Protocol):
    @property
    def url(self) -> str: ...

    @property
    def final_url(self) -> str: ...


def match_pages[Old: PageLocation, New: PageLocation](
    old_pages: Iterable[Old], new_pages: Iterable[New]
) -> tuple[list[tuple[Old, New]], list[Old], list[New]]:
    """Pair pages one to one: by exact URL, then by URL key, then by the key of the final URL.

    Returns the pairs, the unmatched old pages and the unmatched new pages. Among pages with equal keys, the
    first old page is paired with the first new page.
    """
    key_functions: tuple[Callable[[PageLocation], str], ...] = (
        lambda page: page.url,
        lambda page: compute_url_key(page.url),
        lambda page: compute_url_key(page.final_url),
    )
    pairs = []
    unmatched_old = list(old_pages)
    unmatched_new = dict(enumerate(new_pages))
    for get_key in key_functions:
        if not (unmatched_old and unmatched_new):
            break
        indexes_by_key: dict[str, list[int]] = {}
        for index, new_page in reversed(unmatched_new.items()):
            indexes_by_key.setdefault(get_key(new_page), []).append(index)
        candidates, unmatched_old = unmatched_old, []
        for old_page in candidates:
            if indexes := indexes_by_key.get(get_key(old_page)):
                pairs.append((old_page, unmatched_new.pop(indexes.pop())))
            else:
                unmatched_old.append(old_page)
    return pairs, unmatched_old, list(unmatched_new.values())
