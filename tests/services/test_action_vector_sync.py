import copy
import json
import math
import subprocess
import uuid

import psutil
import pytest
from langchain_core.embeddings import Embeddings
from msgspec.structs import replace

from crawlmon.model import CrawlmonError
from crawlmon.model.action import Endpoint, VectorStoreKind
from crawlmon.services.action_delivery import deliver_snapshot
from crawlmon.services.action_vector_settings import KeyInputs, save_vector_action
from crawlmon.services.actions import remove_action
from crawlmon.services.context import create_context
from crawlmon.services.site_snapshot import record_run
from crawlmon.services.sites import add_site, edit_site, remove_site
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.processes import build_command_line
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.recorded_site import RecordedSite
from tests.support.vector_stores import (
    API_KEY,
    MODEL,
    ChromaDatabase,
    EmbeddingServer,
    QdrantDatabase,
    QdrantServer,
    build_json_response,
    compute_vector,
    run_chroma_server,
)
from tests.support.web_site import SiteResponse, WebSite, build_redirect

PAGES = {name: f"The page about {name} has its own text." for name in ("apples", "pears", "plums")}
TEXTS = sorted(PAGES.values())
NEW_TEXT = "This text about pears replaces the old one."
PARAGRAPHS = [
    f"Paragraph {number:03} about figs is long enough to be a chunk of its own." for number in range(310)
]


class SimulatedEmbeddings(Embeddings):
    def __init__(self, model=MODEL):
        self.model = model

    def embed_query(self, text):
        return compute_vector(text, self.model)

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


@pytest.fixture(scope="module")
def chroma_server(tmp_path_factory):
    with run_chroma_server(tmp_path_factory.mktemp("chroma")) as url:
        import chromadb

        yield url, chromadb.HttpClient(url, settings=chromadb.Settings(anonymized_telemetry=False))


@pytest.fixture
def chroma(chroma_server):
    return ChromaDatabase(*chroma_server, f"docs-{uuid.uuid4()}")


@pytest.fixture
def qdrant(tmp_path):
    return QdrantDatabase(tmp_path / "qdrant")


@pytest.fixture(params=["qdrant", "chroma"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def server():
    with EmbeddingServer() as embedding_server:
        yield embedding_server


@pytest.fixture
def site(store):
    with RecordedSite(store) as recorded_site:
        recorded_site.record_run(PAGES)
        yield recorded_site


def add_site_with_same_url(site, store):
    new_site = copy.copy(site)
    settings = site.store.sites.require_by_id(site.id).settings
    new_site.store, new_site.id = store, add_site(create_context(store), settings).id
    return new_site


def save_action(site, target, *keys, **options):
    return save_vector_action(create_context(site.store), site.id, target, *keys, **options)


def run_sync(site, action):
    """Return the error message of one attempt, which is made in this process."""
    try:
        return deliver_snapshot(site.store, action).error_message
    except CrawlmonError as error:
        return str(error)


def add_synced_action(site, database, server, **fields):
    action = save_action(site, database.build_target(server, **fields))
    assert run_sync(site, action) == ""
    server.pop_texts()
    return action


def test_sync_embeds_only_new_chunks_after_several_runs(site, database, server):
    action = add_synced_action(site, database, server)
    site.record_run(PAGES | {"figs": "A page about figs that is removed before the next sync."})
    site.record_run(PAGES | {"figs": 404, "plums": 404})
    site.record_run({"apples": PAGES["apples"], "pears": NEW_TEXT})
    server.intercept = lambda texts: SiteResponse(status=402)
    assert "HTTP 402" in run_sync(site, action)
    assert database.read_texts() == TEXTS
    server.intercept = lambda texts: None
    assert deliver_snapshot(site.store, action).summary.endswith("1 chunk embedded (7 tokens), 2 deleted.")
    assert server.pop_texts() == [NEW_TEXT]
    assert database.read_texts() == [PAGES["apples"], NEW_TEXT]
    for text, _, vector in database.read_points().values():
        expected_vector = compute_vector(text)
        magnitude = math.hypot(*vector) * math.hypot(*expected_vector)
        assert math.sumprod(vector, expected_vector) == pytest.approx(magnitude, rel=1e-4)


def test_sync_restores_deleted_points_and_dropped_collection(site, database, server):
    action = add_synced_action(site, database, server)
    point_id, (text, _, _) = database.read_points().popitem()
    database.delete_points([point_id])
    assert (run_sync(site, action), server.pop_texts()) == ("", [text])
    database.drop_collection()
    assert (run_sync(site, action), server.pop_texts(), database.read_texts()) == ("", TEXTS, TEXTS)


def test_chunk_size_change_replaces_only_affected_chunks(site, qdrant, server):
    paragraphs = [
        f"Paragraph {number} about figs is long enough to be a chunk of its own." for number in "12"
    ]
    site.record_run(PAGES | {"figs": "\n\n".join(paragraphs)})
    action = add_synced_action(site, qdrant, server)
    action = save_action(site, replace(action.target, chunk_size=100), old_action=action)
    assert (run_sync(site, action), server.pop_texts()) == ("", paragraphs)
    assert qdrant.read_texts() == paragraphs + TEXTS


def test_metadata_change_is_written_without_embedding(site, store, database, server):
    action = add_synced_action(site, database, server)
    settings = replace(store.sites.require_by_id(site.id).settings, name="manual")
    edit_site(create_context(store), site.id, settings)
    assert (run_sync(site, action), server.pop_texts()) == ("", [])
    assert [metadata["site"] for _, metadata, _ in database.read_points().values()] == ["manual"] * 3


def test_shared_collection_keeps_other_points_and_loads_in_langchain(site, database, server, tmp_path):
    with database.open_langchain_store(SimulatedEmbeddings()) as vector_store:
        vector_store.add_texts(["A foreign text."], [{"source": f"{site.url}/pears", "site": "docs"}])
    action = add_synced_action(site, database, server)
    with Store(DataDirectory(tmp_path / "other")) as other_store:
        other_site = add_site_with_same_url(site, other_store)
        other_site.record_run(PAGES)
        add_synced_action(other_site, database, server)
    site.record_run(PAGES | {"pears": NEW_TEXT})
    assert run_sync(site, action) == ""
    expected_texts = ["A foreign text.", *TEXTS, PAGES["apples"], PAGES["plums"], NEW_TEXT]
    assert database.read_texts() == sorted(expected_texts)
    with database.open_langchain_store(SimulatedEmbeddings()) as vector_store:
        (document,) = vector_store.similarity_search(NEW_TEXT, 1)
    assert (document.page_content, document.metadata["source"]) == (NEW_TEXT, f"{site.url}/pears")


def test_collection_of_another_model_or_dimension_is_refused(site, database, server):
    action = add_synced_action(site, database, server)
    site.record_run(PAGES | {"pears": NEW_TEXT})
    for fields, expected_message in [
        ({"model": "model-b"}, "'model-a'"),
        ({"dimensions": 8}, "48 dimensions"),
    ]:
        action = save_action(site, database.build_target(server, **fields), old_action=action)
        assert expected_message in run_sync(site, action)
    assert (server.pop_texts(), database.read_texts()) == ([], TEXTS)


def test_foreign_points_of_another_model_are_refused_unless_assumed(site, database, server):
    with database.open_langchain_store(SimulatedEmbeddings("model-b")) as vector_store:
        vector_store.add_texts(["A foreign text."])
    action = save_action(site, database.build_target(server))
    assert "another model" in run_sync(site, action)
    assert database.read_texts() == ["A foreign text."]
    action = save_action(site, replace(action.target, assume_same_model=True), old_action=action)
    assert (run_sync(site, action), len(database.read_texts())) == ("", 4)


def test_new_endpoint_or_action_embeds_one_chunk_to_check_model(site, store, qdrant, server):
    action = add_synced_action(site, qdrant, server)
    with EmbeddingServer() as new_server:
        new_server.served_model = "model-b"
        action = save_action(site, qdrant.build_target(new_server), old_action=action)
        assert "another model" in run_sync(site, action)
        new_server.served_model = None
        new_server.pop_texts()
        assert (run_sync(site, action), run_sync(site, action), len(new_server.pop_texts())) == ("", "", 1)
    remove_action(create_context(store), action)
    assert run_sync(site, save_action(site, qdrant.build_target(server))) == ""
    assert (len(server.pop_texts()), qdrant.read_texts()) == (1, TEXTS)


def test_rejected_chunk_keeps_old_points_of_its_page_only(site, qdrant, server):
    action = add_synced_action(site, qdrant, server)
    apple_text = "A new text about apples, which the endpoint accepts."
    site.record_run(PAGES | {"apples": apple_text, "pears": NEW_TEXT})
    server.intercept = lambda texts: NEW_TEXT in texts and build_json_response({"error": "Too long"}, 400)
    error_message = run_sync(site, action)
    assert "Too long" in error_message
    assert f"{site.url}/pears" in error_message
    assert qdrant.read_texts() == [apple_text, PAGES["pears"], PAGES["plums"]]


@pytest.mark.parametrize("status", [400, 500])
def test_many_rejected_chunks_do_not_block_other_pages(site, qdrant, server, status):
    action = add_synced_action(site, qdrant, server, chunk_size=100)
    site.record_run(PAGES | {"apples": "\n\n".join(PARAGRAPHS[:12]), "pears": NEW_TEXT, "plums": 404})
    response = build_json_response({"error": "the input length exceeds the context length"}, status)
    server.intercept = lambda texts: any(text in PARAGRAPHS for text in texts) and response
    assert "rejected 12 chunks" in run_sync(site, action)
    assert qdrant.read_texts() == [PAGES["apples"], NEW_TEXT]


def test_endpoint_that_rejects_every_input_ends_attempt(site, qdrant, server):
    site.record_run(PAGES | {"figs": "\n\n".join(PARAGRAPHS)})
    server.intercept = lambda texts: build_json_response({"error": "Unknown model"}, 400)
    assert "Unknown model" in run_sync(site, save_action(site, qdrant.build_target(server, chunk_size=100)))
    assert len(server.requests) < 15


def test_moved_or_repeated_text_is_embedded_once(site, database, server):
    action = add_synced_action(site, database, server)
    site.record_run(PAGES | {"plums": 404, "prunes": PAGES["plums"], "pears": NEW_TEXT, "nashi": NEW_TEXT})
    assert (run_sync(site, action), server.pop_texts()) == ("", [NEW_TEXT])
    assert database.read_texts() == [PAGES["apples"], PAGES["plums"], NEW_TEXT, NEW_TEXT]
    for text, _, vector in database.read_points().values():
        expected_vector = compute_vector(text)
        assert math.sumprod(vector, expected_vector) == pytest.approx(
            math.hypot(*vector) * math.hypot(*expected_vector), rel=1e-4
        )


@pytest.mark.parametrize(("name", "expected_count"), [("docs", 2), ("other", 5)])
def test_site_added_again_under_same_name_owns_its_old_points(
    site, store, qdrant, server, name, expected_count
):
    add_synced_action(site, qdrant, server)
    context, settings = create_context(store), store.sites.require_by_id(site.id).settings
    for _ in range(2):
        remove_site(context, site.id)
        site.id = add_site(context, replace(settings, name=name)).id
    documents = [build_document(f"{site.url}/{path}", PAGES[path]) for path in ("apples", "pears")]
    record_run(store, site.id, add_reconciled_crawl(store, "new", documents).id)
    add_synced_action(site, qdrant, server)
    assert len(qdrant.read_texts()) == expected_count


@pytest.mark.parametrize("route", ["/dashboard#/collections", "/collections/docs", "/api/v2/heartbeat"])
def test_pasted_route_is_removed_from_server_url(site, qdrant, server, route):
    target = replace(qdrant.build_target(server), path="", endpoint=Endpoint(server.url + route))
    assert save_action(site, target).target.endpoint.url == server.url


def test_null_character_is_replaced_for_chroma(site, chroma, server):
    site.record_run(PAGES | {"figs": "A page about\0figs."})
    add_synced_action(site, chroma, server)
    assert chroma.read_texts() == ["A page about\ufffdfigs.", *TEXTS]


def test_removed_action_stops_embedding(site, store, qdrant, server):
    site.record_run(PAGES | {"figs": "\n\n".join(PARAGRAPHS)})
    action = save_action(site, qdrant.build_target(server, chunk_size=100))
    remove_action(create_context(store), action)
    assert "edited or removed" in run_sync(site, action)
    assert len(server.batches) == 1


def test_qdrant_server_is_synced_through_rest_api(site, qdrant, server):
    with qdrant.open_client(force_disable_check_same_thread=True) as client, QdrantServer(client) as api:
        action = save_action(site, replace(qdrant.build_target(server), path="", endpoint=Endpoint(api.url)))
        assert run_sync(site, action) == ""
        site.record_run(PAGES | {"pears": NEW_TEXT})
        assert (run_sync(site, action), server.pop_texts()) == ("", [*TEXTS, NEW_TEXT])
        target = replace(action.target, embedding=replace(action.target.embedding, model="model-b"))
        assert "'model-a'" in run_sync(site, save_action(site, target, old_action=action))
    assert qdrant.read_texts() == [PAGES["apples"], PAGES["plums"], NEW_TEXT]


def test_kill_between_embedding_and_upsert_embeds_no_chunk_twice(site, chroma, server):
    import httpx

    site.record_run(PAGES | {"figs": "\n\n".join(PARAGRAPHS)})
    chroma_url = chroma.target_fields["endpoint"].url

    def forward_request(handler):
        if handler.path.endswith("/upsert") and len(server.batches) == 2 and process.poll() is None:
            for child in (*psutil.Process(process.pid).children(), process):
                child.kill()
            return
        if handler.path.endswith("/get") and (json.loads(handler.body)["limit"] or 0) > 300:
            SiteResponse("Quota exceeded", 400)(handler)  # The client must then read two pages.
            return
        url, headers = chroma_url + handler.path, {"Content-Type": "application/json"}
        response = client.request(handler.command, url, content=handler.body, headers=headers)
        SiteResponse(response.content, response.status_code)(handler)

    with WebSite() as proxy, httpx.Client(trust_env=False) as client:
        proxy.default_route = forward_request
        action = save_action(
            site, replace(chroma.build_target(server, chunk_size=100), endpoint=Endpoint(proxy.url))
        )
        process = subprocess.Popen(build_command_line("site", "action", "run", "docs"))
        assert process.wait() != 0
        assert len(chroma.read_texts()) == 64
        assert (run_sync(site, action), run_sync(site, action)) == ("", "")
    assert server.pop_texts() == chroma.read_texts() == PARAGRAPHS + TEXTS


@pytest.mark.parametrize("kind", VectorStoreKind)
def test_store_key_reaches_only_its_server(site, qdrant, server, kind, monkeypatch):
    pytest.importorskip("chromadb" if kind is VectorStoreKind.CHROMA else "qdrant_client")
    monkeypatch.setenv("STORE_KEY", API_KEY)
    with WebSite() as store_server, WebSite() as other_server:
        monkeypatch.setenv("http_proxy", other_server.url)
        monkeypatch.setenv("no_proxy", "example.test")
        target = replace(
            qdrant.build_target(server), store_kind=kind, path="", endpoint=Endpoint(store_server.url)
        )
        action = save_action(site, target, KeyInputs(store="$STORE_KEY"))
        for route, expected_message in [
            (build_redirect(other_server.url, 307), "Redirects are not followed"),
            (SiteResponse(status=401), "valid API key"),
            (SiteResponse(f"{'x' * 190}{API_KEY}", 500), "HTTP 500: xxx"),
        ]:
            store_server.default_route = route
            error_message = run_sync(site, action)
            assert expected_message in error_message
            assert API_KEY[:5] not in error_message
    assert all(API_KEY in request.headers.values() for request in store_server.requests)
    assert (other_server.requests, server.requests) == ([], [])
