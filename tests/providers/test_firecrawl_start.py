"""Starting Firecrawl jobs: the applied page limit and the cache."""

import pytest

from crawlmon.simulator import FaultConfig, FirecrawlSimulator, SimulatedSite
from tests.support.app_harness import get_expected_pages


def run_crawl(app, simulator, arguments="docs.example.com"):
    assert app.run_command(f"start main {arguments}").exit_code == 0
    (job,) = simulator.jobs.values()
    job.run_to_completion()
    app.sync_job(job)
    return job, app.get_crawl(job)


@pytest.mark.parametrize("pause_after", [0, None], ids=["listed as active", "ended at once"])
@pytest.mark.parametrize(("allow_overage", "page_limit", "page_count"), [(False, 3, 3), (True, 500, 8)])
def test_limit_is_lowered_to_credits_unless_overage_is_allowed(
    app, pause_after, allow_overage, page_limit, page_count
):
    simulator = FirecrawlSimulator(
        site=SimulatedSite(8), plan_credits=3, allow_overage=allow_overage, pause_after=pause_after
    )
    _, crawl = run_crawl(app, app.add_source(simulator), "docs.example.com --limit 500")
    assert (crawl.requested_page_limit, crawl.page_limit, crawl.page_count) == (500, page_limit, page_count)
    assert crawl.is_limit_lowered is crawl.limit_reached is not allow_overage


@pytest.mark.parametrize(
    ("profile", "pause_after", "page_limit", "is_uncertain"),
    [("cloud", 0, 3, False), ("cloud", None, 100, True), ("self-hosted", None, 100, False)],
)
def test_limit_is_uncertain_only_without_any_evidence_if_credit_lookup_fails(
    app, profile, pause_after, page_limit, is_uncertain
):
    faults = FaultConfig(credit_lookup_fails=True)
    simulator = FirecrawlSimulator(
        profile, site=SimulatedSite(8), plan_credits=3, faults=faults, pause_after=pause_after
    )
    _, crawl = run_crawl(app, app.add_source(simulator))
    assert (crawl.page_limit, crawl.is_limit_uncertain) == (page_limit, is_uncertain)


@pytest.mark.parametrize("is_batch", [False, True])
def test_start_bypasses_cache(app, is_batch):
    site = SimulatedSite(8, version=1)
    simulator = app.add_source(FirecrawlSimulator(site=site, cached_site=SimulatedSite(8)))
    job, crawl = run_crawl(app, simulator, " ".join(page.url for page in site) if is_batch else site.url)
    assert app.get_stored_pages(job) == sorted((page.url, page.markdown) for page in site)
    assert crawl.cache_hit_count == 0


def test_cache_hits_are_counted_if_server_ignores_max_age(app):
    site = SimulatedSite(4)
    simulator = FirecrawlSimulator(site=site, cached_site=site, faults=FaultConfig(ignores_max_age=True))
    assert run_crawl(app, app.add_source(simulator))[1].cached_page_count == 4


def test_start_omits_max_age_after_server_rejects_it(app):
    simulator = app.add_source(
        FirecrawlSimulator("self-hosted", site=SimulatedSite(4), supports_max_age=False)
    )
    job, _ = run_crawl(app, simulator)
    assert [request.status for request in simulator.requests if request.method == "POST"] == [400, 200]
    assert app.get_stored_pages(job) == get_expected_pages(job)
