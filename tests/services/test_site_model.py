"""A seeded model test: 200 runs of a loopback site that mutates and fails, with interrupted processing.

The built-in crawler runs in this process, and an exception at a random commit stands for a kill.
tests/benchmarks/site_chaos.py runs the same model with a real engine and SIGKILL.
"""

import asyncio
import time
from collections import Counter
from contextlib import suppress

import pytest

from crawlmon.crawler.fetcher import RetryPolicy
from crawlmon.crawler.job import JobDirectory
from crawlmon.crawler.runner import JobRunner
from crawlmon.engine.polling.runtime import PollingRuntime
from crawlmon.export import ExportRequest, export_crawl
from crawlmon.export.checkpoint import apply_checkpoint, save_checkpoint
from crawlmon.model import CrawlRequest
from crawlmon.model.site import RunStatus, SiteSettings
from crawlmon.services import site_snapshot
from crawlmon.services.context import create_context
from crawlmon.services.site_runs import advance_site, can_advance, start_run
from crawlmon.services.sites import add_site
from crawlmon.store.compaction import compact_store
from crawlmon.store.integrity import check_integrity
from crawlmon.store.transaction import Transaction
from tests.support.mutating_site import FAULTS, HARMLESS_FAULTS, CheckedDestination, MutatingSite
from tests.support.processes import SimulatedKillError
from tests.support.web_site import WebSite

_RUN_COUNT = 200
_RETRY_POLICY = RetryPolicy(initial_delay_seconds=0, outage_timeout_seconds=0)


class _ModelDriver:
    def __init__(self, store, site, output_directory, monkeypatch):
        self.store = store
        self.site = site
        self.destination = CheckedDestination(site)
        self.status_counts = Counter()
        self._context = create_context(store)
        self._output_directory = output_directory
        self._commits_until_kill = None
        request = CrawlRequest(urls=(site.url,))
        settings = SiteSettings(name="model", source="builtin", request=request, keep_run_count=3)
        self.site_id = add_site(self._context, settings).id
        save_crawls = Transaction.save_crawls

        def save_crawls_or_kill(transaction):
            if self._commits_until_kill is not None:
                self._commits_until_kill -= 1
                if self._commits_until_kill < 0:
                    self._commits_until_kill = None
                    site.event_counts["kill"] += 1
                    raise SimulatedKillError
            save_crawls(transaction)

        monkeypatch.setattr(Transaction, "save_crawls", save_crawls_or_kill)

    async def execute_run(self, runtime):
        run = await start_run(self._context, self.site_id)
        while (run := self.store.sites.get_run(run.id)).status.is_active:
            await self._download_crawl(runtime, run)
            if self.site.random.random() < 0.25:
                self._commits_until_kill = self.site.random.randrange(5)
            with suppress(SimulatedKillError):
                await self._advance_run()
            self._commits_until_kill = None
            if self.site.random.random() < 0.1:  # The snapshot is valid between any two commits.
                self.deliver_delta()
        self.status_counts[run.status] += 1
        return run

    def deliver_delta(self, max_row_count=None):
        output_path = self._output_directory / "delta.jsonl"
        checkpoint_file = str(self._output_directory / "checkpoint")
        snapshot_crawl_id = self.store.sites.require_by_id(self.site_id).snapshot_crawl_id
        request = ExportRequest(
            crawl_id=snapshot_crawl_id, format_name="jsonl", output=str(output_path), overwrite=True
        )
        report = export_crawl(self.store, apply_checkpoint(self.store, request, checkpoint_file))
        self.destination.apply_delta(output_path, output_path.with_suffix(".removed.jsonl"), max_row_count)
        if max_row_count is None:
            save_checkpoint(self.store, request, checkpoint_file, report.snapshot_revision)

    async def _advance_run(self):
        async def process_run():
            try:
                return site_snapshot.process_run(self.store, self.site_id)
            finally:
                self._commits_until_kill = None

        await advance_site(self._context, self.site_id, process_run)

    async def _download_crawl(self, runtime, run):
        if not can_advance(self.store, run):
            crawl = self.store.crawls.get_retry_job(run.crawl_id) or self.store.crawls.get_by_id(run.crawl_id)
            job_directory = JobDirectory.locate_job(self.store.data_directory, crawl.job_id)
            await JobRunner(job_directory, {}, retry_policy=_RETRY_POLICY).run_job()
            with self.store.write() as transaction:  # A sync is exempt from the minimum poll interval.
                transaction.find_crawl(run.crawl_id).poll_state.request_sync()
        async with asyncio.timeout(60):
            while not self.store.crawls.get_by_id(run.crawl_id).reconciled:
                runtime.tick(time.time())
                await asyncio.sleep(0.002)


async def _run_model(driver, runtime):
    site, store = driver.site, driver.store
    remaining_down_count = 0
    for run_index in range(_RUN_COUNT):
        fault = site.prepare_run(run_index, driver.destination)
        revision = store.sites.require_by_id(driver.site_id).revision
        run = await driver.execute_run(runtime)

        if run.status is RunStatus.QUARANTINED:
            assert store.sites.require_by_id(driver.site_id).revision == revision
            # Even accepting a bad run must not break an invariant.
            if fault in HARMLESS_FAULTS or site.random.random() < 0.3:
                site_snapshot.accept_run(store, driver.site_id)
        if not remaining_down_count and site.random.random() < 0.07:
            remaining_down_count = 3
        if remaining_down_count:
            remaining_down_count -= 1
            site.event_counts["destination_down"] += 1
            driver.deliver_delta(max_row_count=site.random.randrange(3))
            continue
        driver.deliver_delta()
        if fault in HARMLESS_FAULTS:
            assert driver.destination.list_pages() == site.list_pages(), f"run {run_index}"
        if run_index % 50 == 25:
            compact_store(store, max_index_pages=0)


@pytest.mark.run_first
def test_destination_tracks_mutating_site_over_200_runs(store, tmp_path, monkeypatch):
    async def run_with_poller(driver):
        async with PollingRuntime(store.data_directory, create_context(store).secret_store) as runtime:
            await _run_model(driver, runtime)

    with WebSite() as server:
        site = MutatingSite(server, seed=15)
        driver = _ModelDriver(store, site, tmp_path, monkeypatch)
        asyncio.run(run_with_poller(driver))

    expected_events = (
        *FAULTS,
        "kill",
        "destination_down",
        "mass_deletion",
        "rename",
        "orphan",
        "delivered_removal",
    )
    assert [event for event in expected_events if site.event_counts[event] < 5] == []
    assert set(driver.status_counts) == {RunStatus.ACCEPTED, RunStatus.QUARANTINED}
    assert len(store.crawls.list_all()) <= 4
    assert check_integrity(store).is_intact
