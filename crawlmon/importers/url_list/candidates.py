"""Classifies the values of a URL list, and selects the column that holds its URLs."""

import re
from collections.abc import Sequence

from msgspec import Struct

from crawlmon.model import CrawlmonError
from crawlmon.utils.urls import is_private, normalize_url

URL_HEADER_PATTERN = re.compile(
    r"(page|source|start)?[ _]?(urls?|address(es)?|links?|loc)", flags=re.IGNORECASE
)

_ABSOLUTE_URL_PATTERN = re.compile(r"\W{0,3}https?:/", re.IGNORECASE)
_URL_LIKE_PATTERN = re.compile(
    r"\W{0,3}(h?t+ps?[:;/]|www\.|[a-z.-]+:\d{2,5}\b|[\d.]{7,15}[:/]|\w+://|/[\w-]|([\w-]+\.)+[^\W\d_]{2,}([/:?#]|\W*$))",
    re.IGNORECASE,
)
_SAMPLE_SIZE = 1000


class Candidate(Struct, gc=False):
    """A value that must be a URL."""

    location: str  # Such as "Line 3".
    text: str
    error: str = ""  # Set if the context of `text` already makes it invalid.


def parse_candidate(candidate: Candidate) -> str:
    if candidate.error:
        raise CrawlmonError(candidate.error)
    url = normalize_url(candidate.text)
    if not is_absolute_url(candidate.text) and is_private(url):
        raise CrawlmonError(
            f"{candidate.text[:200]!r} is not a URL. A private host needs http:// or https://."
        )
    return url


def is_absolute_url(text: str) -> bool:
    return _ABSOLUTE_URL_PATTERN.match(text) is not None


def is_url_like(text: str) -> bool:
    """Whether `text` is a URL, a malformed URL, a path or a file name, as opposed to a header or a note."""
    return _URL_LIKE_PATTERN.match(text) is not None


def select_url_column(columns: Sequence[tuple[str, Sequence[str]]]) -> int | None:
    """Return the index of the URL column among the (header, values) pairs, or None if none has a URL.

    Prefers a header that names URLs, then the most distinct absolute URLs, then the lowest index.
    """
    scores = {}
    for index, (header, values) in enumerate(columns):
        absolute_count = len(set(filter(is_absolute_url, values)))
        schemeless_count = 0 if absolute_count else sum(map(_is_valid_url, values[:_SAMPLE_SIZE]))
        if absolute_count or schemeless_count:
            scores[index] = (bool(URL_HEADER_PATTERN.fullmatch(header)), absolute_count, schemeless_count)
    return max(scores, key=scores.__getitem__, default=None)


def _is_valid_url(text: str) -> bool:
    try:
        return is_url_like(text) and bool(parse_candidate(Candidate("", text)))
    except CrawlmonError:
        return False
