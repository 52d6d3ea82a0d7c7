"""A collection of a Qdrant server, or of a directory in the client's local mode."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from qdrant_client import QdrantClient, models
from qdrant_client.http.exceptions import UnexpectedResponse

from crawlmon.model import CrawlmonError
from crawlmon.model.action import VectorTarget
from crawlmon.net.http_client import find_proxy, get_ssl_context
from crawlmon.sinks.vector.collection import (
    MODEL_KEY,
    OWNER_KEY,
    CollectionInfo,
    Point,
    PointLabel,
    read_label,
)

# The payload keys of LangChain's QdrantVectorStore.
_TEXT_KEY = "page_content"
_METADATA_KEY = "metadata"
_OWNER_FIELD = f"{_METADATA_KEY}.{OWNER_KEY}"
_SCROLL_LIMIT = 1000
_REQUEST_TIMEOUT_SECONDS = 120


class QdrantCollection:
    def __init__(self, target: VectorTarget, api_key: str) -> None:
        self._name = target.collection
        self._is_local = bool(target.path)
        self._has_owner_index = False
        # Local mode warns about its size on the terminal of whichever process started the worker.
        warnings.filterwarnings("ignore", "Local mode is not recommended")
        if self._is_local:
            self._client = QdrantClient(path=target.path, force_disable_check_same_thread=True)
        else:
            self._client = QdrantClient(
                url=target.endpoint.url,
                port=None,  # Otherwise a URL without a port means 6333.
                headers={"api-key": api_key} if api_key else None,
                timeout=_REQUEST_TIMEOUT_SECONDS,
                check_compatibility=False,
                verify=get_ssl_context(),
                proxy=find_proxy(target.endpoint.url),
                trust_env=False,
            )

    def fetch_info(self) -> CollectionInfo | None:
        if not self._client.collection_exists(self._name):
            return None
        info = self._client.get_collection(self._name)
        self._has_owner_index = _OWNER_FIELD in info.payload_schema
        vectors = info.config.params.vectors
        parameters = vectors.get("") if isinstance(vectors, dict) else vectors
        if parameters is None:
            raise CrawlmonError(
                f"The collection {self._name} has only named vectors, and crawlmon writes the unnamed one. "
                "Use another collection."
            )
        return CollectionInfo(parameters.size, (info.config.metadata or {}).get(MODEL_KEY))

    def create_collection(self, dimension: int, model: str) -> None:
        parameters = models.VectorParams(size=dimension, distance=models.Distance.COSINE)
        try:
            self._client.create_collection(self._name, parameters, metadata={MODEL_KEY: model})
        except UnexpectedResponse:
            if not self._client.collection_exists(self._name):
                raise
        self._create_owner_index()

    def iter_label_pages(self, owner: str) -> Iterator[dict[str, PointLabel]]:
        self._create_owner_index()
        condition = models.FieldCondition(key=_OWNER_FIELD, match=models.MatchValue(value=owner))
        offset = None
        while True:
            records, offset = self._client.scroll(
                self._name,
                scroll_filter=models.Filter(must=[condition]),
                # Local mode scans the whole collection for each call.
                limit=sys.maxsize if self._is_local else _SCROLL_LIMIT,
                offset=offset,
                with_payload=[_METADATA_KEY],
            )
            yield {str(record.id): read_label(record.payload[_METADATA_KEY]) for record in records}
            if offset is None:
                return

    def fetch_points(self, point_ids: Sequence[str]) -> list[Point]:
        return _convert_records(self._client.retrieve(self._name, point_ids, with_vectors=True))

    def fetch_sample(self, limit: int) -> list[Point]:
        return _convert_records(self._client.scroll(self._name, limit=limit, with_vectors=True)[0])

    def upsert_points(self, points: Sequence[Point]) -> None:
        batch = models.Batch(
            ids=[point.id for point in points],
            vectors=[point.vector for point in points],
            payloads=[{_TEXT_KEY: point.text, _METADATA_KEY: point.metadata} for point in points],
        )
        self._client.upsert(self._name, batch, wait=True)

    def delete_points(self, point_ids: Sequence[str]) -> None:
        self._client.delete(self._name, models.PointIdsList(points=list(point_ids)), wait=True)

    def close(self) -> None:
        self._client.close()

    def _create_owner_index(self) -> None:
        """A server in strict mode rejects a filter on a field without an index."""
        if not (self._is_local or self._has_owner_index):
            self._client.create_payload_index(self._name, _OWNER_FIELD, models.PayloadSchemaType.KEYWORD)
            self._has_owner_index = True


def _convert_records(records: list[Any]) -> list[Point]:
    points = []
    for record in records:
        vector = record.vector.get("") if isinstance(record.vector, dict) else record.vector
        text = (record.payload or {}).get(_TEXT_KEY)
        if vector:
            points.append(Point(str(record.id), vector, text if isinstance(text, str) else "", {}))
    return points
