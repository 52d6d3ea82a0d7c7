import subprocess
import sys
import time

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QSystemTrayIcon,
)

from crawlmon.gui import theme
from crawlmon.gui.app import Session, install_exception_hook
from crawlmon.gui.widgets import create_button
from crawlmon.ipc.engine_lock import acquire_engine_lock, is_engine_running, write_storage_error
from crawlmon.model import JobStatus, ProgressUpdate
from crawlmon.simulator import FirecrawlSimulator
from crawlmon.system import processes
from crawlmon.utils.async_tasks import run_in_thread
from crawlmon.utils.formatting import format_time
from tests.support.crawls import add_pages, add_reconciled_crawl, build_document
from tests.support.gui_driver import update_crawl


@pytest.fixture
def running_crawl(workspace, connect_provider):
    connect_provider(FirecrawlSimulator(), "main")
    crawl = add_pages(
        workspace.store,
        "job",
        [build_document("https://example.com/")],
        updates=[ProgressUpdate(estimated_total=4)],
    )
    workspace.refresh()
    return crawl


@pytest.fixture
def quit_events(session):
    events = []
    session.lifecycle.quit_confirmed.connect(lambda: events.append(True))
    return events


@pytest.fixture
def notification_titles(monkeypatch, session):
    titles = []
    monkeypatch.setattr(session.lifecycle, "_show_notification", lambda title, _text: titles.append(title))
    return titles


def test_close_quits_without_unfinished_crawls(session, workspace, quit_events):
    add_reconciled_crawl(workspace.store, "job", [])
    workspace.refresh()
    session.window.close()
    assert quit_events


def test_close_asks_for_confirmation_with_running_crawl_and_no_tray(gui, session, running_crawl, quit_events):
    session.window.close()
    gui.wait_for_text("example.com is still running.")
    gui.click_button("Keep receiving")
    gui.wait_until(session.window.isMinimized)
    assert not quit_events


def test_close_hides_to_tray_and_notifies_once(
    session, running_crawl, quit_events, notification_titles, monkeypatch
):
    monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: True)
    tray_icon = session.lifecycle.tray_icon
    for _ in range(2):
        session.window.close()
        assert not session.window.isVisible()
        tray_icon.activated.emit(QSystemTrayIcon.ActivationReason.Trigger)
        assert session.window.isVisible()
    assert notification_titles == ["crawlmon is still receiving"]
    assert tray_icon.toolTip() == "crawlmon: 1 crawl running, 25% downloaded"
    assert not quit_events


def test_close_does_not_quit_when_started_in_tray(session, quit_events, notification_titles, monkeypatch):
    session.lifecycle.show_at_startup(start_in_tray=True)
    assert session.window.isVisible(), "Without a system tray, the window must be visible."
    monkeypatch.setattr(QSystemTrayIcon, "isSystemTrayAvailable", lambda: True)
    session.lifecycle.show_at_startup(start_in_tray=True)
    assert not session.window.isVisible()
    session.window.activate_window()
    session.window.close()
    assert not quit_events


def test_exception_hook_logs_and_shows_error_once(gui, workspace, monkeypatch, caplog):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    install_exception_hook(workspace)
    failing_button = create_button("Broken", lambda: 1 / 0)
    failing_button.click()
    failing_button.click()
    gui.wait_for_text("Unexpected error (ZeroDivisionError)")
    assert "1 / 0" in caplog.text
    assert len(workspace.messages) == 1
    workspace.messages.clear()


def test_quit_confirmation_shows_missing_pages_and_expiry_time(gui, workspace, running_crawl, quit_events):
    ended_at = time.time()
    update_crawl(
        workspace, running_crawl, status=JobStatus.COMPLETED, ended_at=ended_at, reported_page_count=4
    )
    gui.trigger_menu_action("Quit")
    gui.wait_for_text(
        "example.com is missing 3 pages. "
        f"Firecrawl results expire: {format_time(ended_at + 86400, ended_at)} at the latest."
    )
    assert not quit_events
    gui.click_button("Quit")
    gui.wait_until(lambda: quit_events)


def test_external_engine_is_reused_and_keeps_running_after_quit(
    gui, session, data_directory, running_crawl, quit_events, run_coroutine
):
    engine_process = processes.spawn_process(data_directory, "serve", "--child")
    try:
        gui.wait_for_text("(crawlmon serve)")
        session.engine_monitor.start()
        assert session.engine_monitor.supervisor.process is None
        gui.trigger_menu_action("Quit")
        run_coroutine(session.engine_monitor.stop())
        assert quit_events
        assert is_engine_running(data_directory)
    finally:
        processes.stop_process(engine_process)


def test_layout_and_selected_crawl_are_restored(gui, session, workspace, running_crawl):
    other_crawl = add_reconciled_crawl(
        workspace.store, "other", [build_document("https://other.example.com/")]
    )
    workspace.refresh()
    workspace.crawl_requested.emit(other_crawl.id)
    session.window.central_widget.setSizes([333, 900])
    gui.trigger_menu_action("Show timeline")
    session.window.save_layout()
    restored_window = Session(workspace).window
    restored_window.resize(session.window.size())
    restored_window.show()
    assert restored_window.central_widget.overview.name_label.text() == "other.example.com"
    assert not restored_window.central_widget.overview.timeline_chart.isVisible()
    assert restored_window.central_widget.sizes()[0] == session.window.central_widget.sizes()[0] != 290


def test_storage_error_banner_is_shown_until_error_clears(gui, data_directory):
    with acquire_engine_lock(data_directory):
        write_storage_error(data_directory, "The disk is full.")
        gui.wait_for_text("senders are asked to retry. The disk is full.")
        write_storage_error(data_directory, "")
        gui.wait_until(lambda: "disk is full" not in gui.get_visible_text())


def test_color_scheme_follows_system(themed_app, session):
    try:
        themed_app.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Dark)
        assert session.window.grab().toImage().pixelColor(600, 150).name() == theme.DARK_SCHEME.surface
    finally:
        themed_app.styleHints().colorSchemeChanged.emit(Qt.ColorScheme.Light)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems notify through the tray.")
def test_dbus_notification_escapes_markup(session, run_coroutine, monkeypatch, tmp_path):
    from jeepney import message_bus, new_method_return
    from jeepney.io.blocking import open_dbus_connection

    command = ["dbus-daemon", "--session", "--print-address", f"--address=unix:path={tmp_path}/bus"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
        try:
            monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", daemon.stdout.readline().strip())
            with open_dbus_connection() as service_connection:
                service_connection.send_and_get_reply(
                    message_bus.RequestName("org.freedesktop.Notifications")
                )

                def receive_notification():
                    while len((method_call := service_connection.receive(timeout=60)).body) < 8:
                        pass
                    service_connection.send(new_method_return(method_call, "u", (1,)))
                    return method_call.body[3:5]

                monkeypatch.setattr(session.window, "isActiveWindow", lambda: False)
                session.lifecycle.notifier.notification_ready.emit(
                    "example.com failed", "It says: <a href='x'>no</a>"
                )
                assert run_coroutine(run_in_thread(receive_notification)) == (
                    "example.com failed",
                    "It says: &lt;a href='x'&gt;no&lt;/a&gt;",
                )
        finally:
            daemon.terminate()
