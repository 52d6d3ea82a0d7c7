"""A collection of a Chroma server."""

import os
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import chromadb
from chromadb.errors import NotFoundError

from crawlmon.model.action import VectorTarget
from crawlmon.net.http_client import find_proxy
from crawlmon.sinks.vector.collection import (
    MODEL_KEY,
    OWNER_KEY,
    CollectionInfo,
    Point,
    PointLabel,
    read_label,
)

_FALLBACK_READ_LIMIT = 300


class ChromaCollection:
    def __init__(self, target: VectorTarget, api_key: str) -> None:
        self._name = target.collection
        self._collection: Any = None
        settings = chromadb.Settings(
            _env_file=None,  # The default is `.env` in the working directory.
            anonymized_telemetry=False,
            chroma_otel_granularity=None,
            chroma_overwrite_singleton_tenant_database_access_from_auth=True,
        )
        headers = {"Authorization": f"Bearer {api_key}", "X-Chroma-Token": api_key} if api_key else None
        # The client has no proxy setting. It reads the environment once, and would proxy a private host.
        old_value = os.environ.get("no_proxy")  # The lower-case name has precedence.
        if find_proxy(target.endpoint.url) is None:
            os.environ["no_proxy"] = "*"
        try:
            self._client = chromadb.HttpClient(target.endpoint.url, headers=headers, settings=settings)
        finally:
            os.environ.pop("no_proxy", None)
            os.environ.update({} if old_value is None else {"no_proxy": old_value})

    def fetch_info(self) -> CollectionInfo | None:
        try:
            self._collection = self._client.get_collection(self._name, embedding_function=None)
        except NotFoundError:
            return None
        model = (self._collection.metadata or {}).get(MODEL_KEY)
        return CollectionInfo(self._collection.get_model().dimension, model)

    def create_collection(self, dimension: int, model: str) -> None:
        self._client.get_or_create_collection(
            self._name,
            configuration={"hnsw": {"space": "cosine"}},
            metadata={MODEL_KEY: model},
            embedding_function=None,
        )

    def iter_label_pages(self, owner: str) -> Iterator[dict[str, PointLabel]]:
        # The server evaluates the filter again for each page, so pages are as large as it permits.
        limit, offset = self._client.get_max_batch_size(), 0
        while True:
            try:
                result = self._collection.get(
                    where={OWNER_KEY: owner}, limit=limit, offset=offset, include=["metadatas"]
                )
            except Exception:  # A server can have a lower quota for reads. The type of its error varies.
                if limit <= _FALLBACK_READ_LIMIT:
                    raise
                limit = _FALLBACK_READ_LIMIT
                continue
            yield dict(zip(result["ids"], map(read_label, result["metadatas"]), strict=True))
            if len(result["ids"]) < limit:
                return
            offset += limit

    def fetch_points(self, point_ids: Sequence[str]) -> list[Point]:
        return self._select_points(ids=list(point_ids))

    def fetch_sample(self, limit: int) -> list[Point]:
        return self._select_points(limit=limit)

    def upsert_points(self, points: Sequence[Point]) -> None:
        for batch in batched(points, self._client.get_max_batch_size(), strict=False):
            ids, vectors, texts, metadatas = map(list, zip(*batch, strict=True))
            # A null character corrupts the server's full-text index.
            documents = [text.replace("\0", "\ufffd") for text in texts]
            self._collection.upsert(ids, embeddings=vectors, documents=documents, metadatas=metadatas)

    def delete_points(self, point_ids: Sequence[str]) -> None:
        self._collection.delete(list(point_ids))

    def close(self) -> None:
        self._client.close()

    def _select_points(self, **selector: object) -> list[Point]:
        result = self._collection.get(**selector, include=["embeddings", "documents"])
        rows = zip(result["ids"], result["embeddings"], result["documents"], strict=True)
        return [Point(point_id, vector.tolist(), text or "", {}) for point_id, vector, text in rows]
