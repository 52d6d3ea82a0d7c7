import socket
import time

from crawlmon.model import IngressMode, Settings
from crawlmon.simulator import FirecrawlSimulator
from crawlmon.system.desktop_entries import get_desktop_integration
from tests.support.crawls import add_reconciled_crawl
from tests.support.gui_driver import update_crawl


def test_general_settings_are_saved(gui, store):
    gui.click_button("Settings")
    for checkbox_text in (
        "Prevent system sleep",
        "Attach discovered jobs",
        "Delete finished crawls",
        "Start crawlmon",
    ):
        gui.click_button(checkbox_text)
    gui.click_button("Save")
    gui.wait_for_no_dialog()
    assert store.key_values.get(Settings) == Settings(port=0, auto_attach_jobs=True, retention_days=90)
    assert get_desktop_integration().is_autostart_enabled()


def test_retention_requires_confirmation_when_crawls_would_be_deleted(gui, workspace, store):
    old_timestamp = time.time() - 100 * 86400
    update_crawl(
        workspace, add_reconciled_crawl(store, "old", []), ended_at=old_timestamp, first_seen_at=old_timestamp
    )
    update_crawl(workspace, add_reconciled_crawl(store, "imported today", []), ended_at=old_timestamp)
    gui.click_button("Settings")
    gui.click_button("Delete finished crawls")
    gui.click_button("Save")
    gui.wait_for_text("1 crawl ended more than 90 days ago")
    gui.click_button("Cancel")
    gui.wait_for_text("Data directory")
    assert store.key_values.get(Settings).retention_days is None


def test_custom_url_is_saved_and_probed(gui, store, engine_url):
    gui.trigger_menu_action("Webhook endpoint")
    gui.click_button("Custom URL")
    gui.click_button("Save")
    gui.wait_for_text("Enter the URL")
    gui.fill_field("Public URL", f"{engine_url}/hooks/main")
    gui.click_button("Save")
    gui.wait_for_text(f"Reachable at {engine_url},")
    gui.click_button("Close")
    gui.wait_for_text("Webhook endpoint checked")
    assert store.key_values.get(Settings).ingress_mode is IngressMode.CUSTOM_URL


def test_ngrok_token_is_stored_for_session_and_deleted(gui, workspace, store):
    gui.trigger_menu_action("Webhook endpoint")
    gui.click_button("ngrok")
    gui.fill_field("ngrok token", "fake-token")
    gui.click_button("Save")
    gui.click_button("Use until crawlmon quits")
    gui.wait_until(lambda: store.key_values.get(Settings).ingress_mode is IngressMode.NGROK)
    gui.click_button("Delete the token")
    gui.wait_until(lambda: store.key_values.get(Settings).ingress_mode is IngressMode.POLLING)
    assert not workspace.secret_store.session_secrets


def test_port_conflict_is_reported_with_free_port(gui, session, store, connect_provider):
    connect_provider(FirecrawlSimulator())
    with socket.create_server(("127.0.0.1", 0)) as blocking_socket:
        port = blocking_socket.getsockname()[1]
        store.key_values.update(Settings, port=port)
        session.engine_monitor.start()
        gui.wait_for_text(f"{port}")
        gui.wait_for_text("Not receiving")
        gui.click_button("Use port")
        gui.wait_for_text("Receiving on port")
    assert session.engine_monitor.state.status.port == store.key_values.get(Settings).port != port
    assert not gui.find_button("Use port")
