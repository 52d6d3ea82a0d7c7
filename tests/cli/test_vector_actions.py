import json
import sys

import pytest

from crawlmon.services.action_keys import read_endpoint_key
from crawlmon.system.secret_store import SecretStore
from tests.support.commands import run_command
from tests.support.file_search import list_files_containing
from tests.support.keyring import run_secret_service
from tests.support.recorded_site import RecordedSite
from tests.support.vector_stores import API_KEY, EmbeddingServer


@pytest.fixture
def site(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with RecordedSite(store) as recorded_site:
        recorded_site.record_run({"apples": "The page about apples has forty letters."})
        yield recorded_site


def run_add_command(site, arguments, **options):
    """The site's server stands for each endpoint that is never requested."""
    prefix = "site action add docs qdrant --collection docs --model model-a --embedding-url URL/v1"
    return run_command(f"{prefix} {arguments}".replace("URL", site.url), **options)


def test_key_is_saved_in_keyring_replaced_and_deleted(site, store, data_directory, tmp_path, monkeypatch):
    def read_key():
        return read_endpoint_key(
            SecretStore(data_directory), store.actions.get_by_id(1).target.embedding.endpoint
        )

    with EmbeddingServer() as server, run_secret_service(tmp_path / "keyring", monkeypatch) as collection:
        result = run_add_command(site, "--path qdrant --embedding-key", input="old-key\n")
        assert "1 chunk of 1 page: about 10 tokens" in result.stdout
        run_command(f"site action edit docs 1 --embedding-url {site.url}/v2/embeddings")
        assert read_key() == "old-key"
        assert (
            "No key is sent"
            in run_command(f"site action edit docs 1 --embedding-url {server.base_url}").stderr
        )
        assert (read_key(), list(collection.get_all_items())) == ("", [])
        assert "tokens" not in run_command("site action edit docs 1 --embedding-key", input=API_KEY).stdout
        assert "1 chunk embedded" in run_command("site action run docs").stdout
        assert server.requests[0].headers["Authorization"] == f"Bearer {API_KEY}"
        (row,) = json.loads(run_command("site action list --json").stdout)
        assert (row["kind"], row["status"], row["vector_store"]["model"]) == (
            "qdrant",
            "up_to_date",
            "model-a",
        )
        assert list_files_containing(data_directory.path, API_KEY) == []
        assert "already syncs" in run_add_command(site, "--path qdrant").output
        assert run_command("site remove docs --yes").exit_code == 0
        assert list(collection.get_all_items()) == []


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--path qdrant --dry-run", "about 10 tokens"),
        ("", "requires --url"),
        ("--path qdrant --url URL", "not both"),
        ("--path .", "neither empty nor a Qdrant directory"),
        ("--path qdrant --collection ../docs", "not a valid collection name"),
        ("--path qdrant --chunk-size 5", "chunk size must be"),
        ("--path qdrant --dimensions -1", "dimensions must be"),
        ("--path qdrant --embedding-key", "no keyring"),
        (f"--path qdrant --embedding-key {API_KEY}", "never an argument"),
        (f"--path qdrant --embedding-key-variable {API_KEY}", "not its value"),
        (f"--url URL/?key={API_KEY}", "Remove the query"),
        (f"--url http://user:{API_KEY}@127.0.0.1:9", "Remove the username"),
    ],
)
def test_add_explains_why_nothing_is_saved(site, store, options, expected_message):
    output = run_add_command(site, options).output
    assert expected_message in output
    assert API_KEY not in output
    assert store.actions.list_all() == []


@pytest.mark.parametrize(("is_frozen", "expected_message"), [(False, "`qdrant` extra"), (True, "The bundle")])
def test_missing_client_names_its_extra(site, monkeypatch, is_frozen, expected_message):
    monkeypatch.setitem(sys.modules, "qdrant_client", None)
    monkeypatch.setattr(sys, "frozen", is_frozen, raising=False)
    assert expected_message in run_add_command(site, "--path qdrant").output
