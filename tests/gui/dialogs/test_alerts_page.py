from crawlmon.services.alerts.channels import add_channel
from tests.support.automation import URL_TOKEN, WebhookReceiver
from tests.support.crawls import add_reconciled_crawl, build_document


def test_alert_is_added_tested_edited_and_removed(gui, store, workspace):
    with WebhookReceiver() as receiver:
        gui.click_button("Settings")
        gui.open_tab("Alerts")
        gui.click_button("Add alert")
        gui.fill_field("Name", "team")
        gui.fill_field("Apprise URL", "https://127.0.0.1/hook")
        gui.click_button("Add")
        gui.wait_for_text("replace https:// with jsons://")
        gui.fill_field("Apprise URL", receiver.apprise_url)
        gui.click_button("Add")
        gui.click_button("Use until crawlmon quits")
        gui.click_button("Send test")
        gui.wait_for_text("The test alert was delivered to team.")
        receiver.status = 403
        gui.click_button("Send test")
        gui.wait_for_text("team: The alert was not delivered.")
    assert receiver.titles == ["Test alert"]
    assert URL_TOKEN not in gui.get_visible_text()
    gui.click_button("Edit")
    gui.click_button("Also send a summary")
    gui.click_button("Also send a site's new broken links")
    gui.click_button("Save")
    gui.wait_until(lambda: store.alert_channels.get_by_name("team").includes_changes)
    assert store.alert_channels.get_by_name("team").includes_broken_links
    assert workspace.secret_store.read_saved("alert:team").api_key == receiver.apprise_url
    gui.click_button("Remove")
    gui.wait_for_text("Remove the alert team?")
    gui.click_button("Remove")
    gui.wait_until(lambda: not store.alert_channels.list_all())
    assert workspace.secret_store.session_secrets == {}


def test_engine_sends_alert_to_session_only_url(gui, store, workspace, engine_url):
    with WebhookReceiver() as receiver:
        add_channel(workspace.context, "team", receiver.apprise_url, session_only=True)
        add_reconciled_crawl(store, "job", [build_document("https://a.test/", "Loading...")])
        assert gui.wait_until(lambda: receiver.titles) == ["a.test finished with an unusable result"]
