import asyncio
from contextlib import asynccontextmanager
from functools import partial

import pytest

from crawlmon.model import RemoteJob, Source
from crawlmon.store import group_commit
from crawlmon.store.database import MAX_WAL_BYTES, fetch_value
from crawlmon.store.group_commit import GroupCommitWriter
from crawlmon.utils.async_tasks import TaskSet


@asynccontextmanager
async def run_writer(data_directory):
    tasks = TaskSet()
    writer = GroupCommitWriter(data_directory)
    tasks.start("commit", writer.run())
    yield writer
    await tasks.close()


def attach_job(job_id, transaction):
    """Raises ZeroDivisionError after writing if `job_id` is empty."""
    transaction.attach_job(Source("main", "firecrawl"), RemoteJob(job_id))
    return 1 / len(job_id)


def test_failed_write_is_rolled_back_without_affecting_its_batch(store):
    async def submit_writes():
        async with run_writer(store.data_directory) as writer:
            futures = [writer.submit_write(partial(attach_job, job_id)) for job_id in ("a", "", "bb")]
            with pytest.raises(ZeroDivisionError):
                await futures[1]
            return await futures[0], await futures[2]

    assert asyncio.run(submit_writes()) == (1, 0.5)
    assert [crawl.job_id for crawl in store.crawls.list_all()] == ["bb", "a"]


def test_wal_size_is_bounded_under_continuous_writes(store):
    wal_path = store.data_directory.store_path.with_name("store.db-wal")
    body = bytes(20_000)
    wal_sizes = []

    async def write_blobs(writer):
        for _ in range(600):
            await writer.submit_write(lambda transaction: transaction.store.blobs.add(None, body))
            wal_sizes.append(wal_path.stat().st_size)

    async def run_concurrent_clients():
        async with run_writer(store.data_directory) as writer:
            await asyncio.gather(*(write_blobs(writer) for _ in range(16)))

    asyncio.run(run_concurrent_clients())
    assert fetch_value(store.db, "SELECT count(*) FROM loose_blobs") == 9600
    assert max(wal_sizes) < 3 * MAX_WAL_BYTES < 9600 * len(body)


def test_commit_waits_for_as_many_writes_as_last_batch_until_timeout(store, monkeypatch):
    async def count_transactions(writer, write_count, interval_seconds):
        futures = []
        for _ in range(write_count):
            futures.append(writer.submit_write(lambda transaction: transaction))
            if interval_seconds:
                await asyncio.sleep(interval_seconds)
        return len(set(await asyncio.gather(*futures)))

    async def submit_writes():
        async with run_writer(store.data_directory) as writer:
            assert await count_transactions(writer, 3, 0) == 1
            monkeypatch.setattr(group_commit, "MAX_COMMIT_DELAY_SECONDS", 600)
            assert await count_transactions(writer, 3, 0.01) == 1
            monkeypatch.setattr(group_commit, "MAX_COMMIT_DELAY_SECONDS", 0.01)
            assert await count_transactions(writer, 1, 0) == 1
            monkeypatch.setattr(group_commit, "MAX_COMMIT_DELAY_SECONDS", 600)
            assert await count_transactions(writer, 1, 0) == 1

    asyncio.run(submit_writes())
