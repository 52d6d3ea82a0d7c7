"""Simulators of the crawl providers, served over loopback HTTP for the demo, tests and benchmarks.

This package imports no other crawlmon package and shares no signing or parsing code with them, so each
implementation verifies the other. It listens on 127.0.0.1 and delivers only to http:// URLs on loopback.

    with FirecrawlSimulator(faults=FaultConfig(drop_rate=0.3, reorder_rate=0.5)) as simulator:
        site = SimulatedSite(2000, failed_ratio=0.01)
        job = simulator.start_job(site, SimulatedWebhook(url), pause_after=500)
        simulator.faults.api_outage_status = 503
        job.run_to_completion()
        expected_pages = {page.url: page.markdown for page in job.pages}

Each provider has a `Simulator` subclass, which runs on its own thread:
    api_url, api_key, signing_secret        the values for configuring a source, with `source_options`
    faults                                  a `FaultConfig`, which can be changed at any time
    start_job(site, webhook, **options)     returns a `SimulatedJob`; its subclasses document more options
    jobs                                    all jobs by id, including those started through the REST API
    site, default_job_options               the site and options of jobs started through the REST API
    requests, foreign_origin_requests       the requests received at `origin` and at `foreign_origin`

A `SimulatedJob` records the expected results (`pages`, `failures`, `status`, `deliveries`). To step it
without sleeping, start it with `pause_after`, then call `advance_pages`, `run_to_completion`,
`resume_processing`, `cancel`, `inject_failure`, `expire_results`, `retry_now`, `resend_delivery` or `wait`.
These methods block, so a thread that must respond to the webhooks calls them through `asyncio.to_thread`.

A `SimulatedSite` generates page text on each access, so a job stores no text unless `prerender` is set.
The `build_*_delivery` functions return one signed request as (headers, body) and need no server.

To reproduce Firecrawl's edge cases:
    a page event before `started`           delay_started_event=True
    a page event after `completed`          job.resend_delivery(dropped), or an outage and job.retry_now()
    a page with a new `webhookId`           job.resend_page(page)
    a redirect to an already scraped URL    SimulatedPage(url, error=RACED_REDIRECT_ERROR)
    cancelled pages, a `next` without end   job.cancel(), with the options of `FirecrawlCrawl`
    a setup failure without a webhook       failure_message="..."
    completion with 0 of 0 pages            SimulatedSite(0)
    a `total` that decreases or increases   SimulatedSite(failed_ratio=...), lookahead=...
    a stalled crawl                         pause_after=...
    a document over 10 MiB                  SimulatedSite(1, page_bytes=11 * 2**20)
    an omitted row, a lagging status        FaultConfig(unreadable_row_offsets=..., status_lag_pages=...)
    `completed` with pages still queued     FaultConfig(premature_completion=True)
    a batch URL without a page or an error  FaultConfig(lost_urls=...)
    a lowered limit, or overage             FirecrawlSimulator(plan_credits=..., allow_overage=...)
    cached pages                            FirecrawlSimulator(cached_site=...)
    404 for a new job                       FaultConfig(initial_not_found_count=...)
    404 before `expiresAt`                  job.expire_results(), or age_seconds above 86,400
    lists, NUL or a lone surrogate          SimulatedPage(url, markdown="...", metadata={"title": ["a", "b"]})
    response URLs with the wrong origin     the "self-hosted" and "2025" profiles
    webhooks that are never sent            FirecrawlSimulator("self-hosted", allow_local_webhooks=False)

Not simulated: TLS, a sender that follows redirects, and routes that crawlmon does not call.
"""

from crawlmon.simulator.faults import FaultConfig
from crawlmon.simulator.job import SimulatedJob
from crawlmon.simulator.providers.apify import ApifySimulator, build_apify_delivery
from crawlmon.simulator.providers.cloudflare import CloudflareSimulator
from crawlmon.simulator.providers.firecrawl.payloads import RACED_REDIRECT_ERROR, build_firecrawl_delivery
from crawlmon.simulator.providers.firecrawl.service import FirecrawlSimulator
from crawlmon.simulator.providers.sichta import SichtaSimulator, build_sichta_delivery
from crawlmon.simulator.providers.sila import SilaSimulator, build_sila_delivery
from crawlmon.simulator.providers.tazpal import TazpalSimulator, build_tazpal_delivery
from crawlmon.simulator.providers.wayfern import WayfernSimulator, build_wayfern_delivery
from crawlmon.simulator.server import Simulator
from crawlmon.simulator.site import SimulatedPage, SimulatedSite
from crawlmon.simulator.webhook_sender import SimulatedDelivery, SimulatedWebhook

__all__ = [
    "RACED_REDIRECT_ERROR",
    "ApifySimulator",
    "CloudflareSimulator",
    "FaultConfig",
    "FirecrawlSimulator",
    "SichtaSimulator",
    "SilaSimulator",
    "SimulatedDelivery",
    "SimulatedJob",
    "SimulatedPage",
    "SimulatedSite",
    "SimulatedWebhook",
    "Simulator",
    "TazpalSimulator",
    "WayfernSimulator",
    "build_apify_delivery",
    "build_firecrawl_delivery",
    "build_sichta_delivery",
    "build_sila_delivery",
    "build_tazpal_delivery",
    "build_wayfern_delivery",
]
