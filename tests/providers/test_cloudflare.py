from itertools import cycle

import pytest

from crawlmon.model import FailureKind, Health, JobStatus, PollErrorCode
from crawlmon.providers import PROVIDERS
from crawlmon.simulator import CloudflareSimulator, FaultConfig, SimulatedPage, SimulatedSite
from tests.support.app_harness import create_finished_job, get_expected_pages
from tests.support.cloudflare_client import list_records


@pytest.fixture(autouse=True)
def shorten_responses(monkeypatch):
    monkeypatch.setattr("crawlmon.simulator.providers.cloudflare._RECORDS_PER_RESPONSE", 20)


def start_crawl(app, provider, arguments=""):
    job_id = app.run_command(f"start main docs.example.com --wait {arguments}").stdout.split()[0]
    return provider.jobs[job_id]


def test_export_matches_official_client(app):
    provider = app.add_source(CloudflareSimulator(site=SimulatedSite(70, page_bytes=200, failed_ratio=0.05)))
    job = start_crawl(app, provider)
    assert sorted((row["url"], row["title"], row["markdown"]) for row in app.export_rows(job)) == sorted(
        (record.url, record.metadata.title, record.markdown)
        for record in list_records(provider, job.id)
        if record.status == "completed"
    )
    crawl = app.get_crawl(job)
    assert (crawl.reconciled, crawl.page_count, crawl.failure_count, crawl.missing_count) == (True, 66, 4, 0)


def test_start_overrides_vendor_defaults(app):
    provider = app.add_source(CloudflareSimulator())
    job = start_crawl(
        app, provider, "--include 'https://docs.example.com/**' --option jsonOptions.prompt=Title"
    )
    assert job.request_body == {
        "url": "https://docs.example.com",
        "limit": 100,
        "formats": ["markdown", "json"],
        "maxAge": 0,
        "render": True,
        "source": "all",
        "jsonOptions": {"prompt": "Title"},
        "options": {
            "includeSubdomains": False,
            "includeExternalLinks": False,
            "includePatterns": ["https://docs.example.com/**"],
        },
    }
    assert {request.query["cacheTTL"] for request in provider.requests} == {"0"}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("https://docs.example.com/other", "crawls sites, not lists of URLs"),
        ("--limit 100001", "at most 100,000 pages"),
        ("--format json", "requires jsonOptions"),
        ("--option render=false --option waitForTimeout=10", "waitForTimeout requires render=true"),
        ("--option render=false --header X-Key", "only with render=true"),
        ("--option options.includeExternalLinks=true --header X-Key", "other sites would receive"),
        ("--option crawlPurposes=ads", "not 'ads'"),
        ("--allow-unknown-options --option authenticate.password=x", "as plain text"),
        (
            """--allow-unknown-options --option 'jsonOptions.custom_ai=[{"authorization": "x"}]'""",
            "as plain text",
        ),
    ],
)
def test_start_rejects_invalid_request_before_sending(app, monkeypatch, arguments, expected_message):
    monkeypatch.setenv("CRAWLMON_HEADER_X_KEY", "secret")
    provider = app.add_source(CloudflareSimulator())
    assert expected_message in app.run_command(f"start main docs.example.com {arguments}").stderr
    assert provider.requests == []


@pytest.mark.parametrize("cursor_type", [str, int])
def test_final_listing_resumes_after_rate_limit(app, monkeypatch, cursor_type):
    monkeypatch.setattr("crawlmon.engine.polling.poll_cycle._MAX_SYNC_FAILURES", 1)
    faults = FaultConfig(rate_limit=3, rate_window_seconds=600)
    provider = app.add_source(CloudflareSimulator(cursor_type=cursor_type, faults=faults))
    job = create_finished_job(provider, SimulatedSite(70, page_bytes=100))
    crawl = app.attach_and_sync_job(job)
    assert (crawl.poll_state.error_code, crawl.page_count) == (PollErrorCode.RATE_LIMIT, 40)
    faults.rate_limit = None
    assert app.sync_job(job).exit_code == 0
    assert [request.query.get("cursor") for request in provider.requests[4:]] == ["40", "60"]


def test_sync_finishes_listing_of_stored_pages_at_one_request_per_window(app, monkeypatch):
    monkeypatch.setattr("crawlmon.engine.polling.poll_cycle._MAX_SYNC_FAILURES", 2)
    provider = app.add_source(CloudflareSimulator())
    job = provider.start_job(SimulatedSite(30, page_bytes=100), pause_after=29)
    app.attach_and_sync_job(job)
    job.run_to_completion()
    delays_seconds = cycle([0, 1])
    monkeypatch.setattr(provider._rate_limiter, "register_request", lambda *_: next(delays_seconds))
    monkeypatch.setattr("crawlmon.net.api_client._MAX_RETRY_DELAY_SECONDS", 0)
    monkeypatch.setattr("crawlmon.simulator.providers.cloudflare._RECORDS_PER_RESPONSE", 15)
    assert app.sync_job(job).exit_code == 0
    assert [request.status for request in provider.requests[-5:]] == [200, 429, 200, 429, 200]


def test_final_listing_finds_pages_that_preview_missed(app):
    job = app.add_source(CloudflareSimulator()).start_job(SimulatedSite(70, page_bytes=100), pause_after=45)
    assert app.attach_and_sync_job(job).page_count == 45
    job.run_to_completion()
    job.result_indexes.reverse()
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_omitted_record_prevents_reconciliation(app):
    provider = app.add_source(CloudflareSimulator(faults=FaultConfig(unreadable_row_offsets=[2])))
    job = create_finished_job(provider, skipped_urls=("https://other.example/",))
    crawl = app.attach_and_sync_job(job)
    assert (crawl.reconciled, crawl.poll_state.error_code) == (False, PollErrorCode.INCOMPLETE_LISTING)
    assert "counts 1 URL that it does not list" in app.get_summary(job)
    provider.faults.unreadable_row_offsets = ()
    assert app.sync_job(job).exit_code == 0
    assert app.get_stored_pages(job) == get_expected_pages(job)


def test_rejected_cursor_restarts_listing(app):
    job = app.add_source(CloudflareSimulator()).start_job(SimulatedSite(5), pause_after=2)
    crawl_id = app.attach_job(job).id
    with app.store.write() as transaction:
        transaction.find_crawl(crawl_id).poll_state.cursor = {"preview": "stale"}
    app.sync_job(job)
    assert app.get_crawl(job).page_count == 2


def test_record_statuses_map_to_pages_and_failures(app):
    site = SimulatedSite(
        [SimulatedPage(f"https://a.example/{status}", "Title", "Text", status) for status in (200, 404, 503)]
    )
    job = create_finished_job(
        app.add_source(CloudflareSimulator()),
        site,
        skipped_urls=("https://b.example/",),
        disallowed_urls=("https://a.example/private",),
    )
    crawl = app.attach_and_sync_job(job)
    assert crawl.reconciled
    assert [row["status_code"] for row in app.export_rows(job)] == [200, 404]
    assert {failure.url: failure.kind for failure in app.store.pages.list_failures(crawl.id)} == {
        "https://a.example/503": FailureKind.FAILED,
        "https://b.example/": FailureKind.SKIPPED,
        "https://a.example/private": FailureKind.SKIPPED,
    }


def test_account_limit_fails_job_and_its_queued_urls(app):
    job = app.add_source(CloudflareSimulator()).start_job(SimulatedSite(5), pause_after=3)
    job.inject_failure("cancelled_due_to_limits")
    crawl = app.attach_and_sync_job(job)
    assert (crawl.status, crawl.reconciled, crawl.failure_count) == (JobStatus.FAILED, True, 2)
    assert "limit of the Cloudflare account" in crawl.error


def test_skipped_urls_do_not_count_toward_limit(app):
    pages = [SimulatedPage(f"https://docs.example.com/{path}", path, f"About {path}") for path in "abcde"]
    provider = app.add_source(CloudflareSimulator(site=SimulatedSite(pages)))
    crawl = app.get_crawl(start_crawl(app, provider, "--limit 3 --include /a"))
    assert (crawl.skipped_count, crawl.limit_reached, crawl.health) == (4, False, Health.OK)


@pytest.mark.parametrize("option_name", ["includeSubdomains", "includeExternalLinks"])
def test_path_globs_apply_to_subdomains(app, option_name):
    urls = [f"https://eu.docs.example.com/{path}" for path in ("guide/a", "guide/old", "blog/b")]
    provider = app.add_source(CloudflareSimulator(site=SimulatedSite(list(map(SimulatedPage, urls)))))
    arguments = f"--include '/guide/**' --exclude '**/old' --option options.{option_name}=true"
    assert [url for url, _ in app.get_stored_pages(start_crawl(app, provider, arguments))] == urls[:1]


def test_free_plan_limit_is_reported_as_lowered(app):
    provider = app.add_source(
        CloudflareSimulator(site=SimulatedSite(110, page_bytes=200), plan_page_limit=100)
    )
    crawl = app.get_crawl(start_crawl(app, provider, "--limit 500"))
    assert (crawl.is_limit_lowered, crawl.limit_reached, crawl.health) == (True, True, Health.WARNING)


def test_expired_job_stops_polling(app):
    job = create_finished_job(app.add_source(CloudflareSimulator()))
    crawl_id = app.attach_job(job).id
    job.expire_results()
    with app.store.write() as transaction:
        transaction.find_crawl(crawl_id).mark_ended(transaction.now - 15 * 86_400)
    app.sync_job(job)
    assert app.get_crawl(job).poll_state.error_code is PollErrorCode.EXPIRED


def test_source_options_are_required_validated_and_editable(app, monkeypatch):
    with CloudflareSimulator() as provider:
        monkeypatch.setenv("CRAWLMON_MAIN_API_KEY", provider.api_key)
        command = f"source add main --api-url {provider.api_url} --provider"
        assert "requires the account ID" in app.run_command(f"{command} cloudflare").stderr
        for account_id in ("../x", "my-account", "g" * 32, "a" * 31):
            assert "hexadecimal" in app.run_command(f"{command} cloudflare --account-id {account_id}").stderr
        assert "have no option account_id" in app.run_command(f"{command} apify --account-id 1").stderr
        assert app.run_command(f"{command} cloudflare --account-id {'1' * 32}").stdout == "Added main.\n"
        assert "Authentication error" in app.run_command("source test main").stderr
        assert app.run_command(f"source set main --account-id ' {provider.account_id} '").exit_code == 0
        assert app.run_command("source test main").exit_code == 0
        (row,) = app.run_json_command("source list")
        assert (row["options"], row["webhook_url"]) == (provider.source_options, None)


@pytest.mark.parametrize("suffix", ["", "/client/v4", "/client/v4/accounts/1/browser-rendering/crawl"])
def test_normalize_api_url_removes_route(suffix):
    assert PROVIDERS["cloudflare"].normalize_api_url(f"https://api.cloudflare.com{suffix}") == ""
