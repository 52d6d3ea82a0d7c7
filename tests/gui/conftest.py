import asyncio
import gc
import socket
from contextlib import ExitStack

import pytest
import qasync
from PySide6.QtCore import QEvent, QObject, QUrl, Slot
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication

from crawlmon.gui import theme
from crawlmon.gui.app import Session
from crawlmon.gui.crawl.tabs import CrawlTabs
from crawlmon.gui.workspace import Workspace
from crawlmon.model import Secrets, Settings
from crawlmon.services.sources import build_source
from crawlmon.system.secret_store import SecretStore
from tests.support.gui_driver import GuiDriver


@pytest.fixture(scope="session")
def themed_app(qapp):
    theme.follow_system_color_scheme(qapp)
    qapp.setQuitOnLastWindowClosed(False)
    return qapp


@pytest.fixture(autouse=True, scope="module")
def manual_garbage_collection():
    """Disable automatic GC, as the app does: on a simulator thread it can crash on Qt objects being freed."""
    gc.disable()
    gc.freeze()  # Limits the collection to this module's objects. A full one takes longer than most tests.
    yield
    gc.collect()
    gc.unfreeze()
    gc.enable()


@pytest.fixture(autouse=True)
def isolated_desktop(tmp_path, monkeypatch):
    """Redirect D-Bus notifications, launchers and autostart entries to `tmp_path`."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def loop(themed_app):
    """An asyncio loop that runs whenever Qt's does, as in `qtbot.waitUntil`."""
    event_loop = qasync.QEventLoop(themed_app, already_running=True)
    event_loop._timer.setParent(themed_app)  # Otherwise GC may destroy it with timers pending.
    asyncio.set_event_loop(event_loop)
    yield event_loop
    event_loop._QEventLoop__is_running = False  # `stop()` would exit every later Qt loop in this process.
    event_loop.close()
    asyncio._set_running_loop(None)
    asyncio.set_event_loop(None)


@pytest.fixture
def run_coroutine(loop, qtbot):
    """A function that runs a coroutine to completion and returns its result."""

    def run_until_complete(coroutine):
        task = loop.create_task(coroutine)
        qtbot.waitUntil(task.done, timeout=60_000)
        return task.result()

    return run_until_complete


@pytest.fixture
def workspace(data_directory, run_coroutine):
    """A workspace on the `store` fixture's data directory. `messages` records the posted messages."""
    workspace = Workspace(data_directory, SecretStore(data_directory, use_keyring=False))
    workspace.messages = []
    workspace.message_posted.connect(lambda text, _severity: workspace.messages.append(text))
    yield workspace
    run_coroutine(workspace.close())
    for qt_object in (*QApplication.topLevelWidgets(), workspace):
        qt_object.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not [text for text in workspace.messages if text.startswith("Unexpected error")]


@pytest.fixture
def session(workspace, store, run_coroutine):
    """A session with a visible window. The engine runs only after `session.engine_monitor.start()`."""
    store.key_values.put(Settings(port=0, prevent_sleep=False))
    session = Session(workspace)
    session.window.resize(1280, 800)
    session.window.show()
    yield session
    run_coroutine(session.engine_monitor.stop())


@pytest.fixture
def gui(qtbot, session):
    return GuiDriver(qtbot, session.window)


@pytest.fixture
def connect_provider(workspace):
    """A function that starts a simulator and adds it as a source with session-only secrets."""
    with ExitStack() as stack:

        def start_and_add_source(provider, name=""):
            stack.enter_context(provider)
            provider_name = type(provider).__name__.removesuffix("Simulator").lower()
            secrets = Secrets(api_key=provider.api_key, signing_secret=provider.signing_secret)
            workspace.secret_store.save(name or provider_name, secrets, session_only=True)
            workspace.store.sources.add(build_source(name or provider_name, provider_name, provider.api_url))
            workspace.refresh()
            return provider

        yield start_and_add_source


@pytest.fixture
def engine_url(session, gui, store):
    """Start the engine and return its URL. The port is fixed, so the URL is valid after a restart."""
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        store.key_values.update(Settings, port=probe_socket.getsockname()[1])
    session.engine_monitor.start()
    return gui.wait_until(lambda: session.engine_monitor.state.status.local_url)


@pytest.fixture
def show_view(qtbot, workspace):
    """A function that shows `view` and returns a `GuiDriver` for it."""

    def show_widget(view):
        view.resize(1100, 520)
        view.show()
        qtbot.waitExposed(view)
        QApplication.clipboard().clear()
        return GuiDriver(qtbot, view)

    return show_widget


@pytest.fixture
def tabs(workspace):
    return CrawlTabs(workspace)


@pytest.fixture
def tabs_gui(tabs, show_view):
    return show_view(tabs)


@pytest.fixture
def open_crawl(workspace, tabs, tabs_gui):
    """A function that shows `crawl` and opens the tab titled `tab`."""

    def show_crawl(crawl, tab=""):
        workspace.refresh()
        tabs.show_crawl(crawl.id)
        if tab:
            tabs_gui.open_tab(tab)

    return show_crawl


class _UrlRecorder(QObject):
    def __init__(self):
        super().__init__()
        self.urls = []

    @Slot(QUrl)
    def record_url(self, url):
        self.urls.append(url.toString())


@pytest.fixture
def opened_urls(themed_app):
    """The URLs passed to `QDesktopServices.openUrl`, which are recorded instead of opened."""
    recorder = _UrlRecorder()
    schemes = ("http", "https", "file", "mailto", "javascript")
    for scheme in schemes:
        QDesktopServices.setUrlHandler(scheme, recorder, "record_url")
    yield recorder.urls
    for scheme in schemes:
        QDesktopServices.unsetUrlHandler(scheme)
