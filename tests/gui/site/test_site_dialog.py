from crawlmon.system.desktop_entries import get_desktop_integration
from tests.support.crawls import add_reconciled_crawl, build_document
from tests.support.gui_sites import add_stored_site


def test_new_site_saves_request_schedule_and_autostart(gui, workspace, provider):
    gui.click_button("New site")
    gui.select_option("Source", "main")
    gui.fill_field("Start URL", "www.example.org")
    gui.fill_field("Page limit", "50")
    gui.click_button("Next")
    gui.select_option("Schedule", "Hourly")
    gui.wait_for_text("Scheduled runs start only while crawlmon is running.")
    gui.wait_for_text("costs up to 36,000 credits")
    gui.fill_field("Monthly credit budget", "5000")
    gui.wait_for_text("budget of 5,000 are skipped")
    gui.click_button("Start crawlmon when I log in")
    gui.click_button("More options")
    gui.fill_field("Runs to keep", "7")
    gui.fill_field("Text to ignore", "Updated .*")
    gui.click_button("Save site")
    gui.wait_for_text("The snapshot is empty")
    (site,) = workspace.sites.values()
    settings = site.settings
    assert (settings.name, settings.schedule, settings.request.page_limit) == ("example.org", "0 * * * *", 50)
    assert (settings.monthly_credit_budget, settings.keep_run_count) == (5000, 7)
    assert settings.ignore_patterns == ("Updated .*",)
    assert get_desktop_integration().is_autostart_enabled()


def test_edit_site_rejects_invalid_cron_and_preserves_other_settings(gui, workspace, provider):
    site = add_stored_site(workspace, schedule="30 6 * * 1-5", keep_run_count=4, monthly_credit_budget=900)
    gui.click_button("Edit…")
    assert gui.wait_for_field("Cron expression").text() == "30 6 * * 1-5"
    gui.fill_field("Cron expression", "61 * * * *")
    gui.click_button("Save site")
    gui.wait_until(lambda: "not a valid cron expression" in gui.active_window.notice_banner.get_text())
    gui.fill_field("Cron expression", "15 4 * * *")
    gui.wait_for_text("tomorrow at 04:15")
    gui.click_button("Save site")
    gui.wait_for_no_dialog()
    settings = workspace.sites[site.id].settings
    assert (settings.schedule, settings.keep_run_count) == ("15 4 * * *", 4)
    assert (settings.request, settings.monthly_credit_budget) == (site.settings.request, 900)


def test_next_returns_to_request_tab_if_url_is_missing(gui, provider):
    gui.click_button("New site")
    gui.click_button("Next")
    gui.wait_until(gui.active_window.notice_banner.get_text)
    assert gui.find_button("Next")


def test_save_as_site_makes_crawl_first_run(gui, session, workspace, provider):
    documents = [build_document("https://docs.example.com/")]
    crawl = add_reconciled_crawl(workspace.store, "job", documents, start_url="https://docs.example.com")
    workspace.refresh()
    gui.click_button("Save as site")
    gui.wait_for_text("started outside crawlmon")
    gui.click_button("Save site")
    site = gui.wait_until(lambda: session.window.site_actions.site)
    assert site.name == "docs.example.com"
    assert [run.crawl_id for run in workspace.get_recent_runs(site.id)] == [crawl.id]
    workspace.crawl_requested.emit(crawl.id)
    assert not session.window.crawl_actions.save_as_site_action.isEnabled()
