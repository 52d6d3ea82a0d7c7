"""Reads both versions of each changed page, to set the size of the change and whether it is minor."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import batched

from crawlmon.analysis.changes import PageChange
from crawlmon.analysis.text_change import TextChange, learn_masked_boilerplate
from crawlmon.analysis.volatile_text import mask_volatile_text
from crawlmon.documents.boilerplate import Boilerplate
from crawlmon.documents.decoders import decode_document
from crawlmon.documents.document import Document
from crawlmon.model import Crawl
from crawlmon.store import Store
from crawlmon.store.bulk_reader import iter_optional_page_json
from crawlmon.store.errors import CrawlDeletedError
from crawlmon.store.pages import build_page_id
from crawlmon.utils.progress import ProgressCallback
from crawlmon.utils.url_keys import compute_url_key

_BOILERPLATE_SAMPLE_SIZE = 100
_CHANGES_PER_BATCH = 500


def measure_changes(
    store: Store,
    old_crawl: Crawl,
    new_crawl: Crawl,
    changes: Iterable[PageChange],
    on_progress: ProgressCallback,
) -> None:
    """Set the word counts and `is_minor` of `changes`. Changes that lack either version are skipped."""
    get_old_boilerplate = cache(partial(learn_crawl_boilerplate, store, old_crawl))
    get_new_boilerplate = cache(partial(learn_crawl_boilerplate, store, new_crawl))
    # Insertion order reads each pack of the new crawl once.
    versions = sorted(
        ((change.new_id, change.old_id, change) for change in changes if change.old_id and change.new_id),
        key=lambda version: version[0],
    )
    measured_count = 0
    for batch in batched(versions, _CHANGES_PER_BATCH, strict=False):
        new_ids, old_ids, batch_changes = zip(*batch, strict=True)
        for change, old_document, new_document in zip(
            batch_changes, _iter_documents(store, old_ids), _iter_documents(store, new_ids), strict=True
        ):
            # A monitor check can report a change without the page's content.
            has_both_texts = bool(old_document.content and new_document.content)
            change.is_minor = _has_only_minor_field_changes(change)
            if change.text_changed and (has_both_texts or change.reason):
                text_change = TextChange(old_document.content, new_document.content)
                _add_word_counts(change, text_change)
                change.is_minor = change.is_minor and text_change.is_minor(
                    get_old_boilerplate, get_new_boilerplate
                )
            elif change.text_changed:
                change.is_minor = False
            if change.json_changed:
                _add_word_counts(change, TextChange(old_document.json_text, new_document.json_text))
        measured_count += len(batch)
        on_progress(measured_count, len(versions))


def _add_word_counts(change: PageChange, text_change: TextChange) -> None:
    added_count, removed_count = text_change.count_words()
    change.added_word_count += added_count
    change.removed_word_count += removed_count


def _has_only_minor_field_changes(change: PageChange) -> bool:
    """Whether `change` is minor, if its text is disregarded."""
    return (
        not (change.reason or change.json_changed)
        and change.old_status == change.new_status
        and mask_volatile_text(change.old_title) == mask_volatile_text(change.new_title)
        and not (
            change.redirect_changed
            and compute_url_key(change.old_redirect or change.url)
            != compute_url_key(change.new_redirect or change.url)
        )
    )


def _iter_documents(store: Store, page_ids: Sequence[int]) -> Iterator[Document]:
    """Yield one document per id. That of a damaged page is empty."""
    rows = store.pages.list_by_ids(page_ids)
    if len(rows) < len(page_ids):
        raise CrawlDeletedError
    return (
        decode_document(raw_json or b"{}", row.document_format)
        for row, raw_json in iter_optional_page_json(store, rows)
    )


def learn_crawl_boilerplate(store: Store, crawl: Crawl) -> Boilerplate:
    sample_size = min(crawl.page_count, _BOILERPLATE_SAMPLE_SIZE)
    page_ids = [
        build_page_id(crawl.id, index * crawl.page_count // sample_size) for index in range(sample_size)
    ]
    return learn_masked_boilerplate(document.content for document in _iter_documents(store, page_ids))
