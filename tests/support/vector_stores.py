"""A simulated embedding server, and independent access to Qdrant and Chroma collections."""

import json
import random
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from crawlmon.model.action import EmbeddingSettings, Endpoint, VectorStoreKind, VectorTarget
from tests.support.wait import wait_until
from tests.support.web_site import SiteResponse, WebSite

API_KEY = "sk-private-embedding-key"
MODEL = "model-a"


def compute_vector(text, model=MODEL, dimension=48):
    generator = random.Random(f"{model}:{text}")
    return [generator.gauss() for _ in range(dimension)]


def build_json_response(body, status=200, **headers):
    return SiteResponse(json.dumps(body), status, "application/json", headers)


class EmbeddingServer(WebSite):
    """Returns its items in reverse order. `intercept(texts)` can return a route to replace the response."""

    def __init__(self):
        super().__init__()
        self.base_url = f"{self.url}/v1"
        self.batches = []  # The inputs of each successful request.
        self.served_model = None  # If set, it replaces the requested model.
        self.intercept = lambda texts: None
        self.routes["/v1/embeddings"] = self._embed_inputs

    def pop_texts(self):
        texts = [text for batch in self.batches for text in batch]
        self.batches.clear()
        return sorted(texts)

    def _embed_inputs(self, handler):
        request = json.loads(handler.body)
        texts = request["input"]
        if not (route := self.intercept(texts)):
            self.batches.append(texts)
            model, dimension = self.served_model or request["model"], request.get("dimensions", 48)
            items = [
                {"index": index, "embedding": compute_vector(text, model, dimension)}
                for index, text in enumerate(texts)
            ]
            route = build_json_response({"data": items[::-1], "usage": {"total_tokens": 7 * len(texts)}})
        route(handler)


@contextmanager
def run_chroma_server(directory):
    """Yield the URL of a real Chroma server."""
    pytest.importorskip("chromadb_rust_bindings", reason="chromadb cannot be installed on Python 3.15")
    (directory / "config.yaml").write_text(
        json.dumps({"port": 0, "listen_address": "127.0.0.1", "persist_path": str(directory / "data")})
    )
    # The `chroma` command calls this function, after a slow import of the client.
    source = "import chromadb_rust_bindings as bindings; bindings.cli(['chroma', 'run', 'config.yaml'])"
    with subprocess.Popen([sys.executable, "-c", source], cwd=directory, stdout=subprocess.DEVNULL) as server:
        try:
            (listener,) = wait_until(
                lambda: [
                    row for row in psutil.Process(server.pid).net_connections() if row.status == "LISTEN"
                ]
            )
            yield f"http://127.0.0.1:{listener.laddr.port}"
        finally:
            server.kill()


class _Database:
    def build_target(self, server, model=MODEL, dimensions=None, **fields):
        embedding = EmbeddingSettings(Endpoint(server.base_url), model, dimensions)
        return VectorTarget(**self.target_fields, collection=self.collection, embedding=embedding, **fields)

    def read_texts(self):
        return sorted(text for text, _metadata, _vector in self.read_points().values())


class QdrantDatabase(_Database):
    def __init__(self, path):
        self.collection = "docs"
        self.target_fields = {"store_kind": VectorStoreKind.QDRANT, "path": str(path)}

    def open_client(self, **options):
        from qdrant_client import QdrantClient

        return closing(QdrantClient(path=self.target_fields["path"], **options))

    def read_points(self):
        with self.open_client() as client:
            records, _ = client.scroll(self.collection, limit=10_000, with_vectors=True)
        return {row.id: (row.payload["page_content"], row.payload["metadata"], row.vector) for row in records}

    def delete_points(self, point_ids):
        with self.open_client() as client:
            client.delete(self.collection, list(point_ids))

    def drop_collection(self):
        with self.open_client() as client:
            client.delete_collection(self.collection)

    @contextmanager
    def open_langchain_store(self, embeddings):
        from langchain_qdrant import QdrantVectorStore
        from qdrant_client import models

        with self.open_client() as client:
            if not client.collection_exists(self.collection):
                client.create_collection(
                    self.collection, {"": models.VectorParams(size=48, distance="Cosine")}
                )
            yield QdrantVectorStore(client, self.collection, embeddings)


class QdrantServer(WebSite):
    """A simulated REST API over a client in local mode. As in strict mode, a filter requires an index."""

    def __init__(self, client):
        super().__init__()
        self.RequestHandlerClass = type(
            "Handler", (self.RequestHandlerClass,), {"do_PUT": self.RequestHandlerClass.do_POST}
        )
        self.default_route = self._handle_request
        self._client = client
        self._indexed_fields = set()

    def _handle_request(self, handler):
        from pydantic_core import to_jsonable_python

        _, _, name, *route = handler.path.partition("?")[0].split("/")
        result = self._call_client(name, handler.command, "/".join(route), json.loads(handler.body or "{}"))
        response = build_json_response({"result": to_jsonable_python(result), "status": "ok"})
        (SiteResponse("Index required", 400) if result is None else response)(handler)

    def _call_client(self, name, method, route, body):
        from qdrant_client import models

        client = self._client
        options = {"with_payload": body.get("with_payload"), "with_vectors": body.get("with_vector")}
        match method, route:
            case "GET", "exists":
                return {"exists": client.collection_exists(name)}
            case "GET", "":
                return client.get_collection(name)
            case "PUT", "":
                request = models.CreateCollection(**body)
                return client.create_collection(name, request.vectors, metadata=request.metadata)
            case "PUT", "index":
                self._indexed_fields.add(body["field_name"])
                return {"status": "completed"}
            case "PUT", "points":
                return client.upsert(name, models.PointsBatch(**body).batch)
            case "POST", "points":
                return client.retrieve(name, body["ids"], **options)
            case "POST", "points/delete":
                return client.delete(name, models.PointIdsList(**body))
            case "POST", "points/scroll":
                request = models.ScrollRequest(**body)
                if request.filter and request.filter.must[0].key not in self._indexed_fields:
                    return None
                # Short pages exercise the pagination.
                points, offset = client.scroll(
                    name, request.filter, limit=2, offset=request.offset, **options
                )
                return {"points": points, "next_page_offset": offset}


class ChromaDatabase(_Database):
    def __init__(self, url, client, collection):
        self.collection = collection
        self.target_fields = {"store_kind": VectorStoreKind.CHROMA, "endpoint": Endpoint(url)}
        self._client = client

    def read_points(self):
        result = self._client.get_collection(self.collection).get(
            include=["documents", "metadatas", "embeddings"]
        )
        rows = zip(result["documents"], result["metadatas"], result["embeddings"], strict=True)
        return dict(zip(result["ids"], rows, strict=True))

    def delete_points(self, point_ids):
        self._client.get_collection(self.collection).delete(list(point_ids))

    def drop_collection(self):
        self._client.delete_collection(self.collection)

    @contextmanager
    def open_langchain_store(self, embeddings):
        from langchain_chroma import Chroma

        yield Chroma(self.collection, embeddings, client=self._client)
