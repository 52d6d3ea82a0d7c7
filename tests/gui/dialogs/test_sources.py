import json
import time

import httpx
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit, QTabBar

from crawlmon.model import Secrets
from crawlmon.simulator import (
    CloudflareSimulator,
    FirecrawlSimulator,
    SichtaSimulator,
    SimulatedPage,
    TazpalSimulator,
    build_firecrawl_delivery,
)
from crawlmon.system.secret_store import SecretStore
from tests.support.keyring import run_secret_service


def test_rejected_api_key_is_saved_only_with_add_anyway(gui, workspace):
    with FirecrawlSimulator() as provider:
        gui.click_button("Add a source")
        gui.fill_field("API URL", provider.api_url)
        gui.fill_field("API key", "fc-wrong")
        assert gui.wait_for_field("API key").echoMode() is QLineEdit.EchoMode.Password
        gui.click_button("Test and add")
        gui.wait_for_text("rejected")
        assert not workspace.sources
        gui.click_button("Add anyway")
        gui.click_button("Use until crawlmon quits")
        gui.wait_for_text("Source added.")
    assert workspace.secret_store.session_secrets["firecrawl"].api_key == "fc-wrong"


def test_declining_session_secrets_adds_no_source_and_preserves_form(gui, workspace):
    with FirecrawlSimulator() as provider:
        gui.click_button("Add a source")
        gui.fill_field("API URL", provider.api_url)
        gui.fill_field("API key", provider.api_key)
        gui.click_button("Test and add")
        gui.wait_for_text("has no keyring")
        gui.click_button("Cancel")
        assert gui.wait_for_field("API key").text() == provider.api_key
    assert workspace.sources == {}
    assert workspace.secret_store.session_secrets == {}


def test_add_source_rejects_invalid_or_duplicate_name(gui, connect_provider):
    provider = connect_provider(FirecrawlSimulator())
    gui.trigger_menu_action("Add a source")
    assert gui.wait_for_field("Name").text() == "firecrawl-2"
    gui.fill_field("API URL", provider.api_url)
    for name, expected_error in (
        ("my source!", "not a valid source name"),
        (" Firecrawl ", "already a source"),
    ):
        gui.fill_field("Name", name)
        gui.click_button("Test and add")
        gui.wait_for_text(expected_error)
    assert not provider.requests


def test_source_form_has_declared_options_and_no_unusable_webhook_tab(gui, workspace):
    with CloudflareSimulator() as provider:
        gui.click_button("Add a source")
        gui.click_button("Cloudflare")
        gui.fill_field("API URL", provider.api_url)
        gui.fill_field("API token", provider.api_key)
        gui.click_button("Test and add")
        gui.wait_for_text("requires the account ID")
        gui.fill_field("Account ID", provider.account_id)
        gui.click_button("Test and add")
        gui.click_button("Use until crawlmon quits")
        gui.wait_for_text("Source added.")
        assert workspace.sources["cloudflare"].options == provider.source_options
        assert not QApplication.activeModalWidget().findChildren(QTabBar)
        gui.wait_for_text("stored in memory")
        assert gui.wait_for_field("Account ID").text() == provider.account_id
        gui.fill_field("Account ID", "1" * 32)
        gui.click_button("Save")
        gui.wait_for_text("Saved.")
    assert workspace.sources["cloudflare"].options == {"account_id": "1" * 32}


def test_sichta_source_shows_webhook_url_before_secret_is_set(gui, workspace):
    with SichtaSimulator() as provider:
        gui.click_button("Add a source")
        gui.click_button("Sichta")
        gui.fill_field("Bundle origin", provider.api_url)
        gui.click_button("Test and add")
        gui.click_button("Add anyway")
        gui.click_button("Use until crawlmon quits")
        assert gui.wait_for_field("Webhook URL").text().endswith("/hooks/sichta")
        gui.wait_for_text("only to https")
        gui.open_tab("Secrets")
        gui.fill_field("Signing secret", " made by Sichta ")
        gui.click_button("Save")
        gui.wait_for_text("Saved.")
    assert workspace.secret_store.session_secrets["sichta"].signing_secret == "made by Sichta"


def test_webhook_tab_copies_url_and_options_and_sends_test_delivery(gui, connect_provider, engine_url):
    provider = connect_provider(TazpalSimulator())
    gui.trigger_menu_action("tazpal")
    gui.open_tab("Webhook")
    gui.click_button("Copy webhook options")
    copied_options = json.loads(QApplication.clipboard().text())
    assert copied_options == {
        "callback_url": f"{engine_url}/hooks/tazpal",
        "webhook_secret": provider.signing_secret,
    }
    gui.click_button("Copy")
    assert QApplication.clipboard().text() == f"{engine_url}/hooks/tazpal"
    gui.click_button("Send a test delivery")
    gui.wait_for_text("The test delivery was received")


def test_secret_rotation_accepts_rejected_deliveries_and_applies_grace_period(
    gui, workspace, connect_provider, engine_url
):
    old_secret = connect_provider(FirecrawlSimulator()).signing_secret

    def send_delivery(secret, path):
        headers, body = build_firecrawl_delivery(secret, "job", SimulatedPage(f"https://example.com/{path}"))
        return httpx.post(f"{engine_url}/hooks/firecrawl", headers=headers, content=body).status_code

    gui.wait_until(lambda: send_delivery("the new secret", "early") == 401)
    gui.wait_for_text("rejected")
    gui.trigger_menu_action("firecrawl")
    gui.fill_field("Signing secret", "the new secret")
    gui.select_option("Deliveries with the old secret", "Accept for 30 minutes")
    gui.click_button("Save")
    gui.wait_for_text("The old secret is accepted until")
    gui.wait_until(lambda: workspace.crawls)
    assert abs(workspace.sources["firecrawl"].old_secret_expires_at - time.time() - 1800) < 120
    assert send_delivery(old_secret, "late") == 200


def test_reentering_lost_session_secrets_regenerates_hook_token(gui, workspace, connect_provider):
    provider = connect_provider(FirecrawlSimulator())
    workspace.secret_store.session_secrets.clear()
    gui.trigger_menu_action("firecrawl")
    gui.fill_field("API key", provider.api_key)
    gui.click_button("Test")
    gui.wait_for_text("Connected")
    gui.click_button("Save")
    gui.click_button("Use until crawlmon quits")
    gui.wait_for_text("Saved.")
    session_secrets = workspace.secret_store.session_secrets["firecrawl"]
    assert session_secrets == Secrets(api_key=provider.api_key, hook_token=session_secrets.hook_token)
    assert session_secrets.hook_token


def test_api_key_is_saved_to_keyring_and_locked_keyring_is_reported(
    gui, workspace, data_directory, tmp_path, monkeypatch
):
    with run_secret_service(tmp_path / "keyring", monkeypatch) as keyring, FirecrawlSimulator() as provider:
        workspace.secret_store = SecretStore(data_directory)
        gui.click_button("Add a source")
        gui.fill_field("API URL", provider.api_url)
        gui.fill_field("API key", provider.api_key)
        gui.click_button("Test and add")
        gui.open_tab("Secrets")
        gui.wait_for_text("These secrets are in the system keyring.")
        gui.click_button("Close")
        assert SecretStore(data_directory).read("firecrawl").api_key == provider.api_key
        keyring.lock()
        gui.trigger_menu_action("firecrawl")
        gui.wait_for_text("The keyring is locked")
        assert not gui.find_button("Save")
        assert not gui.find_button("Test")


def test_source_dialog_closes_while_provider_hangs(gui, connect_provider):
    provider = connect_provider(FirecrawlSimulator())
    provider.faults.api_fault = "hang"
    gui.trigger_menu_action("firecrawl")
    gui.click_button("Test")
    gui.wait_until(lambda: provider.requests)
    gui.click_button("Close")
    gui.wait_for_no_dialog()


def test_remove_source_requires_confirmation_and_deletes_secrets(gui, workspace, connect_provider):
    connect_provider(FirecrawlSimulator())
    gui.trigger_menu_action("firecrawl")
    gui.click_button("Remove…")
    gui.wait_for_text("Its crawls are kept.")
    gui.click_button("Remove")
    gui.wait_for_no_dialog()
    assert workspace.sources == {}
    assert workspace.secret_store.session_secrets == {}
    gui.wait_for_text("Add a source")


def test_keystrokes_after_adding_source_do_not_modify_hidden_api_key(gui):
    with FirecrawlSimulator() as provider:
        gui.click_button("Add a source")
        gui.fill_field("API URL", provider.api_url)
        gui.fill_field("API key", provider.api_key)
        gui.click_button("Test and add")
        gui.click_button("Use until crawlmon quits")
        gui.wait_for_text("Source added.")
        gui.wait_until(lambda: gui.find_button("Test"))
        QTest.keyClicks(gui.active_window.focusWidget(), "stray")
        gui.open_tab("Secrets")
        assert gui.wait_for_field("API key").text() == provider.api_key
