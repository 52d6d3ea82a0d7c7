"""The delta of a command in the chunks format: only new chunks, and the ids to delete.

A command that fails may have applied any part of its delta, so the manifest that is saved before it runs has
each chunk of the delta as uncertain.
"""

from pathlib import Path

from msgspec import Struct

from crawlmon.export import ExportReport
from crawlmon.model.action import Action
from crawlmon.pipeline.chunks import ChunkManifest, PageChunks
from crawlmon.pipeline.records import compute_stable_id
from crawlmon.services.action_export import export_snapshot
from crawlmon.store import Store

_NO_CHUNKS = PageChunks("", "", ())


class _ConsumerState(Struct, tag="consumer_chunks"):
    manifest: ChunkManifest


def export_chunk_delta(store: Store, action: Action, output: Path, deadline: float) -> ExportReport:
    """Write the delta. Once the command has succeeded, pass the report's manifest to `save_manifest`."""
    state = store.actions.read_state(action.id, _ConsumerState)
    old_manifest = state.manifest if state else _build_initial_manifest(store, action)
    if action.delivered_revision == 0:
        old_manifest = {
            page_id: page.mark_uncertain(page.chunk_ids) for page_id, page in old_manifest.items()
        }
    report = export_snapshot(store, action, output, deadline, chunk_manifest=old_manifest)
    new_manifest = report.chunk_manifest or {}
    pending_manifest = {
        page_id: _merge_versions(old_manifest.get(page_id, _NO_CHUNKS), new_manifest.get(page_id, _NO_CHUNKS))
        for page_id in old_manifest | new_manifest
    }
    save_manifest(store, action, pending_manifest)
    return report


def save_manifest(store: Store, action: Action, manifest: ChunkManifest) -> None:
    with store.write():
        store.actions.save_state(action.id, _ConsumerState(manifest))


def _build_initial_manifest(store: Store, action: Action) -> ChunkManifest:
    """If earlier attempts left no state, as in a restored backup, the removed list gets each page's id."""
    manifest = {}
    if len(store.actions.list_attempts(action.id, 2)) > 1:
        for entry in store.snapshots.list_entries_since(action.site_id, 0):
            page_id = compute_stable_id(entry.url, 1)
            manifest[page_id] = PageChunks(entry.url, "", ()).mark_uncertain((page_id,))
    return manifest


def _merge_versions(old_page: PageChunks, new_page: PageChunks) -> PageChunks:
    if old_page == new_page:
        return new_page
    common_ids = (
        set(old_page.chunk_ids) & set(new_page.chunk_ids) if old_page.title == new_page.title else set()
    )
    all_ids = old_page.chunk_ids + old_page.uncertain_ids + new_page.chunk_ids
    page = old_page if new_page is _NO_CHUNKS else new_page
    return page.mark_uncertain(tuple(chunk_id for chunk_id in all_ids if chunk_id not in common_ids))
