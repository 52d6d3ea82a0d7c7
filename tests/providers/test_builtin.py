"""The built-in crawler through the CLI, with its real child process."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from crawlmon.model import JobStatus, Source
from crawlmon.system.processes import build_command_line
from tests.support.commands import run_command
from tests.support.wait import wait_until
from tests.support.web_site import WebSite, build_page


@pytest.fixture
def site():
    with WebSite() as server:
        yield server


def start_crawl(store, arguments):
    result = run_command(f"start builtin {arguments}")
    assert result.exit_code == 0, result.output
    return store.crawls.resolve_reference(result.stdout.strip())


def list_paths(store, site, crawl):
    page_count = store.crawls.get_by_id(crawl.id).page_count
    return sorted(page.url.removeprefix(site.url) for page in store.pages.iter_pages(crawl.id, page_count))


def test_recrawl_reuses_unchanged_pages_and_compares(store, site, tmp_path):
    external_urls = [f"https://other.test/{index}" for index in range(20)]  # More than the page limit.
    site.routes = {
        "/": build_page("/a", "/b", *external_urls, ETag='"1"'),
        "/a": build_page("/c", text="Aardvark", **{"Last-Modified": "Mon, 04 Jan 2027 00:00:00 GMT"}),
        "/b": build_page("/d", ETag='"1"'),
        "/c": build_page(),
        "/d": build_page(),
    }
    old_crawl = start_crawl(store, f"{site.url}/ --limit 10 --wait")
    site.routes["/b"] = build_page(text="Edited", ETag='"2"')
    new_crawl = start_crawl(store, f"{site.url}/ --limit 10 --wait")

    assert new_crawl.reconciled
    assert not new_crawl.limit_reached
    assert new_crawl.skipped_count == 20
    assert site.not_modified_count == 2
    comparison = json.loads(run_command(f"compare {old_crawl.job_id} {new_crawl.job_id} --json").stdout)
    assert comparison["changed"] == [f"{site.url}/b"]
    assert comparison["removed"] == [f"{site.url}/d"]
    assert f"{site.url}/a" in run_command("search Aardvark").stdout
    run_command(f"export {new_crawl.job_id} --format jsonl --output {tmp_path / 'pages.jsonl'}")
    assert "Aardvark" in (tmp_path / "pages.jsonl").read_text()
    assert not list((store.data_directory.path / "crawler").iterdir())


def test_damaged_page_leaves_crawl_completed_and_is_fetched_by_recrawl(store, site):
    site.routes = {"/": build_page(text="Aardvark", ETag='"1"')}
    crawl = start_crawl(store, f"{site.url}/ --wait")
    store.db.execute("DELETE FROM packs")
    assert "Crawl the site again" in run_command(f"sync {crawl.job_id}").stdout
    assert store.crawls.get_by_id(crawl.id).status == crawl.status
    new_crawl = start_crawl(store, f"{site.url}/ --wait")
    assert "Aardvark" in store.pages.read_document(store.pages.list_range(new_crawl.id, 0, 1)[0]).content


def test_finished_crawl_and_retry_do_not_wait_for_poll_interval(store, site, monkeypatch):
    monkeypatch.setattr("crawlmon.engine.polling.intervals.MIN_POLL_INTERVAL_SECONDS", 3600)
    site.routes = {"/": build_page("/late")}
    crawl = start_crawl(store, f"{site.url}/ --wait")
    assert crawl.reconciled
    site.routes["/late"] = build_page()
    assert run_command(f"retry {crawl.job_id} --wait").exit_code == 0
    assert "/late" in list_paths(store, site, crawl)


def test_reached_limit_is_reported(store, site):
    site.default_route = build_page("/a", "/b", "/c")
    crawl = start_crawl(store, f"{site.url}/ --limit 2 --wait")
    assert crawl.page_count == 2
    assert crawl.limit_reached


def test_start_exits_with_cause_when_no_page_is_crawled(site):
    site.routes = {"/robots.txt": build_page(text="\nUser-agent: *\nDisallow: /\n")}
    result = run_command(f"start builtin {site.url} --wait")
    assert result.exit_code == 1
    assert "robots.txt disallows" in result.stderr


def test_invalid_pattern_is_rejected_before_starting(store, site):
    result = run_command(f"start builtin {site.url} --include '('")
    assert "'(' is not a regular expression" in result.stderr
    assert not store.crawls.list_all()


def list_crawler_pids(parent_pid):
    pids = " ".join(path.read_text() for path in Path(f"/proc/{parent_pid}/task").glob("*/children")).split()
    return [int(pid) for pid in pids if b"\0crawler\0" in Path(f"/proc/{pid}/cmdline").read_bytes()]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the child process through /proc")
def test_crawl_resumes_after_child_and_parent_are_killed(store, site):
    paths = [f"/{index}" for index in range(60)]
    gates = {"/20": threading.Event(), "/40": threading.Event()}

    def serve_page(handler):
        for path, gate in gates.items():
            if paths.index(handler.path) >= paths.index(path):
                gate.wait()
        build_page()(handler)

    site.routes = {"/": build_page(*paths)} | dict.fromkeys(paths, serve_page)
    command = build_command_line("start", "builtin", f"{site.url}/", "--wait")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            crawl = store.crawls.resolve_reference(process.stdout.readline().strip())
            for page_count, gate in zip((21, 41), gates.values(), strict=True):
                wait_until(lambda count=page_count: store.crawls.get_by_id(crawl.id).page_count == count)
                (crawler_pid,) = list_crawler_pids(process.pid)
                os.kill(crawler_pid, signal.SIGKILL)
                if page_count == 41:
                    process.kill()
                gate.set()
        finally:
            process.kill()
    assert run_command("sync").exit_code == 0
    assert list_paths(store, site, crawl) == sorted(["/", *paths])
    assert site.requested_paths.count("/0") == 1


def test_engine_runs_crawl_until_cancelled(app, store, site):
    site.routes = {"/": build_page("/slow"), "/slow": lambda _: site.closing.wait()}
    app.start_engine()
    crawl = start_crawl(store, f"{site.url}/")
    wait_until(lambda: "/slow" in site.requested_paths)
    assert run_command(f"cancel {crawl.job_id}").exit_code == 0
    crawl = store.crawls.get_by_id(crawl.id)
    assert crawl.status is JobStatus.CANCELLED
    assert crawl.page_count == 1
    assert crawl.cancelled_count == 1


def test_delete_stops_running_crawl(app, store, site):
    is_disconnected = threading.Event()

    def wait_for_disconnect(handler):
        handler.rfile.read()
        is_disconnected.set()

    site.routes = {"/": wait_for_disconnect}
    app.start_engine()
    crawl = start_crawl(store, f"{site.url}/")
    wait_until(lambda: "/" in site.requested_paths)
    run_command(f"delete {crawl.job_id} --yes")
    assert is_disconnected.wait(20)  # Shorter than the request timeout.
    assert not list((store.data_directory.path / "crawler").iterdir())


def test_repeated_crashes_end_the_wait_with_an_error(store, site):
    crawl = start_crawl(store, f"{site.url}/")
    (store.data_directory.path / "crawler" / crawl.job_id / "converting").mkdir()
    result = run_command("sync")
    assert result.exit_code == 1
    assert "The crawler process exited 4 times in a row" in result.stdout


def test_missing_queue_fails_crawl(store, site):
    crawl = start_crawl(store, f"{site.url}/")
    (store.data_directory.path / "crawler" / crawl.job_id / "job.db").unlink()
    assert "cannot resume" in run_command("sync").stdout
    assert store.crawls.get_by_id(crawl.id).status is JobStatus.FAILED


def test_builtin_source_cannot_be_removed_but_yields_to_existing_source(store):
    assert "cannot be changed or removed" in run_command("source remove builtin").stderr
    store.sources.add(Source("builtin", "firecrawl"))
    assert [source.provider for source in store.sources.list_available()] == ["firecrawl"]
