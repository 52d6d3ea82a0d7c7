"""The content of a stored page, independent of its `DocumentFormat`."""

import hashlib
from typing import Any

import msgspec

from crawlmon.documents.text_metrics import (
    THIN_WORD_THRESHOLD,
    count_words,
)
from crawlmon.utils.lenient_json import JSON_ERRORS, coerce_str, decode_or_none

MIN_ERROR_STATUS = 400
RAW_NULL = msgspec.Raw(b"null")
REMOVED_STATUS_CODES = (404, 410)


class Document(msgspec.Struct, gc=False):
    markdown: str | None  # None if the crawl did not request Markdown, or the page is a binary file.
    metadata: dict[str, Any]
    # Decoded lazily: HTML is often ten times the size of the Markdown, and is rarely read.
    undecoded_html: tuple[msgspec.Raw, ...] = ()
    undecoded_json: msgspec.Raw = RAW_NULL  # The output of structured extraction.
    undecoded_links: msgspec.Raw = RAW_NULL
    summary: str = ""
    undecoded_metadata: msgspec.Raw = RAW_NULL
    other_fields: dict[str, msgspec.Raw] = {}  # The remaining top-level fields that are not null.
    is_valid: bool = True  # False if the JSON cannot be decoded, in which case every field is empty.

    @property
    def html(self) -> str | None:
        for raw_html in self.undecoded_html:
            if html := coerce_str(decode_or_none(msgspec.json.decode, raw_html)):
                return html
        return None

    @property
    def json_text(self) -> str:
        """The extracted JSON with sorted keys and one value per line, or "" if there is none."""
        if self.undecoded_json == RAW_NULL:
            return ""
        try:
            canonical_json = msgspec.json.encode(msgspec.json.decode(self.undecoded_json), order="sorted")
            return msgspec.json.format(canonical_json, indent=2).decode()
        except JSON_ERRORS:  # Such as a number that exceeds the range of a float.
            return bytes(self.undecoded_json).decode(errors="replace")

    @property
    def links(self) -> list[str]:
        """The link targets of the entire page, if the crawl requested the `links` format."""
        links = decode_or_none(msgspec.json.decode, self.undecoded_links)
        return [link for link in links if isinstance(link, str)] if isinstance(links, list) else []

    @property
    def content(self) -> str:
        """The text used for counting, comparison and search: the Markdown, or else the HTML."""
        return self.markdown or self.html or ""


def compute_content_hash(document: Document) -> bytes:
    # Unlike `str.encode`, `Raw` caches the UTF-8 in the string, where msgspec, apsw and pyarrow reuse it.
    return hashlib.sha256(msgspec.Raw(document.content)).digest()


def compute_json_hash(document: Document) -> bytes | None:
    """Return the hash of the extracted JSON, or None if `document` has none."""
    json_text = document.json_text
    return hashlib.sha256(json_text.encode()).digest() if json_text else None


def is_error_status(status_code: int | None) -> bool:
    return status_code is not None and status_code >= MIN_ERROR_STATUS


def is_thin(document: Document) -> bool:
    """Whether `document` has Markdown with fewer than `THIN_WORD_THRESHOLD` words.

    Such a page is usually a loading screen or a bot block page.
    """
    if document.markdown is None:
        return False
    # Check a prefix first: it usually reaches the threshold, and counting the full text is slow.
    return all(
        count_words(text) < THIN_WORD_THRESHOLD for text in (document.markdown[:1000], document.markdown)
    )


def get_duplicate_key(document: Document, content_hash: bytes) -> bytes | None:
    """Return the key shared by duplicate pages of a crawl, or None if `document` is empty.

    A page is a duplicate if an earlier page of its crawl has the same key.
    """
    return content_hash if document.content else None
