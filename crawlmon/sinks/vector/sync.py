"""Makes a site's points in a collection equal to its chunks.

The collection is the only record of what was delivered, so a sync is correct after any interruption, and
after another program has deleted points.
"""

import hashlib
import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import batched

from crawlmon.model import CrawlmonError
from crawlmon.model.action import VectorTarget
from crawlmon.pipeline.chunks import Chunk, ChunkManifest
from crawlmon.sinks.embeddings import (
    MAX_BATCH_INPUTS,
    EmbeddingClient,
    InputRejectedError,
    Vector,
    iter_embedding_batches,
)
from crawlmon.sinks.vector.collection import OWNER_KEY, CollectionInfo, Point, PointLabel
from crawlmon.sinks.vector.connection import CollectionConnection
from crawlmon.utils.formatting import pluralize

# After this many rejected chunks, _PROBE_TEXT shows whether the endpoint rejects every input.
_PROBE_REJECTION_COUNT = 3
_PROBE_TEXT = "test"
_SAMPLE_SIZE = 10
_DELETE_BATCH_SIZE = 250
# Below 1, because quantization, truncation or a prefix changes the vector of the same model.
_MIN_SAME_MODEL_SIMILARITY = 0.8


def iter_distinct_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """Yield the first of `chunks` with each text."""
    text_hashes = set()
    for chunk in chunks:
        if (text_hash := _hash_text(chunk.text)) not in text_hashes:
            text_hashes.add(text_hash)
            yield chunk


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class CollectionSync:
    """One sync of the points of `owner`, an id that no other site or data directory has.

    `save_vectors` durably records the vectors of a batch, by chunk id, before they are upserted.
    """

    def __init__(
        self,
        target: VectorTarget,
        connection: CollectionConnection,
        embedder: EmbeddingClient,
        *,
        owner: str,
        site_name: str,
        save_vectors: Callable[[dict[str, Vector]], object],
    ) -> None:
        self.embedded_count = 0
        self.reused_count = 0
        self.deleted_count = 0
        self._target = target
        self._collection = connection.collection
        self._call_client = connection.call_client
        self._embedder = embedder
        self._owner = owner
        self._namespace = uuid.uuid5(uuid.NAMESPACE_URL, owner)
        self._site_name = site_name
        self._save_vectors = save_vectors
        self._info: CollectionInfo | None = None
        self._labels: dict[str, PointLabel] = {}  # Of the owner's points, by id.
        self._rejections: list[tuple[Chunk, InputRejectedError]] = []
        self._incomplete_page_ids: set[str] = set()  # The pages with a rejected text.

    def load_collection(self, *, is_model_verified: bool) -> None:
        """List the owner's points. Raise CrawlmonError if the collection has another model.

        `is_model_verified` means that those points are known to be from the current endpoint and model.
        """
        if not self._load_info():
            return
        pages = self._collection.iter_label_pages(self._owner)
        while (labels := self._call_client(lambda: next(pages, None))) is not None:
            self._labels |= labels
        if self._labels and not is_model_verified:
            point_ids = list(self._labels)[:_SAMPLE_SIZE]
            self._compare_sample(self._call_client(partial(self._collection.fetch_points, point_ids)))
        elif not self._labels and self._info and not self._info.model and not self._target.assume_same_model:
            sample = self._call_client(partial(self._collection.fetch_sample, _SAMPLE_SIZE))
            self._compare_sample(sample, " If it is the same model, edit the action to skip this check.")

    def is_chunk_current(self, page_id: str, title: str, chunk_id: str) -> bool:
        label = self._labels.get(self._get_point_id(chunk_id))
        return label is not None and label == (page_id, title, self._site_name, label.text_hash)

    def upsert_chunks(
        self, read_chunks: Callable[[], Iterable[Chunk]], saved_vectors: dict[str, Vector]
    ) -> None:
        """Upsert the chunks that are not current. `saved_vectors` is the last argument of `save_vectors`."""
        # These are first, because the next batch replaces the saved vectors.
        self._upsert_known_vectors(read_chunks() if saved_vectors else (), saved_vectors)

        def iter_pending_chunks() -> Iterator[Chunk]:
            for chunk in read_chunks():
                if not self.is_chunk_current(chunk.page_id, chunk.title, chunk.id):
                    yield chunk

        if self._labels:
            self._copy_vectors(iter_pending_chunks())
        for chunks in iter_embedding_batches(iter_distinct_chunks(iter_pending_chunks())):
            self._embed_chunks(chunks)
        self._copy_vectors(iter_pending_chunks())
        if self._rejections:
            self._incomplete_page_ids = {chunk.page_id for chunk in iter_pending_chunks()}

    def delete_obsolete_points(self, manifest: ChunkManifest) -> None:
        """Delete the owner's points that `manifest` lacks. A page with a rejected chunk keeps its points."""
        current_ids = {
            self._get_point_id(chunk_id) for page in manifest.values() for chunk_id in page.chunk_ids
        }
        obsolete_ids = [
            point_id
            for point_id, label in self._labels.items()
            if point_id not in current_ids and label.page_id not in self._incomplete_page_ids
        ]
        for batch in batched(obsolete_ids, _DELETE_BATCH_SIZE, strict=False):
            self._call_client(partial(self._collection.delete_points, batch))
            self.deleted_count += len(batch)

    def raise_if_rejected(self) -> None:
        if self._rejections:
            chunk, error = self._rejections[0]
            raise CrawlmonError(
                f"{error} It rejected {pluralize(len(self._rejections), 'chunk')}; the first has "
                f"{len(chunk.text):,} characters and is from {chunk.url}. "
                "Check the model's name, or reduce the chunk size to its input limit."
            )

    def _get_point_id(self, chunk_id: str) -> str:
        """Two sites that crawl one URL have the same chunk ids. Qdrant requires a UUID."""
        return str(uuid.uuid5(self._namespace, chunk_id))

    def _load_info(self) -> bool:
        """Return whether the collection exists. Raise CrawlmonError if it contradicts the settings."""
        self._info = self._call_client(self._collection.fetch_info)
        settings = self._target.embedding
        if self._info and self._info.model not in (None, settings.model):
            raise CrawlmonError(
                f"The collection {self._target.collection} has vectors of the model "
                f"{self._info.model!r:.200}, not {settings.model!r}. Use another collection, or drop it."
            )
        if settings.dimensions:
            self._validate_dimension(settings.dimensions)
        return self._info is not None

    def _validate_dimension(self, dimension: int) -> None:
        if self._info and self._info.dimension not in (None, dimension):
            raise CrawlmonError(
                f"The collection {self._target.collection} has {self._info.dimension:,} dimensions, but "
                f"{self._target.embedding.model} has {dimension:,}. Use another collection, or drop this one."
            )

    def _compare_sample(self, points: list[Point], advice: str = "") -> None:
        """Embed the shortest text of `points`, and raise CrawlmonError unless that reproduces its vector."""
        points = [point for point in points if point.text.strip()]
        if (point := min(points, key=lambda point: len(point.text), default=None)) is None:
            return
        (vector,) = self._embedder.embed_texts([point.text])
        self._validate_dimension(len(vector))
        magnitude = math.hypot(*vector) * math.hypot(*point.vector)
        similarity = math.sumprod(vector, point.vector) / magnitude if magnitude else 0
        if similarity < _MIN_SAME_MODEL_SIMILARITY:
            raise CrawlmonError(
                f"The collection {self._target.collection} has vectors of another model: a stored vector has "
                f"a cosine similarity of {similarity:.2f} to that of {self._target.embedding.model} for the "
                f"same text. Use another collection, or drop this one.{advice}"
            )

    def _embed_chunks(self, chunks: list[Chunk]) -> None:
        """Bisect a rejected batch, which finds both a lower batch limit and an input that is too long."""
        try:
            vectors = self._embedder.embed_texts([chunk.text for chunk in chunks])
        except InputRejectedError as error:
            if middle := len(chunks) // 2:
                self._embed_chunks(chunks[:middle])
                self._embed_chunks(chunks[middle:])
            else:
                self._rejections.append((chunks[0], error))
                if len(self._rejections) == _PROBE_REJECTION_COUNT:
                    self._embedder.embed_texts([_PROBE_TEXT])
            return
        vectors_by_id = {chunk.id: vector for chunk, vector in zip(chunks, vectors, strict=True)}
        self._save_vectors(vectors_by_id)
        self.embedded_count += len(chunks)
        self._upsert_points(chunks, vectors_by_id)

    def _copy_vectors(self, chunks: Iterable[Chunk]) -> None:
        """Upsert those of `chunks` whose text one of the owner's points has, with that point's vector."""
        ids_by_hash = {label.text_hash: point_id for point_id, label in self._labels.items()}
        pairs = (
            (chunk, point_id) for chunk in chunks if (point_id := ids_by_hash.get(_hash_text(chunk.text)))
        )
        for batch in batched(pairs, MAX_BATCH_INPUTS, strict=False):
            point_ids = list({point_id for _, point_id in batch})
            points = self._call_client(partial(self._collection.fetch_points, point_ids))
            vectors = {point.id: point.vector for point in points}
            self._upsert_known_vectors(
                (chunk for chunk, _ in batch),
                {chunk.id: vectors[point_id] for chunk, point_id in batch if point_id in vectors},
            )

    def _upsert_known_vectors(self, chunks: Iterable[Chunk], vectors: dict[str, Vector]) -> None:
        if known_chunks := [chunk for chunk in chunks if chunk.id in vectors]:
            self._upsert_points(known_chunks, vectors)
            self.reused_count += len(known_chunks)

    def _upsert_points(self, chunks: list[Chunk], vectors: dict[str, Vector]) -> None:
        dimension = len(vectors[chunks[0].id])
        if self._info is None:
            self._call_client(
                partial(self._collection.create_collection, dimension, self._target.embedding.model)
            )
        if self._info is None or self._info.dimension is None:
            self._load_info()
        self._validate_dimension(dimension)
        labels = {
            self._get_point_id(chunk.id): PointLabel(
                chunk.page_id, chunk.title, self._site_name, _hash_text(chunk.text)
            )
            for chunk in chunks
        }
        points = [
            Point(point_id, vectors[chunk.id], chunk.text, label._asdict() | self._build_metadata(chunk))
            for chunk, (point_id, label) in zip(chunks, labels.items(), strict=True)
        ]
        self._call_client(partial(self._collection.upsert_points, points))
        self._labels |= labels

    def _build_metadata(self, chunk: Chunk) -> dict[str, str]:
        return {
            "source": chunk.url,
            "headings": " > ".join(chunk.headings),  # Chroma rejects an empty list.
            "chunk_id": chunk.id,
            OWNER_KEY: self._owner,
        }
