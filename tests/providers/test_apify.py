import base64
import json

import pytest
from apify_client import ApifyClient

from crawlmon.model import FailureKind, JobKind, JobStatus, PollErrorCode
from crawlmon.providers import PROVIDERS
from crawlmon.simulator import ApifySimulator, FaultConfig, SimulatedPage, SimulatedSite, build_apify_delivery
from crawlmon.simulator.routing import Response
from tests.support.app_harness import create_finished_job, get_expected_pages
from tests.support.wait import wait_until


def list_failures(app, job):
    return {failure.url: failure for failure in app.store.pages.list_failures(app.get_crawl(job).id)}


def test_export_matches_official_client(app):
    provider = app.add_source(ApifySimulator(site=SimulatedSite(300, page_bytes=200, failed_ratio=0.05)))
    client = ApifyClient(provider.api_key, api_url=provider.api_url, api_public_url=provider.api_url)
    actor_input = {"startUrls": [{"url": "https://docs.example.com"}], "maxCrawlPages": 280}
    job = provider.jobs[client.actor("apify/website-content-crawler").start(run_input=actor_input).id]
    job.wait()
    crawl = app.attach_and_sync_job(job)
    assert [(row["url"], row["title"], row["markdown"]) for row in app.export_rows(job)] == [
        (item["url"], item["metadata"]["title"], item["markdown"])
        for item in client.run(job.id).dataset().iterate_items()
    ]
    assert crawl.reconciled
    assert (crawl.start_url, crawl.page_limit, crawl.limit_reached) == ("https://docs.example.com", 280, True)
    assert {url: failure.message for url, failure in list_failures(app, job).items()} == {
        page.url: page.error for page in job.failures
    }


def test_start_overrides_vendor_defaults(app):
    provider = app.add_source(ApifySimulator())
    command = "start main docs.example.com --limit 7 --exclude '/blog/**' --option maxTotalChargeUsd=1.5"
    assert app.run_command(command).exit_code == 0
    (job,) = provider.jobs.values()
    assert provider.requests[0].query == {"maxTotalChargeUsd": "1.5"}
    assert job.request_body == {
        "startUrls": [{"url": "https://docs.example.com"}],
        "proxyConfiguration": {"useApifyProxy": True},
        "crawlerType": "playwright:firefox",
        "htmlTransformer": "readableTextIfPossible",
        "maxCrawlPages": 7,
        "maxResults": 7,
        "maxCrawlDepth": 20,
        "respectRobotsTxtFile": True,
        "useSitemaps": False,
        "ignoreCanonicalUrl": False,
        "saveMarkdown": True,
        "saveHtml": False,
        "includeUrlGlobs": [],
        "excludeUrlGlobs": [
            {"glob": "https://docs.example.com/blog/**"},
            {"glob": "https://www.docs.example.com/blog/**"},
        ],
    }


def test_cost_cap_stops_run_with_warning(app):
    provider = app.add_source(ApifySimulator())
    app.run_command("start main docs.example.com --option maxTotalChargeUsd=0.01 --wait")
    (job,) = provider.jobs.values()
    crawl = app.get_crawl(job)
    assert (crawl.reconciled, crawl.page_count, crawl.cancelled_count) == (True, 10, 40)
    assert "cost cap of 0.01 USD" in app.get_summary(job)


def test_poll_aborts_run_above_unenforced_cost_cap(app):
    provider = app.add_source(ApifySimulator(pause_after=12, enforces_max_charge=False))
    app.run_command("start main docs.example.com --option maxTotalChargeUsd=0.01")
    (job,) = provider.jobs.values()
    wait_until(lambda: job.attempted_count == 12)
    app.sync_job(job)
    assert job.status == "cancelled"
    assert "cost cap of 0.01 USD" in app.get_crawl(job).warning


def test_poll_does_not_abort_run_of_other_client(app):
    provider = app.add_source(ApifySimulator())
    job = provider.start_job(
        SimulatedSite(20), pause_after=12, max_charge_usd=0.01, enforces_max_charge=False
    )
    assert app.attach_and_sync_job(job).page_count == 12
    assert job.status == "running"


@pytest.mark.parametrize(("cap_usd", "expected_caps_usd"), [(0.015, [0.015, 0.005]), (0.01, [0.01])])
def test_site_run_shares_cost_cap_with_its_retry(app, cap_usd, expected_caps_usd):
    site = SimulatedSite(10, failed_ratio=0.2)
    provider = app.add_source(ApifySimulator(site=site, enforces_max_charge=False))
    app.run_command(f"site add docs docs.example.com --source main --option maxTotalChargeUsd={cap_usd}")
    app.run_command("site run docs --wait")
    assert [job.max_charge_usd for job in provider.jobs.values()] == expected_caps_usd
    assert app.run_json_command("site runs docs")[0]["status"] == "accepted"


def test_site_run_adopts_job_after_lost_start_response(app):
    provider = app.add_source(ApifySimulator(site=SimulatedSite(5)))
    app.run_command("site add docs docs.example.com --source main")
    provider.faults.api_fault = "cut"
    assert "may have started" in app.run_command("site run docs").stderr
    provider.faults.api_fault = None
    app.start_engine()
    wait_until(lambda: app.store.sites.get_by_name("docs").page_count == 5)
    assert len(provider.jobs) == 1


def test_discovery_reports_kind_and_first_url_of_new_batch(app):
    provider = app.add_source(ApifySimulator())
    client = ApifyClient(provider.api_key, api_url=provider.api_url, api_public_url=provider.api_url)
    actor_input = {"startUrls": [{"url": "https://a.example/1"}], "maxCrawlDepth": 0}
    client.actor("apify/website-content-crawler").start(run_input=actor_input)
    app.start_engine()
    (entry,) = wait_until(app.store.discovered_jobs.list_pending)
    assert (entry.job.kind, entry.job.progress.start_url) == (JobKind.BATCH, "https://a.example/1")


def test_invalid_input_record_does_not_block_download(app, monkeypatch):
    async def get_invalid_input(*_):
        return Response(["not an object"])

    monkeypatch.setattr(ApifySimulator, "_get_input", get_invalid_input)
    job = create_finished_job(app.add_source(ApifySimulator()), SimulatedSite(5))
    assert app.attach_and_sync_job(job).reconciled


def test_site_from_unlimited_run_gets_bounded_page_limit(app):
    job = create_finished_job(app.add_source(ApifySimulator()), SimulatedSite(60, page_bytes=200))
    assert app.attach_and_sync_job(job).page_limit == 9_999_999
    app.run_command(f"site add docs --from {job.id}")
    assert app.run_json_command("site list")[0]["limit"] == 120


def test_batch_accounts_for_every_url(app):
    provider = app.add_source(ApifySimulator(faults=FaultConfig(lost_urls=["https://a.example/lost"])))
    app.run_command("start main https://a.example/1 https://a.example/2 https://a.example/lost --wait")
    (job,) = provider.jobs.values()
    assert (job.request_body["maxCrawlDepth"], job.request_body["ignoreCanonicalUrl"]) == (0, True)
    crawl = app.get_crawl(job)
    assert (crawl.kind, crawl.page_count, crawl.reconciled) == (JobKind.BATCH, 2, True)
    assert list_failures(app, job)["https://a.example/lost"].code == "NOT_RETURNED"


def test_retry_merges_failed_url_into_crawl(app):
    good_page = SimulatedPage("https://a.example/", "Home", "Welcome")
    failed_page = SimulatedPage("https://a.example/slow", error="Timed out")
    provider = app.add_source(ApifySimulator(site=SimulatedSite([good_page, failed_page])))
    app.run_command("start main a.example --wait")
    (job,) = provider.jobs.values()
    provider.site = SimulatedSite([SimulatedPage(failed_page.url, "Slow", "Finally")])
    assert app.run_command(f"retry {job.id} --wait").exit_code == 0
    assert app.get_stored_pages(job) == [(good_page.url, "Welcome"), (failed_page.url, "Finally")]
    assert (app.get_crawl(job).failure_count, app.get_crawl(job).reconciled) == (0, True)


def test_started_run_delivers_webhook_with_token(app):
    provider = app.add_source(ApifySimulator(pause_after=2), hook_token="token")
    app.start_engine()
    wait_until(lambda: "unreachable" not in app.run_command("source webhook main").stderr)
    app.run_command("start main docs.example.com --limit 5")
    (job,) = provider.jobs.values()
    (start_request,) = [request for request in provider.requests if request.method == "POST"]
    printed_options = json.loads(app.run_command("source webhook main").stdout)
    assert json.loads(base64.b64decode(start_request.query["webhooks"])) == printed_options["webhooks"]
    job.run_to_completion()
    assert app.wait_until_reconciled(job).page_count == 5
    headers, body = build_apify_delivery(job.build_run())
    assert app.post_delivery((headers | {"X-Hook-Token": "token"}, body)) == 200
    assert app.post_delivery((headers | {"X-Hook-Token": "wrong"}, body)) == 401
    assert app.get_delivery_statuses()[:2] == ["accepted", "duplicate"]


def test_webhook_adds_run_of_other_client(app):
    provider = app.add_source(ApifySimulator(), hook_token="token")
    app.start_engine()
    job = provider.start_job(SimulatedSite(5), app.create_webhook(headers={"X-Hook-Token": "token"}))
    assert app.wait_until_reconciled(job).start_url == job.url
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_poll_resumes_from_saved_offset(app):
    provider = app.add_source(ApifySimulator())
    job = provider.start_job(SimulatedSite(60, page_bytes=100), pause_after=25)
    assert app.attach_and_sync_job(job).page_count == 25
    job.run_to_completion()
    assert app.sync_job(job).exit_code == 0
    assert sum(request.document_count for request in provider.requests) == 60


def test_lagging_item_count_loses_no_page(app):
    provider = app.add_source(ApifySimulator(faults=FaultConfig(status_lag_pages=3)))
    job = create_finished_job(provider, SimulatedSite(13))
    crawl = app.attach_and_sync_job(job)
    assert (crawl.reconciled, crawl.page_count, crawl.surplus_count) == (True, 13, 0)


def test_item_limit_adapts_to_response_size(app):
    provider = app.add_source(ApifySimulator())
    pages = [SimulatedPage(f"https://a.example/{index}", markdown="x" * 2**20) for index in range(15)]
    assert app.attach_and_sync_job(create_finished_job(provider, SimulatedSite(pages))).reconciled
    assert [request.query["limit"] for request in provider.requests if request.document_count] == [
        "10",
        "4",
        "4",
    ]


def test_handled_url_without_item_is_skipped(app):
    job = create_finished_job(app.add_source(ApifySimulator()), duplicate_urls=("https://a.example/copy",))
    app.attach_and_sync_job(job)
    assert {url: failure.kind for url, failure in list_failures(app, job).items()} == {
        "https://a.example/copy": FailureKind.SKIPPED
    }


def test_failure_count_comes_from_status_message_without_request_queue(app):
    provider = app.add_source(ApifySimulator(has_request_queue=False))
    crawl = app.attach_and_sync_job(create_finished_job(provider, SimulatedSite(10, failed_ratio=0.2)))
    assert (crawl.reconciled, crawl.failure_count) == (True, 2)
    assert "failed URLs are unknown" in crawl.warning


def test_timed_out_run_is_failed_and_lists_pending_urls(app):
    provider = app.add_source(ApifySimulator())
    job = provider.start_job(SimulatedSite(5), pause_after=3, is_timeout=True)
    job.inject_failure()
    crawl = app.attach_and_sync_job(job)
    assert (crawl.status, crawl.error) == (JobStatus.FAILED, "The run exceeded its timeout.")
    assert (crawl.page_count, crawl.failure_count) == (3, 2)


def test_discovery_lists_unexpired_runs(app):
    provider = app.add_source(ApifySimulator())
    job = create_finished_job(provider)
    expired_job = create_finished_job(provider, age_seconds=8 * 86_400)
    app.start_engine()
    assert [entry.job.job_id for entry in wait_until(app.store.discovered_jobs.list_pending)] == [job.id]
    app.stop_engine()
    assert app.attach_and_sync_job(expired_job).poll_state.error_code is PollErrorCode.EXPIRED


@pytest.mark.parametrize(
    "reference",
    [
        "RUN",
        "https://console.apify.com/actors/aYG0l9s7dbB7j3gbS/runs/RUN#output",
        "https://api.apify.com/v2/actor-runs/RUN/dataset/items?clean=1",
    ],
)
def test_parse_job_reference_finds_run_id(reference):
    assert PROVIDERS["apify"].parse_job_reference(reference).job_id == "RUN"
