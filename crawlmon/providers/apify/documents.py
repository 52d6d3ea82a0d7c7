"""Parsing of Apify dataset items, which have one format in responses and in downloaded datasets."""

from msgspec import Raw

from crawlmon.documents.apify_format import pop_apify_metadata
from crawlmon.model import DocumentFormat, PageUpdate
from crawlmon.providers.parsing import build_page_update, split_row
from crawlmon.utils.lenient_json import coerce_str


def parse_item(raw: Raw | bytes, start: int = 0) -> PageUpdate:
    """Parse the item `raw`, located at byte offset `start`. Raise ValueError if it has no URL."""
    metadata = pop_apify_metadata(split_row(raw))
    page = build_page_update(metadata, start, start + len(raw), DocumentFormat.APIFY)
    # A restarted run can store a URL twice. Unlike the offset, the time also identifies a repeated row.
    if loaded_time := coerce_str(metadata.get("loadedTime")):
        page.key = f"{page.url} {loaded_time}"
    return page
