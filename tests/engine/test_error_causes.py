"""Errors name their real cause in summaries, in commands and in the output of `crawlmon serve`."""

import sys
import time

from crawlmon.model import PollErrorCode
from crawlmon.services.crawl_summary import SuggestedAction, summarize_stored_crawl
from crawlmon.simulator import (
    FaultConfig,
    FirecrawlSimulator,
    TazpalSimulator,
)
from tests.support.app_harness import create_finished_job
from tests.support.wait import wait_until


def test_summary_names_rejected_deliveries_until_secret_is_corrected(app):
    provider = app.add_source(FirecrawlSimulator(), signing_secret="wrong-secret")
    app.start_engine()
    job_id = app.run_command("start main https://a.example --limit 500 --wait").stdout.split()[0]
    wait_until(lambda: app.store.rejected_deliveries.list_stats())
    assert "rejected deliveries" in app.run_command(f"sync {job_id}").stdout
    summary = summarize_stored_crawl(app.store, app.get_crawl(job_id), time.time())
    assert "rejected deliveries to source 'main'" in summary.text
    assert "No webhook" not in summary.text
    assert summary.suggested_action is SuggestedAction.EDIT_SOURCE
    assert app.run_json_command("crawls")[0]["account"] == summary.text
    app.update_secrets(signing_secret=provider.signing_secret)
    wait_until(lambda: "rejected" not in app.run_json_command("crawls")[0]["account"])


def test_test_delivery_error_names_local_rejection(app):
    app.add_source(TazpalSimulator())
    app.start_engine()
    wait_until(lambda: app.run_command("source test main --deliver").exit_code == 0)
    result = app.run_command(
        "source test main --deliver", env={"CRAWLMON_MAIN_SIGNING_SECRET": "other-secret"}
    )
    assert result.exit_code == 1
    assert "arrived, but crawlmon rejected it" in result.stderr


def test_rate_limit_retry_is_not_delayed_after_clock_is_set_back(app):
    provider = app.add_source(FirecrawlSimulator(faults=FaultConfig(rate_limit=0, rate_window_seconds=600)))
    job = create_finished_job(provider)
    app.attach_and_sync_job(job)
    with app.store.write() as transaction:
        poll_state = transaction.find_crawl(app.get_crawl(job).id).poll_state
        assert poll_state.error_code is PollErrorCode.RATE_LIMIT
        poll_state.last_poll_at += 7200
        poll_state.next_poll_at = poll_state.last_poll_at + 5
    assert "Next retry in 5 s" in app.get_summary(job)
    provider.faults.rate_limit = None
    app.start_engine()
    app.wait_until_reconciled(job)


def test_serve_prints_outcomes_and_rejections_as_plain_text(app, tmp_path):
    provider = app.add_source(FirecrawlSimulator())
    app.add_source(FirecrawlSimulator(), "other", api_key="fc-wrong")
    job = create_finished_job(provider)
    app.attach_job(job)
    with app.store.write() as transaction:
        transaction.find_crawl(app.get_crawl(job).id).warning = "red\x1b[31m\nforged line"
    stderr_path = tmp_path / "stderr"
    with stderr_path.open("w") as stderr:
        app.start_engine_process(stderr=stderr)
    for _ in range(3):
        assert app.post_delivery(({}, b"{}")) == 401
    expected_texts = [f"main/{job.id}: Completed.", "Source main rejected", "The API key was rejected"]
    for path in (stderr_path, app.store.data_directory.log_directory / "engine.log"):
        wait_until(lambda path=path: all(text in path.read_text() for text in expected_texts))
        assert "red [31m forged line" in path.read_text()
        assert path.read_text().count("Source main rejected") == 1


def test_parquet_export_without_pyarrow_names_alternatives(app, monkeypatch, tmp_path):
    job = create_finished_job(app.add_source(FirecrawlSimulator()))
    app.attach_and_sync_job(job)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    result = app.run_command(f"export {job.id} --format parquet --output {tmp_path / 'pages.parquet'}")
    assert result.exit_code == 1
    assert "needs pyarrow" in result.stderr
    assert list(tmp_path.glob("*pages.parquet*")) == []


def remove_routes(monkeypatch, simulator, path_part):
    routes = {route: handler for route, handler in simulator._get_routes().items() if path_part not in route}
    monkeypatch.setattr(simulator, "_get_routes", lambda: routes)


def test_sync_reconciles_without_error_list(app, monkeypatch):
    provider = app.add_source(FirecrawlSimulator())
    job = create_finished_job(provider)
    remove_routes(monkeypatch, provider, "/errors")
    app.attach_job(job)
    result = app.sync_job(job)
    assert result.exit_code == 0
    assert "none missing" in result.stdout
    assert "failed URLs are unknown" in result.stdout


def test_sync_names_missing_route_on_server_without_api_version(app, monkeypatch):
    provider = app.add_source(FirecrawlSimulator())
    job = create_finished_job(provider)
    remove_routes(monkeypatch, provider, "/v2/")
    app.attach_job(job)
    assert app.sync_job(job).exit_code == 1
    assert f"has no route /v2/crawl/{job.id}" in app.get_summary(job)
