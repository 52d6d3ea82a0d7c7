"""The demo scenario: five simulated providers, run against the real receiver and poller."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, Self

from crawlmon import simulator
from crawlmon.gui.demo.site_history import add_site_history
from crawlmon.model import Crawl, CrawlRequest, EngineStatus, Secrets, Settings
from crawlmon.net.http_client import get_ssl_context
from crawlmon.services import sources
from crawlmon.services.context import AppContext
from crawlmon.services.crawls import attach_job, discover_jobs, rename_crawl, start_crawl
from crawlmon.simulator import FaultConfig, SimulatedPage, SimulatedSite, SimulatedWebhook, Simulator
from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.secret_store import SecretStore
from crawlmon.utils.async_tasks import run_in_thread

_SITE_SOURCE_NAME = "firecrawl-handbook"  # A second account, whose simulator serves the saved site.
_DOCS_SITE = SimulatedSite(
    1200,
    page_bytes=5000,
    size_variation=0.8,
    related_link_count=3,
    failed_ratio=0.012,
    not_found_ratio=0.01,
    server_error_ratio=0.003,
    thin_ratio=0.015,
    duplicate_ratio=0.01,
    non_english_ratio=0.02,
)
_HELP_SITE = SimulatedSite(2400, seed=1, host="help.example.org", failed_ratio=0.004)
_SHOP_SITE = SimulatedSite(4000, kind="shop", host="shop.example.net", page_bytes=1200)
_BLOG_SITE = SimulatedSite(180, kind="blog", failed_ratio=0.02, page_bytes=6000, size_variation=0.5)
_PRICES_SITE = SimulatedSite(24, seed=2, kind="shop", host="prices.example.com")
_SMALL_SITE = replace(_PRICES_SITE, pages=12)
_PLANS_RESULT = {
    "plans": [
        {"name": "Starter", "price": 0, "seats": 1},
        {"name": "Team", "price": 49, "seats": 10},
        {"name": "Business", "price": 199, "seats": 50},
    ],
    "currency": "EUR",
}


class Demo:
    """A context manager that starts the simulators. `data_directory` must be empty. Uses no keyring."""

    def __init__(
        self, data_directory: DataDirectory, *, outage_delay_seconds: float = 15, outage_seconds: float = 8
    ) -> None:
        self._outage_delay_seconds = outage_delay_seconds
        self._outage_seconds = outage_seconds
        self.secret_store = SecretStore(data_directory, use_keyring=False)
        self._data_directory = data_directory
        self._exit_stack = ExitStack()
        self._firecrawl = simulator.FirecrawlSimulator(faults=FaultConfig(duplicate_rate=0.01))
        self._simulators: dict[str, Simulator] = {
            "firecrawl": self._firecrawl,
            _SITE_SOURCE_NAME: simulator.FirecrawlSimulator(pages_per_second=10),
            "sila": simulator.SilaSimulator(faults=FaultConfig(retry_delay_scale=0.5)),
            "wayfern": simulator.WayfernSimulator(
                faults=FaultConfig(drop_rate=0.03), site=_HELP_SITE, pages_per_second=20
            ),
            "sichta": simulator.SichtaSimulator(),
            "tazpal": simulator.TazpalSimulator(site=_BLOG_SITE, pages_per_second=20),
        }
        self._engine_url = ""

    def __enter__(self) -> Self:
        self._store = self._exit_stack.enter_context(Store(self._data_directory))
        for name, provider in self._simulators.items():
            self._exit_stack.enter_context(provider)
            secrets = Secrets(api_key=provider.api_key, signing_secret=provider.signing_secret)
            self.secret_store.save(name, secrets, session_only=True)
            provider_name = "firecrawl" if name == _SITE_SOURCE_NAME else name
            self._store.sources.add(sources.build_source(name, provider_name, provider.api_url))
        self._simulators[_SITE_SOURCE_NAME].site = add_site_history(
            AppContext(self._store, self.secret_store), self._store.sources.get_by_name(_SITE_SOURCE_NAME)
        )
        # A fixed free port instead of port 0, so that the engine rebinds the same port after the outage.
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            self._store.key_values.put(Settings(port=probe_socket.getsockname()[1], prevent_sleep=False))
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    async def run_scenario(
        self,
        simulate_outage: Callable[[float], Awaitable[object]],
        show_crawl: Callable[[int], object],
        show_message: Callable[[str], object],
    ) -> None:
        """Start the jobs and the outage. Recovery takes under a minute; the crawls run for a few minutes."""
        await run_in_thread(get_ssl_context)  # Loading the CA certificates would block the event loop.
        self._engine_url = await _wait_until(lambda: self._store.key_values.get(EngineStatus).local_url)

        async def run_outage() -> None:
            await asyncio.sleep(self._outage_delay_seconds)
            show_message(f"Simulated outage: crawlmon is not listening for {self._outage_seconds:.0f} s.")
            await simulate_outage(self._outage_seconds)
            show_message("The outage has ended. crawlmon is downloading the missed pages.")

        await self._start_initial_jobs()
        # With only an API key, the baseline crawl gets no webhook, like a crawl that predates crawlmon.
        api_key_store = SecretStore(self._data_directory, use_keyring=False)
        api_key_store.save("firecrawl", Secrets(api_key=self._firecrawl.api_key), session_only=True)
        await self._start_docs_crawl(api_key_store, version=0, age_seconds=5 * 3600)
        running_crawl = await self._start_docs_crawl(self.secret_store, version=1, pages_per_second=7)
        show_crawl(running_crawl.id)
        await asyncio.gather(
            run_outage(),
            self._run_short_firecrawl_jobs(),
            self._run_incomplete_crawl(),
            _vary_page_rate(self._firecrawl.jobs[running_crawl.job_id]),
        )

    async def _start_docs_crawl(self, secret_store: SecretStore, version: int, **options: Any) -> Crawl:
        self._firecrawl.site = replace(_DOCS_SITE, version=version)
        self._firecrawl.default_job_options = options
        request = CrawlRequest(urls=(_DOCS_SITE.url,), page_limit=2000)
        crawl = await start_crawl(
            AppContext(self._store, secret_store), self._store.sources.get_by_name("firecrawl"), request
        )
        self._firecrawl.default_job_options = {"pages_per_second": 20}  # For jobs that the user starts.
        return crawl

    async def _start_initial_jobs(self) -> None:
        await self._start_job(
            "firecrawl",
            _SMALL_SITE,
            label="Compare the plans",
            kind="agent",
            result=_PLANS_RESULT,
            pages_per_second=0.15,
        )
        await self._start_job(
            "wayfern", _HELP_SITE, pages_per_second=3, metadata={"team": "support", "index": "help-v2"}
        )
        await self._start_job("sila", _SHOP_SITE, pages_per_second=6, batch_size=20)
        links = "\n".join(f"- [{page.title}]({page.url})" for page in list(_BLOG_SITE)[:30] if page.title)
        full_text = "\n\n".join(page.markdown for page in list(_BLOG_SITE)[:8])
        files = [
            SimulatedPage("llms.txt", markdown=f"# Example\n\n## Articles\n\n{links}\n"),
            SimulatedPage("llms-full.txt", markdown=full_text),
        ]
        await self._start_job("sichta", SimulatedSite(files, host="example.com"), sequence_number=7)

    async def _run_short_firecrawl_jobs(self) -> None:
        await self._start_job(
            "firecrawl", _SMALL_SITE, label="Pricing plans", kind="extract", result=_PLANS_RESULT
        )
        first_check = await self._start_job("firecrawl", _PRICES_SITE, label="Price monitor", kind="monitor")
        await run_in_thread(first_check.wait)
        await self._start_job(
            "firecrawl",
            replace(_PRICES_SITE, version=1),
            label="Price monitor",
            kind="monitor",
            previous=first_check,
        )
        # A job with the wrong signing secret produces rejected deliveries. Discovery also lists it.
        misconfigured_webhook = SimulatedWebhook(
            f"{self._engine_url}/hooks/firecrawl", secret="an old secret", events=("started", "completed")
        )
        await run_in_thread(
            partial(
                self._firecrawl.start_job,
                SimulatedSite(40, host="staging.example.com"),
                misconfigured_webhook,
            )
        )
        await discover_jobs(
            AppContext(self._store, self.secret_store), self._store.sources.get_by_name("firecrawl")
        )

    async def _run_incomplete_crawl(self) -> None:
        """Run a job whose results expire at the provider before its last pages are downloaded."""
        job = await self._start_job("tazpal", _BLOG_SITE, pause_after=160)
        crawl = attach_job(self._store, self._store.sources.get_by_name("tazpal"), job.id)
        await _wait_until(
            lambda: (
                (stored_crawl := self._store.crawls.get_by_id(crawl.id)) is None
                or stored_crawl.page_count >= len(job.pages)
            )
        )
        job.expire_results()
        await run_in_thread(job.resume_processing)

    async def _start_job(
        self,
        source_name: str,
        site: SimulatedSite,
        *,
        label: str = "",
        metadata: dict[str, str] | None = None,
        **options: Any,
    ) -> simulator.SimulatedJob:
        """Start a job on the simulator, as an external client would, with a webhook to the engine."""
        webhook = SimulatedWebhook(f"{self._engine_url}/hooks/{source_name}", metadata=metadata or {})
        job = await run_in_thread(partial(self._simulators[source_name].start_job, site, webhook, **options))
        if label:
            crawl = await _wait_until(partial(self._store.crawls.get_by_job_id, source_name, job.id))
            rename_crawl(self._store, crawl.id, label)
        return job


async def _vary_page_rate(job: simulator.SimulatedJob) -> None:
    rng = Random(0)
    while job.status == "running":
        job.pages_per_second = rng.uniform(5, 10)
        await asyncio.sleep(2)


async def _wait_until(condition: Callable[[], Any]) -> Any:
    while not (result := condition()):  # noqa: ASYNC110 - the engine process sets it.
        await asyncio.sleep(0.05)
    return result
