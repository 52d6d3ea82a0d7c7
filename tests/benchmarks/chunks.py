"""Measures cleaning and chunking on real text, beside LangChain's recursive splitter and `index()`.

    python -m tests.benchmarks.chunks quality CORPUS [--site NAME]...
    python -m tests.benchmarks.chunks sync CORPUS --peer-python PYTHON
    python -m tests.benchmarks.chunks retrieval CORPUS --peer-python PYTHON [--cache FILE]

CORPUS has week1.json and week2.json, two crawls in Firecrawl's format, and truth.jsonl, with the `site`,
`url`, `title`, `markdown` and `main_markdown` of each page. PYTHON has langchain-text-splitters and, for
`retrieval`, onnxruntime, tokenizers and huggingface-hub.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

from crawlmon.analysis.assessment import assess_crawl
from crawlmon.model import CrawlRequest
from crawlmon.model.site import SiteSettings
from crawlmon.pipeline.cleaning import learn_snapshot_boilerplate
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.system.data_directory import DataDirectory
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.exports import export_to_path, read_jsonl

_PEERS = Path(__file__).parent / "peers"
_CLI = ("-m", "crawlmon")
# The export of the window's "Changed since" and of a command action.
_REVISION_SCRIPT = """
import sys
from crawlmon.export import ExportRequest, PageSelection, export_crawl
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
crawl_id, revision, output = sys.argv[1:]
selection = PageSelection(since_revision=int(revision))
request = ExportRequest(
    crawl_id=int(crawl_id), format_name="chunks", output=output, selection=selection, overwrite=True
)
with Store(DataDirectory.from_environment()) as store:
    export_crawl(store, request)
"""
# Independent of the product's link parser.
_TARGET_PATTERN = re.compile(r'\]\((?:[^()\s]|\([^()\s]*\))*(?: "(?:[^"\\\n]|\\.)*")?\)')


def count_words(markdown):
    return Counter(re.findall(r"[^\W_]+", re.sub(r"[\[\]]", "", _TARGET_PATTERN.sub("", markdown))))


def measure_quality(store, directory, arguments):
    """Compare the words of each page's chunks with those of its main element, as multisets."""
    pages_by_site = defaultdict(list)
    for page in read_jsonl(arguments.corpus / "truth.jsonl"):
        if not arguments.site or page["site"] in arguments.site:
            pages_by_site[page["site"]].append(page)
    for site, pages in pages_by_site.items():
        documents = [build_document(page["url"], page["markdown"], page["title"]) for page in pages]
        crawl = add_reconciled_crawl(store, site, documents)
        report = export_to_path(store, crawl, directory / site, "chunks")
        words_by_url, headings_by_url = defaultdict(Counter), defaultdict(set)
        for chunk in read_jsonl(directory / site):
            words_by_url[chunk["url"]] += count_words(chunk["text"])
            headings_by_url[chunk["url"]].update(chunk["headings"])
        totals = Counter()
        for page in pages:
            if page["main_markdown"] is None:
                continue
            main_words, kept_words = count_words(page["main_markdown"]), words_by_url[page["url"]]
            boilerplate_words = count_words(page["markdown"]) - main_words
            heading_words = count_words(" ".join(headings_by_url[page["url"]]))
            totals["main"] += main_words.total()
            totals["lost"] += (main_words - kept_words - heading_words).total()
            totals["boilerplate"] += boilerplate_words.total()
            totals["kept"] += ((kept_words - main_words) & boilerplate_words).total()
        print(
            f"{site}: {len(pages)} pages, {report.withheld_count} suspect; "
            f"{totals['lost'] / totals['main']:.2%} of {totals['main']} content words lost; "
            f"{1 - totals['kept'] / totals['boilerplate']:.1%} of {totals['boilerplate']} "
            "boilerplate words removed",
            flush=True,
        )


def measure_retrieval(store, directory, arguments):
    pages = [page for page in read_jsonl(arguments.corpus / "truth.jsonl") if page["site"] == "git"]
    documents = [build_document(page["url"], page["markdown"], page["title"]) for page in pages]
    export_to_path(store, add_reconciled_crawl(store, "git", documents), directory / "chunks", "chunks")
    question_lines = (Path(__file__).parent / "data/git_manual_questions.txt").read_text().splitlines()
    peer_input = {
        "pages": [page["markdown"] for page in pages],
        "chunks": [chunk["text"] for chunk in read_jsonl(directory / "chunks")],
        "questions": [line.split(" | ") for line in question_lines if not line.startswith("#")],
    }
    input_path, cache_path = directory / "input.json", arguments.cache or directory / "embeddings.db"
    input_path.write_text(json.dumps(peer_input))
    subprocess.check_call([arguments.peer_python, _PEERS / "minilm_retrieval.py", input_path, cache_path])


def count_tokens(texts):
    """Approximate a tokenizer: a token is a punctuation character, or up to 8 letters or 3 digits."""
    return sum(len(re.findall(r"[^\W\d_]{1,8}|\d{1,3}|\S", text)) for text in texts)


def measure_command(store, *arguments):
    """Run Python with `arguments`. Return its CPU seconds, startup included."""
    environment = os.environ | {"CRAWLMON_HOME": str(store.data_directory.path)}
    start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.check_output([sys.executable, *arguments], env=environment)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def measure_sync(store, directory, arguments):
    paths = [arguments.corpus / f"week{week}.json" for week in (1, 2)]
    texts_path, output = directory / "texts.json", directory / "chunks.jsonl"
    peer_command = [arguments.peer_python, _PEERS / "langchain_index.py", *paths, texts_path]
    peer = json.loads(subprocess.check_output(peer_command))
    peer_seconds = peer["startup_seconds"] + peer["cpu_seconds"]
    print(
        f"changed, LangChain: {peer['chunk_count']} chunks, {peer_seconds:.2f} CPU-s, "
        f"of which {peer['startup_seconds']:.2f} are startup"
    )
    old_documents, new_documents = (json.loads(path.read_bytes())["data"] for path in paths)
    restyled_documents = [
        page | {"markdown": f"![Logo](/new.svg)\n\n- [Blog](/blog)\n\n{page['markdown']}\n\nA new footer.\n"}
        for page in new_documents
    ]
    request = CrawlRequest(urls=("https://a.example",))
    site = add_site(create_context(store), SiteSettings(name="manuals", source="builtin", request=request))
    options = ("--format", "chunks", "--output", output, "--force")
    checkpoint_command = (
        *_CLI,
        "site",
        "export",
        "manuals",
        "--checkpoint",
        directory / "checkpoint",
        *options,
    )
    baseline_label = None
    crawls = (("first", old_documents), ("changed", new_documents), ("restyled", restyled_documents))
    for revision, (label, documents) in enumerate(crawls):
        crawl = assess_crawl(store, add_reconciled_crawl(store, label, documents).id)
        start_time = time.process_time()
        with PageIndex(store) as index:
            index.index_pending_pages([crawl.id], include_text=False)
        print(f"{label}, indexing the crawl: {time.process_time() - start_time:.2f} CPU-s")
        learning_seconds = record_run_and_measure_learning(store, site, crawl)
        print(f"{label}, learning the site's boilerplate: {learning_seconds:.2f} CPU-s")
        since_options = ("--since", baseline_label) if baseline_label else ()
        revision_command = ("-c", _REVISION_SCRIPT, str(site.snapshot_crawl_id), str(revision), output)
        for name, command, extra_seconds in (
            ("--checkpoint and learning", checkpoint_command, learning_seconds),
            ("since a revision, and learning", revision_command, learning_seconds),
            (
                "--since" if since_options else "full export",
                (*_CLI, "export", label, *since_options, *options),
                0,
            ),
        ):
            cpu_seconds = measure_command(store, *command) + extra_seconds
            print(
                f"{label}, {name}: {len(read_jsonl(output))} chunks, {cpu_seconds:.2f} CPU-s "
                f"({cpu_seconds / peer_seconds:.2f}x)",
                flush=True,
            )
        if not baseline_label:
            token_count = count_tokens(chunk["text"] for chunk in read_jsonl(output))
        baseline_label = label
    peer_token_count = count_tokens(text for _, text in json.loads(texts_path.read_bytes()))
    print(f"tokens: {token_count} / {peer_token_count} = {token_count / peer_token_count:.3f}")


def record_run_and_measure_learning(store, site, crawl):
    durations = []

    def learn_and_measure(*arguments):
        start_time = time.process_time()
        result = learn_snapshot_boilerplate(*arguments)
        durations.append(time.process_time() - start_time)
        return result

    with mock.patch("crawlmon.services.site_snapshot.learn_snapshot_boilerplate", learn_and_measure):
        record_run(store, site.id, crawl.id)
    return sum(durations)


def run_benchmark():
    measurements = {"quality": measure_quality, "sync": measure_sync, "retrieval": measure_retrieval}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=measurements)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--site", action="append")
    parser.add_argument("--peer-python")
    parser.add_argument("--cache", help="A file that keeps the embeddings between runs of retrieval.")
    arguments = parser.parse_args()
    if arguments.measurement != "quality" and not arguments.peer_python:
        parser.error(f"{arguments.measurement} requires --peer-python")
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "home").mkdir()
        with Store(DataDirectory(Path(name) / "home")) as store:
            measurements[arguments.measurement](store, Path(name), arguments)


if __name__ == "__main__":
    run_benchmark()
