"""Sends SIGKILL at random times. Usage: python -m tests.benchmarks.chaos [--kills N] [--seed N]

After each kill, asserts that no acknowledged page is lost or duplicated, and that the store passes its
integrity check.
"""

import os
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from random import Random

import click

from crawlmon.model import Source
from crawlmon.services.crawls import attach_job
from crawlmon.simulator import (
    FirecrawlSimulator,
    SimulatedPage,
    SimulatedSite,
    build_firecrawl_delivery,
    text_generator,
)
from crawlmon.store import Store
from crawlmon.store.compaction import compact_store
from crawlmon.store.database import fetch_value
from crawlmon.store.index import PageIndex
from crawlmon.store.integrity import check_integrity
from crawlmon.store.purge import has_pending_purge
from crawlmon.system import processes
from crawlmon.system.data_directory import DataDirectory
from tests.benchmarks import load, stores

_PAGE_COUNT = 1500


def generate_simulated_pages(page_count, *, revision=0):
    """Return distinct pages of 16 KB, 10% of which depend on `revision`. Tests run without the corpus."""
    return [
        SimulatedPage(
            f"https://docs.example.com/{index}",
            f"Page {index}",
            f"{_generate_text(index % 100)}Reference p{index}, revision {0 if index % 10 else revision}.",
        )
        for index in range(page_count)
    ]


@cache
def _generate_text(seed):
    return text_generator.generate_body(str(seed), "docs", SimulatedSite().url, 16_000)


def kill_after_start(process, has_started, delay_seconds):
    """Wait for `has_started` and `delay_seconds`, then kill `process`. Return whether it was running."""
    while process.poll() is None and not has_started():
        time.sleep(0.0005)
    time.sleep(delay_seconds)
    was_running = process.poll() is None
    process.kill()
    process.wait()
    return was_running


def read_verified_pages(store, job_id):
    crawl = store.crawls.resolve_reference(job_id)
    rows = store.pages.iter_pages(crawl.id, crawl.page_count)
    stored_pages = [(row.url, store.pages.read_document(row).markdown) for row in rows]
    assert len(dict(stored_pages)) == len(stored_pages), "a page is duplicated"
    assert check_integrity(store).is_intact
    return dict(stored_pages)


def get_expected_pages(pages):
    return {page.url: page.markdown for page in pages}


def kill_during_ingest(data_directory, rng):
    """After the kill, resends every delivery, as a provider retries those that were not acknowledged."""
    pages = generate_simulated_pages(_PAGE_COUNT)
    signed_deliveries = [build_firecrawl_delivery(load.SECRET, "job", page) for page in pages]
    acknowledged_pages = []

    def send_deliveries(port, sender_index):
        with closing(HTTPConnection("127.0.0.1", port)) as connection, suppress(OSError, HTTPException):
            for page, (headers, body) in list(zip(pages, signed_deliveries, strict=True))[sender_index::16]:
                connection.request("POST", f"/hooks/{stores.SOURCE.name}", body, headers)
                if (response := connection.getresponse()).status == 200:
                    acknowledged_pages.append(page)
                response.read()

    with load.run_engine(data_directory) as (port, engine), ThreadPoolExecutor(16) as senders:
        senders.map(send_deliveries, [port] * 16, range(16))
        kill_threshold = rng.randrange(1, _PAGE_COUNT * 3 // 4)
        kill_after_start(engine, lambda: len(acknowledged_pages) >= kill_threshold, rng.uniform(0, 0.005))
    with Store(data_directory) as store:
        assert get_expected_pages(acknowledged_pages).items() <= read_verified_pages(store, "job").items(), (
            "an acknowledged page is lost"
        )
        with load.run_engine(data_directory) as (port, _):
            load.send_requests(port, [load.serialize_request(delivery) for delivery in signed_deliveries])
        assert read_verified_pages(store, "job") == get_expected_pages(pages)
    return len(acknowledged_pages) < _PAGE_COUNT


def kill_during_polling(data_directory, rng):
    with FirecrawlSimulator("self-hosted") as provider, Store(data_directory) as store:
        job = provider.start_job(SimulatedSite(generate_simulated_pages(2 * _PAGE_COUNT)), prerender=True)
        job.wait()
        store.sources.add(source := Source("main", "firecrawl", provider.api_url))
        attach_job(store, source, job.id)
        with processes.spawn_process(data_directory, "sync") as sync_process:
            request_count = rng.randint(1, 5)
            was_interrupted = kill_after_start(
                sync_process, lambda: len(provider.requests) >= request_count, rng.uniform(0, 0.06)
            )
        assert read_verified_pages(store, job.id).items() <= get_expected_pages(job.pages).items()
        with processes.spawn_process(data_directory, "sync") as sync_process:
            assert sync_process.wait() == 0
        assert read_verified_pages(store, job.id) == get_expected_pages(job.pages)
    return was_interrupted


def kill_during_maintenance(data_directory, rng):
    """Covers deduplication, compression and indexing, which run in the same process."""
    pages = generate_simulated_pages(_PAGE_COUNT)
    with Store(data_directory) as store, PageIndex(store) as index:
        stores.add_pages(store, "job", pages, compress=False)
        with processes.spawn_process(data_directory, "maintenance") as maintenance_process:
            kill_after_start(
                maintenance_process,
                lambda: fetch_value(store.db, "SELECT count(*) FROM packs"),
                rng.uniform(0, 0.4),
            )
        was_interrupted = bool(
            index.get_backlog() or fetch_value(store.db, "SELECT count(*) > 100 FROM loose_blobs")
        )
        assert read_verified_pages(store, "job") == get_expected_pages(pages)
        compact_store(store)
        assert [hit.page.url for hit in index.search_pages("p1234", None, 5).hits] == [pages[1234].url]
        assert read_verified_pages(store, "job") == get_expected_pages(pages)
    return was_interrupted


def kill_during_deletion(data_directory, rng):
    """Deletes a crawl that shares 90% of its texts with a later crawl."""

    def count_texts():
        return fetch_value(store.db, "SELECT count(hash) FROM chunks")

    def is_purging():
        return has_pending_purge(store.db)

    pages = generate_simulated_pages(_PAGE_COUNT // 3, revision=1)
    with Store(data_directory) as store:
        stores.add_pages(store, "old", generate_simulated_pages(len(pages)))
        stores.add_pages(store, "job", pages)
        expected_text_count = fetch_value(
            store.db,
            "SELECT count(DISTINCT chunk_id) FROM packed_blobs JOIN blob_chunks ON blob_id = id "
            "WHERE crawl_id = ? AND skeleton_offset >= 0",
            store.crawls.resolve_reference("job").id,
        )
        assert count_texts() > expected_text_count
        with processes.spawn_process(data_directory, "delete", "old", "--yes") as delete_process:
            kill_after_start(delete_process, is_purging, rng.uniform(0, 0.1))
        was_interrupted = is_purging()
        assert read_verified_pages(store, "job") == get_expected_pages(pages)
        compact_store(store, max_index_pages=0)
        assert read_verified_pages(store, "job") == get_expected_pages(pages)
        assert count_texts() == expected_text_count, "a text of the deleted crawl remains"
    return was_interrupted


def kill_during_store_creation(data_directory, rng):
    """Kills the first command that runs on an empty data directory, while it creates the schema."""
    with processes.spawn_process(data_directory, "crawls", stderr=subprocess.DEVNULL) as process:
        was_interrupted = kill_after_start(
            process, (data_directory.path / "migration.lock").exists, rng.uniform(0, 0.008)
        )
    with Store(data_directory) as store:
        stores.add_pages(store, "job", generate_simulated_pages(10))
        assert len(read_verified_pages(store, "job")) == 10
    return was_interrupted


def kill_during_export(data_directory, rng):
    output_directory = data_directory.path.with_name("out")
    output_directory.mkdir()
    file_name = rng.choice(["pages.jsonl", "pages.csv", "pages.parquet", "pages.sqlite", "pages.zip"])
    output_path = output_directory / file_name
    output_path.write_bytes(b"Previous export.")
    command = ("export", "job", "--force", "--output", str(output_path))
    with Store(data_directory) as store:
        stores.add_pages(store, "job", generate_simulated_pages(_PAGE_COUNT))
        with processes.spawn_process(data_directory, *command) as export_process:
            was_interrupted = kill_after_start(
                export_process, lambda: len(list(output_directory.iterdir())) > 1, rng.uniform(0, 0.15)
            )
        content_after_kill = output_path.read_bytes()
        with processes.spawn_process(data_directory, *command) as export_process:
            assert export_process.wait() == 0
        is_complete = len(content_after_kill) == output_path.stat().st_size
        assert content_after_kill == b"Previous export." or is_complete, "the output is truncated"
        assert list(output_directory.iterdir()) == [output_path], "staging files were not deleted"
        assert len(read_verified_pages(store, "job")) == _PAGE_COUNT
    return was_interrupted


SCENARIOS = [
    kill_during_ingest,
    kill_during_polling,
    kill_during_maintenance,
    kill_during_deletion,
    kill_during_store_creation,
    kill_during_export,
]


@click.command()
@click.option(
    "--kills",
    "required_kill_count",
    default=200,
    show_default=True,
    help="Number of kills that must interrupt an operation.",
)
@click.option("--seed", default=0, show_default=True)
def main(required_kill_count, seed):
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    rng = Random(seed)
    kill_counts = Counter()
    late_kill_count = 0
    while kill_counts.total() < required_kill_count:
        scenario = min(SCENARIOS, key=lambda candidate: kill_counts[candidate.__name__])
        with tempfile.TemporaryDirectory(prefix="crawlmon-chaos-") as temporary_directory:
            was_interrupted = scenario(DataDirectory(Path(temporary_directory, "home")), rng)
        kill_counts[scenario.__name__] += was_interrupted
        late_kill_count += not was_interrupted
        click.echo(f"\r{kill_counts.total()} of {required_kill_count}", nl=False, err=True)
    summary = ", ".join(
        f"{count} {name.removeprefix('kill_').replace('_', ' ')}" for name, count in kill_counts.items()
    )
    click.echo(f"\nNo data was lost, duplicated or corrupted by {required_kill_count} kills: {summary}.")
    click.echo(f"{late_kill_count} more kills occurred after the operation had finished.")


if __name__ == "__main__":
    main()
