"""Runs the installed `crawlmon` command under Xvfb, with mouse and keyboard input from xdotool."""

import json
import os
import shutil
import socket
import subprocess
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest

from crawlmon.ipc.engine_lock import is_engine_running
from crawlmon.model import EngineStatus, Settings
from crawlmon.services.sources import build_source
from crawlmon.simulator import FirecrawlSimulator, SimulatedSite
from tests.support.wait import wait_until

CRAWLMON_EXECUTABLE = Path(sysconfig.get_path("scripts"), "crawlmon")


class VirtualDisplay:
    def __init__(self, exit_stack, home_directory):
        self._exit_stack = exit_stack
        read_fd, write_fd = os.pipe()
        command = [
            "Xvfb",
            "-displayfd",
            str(write_fd),
            "-screen",
            "0",
            "1280x800x24",
            "-nolisten",
            "tcp",
            "-noreset",
        ]
        self._start_process(command, pass_fds=[write_fd], stderr=subprocess.DEVNULL)
        os.close(write_fd)
        with os.fdopen(read_fd) as display_pipe:
            display = f":{display_pipe.readline().strip()}"
        self.env = os.environ | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb", "HOME": str(home_directory)}
        self.env["TMPDIR"] = str(home_directory)

    def launch_app(self, *arguments, **environment_overrides):
        return self._start_process(
            [CRAWLMON_EXECUTABLE, *arguments],
            env=self.env | environment_overrides,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run_xdotool(self, *arguments):
        result = subprocess.run(
            ["xdotool", *map(str, arguments)], env=self.env, capture_output=True, text=True
        )
        return result.stdout.strip()

    def find_window(self, title_pattern):
        return self.run_xdotool("search", "--onlyvisible", "--name", title_pattern)

    def focus_window(self, title_pattern):
        """Wait for a window that matches `title_pattern`, and focus it. Xvfb has no window manager."""
        window_id = wait_until(lambda: self.find_window(title_pattern))
        self.run_xdotool("windowfocus", "--sync", window_id)
        return window_id

    def _start_process(self, command, **options):
        process = self._exit_stack.enter_context(subprocess.Popen(command, **options))
        self._exit_stack.callback(process.terminate)
        return process


@pytest.fixture
def virtual_display(tmp_path):
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    with ExitStack() as exit_stack:
        yield VirtualDisplay(exit_stack, tmp_path)


def test_app_crawls_and_exports_as_single_instance_and_exits_cleanly(
    virtual_display, store, data_directory, tmp_path
):
    store.key_values.put(Settings(port=0, prevent_sleep=False))
    with FirecrawlSimulator(site=SimulatedSite(40)) as provider:
        store.sources.add(build_source("main", "firecrawl", provider.api_url))
        app_process = virtual_display.launch_app(
            CRAWLMON_MAIN_API_KEY=provider.api_key, CRAWLMON_MAIN_SIGNING_SECRET=provider.signing_secret
        )
        window_id = virtual_display.focus_window("^crawlmon$")
        wait_until(lambda: store.key_values.get(EngineStatus).port)
        virtual_display.run_xdotool("mousemove", "--window", window_id, 50, 48, "click", 1)
        virtual_display.focus_window("^New crawl")
        virtual_display.run_xdotool("type", "docs.example.com")
        virtual_display.run_xdotool("key", "Return")
        wait_until(lambda: any(crawl.reconciled for crawl in store.crawls.list_all()))
        assert store.crawls.list_all()[0].page_counts_by_origin["webhook"]

    second_instance = virtual_display.launch_app()
    assert second_instance.wait(60) == 0
    assert "already open" in second_instance.stderr.read()

    virtual_display.focus_window("^crawlmon$")
    width = int(
        virtual_display.run_xdotool("getwindowgeometry", "--shell", window_id)
        .partition("WIDTH=")[2]
        .split()[0]
    )
    virtual_display.run_xdotool("mousemove", "--window", window_id, width - 135, 104, "click", 1)
    virtual_display.focus_window("^Export docs.example.com")
    virtual_display.run_xdotool("key", "Return")
    (export_path,) = wait_until(lambda: list(tmp_path.rglob("docs*.jsonl")))
    assert (
        len({json.loads(line)["url"] for line in export_path.read_text(encoding="utf-8").splitlines()}) == 40
    )
    wait_until(
        lambda: (
            virtual_display.run_xdotool("key", "Escape")
            or not virtual_display.find_window("^Export docs.example.com")
        )
    )

    virtual_display.focus_window("^crawlmon$")
    virtual_display.run_xdotool("key", "ctrl+q")
    assert app_process.wait(60) == 0
    assert not is_engine_running(data_directory)
    assert "ERROR" not in (data_directory.log_directory / "window.log").read_text()


def test_engine_exits_when_window_process_is_killed(virtual_display, store, data_directory):
    store.key_values.put(Settings(port=0))
    app_process = virtual_display.launch_app()
    port = wait_until(lambda: store.key_values.get(EngineStatus).port)
    app_process.kill()
    wait_until(lambda: not is_engine_running(data_directory))
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_app_reports_corrupt_store_without_modifying_it(virtual_display, data_directory):
    data_directory.create_private_file(data_directory.store_path).write_bytes(b"not a database" * 100)
    app_process = virtual_display.launch_app()
    virtual_display.focus_window("cannot open its store")
    virtual_display.run_xdotool("key", "Return")
    assert app_process.wait(60) == 1
    assert "damaged" in app_process.stderr.read()
    assert data_directory.store_path.read_bytes() == b"not a database" * 100


def test_demo_uses_temporary_data_directory_and_deletes_it(virtual_display, data_directory, tmp_path):
    app_process = virtual_display.launch_app("demo")
    virtual_display.focus_window("simulated")
    assert list(tmp_path.glob("crawlmon-demo-*"))
    app_process.terminate()
    assert app_process.wait(60) == 0
    assert not list(tmp_path.glob("crawlmon-demo-*"))
    assert not data_directory.path.exists()
