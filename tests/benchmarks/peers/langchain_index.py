"""Indexes two crawls with LangChain, and prints the measurements of tests/benchmarks/chunks.py as JSON.

Usage: python langchain_index.py OLD_CRAWL NEW_CRAWL TEXTS_OUTPUT. Requires langchain-text-splitters.
"""

import json
import sys
import time
from pathlib import Path

from langchain_core.indexing import InMemoryRecordManager, index
from langchain_core.vectorstores import VectorStore
from langchain_text_splitters import RecursiveCharacterTextSplitter


class RecordingStore(VectorStore):
    """Records the texts that a vector store would embed."""

    def __init__(self):
        self.texts = []

    def add_documents(self, documents, **_):
        self.texts += [(document.metadata["source"], document.page_content) for document in documents]

    def delete(self, ids=None, **_):
        return True

    def similarity_search(self, *_, **__):
        raise NotImplementedError

    @classmethod
    def from_texts(cls, *_, **__):
        raise NotImplementedError


def index_crawl(path, record_manager):
    pages = json.loads(Path(path).read_bytes())["data"]
    documents = RecursiveCharacterTextSplitter(chunk_size=2000, chunk_overlap=0).create_documents(
        [page["markdown"] for page in pages], [{"source": page["metadata"]["sourceURL"]} for page in pages]
    )
    store = RecordingStore()
    index(documents, record_manager, store, cleanup="full", source_id_key="source", key_encoder="sha256")
    return store.texts


def run_peer(old_path, new_path, texts_path):
    startup_seconds = time.process_time()
    record_manager = InMemoryRecordManager("benchmark")
    Path(texts_path).write_text(json.dumps(index_crawl(old_path, record_manager)))
    start_time = time.process_time()
    chunk_count = len(index_crawl(new_path, record_manager))
    cpu_seconds = time.process_time() - start_time
    print(
        json.dumps(
            {"chunk_count": chunk_count, "cpu_seconds": cpu_seconds, "startup_seconds": startup_seconds}
        )
    )


if __name__ == "__main__":
    run_peer(*sys.argv[1:])
