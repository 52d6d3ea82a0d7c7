"""Counts the document fields that a format does not write, so that the report can name them."""

from collections import Counter
from collections.abc import Iterator

from crawlmon.documents.document import RAW_NULL
from crawlmon.documents.media import SCREENSHOT_FIELDS
from crawlmon.pipeline.records import BULK_FIELDS, SelectedPage

# Bounds on field names, which come from untrusted JSON.
_MAX_FIELD_COUNT = 20
_MAX_NAME_LENGTH = 40
# The metadata keys that have their own column.
_EXPORTED_METADATA_KEYS = frozenset({"sourceURL", "url", "title", "description", "language", "statusCode"})


class OmissionCounter:
    """`exported_fields` is `FormatInfo.exported_fields`."""

    def __init__(self, exported_fields: frozenset[str] | None) -> None:
        self._exported_fields = exported_fields
        self.omitted_field_counts: Counter[str] = Counter()
        self.invalid_count = 0

    def add_page(self, page: SelectedPage) -> None:
        if self._exported_fields is None:
            return
        counts = self.omitted_field_counts
        self.invalid_count += not page.document.is_valid
        for name in _iter_omitted_fields(page, self._exported_fields):
            counts[name if name in counts or len(counts) < _MAX_FIELD_COUNT else "other_fields"] += 1


def _iter_omitted_fields(page: SelectedPage, exported_fields: frozenset[str]) -> Iterator[str]:
    document = page.document
    record = page.record
    html_values = document.undecoded_html
    if "html" not in exported_fields and html_values.count(RAW_NULL) < len(html_values):
        yield "html"
    if "summary" not in exported_fields and record.summary:
        yield "summary"
    if "json" not in exported_fields and record.json != "null":
        yield "json"
    if "links" not in exported_fields and record.links != "[]":
        yield "links"
    if "metadata" not in exported_fields and not document.metadata.keys() <= _EXPORTED_METADATA_KEYS:
        yield "metadata"
    for name in document.other_fields:
        if name in SCREENSHOT_FIELDS:
            yield "screenshot"
        elif name in BULK_FIELDS or "other_fields" not in exported_fields:
            yield name if name.isidentifier() and len(name) <= _MAX_NAME_LENGTH else "other_fields"
