"""Learns and stores the boilerplate of each host of a crawl, and cleans the crawl's pages with it.

Chunk ids depend on the boilerplate, so it is learned once per crawl, starting from the previous crawl's.
"""

import heapq
import zlib
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.analysis import find_previous_crawl
from crawlmon.analysis.clean_text import clean_markdown, learn_boilerplate_lines
from crawlmon.documents.boilerplate import MIN_PAGE_FRACTION, BoilerplateLines
from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document, compute_content_hash, is_error_status
from crawlmon.model import Crawl
from crawlmon.model.crawl import get_host
from crawlmon.pipeline.records import SelectedPage
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_page_json
from crawlmon.store.errors import STORAGE_ERRORS
from crawlmon.store.pages import PageRow

_SAMPLE_SIZE = 100  # Pages per host.


class _HostBoilerplate(Struct, frozen=True):
    lines: BoilerplateLines = BoilerplateLines()
    sample_checksums: frozenset[int] = frozenset()  # Of the contents that `lines` was learned from.


class TextCleaner(Struct, frozen=True):
    boilerplate_by_host: dict[str, _HostBoilerplate] = {}

    def get_boilerplate_lines(self, url: str) -> BoilerplateLines:
        return self.boilerplate_by_host.get(get_host(url), _HostBoilerplate()).lines

    def is_equivalent(self, other: TextCleaner) -> bool:
        """Whether both give the same clean text for any page."""
        return self._get_lines_by_host() == other._get_lines_by_host()

    def clean_text(self, document: Document, url: str, title: str) -> str:
        return clean_markdown(get_markdown(document, url), title, self.get_boilerplate_lines(url))

    def clean_page(self, page: SelectedPage) -> SelectedPage:
        """Return a copy of `page` with clean Markdown, and the `content_hash` of that."""
        markdown = self.clean_text(page.document, page.record.url, page.record.title)
        if not (markdown or page.record.markdown):
            return page
        document = replace(page.document, markdown=markdown)
        record = replace(page.record, markdown=markdown, content_hash=compute_content_hash(document).hex())
        return replace(page, record=record, document=document)

    def _get_lines_by_host(self) -> dict[str, BoilerplateLines]:
        return {
            host: boilerplate.lines
            for host, boilerplate in self.boilerplate_by_host.items()
            if boilerplate.lines.template
        }


def get_markdown(document: Document, url: str) -> str:
    """Return the Markdown of `document` or, if it has none, the conversion of its HTML."""
    if document.markdown or not (html := document.html):
        return document.markdown or ""
    from crawlmon.documents.html import convert_html  # Slow to import.

    return convert_html(html, url).markdown


def load_cleaner(store: Store, crawl: Crawl) -> TextCleaner:
    """Return the stored cleaner of `crawl`. If it is missing or outdated, learn and store it."""
    version, cleaner = _read_latest_cleaner(store, crawl.id)
    current_version = crawl.page_count + crawl.content_revision
    if version is not None and (crawl.is_snapshot or version == current_version):
        return cleaner
    cleaner = _learn_cleaner(
        store, crawl, _read_previous_cleaner(store, crawl) if version is None else cleaner
    )
    if crawl.is_download_finished and not crawl.is_snapshot:
        with suppress(*STORAGE_ERRORS), store.write():
            store.boilerplate.put_version(crawl.id, current_version, msgspec.json.encode(cleaner))
    return cleaner


def learn_snapshot_boilerplate(store: Store, snapshot: Crawl, revision: int) -> tuple[int, bytes]:
    """Return the version and the data to store for `revision`. The version is new only if the lines are."""
    version, old_cleaner = _read_latest_cleaner(store, snapshot.id)
    cleaner = _learn_cleaner(store, snapshot, old_cleaner)
    if version is None or not cleaner.is_equivalent(old_cleaner):
        version = revision
    return version, msgspec.json.encode(cleaner)


def read_snapshot_cleaners(store: Store, snapshot_crawl_id: int) -> dict[int, TextCleaner]:
    """Return each cleaner of a snapshot by the first revision that used it, oldest first."""
    return {
        version: msgspec.json.decode(data, type=TextCleaner)
        for version, data in store.boilerplate.get_versions(snapshot_crawl_id).items()
    }


def _read_latest_cleaner(store: Store, crawl_id: int) -> tuple[int | None, TextCleaner]:
    for version, data in reversed(store.boilerplate.get_versions(crawl_id).items()):
        return version, msgspec.json.decode(data, type=TextCleaner)
    return None, TextCleaner()


def _read_previous_cleaner(store: Store, crawl: Crawl) -> TextCleaner:
    crawl_ids = store.boilerplate.get_crawl_ids()
    candidates = (other for other in store.crawls.list_all() if other.id in crawl_ids)
    previous_crawl = find_previous_crawl(candidates, crawl)
    return _read_latest_cleaner(store, previous_crawl.id)[1] if previous_crawl else TextCleaner()


def _learn_cleaner(store: Store, crawl: Crawl, previous: TextCleaner) -> TextCleaner:
    return TextCleaner(
        {
            host: _learn_host(store, rows, previous.boilerplate_by_host.get(host, _HostBoilerplate()))
            for host, rows in _sample_pages(store, crawl).items()
        }
    )


def _learn_host(store: Store, rows: list[PageRow], previous: _HostBoilerplate) -> _HostBoilerplate:
    documents = [
        (decode_document(raw_json, row.document_format), row.url)
        for row, raw_json in iter_page_json(store, rows)
    ]
    checksums = frozenset(zlib.crc32(msgspec.Raw(document.content)) for document, _ in documents)
    # A template that changed would be on at least this many pages.
    if len(checksums - previous.sample_checksums) < MIN_PAGE_FRACTION * len(checksums):
        return previous
    # What a much smaller sample had in common can be content.
    is_comparable = 2 * len(previous.sample_checksums) > len(checksums)
    texts = (get_markdown(document, url) for document, url in documents)
    return _HostBoilerplate(
        learn_boilerplate_lines(texts, previous.lines if is_comparable else None), checksums
    )


def _sample_pages(store: Store, crawl: Crawl) -> dict[str, list[PageRow]]:
    """Select each host's good pages with the lowest URL hashes, so that two crawls have similar samples."""
    suspect_ids = store.verdicts.get_suspect_reasons(crawl.id)
    samples: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for row in store.pages.iter_pages(crawl.id, crawl.page_count):
        if not (is_error_status(row.status_code) or row.id in suspect_ids):
            sample = samples[get_host(row.url)]
            push_item = heapq.heappush if len(sample) < _SAMPLE_SIZE else heapq.heappushpop
            push_item(sample, (-zlib.crc32(row.url.encode()), row.id))
    return {
        host: store.pages.list_by_ids(sorted(page_id for _, page_id in sample))
        for host, sample in samples.items()
    }
