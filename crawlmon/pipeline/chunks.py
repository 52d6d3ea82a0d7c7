"""The chunk stream: the chunks of a page stream that a consumer lacks, and the ids that it must delete."""

import hashlib
import uuid
from collections.abc import Callable, Iterator
from functools import cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.documents.boilerplate import BoilerplateLines
from crawlmon.documents.chunking import DEFAULT_CHUNK_SIZE, Headings, split_markdown
from crawlmon.pipeline.records import PageRecord, PageVersion, compute_stable_id
from crawlmon.pipeline.selection import ExclusionReason, PageSelection, PageStream
from crawlmon.store.pages import PageRow

_REPLACED_REASON = "The page exists, and this text is not current."


class Chunk(Struct, frozen=True, gc=False):
    id: str
    page_id: str
    url: str
    title: str
    headings: Headings
    text: str


class ChunkRemoval(Struct, frozen=True, gc=False):
    """If `id` equals `page_id`, the consumer's chunk ids are unknown, and it deletes all of the page's."""

    id: str
    page_id: str
    url: str
    reason: str


class PageChunks(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The chunks of one page that a consumer has."""

    url: str
    title: str
    chunk_ids: tuple[str, ...]
    input_digest: str = ""  # Equal if the stored page, its boilerplate and the settings are.
    uncertain_ids: tuple[str, ...] = ()  # Other chunks, which the consumer may have, with any title.

    def mark_uncertain(self, chunk_ids: tuple[str, ...]) -> PageChunks:
        """Return the state after a delta that writes or deletes `chunk_ids` may have been applied."""
        uncertain_ids = dict.fromkeys(self.uncertain_ids + chunk_ids)
        certain_ids = tuple(chunk_id for chunk_id in self.chunk_ids if chunk_id not in uncertain_ids)
        return PageChunks(self.url, self.title, certain_ids, "", tuple(uncertain_ids))


type ChunkManifest = dict[str, PageChunks]  # By page id.
# Receives a page's id and URL, and the ids of its chunks that a delta is about to write or delete.
type ChangeCallback = Callable[[str, str, tuple[str, ...]], object]


def build_chunk_selection(selection: PageSelection) -> PageSelection:
    """Return `selection` with the settings that the page stream of a ChunkStream requires."""
    # An incremental stream withholds suspect pages itself, and keeps their old records.
    exclude_suspect = selection.baseline_crawl_id is None and not selection.include_suspect
    return replace(selection, clean_text=True, exclude_errors=True, exclude_suspect=exclude_suspect)


def split_page(record: PageRecord, chunk_size: int) -> dict[str, Chunk]:
    """Return the chunks of a clean page by id, in order. A repeat within a section is one chunk."""
    return {
        chunk_id: Chunk(chunk_id, record.id, record.url, record.title, headings, text)
        for chunk_id, headings, text in _iter_page_chunks(record.id, record.markdown, chunk_size)
    }


def _iter_page_chunks(page_id: str, markdown: str, chunk_size: int) -> Iterator[tuple[str, Headings, str]]:
    namespace = uuid.UUID(page_id)
    for headings, text in split_markdown(markdown, chunk_size):
        yield str(uuid.uuid5(namespace, msgspec.json.encode((headings, text)))), headings, text


class ChunkStream:
    """A single-use stream. A consumer applies `removals` first, and then upserts the chunks.

    `pages` must have a selection from `build_chunk_selection`. `old_manifest` is the `manifest` of the
    previous stream that the consumer applied, or {} for the first; with it, `pages` must yield every page.
    `removals` and `manifest` are final once the stream is exhausted.
    """

    def __init__(
        self,
        pages: PageStream,
        chunk_size: int = DEFAULT_CHUNK_SIZE,
        old_manifest: ChunkManifest | None = None,
        on_change: ChangeCallback = lambda *_: None,
    ) -> None:
        self.pages = pages
        self.removals: list[ChunkRemoval] = []
        self.manifest = None if old_manifest is None else dict(old_manifest)
        self._chunk_size = chunk_size
        self._on_change = on_change
        self._get_settings_digest = cache(self._compute_settings_digest)

    def iter_chunks(self) -> Iterator[Chunk]:
        if self.manifest is not None:
            yield from self._iter_manifest_delta(self.manifest)
            return
        for page in self.pages.iter_pages():
            record = page.record
            if not self.pages.selection.is_incremental:
                yield from split_page(record, self._chunk_size).values()
                continue
            old_versions = self.pages.read_old_versions(record.id)
            if old_versions != [PageVersion(record.title, record.markdown)]:
                old_chunks = self._split_old_versions(record.id, record.url, old_versions)
                yield from self._diff_page(record, split_page(record, self._chunk_size), old_chunks)
        for removed in self.pages.removed_records:
            page_id = compute_stable_id(removed.url, removed.occurrence)
            old_chunks = self._split_old_versions(page_id, removed.url, self.pages.read_old_versions(page_id))
            self._remove_page(page_id, removed.url, old_chunks, removed.reason)

    def _iter_manifest_delta(self, manifest: ChunkManifest) -> Iterator[Chunk]:
        unmatched_ids = set(manifest)

        def is_row_unchanged(row: PageRow) -> bool:
            page_id = compute_stable_id(row.url, self.pages.get_occurrence(row))
            if page_id not in manifest or manifest[page_id].input_digest != self._compute_input_digest(row):
                return False
            unmatched_ids.discard(page_id)
            return True

        for row, page in self.pages.iter_changed_pages(is_row_unchanged):
            record = page.record
            unmatched_ids.discard(record.id)
            old_chunks = manifest.get(record.id, PageChunks(record.url, record.title, ()))
            chunks = split_page(self.pages.prepare_page(page).record, self._chunk_size)
            input_digest = self._compute_input_digest(row)
            manifest[record.id] = PageChunks(record.url, record.title, tuple(chunks), input_digest)
            yield from self._diff_page(record, chunks, old_chunks)
        reasons = {removed.url: removed.reason for removed in self.pages.removed_records}
        for page_id in sorted(unmatched_ids):
            url = manifest[page_id].url
            # An unmatched page without a removed record can be damaged, and then keeps its chunks.
            if url in reasons or ExclusionReason.DAMAGED not in self.pages.stats.excluded_counts:
                reason = reasons.get(url, "The export does not select the page.")
                self._remove_page(page_id, url, manifest.pop(page_id), reason)

    def _compute_input_digest(self, row: PageRow) -> str:
        """Identify the stored version without reading it. A restored backup reuses ids, but not times."""
        settings_digest = self._get_settings_digest(self.pages.cleaner.get_boilerplate_lines(row.url))
        inputs = (row.blob_id, row.byte_offset, row.size, row.received_at, settings_digest)
        return hashlib.sha256(msgspec.json.encode(inputs)).hexdigest()[:32]

    def _compute_settings_digest(self, lines: BoilerplateLines) -> bytes:
        settings = (lines, self._chunk_size, self.pages.selection.exclude_thin)
        return hashlib.sha256(msgspec.json.encode(settings, order="deterministic")).digest()

    def _split_old_versions(
        self, page_id: str, url: str, versions: list[PageVersion] | None
    ) -> PageChunks | None:
        """Return the state of a consumer that may have applied any part of each of `versions`."""
        if not versions:
            return None
        id_lists = [
            [chunk_id for chunk_id, _, _ in _iter_page_chunks(page_id, version.markdown, self._chunk_size)]
            for version in versions
        ]
        all_ids = dict.fromkeys(chunk_id for chunk_ids in id_lists for chunk_id in chunk_ids)
        has_one_title = len({version.title for version in versions}) == 1
        common_ids = set(all_ids).intersection(*id_lists) if has_one_title else set()
        uncertain_ids = tuple(chunk_id for chunk_id in all_ids if chunk_id not in common_ids)
        return PageChunks(url, versions[0].title, tuple(all_ids)).mark_uncertain(uncertain_ids)

    def _diff_page(
        self, record: PageRecord, chunks: dict[str, Chunk], old_chunks: PageChunks | None
    ) -> list[Chunk]:
        """Record the removal of the obsolete `old_chunks`, and return the `chunks` to upsert."""
        obsolete_ids = [
            chunk_id for chunk_id in _list_old_ids(record.id, old_chunks) if chunk_id not in chunks
        ]
        self.removals += [
            ChunkRemoval(chunk_id, record.id, record.url, _REPLACED_REASON) for chunk_id in obsolete_ids
        ]
        current_ids = set(old_chunks.chunk_ids) if old_chunks and old_chunks.title == record.title else set()
        new_chunks = [chunk for chunk in chunks.values() if chunk.id not in current_ids]
        if changed_ids := (*obsolete_ids, *(chunk.id for chunk in new_chunks)):
            self._on_change(record.id, record.url, changed_ids)
        return new_chunks

    def _remove_page(self, page_id: str, url: str, old_chunks: PageChunks | None, reason: str) -> None:
        old_ids = _list_old_ids(page_id, old_chunks)
        self.removals += [ChunkRemoval(chunk_id, page_id, url, reason) for chunk_id in old_ids]
        self._on_change(page_id, url, old_ids)


def _list_old_ids(page_id: str, old_chunks: PageChunks | None) -> tuple[str, ...]:
    return old_chunks.chunk_ids + old_chunks.uncertain_ids if old_chunks else (page_id,)
