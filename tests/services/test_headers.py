"""Request headers through the CLI, with a real keyring and the built-in crawler's real process."""

import subprocess
import threading
import time

import pytest

from crawlmon.services.context import create_context
from crawlmon.services.headers import delete_unused_headers
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from crawlmon.system.processes import build_command_line
from tests.support.file_search import list_files_containing
from tests.support.keyring import unlock_collection
from tests.support.wait import wait_until
from tests.support.web_site import WebSite, build_page

SECRET = "session=confidential"


@pytest.fixture
def site():
    with WebSite() as server:
        server.default_route = build_page()
        yield server


def count_entries(keyring):
    return len(list(keyring.get_all_items()))


@pytest.mark.parametrize("arguments", ["--header Cookie", f"--option scrapeOptions.headers.Cookie={SECRET}"])
def test_header_value_reaches_again_and_is_deleted_with_last_crawl(app, keyring, monkeypatch, arguments):
    provider = app.add_source(FirecrawlSimulator(site=SimulatedSite(2)))
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", SECRET)
    first_job_id = app.run_command(f"start main a.example {arguments} --wait").stdout.strip()
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "the cookie of another site")
    second_job_id = app.run_command(f"again {first_job_id}").stdout.strip()
    sent_headers = [job.request_body["scrapeOptions"]["headers"] for job in provider.jobs.values()]
    assert sent_headers == [{"Cookie": SECRET}] * 2
    assert list_files_containing(app.store.data_directory.path, SECRET) == []
    app.run_command(f"delete {first_job_id} --yes")
    assert count_entries(keyring) == 1
    app.run_command(f"delete {second_job_id} --yes")
    assert count_entries(keyring) == 0


def test_again_replaces_header_value_and_refuses_another_origin(app, keyring, monkeypatch):
    provider = app.add_source(FirecrawlSimulator())
    job_id = app.run_command(
        f"start main a.example --option scrapeOptions.headers.Cookie={SECRET}"
    ).stdout.strip()
    result = app.run_command(f"again {job_id} --urls -", input="https://b.example/")
    assert "The header Cookie was not saved for https://b.example" in result.stderr
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", "renewed")
    new_job_id = app.run_command(f"again {job_id} --header cookie").stdout.strip()
    assert provider.jobs[new_job_id].request_body["scrapeOptions"]["headers"] == {"cookie": "renewed"}


def test_hosted_batch_of_several_hosts_rejects_secret_header(app):
    provider = app.add_source(FirecrawlSimulator())
    command = "start main a.example b.example --option scrapeOptions.headers."
    assert "to both a.example and b.example" in app.run_command(f"{command}Cookie={SECRET}").stderr
    assert not provider.jobs
    assert app.run_command(f"{command}Accept-Language=de").exit_code == 0


def test_failed_start_leaves_no_keyring_entry(app, keyring):
    app.add_source(FirecrawlSimulator(plan_credits=0))
    result = app.run_command(f"start main a.example --option scrapeOptions.headers.Cookie={SECRET}")
    assert "Insufficient credits" in result.stderr
    assert count_entries(keyring) == 0


def test_entry_of_crawl_deleted_while_keyring_is_locked_is_deleted_later(app, keyring, site, monkeypatch):
    job_id = app.run_command(f"start builtin {site.url} --option headers.Cookie={SECRET}").stdout.strip()
    keyring.lock()
    assert app.run_command(f"delete {job_id} --yes").exit_code == 0
    unlock_collection(keyring)
    assert count_entries(keyring) == 1
    next_day = time.time() + 86_400
    monkeypatch.setattr("time.time", lambda: next_day)
    delete_unused_headers(create_context(app.store))
    assert count_entries(keyring) == 0


@pytest.mark.parametrize(
    "arguments",
    [
        f"--header 'Cookie: {SECRET}'",
        f"--option 'headers=Cookie: {SECRET}'",
        f"--option 'headers.Cookie={SECRET}\r\nX: 1'",
        f"--option 'Cookie: {SECRET}'",
    ],
)
def test_invalid_header_error_omits_value(app, site, arguments):
    result = app.run_command(f"start builtin {site.url} {arguments}")
    assert result.exit_code == 1
    assert "confidential" not in result.output


def test_builtin_crawler_sends_header_after_resume_in_another_process(app, keyring, site, monkeypatch):
    gate = threading.Event()

    def serve_after_gate(handler):
        gate.wait()
        build_page("/last")(handler)

    site.routes = {"/": build_page("/slow"), "/slow": serve_after_gate}
    monkeypatch.setenv("CRAWLMON_HEADER_COOKIE", SECRET)
    command = build_command_line("start", "builtin", f"{site.url}/", "--header", "Cookie", "--wait")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: "/slow" in site.requested_paths)
            assert list_files_containing(app.store.data_directory.path, SECRET) == []
        finally:
            process.kill()
    monkeypatch.delenv("CRAWLMON_HEADER_COOKIE")
    gate.set()
    sync_result = app.run_command("sync")
    assert sync_result.exit_code == 0, sync_result.output
    assert "/last" in site.requested_paths
    assert {request.headers["Cookie"] for request in site.requests} == {SECRET}


def test_builtin_crawl_without_keyring_pauses_until_variable_is_set(app, site, monkeypatch):
    result = app.run_command(f"start builtin {site.url}/ --option headers.X-Token={SECRET}")
    assert "needs CRAWLMON_HEADER_X_TOKEN" in result.stderr
    assert "Set CRAWLMON_HEADER_X_TOKEN" in app.run_command("sync").stdout
    assert "Set CRAWLMON_HEADER_X_TOKEN" in app.run_command(f"again {result.stdout}").stderr
    assert not site.requests
    monkeypatch.setenv("CRAWLMON_HEADER_X_TOKEN", SECRET)
    sync_result = app.run_command("sync")
    assert sync_result.exit_code == 0, sync_result.output
    assert {request.headers["X-Token"] for request in site.requests} == {SECRET}


def test_builtin_crawl_without_header_value_can_be_cancelled(app, site):
    job_id = app.run_command(f"start builtin {site.url}/ --option headers.Cookie={SECRET}").stdout.strip()
    app.run_command(f"cancel {job_id}")
    app.run_command("sync")
    assert app.store.crawls.resolve_reference(job_id).status == "cancelled"
    assert not site.requests
