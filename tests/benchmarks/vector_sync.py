"""Measures the syncs of a vector store action on real text, with simulated embeddings.

    python -m tests.benchmarks.vector_sync CORPUS qdrant|chroma

CORPUS has week1.json and week2.json, two crawls in Firecrawl's format.
"""

import argparse
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from crawlmon.model import CrawlRequest
from crawlmon.model.site import SiteSettings
from crawlmon.services.action_vector_settings import save_vector_action
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks.chunks import measure_command
from tests.support.crawls import add_reconciled_crawl
from tests.support.vector_stores import ChromaDatabase, EmbeddingServer, QdrantDatabase, run_chroma_server

_DIMENSIONS = 384


def measure_syncs(store, corpus, target, server):
    context = create_context(store)
    request = CrawlRequest(urls=("https://a.example",))  # Never requested.
    site = add_site(context, SiteSettings(name="manuals", source="builtin", request=request))
    save_vector_action(context, site.id, target)
    for label, file_name in (("first", "week1.json"), ("changed", "week2.json"), ("unchanged", None)):
        if file_name:
            documents = json.loads((corpus / file_name).read_bytes())["data"]
            record_run(store, site.id, add_reconciled_crawl(store, label, documents).id)
        start_time = time.monotonic()
        cpu_seconds = measure_command(store, "-m", "crawlmon", "site", "action", "run", "manuals")
        print(
            f"{label}: {len(server.batches)} requests, {len(server.pop_texts())} chunks, "
            f"{cpu_seconds:.1f} CPU-s, {time.monotonic() - start_time:.1f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("kind", choices=["qdrant", "chroma"])
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(EmbeddingServer())
        if arguments.kind == "chroma":
            database = ChromaDatabase(stack.enter_context(run_chroma_server(directory)), None, "docs")
        else:
            database = QdrantDatabase(directory / "qdrant")
        store = stack.enter_context(Store(DataDirectory(directory / "home")))
        measure_syncs(store, arguments.corpus, database.build_target(server, dimensions=_DIMENSIONS), server)


if __name__ == "__main__":
    main()
