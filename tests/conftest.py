import os
import shutil
import signal
import sqlite3  # noqa: F401 (in a conda build, it needs a newer libstdc++ than the one that Qt loads)
import sys
import tempfile
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from crawlmon.store import Store
from crawlmon.system.data_directory import DataDirectory
from tests.support.app_harness import AppHarness
from tests.support.keyring import run_secret_service

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

# Container images often disable the bytecode cache. Each child process would then compile all of its imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=60,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_WORKER_NICENESS = 18  # One below the maximum, so that a test can observe a lowered priority.
_TMPFS_PATH = "/dev/shm"
_MIN_TMPFS_FREE_BYTES = 4 << 30


def _is_tmpfs_usable():
    return (
        sys.platform == "linux"
        and os.access(_TMPFS_PATH, os.W_OK)
        and not os.statvfs(_TMPFS_PATH).f_flag & os.ST_NOEXEC
        and shutil.disk_usage(_TMPFS_PATH).free >= _MIN_TMPFS_FREE_BYTES
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    # On a disk, fsync takes half of a store test's time. Pass --basetemp to use a disk and keep the files.
    if config.option.basetemp is None and _is_tmpfs_usable():
        temporary_directory = tempfile.TemporaryDirectory(dir=_TMPFS_PATH, ignore_cleanup_errors=True)
        config.option.basetemp = temporary_directory.name
        config.add_cleanup(temporary_directory.cleanup)
    # crawlmon runs background work at niceness 10 or 19. Parallel workers at niceness 0 would starve it.
    if "PYTEST_XDIST_WORKER" in os.environ and sys.platform != "win32":
        os.nice(max(_WORKER_NICENESS - os.nice(0), 0))


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.get_closest_marker("run_first") is None)


@pytest.fixture(autouse=True)
def constant_process_priority(monkeypatch):
    """Keep an in-process command from irreversibly lowering the priority of all later tests."""
    monkeypatch.setattr("crawlmon.ipc.engine_lock.lower_process_priority", lambda: None)


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """A temporary data directory, isolated from the developer's keyring, secrets and session bus."""
    for name in [name for name in os.environ if name.startswith("CRAWLMON_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CRAWLMON_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path / 'no-bus'}")
    return DataDirectory.from_environment()


@pytest.fixture
def default_sigint_handler():
    """Make SIGINT raise KeyboardInterrupt even if pytest is a background job, which ignores it."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def store(data_directory):
    with Store(data_directory) as opened_store:
        yield opened_store


@pytest.fixture
def app(store, monkeypatch):
    with closing(AppHarness(store, monkeypatch)) as harness:
        yield harness


@pytest.fixture
def keyring(tmp_path, monkeypatch):
    with run_secret_service(tmp_path / "session", monkeypatch) as collection:
        yield collection
