"""The items of the page stream, and the flat record schema that most export formats share."""

import hashlib
import re
import time
import uuid
from collections.abc import Sequence
from functools import lru_cache

import msgspec
from msgspec import Raw, Struct

from crawlmon.documents.document import RAW_NULL, REMOVED_STATUS_CODES, Document
from crawlmon.documents.media import SCREENSHOT_FIELDS, redact_media_urls
from crawlmon.store.pages import PageRow
from crawlmon.utils.lenient_json import coerce_str


class PageRecord(Struct, gc=False):
    """The export columns. No value is null: unknown text is "", and an unknown `status_code` is 0."""

    id: str
    url: str
    final_url: str
    title: str
    description: str
    language: str
    status_code: int
    change: str
    job_id: str
    received_at: str
    content_hash: str
    markdown: str
    summary: str
    # JSON text, so that a column has one type whatever the pages contain.
    json: str
    links: str
    metadata: str
    other_fields: str


COLUMNS = PageRecord.__struct_fields__
BASE_COLUMNS = COLUMNS[: COLUMNS.index("markdown") + 1]
NUMERIC_COLUMNS = {"status_code"}
# Document fields that are too large for `other_fields`. "raw_html" is the key in the Python SDK's dumps.
BULK_FIELDS = frozenset({*SCREENSHOT_FIELDS, "base64", "rawBase64", "raw_html"})
OPTIONAL_FIELDS = ("html", "links", "summary")  # Attributes of Document.

_URL_NAMESPACE = uuid.NAMESPACE_URL.bytes
_INDENTATION_PATTERN = re.compile(r"[\r\n]\s*")


class SelectedPage(Struct, gc=False):
    record: PageRecord
    document: Document
    raw_json: memoryview
    occurrence: int  # 1-based, among the crawl's pages with this URL.
    page_id: int

    @property
    def metadata(self) -> dict[str, str | int]:
        """The BASE_COLUMNS of `record` except `markdown`, and `summary` and `json` if the page has them."""
        record = self.record
        metadata = {column: getattr(record, column) for column in BASE_COLUMNS[:-1]}
        if record.summary:
            metadata["summary"] = record.summary
        if record.json != "null":
            metadata["json"] = record.json
        return metadata


class PageVersion(Struct, frozen=True):
    """A version of a page's clean text. Both fields are empty if the page did not exist."""

    title: str
    markdown: str


class RemovedRecord(Struct, frozen=True):
    """A record of an earlier export that the consumer must delete."""

    url: str
    occurrence: int  # 1-based, among that export's pages with this URL.
    reason: str
    page_exists: bool  # True if the page is not removed, but has another id or is excluded by a filter.


def compute_fingerprint(page: SelectedPage, optional_fields: Sequence[str] = OPTIONAL_FIELDS) -> bytes:
    """Hash what an export holds of `page`, except the values that describe the fetch, such as `job_id`."""
    record, document = page.record, page.document
    if record.status_code in REMOVED_STATUS_CODES:
        return b""  # The consumer may have deleted the record, so a new error text must not restore it.
    fields = (
        (record.final_url, record.title, record.description, record.language, record.status_code),
        (record.content_hash, document.json_text),
        [getattr(document, name) for name in optional_fields],
    )
    return hashlib.sha256(msgspec.json.encode(fields)).digest()


def compute_stable_id(url: str, occurrence: int = 1) -> str:
    """Return a UUID: some vector stores accept no other id, and spreadsheets never parse one as a number."""
    # Equal to `str(uuid.uuid5(uuid.NAMESPACE_URL, url))`, in half the time.
    digits = hashlib.sha1(_URL_NAMESPACE + url.encode(), usedforsecurity=False).hexdigest()
    variant = "89ab"[int(digits[16], 16) & 3]
    url_id = f"{digits[:8]}-{digits[8:12]}-5{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"
    return url_id if occurrence == 1 else str(uuid.uuid5(uuid.UUID(url_id), str(occurrence)))


def build_page_record(
    row: PageRow, document: Document, content_hash: bytes, occurrence: int, job_id: str, change_type: str
) -> PageRecord:
    record = PageRecord(
        compute_stable_id(row.url, occurrence),
        row.url,
        row.final_url,
        row.title,
        coerce_str(document.metadata.get("description")),
        coerce_str(document.metadata.get("language")),
        row.status_code or 0,
        change_type,
        job_id,
        _format_timestamp(int(row.received_at)),
        content_hash.hex(),
        document.markdown or "",
        document.summary,
        _format_json(document.undecoded_json, "null"),
        _format_json(document.undecoded_links, "[]"),
        _format_json(document.undecoded_metadata, "{}"),
        "{}",
    )
    if document.other_fields:
        fields = {name: value for name, value in document.other_fields.items() if name not in BULK_FIELDS}
        record.other_fields = _format_redacted_json(msgspec.json.encode(fields), document)
        if document.metadata:
            record.metadata = _format_redacted_json(bytes(document.undecoded_metadata), document)
    return record


def _format_redacted_json(raw_json: bytes, document: Document) -> str:
    return _format_json(Raw(redact_media_urls(raw_json, document)), "{}")


def _format_json(raw_json: Raw, default: str) -> str:
    """Return `raw_json` as one line, or `default` if it is null. Not decoding it keeps every number exact."""
    if raw_json == RAW_NULL:
        return default
    text = str(raw_json, "utf-8", "replace")
    return _INDENTATION_PATTERN.sub("", text) if "\n" in text else text


@lru_cache(maxsize=1)
def _format_timestamp(epoch_seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch_seconds))
