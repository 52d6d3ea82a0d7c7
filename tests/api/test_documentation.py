"""Runs the examples of docs/api.md, and checks its reference against the code."""

import dataclasses
import inspect
import re
import shelve
from pathlib import Path

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.vectorstores import InMemoryVectorStore

from crawlmon import Client, api
from tests.support.web_site import WebSite, build_page

_DOCUMENT = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
_EXAMPLES = dict(re.findall(r"(?ms)^## ([^\n]+)\n(?:(?!^## ).)*?^```python\n(.*?)^```", _DOCUMENT))


def run_example(heading, site_url, **namespace):
    exec(_EXAMPLES[heading].replace("https://docs.example.com", site_url), namespace)
    return namespace


def test_every_example_has_a_test():
    source = Path(__file__).read_text(encoding="utf-8")
    assert len(_EXAMPLES) == _DOCUMENT.count("```python")
    assert [heading for heading in _EXAMPLES if f'run_example("{heading}"' not in source] == []


def test_crawl_example_prints_and_exports_pages(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with WebSite() as server:
        server.routes = {"/": build_page("/guide", "/blog/post"), "/guide": build_page(text="A guide")}
        run_example("Crawl a site", server.url)
    assert f"{server.url}/guide 7" in capsys.readouterr().out
    assert "/blog/post" not in server.requested_paths
    assert len((tmp_path / "pages.jsonl").read_text().splitlines()) == 2


def test_site_example_prints_changes_and_search_results(capsys):
    with WebSite() as server:
        server.routes = {"/": build_page(text="The rate limit is 5.")}
        run = run_example("Run and search a site", server.url)["run"]
    assert capsys.readouterr().out.split("\n")[-2] == "The rate limit is 5."
    assert (run.added_count, run.crawl_id) == (1, Client().list_crawls()[0].id)


def test_copy_example_applies_deltas(tmp_path, monkeypatch, site):
    monkeypatch.chdir(tmp_path)
    texts = {f"/{name}": f"About {name}." for name in "abcde"}
    for changes in ({}, {"/a": 404, "/b": "New text."}):
        site.record_run(texts | changes)
        run_example("Keep a copy of the pages", site.url)
    with shelve.open("docs-copy") as copy:
        assert sorted(copy.values()) == ["About c.", "About d.", "About e.", "New text."]


class _RecordingEmbedding(DeterministicFakeEmbedding):
    embedded_texts: list[str]

    def embed_documents(self, texts):
        self.embedded_texts.extend(texts)
        return [[1.0] * self.size for _ in texts]


def test_vector_store_example_embeds_only_new_chunks(client, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    embedding = _RecordingEmbedding(size=2, embedded_texts=[])
    vector_store = InMemoryVectorStore(embedding)
    texts = {f"/{name}": f"# {name}\n\nAbout {name}.\n\n## {name}2\n\nMore on {name}." for name in "abcde"}
    new_texts = texts | {"/a": 404, "/b": texts["/b"].replace("More", "Less")}
    for run_texts, expected_count in ((texts, 10), (new_texts, 1), (new_texts, 0)):
        site.record_run(run_texts)
        embedding.embedded_texts.clear()
        run_example("Update a vector store", site.url, vector_store=vector_store)
        assert len(embedding.embedded_texts) == expected_count
        stored_texts = {chunk_id: record["text"] for chunk_id, record in vector_store.store.items()}
        assert stored_texts == {chunk.id: chunk.text for chunk in client.iter_chunks(site="docs")}
    assert len(stored_texts) == 8


def test_reference_lists_every_method_parameter_and_field():
    for name, method in inspect.getmembers(Client, inspect.isfunction):
        if not name.startswith("_"):
            signature = re.search(rf"^\| `{name}\((.*?)\)`", _DOCUMENT, re.MULTILINE)[1]
            assert re.findall(r"\w+", signature) == list(inspect.signature(method).parameters)[1:]
    for result_type in filter(dataclasses.is_dataclass, (getattr(api, name) for name in api.__all__)):
        fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(result_type))
        assert f"| `{result_type.__name__}` | {fields} |" in _DOCUMENT
