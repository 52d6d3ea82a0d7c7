"""Syncs a site's chunks to a vector store, and estimates their tokens. Runs in a worker process."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crawlmon.model import CrawlmonError
from crawlmon.model.action import Action, DeliveryResult, VectorTarget
from crawlmon.model.site import Site
from crawlmon.pipeline.chunks import Chunk, ChunkManifest
from crawlmon.services.action_export import (
    create_delta_directory,
    export_snapshot,
    format_timeout_error,
)
from crawlmon.services.action_keys import read_endpoint_key
from crawlmon.services.vector_owners import get_owner
from crawlmon.sinks.embeddings import EmbeddingClient, Vector, estimate_tokens
from crawlmon.sinks.vector.connection import CollectionConnection
from crawlmon.sinks.vector.sync import CollectionSync, iter_distinct_chunks
from crawlmon.store import Store
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.formatting import pluralize

_MAX_SAMPLED_PAGES = 2000

type _ModelIdentity = tuple[str, str, int | None]  # The endpoint's URL, the model and the dimensions.


class _SyncCache(Struct, tag="vector_cache"):
    """Saves work, and is not needed for a correct sync."""

    manifest: ChunkManifest = {}  # The last chunk ids of each page, whether or not they were delivered.
    verified_for: tuple[_ModelIdentity, str, str] | None = None  # With the location and the collection.


class _EmbeddedBatch(Struct, tag="embedded_batch"):
    """The vectors that were paid for last, and may not be upserted yet."""

    model_identity: _ModelIdentity
    vectors: dict[str, Vector]


def sync_collection(
    store: Store, action: Action, target: VectorTarget, site: Site, deadline: float
) -> DeliveryResult:
    secret_store = SecretStore(store.data_directory)
    settings = target.embedding
    identity = (settings.endpoint.url, settings.model, settings.dimensions)
    embedder = EmbeddingClient(settings, read_endpoint_key(secret_store, settings.endpoint), deadline)
    try:
        connection = CollectionConnection(target, read_endpoint_key(secret_store, target.endpoint), deadline)
    except TimeoutError:
        return DeliveryResult(error_message=format_timeout_error(action))

    def save_state(state: Struct) -> None:
        with store.write():
            store.actions.save_state(action.id, state)

    def save_vectors(vectors: dict[str, Vector]) -> None:
        save_state(_EmbeddedBatch(identity, vectors))
        # A first sync can take hours, and each further batch costs money.
        if (current_action := store.actions.get_by_id(action.id)) is None or current_action.target != target:
            raise CrawlmonError("The sync was stopped, because the action was edited or removed.")

    sync = CollectionSync(
        target,
        connection,
        embedder,
        owner=get_owner(store, site),
        site_name=site.name,
        save_vectors=save_vectors,
    )
    cache = store.actions.read_state(action.id, _SyncCache) or _SyncCache()
    batch = store.actions.read_state(action.id, _EmbeddedBatch)
    saved_vectors = batch.vectors if batch and batch.model_identity == identity else {}
    verified_for = (identity, target.location, target.collection)
    try:
        with closing(connection), create_delta_directory(store, action) as directory:
            sync.load_collection(is_model_verified=cache.verified_for == verified_for)
            path = directory / "chunks.jsonl"
            delivered_manifest = _filter_manifest(cache.manifest, sync.is_chunk_current)
            report = export_snapshot(store, action, path, deadline, chunk_manifest=delivered_manifest)
            manifest = report.chunk_manifest or {}
            save_state(_SyncCache(manifest, verified_for))
            sync.upsert_chunks(partial(_read_chunks, path), saved_vectors)
            save_state(_EmbeddedBatch(identity, {}))
            sync.delete_obsolete_points(manifest)
            sync.raise_if_rejected()
    except (CrawlmonError, TimeoutError) as error:
        message = format_timeout_error(action) if isinstance(error, TimeoutError) else str(error)
        summary = f"Before that: {_describe_work(sync, embedder)}." if sync.embedded_count else ""
        return DeliveryResult(error_message=message, summary=summary)
    revision = report.snapshot_revision or 0
    return DeliveryResult(
        revision=revision, summary=f"Revision {revision}: {_describe_work(sync, embedder)}."
    )


def describe_first_sync(store: Store, site_id: int, target: VectorTarget) -> str:
    """Describe the snapshot's chunks and tokens, from up to `_MAX_SAMPLED_PAGES`. Sends no request."""
    site = store.sites.require_by_id(site_id)
    if site.updated_at is None:
        return (
            f"{site.name} has no accepted run, so its tokens cannot be counted. "
            "Every page of the first accepted run will be embedded."
        )
    sizes = {page.id: page.size for page in store.pages.iter_pages(site.snapshot_crawl_id, site.page_count)}
    # A systematic sample in order of size, because a few large pages can have much of a site's text.
    step = max(math.ceil(len(sizes) / _MAX_SAMPLED_PAGES), 1)
    page_ids = tuple(sorted(sizes, key=sizes.__getitem__)[step // 2 :: step])
    with tempfile.TemporaryDirectory(prefix="crawlmon-") as directory:
        path = Path(directory, "chunks.jsonl")
        export_snapshot(store, Action(site_id=site_id, target=target), path, math.inf, page_ids=page_ids)
        token_counts = [estimate_tokens(chunk.text) for chunk in iter_distinct_chunks(_read_chunks(path))]
    scale = sum(sizes.values()) / (sum(sizes[page_id] for page_id in page_ids) or 1)
    chunk_count, token_count = round(len(token_counts) * scale), round(sum(token_counts) * scale)
    totals = (
        f"{pluralize(chunk_count, 'chunk')} of {pluralize(site.page_count, 'page')}: "
        f"about {pluralize(token_count, 'token')}"
    )
    if step == 1:
        return f"The first sync embeds {totals}."
    return (
        f"The first sync embeds an estimated {totals}, from a sample of {pluralize(len(page_ids), 'page')}. "
        "Both are lower if pages share text."
    )


def _describe_work(sync: CollectionSync, embedder: EmbeddingClient) -> str:
    reused_text = f"{sync.reused_count:,} written without embedding, " if sync.reused_count else ""
    return (
        f"{pluralize(sync.embedded_count, 'chunk')} embedded ({pluralize(embedder.token_count, 'token')}), "
        f"{reused_text}{sync.deleted_count:,} deleted"
    )


def _read_chunks(path: Path) -> Iterator[Chunk]:
    with path.open("rb") as file:
        yield from map(msgspec.json.Decoder(Chunk).decode, file)


def _filter_manifest(manifest: ChunkManifest, has_chunk: Callable[[str, str, str], bool]) -> ChunkManifest:
    """Return `manifest` with only the chunks for which `has_chunk(page_id, title, chunk_id)` is true."""
    filtered = {}
    for page_id, page in manifest.items():
        chunk_ids = tuple(chunk_id for chunk_id in page.chunk_ids if has_chunk(page_id, page.title, chunk_id))
        is_complete = chunk_ids == page.chunk_ids
        filtered[page_id] = page if is_complete else replace(page, chunk_ids=chunk_ids, input_digest="")
    return filtered
