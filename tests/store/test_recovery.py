"""Recovery from a corrupt crawl record or schema, and from damaged pages of webhook-only providers."""

import json

import pytest

from crawlmon.simulator import FirecrawlSimulator, SichtaSimulator, SilaSimulator, SimulatedSite
from crawlmon.store.compaction import compact_store
from crawlmon.store.integrity import check_integrity
from tests.support.app_harness import create_finished_job, get_expected_pages
from tests.support.commands import run_command
from tests.support.corruption import build_crawl_documents, generate_text
from tests.support.crawls import add_reconciled_crawl

CORRUPT_STATES = [
    "substr(state, 1, 150)",
    """replace(state, '"kind":"crawl"', '"kind":"crawk"')""",
    """replace(state, '"page_count":3', '"page_count":' || CAST(x'ff' AS TEXT))""",
    "CAST(zeroblob(512) AS TEXT)",
]


@pytest.mark.parametrize("state_sql", CORRUPT_STATES)
@pytest.mark.parametrize(
    "command",
    [
        "crawls",
        "search {word}",
        "export first --output {directory}/pages.jsonl",
        "backup {directory}/copy",
        "doctor",
    ],
)
def test_corrupt_crawl_record_blocks_no_command(store, tmp_path, state_sql, command):
    add_reconciled_crawl(store, "first", build_crawl_documents("first", range(3)))
    add_reconciled_crawl(store, "second", build_crawl_documents("second", range(3, 5)))
    store.db.execute(f"UPDATE crawls SET state = {state_sql} WHERE id = 1")
    result = run_command(command.format(word=generate_text(1).split()[0], directory=tmp_path))
    assert "damaged:" not in result.output
    assert result.exit_code == 0 or command == "doctor", result.output
    second_row, first_row = json.loads(run_command("crawls --json").stdout)
    assert (first_row["pages"], first_row["reconciled"], second_row["reconciled"]) == (3, False, True)
    assert "record was damaged" in first_row["account"]


@pytest.mark.parametrize("state_sql", CORRUPT_STATES[::3])
def test_sync_reconciles_rebuilt_crawl(app, state_sql):
    job = create_finished_job(app.add_source(FirecrawlSimulator("self-hosted")))
    app.attach_and_sync_job(job)
    app.store.db.execute(f"UPDATE crawls SET state = {state_sql}")
    assert app.sync_job(job).exit_code == 0
    assert app.get_crawl(job).reconciled
    assert app.get_stored_pages(job) == get_expected_pages(job)


@pytest.mark.parametrize(
    "replacement", [b"detectex_reason TEXT", b"detected_reason (EXT", b"detected_reason (\xff\xff\xff"]
)
def test_corrupt_schema_is_reported(data_directory, replacement):
    assert run_command("crawls").exit_code == 0
    path = data_directory.store_path
    path.write_bytes(path.read_bytes().replace(b"detected_reason TEXT", replacement))
    for command in ("crawls", "doctor"):
        result = run_command(command)
        assert result.exit_code == 1
        assert "is damaged" in result.output


@pytest.mark.parametrize("simulator_type", [SilaSimulator, SichtaSimulator])
def test_sync_replaces_damaged_pages_of_webhook_only_provider(app, simulator_type):
    simulator = app.add_source(simulator_type())
    app.start_engine()
    job = simulator.start_job(SimulatedSite(5), app.create_webhook())
    app.wait_until_reconciled(job)
    app.stop_engine()
    expected_pages = app.get_stored_pages(job)
    compact_store(app.store, max_index_pages=0)
    app.store.db.execute("DELETE FROM packs")
    result = app.sync_job(job)
    assert result.exit_code == 0, result.output
    assert app.get_stored_pages(job) == expected_pages
    assert not check_integrity(app.store).damaged_pages
