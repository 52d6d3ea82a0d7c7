"""Behavior that Apify and Cloudflare share: globs, cancellation, health and removals."""

import pytest

from crawlmon.model import Health, JobStatus
from crawlmon.simulator import ApifySimulator, CloudflareSimulator, SimulatedPage, SimulatedSite

pytestmark = pytest.mark.parametrize("simulator_type", [ApifySimulator, CloudflareSimulator])


def build_pages(*paths):
    return [SimulatedPage(f"https://a.example/{path}", path, f"An article about {path}.") for path in paths]


def start_crawl(app, provider, pages, arguments=""):
    provider.site = SimulatedSite(pages)
    return provider.jobs[app.run_command(f"start main a.example --wait {arguments}").stdout.split()[0]]


def list_removed_urls(app, old_job, new_job):
    return sorted(app.run_json_command(f"compare {old_job.id} {new_job.id}")["removed"])


def test_path_globs_select_pages(app, simulator_type):
    pages = build_pages("docs/a", "docs/deep/b", "docs/deep/c.pdf", "blog/d")
    job = start_crawl(
        app, app.add_source(simulator_type()), pages, "--include '/docs/**' --exclude '**/*.pdf'"
    )
    assert [url for url, _ in app.get_stored_pages(job)] == [pages[0].url, pages[1].url]


def test_path_globs_apply_after_redirect_to_https(app, simulator_type):
    provider = app.add_source(simulator_type(site=SimulatedSite(build_pages("docs/a", "blog/b"))))
    app.run_command("start main http://a.example --exclude '/blog/**' --wait")
    (job,) = provider.jobs.values()
    assert [url for url, _ in app.get_stored_pages(job)] == ["https://a.example/docs/a"]


def test_site_keeps_failed_page_and_removes_not_found_page(app, simulator_type):
    provider = app.add_source(simulator_type(site=SimulatedSite(build_pages(*"abcdefg"))))
    app.run_command("site add docs a.example --source main")
    assert app.run_command("site run docs --wait").exit_code == 0
    failed_page = SimulatedPage("https://a.example/f", error="Timed out")
    not_found_page = SimulatedPage("https://a.example/g", "Not found", "Not found", 404)
    provider.site = SimulatedSite([*build_pages(*"abcde"), failed_page, not_found_page])
    app.run_command("site run docs --wait")
    (row,) = app.run_json_command("site list")
    assert (row["pages"], row["stale"], row["last_run"]["removed"]) == (6, 1, 1)
    assert len(provider.jobs) == (3 if simulator_type is ApifySimulator else 2)


@pytest.mark.parametrize("pattern", ["^/docs", "/docs/.*", "docs"])
def test_start_rejects_regular_expression(app, simulator_type, pattern):
    provider = app.add_source(simulator_type())
    assert "must be a glob" in app.run_command(f"start main a.example --include '{pattern}'").stderr
    assert provider.requests == []


def test_cancel_keeps_pages_and_lists_unfetched_urls(app, simulator_type):
    job = app.add_source(simulator_type()).start_job(SimulatedSite(5), pause_after=2)
    app.attach_job(job)
    assert app.run_command(f"cancel {job.id}").exit_code == 0
    app.sync_job(job)
    crawl = app.get_crawl(job)
    assert (crawl.status, crawl.reconciled) == (JobStatus.CANCELLED, True)
    assert (crawl.page_count, crawl.cancelled_count, crawl.failure_count) == (2, 3, 0)


def test_absent_and_not_found_pages_are_removed(app, simulator_type):
    provider = app.add_source(simulator_type())
    old_job = start_crawl(app, provider, build_pages(*"abcde"))
    not_found_page = SimulatedPage("https://a.example/d", "Not found", "Not found", 404)
    new_job = start_crawl(app, provider, [*build_pages(*"abc"), not_found_page])
    assert app.get_crawl(new_job).health is Health.OK
    assert list_removed_urls(app, old_job, new_job) == ["https://a.example/d", "https://a.example/e"]


@pytest.mark.parametrize(
    ("last_pages", "arguments", "expected_health"),
    [
        pytest.param(build_pages("d"), "--limit 3", Health.WARNING, id="limit"),
        pytest.param(build_pages("d"), "--exclude /d", Health.OK, id="scope"),
        pytest.param(
            [SimulatedPage("https://a.example/d", error="Timed out")], "", Health.WARNING, id="failure"
        ),
    ],
)
def test_unseen_page_is_not_removed(app, simulator_type, last_pages, arguments, expected_health):
    provider = app.add_source(simulator_type())
    old_job = start_crawl(app, provider, build_pages(*"abcd"))
    new_job = start_crawl(app, provider, build_pages(*"abc") + last_pages, arguments)
    crawl = app.get_crawl(new_job)
    assert (crawl.page_count, crawl.health) == (3, expected_health)
    assert list_removed_urls(app, old_job, new_job) == []
