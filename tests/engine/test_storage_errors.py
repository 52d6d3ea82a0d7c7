"""Engine behavior with an unwritable store, a port in use, and killed processes."""

import os
import resource
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from crawlmon.ipc.engine_lock import is_engine_running, read_storage_error
from crawlmon.ipc.supervisor import EngineSupervisor
from crawlmon.model import EngineStatus, Secrets, Settings, Source
from crawlmon.simulator import FaultConfig, FirecrawlSimulator, SimulatedPage, build_firecrawl_delivery
from crawlmon.store import Store, group_commit
from crawlmon.store.integrity import check_integrity
from crawlmon.system import processes
from crawlmon.system.secret_store import SecretStore
from tests.support.proxy import FakeProxy
from tests.support.wait import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses prlimit or /proc")


def build_page_delivery(secret, page_index=0):
    text = os.urandom(10_000).hex()
    return build_firecrawl_delivery(
        secret, "job", SimulatedPage(f"https://a.example/{page_index}", markdown=text)
    )


def test_locked_store_returns_503_and_recovers(app, monkeypatch):
    monkeypatch.setattr(group_commit, "LOCK_TIMEOUT_SECONDS", 0.2)
    secret = app.add_source(FirecrawlSimulator()).signing_secret
    app.start_engine()
    with Store(app.store.data_directory) as other_store, other_store.write():
        assert app.post_delivery(build_page_delivery(secret)) == 503
        assert "Another program is holding" in read_storage_error(app.store.data_directory)
    assert app.post_delivery(build_page_delivery(secret)) == 200
    assert read_storage_error(app.store.data_directory) == ""
    assert app.get_crawl("job").page_count == 1


@linux_only
def test_full_disk_returns_503_and_recovers(app):
    secret = app.add_source(FirecrawlSimulator(faults=FaultConfig(api_outage_status=503))).signing_secret
    app.start_engine_process()
    original_limits = resource.prlimit(app.engine_process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(app.engine_process.pid, resource.RLIMIT_FSIZE, (1 << 20, original_limits[1]))
    status_codes = [app.post_delivery(build_page_delivery(secret, page_index)) for page_index in range(100)]
    assert set(status_codes) == {200, 503}
    assert app.get_crawl("job").page_count == status_codes.count(200)
    assert "full" in read_storage_error(app.store.data_directory)
    assert "full" in app.run_command("doctor").stdout

    resource.prlimit(app.engine_process.pid, resource.RLIMIT_FSIZE, original_limits)
    assert app.post_delivery(build_page_delivery(secret, 100)) == 200
    assert read_storage_error(app.store.data_directory) == ""
    assert check_integrity(app.store).is_intact


def test_serve_reports_unusable_data_directory(app, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CRAWLMON_HOME", str(tmp_path / "file" / "home"))
    result = app.run_command("serve")
    assert result.exit_code == 1
    assert "cannot be used" in result.stderr


def test_serve_suggests_free_port_when_port_is_in_use(app):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        result = app.run_command_in_subprocess(f"serve --port {occupied_socket.getsockname()[1]}")
    assert result.returncode == 1
    assert "is in use by another program. Port" in result.stderr


def test_second_engine_fails_and_supervisor_leaves_external_engine_running(app):
    app.start_engine()
    assert "already running" in app.run_command_in_subprocess("serve --port 0").stderr
    supervisor = EngineSupervisor(app.store.data_directory, SecretStore(app.store.data_directory))
    assert not supervisor.start_if_due()
    assert supervisor.uses_external_engine
    supervisor.stop()
    assert is_engine_running(app.store.data_directory)


@pytest.fixture
def supervisor(store):
    store.key_values.put(Settings(port=0))
    secret_store = SecretStore(store.data_directory)
    engine_supervisor = EngineSupervisor(store.data_directory, secret_store)
    with FakeProxy() as api_server:
        api_server.forced_status = 503
        store.sources.add(Source("main", "firecrawl", api_server.url))
        secret_store.save("main", Secrets(signing_secret="session-secret"), session_only=True)
        yield engine_supervisor
        engine_supervisor.stop()


def wait_for_listening_port(store, supervisor, previous_port=None):
    def get_new_port():
        supervisor.start_if_due()
        port = store.key_values.get(EngineStatus).port
        return port != previous_port and port

    return wait_until(get_new_port)


def test_supervisor_restarts_killed_engine_with_session_secrets(app, supervisor):
    app.port = wait_for_listening_port(app.store, supervisor)
    wait_until(lambda: app.post_delivery(build_page_delivery("session-secret")) == 200)
    supervisor.process.kill()
    app.port = wait_for_listening_port(app.store, supervisor, previous_port=app.port)
    wait_until(lambda: app.post_delivery(build_page_delivery("session-secret", 1)) == 200)


def test_supervised_engine_survives_bind_error_and_binds_suggested_port(app, supervisor):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        app.store.key_values.put(Settings(port=occupied_socket.getsockname()[1]))
        supervisor.start_if_due()
        suggested_port = wait_until(lambda: app.store.key_values.get(EngineStatus).free_port)
        app.store.key_values.put(Settings(port=suggested_port))
        assert wait_for_listening_port(app.store, supervisor) == suggested_port


def list_descendant_pids(pid):
    pids = []
    for children_path in Path(f"/proc/{pid}/task").glob("*/children"):
        for child_pid in map(int, children_path.read_text().split()):
            pids += [child_pid, *list_descendant_pids(child_pid)]
    return pids


def has_exited(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


@linux_only
@pytest.mark.parametrize("killed_process", ["gui", "engine"])
def test_kill_leaves_no_child_process(store, killed_process):
    store.key_values.put(Settings(port=0))
    engine_process = processes.spawn_process(store.data_directory, "serve", "--child", stdout=subprocess.PIPE)
    pids = [engine_process.pid, *wait_until(lambda: list_descendant_pids(engine_process.pid))]
    if killed_process == "engine":
        engine_process.kill()
    else:
        engine_process.stdin.close()  # The OS closes this pipe when the GUI process dies.
    wait_until(lambda: all(map(has_exited, pids)))
    engine_process.communicate()
    assert not is_engine_running(store.data_directory)


@linux_only
@pytest.mark.parametrize("files_are_read_only", [False, True])
def test_serve_fails_without_listening_when_data_directory_is_read_only(data_directory, files_are_read_only):
    Store(data_directory).close()
    if files_are_read_only:
        for path in data_directory.path.iterdir():
            path.chmod(0o500)
    data_directory.path.chmod(0o500)
    command = processes.build_command_line("serve", "--port", "0")
    if os.geteuid() == 0:  # Root ignores file modes unless CAP_DAC_OVERRIDE is dropped.
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    data_directory.path.chmod(0o700)
    assert result.returncode == 1
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert "data directory" in result.stderr


def test_concurrent_checks_do_not_report_running_engine(store):
    with ThreadPoolExecutor(2) as executor:
        assert not any(executor.map(is_engine_running, [store.data_directory] * 200))
