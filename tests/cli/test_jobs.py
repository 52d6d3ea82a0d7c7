import json

import pytest

from crawlmon.model import JobStatus, ProgressUpdate, RemoteJob, Source
from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    SichtaSimulator,
    SilaSimulator,
    SimulatedSite,
    TazpalSimulator,
    WayfernSimulator,
)
from tests.support.app_harness import get_expected_pages


def get_only_job(provider):
    (job,) = provider.jobs.values()
    return job


@pytest.mark.parametrize("create_simulator", [FirecrawlSimulator, WayfernSimulator, TazpalSimulator])
def test_start_wait_prints_job_id_and_downloads_pages_without_engine(app, monkeypatch, create_simulator):
    monkeypatch.setattr("crawlmon.engine.polling.intervals._DEFAULT_POLL_INTERVAL_SECONDS", 0.1)
    provider = app.add_source(create_simulator(site=SimulatedSite(30)))
    result = app.run_command("start MAIN docs.example.com --limit 12 --wait")
    job = get_only_job(provider)
    assert result.exit_code == 0
    assert result.stdout == f"{job.id}\n"
    assert app.get_stored_pages(job) == get_expected_pages(job)
    assert "up to 12 pages" in result.stderr
    assert "12 pages downloaded, none missing" in result.stderr


def test_start_sends_webhook_and_token_when_endpoint_is_reachable(app):
    provider = app.add_source(
        FirecrawlSimulator(site=SimulatedSite(200), signing_secret=""), hook_token="the-token"
    )
    app.start_engine()
    options = "--limit 9 --include ^/guides --exclude old --format markdown,HTML --label ' Nightly ' --wait"
    assert app.run_command(f"start main https://docs.example.com {options}").exit_code == 0
    job = get_only_job(provider)
    job.wait()
    assert job.request_body["webhook"]["headers"] == {"X-Hook-Token": "the-token"}
    assert job.request_body["includePaths"] == ["^/guides"]
    assert job.request_body["excludePaths"] == ["old"]
    assert job.request_body["scrapeOptions"] == {"formats": ["markdown", "html"], "maxAge": 0}
    (row,) = app.run_json_command("crawls")
    assert row["name"] == "Nightly"
    assert row["metadata"]["label"] == "Nightly"
    assert row["reconciled"]

    assert app.run_command(f"again {job.id}").exit_code == 0
    assert [started_job.request_body for started_job in provider.jobs.values()] == [job.request_body] * 2


def test_again_repeats_an_attached_job_with_higher_page_limit(app):
    provider = app.add_source(FirecrawlSimulator())
    job = provider.start_job(SimulatedSite(9))
    job.wait()
    assert app.run_command(f"attach main {job.id}").exit_code == 0
    assert "its URLs are unknown" in app.run_command(f"again {job.id}").stderr
    assert app.run_command(f"sync {job.id}").exit_code == 0
    result = app.run_command(f"again {job.id}")
    assert result.exit_code == 0
    assert "started outside crawlmon" in result.stderr
    assert list(provider.jobs.values())[-1].request_body["limit"] > 9


@pytest.mark.parametrize("create_simulator", [FirecrawlSimulator, TazpalSimulator])
@pytest.mark.parametrize(
    "url_arguments", ["--urls -", "--urls {file}", "a.example/1 a.example/2 a.example/1"]
)
def test_start_creates_batch_from_url_list(app, tmp_path, create_simulator, url_arguments):
    provider = app.add_source(create_simulator())
    url_list = "\ufeffURL\r\nhttps://a.example/1\r\n\r\n a.example/2 \r\n"
    (tmp_path / "urls.csv").write_text(url_list, encoding="utf-8", newline="")
    assert (
        app.run_command(
            f"start main {url_arguments.format(file=tmp_path / 'urls.csv')}", input=url_list
        ).exit_code
        == 0
    )
    assert get_only_job(provider).request_body["urls"] == ["https://a.example/1", "https://a.example/2"]
    assert app.run_json_command("crawls")[0]["kind"] == "batch"


@pytest.mark.parametrize(
    "faults",
    [FaultConfig(api_fault="cut"), FaultConfig(api_outage_status=502)],
    ids=["truncated_response", "http_502"],
)
def test_start_is_not_retried_after_lost_response(app, faults):
    provider = app.add_source(FirecrawlSimulator(faults=faults))
    result = app.run_command("start main docs.example.com")
    assert result.exit_code == 1
    assert "may have started despite this error" in result.stderr
    assert [request.method for request in provider.requests].count("POST") == 1


def test_start_wait_exits_with_1_when_pages_are_missing(app, monkeypatch):
    monkeypatch.setattr("crawlmon.engine.polling.intervals._DEFAULT_POLL_INTERVAL_SECONDS", 0.1)
    app.add_source(FirecrawlSimulator(site=SimulatedSite(5), faults=FaultConfig(unreadable_row_offsets=[1])))
    result = app.run_command("start main docs.example.com --wait")
    assert result.exit_code == 1
    assert "1 of Firecrawl's 5 is missing" in result.stderr


@pytest.mark.parametrize(
    ("create_simulator", "command_line", "expected_error"),
    [
        (SilaSimulator, "start main a.example", "has no public API to start"),
        (WayfernSimulator, "start main a.example b.example", "not lists of URLs"),
        (TazpalSimulator, "start main a.example --limit 1001", "at most 1,000 pages"),
        (FirecrawlSimulator, "start main", "Enter the URL"),
        (FirecrawlSimulator, "start main a.example b.example --limit 1", "more than --limit"),
        (FirecrawlSimulator, "start main a.example --format pdf", "no format 'pdf'"),
        (FirecrawlSimulator, "start main a.example --include '('", "not a regular expression"),
        (FirecrawlSimulator, "start main file:///etc/passwd", "not an http"),
        (FirecrawlSimulator, "start other a.example", "The sources are: main"),
        (lambda: FirecrawlSimulator(plan_credits=0), "start main a.example", "Insufficient credits"),
        (FirecrawlSimulator, "attach main 'two words'", "neither a job ID"),
        (FirecrawlSimulator, "attach main https://garden.example/beans", "neither a job ID"),
        (SichtaSimulator, "attach main a.example-1", "only by webhook"),
        (FirecrawlSimulator, "sync nothing", "no crawl with the job id"),
    ],
)
def test_invalid_job_command_reports_cause_and_starts_no_job(
    app, create_simulator, command_line, expected_error
):
    provider = app.add_source(create_simulator())
    result = app.run_command(command_line)
    assert result.exit_code == 1
    assert expected_error in result.stderr
    assert provider.jobs == {}


def test_ambiguous_job_id_requires_source_prefix(app):
    job = app.add_source(FirecrawlSimulator()).start_job(SimulatedSite(3))
    app.add_source(FirecrawlSimulator(), "other")
    job.wait()
    app.attach_job(job)
    app.attach_job(job, "other")
    assert f"main/{job.id}, other/{job.id}" in app.sync_job(job).stderr
    assert app.run_command(f"sync main/{job.id.upper()}").exit_code == 0


def test_found_attaches_jobs_and_sync_downloads_them(app):
    provider = app.add_source(FirecrawlSimulator())
    jobs = [provider.start_job(SimulatedSite(3)), provider.start_job(SimulatedSite(4))]
    for job in jobs:
        job.wait()
    assert {row["job_id"] for row in app.run_json_command("found --collect")} == set(provider.jobs)
    assert app.run_command("sync").exit_code == 0
    assert [app.get_crawl(job).page_count for job in jobs] == [3, 4]
    assert app.run_json_command("found") == []
    assert app.run_command("sync").stdout == "No crawl needs polling.\n"


def test_cancel_reports_unsupported_provider(app):
    job = app.add_source(WayfernSimulator()).start_job(SimulatedSite(3), pause_after=1)
    app.attach_job(job)
    assert "no public API to cancel" in app.run_command(f"cancel {job.id}").stderr


def test_delete_requires_confirmation_and_frees_disk_space(app):
    job = app.add_source(FirecrawlSimulator()).start_job(SimulatedSite(300, page_bytes=16_000))
    job.wait()
    app.attach_and_sync_job(job)
    initial_size = app.store.get_size_on_disk()
    # `sync` also compresses pages when no engine is running.
    assert (
        sum(path.stat().st_size for path in app.store.data_directory.path.glob("store.db*"))
        < 300 * 16_000 / 2
    )
    assert app.run_command(f"delete {job.id}").exit_code == 1
    assert len(app.run_json_command("crawls")) == 1
    assert app.run_command(f"delete {job.id} --yes").exit_code == 0
    assert app.run_json_command("crawls") == []
    assert app.store.get_size_on_disk() < initial_size / 2


def test_output_strips_control_characters_from_untrusted_text(app):
    job = app.add_source(FirecrawlSimulator()).start_job(
        SimulatedSite(1), failure_message="\x1b]0;owned\x07\x1b[2J\u202egone"
    )
    job.wait()
    app.attach_job(job)
    app.run_command(f"rename {job.id} '\x1b[31mred'")
    output = app.run_command("sync", color=True).output + app.run_command("crawls", color=True).output
    assert "gone" in output
    assert "\x1b]" not in output
    assert "\x1b[2J" not in output
    assert "\x1b[31m" not in output
    assert "\u202e" not in output


def test_crawls_and_deliveries_json_has_documented_keys(app):
    provider = app.add_source(FirecrawlSimulator())
    app.start_engine()
    job = provider.start_job(SimulatedSite(60, failed_ratio=0.05), app.create_webhook())
    job.wait()
    app.wait_until_reconciled(job)
    expected_fields = {"status": "completed", "pages": 57, "failed": 3, "missing": 0, "reconciled": True}
    assert (
        app.run_json_command("crawls")[0].items()
        >= ({"source": "main", "job_id": job.id} | expected_fields).items()
    )
    deliveries = app.run_json_command("deliveries")
    assert len(deliveries) == 62
    assert deliveries[-1].items() >= {"source": "main", "outcome": "accepted", "reason": ""}.items()
    assert len(app.run_command("deliveries").stdout.splitlines()) == 1 + 50


def test_settings_updates_and_prints_values(app):
    updated_settings = app.run_json_command("settings --port 9000 --no-keep-awake --retention-days 30")
    assert updated_settings["port"] == 9000
    assert not updated_settings["keep_awake"]
    assert updated_settings["retention_days"] == 30
    assert json.loads(app.run_command("settings --retention-days 0 --json").stdout) == updated_settings | {
        "retention_days": None
    }


def test_retention_days_requires_confirmation_when_crawls_would_expire(app):
    with app.store.write(now=0) as transaction:
        transaction.attach_job(
            Source("main", "firecrawl"), RemoteJob("old", progress=ProgressUpdate(status=JobStatus.COMPLETED))
        )
    assert "Add --yes to delete 1 crawl" in app.run_command("settings --retention-days 30").stderr
    assert app.run_json_command("settings")["retention_days"] is None
    assert app.run_json_command("settings --retention-days 30 --yes")["retention_days"] == 30
