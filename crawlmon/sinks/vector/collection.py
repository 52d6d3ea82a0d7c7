"""The interface that the Qdrant and Chroma adapters implement."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from crawlmon.sinks.embeddings import Vector

OWNER_KEY = "crawlmon_owner"  # In a point's metadata.
MODEL_KEY = "crawlmon_embedding_model"  # In the metadata of a collection that crawlmon created.


class Point(NamedTuple):
    id: str
    vector: Vector
    text: str
    metadata: dict[str, str]


class PointLabel(NamedTuple):
    """The metadata that a sync compares. Each field is a metadata key."""

    page_id: str
    title: str
    site: str
    text_hash: str


class CollectionInfo(NamedTuple):
    dimension: int | None  # None until Chroma has stored a vector.
    model: str | None  # None if another program created the collection.


class Collection(Protocol):
    """The methods block, and raise the client library's exceptions."""

    def fetch_info(self) -> CollectionInfo | None:
        """Return None if the collection does not exist. Otherwise the methods for points can be called."""

    def create_collection(self, dimension: int, model: str) -> None:
        """Create it with cosine distance, unless another process just did."""

    def iter_label_pages(self, owner: str) -> Iterator[dict[str, PointLabel]]:
        """Yield the labels of the points of `owner` by id, one request at a time."""

    def fetch_points(self, point_ids: Sequence[str]) -> list[Point]:
        """Return the existing points, without metadata."""

    def fetch_sample(self, limit: int) -> list[Point]:
        """Return points of any owner, without metadata. `text` is empty if a point has none."""

    def upsert_points(self, points: Sequence[Point]) -> None: ...

    def delete_points(self, point_ids: Sequence[str]) -> None: ...

    def close(self) -> None: ...


def read_label(metadata: dict[str, object]) -> PointLabel:
    return PointLabel(*(str(metadata.get(key, "")) for key in PointLabel._fields))
