"""The product's guarantee as a property: a reconciled crawl has every page of its job exactly once.

Each seed interleaves job progress, deliveries and poll cycles under random faults. The simulator drops all
webhooks, so that the test decides which of them arrive, how often and in which order.
"""

import asyncio
import json
from collections import Counter
from random import Random

import pytest

from crawlmon.engine.polling.poll_cycle import PollCycle
from crawlmon.engine.polling.runtime import PollingRuntime
from crawlmon.model import Delivery, RemoteJob
from crawlmon.providers import PROVIDERS
from crawlmon.simulator import (
    ApifySimulator,
    CloudflareSimulator,
    FaultConfig,
    FirecrawlSimulator,
    SichtaSimulator,
    SilaSimulator,
    SimulatedPage,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)
from crawlmon.system.secret_store import SecretStore

SEED_COUNT = 30
STEP_COUNT = 24
SCENARIOS = {
    "firecrawl crawl": (FirecrawlSimulator, {"in_flight_count": 2, "pause_on_cancel": True}),
    "firecrawl 2025 batch": (lambda: FirecrawlSimulator("2025"), {"kind": "batch_scrape"}),
    "firecrawl monitor": (FirecrawlSimulator, {"kind": "monitor"}),
    "wayfern": (WayfernSimulator, {}),
    "wayfern without next": (lambda: WayfernSimulator(omit_next=True), {}),
    "apify": (ApifySimulator, {}),
    "cloudflare": (CloudflareSimulator, {"skipped_urls": ("https://b.example/",)}),
    "sila": (SilaSimulator, {"batch_size": 3}),
    "tazpal": (TazpalSimulator, {}),
    "sichta": (SichtaSimulator, {}),
}


def generate_site(rng, *, repeat_urls):
    """Return pages with distinct texts. Some fail, and with `repeat_urls`, some share a URL."""
    pages = []
    for index in range(rng.randint(1, 14)):
        path = rng.randint(0, index) if repeat_urls and rng.random() < 0.25 else index
        error = "Timed out." if rng.random() < 0.15 else None
        pages.append(SimulatedPage(f"https://a.example/{path}", "Title", f"Text {index}", error=error))
    return SimulatedSite(pages)


def generate_faults(rng):
    def select_fault(*values, default=None):
        return rng.choice(values) if rng.random() < 0.2 else default

    return FaultConfig(
        drop_rate=1,
        api_outage_status=select_fault(404, 503),
        api_fault=select_fault("cut", "html", "endless_paging"),
        healthy_request_count=rng.randint(0, 3),
        null_row_offsets=select_fault([rng.randrange(8)], default=()),
        unreadable_row_offsets=select_fault([rng.randrange(8)], default=()),
        repeat_rows_after=select_fault(1, 3, 6),
        status_lag_pages=select_fault(1, 2, default=0),
        premature_completion=select_fault(True, default=False),
        bundle_fault=select_fault("wrong_hash", "missing_member", "extra_member"),
    )


class Scenario:
    def __init__(self, app, runtime, simulator, job_options, seed):
        self.app = app
        self.runtime = runtime
        self.simulator = simulator
        self.rng = Random(seed)
        self.source = app.store.sources.get_by_name("main")
        self.provider = PROVIDERS[self.source.provider]
        site = generate_site(self.rng, repeat_urls=self.provider.name not in ("sichta", "cloudflare"))
        simulator.faults = FaultConfig(drop_rate=1)
        self.job = simulator.start_job(site, app.create_webhook(), pause_after=0, **job_options)
        self.reconciled_snapshots = []
        if self.provider.can_attach and self.job.kind != "monitor":
            with app.store.write() as transaction:
                transaction.attach_job(self.source, RemoteJob(self.job.id))

    async def run_random_step(self):
        job, rng = self.job, self.rng
        match rng.choices(["advance", "deliver", "poll", "reorder", "stop"], [6, 6, 8, 1, 0.4])[0]:
            case "advance":
                job.advance_pages(rng.randint(1, 4))
            case "deliver":
                for delivery in rng.choices(job.deliveries, k=rng.randint(1, 4)) if job.deliveries else ():
                    self.apply_delivery(delivery)
            case "poll":
                self.simulator.faults = generate_faults(rng)
                await self.run_poll_cycle(is_sync=rng.random() < 0.3)
            case "reorder" if self.provider.name != "sila":  # Sila's batches are immutable.
                rng.shuffle(job.result_indexes)
            case "stop" if self.provider.name != "sichta":  # A cancelled set is never published.
                job.cancel()

    def apply_delivery(self, delivery):
        headers, body = delivery.build_request()
        with self.app.store.write() as transaction:
            event = self.provider.parse_delivery(body, headers)
            transaction.apply_delivery(self.source, Delivery(headers, body, transaction.now), event)
        self.record_snapshot()

    async def run_poll_cycle(self, *, is_sync):
        if (crawl := self.app.get_crawl(self.job)) is None:
            return
        if is_sync:
            with self.app.store.write() as transaction:
                crawl = transaction.find_crawl(crawl.id)
                crawl.poll_state.request_sync()
        active_source = await self.runtime.sources.load_current_source("main")
        await PollCycle(self.runtime.writer, active_source, crawl, 1).run()
        self.record_snapshot()

    def record_snapshot(self):
        if self.app.get_crawl(self.job).reconciled:
            self.reconciled_snapshots.append(self.count_stored_pages())

    def count_stored_pages(self):
        crawl = self.app.get_crawl(self.job)
        pages = self.app.store.pages
        rows = list(pages.iter_pages(crawl.id, crawl.page_count))
        if self.job.kind == "monitor":
            return Counter((row.url, self.get_scrape_id(row)) for row in rows)
        return Counter((row.url.removesuffix(".md"), pages.read_document(row).markdown) for row in rows)

    def get_scrape_id(self, row):
        return json.loads(self.app.store.pages.read_json(row))["currentScrapeId"]

    def count_expected_pages(self):
        if self.job.kind == "monitor":
            return Counter(
                (row["url"], row["currentScrapeId"]) for row in self.job.results if not row["error"]
            )
        return Counter((page.url, page.markdown) for page in self.job.pages)

    async def finish_without_faults(self):
        self.simulator.faults = FaultConfig(drop_rate=1)
        self.job.run_to_completion()
        if self.job.deliveries:
            self.apply_delivery(self.job.deliveries[-1])
        await self.run_poll_cycle(is_sync=True)


@pytest.mark.parametrize("scenario_name", SCENARIOS)
def test_reconciled_crawl_has_every_page_exactly_once(app, monkeypatch, scenario_name):
    monkeypatch.setattr("crawlmon.providers.firecrawl.polling._DRAINED_STABLE_SECONDS", 0)
    monkeypatch.setattr("crawlmon.providers.wayfern._ROWS_PER_RESPONSE", 4)
    monkeypatch.setattr("crawlmon.simulator.providers.wayfern._PAGE_SIZE", 4)
    monkeypatch.setattr("crawlmon.providers.apify.polling._INITIAL_ITEM_LIMIT", 2)
    monkeypatch.setattr("crawlmon.providers.apify.polling._MAX_ITEM_LIMIT", 4)
    monkeypatch.setattr("crawlmon.simulator.providers.cloudflare._RECORDS_PER_RESPONSE", 4)
    monkeypatch.setattr("crawlmon.engine.polling.poll_cycle._PAGINATION_MARGIN_ROWS", 20)
    create_simulator, job_options = SCENARIOS[scenario_name]
    simulator = app.add_source(create_simulator())
    app.port = 1  # No delivery is sent.
    app.store.db.pragma("synchronous", "OFF")

    async def run_scenarios():
        early_reconciliation_count = 0
        data_directory = app.store.data_directory
        async with PollingRuntime(data_directory, SecretStore(data_directory)) as runtime:
            for seed in range(SEED_COUNT):
                scenario = Scenario(app, runtime, simulator, job_options, seed)
                for _ in range(STEP_COUNT):
                    await scenario.run_random_step()
                early_reconciliation_count += bool(scenario.reconciled_snapshots)
                await scenario.finish_without_faults()
                assert app.get_crawl(scenario.job).reconciled, f"seed {seed}"
                for snapshot in scenario.reconciled_snapshots:
                    assert snapshot == scenario.count_expected_pages(), f"seed {seed}"
        return early_reconciliation_count

    # The property is vacuous unless some crawls reconcile while faults are active.
    assert asyncio.run(run_scenarios()) >= SEED_COUNT / 10
