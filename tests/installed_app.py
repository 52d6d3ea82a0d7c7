"""Black-box tests of an installed crawlmon. packaging/installs.py runs them on each installation."""

import asyncio
import json
import os
import re
import shlex
import subprocess
from contextlib import contextmanager

import mcp
import pytest

from crawlmon.export.formats import EXPORTERS
from crawlmon.gui.theme import LIGHT_SCHEME
from crawlmon.store import Store
from crawlmon.store.index import PageIndex
from crawlmon.system.data_directory import DataDirectory
from crawlmon.system.resources import ICON_PATH
from tests.support.keyring import run_secret_service
from tests.support.processes import is_process_alive
from tests.support.tunnels import cloudflared
from tests.support.wait import wait_until
from tests.support.web_site import SAMPLE_PDF, SiteResponse, WebSite, build_page

__all__ = ["cloudflared"]

EXECUTABLE = os.environ["INSTALLED_CRAWLMON"]


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Hide the checkout and the developer's desktop session from the executable."""
    for name in list(os.environ):
        if name.startswith(("QT_", "XDG_", "WAYLAND_", "DBUS_", "VIRTUAL_ENV")):
            monkeypatch.delenv(name)
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read_framebuffer(tmp_path, monkeypatch):
    """A function that returns the pixels of a virtual display in BGRX format."""
    xvfb_command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1400x900x24", "-fbdir", tmp_path]
    with run_in_background(*xvfb_command) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        with run_in_background("openbox"):
            wait_until(lambda: "window id" in capture_stdout("xprop", "-root", "_NET_SUPPORTING_WM_CHECK"))
            yield (tmp_path / "Xvfb_screen0").read_bytes


@contextmanager
def run_in_background(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def capture_stdout(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout


def run_crawlmon(command_line, **options):
    return subprocess.check_output([EXECUTABLE, *shlex.split(command_line)], text=True, **options)


def test_demo_renders_and_ingests_indexes_and_exports_pages(read_framebuffer, tmp_path, monkeypatch):
    def find_windows(title):
        assert demo.poll() is None
        return capture_stdout("xdotool", "search", "--onlyvisible", "--name", title).split()

    def press_key(window, key):
        subprocess.run(["xdotool", "windowactivate", "--sync", window, "key", key], check=True)

    def find_running_job_id():
        crawls = json.loads(run_crawlmon("crawls --json"))
        docs_crawls = [crawl for crawl in crawls if crawl["name"] == "docs.example.com"]
        return len(docs_crawls) == 2 and docs_crawls[0]["pages"] and docs_crawls[0]["job_id"]

    with run_in_background(EXECUTABLE, "demo") as demo:
        window = wait_until(lambda: find_windows("crawlmon"))[0]
        icon = capture_stdout("xprop", "-id", window, "-f", "_NET_WM_ICON", "32c", "_NET_WM_ICON")
        assert str(int("ff" + re.findall(r'fill="#(\w{6})"', ICON_PATH.read_text())[0], 16)) in icon
        outline_color = bytes.fromhex(LIGHT_SCHEME.outline[1:])[::-1]  # Only the style sheet uses this color.
        wait_until(lambda: read_framebuffer().count(outline_color) > 1000)

        (data_directory,) = tmp_path.glob("crawlmon-demo-*")
        monkeypatch.setenv("CRAWLMON_HOME", str(data_directory))
        job_id = wait_until(find_running_job_id)
        assert "accepted" in run_crawlmon("deliveries --json")
        with (
            Store(DataDirectory(data_directory)) as store,
            PageIndex(store) as index,
        ):
            # This test never indexes, so any progress comes from the maintenance process.
            crawl = store.crawls.resolve_reference(job_id)
            wait_until(lambda: index.get_lag(crawl.id).pending_text_count < crawl.page_count)

        press_key(window, "ctrl+e")
        press_key(wait_until(lambda: find_windows("^Export "))[0], "Return")
        export_path = wait_until(lambda: next(tmp_path.glob("**/docs*.jsonl"), None))
        assert json.loads(export_path.read_bytes().splitlines()[0])["markdown"]

        for name in ("xlsx", "parquet", "markdown", "chunks"):  # These depend on a third-party library.
            output = tmp_path / f"pages{EXPORTERS[name].info.extension}"
            run_crawlmon(f"export {job_id} --format {name} --output {output}")
            assert output.exists()
        assert "Traceback" not in "".join(log_path.read_text() for log_path in data_directory.glob("logs/*"))
    assert demo.returncode == 0
    assert not data_directory.exists()


def test_builtin_crawler_runs_site_with_export_audit_and_alert(tmp_path, monkeypatch):
    with WebSite() as site:
        site.routes = {
            "/": build_page("/report.pdf", "/gone", text="Otters"),
            "/report.pdf": SiteResponse(SAMPLE_PDF, content_type="application/pdf"),
            "/alerts": SiteResponse(),
        }
        run_crawlmon(f"site add docs {site.url} --schedule '0 3 * * 1'")
        run_crawlmon("site run docs --wait")
        monkeypatch.setenv("CRAWLMON_ALERT_TEAM_URL", f"{site.url.replace('http', 'json')}/alerts")
        run_crawlmon("alert add team")
        run_crawlmon("alert test team")
        assert site.requested_paths[-1] == "/alerts"

    run_crawlmon("site export docs --output pages.jsonl")
    pages = [json.loads(line) for line in (tmp_path / "pages.jsonl").read_bytes().splitlines()]
    assert {page["title"]: page["markdown"][:6] for page in pages} == {"Otters": "Otters", "Report": "Annual"}
    findings = json.loads(run_crawlmon("audit docs --json"))
    assert [finding["url"] for finding in findings if finding["issue"] == "broken_link"] == [
        f"{site.url}/gone"
    ]


def test_engine_runs_tunnel_and_leaves_no_process_after_kill(cloudflared):
    assert "way-in" in run_crawlmon("--help")
    assert run_crawlmon("--version").startswith("crawlmon, version ")
    run_crawlmon("way-in cloudflared")
    with run_in_background(EXECUTABLE, "serve", "--port", "0") as engine:
        assert engine.stdout.readline().startswith("listening on ")
        assert "Reachable at" in run_crawlmon("way-in check")
        engine.kill()
    wait_until(lambda: not is_process_alive(cloudflared.invocations[0]["pid"]))


def test_keyring_backend_is_detected_without_configuration(tmp_path, monkeypatch):
    with run_secret_service(tmp_path / "session", monkeypatch) as keyring:
        monkeypatch.delenv("PYTHON_KEYRING_BACKEND")
        run_crawlmon("way-in ngrok", input="a-token")
        assert [b"a-token" in item.get_secret() for item in keyring.get_all_items()] == [True]


def test_printed_mcp_config_starts_server(tmp_path):
    url = "https://example.test/"
    (tmp_path / "pages.jsonl").write_text(json.dumps({"markdown": "Otters", "metadata": {"sourceURL": url}}))
    run_crawlmon("import pages.jsonl")
    config = json.loads(run_crawlmon("mcp --print-config"))["mcpServers"]["crawlmon"]

    async def search_pages():
        async with mcp.Client(mcp.StdioServerParameters(**config)) as client:
            return await client.call_tool("search_pages", {"query": "otters"})

    assert [hit["untrusted_url"] for hit in asyncio.run(search_pages()).structured_content["items"]] == [url]
