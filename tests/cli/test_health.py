import json

import pytest

from crawlmon.simulator import FirecrawlSimulator, SimulatedPage, SimulatedSite
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.wait import wait_until

HOST = "https://docs.example.com"
SIGN_IN_SITE = SimulatedSite(
    [SimulatedPage(f"{HOST}/{name}", "Sign in", "# Sign in\n\nEmail\n\nPassword") for name in "abcdefghi"]
)


@pytest.mark.parametrize(
    ("site", "page_limit", "expected_fields", "expected_message"),
    [
        (SimulatedSite(10), 20, ("ok", 0, False), "none missing"),
        (SimulatedSite(60), 20, ("warning", 0, True), "The limit of 20 pages was reached"),
        (SimulatedSite(10, failed_ratio=0.2), 20, ("warning", 0, False), "2 URLs failed"),
        (SIGN_IN_SITE, 20, ("bad", 9, False), "9 of 9 pages look like a sign-in form"),
        (SimulatedSite(1, not_found_ratio=1), 20, ("bad", 0, False), "No page is usable"),
    ],
)
def test_wait_reports_health_and_fails_only_when_bad(
    app, site, page_limit, expected_fields, expected_message
):
    app.add_source(FirecrawlSimulator(site=site))
    result = app.run_command(f"start main {HOST} --limit {page_limit} --wait")
    assert result.exit_code == (expected_fields[0] == "bad")
    assert expected_message in result.stderr
    (row,) = app.run_json_command("crawls")
    assert (row["health"], row["suspect"], row["limit_reached"]) == expected_fields


def test_again_with_higher_limit_is_healthy(app):
    app.add_source(FirecrawlSimulator(site=SimulatedSite(6)))
    job_id = app.run_command(f"start main {HOST} --limit 3 --wait").stdout.strip()
    app.run_command(f"again {job_id} --limit 30 --wait")
    assert [(row["pages"], row["health"]) for row in app.run_json_command("crawls")] == [
        (6, "ok"),
        (3, "warning"),
    ]


def test_sync_warns_while_first_pages_are_all_suspect(app):
    job = app.add_source(FirecrawlSimulator()).start_job(SIGN_IN_SITE, None, pause_after=6)
    wait_until(lambda: len(job.pages) == 6)
    app.attach_job(job)
    assert "All 6 pages so far look like a sign-in form." in app.sync_job(job).stdout


def test_suspects_lists_and_overrules_verdicts(app, store):
    documents = [
        build_document(f"{HOST}/app", "Loading..."),
        build_document(f"{HOST}/about", "We make chairs."),
    ]
    add_reconciled_crawl(store, "job", documents)
    assert "looks like a loading screen" in app.run_command("suspects job").stdout
    result = app.run_command(f"suspects job --accept {HOST}/app --reject {HOST}/about --json")
    assert json.loads(result.stdout) == [
        {"url": f"{HOST}/app", "suspect": False, "reason": None, "overridden": True},
        {"url": f"{HOST}/about", "suspect": True, "reason": "user", "overridden": True},
    ]
    result = app.run_command(f"suspects job --accept-all --reset {HOST}/unknown")
    assert (result.exit_code, app.run_json_command("crawls")[0]["suspect"]) == (1, 1)
    assert "has no page with the URL" in result.stderr
    assert "Health: ok" in app.run_command("suspects job --accept-all").stderr
