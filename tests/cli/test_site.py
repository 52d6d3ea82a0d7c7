"""Sites through the CLI and the engine, against simulators and a loopback site."""

import asyncio
import time

import pytest

from crawlmon.engine.automation.scheduler import MAX_CONCURRENT_RUNS, SiteScheduler
from crawlmon.model.site import RunStatus
from crawlmon.services import site_runs
from crawlmon.services.context import create_context
from crawlmon.services.site_runs import advance_site, start_scheduled_run
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from tests.support.app_harness import create_finished_job
from tests.support.processes import SimulatedKillError
from tests.support.wait import wait_until
from tests.support.web_site import SiteResponse, WebSite, build_page, build_redirect

_SITE_URL = "https://docs.example.com"


@pytest.fixture
def simulator(app):
    return app.add_source(FirecrawlSimulator(site=SimulatedSite(5)))


def add_paid_site(app, options="", name="docs"):
    result = app.run_command(f"site add {name} {_SITE_URL} --source main --limit 10 {options}")
    assert result.exit_code == 0, result.output
    return app.store.sites.get_by_name(name)


def set_next_run_time(store, site, next_run_at):
    with store.write():
        site = store.sites.require_by_id(site.id)
        site.next_run_at = next_run_at
        store.sites.save(site)


def list_statuses(store, site):
    return [run.status for run in store.sites.list_runs(site.id)]


def test_builtin_site_checks_absent_pages_and_quarantines_outage(app):
    with WebSite() as server:
        server.routes = {path: build_page(text=f"About {path}") for path in ("/orphan", "/deleted")}
        server.routes["/"] = build_page(*server.routes, text="Home")
        app.run_command(f"site add docs {server.url}")
        assert app.run_command("site run docs --wait").exit_code == 0
        server.routes["/"] = build_page(text="Home without any link, and with a longer text")
        del server.routes["/deleted"]
        result = app.run_command("site run docs --wait")
        assert "0 added, 1 changed, 1 removed. The snapshot has 2 pages: 0 stale, 0 not seen" in result.stderr

        server.routes = dict.fromkeys(server.routes, SiteResponse("Forbidden", status=403))
        result = app.run_command("site run docs --wait")

    (row,) = app.run_json_command("site list")
    assert (result.exit_code, row["quarantined"], row["pages"], row["next_run_at"]) == (1, True, 2, None)
    assert app.store.crawls.resolve_reference("docs").job_id == result.stdout.strip()
    assert app.run_command("site accept docs").exit_code == 0
    assert [app.run_json_command("site list")[0][key] for key in ("quarantined", "stale")] == [False, 2]


def test_unlinked_redirect_target_stays_once_while_live(app):
    targets = {"/a": "/a/", "/b": "/b/", "/c": "/c/", "/d": "/new-d", "/e": "/new-e", "/f": "/new-f"}
    with WebSite() as server:
        server.routes = {"/": build_page(*targets, text="Home")}
        for path, target in targets.items():
            server.routes |= {path: build_redirect(target), target: build_page(text=f"About {target}")}
        app.run_command(f"site add docs {server.url}")
        app.run_command("site run docs --wait")
        server.routes["/"] = build_page(text="Home without any link, and with a longer text")
        for path in ("/b", "/c", "/c/", "/e", "/f", "/new-f"):
            del server.routes[path]
        app.run_command("site run docs --wait")

    states = [
        (row["url"].removeprefix(server.url), row["state"]) for row in app.run_json_command("site pages docs")
    ]
    assert states == [(path, "good") for path in ("/", "/a", "/b", "/d", "/e")]


def test_unlinked_moved_page_survives_reuse_of_first_url(app):
    with WebSite() as server:
        server.routes = {
            "/": build_page("/old", text="Home"),
            "/old": build_redirect("/new"),
            "/new": build_page(text="The moved article"),
        }
        app.run_command(f"site add docs {server.url}")
        app.run_command("site run docs --wait")
        server.routes["/"] = build_page("/new", text="Home")
        app.run_command("site run docs --wait")
        server.routes |= {"/": build_page("/old", text="Home"), "/old": build_page(text="Another article")}
        app.run_command("site run docs --wait")

    urls = [row["url"] for row in app.run_json_command("site pages docs")]
    assert urls == [server.url + path for path in ("/", "/new", "/old")]


def test_saved_crawl_is_first_run(app, simulator):
    job = create_finished_job(simulator)
    app.attach_and_sync_job(job)
    assert app.run_command(f"site add docs --from {job.id}").exit_code == 0

    (run,) = app.run_json_command("site runs docs")
    assert (run["job_id"], run["trigger"], run["added"], len(simulator.jobs)) == (job.id, "saved", 5, 1)
    assert "already belongs to a site" in app.run_command(f"site add copy --from {job.id}").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"DOCS {_SITE_URL}", "already exists"),
        (f"a/b {_SITE_URL}", "not a valid site name"),
        ("other", "Enter the URL"),
        (f"other {_SITE_URL} --schedule often", "five fields"),
        (f"other {_SITE_URL} --keep 0", "at least 1"),
        (f"other {_SITE_URL} --ignore '('", "not a regular expression"),
        (f"other {_SITE_URL} --budget 500", "no known price"),
        (f"other {_SITE_URL} --source main --budget 5", "one run can cost"),
    ],
)
def test_add_rejects_invalid_settings(app, simulator, arguments, message):
    add_paid_site(app)
    result = app.run_command(f"site add {arguments}")
    assert (result.exit_code, message in result.stderr, len(app.store.sites.list_all())) == (1, True, 1)


def test_edit_pause_and_resume_update_schedule(app, simulator):
    site = add_paid_site(app, "--keep 3 --ignore views")
    result = app.run_command("site edit docs --schedule daily --name manual")
    assert "up to 300 credits (30 runs of up to 10)" in result.stdout
    next_run_at = app.store.sites.require_by_id(site.id).next_run_at
    app.run_command("site pause manual")
    (row,) = app.run_json_command("site list")
    assert [row[key] for key in ("limit", "keep", "ignore", "paused", "next_run_at")] == [
        10,
        3,
        ["views"],
        True,
        None,
    ]

    app.run_command("site resume manual")
    assert app.store.sites.require_by_id(site.id).next_run_at == next_run_at > time.time()


def test_budget_counts_deleted_runs_and_skips_run(app, simulator):
    site = add_paid_site(app, "--budget 16 --keep 1")
    results = [app.run_command("site run docs --wait") for _ in range(3)]

    assert [result.exit_code for result in results] == [0, 0, 1]
    assert "10 of the monthly budget of 16 are spent" in results[2].stderr
    assert list_statuses(app.store, site) == ["skipped", "accepted", "accepted"]
    assert (len(simulator.jobs), len(app.store.crawls.list_all())) == (2, 1)


def test_direct_checks_stay_within_page_limit(app, simulator):
    simulator.site = SimulatedSite(8)
    add_paid_site(app)
    app.run_command("site run docs --wait")
    simulator.site = SimulatedSite(5)
    app.run_command("site edit docs --limit 7")
    app.run_command("site run docs --wait")

    crawl = app.store.crawls.resolve_reference("docs")
    assert (crawl.retry_state.attempt_count, crawl.retry_state.last_result.url_count) == (1, 2)


def test_run_with_wait_joins_run_that_starts_concurrently(app, simulator, monkeypatch):
    add_paid_site(app)

    async def start_after_other_process(context, site_id):
        await site_runs.start_run(context, site_id)
        return await site_runs.start_run(context, site_id)

    monkeypatch.setattr("crawlmon.engine.foreground.site_runs.start_run", start_after_other_process)
    result = app.run_command("site run docs --wait")
    assert (result.exit_code, result.stdout.split()) == (0, list(simulator.jobs))


def test_run_at_page_limit_explains_unchecked_pages(app, simulator):
    add_paid_site(app)
    app.run_command("site run docs --wait")
    app.run_command("site edit docs --limit 3")
    stderr = app.run_command("site run docs --wait").stderr
    assert "2 not seen" in stderr
    assert "only within the page limit of 3" in stderr


def test_sync_completes_run_without_engine(app, simulator):
    site = add_paid_site(app)
    job_id = app.run_command("site run docs").stdout.strip()
    assert "in progress" in app.run_command("site run docs").stderr
    simulator.jobs[job_id].wait()
    app.run_command("sync")
    assert list_statuses(app.store, site) == ["accepted"]


def test_engine_runs_missed_schedule_once(app, simulator, store):
    site = add_paid_site(app, "--schedule '0 0 1 1 *'")
    set_next_run_time(store, site, time.time() - 3 * 366 * 86400)
    app.start_engine()
    wait_until(lambda: store.sites.require_by_id(site.id).page_count == 5)
    app.stop_engine()

    assert (list_statuses(store, site), len(simulator.jobs)) == (["accepted"], 1)
    assert store.sites.require_by_id(site.id).next_run_at == site.next_run_at


def test_scheduler_limits_concurrency_and_never_overlaps_runs(app, simulator, store):
    sites = [
        add_paid_site(app, "--schedule hourly", f"site{index}") for index in range(MAX_CONCURRENT_RUNS + 1)
    ]
    for site in sites:
        set_next_run_time(store, site, site.id)

    async def tick_until_started():
        scheduler = SiteScheduler(create_context(store))
        while sum(run.crawl_id is not None for run in store.sites.list_active_runs()) < MAX_CONCURRENT_RUNS:
            scheduler.tick(time.time())
            await asyncio.sleep(0.01)
        await scheduler.close()

    asyncio.run(tick_until_started())
    assert asyncio.run(start_scheduled_run(create_context(store), sites[0].id, time.time() + 7200)) is None
    assert (len(simulator.jobs), store.sites.list_runs(sites[-1].id)) == (MAX_CONCURRENT_RUNS, [])


def test_refused_scheduled_start_is_retried_three_times(app, simulator, store):
    site = add_paid_site(app, "--schedule weekly --budget 10")
    app.update_secrets(api_key="fc-invalid")
    delays = []
    for _ in range(4):
        now = store.sites.require_by_id(site.id).next_run_at
        assert (
            asyncio.run(start_scheduled_run(create_context(store), site.id, now)).status is RunStatus.FAILED
        )
        delays.append(store.sites.require_by_id(site.id).next_run_at - now)
    assert (delays[:3], delays[3] > 6 * 86400) == ([300] * 3, True)


@pytest.mark.parametrize("is_job_discoverable", [True, False])
def test_kill_after_start_never_starts_second_job(app, store, monkeypatch, is_job_discoverable):
    simulator = app.add_source(FirecrawlSimulator(site=SimulatedSite(5), pages_per_second=0.01))
    site = add_paid_site(app, "--schedule daily")
    set_next_run_time(store, site, 1)
    context = create_context(store)

    def raise_kill_error(*_):
        raise SimulatedKillError

    with monkeypatch.context() as patch:
        patch.setattr(site_runs, "link_crawl", raise_kill_error)
        with pytest.raises(SimulatedKillError):
            asyncio.run(start_scheduled_run(context, site.id, time.time()))
    (job,) = simulator.jobs.values()
    if not is_job_discoverable:
        simulator.faults.api_outage_status = 401
        monkeypatch.setattr(site_runs, "START_TIMEOUT_SECONDS", 0)
    asyncio.run(advance_site(context, site.id))

    assert asyncio.run(start_scheduled_run(context, site.id, time.time())) is None
    (run,) = store.sites.list_runs(site.id)
    expected = ("crawling", job.id) if is_job_discoverable else ("failed", "")
    assert ((run.status, run.job_id), run.credits_used, len(simulator.jobs)) == (expected, 10, 1)


def test_header_entry_is_in_use_until_site_is_removed(app, simulator, monkeypatch):
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "session=private-value")
    site = add_paid_site(app, "--header Cookie")
    assert app.store.crawls.list_header_entries() == {site.settings.request.header_entry}
    assert "private-value" not in repr(site)
    assert app.run_command("site run docs --wait").exit_code == 0

    assert app.run_command("site remove docs --yes --delete-runs").exit_code == 0
    assert (app.store.crawls.list_header_entries(), app.store.crawls.list_all()) == (set(), [])
