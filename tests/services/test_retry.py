"""Retries into the same crawl, through the CLI and the engine, against simulators and a loopback site."""

import asyncio
import json

import pytest

from crawlmon.engine.polling import retry_cycle
from crawlmon.model import CrawlmonError, CrawlState, Health, PageOrigin, PageUpdate
from crawlmon.services import retry, retry_collection
from crawlmon.services.context import create_context
from crawlmon.services.retry import build_retry_request, start_retry
from crawlmon.simulator import FirecrawlSimulator, SimulatedPage, SimulatedSite, TazpalSimulator
from tests.support.processes import SimulatedKillError
from tests.support.wait import wait_until
from tests.support.web_site import SiteResponse, WebSite, build_page

_SITE_URL = "https://docs.example.com"


def build_site(**overrides):
    """Return six pages. A keyword names a page, and gives its SimulatedPage arguments."""
    return SimulatedSite(
        [
            SimulatedPage(
                f"{_SITE_URL}/{name}", **{"markdown": f"The manual covers {name}."} | overrides.get(name, {})
            )
            for name in ("home", "install", "usage", "failed", "menu", "broken")
        ]
    )


def start_faulty_crawl(app, simulator_type=FirecrawlSimulator, arguments=""):
    """Crawl a site with two failures and a suspect page. Afterwards, only "broken" still fails."""
    site = build_site(
        failed={"error": "Timed out."}, menu={"markdown": "Loading..."}, broken={"error": "Timed out."}
    )
    simulator = app.add_source(simulator_type(site=site))
    result = app.run_command(f"start main {_SITE_URL} --wait {arguments}")
    assert result.exit_code == 0, result.output
    simulator.site = build_site(broken={"error": "Connection reset."})
    (job,) = simulator.jobs.values()
    return simulator, job


def fetch_urls(store, crawl, *names):
    request = build_retry_request(store, crawl, [f"{_SITE_URL}/{name}" for name in names])
    return asyncio.run(start_retry(create_context(store), crawl, request))


def assert_retry_merged(app, job):
    assert app.get_stored_pages(job) == [
        (f"{_SITE_URL}/{name}", f"The manual covers {name}.")
        for name in ("failed", "home", "install", "menu", "usage")
    ]
    (row,) = app.run_json_command("crawls")
    expected = {"pages": 5, "failed": 1, "suspect": 0, "missing": 0, "reconciled": True, "health": "warning"}
    assert {key: row[key] for key in expected} == expected


def kill_retry_before_save(app, job, monkeypatch):
    def raise_kill_error(*_):
        raise SimulatedKillError

    monkeypatch.setattr(retry, "link_retry_job", raise_kill_error)
    with pytest.raises(SimulatedKillError):
        app.run_command(f"retry {job.id}")


@pytest.mark.parametrize("simulator_type", [FirecrawlSimulator, TazpalSimulator])
def test_retry_updates_counts_search_and_export(app, simulator_type):
    _, job = start_faulty_crawl(app, simulator_type)
    result = app.run_command(f"retry {job.id} --wait")

    assert result.exit_code == 0, result.output
    assert "The last retry recovered 2 of 3 URLs." in result.stderr
    assert_retry_merged(app, job)
    (failure,) = app.store.pages.list_failures(app.get_crawl(job).id)
    assert (failure.url, failure.message) == (f"{_SITE_URL}/broken", "Connection reset.")
    assert len(app.export_rows(job)) == 5
    hits = app.run_json_command("search menu --all-versions")
    assert [(hit["url"], hit["job_id"]) for hit in hits] == [(f"{_SITE_URL}/menu", job.id)]


def test_retry_is_not_undone_by_relisting(app, store):
    _, job = start_faulty_crawl(app)
    app.run_command(f"retry {job.id} --wait")
    with store.write() as transaction:
        transaction.restart_listing(transaction.find_crawl(app.get_crawl(job).id))
    assert app.sync_job(job).exit_code == 0

    assert_retry_merged(app, job)
    assert store.pages.list_failures(app.get_crawl(job).id)[0].message == "Connection reset."


def test_late_page_does_not_duplicate_retried_page(app, store):
    _, job = start_faulty_crawl(app)
    app.run_command(f"retry {job.id} --wait")
    payload = json.dumps({"markdown": "Late"}).encode()
    late_page = PageUpdate("late", f"{_SITE_URL}/failed", 0, len(payload), status_code=200)
    with store.write() as transaction:
        crawl = transaction.find_crawl(app.get_crawl(job).id)
        transaction.apply_updates(crawl, payload, [late_page, late_page], PageOrigin.WEBHOOK)

    assert_retry_merged(app, job)
    assert app.get_crawl(job).job_page_count == 5


def test_retry_keeps_options_and_shows_cost(app, monkeypatch):
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "session=1")
    options = "--option maxDiscoveryDepth=3 --option scrapeOptions.timeout=5000 --header Cookie"
    simulator, job = start_faulty_crawl(app, arguments=f"--format markdown,html {options}")
    assert "Estimated cost: 3 credits" in app.run_command(f"retry {job.id} --dry-run").stderr
    assert len(simulator.jobs) == 1

    app.run_command(f"retry {job.id} --page-wait 4")
    body = list(simulator.jobs.values())[1].request_body
    assert (body["formats"], body["headers"]) == (["markdown", "html"], {"Cookie": "session=1"})
    assert (body["waitFor"], body["timeout"]) == (4000, 9000)
    assert "maxDiscoveryDepth" not in body


def test_retry_never_stores_worse_page(app, store):
    simulator, job = start_faulty_crawl(app)
    previous_pages = app.get_stored_pages(job)
    simulator.site = build_site(
        home={"markdown": "Loading..."}, usage={"error": "Timed out."}, menu={"status_code": 503}
    )
    fetch_urls(store, app.get_crawl(job), "home", "usage", "menu")
    app.sync_job(job)

    crawl = app.get_crawl(job)
    assert app.get_stored_pages(job) == previous_pages
    assert (crawl.reconciled, crawl.failure_count, crawl.suspect_count) == (True, 2, 1)


def test_absent_urls_do_not_count_toward_limit(app, store):
    _, job = start_faulty_crawl(app, arguments="--limit 7")
    fetch_urls(store, app.get_crawl(job), "new", "newer")
    app.sync_job(job)

    crawl = app.get_crawl(job)
    assert (crawl.page_count, crawl.surplus_count, crawl.reconciled) == (6, 0, True)
    assert not crawl.limit_reached


def test_pending_retry_is_hidden_unreconciled_and_cancellable(app, store):
    simulator, job = start_faulty_crawl(app)
    simulator.default_job_options["pause_after"] = 0
    app.run_command(f"retry {job.id}")

    (row,) = app.run_json_command("crawls")
    assert (row["reconciled"], row["health"], row["retrying"]) == (False, None, True)
    assert "already under way" in app.run_command(f"retry {job.id}").stderr
    assert app.run_command(f"cancel {job.id}").exit_code == 0
    app.start_engine()
    crawl = app.wait_until_reconciled(job)
    assert (crawl.status, crawl.failure_count, crawl.cancelled_count) == ("completed", 2, 0)
    assert crawl.retry_state.last_result.error == "The job was cancelled."


def test_engine_merges_retry_and_emits_events_for_crawl_only(app, store):
    _, job = start_faulty_crawl(app)
    app.start_engine()
    last_event_id = store.events.get_last_id()
    app.run_command(f"retry {job.id}")
    crawl = app.wait_for_crawl(job, lambda crawl: crawl.health)

    assert_retry_merged(app, job)
    events = store.events.list_after(last_event_id)
    assert {event.crawl_id for event in events} == {crawl.id}
    assert (events[0].state, events[-1].state) == (CrawlState.SYNCING, CrawlState.RECONCILED)


def test_sync_recovers_job_after_kill_before_save(app, monkeypatch):
    simulator, job = start_faulty_crawl(app)
    kill_retry_before_save(app, job, monkeypatch)
    list(simulator.jobs.values())[1].wait()

    assert app.sync_job(job).exit_code == 0
    assert_retry_merged(app, job)
    assert len(simulator.jobs) == 2


def test_webhooks_identify_job_after_kill_before_save(app, monkeypatch):
    simulator, job = start_faulty_crawl(app)
    monkeypatch.setattr(retry_collection, "_is_job_of_retry", lambda *_: False)
    monkeypatch.setattr(retry_cycle, "_RECOVERY_INTERVAL_SECONDS", 0.1)
    app.start_engine()
    kill_retry_before_save(app, job, monkeypatch)

    app.wait_for_crawl(job, lambda crawl: crawl.health)
    retry_job = list(simulator.jobs.values())[1]
    retry_job.resend_delivery(wait_until(lambda: retry_job.deliveries)[-1])
    assert_retry_merged(app, job)


def test_retry_ends_if_interrupted_start_created_no_job(app, monkeypatch):
    simulator, job = start_faulty_crawl(app)
    kill_retry_before_save(app, job, monkeypatch)
    del simulator.jobs[list(simulator.jobs)[1]]
    monkeypatch.setattr(retry_cycle, "START_TIMEOUT_SECONDS", 0)

    assert "The start request was interrupted" in app.sync_job(job).stdout
    assert app.get_crawl(job).is_polling_finished
    assert len(simulator.jobs) == 1


def test_poll_error_of_retry_job_is_reported_on_crawl(app):
    simulator, job = start_faulty_crawl(app)
    app.run_command(f"retry {job.id}")
    app.update_secrets(api_key="wrong")
    assert app.sync_job(job).exit_code == 1
    assert app.run_json_command("crawls")[0]["obstacle"] == "key_refused"

    app.update_secrets(api_key=simulator.api_key)
    assert app.sync_job(job).exit_code == 0
    assert_retry_merged(app, job)


def test_sync_repeats_merge_after_kill(app, store, monkeypatch):
    simulator, job = start_faulty_crawl(app)
    app.run_command(f"retry {job.id}")
    list(simulator.jobs.values())[1].wait()
    with monkeypatch.context() as patch:
        patch.setattr(retry_collection, "finish_retry", lambda *_: None)
        app.start_engine()
        app.wait_for_crawl(job, lambda crawl: crawl.page_count == 5)
        app.stop_engine()

    assert app.sync_job(job).exit_code == 0
    assert_retry_merged(app, job)
    result = app.get_crawl(job).retry_state.last_result
    assert (result.added_count, result.replaced_count) == (1, 1)


def test_rejected_start_leaves_crawl_reconciled(app):
    simulator, job = start_faulty_crawl(app)
    simulator.faults.api_outage_status = 402
    assert app.run_command(f"retry {job.id}").exit_code == 1
    assert app.get_crawl(job).is_polling_finished


def test_delete_removes_pending_retry_job(app, store):
    simulator, job = start_faulty_crawl(app)
    app.run_command(f"retry {job.id}")
    app.run_command(f"delete {job.id} --yes")
    assert [app.get_crawl(each) for each in simulator.jobs.values()] == [None, None]


def test_request_omits_invalid_urls_and_private_urls_of_public_site(app, store):
    _, job = start_faulty_crawl(app)
    crawl = app.get_crawl(job)
    omitted_urls = ["mailto:a@example.com", "http://127.0.0.1:1/", "https://user:secret@example.com/"]
    request = build_retry_request(store, crawl, [*omitted_urls, f"{_SITE_URL}/a"])
    assert request.urls == (f"{_SITE_URL}/a",)
    with pytest.raises(CrawlmonError, match="not a valid http or https URL"):
        build_retry_request(store, crawl, omitted_urls)


def test_builtin_retry_sends_headers_only_to_start_origin(app, store, monkeypatch):
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "session=1")
    with WebSite() as site, WebSite() as other_site:
        site.routes = {
            "/": build_page("/a", "/b", text="Home"),
            "/a": SiteResponse("<p>Loading...</p>"),
            "/b": build_page(text="Badger"),
        }
        job_id = app.run_command(f"start builtin {site.url}/ --header Cookie --wait").stdout.strip()
        site.routes["/a"] = build_page(text="Aardvark")
        assert app.run_command(f"retry {job_id} --wait").exit_code == 0

        crawl = store.crawls.resolve_reference(job_id)
        assert (crawl.page_count, crawl.health) == (3, Health.OK)
        assert (site.requests[-1].path, site.requests[-1].headers["Cookie"]) == ("/a", "session=1")
        assert build_retry_request(store, crawl, [f"{other_site.url}/"]).header_names == ()


def test_retry_replaces_damaged_pages_of_expired_job(app):
    simulator = app.add_source(FirecrawlSimulator(site=build_site()))
    assert app.run_command(f"start main {_SITE_URL} --wait").exit_code == 0
    (job,) = simulator.jobs.values()
    expected_pages = app.get_stored_pages(job)
    app.store.db.execute("DELETE FROM packs")
    del simulator.jobs[job.id]
    assert app.run_command("doctor").exit_code == 1
    assert f"`crawlmon sync {job.id}` may replace" in app.run_command(f"retry {job.id}").stderr
    assert app.sync_job(job).exit_code == 1
    result = app.run_command(f"retry {job.id} --wait")
    assert result.exit_code == 0, result.output
    assert app.get_stored_pages(job) == expected_pages
    crawl = app.get_crawl(job)
    assert (crawl.reconciled, crawl.damaged_count, crawl.health) == (True, 0, Health.OK)


def test_retry_keeps_trailing_delimiter_of_url(app):
    with WebSite() as site:
        site.routes = {
            "/": build_page("/a,", "/a;"),
            "/a,": SiteResponse(status=403),
            "/a;": SiteResponse(status=403),
        }
        app.run_command(f"start builtin {site.url}/ --wait")
        site.routes |= {"/a,": build_page(text="Comma"), "/a;": build_page(text="Semicolon")}
        (row,) = app.run_json_command("crawls")
        assert "recovered 2 of 2" in app.run_command(f"retry {row['job_id']} --wait").output


def test_sync_waits_for_hosted_retry_beyond_reconcile_timeout(app, monkeypatch):
    monkeypatch.setattr("crawlmon.cli.sync._RECONCILE_TIMEOUT_SECONDS", 0)
    simulator, job = start_faulty_crawl(app)
    simulator.default_job_options["pages_per_second"] = 2
    app.run_command(f"retry {job.id}")
    assert app.run_command(f"sync {job.id}").exit_code == 0
    assert_retry_merged(app, job)
